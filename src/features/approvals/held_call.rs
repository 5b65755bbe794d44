//! Ensures that the call that is sent is the one that was approved.
//!
//! A client changes `_meta` with each attempt, so an approval is not bound to it. The request stores the
//! first attempt's `_meta`, and the retry is sent with that.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::model::{ApprovalRequest, ReviewPayload};
use crate::json::{self, Empty, Object};
use crate::pipeline::{Call, REQUEST_STATE_KEY};
use crate::protocol::meta;
use crate::runtime::ReadOnlyContext;
use crate::telemetry::TraceParent;
use crate::upstream::ForwardedRequest;

const TRACE_PARENT: &str = "traceparent";
const MAX_PROGRESS_TOKEN_BYTES: usize = 128;
/// The capabilities, with their flags, that come from the retry, whose client must handle input requests.
const INPUT_CAPABILITIES: [(&str, &[&str]); 3] =
    [("elicitation", &["form", "url"]), ("sampling", &["context", "tools"]), ("roots", &[])];

/// Returns `call` as it will be sent, which an earlier approval may already have restored.
pub(crate) fn build_review_payload(call: &Call<'_>) -> ReviewPayload {
    ReviewPayload {
        arguments: call.arguments().to_owned(),
        params: build_reviewed_params(&call.forwarded),
    }
}

/// Replaces the arguments, params and `_meta` of `call` with those that `request` holds. The params named
/// in `retry_params` keep their values from `call`, and so does an `approval_id` that is already set.
pub(crate) fn restore_held_call(
    context: &ReadOnlyContext,
    request: &ApprovalRequest,
    retry_params: &[&'static str],
    call: &mut Call<'_>,
) {
    let held_call = request.decrypt_call(context.keyring(), call.caller().org());
    let held_params = held_call.as_ref().and_then(|held_call| held_call.params.as_deref());
    restore_forwarded_request(held_params, retry_params, &mut call.forwarded);
    call.approval_id.get_or_insert_with(|| request.id.clone());
    if let Some(held_call) = held_call {
        call.approved_arguments = Some(held_call.arguments);
    }
}

fn restore_forwarded_request(
    held_params: Option<&RawValue>,
    retry_params: &[&'static str],
    forwarded: &mut ForwardedRequest<'_>,
) {
    let mut params = parse_optional_object(held_params).into_owned();
    let mut metadata = params.take_object("_meta").unwrap_or_default();
    for &key in retry_params {
        params.take(key);
        copy_member(&forwarded.params, key, &mut params);
    }
    if forwarded.meta.get(meta::PROGRESS_TOKEN).is_some_and(is_progress_token) {
        copy_member(&forwarded.meta, meta::PROGRESS_TOKEN, &mut metadata);
    }
    if forwarded.meta.get_str(TRACE_PARENT).is_some_and(|text| TraceParent::is_well_formed(&text)) {
        copy_member(&forwarded.meta, TRACE_PARENT, &mut metadata);
    }
    let mut capabilities = metadata.take_object(meta::CLIENT_CAPABILITIES).unwrap_or_default();
    let retry_capabilities = parse_optional_object(forwarded.capabilities.as_deref());
    copy_input_capabilities(&retry_capabilities, &mut capabilities);
    forwarded.capabilities = Some(Cow::Owned(json::to_raw(&capabilities)));
    forwarded.params = params;
    forwarded.meta = metadata;
    // The pinned schema does not declare these headers, so the pinned tool does not need them.
    forwarded.headers.clear();
}

fn build_reviewed_params(forwarded: &ForwardedRequest<'_>) -> Option<Box<RawValue>> {
    let mut params = forwarded.params.clone();
    // `requestState` is private to the server, and the caller can read its own approval requests.
    params.take(REQUEST_STATE_KEY);
    let mut metadata = forwarded.meta.clone();
    metadata.retain(|key| !matches!(key, meta::PROGRESS_TOKEN | TRACE_PARENT));
    let mut capabilities = parse_optional_object(forwarded.capabilities.as_deref());
    capabilities.retain(|key| INPUT_CAPABILITIES.iter().all(|(name, _)| *name != key));
    if !capabilities.is_empty() {
        metadata.set(meta::CLIENT_CAPABILITIES, json::to_raw(&capabilities));
    }
    if !metadata.is_empty() {
        params.set("_meta", json::to_raw(&metadata));
    }
    (!params.is_empty()).then(|| json::to_raw(&params))
}

fn is_progress_token(value: &RawValue) -> bool {
    value.get().len() <= MAX_PROGRESS_TOKEN_BYTES && !value.get().starts_with(['{', '['])
}

/// Returns an empty object if `value` is absent or is not an object.
fn parse_optional_object(value: Option<&RawValue>) -> Object<'_> {
    value.and_then(|value| Object::parse(value.get()).ok()).unwrap_or_default()
}

/// Copies only the presence of each capability and flag, since their content was not reviewed.
fn copy_input_capabilities(source: &Object<'_>, target: &mut Object<'_>) {
    for (name, flags) in INPUT_CAPABILITIES {
        if source.get(name).is_none() {
            continue;
        }
        let declared_flags = source.get_object(name);
        let mut copied_flags = Object::default();
        for &flag in flags.iter().filter(|flag| declared_flags.get(flag).is_some()) {
            copied_flags.set(flag, json::to_raw(&Empty {}));
        }
        target.set(name, json::to_raw(&copied_flags));
    }
}

fn copy_member(source: &Object<'_>, key: &'static str, target: &mut Object<'_>) {
    if let Some(value) = source.get(key) {
        target.set(key, value.to_owned());
    }
}
