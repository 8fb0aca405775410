/** Selected text can be quoted into the composer. Nothing is sent. */

import { button } from "../base/controls.js";
import { h, isTouch } from "../base/dom.js";
import { info } from "../base/place.js";

/**
 * @param {HTMLElement} within
 * @param {(text: string) => void} quote
 * @param {AbortSignal} signal
 */
export function annotator(within, quote, signal) {
  let selected = "";
  const offer = (/** @type {string} */ label, reply = label) =>
    button(
      label,
      () => {
        bar.hidden = true;
        quote(`${selected.replace(/^/gm, "> ")}\n\n${reply}`);
      },
      "link",
    );
  // Pressing a button must not clear the selection.
  const onmousedown = (/** @type {Event} */ event) => event.preventDefault();
  const bar = h(
    "div.annotate",
    { hidden: true, role: "toolbar", "aria-label": "Selected text", onmousedown },
    offer("Annotate", ""),
    info.annotate_presets.map((preset) => offer(preset)),
  );
  const follow = () => {
    const selection = getSelection();
    const text = selection?.toString().trim();
    bar.hidden = !(selection && text && within.contains(selection.anchorNode));
    if (!selection || !text || bar.hidden) return;
    selected = text;
    const { left, top, bottom } = selection.getRangeAt(0).getBoundingClientRect();
    // On a phone the bar goes below the selection, as the phone's own menu is above.
    const y = isTouch() || top < 100 ? bottom + 20 : top - bar.offsetHeight - 8;
    bar.style.top = `${Math.min(y, innerHeight - 60)}px`;
    bar.style.left = `${Math.max(8, Math.min(left, innerWidth - bar.offsetWidth - 8))}px`;
  };
  // This listener runs before the page's own Esc, which stops the turn.
  const closeOnEscape = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Escape" || bar.hidden) return;
    event.stopPropagation();
    bar.hidden = true;
    getSelection()?.removeAllRanges();
  };
  addEventListener("keydown", closeOnEscape, { capture: true, signal });
  document.addEventListener("selectionchange", follow, { signal });
  within.addEventListener("scroll", () => bar.hidden || follow(), { capture: true });
  return bar;
}
