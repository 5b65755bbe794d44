// Evidence page: claims, their attachments, locking and sealed packs.

import { encodePath, requestJson } from "../api.js";
import { renderForm, renderInput } from "../controls.js";
import { createElement } from "../dom.js";
import { formatActor, formatCount, formatLabel, formatMoney, formatTime } from "../format.js";
import {
  renderAsync,
  renderBadge,
  renderCode,
  renderDefinitionList,
  renderEmptyState,
  renderHint,
  renderPaginatedTable,
  renderPanel,
  renderTable,
} from "../widgets.js";

/** @typedef {{ id: string, title: string, agentId: string, lockState: string, documentCount: number, createdAt: string }} ClaimSummary */
/** @typedef {{ kind: "lease" | "revenue" | "sbc", version: number, inputs: object, payload: { schedule: Record<string, unknown>[], journalEntries: unknown } }} EngineRun */
/**
 * @typedef {object} ClaimDetails
 * @property {string} narrative
 * @property {string | null} subject
 * @property {string} digest
 * @property {string | null} lockedBy
 * @property {string | null} lockedAt
 * @property {{ name: string, sha256: string, bytes: number | null }[]} documents
 * @property {EngineRun[]} engineOutputs
 * @property {{ model: string, tokens: number, amountCents: number }[]} tokenEvents
 * @property {{ id: string, merchant: { url: string }, totalCents: number, currency: string }[]} proposals
 * @property {{ record: { ts: string, event: string, actor: string, inputs: { tool?: string } } }[]} receipts
 */
/** @typedef {ClaimSummary & ClaimDetails} Claim */
/** @typedef {import("../dom.js").Child} Child */
/**
 * @template T
 * @typedef {import("../widgets.js").Column<T>} Column
 */

const ENGINE_TITLES = {
  lease: "Lease, ASC 842",
  revenue: "Revenue, ASC 606",
  sbc: "Share-based compensation, ASC 718",
};

/** @type {Column<ClaimSummary>[]} */
export const CLAIM_COLUMNS = [
  ["Claim", ({ id, title }) => createElement("a", { href: `#/evidence/${id}` }, title)],
  ["Opened by", ({ agentId }) => agentId],
  ["Opened", ({ createdAt }) => formatTime(createdAt), "time"],
  ["Documents", ({ documentCount }) => documentCount, "numeric"],
  ["State", renderClaimState],
];

/** @param {import("../api.js").PageContext} context */
export function render({ id, session }) {
  if (!id) {
    const emptyState = renderEmptyState(
      "There is no claim yet",
      "An agent with the scope ",
      renderCode("tools:evidence"),
      " opens one, and backs it with documents and figures. You then lock it here.",
    );
    return renderPanel(
      "Claims",
      renderPaginatedTable(() => "v1/claims?limit=25", "claims", CLAIM_COLUMNS, emptyState),
    );
  }
  const page = renderAsync(async () => {
    /** @type {Claim} */
    const claim = await requestJson(encodePath`v1/claims/${id}`);
    const lockPanel = claim.lockedAt
      ? renderSealedPanel(claim)
      : session.roles.includes("approver") && renderLockPanel(claim, page.reload);
    return [
      renderSummary(claim),
      ...renderAttachments(claim),
      ...claim.engineOutputs.map(renderEngineRun),
      lockPanel,
    ];
  });
  return [createElement("a", { href: "#/evidence" }, "← All claims"), page];
}

/** @param {ClaimSummary} claim */
function renderClaimState({ lockState }) {
  return renderBadge(lockState, lockState === "LOCKED" ? "Sealed" : "Open");
}

/** @param {Claim} claim */
function renderSummary(claim) {
  const details = renderDefinitionList([
    ["State", renderClaimState(claim)],
    ["Opened", `${formatTime(claim.createdAt)} by ${formatActor(claim.agentId, claim.subject)}`],
    ["Locked", claim.lockedAt && `${formatTime(claim.lockedAt)} by ${claim.lockedBy}`],
    ["Digest", renderCode(claim.digest)],
  ]);
  return renderPanel(claim.title, createElement("p", { class: "prose" }, claim.narrative), details);
}

