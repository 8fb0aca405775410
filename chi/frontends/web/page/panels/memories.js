/** Memories to read, edit and mute. */

import { api, ask } from "../base/api.js";
import { button, emptyState } from "../base/controls.js";
import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { editMemory, memoryPath } from "./memory_editor.js";

/** @import { Host } from "./panel.js" */

/**
 * @param {string} id the session's
 * @returns {Promise<Memory[]>}
 */
export const loadMemories = async (id) => (await api("GET", `memories?session=${id}`)).memories;

/**
 * @param {Host} host
 * @param {Memory} memory
 */
export function memoryRow(host, { name, scope, description, muted, from, note }) {
  const open = async () => editMemory(host, await api("GET", memoryPath(host.id, scope, name)));
  const toggle = () => ask(host.id, `/${muted ? "unmute" : "mute"} ${name}`).then(host.redraw);
  const mute = button(muted ? "Unmute" : "Mute", toggle, "link");
  mute.ariaLabel = `${mute.textContent} ${name}`;
  mute.dataset.key = `mute ${name}`;
  const title = h("b", {}, name, from && h("span.badge", {}, from));
  const state =
    note &&
    h(
      `small.${note.state === "invalid" ? "warned" : ""}`,
      {},
      `${note.state === "loaded" ? "Sent to this model" : "Not sent"}: ${note.why}`,
    );
  const words = [title, description && h("small", {}, description), state];
  return h(`div.entry.${muted ? "muted" : ""}`, {}, button(words, open, "opens"), mute);
}

/** @param {Host} host */
export async function memoriesTab(host) {
  const memories = await loadMemories(host.id);
  const group = (/** @type {string} */ scope, /** @type {string} */ title) => {
    const rows = memories.filter((one) => one.scope === scope).map((one) => memoryRow(host, one));
    return rows.length > 0 && [h("h3", {}, title), h("div", {}, rows)];
  };
  return [
    h(
      "div",
      {},
      button([icon("plus"), "New memory"], () => editMemory(host, {})),
    ),
    group("project", "This project"),
    group("system", "Every project"),
    !memories.length && emptyState("book", "No memories yet", "Ask chi to remember something."),
  ];
}
