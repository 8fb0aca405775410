/** What can be done to a session as a whole. */

import { api, request } from "../base/api.js";
import { copy, field, toast } from "../base/controls.js";
import { formDialog, menu } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { go } from "../base/place.js";
import { plural, titleOf } from "../base/words.js";

/** @param {string} id */
export const fork = async (id) => go(`/s/${(await api("POST", `sessions/${id}/fork`)).id}`);

/**
 * One that is refused doesn't keep the others from it. Returns those that were done.
 * @param {Summary[]} sessions
 * @param {string} method
 * @param {string} action
 */
export async function each(sessions, method, action) {
  const done = [];
  for (const one of sessions) {
    try {
      await api(method, `sessions/${one.id}${action}`);
      done.push(one);
    } catch (error) {
      toast(`${titleOf(one)}: ${error instanceof Error ? error.message : error}`, { error: true });
    }
  }
  return done;
}

/**
 * @param {Summary[]} sessions
 * @param {boolean} archived
 */
export async function setArchived(sessions, archived) {
  const [action, back] = archived ? ["/archive", "/unarchive"] : ["/unarchive", "/archive"];
  const done = await each(sessions, "POST", action);
  const text = `${archived ? "Archived" : "Brought back"} ${plural(done.length, "session")}`;
  if (done.length) toast(text, { undo: () => each(done, "POST", back) });
}

/** @param {Summary} session */
function rename({ id, title }) {
  const name = h("input", { value: title, required: true, maxlength: 120, autofocus: true });
  const save = () => api("POST", `sessions/${id}/rename`, { title: name.value });
  formDialog("Rename session", field("Title", name), "Rename", save);
  name.select();
}

/**
 * @param {string} id
 * @param {string} format
 */
async function download(id, format) {
  const response = await request("GET", `sessions/${id}/export?format=${format}&calls=1`);
  const name = response.headers.get("content-disposition")?.split("''")[1] ?? "";
  const href = URL.createObjectURL(new Blob([await response.blob()]));
  h("a", { href, download: decodeURIComponent(name) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {Summary} session */
function confirmDelete(session) {
  const text = `“${titleOf(session)}” will be gone for good. Its forks, and your files, stay.`;
  const remove = () => api("DELETE", `sessions/${session.id}`).then(() => go("/"));
  formDialog("Delete this session?", h("p", {}, text), "Delete", remove, "danger");
}

/**
 * @param {Event} event
 * @param {Summary} session
 */
export function sessionMenu(event, session) {
  const { id, archived } = session;
  const attach = () =>
    copy(`chi --attach ${id}`).then(() => toast("Copied. Paste it in a terminal."));
  const stop = () => api("POST", `sessions/${id}/stop`).then(() => toast("Stopped the worker"));
  menu(event, [
    { icon: "edit", label: "Rename", run: () => rename(session) },
    { icon: "branch", label: "Fork", run: () => fork(id) },
    { icon: "export", label: "Export as Markdown", run: () => download(id, "md") },
    { icon: "export", label: "Export as HTML", run: () => download(id, "html") },
    { icon: "terminal", label: "Copy the attach command", run: attach },
    session.owner === "worker" && { icon: "stop", label: "Stop the worker", run: stop },
    {
      icon: "archive",
      label: archived ? "Unarchive" : "Archive",
      run: () => setArchived([session], !archived),
    },
    { icon: "trash", label: "Delete", run: () => confirmDelete(session) },
  ]);
}
