/** What each button and form does. An element names its action in `data-action`. */

import { order, piece, place, request } from "./api.js";
import { data } from "./data.js";
import { announce, ask, dialog, find, problemSlot, randomName, template } from "./dom.js";
import { drafting } from "./drafting.js";
import { evidence } from "./evidence.js";
import { jobs } from "./jobs.js";
import { tellLab } from "./lab.js";
import { local } from "./local.js";
import { connect, listModels, signIn } from "./model.js";
import { release } from "./release.js";
import { repairs } from "./repairs.js";
import { skills } from "./skills.js";
import { begin, open, workspace } from "./workspace.js";

/** @typedef {(element: HTMLElement, fields: Record<string, string>) => unknown} Action */

/** A message keeps its id until it is taken, so sending it again after a fault sends it once. */
let outgoing = { text: "", id: "" };

/**
 * @param {string} path
 * @param {unknown} body
 * @returns {Promise<Response>}
 */
function post(path, body) {
  return request("POST", path, { body });
}

/**
 * The set that the researcher was shown, and never whichever one waits now.
 * @param {HTMLElement} element
 * @returns {string}
 */
function shownSet(element) {
  return element.closest("[data-set]")?.getAttribute("data-set") ?? "";
}

/**
 * @param {HTMLElement} element
 * @returns {{ session?: string, title?: string }}
 */
function listedSession(element) {
  return element.closest("li")?.dataset ?? {};
}

/**
 * @param {string} change
 * @param {unknown} to
 */
async function changeTerms(change, to) {
  await post("api/project/terms", { change, to });
  // It may hold what has not been saved yet.
  const model = find("[data-action=change-model]");
  await workspace?.refresh();
  document.querySelector("[data-action=change-model]")?.replaceWith(model);
  announce("Saved");
}

/**
 * @param {HTMLElement} element
 * @param {string} text
 */
function report(element, text) {
  problemSlot(element)?.replaceChildren(template("done", text));
}

/** @param {string | undefined} path */
function openInLab(path) {
  tellLab({ heartwood: "open", path: [place.project, path].filter(Boolean).join("/") });
}

/** @type {Record<string, Action>} */
const setUp = {
  browse: ({ dataset }) => open("folders", { project: dataset.path }),
  "open-project": ({ dataset: { path } }) =>
    path === undefined ? begin() : open("start", { project: path, session: "session-main" }),
  async "make-folder"(_, { name }) {
    const { path } = await (await post("ui/folders", { name })).json();
    await open("start", { project: path, session: "session-main" });
  },
  async "set-up"(form) {
    const panel = await connect(form);
    await open("start");
    if (panel !== undefined) {
      await workspace?.show(panel);
    }
  },
  async "list-models"(button) {
    report(
      button,
      `Models at this service: ${await listModels(button)}. Click or type in the box to choose.`,
    );
  },
  async "take-over"() {
    await post("api/project/stop", { take_over: true });
    await open("start");
  },
};

/** @type {Record<string, Action>} */
const conversation = {
  async send(form, { text = "" }) {
    if (outgoing.text !== text) {
      outgoing = { text, id: randomName() };
    }
    await order({ kind: "prompt", text }, { id: outgoing.id });
    outgoing = { text: "", id: "" };
    const box = /** @type {HTMLTextAreaElement} */ (find("textarea", form));
    box.value = box.value.startsWith(text) ? box.value.slice(text.length) : box.value;
    workspace?.conversation.follow();
  },
  allow: (button) => order({ kind: "allow", set: shownSet(button) }),
  async reject(form, { reason }) {
    form.dataset.sent = "";
    await order({ kind: "reject", set: shownSet(form), reason }).finally(
      () => delete form.dataset.sent,
    );
  },
  async pause() {
    await order({ kind: "pause" });
    document.querySelector(".pausing")?.removeAttribute("hidden");
  },
  "pause-now": () => order({ kind: "pause", now: true }),
  resume: () => order({ kind: "resume" }),
  earlier: (button) => workspace?.conversation.showEarlier(button),
  "plan-undo": async () => ask(await piece("undo")),
  async undo(button) {
    const skip_edited = button.dataset.skipEdited === "true";
    const pass_over = button.dataset.passOver === "true";
    await order({ kind: "undo", set: shownSet(button), skip_edited, pass_over });
    dialog().close();
  },
};

/** @type {Record<string, Action>} */
const sessions = {
  "new-session": () => open("start", { session: `session-${randomName().slice(0, 8)}` }),
  "open-session": (button) => open("start", { session: listedSession(button).session }),
  "ask-rename": (button) => ask(template("renaming"), listedSession(button).session),
  "ask-delete"(button) {
    const { session, title } = listedSession(button);
    ask(template("deleting", title), session);
  },
  async "rename-session"(_, { name }) {
    await order({ kind: "rename", name }, { session: dialog().dataset.subject });
    dialog().close();
    await workspace?.refresh();
  },
  async "delete-session"() {
    const session = dialog().dataset.subject;
    await request("DELETE", `api/sessions/${session}`);
    dialog().close();
    if (session === place.session) {
      await open("start", { session: "session-main" });
    }
    await workspace?.show("sessions");
  },
};

/** @type {Record<string, Action>} */
const panels = {
  show: ({ dataset: { panel = "", path, before, ofProject } }) =>
    workspace?.show(panel, { path, before, of_project: ofProject }),
  "show-file": ({ dataset }) =>
    workspace?.show("files", { path: dataset.path, as_text: dataset.asText }),
  async "open-in-lab"({ dataset: { path } }) {
    const question = await piece("fetches", { path });
    return question.childElementCount > 0 ? ask(question) : openInLab(path);
  },
  "open-as-text"({ dataset }) {
    openInLab(dataset.path);
    dialog().close();
  },
  close: () => dialog().close(),
  leave() {
    window.open(dialog().dataset.subject, "_blank", "noopener,noreferrer");
    dialog().close();
  },
};

/** @type {Record<string, Action>} */
const settings = {
  async "change-model"(form) {
    if ((await connect(form)) === "local") {
      await workspace?.show("local");
    } else {
      await workspace?.refresh();
      report(find("[data-action=change-model]"), "Saved.");
    }
  },
  async "validate-model"(button) {
    await post("api/project/validate", {});
    report(button, "The saved model answers.");
  },
  async "forget-key"() {
    const { remaining } = await (await post("api/project/forget", {})).json();
    await workspace?.refresh();
    const words =
      remaining === null
        ? "The key is forgotten."
        : "Any key that you gave is forgotten. The one named below remains.";
    report(find("[data-action=change-model]"), words);
  },
  async "sign-in"() {
    await signIn();
    await workspace?.refresh();
  },
  async "change-engine"(_, { engine }) {
    await changeTerms("engine", engine);
    report(find("[data-action=change-engine]"), "Saved.");
  },
  async "change-review"(_, { mode }) {
    await changeTerms("review", mode);
    report(find("[data-action=change-review]"), "Saved.");
  },
  permit: ({ dataset }, { name }) =>
    changeTerms("allow", { kind: dataset.kind, name: name?.trim() }),
  revoke: ({ dataset }) => changeTerms("revoke", JSON.parse(dataset.permission ?? "null")),
  "stop-service": () => post("api/project/stop", {}),
};

/** @type {Record<string, Action>} */
export const actions = {
  ...setUp,
  ...conversation,
  ...sessions,
  ...panels,
  ...settings,
  ...local,
  ...evidence,
  ...skills,
  ...data,
  ...release,
  ...drafting,
  ...jobs,
  ...repairs,
};
