// The lists from which a form's queue and quota are picked. Refilling one keeps its choice.

import { h, show } from "../dom.js";
import { isQueue, pairKey, quotaOf, referenceOf } from "../tree.js";
import { options } from "../widgets.js";
import { unitOf } from "../words.js";

function picker(first, required) {
  const select = h("select", { required });
  let wanted = first;
  const fill = (pairs) => {
    show(select, options(pairs));
    if (pairs.some(([value]) => value === wanted)) select.value = wanted;
    wanted = null;
  };
  return { select, fill };
}

// With `none`, the text of an entry that picks nobody.
export function holderPicker(first, none) {
  const { select, fill } = picker(first, !none);
  let nodes = [];
  return {
    select,
    node: () => nodes.find((node) => referenceOf(node) === select.value),
    offer(offered) {
      nodes = offered.toSorted((a, b) => isQueue(b) - isQueue(a) || a.name.localeCompare(b.name));
      const entries = nodes.map((node) => [
        referenceOf(node),
        isQueue(node) ? node.name : `${node.name} (cohort)`,
      ]);
      fill(none ? [["", none], ...entries] : entries);
    },
  };
}

export function quotaPicker(first) {
  const { select, fill } = picker(first, true);
  let holder = null;
  return {
    select,
    quota: () => quotaOf(holder, select.value),
    offer(node) {
      holder = node;
      const quotas = (node?.resources ?? []).toSorted((a, b) => b.accelerator - a.accelerator);
      fill(quotas.map((quota) => [pairKey(quota), `${quota.flavor} ${unitOf(quota.resource)}`]));
    },
  };
}
