//! The messages that the gateway sends to a server.

use std::borrow::Cow;

use http::{HeaderMap, HeaderValue};
use serde::Serialize;
use serde::ser::SerializeMap;
use serde_json::json;
use serde_json::value::RawValue;

use super::session_pool::GATEWAY_OWNER;
use crate::json::{self, Empty, Object};
use crate::memory::{Account, RequestMemory};
use crate::protocol::{GATEWAY, GovernedMeta, Request, Revision, headers, meta};
use crate::upstream::redact::RedactionFilter;
use crate::upstream::{Notification, UpstreamCall};

const TOOLS_CALL: &str = "tools/call";

/// One request, before it is serialized for a revision.
pub(in crate::upstream) struct OutgoingRequest<'a> {
    method: &'static str,
    /// Empty for a tool call, whose params are serialized from `call`.
    params: Object<'a>,
    /// `None` for the gateway's internal requests.
    call: Option<&'a UpstreamCall<'a>>,
    /// Present together with `call`.
    filter: Option<RedactionFilter<'a>>,
    /// The key of the session to use.
    pub(super) owner: &'a str,
}

/// Serializes a request's `params`.
struct RequestParams<'a> {
    request: &'a OutgoingRequest<'a>,
    is_modern: bool,
    /// Replaces the caller's progress token.
    progress_token: Option<u64>,
}

/// Serializes a request's `params._meta`.
struct RequestMeta<'a>(&'a RequestParams<'a>);

impl<'a> OutgoingRequest<'a> {
    pub(crate) fn for_gateway(method: &'static str, params: Object<'a>) -> Self {
        Self { method, params, call: None, filter: None, owner: GATEWAY_OWNER }
    }

    pub(crate) fn for_call(call: &'a UpstreamCall<'a>, filter: RedactionFilter<'a>) -> Self {
        let params = if call.method == TOOLS_CALL {
            Object::default()
        } else {
            Object::parse_or_empty(call.arguments.get())
        };
        Self {
            method: call.method,
            params,
            call: Some(call),
            filter: Some(filter),
            owner: &call.caller.binding,
        }
    }

    /// `progress_token` replaces the caller's token, which is not unique on a multiplexed connection.
    pub(super) fn serialize_body(
        &self,
        id: u64,
        is_modern: bool,
        progress_token: Option<u64>,
    ) -> Vec<u8> {
        let params = RequestParams { request: self, is_modern, progress_token };
        let size_hint = self.call.map_or(0, |call| call.arguments.get().len());
        json::to_vec(&Request::new(id, self.method, params), size_hint)
    }

    pub(super) fn add_modern_headers(&self, map: &mut HeaderMap) {
        map.insert(headers::PROTOCOL_VERSION, HeaderValue::from_static(Revision::LATEST.as_str()));
        map.insert(headers::METHOD, HeaderValue::from_static(self.method));
        let name = match self.get_tool_call() {
            Some(call) => Some(Cow::Borrowed(call.tool.original_name())),
            None => {
                headers::get_name_parameter(self.method).and_then(|key| self.params.get_str(key))
            }
        };
        if let Some(name) = name {
            map.append(headers::NAME, headers::encode(&name));
        }
        if let Some(call) = self.get_tool_call() {
            for (name, value) in &call.forwarded.headers {
                map.entry(name).or_insert_with(|| value.clone());
            }
            let param_headers = call.tool.get_param_headers().iter();
            map.extend(param_headers.filter_map(|header| header.build_header(call.arguments)));
        }
    }

    pub(super) async fn forward_notification(&self, mut notification: Notification) {
        if let Some((call, filter)) = self.call.zip(self.filter) {
            notification.params = filter.redact_object(notification.params);
            call.notifications.send(notification).await;
        }
    }

    /// Returns `None` for the gateway's internal requests.
    pub(super) fn get_memory(&self) -> Option<&RequestMemory<'_>> {
        self.call?.forwarded.memory
    }

    pub(super) fn get_account(&self) -> Option<Account> {
        self.call.map(|call| Account::for_principal(&call.caller.principal))
    }

    pub(super) fn may_change_state(&self) -> bool {
        self.get_tool_call().is_some_and(|call| !call.tool.is_read_only())
    }

    fn get_tool_call(&self) -> Option<&'a UpstreamCall<'a>> {
        self.call.filter(|call| call.method == TOOLS_CALL)
    }
}

impl Serialize for RequestParams<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if let Some(call) = self.request.get_tool_call() {
            map.serialize_entry("name", call.tool.original_name())?;
            map.serialize_entry("arguments", call.arguments)?;
        }
        let forwarded_params =
            self.request.call.iter().flat_map(|call| call.forwarded.params.iter());
        for (key, value) in self.request.params.iter().chain(forwarded_params) {
            map.serialize_entry(key, value)?;
        }
        map.serialize_entry("_meta", &RequestMeta(self))?;
        map.end()
    }
}

impl Serialize for RequestMeta<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let RequestParams { request, is_modern, progress_token } = *self.0;
        let forwarded = request.call.map(|call| call.forwarded);
        let mut map = serializer.serialize_map(None)?;
        for (key, value) in forwarded.iter().flat_map(|forwarded| forwarded.meta.iter()) {
            match progress_token {
                Some(token) if key == meta::PROGRESS_TOKEN => map.serialize_entry(key, &token)?,
                _ => map.serialize_entry(key, value)?,
            }
        }
        if is_modern {
            map.serialize_entry(meta::PROTOCOL_VERSION, &Revision::LATEST)?;
            map.serialize_entry("io.modelcontextprotocol/clientInfo", &GATEWAY)?;
            match forwarded.and_then(|forwarded| forwarded.capabilities.as_deref()) {
                Some(capabilities) => {
                    map.serialize_entry::<_, RawValue>(meta::CLIENT_CAPABILITIES, capabilities)?;
                }
                None => map.serialize_entry(meta::CLIENT_CAPABILITIES, &Empty {})?,
            }
            if let Some(level) = forwarded.and_then(|forwarded| forwarded.log_level) {
                map.serialize_entry(meta::LOG_LEVEL, &level)?;
            }
        }
        if let Some(call) = request.call {
            map.serialize_entry(
                meta::GOVERNED,
                &GovernedMeta { principal: &call.caller.principal_json },
            )?;
        }
        map.end()
    }
}

/// Declares no capability, since a client's response to a server's request could reach another
/// gateway instance.
pub(super) fn build_initialize_request() -> Vec<u8> {
    let params = json!({
        "protocolVersion": Revision::LATEST_LEGACY,
        "capabilities": {},
        "clientInfo": GATEWAY,
    });
    json::to_vec(&Request::new(0, "initialize", params), 0)
}

pub(super) fn build_initialized_notification() -> Vec<u8> {
    json::to_vec(&Request::notification("notifications/initialized", Empty {}), 0)
}

pub(super) fn build_cancelled_notification(id: u64) -> Vec<u8> {
    json::to_vec(&Request::notification("notifications/cancelled", json!({ "requestId": id })), 0)
}
