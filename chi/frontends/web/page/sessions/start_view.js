/** The first screen: a composer, and the three latest sessions. */

import { api, query } from "../base/api.js";
import { button, field } from "../base/controls.js";
import { formDialog } from "../base/dialogs.js";
import { fill, h, refill } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { abbreviate, folder, go, info, setParameters } from "../base/place.js";
import { keep, recall } from "../base/stored.js";
import { baseName } from "../base/words.js";
import { Composer } from "../composing/composer.js";
import { moveDraft } from "../composing/drafts.js";
import { pickModel } from "../composing/model_picker.js";
import { post } from "../composing/outbox.js";
import { setTitle } from "./attention.js";
import { listSessions, sessionCard } from "./cards.js";

export class StartView {
  #model = recall("chosen-model", "");
  /** The new session is remembered, so that trying again makes no second one. */
  #made = "";
  #hasSent = false;
  #settings = h("span.settings");
  #latest = h("section.latest", { "aria-label": "Latest sessions" });

  /** @param {HTMLElement} opener the button that shows the sidebar */
  constructor(opener) {
    this.composer = new Composer({
      name: "new",
      placeholder: "Ask anything. / for commands, @ for files",
      place: () => ({ dir: folder() }),
      tools: this.#settings,
      send: async (draft) => {
        post(await this.#session(), draft);
        this.#hasSent = true;
        keep("chosen-model", null);
        go(`/s/${this.#made}`);
      },
    });
    const middle = [h("h1", {}, "What shall we work on?"), this.composer.element, this.#latest];
    const body = h("div.start", {}, h("div.column", {}, middle));
    this.element = h("div.screen", {}, h("header.top", {}, opener), body);
    setTitle("");
    this.refresh();
  }

  focus() {
    this.composer.focus();
  }

  close() {
    this.composer.close();
    // What was typed while the session started belongs to it.
    if (this.#hasSent) moveDraft("new", this.#made);
  }

  async #session() {
    const body = { dir: folder(), model: this.#model };
    this.#made ||= (await api("POST", "new-session", body)).id;
    return this.#made;
  }

  #drawSettings() {
    const picked = (/** @type {string} */ name) => {
      [this.#model, this.#made] = [name, ""];
      keep("chosen-model", name);
      this.#drawSettings();
    };
    const model = [
      h("span.label", {}, this.#model || info.default_model || "Model: automatic"),
      icon("down"),
    ];
    const where = [icon("folder"), h("span.label", {}, baseName(folder()))];
    const place = button(where, () => this.#chooseFolder(), "chip");
    place.title = `Works in ${abbreviate(folder())}`;
    refill(
      this.#settings,
      button(model, () => pickModel(this.#model, picked), "chip"),
      place,
    );
  }

  #chooseFolder() {
    const path = h("input", { value: folder(), required: true, autofocus: true });
    formDialog("Work in another folder", field("Folder", path), "Use it", async () => {
      await api("GET", `sessions${query({ dir: path.value, limit: 0 })}`);
      this.#made = "";
      setParameters({ dir: path.value });
    });
  }

  async refresh() {
    this.#drawSettings();
    const found = await listSessions({ limit: 12, archived: 0, sort: "attention" }).catch(
      () => null,
    );
    const latest = found?.sessions.filter((one) => !one.delegate).slice(0, 3) ?? [];
    if (!latest.length) return void fill(this.#latest);
    const shown = recall("strip", true);
    const toggle = () => {
      keep("strip", !shown);
      return this.refresh();
    };
    const hider = button(shown ? "Hide" : "Show", toggle, "link");
    hider.dataset.key = "strip";
    const cards =
      shown &&
      h(
        "div.cards",
        {},
        latest.map((one) => sessionCard(one)),
      );
    refill(this.#latest, h("h2", {}, "Pick up where you left off", hider), cards);
  }
}
