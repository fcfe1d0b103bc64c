/** What fills the page: a step of the set-up, or a project with its panels. */

import { moveTo, Problem, piece } from "./api.js";
import { Conversation } from "./conversation.js";
import { all, find, template } from "./dom.js";
import { tellLab } from "./lab.js";
import { Live } from "./live.js";

/** These show the session's progress, and hold nothing that someone is typing or reading through. */
const LIVE_PANELS = ["changes", "sessions"];

export class Workspace {
  conversation = new Conversation();
  #panel = find("#panel");
  /** @type {{ name: string, query?: import("./api.js").Query }} */
  #shown = { name: "conversation" };
  #status = "";

  live = new Live({
    reload: (signal) => this.conversation.reload(signal),
    show: (update) => this.#take(update),
    trouble: (notice) => find("#trouble").replaceChildren(notice ?? ""),
  });

  /**
   * @param {string} name
   * @param {import("./api.js").Query} [query]
   */
  async show(name, query) {
    const wanted = { name, query };
    this.#shown = wanted;
    const isPanel = name !== "conversation";
    const content = isPanel ? await piece(name, query).catch(notice) : "";
    if (this.#shown !== wanted) {
      return;
    }
    const hadFocus = find("main").contains(document.activeElement);
    this.#panel.replaceChildren(content);
    this.#panel.hidden = !isPanel;
    find("#conversation").hidden = isPanel;
    for (const tab of all("#tabs button")) {
      tab.ariaCurrent = tab.dataset.panel === name ? "page" : null;
    }
    this.#panel.ariaLabel = find("#tabs [aria-current]").textContent;
    this.#panel.scrollTop = 0;
    if (hadFocus) {
      (isPanel ? this.#panel : find("#scroller")).focus();
    }
  }

  async refresh() {
    const top = this.#panel.scrollTop;
    await this.show(this.#shown.name, this.#shown.query);
    this.#panel.scrollTop = top;
  }

  /** @param {import("./live.js").Update} update */
  #take(update) {
    this.conversation.show(update);
    const before = this.#status;
    this.#status = update.standing?.status ?? before;
    const hasMoved = before !== "" && before !== this.#status;
    // A command from the terminal can bring a key with it.
    if (update.has_project_changed || (hasMoved && this.#status === "running")) {
      const header = find("#header");
      piece("header").then((facts) => header.replaceChildren(facts), notice);
    }
    const hasNews = hasMoved || (update.entries !== "" && this.#status !== "running");
    if (hasNews && update.ended === null && LIVE_PANELS.includes(this.#shown.name)) {
      void this.refresh();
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
  workspace?.live.close();
  moveTo({ ...change, project });
  find("#app").replaceChildren(content);
  workspace = document.querySelector("#workspace") === null ? null : new Workspace();
  if (screen === "start") {
    tellLab({ heartwood: "project", path: project });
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
    find("#app").replaceChildren(template("unopened"));
    find("[data-problem]").append(notice(error));
  }
}
