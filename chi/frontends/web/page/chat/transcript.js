/** The scrolling history. It follows a stream only while the reader is at its end. */

import { api } from "../base/api.js";
import { button, complain, iconButton } from "../base/controls.js";
import { h } from "../base/dom.js";
import { duration } from "../base/words.js";
import { showOutput } from "./calls.js";
import { extend } from "./prose.js";
import { rowFor } from "./rows.js";
import { deedOf, place, recount } from "./turns.js";

/** @import { Setting } from "./rows.js" */

const NEAR_END = 24;
const NEAR_TOP = 400;
const KEPT_OUTPUT_CHARS = 200_000;

export class Transcript {
  /** @type {Map<string, {item: Item, row: HTMLElement}>} */
  #entries = new Map();
  /** @type {Record<string, number>} */
  #milliseconds = {};
  /** @type {number | null} */
  #before = null;
  #following = true;
  #lastTop = 0;
  #loading = false;
  #log = h("div.log");
  #earlier = button("Show earlier messages", () => this.#loadEarlier(), "link.earlier");
  #jump = iconButton("down", "Go to the end", () => this.toEnd());
  /** What follows the history: messages that wait, and the like. */
  tail = h("div.tail");
  #column = h("div.column", {}, this.#earlier, this.#log, this.tail);
  #scroller = h("section.scroller", { tabindex: 0, "aria-label": "Conversation" }, this.#column);
  element = h("div.transcript", {}, this.#scroller, this.#jump);
  #sizes = new ResizeObserver(() => this.#following && this.toEnd());

  /**
   * @param {Setting} setting
   * @param {boolean} showsWork whether a running turn's steps are unfolded
   */
  constructor(setting, showsWork) {
    this.setting = setting;
    this.showsWork = showsWork;
    this.#earlier.hidden = this.#jump.hidden = true;
    this.#jump.classList.add("jump");
    this.#scroller.onscroll = () => this.#scrolled();
    // Stop following at once, or the next frame would scroll down again.
    const onwheel = (/** @type {WheelEvent} */ event) => {
      if (event.deltaY < 0 && this.#scroller.scrollTop > 0) this.#following = false;
    };
    this.#scroller.addEventListener("wheel", onwheel, { passive: true });
    this.#log.onclick = ({ target }) => {
      if (target instanceof Element && target.closest("summary")) this.#following = false;
    };
    this.#sizes.observe(this.#column);
    this.#sizes.observe(this.#scroller);
  }

  close() {
    this.#sizes.disconnect();
  }

  get items() {
    return [...this.#entries.values()].map((entry) => entry.item);
  }

  toEnd() {
    this.#following = this.#jump.hidden = true;
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
    this.#lastTop = this.#scroller.scrollTop;
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller;
    const left = scrollHeight - scrollTop - clientHeight;
    const wentUp = scrollTop < this.#lastTop;
    if (wentUp ? left > 2 : left < NEAR_END) this.#following = !wentUp;
    this.#lastTop = scrollTop;
    this.#jump.hidden = this.#following;
    if (wentUp && scrollTop < NEAR_TOP) this.#loadEarlier().catch(complain);
  }

  /**
   * Apply a snapshot, keeping earlier pages, open folds and the scroll position.
   * @param {Page} page
   * @param {boolean} running
   */
  reset({ items, before }, running) {
    const old = this.#entries;
    const known = this.items;
    const joint = known.findIndex((item) => item.id === items[0]?.id);
    const earlier = before === null ? [] : known.slice(0, Math.max(joint, 0));
    const unfolded = [...this.#log.querySelectorAll(".work[open] > :nth-child(2)")];
    const top = this.#scroller.scrollTop;
    if (!earlier.length) this.#setBefore(before);
    this.#entries = new Map();
    this.#log.replaceChildren();
    for (const item of [...earlier, ...items]) {
      const was = old.get(item.id);
      const isSame = was && JSON.stringify(was.item) === JSON.stringify(item);
      this.#add(this.#log, item, false, isSame && item.type !== "progress" ? was.row : undefined);
    }
    for (const row of unfolded) row.closest(".work")?.setAttribute("open", "");
    if (running && this.showsWork) this.#fold(false);
    if (this.#following) this.toEnd();
    else this.#scroller.scrollTop = this.#lastTop = top;
    if (!old.size && items.length) this.#loadDurations();
  }

  /**
   * Go to an item, however far back it is.
   * @param {string} id
   */
  async reveal(id) {
    while (!this.#entries.has(id) && this.#before !== null && !this.#loading) {
      await this.#loadEarlier();
    }
    const row = this.#entries.get(id)?.row;
    if (!row) return;
    this.#following = this.#jump.hidden = false;
    for (const fold of [row, row.closest(".work")]) {
      if (fold instanceof HTMLDetailsElement) fold.open = true;
    }
    row.classList.add("found");
    row.scrollIntoView({
      block: row.offsetHeight < this.#scroller.clientHeight ? "center" : "start",
    });
    this.#lastTop = this.#scroller.scrollTop;
  }

  /** @param {Change} change */
  apply(change) {
    if (change.type === "grew") return this.#grow(change);
    const { item } = change;
    const old = this.#entries.get(item.id)?.row;
    if (item.type === "answer" && item.dropped) {
      old?.remove();
      this.#entries.delete(item.id);
    } else if (old) {
      this.#replace(old, item);
    } else {
      this.#add(this.#log, item, this.showsWork);
    }
    if (item.type === "ending" && this.#following) this.#fold(true);
  }

  /** @param {boolean} folded the last turn's steps */
  #fold(folded) {
    for (const work of this.#log.lastElementChild?.querySelectorAll(".work") ?? []) {
      work.toggleAttribute("open", !folded);
    }
  }

  /**
   * @param {Item} item
   * @param {HTMLElement} [row]
   */
  #enter(item, row = rowFor(item, this.setting)) {
    if (item.type === "call") row.dataset.kind = deedOf(item);
    if (item.type === "ending" && item.seconds) {
      this.#milliseconds[item.id.split(":")[0]] = item.seconds * 1000;
    }
    this.#entries.set(item.id, { item, row });
    return row;
  }

  /**
   * @param {HTMLElement} log
   * @param {Item} item
   * @param {boolean} unfolded
   * @param {HTMLElement} [known]
   */
  #add(log, item, unfolded, known) {
    const row = this.#enter(item, known);
    const parent = item.type === "progress" && this.#entries.get(item.parent ?? "");
    if (parent) parent.row.append(row);
    else if (item.type !== "plan") place(log, item, row, unfolded);
    if (item.type === "ending") {
      if (item.rolled_back) row.parentElement?.classList.add("rolled-back");
      this.#showDurations(item.id.split(":")[0]);
    }
  }

  /**
   * @param {HTMLElement} old
   * @param {Item} item
   */
  #replace(old, item) {
    const row = this.#enter(item);
    const hadFocus = old.contains(document.activeElement);
    if (old instanceof HTMLDetailsElement) row.toggleAttribute("open", old.open);
    if (item.type === "progress") {
      row.append(...old.querySelectorAll(":scope > .node"));
      if (item.parent && item.state === "done") row.removeAttribute("open");
    }
    old.replaceWith(row);
    if (hadFocus) row.querySelector("summary")?.focus({ preventScroll: true });
    const work = row.closest(".work");
    if (work) recount(work);
  }

  /** @param {Growth} growth */
  #grow(growth) {
    const entry = this.#entries.get(growth.id);
    if (!entry || !("text" in entry.item)) return;
    const { item, row } = entry;
    item.text += growth.text;
    const text = row.querySelector(".prose");
    if (text) return extend(text, growth);
    item.text = item.text.slice(-KEPT_OUTPUT_CHARS);
    showOutput(row, item.text);
  }

