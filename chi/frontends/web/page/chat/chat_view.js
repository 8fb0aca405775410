/** One session's screen. */

import { api, query } from "../base/api.js";
import { complain, emptyState, iconButton, toast } from "../base/controls.js";
import { fill, h, refill } from "../base/dom.js";
import { abbreviate, go, route, viewStyle } from "../base/place.js";
import { baseName, sentence, titleOf } from "../base/words.js";
import { Composer } from "../composing/composer.js";
import { correct, handBack, moveDraft } from "../composing/drafts.js";
import { outbox, ownKeys, post } from "../composing/outbox.js";
import { showLines } from "../panels/lines.js";
import { Panel } from "../panels/panel.js";
import { sessionMenu } from "../sessions/actions.js";
import { alertOf, setTitle } from "../sessions/attention.js";
import { annotator } from "./annotating.js";
import { InfoBar } from "./info_bar.js";
import { questionBox, rescueWords } from "./question.js";
import { drawPlan, Stage } from "./stage.js";
import { Transcript } from "./transcript.js";
import { waitingRows } from "./waiting.js";

export class ChatView {
  /** @type {SessionState | undefined} */
  #state;
  #connected = true;
  #askedId = "";
  #waitingKey = "";
  #closing = new AbortController();
  #title = h("h1.label");
  #where = h("span.where");
  #question = h("div");
  #plan = h("details.aside.plan", { hidden: true });
  #held = h("p.notice.held", { hidden: true });
  #spoken = h("div.unseen", { "aria-live": "polite" });
  #stage = new Stage(viewStyle() !== "turn");