/** @param {Claim} claim */
function renderAttachments({ documents, tokenEvents, proposals, receipts }) {
  /** @type {<T>(title: string, rows: T[], columns: Column<T>[]) => Node | false} */
  const renderSection = (title, rows, columns) =>
    rows.length > 0 && renderPanel(title, renderTable(title, columns, rows));
  return [
    renderSection("Source documents", documents, [
      ["Name", ({ name }) => name],
      ["SHA-256", ({ sha256 }) => renderCode(sha256)],
      [
        "Bytes",
        ({ bytes }) => (bytes === null ? "Only its hash was given" : formatCount(bytes)),
        "numeric",
      ],
    ]),
    renderSection("Token spend", tokenEvents, [
      ["Model", ({ model }) => model],
      ["Tokens", ({ tokens }) => formatCount(tokens), "numeric"],
      ["Cents", ({ amountCents }) => formatCount(amountCents), "numeric"],
    ]),
    renderSection("Settled proposals", proposals, [
      ["Proposal", ({ id }) => renderCode(id)],
      ["Merchant", ({ merchant }) => merchant.url],
      ["Amount", ({ totalCents, currency }) => formatMoney(totalCents, currency), "numeric"],
    ]),
    renderSection("Ledger records", receipts, [
      ["Time", ({ record }) => formatTime(record.ts)],
      ["Event", ({ record }) => renderCode(record.event)],
      ["By", ({ record }) => record.actor],
      ["Tool", ({ record }) => record.inputs.tool],
    ]),
  ];
}

/** @param {EngineRun} run */
function renderEngineRun({
  kind,
  version,
  inputs,
  payload: { schedule, journalEntries, ...results },
}) {
  const names = [...new Set(schedule.flatMap(Object.keys))];
  /** @type {Column<Record<string, unknown>>[]} */
  const columns = names.map((name) => [
    formatLabel(name),
    (row) => renderValue(row[name]),
    "numeric",
  ]);
  const renderCollapsible = (/** @type {string} */ title, /** @type {unknown} */ value) => {
    const element = createElement("details", null, createElement("summary", null, title));
    element.addEventListener(
      "toggle",
      () => element.append(createElement("div", null, renderValue(value))),
      {
        once: true,
      },
    );
    return element;
  };
  const summaryResults = Object.fromEntries(
    Object.entries(results).filter(([, value]) => typeof value === "string"),
  );
  return renderPanel(
    ENGINE_TITLES[kind],
    renderValue(summaryResults),
    createElement(
      "div",
      { class: "schedule" },
      renderTable(`Schedule of ${ENGINE_TITLES[kind]}`, columns, schedule),
    ),
    renderCollapsible("Inputs", inputs),
    renderCollapsible("Every result and judgment", results),
    renderCollapsible("Journal entries", journalEntries),
    renderHint(`Engine version ${version}`),
  );
}

/**
 * @param {unknown} value
 * @returns {Child}
 */
function renderValue(value) {
  if (value === null || value === undefined) return null;
  if (Array.isArray(value))
    return (
      value.length > 0 &&
      value.map((item) => createElement("div", { class: "item" }, renderValue(item)))
    );
  return typeof value === "object"
    ? renderDefinitionList(
        Object.entries(value).map(([name, member]) => [formatLabel(name), renderValue(member)]),
      )
    : String(value);
}

/**
 * @param {Claim} claim
 * @param {() => Promise<void>} reload
 */
function renderLockPanel({ id, digest, documents }, reload) {
  if (documents.length === 0)
    return renderPanel("Lock", renderHint("It can be locked once it has a source document."));
  const lockForm = renderForm(
    [renderInput("Notes", "notes", { maxlength: 1000 })],
    "Lock and seal",
    (getValue) =>
      requestJson(encodePath`v1/claims/${id}/lock`, {
        body: { digest, notes: getValue("notes") },
      }).then(reload),
  );
  return renderPanel(
    "Lock",
    renderHint(
      "This seals exactly what you see here, for good. If anything is attached meanwhile, it is refused.",
    ),
    lockForm,
  );
}

/** @param {Claim} claim */
function renderSealedPanel({ id }) {
  const path = encodePath`v1/evidence/${id}`;
  const links = [
    createElement(
      "a",
      { class: "button primary", href: `${path}?format=html` },
      "Open the sealed report",
    ),
    createElement(
      "a",
      { class: "button", href: path, download: `${id}.json` },
      "Download the pack",
    ),
  ];
  return renderPanel(
    "Sealed",
    createElement("div", { class: "buttons" }, links),
    renderHint(
      "An auditor checks it with ",
      renderCode("governed-mcp evidence verify FILE --public-key KEY"),
    ),
  );
}
