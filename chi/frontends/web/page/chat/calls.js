/** A tool call: one line that opens to its command, diff and output. */

import { api } from "../base/api.js";
import { button } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { duration } from "../base/words.js";
import { diffCounts, diffView } from "./diffs.js";
import { pictures } from "./pictures.js";

const LIVE_CHARS = 20_000;

/** @param {string} state running, ok, done, error, blocked, stopped or interrupted */
export function mark(state) {
  const look = /^(ok|done)$/.test(state) ? "good" : /^(error|blocked)$/.test(state) ? "bad" : state;
  const shape = look === "good" ? icon("check") : icon(look === "bad" ? "close" : "stop");
  return h(`span.mark.${look}`, { role: "img", "aria-label": state }, look !== "running" && shape);
}

/** @param {CallItem} call */
export const callLine = (call) => [
  mark(call.failed && call.status === "ok" ? "error" : call.status),
  h("span.name", {}, call.name),
  h("span.label", {}, call.label),
];

/**
 * The commands of a line that joins them with `&&`, `||` or `;`.
 * @param {string} line
 */
function steps(line) {
  if (/\n|\$\(|`|[(){}]/.test(line)) return [line];
  const found = line.match(
    /(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|&(?!&)|\|(?!\|)|[^'"\\;&|])+(?:&&|\|\||;)?/g,
  );
  return found?.join("") === line ? found.map((step) => step.trim()) : [line];
}

/** @param {string} line */
function commandView(line) {
  const parts = steps(line);
  const shown = h("pre.typed");
  let isRaw = false;
  const draw = () =>
    fill(
      shown,
      (isRaw ? [line] : parts).map((step) => h("span", {}, step)),
    );
  const toggle = button(
    "Raw",
    () => {
      isRaw = !isRaw;
      toggle.ariaPressed = String(isRaw);
      draw();
    },
    "link",
  );
  return h("div.command-line", {}, draw(), parts.length > 1 && toggle);
}

/**
 * Code, queries and other text as they were written, each under its name.
 * @param {NonNullable<CallItem["arguments"]>} given
 */
function argumentsView(given) {
  if (typeof given === "string") return h("pre.arguments", {}, given);
  const rows = Object.entries(given).map(([name, value]) => [
    h("dt", {}, name),
    h("dd", {}, h("pre", {}, typeof value === "string" ? value : JSON.stringify(value, null, 2))),
  ]);
  return h("dl.arguments", {}, rows);
}

/**
 * @param {string} id the session's
 * @param {CallItem} call
 */
function callBody(id, call) {
  const given = typeof call.arguments === "string" ? {} : (call.arguments ?? {});
  const isLabelled = Object.keys(given).length === 1 && Object.values(given)[0] === call.label;
  const showsArguments = call.arguments && !isLabelled && !call.diff;
  const all = async () => {
    const whole = await api("GET", `sessions/${id}/calls/${encodeURIComponent(call.id)}`);
    body.replaceWith(callBody(id, { ...call, ...whole, more: false }));
  };
  const body = h(
    "div.call-body",
    {},
    typeof given.command === "string"
      ? commandView(given.command)
      : showsArguments && argumentsView(call.arguments ?? {}),
    call.diff ? diffView(call.diff) : h("pre.output", { tabindex: 0 }, call.text),
    pictures(id, call.images),
    call.more && call.status !== "running" && button("Show all", all, "link"),
  );
  return body;
}

/**
 * @param {string} id the session's
 * @param {CallItem} call
 */
export function callRow(id, call) {
  const task = typeof call.arguments === "object" && call.arguments?.task_id;
  const stop = (/** @type {Event} */ event) => {
    event.preventDefault();
    return api("POST", `sessions/${id}/tasks/${encodeURIComponent(String(task))}/stop`);
  };
  const summary = h(
    "summary",
    {},
    callLine(call),
    diffCounts(call.added, call.removed),
    Boolean(call.exit_code) && h("span.bad", {}, `exit ${call.exit_code}`),
    /blocked|stopped/.test(call.status) &&
      h("span.faint", {}, call.status === "blocked" ? "denied" : "stopped"),
    (call.seconds ?? 0) >= 0.1 && h("span.faint", {}, duration(call.seconds ?? 0)),
    call.name === "task_wait" && call.status === "running" && button("Stop task", stop, "link"),
  );
  const ontoggle = () => row.open && !summary.nextSibling && row.append(callBody(id, call));
  const row = h("details.call", { ontoggle }, summary);
  return row;
}

/**
 * @param {Element} row a call's or a command's
 * @param {string} text all of its output so far
 */
export function showOutput(row, text) {
  const output = row.querySelector(".output");
  if (!output) return;
  const wasAtEnd = output.scrollHeight - output.scrollTop - output.clientHeight < 8;
  output.textContent = text.slice(-LIVE_CHARS);
  if (wasAtEnd) output.scrollTop = output.scrollHeight;
}
