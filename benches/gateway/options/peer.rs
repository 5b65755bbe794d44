//! Another gateway, which its operator has started and pointed at the benchmark's upstream.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use clap::Args;
use http::Uri;

use crate::fixture::catalog::READ_TOOL;
use crate::host::Endpoint;
use crate::protocol::request::Header;

#[derive(Debug, Args)]
pub(crate) struct Peer {
    /// Also measures the gateway at this loopback URL, such as `http://127.0.0.1:3000/mcp`
    #[arg(long = "peer", value_name = "URL", value_parser = parse_endpoint)]
    #[arg(required = false, requires_all = ["pid", "upstream_port"])]
    pub(crate) endpoint: Endpoint,

    /// The process that serves the peer's URL; its children are not counted
    #[arg(long = "peer-pid", required = false, requires = "endpoint")]
    pub(crate) pid: u32,

    /// A header for the peer, such as `Authorization: Bearer KEY`; may be repeated
    #[arg(long = "peer-header", value_name = "HEADER", value_parser = parse_header, requires = "endpoint")]
    pub(crate) headers: Vec<Header>,

    /// The peer's name for the upstream's `echo`; other names follow its pattern
    #[arg(long = "peer-tool", value_name = "NAME", default_value = READ_TOOL, requires = "endpoint")]
    read_tool: String,
}

impl Peer {
    /// Returns the peer's name for the upstream's `tool`.
    pub(crate) fn get_tool_name(&self, tool: &str) -> String {
        self.read_tool.replace(READ_TOOL, tool)
    }
}

fn parse_endpoint(text: &str) -> Result<Endpoint> {
    let url: Uri = text.parse()?;
    ensure!(url.scheme_str() == Some("http"), "expected an http:// URL");
    let address: SocketAddr = url
        .authority()
        .and_then(|authority| authority.as_str().parse().ok())
        .context("expected an IP address and a port")?;
    ensure!(address.ip().is_loopback(), "expected a loopback address");
    let path = url.path_and_query().context("expected a path")?.to_string();
    Ok(Endpoint { address, path })
}

fn parse_header(text: &str) -> Result<Header> {
    let (name, value) = text.split_once(':').context("expected `Name: value`")?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}
