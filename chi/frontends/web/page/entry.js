/** Getting in: a link's code is traded for the token; without either, the page asks. */

import { ApiError, signIn } from "./base/api.js";
import { attempt, button, emptyState, field } from "./base/controls.js";
import { fill, h } from "./base/dom.js";
import { loadInfo, route } from "./base/place.js";
import { explain } from "./base/words.js";

function askForToken(why = "") {
  if (document.querySelector(".sign-in")) return;
  const problem = h("p.problem", { role: "alert" }, why);
  const given = h("input", { type: "password", required: true, autocomplete: "off" });
  const onsubmit = attempt(() =>
    signIn(given.value.replace(/.*[?&](code|token)=/, "")).then(
      () => location.reload(),
      (error) => fill(problem, explain(error)),
    ),
  );
  const form = h(
    "form.sign-in.stack",
    { onsubmit },
    h("img", { src: "page/icon.svg", alt: "" }),
    h("h1", {}, "Sign in to chi"),
    h(
      "p.faint",
      {},
      "Run ",
      h("code", {}, "chi web"),
      " in a terminal, and open the link that it prints.",
    ),
    field("Or paste that link, or the token", given),
    problem,
    h("button.primary", {}, "Sign in"),
  );
  fill(document.body, h("main.alone", {}, form));
  given.focus();
  addEventListener("hashchange", () => route().parameters.has("code") && location.reload());
}

/** Returns what went wrong, if anything did. */
export async function redeemLink() {
  const { path, parameters } = route();
  const code = parameters.get("code");
  // The sign-in form reloads the page for a new link, and the code must last until then.
  if (!code || document.querySelector(".sign-in")) return "";
  parameters.delete("code");
  history.replaceState(null, "", `#${path}${parameters.size ? `?${parameters}` : ""}`);
  return signIn(code).then(() => "", explain);
}

/** Returns whether the page may start. If not, the page now shows why. */
export async function enter() {
  const problem = await redeemLink();
  try {
    await loadInfo();
  } catch (error) {
    const again = button("Try again", () => location.reload());
    if (error instanceof ApiError && error.status === 401) askForToken(problem);
    else
      fill(
        document.body,
        h("main.alone", {}, emptyState("warning", "No answer", explain(error), again)),
      );
    return false;
  }
  addEventListener("signedout", () =>
    askForToken("The token has been replaced. Your drafts are kept."),
  );
  return true;
}
