//! Opening claims, attaching evidence and locking.

use futures_util::future::{join, join_all};
use serde_json::{Value, json};

use super::{attach_document, build_lease_input, create_environment, lock_claim, open_claim};
use crate::support::{OTHER_AGENT_KEY, TestEnvironment, assert_contains, get_column, sha256_hex};

#[tokio::test]
async fn only_the_hash_of_a_document_is_stored() {
    let environment = create_environment().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let claim = open_claim(&gateway.agent(), "Lease").await;
    let path = format!("/v1/claims/{claim}/documents");
    let attached = attach_document(&agent, &claim, "a.txt", "confidential terms").await;
    assert_eq!(attached["sha256"], sha256_hex("confidential terms"));
    assert_eq!(attach_document(&agent, &claim, "a.txt", "confidential terms").await, attached);
    let from_base64 = agent
        .post(&path, json!({ "name": "b", "contentBase64": "aGVs\r\nbG8=\n" }))
        .await
        .expect_status(200);
    assert_eq!(from_base64["sha256"], json!(sha256_hex("hello")));
    assert_eq!(from_base64["bytes"], json!(5));
    let from_hash = agent
        .post(&path, json!({ "name": "c", "sha256": sha256_hex("large").to_uppercase() }))
        .await
        .expect_status(200);
    assert_eq!(from_hash["sha256"], json!(sha256_hex("large")));
    assert_eq!(from_hash["bytes"], Value::Null);

    let invalid_bodies = [
        json!({ "name": "x" }),
        json!({ "content": "" }),
        json!({ "contentBase64": "!" }),
        json!({ "sha256": "abc" }),
        json!({ "content": "a", "sha256": sha256_hex("b") }),
        json!({ "content": "a", "contentBase64": "YQ==" }),
    ];
    for body in invalid_bodies {
        agent.post(&path, body).await.expect_status(422);
    }
    let stored_claim = agent.get(&format!("/v1/claims/{claim}")).await.expect_status(200);
    assert_eq!(get_column(&stored_claim["documents"], "name"), ["a.txt", "b", "c"]);
    assert!(!environment.dump_store().await.contains("confidential"));
}

#[tokio::test]
async fn locking_requires_a_document_and_review_by_another_human() {
    let environment = create_environment().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let human = gateway.human();
    let claim = open_claim(&agent, "Lease").await;
    let path = format!("/v1/claims/{claim}");
    let lock_path = format!("/v1/claims/{claim}/lock");
    human.post(&lock_path, "").await.expect_error(409, "claim_document_required");
    human.get(&format!("/v1/evidence/{claim}")).await.expect_status(409);
    attach_document(&agent, &claim, "a", "one").await;
    agent.post(&lock_path, "").await.expect_status(403);

    let reviewed_digest = human.get(&path).await.expect_status(200)["digest"].take();
    agent.post("/v1/engines/lease", build_lease_input(&claim)).await.expect_status(200);
    human
        .post(&lock_path, json!({ "digest": reviewed_digest }))
        .await
        .expect_error(409, "claim_changed");
    let reviewed_digest = human.get(&path).await.expect_status(200)["digest"].take();
    assert_eq!(
        human.post(&lock_path, json!({ "digest": reviewed_digest })).await.expect_status(200)["digest"],
        reviewed_digest
    );

    let locked_claim = agent.get(&path).await.text;
    human.post(&lock_path, "").await.expect_status(409);
    human.post(&format!("{path}/documents"), json!({ "content": "late" })).await.expect_status(409);
    agent
        .post(&format!("{path}/tokens"), json!({ "model": "m", "tokens": 1, "amountCents": 1 }))
        .await
        .expect_status(409);
    agent.post("/v1/engines/lease", build_lease_input(&claim)).await.expect_status(409);
    assert_eq!(agent.get(&path).await.text, locked_claim);

    let human_claim = open_claim(&human, "Mine").await;
    attach_document(&human, &human_claim, "a", "one").await;
    assert_contains(
        human
            .post(&format!("/v1/claims/{human_claim}/lock"), "")
            .await
            .expect_error(403, "ineligible_approver"),
        "own claim",
    );
}

