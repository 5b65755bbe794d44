//! Reading, exporting and verifying the ledger.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::create_store_environment;
use crate::support::{
    HUMAN_KEY, LEGACY_REVISION, OTHER_AGENT_KEY, TestEnvironment, assert_contains, build_config,
    get_column, wait_until,
};

#[tokio::test]
async fn concurrent_instances_record_every_receipt_and_write_checkpoints() {
    let (_mock, environment) = create_store_environment().await;
    let gateways = join_all((0..3).map(|_| environment.serve())).await;
    let clients: Vec<_> = gateways.iter().map(crate::support::GatewayProcess::agent).collect();
    let responses =
        join_all((0..240).map(|index| clients[index % 3].call_tool("up__write", json!({})))).await;

    wait_until(async || {
        environment
            .execute_sql("SELECT seq FROM gmcp.segments WHERE chain = '#checkpoints'")
            .await
            .pop()
    })
    .await;
    assert!(
        environment.execute_sql("SELECT seq FROM gmcp.segments").await.len() < 480,
        "no commits were batched"
    );
    environment
        .assert_ledger_contains(
            &responses
                .iter()
                .map(|response| response.governed_meta()["receipt"].clone())
                .collect::<Vec<_>>(),
        )
        .await;
    assert_eq!(environment.read_file("ledger.jsonl").matches("config.activated").count(), 1);
}

#[tokio::test]
async fn filters_and_pagination_return_each_record_once() {
    let (_mock, environment) = create_store_environment().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    join_all((0..20).map(|_| agent.call_tool("up__echo", json!({})))).await;
    gateway
        .client(OTHER_AGENT_KEY)
        .with_revision(LEGACY_REVISION)
        .call_tool("up__write\0", json!({}))
        .await
        .error_codes();
    gateway.client(OTHER_AGENT_KEY).call_tool("echo_ping", json!({})).await.output();

    let mut record_ids = Vec::new();
    let mut cursor = String::new();
    loop {
        let page = gateway
            .human()
            .get(&format!("/v1/audit?tool=up__echo&limit=3{cursor}"))
            .await
            .expect_status(200);
        record_ids.extend(
            page["records"]
                .as_array()
                .unwrap()
                .iter()
                .map(|record| format!("{}{}", record["chain"], record["seq"])),
        );
        let Some(next_cursor) = page["nextCursor"].as_str() else { break };
        cursor = format!("&cursor={next_cursor}");
    }
    assert_eq!(record_ids.len(), 20);
    assert_eq!(record_ids.iter().collect::<std::collections::BTreeSet<_>>().len(), 20);
    assert_eq!(
        get_column(&gateway.fetch_records("event=tool.denied").await, "actor"),
        ["agt_other"]
    );
    assert_eq!(
        get_column(&gateway.fetch_records("actor=agt_other&event=tool.called").await, "event"),
        ["tool.called"]
    );
    let activated = gateway.fetch_records("event=config.*").await;
    assert_contains(&activated[0]["inputs"]["principals"], "auditor");
    let timestamp = activated[0]["ts"].as_str().unwrap();
    assert_eq!(gateway.fetch_records(&format!("until={timestamp}")).await, json!([]));
    assert_eq!(
        gateway.fetch_records(&format!("since={timestamp}")).await.as_array().unwrap().len(),
        23
    );
    for invalid_query in ["since=yesterday", "cursor=x", "actr=a"] {
        assert_eq!(gateway.human().get(&format!("/v1/audit?{invalid_query}")).await.status, 422);
    }
}

#[tokio::test]
async fn agents_and_organisations_read_only_their_own_records() {
    let mut config = build_config(json!({}));
    let other_org_auditor = json!({ "id": "human.two", "kind": "human", "orgId": "org_b", "keyEnv": "B_KEY", "roles": ["auditor"] });
    config["principals"].as_array_mut().unwrap().push(other_org_auditor);
    let environment =
        TestEnvironment::new(&config).with_variable("B_KEY", "b-key").with_database().await;
    let gateway = environment.serve().await;
    for client in [gateway.agent(), gateway.client(OTHER_AGENT_KEY)] {
        client.call_tool("echo_ping", json!({})).await.output();
    }

    assert_eq!(
        get_column(&gateway.agent().get("/v1/audit").await.expect_status(200)["records"], "actor"),
        ["agt_main"]
    );
    for path in ["/v1/audit?actor=agt_other", "/v1/audit/export"] {
        assert_eq!(gateway.agent().get(path).await.status, 403);
    }
    for path in ["/v1/audit", "/v1/audit/export"] {
        let response = gateway.client("b-key").get(path).await;
        assert!(response.status == 200 && !response.text.contains("agt_main"), "{response:?}");
    }
}

