/** The Activity panel's actions: verifying, exporting, reporting and checkpointing. */

import { answerTo, piece, place, request } from "./api.js";
import { ask, dialog } from "./dom.js";
import { open, workspace } from "./workspace.js";

/**
 * @param {string} path
 * @param {string} name
 * @param {string} [session]
 */
async function download(path, name, session) {
  const response = await request("GET", path, { query: { session } });
  const link = document.createElement("a");
  link.download = name;
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

/**
 * @param {HTMLElement} button
 * @returns {string | undefined} Nothing stands for the project's own record.
 */
function chainOf(button) {
  return button.dataset.ofProject === "true" ? undefined : place.session;
}

/** @type {Record<string, import("./actions.js").Action>} */
export const evidence = {
  verify: async () => ask(await piece("verification")),
  export(button) {
    const session = chainOf(button);
    return download("api/audit/export", `${session ?? "heartwood.project"}.jsonl`, session);
  },
  report: () => download("api/audit/report", "audit-report.html"),
  "ask-checkpoint": async (button) => ask(await piece("checkpoint"), chainOf(button)),
  "create-signer": async () => ask(await answerTo("ui/signer", {}), dialog().dataset.subject),
  async checkpoint(_, fields) {
    const typed = Object.entries(fields).map(([name, value]) => [name, value.trim()]);
    const session = dialog().dataset.subject || undefined;
    ask(await answerTo("ui/checkpoint", { session, ...Object.fromEntries(typed) }));
    await workspace?.refresh();
  },
  "show-losses": async () => ask(await piece("losses")),
  async "accept-losses"({ dataset }) {
    await request("POST", "api/audit/losses", { body: JSON.parse(dataset.request ?? "null") });
    dialog().close();
    await open("start");
  },
};
