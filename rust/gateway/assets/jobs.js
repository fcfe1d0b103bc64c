/** The Jobs panel, and reproducing a file. */

import { answerTo, request } from "./api.js";
import { ask, dialog, find, template } from "./dom.js";
import { workspace } from "./workspace.js";

const LOOK_MS = 2000;

/** Leaves the panel alone while someone is reading back through a log, or has a dialog open. */
async function look() {
  const log = document.querySelector("#job-log");
  const isReading = log !== null && log.scrollTop + log.clientHeight < log.scrollHeight - 4;
  const isBusy = dialog().open || getSelection()?.isCollapsed === false;
  if (document.querySelector("#panel > [data-live]") !== null && !isReading && !isBusy) {
    await workspace?.refresh(true);
  }
}

export function followJobs() {
  setTimeout(() => look().finally(followJobs), LOOK_MS);
}

/** @type {Record<string, import("./actions.js").Action>} */
export const jobs = {
  "show-job": ({ dataset }) => workspace?.show("jobs", { job: dataset.job }),
  "ask-cancel-job": ({ dataset }) => ask(template("cancelling", dataset.job), dataset.job),
  async "cancel-job"() {
    await request("POST", "api/jobs/cancel", { body: { job: dialog().dataset.subject } });
    dialog().close();
    await workspace?.refresh();
  },
  explain: (_, { path }) => workspace?.show("changes/why", { path: path?.trim() }),
  async reproduce({ dataset }) {
    const slot = find("#reproduction");
    slot.replaceChildren(template("reproducing"));
    const result = await answerTo("ui/reproduce", { path: dataset.path }).finally(() =>
      slot.replaceChildren(),
    );
    slot.replaceChildren(result);
  },
  "stop-reproducing": () => request("POST", "api/reproduce/stop", { body: {} }),
};
