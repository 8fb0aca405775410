/** Modal dialogs and menus. The browser's own `dialog` keeps the focus in, and gives it back. */

import { attempt, button, complain, iconButton } from "./controls.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";

/** @import { IconName } from "./icons.js" */

/** @param {HTMLDialogElement} element */
function show(element) {
  element.addEventListener("close", () => element.remove());
  element.addEventListener("mousedown", (event) => {
    // A stray click beside a form must not throw away what is in it.
    if (event.target === element && !element.querySelector("form")) element.close();
  });
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * @param {string} title
 * @param {Child} content
 */
export function dialog(title, content, look = "") {
  const closer = iconButton("close", "Close", () => element.close());
  const head = h("header", {}, h("h2", {}, title), closer);
  const inner = h("div", {}, head, content);
  const element = h(`dialog.sheet.${look}`, { "aria-label": title }, inner);
  return show(element);
}

/**
 * A form that closes once `work` has succeeded, and otherwise says why not.
 * @param {string} title
 * @param {Child} fields
 * @param {string} verb
 * @param {() => unknown} work
 */
export function formDialog(title, fields, verb, work, look = "primary") {
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = attempt(async () => {
    try {
      await work();
      element.close();
    } catch (error) {
      problem.textContent = error instanceof Error ? error.message : String(error);
    }
  });
  const cancel = button("Cancel", () => element.close());
  const buttons = h("div.buttons", {}, cancel, h(`button.${look}`, {}, verb));
  const element = dialog(title, h("form.stack", { onsubmit }, fields, problem, buttons));
  return element;
}

/** @typedef {{label: string, hint?: string, icon?: IconName, chosen?: boolean, run(): unknown}} Entry */

/**
 * @param {Event} event the click on the control that it hangs from
 * @param {(Entry | false)[]} entries
 */
export function menu(event, entries) {
  const anchor = /** @type {HTMLElement} */ (event.currentTarget).getBoundingClientRect();
  const rows = entries.flatMap((entry) => {
    if (!entry) return [];
    const onclick = () => {
      element.close();
      Promise.resolve().then(entry.run).catch(complain);
    };
    const words = h("span", {}, entry.label, entry.hint && h("small", {}, entry.hint));
    const role =
      entry.chosen === undefined
        ? { role: "menuitem" }
        : { role: "menuitemradio", "aria-checked": String(entry.chosen) };
    const marks = [entry.icon && icon(entry.icon), words, entry.chosen && icon("check")];
    return h("button", { ...role, onclick }, marks);
  });
  const onkeydown = (/** @type {KeyboardEvent} */ key) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[key.key];
    const at = rows.indexOf(/** @type {HTMLButtonElement} */ (document.activeElement));
    if (step) rows.at((at + step) % rows.length)?.focus();
  };
  const element = show(h("dialog.menu", { onkeydown }, h("div", { role: "menu" }, rows)));
  const { offsetWidth: width, offsetHeight: height } = element;
  const below = anchor.bottom + height + 12 < innerHeight;
  element.style.top = `${Math.max(8, below ? anchor.bottom + 4 : anchor.top - height - 4)}px`;
  element.style.left = `${Math.max(8, Math.min(anchor.left, innerWidth - width - 8))}px`;
}
