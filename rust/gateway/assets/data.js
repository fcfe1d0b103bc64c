/** The Data panel's actions: opening and closing files, approving a model and running code. */

import { request } from "./api.js";
import { all, announce, ask, dialog, nearest, template } from "./dom.js";
import { workspace } from "./workspace.js";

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
 * @param {string} path
 * @returns {string}
 */
function described(path) {
  return path === "." ? "the whole project" : path;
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
      await workspace?.show("data/release", { run: id });
    }
  },
  "stop-run": () => change("stop", {}, "Stopped"),
  "ask-discard-run": (button) => ask(template("discarding-run"), nearest(button, "run")),
  "discard-run": () => change("discard", { run: dialog().dataset.subject }, "Discarded"),
  "restore-release": ({ dataset }) => change("restore", { path: dataset.path }, "Put back"),
  "restore-dataset": ({ dataset: { name } }) => change("restore-dataset", { name }, "Put back"),
  "set-rule": ({ dataset }, { rule = dataset.rule }) => change("rule", { rule }, "Saved"),
  "show-sent": ({ dataset: { of, number } }, { search }) =>
    workspace?.show("data/sent", { of, number, search }),
};
