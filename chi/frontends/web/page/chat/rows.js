/** Each kind of item as an element. */

import { command } from "../base/api.js";
import { button, copyButton, iconButton } from "../base/controls.js";
import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { sentence } from "../base/words.js";
import { callRow, mark } from "./calls.js";
import { editMessage } from "./editing.js";
import { pictures } from "./pictures.js";
import { linkCitations, prose } from "./prose.js";

/** @import { Cite } from "./prose.js" */
/** @typedef {{id: string, cite: Cite}} Setting the session's id, and what a citation does */

const LONG_NOTE_CHARS = 240;
/** @type {Record<string, string>} */
const ENDINGS = {
  failed: "The turn failed",
  worker_gone: "The worker died during this turn",
  canceled: "Stopped",
  no_answer: "The model gave no answer",
  limit: "Reached the step limit",
  not_continued: "Not continued",
};

/**
 * @param {string} title
 * @param {string} text
 */
const folded = (title, text) =>
  h(
    "details.aside",
    {},
    h(
      "summary",
      {},
      icon("right"),
      h("span.name", {}, title),
      h("span.label", {}, text.slice(0, 200)),
    ),
    h("div.prose.plain", {}, text),
  );

/**
 * @param {PromptItem} item
 * @param {Setting} setting
 */
function promptRow(item, { id }) {
  if (item.sender) return folded(sentence(item.sender.replaceAll("_", " ")), item.text);
  const files = item.files.map((name) => h("span.chip", {}, name));
  const edit = !item.joined && iconButton("edit", "Edit message", () => editMessage(id, item));
  return h(
    "article.prompt",
    { "aria-label": "You" },
    pictures(id, item.images),
    h("div.bubble.plain", { dir: "auto" }, item.text),
    files.length > 0 && h("div.row", {}, files),
    h(
      "div.actions",
      {},
      item.joined && h("span.faint", {}, "Sent during the turn"),
      copyButton("Copy message", () => item.text),
      edit,
    ),
  );
}

/**
 * @param {AnswerItem} item
 * @param {Setting} setting
 */
function answerRow(item, { cite }) {
  const text = prose(item, item.text);
  if (item.streaming)
    return h("article.answer", { "aria-label": "chi", "aria-busy": "true" }, text);
  const copier = copyButton("Copy answer", () => item.text);
  const actions = h("div.actions", {}, copier, h("span.faint.took"));
  return h("article.answer", { "aria-label": "chi" }, linkCitations(text, cite), actions);
}

/** @param {EndingItem} item */
function endingRow({ status, reason, stopped_by, work, changed }) {
  const record = work ? h("p.notice.work-record", { title: changed.join("\n") }, work) : null;
  if (status === "answered") return record ?? h("div", { hidden: true });
  const title = (ENDINGS[status] ?? status) + (stopped_by ? ` by ${stopped_by}` : "");
  if (!/failed|gone|no_answer/.test(status)) return h("p.notice", {}, work ? `${title}: ${work}` : title);
  const why = reason && h("p.plain", {}, sentence(reason));
  const text = h("div", {}, h("b", {}, title), why, record);
  return h("div.failure", { role: "alert" }, icon("warning"), text);
}

/**
 * @param {CardItem} item
 * @param {Setting} setting
 */
function cardRow(item, { id }) {
  const actions = item.actions.map((one) => button(one.label, () => command(id, one.command)));
  return h(
    `section.card.${item.level === "info" ? "" : "warned"}`,
    { "aria-label": item.title },
    h("header", {}, h("h3", {}, item.title), h("span.faint", {}, item.source)),
    prose(item, item.body),
    actions.length > 0 && h("div.row", {}, actions),
  );
}

/** @param {QuestionItem} item */
function questionRow({ state, question, selected, text }) {
  if (state === "open") return h("div", { hidden: true });
  const unanswered = state === "closed" ? "Dismissed" : "Not answered";
  const said = [...selected, text].filter(Boolean).join(", ") || unanswered;
  return h("p.notice.settled", {}, `${question.header ?? question.question} `, h("b", {}, said));
}

/**
 * @param {Item} item
 * @param {Setting} setting
 * @returns {HTMLElement}
 */
export function rowFor(item, setting) {
  switch (item.type) {
    case "prompt":
      return promptRow(item, setting);
    case "answer":
      return answerRow(item, setting);
    case "thinking":
      return folded("Thinking", item.text);
    case "call":
      return callRow(setting.id, item);
    case "question":
      return questionRow(item);
    case "card":
      return cardRow(item, setting);
    case "ending":
      return endingRow(item);
    case "notice": {
      if (item.level === "info" && item.text.length > LONG_NOTE_CHARS) {
        return folded(item.source ? `Note from ${item.source}` : "Note", item.text);
      }
      const source = item.source && h("b", {}, `${item.source} `);
      return h(`p.notice.plain.${item.level === "info" ? "" : "warned"}`, {}, source, item.text);
    }
    case "command":
      return h(
        `section.ran.${item.failed ? "failed" : ""}`,
        { "aria-label": `Output of ${item.line}` },
        h(
          "header",
          {},
          item.running ? mark("running") : icon("terminal"),
          h("code", {}, item.line),
          Boolean(item.exit_code) && h("span.bad", {}, `exit ${item.exit_code}`),
        ),
        (item.running || item.text) && h("pre.output", { tabindex: 0 }, item.text),
      );
    case "progress": {
      const words = [h("span.label", {}, item.label), h("span.faint", {}, item.detail)];
      const line = h("summary", {}, mark(item.state), words);
      return h("details.node", { open: true }, linkCitations(line, setting.cite));
    }
    default:
      return h("div", { hidden: true });
  }
}
