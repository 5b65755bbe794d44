//! Serializes results and errors for the client's revision, with the gateway's `_meta`.

use http::StatusCode;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::budget::MessageBudget;
use super::{McpRequestContext, Reply};
use crate::auth::Caller;
use crate::config::LockfileError;
use crate::error::CallError;
use crate::json::{self, Object};
use crate::ledger::Receipt;
use crate::pipeline::{CallResponse, Outcome};
use crate::protocol::{
    GATEWAY, GovernedMeta, Implementation, Revision, RpcError, RpcErrorCode, SuccessResponse,
    ToolResult, meta,
};
use crate::telemetry;

/// Builds the reply to one request.
#[derive(Clone, Copy)]
pub(super) struct Responder<'a> {
    pub(super) id: &'a RawValue,
    pub(super) revision: Revision,
    pub(super) budget: &'a MessageBudget<'a>,
}

#[derive(Serialize)]
pub(super) struct ResultWithMeta<'a, P, G> {
    #[serde(flatten)]
    payload: P,
    #[serde(rename = "resultType", skip_serializing_if = "Option::is_none")]
    result_type: Option<ResultType<'a>>,
    #[serde(rename = "_meta")]
    meta: ResultMeta<'a, G>,
}

/// Disables caching of a list. Lists vary by credential, and by params that some clients omit from
/// their cache key.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Uncached<P> {
    #[serde(flatten)]
    payload: P,
    ttl_ms: u32,
    cache_scope: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum ResultType<'a> {
    Complete,
    #[serde(untagged)]
    FromUpstream(&'a RawValue),
}

#[derive(Serialize)]
struct ResultMeta<'a, G> {
    #[serde(flatten)]
    upstream_meta: Option<&'a Object<'a>>,
    #[serde(
        rename = "io.modelcontextprotocol/serverInfo",
        skip_serializing_if = "Option::is_none"
    )]
    server_info: Option<Implementation>,
    governed: G,
}

/// `_meta.governed` of a result that passed through the pipeline.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CallMeta<'a> {
    principal: &'a RawValue,
    served_by: &'a RawValue,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    receipt: Option<Receipt>,
}

impl<P> Uncached<P> {
    pub(super) fn new(payload: P) -> Self {
        Self { payload, ttl_ms: 0, cache_scope: "private" }
    }
}

