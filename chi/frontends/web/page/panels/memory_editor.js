/** The form for a memory or a model note. */

import { api } from "../base/api.js";
import { button, field, select, toast } from "../base/controls.js";
import { formDialog } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { keep, recall } from "../base/stored.js";

/** @import { Host } from "./panel.js" */
/** @typedef {{name: string, scope: string, description: string, text: string}} Values */

const NOTE_PREFIX = "model_notes_";
const NOTE_ADVICE =
  "The first line names the models that get this note, such as models: qwen*|small";

/**
 * @param {string} id the session's
 * @param {string} scope
 * @param {string} name
 */
export const memoryPath = (id, scope, name) =>
  `memories/${scope}/${encodeURIComponent(name)}?session=${id}`;

/**
 * What is typed outlasts a reload. Closing the form discards it, and offers to undo that.
 * @param {Host} host
 * @param {Partial<Memory> & {text?: string, version?: string}} memory a new one has no `version`
 */
export function editMemory(host, memory) {
  const { version = "" } = memory;
  const isNote = memory.kind === "model note";
  const draft = `memory-form:${memory.kind}:${memory.scope}:${memory.name}:${version}`;
  /** @type {Values} */
  const start = recall(draft, { name: "", scope: "project", description: "", text: "", ...memory });
  const name = h("input", { value: start.name, required: true, autofocus: true });
  const scope = select(
    [
      ["project", "This project"],
      ["system", "Every project"],
    ],
    start.scope,
  );
  const description = h("input", { value: start.description, maxlength: 200 });
  const text = h("textarea.source", { rows: 14, required: true }, start.text);
  const values = () => ({
    name: name.value,
    scope: scope.value,
    description: description.value,
    text: text.value,
  });
  const path = () => {
    const typed = name.value.trim();
    const needsPrefix = isNote && !typed.startsWith(NOTE_PREFIX);
    return memoryPath(host.id, scope.value, needsPrefix ? NOTE_PREFIX + typed : typed);
  };
  const remove = async () => {
    toast((await api("DELETE", path())).detail, { seconds: 8 });
    keep(draft, null);
    form.close();
    await host.redraw();
  };
  const fields = [
    !version && h("div.pair", {}, field("Name", name), field("Scope", scope)),
    field("Description", description),
    field("Text", text),
    isNote && h("p.faint", {}, NOTE_ADVICE),
    version && !memory.from && h("div", {}, button("Move to the trash", remove, "link")),
  ];
  const title = version ? start.name : `New ${isNote ? "model note" : "memory"}`;
  const form = formDialog(title, fields, "Save", async () => {
    await api("PUT", path(), { text: text.value, description: description.value, version });
    keep(draft, null);
    toast("Saved. A running session's prompt has it after /reload.", { seconds: 5 });
    await host.redraw();
  });
  form.oninput = () => keep(draft, values());
  form.onclose = () => {
    if (!recall(draft, null)) return;
    keep(draft, null);
    const undo = () => {
      keep(draft, values());
      editMemory(host, memory);
    };
    toast("Discarded your edit", { undo });
  };
}
