/** The messages of failed turns. The session keeps each until it is resent, corrected or dismissed. */

import { api } from "../base/api.js";
import { keep } from "../base/stored.js";
import { draftOf, handBack } from "./drafts.js";
import { ownKeys } from "./outbox.js";

/**
 * Put it in the box. The message that is sent next takes its place.
 * @param {string} id the session's
 * @param {Queued} message
 */
export function correct(id, { enqueued_id, typed, images }) {
  keep(`correcting:${id}`, enqueued_id);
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
  if (last && ownKeys.has(last.enqueued_id)) correct(id, last);
}
