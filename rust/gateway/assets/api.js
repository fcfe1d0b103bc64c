/** Requests to the gateway, each with the page's token and about the folder that is open. */

import { parse, template } from "./dom.js";

/** @typedef {Record<string, string | number | boolean | undefined>} Query */

const BASE = new URL("..", import.meta.url);
const IS_DIRECT = document.documentElement.dataset.direct === "true";
const STORED_TOKEN = "heartwood-token";
const linked = new URLSearchParams(location.search);

/** What the page shows. The address says the same, so that a reload returns to it. */
export const place = {
  project: linked.get("project") ?? "",
  session: linked.get("session")?.match(/^[a-z\d][\w.-]{0,127}$/i)?.[0] ?? "session-main",
};

/** @type {string | null} */
let token = IS_DIRECT ? (linked.get("token") ?? storage()?.getItem(STORED_TOKEN) ?? "") : null;
if (token) {
  // A cookie would go to every port of this host, and so to other users' servers.
  storage()?.setItem(STORED_TOKEN, token);
}

/** @returns {Storage | null} */
function storage() {
  try {
    return sessionStorage;
  } catch {
    return null;
  }
}

/**
 * Also takes the token out of the address bar.
 * @param {Partial<typeof place>} change
 */
export function moveTo(change) {
  Object.assign(place, change);
  const query = new URLSearchParams(place);
  const theme = linked.get("theme");
  if (theme !== null) {
    query.set("theme", theme);
  }
  history.replaceState(null, "", `?${query}`);
}

/** A request that failed, with the words for it. */
export class Problem extends Error {
  /**
   * @param {string | null} html The gateway's account, if the answer was its own.
   * @param {string | null} [code]
   */
  constructor(html, code = null) {
    super("The request failed");
    this.code = code;
    this.html = html;
  }

  /** @returns {DocumentFragment} */
  notice() {
    return this.html === null ? template("unreachable") : parse(this.html);
  }
}

/**
 * @param {string} path
 * @returns {URL}
 */
export function address(path) {
  return new URL(path, BASE);
}

/** @returns {Promise<string>} */
export async function pageToken() {
  token ??= String(
    (await (await checked(send("POST", address("api/page-token"), {}))).json()).token,
  );
  return token;
}

/**
 * @param {string} method
 * @param {URL} url
 * @param {Record<string, string>} headers
 * @param {RequestInit} [options]
 * @returns {Promise<Response>}
 */
async function send(method, url, headers, options) {
  try {
    // A redirect can only be to a login.
    const fixed = { method, headers: { "X-Heartwood-Page": "active", ...headers } };
    return await fetch(url, { ...options, ...fixed, redirect: "error" });
  } catch {
    throw new Problem(null);
  }
}

/**
 * @param {Promise<Response>} request
 * @returns {Promise<Response>}
 */
async function checked(request) {
  const response = await request;
  if (response.ok) {
    return response;
  }
  // A proxy's own error page is not ours to show.
  const code = response.headers.get("x-heartwood-error");
  throw new Problem(code === null ? null : await response.text(), code);
}

/**
 * @param {string} method
 * @param {string} path
 * @param {{ query?: Query, body?: unknown, signal?: AbortSignal, isPassive?: boolean }} [options]
 * @returns {Promise<Response>}
 */
export async function request(method, path, { query, body, signal, isPassive } = {}) {
  const url = address(path);
  const about = path.startsWith("ui/") ? place : { project: place.project };
  for (const [name, value] of Object.entries({ ...about, ...query })) {
    if (value !== undefined) {
      url.searchParams.set(name, String(value));
    }
  }
  const attempt = async () => {
    /** @type {Record<string, string>} */
    const headers = body === undefined ? {} : { "Content-Type": "application/json" };
    if (isPassive) {
      headers["X-Heartwood-Page"] = "passive";
    }
    if (IS_DIRECT) {
      headers.Authorization = `Bearer ${token}`;
    } else if (method !== "GET") {
      headers["X-Heartwood-Token"] = await pageToken();
    }
    return send(method, url, headers, { body: JSON.stringify(body), signal });
  };
  const response = await attempt();
  if (response.status === 401 && !IS_DIRECT && method !== "GET") {
    // The gateway has been started again, and has carried out nothing.
    token = null;
    return checked(attempt());
  }
  return checked(Promise.resolve(response));
}

/**
 * A piece of the page.
 * @param {string} name
 * @param {Query} [query]
 * @param {boolean} [isPassive] Nobody asked for it, so it starts no service.
 * @returns {Promise<DocumentFragment>}
 */
export async function piece(name, query, isPassive) {
  return parse(await (await request("GET", `ui/${name}`, { query, isPassive })).text());
}

/**
 * A piece of the page that answers a question.
 * @param {string} path
 * @param {unknown} body
 * @returns {Promise<DocumentFragment>}
 */
export async function answerTo(path, body) {
  return parse(await (await request("POST", path, { body })).text());
}

/**
 * @param {Record<string, unknown>} command
 * @param {{ id?: string, session?: string }} [options]
 */
export async function order(command, { id, session = place.session } = {}) {
  await request("POST", `api/sessions/${session}/commands`, { body: { id, command, wait: false } });
}
