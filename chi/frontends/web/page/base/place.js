/** Where the page is: its route, and the project that it lists. */

import { api } from "./api.js";

/** @type {Info} */
export let info;

export async function loadInfo() {
  info = await api("GET", "info");
}

const parameter = (/** @type {string} */ name) => new URLSearchParams(location.search).get(name);

/** The folder whose project is listed; null for all. */
export const scope = () => (parameter("all") ? null : parameter("dir"));
/** Where a new session starts. */
export const folder = () => parameter("dir") ?? info.cwd;
export const viewStyle = () => parameter("view") ?? info.view;

/** @param {Record<string, string | null>} values */
export function setParameters(values) {
  const address = new URL(location.href);
  for (const [name, value] of Object.entries(values)) {
    if (value === null) address.searchParams.delete(name);
    else address.searchParams.set(name, value);
  }
  history.replaceState(null, "", address);
  dispatchEvent(new Event("scopechange"));
}

/** @param {string} path */
export const abbreviate = (path) =>
  `${path}/`.startsWith(`${info.home}/`) ? `~${path.slice(info.home.length)}` : path;

export function route() {
  const [path, rest] = location.hash.slice(1).split("?");
  return { path: path || "/", parameters: new URLSearchParams(rest) };
}

/** @param {string} path */
export function go(path) {
  location.hash = path;
}
