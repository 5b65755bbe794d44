//! An HTTP client for the REST API and every MCP revision. It does not validate what it sends.

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client as Pool;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};

use super::{TEST_TIMEOUT, get_column};

pub(crate) const MODERN_REVISION: &str = "2026-07-28";
pub(crate) const LEGACY_REVISION: &str = "2025-11-25";

#[derive(Clone)]
pub(crate) struct Client {
    pool: Pool<HttpConnector, Full<Bytes>>,
    origin: String,
    endpoint: String,
    headers: HeaderMap,
    revision: &'static str,
}

#[derive(Debug)]
pub(crate) struct TestResponse {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
    /// `null` if the body is not JSON.
    pub(crate) json: Value,
}

impl Client {
    pub(crate) fn new(origin: &str) -> Self {
        Self {
            pool: Pool::builder(TokioExecutor::new()).build_http(),
            origin: origin.to_owned(),
            endpoint: "/mcp".to_owned(),
            headers: HeaderMap::new(),
            revision: MODERN_REVISION,
        }
    }

    pub(crate) fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        self
    }

    pub(crate) fn with_revision(self, revision: &'static str) -> Self {
        Self { revision, ..self }
    }

    pub(crate) fn with_endpoint(self, endpoint: &str) -> Self {
        Self { endpoint: endpoint.to_owned(), ..self }
    }

    pub(crate) async fn get(&self, path: &str) -> TestResponse {
        self.send(Method::GET, path, "").await
    }

    pub(crate) async fn post(&self, path: &str, body: impl ToString) -> TestResponse {
        self.send(Method::POST, path, body.to_string()).await
    }

    pub(crate) async fn delete(&self, path: &str) -> TestResponse {
        self.send(Method::DELETE, path, "").await
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        body: impl Into<Bytes>,
    ) -> TestResponse {
        self.try_send(method, path, body).await.expect("the connection failed")
    }

    pub(crate) async fn try_send(
        &self,
        method: Method,
        path: &str,
        body: impl Into<Bytes>,
    ) -> Option<TestResponse> {
        let (head, body) = self.send_streaming(method, path, body).await?.into_parts();
        let body = tokio::time::timeout(TEST_TIMEOUT, body.collect()).await.unwrap().ok()?;
        let text = String::from_utf8(body.to_bytes().into()).unwrap();
        let json = serde_json::from_str(&text).unwrap_or_default();
        Some(TestResponse { status: head.status.as_u16(), headers: head.headers, text, json })
    }

    /// Returns once the response headers arrive, or `None` if the connection fails.
    pub(crate) async fn send_streaming(
        &self,
        method: Method,
        path: &str,
        body: impl Into<Bytes>,
    ) -> Option<Response<Incoming>> {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.origin));
        let mut request = request.body(Full::new(body.into())).unwrap();
        *request.headers_mut() = self.headers.clone();
        tokio::time::timeout(TEST_TIMEOUT, self.pool.request(request)).await.unwrap().ok()
    }

    pub(crate) async fn send_rpc(&self, method: &str, params: Value) -> TestResponse {
        let (client, body) = self.prepare_request(method, params);
        client.post(&self.endpoint, body).await
    }

    /// Returns a client with the headers that `self.revision` requires, and the JSON-RPC request body.
    pub(crate) fn prepare_request(&self, method: &str, mut params: Value) -> (Self, String) {
        let mut client = self.clone().with_header("mcp-protocol-version", self.revision);
        if self.revision == MODERN_REVISION {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = json!(MODERN_REVISION);
            let capabilities = &mut meta["io.modelcontextprotocol/clientCapabilities"];
            if capabilities.is_null() {
                *capabilities = json!({});
            }
            client = client.with_header("mcp-method", method);
            if let Some(name) = params["name"].as_str().or(params["uri"].as_str()) {
                client = client.with_header("mcp-name", name);
            }
        }
        let body = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        (client, body.to_string())
    }

    pub(crate) async fn call_tool(&self, name: &str, arguments: Value) -> TestResponse {
        self.call_tool_raw(name, &arguments.to_string()).await
    }

    /// Returns `None` if the connection fails before the response is complete.
    pub(crate) async fn try_call_tool(&self, name: &str, arguments: Value) -> Option<TestResponse> {
        let (client, body) =
            self.prepare_request("tools/call", json!({ "name": name, "arguments": arguments }));
        client.try_send(Method::POST, &self.endpoint, body).await
    }

    /// Sends `arguments` byte for byte.
    pub(crate) async fn call_tool_raw(&self, name: &str, arguments: &str) -> TestResponse {
        let (client, body) =
            self.prepare_request("tools/call", json!({ "name": name, "arguments": "ARGUMENTS" }));
        client.post(&self.endpoint, body.replace(r#""ARGUMENTS""#, arguments)).await
    }

    pub(crate) async fn list_tools(&self, params: Value) -> TestResponse {
        self.send_rpc("tools/list", params).await
    }
}

impl TestResponse {
    #[track_caller]
    pub(crate) fn result(&self) -> &Value {
        self.json.get("result").unwrap_or_else(|| panic!("no result: {self:?}"))
    }

    #[track_caller]
    pub(crate) fn governed_meta(&self) -> &Value {
        &self.result()["_meta"]["governed"]
    }

    #[track_caller]
    pub(crate) fn receipt(&self) -> Value {
        self.output();
        self.governed_meta()["receipt"].clone()
    }

    /// Asserts that the tool call succeeded and returns its `structuredContent`.
    #[track_caller]
    pub(crate) fn output(&self) -> &Value {
        assert_eq!(self.governed_meta()["status"], "ok", "{}", self.text);
        &self.result()["structuredContent"]
    }

    /// Asserts that the tool call was refused with `status` and parses its text content as JSON.
    #[track_caller]
    pub(crate) fn expect_refusal(&self, status: &str) -> Value {
        let result = self.result();
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        assert!(text.starts_with(&format!(r#"{{"status":"{status}""#)), "{}", self.text);
        assert_eq!(result["isError"], true);
        assert_eq!(result.get("structuredContent"), None);
        serde_json::from_str(text).unwrap()
    }

    /// Like `expect_refusal`, and asserts that the refusal has `code`.
    #[track_caller]
    pub(crate) fn expect_refusal_code(&self, status: &str, code: &str) -> Value {
        let refusal = self.expect_refusal(status);
        assert_eq!(refusal["code"], code, "{refusal}");
        refusal
    }

    /// Returns the HTTP status and the JSON-RPC error code.
    #[track_caller]
    pub(crate) fn error_codes(&self) -> (u16, i64) {
        let code = self.json["error"]["code"].as_i64();
        (self.status, code.unwrap_or_else(|| panic!("no error: {self:?}")))
    }

    /// Asserts that the HTTP status is `status` and returns the JSON body.
    #[track_caller]
    pub(crate) fn expect_status(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json
    }

    /// Like `expect_status`, and asserts that the error body has `code`.
    #[track_caller]
    pub(crate) fn expect_error(self, status: u16, code: &str) -> Value {
        let body = self.expect_status(status);
        assert_eq!(body["code"], code, "{body}");
        body
    }

    #[track_caller]
    pub(crate) fn tool_names(&self) -> Vec<&str> {
        get_column(&self.result()["tools"], "name")
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}
