/** What can be done to a session as a whole. */

import { api, request } from "../base/api.js";
import { copy, field, toast } from "../base/controls.js";
import { formDialog, menu } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { go, route } from "../base/place.js";
import { plural, titleOf } from "../base/words.js";

/** @param {string} id */
export const fork = async (id) => go(`/s/${(await api("POST", `sessions/${id}/fork`)).id}`);

/**
 * A refused session doesn't stop the others. Returns the replies for those that were done.
 * @param {Summary[]} sessions
 * @param {string} method
 * @param {string} action
 */
async function each(sessions, method, action) {
  const replies = [];
  for (const one of sessions) {
    try {
      replies.push({ session: one, ...(await api(method, `sessions/${one.id}${action}`)) });
    } catch (error) {
      toast(`${titleOf(one)}: ${error instanceof Error ? error.message : error}`, { error: true });
    }
  }
  return replies;
}

/**
 * The server takes a session's forks and delegates along, and deletes one that is empty.
 * @param {Summary[]} sessions
 * @param {boolean} archived
 */
export async function setArchived(sessions, archived) {
  const [action, back] = archived ? ["archive", "unarchive"] : ["unarchive", "archive"];
  const replies = await each(sessions, "POST", `/${action}`);
  const moved = new Set(replies.flatMap((reply) => reply[`${action}d`]));
  const chosen = sessions.filter((one) => moved.has(one.id));
  const deleted = replies.flatMap((reply) => reply.discarded ?? []);
  if (deleted.length) {
    toast(`Deleted ${plural(deleted.length, "empty session")}: there was nothing to archive`, {
      seconds: 8,
    });
    leave(deleted);
  }
  if (!chosen.length) return;
  const others = moved.size - chosen.length;
  const along = others ? `, with ${plural(others, "fork or delegate", "forks and delegates")}` : "";
  const text = `${archived ? "Archived" : "Brought back"} ${plural(chosen.length, "session")}${along}`;
  toast(text, { undo: () => each(chosen, "POST", `/${back}`) });
}

/** @param {string[]} deleted */
function leave(deleted) {
  if (deleted.some((id) => route().path === `/s/${id}`)) go("/");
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

/** @param {Summary[]} sessions */
export function confirmDelete(sessions) {
  const isOne = sessions.length === 1;
  const what = isOne ? `“${titleOf(sessions[0])}”` : plural(sessions.length, "session");
  const running = sessions.filter((one) => one.status === "running").length;
  const text = [
    h("p", {}, `${what} will be gone for good. Forks, and your files, stay.`),
    running > 0 && h("p.warned", {}, `This stops ${plural(running, "running turn")}.`),
  ];
  const remove = async () => {
    const deleted = (await each(sessions, "DELETE", "")).map((reply) => reply.session.id);
    if (deleted.length) toast(`Deleted ${plural(deleted.length, "session")}`);
    leave(deleted);
  };
  formDialog(
    isOne ? "Delete this session?" : "Delete these sessions?",
    text,
    "Delete",
    remove,
    "danger",
  );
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
    { icon: "trash", label: "Delete", run: () => confirmDelete([session]) },
  ]);
}
