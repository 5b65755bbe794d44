//! A loopback MCP server of revision 2025-11-25 that counts the sessions it opens.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub(super) const REVISION: &str = "2025-11-25";

pub(super) struct MockUpstream {
    pub(super) url: String,
    session_count: Arc<AtomicUsize>,
}

impl MockUpstream {
    pub(super) async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        let session_count = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&session_count);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let counter = Arc::clone(&counter);
                let service =
                    service_fn(move |request| handle_request(request, Arc::clone(&counter)));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Self { url, session_count }
    }

    pub(super) fn get_session_count(&self) -> usize {
        self.session_count.load(Relaxed)
    }
}

async fn handle_request(
    request: Request<Incoming>,
    session_count: Arc<AtomicUsize>,
) -> Result<Response<Full<Bytes>>, hyper::Error> {
    let body = request.into_body().collect().await?.to_bytes();
    let message: Value = serde_json::from_slice(&body).unwrap_or(Value::Null);
    let mut response = Response::builder().header("content-type", "application/json");
    let result = match message["method"].as_str() {
        Some("initialize") => {
            response = response.header("mcp-session-id", session_count.fetch_add(1, Relaxed));
            let server_info = json!({ "name": "mock", "version": "1" });
            json!({ "protocolVersion": REVISION, "capabilities": {}, "serverInfo": server_info })
        }
        Some("tools/call") => json!({ "content": [] }),
        _ => return Ok(response.status(StatusCode::ACCEPTED).body(Full::default()).unwrap()),
    };
    let reply = json!({ "jsonrpc": "2.0", "id": message["id"], "result": result });
    Ok(response.body(Full::from(reply.to_string())).unwrap())
}
