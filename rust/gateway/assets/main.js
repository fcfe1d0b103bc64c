/** Starts the page, and sends each click and form to its action. */

import { actions } from "./actions.js";
import { all, ask, problemSlot, template } from "./dom.js";
import { followDraft } from "./drafting.js";
import { followJobs } from "./jobs.js";
import { joinLab } from "./lab.js";
import { followLocalStatus } from "./local.js";
import { noteChange } from "./model.js";
import { followTicks } from "./release.js";
import { begin, notice, workspace } from "./workspace.js";

const FILE_LINK = "#file=";

/**
 * @param {HTMLElement} element
 * @param {Record<string, string>} fields
 */
async function act(element, fields) {
  const action = actions[element.dataset.action ?? ""];
  if (action === undefined || element.ariaBusy === "true") {
    return;
  }
  for (const slot of all("[data-problem]")) {
    slot.replaceChildren();
  }
  element.ariaBusy = "true";
  try {
    await action(element, fields);
    workspace?.live.wake();
  } catch (error) {
    const slot = problemSlot(element);
    slot?.replaceChildren(notice(error));
    slot?.scrollIntoView({ block: "nearest" });
  } finally {
    element.ariaBusy = null;
  }
}

/**
 * Every link comes from a model or a file, and none is followed unasked.
 * @param {MouseEvent} event
 */
function followLink(event) {
  const link = event.target instanceof Element ? event.target.closest("a[href]") : null;
  if (!(link instanceof HTMLAnchorElement)) {
    return;
  }
  event.preventDefault();
  const written = link.getAttribute("href") ?? "";
  if (written.startsWith(FILE_LINK)) {
    const beside = link.closest("[data-beside]")?.getAttribute("data-beside") ?? "";
    const path = decoded(written.slice(FILE_LINK.length).split("#")[0] ?? "");
    const folder = path.startsWith("/") ? "" : beside.slice(0, beside.lastIndexOf("/") + 1);
    void workspace?.show("files", { path: folder + path });
  } else {
    ask(template("leaving", link.href), link.href);
  }
}

/**
 * @param {string} path
 * @returns {string}
 */
function decoded(path) {
  try {
    return decodeURIComponent(path);
  } catch {
    return path;
  }
}

addEventListener("click", (event) => {
  const button = event.target instanceof Element && event.target.closest("button[data-action]");
  if (button instanceof HTMLElement) {
    void act(button, {});
  }
});
addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target instanceof HTMLFormElement) {
    const fields = [...new FormData(event.target)].map(([name, value]) => [name, String(value)]);
    void act(event.target, Object.fromEntries(fields));
  }
});
addEventListener("change", noteChange);
addEventListener("change", followDraft);
addEventListener("change", followTicks);
addEventListener("click", followLink);
addEventListener("auxclick", (event) => event.button === 1 && followLink(event));

joinLab();
followLocalStatus();
followJobs();
void begin();
