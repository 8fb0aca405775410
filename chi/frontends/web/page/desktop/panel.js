/** The small panel that the desktop launcher opens, holding the selection. */

import { api } from "../base/api.js";
import { button } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { explain } from "../base/words.js";
import { Targets } from "./targets.js";

/** @typedef {"message" | "note" | "broadcast"} Kind */

const MODIFIER = navigator.userAgent.includes("Mac") ? "⌘" : "Ctrl";

export class DesktopPanel {
  #line = h("input", { placeholder: "Say something about it", "aria-label": "Message" });
  #text = h("textarea", { placeholder: "Nothing was selected. Paste here.", "aria-label": "Text" });
  #targets = new Targets();
  #results = h("div.results", { role: "status" });
  #problem = h("p.problem", { role: "alert" });
  /** This key makes a message arrive once, even if it is sent again after a lost reply. */
  #key = "";
  #busy = false;
  #isBroadcast = false;

  /** @param {string} clip the name of the text that the launcher left */
  async start(clip) {
    document.title = "Send to chi";
    document.head.append(h("link", { rel: "stylesheet", href: "page/desktop/panel.css" }));
    const action = (/** @type {Kind} */ kind, label = "", keys = "", look = "plain") =>
      button([label, h("kbd", {}, keys)], () => this.#send(kind), look);
    const actions = h(
      "div.row",
      {},
      action("broadcast", "Broadcast", `${MODIFIER} B`),
      h("span.gap"),
      action("note", "Note", `${MODIFIER} ⏎`),
      action("message", "Send", "⏎", "primary"),
    );
    const parts = [this.#line, this.#text, this.#targets.element, this.#results, this.#problem];
    const oninput = () => {
      [this.#key, this.#isBroadcast] = ["", false];
      sessionStorage.setItem(clip, this.#text.value);
    };
    fill(document.body, h("main.desktop.stack", { oninput }, parts, actions));
    addEventListener("keydown", (event) => this.#press(event));
    this.#line.focus();
    const loads = [this.#take(clip), this.#targets.load()];
    await Promise.all(loads).catch((error) => fill(this.#problem, explain(error)));
  }

  /** @param {string} clip */
  async #take(clip) {
    // The server gives the text only once, and a reload must not lose it.
    this.#text.value =
      sessionStorage.getItem(clip) ?? (await api("DELETE", `desktop/clips/${clip}`)).text;
    sessionStorage.setItem(clip, this.#text.value);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.isComposing || document.querySelector("dialog[open]")) return;
    const held = event.ctrlKey || event.metaKey;
    if (event.key === "Escape") close();
    else if (event.key === "Enter" && held) this.#send("note");
    else if (event.key === "Enter" && event.target instanceof HTMLInputElement)
      this.#send("message");
    else if (event.key === "b" && held) this.#send("broadcast");
    else return;
    event.preventDefault();
  }

  /** @param {Kind} kind */
  async #send(kind) {
    if (this.#busy) return;
    this.#busy = true;
    const body = { line: this.#line.value, text: this.#text.value };
    fill(this.#problem);
    try {
      if (!(body.line + body.text).trim()) throw new Error("there is nothing to send");
      await (kind === "broadcast" ? this.#broadcast(body) : this.#toChosen(kind, body));
    } catch (error) {
      fill(this.#problem, explain(error));
    } finally {
      this.#busy = false;
    }
  }

  /**
   * A target that got the text is unticked, so trying again sends nothing twice.
   * @param {Kind} kind
   * @param {object} body
   */
  async #toChosen(kind, body) {
    const { chosen } = this.#targets;
    if (!chosen.length) throw new Error("tick a session to send it to");
    this.#key ||= crypto.getRandomValues(new Uint32Array(4)).join("-");
    for (const target of chosen) {
      const id = await this.#targets.session(target);
      const sent = { ...body, key: this.#key };
      const { live } = await api("POST", `sessions/${id}/desktop/${kind}`, sent);
      this.#targets.mark(target, false);
      const noted = live ? "note delivered" : "note waits for its next turn";
      this.#tell(id, kind === "note" ? noted : "message sent");
    }
  }

  /** @param {object} body */
  async #broadcast(body) {
    if (this.#isBroadcast) throw new Error("this has been broadcast already");
    const waiting = h("p.faint", {}, "Finding the sessions that it concerns…");
    fill(this.#results, waiting);
    const entry = await api("POST", "desktop/broadcast", body).finally(() => waiting.remove());
    this.#isBroadcast = true;
    for (const one of entry.recipients) this.#tell(one.session, `${one.result}: ${one.reason}`);
  }

  /**
   * @param {string} id
   * @param {string} outcome
   */
  #tell(id, outcome) {
    const title = this.#targets.titles.get(id) ?? "New session";
    const link = h("a.label", { href: `#/s/${id}`, target: "_blank" }, title);
    const told = h("p.row", {}, link, h("small", {}, outcome));
    this.#results.append(told);
    told.scrollIntoView({ block: "nearest" });
  }
}
