//! `stdio --remote`: forwards a stdio client's messages to a deployment, and applies no policy.

use std::fmt::Display;

use anyhow::{Context, Result};
use bytes::Bytes;
use foldhash::HashMap;
use futures_util::StreamExt;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use hyper::body::Incoming;
use parking_lot::Mutex;
use secrecy::SecretString;
use serde_json::json;
use tokio::sync::mpsc::{self, Sender};

use super::remote::{GatewayRequest, RemoteGateway, check_response};
use super::workspace::Workspace;
use crate::auth::AGENT_KEY_VARIABLE;
use crate::catalog::ParamHeader;
use crate::json::{self, Object};
use crate::memory::Buffer;
use crate::protocol::{ErrorResponse, Message, Request, RpcError, RpcErrorCode, headers, meta};
use crate::server::host::stdio::{self, Line};
use crate::server::mcp::Reply;
use crate::upstream::{UpstreamError, read_events};

const MAX_EVENT_BYTES: usize = 64 << 20;

pub(super) async fn run_command(url: &str, workspace: &Workspace) -> Result<()> {
    let key = workspace
        .env
        .get_secret(AGENT_KEY_VARIABLE)
        .with_context(|| format!("set {AGENT_KEY_VARIABLE} to a key of the deployment"))?;
    let bridge = Bridge {
        remote: RemoteGateway::new(url, workspace.env)?,
        key,
        negotiated_version: Mutex::default(),
        param_headers: Mutex::default(),
    };
    let bridge: &'static Bridge = Box::leak(Box::new(bridge));
    let handle_line = |line, notifications: Sender<Buffer>| async move {
        let Line::Message(message) = line else {
            return Reply::too_large().body.into();
        };
        tokio::select! {
            response = bridge.forward_message(message.into(), &notifications) => response.into(),
            () = notifications.closed() => Buffer::default(),
        }
    };
    Ok(stdio::run(handle_line).await?)
}

struct Bridge {
    remote: RemoteGateway,
    key: SecretString,
    /// The `protocolVersion` of the last `initialize` result.
    negotiated_version: Mutex<Option<HeaderValue>>,
    /// The `Mcp-Param-*` headers of each tool for which the deployment has required them.
    param_headers: Mutex<HashMap<String, Vec<ParamHeader>>>,
}

/// A message that got no JSON-RPC response.
struct PostError {
    cause: anyhow::Error,
    may_have_run: bool,
}

impl Bridge {
    /// Returns the response, which is empty for a notification.
    async fn forward_message(&self, body: Bytes, notifications: &Sender<Buffer>) -> Vec<u8> {
        let message = parse_message(&body);
        let mut result = self.post_message(&body, notifications).await;
        if result.as_ref().is_ok_and(is_header_mismatch)
            && let Some(params) = message.as_ref().and_then(|message| message.params.as_ref())
            && let Some(tool_name) = params.get_str("name")
            && let Some(param_headers) = self.fetch_param_headers(&tool_name).await
        {
            self.param_headers.lock().insert(tool_name.into_owned(), param_headers);
            result = self.post_message(&body, notifications).await;
        }
        match (result, message) {
            (Ok(response), Some(Message { method: Some(method), .. }))
                if method.0 == "initialize" =>
            {
                *self.negotiated_version.lock() = parse_protocol_version(response.body());
                response.into_body()
            }
            (Ok(response), _) => response.into_body(),
            (Err(_), Some(Message { id: None, .. })) => Vec::new(),
            (Err(error), message) => {
                let id = message.and_then(|message| message.id);
                json::to_vec(&ErrorResponse::new(id, error.to_rpc_error()), 0)
            }
        }
    }

    async fn post_message(
        &self,
        body: &Bytes,
        notifications: &Sender<Buffer>,
    ) -> Result<Response<Vec<u8>>, PostError> {
        let request = GatewayRequest {
            method: Method::POST,
            path: &self.remote.mcp_path,
            key: Some(&self.key),
            headers: &[],
            body: None,
        };
        let mut request = self
            .remote
            .build_request(&request)
            .map_err(|cause| PostError { cause, may_have_run: false })?;
        *request.body_mut() = body.clone().into();
        self.add_mcp_headers(body, request.headers_mut());
        let response = self.remote.client.send(request).await.map_err(|error| {
            let error = UpstreamError::from(error);
            self.create_error(&error, error.may_have_run())
        })?;
        if headers::is_event_stream(response.headers()) {
            self.read_event_stream(response, notifications).await
        } else {
            self.read_json_response(response).await
        }
    }

