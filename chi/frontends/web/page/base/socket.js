/** The tab's one socket. It reconnects by itself, and then gets a fresh snapshot. */

import { api, token } from "./api.js";

// The server pings every 15 s, and answers `follow` at once.
const SILENCE_MS = 40_000;
const ANSWER_MS = 8_000;

export class Socket {
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {string | null} */
  #followed = null;
  #timer = 0;
  #failures = 0;

  /**
   * @param {(frame: Frame) => void} receive
   * @param {(connected: boolean) => void} changed
   */
  constructor(receive, changed) {
    this.receive = receive;
    this.changed = changed;
    const revive = () => {
      if (document.hidden) return;
      if (this.#socket?.readyState === WebSocket.OPEN) this.follow(this.#followed);
      else this.#connect();
    };
    document.addEventListener("visibilitychange", revive);
    addEventListener("online", revive);
    this.#connect();
  }

  /** @param {string | null} id */
  follow(id) {
    this.#followed = id;
    if (this.#socket?.readyState !== WebSocket.OPEN) return;
    this.#socket.send(JSON.stringify({ follow: id }));
    this.#connectIn(ANSWER_MS);
  }

  /** @param {number} milliseconds */
  #connectIn(milliseconds) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#connect(), milliseconds);
  }

  #connect() {
    this.#socket?.close();
    const address = new URL("api/socket", location.href).href.replace(/^http/, "ws");
    const socket = new WebSocket(address, token() ? ["chi", `token.${token()}`] : ["chi"]);
    this.#socket = socket;
    this.#connectIn(ANSWER_MS);
    socket.onopen = () => {
      this.#failures = 0;
      this.follow(this.#followed);
      this.changed(true);
    };
    socket.onmessage = ({ data }) => {
      if (socket !== this.#socket) return;
      this.#connectIn(SILENCE_MS);
      this.receive(JSON.parse(data));
    };
    socket.onclose = () => {
      if (socket !== this.#socket) return;
      this.changed(false);
      // A refused socket gives no reason, so make a request to learn it.
      api("GET", "info").catch(() => {});
      this.#connectIn(Math.min(200 * 2 ** this.#failures++, 4000));
    };
  }
}
