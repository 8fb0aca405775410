/** A unified diff, coloured. */

import { h } from "../base/dom.js";

const MAX_LINES = 3000;

/** @param {string} text */
export function diffView(text) {
  const lines = text
    .replace(/^(diff .*\n)?--- .*\n\+\+\+ .*\n/, "")
    .replace(/\n$/, "")
    .split("\n");
  const rows = lines.slice(0, MAX_LINES).map((line) => {
    if (line.startsWith("+")) return h("ins", {}, line);
    if (line.startsWith("-")) return h("del", {}, line);
    return h(`span.${line.startsWith("@@") ? "hunk" : ""}`, {}, line || " ");
  });
  const left = lines.length - rows.length;
  const more = left > 0 && h("span.hunk", {}, `… ${left} more lines; /diff prints them all`);
  return h("pre.diff", { tabindex: 0 }, h("code", {}, rows, more));
}

/**
 * @param {number} added
 * @param {number} removed
 */
export const diffCounts = (added, removed) =>
  added + removed > 0 &&
  h(
    "span.counts",
    {},
    added > 0 && h("ins", {}, `+${added}`),
    removed > 0 && h("del", {}, `−${removed}`),
  );
