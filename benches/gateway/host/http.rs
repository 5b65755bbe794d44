//! A program that listens on a port.

use std::fmt::Write;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use bytes::Bytes;
use tokio::net::TcpStream;
use tokio::task::{JoinSet, yield_now};

use super::launch::{Launch, Started};
use crate::protocol::connection::{Connection, Server};
use crate::protocol::expected::format_excerpt;
use crate::protocol::request::{CLIENT_INDEX, FIRST_ID, Request};
use crate::system::process::Process;

#[derive(Clone, Debug)]
pub(crate) struct Endpoint {
    pub(crate) address: SocketAddr,
    pub(crate) path: String,
}

#[derive(Debug)]
pub(crate) struct Client {
    connection: Connection,
    request: Bytes,
}

pub(super) async fn start(mut launch: Launch) -> Result<Started<Client>> {
    let endpoint = Endpoint::on_unused_port()?;
    launch.command.arg(endpoint.address.to_string());
    let process = Process::spawn(launch.command, launch.cores)?;
    let clients = endpoint.connect(&launch.request, launch.connections).await?;
    Ok(Started { process, clients, host_tasks: JoinSet::new() })
}

impl Endpoint {
    /// Returns the MCP endpoint on an unused loopback port.
    pub(super) fn on_unused_port() -> Result<Self> {
        Ok(Self { address: Server::bind(None)?.address, path: "/mcp".to_owned() })
    }

    pub(super) async fn connect(&self, request: &Request, count: u16) -> Result<Vec<Client>> {
        let shared = self.encode_request(request, 0)?;
        let mut clients = Vec::new();
        for client_index in 0..count {
            clients.push(Client {
                connection: Connection::new(self.connect_with_retry().await?)?,
                request: match request.route {
                    Some(_) => self.encode_request(request, client_index)?,
                    None => shared.clone(),
                },
            });
        }
        Ok(clients)
    }

    /// Retries without a delay until the port opens, which keeps cold-start times precise.
    async fn connect_with_retry(&self) -> io::Result<TcpStream> {
        loop {
            match TcpStream::connect(self.address).await {
                Err(error) if error.kind() == ErrorKind::ConnectionRefused => yield_now().await,
                result => return result,
            }
        }
    }

    fn encode_request(&self, request: &Request, client_index: u16) -> Result<Bytes> {
        let substitute_index = |text: &str| text.replace(CLIENT_INDEX, &client_index.to_string());
        let (route, body) = match request.route {
            Some(route) => (route.to_owned(), substitute_index(&request.body_after_id)),
            None => (format!("POST {}", self.path), request.format_body(FIRST_ID)),
        };
        let mut text = format!("{route} HTTP/1.1\r\nhost: {}\r\n", self.address);
        for (name, value) in &request.headers {
            write!(text, "{name}: {}\r\n", substitute_index(value))?;
        }
        write!(text, "content-length: {}\r\n\r\n{body}", body.len())?;
        Ok(text.into())
    }
}

impl Client {
    pub(super) async fn send_request(&mut self) -> Result<Bytes> {
        self.connection.send(&self.request).await?;
        let response = self.connection.receive().await?;
        let status = response.get_path_or_status()?;
        ensure!(status == "200", "status {status}: {}", format_excerpt(&response.body));
        Ok(response.body)
    }
}
