/** How a turn ended, and its work record: what chi itself saw the turn do. */

import { button } from "../base/controls.js";
import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { plural, sentence } from "../base/words.js";
import { mark } from "./calls.js";

/** @import { Setting } from "./rows.js" */

const LISTED_FILES = 20;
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
 * @param {EndingItem} item
 * @param {Setting} setting
 */
function workRecord({ work, changed, check }, { review }) {
  const unlisted = changed.length - LISTED_FILES;
  const files = changed.slice(0, LISTED_FILES).map((path) => h("li", {}, h("code", {}, path)));
  const sign = check
    ? mark(check.passed ? "ok" : "error")
    : icon(files.length ? "diff" : "warning");
  return h(
    "section.work-record",
    { "aria-label": "Work record" },
    h(
      "header",
      {},
      sign,
      h("b", {}, sentence(work)),
      h("span.gap"),
      files.length > 0 && button("Review", review, "link"),
    ),
    files.length > 0 &&
      h("ul", {}, files, unlisted > 0 && h("li", {}, `and ${plural(unlisted, "more file")}`)),
    check && h("p", {}, "Check: ", h("code", {}, check.command)),
  );
}

/**
 * @param {EndingItem} item
 * @param {Setting} setting
 */
export function endingRow(item, setting) {
  const { status, reason, stopped_by } = item;
  const record = item.work ? workRecord(item, setting) : null;
  if (status === "answered") return record ?? h("div", { hidden: true });
  const title = (ENDINGS[status] ?? status) + (stopped_by ? ` by ${stopped_by}` : "");
  if (!/failed|gone|no_answer/.test(status)) {
    return h("div.stack", {}, h("p.notice", {}, title), record);
  }
  const text = h("div", {}, h("b", {}, title), reason && h("p.plain", {}, sentence(reason)));
  return h("div.stack", {}, h("div.failure", { role: "alert" }, icon("warning"), text), record);
}
