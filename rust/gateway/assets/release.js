/** The review of a run's outputs, in the conversation or under Data, and the one decision about them. */

import { Problem, request } from "./api.js";
import { all, announce, ask, dialog, nearest, template } from "./dom.js";
import { workspace } from "./workspace.js";

const NEEDS_REASON = "HW-DATA-010";

/**
 * @param {string} verb
 * @param {Record<string, unknown>} body
 * @param {string} done
 */
async function change(verb, body, done) {
  await request("POST", `api/data/${verb}`, { body });
  dialog().close();
  await Promise.all([workspace?.refresh(), workspace?.conversation.showOutputs()]);
  announce(done);
}

/**
 * @param {HTMLElement} element
 * @returns {{ run?: string, rule?: string }}
 */
function review(element) {
  return { run: nearest(element, "run"), rule: nearest(element, "rule") };
}

/**
 * @param {HTMLElement} button
 * @param {string} name
 * @returns {string | undefined}
 */
function typed(button, name) {
  const form = button.closest("form") ?? undefined;
  return String(new FormData(form).get(name) ?? "").trim() || undefined;
}

/**
 * An output and its suppressed copy have one path, so ticking one unticks the other.
 * @param {Event} event
 */
export function followTicks({ target }) {
  if (target instanceof HTMLInputElement && target.name === "sha256" && target.checked) {
    for (const box of target.closest("[data-output]")?.querySelectorAll("input") ?? []) {
      box.checked = box === target;
    }
  }
}

/** @type {Record<string, import("./actions.js").Action>} */
export const release = {
  "review-run": (button) =>
    workspace?.show("data/release", { ...review(button), action: nearest(button, "proposed") }),
  "choose-rule": (form, { rule }) => workspace?.show("data/release", { ...review(form), rule }),
  async release(button) {
    const form = button.closest("form") ?? undefined;
    const sha256 = new FormData(form).getAll("sha256");
    if (sha256.length === 0) {
      const box = form?.querySelector("input");
      box?.setCustomValidity("Tick what the model may see.");
      box?.reportValidity();
      box?.setCustomValidity("");
      return;
    }
    const [reason, note] = [typed(button, "why"), typed(button, "note")];
    try {
      await change("releases", { ...review(button), sha256, reason, note }, "Released");
    } catch (problem) {
      if (problem instanceof Problem && problem.code === NEEDS_REASON) {
        form?.setAttribute("data-needs-reason", "");
        all("[name=why]", form)[0]?.focus();
      }
      throw problem;
    }
  },
  async decline(button) {
    const note = typed(button, "note") ?? button.dataset.note;
    await change("decline", { run: nearest(button, "run"), note }, "Nothing was released");
    await workspace?.show("conversation");
  },
  "show-pdf"(button) {
    const bytes = Uint8Array.from(atob(button.dataset.base64 ?? ""), (it) => it.charCodeAt(0));
    const frame = document.createElement("iframe");
    frame.title = button.dataset.name ?? "";
    frame.src = URL.createObjectURL(new Blob([bytes], { type: "application/pdf" }));
    button.replaceWith(frame);
  },
  "ask-role"(button) {
    const { name, row, column } = button.dataset;
    const place = [nearest(button, "table"), column, row].map(Number);
    const output = { ...review(button), sha256: nearest(button, "output") };
    ask(template("correcting", name), JSON.stringify([output, ...place]));
  },
  "correct-role"(_, { role, column: isColumn }) {
    const [output, table, column, row] = JSON.parse(dialog().dataset.subject ?? "");
    const correction = { table, column, row: isColumn ? null : row, role };
    return change("correct", { ...output, correction }, "Checked again");
  },
  "undo-roles": (button) =>
    change("correct", { ...review(button), sha256: nearest(button, "output") }, "Checked again"),
};
