/** The open question or approval, above the composer. */

import { ApiError, api } from "../base/api.js";
import { attempt, button, toast } from "../base/controls.js";
import { h, isTyping, withCode } from "../base/dom.js";
import { keep, recall } from "../base/stored.js";
import { sentence } from "../base/words.js";
import { handBack } from "../composing/drafts.js";
import { diffView } from "./diffs.js";

// A click that comes sooner after an approval appears was aimed at what was there before.
const APPROVAL_DELAY_MS = 500;

/** @param {Asked} asked */
function body({ approval, question, relay }) {
  if (!approval) return h("p.plain", {}, question);
  const byDelegate = relay && h("a", { href: `#/s/${relay.child_id}` }, "Asked by a delegate");
  // The parts spell out control characters, so nothing that is allowed goes unseen.
  const { above, subject, below } = approval.parts ?? { subject: question };
  return [
    byDelegate,
    above && h("p.plain", {}, withCode(above)),
    h("pre.asked", {}, subject),
    approval.parts && approval.preview && diffView(approval.preview),
    below && h("p.faint", {}, sentence(below)),
  ];
}

/** @param {HTMLInputElement[]} ticks */
const tickByNumber = (ticks) => (/** @type {KeyboardEvent} */ event) => {
  if (!isTyping(event) && /^[1-9]$/.test(event.key)) ticks[Number(event.key) - 1]?.click();
};

/**
 * A number moves to its option, and only Enter answers. Other typing goes to the `words` field,
 * together with a number that turns out to have begun a sentence.
 * @param {HTMLElement[]} rows
 * @param {HTMLInputElement} words
 */
function chooseByNumber(rows, words) {
  let number = "";
  return (/** @type {KeyboardEvent} */ event) => {
    const { key } = event;
    if (isTyping(event) || key.length > 1 || event.ctrlKey || event.metaKey) return;
    const row = /^[1-9]$/.test(key) && rows[Number(key) - 1];
    if (row && !number) {
      number = key;
      row.focus();
    } else if (key !== " " || number) {
      words.value += number;
      number = "";
      if (words.isConnected) words.focus();
      else rows[0].closest("form")?.focus();
    }
  };
}

/**
 * Words that were typed for a question that then closed without them go to the draft.
 * @param {string} id the session's
 * @param {QuestionItem} closed
 */
export function rescueWords(id, closed) {
  const [askedId, text] = recall("answer", ["", ""]);
  if (askedId !== closed.question.id) return;
  keep("answer", null);
  if (text.trim() && text.trim() !== closed.text) handBack(id, { text, images: [] });
}

/**
 * @param {string} id the session's
 * @param {Asked} asked
 */
export function questionBox(id, asked) {
  const { options, kind = "question" } = asked;
  const hint =
    { approval: "Deny, and say why", continue: "Add advice" }[kind] ?? "Or answer in words";
  const words = h("input", { placeholder: hint, "aria-label": hint });
  const [draftId, draftText] = recall("answer", ["", ""]);
  words.value = draftId === asked.id ? draftText : "";
  words.oninput = () => keep("answer", [asked.id, words.value]);

  /** @param {string[] | null} selected null dismisses it */
  const answer = async (selected) => {
    const path = `sessions/${id}/${selected ? "answer" : "question/dismiss"}`;
    await api("POST", path, { id: asked.id, selected, freeform: words.value }).catch((error) => {
      if (!(error instanceof ApiError && error.code === "question_not_pending")) throw error;
      toast("That was answered elsewhere first");
    });
  };

  const ticks = options.map(() => h("input", { type: "checkbox" }));
  const rows = options.map((label, at) => {
    if (asked.multi_select) return h("label.option", {}, ticks[at], label);
    const number = at < 9 && h("kbd", { "aria-hidden": "true" }, at + 1);
    return button([number, h("span", {}, withCode(label))], () => answer([label]), "option");
  });
  const takesWords = asked.allow_freeform || !options.length;
  const onsubmit = attempt(() => answer(options.filter((_, at) => ticks[at].checked)));
  const onkeydown = asked.multi_select ? tickByNumber(ticks) : chooseByNumber(rows, words);
  if (kind === "approval") {
    for (const row of rows) row.toggleAttribute("disabled", true);
    setTimeout(() => {
      for (const row of rows) row.removeAttribute("disabled");
    }, APPROVAL_DELAY_MS);
  }
  const title = asked.header ?? "A question for you";
  return h(
    `form.question.${kind === "approval" ? "approval" : ""}`,
    { onsubmit, onkeydown, tabindex: -1, "aria-label": title },
    h(
      "header",
      {},
      h("h2", {}, title),
      kind !== "continue" && button("Dismiss", () => answer(null), "link"),
    ),
    h("div.matter", {}, body(asked)),
    h("div.options", {}, rows),
    (takesWords || asked.multi_select) &&
      h("div.row", {}, takesWords && words, h("button.plain", {}, "Answer")),
  );
}
