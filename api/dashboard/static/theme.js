// Light or dark: as the system is, until the user picks the other.

import { h } from "./dom.js";

const STORED = "muster.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

export const themeButton = h("button", { type: "button", class: "subtle", onclick: flip });

function apply() {
  root.dataset.theme = localStorage.getItem(STORED) ?? (system.matches ? "dark" : "light");
  themeButton.textContent = root.dataset.theme === "dark" ? "Light theme" : "Dark theme";
  window.dispatchEvent(new Event("themechange"));
}

function flip() {
  const toDark = root.dataset.theme !== "dark";
  if (toDark === system.matches) localStorage.removeItem(STORED);
  else localStorage.setItem(STORED, toDark ? "dark" : "light");
  apply();
}

system.addEventListener("change", apply);
apply();
