/** Small helpers for the page. The only HTML that is ever parsed is the gateway's own. */

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement}
 */
export function find(selector, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof HTMLElement)) {
    throw new Error(`The page has no ${selector}`);
  }
  return found;
}

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 * @returns {HTMLElement[]}
 */
export function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((found) => found instanceof HTMLElement);
}

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/**
 * @param {string} html
 * @returns {DocumentFragment}
 */
export function parse(html) {
  const holder = document.createElement("template");
  holder.innerHTML = html;
  for (const time of holder.content.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    if (!Number.isNaN(moment.valueOf())) {
      time.textContent = TIME.format(moment);
    }
  }
  return holder.content;
}

/**
 * A copy of one of the page's templates, with `text` in its slot.
 * @param {string} name
 * @param {string} [text]
 * @returns {DocumentFragment}
 */
export function template(name, text = "") {
  const copy = parse(find(`template#${name}`).innerHTML);
  copy.querySelector("[data-slot]")?.append(text);
  return copy;
}

/** @returns {HTMLDialogElement} */
export function dialog() {
  return /** @type {HTMLDialogElement} */ (find("#dialog"));
}

/**
 * @param {DocumentFragment} content
 * @param {string} [subject] What the dialog is about, for the action that confirms it.
 */
export function ask(content, subject = "") {
  dialog().replaceChildren(content);
  dialog().dataset.subject = subject;
  dialog().showModal();
}

/**
 * Has a screen reader say it.
 * @param {string} text
 */
export function announce(text) {
  find("#announcer").textContent = text;
}

/**
 * The place for a problem that is nearest to `element`.
 * @param {Element} element
 * @returns {Element | null}
 */
export function problemSlot(element) {
  /** @type {Element | null} */
  let around = element.isConnected ? element : null;
  while (around !== null) {
    const slot = around.querySelector(":scope > [data-problem]");
    if (slot !== null) {
      return slot;
    }
    around = around.parentElement;
  }
  return document.querySelector("main > [data-problem]");
}

/** @returns {string} */
export function randomName() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/**
 * @param {HTMLElement} element
 * @param {string} name Of a `data-` attribute that it or something round it has.
 * @returns {string | undefined}
 */
export function nearest(element, name) {
  return element.closest(`[data-${name}]`)?.getAttribute(`data-${name}`) ?? undefined;
}