#[tokio::test]
async fn concurrent_attach_and_lock_never_seal_an_unreviewed_document() {
    let environment = create_environment().await;
    let first_gateway = environment.serve().await;
    let second_gateway = environment.serve().await;
    let agent = first_gateway.agent();
    let human = second_gateway.human();
    for round in 0..20 {
        let claim = open_claim(&agent, "Race").await;
        attach_document(&agent, &claim, "reviewed", "one").await;
        let path = format!("/v1/claims/{claim}");
        let review = json!({ "digest": human.get(&path).await.expect_status(200)["digest"] });
        let documents_path = format!("{path}/documents");
        let lock_path = format!("{path}/lock");
        let attach = async {
            for _ in 0..round % 4 {
                agent.get("/health").await;
            }
            agent.post(&documents_path, json!({ "name": "late", "content": "two" })).await
        };
        match join(attach, human.post(&lock_path, review)).await {
            (attached, locked) if locked.status == 200 => {
                attached.expect_status(409);
                let pack = human.get(&format!("/v1/evidence/{claim}")).await.expect_status(200);
                assert_eq!(get_column(&pack["pack"]["documents"], "name"), ["reviewed"]);
            }
            (attached, locked) => assert_eq!((attached.status, locked.status), (200, 409)),
        }
    }
}

#[tokio::test]
async fn concurrent_attachments_are_all_stored_once_per_idempotency_key() {
    let environment = create_environment().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let claim = open_claim(&agent, "Tokens").await;
    let path = format!("/v1/claims/{claim}/tokens");
    let clients: Vec<_> = (0..20)
        .map(|index| agent.clone().with_header("idempotency-key", &(index / 2).to_string()))
        .collect();
    let usage = json!({ "model": "m", "tokens": 10, "amountCents": 3 });
    for response in join_all(clients.iter().map(|client| client.post(&path, &usage))).await {
        assert_eq!(response.expect_status(200)["claimId"], claim);
    }
    let stored_claim = agent.get(&format!("/v1/claims/{claim}")).await.expect_status(200);
    assert_eq!(get_column(&stored_claim["tokenEvents"], "id").len(), 10);
}

#[tokio::test]
async fn agent_accesses_only_its_own_claims_and_records() {
    let environment = create_environment().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let other_agent = gateway.client(OTHER_AGENT_KEY);
    let claim = open_claim(&agent, "=Theirs").await;
    let other_claim = open_claim(&other_agent, "Own").await;
    attach_document(&agent, &claim, "a", "one").await;
    lock_claim(&gateway, &claim).await;
    other_agent
        .post("/v1/claims", json!({ "title": "x", "agentId": "agt_main" }))
        .await
        .expect_status(403);
    other_agent.get(&format!("/v1/claims/{claim}")).await.expect_status(404);
    other_agent.get(&format!("/v1/evidence/{claim}")).await.expect_status(404);
    other_agent
        .post(&format!("/v1/claims/{claim}/documents"), json!({ "content": "x" }))
        .await
        .expect_status(404);
    other_agent.post("/v1/engines/lease", build_lease_input(&claim)).await.expect_status(404);
    assert_eq!(
        get_column(&other_agent.get("/v1/claims").await.expect_status(200)["claims"], "id"),
        [&other_claim]
    );
    assert_eq!(
        get_column(
            &gateway.human().get("/v1/claims?lockState=EXPLORING").await.expect_status(200)["claims"],
            "id"
        ),
        [&other_claim]
    );
    assert_contains(gateway.human().get("/v1/claims?format=csv").await.text, ",'=Theirs,");

    let receipts_path = format!("/v1/claims/{other_claim}/receipts");
    other_agent
        .post(&receipts_path, agent.call_tool("echo_ping", json!({})).await.receipt())
        .await
        .expect_status(422);
    let cited = other_agent
        .post(&receipts_path, other_agent.call_tool("echo_ping", json!({})).await.receipt())
        .await
        .expect_status(200);
    assert_eq!(cited["record"]["inputs"]["tool"], "echo_ping");
}

