// Turns any number of requests for a refresh into one load at a time, with a rest after each.

// A slow answer means a busy server, whose admissions share the time.
const REST_PER_LOAD_TIME = 4;

export class Refresher {
  #load;
  #restMs;
  #timer = null;
  #loading = false;
  #wanted = null;
  #readyAt = 0;
  #stopped = false;

  constructor(load, restMs) {
    this.#load = load;
    this.#restMs = restMs;
  }

  soon() {
    this.#wanted ??= "soon";
    this.#schedule();
  }

  // For what the user asked for, which does not wait out the rest.
  now() {
    this.#wanted = "now";
    this.#schedule();
  }

  stop() {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  #schedule() {
    if (this.#loading || this.#stopped || !this.#wanted) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(
      () => this.#run(),
      this.#wanted === "now" ? 0 : this.#readyAt - performance.now(),
    );
  }

  async #run() {
    const started = performance.now();
    this.#wanted = null;
    this.#loading = true;
    try {
      await this.#load();
    } finally {
      const ended = performance.now();
      this.#readyAt = ended + Math.max(this.#restMs, REST_PER_LOAD_TIME * (ended - started));
      this.#loading = false;
      this.#schedule();
    }
  }
}
