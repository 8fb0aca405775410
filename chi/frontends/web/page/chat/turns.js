/** Laying items out in turns. A turn's thinking, calls and asides fold into one line of counts. */

import { fill, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { plural, sentence } from "../base/words.js";

/** @type {Record<string, (count: number) => string>} */
const DEEDS = {
  search: (count) => `ran ${plural(count, "search", "searches")}`,
  read: (count) => `read ${plural(count, "file")}`,
  fetch: (count) => `fetched ${plural(count, "page")}`,
  edit: (count) => `made ${plural(count, "edit")}`,
  execute: (count) => `ran ${plural(count, "command")}`,
  other: (count) => `used ${plural(count, "tool")}`,
  running: (count) => `${plural(count, "call")} under way`,
  error: (count) => `${plural(count, "call")} failed`,
  blocked: (count) => `${plural(count, "call")} denied`,
  stopped: (count) => `${plural(count, "call")} stopped`,
};

/**
 * Which of `DEEDS` a call counts as. Only one that went through has read, edited or run anything.
 * @param {CallItem} call
 */
export const deedOf = (call) => (call.status === "ok" ? call.kind : call.status);

/**
 * Writes a fold's line of counts.
 * @param {Element} work
 */
export function recount(work) {
  const deeds = Object.entries(DEEDS).flatMap(([kind, words]) => {
    const count = work.querySelectorAll(`[data-kind=${kind}]`).length;
    return count ? [words(count)] : [];
  });
  const failed = work.querySelectorAll("[data-kind=execute] > summary > .mark.bad").length;
  const words = h("span.label", {}, sentence(deeds.join(", ") || "thought"));
  const summary = /** @type {Element} */ (work.firstElementChild);
  fill(summary, icon("right"), words, failed > 0 && h("span.faint", {}, `· ${failed} failed`));
}

/**
 * Add an item's row at the end of `log`.
 * @param {HTMLElement} log
 * @param {Item} item
 * @param {HTMLElement} row
 * @param {boolean} unfolded whether a new fold starts open
 */
export function place(log, item, row, unfolded) {
  const startsTurn = (item.type === "prompt" && !item.joined) || !log.lastElementChild;
  const turn = startsTurn ? log.appendChild(h("div.turn")) : log.lastElementChild;
  const last = turn?.lastElementChild;
  // Text before a call was not the answer, so it moves into the fold.
  const remark = item.type === "call" && last?.matches(".answer") ? last : null;
  const before = remark ? remark.previousElementSibling : last;
  let work = before?.matches(".work") ? before : null;
  if (!work && (item.type === "call" || item.type === "thinking")) {
    work = h("details.work", { open: unfolded }, h("summary"));
    turn?.append(work);
  }
  if (work && /call|thinking|question/.test(item.type)) {
    if (remark) work.append(remark);
    work.append(row);
    recount(work);
  } else {
    turn?.append(row);
  }
}
