/** Editing an earlier message: in a branch, or by rewinding to it. */

import { api } from "../base/api.js";
import { toast } from "../base/controls.js";
import { formDialog } from "../base/dialogs.js";
import { fill, h } from "../base/dom.js";
import { go } from "../base/place.js";
import { keep, recall } from "../base/stored.js";
import { post } from "../composing/outbox.js";
import { undoPreview } from "./undo_preview.js";

const WAYS = [
  ["branch", "Branch", "Go on in a copy. This session and your files stay as they are."],
  ["both", "Rewind chat and files", "Take back this turn, the later ones, and what they changed."],
  ["chat", "Rewind chat only", "Take back the messages, and leave the files."],
];

/**
 * @param {string} id the session's
 * @param {PromptItem} item
 */
export function editMessage(id, item) {
  const name = `edit:${id}:${item.id}`;
  const attributes = { rows: 5, required: true, autofocus: true, "aria-label": "Edited message" };
  const text = h("textarea", attributes, recall(name, item.text));
  text.oninput = () => keep(name, text.value);
  const choices = WAYS.map(([value], at) =>
    h("input", { type: "radio", name: "way", value, checked: !at }),
  );
  const ways = WAYS.map(([, label, hint], at) =>
    h("label.option", {}, choices[at], h("span", {}, label, h("small", {}, hint))),
  );
  const way = () => choices.find((choice) => choice.checked)?.value;
  const preview = h("div");
  const onchange = async () => {
    const shown = way() === "both" && (await undoPreview(id, "rewinding", item.id));
    fill(preview, way() === "both" && shown);
  };
  formDialog(
    "Edit message",
    [text, h("div.options", { onchange }, ways), preview],
    "Send",
    async () => {
      if (!text.value.trim()) throw new Error("The message is empty, so nothing was changed.");
      const what = way();
      const path = `sessions/${id}/${what === "branch" ? "fork" : "rewind"}`;
      const { id: target = id } = await api("POST", path, { before: item.id, what });
      post(target, { text: text.value, images: item.images });
      keep(name, null);
      if (target === id) toast("The old turns are kept. /branches lists them.", { seconds: 8 });
      else go(`/s/${target}`);
    },
  );
}
