/** The panel for local models: its actions, and keeping its status fresh. */

import { piece, request } from "./api.js";
import { ask, dialog, find, parse, template } from "./dom.js";
import { workspace } from "./workspace.js";

const LOOK_MS = 1000;

/**
 * @param {string} path
 * @param {unknown} body
 */
async function post(path, body) {
  await request("POST", path, { body });
  dialog().close();
  await workspace?.show("local");
}

/**
 * @param {string} path
 * @param {unknown} body
 */
async function showPlan(path, body) {
  ask(parse(await (await request("POST", path, { body })).text()));
}

/** @param {unknown} task */
function begin(task) {
  return post("api/local/task", task);
}

/** Only the status is replaced, so that nothing being typed is lost, until the next steps change. */
async function look() {
  const shown = document.querySelector("#local-status");
  const fresh = shown && (await piece("local-status", {}, true).catch(() => null));
  if (shown instanceof HTMLElement && shown.isConnected && fresh) {
    const status = find("#local-status", fresh);
    if (status.dataset.state !== shown.dataset.state) {
      await workspace?.refresh(true);
    } else if (!status.isEqualNode(shown)) {
      shown.replaceWith(status);
    }
  }
}

export function followLocalStatus() {
  setTimeout(() => look().finally(followLocalStatus), LOOK_MS);
}

/** @type {Record<string, import("./actions.js").Action>} */
export const local = {
  "plan-download": ({ dataset }, { model }) =>
    showPlan("ui/download", { model: model ?? dataset.model }),
  // What the researcher agrees to is the plan that they were shown.
  "begin-task": ({ dataset }) => begin(JSON.parse(dataset.request ?? "null")),
  "cancel-task": () => post("api/local/cancel", {}),
  "import-model": (_, { path, digest }) =>
    begin({
      kind: "import",
      import: { path: path?.trim(), expected_sha256: digest?.trim() || null },
    }),
  "install-runtime": ({ dataset }) => begin({ kind: "install", runtime: dataset.runtime }),
  "use-local": ({ dataset }) =>
    post("api/project/setup", { model: { source: "heartwood", id: dataset.model } }),
  "ask-export": ({ dataset }) => ask(template("exporting", dataset.model), dataset.model),
  "export-model": (_, { path }) =>
    begin({ kind: "export", model: dialog().dataset.subject, path: path?.trim() }),
  "ask-remove": ({ dataset }) => ask(template("removing", dataset.model), dataset.model),
  "remove-model": () => begin({ kind: "remove", model: dialog().dataset.subject }),
  "plan-start"(_, fields) {
    const given = Object.entries(fields).filter(([, value]) => value.trim() !== "");
    const typed = given.map(([name, value]) => [
      name,
      name.startsWith("gpu") ? Number(value) : value.trim(),
    ]);
    return showPlan("ui/launch", Object.fromEntries(typed));
  },
  "start-runtime": ({ dataset }) => post("api/local/start", JSON.parse(dataset.request ?? "null")),
  "stop-runtime": () => post("api/local/stop", {}),
};
