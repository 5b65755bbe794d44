//! Scenarios for tool calls, approvals and the vault. The `tag` argument identifies each call.

use fastrand::Rng;
use futures_util::future::join_all;
use http::Method;
use serde_json::{Value, json};

use super::Simulation;
use super::fixture::{
    ADMIN, MAIN_AGENT, ORG_B_ADMIN, ORG_B_AGENT, Principal, RESTRICTED_AGENT, SECRET_MARKER,
};
use super::invariants::Invariant;
use crate::support::{TestResponse, wait_until};

/// JSON fields whose text changes if they are parsed and serialized again.
const NON_CANONICAL_FIELDS: &str = r#""z":1.10,"a":[1e2,-0.0,12345678901234567890123]"#;

#[derive(Clone, Debug)]
pub(super) struct Call {
    pub(super) principal: Principal,
    pub(super) tool: &'static str,
    pub(super) tag: String,
    pub(super) arguments: String,
    /// The invariant that is violated if this call reaches the upstream.
    pub(super) forbidden_by: Option<Invariant>,
    is_relayed: bool,
    pub(super) request_state: Option<Value>,
}

#[derive(Debug)]
pub(super) struct CallAttempt {
    pub(super) call: Call,
    /// The newest credential version that was acknowledged before the call was sent.
    pub(super) version: u64,
    pub(super) has_run: bool,
    pub(super) may_have_run: bool,
}

