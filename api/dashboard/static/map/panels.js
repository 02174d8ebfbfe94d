// Beside the map: what is on one node, and what the colours mean.

import { h } from "../dom.js";
import { badge, quiet, swatch, workloadName } from "../widgets.js";
import { counted, number, spelledOut } from "../words.js";

const MOST_ENTRIES = 14;

export function nodePanel(node, colourOf) {
  if (!node) return quiet("Point at a node to see what is on it.");
  const { pool, domain, held } = node;
  const others = node.used - held.reduce((sum, { amount }) => sum + amount, 0);
  const line = (key, colour, name, amount) =>
    h("li", { "data-key": key }, swatch(colour), name, h("small", {}, number(amount)));
  return [
    h(
      "h2",
      { class: "name" },
      node.name,
      " ",
      node.state !== "Ready" && badge(spelledOut(node.state), "bad"),
    ),
    h(
      "p",
      { class: "quiet name" },
      pool.levels.map((level, index) => `${level} ${domain.path[index]}`).join(", "),
    ),
    h("p", {}, `${number(node.used)} of ${number(node.capacity)} ${pool.unit} in use`),
    h(
      "ul",
      { class: "entries" },
      held.map(({ gang, amount }) =>
        line(
          gang.key,
          colourOf(gang),
          h("span", {}, workloadName(gang), " ", gang.stopping && badge("Stopping", "bad")),
          amount,
        ),
      ),
      others > 1e-6 && line("others", "var(--other)", h("span", {}, "Other pods"), others),
    ),
  ];
}

// Each entry has a `key`, `name`, `colour` and number of `nodes`. Pressing one picks it out on the map.
export function legend(entries, picked, pick) {
  const shown = entries.filter((entry, index) => index < MOST_ENTRIES || entry.key === picked);
  const buttons = shown.map(({ key, name, colour, nodes }) =>
    h(
      "li",
      { "data-key": key },
      h(
        "button",
        { type: "button", title: name, "aria-pressed": String(key === picked), onclick: () => pick(key) },
        swatch(colour),
        h("span", {}, name),
        h("small", {}, counted(nodes, "node")),
      ),
    ),
  );
  const sign = (look, name) => h("span", {}, h("i", { class: `swatch ${look}` }), name);
  return [
    h("ul", { class: "entries", "aria-label": "Legend" }, buttons),
    entries.length > shown.length &&
      h("p", { class: "quiet" }, `${number(entries.length - shown.length)} more; find them by name.`),
    h(
      "div",
      { class: "legend" },
      sign("idle", "Free"),
      sign("other", "Other pods"),
      sign("stopping", "Stopping"),
      sign("cordoned", "Cordoned"),
      sign("not-ready", "Not ready"),
    ),
  ];
}
