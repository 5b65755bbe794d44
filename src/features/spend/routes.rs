//! `/v1/mandates`, `/v1/proposals`, `/v1/countersign`, `/v1/settle`, `/v1/reconcile` and `/v1/spend`.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderValue, Method, StatusCode};
use schemars::SchemaGenerator;
use serde::Serialize;

use super::model::{MandateView, ProposalView, Rail, Settlement};
use super::rails::{Challenge, PaymentError};
use super::service::{
    self, CountersignRequest, DailySpend, MandateFilter, MandateRequest, ProposalFilter,
    ReconcileReport, ReportService, ResolveRequest, SettleOutcome, SettleRequest,
    SettlementService, SpendFilter, SpendReader, SpendWriter,
};
use super::tools::{ProposeResult, SpendCancelTool, SpendProposeTool};
use crate::api::{
    ApiError, Body, Json, ListItem, Paged, PublicRequest, PublicRoute, Query, Response,
    ResponseSpec, RestRequest, Route, RouteOutput, ToolBody, ToolOutput, get_bearer_token,
    response,
};
use crate::config::{Network, Role};
use crate::error::CallError;
use crate::json;
use crate::pipeline::BuiltinTool;
use crate::runtime::{AccessBasis, PreparedChange, commit_with_retry};

pub(crate) const PUBLIC_ROUTES: &[PublicRoute] =
    &[PublicRoute::new(Method::GET, "/v1/reconcile", |request| Box::pin(reconcile_all(request)))];

enum SettleResponse {
    Settled(Box<ProposalView>),
    PaymentRequired(Box<Challenge>),
}

/// The value of x402's `PAYMENT-RESPONSE` header.
#[derive(Serialize)]
struct PaymentReceipt<'a> {
    network: Network,
    #[serde(skip_serializing_if = "Option::is_none")]
    payer: Option<&'a str>,
    success: bool,
    transaction: &'a str,
}

pub(crate) fn list_routes() -> Vec<Route> {
    vec![
        Route::transactional(Method::POST, "mandates", "Grant a mandate", grant_mandate)
            .with_role(Role::Admin),
        Route::new(Method::GET, "mandates", "List mandates", list_mandates),
        Route::new(Method::GET, "mandates/*", "Read a mandate", get_mandate),
        Route::transactional(Method::DELETE, "mandates/*", "Revoke a mandate", revoke_mandate)
            .with_role(Role::Admin),
        Route::transactional(Method::POST, "mandates/*/revoke", "Revoke a mandate", revoke_mandate)
            .with_role(Role::Admin),
        Route::new(Method::POST, "proposals", "Propose a payment", propose_payment)
            .with_idempotency()
            .with_tool_body(ToolBody::Arguments(SpendProposeTool::SPEC)),
        Route::new(Method::GET, "proposals", "List proposals", list_proposals),
        Route::new(Method::GET, "proposals/*", "Read a proposal", get_proposal),
        Route::new(Method::POST, "proposals/*/cancel", "Cancel a proposal", cancel_proposal)
            .with_idempotency(),
        Route::transactional(
            Method::POST,
            "proposals/*/resolve",
            "End a proposal whose outcome is unknown",
            resolve_proposal,
        )
        .with_role(Role::Admin),
        Route::transactional(
            Method::POST,
            "countersign",
            "Approve or reject a proposal",
            countersign_proposal,
        ),
        Route::new(Method::POST, "settle", "Settle a proposal on a rail", settle_proposal),
        Route::new(Method::POST, "reconcile", "Retry the unknown outcomes", reconcile_caller_org),
        Route::new(Method::GET, "spend", "Report spend by the day", list_daily_spend),
    ]
}

impl ListItem for MandateView {
    const LIST_NAME: &'static str = "mandates";
    const CSV_COLUMNS: &'static str = "id agent merchantUrl currency state grantedCents remainingCents reservedCents settledCents validUntil createdAt createdBy revokedAt";
}

impl ListItem for ProposalView {
    const LIST_NAME: &'static str = "proposals";
    const CSV_COLUMNS: &'static str = "id agent kind merchant.name merchant.url totalCents currency lane chpState state mandateId reasons rationale createdAt countersignedBy settled.rail settled.reference settled.at";
}

impl ListItem for DailySpend {
    const LIST_NAME: &'static str = "spend";
    const CSV_COLUMNS: &'static str = "day agent merchant currency settledCents";
}

impl RouteOutput for SettleResponse {
    fn describe(generator: &mut SchemaGenerator) -> Vec<ResponseSpec> {
        let settled = ResponseSpec::for_json::<ProposalView>(generator);
        let challenge = ResponseSpec::for_json::<Challenge>(generator);
        vec![settled, ResponseSpec { status: StatusCode::PAYMENT_REQUIRED, ..challenge }]
    }

    fn into_response(self, _request: &RestRequest) -> Response {
        match self {
            Self::Settled(proposal) => {
                let mut response = response::build_json(StatusCode::OK, &proposal);
                if let Some(receipt) = proposal.settled.as_ref().and_then(build_payment_receipt) {
                    insert_x402_header(&mut response, "payment-response", &receipt);
                }
                response
            }
            Self::PaymentRequired(challenge) => {
                let mut response = response::build_json(StatusCode::PAYMENT_REQUIRED, &challenge);
                insert_x402_header(&mut response, "payment-required", &challenge);
                response
            }
        }
    }
}

