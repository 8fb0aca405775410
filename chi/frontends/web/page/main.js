/** The page: a sidebar, the screen that the route names, and one socket. */

import { complain } from "./base/controls.js";
import { fill, h, isPhone } from "./base/dom.js";
import { route } from "./base/place.js";
import { ignoreRepeatedPresses } from "./base/presses.js";
import { Socket } from "./base/socket.js";
import { ChatView } from "./chat/chat_view.js";
import { removeUnusedImages } from "./composing/attachments.js";
import { flush } from "./composing/outbox.js";
import { enter, redeemLink } from "./entry.js";
import { bindKeys } from "./keys.js";
import { notice } from "./sessions/attention.js";
import { ListView } from "./sessions/list_view.js";
import { Sidebar } from "./sessions/sidebar.js";
import { StartView } from "./sessions/start_view.js";

class App {
  /** @type {View | undefined} */
  view;
  sidebar = new Sidebar();
  main = h("main");
  offline = h(
    "p.offline",
    { role: "status", hidden: true },
    "Reconnecting… Nothing you write is lost.",
  );
  socket = new Socket(
    (frame) => this.receive(frame),
    (connected) => this.setConnected(connected),
  );

  get chat() {
    return this.view instanceof ChatView ? this.view : undefined;
  }

  start() {
    fill(document.body, this.sidebar.element, this.sidebar.scrim, this.main, this.offline);
    addEventListener("hashchange", () => redeemLink().then(() => this.show()));
    addEventListener("scopechange", () => this.refresh());
    bindKeys({
      sidebar: () => this.sidebar.toggle(),
      panel: () => this.chat?.panel.toggle(),
      escape: (event) => this.escape(event),
    });
    this.show();
    removeUnusedImages();
  }

  show() {
    const { path } = route();
    const [, id = null] = path.match(/^\/s\/([\w-]+)$/) ?? [];
    const { opener } = this.sidebar;
    this.view?.close?.();
    if (id) this.view = new ChatView(id, opener);
    else this.view = path === "/sessions" ? new ListView(opener) : new StartView(opener);
    fill(this.main, this.view.element);
    this.view.focus();
    this.sidebar.draw();
    this.socket.follow(id);
  }

  refresh() {
    this.sidebar.refresh();
    this.view?.refresh?.();
  }

  /** @param {Frame} frame */
  receive(frame) {
    if (frame.type === "list") {
      frame.changed.forEach(notice);
      this.refresh();
    } else if (frame.type !== "ping" && frame.session_id === this.chat?.id) {
      this.chat.receive(frame);
    }
  }

  /** @param {boolean} connected */
  setConnected(connected) {
    this.offline.hidden = connected;
    this.chat?.setConnected(connected);
    if (!connected) return;
    flush();
    this.refresh();
  }

  /** @param {KeyboardEvent} event */
  escape({ target }) {
    const { chat, sidebar } = this;
    if (isPhone() && !sidebar.element.hidden) sidebar.toggle();
    else if (target instanceof Element && target.closest(".panel")) chat?.panel.open("");
    else chat?.cancel().catch(complain);
  }
}

ignoreRepeatedPresses();
if (await enter()) {
  const [, clip] = route().path.match(/^\/desktop\/(\w+)$/) ?? [];
  if (clip) new (await import("./desktop/panel.js")).DesktopPanel().start(clip);
  else new App().start();
}
