//! Forwards a request on a pooled connection, and parses no body.

use bytes::Bytes;
use http::header::HOST;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;

pub(crate) struct Proxy {
    client: Client<HttpConnector, Full<Bytes>>,
    upstream: Uri,
}

impl Proxy {
    /// Leaks the proxy, so that no request has to clone it.
    pub(crate) fn leak(upstream: Uri) -> &'static Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = Client::builder(TokioExecutor::new()).build(connector);
        Box::leak(Box::new(Self { client, upstream }))
    }

    pub(crate) async fn forward(
        &self,
        mut request: Request<Full<Bytes>>,
    ) -> Result<Response<Full<Bytes>>, Box<dyn std::error::Error + Send + Sync>> {
        *request.uri_mut() = self.upstream.clone();
        request.headers_mut().remove(HOST);
        let (head, body) = self.client.request(request).await?.into_parts();
        Ok(Response::from_parts(head, Full::new(body.collect().await?.to_bytes())))
    }
}
