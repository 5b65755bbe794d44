//! A mock MCP server and its authorization server, with single-use codes and refresh tokens.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use futures_util::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::RwLock;
use url::Url;

use crate::support::upstream::{
    RecordedRequest, create_json_response, create_response, with_header,
};
use crate::support::{MockServer, ProtocolMode};

/// The prefix of every token and secret, so that tests can search for leaks.
pub(super) const SECRET_MARKER: &str = "planted";
pub(super) const CLIENT_SECRET: &str = "planted-client-secret";

type Fields = HashMap<String, String>;

pub(super) struct Provider {
    pub(super) server: MockServer,
    /// While a test holds the write lock, `/token` issues tokens but delays its response.
    pub(super) gate: Arc<RwLock<()>>,
    authorization_server: MockServer,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(super) struct State {
    /// The `expires_in` of newly issued tokens.
    pub(super) token_ttl_seconds: u64,
    /// If set, `/token` and `/revoke` fail with this HTTP status and OAuth error code.
    pub(super) failure: Option<(u16, &'static str)>,
    /// Maps each token to its account, as does `refresh_tokens`.
    pub(super) access_tokens: HashMap<String, String>,
    pub(super) refresh_tokens: HashMap<String, String>,
    /// Maps each code to its account and the parameters of its authorization request.
    codes: HashMap<String, (String, Fields)>,
    resource: String,
}

impl Provider {
    pub(super) async fn new(protocol_mode: ProtocolMode) -> Self {
        let server = MockServer::new(protocol_mode).await;
        let authorization_server = MockServer::listen(None).await;
        let state =
            State { token_ttl_seconds: 3600, resource: server.url.clone(), ..State::default() };
        let provider = Self {
            server,
            gate: Arc::default(),
            authorization_server,
            state: Arc::new(Mutex::new(state)),
        };
        provider.install_resource_handler();
        provider.install_authorization_handler();
        provider
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Signs in as `account` at `url`. Returns the callback URL.
    pub(super) fn grant_authorization(&self, url: &str, account: &str) -> String {
        assert!(
            url.starts_with(&format!("{}/authorize?", self.authorization_server.origin())),
            "{url}"
        );
        let params: Fields = Url::parse(url).unwrap().query_pairs().into_owned().collect();
        let code = fastrand::u64(..).to_string();
        let mut callback_url = Url::parse(&params["redirect_uri"]).unwrap();
        callback_url.query_pairs_mut().extend_pairs([
            ("code", &code),
            ("state", &params["state"]),
            ("iss", &self.authorization_server.origin()),
        ]);
        self.state().codes.insert(code, (account.to_owned(), params));
        callback_url.into()
    }

    /// Returns the authorization server's requests whose path equals or whose body contains `pattern`.
    pub(super) fn find_requests(&self, pattern: &str) -> Vec<RecordedRequest> {
        let mut requests = self.authorization_server.recorded_requests();
        requests.retain(|request| request.uri.path() == pattern || request.text.contains(pattern));
        requests
    }

    pub(super) fn count_refreshes(&self) -> usize {
        self.find_requests("grant_type=refresh_token").len()
    }

    pub(super) fn last_token(&self) -> String {
        get_bearer_token(self.server.calls().last().unwrap()).to_owned()
    }

    fn install_resource_handler(&self) {
        let state = Arc::clone(&self.state);
        let issuer = self.authorization_server.origin();
        let challenge = format!(
            r#"Bearer resource_metadata="{}/resource", scope="files""#,
            self.server.origin()
        );
        self.server.intercept(move |request| {
            let state = state.lock();
            if request.uri.path() == "/resource" {
                return Some(create_json_response(
                    json!({ "resource": state.resource, "authorization_servers": [issuer] })
                        .to_string(),
                ));
            }
            let is_unauthenticated = !state.access_tokens.contains_key(get_bearer_token(request));
            is_unauthenticated.then(|| {
                with_header(create_response(401, "text/plain", ""), "www-authenticate", &challenge)
            })
        });
    }

    fn install_authorization_handler(&self) {
        let state = Arc::clone(&self.state);
        let gate = Arc::clone(&self.gate);
        let issuer = self.authorization_server.origin();
        self.authorization_server.set_handler(move |request| {
            let (status, body) = match request.uri.path() {
                "/.well-known/oauth-authorization-server" => (200, build_metadata(&issuer)),
                "/register" => (201, json!({ "client_id": "registered" })),
                "/token" => match state.lock().issue_tokens(&request) {
                    Ok(tokens) => (200, tokens),
                    Err((status, error)) => {
                        (status, json!({ "error": error, "error_description": request.text }))
                    }
                },
                "/revoke" => match state.lock().revoke(&request) {
                    Ok(()) => (200, json!({})),
                    Err((status, _)) => (status, json!({})),
                },
                _ => (404, json!({})),
            };
            let gate =
                if request.uri.path() == "/token" { Arc::clone(&gate) } else { Arc::default() };
            let response = create_response(status, "application/json", body.to_string());
            async move { gate.read().map(|_| response).await }.boxed()
        });
    }
}

impl State {
    /// Returns the request's form and the id of the authenticated client.
    fn authenticate_client(
        &self,
        request: &RecordedRequest,
    ) -> Result<(Fields, &'static str), (u16, &'static str)> {
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let form: Fields = serde_urlencoded::from_str(&request.text).unwrap();
        let preset = format!("Basic {}", BASE64_STANDARD.encode(format!("preset:{CLIENT_SECRET}")));
        let client = match (request.header("authorization"), form.get("client_id")) {
            (Some(basic), None) if basic == preset => "preset",
            (None, Some(id)) if id == "registered" => "registered",
            _ => return Err((401, "invalid_client")),
        };
        Ok((form, client))
    }

    fn revoke(&mut self, request: &RecordedRequest) -> Result<(), (u16, &'static str)> {
        let (form, _) = self.authenticate_client(request)?;
        self.access_tokens.remove(&form["token"]);
        self.refresh_tokens.remove(&form["token"]);
        Ok(())
    }

    fn issue_tokens(&mut self, request: &RecordedRequest) -> Result<Value, (u16, &'static str)> {
        let (form, client) = self.authenticate_client(request)?;
        if form.get("resource") != Some(&self.resource) {
            return Err((400, "invalid_target"));
        }
        let account = match form["grant_type"].as_str() {
            "client_credentials" => Some(client.to_owned()),
            "refresh_token" => self.refresh_tokens.remove(&form["refresh_token"]),
            _ => self.codes.remove(&form["code"]).and_then(|(account, params)| {
                let challenge =
                    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]));
                let is_valid = params["code_challenge"] == challenge
                    && params["redirect_uri"] == form["redirect_uri"]
                    && params["client_id"] == client;
                is_valid.then_some(account)
            }),
        };
        let account = account.ok_or((400, "invalid_grant"))?;
        let [access, refresh] = [&mut self.access_tokens, &mut self.refresh_tokens].map(|tokens| {
            let token = format!("{SECRET_MARKER}-{account}-{:016x}", fastrand::u64(..));
            tokens.insert(token.clone(), account.clone());
            token
        });
        Ok(
            json!({ "access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": self.token_ttl_seconds }),
        )
    }
}

pub(super) fn get_bearer_token(request: &RecordedRequest) -> &str {
    request
        .header("authorization")
        .and_then(|value| value.strip_prefix("Bearer "))
        .unwrap_or_default()
}

fn build_metadata(issuer: &str) -> Value {
    json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "registration_endpoint": format!("{issuer}/register"),
        "revocation_endpoint": format!("{issuer}/revoke"),
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none", "client_secret_basic"],
        "authorization_response_iss_parameter_supported": true,
    })
}
