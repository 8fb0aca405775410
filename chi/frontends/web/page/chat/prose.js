/** Answers as the server rendered them. This is the only place where markup enters the page. */

import { copyButton } from "../base/controls.js";
import { h } from "../base/dom.js";

const GROUP_BLOCKS = 24;

/** @typedef {(citation: Citation) => void} Cite */

/** @param {string} html from markup.py */
function parsed(html) {
  const template = h("template");
  template.innerHTML = html;
  for (const pre of template.content.querySelectorAll("pre")) {
    const copier = copyButton("Copy code", () => pre.textContent ?? "");
    const figure = h(
      "figure.code",
      {},
      h("figcaption", {}, h("span", {}, pre.dataset.language), copier),
    );
    pre.replaceWith(figure);
    pre.tabIndex = 0;
    figure.append(pre);
  }
  return template.content;
}

/**
 * Turn each citation in the text into a button.
 * @param {HTMLElement} element
 * @param {Citation[] | undefined} citations
 * @param {Cite} cite
 */
export function linkCitations(element, citations, cite) {
  if (!citations?.length) return element;
  const byWords = new Map(citations.map((one) => [one.text, one]));
  const longestFirst = [...byWords.keys()].sort((one, other) => other.length - one.length);
  const escaped = longestFirst.map((words) =>
    words.replace(/[^\p{L}\p{N}]/gu, (mark) => `\\u{${mark.codePointAt(0)?.toString(16)}}`),
  );
  const pattern = new RegExp(`(?<![\\w./-])(?:${escaped.join("|")})(?!\\d)`, "gu");
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(/** @type {Text} */ (walker.currentNode));
  for (const text of texts) {
    if (text.parentElement?.closest("a, pre")) continue;
    for (const { 0: words, index } of [...text.data.matchAll(pattern)].reverse()) {
      const onclick = () => cite(/** @type {Citation} */ (byWords.get(words)));
      const found = text.splitText(index);
      found.splitText(words.length);
      found.replaceWith(h("button.citation", { onclick, title: "Show these lines" }, words));
    }
  }
  return element;
}

/**
 * @param {Rendered} rendered
 * @param {string} text stands in when Markdown is off
 */
export function prose({ html, done, open, rest = "" }, text) {
  if (html !== undefined) return h("div.prose", { dir: "auto" }, parsed(html));
  if (open === undefined) return h("div.prose.plain", { dir: "auto" }, text);
  const element = h("div.prose", { dir: "auto" }, h("div.open"));
  extend(element, { done, open, text: "" });
  extend(element, { text: rest });
  return element;
}

/**
 * Only the last block is drawn again, so a long answer costs no more a word than a short one.
 * @param {Element} element from `prose`
 * @param {Rendered & {text: string}} growth
 */
export function extend(element, { done = "", open, kept_rows, held, text }) {
  if (held) return;
  let last = element.lastElementChild ?? element;
  if (open === undefined) {
    while (last.lastElementChild?.matches("p, li, ul, ol, blockquote, figure, pre, pre > code")) {
      last = last.lastElementChild;
    }
    last.append(text);
    return;
  }
  const [finished, opened] = [parsed(done), parsed(open)];
  const block = kept_rows ? last.firstElementChild : null;
  const sequel = finished.firstElementChild ?? opened.firstElementChild;
  if (block && sequel && kept_rows) {
    continueRows(block, kept_rows, sequel);
    if (done) sequel.replaceWith(block);
    else {
      sequel.remove();
      while (block.nextSibling) block.nextSibling.remove();
      last.append(opened);
      return;
    }
  }
  if (done) {
    // Blocks are grouped, so that the browser can skip a group that is out of sight.
    let group = last.previousElementSibling;
    if (!group || group.childElementCount >= GROUP_BLOCKS) {
      group?.classList.add("full");
      group = element.insertBefore(h("div.done"), last);
    }
    group.append(finished);
  }
  last.replaceChildren(opened);
}

/**
 * Keep the first rows of a list or table, and put those of `sequel` after them.
 * @param {Element} block
 * @param {number} kept
 * @param {Element} sequel
 */
function continueRows(block, kept, sequel) {
  const [rows, more] = [block, sequel].map((one) => one.querySelector(":scope > tbody") ?? one);
  for (let extra = rows.childElementCount - kept; extra > 0; extra--)
    rows.lastElementChild?.remove();
  rows.append(...more.children);
}
