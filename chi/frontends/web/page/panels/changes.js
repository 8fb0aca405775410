/** What the session, or one turn, did to files. */

import { api, command, query } from "../base/api.js";
import { button, emptyState, select } from "../base/controls.js";
import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { plural } from "../base/words.js";
import { diffCounts, diffView } from "../chat/diffs.js";
import { undoPreview } from "../chat/undo_preview.js";

/** @import { Host } from "./panel.js" */
/** @typedef {{path: string, status: string, diff: string, added: number, removed: number}} File */

const OPEN_AT_FIRST = 5;

/**
 * @param {File} file
 * @param {number} at
 */
function fileRow({ path, status, diff, added, removed }, at) {
  const summary = h(
    "summary",
    {},
    icon("right"),
    h("span.label", { title: path }, path),
    status !== "changed" && h("span.badge", {}, status),
    diffCounts(added, removed),
  );
  const ontoggle = () => row.open && !summary.nextSibling && row.append(diffView(diff));
  const row = h("details.file", { ontoggle, open: at < OPEN_AT_FIRST }, summary);
  return row;
}

/** @param {Host} host */
export async function changesTab({ id, state, chosen, redraw }) {
  const load = () => api("GET", `sessions/${id}/changes${query({ turn: chosen.turn })}`);
  /** @type {{files: File[], left_out: Record<string, string>, git: string[], unknown: string[], turns: {number: number, prompt: string}[]}} */
  const { files, left_out, git, unknown, turns } = await load().catch(() => {
    chosen.turn = ""; // That turn may have been undone.
    return load();
  });
  /** @type {[string, string][]} */
  const options = turns.map((one) => [String(one.number), `Turn ${one.number}: ${one.prompt}`]);
  const which = select([["", "The whole session"], ...options.reverse()], chosen.turn ?? "");
  which.ariaLabel = "Changes of";
  which.onchange = () => {
    chosen.turn = which.value;
    redraw();
  };
  const run = (/** @type {string} */ line) => () => command(id, line);
  const undo = button([icon("undo"), "Undo last turn"], run("/undo"));
  undo.disabled = !turns.length;
  const gaps = Object.entries(left_out).map(([path, why]) => h("li", {}, `${path}: ${why}`));
  const count = h("span.faint", {}, files.length > 0 && plural(files.length, "file"));
  return [
    which,
    h("div.row", {}, undo, button("Redo", run("/redo")), h("span.gap"), count),
    turns.length > 0 && !state.running && (await undoPreview(id, "undo")),
    files.map(fileRow),
    git.map((line) => h("p.faint", {}, line)),
    !(files.length || git.length || unknown.length || gaps.length) &&
      emptyState("diff", "No files changed", "What edits and commands change shows here."),
    gaps.length > 0 &&
      h(
        "details.aside",
        {},
        h("summary", {}, icon("right"), "Not covered by undo"),
        h("ul", {}, gaps),
      ),
    unknown.map((line) => h("p.notice.warned", {}, `Can't show the changes of ${line}`)),
  ];
}
