/** The Repairs panel. */

import { request } from "./api.js";
import { workspace } from "./workspace.js";

/** A run answers only when it ends, and by this time it can be shown as running. */
const STARTED_MS = 500;

/**
 * @param {string} verb
 * @param {object} body
 */
async function order(verb, body) {
  await request("POST", `api/repairs/${verb}`, { body });
  await workspace?.refresh();
}

/** @type {Record<string, import("./actions.js").Action>} */
export const repairs = {
  "show-repair": ({ dataset }) => workspace?.show("repairs", { id: dataset.id }),
  "apply-repair": ({ dataset }) =>
    order("apply", { id: dataset.id, proposal_sha256: dataset.sha256 }),
  "discard-repair": ({ dataset }) => order("discard", { id: dataset.id }),
  "stop-repair": () => order("stop", {}),
  async "run-repair"({ dataset }) {
    const looking = setTimeout(() => workspace?.refresh(true), STARTED_MS);
    const body = { id: dataset.id, approve: dataset.lane === "amber" };
    const answer = await request("POST", "api/repairs/run", { body }).finally(() =>
      clearTimeout(looking),
    );
    if (document.querySelector("#repairs") !== null) {
      await workspace?.show("repairs", { id: (await answer.json()).id });
    }
  },
};
