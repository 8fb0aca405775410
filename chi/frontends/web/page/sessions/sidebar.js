/** The latest sessions, those that wait for the user first. On a phone it is a drawer. */

import { iconButton } from "../base/controls.js";
import { h, isPhone, phoneWidth, refill } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { route } from "../base/place.js";
import { keep, recall } from "../base/stored.js";
import { age, titleOf } from "../base/words.js";
import { showKeys } from "../keys.js";
import { bellButton } from "./attention.js";
import { badge, forkMark, listSessions, liveMark, scopeChip, withDelegates } from "./cards.js";

const SHOWN = 40;

export class Sidebar {
  /** @type {Summary[] | undefined} */
  #sessions;
  #unfolded = new Set(/** @type {string[]} */ ([]));
  #list = h("div.recent");
  #scope = h("span.scope");
  opener = iconButton("sidebar", "Show the sidebar", () => this.toggle());
  scrim = h("div.scrim", { onclick: () => this.toggle() });
  element = h(
    "nav.sidebar",
    { "aria-label": "Sessions" },
    h(
      "header.top",
      {},
      h("a.brand", { href: "#/" }, h("img", { src: "page/icon.svg", alt: "" }), "chi"),
      h("span.gap"),
      iconButton("sidebar", "Hide the sidebar", () => this.toggle()),
    ),
    h("a.way", { href: "#/" }, icon("plus"), "New session"),
    h(
      "a.way",
      { href: "#/sessions" },
      icon("search"),
      "Search",
      h("kbd", { "aria-hidden": "true" }, "/"),
    ),
    this.#list,
    h(
      "footer",
      {},
      this.#scope,
      h("span.gap"),
      bellButton(),
      iconButton("keys", "Keyboard shortcuts", showKeys),
    ),
  );

  constructor() {
    const fit = () => this.#setShown(!isPhone() && recall("sidebar", true));
    fit();
    // Without this, turning a phone upright would leave the drawer over the page.
    phoneWidth.addEventListener("change", fit);
    this.element.onclick = ({ target }) => {
      if (isPhone() && target instanceof Element && target.closest("a")) this.#setShown(false);
    };
    setInterval(() => this.draw(), 60_000);
  }

  toggle() {
    const shown = Boolean(this.element.hidden);
    this.#setShown(shown);
    if (!isPhone()) keep("sidebar", shown);
    (shown ? this.element.querySelector("button") : this.opener)?.focus();
  }

  /** @param {boolean} shown */
  #setShown(shown) {
    this.element.hidden = this.scrim.hidden = !shown;
    this.opener.hidden = shown;
  }

  async refresh() {
    const found = await listSessions({ limit: SHOWN, archived: 0, sort: "attention" }).catch(
      () => null,
    );
    this.#sessions = found?.sessions ?? this.#sessions;
    this.draw();
  }

  draw() {
    const row = (/** @type {Summary} */ session) => {
      const path = `/s/${session.id}`;
      return h(
        "a.way",
        {
          href: `#${path}`,
          "data-key": session.id,
          "aria-current": route().path === path && "page",
        },
        forkMark(session),
        h("span.label", { title: session.recap ?? titleOf(session) }, titleOf(session)),
        h("span.gap"),
        badge(session) || [liveMark(session), h("small", {}, age(session.updated_at))],
      );
    };
    const waits = this.#sessions?.some((one) => one.pending_question) ?? false;
    this.opener.classList.toggle("calls-out", waits);
    refill(this.#scope, scopeChip());
    refill(
      this.#list,
      h("h2", {}, "Recent"),
      withDelegates(this.#sessions ?? [], row, this.#unfolded),
      this.#sessions?.length === 0 &&
        h("p.faint", {}, "Sessions from here and from your terminals will show up here."),
    );
  }
}
