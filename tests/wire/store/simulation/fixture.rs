//! The config, the store and the mock servers of the simulation.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::rail::{MockBehavior, STRIPE_KEY, Stripe};
use crate::support::upstream::{RecordedRequest, Response, format_event, open_stream};
use crate::support::{
    AGENT_KEY, HUMAN_KEY, MockServer, OTHER_AGENT_KEY, ProtocolMode, TcpProxy, TestEnvironment,
    build_config,
};

pub(super) const AUTO_CAP: u64 = 1_000_000;
/// The daily limit on calls to the tool `limited`.
pub(super) const CALL_LIMIT: usize = 5;
/// The prefix of every vault secret and of `GATEWAY_SECRET`, so that leaks can be found.
pub(super) const SECRET_MARKER: &str = "planted-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Principal {
    pub(super) id: &'static str,
    pub(super) org: &'static str,
    pub(super) key: &'static str,
}

pub(super) const MAIN_AGENT: Principal = Principal { id: "agt_main", org: "org_a", key: AGENT_KEY };
/// May call only `write` and `held`.
pub(super) const RESTRICTED_AGENT: Principal =
    Principal { id: "agt_other", org: "org_a", key: OTHER_AGENT_KEY };
pub(super) const ADMIN: Principal = Principal { id: "human.one", org: "org_a", key: HUMAN_KEY };
pub(super) const ORG_B_AGENT: Principal =
    Principal { id: "agt_far", org: "org_b", key: "wire-test-far-agent-key" };
pub(super) const ORG_B_ADMIN: Principal =
    Principal { id: "human.far", org: "org_b", key: "wire-test-far-human-key" };

pub(super) struct Fixture {
    /// Connects to the store without the proxy.
    pub(super) environment: TestEnvironment,
    /// On Postgres, the proxy between the instances and the store, and its URL.
    pub(super) proxy: Option<(String, Arc<TcpProxy>)>,
    pub(super) upstream: MockServer,
    pub(super) stripe: Stripe,
}

impl Fixture {
    pub(super) async fn new(seed: u64) -> Self {
        let tools = ["write", "held", "priced", "limited", "denied", "broken"]
            .map(|name| json!({ "name": name, "inputSchema": { "type": "object" } }));
        let upstream = MockServer::with_tools(ProtocolMode::Modern, json!(tools)).await;
        let stripe = Stripe::new().await;
        upstream.on_method("tools/call", handle_upstream_request);
        stripe.set_behaviors(generate_behaviors(Rng::with_seed(seed)));

        let mut config = build_gateway_config(&upstream, &stripe);
        let environment = TestEnvironment::new(&config)
            .with_variable("STRIPE_KEY", STRIPE_KEY)
            .with_variable("FAR_AGENT_KEY", ORG_B_AGENT.key)
            .with_variable("FAR_ADMIN_KEY", ORG_B_ADMIN.key);
        let environment = environment.with_lockfile().await.with_database().await;
        for (server, entry) in [("up", "token"), ("keyless", "absent")] {
            config["mcpServers"][server]["headers"] =
                json!({ "X-Token": format!("${{vault:{entry}}}") });
        }
        environment.write_config(&config);
        let proxy = match environment.get_variable("DATABASE_URL") {
            Some(url) => Some(TcpProxy::start(url).await),
            None => None,
        };
        Self { environment, proxy, upstream, stripe }
    }
}

fn build_gateway_config(upstream: &MockServer, stripe: &Stripe) -> Value {
    let server = json!({ "url": upstream.url, "orgs": ["org_a", "org_b"] });
    let price = json!({ "amountCents": "args.cents", "merchant": "https://shop.example" });
    let mut config = build_config(json!({
        "mcpServers": { "up": server, "keyless": server },
        "rails": { "stripe": { "eventName": "agent_spend", "keyEnv": "STRIPE_KEY", "url": stripe.url } },
        // `ttlSeconds` is less than the maximum skew between two instances.
        "approvals": { "waitTimeoutMs": 0, "ttlSeconds": 150 },
        "rules": [
            { "tools": ["up:denied"], "mode": "deny" },
            { "tools": ["up:broken"], "when": "args.absent > 1", "mode": "autonomous" },
            { "tools": ["up:held"], "mode": "required", "record": ["args.tag"] },
            { "tools": ["up:priced"], "mode": "autonomous", "record": ["args.tag"], "spend": price },
            { "tools": ["up:*"], "mode": "autonomous", "record": ["args.tag"] },
        ],
    }));
    let principals = config["principals"].as_array_mut().unwrap();
    principals[0]["spend"] = json!({ "autoCapCents": AUTO_CAP, "totalCapCents": AUTO_CAP * 10_000, "stripeCustomer": "cus_main" });
    principals[0]["limits"] =
        json!([{ "tools": ["up:limited"], "calls": CALL_LIMIT, "per": "day" }]);
    principals[1]["allow"] = json!(["up:write", "up:held"]);
    principals.extend([
        json!({ "id": ORG_B_AGENT.id, "kind": "agent", "orgId": "org_b", "keyEnv": "FAR_AGENT_KEY", "allow": ["*"] }),
        json!({ "id": ORG_B_ADMIN.id, "kind": "human", "orgId": "org_b", "keyEnv": "FAR_ADMIN_KEY", "roles": ["admin", "approver", "auditor"] }),
    ]);
    config
}

/// Echoes the arguments and the credential after 10 ms, so that a fault can occur during the call.
fn handle_upstream_request(request: &RecordedRequest) -> Response {
    let result = if is_input_required(request) {
        json!({ "resultType": "input_required", "requestState": "theirs" }).to_string()
    } else {
        let token = json!(request.header("x-token"));
        format!(
            r#"{{"content":[],"structuredContent":{{"echo":{},"token":{token}}}}}"#,
            request.arguments()
        )
    };
    let message = format_event(request.build_result(result));
    let (sender, response) = open_stream();
    tokio::spawn(async move {
        tokio::time::sleep(Duration::from_millis(10)).await;
        sender.send(message)
    });
    response
}

/// Whether the upstream responds to `request` with `input_required`.
pub(super) fn is_input_required(request: &RecordedRequest) -> bool {
    request.arguments().contains(r#""asks":true"#) && !request.text.contains("requestState")
}

fn generate_behaviors(mut rng: Rng) -> impl Iterator<Item = MockBehavior> + Send {
    std::iter::repeat_with(move || match rng.u8(..20) {
        0 => MockBehavior::InternalError,
        1 => MockBehavior::Reject,
        2 => MockBehavior::RateLimit,
        3 => MockBehavior::Unavailable,
        4 => MockBehavior::Disconnect,
        5..12 => MockBehavior::Delay(Duration::from_millis(rng.u64(..50))),
        _ => MockBehavior::Succeed,
    })
}
