// Activity page: ledger statistics, records, verification and export.

import { requestJson, sendRequest, withQuery } from "../api.js";
import { renderColumnChart } from "../charts.js";
import { renderAction, renderForm, renderInput, renderSelect } from "../controls.js";
import { createElement, setChildren } from "../dom.js";
import { formatActor, formatCount, formatTime } from "../format.js";
import { getJsonMember, indentJson } from "../raw-json.js";
import {
  renderAsync,
  renderBadge,
  renderCode,
  renderEmptyState,
  renderHint,
  renderPaginatedTable,
  renderPanel,
} from "../widgets.js";

/** @typedef {{ ts: string, event: string, actor: string, subject?: string, chain: string, seq: number, inputs: Record<string, unknown>, rawInputs: string }} LedgerRecord */

const HOUR_MS = 3_600_000;
const HOURS_SHOWN = 48;
/** @type {[string, string][]} */
const EVENTS = [
  ["", "Everything"],
  ["tool.called", "Calls"],
  ["tool.denied", "Refusals"],
  ["request.denied", "Refused requests"],
  ["approval.*", "Approvals"],
  ["proposal.*", "Proposals"],
  ["mandate.*", "Mandates"],
  ["rail.*", "Settlements"],
  ["claim.*", "Claims"],
  ["grant.*", "OAuth grants"],
  ["identity.*", "Identities"],
  ["credential.*", "The vault"],
  ["suspension.*", "Suspensions"],
  ["config.*", "Configs"],
];

/** @param {import("../api.js").PageContext} context */
export function render({ signal }) {
  const buttons = createElement(
    "div",
    { class: "buttons" },
    renderAction("Verify the ledger", verifyLedger),
    renderAction("Export", exportLedger),
  );
  const offlineHint = renderHint(
    "An auditor needs only the export and the public key: ",
    renderCode("governed-mcp audit verify ledger.jsonl --public-key KEY"),
  );
  return [
    renderPanel(`The last ${HOURS_SHOWN} hours`, renderActivityChart(signal)),
    renderPanel("Proof", buttons, offlineHint),
    renderPanel("Records", renderRecords()),
  ];
}

export async function verifyLedger() {
  /** @type {{ ok: boolean, records: number, chains: number, flaw?: string }} */
  const {
    ok,
    records: recordCount,
    chains: chainCount,
    flaw: integrityError,
  } = await requestJson("v1/audit/verify");
  if (ok) return `Whole: ${formatCount(recordCount)} records on ${formatCount(chainCount)} chains.`;
  if (integrityError) throw new Error(`The ledger is not whole: ${integrityError}`);
  throw new Error(
    `Not verified: the ledger is too large for one request. No flaw was found in ${formatCount(recordCount)} records. To check them all, verify an export.`,
  );
}

async function exportLedger() {
  const pages = [];
  /** @type {string | null} */
  let cursor = null;
  do {
    const response = await sendRequest(withQuery("v1/audit/export", { cursor }));
    pages.push(await response.blob());
    cursor = response.headers.get("x-next-cursor");
  } while (cursor);
  const href = URL.createObjectURL(new Blob(pages, { type: "application/x-ndjson" }));
  createElement("a", { href, download: "ledger.jsonl" }).click();
  return "Saved as ledger.jsonl.";
}

/** @param {AbortSignal} signal */
function renderActivityChart(signal) {
  const chart = renderAsync(async () => {
    /** @type {{ hours: { start: string, calls: number, refusals: number }[], complete: boolean }} */
    const { hours, complete } = await requestJson("v1/audit/activity");
    // Each request counts a bounded range of the ledger, and the next request resumes after it.
    if (!complete) setTimeout(() => signal.aborted || chart.reload(), 50);
    const byStart = new Map(hours.map((hour) => [Date.parse(hour.start), hour]));
    const currentHour = Math.floor(Date.now() / HOUR_MS);
    const points = Array.from({ length: HOURS_SHOWN }, (_, index) => {
      const start = (currentHour - HOURS_SHOWN + 1 + index) * HOUR_MS;
      const { calls = 0, refusals = 0 } = byStart.get(start) ?? {};
      return { label: formatTime(new Date(start).toISOString()), values: [calls, refusals] };
    });
    return [
      renderColumnChart(["Calls", "Refused or held"], points, formatCount),
      !complete && renderHint("Still counting…"),
    ];
  });
  return chart;
}

function renderRecords() {
  let filter = {};
  /** @type {import("../widgets.js").Column<LedgerRecord>[]} */
  const columns = [
    ["Time", (record) => formatTime(record.ts), "time"],
    ["Event", (record) => renderCode(record.event)],
    ["By", (record) => formatActor(record.actor, record.subject)],
    [
      "About",
      ({ inputs }) =>
        [inputs.tool, inputs.merchant, inputs.claim, inputs.name, inputs.id].find(
          (value) => typeof value === "string",
        ),
    ],
    [
      "Outcome",
      ({ inputs }) =>
        [inputs.status, inputs.state].flatMap((value) =>
          typeof value === "string" ? [renderBadge(value)] : [],
        ),
    ],
    ["Record", renderRecordDetails],
  ];
  const list = renderPaginatedTable(
    () => withQuery("v1/audit?limit=25", filter),
    "records",
    columns,
    renderEmptyState("No record matches", "Widen the filters, or have an agent call a tool."),
    (json) => ({ ...JSON.parse(json), rawInputs: getJsonMember(json, "inputs") }),
  );
  const fields = [
    renderSelect("Event", "event", EVENTS),
    renderInput("Principal", "actor"),
    renderInput("Tool", "tool"),
    renderInput("Before", "until", { type: "datetime-local" }),
  ];
  const filterForm = renderForm(
    fields,
    "Filter",
    (getValue) => {
      const until = getValue("until") && new Date(getValue("until")).toISOString();
      filter = {
        event: getValue("event"),
        actor: getValue("actor").trim(),
        tool: getValue("tool").trim(),
        until,
      };
      return list.reload();
    },
    "",
  );
  return [filterForm, list];
}

/** @param {LedgerRecord} record */
function renderRecordDetails(record) {
  const inputsElement = createElement("pre");
  const element = createElement(
    "details",
    null,
    createElement("summary", null, `${record.chain.slice(0, 6)} #${record.seq}`),
    inputsElement,
  );
  element.addEventListener("toggle", () =>
    setChildren(inputsElement, indentJson(record.rawInputs)),
  );
  return element;
}
