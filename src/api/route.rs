//! One `/v1` route: its handler, and what the API's description says of it.

use futures_util::future::BoxFuture;
use http::{Method, StatusCode};
use schemars::{JsonSchema, SchemaGenerator};
use secrecy::ExposeSecret;
use serde::Serialize;
use serde_json::value::RawValue;

use super::input::{InputSpec, RouteInput};
use super::{ApiError, Json, Response, ResponseSpec, RestRequest, RouteOutput, ToolBody, response};
use crate::config::Role;
use crate::json::{self, Object};
use crate::runtime::{PreparedChange, commit_with_retry};

type BoxedHandler =
    Box<dyn for<'a> Fn(&'a RestRequest) -> BoxFuture<'a, Result<Response, ApiError>> + Send + Sync>;

pub(crate) struct Route {
    pub(super) method: Method,
    /// The part after `/v1/`. One segment may be `*`.
    pub(super) path: &'static str,
    pub(super) summary: &'static str,
    pub(super) role: Option<Role>,
    /// Whether it honours `Idempotency-Key`.
    pub(super) is_idempotent: bool,
    pub(super) input: InputSpec,
    pub(super) alternate_format: Option<&'static str>,
    pub(super) describe_output: fn(&mut SchemaGenerator) -> Vec<ResponseSpec>,
    pub(super) replay: fn(&RawValue, &RestRequest) -> Response,
    pub(super) handler: BoxedHandler,
}

/// An `async fn(&RestRequest) -> Result<Output, ApiError>`, with or without a [`RouteInput`] as its second
/// parameter. `Inputs` is `()` or `(Input,)`.
pub(crate) trait Handler<'a, Inputs, Output>: Copy + Send + Sync + 'static {
    const INPUT: InputSpec;

    fn call(self, request: &'a RestRequest) -> BoxFuture<'a, Result<Output, ApiError>>;
}

impl Route {
    /// A route that reads, or that commits by itself.
    pub(crate) fn new<Inputs, Output, H: for<'a> Handler<'a, Inputs, Output>>(
        method: Method,
        path: &'static str,
        summary: &'static str,
        handler: H,
    ) -> Self
    where
        Inputs: 'static,
        Output: RouteOutput + 'static,
    {
        let boxed: BoxedHandler = Box::new(move |request| {
            Box::pin(async move { Ok(handler.call(request).await?.into_response(request)) })
        });
        Self::from_parts::<Output>(method, path, summary, H::INPUT, boxed)
    }

    /// A route whose handler only reads and returns a change. The route commits it, and calls the handler
    /// again after a write conflict.
    pub(crate) fn transactional<Inputs, T, H: for<'a> Handler<'a, Inputs, PreparedChange<T>>>(
        method: Method,
        path: &'static str,
        summary: &'static str,
        handler: H,
    ) -> Self
    where
        Inputs: 'static,
        T: Serialize + JsonSchema + Send + Sync + 'static,
    {
        let boxed: BoxedHandler = Box::new(move |request| {
            Box::pin(async move {
                let idempotency = request.idempotency.as_ref();
                let prepare = || handler.call(request);
                let change =
                    commit_with_retry(&request.context, &request.caller, idempotency, prepare)
                        .await?;
                Ok(build_change_response(&change))
            })
        });
        Self::from_parts::<Json<T>>(method, path, summary, H::INPUT, boxed).with_idempotency()
    }

    /// Refuses a caller without `role`, before the input is parsed.
    pub(crate) fn with_role(self, role: Role) -> Self {
        Self { role: Some(role), ..self }
    }

    /// The handler must store its response in the commit of its change, using `RestRequest::idempotency`.
    pub(crate) fn with_idempotency(self) -> Self {
        Self { is_idempotent: true, ..self }
    }

    /// Describes the body of a route that passes it to a tool, whose schema validates it.
    pub(crate) fn with_tool_body(self, body: ToolBody) -> Self {
        Self { input: InputSpec::ToolBody(body), ..self }
    }

    /// Describes the query of a route that parses it by itself.
    pub(crate) fn with_query<T: JsonSchema>(self) -> Self {
        Self { input: InputSpec::Query(T::json_schema), ..self }
    }

    /// If `path` matches, returns its segment at the position of `*`, or an empty string.
    pub(super) fn match_path<'p>(&self, path: &'p str) -> Option<&'p str> {
        let Some((prefix, suffix)) = self.path.split_once('*') else {
            return (path == self.path).then_some("");
        };
        let id = path.strip_prefix(prefix)?.strip_suffix(suffix)?;
        (!id.is_empty() && !id.contains('/')).then_some(id)
    }

    fn from_parts<Output: RouteOutput>(
        method: Method,
        path: &'static str,
        summary: &'static str,
        input: InputSpec,
        handler: BoxedHandler,
    ) -> Self {
        Self {
            method,
            path,
            summary,
            role: None,
            is_idempotent: false,
            input,
            alternate_format: Output::ALTERNATE_FORMAT,
            describe_output: Output::describe,
            replay: Output::replay,
            handler,
        }
    }
}

impl<'a, F, Fut, Output> Handler<'a, (), Output> for F
where
    F: Fn(&'a RestRequest) -> Fut + Copy + Send + Sync + 'static,
    Fut: Future<Output = Result<Output, ApiError>> + Send + 'a,
{
    const INPUT: InputSpec = InputSpec::None;

    fn call(self, request: &'a RestRequest) -> BoxFuture<'a, Result<Output, ApiError>> {
        Box::pin(self(request))
    }
}

impl<'a, F, Fut, Input, Output> Handler<'a, (Input,), Output> for F
where
    F: Fn(&'a RestRequest, Input) -> Fut + Copy + Send + Sync + 'static,
    Fut: Future<Output = Result<Output, ApiError>> + Send + 'a,
    Input: RouteInput + Send,
{
    const INPUT: InputSpec = Input::SPEC;

    fn call(self, request: &'a RestRequest) -> BoxFuture<'a, Result<Output, ApiError>> {
        let future = Input::extract(request).map(|input| self(request, input));
        Box::pin(async { future?.await })
    }
}

fn build_change_response(change: &PreparedChange<impl Serialize>) -> Response {
    let body = json::to_raw(&change.response);
    if let Some((name, secret)) = &change.one_time_secret
        && let Ok(mut members) = Object::parse(body.get())
    {
        members.set(name, json::to_raw(secret.expose_secret()));
        return response::build_json(StatusCode::OK, &members);
    }
    response::build_json(StatusCode::OK, &body)
}