impl Responder<'_> {
    /// `size_hint` is the approximate length of `result`, which avoids growing the buffer.
    pub(super) fn build_result(self, result: &impl Serialize, size_hint: usize) -> Reply {
        let body = json::to_vec(&SuccessResponse::new(self.id, result), size_hint);
        Reply::new(StatusCode::OK, Some(self.revision), body)
    }

    /// For a result whose `_meta.governed` contains only the principal of `caller`.
    pub(super) fn build_result_for(self, caller: &Caller, payload: impl Serialize) -> Reply {
        let governed = GovernedMeta { principal: &caller.principal_json };
        self.build_result(&self.attach_meta(payload, None, governed), 0)
    }

    pub(super) fn build_error(self, error: &RpcError) -> Reply {
        let reply = Reply::from_error(StatusCode::OK, Some(self.id), error);
        Reply { revision: Some(self.revision), ..reply }
    }

    /// Serializes the pipeline's `response`. `convert_error` gives a refusal the form that the
    /// request's method uses.
    pub(super) fn build_call_reply(
        self,
        mcp: &McpRequestContext<'_>,
        response: CallResponse,
        convert_error: impl FnOnce(CallError) -> Result<ToolResult, RpcError>,
    ) -> Reply {
        let call_meta = CallMeta {
            principal: &mcp.caller.principal_json,
            served_by: mcp.context.snapshot.identity.get_served_by(),
            status: response.outcome.status(),
            receipt: response.receipt,
        };
        let result = match response.outcome {
            Outcome::Result(result) => Ok(result),
            Outcome::Error(error) => return self.build_upstream_error(&error),
            Outcome::Refused(CallError::Unauthenticated { cause }) => {
                return Reply::auth_failure(Some(self.id), &cause.into());
            }
            Outcome::Refused(error @ CallError::StaleState) => Err(to_rpc_error(&error)),
            Outcome::Refused(error) => convert_error(error),
        };
        let result = match result {
            Ok(result) => result,
            Err(error) => return self.build_error(&error),
        };
        let mut with_meta = self.attach_meta(&result.payload, Some(&result.meta), call_meta);
        if let Some(result_type) = &result.result_type {
            with_meta.result_type = Some(ResultType::FromUpstream(result_type));
        }
        let failure = result.is_error().then_some(telemetry::Failure::Tool);
        Reply { failure, ..self.build_result(&with_meta, result.payload.estimate_size()) }
    }

    pub(super) fn attach_meta<'m, P, G>(
        self,
        payload: P,
        upstream_meta: Option<&'m Object<'m>>,
        governed: G,
    ) -> ResultWithMeta<'m, P, G> {
        let is_modern = self.revision.is_modern();
        let has_server_info =
            upstream_meta.is_some_and(|members| members.get(meta::SERVER_INFO).is_some());
        let server_info = (is_modern && !has_server_info).then_some(GATEWAY);
        ResultWithMeta {
            payload,
            result_type: is_modern.then_some(ResultType::Complete),
            meta: ResultMeta { upstream_meta, server_info, governed },
        }
    }

    fn build_upstream_error(self, error: &RawValue) -> Reply {
        let code = RpcError::parse(error).map(|error| error.code);
        let status = if self.revision.is_modern() && code == Some(RpcErrorCode::MISSING_CAPABILITY)
        {
            StatusCode::BAD_REQUEST
        } else {
            StatusCode::OK
        };
        let reply = Reply::from_error_object(status, Some(self.id), &error, code);
        Reply { revision: Some(self.revision), ..reply }
    }
}

/// For methods whose results cannot report an error.
pub(super) fn to_rpc_error(error: &CallError) -> RpcError {
    let rpc_error = match error {
        CallError::StaleState => RpcError::new(
            RpcErrorCode::INVALID_PARAMS,
            "`requestState` has expired or belongs to another request; start again without it",
        ),
        CallError::Unauthenticated { cause } => {
            RpcError::new(RpcErrorCode::INVALID_REQUEST, cause.to_string())
        }
        _ => {
            let message = error.detail().map_or(error.status(), |detail| &detail.message);
            RpcError::new(RpcErrorCode::INTERNAL_ERROR, message)
        }
    };
    rpc_error.with_data(error)
}

/// As [`to_rpc_error`], but reports a name that is unknown or not allowed, which a caller cannot tell
/// apart, as `{prefix}: {name}`. `param` is the param that contained the name.
pub(super) fn to_lookup_error(error: &CallError, prefix: &str, param: &str) -> RpcError {
    match error {
        CallError::UnknownTool { name } => {
            RpcError::new(RpcErrorCode::INVALID_PARAMS, format!("{prefix}: {name}"))
                .with_data(&json!({ param: name }))
        }
        other => to_rpc_error(other),
    }
}

/// Returns the object `{key: items}`.
pub(super) fn build_list<T: Serialize>(
    key: &'static str,
    items: impl Iterator<Item = Result<T, LockfileError>>,
) -> Result<Object<'static>, RpcError> {
    let items: Vec<_> =
        items.collect::<Result<_, _>>().map_err(|error| to_rpc_error(&error.into()))?;
    let mut list = Object::default();
    list.set(key, json::to_raw(&items));
    Ok(list)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::auth::AuthenticationError;

    #[test]
    fn only_stale_state_is_reported_as_an_expired_request_state() {
        let mentions_request_state =
            |error: CallError| json::to_raw(&to_rpc_error(&error)).get().contains("requestState");
        assert!(mentions_request_state(CallError::StaleState));
        assert!(!mentions_request_state(CallError::UnknownTool { name: "missing".to_owned() }));
        assert!(!mentions_request_state(CallError::Unauthenticated {
            cause: AuthenticationError::Invalid
        }));
    }
}
