//! Spend in demo mode, with simulated rails.

use serde_json::json;

use super::{MERCHANT_URL, get_id, propose};
use crate::support::rail::Stripe;
use crate::support::{TestEnvironment, assert_contains, assert_fields, build_config};

const PAYOPS_KEY: &str = "spend_agt_payops_demo";
const SEEDED_MANDATE_PATH: &str = "/v1/mandates/man_stripe_monthly";

#[tokio::test]
async fn seeded_mandate_settles_on_simulated_rails_and_persists_across_restarts() {
    let environment = TestEnvironment::empty();
    let gateway = environment.serve().await;
    let agent = gateway.client(PAYOPS_KEY);
    let human = gateway.client("spend_human_controller_demo");
    let small = propose(&agent, MERCHANT_URL, 1_200).await;
    let large = propose(&agent, MERCHANT_URL, 8_000).await;
    assert_eq!([&small["lane"], &large["lane"]], ["auto", "approval"]);
    assert_contains(
        &propose(&agent, "https://shop.example", 1).await["reasons"],
        "merchant_not_allowed",
    );
    human.post("/v1/countersign", json!({ "proposalId": get_id(&large) })).await.expect_status(200);
    for (proposal, rail) in [(small, "stripe"), (large, "x402")] {
        let settled = agent
            .post("/v1/settle", json!({ "proposalId": get_id(&proposal), "rail": rail }))
            .await;
        assert_fields(
            &settled.expect_status(200)["settled"],
            &json!({ "rail": rail, "simulated": true }),
        );
    }
    assert_eq!(
        agent.call_tool("stripe.charge", json!({ "amountCents": 800 })).await.output()["simulated"],
        true
    );

    gateway.stop().await;
    let mandate = environment
        .serve()
        .await
        .client(PAYOPS_KEY)
        .get(SEEDED_MANDATE_PATH)
        .await
        .expect_status(200);
    assert_fields(
        &mandate,
        &json!({ "grantedCents": 20_000, "remainingCents": 10_000, "settledCents": 10_000 }),
    );
}

#[tokio::test]
async fn outside_demo_mode_nothing_is_seeded() {
    let environment = TestEnvironment::empty().with_variable("GATEWAY_AGENT_KEY", "real");
    let gateway = environment.serve().await;
    gateway.client("real").get(SEEDED_MANDATE_PATH).await.expect_status(404);
    assert_eq!(
        propose(&gateway.client("real"), MERCHANT_URL, 1).await["reasons"],
        json!(["no_mandate_match"])
    );
}

#[tokio::test]
async fn demo_mode_rejects_a_configured_rail() {
    let stripe = Stripe::new().await;
    let rails =
        json!({ "stripe": { "eventName": "e", "keyEnv": "STRIPE_KEY", "url": stripe.url } });
    let environment = TestEnvironment::new(&build_config(json!({ "rails": rails })))
        .with_variable("GATEWAY_DEMO", "1");
    assert_contains(
        environment.run_cli(&["serve", "--listen", "127.0.0.1:0"]).await.expect_failure(),
        "demo mode",
    );
}
