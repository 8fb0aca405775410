/** Forks and delegates as a graph: each session is a dot, joined to its parent's. */

import { api, command } from "../base/api.js";
import { button } from "../base/controls.js";
import { h } from "../base/dom.js";
import { icon, svg } from "../base/icons.js";
import { age, titleOf } from "../base/words.js";
import { fork } from "../sessions/actions.js";

/** @import { Host } from "./panel.js" */
/** @typedef {{id: string, parent_id: string | null, depth: number, title: string, status: string, delegate: boolean, archived: boolean, updated_at: string}} Row */

const [ROW, LANE, MAX_LANES] = [52, 22, 8];

/** @param {Host} host */
export async function treeTab({ id }) {
  /** @type {{rows: Row[]}} */
  const { rows } = await api("GET", `sessions/${id}/tree`);
  const spot = (/** @type {Row} */ row) => ({
    x: 18 + Math.min(row.depth, MAX_LANES) * LANE,
    y: (rows.indexOf(row) + 0.5) * ROW,
  });
  const edges = rows.flatMap((row) => {
    const parent = row.depth > 0 && rows.find((one) => one.id === row.parent_id);
    if (!parent) return [];
    const [from, to] = [spot(parent), spot(row)];
    const d = `M${from.x} ${from.y}V${to.y - 14}q0 14 14 14H${to.x}`;
    return svg("path", { d, class: row.delegate ? "delegated" : "" });
  });
  const dots = rows.map((row) => {
    const look = row.id === id ? "here" : row.status;
    return svg("circle", { cx: spot(row).x, cy: spot(row).y, r: 5.5, class: look });
  });
  const links = rows.map((row) => {
    const kind = row.delegate ? "Delegate" : row.depth ? "Fork" : "Start";
    const facts = [kind, row.archived ? "archived" : row.status, age(row.updated_at)].join(" · ");
    const attributes = { href: `#/s/${row.id}`, "aria-current": row.id === id && "page" };
    const link = h("a", attributes, h("span.label", {}, titleOf(row)), h("small", {}, facts));
    link.style.paddingLeft = `${spot(row).x + 16}px`;
    return link;
  });
  const size = { width: 260, height: rows.length * ROW, "aria-hidden": "true" };
  const advice = "Editing a message can make a fork too. Delegates hang on a dashed line.";
  return [
    h(
      "nav.graph",
      { "aria-label": "Forks and delegates" },
      links,
      svg("svg", size, ...edges, ...dots),
    ),
    h(
      "div.row",
      {},
      button([icon("branch"), "Fork this session"], () => fork(id)),
      button("List rewound turns", () => command(id, "/branches"), "link"),
    ),
    h("p.faint", {}, advice),
  ];
}
