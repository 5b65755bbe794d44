//! `/v1/claims`, `/v1/evidence` and `/v1/engines`.

use http::Method;

use super::model::{Attachment, ClaimSummary, ClaimView};
use super::output::{EngineOutput, EvidenceOutput};
use super::service::{self, ClaimFilter, LockRequest};
use super::tools::{
    ClaimAttachTool, ClaimOpenTool, ClaimReadTool, EngineLeaseTool, EngineRevenueTool,
    EngineSbcTool, EngineTool,
};
use crate::api::{ApiError, Body, Json, Paged, Query, RestRequest, Route, ToolBody, ToolOutput};
use crate::config::Role;
use crate::error::{AccessError, FieldError};
use crate::features::audit::AuditVerifyTool;
use crate::json::{self, Object};
use crate::pipeline::BuiltinTool;
use crate::runtime::AccessBasis;

/// A body may have this member, which must name the caller.
const PRINCIPAL_FIELD: &str = "agentId";

pub(crate) fn list_routes() -> Vec<Route> {
    vec![
        Route::new(Method::POST, "claims", "Open a claim", open_claim)
            .with_idempotency()
            .with_tool_body(ToolBody::Arguments(ClaimOpenTool::SPEC)),
        Route::new(Method::GET, "claims", "List claims", list_claims),
        Route::new(Method::GET, "claims/*", "Read a claim", read_claim),
        Route::new(Method::POST, "claims/*/documents", "Attach a document", attach_document)
            .with_idempotency()
            .with_tool_body(ToolBody::Argument(ClaimAttachTool::SPEC, "document")),
        Route::new(Method::POST, "claims/*/tokens", "Attach a model's token costs", attach_tokens)
            .with_idempotency()
            .with_tool_body(ToolBody::Argument(ClaimAttachTool::SPEC, "tokens")),
        Route::new(
            Method::POST,
            "claims/*/proposals",
            "Attach a settled proposal",
            attach_proposal,
        )
        .with_idempotency()
        .with_tool_body(ToolBody::Member(ClaimAttachTool::SPEC, "proposalId")),
        // To save tokens, the schema of `claim_attach` omits the members of `receipt`.
        Route::new(Method::POST, "claims/*/receipts", "Attach a call's receipt", attach_receipt)
            .with_idempotency()
            .with_tool_body(ToolBody::Argument(AuditVerifyTool::SPEC, "receipt")),
        Route::new(Method::POST, "claims/*/lock", "Lock a claim and seal its pack", lock_claim)
            .with_idempotency(),
        Route::new(Method::GET, "evidence/*", "Read a claim's sealed pack", read_evidence),
        build_engine_route::<EngineLeaseTool>("engines/lease", "Measure a lease"),
        build_engine_route::<EngineRevenueTool>("engines/revenue", "Measure a contract's revenue"),
        build_engine_route::<EngineSbcTool>("engines/sbc", "Measure a share-based award"),
    ]
}

fn build_engine_route<T: EngineTool + 'static>(path: &'static str, summary: &'static str) -> Route {
    Route::new(Method::POST, path, summary, run_engine::<T>)
        .with_idempotency()
        .with_tool_body(ToolBody::Arguments(T::SPEC))
}

async fn open_claim(request: &RestRequest) -> Result<ToolOutput<ClaimView>, ApiError> {
    let arguments = json::to_raw(&request.parse_tool_arguments(PRINCIPAL_FIELD)?);
    request.call_builtin(ClaimOpenTool::SPEC, &arguments).await
}

async fn list_claims(
    request: &RestRequest,
    Query(filter): Query<ClaimFilter>,
) -> Result<Paged<ClaimSummary>, ApiError> {
    AccessError::require_scope(&request.caller, ClaimReadTool::SPEC.name)?;
    let store = request.context.get_store(request.caller.org())?;
    Ok(Paged(service::list_claims(store, &request.caller, filter).await?))
}

