/** The keys that work anywhere on the page, and the list of all keys. */

import { dialog } from "./base/dialogs.js";
import { h, isTyping } from "./base/dom.js";
import { go } from "./base/place.js";

const KEYS = [
  ["Enter", "Send; during a turn, steer it"],
  ["Shift Enter", "New line"],
  ["Alt Enter", "Send once the running turn is over"],
  ["↑ ↓", "Earlier messages, in an empty box"],
  ["Tab", "Complete a /command, @path or #memory"],
  ["Shift Tab", "Go from the message box to an open question"],
  ["1 – 9, Enter", "In a question: choose an option, and answer"],
  ["Esc", "Close what is open, or stop the turn"],
  ["Ctrl K", "Search sessions (also /)"],
  ["Ctrl Shift O", "New session"],
  ["Ctrl B", "Show or hide the sidebar"],
  ["Ctrl .", "Show or hide the panel"],
  ["?", "This list"],
];

export function showKeys() {
  const rows = KEYS.map(([keys, what]) => [h("dt", {}, h("kbd", {}, keys)), h("dd", {}, what)]);
  dialog("Keyboard shortcuts", h("dl.keys", {}, rows));
}

/** @param {{sidebar(): void, panel(): void, escape(event: KeyboardEvent): void}} actions */
export function bindKeys({ sidebar, panel, escape: onEscape }) {
  const search = () => go("/sessions");
  addEventListener("keydown", (event) => {
    if (document.querySelector("dialog") || event.isComposing) return;
    const key = event.key.toLowerCase();
    const chorded = { k: search, b: sidebar, ".": panel, o: event.shiftKey && (() => go("/")) }[
      key
    ];
    const bare = !isTyping(event) && { "/": search, "?": showKeys }[key];
    const action = event.ctrlKey || event.metaKey ? chorded : bare;
    if (key === "escape") onEscape(event);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
