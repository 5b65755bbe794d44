//! HTTP to upstreams, independent of the protocol that it carries.

mod challenge;
mod endpoint;
mod event_stream;
mod memory_meter;
mod service_endpoint;

pub(super) use challenge::AuthChallenge;
pub(crate) use endpoint::EndpointConfig;
pub(super) use endpoint::{ALLOW_HTTP_SETTING, Endpoint};
pub(super) use event_stream::EventReader;
pub(crate) use event_stream::read_events;
pub(super) use memory_meter::MemoryMeter;
pub(crate) use service_endpoint::{ServiceEndpoint, ServiceRequest};
