/** A session in a list, and fetching lists. */

import { query, request } from "../base/api.js";
import { button } from "../base/controls.js";
import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { folder, scope, setParameters } from "../base/place.js";
import { age, baseName, plural, titleOf } from "../base/words.js";

/**
 * @param {Record<string, string | number>} options
 * @returns {Promise<{sessions: Summary[], total: number}>}
 */
export async function listSessions(options) {
  const response = await request(
    "GET",
    `sessions${query({ dir: scope(), exact: 1, cached: 1, ...options })}`,
  );
  return { sessions: await response.json(), total: Number(response.headers.get("x-total-count")) };
}

/** Switches between this project and all. */
export function scopeChip() {
  const toggle = () => setParameters(scope() ? { all: "1" } : { all: null, dir: folder() });
  const label = h("span.label", {}, scope() ? baseName(folder()) : "All projects");
  const chip = button([icon("folder"), label], toggle, "chip");
  chip.title = scope() ? "Show all projects" : `Show only ${baseName(folder())}`;
  chip.dataset.key = "scope";
  return chip;
}

/** @param {Summary} session */
export function badge({
  pending_question: asked,
  pending_card,
  last_turn: turn,
  status,
  archived,
}) {
  if (asked) return h("span.badge.waits", {}, asked.kind === "approval" ? "Approval" : "Question");
  if (pending_card) return h("span.badge.waits", {}, "Card");
  if (status === "running") return h("span.badge.works", {}, "Running");
  if (turn?.stopped_by?.includes("loop")) return h("span.badge.fails", {}, "Looped");
  if (turn?.outcome === "failed") return h("span.badge.fails", {}, "Failed");
  return archived && h("span.badge", {}, "Archived");
}

/** @param {Summary} session */
export const liveMark = ({ owner }) =>
  owner && h("span.live", { role: "img", "aria-label": "live", title: "Its worker is running" });

/** @param {Summary} session */
export const forkMark = ({ parent_id, delegate }) =>
  parent_id &&
  !delegate &&
  h("span.row", { role: "img", "aria-label": "fork", title: "A fork" }, icon("branch"));

/**
 * @param {string} text
 * @param {string} search
 */
function marked(text, search) {
  const words = search.split(/[\s"“”„]+/).filter(Boolean);
  const pattern = words.map((word) => word.replace(/[^\p{L}\p{N}]/gu, ".")).join("|");
  if (!pattern) return text;
  return text
    .split(new RegExp(`(${pattern})`, "i"))
    .map((part, at) => (at % 2 ? h("mark", {}, part) : part));
}

/**
 * With a search, the session opens at the message that matches best.
 * @param {Summary} session
 * @param {string} search
 */
export const addressOf = ({ id }, search) => `#/s/${id}${search && query({ find: search })}`;

/** @param {Summary} session */
export function sessionCard(session, search = "") {
  const { id, title, ctx_pct, status } = session;
  const about = session.hits?.[0]?.snippet ?? session.recap ?? session.last_prompt;
  const repeatsTitle =
    title.endsWith("…") && !search ? about.startsWith(title.slice(0, -1)) : about === title;
  const facts = [
    age(session.updated_at),
    baseName(session.working_directory),
    session.model_name,
    status === "stopped" && status,
    ctx_pct && `${ctx_pct}% of context`,
  ];
  return h(
    "a.session-card",
    { href: addressOf(session, search), "data-key": id },
    h(
      "span.line",
      {},
      forkMark(session),
      h("b.label", {}, marked(titleOf(session), search)),
      liveMark(session),
      badge(session),
    ),
    !repeatsTitle && h("span.about", {}, marked(about.replace(/\*\*|`/g, ""), search)),
    h("small.label", {}, facts.filter(Boolean).join(" · ")),
  );
}

/**
 * Rows for a list, with delegates folded under their parent.
 * @param {Summary[]} sessions
 * @param {(session: Summary) => HTMLElement} draw
 * @param {Set<string>} unfolded the parents whose delegates show; it is kept current
 */
export function withDelegates(sessions, draw, unfolded) {
  const listed = new Set(sessions.filter((one) => !one.delegate).map((one) => one.id));
  const under = Map.groupBy(sessions, (one) =>
    one.delegate && listed.has(one.parent_id ?? "") ? one.parent_id : null,
  );
  return (under.get(null) ?? []).map((parent) => {
    const own = under.get(parent.id);
    if (!own) return draw(parent);
    const summary = h(
      "summary",
      { "data-key": `${parent.id}+` },
      icon("right"),
      plural(own.length, "delegate"),
    );
    const row = draw(parent);
    const fold = h("details.delegates", { open: unfolded.has(parent.id) }, summary, own.map(draw));
    fold.ontoggle = () => (fold.open ? unfolded.add(parent.id) : unfolded.delete(parent.id));
    return [row, fold];
  });
}
