/** The Skills panel's actions: reviewing, installing and removing Skills, and asking a specialist. */

import { answerTo, order, request } from "./api.js";
import { announce, ask, dialog } from "./dom.js";
import { workspace } from "./workspace.js";

/** @param {Record<string, string | undefined>} wanted */
async function review(wanted) {
  ask(await answerTo("ui/skills", wanted));
}

/**
 * @param {string} verb
 * @param {unknown} body
 * @param {string} done
 */
async function change(verb, body, done) {
  await request("POST", `api/skills/${verb}`, { body });
  dialog().close();
  await workspace?.refresh();
  announce(done);
}

/**
 * @param {HTMLElement} button
 * @returns {{ name?: string, source?: string }}
 */
function listed(button) {
  return { ...button.closest("li")?.dataset };
}

/** @type {Record<string, import("./actions.js").Action>} */
export const skills = {
  "read-skill": (button) => review({ from: "project", ...listed(button) }),
  "review-skill": (button) => review({ from: "source", ...listed(button) }),
  "review-local-skill": (_, { path }) => review({ from: "local", path: path?.trim() }),
  "install-skill": ({ dataset }) =>
    change("install", JSON.parse(dataset.request ?? "null"), "Installed"),
  "decline-skill": ({ dataset }) =>
    change("decline", { tree_sha256: dataset.digest }, "Not installed"),
  "remove-skill": (button) => change("remove", listed(button), "Removed"),
  "refresh-skills": () => change("refresh", {}, "Checked"),
  async consult(_, { specialist, question }) {
    await order({ kind: "consult", specialist, question });
    await workspace?.show("conversation");
    workspace?.conversation.follow();
  },
};
