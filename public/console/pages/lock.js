// The card that shows an approver one call, review or payment.

import { encodePath, sendRequest } from "../api.js";
import { renderAction, renderInput } from "../controls.js";
import { createElement, setChildren } from "../dom.js";
import { formatActor, formatMoney, formatRemainingTime, formatTime } from "../format.js";
import { getJsonMember, indentJson } from "../raw-json.js";
import { renderBadge, renderCode, renderDefinitionList, renderHint } from "../widgets.js";

/**
 * @typedef {object} Lock
 * @property {string} lockId
 * @property {"approval" | "review" | "countersign"} kind
 * @property {"PENDING" | "LOCKED" | "REJECTED" | "EXPIRED"} state
 * @property {string} principal
 * @property {string | null} subject
 * @property {string} tool
 * @property {string | null} policy
 * @property {string} [condition]
 * @property {string[] | null} approvers
 * @property {{ totalCents: number, currency: string, merchant: { url: string } }} [arguments]
 * @property {string} createdAt
 * @property {string} expiresAt
 * @property {string | null} decidedBy
 * @property {string | null} decidedAt
 * @property {string | null} notes
 * @property {string | null} outcome
 * @property {string | null} identicalRanAt
 */

const KIND_LABELS = {
  approval: { name: "Call", approve: "Approve", reject: "Reject" },
  review: { name: "Review of a call that has run", approve: "Looks right", reject: "Flag it" },
  countersign: { name: "Payment", approve: "Countersign", reject: "Reject" },
};
/** @type {Record<string, string>} */
const OUTCOME_LABELS = {
  awaiting_agent: "Waiting for the agent",
  ran: "Ran",
  failed: "Failed",
  unknown: "Outcome not known",
  expired: "Never ran",
};

/** @param {Lock} lock */
export function renderLockState({ state }) {
  return renderBadge(state === "LOCKED" ? "approved" : state);
}

/** @param {Lock} lock */
export function renderLockOutcome({ outcome, kind }) {
  return (
    outcome &&
    renderBadge(
      outcome,
      outcome === "ran" && kind === "countersign" ? "Settled" : OUTCOME_LABELS[outcome],
    )
  );
}

/** @param {string} id */
export async function fetchLock(id) {
  return (await sendRequest(encodePath`v1/locks/${id}`)).text();
}

/**
 * @param {string} json The lock's raw JSON from the gateway.
 * @param {boolean} canDecide
 */
export function createLockCard(json, canDecide) {
  /** @type {Lock} */
  let lock = JSON.parse(json);
  const { lockId, kind, tool, policy, condition, identicalRanAt } = lock;
  const rawArguments = getJsonMember(json, "arguments");
  const params = getJsonMember(json, "params");
  const status = createElement("div", { class: "badges" });
  const decisionElement = createElement("div", { role: "status" });

  const notes = renderInput("Notes, for the ledger and the agent", "notes", { maxlength: 1000 });
  const createDecisionHandler = (/** @type {string} */ decision) => async () => {
    const body = { lockId, decision, notes: notes.querySelector("input")?.value };
    update(await (await sendRequest("v1/locks", { body })).text());
    card.focus({ preventScroll: true });
  };
  const buttons = [
    rawArguments &&
      renderAction(KIND_LABELS[kind].approve, createDecisionHandler("approve"), {
        className: "primary",
      }),
    renderAction(KIND_LABELS[kind].reject, createDecisionHandler("reject"), {
      className: "danger",
    }),
  ];
  const controls = createElement(
    "div",
    { class: "decision" },
    canDecide
      ? [notes, createElement("div", { class: "buttons" }, buttons)]
      : renderHint("Deciding takes the role approver."),
  );

  const card = createElement(
    "article",
    { class: "panel", tabindex: -1, "aria-label": formatTitle(lock) },
    createElement(
      "div",
      { class: "heading" },
      createElement(
        "div",
        null,
        renderHint(KIND_LABELS[kind].name),
        createElement("h2", null, formatTitle(lock)),
      ),
      status,
    ),
    renderDefinitionList([
      ["Asked by", formatActor(lock.principal, lock.subject)],
      ["Tool", kind === "countersign" && renderCode(tool)],
      [
        "Rule",
        [
          policy ?? (kind === "countersign" ? "Over the auto cap" : "A rule with no name"),
          condition && ", when ",
          condition && renderCode(condition),
        ],
      ],
      ["Approvers", lock.approvers?.join(", ")],
      ["Asked", createElement("a", { href: `#/inbox/${lockId}` }, formatTime(lock.createdAt))],
    ]),
    identicalRanAt &&
      createElement(
        "p",
        { class: "notice" },
        `An identical call already ran, on ${formatTime(identicalRanAt)}.`,
      ),
    rawArguments
      ? createElement("pre", { class: "arguments" }, indentJson(rawArguments))
      : renderHint("Its arguments cannot be read, as their secret has gone."),
    params && renderHint("It also sends these, which no rule has checked:"),
    params && createElement("pre", { class: "arguments" }, indentJson(params)),
    controls,
    decisionElement,
  );

  /** @param {string} latestJson */
  function update(latestJson) {
    const previousDecidedAt = lock.decidedAt;
    /** @type {Lock} */
    const latestLock = JSON.parse(latestJson);
    // Ignore a stale response to a poll that started before the decision.
    if (previousDecidedAt && !latestLock.decidedAt) return;
    lock = latestLock;
    const isPending = lock.state === "PENDING";
    setChildren(
      status,
      renderLockState(lock),
      renderLockOutcome(lock),
      isPending &&
        kind !== "review" &&
        createElement("span", { class: "hint" }, formatRemainingTime(lock.expiresAt)),
    );
    controls.hidden = !isPending;
    if (lock.decidedAt && (!previousDecidedAt || !decisionElement.firstChild)) {
      setChildren(
        decisionElement,
        renderDefinitionList([
          ["Decided", `${formatTime(lock.decidedAt)} by ${lock.decidedBy}`],
          ["Notes", lock.notes],
        ]),
      );
    }
  }
  update(json);
  const isFinal = () =>
    lock.state !== "PENDING" && !["awaiting_agent", "unknown"].includes(lock.outcome ?? "");
  return { card, update, isFinal };
}

/** @param {Lock} lock */
function formatTitle({ kind, tool, arguments: terms }) {
  if (kind !== "countersign" || !terms) return tool;
  // Show the parsed hostname, because the URL's text can be misleading.
  const { url } = terms.merchant;
  const host = new URL(url.includes("://") ? url : `https://${url.trim()}`).hostname;
  return `${formatMoney(terms.totalCents, terms.currency)} at ${host}`;
}
