// One pool's canvas, with a cursor that the mouse and the keyboard move.

import { workloadLink } from "../address.js";
import { h, show } from "../dom.js";
import { counted, number } from "../words.js";
import { arrange, neighbour, nodeAt } from "./layout.js";
import { paint } from "./paint.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class PoolView {
  #title = h("div", { class: "card-head" });
  #canvas = h("canvas", { tabindex: 0, role: "application", "aria-describedby": "map-keys" });
  #cursor = h("div", { class: "cursor", hidden: true });
  #pool = null;
  #choose;
  #last = null;

  element = h(
    "section",
    { class: "card" },
    this.#title,
    h("div", { class: "pool" }, this.#canvas, this.#cursor),
  );

  // `choose` is told the node that the user picks, and `hover` the one under the mouse.
  constructor(choose, hover) {
    this.#choose = choose;
    const under = (event) => nodeAt(this.#pool.domains, event.offsetX, event.offsetY);
    Object.assign(this.#canvas, {
      onmousemove: (event) => hover(under(event)),
      onmouseleave: () => hover(null),
      onclick: (event) => choose(under(event)),
      onfocus: () => this.#canvas.matches(":focus-visible") && this.#moveTo(this.#place()),
      onkeydown: (event) => this.#press(event),
    });
  }

  draw(pool, cell, look) {
    this.#pool = pool;
    const total = (part) => number(pool.nodes.reduce((sum, node) => sum + node[part], 0));
    const name = `${pool.flavor ?? "No flavor:"} ${pool.unit}`;
    const places = pool.levels.length ? ` in ${counted(pool.domains.length, pool.levels.at(-1))}` : "";
    const summary = `${total("used")} of ${total("capacity")} in use · ${counted(pool.nodes.length, "node")}${places}`;
    show(this.#title, h("h2", {}, name), h("span", { class: "quiet" }, summary));
    this.#canvas.setAttribute("aria-label", `Map of ${name}`);
    const width = this.#canvas.clientWidth;
    paint(this.#canvas, pool, width, arrange(pool.domains, cell, width), look);
  }

  mark(node) {
    this.#cursor.hidden = node?.pool !== this.#pool;
    if (this.#cursor.hidden) return;
    this.#last = node.name;
    const { x, y, width, height } = node.box;
    Object.assign(this.#cursor.style, {
      left: `${x}px`,
      top: `${y}px`,
      width: `${width}px`,
      height: `${height}px`,
    });
  }

  #place() {
    return this.#pool.nodes.find((node) => node.name === this.#last) ?? this.#pool.nodes[0];
  }

  #moveTo(node) {
    this.#choose(node);
    this.#cursor.scrollIntoView({ block: "nearest" });
  }

  #press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const { nodes, domains } = this.#pool;
    const node = this.#place();
    const jump = (step) => domains[domains.indexOf(node.domain) + step]?.nodes[0] ?? node;
    const jumps = { PageUp: jump(-1), PageDown: jump(1), Home: nodes[0], End: nodes.at(-1) };
    const next = ARROWS[event.key] ? neighbour(nodes, node, ARROWS[event.key]) : jumps[event.key];
    if (next) {
      event.preventDefault();
      this.#moveTo(next);
    } else if (event.key === "Enter") {
      const named = node.held.find(({ gang }) => gang.namespace);
      if (named) location.hash = workloadLink(named.gang);
    }
  }
}