async fn grant_mandate(
    request: &RestRequest,
    Body(body): Body<MandateRequest>,
) -> Result<PreparedChange<MandateView>, ApiError> {
    Ok(service::prepare_grant(&request.context, &request.caller, body).await?)
}

async fn list_mandates(
    request: &RestRequest,
    Query(filter): Query<MandateFilter>,
) -> Result<Paged<MandateView>, ApiError> {
    Ok(Paged(create_report_service(request).list_mandates(filter).await?))
}

async fn get_mandate(request: &RestRequest) -> Result<Json<MandateView>, ApiError> {
    Ok(Json(create_report_service(request).get_mandate(&request.id).await?))
}

async fn revoke_mandate(request: &RestRequest) -> Result<PreparedChange<MandateView>, ApiError> {
    let reader = SpendReader::new(&request.context, request.caller.org())?;
    Ok(service::prepare_revoke(reader, &request.id).await?)
}

async fn propose_payment(request: &RestRequest) -> Result<ToolOutput<ProposeResult>, ApiError> {
    let arguments = json::to_raw(&request.parse_tool_arguments("agent")?);
    request.call_builtin(SpendProposeTool::SPEC, &arguments).await
}

async fn list_proposals(
    request: &RestRequest,
    Query(filter): Query<ProposalFilter>,
) -> Result<Paged<ProposalView>, ApiError> {
    Ok(Paged(create_report_service(request).list_proposals(filter).await?))
}

async fn get_proposal(request: &RestRequest) -> Result<Json<ProposalView>, ApiError> {
    Ok(Json(create_report_service(request).get_proposal(&request.id).await?))
}

async fn cancel_proposal(request: &RestRequest) -> Result<ToolOutput<ProposalView>, ApiError> {
    let RestRequest { context, caller, id, idempotency, .. } = request;
    if service::can_manage_proposals(caller) {
        let prepare = || service::prepare_cancellation(context, caller, id, AccessBasis::Role);
        let change = commit_with_retry(context, caller, idempotency.as_ref(), prepare).await?;
        return Ok(ToolOutput::new(&change.response));
    }
    let arguments = json::to_raw(&serde_json::json!({ "proposalId": id }));
    request.call_builtin(SpendCancelTool::SPEC, &arguments).await
}

async fn resolve_proposal(
    request: &RestRequest,
    Body(body): Body<ResolveRequest>,
) -> Result<PreparedChange<ProposalView>, ApiError> {
    let reader = SpendReader::new(&request.context, request.caller.org())?;
    Ok(service::prepare_resolution(reader, &request.id, body).await?)
}

async fn countersign_proposal(
    request: &RestRequest,
    Body(body): Body<CountersignRequest>,
) -> Result<PreparedChange<Option<ProposalView>>, ApiError> {
    Ok(service::prepare_countersignature(&request.context, &request.caller, body).await?)
}

async fn settle_proposal(
    request: &RestRequest,
    Body(body): Body<SettleRequest>,
) -> Result<SettleResponse, ApiError> {
    let RestRequest { context, pipeline, caller, head, .. } = request;
    let convert_error =
        |error: CallError| ApiError::Call { error: Box::new(error), is_recorded: false };
    let writer =
        SpendWriter::for_caller(context, caller).map_err(|error| convert_error(error.into()))?;
    let service = SettlementService::new(context, writer);
    let payment_header = head.headers.get("payment-signature").map(HeaderValue::as_bytes);
    match service
        .settle_as_caller(pipeline, caller, body, payment_header)
        .await
        .map_err(convert_error)?
    {
        SettleOutcome::Settled(proposal) => {
            Ok(SettleResponse::Settled(Box::new(proposal.into_view(context.now()))))
        }
        SettleOutcome::PaymentRequired(challenge) => Ok(SettleResponse::PaymentRequired(challenge)),
        SettleOutcome::MalformedPayment => {
            Err(ApiError::BadRequest(PaymentError::Malformed.to_string()))
        }
    }
}

async fn reconcile_caller_org(request: &RestRequest) -> Result<Json<ReconcileReport>, ApiError> {
    Ok(Json(service::reconcile_caller_org(&request.context, &request.caller).await?))
}

async fn reconcile_all(request: &PublicRequest) -> Result<Response, ApiError> {
    let report = service::reconcile_all(&request.context, get_bearer_token(&request.head)).await?;
    Ok(response::build_json(StatusCode::OK, &report))
}

async fn list_daily_spend(
    request: &RestRequest,
    Query(filter): Query<SpendFilter>,
) -> Result<Paged<DailySpend>, ApiError> {
    Ok(Paged(create_report_service(request).list_daily_spend(filter).await?))
}

fn create_report_service(request: &RestRequest) -> ReportService<'_> {
    ReportService::new(&request.context, &request.caller)
}

/// Returns `None` unless the x402 facilitator confirmed `settlement`.
fn build_payment_receipt(settlement: &Settlement) -> Option<PaymentReceipt<'_>> {
    if settlement.rail != Rail::X402 {
        return None;
    }
    Some(PaymentReceipt {
        network: settlement.network?,
        payer: settlement.payer.as_deref(),
        success: true,
        transaction: &settlement.reference,
    })
}

/// x402 encodes a header's value as base64 of JSON.
fn insert_x402_header(response: &mut Response, name: &'static str, value: &impl Serialize) {
    if let Ok(value) = BASE64_STANDARD.encode(json::to_vec(value, 0)).try_into() {
        response.headers_mut().insert(name, value);
    }
}
