/** Follows a session over a WebSocket, or by polling where none gets through. */

import { address, Problem, pageToken, place, request } from "./api.js";
import { parse } from "./dom.js";

/**
 * @typedef {{ epoch: string, revision: number, next: number }} Cursor
 * @typedef {{ status: string, words: string, name: string | null, html: string }} Standing
 *
 * @typedef {object} Update
 * @property {Cursor} cursor
 * @property {boolean} must_reload
 * @property {string} entries
 * @property {Standing | null} standing
 * @property {string | null} draft
 * @property {boolean} has_project_changed
 * @property {string | null} ended
 *
 * @typedef {object} Viewer
 * @property {(signal: AbortSignal) => Promise<number>} reload Shows the transcript, and returns its end.
 * @property {(update: Update) => void} show
 * @property {(notice: DocumentFragment | null) => void} trouble
 */

const GREETING_MS = 4000;
/** The gateway says something every twenty seconds. */
const SILENCE_MS = 50000;
const RETRY_MS = 2000;

export class Live {
  /** @type {Cursor | null} Null while the transcript has to be read. */
  #cursor = null;
  #stop = new AbortController();
  #isTroubled = false;
  #hasEnded = false;
  #wake = () => {};
  #viewer;

  /** @param {Viewer} viewer */
  constructor(viewer) {
    this.#viewer = viewer;
    void this.#run();
  }

  close() {
    this.#stop.abort();
  }

  /** Tries again at once, for when a command may have started the service. */
  wake() {
    this.#wake();
  }

  async #run() {
    let usesSocket = true;
    while (!this.#stop.signal.aborted) {
      this.#hasEnded = false;
      try {
        this.#cursor ??= {
          epoch: "",
          revision: 0,
          next: await this.#viewer.reload(this.#stop.signal),
        };
        if (usesSocket) {
          usesSocket = await this.#listen(this.#cursor);
        } else {
          const signal = AbortSignal.any([this.#stop.signal, AbortSignal.timeout(SILENCE_MS)]);
          this.#take(
            await (await request("GET", "ui/poll", { query: this.#cursor, signal })).json(),
          );
        }
      } catch (error) {
        this.#complain((error instanceof Problem ? error : new Problem(null)).notice());
        usesSocket = true;
      }
      if (this.#hasEnded) {
        await new Promise((resolve) => {
          this.#wake = () => resolve(null);
          setTimeout(resolve, RETRY_MS);
        });
      }
    }
  }

  /**
   * @param {Cursor} cursor
   * @returns {Promise<boolean>} Whether the socket brought anything beyond its greeting.
   */
  async #listen(cursor) {
    const token = await pageToken();
    const socket = new WebSocket(address("ui/socket").href.replace("http", "ws"));
    return new Promise((resolve) => {
      let messages = 0;
      const end = () => {
        clearTimeout(timer);
        this.#stop.signal.removeEventListener("abort", end);
        socket.onmessage = socket.onclose = null;
        socket.close();
        resolve(messages > 1);
      };
      let timer = setTimeout(end, GREETING_MS);
      this.#stop.signal.addEventListener("abort", end);
      socket.onclose = end;
      socket.onopen = () => socket.send(JSON.stringify({ token, ...place, cursor }));
      socket.onmessage = (event) => {
        clearTimeout(timer);
        timer = setTimeout(end, SILENCE_MS);
        messages += 1;
        if (messages > 1) {
          this.#take(JSON.parse(event.data));
        }
      };
    });
  }

  /** @param {Update} update */
  #take(update) {
    if (this.#stop.signal.aborted) {
      return;
    }
    this.#cursor = update.must_reload ? null : update.cursor;
    this.#viewer.show(update);
    if (update.ended !== null) {
      this.#complain(parse(update.ended));
    } else if (this.#isTroubled) {
      this.#isTroubled = false;
      this.#viewer.trouble(null);
    }
  }

  /**
   * The first fault says the most, so it stays until the session is back.
   * @param {DocumentFragment} notice
   */
  #complain(notice) {
    this.#hasEnded = true;
    if (!this.#isTroubled && !this.#stop.signal.aborted) {
      this.#isTroubled = true;
      this.#viewer.trouble(notice);
    }
  }
}
