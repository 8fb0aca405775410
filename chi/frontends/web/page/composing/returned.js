/** The messages of failed turns. The session keeps each until it is resent, corrected or dismissed. */

import { api } from "../base/api.js";
import { keep, recall } from "../base/stored.js";
import { draftOf, handBack } from "./drafts.js";
import { sentFromHere } from "./outbox.js";

/**
 * @param {string} id the session's
 * @param {Queued} message
 */
export function correct(id, { typed, images }) {
  keep(`correcting:${id}`, typed);
  if (!draftOf(id).text.includes(typed)) handBack(id, { text: typed, images });
}

/**
 * After a turn has failed. Its steers come with its message, in their order.
 * @param {string} id
 */
export async function correctIfSentFromHere(id) {
  /** @type {{messages: Queued[]}} */
  const { messages } = await api("GET", `sessions/${id}/returned`);
  const last = messages.at(-1);
  const startsIt = (/** @type {string} */ text) =>
    `${last?.typed.trim()}\n\n`.startsWith(`${text}\n\n`);
  if (last && [...sentFromHere].some(startsIt)) correct(id, last);
}

/**
 * @param {string} id
 * @param {string} typed
 */
export async function dismiss(id, typed) {
  keep(`correcting:${id}`, null);
  await api("DELETE", `sessions/${id}/returned`, { typed });
}

/**
 * The message that is sent next takes the place of the one that was put in the box.
 * @param {string} id
 * @param {Draft} sent
 */
export async function dismissCorrected(id, sent) {
  const typed = recall(`correcting:${id}`, "");
  // After `/model other`, say, the user may still want to send it again.
  if (typed && !/^[/!]/.test(sent.text)) await dismiss(id, typed);
}
