//! Checks of `principals` and `jwt`.

use std::collections::BTreeSet;

use jsonwebtoken::Algorithm;

use super::ErrorCollector;
use crate::config::PathSegment::{Index, Key};
use crate::config::{Config, Env, Kind, PrincipalConfig};
use crate::crypto::is_secure_url;
use crate::text::did_you_mean;

const INVALID_VARIABLE_NAME: &str =
    "this takes the name of a variable, not the secret or a placeholder";
const INSECURE_URL: &str = "this must be an https:// URL, or http:// on loopback";

pub(super) fn check_principals(config: &Config, errors: &mut ErrorCollector<'_>) {
    let mut ids = BTreeSet::new();
    for (index, principal) in config.settings.principals.iter().enumerate() {
        let mut report =
            |key, message: &str| errors.add(&[Key("principals"), Index(index), Key(key)], message);
        let id = &principal.id;
        if !ids.insert(id) {
            report("id", &format!("the id `{id}` is taken; give each principal its own"));
        }
        check_principal(config, principal, report);
    }
}

pub(super) fn check_delegates(config: &Config, errors: &mut ErrorCollector<'_>) {
    for (index, principal) in config.settings.principals.iter().enumerate() {
        let path = [Key("principals"), Index(index), Key("delegates")];
        let list_agents = || {
            let members = config.settings.list_org_principals(&principal.org_id);
            members.filter(|member| member.kind != Kind::Human).map(|agent| agent.id.as_str())
        };
        for id in &principal.delegates {
            if principal.kind != Kind::Human {
                errors.add(&path, "only a `human` has `delegates`; remove them");
            } else if !list_agents().any(|agent| agent == id) {
                let hint = did_you_mean(id, list_agents());
                errors.add(&path, &format!("`{id}` is not an agent of this organisation{hint}"));
            }
        }
    }
}

pub(super) fn check_jwt(config: &Config, errors: &mut ErrorCollector<'_>) {
    let Some(jwt) = &config.settings.jwt else { return };
    let mut report = |key, message: &str| errors.add(&[Key("jwt"), Key(key)], message);
    let has_secret = jwt.secret_env.is_some();
    if jwt.audience.is_empty() {
        let message =
            "`audience` cannot be empty; it is what tokens for this gateway have as `aud`";
        report("audience", message);
    }
    let uses_discovery = jwt.sign_in.is_some() || (jwt.jwks_url.is_none() && !has_secret);
    if jwt.issuer.is_empty() || (uses_discovery && !is_secure_url(&jwt.issuer)) {
        report("issuer", INSECURE_URL);
    }
    if jwt.jwks_url.as_deref().is_some_and(|url| !is_secure_url(url)) {
        report("jwksUrl", INSECURE_URL);
    }
    if has_secret && (jwt.jwks_url.is_some() || jwt.sign_in.is_some()) {
        let message = "`secretEnv` cannot go with `jwksUrl` or `signIn`, which take public keys";
        report("secretEnv", message);
    }
    if jwt.secret_env.as_deref().is_some_and(|name| !Env::is_variable_name(name)) {
        report("secretEnv", INVALID_VARIABLE_NAME);
    }
    if let Some(sign_in) = &jwt.sign_in
        && sign_in.client_secret_env.as_deref().is_some_and(|name| !Env::is_variable_name(name))
    {
        report("signIn", INVALID_VARIABLE_NAME);
    }
    let algorithms = jwt.get_algorithms();
    if algorithms.is_empty() || algorithms.iter().any(|&algorithm| is_hmac(algorithm) != has_secret)
    {
        let message =
            "name at least one: HS256, HS384 or HS512 with `secretEnv`, and only others without";
        report("algorithms", message);
    }
    for id in jwt.groups.values().filter(|id| config.settings.find_principal(id).is_none()) {
        let ids = config.settings.principals.iter().map(|principal| principal.id.as_str());
        report("groups", &format!("there is no principal `{id}`{}", did_you_mean(id, ids)));
    }
}

fn check_principal(
    config: &Config,
    principal: &PrincipalConfig,
    mut report: impl FnMut(&'static str, &str),
) {
    for (key, value) in [("id", &principal.id), ("orgId", &principal.org_id)] {
        if value.trim().is_empty() || value.contains(char::is_control) {
            report(key, &format!("`{key}` cannot be empty or hold control characters"));
        }
    }
    if principal.kind != Kind::Human && !principal.roles.is_empty() {
        report("roles", "only a `human` can hold roles; remove them");
    }
    if !principal.key_env.as_slice().iter().all(|name| Env::is_variable_name(name)) {
        let message =
            "`keyEnv` takes the name of a variable, such as \"CI_KEY\", not a key or a placeholder";
        report("keyEnv", message);
    }
    let projects = &config.settings.projects;
    for project in principal.projects.iter().flatten() {
        if !projects.contains_key(project) {
            let hint = did_you_mean(project, projects.keys().map(String::as_str));
            let message = format!("the project `{project}` is not defined under `projects`{hint}");
            report("projects", &message);
        }
    }
    let scopes = &config.settings.scopes;
    for scope in principal.scopes.iter().filter(|&scope| !scopes.contains_key(scope)) {
        let hint = did_you_mean(scope, scopes.keys().map(String::as_str));
        report("scopes", &format!("the scope `{scope}` is not defined under `scopes`{hint}"));
    }
}

fn is_hmac(algorithm: Algorithm) -> bool {
    matches!(algorithm, Algorithm::HS256 | Algorithm::HS384 | Algorithm::HS512)
}
