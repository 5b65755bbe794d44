//! A loopback HTTP server that records every request and by default acts as an MCP server.

use std::future::pending;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use http::{HeaderMap, Method, Uri};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::{LEGACY_REVISION, MODERN_REVISION};

pub(crate) type Response = http::Response<UnsyncBoxBody<Bytes, std::io::Error>>;
type Handler = Arc<dyn Fn(RecordedRequest) -> BoxFuture<'static, Response> + Send + Sync>;

#[derive(Clone, Debug)]
pub(crate) struct RecordedRequest {
    pub(crate) method: Method,
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
    /// The zero-based index of the connection that carried the request.
    pub(crate) connection: usize,
    envelope: Envelope,
}

/// Leaves `arguments` unparsed, so that they are echoed byte for byte at any nesting depth.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default)]
struct Envelope {
    id: Value,
    method: String,
    params: Params,
}

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default)]
struct Params {
    name: String,
    arguments: Option<Box<RawValue>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProtocolMode {
    Modern,
    ModernSse,
    /// Requires a session and responds with SSE.
    Legacy,
    LegacyStateless,
}

pub(crate) struct MockServer {
    pub(crate) url: String,
    state: Arc<State>,
    _server: JoinSet<()>,
}

struct State {
    requests: Mutex<Vec<RecordedRequest>>,
    handler: Mutex<Handler>,
}

impl MockServer {
    pub(crate) async fn new(style: ProtocolMode) -> Self {
        Self::with_tools(style, build_default_tools()).await
    }

    pub(crate) async fn with_tools(style: ProtocolMode, tools: Value) -> Self {
        let mock = Self::listen(None).await;
        mock.reset_mcp_server(style, tools);
        mock
    }

    pub(crate) async fn listen(tls: Option<TlsAcceptor>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}/mcp", listener.local_addr().unwrap());
        let handler: Handler = Arc::new(|_| pending().boxed());
        let state = Arc::new(State { requests: Mutex::default(), handler: Mutex::new(handler) });
        let mut server = JoinSet::new();
        let shared = Arc::clone(&state);
        server.spawn(async move {
            let mut connections = JoinSet::new();
            for index in 0..usize::MAX {
                let (stream, _) = listener.accept().await.unwrap();
                stream.set_nodelay(true).unwrap();
                let state = Arc::clone(&shared);
                let tls = tls.clone();
                connections.spawn(async move {
                    match tls {
                        Some(tls) => state.serve(tls.accept(stream).await.ok()?, index).await,
                        None => state.serve(stream, index).await,
                    }
                });
            }
        });
        Self { url, state, _server: server }
    }

    /// Replaces the handler with a new MCP server that has no sessions.
    pub(crate) fn reset_mcp_server(&self, style: ProtocolMode, tools: Value) {
        let server = Arc::new(McpServer { style, tools, sessions: Mutex::default() });
        self.set_handler(move |request| Arc::clone(&server).handle_request(request).boxed());
    }

    pub(crate) fn set_handler(
        &self,
        handler: impl Fn(RecordedRequest) -> BoxFuture<'static, Response> + Send + Sync + 'static,
    ) {
        *self.state.handler.lock() = Arc::new(handler);
    }

    pub(crate) fn origin(&self) -> String {
        self.url.trim_end_matches("/mcp").to_owned()
    }

    /// Tries `intercept` first, and falls back to the previous handler when it returns `None`.
    pub(crate) fn intercept(
        &self,
        intercept: impl Fn(&RecordedRequest) -> Option<Response> + Send + Sync + 'static,
    ) {
        let mut handler = self.state.handler.lock();
        let previous_handler = Arc::clone(&handler);
        *handler = Arc::new(move |request| match intercept(&request) {
            Some(response) => async { response }.boxed(),
            None => previous_handler(request),
        });
    }

    pub(crate) fn on_method(
        &self,
        method: &'static str,
        handler: impl Fn(&RecordedRequest) -> Response + Send + Sync + 'static,
    ) {
        self.intercept(move |request| (request.rpc_method() == method).then(|| handler(request)));
    }

    /// Responds to each `tools/call` with an event stream. The receiver yields each request with the
    /// sender of its stream.
    pub(crate) fn stream_calls(
        &self,
    ) -> mpsc::UnboundedReceiver<(RecordedRequest, mpsc::UnboundedSender<String>)> {
        let (calls, receiver) = mpsc::unbounded_channel();
        self.on_method("tools/call", move |request| {
            let (sender, response) = open_stream();
            calls.send((request.clone(), sender)).unwrap();
            response
        });
        receiver
    }

    pub(crate) fn recorded_requests(&self) -> Vec<RecordedRequest> {
        self.state.requests.lock().clone()
    }

    pub(crate) fn requests_with_method(&self, method: &str) -> Vec<RecordedRequest> {
        self.state
            .requests
            .lock()
            .iter()
            .filter(|request| request.rpc_method() == method)
            .cloned()
            .collect()
    }

    pub(crate) fn call_count(&self) -> usize {
        self.state
            .requests
            .lock()
            .iter()
            .filter(|request| request.rpc_method() == "tools/call")
            .count()
    }

    pub(crate) fn calls(&self) -> Vec<RecordedRequest> {
        self.requests_with_method("tools/call")
    }
}

