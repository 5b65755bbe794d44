//! A gateway on SQLite with one caller for each cache of callers: a configured key, a minted key and a JWT.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::{Method, Request};
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};
use sha2::Sha256;
use tempfile::TempDir;

use super::upstream::{MockUpstream, REVISION};
use crate::config::{Config, EmbeddedFiles, Env, LockfileBuilder, Section, Source};
use crate::runtime::{HostMode, Instance};
use crate::server::http::{LocalPlatform, Service};
use crate::{app, catalog, json};

const TOOLS: [&str; 4] = ["padding", "always", "even", "odd"];
const AGENT_KEY: &str = "agent-key-0123456789-0123456789-0123456789";
pub(super) const ADMIN_KEY: &str = "admin-key-0123456789-0123456789-0123456789";
const JWT_SECRET: &str = "jwt-secret-0123456789-0123456789-0123456789";
const ISSUER: &str = "https://issuer.test";

pub(super) struct Fixture {
    pub(super) instance: Arc<Instance>,
    pub(super) upstream: MockUpstream,
    pub(super) credentials: [String; 3],
    service: &'static Service,
    lockfile: String,
    _directory: TempDir,
}

/// The tool that config `version` grants, and the versions before and after it do not.
pub(super) fn get_granted_tool(version: usize) -> &'static str {
    if version.is_multiple_of(2) { "even" } else { "odd" }
}

impl Fixture {
    pub(super) async fn start() -> Self {
        let upstream = MockUpstream::start().await;
        let directory = tempfile::tempdir().unwrap();
        let source =
            Source::new(Some(directory.path().join("gateway.json")), EmbeddedFiles::for_tests());
        let lockfile = build_lockfile();
        fs::write(source.get_config_path(), build_settings(&upstream, 0).to_string()).unwrap();
        fs::write(source.get_lockfile_path(), &lockfile).unwrap();
        let variables =
            format!("AGENT_KEY={AGENT_KEY}\nADMIN_KEY={ADMIN_KEY}\nJWT_SECRET={JWT_SECRET}");
        fs::write(source.get_env_path(), variables).unwrap();
        let env = Box::leak(Box::new(Env::load(&source.get_env_path()).unwrap()));

        let instance = Arc::new(app::start_instance(&source, env, HostMode::Loopback).unwrap());
        let service = Service::new(Ok(Arc::clone(&instance)), HostMode::Loopback, source.embedded);
        let identity = json!({ "id": "agt_minted", "scopes": ["work"] });
        let minted = send_json(service, Method::POST, "/v1/identities", ADMIN_KEY, &identity).await;
        let credentials =
            [AGENT_KEY.to_owned(), minted["key"].as_str().unwrap().to_owned(), sign_jwt()];
        Self { instance, upstream, credentials, service, lockfile, _directory: directory }
    }

    pub(super) fn build_config(&self, version: usize) -> Config {
        Config::from_json(&build_settings(&self.upstream, version).to_string(), &self.lockfile)
            .unwrap()
    }

    /// Version 0 with `rule` as its only rule.
    pub(super) fn build_config_with_rule(&self, rule: &Value) -> Config {
        let mut settings = build_settings(&self.upstream, 0);
        settings["rules"] = json!([rule]);
        Config::from_json(&settings.to_string(), &self.lockfile).unwrap()
    }

    pub(super) async fn send_as_admin(&self, method: Method, path: &str, body: &Value) -> Value {
        send_json(self.service, method, path, ADMIN_KEY, body).await
    }

    /// Returns the call's status.
    pub(super) async fn call_tool(&self, credential: &str, tool: &str) -> String {
        let params = json!({ "name": format!("up__{tool}") });
        let message =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let reply = send_json(self.service, Method::POST, "/mcp", credential, &message).await;
        match reply["result"]["_meta"]["governed"]["status"].as_str() {
            Some(status) => status.to_owned(),
            None if reply["error"]["code"] == -32602 => "unknown_tool".to_owned(),
            None => reply.to_string(),
        }
    }
}

/// Every third version omits a tool, which shifts the indexes that a cached caller's grants refer to.
fn build_settings(upstream: &MockUpstream, version: usize) -> Value {
    let excluded_tools: &[&str] = if version.is_multiple_of(3) { &["padding"] } else { &[] };
    json!({
        "principals": [
            { "id": "agt_key", "kind": "agent", "orgId": "org", "keyEnv": "AGENT_KEY", "scopes": ["work"] },
            { "id": "agt_jwt", "kind": "agent", "orgId": "org", "scopes": ["work"] },
            { "id": "usr_admin", "kind": "human", "orgId": "org", "keyEnv": "ADMIN_KEY", "roles": ["admin", "approver"] },
        ],
        "scopes": { "work": ["up:always", format!("up:{}", get_granted_tool(version))] },
        "rules": [{ "tools": ["up:always"], "when": format!("{version} < 0"), "mode": "deny" }],
        "approvals": { "waitTimeoutMs": 20_000 },
        "jwt": { "issuer": ISSUER, "audience": "gateway", "secretEnv": "JWT_SECRET" },
        "mcpServers": { "up": { "url": upstream.url, "excludeTools": excluded_tools } },
    })
}

fn build_lockfile() -> String {
    let definitions = TOOLS.map(|name| {
        (
            name.to_owned(),
            json::to_raw(&json!({ "name": name, "inputSchema": { "type": "object" } })),
        )
    });
    let pins: Vec<_> = definitions
        .iter()
        .map(|(_, definition)| catalog::create_pin(Section::Tools, definition.get()))
        .collect();
    let server = json!({ "protocol": REVISION, "tools": pins }).to_string();
    let mut lockfile = LockfileBuilder::new();
    lockfile.insert("up", serde_json::from_str(&server).unwrap(), BTreeMap::from(definitions));
    lockfile.render()
}

fn sign_jwt() -> String {
    let claims = json!({ "iss": ISSUER, "aud": "gateway", "sub": "agt_jwt", "exp": u32::MAX });
    let parts = [json!({ "alg": "HS256" }), claims];
    let message = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mac = Hmac::<Sha256>::new_from_slice(JWT_SECRET.as_bytes()).unwrap().chain_update(&message);
    format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(mac.finalize().into_bytes()))
}

async fn send_json(
    service: &'static Service,
    method: Method,
    path: &str,
    credential: &str,
    body: &Value,
) -> Value {
    let request = Request::builder()
        .method(method)
        .uri(path)
        .header("authorization", format!("Bearer {credential}"))
        .body(Full::new(Bytes::from(body.to_string())))
        .unwrap();
    let response = service.handle(request, &LocalPlatform).await;
    serde_json::from_slice(&response.into_body().collect().await.unwrap().to_bytes()).unwrap()
}
