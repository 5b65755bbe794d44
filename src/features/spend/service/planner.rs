//! The read-only part of proposing, which a dry run and a real call share.

use futures_util::future::try_join;
use serde::Serialize;

use super::SpendReader;
use super::reader::sum_cents;
use super::writer::MAX_EXPIRED_PER_REQUEST;
use crate::crypto::Sha256Digest;
use crate::error::{CallError, RequestError};
use crate::features::approvals::{ApprovalRequest, ReviewPayload, build_approval_error};
use crate::features::spend::error::{SpendError, build_blocked_error};
use crate::features::spend::model::{
    ChargeAcknowledgement, DedupIndex, DedupKind, Funds, PrepaidRound, Proposal, Stage, Terms,
};
use crate::pipeline::Verdict;
use crate::policy::EvaluatedCall;
use crate::runtime::{ReadOnlyContext, RetryError};
use crate::store::{Row, StoreError, Version, Write};

#[derive(Debug)]
pub(crate) struct ProposalRequest<'a> {
    pub(super) call: EvaluatedCall<'a>,
    pub(super) terms: Terms,
    dedup: Option<DedupKey>,
    /// For a priced call: the call that its countersigner reviews.
    pub(crate) priced_call: Option<ReviewPayload>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ProposalPlanner<'a> {
    context: &'a ReadOnlyContext,
    pub(crate) reader: SpendReader,
}

/// A round trip of a priced call that an earlier round trip has paid for.
#[derive(Debug)]
pub(crate) struct Prepayment {
    pub(crate) proposal: Proposal,
    /// Deletes the [`PrepaidRound`] row, so that it is used once.
    pub(crate) consume_write: Write,
}

/// The proposal that an equal request made.
pub(super) enum EarlierProposal {
    Valid(Row<Proposal>),
    /// It has expired, but still reserves its amount.
    Expired(Row<Proposal>),
    /// It still reserves its amount, but can never settle.
    MandateInactive(Row<Proposal>),
    Absent {
        dedup_version: Version,
    },
}

#[derive(Debug)]
struct DedupKey {
    kind: DedupKind,
    /// The id of the [`DedupIndex`] row.
    fingerprint: String,
}

impl<'a> ProposalRequest<'a> {
    pub(crate) fn new(call: EvaluatedCall<'a>, terms: Terms) -> Self {
        Self { call, terms, dedup: None, priced_call: None }
    }

    /// Two of a caller's requests are equal if their `kind` and `fingerprint_input` are.
    pub(crate) fn with_dedup(self, kind: DedupKind, fingerprint_input: &impl Serialize) -> Self {
        let digest =
            Sha256Digest::hash_json(&(&self.call.caller().binding, kind, fingerprint_input));
        Self { dedup: Some(DedupKey { kind, fingerprint: digest.to_string() }), ..self }
    }

    pub(crate) fn fingerprint(&self) -> Option<&str> {
        self.dedup.as_ref().map(|dedup| dedup.fingerprint.as_str())
    }
}

impl<'a> ProposalPlanner<'a> {
    /// Fails if the gateway runs log-only.
    pub(crate) fn new(context: &'a ReadOnlyContext, org: &str) -> Result<Self, StoreError> {
        Ok(Self { context, reader: SpendReader::new(context, org)? })
    }

    /// The verdict of a dry run. Reservations that a real call would release count as available.
    pub(crate) async fn simulate_proposal(
        self,
        request: &ProposalRequest<'_>,
    ) -> Result<Verdict, CallError> {
        let mut releasable = match self.find_earlier_proposal(request).await? {
            EarlierProposal::Valid(earlier) => {
                self.check_authorized(&earlier.value).await?;
                return Ok(Verdict::Allowed);
            }
            EarlierProposal::Expired(earlier) | EarlierProposal::MandateInactive(earlier) => {
                vec![earlier.value]
            }
            EarlierProposal::Absent { .. } => Vec::new(),
        };
        let mut draft = self.draft_proposal(request, &releasable).await?;
        if draft.has_insufficient_funds() {
            // `list_expired` returns these again.
            let now = self.reader.now();
            releasable.retain(|earlier| !earlier.is_due_to_expire(now));
            let expired = self.reader.list_expired(MAX_EXPIRED_PER_REQUEST.into()).await?;
            releasable.extend(expired.into_iter().map(|row| row.value));
            draft = self.draft_proposal(request, &releasable).await?;
        }
        if matches!(draft.stage, Stage::Pending) {
            return Ok(Verdict::PendingHuman);
        }
        self.check_authorized(&draft).await?;
        Ok(Verdict::Allowed)
    }

