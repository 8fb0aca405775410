/** A double click, a double tap or a held Enter on a control is one action. */

const CONTROLS = "button, a";
// Phones don't count taps, so a second one is known by its time and place.
const DOUBLE_TAP_MS = 400;
const DOUBLE_TAP_PIXELS = 30;

/**
 * The first press may put another control under the pointer, such as the next approval's "Allow"
 * or "Stop" in place of "Send". So the second press is dropped wherever it lands.
 */
export function ignoreRepeatedPresses() {
  /** @type {MouseEvent | null} the last click, if it was on a control */
  let pressed = null;
  let isTouch = false;

  const isRepeat = (/** @type {MouseEvent} */ event) => {
    if (!pressed) return false;
    if (!isTouch) return event.detail > 1;
    const distance = Math.hypot(event.clientX - pressed.clientX, event.clientY - pressed.clientY);
    return event.timeStamp - pressed.timeStamp < DOUBLE_TAP_MS && distance < DOUBLE_TAP_PIXELS;
  };
  const onMouse = (/** @type {MouseEvent} */ event) => {
    if (!event.isTrusted) return;
    if (isRepeat(event)) drop(event);
    else if (event.type === "click") pressed = isOnControl(event) ? event : null;
  };
  const onPointer = (/** @type {PointerEvent} */ event) => {
    isTouch = event.pointerType === "touch";
  };
  const onKey = (/** @type {KeyboardEvent} */ event) => {
    if (event.repeat && event.key === "Enter" && isOnControl(event)) drop(event);
  };
  addEventListener("pointerdown", onPointer, { capture: true });
  addEventListener("mousedown", onMouse, { capture: true });
  addEventListener("click", onMouse, { capture: true });
  addEventListener("keydown", onKey, { capture: true });
}

/** @param {Event} event */
const isOnControl = ({ target }) => target instanceof Element && target.closest(CONTROLS) !== null;

/** @param {Event} event */
function drop(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}
