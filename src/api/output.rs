//! What a route returns.

use std::marker::PhantomData;

use http::StatusCode;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Response, RestRequest, build_csv_response, response};
use crate::json::{self, Object};
use crate::store::Page;

/// The success type of a route's handler.
pub(crate) trait RouteOutput {
    /// The value of `?format=` that selects another media type than JSON.
    const ALTERNATE_FORMAT: Option<&'static str> = None;

    fn describe(generator: &mut SchemaGenerator) -> Vec<ResponseSpec>;

    fn into_response(self, request: &RestRequest) -> Response;

    /// Renders `body`, which was stored under the request's `Idempotency-Key`.
    fn replay(body: &RawValue, _request: &RestRequest) -> Response {
        response::build_json(StatusCode::OK, body)
    }
}

/// One status and media type of a route's responses.
#[derive(Debug)]
pub(crate) struct ResponseSpec {
    pub(crate) status: StatusCode,
    pub(crate) media_type: &'static str,
    pub(crate) schema: Option<Schema>,
}

#[derive(Debug)]
pub(crate) struct Json<T>(pub(crate) T);

/// JSON text with the shape of `T`, such as a built-in tool's result.
#[derive(Debug)]
pub(crate) struct ToolOutput<T> {
    pub(crate) json: Box<RawValue>,
    shape: PhantomData<fn() -> T>,
}

/// JSON text with the shape of `T`, for a response that borrows from the request and so cannot be [`Json`].
#[derive(Debug)]
pub(crate) struct RawJson<T> {
    json: Box<RawValue>,
    shape: PhantomData<fn() -> T>,
}

/// A page of a list: `{<LIST_NAME>: [...], nextCursor}`, or CSV if the client requests it.
#[derive(Debug)]
pub(crate) struct Paged<T>(pub(crate) Page<T>);

pub(crate) trait ListItem: Serialize + JsonSchema {
    const LIST_NAME: &'static str;
    /// As [`build_csv_response`] takes them.
    const CSV_COLUMNS: &'static str;
}

impl ResponseSpec {
    pub(crate) fn for_json<T: JsonSchema>(generator: &mut SchemaGenerator) -> Self {
        let schema = Some(generator.subschema_for::<T>());
        Self { status: StatusCode::OK, media_type: "application/json", schema }
    }

    pub(crate) fn from_media_type(media_type: &'static str) -> Self {
        Self { status: StatusCode::OK, media_type, schema: None }
    }
}

impl<T: Serialize + JsonSchema> RouteOutput for Json<T> {
    fn describe(generator: &mut SchemaGenerator) -> Vec<ResponseSpec> {
        vec![ResponseSpec::for_json::<T>(generator)]
    }

    fn into_response(self, _request: &RestRequest) -> Response {
        response::build_json(StatusCode::OK, &self.0)
    }
}

impl<T> RawJson<T> {
    /// `value` must be a `T`, apart from its lifetimes.
    pub(crate) fn new(value: &impl Serialize) -> Self {
        Self { json: json::to_raw(value), shape: PhantomData }
    }
}

impl<T: JsonSchema> RouteOutput for RawJson<T> {
    fn describe(generator: &mut SchemaGenerator) -> Vec<ResponseSpec> {
        vec![ResponseSpec::for_json::<T>(generator)]
    }

    fn into_response(self, _request: &RestRequest) -> Response {
        response::build_json(StatusCode::OK, &self.json)
    }
}

impl<T> ToolOutput<T> {
    /// For a route that returns, by role, what its tool would return to the owner.
    pub(crate) fn new(value: &T) -> Self
    where
        T: Serialize,
    {
        Self::from_raw(json::to_raw(value))
    }

    pub(super) fn from_raw(json: Box<RawValue>) -> Self {
        Self { json, shape: PhantomData }
    }
}

impl<T: JsonSchema> RouteOutput for ToolOutput<T> {
    fn describe(generator: &mut SchemaGenerator) -> Vec<ResponseSpec> {
        let pending = ResponseSpec::for_json::<crate::error::PendingApproval>(generator);
        vec![
            ResponseSpec::for_json::<T>(generator),
            ResponseSpec { status: StatusCode::ACCEPTED, ..pending },
        ]
    }

    fn into_response(self, _request: &RestRequest) -> Response {
        response::build_json(StatusCode::OK, &self.json)
    }
}

impl<T: ListItem> RouteOutput for Paged<T> {
    const ALTERNATE_FORMAT: Option<&'static str> = Some("csv");

    fn describe(generator: &mut SchemaGenerator) -> Vec<ResponseSpec> {
        let schema = json_schema!({
            "type": "object",
            "required": [T::LIST_NAME, "nextCursor"],
            "properties": {
                T::LIST_NAME: { "type": "array", "items": generator.subschema_for::<T>() },
                "nextCursor": { "type": ["string", "null"] },
            },
        });
        let page = ResponseSpec {
            schema: Some(schema),
            ..ResponseSpec::from_media_type("application/json")
        };
        vec![page, ResponseSpec::from_media_type("text/csv")]
    }

    fn into_response(self, request: &RestRequest) -> Response {
        let Page { items, next_cursor } = self.0;
        if request.requests_format("csv") {
            return build_csv_response(T::CSV_COLUMNS, &items, next_cursor);
        }
        let mut body = Object::default();
        body.set(T::LIST_NAME, json::to_raw(&items));
        body.set("nextCursor", json::to_raw(&next_cursor));
        response::build_json(StatusCode::OK, &body)
    }
}
