//! A minimal browser with a cookie jar, and an OAuth client for the authorization code flow.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use regex::Regex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::{Position, Url};

use super::{Client, GatewayProcess, TestResponse};

/// Never requested: tests read the `Location` header without following it.
pub(crate) const REDIRECT_URI: &str = "https://client.example/callback";
pub(crate) const CODE_VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";

/// Does not follow redirects. Sends its cookies to every host, to simulate instances behind one domain.
#[derive(Default)]
pub(crate) struct Browser {
    cookies: Mutex<BTreeMap<String, String>>,
}

impl Browser {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) async fn open(&self, url: &str) -> TestResponse {
        let url = Url::parse(url).unwrap();
        self.store_cookies(self.client(url.as_str()).get(&url[Position::BeforePath..]).await)
    }

    /// Posts the form of `page` that has `action`. `fields` override its hidden fields.
    pub(crate) async fn submit_form(
        &self,
        page: &TestResponse,
        page_url: &str,
        action: &str,
        fields: &[(&str, &str)],
    ) -> TestResponse {
        let mut form = parse_hidden_fields(page, action);
        form.extend(fields.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        let url = Url::parse(page_url).unwrap().join(action).unwrap();
        let client = self.client(url.as_str()).with_header("sec-fetch-site", "same-origin");
        let client = client.with_header("content-type", "application/x-www-form-urlencoded");
        self.store_cookies(
            client.post(url.path(), serde_urlencoded::to_string(form).unwrap()).await,
        )
    }

    /// Submits `key` on the sign-in page at `url`, then loads `url` again with the session cookie.
    pub(crate) async fn sign_in(&self, url: &str, key: &str) -> TestResponse {
        let response =
            self.submit_form(&self.open(url).await, url, "sign-in", &[("key", key)]).await;
        assert_eq!(response.status, 303, "{}", response.text);
        self.open(url).await
    }

    /// Returns a client for the origin of `url` that sends this browser's cookies.
    pub(crate) fn client(&self, url: &str) -> Client {
        let client = Client::new(&Url::parse(url).unwrap()[..Position::BeforePath]);
        let pairs: Vec<_> =
            self.cookies.lock().iter().map(|(name, value)| format!("{name}={value}")).collect();
        if pairs.is_empty() { client } else { client.with_header("cookie", &pairs.join("; ")) }
    }

    fn store_cookies(&self, response: TestResponse) -> TestResponse {
        for line in response.headers.get_all("set-cookie") {
            let pair = line.to_str().unwrap().split(';').next().unwrap();
            match pair.split_once('=').unwrap() {
                (name, "") => self.cookies.lock().remove(name),
                (name, value) => self.cookies.lock().insert(name.to_owned(), value.to_owned()),
            };
        }
        response
    }
}

