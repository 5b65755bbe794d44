//! Claims and their sealed evidence packs.

mod claims;
mod packs;

use serde_json::{Value, json};

use crate::support::{Client, GatewayProcess, TestEnvironment, build_config};

/// Creates an environment in which all three principals may use the `evidence` tool pack.
async fn create_environment() -> TestEnvironment {
    let mut config = build_config(json!({}));
    for principal in [1, 2] {
        config["principals"][principal]["scopes"] = json!(["tools:evidence"]);
    }
    TestEnvironment::new(&config).with_database().await
}

fn build_lease_input(claim: &str) -> Value {
    json!({ "claimId": claim, "amount": "1000", "periods": 24, "annualIbr": "0.05", "transfersOwnership": true })
}

async fn open_claim(client: &Client, title: &str) -> String {
    let body = json!({ "title": title, "narrative": "As signed." });
    let claim = client.post("/v1/claims", body).await.expect_status(200);
    assert_eq!(claim["lockState"], "EXPLORING");
    claim["id"].as_str().unwrap().to_owned()
}

async fn attach_document(client: &Client, claim: &str, name: &str, content: &str) -> Value {
    let body = json!({ "name": name, "content": content });
    client.post(&format!("/v1/claims/{claim}/documents"), body).await.expect_status(200)
}

async fn lock_claim(gateway: &GatewayProcess, claim: &str) {
    let locked =
        gateway.human().post(&format!("/v1/claims/{claim}/lock"), "").await.expect_status(200);
    assert_eq!(locked["lockState"], "LOCKED");
    assert_eq!(locked["lockedBy"], "human.one");
}
