// Asks for a token.

import { h } from "../dom.js";
import { field, problem } from "../widgets.js";

export function signInPage(signIn, error) {
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  const submit = (event) => {
    event.preventDefault();
    signIn(token.value.trim());
  };
  return h(
    "main",
    { class: "sign-in" },
    h(
      "form",
      { class: "card padded stack", onsubmit: submit },
      h("h1", { class: "brand" }, h("img", { src: "dashboard/icon.svg", alt: "" }), "Muster"),
      error && problem(error, "Not signed in"),
      field("Token", token),
      h("button", { class: "primary" }, "Sign in"),
      h(
        "p",
        { class: "quiet" },
        "Paste the value of ",
        h("code", {}, "MUSTER_TOKEN"),
        ", or on Kubernetes your own bearer token. It is kept in this tab only.",
      ),
    ),
  );
}
