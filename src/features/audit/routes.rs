//! `/v1/audit`.

use http::{HeaderValue, Method};
use schemars::{JsonSchema, SchemaGenerator};
use serde::Deserialize;

use super::service::find_records;
use crate::api::{
    ApiError, Json, Query, Response, ResponseSpec, RestRequest, Route, RouteOutput, response,
};
use crate::config::Role;
use crate::ledger::{
    self, Activity, ExportPage, Exporter, RecordFilter, RecordPage, TenantLedger,
    VerificationReport,
};
use crate::store::StoreError;

const NDJSON: &str = "application/x-ndjson";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExportQuery {
    cursor: Option<String>,
}

pub(crate) fn list_routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "audit", "Search the ledger", search_ledger),
        Route::new(Method::GET, "audit/export", "Export a page of the ledger", export_page)
            .with_query::<ExportQuery>()
            .with_role(Role::Auditor),
        Route::new(Method::GET, "audit/verify", "Verify the ledger", verify_ledger)
            .with_role(Role::Auditor),
        Route::new(
            Method::GET,
            "audit/activity",
            "Count calls and refusals by the hour",
            count_activity,
        )
        .with_role(Role::Auditor),
    ]
}

async fn search_ledger(
    request: &RestRequest,
    Query(filter): Query<RecordFilter>,
) -> Result<Json<RecordPage>, ApiError> {
    Ok(Json(find_records(&request.context, &request.caller, filter).await?))
}

/// The export file is the concatenation of the pages' bodies.
async fn export_page(request: &RestRequest) -> Result<ExportPage, ApiError> {
    let ledger = get_ledger(request)?;
    let ExportQuery { cursor } = Query::parse(request)?;
    Ok(Exporter::new(ledger).export_page(cursor.as_deref()).await?)
}

async fn verify_ledger(request: &RestRequest) -> Result<Json<VerificationReport>, ApiError> {
    Ok(Json(ledger::verify_partial(get_ledger(request)?).await?))
}

async fn count_activity(request: &RestRequest) -> Result<Json<Activity>, ApiError> {
    Ok(Json(ledger::count_activity(get_ledger(request)?).await?))
}

fn get_ledger(request: &RestRequest) -> Result<&TenantLedger, StoreError> {
    Ok(request.context.get_tenant(request.caller.org())?.ledger)
}

impl RouteOutput for ExportPage {
    fn describe(_generator: &mut SchemaGenerator) -> Vec<ResponseSpec> {
        vec![ResponseSpec::from_media_type(NDJSON)]
    }

    fn into_response(self, _request: &RestRequest) -> Response {
        response::build_list_page(HeaderValue::from_static(NDJSON), self.lines, self.next_cursor)
    }
}
