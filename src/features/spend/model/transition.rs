//! A proposal's stage determines which account holds its amount and which indexes list it, so the writes
//! of a transition follow from the two stages alone.

use std::time::Duration;

use super::counters::BalanceAccount;
use super::{
    CapUsage, DailyTotal, Delivery, ExpiryIndex, MandateCounter, Proposal, Rail, Settlement,
    SettlingIndex, Stage,
};
use crate::config::Caps;
use crate::ledger::{Event, LedgerEntry, Transaction};
use crate::store::{Row, Stored, Write};
use crate::time::Time;

/// Moves `row` to `stage`. The transaction conflicts if the row has changed since it was read.
pub(crate) fn prepare_transition(
    row: &mut Row<Proposal>,
    stage: Stage,
    event: Event,
    notes: Option<&str>,
    now: Time,
) -> Transaction {
    let proposal = &mut row.value;
    let previous = std::mem::replace(&mut proposal.stage, stage);
    if previous.is_open() && proposal.stage.as_intent().is_some() {
        proposal.rounds = proposal.rounds.saturating_add(1);
    }
    let write = Write::replace(&row.id, row.version, proposal);
    let mut transaction = Transaction::new(proposal.build_entry(event, notes, now), [write]);
    transaction.writes.extend(proposal.build_transition_writes(&previous, None, now));
    transaction
}

/// For a settlement that its rail has confirmed.
pub(crate) fn prepare_settlement(
    row: &mut Row<Proposal>,
    settlement: Settlement,
    notes: Option<&str>,
    now: Time,
) -> Transaction {
    let event = match settlement.rail {
        Rail::Stripe => Event::RAIL_STRIPE_METERED,
        Rail::X402 => Event::RAIL_X402_SETTLED,
        Rail::Upstream => Event::PROPOSAL_SETTLED,
    };
    prepare_transition(row, Stage::Settled(settlement), event, notes, now)
}

/// Applies `delivery`, the result of the attempt that `sent` describes, to the current `row`. If that was
/// its round's only attempt and was refused, the proposal moves to `stage_if_refused`.
///
/// Returns `None` if the result is outdated and changes nothing.
pub(crate) fn prepare_delivery(
    row: &mut Row<Proposal>,
    sent: &Proposal,
    delivery: &Delivery,
    stage_if_refused: &Stage,
    now: Time,
) -> Option<Transaction> {
    let identify_attempt = |proposal: &Proposal| {
        proposal.stage.as_intent().map(|intent| (proposal.rounds, intent.attempt_count))
    };
    let is_latest_attempt = identify_attempt(&row.value) == identify_attempt(sent);
    match (&row.value.stage, delivery) {
        (Stage::Settling(_), Delivery::Confirmed(settlement)) => {
            Some(prepare_settlement(row, settlement.clone(), None, now))
        }
        (Stage::Released, Delivery::Confirmed(settlement)) => {
            let notes = "it went through after an admin had released it";
            Some(prepare_settlement(row, settlement.clone(), Some(notes), now))
        }
        (Stage::Settling(intent), Delivery::Refused(reason))
            if is_latest_attempt && intent.attempt_count == 1 =>
        {
            let event = if stage_if_refused.is_open() {
                Event::PROPOSAL_REOPENED
            } else {
                Event::PROPOSAL_RELEASED
            };
            Some(prepare_transition(row, stage_if_refused.clone(), event, Some(reason), now))
        }
        (Stage::Settling(intent), Delivery::Refused(reason) | Delivery::Unknown(reason))
            if is_latest_attempt =>
        {
            let stage = Stage::Settling(intent.without_lease());
            Some(prepare_transition(row, stage, Event::PROPOSAL_SETTLING, Some(reason), now))
        }
        _ => None,
    }
}

impl Proposal {
    /// Inserts the proposal and reserves its amount. A blocked one reserves nothing, and is deleted after
    /// `retention`.
    pub(crate) fn prepare_insert(
        &self,
        caps: &Caps,
        retention: Duration,
        now: Time,
    ) -> Transaction {
        let mut write = Write::insert(&self.id, self);
        if matches!(self.stage, Stage::Blocked) {
            write = write.with_ttl(retention);
        }
        let mut transaction =
            Transaction::new(self.build_entry(Event::PROPOSAL_ROUTED, None, now), [write]);
        transaction.writes.extend(self.build_transition_writes(&Stage::Blocked, Some(caps), now));
        transaction
    }