  /** @param {number | null} before */
  #setBefore(before) {
    this.#before = before;
    this.#earlier.hidden = before === null;
  }

  async #loadEarlier() {
    const before = this.#before;
    if (before === null || this.#loading) return;
    this.#loading = true;
    /** @type {Page} */
    const page = await api("GET", `sessions/${this.setting.id}/items?before=${before}`).finally(
      () => {
        this.#loading = false;
      },
    );
    if (before !== this.#before) return;
    const [later, log] = [this.#entries, h("div")];
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    this.#entries = new Map();
    for (const item of page.items) if (!later.has(item.id)) this.#add(log, item, false);
    this.#entries = new Map([...this.#entries, ...later]);
    this.#log.prepend(...log.children);
    this.#setBefore(page.before);
    this.#showDurations();
    this.#following = false;
    this.#scroller.scrollTop = this.#lastTop = this.#scroller.scrollHeight - fromEnd;
  }

  async #loadDurations() {
    const found = await api("GET", `sessions/${this.setting.id}/durations`).catch(() => ({}));
    this.#milliseconds = { ...found, ...this.#milliseconds };
    this.#showDurations();
  }

  #showDurations(turn = "") {
    // A check or a steer can give a turn several answers. The time is that of the last.
    const lastAnswers = new Map();
    for (const [id, { item, row }] of this.#entries) {
      if (item.type === "answer" && id.startsWith(turn)) lastAnswers.set(id.split(":")[0], row);
    }
    for (const [name, row] of lastAnswers) {
      const took = this.#milliseconds[name];
      if (took) row.querySelector(".took")?.replaceChildren(duration(took / 1000));
    }
  }
}