  /**
   * @param {string} id
   * @param {HTMLElement} opener the button that shows the sidebar
   */
  constructor(id, opener) {
    this.id = id;
    this.panel = new Panel(
      id,
      () => this.#state,
      () => this.#loadSourcesAndTasks(),
    );
    this.bar = new InfoBar(id, (tab) => this.panel.open(tab));
    const setting = {
      id,
      cite: showLines.bind(null, id),
      review: () => this.panel.open("changes"),
    };
    this.transcript = new Transcript(setting, viewStyle() === "turn");
    this.composer = new Composer({
      name: id,
      placeholder: "Message chi…",
      place: () => ({ session: id }),
      send: (draft, queue) => this.#send(draft, queue),
      cancel: () => this.cancel(),
      tools: this.bar.tools,
    });
    const { signal } = this.#closing;
    outbox.addEventListener("change", () => this.#draw(), { signal });
    // Memories and files also change in terminals and editors.
    addEventListener("focus", () => this.panel.refresh("changes", "memories", "tasks"), { signal });
    const more = iconButton("more", "Session actions", (event) => {
      if (this.#state) sessionMenu(event, this.#state.session);
    });
    const details = iconButton("panel", "Changes, context, memories, tasks and tree", () =>
      this.panel.toggle(),
    );
    const parts = [this.#plan, this.#stage.element, this.#question, this.#held];
    this.body = h(
      "div.chat-body",
      {},
      this.transcript.element,
      h("div.dock.column", {}, parts, this.composer.element, this.bar.element),
      annotator(this.transcript.element, (text) => this.composer.append(text), signal),
    );
    const top = h("header.top", {}, opener, this.#title, this.#where, h("span.gap"), more, details);
    this.chat = h("div.screen", {}, top, this.body, this.#spoken);
    this.element = h("div.split", {}, this.chat, this.panel.element);
  }

  focus() {
    this.composer.focus();
  }

  close() {
    this.#closing.abort();
    this.composer.close();
    this.transcript.close();
  }

  refresh() {
    this.panel.refresh("tree");
  }

  /** Stops the turn or command, and puts the messages that waited for it back in the draft. */
  async cancel() {
    if (!this.#state?.doing) return;
    /** @type {{withdrawn: Queued[]}} */
    const { withdrawn } = await api("POST", `sessions/${this.id}/cancel`, { take_back: true });
    for (const { typed, images } of withdrawn.toReversed()) {
      handBack(this.id, { text: typed, images });
    }
  }

  /** @param {boolean} connected */
  setConnected(connected) {
    this.#connected = connected;
    this.#draw();
  }

  /** @param {SessionFrame} frame */
  receive(frame) {
    switch (frame.type) {
      case "problem":
        return this.#showProblem(frame.gone, frame.detail);
      case "snapshot": {
        const isFirst = !this.#state;
        this.#state = frame.state;
        this.chat.querySelector(":scope > .empty")?.replaceWith(this.body);
        this.transcript.reset(frame, frame.state.running);
        if (isFirst) {
          // Asked for only now, so that these don't hold up the conversation.
          this.#loadSourcesAndTasks();
          this.panel.restore();
          this.#revealSearchHit().catch(complain);
        } else {
          this.panel.refresh("changes");
        }
        break;
      }
      case "state":
        if (this.#state) Object.assign(this.#state, frame.state);
        break;
      case "changes":
        for (const change of frame.changes) {
          this.transcript.apply(change);
          if (change.type === "put") this.#onItem(change.item);
        }
        if (this.#state && frame.changes.every((change) => change.type === "grew")) {
          return this.#stage.draw(this.#state, this.transcript.items);
        }
        break;
      case "event":
        this.#react(frame.event);
    }
    this.#draw();
  }

  /**
   * @param {Draft} draft
   * @param {boolean} queue
   */
  #send(draft, queue) {
    this.transcript.toEnd();
    post(this.id, draft, queue);
  }

  async #revealSearchHit() {
    const q = route().parameters.get("find");
    if (!q) return;
    const { item } = await api("GET", `sessions/${this.id}/find${query({ q })}`);
    if (item) await this.transcript.reveal(item);
  }

  /** @param {Item} item */
  #onItem(item) {
    if (item.type === "question" && item.state !== "open") rescueWords(this.id, item);
    if (item.type === "command" && item.failed && this.panel.coversChat) complain(item.text);
    if (item.type === "call" && item.status !== "running") {
      if (item.name.startsWith("memory_")) this.panel.refresh("memories");
      if (item.name.startsWith("task_")) this.#loadSourcesAndTasks();
    }
    if (item.type === "answer" && !item.streaming)
      this.#spoken.textContent = item.text.slice(0, 1000);
    if (item.type === "card") alertOf(`${this.id}:${item.id}`, this.id, "A card is waiting");
  }

  /** @param {WorkerEvent} event */
  #react(event) {
    if (event.type === "worker_left") {
      if (/gone|error/.test(event.reason))
        toast("The worker died. Nothing that it had accepted is lost.");
      return;
    }
    if (event.type === "turn_ended") {
      const failed = event.returned.length ? this.#state?.returned.at(-1) : undefined;
      if (failed && ownKeys.has(failed.enqueued_id)) correct(this.id, failed);
    } else if (ownKeys.has(event.command_id)) {
      if (event.draft) handBack(this.id, { text: event.draft, images: [] });
      if (event.switch_to) go(`/s/${event.switch_to}`);
    }
    this.panel.refresh("changes", "context", "memories", "tasks");
    this.#loadSourcesAndTasks();
  }

  async #loadSourcesAndTasks() {
    const load = (/** @type {string} */ part) =>
      api("GET", `sessions/${this.id}/${part}`).catch(() => ({}));
    const [{ sources = [] }, { tasks = [] }] = await Promise.all([load("context"), load("tasks")]);
    Object.assign(this.bar, { sources, tasks });
    this.#draw();
  }

  /**
   * @param {boolean} gone
   * @param {string} detail
   */
  #showProblem(gone, detail) {
    if (gone) moveDraft(this.id, "new");
    const title = gone ? "This session is gone" : "This session can't be opened";
    const way = h("a.plain", { href: "#/sessions" }, "See all sessions");
    this.chat.children[1].replaceWith(emptyState("warning", title, sentence(detail), way));
  }

  #draw() {
    const state = this.#state;
    if (!state?.session || this.#closing.signal.aborted) return;
    const { session } = state;
    const items = this.transcript.items;
    const title = state.status.title || titleOf(session);
    if (this.#title.textContent !== title) fill(this.#title, title);
    setTitle(title);
    fill(this.#where, baseName(session.working_directory), session.archived && " · archived");
    this.#where.title = abbreviate(session.working_directory);
    this.#held.hidden = session.owner !== "tui";
    this.composer.element.hidden = !this.#held.hidden;
    fill(this.#held, "A terminal holds this session, so it is read-only here.");
    this.composer.setRunning(state.running, Boolean(state.doing));
    this.bar.draw(state);
    this.#stage.draw(state, items);
    const plan = items.find((item) => item.type === "plan");
    if (this.#plan.dataset.drawn !== JSON.stringify(plan ?? null)) drawPlan(this.#plan, plan);
    this.#plan.dataset.drawn = JSON.stringify(plan ?? null);
    this.#drawTail(state, items);
    this.#drawQuestion(items.findLast((item) => item.type === "question"));
  }

  /**
   * @param {SessionState} state
   * @param {Item[]} items
   */
  #drawTail(state, items) {
    const tail = h("div", {}, waitingRows(this.id, state, items, this.#connected));
    const { recap, working_directory } = state.session;
    const isTold = items.some((item) => item.type === "notice" && item.kind === "recap");
    if (recap && !state.live && !isTold)
      tail.append(h("p.notice.recap", {}, h("b", {}, "Recap "), recap));
    if (!items.length && !tail.childElementCount && !state.doing) {
      const advice = `chi can read, edit and run things in ${abbreviate(working_directory)}.`;
      tail.append(emptyState("terminal", "Nothing has been said yet", advice));
    }
    const key =
      tail.textContent +
      state.queued.map((one) => one.enqueued_id).join() +
      state.returned.at(-1)?.enqueued_id;
    if (key !== this.#waitingKey) refill(this.transcript.tail, [...tail.children]);
    this.#waitingKey = key;
  }

  /** @param {QuestionItem | undefined} item */
  #drawQuestion(item) {
    const asked = item?.state === "open" ? item.question : undefined;
    if ((asked?.id ?? "") === this.#askedId) return;
    const hadFocus = this.#question.contains(document.activeElement);
    const box = asked && questionBox(this.id, asked);
    this.#askedId = asked?.id ?? "";
    fill(this.#question, box);
    if (asked && this.panel.coversChat) toast("A question waits behind this panel", { seconds: 8 });
    if (asked) this.#spoken.textContent = asked.header ?? asked.question;
    // A question never takes the focus, so that keys meant for a field can't answer it.
    if (hadFocus) this.focus();
  }
}
