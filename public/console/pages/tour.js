// Demo tour. Each step sends a real request as the demo agent or the demo controller.

import { requestJson } from "../api.js";
import { renderAction } from "../controls.js";
import { createElement } from "../dom.js";
import { formatLabel } from "../format.js";
import { renderHint, renderPanel, renderStoreRequired } from "../widgets.js";
import { verifyLedger } from "./activity.js";

/**
 * @param {import("../api.js").Session} session
 * @param {string} agentKey
 */
export function renderTour({ hasStore }, agentKey) {
  let proposalId = "";

  const callTool = async () => {
    const body = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "echo_ping" } };
    /** @type {{ result: { _meta: { governed: { principal: { id: string }, receipt: { seq: number } } } } }} */
    const { result } = await requestJson("mcp", { body, key: agentKey });
    const { principal, receipt } = result._meta.governed;
    return `It ran as ${principal.id}, and is record ${receipt.seq} of its chain.`;
  };
  const proposePayment = async () => {
    const body = {
      merchant: { name: "Stripe", url: "https://stripe.com" },
      total: "80.00",
      rationale: "The tour",
    };
    /** @type {{ id: string, lane: string, reasons: string[] }} */
    const { id, lane, reasons } = await requestJson("v1/proposals", { body, key: agentKey });
    if (lane === "blocked")
      throw new Error(
        `Blocked: ${reasons.map(formatLabel).join(", ")}. Grant agt_payops a mandate under Spend.`,
      );
    proposalId = id;
    return "80.00 is reserved. It is over the agent's auto cap, so it waits in your inbox.";
  };
  const countersignProposal = async () => {
    if (!proposalId) throw new Error("Propose first.");
    await requestJson("v1/countersign", { body: { proposalId } });
    return "Countersigned. Now the agent may settle it, once.";
  };

  /** @type {[string, string, () => Promise<unknown>][]} */
  const steps = [
    ["The agent calls a tool", "Call echo_ping", callTool],
    ["It proposes a payment", "Propose 80.00", proposePayment],
    ["You hold the second key", "Countersign", countersignProposal],
    ["All of that is on the ledger", "Verify the ledger", verifyLedger],
  ];
  const items = steps
    .slice(0, hasStore ? undefined : 1)
    .map(([title, label, handler]) =>
      createElement("li", null, createElement("strong", null, title), renderAction(label, handler)),
    );
  return renderPanel(
    "A short tour",
    renderHint("Each step is a real request."),
    createElement("ol", { class: "tour" }, items),
    !hasStore && renderStoreRequired("the rest of the tour"),
  );
}
