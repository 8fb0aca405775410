/** Memories to read, edit and mute. */

import { api, ask } from "../base/api.js";
import { button, emptyState, field, select, toast } from "../base/controls.js";
import { formDialog } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { keep, recall } from "../base/stored.js";

/** @import { Host } from "./panel.js" */
/** @typedef {{name: string, scope: string, kind: string, description: string, muted: boolean, from: string | null}} Memory */

/**
 * @param {string} id the session's
 * @returns {Promise<Memory[]>}
 */
export const loadMemories = async (id) => (await api("GET", `memories?session=${id}`)).memories;

/**
 * @param {string} id
 * @param {string} scope
 * @param {string} name
 */
const pathOf = (id, scope, name) => `memories/${scope}/${encodeURIComponent(name)}?session=${id}`;

/**
 * @param {Host} host
 * @param {Partial<Memory> & {text?: string, version?: string}} memory a new one has no `version`
 */
export function editMemory({ id, redraw }, memory) {
  const { version = "" } = memory;
  const draft = `memory:${memory.name ?? ""}:${version}`;
  const name = h("input", { value: memory.name, required: true, autofocus: true });
  const scope = select(
    [
      ["project", "This project"],
      ["system", "Every project"],
    ],
    memory.scope ?? "project",
  );
  const description = h("input", { value: memory.description, maxlength: 200 });
  const text = h("textarea.source", { rows: 14, required: true }, recall(draft, memory.text ?? ""));
  text.oninput = () => keep(draft, text.value);
  const path = () => pathOf(id, scope.value, name.value.trim());
  const remove = async () => {
    toast((await api("DELETE", path())).detail, { seconds: 8 });
    text.closest("dialog")?.close();
    await redraw();
  };
  const fields = [
    !version && h("div.pair", {}, field("Name", name), field("Scope", scope)),
    field("Description", description),
    field("Text", text),
    version && !memory.from && h("div", {}, button("Move to the trash", remove, "link")),
  ];
  formDialog(version ? name.value : "New memory", fields, "Save", async () => {
    await api("PUT", path(), { text: text.value, description: description.value, version });
    keep(draft, null);
    toast("Saved. A running session's prompt has it after /reload.", { seconds: 5 });
    await redraw();
  });
}

/**
 * @param {Host} host
 * @param {Memory} memory
 */
export function memoryRow(host, { name, scope, description, muted, from }) {
  const open = async () => editMemory(host, await api("GET", pathOf(host.id, scope, name)));
  const toggle = () => ask(host.id, `/${muted ? "unmute" : "mute"} ${name}`).then(host.redraw);
  const mute = button(muted ? "Unmute" : "Mute", toggle, "link");
  mute.ariaLabel = `${mute.textContent} ${name}`;
  mute.dataset.key = `mute ${name}`;
  const title = h("b", {}, name, from && h("span.badge", {}, from));
  const words = [title, description && h("small", {}, description)];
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
