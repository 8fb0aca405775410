/** Numbers, times and paths for people. */

/**
 * @param {number} count
 * @param {string} noun
 */
export const plural = (count, noun, many = `${noun}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : many}`;

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 10) return `${Math.max(seconds, 0.1).toFixed(1)}s`;
  const whole = Math.round(seconds);
  if (whole < 60) return `${whole}s`;
  const minutes = Math.floor(whole / 60);
  return minutes < 60
    ? `${minutes}m ${whole % 60}s`
    : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** @param {string} stamp */
export function age(stamp) {
  const minutes = (Date.now() - Date.parse(stamp)) / 60_000;
  if (!(minutes >= 1)) return "now";
  if (minutes < 60) return `${Math.floor(minutes)}m`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / 1440)}d`;
}

/** @param {string} path */
export const baseName = (path) => path.split("/").findLast(Boolean) ?? path;

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {{title: string}} session */
export const titleOf = (session) => session.title || "New session";

/** @param {unknown} error */
export const explain = (error) => sentence(error instanceof Error ? error.message : String(error));
