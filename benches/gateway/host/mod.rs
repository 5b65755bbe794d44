//! Starts a program and sends it requests with each host's protocol.

mod http;
mod lambda;
mod launch;
mod stdio;
mod vercel;

use anyhow::Result;
use bytes::Bytes;
use clap::ValueEnum;
use tokio::task::JoinSet;

pub(crate) use self::http::Endpoint;
pub(crate) use self::launch::Launch;
use self::launch::Started;
use crate::protocol::request::Request;
use crate::system::process::Process;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Host {
    Http,
    Stdio,
    Vercel,
    Lambda,
}

/// A program that is ready for requests.
#[derive(Debug)]
pub(crate) struct Instance {
    pub(crate) pid: u32,
    /// `None` for the peer, which the benchmark does not spawn.
    pub(crate) process: Option<Process>,
    pub(crate) clients: Vec<Client>,
    /// Tasks that emulate the host. They are aborted when the instance is dropped.
    _host_tasks: JoinSet<Result<()>>,
}

/// Sends one prebuilt request at a time.
#[derive(Debug)]
pub(crate) enum Client {
    Http(http::Client),
    Stdio(stdio::Client),
    Lambda(lambda::Client),
}

impl Host {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Stdio => "stdio",
            Self::Vercel => "vercel",
            Self::Lambda => "lambda",
        }
    }

    pub(crate) async fn start(self, launch: Launch) -> Result<Instance> {
        Ok(match self {
            Self::Http => Instance::new(http::start(launch).await?, Client::Http),
            Self::Stdio => Instance::new(stdio::start(launch)?, Client::Stdio),
            Self::Vercel => Instance::new(vercel::start(launch).await?, Client::Http),
            Self::Lambda => Instance::new(lambda::start(launch)?, Client::Lambda),
        })
    }
}

impl Instance {
    /// Connects to an HTTP server that is already running as process `pid`.
    pub(crate) async fn attach(
        endpoint: &Endpoint,
        pid: u32,
        request: &Request,
        connections: u16,
    ) -> Result<Self> {
        let clients = endpoint.connect(request, connections).await?;
        let clients = clients.into_iter().map(Client::Http).collect();
        Ok(Self { pid, process: None, clients, _host_tasks: JoinSet::new() })
    }

    fn new<C>(started: Started<C>, to_client: fn(C) -> Client) -> Self {
        Self {
            pid: started.process.id(),
            process: Some(started.process),
            clients: started.clients.into_iter().map(to_client).collect(),
            _host_tasks: started.host_tasks,
        }
    }
}

impl Client {
    /// Returns the response's body. Any status but 200 is an error.
    pub(crate) async fn send_request(&mut self) -> Result<Bytes> {
        match self {
            Self::Http(client) => client.send_request().await,
            Self::Stdio(client) => client.send_request().await,
            Self::Lambda(client) => client.send_request().await,
        }
    }
}
