/** Buttons, toasts and empty states. */

import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { explain } from "./words.js";

/** @import { IconName } from "./icons.js" */

const toasts = h("div.toasts", { role: "status" });

/**
 * @param {string} text
 * @param {{error?: boolean, undo?: () => unknown, seconds?: number}} [options]
 */
export function toast(text, { error = false, undo, seconds = error || undo ? 8 : 3 } = {}) {
  const element = h(`div.toast.${error ? "error" : ""}`, {}, h("span", {}, text));
  if (undo) {
    const undone = () => {
      element.remove();
      return undo();
    };
    element.append(button("Undo", undone, "link"));
  }
  // It may lie over a control, so a click closes it, unless that click selects its text.
  element.addEventListener("click", () => getSelection()?.toString() || element.remove());
  if (!toasts.isConnected) document.body.append(toasts);
  toasts.append(element);
  setTimeout(() => element.remove(), seconds * 1000);
}

/** @param {unknown} error */
export const complain = (error) => toast(explain(error), { error: true });

/**
 * Wrap a listener so that it shows its errors, and ignores clicks until it is done.
 * @param {(event: Event) => unknown} work
 */
export const attempt = (work) => async (/** @type {Event} */ event) => {
  const control = event.currentTarget instanceof HTMLElement ? event.currentTarget : null;
  if (event.type === "submit") event.preventDefault();
  if (control?.ariaBusy) return;
  control?.setAttribute("aria-busy", "true");
  try {
    await work(event);
  } catch (error) {
    complain(error);
  } finally {
    control?.removeAttribute("aria-busy");
  }
};

/**
 * @param {Child} label
 * @param {(event: Event) => unknown} work
 * @param {string} [look] primary, danger, link, chip or the like
 */
export const button = (label, work, look = "plain") =>
  h(`button.${look}`, { type: "button", onclick: attempt(work) }, label);

/**
 * @param {IconName} name
 * @param {string} label
 * @param {(event: Event) => unknown} work
 */
export function iconButton(name, label, work) {
  const attributes = { type: "button", "aria-label": label, title: label, onclick: attempt(work) };
  return h("button.icon-button", attributes, icon(name));
}

/** @param {string} text */
export async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Over plain HTTP on the LAN there is no clipboard API, only `execCommand`.
  const field = h("textarea.unseen", {}, text);
  document.body.append(field);
  field.select();
  document.execCommand("copy");
  field.remove();
}

/**
 * @param {string} label
 * @param {() => string} text
 */
export function copyButton(label, text) {
  const control = iconButton("copy", label, async () => {
    await copy(text());
    fill(control, icon("check"));
    setTimeout(() => fill(control, icon("copy")), 1200);
  });
  return control;
}

/**
 * @param {IconName} name
 * @param {string} title
 * @param {Child} advice
 * @param {Child} [action]
 */
export const emptyState = (name, title, advice, action) =>
  h("div.empty", {}, icon(name), h("h2", {}, title), h("p", {}, advice), action);

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export const field = (label, control) => h("label.field", {}, h("span", {}, label), control);

/**
 * @param {[value: string, label: string][]} options
 * @param {string} chosen
 */
export const select = (options, chosen) =>
  h(
    "select",
    {},
    options.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
