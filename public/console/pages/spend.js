// Spend page: settled totals, mandates and proposals.

import { encodePath, requestJson, withQuery } from "../api.js";
import { renderBarChart, renderColumnChart } from "../charts.js";
import { renderAction, renderForm, renderInput, renderSelect } from "../controls.js";
import { createElement } from "../dom.js";
import { formatActor, formatLabel, formatMoney, formatTime, parseCents } from "../format.js";
import {
  renderAsync,
  renderBadge,
  renderCode,
  renderEmptyState,
  renderHint,
  renderPaginatedTable,
  renderPanel,
} from "../widgets.js";

/** @typedef {{ id: string, agent: string, merchantUrl: string, currency: string, state: string, validUntil: string, grantedCents: number, remainingCents: number, reservedCents: number, settledCents: number }} Mandate */
/** @typedef {{ id: string, agent: string, subject?: string, merchant: { url: string }, totalCents: number, currency: string, state: string, reasons: string[], createdAt: string, lockId?: string }} Proposal */
/** @typedef {{ day: string, currency: string, settledCents: number }} DailyTotal */
/**
 * @template T
 * @typedef {import("../widgets.js").Column<T>} Column
 */

const DAY_MS = 86_400_000;
const DAYS_SHOWN = 30;

/** @param {import("../api.js").PageContext} context */
export function render({ session }) {
  const isAdmin = session.roles.includes("admin");
  const list = renderMandates(isAdmin);
  return [
    renderPanel(`Settled in the last ${DAYS_SHOWN} days`, renderAsync(renderSpendCharts)),
    renderPanel(
      "Mandates",
      list,
      isAdmin && [
        createElement("h3", null, "Grant a mandate"),
        renderAsync(() => renderGrantForm(list.reload)),
      ],
    ),
    renderPanel("Proposals", renderProposals(isAdmin)),
  ];
}

async function renderSpendCharts() {
  const days = Array.from({ length: DAYS_SHOWN }, (_, index) =>
    new Date(Date.now() - (DAYS_SHOWN - 1 - index) * DAY_MS).toISOString().slice(0, 10),
  );
  /** @type {DailyTotal[]} */
  const totals = [];
  /** @type {string | undefined} */
  let cursor;
  do {
    /** @type {{ spend: DailyTotal[], nextCursor?: string }} */
    const page = await requestJson(withQuery("v1/spend?limit=1000", { since: days[0], cursor }));
    totals.push(...page.spend);
    cursor = page.nextCursor;
  } while (cursor);
  if (totals.length === 0)
    return renderEmptyState(
      "Nothing has been settled",
      "An agent can spend once it has a mandate, and ",
      renderCode("spend"),
      " caps in the config.",
    );

  return [...new Set(totals.map((total) => total.currency))].map((currency) => {
    const sumSettledCents = (/** @type {string} */ day) =>
      totals
        .filter((total) => total.day === day && total.currency === currency)
        .reduce((sum, total) => sum + total.settledCents, 0);
    return renderColumnChart(
      ["Settled"],
      days.map((day) => ({ label: day, values: [sumSettledCents(day)] })),
      (cents) => formatMoney(cents, currency),
    );
  });
}

/** @param {boolean} isAdmin */
function renderMandates(isAdmin) {
  const renderRevokeButton = (/** @type {Mandate} */ { id, agent }) =>
    renderAction(
      "Revoke",
      () => requestJson(encodePath`v1/mandates/${id}`, { method: "DELETE" }).then(list.reload),
      {
        className: "danger",
        confirmation: `Revoke this mandate of ${agent}? Nothing more can be settled under it.`,
      },
    );
  /** @type {Column<Mandate>[]} */
  const columns = [
    [
      "Agent",
      ({ agent, merchantUrl }) => [
        agent,
        renderHint(merchantUrl === "any" ? "Any merchant" : merchantUrl),
      ],
    ],
    [
      "Granted",
      (row) => [
        formatMoney(row.grantedCents, row.currency),
        renderBarChart([row.settledCents, row.reservedCents], row.grantedCents),
      ],
      "numeric",
    ],
    ["Settled", (row) => formatMoney(row.settledCents, row.currency), "numeric"],
    ["Reserved", (row) => formatMoney(row.reservedCents, row.currency), "numeric"],
    [
      "Left",
      (row) => createElement("strong", null, formatMoney(row.remainingCents, row.currency)),
      "numeric",
    ],
    ["Until", ({ validUntil }) => formatTime(validUntil)],
    [
      "State",
      (row) =>
        createElement(
          "div",
          { class: "badges" },
          renderBadge(row.state),
          isAdmin && row.state === "active" && renderRevokeButton(row),
        ),
    ],
  ];
  const list = renderPaginatedTable(
    () => "v1/mandates?limit=25",
    "mandates",
    columns,
    renderEmptyState(
      "There is no mandate",
      "So no agent can spend a cent. An admin grants one here.",
    ),
  );
  return list;
}