#[track_caller]
pub(crate) fn parse_hidden_fields(page: &TestResponse, action: &str) -> BTreeMap<String, String> {
    let form =
        page.text.split("<form").find(|form| form.contains(&format!(r#"action="{action}""#)));
    let form = form.unwrap_or_else(|| panic!("no form for {action}: {page:?}"));
    let input = Regex::new(r#"type="hidden" name="([^"]*)" value="([^"]*)""#).unwrap();
    input
        .captures_iter(form)
        .map(|captures| (captures[1].to_owned(), captures[2].replace("&amp;", "&")))
        .collect()
}

/// Returns the query parameter `name` of the `Location` header of `redirect`.
#[track_caller]
pub(crate) fn get_redirect_param(redirect: &TestResponse, name: &str) -> String {
    let url = redirect.header("location").unwrap_or_else(|| panic!("no redirect: {redirect:?}"));
    let url = Url::parse(url).unwrap();
    let param = url.query_pairs().find(|(key, _)| key == name);
    param.unwrap_or_else(|| panic!("no {name} in {url}")).1.into_owned()
}

/// A registered OAuth client. In its methods, `changes` override the default request parameters,
/// and an empty value removes the parameter.
pub(crate) struct OAuthClient {
    pub(crate) id: String,
}

impl OAuthClient {
    pub(crate) async fn register(gateway: &GatewayProcess) -> Self {
        Self::register_with_metadata(gateway, "Test client", REDIRECT_URI).await
    }

    pub(crate) async fn register_with_metadata(
        gateway: &GatewayProcess,
        name: &str,
        redirect: &str,
    ) -> Self {
        let metadata = json!({ "client_name": name, "redirect_uris": [redirect] });
        let client = gateway.anonymous().post("/oauth/register", metadata).await.expect_status(201);
        Self { id: client["client_id"].as_str().unwrap().to_owned() }
    }

    pub(crate) fn build_authorize_url(
        &self,
        gateway: &GatewayProcess,
        changes: &[(&str, &str)],
    ) -> String {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(CODE_VERIFIER));
        let defaults = [
            ("response_type", "code"),
            ("redirect_uri", REDIRECT_URI),
            ("state", "a&b c"),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
        ];
        format!("{}/oauth/authorize?{}", gateway.origin, self.encode_form(&defaults, changes))
    }

    /// Signs in with `key`, consents to this client acting as `agent` and returns the authorization code.
    pub(crate) async fn obtain_code(
        &self,
        gateway: &GatewayProcess,
        key: &str,
        agent: &str,
        changes: &[(&str, &str)],
    ) -> String {
        let browser = Browser::new();
        let url = self.build_authorize_url(gateway, changes);
        let page = browser.sign_in(&url, key).await;
        let redirect = browser.submit_form(&page, &url, "authorize", &[("principal", agent)]).await;
        get_redirect_param(&redirect, "code")
    }

    pub(crate) async fn redeem_code(
        &self,
        gateway: &GatewayProcess,
        code: &str,
        changes: &[(&str, &str)],
    ) -> TestResponse {
        let defaults = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", CODE_VERIFIER),
            ("redirect_uri", REDIRECT_URI),
        ];
        gateway.anonymous().post("/oauth/token", self.encode_form(&defaults, changes)).await
    }

    pub(crate) async fn obtain_tokens(
        &self,
        gateway: &GatewayProcess,
        key: &str,
        agent: &str,
    ) -> Value {
        let code = self.obtain_code(gateway, key, agent, &[]).await;
        self.redeem_code(gateway, &code, &[]).await.expect_status(200)
    }

    pub(crate) async fn refresh_tokens(
        &self,
        gateway: &GatewayProcess,
        tokens: &Value,
        changes: &[(&str, &str)],
    ) -> TestResponse {
        let defaults = [
            ("grant_type", "refresh_token"),
            ("refresh_token", tokens["refresh_token"].as_str().unwrap()),
        ];
        gateway.anonymous().post("/oauth/token", self.encode_form(&defaults, changes)).await
    }

    pub(crate) async fn revoke_token(
        &self,
        gateway: &GatewayProcess,
        token: &Value,
    ) -> TestResponse {
        let form = self.encode_form(&[("token", token.as_str().unwrap())], &[]);
        gateway.anonymous().post("/oauth/revoke", form).await
    }

    fn encode_form(&self, defaults: &[(&str, &str)], changes: &[(&str, &str)]) -> String {
        let mut fields = BTreeMap::from([("client_id", self.id.as_str())]);
        fields.extend(defaults.iter().chain(changes).copied());
        fields.retain(|_, value| !value.is_empty());
        serde_urlencoded::to_string(fields).unwrap()
    }
}

/// Registers a client and returns its access token for `agent`, authorized by the human with `key`.
pub(crate) async fn obtain_access_token(
    gateway: &GatewayProcess,
    key: &str,
    agent: &str,
) -> String {
    let tokens = OAuthClient::register(gateway).await.obtain_tokens(gateway, key, agent).await;
    tokens["access_token"].as_str().unwrap().to_owned()
}
