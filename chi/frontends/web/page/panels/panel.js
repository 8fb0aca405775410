/** The side panel and its tabs. Each tab is a function that fetches its content. */

import { button, emptyState, iconButton } from "../base/controls.js";
import { fill, h, isPhone, refill } from "../base/dom.js";
import { keep, recall } from "../base/stored.js";
import { explain, sentence } from "../base/words.js";

/**
 * @typedef {object} Host
 * @property {string} id the session's
 * @property {SessionState} state
 * @property {Record<string, string>} chosen what a tab remembers between drawings
 * @property {() => Promise<void>} redraw
 */

/** @type {Record<string, () => Promise<(host: Host) => Promise<Child>>>} */
const TABS = {
  changes: async () => (await import("./changes.js")).changesTab,
  context: async () => (await import("./context.js")).contextTab,
  memories: async () => (await import("./memories.js")).memoriesTab,
  tasks: async () => (await import("./tasks.js")).tasksTab,
  tree: async () => (await import("./tree.js")).treeTab,
};
// The tabs' code would delay the first drawing, so it comes afterwards. It comes unasked, because
// a browser doesn't retry a module that it failed to fetch while the server was away.
const LOAD_TABS_AFTER_MS = 1000;
setTimeout(() => Promise.allSettled(Object.values(TABS).map((load) => load())), LOAD_TABS_AFTER_MS);

export class Panel {
  #tab = "";
  #drawings = 0;
  /** @type {Record<string, string>} */
  #chosen = {};
  #tabs = h("div.tabs", { role: "tablist" });
  #body = h("div.panel-body", { role: "tabpanel" });
  element = h(
    "aside.panel",
    { hidden: true, "aria-label": "Session details" },
    h(
      "header.top",
      {},
      this.#tabs,
      iconButton("close", "Close the panel", () => this.open("")),
    ),
    this.#body,
  );

  /**
   * @param {string} id
   * @param {() => SessionState | undefined} state
   * @param {() => unknown} edited
   */
  constructor(id, state, edited) {
    this.id = id;
    this.state = state;
    this.edited = edited;
    this.#tabs.onkeydown = ({ key }) => {
      const names = Object.keys(TABS);
      const step = { ArrowRight: 1, ArrowLeft: -1 }[key];
      if (step) this.open(names.at((names.indexOf(this.#tab) + step) % names.length) ?? "");
    };
  }

  /** In a narrow window the panel lies over the conversation. */
  get coversChat() {
    return Boolean(this.#tab) && getComputedStyle(this.element).position === "fixed";
  }

  toggle() {
    this.open(this.#tab ? "" : "changes");
  }

  /** The panel is not reopened on a phone, where it would cover the session that was asked for. */
  restore() {
    if (!isPhone()) this.#show(recall("panel", ""));
  }

  /** @param {string} tab empty closes it */
  open(tab) {
    keep("panel", tab);
    this.#show(tab);
    const next = tab
      ? this.#tabs.querySelector("[tabindex='0']")
      : document.querySelector(".scroller");
    if (next instanceof HTMLElement) next.focus();
  }

  /** @param {string[]} tabs whose content may have changed */
  refresh(...tabs) {
    if (tabs.includes(this.#tab) && !this.#body.querySelector(":is(input, select):focus"))
      this.#draw();
  }

  /** @param {string} tab */
  #show(tab) {
    this.#tab = tab in TABS ? tab : "";
    this.element.hidden = !this.#tab;
    const tabs = Object.keys(TABS).map((name) => {
      const state = {
        role: "tab",
        "aria-selected": String(name === tab),
        tabindex: name === tab ? 0 : -1,
      };
      return h("button", { ...state, onclick: () => this.open(name) }, sentence(name));
    });
    fill(this.#tabs, tabs);
    fill(this.#body, h("p.faint", {}, "Loading…"));
    this.#body.ariaLabel = sentence(tab);
    this.#draw();
  }

  async #draw() {
    const [drawing, state] = [++this.#drawings, this.state()];
    if (!state || !this.#tab) return;
    const redraw = async () => {
      await this.#draw();
      this.edited();
    };
    const content = await TABS[this.#tab]()
      .then((tab) => tab({ id: this.id, state, chosen: this.#chosen, redraw }))
      .catch((error) =>
        emptyState("warning", "This can't be shown", explain(error), button("Try again", redraw)),
      );
    if (drawing === this.#drawings) refill(this.#body, content);
  }
}
