//! Parses connection URLs, including the non-standard ones of hosting providers.

use secrecy::{ExposeSecret, SecretString};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use crate::crypto::{TlsRoots, is_loopback};

/// The driver rejects unknown parameters, and providers add their own. Omitting
/// `channel_binding` makes it optional, as poolers need; the certificate is verified anyway.
const FORWARDED_PARAMETERS: [&str; 9] = [
    "user",
    "password",
    "dbname",
    "host",
    "port",
    "options",
    "application_name",
    "sslnegotiation",
    "target_session_attrs",
];

#[derive(Debug, thiserror::Error)]
#[error(
    "{0} is not a Postgres URL; write it as postgres://USER:PASSWORD@HOST/DATABASE, with special characters percent-encoded"
)]
pub(crate) struct PostgresUrlError(&'static str);

pub(super) struct ConnectionTarget {
    pub(super) variable: &'static str,
    pub(super) config: Config,
    pub(super) trust: TlsRoots,
}

pub(super) fn parse(
    variable: &'static str,
    url: &SecretString,
    ca: Option<String>,
) -> Result<ConnectionTarget, PostgresUrlError> {
    let (base, query) = url.expose_secret().rsplit_once('?').unwrap_or((url.expose_secret(), ""));
    let get_parameter = |name| {
        form_urlencoded::parse(query.as_bytes())
            .find(|(key, _)| key == name)
            .map(|(_, value)| value)
    };
    let forwarded_pairs = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .filter(|(key, _)| FORWARDED_PARAMETERS.contains(key))
        .map(|(key, value)| format!("{key}={value}"));
    let url = format!("{base}?{}", forwarded_pairs.collect::<Vec<_>>().join("&"));
    let mut config: Config = url.parse().map_err(|_| PostgresUrlError(variable))?;

    let is_remote =
        config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(name) if !is_loopback(name)));
    config.ssl_mode(match get_parameter("sslmode").as_deref() {
        Some("disable") => SslMode::Disable,
        Some("allow" | "prefer") | None if !is_remote => SslMode::Disable,
        Some("allow" | "prefer") => SslMode::Prefer,
        Some("require" | "verify-ca" | "verify-full") | None => SslMode::Require,
        Some(_) => return Err(PostgresUrlError(variable)),
    });
    let ca_from_url = get_parameter("sslrootcert")
        .filter(|path| path != "system")
        .map(|path| ("sslrootcert", path.into_owned()));
    Ok(ConnectionTarget {
        variable,
        config,
        trust: TlsRoots { private_ca: ca.map(|ca| ("DATABASE_CA", ca)).or(ca_from_url) },
    })
}
