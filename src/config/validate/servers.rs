//! Checks of `mcpServers`.

use super::{ErrorCollector, INVALID_NAME, is_valid_name};
use crate::config::PathSegment::Key;
use crate::config::{CALC, Config, Env, OAuthMode, Redaction, ServerConfig, ServerOAuth};

pub(super) fn check_servers(config: &Config, errors: &mut ErrorCollector<'_>) {
    let orgs = config.settings.list_orgs();
    for (name, server) in config.settings.list_enabled_servers() {
        let mut report = |message: &str| errors.add(&[Key("mcpServers"), Key(name)], message);
        if !is_valid_name(name) {
            report(INVALID_NAME);
        }
        if name == CALC {
            report("`calc` is the gateway's own calculator; give this server another name");
        }
        match (&server.url, &server.command, &server.openapi) {
            (Some(_), None, _) | (None, Some(_), None) => {}
            (None, _, Some(_)) => {
                report(&format!("the API `{name}` needs a `url`, which its paths are added to"));
            }
            (None, None, None) => {
                report(&format!("the server `{name}` needs a `url` or a `command`"));
            }
            (Some(_), Some(_), _) => {
                report(&format!("the server `{name}` has both a `url` and a `command`; keep one"));
            }
        }
        if server.expose_gateway_files && server.command.is_none() {
            report("`exposeGatewayFiles` applies only to a server with a `command`; remove it");
        }
        if server.idle_timeout_ms.is_some() && server.command.is_none() {
            report("`idleTimeoutMs` applies only to a server with a `command`; remove it");
        }
        let has_exemptions =
            !server.unbound_resources.is_empty() || !server.unbound_prompts.is_empty();
        if has_exemptions && server.bind.is_empty() {
            report("`unboundResources` and `unboundPrompts` apply only to a server with `bind`");
        }
        for redaction in &server.redact {
            if let Redaction::Custom { name, pattern } = redaction
                && regex_syntax::parse(pattern).is_err()
            {
                report(&format!(
                    "the pattern of `{name}` is not a regular expression; look-around and backreferences are not supported"
                ));
            }
        }
        if orgs.len() > 1 && server.orgs.is_none() {
            report(&format!(
                "there are several organisations, so say which may use `{name}`: add \"orgs\": [\"…\"]"
            ));
        }
    }
}

pub(super) fn check_oauth_clients(config: &Config, errors: &mut ErrorCollector<'_>) {
    for (name, server) in config.settings.list_enabled_servers() {
        if let Some(oauth) = &server.oauth
            && let Some(message) = find_oauth_error(server, oauth)
        {
            errors.add(&[Key("mcpServers"), Key(name), Key("oauth")], message);
        }
    }
}

fn find_oauth_error(server: &ServerConfig, oauth: &ServerOAuth) -> Option<&'static str> {
    let has_secret = oauth.client_secret_env.is_some();
    if server.url.is_none() {
        Some("only a server with a `url` can use `oauth`")
    } else if server.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization")) {
        Some("`oauth` sets the Authorization header; remove it from `headers`")
    } else if oauth.client_secret_env.as_deref().is_some_and(|name| !Env::is_variable_name(name)) {
        Some("`clientSecretEnv` takes the name of a variable, not the secret")
    } else if has_secret && oauth.client_id.is_none() {
        Some("`clientSecretEnv` needs its `clientId`")
    } else if oauth.mode == OAuthMode::ClientCredentials && !has_secret {
        Some("`clientCredentials` needs `clientId` and `clientSecretEnv`")
    } else {
        None
    }
}
