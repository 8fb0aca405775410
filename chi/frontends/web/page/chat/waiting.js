/** Messages that are not in the history: unsent, queued, or handed back. */

import { api, command } from "../base/api.js";
import { button } from "../base/controls.js";
import { h } from "../base/dom.js";
import { clearDraft, correct, draftOf, handBack } from "../composing/drafts.js";
import { unsent } from "../composing/outbox.js";

const SHOWN_CHARS = 2000;

/**
 * @param {string} text
 * @param {string} state
 * @param {Child[]} actions
 */
const bubble = (text, state, ...actions) =>
  h(
    "article.prompt.waiting",
    { "aria-label": state },
    h("div.bubble.plain", { dir: "auto" }, text.slice(0, SHOWN_CHARS)),
    h("div.actions", {}, h("span.faint", {}, state), actions),
  );

/**
 * @param {string} id
 * @param {SessionState} state
 * @param {Item[]} items
 * @param {boolean} connected
 */
export function waitingRows(id, { queued, returned, live, running }, items, connected) {
  const drop = (/** @type {string} */ list, /** @type {Queued} */ message) =>
    api("DELETE", `sessions/${id}/${list}/${encodeURIComponent(message.enqueued_id)}`);
  const takeBack = async (/** @type {Queued} */ message) => {
    const { typed, images } = await drop("queued", message);
    handBack(id, { text: typed, images });
  };
  const resume = button("Resume", () => api("POST", `sessions/${id}/wake`), "link");
  // The server may show a message before this tab hears that it arrived.
  const lastPrompt = items.findLast((item) => item.type === "prompt");
  const arrived = connected ? [lastPrompt?.input_id, ...queued.map((one) => one.enqueued_id)] : [];
  const pending = unsent(id).filter((one) => !arrived.includes(one.key));
  const last = running || queued.length || pending.length ? undefined : returned.at(-1);
  const retry = () => {
    if (draftOf(id).text.trim() === last?.typed) clearDraft(id);
    return command(id, "/retry");
  };
  const again = button("Send again", retry, "link");
  const choices = last && [
    again,
    button("Edit", () => correct(id, last), "link"),
    button("Dismiss", () => drop("returned", last), "link"),
  ];
  const isShown = lastPrompt?.input_id === last?.enqueued_id;
  return [
    last && isShown && h("p.notice.row", {}, "The message was handed back.", choices),
    last && !isShown && bubble(last.typed, "Handed back", choices),
    queued.map((one) =>
      bubble(
        one.typed,
        "Queued",
        button("Take back", () => takeBack(one), "link"),
        !live && resume,
      ),
    ),
    pending.map((one) => bubble(one.text, connected ? "Sending…" : "Sends when chi web is back")),
  ];
}
