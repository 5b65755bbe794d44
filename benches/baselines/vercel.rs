//! An empty `vercel_runtime` function: reads the request and returns a fixed response.

mod response;

use http::header::CONTENT_TYPE;
use http_body_util::BodyExt;
use vercel_runtime::{AppState, Error, Request, Response, ResponseBody};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let fixed_body = bytes::Bytes::from(response::load()?);
    vercel_runtime::run(tower::service_fn(move |(_, request): (AppState, Request)| {
        let body = ResponseBody::from(fixed_body.clone());
        async move {
            request.into_body().collect().await?;
            let response = Response::builder().header(CONTENT_TYPE, "application/json");
            Ok(response.body(body)?)
        }
    }))
    .await
}
