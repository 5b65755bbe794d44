// Requests to the gateway. Paths are relative, so the console works under any prefix.

/**
 * @typedef {object} Session
 * @property {{ id: string, displayName: string, orgId: string, subject?: string } | null} principal
 * @property {string[]} roles
 * @property {boolean} hasStore
 * @property {boolean} hasProvider
 * @property {string | null} url
 * @property {{ humanKey: string, agentKey: string } | null} demo
 */
/** @typedef {{ session: Session, id: string, signal: AbortSignal }} PageContext */
/** @typedef {{ method?: string, body?: object | string, key?: string }} RequestOptions */

/** Dispatched on `window` when the session starts, ends or expires. */
export const SESSION_CHANGED = "sessionchanged";

/**
 * A string `body` is sent unchanged.
 * @param {string} path
 * @param {RequestOptions} [options]
 */
export async function sendRequest(path, { body, method = body ? "POST" : "GET", key } = {}) {
  const headers = new Headers(key ? { authorization: `Bearer ${key}` } : {});
  if (body) headers.set("content-type", "application/json");
  const text = typeof body === "object" ? JSON.stringify(body) : body;
  const response = await fetch(path, { method, headers, body: text }).catch(() => {
    throw new Error("The gateway cannot be reached. Check your connection, and try again.");
  });
  if (response.ok) return response;
  if (response.status === 401 && !key) dispatchEvent(new Event(SESSION_CHANGED));
  throw new Error(await readErrorMessage(response));
}

/**
 * @template T
 * @param {string} path
 * @param {RequestOptions} [options]
 * @returns {Promise<T>}
 */
export async function requestJson(path, options) {
  return (await sendRequest(path, options)).json();
}

/**
 * Template tag that percent-encodes `values`, so they cannot add path segments or parameters.
 * @param {TemplateStringsArray} parts
 * @param {string[]} values
 */
export function encodePath(parts, ...values) {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

/**
 * Appends the non-empty `parameters` to `path`.
 * @param {string} path
 * @param {Record<string, string | number | null | undefined>} parameters
 */
export function withQuery(path, parameters) {
  const entries = Object.entries(parameters).filter(([, value]) => value);
  const query = new URLSearchParams(entries.map(([name, value]) => [name, String(value)]));
  return entries.length ? `${path}${path.includes("?") ? "&" : "?"}${query}` : path;
}

/**
 * Calls `callback` every `intervalMs` while the document is visible. Calls never overlap.
 * @param {number} intervalMs
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} callback
 */
export async function poll(intervalMs, signal, callback) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
    if (signal.aborted) return;
    if (!document.hidden) await callback();
  }
}

/** @param {Response} response */
async function readErrorMessage(response) {
  /** @type {{ message?: string, errors?: { path: string, message: string }[] }} */
  const { message, errors = [] } = await response.json().catch(() => ({}));
  const details = errors.map((error) => `${error.path} ${error.message}`).join("; ");
  return details || message || `The gateway answered HTTP ${response.status}. Try again.`;
}