#[tokio::test]
async fn tools_return_summaries_by_default_and_cannot_lock_a_claim() {
    let environment = create_environment().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let listed = agent.list_tools(json!({ "pack": "evidence" })).await;
    let tools: Vec<_> =
        listed.tool_names().into_iter().filter(|name| name.starts_with("claim")).collect();
    assert_eq!(tools, ["claim_open", "claim_attach", "claim_read"]);

    let claim =
        agent.call_tool("claim_open", json!({ "title": "Lease" })).await.output()["id"].clone();
    agent
        .call_tool("claim_attach", json!({ "claimId": claim, "document": { "content": "terms" } }))
        .await
        .output();
    agent
        .call_tool("claim_attach", json!({ "claimId": claim }))
        .await
        .expect_refusal("invalid_arguments");
    let mut input = build_lease_input(claim.as_str().unwrap());
    let summary = agent.call_tool("engine_lease", input.clone()).await;
    assert_eq!(summary.output()["initialLiability"], json!("22793.90"));
    assert_eq!(summary.output().get("schedule"), None);
    input["full"] = json!(true);
    let full_result = agent.call_tool("engine_lease", input).await;
    assert_eq!(full_result.output()["schedule"].as_array().unwrap().len(), 24);

    let fetch_runs = async |full: bool| {
        agent.call_tool("claim_read", json!({ "claimId": claim, "full": full })).await.output()["engineOutputs"].clone()
    };
    assert_eq!(get_column(&fetch_runs(false).await, "kind"), ["lease"]);
    assert_eq!(fetch_runs(false).await[0].get("payload"), None);
    assert_eq!(&fetch_runs(true).await[0]["payload"], full_result.output());
}

#[tokio::test]
async fn engine_needs_a_store_only_when_given_a_claim() {
    let environment = TestEnvironment::with_default_config();
    let gateway = environment.serve().await;
    let agent = gateway.agent().with_header("idempotency-key", "k");
    assert_contains(
        agent.post("/v1/claims", json!({ "title": "x" })).await.expect_error(503, "store_required"),
        "DATABASE_URL",
    );
    let mut input = build_lease_input("clm_0");
    assert_contains(
        agent.post("/v1/engines/lease", &input).await.expect_error(503, "store_required"),
        "DATABASE_URL",
    );
    input.as_object_mut().unwrap().remove("claimId");
    agent.post("/v1/engines/lease", &input).await.expect_status(200);
    gateway.client(OTHER_AGENT_KEY).post("/v1/engines/lease", &input).await.expect_status(403);
}

#[tokio::test]
async fn only_a_settled_proposal_can_be_attached() {
    let environment = TestEnvironment::empty();
    let gateway = environment.serve().await;
    let payer = gateway.client("spend_agt_payops_demo");
    let human = gateway.client("cfo_human_controller_demo");
    let claim = open_claim(&gateway.client("cfo_agt_lease_demo"), "Paid").await;
    let terms = json!({ "merchant": { "url": "https://stripe.com" }, "total": "12.00" });
    let request_body =
        json!({ "proposalId": payer.post("/v1/proposals", terms).await.expect_status(200)["id"] });
    let path = format!("/v1/claims/{claim}/proposals");
    human.post(&path, &request_body).await.expect_status(409);
    payer.post("/v1/settle", &request_body).await.expect_status(200);
    gateway.client("cfo_agt_lease_demo").post(&path, &request_body).await.expect_status(404);
    assert_eq!(human.post(&path, &request_body).await.expect_status(200)["totalCents"], 1200);
}

#[tokio::test]
async fn replayed_engine_run_uses_the_requested_format() {
    let environment = create_environment().await;
    let gateway = environment.serve().await;
    let claim = open_claim(&gateway.agent(), "A lease").await;
    let agent = gateway.agent().with_header("idempotency-key", "k");
    let first = agent.post("/v1/engines/lease?format=csv", build_lease_input(&claim)).await;
    let replayed = agent.post("/v1/engines/lease?format=csv", build_lease_input(&claim)).await;
    assert_eq!(replayed.header("idempotent-replayed"), Some("true"));
    assert_eq!(replayed.header("content-type"), Some("text/csv; charset=utf-8"));
    assert_eq!(replayed.text.lines().count(), 25);
    assert_eq!(replayed.text, first.text);

    let json = agent.post("/v1/engines/lease", build_lease_input(&claim)).await.expect_status(200);
    assert_eq!(json["schedule"].as_array().unwrap().len(), 24);
}
