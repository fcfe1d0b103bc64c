/** What fills the page: a step of the set-up, or a project with its panels. */

import { moveTo, Problem, piece, place } from "./api.js";
import { Conversation } from "./conversation.js";
import { all, find, template } from "./dom.js";
import { tellLab } from "./lab.js";
import { Live } from "./live.js";

/** These show the session's progress, and hold nothing that someone is typing or reading through. */
const LIVE_PANELS = ["changes", "jobs", "sessions"];

export class Workspace {
  conversation = new Conversation();
  #panel = find("#panel");
  /** @type {{ name: string, query?: import("./api.js").Query }} */
  #shown = { name: "conversation" };
  #status = "";
  #isHeaderStale = false;
  #askings = 0;
  live = new Live({
    reload: async (signal) => {
      const next = await this.conversation.reload(signal);
      this.#isHeaderStale = this.#status !== "";
      return next;
    },
    show: (update) => this.#take(update),
    trouble: (notice) => find("#trouble").replaceChildren(notice ?? ""),
  });

  /**
   * @param {string} name
   * @param {import("./api.js").Query} [query]
   * @param {boolean} [isPassive]
   */
  async show(name, query, isPassive) {
    const wanted = { name, query };
    this.#shown = wanted;
    const isPanel = name !== "conversation";
    const content = isPanel ? await piece(name, query, isPassive).catch(notice) : "";
    if (this.#shown !== wanted) {
      return;
    }
    // Putting the same content in again would take the focus from its buttons.
    const isSame =
      content !== "" && content.firstElementChild?.isEqualNode(this.#panel.firstElementChild);
    if (isPassive && isSame) {
      return;
    }
    const hadFocus = find("main").contains(document.activeElement);
    this.#panel.replaceChildren(content);
    this.#panel.hidden = !isPanel;
    find("#conversation").hidden = isPanel;
    for (const tab of all("#tabs button")) {
      tab.ariaCurrent = tab.dataset.panel === name.split("/")[0] ? "page" : null;
    }
    this.#panel.ariaLabel = find("#tabs [aria-current]").textContent;
    this.#panel.scrollTop = 0;
    for (const log of all("#job-log")) {
      log.scrollTop = log.scrollHeight;
    }
    if (hadFocus) {
      (isPanel ? this.#panel : find("#scroller")).focus();
    }
  }

  /**
   * Shows a step that cannot be asked for again, until the panel is next refreshed.
   * @param {DocumentFragment} content
   */
  hold(content) {
    this.#panel.replaceChildren(content);
    this.#panel.scrollTop = 0;
    this.#panel.focus();
  }

  /** @param {boolean} [isPassive] */
  async refresh(isPassive) {
    const top = this.#panel.scrollTop;
    await this.show(this.#shown.name, this.#shown.query, isPassive);
    this.#panel.scrollTop = top;
  }

  /** After a failure, the next update tries again. */
  async #refreshHeader() {
    const header = find("#header");
    this.#isHeaderStale = false;
    try {
      header.replaceChildren(await piece("header", {}, true));
    } catch {
      this.#isHeaderStale = true;
    }
  }

  /** Held files are asked about while the agent rests. After a failure they just stay held. */
  async #askAboutHeld() {
    const [slot, turn] = [find("#held"), ++this.#askings];
    const question =
      this.#status === "running" ? "" : await piece("held", {}, true).catch(() => "");
    const shown = typeof question === "string" ? null : question.firstElementChild;
    if (turn === this.#askings && !shown?.isEqualNode(slot.firstElementChild)) {
      slot.replaceChildren(shown ?? "");
    }
  }

  /** @param {import("./live.js").Update} update */
  #take(update) {
    this.conversation.show(update);
    const before = this.#status;
    this.#status = update.standing?.status ?? before;
    const hasMoved = before !== "" && before !== this.#status;
    // A command from the terminal can bring a key with it.
    this.#isHeaderStale ||= update.has_project_changed || (hasMoved && this.#status === "running");
    if (this.#isHeaderStale && !update.must_reload && update.ended === null) {
      void this.#refreshHeader();
    }
    if ((before !== this.#status || update.has_project_changed) && update.ended === null) {
      void this.#askAboutHeld();
    }
    const hasNews = hasMoved || (update.entries !== "" && this.#status !== "running");
    if (hasNews && update.ended === null && LIVE_PANELS.includes(this.#shown.name)) {
      void this.refresh(true);
    }
  }
}

/** @type {Workspace | null} */
export let workspace = null;

/**
 * @param {unknown} error
 * @returns {DocumentFragment}
 */
export function notice(error) {
  if (error instanceof Problem) {
    return error.notice();
  }
  throw error;
}

/**
 * @param {"start" | "folders"} screen
 * @param {{ project?: string, session?: string }} [change]
 */
export async function open(screen, change = {}) {
  const content = await piece(screen, change);
  const { project = "" } = find("[data-project]", content).dataset;
  const unsent = change.project === undefined ? workspace?.conversation.unsent : "";
  workspace?.live.close();
  moveTo({ ...change, project });
  find("#app").replaceChildren(content);
  workspace = document.querySelector("#workspace") === null ? null : new Workspace();
  if (workspace !== null) {
    workspace.conversation.unsent = unsent ?? "";
  }
  if (screen === "start") {
    tellLab({ heartwood: "project", path: project, session: place.session });
  }
  if (document.hasFocus()) {
    const first = workspace === null ? find("main") : find("#message");
    first.focus({ preventScroll: true });
  }
}

export async function begin() {
  moveTo({});
  try {
    await open("start");
  } catch (error) {
    if (workspace !== null && error instanceof Problem && error.html === null) {
      throw error;
    }
    workspace?.live.close();
    workspace = null;
    find("#app").replaceChildren(template("unopened"));
    find("[data-problem]").append(notice(error));
  }
}
