/** What taking back a turn would touch, as things stand now. */

import { api, query } from "../base/api.js";
import { h } from "../base/dom.js";
import { explain, plural, sentence } from "../base/words.js";

/**
 * @typedef {object} Preview see `undo_preview` in chi/client/changes.py
 * @property {{path: string, action: string}[]} files
 * @property {string[]} git
 * @property {string[]} unsure
 * @property {string[]} unknown
 * @property {Record<string, string>} conflicts
 * @property {Record<string, string>} lost
 * @property {Record<string, string>} left
 */

const LISTED_LINES = 12;

/** @param {Record<string, string>} reasons */
const withReasons = (reasons) => Object.entries(reasons).map(([path, why]) => `${path}: ${why}`);

/**
 * @param {string} title
 * @param {string[]} lines
 */
function group(title, lines, look = "") {
  if (!lines.length) return null;
  const unlisted = lines.length - LISTED_LINES;
  const rows = lines.slice(0, LISTED_LINES).map((line) => h("li", {}, line));
  return [
    h(`p.${look}`, {}, title),
    h("ul", {}, rows, unlisted > 0 && h("li", {}, `and ${plural(unlisted, "other")}`)),
  ];
}

/**
 * @param {string} id the session's
 * @param {string} subject what would be done, such as "undo"
 * @param {string} [before] an item of the first turn to take back; without it, the last turn
 */
export async function undoPreview(id, subject, before) {
  const name = sentence(subject);
  const box = (/** @type {Child} */ content) =>
    h("section.undo-preview", { "aria-label": `What ${subject} will touch` }, content);
  /** @type {Preview} */
  let preview;
  try {
    preview = await api("GET", `sessions/${id}/undo-preview${query({ before })}`);
  } catch (error) {
    return box(h("p.warned", {}, `Can't tell what ${subject} will touch. ${explain(error)}`));
  }
  const { files, git, unsure, unknown, conflicts, lost, left } = preview;
  const refusal = group(`${name} will be refused, because of:`, withReasons(conflicts), "warned");
  const groups = [
    group(`${name} will:`, [...files.map((file) => `${file.action} ${file.path}`), ...git]),
    group("It will ask about these, which someone else may have changed:", unsure),
    group("It can't bring back:", withReasons(lost), "warned"),
    group("It leaves alone:", withReasons(left)),
    group("It can't take back what chi didn't see:", unknown, "warned"),
  ].filter(Boolean);
  if (refusal) return box(refusal);
  return box(groups.length ? groups : h("p", {}, `${name} will touch no file.`));
}
