// Shared UI components.

import { sendRequest, withQuery } from "./api.js";
import { renderAction, renderError } from "./controls.js";
import { createElement, setChildren } from "./dom.js";
import { formatLabel } from "./format.js";
import { getJsonMember, splitJson } from "./raw-json.js";

/** @typedef {import("./dom.js").Child} Child */
/**
 * A column's title, cell renderer and optional CSS class, such as `numeric`.
 * @template T
 * @typedef {[string, (row: T) => Child, string?]} Column
 */

const STATES_BY_SEVERITY = {
  success: "active allowed approved locked ok ran ready settled",
  warning: "awaiting_agent drifted exploring oversized pending pending_human settling unknown",
  error: "blocked denied down error failed invalid_arguments rejected revoked upstream_error",
};

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function renderPanel(title, ...children) {
  return createElement(
    "section",
    { class: "panel" },
    createElement("h2", null, title),
    ...children,
  );
}

/**
 * @param {string} state
 * @param {string} [label]
 */
export function renderBadge(state, label = formatLabel(state)) {
  const [severity] = Object.entries(STATES_BY_SEVERITY).find(([, states]) =>
    states.split(" ").includes(state.toLowerCase()),
  ) ?? [""];
  return createElement("span", { class: `badge ${severity}` }, label);
}

/** @param {Child[]} children */
export function renderHint(...children) {
  return createElement("p", { class: "hint" }, ...children);
}

/** @param {string} text */
export function renderCode(text) {
  return createElement("code", null, text);
}

/**
 * @param {string} title
 * @param {Child[]} instructions The action that the user can take.
 */
export function renderEmptyState(title, ...instructions) {
  return createElement(
    "div",
    { class: "empty" },
    createElement("strong", null, title),
    createElement("p", null, ...instructions),
  );
}

/**
 * Omits the entries of `terms` that have no value.
 * @param {[string, Child][]} terms
 */
export function renderDefinitionList(terms) {
  const presentTerms = terms.filter(([, value]) => value || value === 0);
  return createElement(
    "dl",
    null,
    presentTerms.flatMap(([term, value]) => [
      createElement("dt", null, term),
      createElement("dd", null, value),
    ]),
  );
}

/** @param {string} text */
export function renderSnippet(text) {
  const copyButton = renderAction("Copy", async () => {
    if (!navigator.clipboard) throw new Error("Select the text and copy it yourself.");
    await navigator.clipboard.writeText(text);
    return "Copied";
  });
  return createElement("div", { class: "snippet" }, createElement("pre", null, text), copyButton);
}

/**
 * @template T
 * @param {string} name
 * @param {Column<T>[]} columns
 * @param {T[]} rows
 */
export function renderTable(name, columns, rows) {
  const headerCells = columns.map(([title, , className]) =>
    createElement("th", { scope: "col", class: className }, title),
  );
  const renderRow = (/** @type {T} */ row) =>
    createElement(
      "tr",
      null,
      columns.map(([title, renderCell, className]) =>
        createElement(
          "td",
          { class: className, "data-title": title },
          createElement("div", null, renderCell(row)),
        ),
      ),
    );
  const table = createElement(
    "table",
    null,
    createElement("thead", null, createElement("tr", null, headerCells)),
    createElement("tbody", null, rows.map(renderRow)),
  );
  return createElement(
    "div",
    { class: "table", role: "group", "aria-label": name, tabindex: 0 },
    table,
  );
}

/**
 * Renders the result or the error of `load`. `reload` calls `load` again.
 * @param {() => Promise<Child>} load
 */
export function renderAsync(load) {
  const element = createElement("div", { class: "async-content" }, renderHint("Loading…"));
  let latestRequestId = 0;
  const reload = async () => {
    const requestId = ++latestRequestId;
    element.ariaBusy = "true";
    const content = await load().catch(renderError);
    if (requestId === latestRequestId) setChildren(element, content).ariaBusy = null;
  };
  reload();
  return Object.assign(element, { reload });
}

/**
 * Renders the array under `key` in the response from `getPath()`, with cursor pagination.
 * @template T
 * @param {() => string} getPath
 * @param {string} key
 * @param {Column<T>[]} columns
 * @param {Node} emptyState
 * @param {(json: string) => T} [parseRow] Parses one item's raw JSON.
 */
export function renderPaginatedTable(getPath, key, columns, emptyState, parseRow = JSON.parse) {
  /** @type {(previousRows: T[], cursor?: string) => Promise<Child>} */
  const loadPage = async (previousRows, cursor) => {
    const responseText = await (await sendRequest(withQuery(getPath(), { cursor }))).text();
    const rows = [
      ...previousRows,
      ...splitJson(getJsonMember(responseText, key) ?? "").map((json) => parseRow(json)),
    ];
    /** @type {{ nextCursor?: string }} */
    const { nextCursor } = JSON.parse(responseText);
    const loadMore = async () => {
      setChildren(list, await loadPage(rows, nextCursor));
      list.querySelector("div")?.focus({ preventScroll: true });
    };
    if (rows.length === 0 && !nextCursor) return emptyState;
    return [
      renderTable(formatLabel(key), columns, rows),
      nextCursor && renderAction("Show more", loadMore),
    ];
  };
  const list = renderAsync(() => loadPage([]));
  return list;
}

/** @param {string} feature The feature that requires a store. */
export function renderStoreRequired(feature) {
  return renderEmptyState(
    "This gateway has no database",
    "Set ",
    renderCode("DATABASE_URL"),
    ` to a Postgres database, and deploy again. It adds ${feature}.`,
  );
}
