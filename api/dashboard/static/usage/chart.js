// A stacked chart of one resource's series, with a readout for the step that the cursor is on.

import { h, show, svg } from "../dom.js";
import { swatch } from "../widgets.js";
import { moment, number, unitOf } from "../words.js";

const [WIDTH, HEIGHT] = [1000, 240];
const TIME_LABELS = 5;
const DAY_MS = 86_400_000;

export class Chart {
  #plot = h("div", { class: "plot", tabindex: 0, role: "slider", "aria-valuemin": 0 });
  #readout = h("div", { class: "readout" });
  #shown = null;
  // Null follows the latest step.
  #step = null;

  constructor(resource) {
    const title = `${unitOf(resource)} held`;
    this.element = h(
      "section",
      { class: "card", "aria-label": title },
      h("div", { class: "card-head" }, h("h2", {}, title), h("span", { class: "quiet" }, resource)),
      h("div", { class: "chart" }, this.#plot, this.#readout),
    );
    this.#plot.setAttribute("aria-label", `Time, in the chart of ${title}`);
    Object.assign(this.#plot, {
      onmousemove: (event) => {
        const { left, width } = this.#plot.getBoundingClientRect();
        this.#moveTo(Math.floor(((event.clientX - left) / width) * this.#steps));
      },
      onmouseleave: () => this.#moveTo(null),
      onblur: () => this.#moveTo(null),
      onkeydown: (event) => {
        const at = this.#step ?? this.#steps - 1;
        const to = {
          ArrowLeft: at - 1,
          ArrowRight: at + 1,
          PageUp: at - 10,
          PageDown: at + 10,
          Home: 0,
          End: Infinity,
        }[event.key];
        if (to === undefined || event.altKey) return;
        event.preventDefault();
        this.#moveTo(to);
      },
    });
  }

  get #steps() {
    return this.#shown.series[0].values.length;
  }

  // Each series has a `name`, `colour` and `values`.
  draw(series, since, stepMs) {
    this.#shown = { series, since, stepMs };
    this.#moveTo(this.#step);
  }

  #moveTo(step) {
    const { series, since, stepMs } = this.#shown;
    const steps = this.#steps;
    this.#step = step === null ? null : Math.max(0, Math.min(step, steps - 1));
    const at = this.#step ?? steps - 1;
    let heights = new Array(steps).fill(0);
    const layers = series.map(({ colour, values }) => {
      const floor = heights;
      heights = floor.map((height, index) => height + values[index]);
      return { colour, floor, roof: heights };
    });
    const ticks = ticksUpTo(Math.max(...heights));
    const percent = (part, whole) => `${(100 * part) / whole}%`;
    const times = Array.from({ length: TIME_LABELS }, (_, index) => index / (TIME_LABELS - 1));
    show(
      this.#plot,
      ticks.map((tick) =>
        h(
          "div",
          { class: "level", style: { bottom: percent(tick, ticks.at(-1)) } },
          h("span", {}, number(tick)),
        ),
      ),
      svg(
        "svg",
        { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" },
        layers.map((layer) => area(layer, ticks.at(-1))),
      ),
      h(
        "div",
        { class: "times" },
        times.map((part) => h("span", {}, timeLabel(since + part * steps * stepMs, steps * stepMs))),
      ),
      this.#step !== null && h("div", { class: "needle", style: { left: percent(at + 0.5, steps) } }),
    );
    const line = (colour, name, value) =>
      h("li", {}, swatch(colour), h("span", {}, name), h("b", {}, number(value)));
    const when = moment(since + at * stepMs);
    show(
      this.#readout,
      h("p", { class: "quiet" }, when),
      h(
        "ul",
        { class: "entries" },
        series.toReversed().map(({ colour, name, values }) => line(colour, name, values[at])),
        line("none", "Total", heights[at]),
      ),
    );
    const spoken = {
      "aria-valuemax": steps - 1,
      "aria-valuenow": at,
      "aria-valuetext": `${when}: ${number(heights[at])}`,
    };
    for (const [name, value] of Object.entries(spoken)) this.#plot.setAttribute(name, value);
  }
}

// A value is a step's mean, so it is drawn level across the step.
function area({ colour, floor, roof }, top) {
  const edge = (heights) =>
    heights.flatMap((height, index) =>
      [index, index + 1].map(
        (x) => `${((x * WIDTH) / heights.length).toFixed(1)},${(HEIGHT * (1 - height / top)).toFixed(1)}`,
      ),
    );
  return svg("polygon", { fill: colour, points: [...edge(roof), ...edge(floor).reverse()].join(" ") });
}

function ticksUpTo(most) {
  const least = Math.max(most, 1) / 5;
  const magnitude = 10 ** Math.floor(Math.log10(least));
  const gap = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= least);
  return Array.from({ length: Math.ceil(Math.max(most, 1) / gap) + 1 }, (_, index) => index * gap);
}

function timeLabel(time, periodMs) {
  const style =
    periodMs > 2 * DAY_MS
      ? { month: "short", day: "numeric" }
      : { timeStyle: periodMs > 600_000 ? "short" : "medium" };
  return new Date(time).toLocaleString(undefined, style);
}