impl State {
    async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        connection: usize,
    ) -> Option<()> {
        let service = service_fn(|incoming: http::Request<hyper::body::Incoming>| async move {
            let (head, body) = incoming.into_parts();
            let text = String::from_utf8(body.collect().await?.to_bytes().into()).unwrap();
            let envelope = serde_json::from_str(&text).unwrap_or_default();
            let request = RecordedRequest {
                method: head.method,
                uri: head.uri,
                headers: head.headers,
                text,
                connection,
                envelope,
            };
            self.requests.lock().push(request.clone());
            let handler = Arc::clone(&self.handler.lock());
            Ok::<_, hyper::Error>(handler(request).await)
        });
        http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok()
    }
}

impl RecordedRequest {
    pub(crate) fn rpc_method(&self) -> &str {
        &self.envelope.method
    }

    pub(crate) fn params(&self) -> Value {
        serde_json::from_str::<Value>(&self.text).unwrap()["params"].take()
    }

    pub(crate) fn arguments(&self) -> &str {
        self.envelope.params.arguments.as_deref().map_or("", RawValue::get)
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// Serializes a JSON-RPC response with this request's id.
    pub(crate) fn build_result(&self, result: impl std::fmt::Display) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, self.envelope.id)
    }

    pub(crate) fn build_error(&self, code: i64, message: &str) -> String {
        json!({ "jsonrpc": "2.0", "id": self.envelope.id, "error": { "code": code, "message": message } }).to_string()
    }
}

pub(crate) fn create_response(status: u16, content_type: &str, body: impl Into<Bytes>) -> Response {
    let body = Full::new(body.into()).map_err(|never| never).boxed_unsync();
    http::Response::builder()
        .status(status)
        .header("content-type", content_type)
        .body(body)
        .unwrap()
}

pub(crate) fn create_json_response(body: impl Into<Bytes>) -> Response {
    create_response(200, "application/json", body)
}

pub(crate) fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

/// Opens an event stream that ends when the sender is dropped. The sender closes when the gateway
/// disconnects.
pub(crate) fn open_stream() -> (mpsc::UnboundedSender<String>, Response) {
    let (sender, mut chunks) = mpsc::unbounded_channel::<String>();
    let frames = stream::poll_fn(move |context| chunks.poll_recv(context))
        .map(|chunk| Ok(Frame::data(chunk.into())));
    (
        sender,
        create_response(200, "text/event-stream", "")
            .map(|_| StreamBody::new(frames).boxed_unsync()),
    )
}

pub(crate) fn format_event(data: impl std::fmt::Display) -> String {
    format!("data: {data}\n\n")
}

pub(crate) fn build_notification(method: &str, params: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": format!("notifications/{method}"), "params": params })
}

/// `echo` and `write` return their arguments. `stall` never responds.
pub(crate) fn build_default_tools() -> Value {
    let schema = json!({ "type": "object", "properties": { "message": { "type": "string" } } });
    json!([
        { "name": "echo", "description": "Echoes.", "inputSchema": schema, "annotations": { "readOnlyHint": true } },
        { "name": "write", "description": "Writes.", "inputSchema": schema },
        { "name": "stall", "description": "Stalls.", "inputSchema": schema },
    ])
}

struct McpServer {
    style: ProtocolMode,
    tools: Value,
    sessions: Mutex<Vec<String>>,
}

impl McpServer {
    async fn handle_request(self: Arc<Self>, request: RecordedRequest) -> Response {
        let is_modern = matches!(self.style, ProtocolMode::Modern | ProtocolMode::ModernSse);
        if is_modern != (request.header("mcp-protocol-version") == Some(MODERN_REVISION)) {
            return create_response(
                400,
                "application/json",
                request.build_error(-32000, "unsupported version"),
            );
        }
        if request.rpc_method() == "initialize" {
            return self.initialize(&request);
        }
        let is_known = |id| self.sessions.lock().iter().any(|known| known == id);
        if self.style == ProtocolMode::Legacy
            && !request.header("mcp-session-id").is_some_and(is_known)
        {
            return create_response(404, "text/plain", "no such session");
        }
        if request.envelope.id.is_null() {
            return create_response(202, "text/plain", "");
        }
        self.frame_message(match request.rpc_method() {
            "server/discover" => request.build_result(
                json!({ "supportedVersions": [MODERN_REVISION], "capabilities": { "tools": {} } }),
            ),
            "tools/list" => request.build_result(json!({ "tools": self.tools })),
            "tools/call" if request.envelope.params.name == "stall" => pending().await,
            "tools/call" => request.build_result(format!(
                r#"{{"content":[],"structuredContent":{}}}"#,
                request.arguments()
            )),
            _ => request.build_error(-32601, "no such method"),
        })
    }

    fn initialize(&self, request: &RecordedRequest) -> Response {
        let result = json!({ "protocolVersion": LEGACY_REVISION, "capabilities": { "tools": {} } });
        let response = self.frame_message(request.build_result(result));
        if self.style != ProtocolMode::Legacy {
            return response;
        }
        let id = format!("session-{}", fastrand::u64(..));
        self.sessions.lock().push(id.clone());
        with_header(response, "mcp-session-id", &id)
    }

    fn frame_message(&self, message: String) -> Response {
        if matches!(self.style, ProtocolMode::Modern | ProtocolMode::LegacyStateless) {
            return create_json_response(message);
        }
        let data = message.replace('\n', "\ndata: ");
        create_response(200, "text/event-stream", format!("event: message\ndata: {data}\n\n"))
    }
}
