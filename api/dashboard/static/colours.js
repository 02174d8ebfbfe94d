// Colours for gangs and series. One keeps its colour for as long as it is there.

// Distinct on both the light and the dark ground.
const PALETTE = [
  "#5f8af0",
  "#f0a22e",
  "#2fae8f",
  "#e5607a",
  "#a183e6",
  "#4cb8e0",
  "#93b83c",
  "#e57a3c",
  "#d36fc0",
  "#b58f6c",
  "#4a9bb0",
  "#d4c03a",
];

export class Colours {
  #given = new Map();

  // Newcomers take the colours that are least in use, so neighbours in `keys` differ.
  assign(keys) {
    const given = new Map(
      keys.filter((key) => this.#given.has(key)).map((key) => [key, this.#given.get(key)]),
    );
    const uses = PALETTE.map(() => 0);
    for (const index of given.values()) uses[index] += 1;
    for (const key of keys) {
      if (given.has(key)) continue;
      const index = uses.indexOf(Math.min(...uses));
      given.set(key, index);
      uses[index] += 1;
    }
    this.#given = given;
  }

  of(key) {
    return PALETTE[this.#given.get(key)];
  }
}
