/** The Data panel's actions: opening and closing files, approving a model, running code and releasing results. */

import { Problem, request } from "./api.js";
import { all, announce, ask, dialog, find, template } from "./dom.js";
import { workspace } from "./workspace.js";

const NEEDS_REASON = "HW-DATA-010";

/**
 * @param {string} verb
 * @param {unknown} body
 * @param {string} done
 */
async function change(verb, body, done) {
  await request("POST", `api/data/${verb}`, { body });
  dialog().close();
  await workspace?.refresh();
  announce(done);
}

/**
 * @param {HTMLElement} element
 * @param {"run" | "rule" | "output" | "table"} name
 * @returns {string | undefined}
 */
function nearest(element, name) {
  return element.closest(`[data-${name}]`)?.getAttribute(`data-${name}`) ?? undefined;
}

/**
 * @param {string} path
 * @returns {string}
 */
function described(path) {
  return path === "." ? "the whole project" : path;
}

/**
 * @param {string | undefined} run Without it, the latest.
 * @param {string} [rule] Without it, the project's.
 */
async function review(run, rule) {
  await workspace?.show("data/release", { run, rule });
}

/** @returns {{ run?: string, rule?: string }} */
function shownReview() {
  const { run, rule } = find("#panel [data-run]").dataset;
  return { run, rule };
}

/** @type {Record<string, import("./actions.js").Action>} */
export const data = {
  "ask-open"({ dataset }, { typed = "" }) {
    const paths = dataset.paths ?? JSON.stringify([typed.trim()]);
    ask(template("opening", dataset.what ?? described(typed.trim())), paths);
  },
  "open-data": () =>
    change("open", { paths: JSON.parse(dialog().dataset.subject ?? "") }, "Opened"),
  "ask-close"(button) {
    const box = button.closest("form")?.querySelector("input");
    if (box?.reportValidity() !== false) {
      const path = button.dataset.path ?? box?.value.trim() ?? "";
      ask(template("closing", described(path)), path);
    }
  },
  "close-data": () => change("close", { paths: [dialog().dataset.subject] }, "Closed"),
  "ask-remove-data": ({ dataset: { name } }) => ask(template("removing-data", name), name),
  "remove-data": () => change("remove", { name: dialog().dataset.subject }, "Removed"),
  "ask-approve-route": ({ dataset: { route } }) => ask(template("approving-route", route), route),
  "approve-route": () => change("approve-route", { route: dialog().dataset.subject }, "Approved"),
  "revoke-route": () => change("revoke-route", {}, "Taken back"),
  async "run-on-data"(_, { command }) {
    const body = { command: ["bash", "-c", command] };
    const isOnView = () => all("#panel:not([hidden]) [data-action=run-on-data]").length > 0;
    // A long run is listed meanwhile, with its button to stop it.
    const listing = setTimeout(() => isOnView() && workspace?.refresh(), 1500);
    const answer = request("POST", "api/data/run", { body }).finally(() => clearTimeout(listing));
    const { id } = await (await answer).json();
    if (isOnView()) {
      await review(id);
    }
  },
  "stop-run": () => change("stop", {}, "Stopped"),
  "review-run": (button) => review(nearest(button, "run"), nearest(button, "rule")),
  "choose-rule": (form, fields) => review(nearest(form, "run"), fields.rule),
  "ask-discard-run": (button) => ask(template("discarding-run"), nearest(button, "run")),
  "discard-run": () => change("discard", { run: dialog().dataset.subject }, "Discarded"),
  "restore-release": ({ dataset }) => change("restore", { path: dataset.path }, "Put back"),
  "set-rule": ({ dataset }, { rule = dataset.rule }) => change("rule", { rule }, "Saved"),
  "ask-release": ({ dataset }) => ask(template(dataset.dialog ?? "", dataset.name), dataset.sha256),
  async release({ dataset }, { reason }) {
    const sha256 = dataset.sha256 ?? dialog().dataset.subject;
    try {
      await change("release", { ...shownReview(), sha256, reason }, "Released");
    } catch (problem) {
      if (!(problem instanceof Problem && problem.code === NEEDS_REASON) || reason !== undefined) {
        throw problem;
      }
      ask(template("releasing", "it"), sha256);
      find("dialog [data-problem]").replaceChildren(problem.notice());
    }
  },
  "ask-role"(button) {
    const { name, row, column } = button.dataset;
    const [sha256, table] = [nearest(button, "output"), nearest(button, "table")];
    ask(
      template("correcting", name),
      JSON.stringify([sha256, ...[table, column, row].map(Number)]),
    );
  },
  "correct-role"(_, { role, column: isColumn }) {
    const [sha256, table, column, row] = JSON.parse(dialog().dataset.subject ?? "");
    const correction = { table, column, row: isColumn ? null : row, role };
    return change("correct", { ...shownReview(), sha256, correction }, "Checked again");
  },
  "undo-roles": (button) =>
    change("correct", { ...shownReview(), sha256: nearest(button, "output") }, "Checked again"),
  async "tell-agent"({ dataset }) {
    await workspace?.show("conversation");
    if (workspace !== null && workspace.conversation.unsent === "") {
      workspace.conversation.unsent = `I released ${dataset.paths}. Describe what it shows.`;
    }
    find("#message").focus();
  },
  "show-sent": ({ dataset: { of, number } }, { search }) =>
    workspace?.show("data/sent", { of, number, search }),
};
