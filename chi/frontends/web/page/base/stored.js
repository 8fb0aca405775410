/** JSON in localStorage, which is scoped to the port. If it is full or off, memory stands in. */

const PREFIX = `chi:${location.pathname}:`;
/** @type {Map<string, string>} */
const unsaved = new Map();

/**
 * @template Value
 * @param {string} key
 * @param {Value} fallback
 * @returns {Value}
 */
export function recall(key, fallback) {
  try {
    return JSON.parse(unsaved.get(key) ?? localStorage.getItem(PREFIX + key) ?? "") ?? fallback;
  } catch {
    return fallback;
  }
}

/**
 * Stores a value. null removes it.
 * @param {string} key
 * @param {unknown} value
 */
export function keep(key, value) {
  unsaved.delete(key);
  try {
    if (value === null) localStorage.removeItem(PREFIX + key);
    else localStorage.setItem(PREFIX + key, JSON.stringify(value));
  } catch {
    if (value !== null) unsaved.set(key, JSON.stringify(value));
  }
}

/** A key starts with the time in milliseconds, so keys sort by age. */
export const uniqueKey = () =>
  `${Date.now()}-${crypto.getRandomValues(new Uint32Array(2)).join("-")}`;

/** @param {string} start */
export function keysFrom(start) {
  const keys = [...unsaved.keys()];
  try {
    const ours = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
    keys.push(...ours.map((key) => key.slice(PREFIX.length)));
  } catch {
    // Storage is off.
  }
  return keys.filter((key) => key.startsWith(start)).sort();
}

// Warn before leaving if some values are only in memory.
addEventListener("beforeunload", (event) => {
  if ([...unsaved.keys()].some((key) => /^(draft|outbox):/.test(key))) event.preventDefault();
});