    /// Omits the agent's free text, which must not be on the ledger.
    pub(crate) fn build_entry(&self, event: Event, notes: Option<&str>, now: Time) -> LedgerEntry {
        let inputs = serde_json::json!({
            "proposal": self.id,
            "agent": self.agent,
            "mandate": self.mandate_id,
            "merchant": self.terms.merchant.url.host(),
            "totalCents": self.terms.total_cents,
            "currency": self.terms.currency,
            "lane": self.get_lane(),
            "state": self.get_state(now),
            "reasons": self.reasons,
            "lock": self.lock_id,
            "rail": self.stage.as_intent().map(|intent| intent.order.rail()),
            "settled": self.stage.as_settlement(),
            "notes": notes,
        });
        LedgerEntry::new(event, &inputs)
    }

    /// Returns the counter and index writes for the transition from `previous` to the current stage.
    fn build_transition_writes(
        &self,
        previous: &Stage,
        caps: Option<&Caps>,
        now: Time,
    ) -> Vec<Write> {
        let Some(mandate_id) = &self.mandate_id else { return Vec::new() };
        let mut writes = self.build_transfer_writes(mandate_id, previous, caps);
        if let Stage::Settled(settlement) = &self.stage {
            writes.push(DailyTotal::add_proposal(self, settlement.at));
        }

        // A revocation stops every step toward spending, but not the recording of an attempt's result.
        let requires_mandate = match &self.stage {
            Stage::Settling(intent) => intent.is_in_flight(now),
            stage => stage.is_open() && previous.as_intent().is_none(),
        };
        if requires_mandate {
            writes.push(MandateCounter::require_not_revoked(mandate_id));
        }

        let expiry_id = format!("{:012x}{}", self.expires_at.as_millis(), self.id);
        let expiry = ExpiryIndex { proposal_id: self.id.clone(), expires_at: self.expires_at };
        writes.extend(update_index(&expiry_id, &expiry, previous.is_open(), self.stage.is_open()));
        let was_settling = previous.as_intent().is_some();
        let is_settling = self.stage.as_intent().is_some();
        writes.extend(update_index(&self.id, &SettlingIndex, was_settling, is_settling));
        writes
    }

    fn build_transfer_writes(
        &self,
        mandate_id: &str,
        previous: &Stage,
        caps: Option<&Caps>,
    ) -> Vec<Write> {
        let source = get_account(previous);
        let target = get_account(&self.stage);
        if source == target {
            return Vec::new();
        }
        let cents = self.terms.total_cents.get();
        let debit = match (source, target) {
            // The money moved after its release, which must be recorded even if it overdraws the mandate.
            (BalanceAccount::Remaining, BalanceAccount::Settled) => {
                source.add_cents(mandate_id, -cents)
            }
            _ => source.withdraw_cents(mandate_id, cents),
        };
        let mut writes = vec![debit, target.add_cents(mandate_id, cents)];
        if source == BalanceAccount::Remaining {
            writes.extend(CapUsage::add_cents(self, cents, caps));
        } else if target == BalanceAccount::Remaining {
            writes.extend(CapUsage::add_cents(self, -cents, None));
        }
        writes
    }
}

fn get_account(stage: &Stage) -> BalanceAccount {
    match stage {
        Stage::Pending | Stage::Ready | Stage::Settling(_) => BalanceAccount::Reserved,
        Stage::Settled(_) => BalanceAccount::Settled,
        Stage::Blocked | Stage::Rejected | Stage::Cancelled | Stage::Expired | Stage::Released => {
            BalanceAccount::Remaining
        }
    }
}

fn update_index<T: Stored>(
    id: &str,
    value: &T,
    was_indexed: bool,
    is_indexed: bool,
) -> Option<Write> {
    match (was_indexed, is_indexed) {
        (false, true) => Some(Write::insert(id, value)),
        (true, false) => Some(Write::delete_if_present::<T>(id)),
        _ => None,
    }
}
