//! Applies random sequences of transitions to an in-memory store, and checks the invariants after each.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use proptest::prelude::*;
use serde::Deserialize;

use super::*;
use crate::config::Caps;
use crate::ledger::{Event, Transaction};
use crate::money::{Cents, Currency, MerchantUrl};
use crate::store::{Row, Stored, Version};
use crate::time::Time;

const NOW: Time = Time(Timestamp::UNIX_EPOCH);
const TTL: Duration = Duration::from_hours(1);
const AGENT: &str = "agt_test";
const MANDATE_ID: &str = "man_test";
const GRANTED_CENTS: i64 = 1_000;
const CAP_CENTS: i64 = 800;

#[derive(Clone, Copy, Debug)]
enum Operation {
    Propose {
        cents: i64,
        needs_countersignature: bool,
    },
    /// Selects a proposal, and one of the transitions that are valid from its stage.
    Transition {
        proposal: prop::sample::Index,
        transition: prop::sample::Index,
    },
}

/// The serialized form of a `Write`.
#[derive(Deserialize)]
struct WriteFields {
    op: String,
    kind: String,
    id: String,
    delta: i64,
    min: i64,
    max: i64,
}

/// Row amounts by kind and id.
#[derive(Clone, Default)]
struct MemoryStore(BTreeMap<(String, String), i64>);

struct Fixture {
    store: MemoryStore,
    proposals: Vec<Proposal>,
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::test_support::seeded_config() })]

    #[test]
    fn counters_conserve_money_and_match_stages(operations in generate_operations()) {
        let mut fixture = Fixture::new();
        for operation in operations {
            fixture.apply_operation(operation);
            let [remaining, reserved, settled] = ["remaining", "reserved", "settled"]
                .map(|name| fixture.store.get_amount::<MandateCounter>(&format!("{MANDATE_ID}/{name}")));
            prop_assert_eq!(remaining + reserved + settled, GRANTED_CENTS);
            prop_assert_eq!(reserved, fixture.sum_cents(|stage| stage.is_open() || stage.as_intent().is_some()));
            prop_assert_eq!(settled, fixture.sum_cents(|stage| stage.as_settlement().is_some()));
            prop_assert!(reserved >= 0);
            let cap_id = CapUsage::format_id(AGENT, Currency::USD, None, NOW);
            prop_assert_eq!(fixture.store.get_amount::<CapUsage>(&cap_id), reserved + settled);
        }
    }

    #[test]
    fn index_rows_match_stages(operations in generate_operations()) {
        let mut fixture = Fixture::new();
        let expiry_prefix = format!("{:012x}", NOW.saturating_add(TTL).as_millis());
        for operation in operations {
            fixture.apply_operation(operation);
            prop_assert_eq!(
                fixture.store.list_ids::<ExpiryIndex>(),
                fixture.list_ids(&expiry_prefix, Stage::is_open)
            );
            prop_assert_eq!(
                fixture.store.list_ids::<SettlingIndex>(),
                fixture.list_ids("", |stage| stage.as_intent().is_some())
            );
        }
    }

    #[test]
    fn rounds_increase_only_when_settling_begins(operations in generate_operations()) {
        let mut fixture = Fixture::new();
        for operation in operations {
            let previous_proposals = fixture.proposals.clone();
            fixture.apply_operation(operation);
            for (previous, current) in previous_proposals.iter().zip(&fixture.proposals) {
                let began_settling = previous.stage.as_intent().is_none() && current.stage.as_intent().is_some();
                prop_assert_eq!(current.rounds, previous.rounds + u32::from(began_settling));
            }
        }
    }
}

impl Fixture {
    fn new() -> Self {
        let mandate = Mandate {
            id: MANDATE_ID.to_owned(),
            agent: AGENT.to_owned(),
            merchant_url: Payee::Any,
            currency: Currency::USD,
            granted_cents: to_cents(GRANTED_CENTS),
            valid_until: NOW.saturating_add(Mandate::DEFAULT_VALIDITY),
            created_at: NOW,
            created_by: "admin".to_owned(),
            revoked_at: None,
        };
        let store = MemoryStore::default().apply_transaction(&mandate.prepare_grant()).unwrap();
        Self { store, proposals: Vec::new() }
    }

    fn apply_operation(&mut self, operation: Operation) {
        match operation {
            Operation::Propose { cents, needs_countersignature } => {
                let stage = if needs_countersignature { Stage::Pending } else { Stage::Ready };
                self.insert_proposal(cents, stage);
            }
            Operation::Transition { .. } if self.proposals.is_empty() => {}
            Operation::Transition { proposal, transition } => {
                let proposal = proposal.get_mut(&mut self.proposals);
                let stages = list_next_stages(&proposal.stage);
                if stages.is_empty() {
                    return;
                }
                let stage = transition.get(&stages).clone();
                let mut row = Row {
                    id: proposal.id.clone(),
                    version: Version::ABSENT,
                    amount: 0,
                    value: proposal.clone(),
                };
                let transaction =
                    prepare_transition(&mut row, stage, Event::PROPOSAL_SETTLING, None, NOW);
                self.store = self
                    .store
                    .apply_transaction(&transaction)
                    .expect("a valid transition violates no bound");
                *proposal = row.value;
            }
        }
    }

