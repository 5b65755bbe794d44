//! Proposing and then settling does not bypass the rules and limits of `stripe_charge`.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{SpendFixture, get_id, settle};
use crate::support::assert_contains;

#[tokio::test]
async fn only_an_approver_settles_when_a_rule_restricts_stripe_charge() {
    let (fixture, _) = SpendFixture::with_mandate(|config| {
        let rule = |cents: u64, mode: &str| json!({ "tools": ["stripe_charge"], "when": format!("args.amountCents == {cents}"), "mode": mode, "policy": mode });
        config["rules"] = json!([
            rule(1, "deny"), rule(2, "required"), rule(3, "reviewed"), rule(4, "autonomous"),
            { "tools": ["stripe_charge", "spend_propose"], "mode": "reviewed" },
        ]);
    })
    .await;
    for (cents, policy) in [(1, "deny"), (2, "required"), (3, "reviewed")] {
        let proposal = get_id(&fixture.propose(cents).await);
        let request_count = fixture.stripe.recorded_requests().len();
        assert_contains(
            fixture.settle(&proposal).await.expect_error(403, "rule_matched"),
            &format!("`{policy}`"),
        );
        assert_eq!(fixture.stripe.recorded_requests().len(), request_count);
        let x402_request = json!({ "proposalId": proposal, "rail": "x402" });
        fixture.gateway.agent().post("/v1/settle", x402_request).await.expect_status(402);
        settle(&fixture.gateway.human(), &proposal).await.expect_status(200);
    }
    for cents in [4, 5] {
        fixture.settle(&get_id(&fixture.propose(cents).await)).await.expect_status(200);
    }
    assert_eq!(fixture.stripe.billed_amounts(), [1, 2, 3, 4, 5]);
}

#[tokio::test]
async fn limit_on_stripe_charge_counts_each_settlement_once() {
    let (fixture, _) = SpendFixture::with_mandate(|config| {
        config["principals"][0]["limits"] = json!([
            { "tools": ["stripe_charge"], "calls": 3, "per": "day" },
            { "tools": ["stripe_charge", "spend_propose"], "calls": 6, "per": "day" },
        ]);
    })
    .await;
    fixture.gateway.agent().call_tool("stripe_charge", json!({ "amountCents": 9 })).await.output();
    let proposals: Vec<_> =
        join_all((1..=5).map(|cents| fixture.propose(cents))).await.iter().map(get_id).collect();
    let responses = join_all(proposals.iter().map(|proposal| fixture.settle(proposal))).await;
    let mut statuses: Vec<_> = responses.iter().map(|response| response.status).collect();
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 200, 429, 429, 429]);
    assert_eq!(fixture.stripe.billed_amounts().len(), 3);
}

#[tokio::test]
async fn rule_for_only_spend_propose_does_not_override_a_catch_all() {
    let build_allow_rule = |tools| json!({ "tools": tools, "mode": "autonomous" });
    let propose_only = build_allow_rule(json!(["spend_propose"]));
    let propose_and_charge = build_allow_rule(json!(["spend_propose", "stripe_charge"]));
    let deny = json!({ "tools": ["*"], "mode": "deny" });
    let with_condition = |rule: &Value, condition: &str| {
        let mut rule = rule.clone();
        rule["when"] = json!(condition);
        rule
    };
    for (rules, default, status) in [
        (
            json!([with_condition(&propose_and_charge, "principal.kind == 'agent'"), propose_only]),
            "block",
            200,
        ),
        (json!([with_condition(&deny, "tool == 'stripe_charge'")]), "passthrough", 403),
        (json!([with_condition(&deny, "has(args.amountCents)")]), "passthrough", 403),
        (json!([propose_only, deny]), "passthrough", 403),
        (json!([propose_only]), "block", 403),
        (json!([propose_only]), "passthrough", 200),
        (json!([propose_and_charge, propose_only, deny]), "block", 200),
    ] {
        let (fixture, _) = SpendFixture::with_mandate(|config| {
            (config["rules"], config["default"]) = (rules, json!(default));
        })
        .await;
        fixture.settle(&get_id(&fixture.propose(1).await)).await.expect_status(status);
    }
}
