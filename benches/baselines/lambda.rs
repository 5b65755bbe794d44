//! An empty `lambda_http` function: takes the event and returns a fixed response. Given a URL, it
//! forwards the request there instead.

mod proxy;
mod response;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http_body_util::Full;
use lambda_http::{Error, Request, Response, service_fn};

use self::proxy::Proxy;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    if let Some(url) = std::env::args().nth(1) {
        let proxy = Proxy::leak(url.parse()?);
        let forward = |request: Request| proxy.forward(request.map(|body| body.to_vec().into()));
        return lambda_http::run(service_fn(forward)).await;
    }
    let body = response::load()?;
    lambda_http::run(service_fn(|_: Request| async move {
        let response = Response::builder().header(CONTENT_TYPE, "application/json");
        response.body(Full::<Bytes>::from(body)).map_err(Error::from)
    }))
    .await
}
