//! Decides which configured values are secrets. A path or a site's address is not a secret.

mod gateway;
mod shape;

use std::collections::BTreeMap;

use foldhash::HashSet;
use secrecy::{ExposeSecret, SecretString};

pub(super) use self::gateway::list_gateway_secrets;
use super::ACCESS_TOKEN_KEY;
use crate::config::{Env, ServerConfig, Template, VaultValues, is_keyed_url, is_secret_name};

#[derive(Debug)]
pub(crate) struct Secret {
    /// The variable or setting that it comes from.
    pub(crate) name: String,
    pub(crate) value: SecretString,
}

/// The secrets that the gateway gives to `server`.
pub(super) fn list_server_secrets(
    server: &ServerConfig,
    env: &Env,
    vault: &VaultValues,
) -> Vec<Secret> {
    let mut collector = SecretCollector::new(env, vault);
    collector.add_server("", server);
    for (name, value) in vault {
        if name == ACCESS_TOKEN_KEY {
            collector.add_value(name, value.expose_secret());
        } else {
            collector.add_credential(name, value.expose_secret());
        }
    }
    collector.secrets
}

/// The secrets in the `url` and `headers` of an endpoint that is not one of `mcpServers`.
pub(super) fn list_service_secrets(
    url: &Template,
    headers: &BTreeMap<String, Template>,
    env: &Env,
) -> Vec<Secret> {
    let vault = VaultValues::new();
    let mut collector = SecretCollector::new(env, &vault);
    collector.add_url(".url", url, true);
    collector.add_fields(".headers", headers);
    collector.secrets
}

struct SecretCollector<'a> {
    env: &'a Env,
    vault: &'a VaultValues,
    secrets: Vec<Secret>,
    seen_values: HashSet<String>,
}

impl<'a> SecretCollector<'a> {
    fn new(env: &'a Env, vault: &'a VaultValues) -> Self {
        Self { env, vault, secrets: Vec::new(), seen_values: HashSet::default() }
    }

    /// `path` is the server's path in the config, which names its literal secrets.
    fn add_server(&mut self, path: &str, server: &ServerConfig) {
        if let Some(url) = &server.url {
            self.add_url(&format!("{path}.url"), url, server.openapi.is_none());
        }
        self.add_fields(&format!("{path}.headers"), &server.headers);
        self.add_fields(&format!("{path}.env"), &server.env);
        for (key, template) in [("command", &server.command), ("cwd", &server.cwd)] {
            if let Some(template) = template {
                self.add_template(&format!("{path}.{key}"), template, false);
            }
        }
        let mut follows_secret_flag = false;
        for (index, argument) in server.args.iter().enumerate() {
            // An argument that cannot be rendered is not treated as a flag.
            let text = argument.render(self.env, self.vault).unwrap_or_default();
            let text = text.expose_secret();
            let is_flag = text.starts_with('-');
            let is_credential = follows_secret_flag && !is_flag;
            self.add_template(&format!("{path}.args[{index}]"), argument, is_credential);
            follows_secret_flag = is_flag && !text.contains('=') && is_secret_name(text);
        }
    }

    /// Headers or environment variables.
    fn add_fields<'f>(
        &mut self,
        path: &str,
        fields: impl IntoIterator<Item = (&'f String, &'f Template)>,
    ) {
        for (name, template) in fields {
            self.add_template(&format!("{path}.{name}"), template, is_secret_name(name));
        }
    }

    /// `is_keyed` says that `url` is an MCP endpoint or a webhook, which may take a key in its path.
    fn add_url(&mut self, path: &str, url: &Template, is_keyed: bool) {
        self.add_template(path, url, false);
        if let Ok(text) = url.render(self.env, self.vault) {
            for token in shape::find_url_tokens(text.expose_secret(), is_keyed) {
                self.add_value(path, token);
            }
        }
    }

    /// `is_credential` says that the header, variable or flag that takes `template` names a secret.
    fn add_template(&mut self, path: &str, template: &Template, is_credential: bool) {
        for variable in template.list_variables(self.env) {
            let value = variable.value.expose_secret();
            if variable.is_marked_secret {
                self.add_credential(variable.name, value);
            } else {
                self.add_variable(variable.name, value, is_credential);
            }
        }
        let Ok(text) = template.render(self.env, self.vault) else { return };
        let text = text.expose_secret();
        if is_credential && !shape::is_path(text) {
            self.add_credential(path, text);
        } else {
            self.add_embedded(path, text);
        }
    }

    fn add_variable(&mut self, name: &str, value: &str, is_credential: bool) {
        let is_secret = is_credential || is_secret_name(name) || shape::is_token(name, value);
        if is_secret && !shape::is_path(value) {
            self.add_credential(name, value);
            return;
        }
        self.add_embedded(name, value);
        // A blockchain node's JSON-RPC endpoint also takes its key in the path.
        let is_keyed = is_keyed_url(value) || name.contains("HOOK") || name.contains("RPC");
        for token in shape::find_url_tokens(value, is_keyed) {
            self.add_value(name, token);
        }
    }

    /// Adds `text` without its HTTP authentication scheme, and the parts that may be echoed alone.
    fn add_credential(&mut self, name: &str, text: &str) {
        self.add_value(name, shape::strip_scheme(text.trim()));
        for part in shape::find_credential_parts(text.trim()) {
            self.add_value(name, part);
        }
        self.add_embedded(name, text);
    }

    fn add_embedded(&mut self, name: &str, text: &str) {
        for value in shape::find_embedded_secrets(text) {
            self.add_value(name, &value);
        }
    }

    /// A value keeps the first name that it was found under.
    fn add_value(&mut self, name: &str, value: &str) {
        let value = value.trim();
        if !value.is_empty() && self.seen_values.insert(value.to_owned()) {
            self.secrets.push(Secret { name: name.to_owned(), value: value.into() });
        }
    }
}
