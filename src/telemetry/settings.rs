//! OpenTelemetry's standard environment variables.

use std::collections::BTreeMap;
use std::time::Duration;

use http::{HeaderName, HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use tracing::warn;

use super::collector::Collector;
use super::trace::Sampler;
use crate::config::Env;
use crate::crypto;
use crate::http_client::HttpClient;
use crate::protocol::GATEWAY;

/// Shorter than the standard's 10 s, because on Lambda the response waits for the export.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Settings {
    pub(super) traces: Option<Collector>,
    pub(super) metrics: Option<Collector>,
    pub(super) resource: BTreeMap<String, String>,
    pub(super) sampler: Sampler,
}

impl Settings {
    pub(super) fn from_env(env: &Env, client: &'static HttpClient) -> Option<Self> {
        let traces = configure_collector(env, client, "TRACES");
        let metrics = configure_collector(env, client, "METRICS");
        if (traces.is_none() && metrics.is_none())
            || env.get("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        {
            return None;
        }
        let defaults = [
            ("service.name", GATEWAY.name.to_owned()),
            ("service.version", GATEWAY.version.to_owned()),
            ("service.instance.id", crypto::generate_random_bytes::<16>().ok()?.to_string()),
        ];
        let mut resource = BTreeMap::from(defaults.map(|(key, value)| (key.to_owned(), value)));
        resource.extend(parse_pairs(&env.get("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default()));
        if let Some(name) = env.get("OTEL_SERVICE_NAME") {
            resource.insert("service.name".to_owned(), name);
        }
        let sampler = Sampler::new(
            env.get("OTEL_TRACES_SAMPLER").as_deref(),
            env.get("OTEL_TRACES_SAMPLER_ARG").as_deref(),
        );
        Some(Self { traces, metrics, resource, sampler })
    }
}

/// A variable that is specific to `signal` overrides the general one.
fn configure_collector(env: &Env, client: &'static HttpClient, signal: &str) -> Option<Collector> {
    let get_specific = |name: &str| env.get(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}"));
    let get_general = |name: &str| env.get(&format!("OTEL_EXPORTER_OTLP_{name}"));
    let get_setting = |name: &str| get_specific(name).or_else(|| get_general(name));
    let url = get_specific("ENDPOINT").or_else(|| {
        let base_url = get_general("ENDPOINT")?;
        Some(format!("{}/v1/{}", base_url.trim_end_matches('/'), signal.to_lowercase()))
    })?;
    if env.get(&format!("OTEL_{signal}_EXPORTER")).as_deref() == Some("none") {
        return None;
    }
    let is_grpc = get_setting("PROTOCOL").as_deref() == Some("grpc");
    let uri = match url.parse::<Uri>() {
        Ok(uri) if uri.scheme().is_some() && !is_grpc => uri,
        _ => {
            warn!(
                "no {} are sent: OTEL_EXPORTER_OTLP_ENDPOINT must be the URL of a collector's HTTP port, not gRPC",
                signal.to_lowercase()
            );
            return None;
        }
    };
    let header_list = get_setting("HEADERS").unwrap_or_default();
    let headers = parse_pairs(&header_list).filter_map(|(name, value)| {
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    });
    let timeout = get_setting("TIMEOUT")
        .and_then(|millis| millis.parse().ok())
        .map_or(DEFAULT_TIMEOUT, Duration::from_millis);
    Some(Collector { client, uri, headers: headers.collect(), timeout })
}

/// Parses the percent-encoded form `a=1,b=2`.
fn parse_pairs(list: &str) -> impl Iterator<Item = (String, String)> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    list.split(',')
        .filter_map(|pair| pair.split_once('='))
        .map(move |(key, value)| (decode(key), decode(value)))
}
