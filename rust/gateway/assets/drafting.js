/** Declaring data: a stand-in's preview, changes to it, and the answer "keep them from the model". */

import { answerTo, request } from "./api.js";
import { all, announce, find, problemSlot } from "./dom.js";
import { notice, workspace } from "./workspace.js";

/** @typedef {{ name?: string, path?: string, stand_in?: string, participants: string[], headings: string[], references?: string[] }} NewDataset */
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
 * @param {string} boxes
 */
function values(form, boxes) {
  return all(boxes, form).map((box) => box.getAttribute("value") ?? "");
}

/** @param {HTMLElement} form */
function ticked(form) {
  return {
    draft: form.dataset.draft,
    keep_levels: values(form, "[name=keep]:checked"),
    omit: values(form, "td:has([name=keep]:checked) [name=level]:not(:checked)"),
  };
}

/**
 * Shows the draft anew, as it was left and with the focus where it was.
 * @param {HTMLElement} form
 * @param {DocumentFragment} shown
 */
function replace(form, shown) {
  const controls = "input, select, button";
  const focused = all(controls, form).findIndex((control) => control.matches(":focus"));
  const opened = all("details[open] select", form).map((choice) => choice.dataset.file);
  const next = find("form", shown);
  for (const table of all("details", next)) {
    // What is about to be released is never folded away.
    const isKept = table.querySelector("[name=keep]:checked") !== null;
    table.toggleAttribute("open", isKept || opened.includes(find("select", table).dataset.file));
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

/**
 * @param {HTMLElement} form
 * @param {string} boxes The name of those that were ticked or unticked.
 * @param {string} [choice] Of a participant column.
 */
function follow(form, boxes, choice) {
  form.dataset.isChanged = "true";
  const change = () => {
    if (choice) {
      return redraft(form, { ...wanted, participants: [...wanted.participants, choice] });
    }
    if (!form.isConnected) {
      return undefined;
    }
    const references = ["none", ...values(form, "[name=reference]:checked")];
    return boxes === "reference" ? redraft(form, { ...wanted, references }) : revise(form);
  };
  changing = changing
    .then(change)
    .catch((error) => problemSlot(form)?.replaceChildren(notice(error)));
}

/** @param {Event} event */
export function followDraft({ target }) {
  const form = target instanceof HTMLElement && target.closest("form[data-draft]");
  if (form instanceof HTMLElement && target instanceof HTMLSelectElement) {
    follow(form, "", `${target.dataset.file}:${target.value}`);
  } else if (form instanceof HTMLElement && target instanceof HTMLInputElement) {
    follow(form, target.name);
  }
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
  "inspect-again"({ dataset: { name, path } }) {
    isKeeping = false;
    return preview({ name, path, participants: [], headings: [] });
  },
  tick({ dataset: { boxes = "", ticked } }) {
    const form = find("form[data-draft]");
    for (const box of form.querySelectorAll("input")) {
      if (box.name === boxes || (box.name === "level" && boxes === "keep")) {
        box.checked = ticked !== undefined;
      }
    }
    follow(form, boxes);
    return changing;
  },
  "confirm-heading": ({ dataset: { file = "" } }) =>
    redraft(find("form[data-draft]"), { ...wanted, headings: [...wanted.headings, file] }),
  async "add-data"() {
    await changing;
    const form = find("form[data-draft]");
    const { draft, isChanged } = form.dataset;
    // The last change failed, so the boxes may not say what the draft has.
    if (isChanged) {
      return revise(form);
    }
    await request("POST", "api/data/add", { body: { draft } });
    await workspace?.refresh();
    announce("Declared");
    if (isKeeping) {
      await keep();
    }
  },
};
