/** The commands that the session runs in the background, and the ports that they listen on. */

import { api } from "../base/api.js";
import { button, emptyState } from "../base/controls.js";
import { h } from "../base/dom.js";
import { mark } from "../chat/calls.js";

/** @import { Host } from "./panel.js" */

/** @type {Record<string, string>} */
const MARKS = { completed: "ok", failed: "error" };
const LOOPBACK = ["127.0.0.1", "localhost", "[::1]"];

/** @param {number} port */
function portView(port) {
  // A link to localhost would not work from a phone.
  if (!LOOPBACK.includes(location.hostname)) return h("span", {}, `Port ${port} on chi's machine`);
  const href = `http://localhost:${port}`;
  return h("a", { href, target: "_blank", rel: "noopener noreferrer" }, href);
}

/** @param {Host} host */
export async function tasksTab({ id, redraw }) {
  /** @type {{tasks: Task[]}} */
  const { tasks } = await api("GET", `sessions/${id}/tasks`);
  if (!tasks.length) {
    return emptyState(
      "terminal",
      "No tasks",
      "Servers and other long commands that chi starts show here.",
    );
  }
  const rows = tasks.map((task) => {
    const stop = () => api("POST", `sessions/${id}/tasks/${task.id}/stop`).then(redraw);
    const state =
      task.status === "running" ? button("Stop", stop, "link") : h("span.faint", {}, task.status);
    return h(
      "section.ran.task",
      { "aria-label": task.command },
      h(
        "header",
        {},
        mark(MARKS[task.status] ?? task.status),
        h("code", {}, task.command),
        h("span.gap"),
        state,
      ),
      task.ports.length > 0 && h("p.row", {}, task.ports.map(portView)),
      h("pre.output", { tabindex: 0 }, task.tail),
    );
  });
  return [rows, h("div", {}, button("Refresh", redraw))];
}
