/** The form that connects a model, in the set-up and under Settings. */

import { request } from "./api.js";
import { find } from "./dom.js";

/**
 * @param {HTMLElement} element The form, or something in it.
 * @returns {Record<string, string | undefined>}
 */
function fieldsOf(element) {
  const fields = [...new FormData(element.closest("form") ?? undefined)];
  return Object.fromEntries(fields.map(([name, value]) => [name, String(value).trim()]));
}

/**
 * A field that is hidden for the chosen service is not sent: it was typed for another.
 * @param {HTMLElement} element
 */
function chosen(element) {
  const { base_url, api, key, remember } = fieldsOf(element);
  const { source, address, supplied, mayRemember } = find("[data-source]:checked").dataset;
  return {
    service: address === undefined ? { source, base_url, api } : { source, base_url: address },
    key: supplied === undefined ? key : undefined,
    remember: mayRemember !== undefined && remember !== undefined,
  };
}

/**
 * @param {HTMLElement} button
 * @returns {Promise<number>} How many there are.
 */
export async function listModels(button) {
  const { service, key } = chosen(button);
  const response = await request("POST", "api/project/models", { body: { ...service, key } });
  /** @type {{ models: { id: string, context_tokens: number | null }[] }} */
  const { models } = await response.json();
  const options = models.map(({ id, context_tokens }) => {
    const option = new Option("", id);
    option.dataset.window = String(context_tokens ?? "");
    return option;
  });
  find("#models").replaceChildren(...options);
  find("[list=models]").focus();
  return models.length;
}

/**
 * The project's local model stays. Otherwise it is one that is here already, or the one that suits.
 * @param {string | undefined} current
 */
async function connectLocal(current) {
  /** @type {{ models: { id: string, is_downloaded: boolean, is_recommended: boolean }[] }} */
  const { models } = await (await request("GET", "api/local/models")).json();
  const best =
    models.find(({ id }) => id === current) ??
    models.find((model) => model.is_downloaded) ??
    models.find((model) => model.is_recommended) ??
    models.at(-1);
  const model = { source: "heartwood", id: best?.id };
  await request("POST", "api/project/setup", { body: { model } });
}

/**
 * @param {HTMLElement} form
 * @returns {Promise<string | undefined>} The panel with the model's next steps, if it has any.
 */
export async function connect(form) {
  const { service, key, remember } = chosen(form);
  if (service.source === "heartwood") {
    await connectLocal(fieldsOf(form).id);
    return "local";
  }
  const { id, tool_calls, context_tokens } = fieldsOf(form);
  const listed = [...find("#models").querySelectorAll("option")].find(({ value }) => value === id);
  const field = /** @type {HTMLInputElement} */ (find("[name=context_tokens]"));
  const name = /** @type {HTMLInputElement} */ (find("[list=models]"));
  // The window that the form came with is the former model's.
  const isStale = name.value !== name.defaultValue && field.value === field.defaultValue;
  const size = Number((isStale ? "" : context_tokens) || listed?.dataset.window) || undefined;
  const model = { ...service, id, tool_calls, context_tokens: size };
  await request("POST", "api/project/setup", { body: { model, key, remember } });
  return service.source === "openai-subscription" ? "settings" : undefined;
}

/** Shows the code, and returns when it has been entered or the page has moved on. */
export async function signIn() {
  const [notice, link] = [find("#sign-in [role=status]"), find("#sign-in a")];
  try {
    for (let wait = false; notice.isConnected; wait = true) {
      const response = await request("POST", "api/project/sign-in", { body: { wait } });
      /** @type {{ waiting: { url: string, code: string } | null }} */
      const { waiting } = await response.json();
      if (waiting === null) {
        return;
      }
      if (!wait) {
        link.setAttribute("href", waiting.url);
        link.textContent = waiting.url;
        find("#sign-in strong").textContent = waiting.code;
        notice.hidden = false;
      }
    }
  } finally {
    notice.hidden = true;
  }
}

/**
 * A key and a list that were for one service must not outlast the choice of another.
 * @param {Event} event
 */
export function noteChange({ target }) {
  if (target instanceof HTMLSelectElement && target.name === "route") {
    const key = /** @type {HTMLInputElement} */ (find("[name=key]"));
    key.value = "";
    const isLocal = find("[data-source]:checked").dataset.source === "heartwood";
    find("[list=models]").toggleAttribute("required", !isLocal);
    find("#models").replaceChildren();
  }
}
