/** In a background tab: a count in the title, and one notification for all tabs. */

import { iconButton, toast } from "../base/controls.js";
import { go } from "../base/place.js";
import { keep, recall } from "../base/stored.js";

const LONG_TURN_SECONDS = 10;
const loadedAt = Date.now();
const seen = new Set();
let count = 0;
let title = "";

/** @param {string} [text] */
export function setTitle(text = title) {
  title = text;
  const whole = `${count ? `(${count}) ` : ""}${title ? `${title} · ` : ""}chi`;
  if (document.title !== whole) document.title = whole;
}

/**
 * @param {string} key names the happening, alike in every tab
 * @param {string} id the session's
 * @param {string} text never what was asked or answered: it may show on a locked screen
 */
export function alertOf(key, id, text) {
  if (seen.has(key)) return;
  seen.add(key);
  if (!document.hidden) return;
  count++;
  setTitle();
  if (!recall("bell", false) || !isSecureContext) return;
  navigator.locks.request("chi-bell", () => {
    const rung = recall("rung", /** @type {string[]} */ ([]));
    if (rung.includes(key)) return;
    keep("rung", [...rung.slice(-50), key]);
    new Notification("chi", { body: `${text} in session ${id.slice(0, 8)}`, tag: key }).onclick =
      () => {
        focus();
        go(`/s/${id}`);
      };
  });
}

/** @param {Summary} session one that has just changed */
export function notice({ id, pending_question: asked, last_turn: turn, delegate }) {
  if (delegate) return;
  if (asked)
    alertOf(asked.id, id, asked.kind === "approval" ? "An approval waits" : "A question waits");
  if (!turn || !(Date.parse(turn.ended_at) > loadedAt)) return;
  const key = `${id}:${turn.ended_at}`;
  if (turn.outcome === "failed") alertOf(key, id, "A turn failed");
  else if ((turn.seconds ?? 0) >= LONG_TURN_SECONDS) alertOf(key, id, "A turn ended");
}

/** Browsers allow no notifications over plain HTTP on the LAN. */
export function bellButton() {
  if (!isSecureContext || !("Notification" in window)) return null;
  const bell = iconButton("bell", "Notify me when a session needs me", async () => {
    const wanted = !recall("bell", false);
    const on = wanted && (await Notification.requestPermission()) === "granted";
    keep("bell", on);
    bell.ariaPressed = String(on);
    toast(
      wanted && !on
        ? "The browser doesn't allow notifications"
        : `Notifications are ${on ? "on" : "off"}`,
    );
  });
  bell.ariaPressed = String(recall("bell", false));
  return bell;
}

document.addEventListener("visibilitychange", () => {
  count = 0;
  setTitle();
});
