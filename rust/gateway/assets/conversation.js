/** The conversation panel: it shows what the gateway sends, and decides nothing. */

import { Problem, piece, place } from "./api.js";
import { all, announce, find, parse } from "./dom.js";

/** So that a click meant for one set cannot land on the next. */
const ALLOW_DELAY_MS = 600;
const NEAR_END_PX = 40;
const NO_SUCH_DATA = "HW-DATA-004";

export class Conversation {
  #section = find("#conversation");
  #scroller = find("#scroller");
  #entries = find("#entries");
  #message = /** @type {HTMLTextAreaElement} */ (find("#message"));
  #standing = "";
  /** The reader is at the end, so the view keeps up with it. */
  #isFollowing = true;

  constructor() {
    let top = 0;
    this.#scroller.addEventListener("scroll", () => {
      const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
      const isAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_END_PX;
      this.#isFollowing = isAtEnd || (this.#isFollowing && scrollTop >= top);
      top = scrollTop;
    });
    const observer = new ResizeObserver(() => this.#keepUp());
    observer.observe(this.#scroller);
    observer.observe(find(".column", this.#scroller));
    this.#message.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
        event.preventDefault();
        this.#message.form?.requestSubmit();
      }
    });
    this.#showName(null);
  }

  /**
   * @param {AbortSignal} signal
   * @returns {Promise<number>}
   */
  async reload(signal) {
    const page = await piece("history");
    signal.throwIfAborted();
    const next = Number(find("[data-next]", page).dataset.next);
    this.#entries.replaceChildren(page);
    this.#showPlots();
    this.follow();
    return next;
  }

  /** @param {HTMLElement} button */
  async showEarlier(button) {
    const page = await piece("history", { before: button.dataset.before });
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    button.closest(".earlier")?.replaceWith(page);
    this.#isFollowing = false;
    this.#scroller.scrollTop = this.#scroller.scrollHeight - fromEnd;
    this.#scroller.focus();
    this.#showPlots();
  }

  /** @param {import("./live.js").Update} update */
  show({ entries, draft, standing, ended }) {
    if (entries !== "") {
      const added = parse(entries);
      if (added.querySelector(".undone") !== null) {
        for (const figure of all("[data-plot]", this.#entries)) {
          delete figure.dataset.shown;
        }
      }
      this.#entries.append(added);
      this.#showPlots();
    }
    if (draft !== null) {
      find("#draft").replaceChildren(parse(draft));
    }
    if (standing !== null) {
      this.#showName(standing.name);
      this.#showStanding(standing);
    }
    if (ended !== null && this.#section.dataset.status === "running") {
      find("#draft").replaceChildren();
      this.#showStanding({ status: "", words: "", name: null, html: "" });
    }
  }

  get unsent() {
    return this.#message.value;
  }

  set unsent(text) {
    this.#message.value = text;
  }

  follow() {
    this.#isFollowing = true;
    this.#keepUp();
  }

  /** A review is shown from its start, so that its buttons are reached by reading it. */
  #keepUp() {
    if (!this.#isFollowing) {
      return;
    }
    const review = this.#section.querySelector(".review");
    const isTall = review !== null && review.clientHeight > this.#scroller.clientHeight;
    if (isTall) {
      const gap = review.getBoundingClientRect().top - this.#scroller.getBoundingClientRect().top;
      this.#scroller.scrollTop += gap - 8;
      this.#isFollowing = false;
    } else {
      this.#scroller.scrollTop = this.#scroller.scrollHeight;
    }
  }

  /** @param {string | null} name */
  #showName(name) {
    find("#session-name").textContent = name ?? place.session;
  }

  /** @param {import("./live.js").Standing} standing */
  #showStanding({ status, words, html }) {
    // Showing it anew would lose a reason that is being typed.
    if (status + html === this.#standing) {
      return;
    }
    this.#standing = status + html;
    const { activeElement } = document;
    const hadFocus = activeElement === document.body || this.#section.contains(activeElement);
    const hadReview = this.#section.dataset.status === "waiting-for-review";
    // A card hides the message box, so what is being typed moves into the card, and back if it is not sent.
    const isTyping =
      activeElement === this.#message && this.unsent !== "" && !this.#message.form?.ariaBusy;
    this.unsent ||= this.#reason()?.value ?? "";
    find("#standing").replaceChildren(parse(html));
    void this.showOutputs();
    const reason = isTyping ? this.#reason() : null;
    if (reason !== null) {
      [reason.value, this.unsent] = [this.unsent.replaceAll("\n", " "), ""];
    }
    find("#workspace").dataset.status = this.#section.dataset.status = status;
    const isRunning = status === "running";
    this.#message.placeholder = isRunning ? "Guide the agent while it works" : "Ask in plain words";
    find("#send").textContent = isRunning ? "Send guidance" : "Send";
    announce(words);

    const allow = this.#section.querySelector("button[data-action=allow]");
    setTimeout(() => allow?.removeAttribute("disabled"), ALLOW_DELAY_MS);
    if (allow !== null || hadReview) {
      this.follow();
    }
    // A page in a background panel must not take the keyboard from a notebook.
    if (hadFocus && document.hasFocus()) {
      (allow === null ? this.#message : (reason ?? find("#review-title"))).focus({
        preventScroll: true,
      });
    }
  }

  /** Fills the place of a run that waits for the researcher. One that was discarded leaves it empty. */
  async showOutputs() {
    for (const slot of all("#outputs", this.#section)) {
      const query = { action: slot.dataset.proposed, card: true };
      const isGone = (/** @type {unknown} */ error) =>
        error instanceof Problem && error.code !== NO_SUCH_DATA ? error.notice() : "";
      slot.replaceChildren(await piece("data/release", query, true).catch(isGone));
    }
  }

  /** @returns {HTMLInputElement | null} */
  #reason() {
    return this.#section.querySelector("form:not([data-sent]) [name=reason]");
  }

  /** A file holds only its latest picture, so that is shown once, where it was last made. */
  #showPlots() {
    const seen = new Set();
    for (const figure of all("[data-plot]", this.#entries).reverse()) {
      const { plot: path, shown } = figure.dataset;
      if (seen.has(path)) {
        figure.remove();
      } else if (shown === undefined) {
        figure.dataset.shown = "";
        piece("plot", { path }, true).then(
          (picture) => figure.replaceChildren(picture),
          () => delete figure.dataset.shown,
        );
      }
      seen.add(path);
    }
  }
}
