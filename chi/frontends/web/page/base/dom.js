/** Building elements. Strings always become text, never markup. */

/**
 * `tag` may carry classes, as in `div.row.wide`. Keys that start with `on` are listeners.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag | `${Tag}.${string}`} tag
 * @param {Record<string, unknown>} [attributes]
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(/** @type {Tag} */ (name));
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) {
      element.addEventListener(key.slice(2), /** @type {EventListener} */ (value));
    } else if (value !== undefined && value !== null && value !== false) {
      element.setAttribute(key, value === true ? "" : String(value));
    }
  }
  return fill(element, children);
}

/**
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const nodes = document.createDocumentFragment();
  const add = (/** @type {Child} */ child) => {
    if (Array.isArray(child)) child.forEach(add);
    else if (child) nodes.append(typeof child === "number" ? String(child) : child);
  };
  add(children);
  parent.replaceChildren(nodes);
  return parent;
}

/**
 * Replace the children, and refocus the control with the same `data-key` or label.
 * @param {HTMLElement} parent
 * @param {Child[]} children
 */
export function refill(parent, ...children) {
  const name = (/** @type {Element} */ one) =>
    one.getAttribute("data-key") ?? one.getAttribute("aria-label") ?? one.textContent;
  const active = document.activeElement;
  const wanted = active && parent.contains(active) ? name(active) : null;
  fill(parent, children);
  if (wanted === null) return;
  const controls = [...parent.querySelectorAll("a, button, input, select, summary")];
  const same = controls.find((one) => name(one) === wanted);
  if (same instanceof HTMLElement) same.focus({ preventScroll: true });
}

/** @param {string} text with `code` in backticks */
export const withCode = (text) =>
  text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));

export const phoneWidth = matchMedia("(max-width: 760px)");
export const isPhone = () => phoneWidth.matches;
export const isTouch = () => matchMedia("(pointer: coarse)").matches;

/** @param {Event} event */
export function isTyping(event) {
  const target = event.target;
  return (
    target instanceof Element && target.matches("textarea, select, input:not([type=checkbox])")
  );
}
