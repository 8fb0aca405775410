/** The box that a message is written in. It knows nothing of where the message goes. */

import { api } from "../base/api.js";
import { attempt, complain, iconButton } from "../base/controls.js";
import { fill, h, isTouch } from "../base/dom.js";
import { icon } from "../base/icons.js";
import { picture } from "../chat/pictures.js";
import { attach, IMAGE_TYPES } from "./attachments.js";
import { Completer } from "./completer.js";
import { draftOf, drafts, saveDraft } from "./drafts.js";

/**
 * @typedef {object} Options
 * @property {string} name what its draft is stored under
 * @property {string} placeholder
 * @property {() => Record<string, string>} place the `session` or `dir` that completions are for
 * @property {(draft: Draft, queue: boolean) => unknown} send throws if the draft should stay
 * @property {() => unknown} [cancel]
 * @property {Child} [tools]
 */

export class Composer {
  field = h("textarea", { rows: 1, "aria-label": "Message", dir: "auto" });
  /** @type {ImageRef[]} */
  #images = [];
  #thumbnails = h("div.thumbnails");
  #sender = h("button.send", { "aria-label": "Send", title: "Send (Enter)" }, icon("send"));
  #stopper = iconButton("stop", "Stop the turn", () => this.options.cancel?.());
  #isSending = false;
  /** @type {{entries: string[], at: number} | null} */
  #recalled = null;
  #listening = new AbortController();

  /** @param {Options} options */
  constructor(options) {
    this.options = options;
    this.completer = new Completer(this.field, options.place);
    const accept = IMAGE_TYPES.join();
    const chooser = h("input", { type: "file", accept, multiple: true, hidden: true });
    chooser.onchange = () => {
      this.#attach([...(chooser.files ?? [])]);
      // Clear the input, or choosing the same file again would fire no event.
      chooser.value = "";
    };
    const attacher = iconButton("image", "Attach images", () => chooser.click());
    const onsubmit = attempt(() => this.#send(false));
    this.element = h(
      "form.composer",
      { onsubmit },
      this.completer.element,
      this.#thumbnails,
      this.field,
      h(
        "div.tools",
        {},
        attacher,
        chooser,
        options.tools,
        h("span.gap"),
        this.#stopper,
        this.#sender,
      ),
    );
    this.#stopper.classList.add("halt");
    this.field.oninput = () => this.#save();
    this.field.onkeydown = (event) => this.#press(event);
    this.field.onpaste = (event) => this.#take(event, event.clipboardData);
    const { signal } = this.#listening;
    drafts.addEventListener("change", () => this.#load(), { signal });
    // Drops count anywhere: a file that just misses the box would open in place of the page.
    const allowDrop = (/** @type {DragEvent} */ event) => {
      if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
    };
    addEventListener("dragover", allowDrop, { signal });
    addEventListener("drop", (event) => this.#take(event, event.dataTransfer), { signal });
    this.setRunning(false, false);
    this.#load();
  }

  close() {
    this.#listening.abort();
  }

  focus() {
    this.#fit();
    if (!isTouch()) this.field.focus();
  }

  /**
   * @param {boolean} running whether a turn runs
   * @param {boolean} busy whether a turn or a slow command does
   */
  setRunning(running, busy) {
    this.#stopper.hidden = !busy;
    this.field.placeholder = running ? "Steer the running turn…" : this.options.placeholder;
  }

  /** @param {string} text goes after what is there */
  append(text) {
    this.field.value = [this.field.value.trimEnd(), text].filter(Boolean).join("\n\n");
    this.#save();
    this.field.focus();
  }

  #load() {
    const { text, images } = draftOf(this.options.name);
    if (this.#recalled && !text) return;
    this.#recalled = null;
    if (this.field.value !== text) this.field.value = text;
    if (JSON.stringify(images) !== JSON.stringify(this.#images)) this.#showImages(images);
    this.#fit();
  }

  /** Makes a message that was recalled from the history the draft. */
  #save() {
    this.#recalled = null;
    saveDraft(this.options.name, { text: this.field.value, images: this.#images });
    this.#fit();
  }

  #fit() {
    this.#sender.disabled = !this.field.value.trim();
    this.field.style.height = "auto";
    if (this.field.value && this.field.isConnected) {
      this.field.style.height = `${this.field.scrollHeight}px`;
    }
  }

  /** @param {ImageRef[]} images */
  #showImages(images) {
    this.#images = images;
    const shown = images.map((image) => {
      const remove = iconButton("close", `Remove ${image.name || "the image"}`, () => {
        this.#showImages(images.filter((other) => other !== image));
        this.#save();
      });
      return h("span", {}, picture(this.options.name, image), remove);
    });
    fill(this.#thumbnails, shown);
  }

  /**
   * @param {Event} event
   * @param {DataTransfer | null} data
   */
  #take(event, data) {
    // A spreadsheet puts a picture of its cells on the clipboard, beside their text.
    if (!data?.files.length || (event.type === "paste" && data.getData("text/plain"))) return;
    event.preventDefault();
    this.#attach([...data.files]);
  }

  /** @param {File[]} files */
  #attach(files) {
    for (const file of files) {
      try {
        this.#showImages([...this.#images, attach(file)]);
      } catch (error) {
        complain(error);
      }
    }
    this.#save();
  }

  /** @param {boolean} queue */
  async #send(queue) {
    const draft = { text: this.field.value, images: this.#images };
    if (!draft.text.trim() || this.#isSending) return;
    this.#isSending = true;
    this.#recalled = null;
    this.completer.hide();
    try {
      await this.options.send(draft, queue);
      // More may have been typed or attached meanwhile.
      const now = this.field.value;
      this.field.value = now.startsWith(draft.text) ? now.slice(draft.text.length) : now;
      this.#showImages(this.#images.filter((image) => !draft.images.includes(image)));
      this.#save();
    } finally {
      this.#isSending = false;
    }
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const { key } = event;
    if (event.isComposing) return;
    if (!this.#recalled && this.completer.press(event)) {
      event.stopPropagation();
    } else if (key === "Enter" && !event.shiftKey && (!isTouch() || event.ctrlKey)) {
      this.#send(event.altKey).catch(complain);
    } else if (key === "ArrowUp" && (this.#recalled || !this.field.value)) {
      this.#recall(-1).catch(complain);
    } else if (key === "ArrowDown" && this.#recalled) {
      this.#recall(1).catch(complain);
    } else {
      return;
    }
    event.preventDefault();
  }

  /** @param {number} step */
  async #recall(step) {
    if (!this.#recalled) {
      const { entries } = await api("GET", "history");
      if (this.field.value) return;
      this.#recalled = { entries, at: entries.length };
    }
    const { entries, at } = this.#recalled;
    this.#recalled.at = Math.max(at + step, 0);
    this.field.value = entries[this.#recalled.at] ?? "";
    if (this.#recalled.at >= entries.length) this.#recalled = null;
    this.#fit();
  }
}
