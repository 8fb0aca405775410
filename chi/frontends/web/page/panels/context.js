/** What fills the window, and the ways to change that. */

import { api, ask } from "../base/api.js";
import { attempt, button, field, select, toast } from "../base/controls.js";
import { h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { plural, sentence } from "../base/words.js";
import { usage } from "../chat/info_bar.js";
import { attachedSection } from "./attached.js";
import { loadMemories, memoryRow } from "./memories.js";
import { editMemory } from "./memory_editor.js";

/** @import { Host } from "./panel.js" */
/** @typedef {{name: string, tokens: number, parts?: Part[]}} Part */

/** @param {{used: number, window: number, parts: Part[]}} filling */
function fillingView({ used, window, parts }) {
  const tone = (/** @type {Part} */ part) =>
    part.name === "free" ? "free" : `tone${parts.indexOf(part)}`;
  const slices = parts.map((part) => {
    const slice = h(`span.${tone(part)}`);
    slice.style.flexGrow = String(part.tokens);
    return part.tokens > 0 && slice;
  });
  const words = (/** @type {Part} */ part) => [
    h("span.label", {}, sentence(part.name)),
    h("span.gap"),
    h("span.faint", {}, part.tokens.toLocaleString("en")),
  ];
  const rows = parts.map((part) => {
    const swatch = h(`span.swatch.${tone(part)}`);
    const inner = part.parts?.map((one) => h("div.line.inner", {}, words(one)));
    if (!inner?.length) return h("div.line", {}, swatch, words(part));
    const [label, ...rest] = words(part);
    return h("details", {}, h("summary", {}, swatch, label, icon("right"), rest), inner);
  });
  const share = `${Math.round((100 * used) / window)}%`;
  const total = `${used.toLocaleString("en")} of ${plural(window, "token")}`;
  return [
    h("p.total", {}, h("b", {}, share), h("span.faint", {}, total)),
    h("div.meter", { role: "img", "aria-label": `${share} full` }, slices),
    h("div", {}, rows),
  ];
}

/**
 * Only a worker can measure the parts, and opening this tab starts none.
 * @param {Host} host
 */
async function windowSection({ id, state, redraw }) {
  if (state.live && state.session.owner !== "tui") {
    return fillingView(JSON.parse(await ask(id, "/context json")));
  }
  const { used, window } = usage(state);
  const parts = [
    { name: "in use after the last turn", tokens: used },
    { name: "free", tokens: Math.max(window - used, 0) },
  ];
  const measure = () => api("POST", `sessions/${id}/wake`).then(() => setTimeout(redraw, 100));
  return [
    window > 0 && fillingView({ used, window, parts }),
    h("div", {}, button("Measure each part", measure)),
  ];
}

/** @param {Host} host */
function strategyForm({ id, state, redraw }) {
  const now = state.session.llm_context;
  if (!now) return null;
  const strategy = select(
    [
      ["none", "Keep all outputs"],
      ["stale", "Stub stale reads"],
      ["forget", "The model may forget"],
      ["stale forget", "Both"],
    ],
    now.strategy.toSorted().reverse().join(" ") || "none",
  );
  const apply = select(
    [
      ["payoff", "When it pays off"],
      ["next_request", "At the next request"],
      ["turn_end", "At the turn's end"],
    ],
    now.apply,
  );
  const budget = h("input", { value: now.budget_tokens || "", placeholder: "Off; or such as 32k" });
  const set = async (/** @type {string} */ words) => {
    await ask(id, `/llm-context ${words}`);
    toast("Saved. It starts with the next turn.");
    await redraw();
  };
  const onsubmit = attempt(() =>
    set(`strategy ${strategy.value} apply ${apply.value} budget ${budget.value.trim() || "off"}`),
  );
  return h(
    "form.stack",
    { onsubmit },
    h("div.pair", {}, field("Strategy", strategy), field("Apply", apply)),
    field("Budget in tokens", budget),
    h(
      "div.row",
      {},
      h("button.plain", {}, "Save"),
      button("Reset", () => set("reset"), "link"),
    ),
  );
}

/** @param {Host} host */
export async function contextTab(host) {
  const [filling, memories, attached] = await Promise.all([
    windowSection(host),
    loadMemories(host.id),
    attachedSection(host),
  ]);
  const notes = memories.filter((one) => one.kind === "model note");
  const muted = memories.filter((one) => one.muted && !notes.includes(one));
  const addNote = () => editMemory(host, { kind: "model note", text: "models: *\n" });
  return [
    filling,
    h("h3", {}, "Old outputs (llm_context)"),
    strategyForm(host),
    h("h3", {}, "Model notes", button("Add a note", addNote, "link")),
    h(
      "div",
      {},
      notes.map((one) => memoryRow(host, one)),
    ),
    !notes.length && h("p.faint", {}, "Guidance that is sent to the models that it names."),
    h("h3", {}, "Muted memories"),
    muted.map((one) => memoryRow(host, one)),
    !muted.length &&
      h("p.faint", {}, "None. Mute one under Memories to hide it from this session."),
    attached,
  ];
}
