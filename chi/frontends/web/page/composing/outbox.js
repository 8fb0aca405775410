/**
 * What was typed waits in storage until the server has it. The server alone decides whether a line
 * is a message or a command. Each has a key that the session takes only once, so any tab may send
 * any of them, any number of times.
 */

import { ApiError, api } from "../base/api.js";
import { complain, copy, toast } from "../base/controls.js";
import { go } from "../base/place.js";
import { keep, keysFrom, recall, uniqueKey } from "../base/stored.js";
import { upload } from "./attachments.js";
import { handBack, moveDraft } from "./drafts.js";

/** @typedef {Draft & {key: string, session: string, queue: boolean, corrects: string}} Outgoing */

const RETRY_MS = 3000;
export const outbox = new EventTarget();
/** The keys of this tab's lines. Events and lists give a line's key as its id. */
export const ownKeys = new Set(/** @type {string[]} */ ([]));
let sending = false;

/** @param {string} [session] */
export function unsent(session) {
  const all = keysFrom("outbox:").map((key) => recall(key, /** @type {Outgoing | null} */ (null)));
  return all.flatMap((one) => (one && (!session || one.session === session) ? [one] : []));
}

/**
 * @param {string} session
 * @param {Draft} draft
 */
export function post(session, draft, queue = false) {
  const key = `key-${uniqueKey()}`;
  const corrects = recall(`correcting:${session}`, "");
  keep(`outbox:${key}`, { ...draft, key, session, queue, corrects });
  ownKeys.add(key);
  outbox.dispatchEvent(new Event("change"));
  flush();
}

export async function flush() {
  if (sending) return;
  sending = true;
  for (let [next] = unsent(); next; [next] = unsent()) {
    if (!(await deliver(next))) {
      setTimeout(flush, RETRY_MS);
      break;
    }
    keep(`outbox:${next.key}`, null);
    outbox.dispatchEvent(new Event("change"));
  }
  sending = false;
}

/**
 * Send a message. Returns false if it is not known whether it arrived.
 * @param {Outgoing} message
 */
async function deliver({ key, session, text, images, queue, corrects }) {
  try {
    const body = { line: text, images: await upload(session, images), key, queue, corrects };
    const reply = await api("POST", `sessions/${session}/line`, { ...body, history: true });
    for (const warning of reply.warnings) toast(warning, { seconds: 8 });
    if (reply.go && ownKeys.has(key)) go(reply.go);
    if (reply.copy && ownKeys.has(key)) {
      copy(reply.copy).then(() => toast("Copied the last answer"), complain);
    }
  } catch (error) {
    if (error instanceof ApiError && /unreachable|unauthorized|bridge/.test(error.code))
      return false;
    // A reply that broke off can't be parsed.
    if (error instanceof TypeError || error instanceof SyntaxError) return false;
    if (recall(`outbox:${key}`, null)) {
      handBack(session, { text, images });
      if (error instanceof ApiError && error.status === 404) moveDraft(session, "new");
      complain(new Error(`not sent: ${error instanceof Error ? error.message : error}`));
    }
  }
  return true;
}
