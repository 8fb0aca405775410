/** Answers as the server rendered them. This is the only place where markup enters the page. */

import { copyButton } from "../base/controls.js";
import { h } from "../base/dom.js";

const GROUP_BLOCKS = 24;
const CITATION =
  /(?<![\w./:@-])((?:\/?[\w.-]+\/)*[\w-][\w.-]*\.[a-z]\w*):(\d{1,9})(?:[-–](\d{1,9}))?/gi;

/** @typedef {(path: string, first: number, last: number) => void} Cite */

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
 * @param {HTMLElement} element
 * @param {Cite} cite
 */
export function linkCitations(element, cite) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(/** @type {Text} */ (walker.currentNode));
  for (const text of texts) {
    if (!/:\d/.test(text.data) || text.parentElement?.closest("a, pre")) continue;
    for (const { 0: words, 1: path, 2: first, 3: last, index } of [
      ...text.data.matchAll(CITATION),
    ].reverse()) {
      const onclick = () => cite(path, Number(first), Number(last ?? first));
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
export function extend(element, { done, open, text }) {
  let last = element.lastElementChild ?? element;
  if (open === undefined) {
    while (last.lastElementChild?.matches("p, li, ul, ol, blockquote, figure, pre, pre > code")) {
      last = last.lastElementChild;
    }
    last.append(text);
    return;
  }
  if (done) {
    // In groups, which the browser skips while they are out of sight.
    let group = last.previousElementSibling;
    if (!group || group.childElementCount >= GROUP_BLOCKS) {
      group?.classList.add("full");
      group = element.insertBefore(h("div.done"), last);
    }
    group.append(parsed(done));
  }
  last.replaceChildren(parsed(open));
}