    fn insert_proposal(&mut self, cents: i64, stage: Stage) {
        let terms = Terms {
            kind: ProposalKind::Purchase,
            merchant: MerchantUrl::stripe().into(),
            total_cents: to_cents(cents),
            currency: Currency::USD,
            rationale: None,
        };
        let proposal = Proposal {
            id: format!("prp_{}", self.proposals.len()),
            agent: AGENT.to_owned(),
            subject: None,
            terms,
            mandate_id: Some(MANDATE_ID.to_owned()),
            reasons: Vec::new(),
            created_at: NOW,
            expires_at: NOW.saturating_add(TTL),
            lock_id: None,
            countersigned_by: None,
            stage,
            rounds: 0,
        };
        let caps = Caps { total_cap_cents: to_cents(CAP_CENTS), ..Caps::default() };
        let used_cents = self.sum_cents(|stage| {
            stage.is_open() || stage.as_intent().is_some() || stage.as_settlement().is_some()
        });
        let committed = self.store.apply_transaction(&proposal.prepare_insert(&caps, TTL, NOW));
        assert_eq!(committed.is_some(), used_cents + cents <= CAP_CENTS);
        if let Some(store) = committed {
            self.store = store;
            self.proposals.push(proposal);
        }
    }

    fn sum_cents(&self, is_selected: impl Fn(&Stage) -> bool) -> i64 {
        let selected = self.proposals.iter().filter(|proposal| is_selected(&proposal.stage));
        selected.map(|proposal| proposal.terms.total_cents.get()).sum()
    }

    fn list_ids(&self, prefix: &str, is_selected: impl Fn(&Stage) -> bool) -> BTreeSet<String> {
        let selected = self.proposals.iter().filter(|proposal| is_selected(&proposal.stage));
        selected.map(|proposal| format!("{prefix}{}", proposal.id)).collect()
    }
}

impl MemoryStore {
    /// Returns the new state, or `None` if a counter would leave its bounds. It ignores row versions.
    fn apply_transaction(&self, transaction: &Transaction) -> Option<Self> {
        let mut rows = self.0.clone();
        for write in &transaction.writes {
            let write: WriteFields =
                serde_json::from_str(&serde_json::to_string(write).unwrap()).unwrap();
            let key = (write.kind, write.id);
            match write.op.as_str() {
                "add" => {
                    let amount = rows.entry(key).or_default();
                    *amount += write.delta;
                    if !(write.min..=write.max).contains(amount) {
                        return None;
                    }
                }
                "delete" => assert!(rows.remove(&key).is_some(), "deleted the absent row {key:?}"),
                _ if key.0 == Proposal::KIND => {}
                _ => assert!(rows.insert(key, 0).is_none(), "inserted an existing row"),
            }
        }
        Some(Self(rows))
    }

    fn get_amount<T: Stored>(&self, id: &str) -> i64 {
        self.0.get(&(T::KIND.to_owned(), id.to_owned())).copied().unwrap_or(0)
    }

    fn list_ids<T: Stored>(&self) -> BTreeSet<String> {
        self.0.keys().filter(|(kind, _)| kind == T::KIND).map(|(_, id)| id.clone()).collect()
    }
}

fn generate_operations() -> impl Strategy<Value = Vec<Operation>> {
    let propose = (0..=400_i64, any::<bool>()).prop_map(|(cents, needs_countersignature)| {
        Operation::Propose { cents, needs_countersignature }
    });
    let transition = any::<(prop::sample::Index, prop::sample::Index)>()
        .prop_map(|(proposal, transition)| Operation::Transition { proposal, transition });
    prop::collection::vec(prop_oneof![1 => propose, 4 => transition], 1..40)
}

/// The transitions that the services make.
fn list_next_stages(stage: &Stage) -> Vec<Stage> {
    let settling = Stage::Settling(Intent::new(Order::Upstream, NOW));
    let settled = Stage::Settled(Settlement::new(Rail::Stripe, "reference".to_owned(), NOW));
    match stage {
        Stage::Pending => vec![Stage::Ready, Stage::Rejected, Stage::Cancelled, Stage::Expired],
        // `settling` is listed twice, so that more sequences reach a second round.
        Stage::Ready => vec![
            settling.clone(),
            settling,
            settled,
            Stage::Cancelled,
            Stage::Expired,
            Stage::Released,
        ],
        Stage::Settling(intent) => {
            vec![
                settling,
                Stage::Settling(intent.without_lease()),
                settled,
                Stage::Ready,
                Stage::Released,
            ]
        }
        Stage::Released => vec![settled],
        Stage::Blocked
        | Stage::Settled(_)
        | Stage::Rejected
        | Stage::Cancelled
        | Stage::Expired => Vec::new(),
    }
}

fn to_cents(cents: i64) -> Cents {
    cents.try_into().unwrap()
}
