//! Checks of a config that its types cannot express.

mod identity;
mod servers;

use http::Uri;

use super::PathSegment::{Index, Key};
use super::{
    CALC, Config, Diagnostics, Env, Mode, PathSegment, Role, UNGATED_GLOBAL, is_identifier,
};
use crate::text::did_you_mean;

const INVALID_NAME: &str =
    "a name cannot be empty or hold `:`, `,`, `*` or `?`, which patterns use; rename it";

/// Returns every error, not only the first.
pub(super) fn validate(config: &Config) -> Result<(), Diagnostics> {
    let mut errors = ErrorCollector { config, errors: Diagnostics::default() };
    servers::check_servers(config, &mut errors);
    check_projects(config, &mut errors);
    check_rails(config, &mut errors);
    identity::check_jwt(config, &mut errors);
    servers::check_oauth_clients(config, &mut errors);
    identity::check_delegates(config, &mut errors);
    check_rules(config, &mut errors);
    check_public_url(config, &mut errors);
    identity::check_principals(config, &mut errors);
    check_pack_names(config, &mut errors);
    check_allowed_origins(config, &mut errors);
    errors.errors.into_result()
}

struct ErrorCollector<'a> {
    config: &'a Config,
    errors: Diagnostics,
}

impl ErrorCollector<'_> {
    fn add(&mut self, path: &[PathSegment<'_>], message: &str) {
        self.errors.push(self.config.create_diagnostic(path, message));
    }
}

fn check_projects(config: &Config, errors: &mut ErrorCollector<'_>) {
    let list_servers = || config.settings.mcp_servers.keys().map(String::as_str).chain([CALC]);
    for (name, project) in &config.settings.projects {
        let mut report =
            |key, message: &str| errors.add(&[Key("projects"), Key(name), Key(key)], message);
        if !is_identifier(name) || name == "sse" {
            report(
                "",
                "a project's name is part of a URL: use letters, digits, `_`, `-` and `.`, and not `sse`",
            );
        }
        if name == UNGATED_GLOBAL && project.gate {
            report("gate", &format!("`{UNGATED_GLOBAL}` cannot have a gate; remove it"));
        }
        for server in &project.servers {
            if !list_servers().any(|defined| defined == server) {
                let hint = did_you_mean(server, list_servers());
                report("servers", &format!("there is no server `{server}`{hint}"));
            }
        }
    }
}

fn check_rails(config: &Config, errors: &mut ErrorCollector<'_>) {
    let rails = &config.settings.rails;
    let mut report = |rail, key, message| errors.add(&[Key("rails"), Key(rail), Key(key)], message);
    if let Some(stripe) = &rails.stripe {
        if !(1..=100).contains(&stripe.event_name.chars().count()) {
            let message = "`eventName` is the meter's event name, of 1 to 100 characters";
            report("stripe", "eventName", message);
        }
        if !Env::is_variable_name(&stripe.key_env) {
            let message =
                "`keyEnv` takes the name of a variable, such as \"STRIPE_SECRET_KEY\", not a key";
            report("stripe", "keyEnv", message);
        }
    }
    if rails.x402.as_ref().is_some_and(|x402| !is_wallet_address(&x402.pay_to)) {
        report("x402", "payTo", "`payTo` is a wallet's address: 0x and 40 hexadecimal digits");
    }
}

fn check_rules(config: &Config, errors: &mut ErrorCollector<'_>) {
    let list_approvers = || {
        let principals = config.settings.principals.iter();
        let approvers = principals.filter(|principal| principal.roles.contains(&Role::Approver));
        approvers.map(|principal| principal.id.as_str())
    };
    for (index, rule) in config.settings.rules.iter().enumerate() {
        let mut report =
            |key, message: &str| errors.add(&[Key("rules"), Index(index), Key(key)], message);
        if rule.tools.is_empty() {
            report("tools", "a rule needs at least one pattern; \"*\" matches every tool");
        }
        if (rule.mode == Mode::Sampled) != rule.sample_rate.is_some()
            || rule.sample_rate.is_some_and(|rate| !(0.0..=1.0).contains(&rate))
        {
            let message = "the mode `sampled`, and no other, takes a `sampleRate` from 0 to 1";
            report("sampleRate", message);
        }
        if !rule.record.iter().all(|path| path.starts_with("args.")) {
            report("record", "`record` takes paths such as \"args.amount\"");
        }
        for id in rule.approvers.iter().flatten() {
            if !list_approvers().any(|approver| approver == id) {
                let hint = did_you_mean(id, list_approvers());
                let message = format!("`{id}` is not a human with the role `approver`{hint}");
                report("approvers", &message);
            }
        }
        if rule.approvers.as_ref().is_some_and(Vec::is_empty) {
            let message = "with no `approvers` nobody could decide; name some, or leave it out";
            report("approvers", message);
        }
    }
}

fn check_public_url(config: &Config, errors: &mut ErrorCollector<'_>) {
    if let Some(url) = &config.settings.public_url
        && !url.parse::<Uri>().is_ok_and(|uri| uri.scheme().is_some())
    {
        errors.add(&[Key("publicUrl")], "`publicUrl` is a URL such as https://gateway.example.com");
    }
}

fn check_pack_names(config: &Config, errors: &mut ErrorCollector<'_>) {
    for name in config.settings.packs.keys().filter(|name| !is_valid_name(name)) {
        errors.add(&[Key("packs"), Key(name)], INVALID_NAME);
    }
}

fn check_allowed_origins(config: &Config, errors: &mut ErrorCollector<'_>) {
    for (index, origin) in config.settings.allowed_origins.iter().enumerate() {
        if !is_origin(origin) {
            let message = "an origin is a scheme and a host with no path or wildcard, such as https://app.example.com";
            errors.add(&[Key("allowedOrigins"), Index(index)], message);
        }
    }
}

/// Whether `name` can be used for a server or a pack.
fn is_valid_name(name: &str) -> bool {
    !name.is_empty() && !name.contains([':', ',', '*', '?'])
}

fn is_origin(text: &str) -> bool {
    let Ok(uri) = text.parse::<Uri>() else { return false };
    !text.contains('*')
        && uri.scheme().is_some()
        && uri.path_and_query().is_none_or(|path| path == "/")
}

fn is_wallet_address(text: &str) -> bool {
    text.strip_prefix("0x")
        .is_some_and(|hex| hex.len() == 40 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
