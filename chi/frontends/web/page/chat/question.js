/** The open question or approval, above the composer. */

import { ApiError, api } from "../base/api.js";
import { attempt, button, toast } from "../base/controls.js";
import { h, isTyping } from "../base/dom.js";
import { abbreviate } from "../base/place.js";
import { keep, recall } from "../base/stored.js";
import { sentence } from "../base/words.js";
import { diffView } from "./diffs.js";

/** @param {string} text */
const withCode = (text) =>
  text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));

/** @param {Asked} asked */
function body({ approval, question, relay }) {
  if (!approval) return h("p.plain", {}, question);
  // The question's own text spells out control characters, so nothing allowed goes unseen.
  const own = approval.preview ? question.slice(0, -approval.preview.length).trimEnd() : question;
  const cut = own.lastIndexOf(`\nin ${abbreviate(approval.cwd)}\n`);
  const [call, why] = cut < 0 ? [own, ""] : [own.slice(0, cut), own.slice(cut + 1)];
  return [
    relay && h("a", { href: `#/s/${relay.child_id}` }, "Asked by a delegate"),
    h("pre.asked", {}, call.replace(/^[\w-]+: /, "")),
    approval.preview && diffView(approval.preview),
    h("p.faint", {}, sentence(why.replaceAll("\nwhy: ", " · "))),
  ];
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
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (!isTyping(event) && /^[1-9]$/.test(event.key)) rows[Number(event.key) - 1]?.click();
  };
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
