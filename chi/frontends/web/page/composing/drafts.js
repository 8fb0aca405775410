/** What is being written to each session, saved at every keystroke. */

import { keep, recall } from "../base/stored.js";

export const drafts = new EventTarget();

/**
 * @param {string} name a session's id, or `new`
 * @returns {Draft}
 */
export const draftOf = (name) => recall(`draft:${name}`, { text: "", images: [] });

/**
 * @param {string} name
 * @param {Draft} draft
 */
export function saveDraft(name, draft) {
  keep(`draft:${name}`, draft.text || draft.images.length ? draft : null);
}

/**
 * Put a message back, ahead of whatever has been written since.
 * @param {string} name
 * @param {Draft} returned
 */
export function handBack(name, returned) {
  const { text, images } = draftOf(name);
  // A leading space makes it all a message, so that the draft never reaches the shell.
  const guard = text && /^(\/queue\s+)?!/.test(returned.text) ? " " : "";
  saveDraft(name, {
    text: guard + [returned.text, text].filter(Boolean).join("\n\n"),
    images: [...returned.images, ...images],
  });
  drafts.dispatchEvent(new Event("change"));
}

/** @param {string} name */
export function clearDraft(name) {
  saveDraft(name, { text: "", images: [] });
  drafts.dispatchEvent(new Event("change"));
}

/**
 * Moves a draft to another session, less the images that only the first one has.
 * @param {string} from
 * @param {string} to
 */
export function moveDraft(from, to) {
  const { text, images } = draftOf(from);
  clearDraft(from);
  handBack(to, { text, images: images.filter((image) => image.local) });
}

addEventListener("storage", () => drafts.dispatchEvent(new Event("change")));

/**
 * Puts a failed turn's message in the draft. The message that is sent next takes its place.
 * @param {string} id the session's
 * @param {Queued} message
 */
export function correct(id, { enqueued_id, typed, images }) {
  keep(`correcting:${id}`, enqueued_id);
  if (!draftOf(id).text.includes(typed)) handBack(id, { text: typed, images });
}