    async fn read_json_response(
        &self,
        response: Response<Incoming>,
    ) -> Result<Response<Vec<u8>>, PostError> {
        let response = self
            .remote
            .read_body(response)
            .await
            .map_err(|cause| PostError { cause, may_have_run: true })?;
        let is_json_rpc = response.body().starts_with(b"[")
            || parse_message(response.body()).is_some_and(|message| message.has_valid_version());
        if !is_json_rpc && let Err(error) = check_response(&response, StatusCode::ACCEPTED, "") {
            // The gateway returns 503 only before a call starts. Any other 5xx is from the platform.
            let status = response.status();
            let may_have_run =
                status.is_server_error() && status != StatusCode::SERVICE_UNAVAILABLE;
            return Err(self.create_error(format!("returned {error}"), may_have_run));
        }
        Ok(response.map(Vec::from))
    }

    /// Forwards each event that has a `method` to `notifications`, and returns the first other one.
    async fn read_event_stream(
        &self,
        response: Response<Incoming>,
        notifications: &Sender<Buffer>,
    ) -> Result<Response<Vec<u8>>, PostError> {
        let (head, body) = response.into_parts();
        let mut events = read_events(body, MAX_EVENT_BYTES);
        while let Some(event) = events.next().await {
            let event = event.map_err(|error| self.create_error(error, true))?;
            let data = event.data.map_or_default(String::into_bytes);
            if parse_message(&data).is_none_or(|message| message.method.is_none()) {
                return Ok(Response::from_parts(head, data));
            }
            _ = notifications.send(data.into()).await;
        }
        Err(self.create_error("ended its stream without a response", true))
    }

    /// Adds the headers that the HTTP transport derives from the message in `body`.
    fn add_mcp_headers(&self, body: &[u8], request_headers: &mut HeaderMap) {
        let Some(Message { method: Some(method), params, .. }) = parse_message(body) else {
            return;
        };
        let params = params.unwrap_or_default();
        let request_meta = params.get_object("_meta");
        let Some(version) = request_meta.get_str(meta::PROTOCOL_VERSION) else {
            if let Some(version) = self.negotiated_version.lock().clone() {
                request_headers.insert(headers::PROTOCOL_VERSION, version);
            }
            return;
        };
        request_headers.insert(headers::PROTOCOL_VERSION, headers::encode(&version));
        request_headers.insert(headers::METHOD, headers::encode(&method.0));
        let Some(name) = headers::get_name_parameter(&method.0).and_then(|key| params.get_str(key))
        else {
            return;
        };
        request_headers.insert(headers::NAME, headers::encode(&name));
        if let Some(param_headers) = self.param_headers.lock().get(&*name)
            && let Some(arguments) = params.get("arguments")
        {
            request_headers
                .extend(param_headers.iter().filter_map(|header| header.build_header(arguments)));
        }
    }

    /// Reads the header mappings of `tool_name` from its definition in the deployment's `tools/list`.
    async fn fetch_param_headers(&self, tool_name: &str) -> Option<Vec<ParamHeader>> {
        let request = Request::new(0, "tools/list", json!({ "need": [tool_name] }));
        // The receiver is dropped at once, so notifications are discarded.
        let (notifications, _) = mpsc::channel(1);
        let response =
            self.post_message(&json::to_vec(&request, 0).into(), &notifications).await.ok()?;
        let result = parse_message(response.body())?.result?;
        let definition = result.get_array("tools").into_iter().find(|definition| {
            Object::parse(definition.get())
                .is_ok_and(|tool| tool.get_str("name").as_deref() == Some(tool_name))
        })?;
        ParamHeader::parse_all(definition).ok()
    }

    fn create_error(&self, reason: impl Display, may_have_run: bool) -> PostError {
        PostError { cause: self.remote.create_error(reason), may_have_run }
    }
}

impl PostError {
    fn to_rpc_error(&self) -> RpcError {
        if !self.may_have_run {
            return RpcError::new(RpcErrorCode::INTERNAL_ERROR, self.cause.to_string());
        }
        let message = format!("{}; the request may have taken effect", self.cause);
        RpcError::new(RpcErrorCode::INTERNAL_ERROR, message)
            .with_data(&json!({ "mayHaveRun": true }))
    }
}

fn parse_message(body: &[u8]) -> Option<Message<'_>> {
    serde_json::from_slice(body).ok()
}

fn parse_protocol_version(initialize_response: &[u8]) -> Option<HeaderValue> {
    parse_message(initialize_response)?.result?.get_str("protocolVersion")?.parse().ok()
}

/// With status 400 the request has not run. With status 200 the same error code is from an upstream.
fn is_header_mismatch(response: &Response<Vec<u8>>) -> bool {
    response.status() == StatusCode::BAD_REQUEST
        && parse_message(response.body())
            .and_then(|message| RpcError::parse(message.error?))
            .is_some_and(|error| error.code == RpcErrorCode::HEADER_MISMATCH)
}
