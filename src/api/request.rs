//! One authenticated request to a `/v1` route.

use std::sync::Arc;

use bytes::Bytes;
use http::request::Parts;
use serde_json::value::RawValue;

use super::input::parse_json_object;
use super::{ApiError, ToolOutput};
use crate::auth::Caller;
use crate::catalog::BuiltinSpec;
use crate::error::{DenialReason, DomainError, ErrorCode, FieldError};
use crate::json::Object;
use crate::pipeline::{CallRequest, Channel, Outcome, Pipeline};
use crate::runtime::{Idempotency, RequestContext};

#[derive(Debug)]
pub(crate) struct RestRequest {
    pub(crate) context: RequestContext,
    pub(crate) pipeline: &'static Pipeline,
    pub(crate) caller: Arc<Caller>,
    pub(crate) head: Parts,
    pub(crate) body: Bytes,
    /// The decoded path segment that matches the route's `*`.
    pub(crate) id: String,
    pub(crate) idempotency: Option<Idempotency>,
}

#[derive(Debug, thiserror::Error)]
enum EquivalentCallError {
    #[error("`{field}` can only be the caller, `{caller}`; leave it out")]
    OtherPrincipal { field: &'static str, caller: Arc<str> },
    #[error("the tool `{0}` returned no structured result")]
    UnstructuredResult(&'static str),
}

impl DomainError for EquivalentCallError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::OtherPrincipal { .. } => ErrorCode::forbidden(DenialReason::NotOwner),
            Self::UnstructuredResult(_) => ErrorCode::unavailable("internal_error"),
        }
    }
}

impl RestRequest {
    /// The body, which is a JSON object without duplicate keys. An empty body is `{}`.
    pub(crate) fn parse_body(&self) -> Result<&RawValue, ApiError> {
        parse_json_object(&self.body)
    }

    pub(crate) fn parse_body_members(&self) -> Result<Object<'_>, ApiError> {
        let members = Object::parse(self.parse_body()?.get());
        Ok(members.map_err(|error| FieldError::Deserialize(error.to_string()))?)
    }

    /// The body as a tool's arguments, without `principal_field`, which may name only the caller.
    pub(crate) fn parse_tool_arguments(
        &self,
        principal_field: &'static str,
    ) -> Result<Object<'_>, ApiError> {
        let mut arguments = self.parse_body_members()?;
        let caller = &self.caller.principal.id;
        let names_caller = arguments.get_str(principal_field).is_some_and(|id| *id == **caller);
        let value = arguments.take(principal_field);
        if value.is_some_and(|value| value.get() != "null") && !names_caller {
            let caller = Arc::clone(caller);
            return Err(
                EquivalentCallError::OtherPrincipal { field: principal_field, caller }.into()
            );
        }
        Ok(arguments)
    }

    /// Runs the route's equivalent tool through the pipeline, as any other call.
    pub(crate) async fn call_builtin<T>(
        &self,
        tool: &'static BuiltinSpec,
        arguments: &RawValue,
    ) -> Result<ToolOutput<T>, ApiError> {
        let channel = Channel::Rest(self.idempotency.as_ref());
        let request = CallRequest {
            uses_stored_session: true,
            ..CallRequest::new(&self.caller, tool.name, Some(arguments), channel)
        };
        let content = match self.pipeline.handle_call(&self.context, request).await.outcome {
            Outcome::Result(mut result) => result.payload.take("structuredContent"),
            Outcome::Error(_) => None,
            Outcome::Refused(error) => {
                return Err(ApiError::Call { error: Box::new(error), is_recorded: true });
            }
        };
        let content = content.ok_or(EquivalentCallError::UnstructuredResult(tool.name))?;
        Ok(ToolOutput::from_raw(content.into_owned()))
    }

    /// Whether the client requests `format` instead of JSON, by `?format=` or, for CSV, by `Accept`.
    pub(crate) fn requests_format(&self, format: &str) -> bool {
        let mut pairs = self.head.uri.query().unwrap_or("").split('&');
        if let Some(requested) = pairs.find_map(|pair| pair.strip_prefix("format=")) {
            return requested == format;
        }
        // Only CSV, since a browser lists HTML first whatever it is saving.
        let accept = self.head.headers.get(http::header::ACCEPT);
        format == "csv" && accept.is_some_and(|accept| accept.as_bytes().starts_with(b"text/csv"))
    }
}