async fn read_claim(request: &RestRequest) -> Result<ToolOutput<ClaimView>, ApiError> {
    let caller = &request.caller;
    if caller.has_any_role() {
        let store = request.context.get_store(caller.org())?;
        let view = service::read_full_claim(store, caller, &request.id, AccessBasis::Role).await?;
        return Ok(ToolOutput::new(&view));
    }
    let mut arguments = Object::default();
    arguments.set("claimId", json::to_raw(&request.id));
    request.call_builtin(ClaimReadTool::SPEC, &json::to_raw(&arguments)).await
}

async fn attach_document(request: &RestRequest) -> Result<ToolOutput<Attachment>, ApiError> {
    submit_attachment(request, parse_attach_arguments(request, "document")?).await
}

/// The body is always the value of the argument `tokens`, since that value has a `tokens` member itself.
async fn attach_tokens(request: &RestRequest) -> Result<ToolOutput<Attachment>, ApiError> {
    let body = request.parse_tool_arguments(PRINCIPAL_FIELD)?;
    submit_attachment(request, wrap_argument("tokens", &body)).await
}

async fn attach_proposal(request: &RestRequest) -> Result<ToolOutput<Attachment>, ApiError> {
    submit_attachment(request, request.parse_tool_arguments(PRINCIPAL_FIELD)?).await
}

async fn attach_receipt(request: &RestRequest) -> Result<ToolOutput<Attachment>, ApiError> {
    submit_attachment(request, parse_attach_arguments(request, "receipt")?).await
}

async fn lock_claim(
    request: &RestRequest,
    Body(body): Body<LockRequest>,
) -> Result<Json<ClaimView>, ApiError> {
    let RestRequest { context, caller, id, idempotency, .. } = request;
    Ok(Json(service::lock_claim(context, caller, id, body, idempotency.as_ref()).await?))
}

async fn read_evidence(request: &RestRequest) -> Result<EvidenceOutput, ApiError> {
    AccessError::require_scope(&request.caller, ClaimReadTool::SPEC.name)?;
    let envelope = service::build_envelope(&request.context, &request.caller, &request.id).await?;
    let report = if request.requests_format("html") { Some(envelope.parse_pack()?) } else { None };
    Ok(EvidenceOutput { envelope, report })
}

async fn run_engine<T: EngineTool>(request: &RestRequest) -> Result<EngineOutput<T>, ApiError> {
    let arguments = json::to_raw(&request.parse_tool_arguments(PRINCIPAL_FIELD)?);
    Ok(EngineOutput::new(request.call_builtin(T::SPEC, &arguments).await?))
}

/// The body is the tool's arguments if it has the member `name`, and otherwise the value of that argument.
fn parse_attach_arguments<'a>(
    request: &'a RestRequest,
    name: &'static str,
) -> Result<Object<'a>, ApiError> {
    let body = request.parse_tool_arguments(PRINCIPAL_FIELD)?;
    Ok(if body.get(name).is_some() { body } else { wrap_argument(name, &body) })
}

fn wrap_argument(name: &'static str, value: &Object<'_>) -> Object<'static> {
    let mut arguments = Object::default();
    arguments.set(name, json::to_raw(value));
    arguments
}

/// An approver may attach to any claim by role. Any other caller goes through `claim_attach`.
async fn submit_attachment(
    request: &RestRequest,
    mut arguments: Object<'_>,
) -> Result<ToolOutput<Attachment>, ApiError> {
    let RestRequest { context, caller, id, idempotency, .. } = request;
    arguments.set("claimId", json::to_raw(id));
    let arguments = json::to_raw(&arguments);
    if !caller.has_role(Role::Approver) {
        return request.call_builtin(ClaimAttachTool::SPEC, &arguments).await;
    }
    let input = json::from_str(arguments.get()).map_err(FieldError::Deserialize)?;
    let attachment =
        service::attach_to_claim(context, caller, input, AccessBasis::Role, idempotency.as_ref())
            .await?;
    Ok(ToolOutput::new(&attachment))
}
