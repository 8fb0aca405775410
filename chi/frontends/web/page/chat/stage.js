/** The running turn and the plan, pinned above the composer. */

import { fill, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { sentence } from "../base/words.js";
import { callLine, mark } from "./calls.js";

const LINGER_MS = 1500;
const SHOWN_CALLS = 3;

/** @param {string} text */
const lastSentence = (text) =>
  text
    .slice(-300)
    .trim()
    .split(/(?<=[.!?])\s+|\n+/)
    .at(-1);

export class Stage {
  #head = h("div.head");
  #body = h("div.doings");
  #shown = "";
  #timer = 0;
  element = h(
    "section.stage",
    { hidden: true, "aria-label": "Running turn" },
    this.#head,
    this.#body,
  );

  /** @param {boolean} detailed false shows the state alone */
  constructor(detailed) {
    this.detailed = detailed;
  }

  /**
   * @param {SessionState} state
   * @param {Item[]} items
   */
  draw({ running, doing, seconds }, items) {
    const start = items.findLastIndex((one) => one.type === "prompt" && !one.joined);
    const turn = running ? items.slice(Math.max(start, 0)) : [];
    const waits = turn.some((one) => one.type === "question" && one.state === "open");
    const calls = turn.filter((one) => one.type === "call");
    if (waits) this.element.hidden = true;
    if (!doing || waits) return this.#leave();
    clearTimeout(this.#timer);
    this.#timer = 0;
    this.element.hidden = false;
    const last = calls.at(-1);
    const step = last ? last.step + (last.status === "running" ? 1 : 2) : 1;
    const age = seconds !== null && `${seconds}s`;
    const facts = [step > 1 && `step ${step}`, age].filter(Boolean).join(" · ");
    if (!this.#head.querySelector(".running"))
      fill(this.#head, mark("running"), h("b"), h("span.faint"));
    for (const [at, text] of [sentence(doing), facts].entries()) {
      const part = this.#head.children[at + 1];
      if (part.textContent !== text) part.textContent = text;
    }
    if (!this.detailed) return;
    const said = turn.findLast((one) => one.type === "thinking" || one.type === "answer");
    const latest =
      said && !(said.type === "answer" && said.streaming) ? lastSentence(said.text) : "";
    const output =
      last?.status === "running" ? last.text.slice(-600).trimEnd().split("\n").slice(-3) : [];
    const recent = calls.slice(-SHOWN_CALLS);
    const shown = JSON.stringify([latest, output, recent.map((call) => [call.id, call.status])]);
    if (shown === this.#shown) return;
    this.#shown = shown;
    fill(
      this.#body,
      latest && h("p.label", {}, latest),
      recent.map((call) => h("div.line", {}, callLine(call))),
      output.join("") && h("pre", {}, output.join("\n")),
    );
  }

  /** A finished turn stays pinned for as long as the pointer is on it. */
  #leave() {
    if (this.element.hidden || this.#timer) return;
    fill(this.#head, mark("stopped"), h("b", {}, "Ended"));
    const go = () => {
      this.element.hidden = !this.element.matches(":hover");
      this.#timer = this.element.hidden ? 0 : setTimeout(go, LINGER_MS);
    };
    if (this.#body.childElementCount) this.#timer = setTimeout(go, LINGER_MS);
    else this.element.hidden = true;
  }
}

/**
 * @param {HTMLDetailsElement} element
 * @param {PlanItem | undefined} plan
 */
export function drawPlan(element, plan) {
  element.hidden = !plan || !(plan.planning || plan.done < plan.steps.length);
  if (!plan) return;
  const { steps, done, planning } = plan;
  const title = planning ? "Planning" : `Plan ${done}/${steps.length}`;
  const now = planning ? "The model only reads until you agree" : steps[done];
  const rows = steps.map((step, at) => h(`li.${at < done ? "finished" : ""}`, {}, step));
  const head = h("summary", {}, icon("right"), h("span.name", {}, title), h("span.label", {}, now));
  fill(element, head, h("ol", {}, rows));
}
