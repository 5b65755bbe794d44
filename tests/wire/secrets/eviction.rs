//! After a credential rotation, the old upstream session is closed once its calls complete.

use http::Method;
use serde_json::json;

use crate::support::upstream::format_event;
use crate::support::{MockServer, ProtocolMode, TestEnvironment, config_with_upstream, wait_until};

#[tokio::test]
async fn a_replaced_server_finishes_its_call_and_then_closes_its_session() {
    let mock = MockServer::new(ProtocolMode::Legacy).await;
    let environment = TestEnvironment::new(&config_with_upstream(&mock))
        .with_database()
        .await
        .with_lockfile()
        .await;
    let mut config = config_with_upstream(&mock);
    config["mcpServers"]["up"]["headers"] = json!({ "X-Api-Key": "${vault:token}" });
    environment.write_config(&config);
    let gateway = environment.serve().await;
    let admin = gateway.human();
    admin
        .post("/v1/credentials", json!({ "name": "token", "secret": "first-1" }))
        .await
        .expect_status(200);

    let mut calls = mock.stream_calls();
    let start_call = || {
        let agent = gateway.agent();
        tokio::spawn(async move { agent.call_tool("up__write", json!({})).await })
    };
    let list_closed_keys = || -> Vec<String> {
        let requests =
            mock.recorded_requests().into_iter().filter(|request| request.method == Method::DELETE);
        requests.filter_map(|request| request.header("x-api-key").map(str::to_owned)).collect()
    };
    let old_call = start_call();
    let (old_request, old_stream) = calls.recv().await.unwrap();
    admin
        .post("/v1/credentials/token/rotate", json!({ "secret": "second-2" }))
        .await
        .expect_status(200);
    let _new_call = start_call();
    let (new_request, _new_stream) = calls.recv().await.unwrap();
    assert_eq!(new_request.header("x-api-key"), Some("second-2"));
    assert_eq!(list_closed_keys(), [] as [&str; 0]);

    let result = json!({ "content": [], "structuredContent": { "key": "first-1" } });
    old_stream.send(format_event(old_request.build_result(result))).unwrap();
    assert_eq!(old_call.await.unwrap().output()["key"], "[redacted]");
    wait_until(async || (list_closed_keys() == ["first-1"]).then_some(())).await;
}
