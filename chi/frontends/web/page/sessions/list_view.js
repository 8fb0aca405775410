/** Every session: search, select, archive and delete. */

import { api, query } from "../base/api.js";
import { button, complain, emptyState, iconButton } from "../base/controls.js";
import { fill, h, refill } from "../base/dom.js";
import { route } from "../base/place.js";
import { explain, plural, titleOf } from "../base/words.js";
import { confirmDelete, setArchived } from "./actions.js";
import { setTitle } from "./attention.js";
import { addressOf, listSessions, scopeChip, sessionCard, withDelegates } from "./cards.js";

const PAGE = 50;
const TYPING_MS = 120;

export class ListView {
  /** @type {Summary[]} */
  #sessions = [];
  /** The sessions, in the order in which they are drawn. @type {Summary[]} */
  #shown = [];
  #selected = new Set(/** @type {string[]} */ ([]));
  #unfolded = new Set(/** @type {string[]} */ ([]));
  #anchor = "";
  #total = 0;
  #asked = 0;
  #timer = 0;
  #search = h("input.search", {
    type: "search",
    "aria-label": "Search sessions",
    placeholder: "Search by text, id or state",
  });
  #archived = h("input", { type: "checkbox" });
  #scope = h("span.scope");
  #count = h("span.faint", { role: "status" });
  #bulk = h("div.bulk", { role: "toolbar", "aria-label": "Selected sessions" });
  #list = h("div.session-list");
  #unreadable = h("div.stack");

  /** @param {HTMLElement} opener the button that shows the sidebar */
  constructor(opener) {
    this.#search.value = route().parameters.get("q") ?? "";
    this.#archived.checked = route().parameters.has("archived");
    this.#search.oninput = this.#archived.onchange = () => {
      // The filters go in the address, so that Back restores them.
      const filters = { q: this.#search.value, archived: this.#archived.checked ? 1 : null };
      history.replaceState(null, "", `#/sessions${query(filters)}`);
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#load(0, PAGE), TYPING_MS);
    };
    const filters = [
      this.#scope,
      h("label.row", {}, this.#archived, "Archived"),
      h("span.gap"),
      this.#count,
    ];
    const onkeydown = (/** @type {KeyboardEvent} */ event) => this.#move(event);
    const parts = [
      this.#search,
      h("div.row", {}, filters),
      this.#unreadable,
      this.#list,
      this.#bulk,
    ];
    const body = h("div.listing", { onkeydown }, h("div.column", {}, parts));
    this.element = h("div.screen", {}, h("header.top", {}, opener, h("h1", {}, "Sessions")), body);
    setTitle("Sessions");
    // The server learns which files are unreadable as it makes the list.
    this.#load(0, PAGE).then(() => this.#nameUnreadable());
  }

  async #nameUnreadable() {
    /** @type {{problems: string[]}} */
    const { problems } = await api("GET", "unreadable").catch(() => ({ problems: [] }));
    fill(
      this.#unreadable,
      problems.map((line) => h("p.notice.plain.warned", {}, `Not listed: ${line}`)),
    );
  }

  /** The list on the screen may be that of an earlier search, so this asks again. */
  async #openFirstHit() {
    clearTimeout(this.#timer);
    const { sessions } = await listSessions({ ...this.#filters(), limit: 1 });
    if (sessions.length) location.hash = addressOf(sessions[0], this.#search.value.trim());
    else this.refresh();
  }

  #filters() {
    return { q: this.#search.value, archived: Number(this.#archived.checked) };
  }

  focus() {
    this.#search.focus();
  }

  refresh() {
    this.#load(0, Math.max(this.#sessions.length, PAGE));
  }

  /**
   * @param {number} offset
   * @param {number} limit
   */
  async #load(offset, limit) {
    const asked = ++this.#asked;
    const options = { ...this.#filters(), offset, limit };
    refill(this.#scope, scopeChip());
    try {
      const { sessions, total } = await listSessions(options);
      if (asked !== this.#asked) return;
      [this.#sessions, this.#total] = [[...this.#sessions.slice(0, offset), ...sessions], total];
      this.#draw();
    } catch (error) {
      const again = button("Try again", () => this.refresh());
      fill(this.#list, emptyState("warning", "The list can't be loaded", explain(error), again));
    }
  }

  /** @param {KeyboardEvent} event */
  #move(event) {
    const stops = [this.#search, ...this.#list.querySelectorAll("a")].filter((one) =>
      one.checkVisibility(),
    );
    const at = stops.indexOf(/** @type {HTMLInputElement} */ (document.activeElement));
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && at >= 0) stops[at + step]?.focus();
    else if (event.key === "Enter" && at === 0) this.#openFirstHit().catch(complain);
    else return;
    event.preventDefault();
  }

  #draw() {
    const sessions = this.#sessions;
    const search = this.#search.value.trim();
    const more = () => this.#load(this.#sessions.length, PAGE);
    const row = (/** @type {Summary} */ one) => this.#row(one, search);
    this.#shown = [];
    refill(
      this.#list,
      search ? sessions.map(row) : withDelegates(sessions, row, this.#unfolded),
      this.#total > this.#sessions.length && button("Show more", more, "link.earlier"),
      !sessions.length &&
        (search
          ? emptyState(
              "search",
              "Nothing matches",
              "Try fewer words, all projects, or archived sessions.",
            )
          : emptyState(
              "terminal",
              "No sessions yet",
              "",
              h("a.plain", { href: "#/" }, "Start one"),
            )),
    );
    fill(this.#count, plural(this.#total, "session"));
    const chosen = this.#shown.filter((one) => this.#selected.has(one.id));
    const bulk = (/** @type {string} */ label, /** @type {() => unknown} */ work) =>
      button(label, () => {
        this.#selected.clear();
        this.#draw();
        return work();
      });
    const archives = !chosen.every((one) => one.archived);
    this.#bulk.hidden = !chosen.length;
    refill(
      this.#bulk,
      h("b", {}, `${chosen.length} selected`),
      h("span.gap"),
      bulk(archives ? "Archive" : "Unarchive", () => setArchived(chosen, archives)),
      bulk("Delete", () => confirmDelete(chosen)),
      bulk("Clear", () => {}),
    );
  }

  /**
   * @param {Summary} session
   * @param {string} search
   */
  #row(session, search) {
    const [{ id, archived }, title] = [session, titleOf(session)];
    this.#shown.push(session);
    const onclick = (/** @type {MouseEvent} */ event) => this.#select(id, event.shiftKey);
    const state = {
      checked: this.#selected.has(id),
      "aria-label": `Select ${title}`,
      "data-key": `${id}?`,
    };
    return h(
      "div.session-row",
      {},
      h("input", { type: "checkbox", onclick, ...state }),
      sessionCard(session, search),
      h(
        "span.actions",
        {},
        iconButton("archive", `${archived ? "Unarchive" : "Archive"} ${title}`, () =>
          setArchived([session], !archived),
        ),
        iconButton("trash", `Delete ${title}`, () => confirmDelete([session])),
      ),
    );
  }

  /**
   * @param {string} id
   * @param {boolean} asRange from the one that was clicked before
   */
  #select(id, asRange) {
    const ids = this.#shown.map((one) => one.id);
    const ends = [
      ids.indexOf(id),
      ids.indexOf(asRange && ids.includes(this.#anchor) ? this.#anchor : id),
    ];
    const on = !this.#selected.has(id);
    for (const one of ids.slice(Math.min(...ends), Math.max(...ends) + 1)) {
      if (on) this.#selected.add(one);
      else this.#selected.delete(one);
    }
    this.#anchor = id;
    this.#draw();
  }
}
