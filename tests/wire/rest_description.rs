//! `/v1/openapi.json`. The interop suite drives every route from it.

use serde_json::json;

use crate::support::TestEnvironment;

#[tokio::test]
async fn openapi_document_is_public_and_describes_queries_and_bodies() {
    let gateway = TestEnvironment::with_default_config().serve().await;
    let document = gateway.anonymous().get("/v1/openapi.json").await.expect_status(200);
    assert_eq!(document["openapi"], "3.1.0");
    let get_body_schema = |path: &str| {
        &document["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]
    };
    assert_eq!(get_body_schema("/v1/locks")["required"], json!(["lockId", "decision"]));
    assert_eq!(get_body_schema("/v1/proposals")["required"], json!(["merchant", "total"]));
    assert_eq!(
        get_body_schema("/v1/claims/{id}/tokens")["required"],
        json!(["model", "tokens", "amountCents"])
    );
    assert_eq!(get_body_schema("/v1/claims/{id}/proposals")["required"], json!(["proposalId"]));
    assert_eq!(
        get_body_schema("/v1/claims/{id}/receipts")["required"],
        json!(["chain", "seq", "hash"])
    );
    let query = &document["paths"]["/v1/locks"]["get"]["parameters"];
    assert!(crate::support::get_column(query, "name").contains(&"state"));
    assert!(!query.to_string().contains("null"));
    gateway.anonymous().post("/v1/openapi.json", "{}").await.expect_status(405);
}
