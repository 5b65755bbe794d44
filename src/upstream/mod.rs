//! Clients for the servers behind the gateway. No part of a caller's credential is sent to them.

mod context;
mod deadline;
mod embedder;
mod error;
mod exposure;
mod forwarding;
mod http;
mod introspection;
mod mcp;
pub(crate) mod oauth_client;
mod openapi;
mod pool;
mod redact;
mod registry;
mod reply;
mod scrub;
mod secrets;
mod server;
mod server_key;

pub(crate) use context::UpstreamContext;
pub(crate) use embedder::Embedder;
pub(crate) use error::{UpstreamConfigError, UpstreamError};
pub(crate) use forwarding::{
    ClientStream, ForwardedRequest, Notification, NotificationSink, UpstreamCall,
};
pub(crate) use introspection::{ChangeKind, Drift, ServerDefinitions};
pub(crate) use pool::UpstreamPool;
pub(crate) use redact::{RedactionCounts, build_token_pattern};
pub(crate) use registry::Upstreams;
pub(crate) use reply::Reply;
pub(crate) use scrub::{GatewaySecrets, is_scrubbable};
pub(crate) use server::Server;

pub(crate) use self::http::{EndpointConfig, ServiceEndpoint, ServiceRequest, read_events};

/// The key of a server's OAuth access token in its `VaultValues`. It is not a valid vault name.
pub(crate) const ACCESS_TOKEN_KEY: &str = "@oauth";
