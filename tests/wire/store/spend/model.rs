//! Model-based test: random HTTP operations are checked against in-memory mandates and proposals.

use fastrand::Rng;
use serde_json::json;

use super::{SpendFixture, get_id, get_spend_config, parse_balance, propose};
use crate::support::rail::MockBehavior;
use crate::support::{assert_fields, fetch_all_pages};

const AUTO_CAP: u64 = 50;
const MAX_CENTS: u64 = 90;
const TOTAL_CAP: u64 = 800;
const MERCHANTS: [&str; 3] = ["https://a.example", "https://b.example", "any"];
const RESERVING_STATES: [&str; 3] = ["pending", "ready", "settling"];

struct Mandate {
    id: String,
    merchant: &'static str,
    granted_cents: u64,
    is_active: bool,
}

struct Proposal {
    id: String,
    cents: u64,
    mandate: Option<usize>,
    state: &'static str,
    is_billed: bool,
}

struct Model {
    fixture: SpendFixture,
    rng: Rng,
    mandates: Vec<Mandate>,
    proposals: Vec<Proposal>,
}

impl Model {
    fn compute_balance(&self, mandate: usize) -> [u64; 3] {
        let sum_cents = |states: &[&str]| -> u64 {
            let matching = self.proposals.iter().filter(|proposal| {
                proposal.mandate == Some(mandate) && states.contains(&proposal.state)
            });
            matching.map(|proposal| proposal.cents).sum()
        };
        let reserved = sum_cents(&RESERVING_STATES);
        let settled = sum_cents(&["settled"]);
        [self.mandates[mandate].granted_cents - reserved - settled, reserved, settled]
    }

    async fn grant_mandate(&mut self) {
        let merchant = self.rng.choice(MERCHANTS).unwrap();
        let granted_cents = self.rng.u64(5..30) * 10;
        let id = self
            .fixture
            .grant_mandate(json!({ "merchantUrl": merchant, "remainingCents": granted_cents }))
            .await;
        self.mandates.push(Mandate { id, merchant, granted_cents, is_active: true });
    }

    async fn revoke_mandate(&mut self) {
        if let Some(mandate) = self.mandates.iter_mut().find(|mandate| mandate.is_active) {
            self.fixture.revoke_mandate(&mandate.id).await;
            mandate.is_active = false;
        }
    }

    async fn propose(&mut self) {
        // Multiples of 10 often equal a limit exactly.
        let merchant = MERCHANTS[self.rng.usize(..2)];
        let cents = self.rng.u64(1..=10) * 10;
        let used_cents: u64 = (0..self.mandates.len())
            .map(|index| self.compute_balance(index)[1..].iter().sum::<u64>())
            .sum();
        let covering_index = self.mandates.iter().enumerate().position(|(index, mandate)| {
            mandate.is_active
                && [merchant, "any"].contains(&mandate.merchant)
                && self.compute_balance(index)[0] >= cents
        });
        let mandate = if cents <= MAX_CENTS && used_cents + cents <= TOTAL_CAP {
            covering_index
        } else {
            None
        };
        let state = match mandate {
            None => "blocked",
            Some(_) if cents > AUTO_CAP => "pending",
            Some(_) => "ready",
        };
        let actual = propose(&self.fixture.gateway.agent(), merchant, cents).await;
        assert_fields(
            &actual,
            &json!({ "state": state, "mandateId": mandate.map(|index| &self.mandates[index].id) }),
        );
        self.proposals.push(Proposal {
            id: get_id(&actual),
            cents,
            mandate,
            state,
            is_billed: false,
        });
    }

    /// Applies a random action, valid or not, to a proposal. Prefers open proposals.
    async fn apply_random_action(&mut self) {
        let includes_closed = self.rng.u8(..4) == 0;
        let eligible = self
            .proposals
            .iter_mut()
            .filter(|proposal| includes_closed || RESERVING_STATES.contains(&proposal.state));
        let Some(proposal) = self.rng.choice(eligible.collect::<Vec<_>>()) else { return };
        let fixture = &self.fixture;
        let id = &proposal.id;
        let old_state = proposal.state;
        let is_active = proposal.mandate.is_some_and(|index| self.mandates[index].is_active);
        let action = self
            .rng
            .choice([
                "approve", "approve", "reject", "cancel", "settled", "released", "pay", "pay",
                "refuse", "crash",
            ])
            .unwrap();
        fixture.stripe.set_behaviors([match action {
            "refuse" => MockBehavior::Reject,
            "crash" => MockBehavior::InternalError,
            _ => MockBehavior::Succeed,
        }]);
        let response = match action {
            "approve" | "reject" => fixture.countersign(id, action).await,
            "cancel" => fixture.cancel(id).await,
            "settled" | "released" => fixture.resolve(id, action).await,
            _ => fixture.settle(id).await,
        };
        let (status, new_state) = match (action, old_state) {
            ("approve", "pending") if is_active => (200, "ready"),
            ("reject", "pending") => (200, "rejected"),
            ("cancel", "pending" | "ready" | "cancelled") => (200, "cancelled"),
            ("settled" | "released", "settling") => (200, action),
            ("pay", "ready") if is_active => (200, "settled"),
            ("crash", "ready") if is_active => (502, "settling"),
            ("refuse", "ready") | ("pay" | "refuse" | "crash", "settling") if is_active => {
                (502, old_state)
            }
            ("pay" | "refuse" | "crash", "settled") => (200, old_state),
            _ => (409, old_state),
        };
        assert_eq!(
            (response.status, fixture.fetch_state(id).await),
            (status, json!(new_state)),
            "{action} when {old_state}: {}",
            response.text
        );
        proposal.is_billed |= old_state == "ready" && ["settled", "settling"].contains(&new_state);
        proposal.state = new_state;
    }

    async fn assert_matches_gateway(&self) {
        let listed = fetch_all_pages(&self.fixture.gateway.human(), "mandates", "").await;
        for (index, mandate) in self.mandates.iter().enumerate() {
            let actual = listed.iter().find(|actual| actual["id"] == mandate.id).unwrap();
            assert_eq!(parse_balance(actual), self.compute_balance(index));
        }
        let billed = self.proposals.iter().filter(|proposal| proposal.is_billed);
        assert_eq!(
            self.fixture.stripe.billed_amounts().iter().sum::<u64>(),
            billed.map(|proposal| proposal.cents).sum::<u64>()
        );
    }
}

#[tokio::test]
async fn random_action_sequences_match_the_model() {
    let mut reached_states = std::collections::BTreeSet::new();
    for seed in 0..std::env::var("TEST_SEEDS").map_or(2, |count| count.parse().unwrap()) {
        let fixture = SpendFixture::new(|config| {
            get_spend_config(config)["autoCapCents"] = json!(AUTO_CAP);
            get_spend_config(config)["maxCents"] = json!(MAX_CENTS);
            get_spend_config(config)["totalCapCents"] = json!(TOTAL_CAP);
        })
        .await;
        let mut model = Model {
            fixture,
            rng: Rng::with_seed(seed),
            mandates: Vec::new(),
            proposals: Vec::new(),
        };
        model.grant_mandate().await;
        for _ in 0..150 {
            match model.rng.u8(..50) {
                0 => model.revoke_mandate().await,
                1..4 => model.grant_mandate().await,
                4..20 => model.propose().await,
                _ => model.apply_random_action().await,
            }
            model.assert_matches_gateway().await;
            reached_states.extend(model.proposals.iter().map(|proposal| proposal.state));
        }
    }
    assert_eq!(reached_states.len(), 8, "the actions reached only the states {reached_states:?}");
}
