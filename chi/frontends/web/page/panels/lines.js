/** The lines that a citation names, among their neighbours. */

import { api, query } from "../base/api.js";
import { complain } from "../base/controls.js";
import { dialog } from "../base/dialogs.js";
import { h } from "../base/dom.js";

/**
 * @param {string} id the session's
 * @param {Citation} citation
 */
export async function showLines(id, { path, first, last }) {
  /** @type {{start: number, lines: string[]} | undefined} */
  const found = await api("GET", `sessions/${id}/lines${query({ path, first, last })}`).catch(
    complain,
  );
  if (!found) return;
  const rows = found.lines.map((line, at) => {
    const number = found.start + at;
    return h(first <= number && number <= last ? "mark" : "span", { "data-line": number }, line);
  });
  const title = `${path}:${first}${last > first ? `-${last}` : ""}`;
  const element = dialog(title, h("pre.lines", { tabindex: 0 }, h("code", {}, rows)), "wide");
  element.querySelector("mark")?.scrollIntoView({ block: "center" });
}
