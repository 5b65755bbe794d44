//! The invariants, checked against what the upstream, the rail, the clients and an auditor
//! observed.

mod accounting;
mod audit;
mod upstream;

use std::fmt::Debug;

use serde_json::Value;

use self::upstream::UpstreamCall;
use super::Simulation;
use super::cluster::INSTANCE_COUNT;
use super::fixture::{
    ADMIN, MAIN_AGENT, ORG_B_ADMIN, ORG_B_AGENT, RESTRICTED_AGENT, SECRET_MARKER,
};
use crate::support::fetch_all_pages;
use crate::support::rail::STRIPE_KEY;

#[derive(Clone, Copy, Debug)]
pub(super) enum Invariant {
    PolicyEnforced,
    FailClosed,
    RecordedBeforeEffect,
    SentAsChecked,
    IdentityIsolation,
    NoSecretLeak,
    AtMostOnce,
    InstancesConsistent,
}

impl Invariant {
    #[track_caller]
    pub(super) fn assert_holds(self, condition: bool, context: impl Debug) {
        assert!(condition, "{self:?} is violated: {context:?}");
    }
}

#[track_caller]
pub(super) fn assert_no_secret(text: &str) {
    let keys = [MAIN_AGENT, RESTRICTED_AGENT, ADMIN, ORG_B_AGENT, ORG_B_ADMIN]
        .map(|principal| principal.key);
    for secret in keys.into_iter().chain([SECRET_MARKER, STRIPE_KEY]) {
        let leak = text.lines().find(|line| line.contains(secret));
        Invariant::NoSecretLeak.assert_holds(leak.is_none(), leak);
    }
}

impl Simulation {
    pub(super) async fn check_field(&self, path: &str, field: &str, value: &Value) {
        let response = self.cluster.get(ADMIN, path).await;
        Invariant::InstancesConsistent
            .assert_holds(response.json[field] == *value, (path, value, &response));
    }

    pub(super) async fn check_hidden_from_other_org(&self, path: &str) {
        let response = self.cluster.get(ORG_B_ADMIN, path).await;
        Invariant::IdentityIsolation.assert_holds(response.status == 404, (path, &response));
    }

    pub(super) async fn check_invariants(&self) {
        if self.cluster.is_skewed {
            self.reset_clocks().await;
        }
        // Kill every instance, so that no check depends on work done after a response.
        for index in 0..INSTANCE_COUNT {
            self.kill_instance(index).await;
        }
        let upstream_calls: Vec<_> =
            self.fixture.upstream.calls().into_iter().map(UpstreamCall::new).collect();
        let proposals = self.close_open_proposals(&upstream_calls).await;
        let persistent_fields = self.observations.borrow().persistent_fields.clone();
        for (path, field, value) in &persistent_fields {
            self.check_field(path, field, value).await;
        }
        let ledger = self.verify_ledger().await;
        self.check_upstream_calls(&upstream_calls, &ledger);
        self.check_responses(&upstream_calls);
        self.check_payments(&upstream_calls, &proposals, &ledger);
        self.check_balances(&proposals).await;
        self.check_claims(&ledger).await;
        assert_no_secret(&self.fixture.environment.dump_store().await);
    }

    async fn fetch_collection(&self, collection: &str) -> Vec<Value> {
        fetch_all_pages(&self.cluster.pick_client(ADMIN), collection, "limit=100").await
    }
}