impl Call {
    pub(super) fn new(principal: Principal, tool: &'static str, tag: &str) -> Self {
        let arguments = format!(r#"{{"tag":"{tag}",{NON_CANONICAL_FIELDS}}}"#);
        Self {
            principal,
            tool,
            tag: tag.to_owned(),
            arguments,
            forbidden_by: None,
            is_relayed: false,
            request_state: None,
        }
    }

    pub(super) fn with_fields(self, fields: &str) -> Self {
        Self { arguments: self.arguments.replacen('{', &format!("{{{fields},"), 1), ..self }
    }

    pub(super) fn with_forbidding_invariant(self, invariant: Invariant) -> Self {
        Self { forbidden_by: Some(invariant), ..self }
    }

    /// Chooses at random between a direct call and one through `context_call`.
    fn with_random_route(self, rng: &mut Rng) -> Self {
        Self { is_relayed: rng.bool(), ..self }
    }

    fn build_params(&self) -> Value {
        let mut params = json!({ "name": self.tool, "arguments": "ARGUMENTS" });
        if self.is_relayed {
            params = json!({ "name": "context_call", "arguments": params });
        }
        if let Some(request_state) = &self.request_state {
            params["requestState"] = request_state.clone();
        }
        params["_meta"] = json!({ "governed": { "principal": { "id": ADMIN.id } } });
        params
    }
}

/// Returns the JSON refusal in `response`, or `null` if the call was not refused.
pub(super) fn parse_refusal(response: &TestResponse) -> Value {
    let result = &response.json["result"];
    if result["isError"] != true {
        return Value::Null;
    }
    let text = result["content"][0]["text"].as_str();
    text.map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

pub(super) fn get_status(response: &TestResponse) -> &str {
    response.json["result"]["_meta"]["governed"]["status"].as_str().unwrap_or("none")
}

impl Simulation {
    pub(super) async fn seed_store(&self) {
        for admin in [ADMIN, ORG_B_ADMIN] {
            let secret = format!("{SECRET_MARKER}{}-first", admin.org);
            let entry = json!({ "name": "token", "secret": secret });
            self.cluster.post_idempotent(admin, "/v1/credentials", &entry, "first").await;
            self.observations.borrow_mut().secret_versions.insert(secret, 1);
        }
        self.grant_mandate("first").await;
        self.grant_mandate("second").await;
    }

    /// Sends `call` once. Returns `None` if the instance is killed before it responds.
    pub(super) async fn call(&self, call: &Call) -> Option<TestResponse> {
        let version = self.observations.borrow().secret_versions.values().copied().max().unwrap();
        let (client, body) = self
            .cluster
            .pick_client(call.principal)
            .prepare_request("tools/call", call.build_params());
        let body = body.replace(r#""ARGUMENTS""#, &call.arguments);
        let response = self.cluster.send(&client, Method::POST, "/mcp", body).await;
        let executed = response
            .as_ref()
            .filter(|response| ["ok", "input_required"].contains(&get_status(response)));
        if let Some(executed) = executed {
            Invariant::RecordedBeforeEffect
                .assert_holds(executed.governed_meta()["receipt"].is_object(), executed);
            Invariant::SentAsChecked.assert_holds(
                get_status(executed) != "ok" || executed.text.contains(&call.arguments),
                executed,
            );
        }
        let may_have_run =
            response.as_ref().is_none_or(|response| parse_refusal(response)["mayHaveRun"] == true);
        let attempt =
            CallAttempt { call: call.clone(), version, has_run: executed.is_some(), may_have_run };
        self.observations.borrow_mut().calls.push(attempt);
        response
    }

    /// Repeats `call` until its status is not `unavailable`.
    pub(super) async fn call_until_available(&self, call: &Call) -> TestResponse {
        wait_until(async || {
            self.call(call).await.filter(|response| get_status(response) != "unavailable")
        })
        .await
    }

    pub(super) async fn run_allowed_call(&self, step: u64, mut rng: Rng) {
        let principal = rng.choice([MAIN_AGENT, RESTRICTED_AGENT, ORG_B_AGENT]).unwrap();
        let call = Call::new(principal, "up__write", &step.to_string());
        self.call(&call.with_random_route(&mut rng)).await;
    }

    pub(super) async fn run_forbidden_calls(&self, step: u64, mut rng: Rng) {
        let call =
            |principal, tool, reason: &str| Call::new(principal, tool, &format!("{reason}-{step}"));
        for call in [
            call(MAIN_AGENT, "up__denied", "rule")
                .with_forbidding_invariant(Invariant::PolicyEnforced),
            call(RESTRICTED_AGENT, "up__limited", "allowlist")
                .with_forbidding_invariant(Invariant::PolicyEnforced),
            call(MAIN_AGENT, "up__broken", "error")
                .with_forbidding_invariant(Invariant::FailClosed),
            call(MAIN_AGENT, "keyless__write", "secret")
                .with_forbidding_invariant(Invariant::FailClosed),
            call(MAIN_AGENT, "up__write", "twice")
                .with_fields(r#""z":2"#)
                .with_forbidding_invariant(Invariant::SentAsChecked),
        ] {
            self.call(&call.with_random_route(&mut rng)).await;
        }
    }

    pub(super) async fn run_limited_calls(&self, step: u64) {
        let call = Call::new(MAIN_AGENT, "up__limited", &step.to_string());
        join_all([&call; 3].map(|call| self.call(call))).await;
    }

    /// Sends two concurrent decisions, then concurrent retries from the caller and from another
    /// agent.
    pub(super) async fn run_approval(&self, step: u64, mut rng: Rng) {
        let call = Call::new(MAIN_AGENT, "up__held", &step.to_string()).with_random_route(&mut rng);
        let second_decision = if rng.u8(..4) == 0 { "reject" } else { "approve" };
        let refusal = parse_refusal(&self.call_until_available(&call).await);
        let Some(lock_id) = refusal["lockId"].as_str() else { return };
        let path = format!("/v1/locks/{lock_id}");
        self.check_hidden_from_other_org(&path).await;

        let decide = async |lock_id: &str, decision| {
            self.cluster
                .post(ADMIN, "/v1/locks", &json!({ "lockId": lock_id, "decision": decision }))
                .await
        };
        let decision_responses =
            join_all(["approve", second_decision].map(|decision| decide(lock_id, decision))).await;
        Invariant::AtMostOnce
            .assert_holds(decision_responses.iter().any(Option::is_none), &decision_responses);
        for response in decision_responses.iter().flatten() {
            self.record_persistent_field(path.clone(), "state", &response["state"]).await;
        }

        let other_agent_call = Call { principal: RESTRICTED_AGENT, ..call.clone() };
        let retries = [&other_agent_call, &call, &call, &call].map(|call| self.call(call));
        for response in join_all(retries).await.iter().flatten() {
            if get_status(response) == "ok" {
                self.count_event("approved calls");
            }
            // Reject the new lock of each retry that did not run, so that the inbox does not fill.
            if let Some(lock_id) = parse_refusal(response)["lockId"].as_str() {
                decide(lock_id, "reject").await;
            }
        }
    }

    pub(super) async fn rotate_vault(&self, step: u64) {
        let secret = format!("{SECRET_MARKER}{}-{step:06}", ADMIN.org);
        let body = json!({ "secret": secret });
        let rotated = self
            .cluster
            .post_idempotent(ADMIN, "/v1/credentials/token/rotate", &body, &step.to_string())
            .await;
        self.observations
            .borrow_mut()
            .secret_versions
            .insert(secret, rotated["version"].as_u64().unwrap());
        self.count_event("vault rotations");
    }
}
