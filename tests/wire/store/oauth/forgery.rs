//! A value forged with the secrets in `.env` grants no role.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hkdf::Hkdf;
use ring::hmac;
use serde_json::{Value, json};
use sha2::Sha256;

use super::{PUBLIC_URL, start_gateway};
use crate::support::{
    AGENT_KEY, Client, GATEWAY_SECRET, GatewayProcess, HUMAN_KEY, TestEnvironment, build_config,
    obtain_access_token, sha256_hex,
};

const FAR_FUTURE: &str = "2999-01-01T00:00:00Z";
const COOKIE_PREFIX: &str = "gmcps_";

/// Signs `body` with `GATEWAY_SECRET`, using the gateway's algorithm.
fn issue_token(purpose: &str, binding: &str, body: &[u8]) -> String {
    let root = Hkdf::<Sha256>::new(Some(b"governed-mcp/1"), GATEWAY_SECRET.as_bytes());
    let mut key_id = [0; 4];
    let mut key = [0; 64];
    root.expand(b"key id", &mut key_id).unwrap();
    root.expand(purpose.as_bytes(), &mut key).unwrap();
    let message = [binding.as_bytes(), b"\0", body].concat();
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), &message);
    BASE64_URL_SAFE_NO_PAD.encode([&key_id[..], body, &tag.as_ref()[..16]].concat())
}

fn sign_value(prefix: &str, value: &Value, expiry: &Value) -> String {
    let body = json!([value, expiry]).to_string();
    format!(
        "{prefix}{}",
        issue_token("signed value", &format!("{prefix}{PUBLIC_URL}"), body.as_bytes())
    )
}

/// Returns the signed value in `token`, without its expiry.
fn decode_token(prefix: &str, token: &str) -> Value {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(token.strip_prefix(prefix).unwrap()).unwrap();
    serde_json::from_slice::<Value>(&bytes[4..bytes.len() - 16]).unwrap()[0].take()
}

fn build_cookie_client(gateway: &GatewayProcess, cookie: &str) -> Client {
    gateway.anonymous().with_header("cookie", &format!("__Host-gmcp_session={cookie}"))
}

async fn open_session(gateway: &GatewayProcess) -> String {
    let response = gateway.anonymous().post("/oauth/session", json!({ "key": HUMAN_KEY })).await;
    let (_, rest) = response.header("set-cookie").unwrap().split_once('=').unwrap();
    rest.split(';').next().unwrap().to_owned()
}

async fn assert_forgeries_fail(gateway: &GatewayProcess) {
    let proof = issue_token("fingerprint", &sha256_hex(HUMAN_KEY), b"");
    let human = json!({ "key": { "id": "human.one", "proof": proof } });
    let stored = json!({ "stored": { "human": human, "nonce": "00".repeat(16) } });
    for value in [human, stored, json!({ "idToken": "a.b.c" })] {
        for expiry in [Value::Null, json!(FAR_FUTURE)] {
            let forged = build_cookie_client(gateway, &sign_value(COOKIE_PREFIX, &value, &expiry));
            forged.get("/v1/principals").await.expect_status(401);
        }
    }
}

#[tokio::test]
async fn gateway_secret_and_key_hash_cannot_forge_a_session() {
    let (_mock, environment, gateway) = start_gateway().await;
    let cookie = open_session(&gateway).await;
    build_cookie_client(&gateway, &cookie).get("/v1/principals").await.expect_status(200);
    assert_forgeries_fail(&gateway).await;

    let value = decode_token(COOKIE_PREFIX, &cookie);
    assert!(!environment.dump_store().await.contains(value["stored"]["nonce"].as_str().unwrap()));
    let extended = sign_value(COOKIE_PREFIX, &value, &json!(FAR_FUTURE));
    build_cookie_client(&gateway, &extended).get("/v1/principals").await.expect_status(401);
}

#[tokio::test]
async fn log_only_session_cannot_be_forged_without_the_key() {
    let environment = TestEnvironment::new(&build_config(json!({ "publicUrl": PUBLIC_URL })));
    let first_gateway = environment.serve_function().await;
    let second_gateway = environment.serve_function().await;
    let cookie = open_session(&first_gateway).await;
    build_cookie_client(&second_gateway, &cookie).get("/v1/principals").await.expect_status(200);
    assert!(!decode_token(COOKIE_PREFIX, &cookie).to_string().contains(HUMAN_KEY));
    assert_forgeries_fail(&second_gateway).await;
}

#[tokio::test]
async fn sign_out_invalidates_the_cookie_on_every_instance() {
    let (_mock, environment, first_gateway) = start_gateway().await;
    let second_gateway = environment.serve().await;
    let cookie = open_session(&first_gateway).await;
    let other_cookie = open_session(&first_gateway).await;
    build_cookie_client(&second_gateway, &cookie).get("/v1/locks").await.expect_status(200);
    build_cookie_client(&first_gateway, &cookie).delete("/oauth/session").await.expect_status(200);

    build_cookie_client(&second_gateway, &cookie).get("/v1/locks").await.expect_status(401);
    build_cookie_client(&second_gateway, &other_cookie).get("/v1/locks").await.expect_status(200);
    let records = first_gateway.fetch_records("event=session.*").await;
    assert_eq!(records[0]["event"], "session.closed");
    assert_eq!(records[0]["inputs"], records[2]["inputs"]);
}

#[tokio::test]
async fn token_without_an_expiry_is_invalid() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let consent =
        decode_token("gmcpat_", &obtain_access_token(&gateway, HUMAN_KEY, "agt_main").await);
    for (expiry, status) in [(json!(FAR_FUTURE), 200), (Value::Null, 401)] {
        gateway
            .client(&sign_value("gmcpat_", &consent, &expiry))
            .list_tools(json!({}))
            .await
            .expect_status(status);
    }
}

#[tokio::test]
async fn suspending_a_human_as_a_subject_blocks_their_key_and_session() {
    let (_mock, _environment, gateway) = start_gateway().await;
    let key_client = gateway.client(super::SECOND_HUMAN_KEY);
    let response =
        gateway.anonymous().post("/oauth/session", json!({ "key": super::SECOND_HUMAN_KEY })).await;
    let cookie = response.header("set-cookie").unwrap().split(';').next().unwrap();
    let session_client = gateway.anonymous().with_header("cookie", cookie);
    session_client.get("/v1/locks").await.expect_status(200);
    gateway
        .human()
        .post("/v1/suspensions", json!({ "subject": "human.two" }))
        .await
        .expect_status(200);

    for client in [key_client, session_client] {
        assert_eq!(client.get("/v1/locks").await.expect_status(403)["reason"], "suspended");
    }
    let key = json!({ "key": super::SECOND_HUMAN_KEY });
    gateway.anonymous().post("/oauth/session", key).await.expect_status(403);
    assert_eq!(gateway.fetch_records("event=request.denied").await.as_array().unwrap().len(), 3);
    gateway.client(AGENT_KEY).call_tool("up__echo", json!({})).await.output();
    gateway
        .human()
        .post("/v1/suspensions", json!({ "subject": "human.one" }))
        .await
        .expect_status(422);
}
