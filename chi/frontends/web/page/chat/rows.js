/** Each kind of item as an element. */

import { command } from "../base/api.js";
import { button, copyButton, iconButton } from "../base/controls.js";
import { h, withCode } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { sentence } from "../base/words.js";
import { callRow, mark } from "./calls.js";
import { editMessage } from "./editing.js";
import { endingRow } from "./ending.js";
import { pictures } from "./pictures.js";
import { linkCitations, prose } from "./prose.js";

/** @import { Cite } from "./prose.js" */
/**
 * @typedef {object} Setting
 * @property {string} id the session's
 * @property {Cite} cite shows cited lines
 * @property {() => void} review shows the changed files
 */

const LONG_NOTE_CHARS = 240;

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
  return h(
    "article.answer",
    { "aria-label": "chi" },
    linkCitations(text, item.citations, cite),
    actions,
  );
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
      return endingRow(item, setting);
    case "notice": {
      if (item.level === "info" && item.text.length > LONG_NOTE_CHARS) {
        return folded(item.source ? `Note from ${item.source}` : "Note", item.text);
      }
      const source = item.source && h("b", {}, `${item.source} `);
      return h(
        `p.notice.plain.${item.level === "info" ? "" : "warned"}`,
        {},
        source,
        withCode(item.text),
      );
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
      return h("details.node", { open: true }, linkCitations(line, item.citations, setting.cite));
    }
    default:
      return h("div", { hidden: true });
  }
}