/** @param {() => Promise<void>} reload */
async function renderGrantForm(reload) {
  /** @type {{ principals: { id: string, spend: { totalCapCents: number, currency: string } }[] }} */
  const { principals } = await requestJson("v1/principals");
  const spenders = principals.filter(({ spend }) => spend.totalCapCents > 0);
  if (spenders.length === 0)
    return renderHint(
      "No principal may spend. Give one ",
      renderCode("spend"),
      " caps in the config first.",
    );
  const fields = [
    renderSelect(
      "Agent",
      "agent",
      spenders.map(({ id, spend }) => [id, `${id} (${spend.currency})`]),
    ),
    renderInput("Amount", "amount", {
      required: true,
      inputmode: "decimal",
      placeholder: "200.00",
    }),
    renderInput("Merchant", "merchant", { placeholder: "Any, or stripe.com" }),
    renderInput("Through", "until", { type: "date", required: true }),
  ];
  return renderForm(fields, "Grant", async (getValue, element) => {
    const agent = getValue("agent");
    const currency = spenders.find(({ id }) => id === agent)?.spend.currency ?? "";
    const remainingCents = parseCents(getValue("amount"), currency);
    await requestJson("v1/mandates", {
      body: {
        agent,
        remainingCents,
        currency,
        merchantUrl: getValue("merchant").trim() || "any",
        validUntil: getValue("until"),
      },
    });
    element.reset();
    await reload();
    return `Granted ${formatMoney(remainingCents, currency)} to ${agent}.`;
  });
}

/** @param {boolean} isAdmin */
function renderProposals(isAdmin) {
  /** @type {(id: string, outcome: string) => Node} */
  const renderResolveButton = (id, outcome) =>
    renderAction(
      `Mark ${outcome}`,
      () =>
        requestJson(encodePath`v1/proposals/${id}/resolve`, { body: { outcome } }).then(
          list.reload,
        ),
      { confirmation: `Have you checked with the rail? This marks it ${outcome} for good.` },
    );
  /** @type {Column<Proposal>[]} */
  const columns = [
    ["Proposed", ({ createdAt }) => formatTime(createdAt), "time"],
    ["Agent", ({ agent, subject }) => formatActor(agent, subject)],
    ["Merchant", ({ merchant }) => merchant.url],
    ["Amount", ({ totalCents, currency }) => formatMoney(totalCents, currency), "numeric"],
    [
      "State",
      ({ id, state, reasons, lockId }) =>
        createElement(
          "div",
          { class: "badges" },
          renderBadge(state, state === "settling" ? "Outcome not known" : undefined),
          state === "blocked" && renderHint(reasons.map(formatLabel).join(", ")),
          state === "pending" && createElement("a", { href: `#/inbox/${lockId}` }, "Open"),
          state === "settling" &&
            isAdmin && [renderResolveButton(id, "settled"), renderResolveButton(id, "released")],
        ),
    ],
  ];
  const list = renderPaginatedTable(
    () => "v1/proposals?limit=25",
    "proposals",
    columns,
    renderEmptyState(
      "No agent has proposed anything",
      "They do so with the tools of the scope ",
      renderCode("tools:payments"),
      ".",
    ),
  );
  return [
    list,
    createElement(
      "a",
      { href: "v1/proposals?format=csv&limit=1000", download: "proposals.csv" },
      "Download the latest 1,000 as CSV",
    ),
  ];
}
