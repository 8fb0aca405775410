/** What a typed line is: a message, a command of the page's, or one of the session's. */

import { ApiError, api } from "../base/api.js";
import { copy, toast } from "../base/controls.js";
import { go } from "../base/place.js";
import { post } from "./outbox.js";

export const TERMINAL_ONLY = ["/detach", "/exit", "/quit", "/web"];
/** The commands that this tab waits for, by their first word. */
export const awaited = new Set();

/** @param {string} line */
export const firstWord = (line) => line.trim().split(/\s/, 1)[0].toLowerCase();

/**
 * Throws if the draft should stay.
 * @param {string} id
 * @param {Draft} draft
 * @param {{queue?: boolean, lastAnswer?: string}} [options]
 */
export async function submit(id, draft, { queue = false, lastAnswer = "" } = {}) {
  const line = draft.text.trim();
  const name = firstWord(line);
  const rest = line.slice(name.length).trim();
  if (draft.images.length || !/^(\/[\w:-]+$|!)/.test(name)) return post(id, draft, queue);
  if (TERMINAL_ONLY.includes(name)) {
    throw new Error(`${name} is for the terminal. Here, just close the tab: the session goes on.`);
  }
  switch (name) {
    case "/new":
    case "/clear":
      return go("/");
    case "/sessions":
    case "/resume":
      return go(`/sessions?q=${encodeURIComponent(rest)}`);
    case "/queue":
      if (!rest) throw new Error("usage: /queue TEXT");
      return submit(id, { text: rest, images: [] }, { queue: true });
    case "/copy":
      if (!lastAnswer) throw new Error("there is no answer to copy yet");
      await copy(lastAnswer);
      return toast("Copied the last answer");
    case "/archive":
    case "/restart":
      return api("POST", `sessions/${id}${name}`);
  }
  try {
    awaited.add(name);
    await api("POST", `sessions/${id}/command`, { line, queue, client_id: "web", history: true });
  } catch (error) {
    awaited.delete(name);
    if (!(error instanceof ApiError && error.code === "unknown_command")) throw error;
    // A template, or a path, is a message.
    const { choices } = await api(
      "GET",
      `completions?session=${id}&before=${encodeURIComponent(name)}`,
    );
    const isTemplate = choices.some((/** @type {string[]} */ [text]) => text === name);
    if (!isTemplate && !name.startsWith("!")) throw error;
    post(id, draft, queue);
  }
}
