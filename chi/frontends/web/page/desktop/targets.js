/** Whom the desktop panel sends to: live sessions, the latest others, or a new one. */

import { api } from "../base/api.js";
import { button } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { abbreviate, info } from "../base/place.js";
import { keep, recall } from "../base/stored.js";
import { age, baseName, titleOf } from "../base/words.js";
import { pickModel } from "../composing/model_picker.js";

export const NEW = "new";
const RECENT = 3;

export class Targets {
  element = h("div.targets", { role: "group", "aria-label": "Send to" });
  /** @type {Map<string, string>} */
  titles = new Map();
  #folder = h("input", { "aria-label": "Folder of the new session", spellcheck: "false" });
  #model = "";
  /** The new session is remembered, so that trying again makes no second one. */
  #made = "";

  async load() {
    /** @type {Summary[]} */
    const all = await api("GET", "sessions?archived=0&limit=200");
    const own = all.filter((one) => !one.delegate && one.owner !== "tui");
    const idle = own.filter((one) => !one.owner).slice(0, RECENT);
    const shown = [...own.filter((one) => one.owner), ...idle];
    this.titles = new Map(all.map((one) => [one.id, titleOf(one)]));
    this.#folder.value = recall(
      "desktop-folder",
      abbreviate(own[0]?.working_directory ?? info.home),
    );
    this.#folder.oninput = () => this.#changed();
    const picked = (/** @type {string} */ name) => {
      this.#model = name;
      fill(model, h("span.label", {}, name));
      this.#changed();
    };
    const model = button("Default model", () => pickModel(this.#model, picked), "chip");
    const rows = shown.map((one, place) =>
      row(
        one.id,
        place === 0,
        h("span.label", {}, titleOf(one)),
        one.owner && h("span.live", { title: "Live" }),
        h("span.gap"),
        h("small.label", {}, `${baseName(one.working_directory)} · ${age(one.updated_at)}`),
      ),
    );
    fill(this.element, rows, row(NEW, !shown.length, h("span", {}, "New in"), this.#folder, model));
  }

  #changed() {
    this.#made = "";
    this.mark(NEW, true);
  }

  get #boxes() {
    return [...this.element.querySelectorAll("input")].filter((one) => one.type === "checkbox");
  }

  get chosen() {
    return this.#boxes.filter((box) => box.checked).map((box) => box.value);
  }

  /**
   * @param {string} target
   * @param {boolean} checked
   */
  mark(target, checked) {
    for (const box of this.#boxes) if (box.value === target) box.checked = checked;
  }

  /**
   * Returns the target's session id, and makes the session if it is new.
   * @param {string} target
   */
  async session(target) {
    if (target !== NEW) return target;
    const body = { dir: this.#folder.value, model: this.#model };
    this.#made ||= (await api("POST", "new-session", body)).id;
    keep("desktop-folder", body.dir);
    return this.#made;
  }
}

/**
 * @param {string} value
 * @param {boolean} checked
 * @param {Child[]} children
 */
const row = (value, checked, ...children) =>
  h("label.row", {}, h("input", { type: "checkbox", value, checked }), children);
