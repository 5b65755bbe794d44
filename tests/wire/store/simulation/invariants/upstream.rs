//! Invariants that compare the upstream's calls with the client requests, the ledger and the
//! responses.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Invariant;
use super::audit::Ledger;
use crate::store::simulation::Simulation;
use crate::store::simulation::fixture::{CALL_LIMIT, MAIN_AGENT, ORG_B_AGENT};
use crate::support::upstream::RecordedRequest;

/// A call that the upstream received.
#[derive(Debug)]
pub(super) struct UpstreamCall {
    pub(super) request: RecordedRequest,
    pub(super) tool: Value,
    pub(super) arguments: Value,
    principal: Value,
}

impl UpstreamCall {
    pub(super) fn new(request: RecordedRequest) -> Self {
        let mut params = request.params();
        let principal = params["_meta"]["governed"]["principal"]["id"].take();
        Self {
            tool: params["name"].take(),
            arguments: params["arguments"].take(),
            principal,
            request,
        }
    }
}

impl Simulation {
    /// Asserts that a client sent each upstream call, and that it was permitted, recorded and
    /// unmodified.
    pub(super) fn check_upstream_calls(&self, upstream_calls: &[UpstreamCall], ledger: &Ledger) {
        let observations = self.observations.borrow();
        for upstream_call in upstream_calls {
            let tag = &upstream_call.arguments["tag"];
            let request = &upstream_call.request;
            let attempt = observations.calls.iter().find(|attempt| {
                *tag == attempt.call.tag && upstream_call.principal == attempt.call.principal.id
            });
            Invariant::IdentityIsolation.assert_holds(attempt.is_some(), upstream_call);
            let (call, version) = attempt.map(|attempt| (&attempt.call, attempt.version)).unwrap();
            if let Some(invariant) = call.forbidden_by {
                invariant.assert_holds(false, upstream_call);
            }
            Invariant::SentAsChecked
                .assert_holds(request.arguments() == call.arguments, upstream_call);

            let token = request.header("x-token").unwrap();
            Invariant::IdentityIsolation.assert_holds(
                token.contains(call.principal.org)
                    && !format!("{request:?}").contains(call.principal.key),
                upstream_call,
            );
            Invariant::InstancesConsistent.assert_holds(
                call.principal == ORG_B_AGENT || observations.secret_versions[token] >= version,
                (version, upstream_call),
            );

            let mut start_records = ledger.find("tool.started", "/recorded/args.tag", tag);
            let run_count =
                upstream_calls.iter().filter(|other| other.arguments["tag"] == *tag).count();
            Invariant::RecordedBeforeEffect
                .assert_holds(start_records.len() >= run_count, (upstream_call, &start_records));
            start_records.retain(|start| {
                start["actor"] == call.principal.id && start["org"] == call.principal.org
            });
            Invariant::IdentityIsolation.assert_holds(!start_records.is_empty(), upstream_call);
            if upstream_call.tool == "held" {
                let grant_records =
                    ledger.find("approval.granted", "/lock", &start_records[0]["inputs"]["lock"]);
                Invariant::PolicyEnforced
                    .assert_holds(grant_records.len() == 1, (upstream_call, &grant_records));
                Invariant::IdentityIsolation
                    .assert_holds(call.principal == MAIN_AGENT, upstream_call);
                Invariant::AtMostOnce.assert_holds(start_records.len() == 1, &start_records);
            }
        }
        let limited_call_count =
            upstream_calls.iter().filter(|upstream_call| upstream_call.tool == "limited").count();
        Invariant::PolicyEnforced
            .assert_holds(limited_call_count <= CALL_LIMIT, limited_call_count);
        // Each organisation starts at version 1, and each rotation adds exactly one version.
        let newest_version =
            usize::try_from(*observations.secret_versions.values().max().unwrap()).unwrap();
        Invariant::AtMostOnce.assert_holds(
            newest_version + 1 == observations.secret_versions.len(),
            &observations.secret_versions,
        );
    }

    /// Asserts that each call ran at least as often as its responses reported, and at most as often
    /// as they allowed.
    pub(super) fn check_responses(&self, upstream_calls: &[UpstreamCall]) {
        let calls = &self.observations.borrow().calls;
        for tag in calls.iter().map(|attempt| &attempt.call.tag).collect::<BTreeSet<_>>() {
            let attempts: Vec<_> =
                calls.iter().filter(|attempt| attempt.call.tag == *tag).collect();
            let minimum = attempts.iter().filter(|attempt| attempt.has_run).count();
            let maximum =
                attempts.iter().filter(|attempt| attempt.has_run || attempt.may_have_run).count();
            let run_count = upstream_calls
                .iter()
                .filter(|upstream_call| upstream_call.arguments["tag"] == *tag)
                .count();
            Invariant::RecordedBeforeEffect
                .assert_holds((minimum..=maximum).contains(&run_count), (run_count, &attempts));
        }
    }
}
