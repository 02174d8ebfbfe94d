// Sets, moves and grants quota, and holds queues. Every change is previewed first.

import { get, path } from "../api.js";
import { h, show } from "../dom.js";
import { FORMS } from "../editor/forms.js";
import { Preview } from "../editor/preview.js";
import { quotaNodes } from "../tree.js";
import { card, empty, heading, notice, quiet, row, table } from "../widgets.js";
import { moment, sizeOf, unitOf } from "../words.js";

export function editorPage({ query, caller, reload }) {
  const forms = new Map([...FORMS].map(([name, { make }]) => [name, make(query)]));
  const preview = new Preview(reload);
  const fields = h("div", { class: "stack" });
  const grants = h("div", {});
  const remarks = h("div", {});
  // On Kubernetes a role may allow single queues, which only the attempt reveals.
  const mayTry = caller.administers || !caller.embedded;
  let action = forms.has(query.get("action")) ? query.get("action") : "set";
  let nodes = [];

  function switchTo(name) {
    action = name;
    fields.replaceChildren(...forms.get(name).fields);
  }

  function onsubmit(event) {
    event.preventDefault();
    preview.start(forms.get(action).request);
  }

  function oninput({ target }) {
    if (target.type === "radio") switchTo(target.value);
    if (target.type !== "text") forms.get(action).follow(nodes);
    preview.clear();
  }

  const actions = [...FORMS].map(([value, { title }]) =>
    h(
      "label",
      {},
      h("input", { type: "radio", name: "action", value, checked: value === action }),
      h("span", {}, title),
    ),
  );
  const editor = h(
    "div",
    { class: "beside form-first", hidden: true },
    h(
      "form",
      { class: "card padded stack", "aria-label": "Change", onsubmit, oninput },
      h("div", { class: "segments", role: "radiogroup", "aria-label": "Kind of change" }, actions),
      fields,
      h("button", { class: "primary" }, "Preview"),
    ),
    preview.element,
  );
  switchTo(action);

  const end = (grant) => preview.start(() => ({ route: path`/quota/grants/${grant.id}`, method: "DELETE" }));
  return {
    head: heading("Edit quota", "See who would be admitted and evicted, then apply."),
    body: h("div", { class: "stack" }, remarks, editor, grants),
    async load() {
      const [tree, { items }] = await Promise.all([quotaNodes(), get("/quota/grants")]);
      nodes = tree;
      forms.get(action).follow(nodes);
      editor.hidden = !mayTry || !nodes.length;
      const refusal = mayTry ? "Your role may not allow these changes" : "You may not change quota";
      show(
        remarks,
        !caller.administers && notice("warn", refusal, "Ask an administrator."),
        !nodes.length && empty("No queues yet"),
      );
      show(grants, grantsCard(items, mayTry && end));
    },
  };
}

function grantsCard(grants, end) {
  const rows = grants.map((grant) =>
    row(
      grant.id,
      grant.clusterQueue,
      `${grant.amount} ${grant.flavor} ${unitOf(grant.resource, sizeOf(grant.amount))}`,
      grant.from ?? quiet("Nobody"),
      moment(grant.until),
      grant.reason,
      grant.by,
      end &&
        h(
          "button",
          {
            type: "button",
            "aria-label": `End the grant to ${grant.clusterQueue}`,
            onclick: () => end(grant),
          },
          "End…",
        ),
    ),
  );
  const titles = ["Queue", "Amount", "Taken from", "Until", "Reason", "By", end ? "Change" : ""];
  return card(
    "Grants in force",
    null,
    rows.length
      ? table(titles, rows)
      : empty("No grants", "A grant raises a queue's quota until a set time."),
  );
}
