//! The baselines of the local hosts, in one binary because each link is slow.
//!
//! - `proxy URL ADDRESS` reads each body, parses nothing and forwards it on a pooled connection.
//! - `fixed ADDRESS` reads each body and returns a fixed response.
//! - `echo` copies standard input to standard output, line by line.

mod proxy;
mod response;

use std::os::fd::AsFd;
use std::{env, io};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, unix::pipe};

use self::proxy::Proxy;

type Body = Full<Bytes>;
type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const PIPE_CAPACITY: usize = 64 * 1024;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.as_slice() {
        [mode, url, address] if mode == "proxy" => serve_proxy(address, url.parse()?).await,
        [mode, address] if mode == "fixed" => serve_fixed_response(address).await,
        [mode] if mode == "echo" => echo_lines().await,
        _ => Err("expected `proxy URL ADDRESS`, `fixed ADDRESS` or `echo`".into()),
    }
}

async fn serve_proxy(address: &str, upstream: Uri) -> Result<()> {
    let proxy = Proxy::leak(upstream);
    serve(address, move |request| async move {
        let (head, body) = request.into_parts();
        proxy.forward(Request::from_parts(head, read_body(body).await?)).await
    })
    .await
}

async fn serve_fixed_response(address: &str) -> Result<()> {
    let body = response::load()?;
    serve(address, move |request| async move {
        read_body(request.into_body()).await?;
        let response = Response::builder().header(CONTENT_TYPE, "application/json");
        Ok(response.body(body.into())?)
    })
    .await
}

/// Polls the pipes directly, because Tokio's own standard streams cost a thread switch a call.
async fn echo_lines() -> Result<()> {
    let input = pipe::Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    let mut input = BufReader::with_capacity(PIPE_CAPACITY, input);
    let mut output = pipe::Sender::from_owned_fd(io::stdout().as_fd().try_clone_to_owned()?)?;
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line).await? > 0 {
        output.write_all(&line).await?;
        line.clear();
    }
    Ok(())
}

async fn serve<H, F>(address: &str, handler: H) -> Result<()>
where
    H: Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    F: Future<Output = Result<Response<Body>>> + Send + 'static,
{
    let listener = TcpListener::bind(address).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let service = service_fn(handler.clone());
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn read_body(body: Incoming) -> Result<Body> {
    Ok(Full::new(body.collect().await?.to_bytes()))
}
