/** Requests to the server. Every address is relative, so the page works under any base path. */

import { keep, recall } from "./stored.js";

export class ApiError extends Error {
  /**
   * @param {number} status 0 if the server can't be reached
   * @param {string} code
   * @param {string} detail
   */
  constructor(status, code, detail) {
    super(detail);
    this.status = status;
    this.code = code;
  }
}

export const token = () => recall("token", "");

/**
 * @param {string} method
 * @param {string} path after `api/`
 * @param {object} [body]
 */
export async function request(method, path, body) {
  const headers = new Headers(token() ? { authorization: `Bearer ${token()}` } : {});
  const content = body instanceof Blob ? body : body && JSON.stringify(body);
  const unreachable = "Can't reach chi web. Is it still running?";
  const response = await fetch(`api/${path}`, { method, headers, body: content }).catch(() => {
    throw new ApiError(0, "unreachable", unreachable);
  });
  if (response.ok) return response;
  // A reply that isn't JSON comes from a proxy.
  const { error = "unreachable", detail = unreachable } = await response.json().catch(() => ({}));
  if (response.status === 401 && path !== "login") dispatchEvent(new Event("signedout"));
  throw new ApiError(response.status, error, detail);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<any>}
 */
export const api = async (method, path, body) => (await request(method, path, body)).json();

/** @param {Record<string, string | number | null | undefined>} values */
export function query(values) {
  const given = Object.entries(values).filter(([, value]) => (value ?? "") !== "");
  return `?${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}`;
}

/** @param {string} code a link's, or the token itself */
export async function signIn(code) {
  keep("token", (await api("POST", "login", { code })).token);
}

/**
 * Run a session command whose output belongs in no transcript.
 * @param {string} id
 * @param {string} line
 * @returns {Promise<string>}
 */
export async function ask(id, line) {
  return (await api("POST", `sessions/${id}/run`, { line, wait: true })).output;
}

/**
 * @param {string} id
 * @param {string} line
 */
export const command = (id, line) => api("POST", `sessions/${id}/run`, { line });
