//! The routes that the console adds. Its pages are tested in a browser, under `tests/interop`.

use serde_json::{Value, json};

use super::approvals::create_environment;
use crate::support::{
    AGENT_KEY, Client, HUMAN_KEY, TestEnvironment, assert_contains, get_column, wait_until,
};

async fn fetch_activity_totals(human: &Client) -> (u64, u64) {
    let activity = human.get("/v1/audit/activity").await.expect_status(200);
    assert_eq!(activity["complete"], true);
    let sum_field = |key: &str| {
        activity["hours"].as_array().unwrap().iter().map(|hour| hour[key].as_u64().unwrap()).sum()
    };
    (sum_field("calls"), sum_field("refusals"))
}

#[tokio::test]
async fn key_is_exchanged_for_a_cookie_that_any_instance_accepts() {
    let environment = TestEnvironment::with_default_config();
    let first_gateway = environment.serve().await;
    let second_gateway = environment.serve().await;
    let anonymous_session =
        first_gateway.anonymous().get("/oauth/session").await.expect_status(200);
    assert_eq!(anonymous_session["principal"], Value::Null);
    assert_eq!(anonymous_session["demo"], Value::Null);
    assert_eq!(anonymous_session["hasStore"], json!(false));
    first_gateway
        .anonymous()
        .post("/oauth/session", json!({ "key": AGENT_KEY }))
        .await
        .expect_status(403);
    first_gateway
        .anonymous()
        .with_header("sec-fetch-site", "same-site")
        .post("/oauth/session", json!({ "key": HUMAN_KEY }))
        .await
        .expect_status(403);

    let sign_in_response =
        first_gateway.anonymous().post("/oauth/session", json!({ "key": HUMAN_KEY })).await;
    let cookie = sign_in_response.header("set-cookie").unwrap();
    assert_contains(cookie, "HttpOnly");
    let browser =
        second_gateway.anonymous().with_header("cookie", cookie.split(';').next().unwrap());
    assert_eq!(
        browser.get("/v1/capabilities").await.expect_status(200)["principal"]["id"],
        "human.one"
    );
    assert_eq!(browser.list_tools(json!({})).await.status, 401);
    assert_contains(
        browser.delete("/oauth/session").await.header("set-cookie").unwrap(),
        "Max-Age=0",
    );
}

#[tokio::test]
async fn activity_counts_each_record_once() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    let agent = gateway.agent();
    let human = gateway.human();
    for name in ["echo_ping", "echo_ping", "no_such_tool"] {
        agent.call_tool(name, json!({})).await;
    }
    assert_eq!(fetch_activity_totals(&human).await, (2, 1));
    assert_eq!(fetch_activity_totals(&human).await, (2, 1));

    // Backdate the records by ten minutes, so that they are included in the stored counts.
    environment.execute_sql("DELETE FROM gmcp.items WHERE kind = 'activity'").await;
    environment.execute_sql("UPDATE gmcp.tags SET ts = ts - 600000").await;
    assert_eq!(fetch_activity_totals(&human).await, (2, 1));
    environment.execute_sql("DELETE FROM gmcp.tags").await;
    agent.call_tool("echo_ping", json!({})).await;
    assert_eq!(fetch_activity_totals(&environment.serve().await.human()).await, (3, 1));
    for path in ["/v1/audit/activity", "/v1/audit/verify"] {
        agent.get(path).await.expect_status(403);
    }
}

#[tokio::test]
async fn activity_counting_continues_after_the_clock_jumps_ahead_and_back() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    assert_eq!(fetch_activity_totals(&gateway.human()).await, (0, 0));

    // The rows written while the clock is a day ahead: a finished count and one in progress.
    let tomorrow = jiff::Timestamp::now().as_millisecond() + 86_400_000;
    let position = json!({ "ts": 0, "chain": "", "seq": 0 });
    let activity_rows = [
        json!({ "hours": {}, "countedTo": tomorrow, "sweep": null }),
        json!({ "hours": {}, "countedTo": 0, "sweep": [tomorrow, position] }),
    ];
    for (call_count, activity_row) in (1..).zip(activity_rows) {
        environment
            .execute_sql(&format!(
                "UPDATE gmcp.items SET value = '{activity_row}' WHERE kind = 'activity'"
            ))
            .await;
        gateway.agent().call_tool("echo_ping", json!({})).await.output();
        assert_eq!(fetch_activity_totals(&gateway.human()).await, (call_count, 0));
    }
}

#[tokio::test]
async fn traffic_discards_activity_counts_with_a_future_timestamp() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    fetch_activity_totals(&gateway.human()).await;
    let tomorrow = jiff::Timestamp::now().as_millisecond() + 86_400_000;
    let activity_row = json!({ "hours": {}, "countedTo": tomorrow, "sweep": null });
    environment
        .execute_sql(&format!(
            "UPDATE gmcp.items SET value = '{activity_row}' WHERE kind = 'activity'"
        ))
        .await;

    wait_until(async || {
        gateway.agent().call_tool("echo_ping", json!({})).await.output();
        let rows =
            environment.execute_sql("SELECT value FROM gmcp.items WHERE kind = 'activity'").await;
        rows.is_empty().then_some(())
    })
    .await;
}

#[tokio::test]
async fn activity_counts_a_denied_request_as_a_refusal() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    gateway.agent().call_tool("no_such_tool", json!({})).await;
    environment
        .execute_sql(
            "UPDATE gmcp.segments SET lines = replace(lines, 'tool.denied', 'request.denied')",
        )
        .await;
    assert_eq!(fetch_activity_totals(&gateway.human()).await, (0, 1));
}

#[tokio::test]
async fn simulation_for_another_principal_is_recorded_with_the_admin_as_actor() {
    let (mock, environment) = create_environment(|_| {}).await;
    let gateway = environment.serve().await;
    let human = gateway.human();
    let call = json!({ "name": "up__write", "arguments": {} });
    let listed = human.get("/v1/principals").await;
    assert_eq!(
        get_column(&listed.json["principals"], "id"),
        ["agt_main", "agt_other", "human.one"]
    );
    assert!(!listed.text.contains("KEY"));
    let tools = human.get("/v1/principals/agt_other/tools").await.text;
    assert!(tools.contains("echo_ping") && !tools.contains("up__write"));

    assert_eq!(
        human.post("/v1/principals/agt_main/simulate", &call).await.expect_status(200)["status"],
        "pending_human"
    );
    assert_eq!(
        human.post("/v1/principals/agt_other/simulate", &call).await.expect_status(200)["rule"],
        "allowlist"
    );
    human.post("/v1/principals/nobody/simulate", &call).await.expect_status(404);
    gateway.agent().post("/v1/principals/agt_other/simulate", &call).await.expect_status(403);

    let records = gateway.fetch_records("event=tool.simulated").await;
    assert_eq!(get_column(&records, "actor"), ["human.one"; 2]);
    assert_eq!(records[1]["inputs"]["principal"], json!("agt_main"));
    assert_eq!(mock.call_count(), 0);
    assert_eq!(human.get("/v1/locks").await.expect_status(200)["locks"], json!([]));
}
