// Inbox page: pending approvals, reviews and countersignatures. Loading it changes no state.

import { poll, requestJson, sendRequest } from "../api.js";
import { renderError } from "../controls.js";
import { createElement, setChildren } from "../dom.js";
import { formatActor, formatTime } from "../format.js";
import { getJsonMember, splitJson } from "../raw-json.js";
import {
  renderCode,
  renderEmptyState,
  renderHint,
  renderPaginatedTable,
  renderPanel,
  renderTable,
} from "../widgets.js";
import { CLAIM_COLUMNS } from "./evidence.js";
import { createLockCard, fetchLock, renderLockOutcome, renderLockState } from "./lock.js";

/** @typedef {import("../api.js").PageContext} PageContext */

const POLL_INTERVAL_MS = 2500;
const MAX_CARDS = 50;

/** @param {PageContext} context */
export function render(context) {
  return context.id ? renderLock(context) : renderInbox(context);
}

/** @param {PageContext} context */
async function renderLock({ session, id, signal }) {
  const { card, update, isFinal } = createLockCard(
    await fetchLock(id),
    session.roles.includes("approver"),
  );
  const errorElement = startPolling(signal, async () => isFinal() || update(await fetchLock(id)));
  return [createElement("a", { href: "#/inbox" }, "← Everything that waits"), errorElement, card];
}

/** @param {PageContext} context */
async function renderInbox({ session, signal }) {
  /** @type {Map<string, ReturnType<typeof createLockCard>>} */
  const cards = new Map();
  const summary = createElement("div", { role: "status" });
  const list = createElement("div", { class: "stack" });
  const claims = createElement("div");
  const rendered = { summary: "", claims: "" };

  const refreshLocks = async () => {
    const page = await (await sendRequest(`v1/locks?state=pending&limit=${MAX_CARDS}`)).text();
    const pending = new Map(
      splitJson(getJsonMember(page, "locks") ?? "").map((json) => [
        String(JSON.parse(json).lockId),
        json,
      ]),
    );
    // Append new cards, so that existing buttons do not move during a click.
    for (const [id, json] of [...pending].reverse().filter(([id]) => !cards.has(id))) {
      const newCard = createLockCard(json, session.roles.includes("approver"));
      cards.set(id, newCard);
      list.append(newCard.card);
    }
    await Promise.all(
      [...cards].map(
        async ([id, { update, isFinal }]) =>
          isFinal() || update(pending.get(id) ?? (await fetchLock(id))),
      ),
    );
    const summaryText = cards.size
      ? `${pending.size}${getJsonMember(page, "nextCursor") === "null" ? "" : " or more"} waiting. This page updates by itself.`
      : "none";
    if (summaryText !== rendered.summary)
      setChildren(summary, cards.size ? renderHint(summaryText) : renderEmptyInbox());
    rendered.summary = summaryText;
  };
  const refreshClaims = async () => {
    /** @type {{ claims: import("./evidence.js").ClaimSummary[] }} */
    const page = await requestJson("v1/claims?lockState=EXPLORING&limit=25");
    const lockableClaims = page.claims.filter((claim) => claim.documentCount > 0);
    if (JSON.stringify(lockableClaims) !== rendered.claims)
      setChildren(
        claims,
        lockableClaims.length > 0 &&
          renderPanel(
            "Claims to lock",
            renderTable("Claims to lock", CLAIM_COLUMNS, lockableClaims),
          ),
      );
    rendered.claims = JSON.stringify(lockableClaims);
  };
  const refresh = () => Promise.all([refreshLocks(), refreshClaims()]);
  await refresh();
  return [
    startPolling(signal, refresh),
    summary,
    list,
    claims,
    renderPanel("Recent requests", renderHistory()),
  ];
}

/**
 * Polls `refresh` and returns the element that displays its errors.
 * @param {AbortSignal} signal
 * @param {() => Promise<unknown>} refresh
 */
function startPolling(signal, refresh) {
  const errorElement = createElement("div");
  poll(POLL_INTERVAL_MS, signal, () =>
    refresh().then(
      () => setChildren(errorElement),
      (error) => errorElement.firstChild ?? setChildren(errorElement, renderError(error)),
    ),
  );
  return errorElement;
}

function renderHistory() {
  /** @type {import("../widgets.js").Column<import("./lock.js").Lock>[]} */
  const columns = [
    ["Tool", (lock) => createElement("a", { href: `#/inbox/${lock.lockId}` }, lock.tool)],
    ["Asked by", (lock) => formatActor(lock.principal, lock.subject)],
    ["Asked", (lock) => formatTime(lock.createdAt)],
    ["Decided by", (lock) => lock.decidedBy],
    ["State", (lock) => [renderLockState(lock), " ", renderLockOutcome(lock)]],
  ];
  return renderPaginatedTable(
    () => "v1/locks?limit=10",
    "locks",
    columns,
    renderHint("There have been none yet."),
  );
}

function renderEmptyInbox() {
  return renderEmptyState(
    "No call or payment is waiting",
    "A rule with ",
    renderCode('"mode": "required"'),
    " holds a call here, as does a payment over an agent's auto cap. This page updates by itself.",
  );
}
