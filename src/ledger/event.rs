use serde::Serialize;

/// The type of a record, written `family.name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Event(pub(super) &'static str);

impl Event {
    /// A call that may have side effects, or that depends on stored state, is about to be sent.
    pub(crate) const TOOL_STARTED: Self = Self("tool.started");
    pub(crate) const TOOL_CALLED: Self = Self("tool.called");
    pub(crate) const TOOL_DENIED: Self = Self("tool.denied");
    /// A refusal of an authenticated request that is not a tool call.
    pub(crate) const REQUEST_DENIED: Self = Self("request.denied");
    pub(crate) const TOOL_SIMULATED: Self = Self("tool.simulated");
    pub(crate) const PACK_OPENED: Self = Self("schema.pack.opened");
    pub(crate) const PACK_DENIED: Self = Self("schema.pack.denied");
    pub(crate) const PACK_RELEASED: Self = Self("schema.pack.released");
    pub(crate) const APPROVAL_REQUESTED: Self = Self("approval.requested");
    pub(crate) const APPROVAL_GRANTED: Self = Self("approval.granted");
    pub(crate) const APPROVAL_REJECTED: Self = Self("approval.rejected");
    pub(crate) const LEDGER_PRUNED: Self = Self("ledger.pruned");
    pub(crate) const CONFIG_ACTIVATED: Self = Self("config.activated");
    pub(crate) const CREDENTIAL_PUT: Self = Self("credential.put");
    pub(crate) const CREDENTIAL_ROTATED: Self = Self("credential.rotated");
    pub(crate) const CREDENTIAL_DELETED: Self = Self("credential.deleted");
    pub(crate) const CREDENTIAL_REENCRYPTED: Self = Self("credential.reencrypted");
    pub(crate) const IDENTITY_MINTED: Self = Self("identity.minted");
    pub(crate) const IDENTITY_REVOKED: Self = Self("identity.revoked");
    pub(crate) const SUSPENSION_ADDED: Self = Self("suspension.added");
    pub(crate) const SUSPENSION_LIFTED: Self = Self("suspension.lifted");
    pub(crate) const MANDATE_GRANTED: Self = Self("mandate.granted");
    pub(crate) const MANDATE_REVOKED: Self = Self("mandate.revoked");
    pub(crate) const PROPOSAL_ROUTED: Self = Self("proposal.routed");
    pub(crate) const PROPOSAL_COUNTERSIGNED: Self = Self("proposal.countersigned");
    pub(crate) const PROPOSAL_REJECTED: Self = Self("proposal.rejected");
    pub(crate) const PROPOSAL_CANCELLED: Self = Self("proposal.cancelled");
    pub(crate) const PROPOSAL_EXPIRED: Self = Self("proposal.expired");
    pub(crate) const PROPOSAL_SETTLING: Self = Self("proposal.settling");
    pub(crate) const PROPOSAL_REOPENED: Self = Self("proposal.reopened");
    pub(crate) const PROPOSAL_RELEASED: Self = Self("proposal.released");
    pub(crate) const PROPOSAL_SETTLED: Self = Self("proposal.settled");
    pub(crate) const RAIL_STRIPE_METERED: Self = Self("rail.stripe.metered");
    pub(crate) const RAIL_X402_PAYMENT_REQUIRED: Self = Self("rail.x402.payment_required");
    pub(crate) const RAIL_X402_SETTLED: Self = Self("rail.x402.settled");
    pub(crate) const CLAIM_OPENED: Self = Self("claim.opened");
    pub(crate) const CLAIM_LOCKED: Self = Self("claim.locked");
    pub(crate) const DOCUMENT_ATTACHED: Self = Self("document.attached");
    pub(crate) const TOKENS_RECORDED: Self = Self("tokens.recorded");
    pub(crate) const ENGINE_ATTACHED: Self = Self("engine.attached");
    pub(crate) const PROPOSAL_ATTACHED: Self = Self("proposal.attached");
    pub(crate) const RECEIPT_ATTACHED: Self = Self("receipt.attached");
    pub(crate) const EVIDENCE_SEALED: Self = Self("evidence.sealed");
    pub(crate) const SESSION_OPENED: Self = Self("session.opened");
    pub(crate) const SESSION_CLOSED: Self = Self("session.closed");
    pub(crate) const GRANT_ISSUED: Self = Self("grant.issued");
    pub(crate) const GRANT_REFRESHED: Self = Self("grant.refreshed");
    pub(crate) const GRANT_REVOKED: Self = Self("grant.revoked");
    pub(crate) const CONNECTION_MADE: Self = Self("connection.made");
    pub(crate) const CONNECTION_REFRESHED: Self = Self("connection.refreshed");
    pub(crate) const CONNECTION_REMOVED: Self = Self("connection.removed");
}