#[tokio::test]
async fn large_export_is_paginated_within_the_function_response_limit() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    let names: Vec<_> = (0..900).map(|index| format!("{index:0>120}")).collect();
    for _ in 0..30 {
        gateway.agent().list_tools(json!({ "need": names })).await.result();
    }
    let first = gateway.human().get("/v1/audit/export").await;
    assert!(first.text.len() < 4_000_000 && first.header("x-next-cursor").is_some());

    let remote_environment = TestEnvironment::empty().with_variable("GATEWAY_HUMAN_KEY", HUMAN_KEY);
    remote_environment.write_file(
        "all",
        remote_environment
            .run_cli(&["audit", "export", "--remote", &gateway.origin])
            .await
            .expect_success(),
    );
    let key = gateway.fetch_public_key().await;
    assert_contains(
        remote_environment
            .run_cli(&["audit", "verify", "all", "--public-key", &key])
            .await
            .expect_success(),
        "31 records",
    );
}

#[tokio::test]
async fn unauthenticated_requests_write_nothing() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    let minted =
        gateway.human().post("/v1/identities", json!({ "id": "a" })).await.expect_status(200);
    let initial_dump = environment.dump_store().await;
    for key in ["wrong".to_owned(), format!("{}0", minted["key"].as_str().unwrap())] {
        let unauthorized = gateway.client(&key).with_header("idempotency-key", "k");
        assert_eq!(unauthorized.call_tool("echo_ping", json!({})).await.status, 401);
        assert_eq!(unauthorized.post("/v1/identities", json!({})).await.status, 401);
    }
    assert_eq!(environment.dump_store().await, initial_dump);
}

#[tokio::test]
async fn log_with_unrelated_lines_verifies_with_the_secret() {
    let environment = TestEnvironment::with_default_config();
    let gateway = environment.serve().await;
    for _ in 0..3 {
        gateway.agent().call_tool("echo_ping", json!({})).await.output();
    }
    let output = gateway.stop().await.stdout;
    let lines: Vec<_> = output.lines().collect();
    let wrapped = json!({ "id": "1", "message": lines[1] });
    let log_text = format!(
        "START RequestId: \"1\n{}\n{}\n{wrapped}\n2027-01-01T00:00:00Z\t{}\nEND\n",
        lines[0],
        json!({ "v": 1 }),
        lines[2]
    );
    let verify = async |text: &str| {
        environment.write_file("drain.log", text);
        environment.run_cli(&["audit", "verify", "drain.log"]).await
    };

    assert_contains(verify(&log_text).await.expect_success(), "3 records");
    assert_contains(
        verify(&log_text.replace(lines[2], &lines[2].replace("agt_main", "agt_else")))
            .await
            .expect_failure(),
        "drain.log:5: record 3",
    );
    assert_contains(
        verify(&log_text.replace(lines[0], "")).await.expect_failure(),
        "record 1 of chain",
    );
    assert_contains(verify(&Value::Null.to_string()).await.expect_failure(), "no ledger record");
}

#[tokio::test]
async fn failed_checkpoint_is_logged_and_does_not_fail_the_export() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    environment.serve().await.agent().call_tool("echo_ping", json!({})).await.output();
    environment.execute_sql("UPDATE gmcp.items SET value = 'null' WHERE kind = 'head'").await;

    let export = environment.run_cli(&["audit", "export"]).await;
    assert_contains(&export.stderr, "writing a checkpoint");
    assert_contains(&export.stderr, "corrupt `head` row");
    assert_contains(export.expect_success(), "echo_ping");
}
