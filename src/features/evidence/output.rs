//! The route outputs that have another format besides JSON.

use std::marker::PhantomData;

use http::StatusCode;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::model::{ClaimSummary, Envelope, Pack};
use super::report::render_report;
use super::tools::EngineTool;
use crate::api::{
    ListItem, Response, ResponseSpec, RestRequest, RouteOutput, ToolOutput, build_csv_response,
    response,
};
use crate::json::Object;

/// An envelope as JSON, or its pack as a printable page.
pub(super) struct EvidenceOutput {
    pub(super) envelope: Envelope,
    /// Set if the client requests HTML.
    pub(super) report: Option<Pack>,
}

/// The result of the engine of `T` as JSON, or its schedule as CSV.
pub(super) struct EngineOutput<T> {
    result: ToolOutput<EngineResult>,
    tool: PhantomData<fn() -> T>,
}

/// An engine's figures. The other members depend on the engine.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
#[expect(dead_code, reason = "the type only describes JSON that the engines serialize")]
pub(super) struct EngineResult {
    schedule: Vec<Map<String, Value>>,
    journal_entries: Vec<Map<String, Value>>,
}

impl ListItem for ClaimSummary {
    const LIST_NAME: &'static str = "claims";
    const CSV_COLUMNS: &'static str =
        "id title agentId lockState documentCount createdAt lockedBy lockedAt";
}

impl RouteOutput for EvidenceOutput {
    const ALTERNATE_FORMAT: Option<&'static str> = Some("html");

    fn describe(generator: &mut SchemaGenerator) -> Vec<ResponseSpec> {
        vec![
            ResponseSpec::for_json::<Envelope>(generator),
            ResponseSpec::from_media_type("text/html"),
        ]
    }

    fn into_response(self, _request: &RestRequest) -> Response {
        match &self.report {
            Some(pack) => render_report(pack, &self.envelope),
            None => response::build_json(StatusCode::OK, &self.envelope),
        }
    }
}

impl<T> EngineOutput<T> {
    pub(super) fn new(result: ToolOutput<EngineResult>) -> Self {
        Self { result, tool: PhantomData }
    }
}

impl<T: EngineTool> RouteOutput for EngineOutput<T> {
    const ALTERNATE_FORMAT: Option<&'static str> = Some("csv");

    fn describe(generator: &mut SchemaGenerator) -> Vec<ResponseSpec> {
        let mut responses = ToolOutput::<EngineResult>::describe(generator);
        responses.push(ResponseSpec::from_media_type("text/csv"));
        responses
    }

    fn into_response(self, request: &RestRequest) -> Response {
        Self::replay(&self.result.json, request)
    }

    fn replay(body: &RawValue, request: &RestRequest) -> Response {
        if request.requests_format("csv")
            && let Ok(result) = Object::parse(body.get())
        {
            return build_csv_response(
                T::ENGINE.get_schedule_columns(),
                &result.get_array("schedule"),
                None,
            );
        }
        response::build_json(StatusCode::OK, body)
    }
}