    /// Refuses a proposal that is blocked, rejected or not yet countersigned.
    pub(crate) async fn check_authorized(self, proposal: &Proposal) -> Result<(), CallError> {
        match &proposal.stage {
            Stage::Blocked => Err(build_blocked_error(proposal)),
            Stage::Pending | Stage::Rejected => {
                let approval = self.read_approval(proposal).await?.ok_or(RetryError::Contended)?;
                Err(build_approval_error(self.context, &approval))
            }
            _ => Ok(()),
        }
    }

    /// Returns `None` if the proposal needed no countersignature.
    pub(crate) async fn read_approval(
        self,
        proposal: &Proposal,
    ) -> Result<Option<ApprovalRequest>, RequestError> {
        let Some(approval_id) = &proposal.lock_id else { return Ok(None) };
        let row = self.reader.store.read::<ApprovalRequest>(approval_id).await?;
        Ok(Some(row.ok_or(RetryError::Contended)?.value))
    }

    pub(crate) async fn find_prepayment(
        self,
        request: &ProposalRequest<'_>,
    ) -> Result<Option<Prepayment>, RequestError> {
        let Some(fingerprint) = request.fingerprint() else { return Ok(None) };
        let next_row = self.reader.store.list::<PrepaidRound>(fingerprint, 1).await?.pop();
        let Some(row) = next_row.filter(|row| row.id.starts_with(fingerprint)) else {
            return Ok(None);
        };
        let proposal = self.reader.read_proposal(&row.value.0).await?.value;
        if !self.reader.has_active_mandate(&proposal).await? {
            return Ok(None);
        }
        Ok(Some(Prepayment {
            proposal,
            consume_write: Write::delete::<PrepaidRound>(&row.id, row.version),
        }))
    }

    pub(super) async fn find_earlier_proposal(
        self,
        request: &ProposalRequest<'_>,
    ) -> Result<EarlierProposal, RequestError> {
        let store = self.reader.store;
        let never_requested = EarlierProposal::Absent { dedup_version: Version::ABSENT };
        let Some(dedup) = &request.dedup else { return Ok(never_requested) };
        let Some(index_row) = store.read::<DedupIndex>(&dedup.fingerprint).await? else {
            return Ok(never_requested);
        };
        let earlier = self.reader.read_proposal(&index_row.value.0).await?;
        if earlier.value.terms.total_cents != request.terms.total_cents {
            return Err(SpendError::IdempotencyKeyReused.into());
        }
        let acknowledged_at = match dedup.kind {
            DedupKind::Charge => {
                store.read::<ChargeAcknowledgement>(&earlier.id).await?.map(|row| row.value.0)
            }
            _ => None,
        };
        let is_duplicate =
            dedup.kind.is_duplicate_of(&earlier.value, acknowledged_at, self.reader.now());
        Ok(match (is_duplicate, earlier.value.stage.is_open()) {
            (true, true) if !self.reader.has_active_mandate(&earlier.value).await? => {
                EarlierProposal::MandateInactive(earlier)
            }
            (true, _) => EarlierProposal::Valid(earlier),
            (false, true) => EarlierProposal::Expired(earlier),
            (false, false) => EarlierProposal::Absent { dedup_version: index_row.version },
        })
    }

    /// Returns an unstored proposal. The amounts of `released` count as available.
    pub(super) async fn draft_proposal(
        self,
        request: &ProposalRequest<'_>,
        released: &[Proposal],
    ) -> Result<Proposal, RequestError> {
        let caller = request.call.caller();
        let (mandate_id, cap_used_cents) = try_join(
            self.select_mandate(&caller.principal.id, &request.terms, released),
            self.reader.read_cap_usage(caller, released),
        )
        .await?;
        let funds = Funds { mandate_id, cap_used_cents };
        let ttl = self.context.settings().approvals.ttl();
        Ok(Proposal::new(caller, request.terms.clone(), funds, ttl, self.reader.now())?)
    }

    /// Returns the id of the oldest mandate that matches `terms` and has a sufficient balance.
    async fn select_mandate(
        self,
        agent: &str,
        terms: &Terms,
        released: &[Proposal],
    ) -> Result<Option<String>, StoreError> {
        for mandate in self.reader.list_active_mandates(agent).await? {
            if !mandate.matches_terms(terms, self.reader.now()) {
                continue;
            }
            let released_cents =
                sum_cents(released, |proposal| proposal.mandate_id.as_ref() == Some(&mandate.id));
            let balance = self.reader.read_balance(&mandate.id).await?;
            if balance.remaining_cents + released_cents >= terms.total_cents.get() {
                return Ok(Some(mandate.id));
            }
        }
        Ok(None)
    }
}
