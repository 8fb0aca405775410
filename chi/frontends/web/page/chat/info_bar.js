/** What a session runs with: its model, approval mode, sandbox and use of the window. */

import { api, ask } from "../base/api.js";
import { button, toast } from "../base/controls.js";
import { menu } from "../base/dialogs.js";
import { h, refill } from "../base/dom.js";
import { icon, svg } from "../base/icons.js";
import { info } from "../base/place.js";
import { duration, plural, sentence } from "../base/words.js";
import { pickModel } from "../composing/model_picker.js";

/** @type {Record<string, [label: string, hint: string]>} */
const MODES = {
  ask: ["Ask first", "Before any change, and before commands that don't just read"],
  edits: ["Allow edits", "Edits go ahead; commands that don't just read ask"],
  auto: ["Auto", "Asks only where a guardrail says so"],
};

/** @param {SessionState} state */
export function usage({ session, status }) {
  const used = status.context_used ?? session.context?.used_tokens ?? 0;
  const window = status.context_window ?? session.context?.window_tokens ?? 0;
  return { used, window, percent: window ? Math.round((100 * used) / window) : 0 };
}

/** @param {number} percent */
function pie(percent) {
  const centre = { cx: 10, cy: 10, transform: "rotate(-90 10 10)" };
  // A stroke as wide as its circle makes a slice.
  const stroke = {
    "stroke-width": 7,
    "stroke-linecap": "butt",
    "stroke-dasharray": `${percent} 100`,
  };
  const arc = { ...centre, ...stroke, r: 3.5, pathLength: 100 };
  const attributes = { viewBox: "0 0 20 20", class: "icon", "aria-hidden": "true" };
  return svg("svg", attributes, svg("circle", { ...centre, r: 7 }), svg("circle", arc));
}

export class InfoBar {
  /** The controls inside the composer. */
  tools = h("span.settings");
  /** The line of facts below the composer. */
  element = h("div.info-bar");
  /** @type {{name: string, muted: boolean}[]} */
  sources = [];
  /** @type {Task[]} */
  tasks = [];
  #drawn = "";

  /**
   * @param {string} id
   * @param {(tab: string) => void} openPanel
   */
  constructor(id, openPanel) {
    this.id = id;
    this.openPanel = openPanel;
  }

  /** @param {SessionState} state */
  draw(state) {
    const drawn = JSON.stringify([state.session, state.status, this.sources, this.tasks]);
    if (drawn === this.#drawn) return;
    this.#drawn = drawn;
    refill(this.tools, this.#settings(state));
    refill(this.element, this.#facts(state));
  }

  /** @param {SessionState} state */
  #settings({ session, status }) {
    const model = status.model ?? session.model_name;
    const mode = status.approve ?? session.approve ?? "auto";
    const modes = Object.entries(MODES).map(([name, [label, hint]]) => ({
      label,
      hint,
      chosen: name === mode,
      run: () => ask(this.id, `/approve ${name}`),
    }));
    const chooseModel = () => pickModel(model, (name) => ask(this.id, `/model ${name}`));
    const modelChip = button([h("span.label", {}, model), icon("down")], chooseModel, "chip");
    const modeChip = button([MODES[mode][0], icon("down")], (event) => menu(event, modes), "chip");
    modelChip.ariaLabel = `Model: ${model}`;
    modeChip.ariaLabel = `Approval mode: ${MODES[mode][0]}`;
    modeChip.dataset.key = "mode";
    return [modelChip, modeChip];
  }

  /** @param {SessionState} state */
  #facts(state) {
    const { session, status } = state;
    const opener = (/** @type {Child} */ label, /** @type {string} */ tab) =>
      button(label, () => this.openPanel(tab), "fact");
    const { used, window, percent } = usage(state);
    const gauge = opener([pie(percent), window ? `${percent}% of context` : "Context"], "context");
    const index = Object.values(session.memory_index ?? {}).reduce(
      (sum, one) => sum + one.tokens,
      0,
    );
    const cost = session.tokens?.cost_sum;
    gauge.title = [
      window && `${used.toLocaleString("en")} of ${plural(window, "token")}`,
      cost && `$${cost.toFixed(4)}`,
      index && `memory index: ${plural(index, "token")}`,
    ]
      .filter(Boolean)
      .join(" · ");
    const speed = status.tokens_per_second ?? session.tokens?.last_decode_tps;
    const memories = new Set([...session.used_memory_names, ...session.preloaded_memory_names])
      .size;
    const strategy = session.llm_context?.strategy.join(", ");
    const isOutdated = session.worker_version && session.worker_version !== info.installed;
    const running = this.tasks.filter((task) => task.status === "running");
    const ports = running.flatMap((task) => task.ports.map((port) => `:${port}`));
    const restart = () => api("POST", `sessions/${this.id}/restart`);
    return [
      this.#sandbox(session),
      session.read_only && h("span.fact", {}, "Read-only"),
      gauge,
      memories > 0 && opener(plural(memories, "memory", "memories"), "memories"),
      strategy && opener(`llm ctx: ${strategy}`, "context"),
      status.children && opener(plural(status.children, "delegate"), "tree"),
      running.length > 0 && opener([plural(running.length, "task"), ...ports].join(" "), "tasks"),
      this.sources.map((one) => opener(one.muted ? `${one.name} (muted)` : one.name, "context")),
      isOutdated && button(`Restart on ${info.installed}`, restart, "link"),
      h("span.gap"),
      speed && h("span.fact.extra", {}, `${Math.round(speed)} tokens/s`),
      session.duration_ms && h("span.fact.extra", {}, duration(session.duration_ms / 1000)),
    ];
  }

  /** @param {Details} session */
  #sandbox({ sandbox }) {
    if (!sandbox) return null;
    const choice = (/** @type {string} */ word, /** @type {string} */ hint) => ({
      label: `Sandbox ${word}`,
      hint,
      chosen: (word === "on") === Boolean(sandbox.level),
      run: async () => toast(sentence((await ask(this.id, `/sandbox ${word}`)).split("\n")[0])),
    });
    const on = choice("on", sandbox.text === "off" ? "Confine commands" : sentence(sandbox.text));
    const open = (/** @type {Event} */ event) =>
      menu(event, [on, choice("off", "Commands run as you")]);
    return button([icon("shield"), `Sandbox: ${sandbox.level ?? "off"}`], open, "fact");
  }
}
