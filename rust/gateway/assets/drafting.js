/** Declaring data: a stand-in's preview, changes to it, and the answer "keep them from the model". */

import { answerTo, request } from "./api.js";
import { all, announce, find, problemSlot } from "./dom.js";
import { notice, workspace } from "./workspace.js";

/** @typedef {{ name?: string, path?: string, stand_in?: string, participants: string[], headings: string[] }} NewDataset */
/** @typedef {{ folder: string, kind: string, is_kept: boolean, datasets: NewDataset[] }} Group */

/** @type {NewDataset} */
let wanted = { participants: [], headings: [] };

/** The preview is one of those that keeping the held files leads to. */
let isKeeping = false;

/** Changes are made one at a time, so that the last one is what is on screen. */
let changing = Promise.resolve();

/** @param {NewDataset} data */
async function preview(data) {
  const shown = await answerTo("ui/data/stand-in", data);
  wanted = data;
  await workspace?.show("data");
  workspace?.hold(shown);
}

/** Shows the next stand-in. When there is none left, the rest is noted as kept. */
async function keep() {
  /** @type {Group[]} */
  const groups = (await (await request("GET", "api/data")).json()).held_groups;
  const unanswered = groups.filter((group) => !group.is_kept);
  const [next] = unanswered.flatMap((group) => group.datasets);
  isKeeping = next !== undefined;
  if (next !== undefined) {
    return preview(next);
  }
  for (const { folder, kind } of unanswered) {
    await request("POST", "api/data/keep", { body: { folder, kind } });
  }
  await workspace?.show("conversation");
  announce("Kept from the model");
}

/**
 * @param {HTMLElement} form
 * @returns {{ draft?: string, keep_levels: (string | null)[] }}
 */
function ticked(form) {
  const keep_levels = all("input:checked", form).map((box) => box.getAttribute("value"));
  return { draft: form.dataset.draft, keep_levels };
}

/**
 * Shows the draft anew, as it was left and with the focus where it was.
 * @param {HTMLElement} form
 * @param {DocumentFragment} shown
 */
function replace(form, shown) {
  const controls = "input, select, button";
  const focused = all(controls, form).findIndex((control) => control.matches(":focus"));
  const were = all("details", form).map((table) => table.hasAttribute("open"));
  const next = find("form", shown);
  for (const [at, table] of all("details", next).entries()) {
    table.toggleAttribute("open", were[at]);
  }
  form.replaceWith(next);
  all(controls, next)[focused]?.focus({ preventScroll: true });
}

/**
 * Reads the data again. The draft cannot be accepted meanwhile.
 * @param {HTMLElement} form
 * @param {NewDataset} changed
 */
async function redraft(form, changed) {
  form.ariaBusy = "true";
  try {
    replace(form, await answerTo("ui/data/stand-in", changed));
    wanted = changed;
  } finally {
    form.ariaBusy = null;
  }
}

/** @param {HTMLElement} form */
async function revise(form) {
  const asked = JSON.stringify(ticked(form));
  const shown = await answerTo("ui/data/revise", ticked(form));
  // Another box may have been ticked meanwhile, and its turn comes next.
  if (asked === JSON.stringify(ticked(form))) {
    replace(form, shown);
  }
}

/** @param {Event} event */
export function followDraft({ target }) {
  const form = target instanceof HTMLElement && target.closest("form[data-draft]");
  if (!(form instanceof HTMLElement)) {
    return;
  }
  const choice = target instanceof HTMLSelectElement && `${target.dataset.file}:${target.value}`;
  const change = () => {
    if (choice) {
      return redraft(form, { ...wanted, participants: [...wanted.participants, choice] });
    }
    return form.isConnected ? revise(form) : undefined;
  };
  changing = changing
    .then(change)
    .catch((error) => problemSlot(form)?.replaceChildren(notice(error)));
}

/** @type {Record<string, import("./actions.js").Action>} */
export const drafting = {
  "keep-held": keep,
  "inspect-data"(_, { name, path, stand_in }) {
    isKeeping = false;
    const typed = {
      name: name?.trim(),
      path: path?.trim(),
      stand_in: stand_in?.trim() || undefined,
    };
    return preview({ ...typed, participants: [], headings: [] });
  },
  "confirm-heading": ({ dataset: { file = "" } }) =>
    redraft(find("form[data-draft]"), { ...wanted, headings: [...wanted.headings, file] }),
  async "add-data"(form) {
    const body = ticked(form);
    await changing;
    await request("POST", "api/data/add", { body });
    await workspace?.refresh();
    announce("Declared");
    if (isKeeping) {
      await keep();
    }
  },
};
