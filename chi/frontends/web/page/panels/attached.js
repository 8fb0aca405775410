/** Attached context: read, mute, detach, or add a URL. */

import { api } from "../base/api.js";
import { attempt, button, iconButton } from "../base/controls.js";
import { dialog } from "../base/dialogs.js";
import { h } from "../base/dom.js";

/** @import { Host } from "./panel.js" */
/** @typedef {{name: string, scope: string, why: string, summary: string, error: string | null, muted: boolean}} Source */

/** @param {Host} host */
export async function attachedSection({ id, redraw }) {
  const path = `sessions/${id}/context`;
  /** @type {{sources: Source[], can_add_url: boolean}} */
  const { sources, can_add_url } = await api("GET", path);
  const rows = sources.map(({ name, scope, why, summary, error, muted }) => {
    const read = async () => {
      const { text } = await api("GET", `${path}/${name}`);
      dialog(name, h("pre.output", { tabindex: 0 }, text || "It has no text yet."), "wide");
    };
    const mute = () => api("POST", `${path}/${name}/mute`, { muted: !muted }).then(redraw);
    const detach = () => api("DELETE", `${path}/${name}`).then(redraw);
    const about = error ? `Couldn't refresh: ${error}` : summary || why || scope;
    return h(
      `div.entry.${muted ? "muted" : ""}`,
      {},
      button([h("b", {}, name), h("small", {}, about)], read, "opens"),
      button(muted ? "Unmute" : "Mute", mute, "link"),
      scope === "session" && iconButton("close", `Detach ${name}`, detach),
    );
  });
  const url = h("input", {
    type: "url",
    required: true,
    placeholder: "https://…",
    "aria-label": "URL",
  });
  const onsubmit = attempt(() => api("POST", path, { url: url.value }).then(redraw));
  return [
    h("h3", {}, "Attached context"),
    rows,
    !rows.length &&
      h("p.faint", {}, "None. ", h("code", {}, "chi context add"), " keeps outside text current."),
    can_add_url && h("form.row", { onsubmit }, url, h("button.plain", {}, "Attach")),
  ];
}
