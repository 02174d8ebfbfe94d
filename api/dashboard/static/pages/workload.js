// Why one Workload waits, runs or was evicted.

import { link, queueLink } from "../address.js";
import { get, path } from "../api.js";
import { h, show } from "../dom.js";
import { badge, card, heading, keyOf, quiet, row, table, workloadName } from "../widgets.js";
import { amounts, moment, spelledOut } from "../words.js";

const TONES = { Pending: "warn", Admitted: "good" };
// An explanation runs a forecast, and the server makes one at a time.
const REST_MS = 5000;

export function workloadPage({ parts: [namespace = "", name = ""] }) {
  const body = h("div", { class: "stack" });
  return {
    head: heading(`${namespace}/${name}`, h("a", { href: link(["queues"]) }, "← Queues")),
    body,
    restMs: REST_MS,
    async load() {
      show(body, explained(await get(path`/namespaces/${namespace}/workloads/${name}/explanation`)));
    },
  };
}

function explained({ state, clusterQueue, position, start, lines, holders, advice, eviction }) {
  const fact = (label, value) => h("div", { class: "card tile", "data-key": label }, quiet(label), h("p", {}, value));
  const waits = state === "Pending";
  return [
    h(
      "div",
      { class: "tiles facts" },
      fact("State", badge(state, TONES[state])),
      fact("Queue", clusterQueue ? h("a", { href: queueLink(clusterQueue) }, clusterQueue) : "None"),
      waits && fact("Position", position ?? "Not in line"),
      (waits || start) && fact(waits ? "Estimated start" : "Started", start ? moment(start) : "No estimate"),
    ),
    card("Explanation", null, h("div", { class: "padded prose" }, lines.map((line) => h("p", {}, line)))),
    advice && adviceCard(advice),
    eviction &&
      card(
        "Last eviction",
        quiet(eviction.at && moment(eviction.at)),
        h("div", { class: "padded prose" }, h("p", {}, badge(spelledOut(eviction.reason), "bad"), " ", eviction.message)),
      ),
    holders.length > 0 && card("Who holds the room", null, table(["Workload", "Queue", "Holds"], holders.map(holderRow))),
  ];
}

const holderRow = (holder) => row(keyOf(holder), workloadName(holder), holder.clusterQueue, amounts(holder.holds));

function adviceCard({ summary, command, evicts }) {
  return card(
    "The smallest change that lets it in",
    null,
    h(
      "div",
      { class: "padded prose" },
      h("p", {}, summary),
      command && h("pre", {}, command),
      evicts.length > 0 && h("p", {}, "That would evict ", evicts.map((each, index) => [index > 0 && ", ", workloadName(each)]), "."),
    ),
  );
}
