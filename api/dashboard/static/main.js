// Shows the sign-in page or the dashboard, as the token allows.

import { takeToken } from "./address.js";
import { get, Refusal, session } from "./api.js";
import { signInPage } from "./pages/sign-in.js";
import { Shell } from "./shell.js";

const REFUSED = "Muster refused the token. It may be mistyped, expired or revoked.";

let shell = null;

async function signIn(token) {
  shell?.close();
  shell = null;
  // Anything else cannot go into a header.
  if (!/^[!-~]+$/.test(token)) return signOut(new Refusal(401, REFUSED));
  session.keep(token);
  try {
    const caller = await get("/whoami");
    shell?.close();
    shell = new Shell(caller, () => signOut());
  } catch (error) {
    if (error.status !== 401) askForToken(error);
  }
}

function signOut(error) {
  shell?.close();
  shell = null;
  session.forget();
  askForToken(error);
}

function askForToken(error) {
  document.title = "Sign in · Muster";
  document.body.replaceChildren(signInPage(signIn, error));
  document.querySelector("input").focus();
}

session.addEventListener("refused", () => session.token() && signOut(new Refusal(401, REFUSED)));
window.addEventListener("hashchange", () => {
  const token = takeToken();
  if (token !== null) signIn(token);
  else shell?.navigate();
});

const token = takeToken() ?? session.token();
if (token === null) askForToken();
else signIn(token);
