/** The list over the composer that completes `/commands`, `@paths` and `#memories`. */

import { api, query } from "../base/api.js";
import { fill, h } from "../base/dom.js";

export class Completer {
  element = h("ul.choices", { id: "completions", role: "listbox", "aria-label": "Completions" });
  /** @type {[string, string][]} */
  #choices = [];
  #word = "";
  #at = 0;
  #asked = 0;

  /**
   * @param {HTMLTextAreaElement} field
   * @param {() => Record<string, string>} place its `session` or `dir`
   */
  constructor(field, place) {
    this.field = field;
    this.place = place;
    field.setAttribute("aria-controls", "completions");
    field.setAttribute("aria-autocomplete", "list");
    field.addEventListener("input", () => this.#update());
    field.addEventListener("blur", () => this.hide());
    this.hide();
  }

  hide() {
    this.#asked++;
    this.#show([]);
  }

  async #update() {
    const before = this.field.value.slice(0, this.field.selectionStart).slice(-300);
    this.hide();
    if (!/^\/[^\n]*$|(^|\s)[@#]\S*$/.test(before)) return;
    const asked = this.#asked;
    const path = `completions${query({ ...this.place(), before })}`;
    /** @type {{word: string, choices: [string, string][]} | null} */
    const found = await api("GET", path).catch(() => null);
    if (!found || asked !== this.#asked) return;
    this.#word = found.word;
    // After a whole word, Enter must send.
    const isWhole = !found.word || found.choices.some(([text]) => text === found.word);
    this.#at = isWhole ? -1 : 0;
    this.#show(found.choices.slice(0, 60));
  }

  /** @param {[string, string][]} choices */
  #show(choices) {
    this.#choices = choices;
    this.element.hidden = !choices.length;
    const rows = choices.map(([text, hint], index) => {
      const onmousedown = (/** @type {Event} */ event) => {
        event.preventDefault();
        this.#take(index);
      };
      const state = { role: "option", "aria-selected": String(index === this.#at) };
      const words = [h("b", {}, text), h("span", {}, hint)];
      return h("li", { id: `completion${index}`, ...state, onmousedown }, words);
    });
    fill(this.element, rows);
    rows[this.#at]?.scrollIntoView({ block: "nearest" });
    this.field.setAttribute("aria-activedescendant", rows[this.#at]?.id ?? "");
  }

  /** @param {number} index */
  #take(index) {
    const [text] = this.#choices[index];
    const end = this.field.selectionStart;
    const whole = text.endsWith("/") ? text : `${text} `;
    this.field.setRangeText(whole, end - this.#word.length, end, "end");
    this.field.dispatchEvent(new Event("input"));
  }

  /**
   * Returns whether the list handled the key.
   * @param {KeyboardEvent} event
   */
  press({ key, shiftKey }) {
    const count = this.#choices.length;
    if (!count || shiftKey) return false;
    if (key === "ArrowDown" || key === "ArrowUp") {
      this.#at =
        key === "ArrowDown" ? (this.#at + 1) % count : (this.#at > 0 ? this.#at : count) - 1;
      this.#show(this.#choices);
    } else if (key === "Tab" || (key === "Enter" && this.#at >= 0)) {
      this.#take(Math.max(this.#at, 0));
    } else if (key === "Escape") {
      this.hide();
    } else {
      return false;
    }
    return true;
  }
}
