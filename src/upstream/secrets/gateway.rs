//! Every secret that the gateway's config, environment and data directory hold.

use std::fs;

use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;

use super::{Secret, SecretCollector};
use crate::config::{Config, Env, Settings, VaultValues};

/// The variables that the gateway reads itself, of which some part or all may be secret.
const GATEWAY_VARIABLES: [&str; 11] = [
    "CRON_SECRET",
    "DATABASE_URL",
    "POSTGRES_URL",
    "SEARCH_URL",
    "VERCEL_AUTOMATION_BYPASS_SECRET",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT",
    "OTEL_EXPORTER_OTLP_METRICS_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
];

/// A function, which is not `is_local`, has no data directory.
pub(in crate::upstream) fn list_gateway_secrets(
    config: &Config,
    env: &Env,
    is_local: bool,
) -> Vec<Secret> {
    let vault = VaultValues::new();
    let mut collector = SecretCollector::new(env, &vault);
    for keyring in env.list_values("GATEWAY_SECRET") {
        collector.add_keyring("GATEWAY_SECRET", keyring.expose_secret());
    }
    if is_local {
        let path = config.source.get_secret_path(env);
        if let Ok(keyring) = fs::read_to_string(&path) {
            collector.add_keyring(&path.to_string_lossy(), &keyring);
        }
    }
    for name in list_key_variables(&config.settings) {
        for key in env.list_values(name) {
            collector.add_value(name, key.expose_secret().trim_prefix("sha256:"));
        }
    }
    collector.add_services(&config.settings);
    // A disabled server's secrets are still in the environment.
    for (name, server) in &config.settings.mcp_servers {
        collector.add_server(&format!("mcpServers.{name}"), server);
    }
    for name in GATEWAY_VARIABLES.into_iter().chain(env.list_file_names()) {
        for value in env.list_values(name) {
            let value = value.expose_secret();
            if name.starts_with("OTEL_") && name.ends_with("_HEADERS") {
                collector.add_embedded(name, &percent_decode_str(value).decode_utf8_lossy());
            } else if name != "GATEWAY_SECRET" {
                collector.add_variable(name, value.trim_prefix("sha256:"), false);
            }
        }
    }
    collector.secrets
}

/// The variables that the config names as holding a key, whatever they are called.
fn list_key_variables(settings: &Settings) -> Vec<&String> {
    let principals = settings.principals.iter();
    let mut names: Vec<_> = principals.flat_map(|principal| principal.key_env.as_slice()).collect();
    if let Some(jwt) = &settings.jwt {
        names.extend(&jwt.secret_env);
        names.extend(jwt.sign_in.iter().flat_map(|sign_in| &sign_in.client_secret_env));
    }
    let oauth_clients = settings.mcp_servers.values().flat_map(|server| &server.oauth);
    names.extend(oauth_clients.flat_map(|oauth| &oauth.client_secret_env));
    names.extend(settings.rails.stripe.iter().map(|stripe| &stripe.key_env));
    names
}

impl SecretCollector<'_> {
    /// The current secret and the retired ones.
    fn add_keyring(&mut self, name: &str, keyring: &str) {
        for secret in keyring.split(',') {
            self.add_value(name, secret);
        }
    }

    fn add_services(&mut self, settings: &Settings) {
        if let Some(webhook) = &settings.approvals.webhook {
            // The URL is a credential: posting to it needs no other authentication.
            if let Ok(url) = webhook.render(self.env, self.vault) {
                self.add_value("approvals.webhook", url.expose_secret());
            }
            self.add_url("approvals.webhook", webhook, true);
        }
        if let Some(embeddings) = &settings.embeddings {
            self.add_url("embeddings.url", &embeddings.url, false);
            self.add_fields("embeddings.headers", &embeddings.headers);
        }
        if let Some(url) = settings.rails.stripe.as_ref().and_then(|stripe| stripe.url.as_ref()) {
            self.add_url("rails.stripe.url", url, false);
        }
        if let Some(x402) = &settings.rails.x402 {
            self.add_url("rails.x402.facilitatorUrl", &x402.facilitator_url, false);
            self.add_fields("rails.x402.headers", &x402.headers);
        }
    }
}
