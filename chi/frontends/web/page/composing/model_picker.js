/** Choosing a model: searchable, grouped by host, with the last picks first. */

import { api } from "../base/api.js";
import { complain } from "../base/controls.js";
import { dialog } from "../base/dialogs.js";
import { fill, h } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { info } from "../base/place.js";
import { keep, recall } from "../base/stored.js";
import { explain } from "../base/words.js";

/** @typedef {{name: string, host: string | null, id: string, note?: string}} Model */

const REMEMBERED = 5;

/**
 * @param {string} current
 * @param {(name: string) => unknown} picked
 */
export function pickModel(current, picked) {
  const recent = recall("models", /** @type {string[]} */ ([]));
  /** @type {Model[]} */
  let models = [];
  const note = h("p.faint", { role: "status" }, "Asking the hosts…");
  const list = h("div.picks");
  const hint = "Search, or type host:model";
  const search = h("input", {
    type: "search",
    autofocus: true,
    placeholder: hint,
    "aria-label": hint,
  });

  const row = (/** @type {string} */ name, label = name, about = "") => {
    const onclick = () => {
      keep("models", [name, ...recent.filter((other) => other !== name)].slice(0, REMEMBERED));
      element.close();
      Promise.resolve(picked(name)).catch(complain);
    };
    return h(
      "button",
      { onclick },
      h("span", {}, label),
      h("small", {}, about),
      name === current && icon("check"),
    );
  };

  const draw = () => {
    const typed = search.value.trim();
    const words = typed.toLowerCase().split(/\s+/);
    const fits = (/** @type {string} */ name) =>
      words.every((one) => name.toLowerCase().includes(one));
    const hosts = Map.groupBy(
      models.filter((one) => fits(one.name)),
      (one) => one.host ?? "Aliases",
    );
    const again = recent.filter(fits).map((name) => row(name));
    fill(
      list,
      info.default_model &&
        fits(`${info.default_model} default`) && [
          h("h3", {}, "Your default"),
          row(info.default_model),
        ],
      again.length > 0 && [h("h3", {}, "Recent"), again],
      [...hosts].map(([host, own]) => [
        h("h3", {}, host),
        // The preset `embedded:default` must not read as the default model.
        own.map((one) => row(one.name, one.id === "default" ? one.name : one.id, one.note)),
      ]),
      typed && !hosts.size && row(typed, `Use “${typed}”`),
    );
  };

  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    const stops = [search, ...list.querySelectorAll("button")];
    const at = stops.indexOf(/** @type {HTMLInputElement} */ (document.activeElement));
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) stops[at + step]?.focus();
    else if (event.key === "Enter" && at === 0) stops[1]?.click();
    else return;
    event.preventDefault();
  };

  search.oninput = draw;
  const element = dialog("Model", h("div.stack", { onkeydown }, search, list, note));
  draw();
  api("GET", "models").then(
    (found) => {
      models = found.models;
      note.textContent = found.warning ?? "";
      draw();
    },
    (error) => fill(note, explain(error)),
  );
}
