//! Stores a proposal and reserves its amount.

use serde::Serialize;
use serde_json::value::RawValue;

use super::planner::EarlierProposal;
use super::{ProposalPlanner, ProposalRequest, SpendWriter, prepare_cancellation};
use crate::auth::Caller;
use crate::error::{CallError, RequestError};
use crate::features::approvals::{
    ApprovalKind, ApprovalRequest, ReviewPayload, create_request, prepare_enqueue, send_webhook,
};
use crate::features::spend::model::{DedupIndex, Proposal, Stage, Terms};
use crate::json;
use crate::ledger::Transaction;
use crate::runtime::{
    AccessBasis, Idempotency, RequestContext, commit_change, commit_with_retry, retry_on_conflict,
};
use crate::store::{Row, StoreError, Version, Write};

#[derive(Clone, Copy, Debug)]
pub(crate) struct ProposalService<'a> {
    context: &'a RequestContext,
    caller: &'a Caller,
    pub(crate) planner: ProposalPlanner<'a>,
    pub(crate) writer: SpendWriter<'a>,
}

#[derive(Debug)]
pub(crate) enum ProposalLookup {
    /// An equal request made this proposal.
    Earlier(Row<Proposal>),
    /// `proposal` is not stored yet. `dedup_version` is that of the request's [`DedupIndex`] row.
    Draft { proposal: Proposal, dedup_version: Version },
}

#[derive(Debug)]
pub(crate) struct ProposeOutcome {
    pub(crate) proposal: Proposal,
    /// Whether an earlier, equal request made `proposal`.
    pub(crate) is_duplicate: bool,
}

/// What a countersigner reviews.
#[derive(Serialize)]
struct CountersignPayload<'a> {
    #[serde(flatten)]
    terms: &'a Terms,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<&'a RawValue>,
}

impl<'a> ProposalService<'a> {
    /// Fails if the gateway runs log-only.
    pub(crate) fn new(context: &'a RequestContext, caller: &'a Caller) -> Result<Self, StoreError> {
        let planner = ProposalPlanner::new(context, caller.org())?;
        Ok(Self { context, caller, planner, writer: SpendWriter::for_caller(context, caller)? })
    }

    pub(crate) async fn propose_payment(
        self,
        request: &ProposalRequest<'_>,
        idempotency: Option<&Idempotency>,
    ) -> Result<ProposeOutcome, CallError> {
        retry_on_conflict(|| async move {
            match self.find_or_draft(request).await? {
                ProposalLookup::Earlier(row) => {
                    Ok(ProposeOutcome { proposal: row.value, is_duplicate: true })
                }
                ProposalLookup::Draft { mut proposal, dedup_version } => {
                    self.store_proposal(request, &mut proposal, dedup_version, idempotency).await?;
                    Ok(ProposeOutcome { proposal, is_duplicate: false })
                }
            }
        })
        .await
    }

    /// First releases the unusable reservations that would block `request`. The caller must retry after a
    /// write conflict.
    pub(crate) async fn find_or_draft(
        self,
        request: &ProposalRequest<'_>,
    ) -> Result<ProposalLookup, RequestError> {
        let dedup_version = loop {
            match self.planner.find_earlier_proposal(request).await? {
                EarlierProposal::Valid(earlier) => return Ok(ProposalLookup::Earlier(earlier)),
                // Until its expiry is stored, an instance with a slower clock could still settle it.
                EarlierProposal::Expired(earlier) => {
                    self.writer.expire_proposals(vec![earlier]).await?;
                }
                EarlierProposal::MandateInactive(earlier) => {
                    let prepare = || {
                        prepare_cancellation(
                            self.context,
                            self.caller,
                            &earlier.id,
                            AccessBasis::Owner,
                        )
                    };
                    let cancelled =
                        commit_with_retry(self.context, self.caller, None, prepare).await;
                    cancelled.map_err(RequestError::into_unavailable)?;
                }
                EarlierProposal::Absent { dedup_version } => break dedup_version,
            }
        };
        let mut proposal = self.planner.draft_proposal(request, &[]).await?;
        if proposal.has_insufficient_funds() && self.writer.release_expired().await?.found_expired {
            proposal = self.planner.draft_proposal(request, &[]).await?;
        }
        Ok(ProposalLookup::Draft { proposal, dedup_version })
    }

    /// Commits the draft `proposal`, with an approval request if it needs a countersignature. After a write
    /// conflict the caller must draft it again.
    pub(crate) async fn store_proposal(
        self,
        request: &ProposalRequest<'_>,
        proposal: &mut Proposal,
        dedup_version: Version,
        idempotency: Option<&Idempotency>,
    ) -> Result<(), CallError> {
        let context = self.context;
        let retention = context.settings().approvals.get_retention();
        let mut transaction = Transaction::default();
        let mut pending_approval = None;
        if matches!(proposal.stage, Stage::Pending) {
            let approval = self.create_approval(request, proposal)?;
            proposal.lock_id = Some(approval.id.clone());
            transaction.writes =
                prepare_enqueue(context, self.planner.reader.store, &approval).await?;
            pending_approval = Some(approval);
        }
        if !matches!(proposal.stage, Stage::Blocked)
            && let Some(fingerprint) = request.fingerprint()
        {
            let index = DedupIndex(proposal.id.clone());
            transaction
                .writes
                .push(Write::replace(fingerprint, dedup_version, &index).with_ttl(retention));
        }
        let now = context.now();
        transaction.merge(proposal.prepare_insert(&self.caller.config.spend, retention, now));
        commit_change(context, self.caller, idempotency, transaction, &proposal.to_view(now))
            .await?;
        if let Some(approval) = pending_approval {
            send_webhook(context, &approval, Some(&proposal.terms.to_string())).await;
        }
        Ok(())
    }

    fn create_approval(
        self,
        request: &ProposalRequest<'_>,
        proposal: &Proposal,
    ) -> Result<ApprovalRequest, RequestError> {
        let priced_call = request.priced_call.as_ref();
        let arguments = priced_call.map(|call| &*call.arguments);
        let payload = ReviewPayload {
            arguments: json::to_raw(&CountersignPayload { terms: &request.terms, arguments }),
            params: priced_call.and_then(|call| call.params.clone()),
        };
        let mut approval =
            create_request(self.context, ApprovalKind::Countersign, &request.call, payload)?;
        approval.proposal = Some(proposal.id.clone());
        approval.expires_at = proposal.expires_at;
        Ok(approval)
    }
}
