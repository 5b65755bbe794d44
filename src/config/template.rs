//! Config strings with `${VARIABLE}`, `${secret:VARIABLE}` and `${vault:name}` placeholders.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::Env;
use crate::crypto::Sha256Digest;

/// Text that may contain `${NAME}`, `${NAME:-default}`, `${secret:NAME}` or `${vault:name}`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(crate) struct Template {
    parts: Vec<Part>,
    digest: Sha256Digest,
}

#[derive(Clone)]
enum Part {
    Literal(String),
    Variable { name: String, default: Option<String>, is_marked_secret: bool },
    Vault(String),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "a placeholder is malformed; write it as ${{NAME}}, ${{NAME:-default}}, ${{secret:NAME}} or ${{vault:name}}"
)]
pub(crate) struct PlaceholderError;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum RenderError {
    #[error("{0} is not set; set it in the environment or in .env")]
    Variable(String),
    #[error("the vault's `{0}` can be used only in `headers` and `env`")]
    Vault(String),
}

/// Values from the vault, by name.
pub(crate) type VaultValues = BTreeMap<String, SecretString>;

/// A variable that a template takes from the environment.
#[derive(Debug)]
pub(crate) struct Variable<'a> {
    pub(crate) name: &'a str,
    pub(crate) value: SecretString,
    /// Whether it is written as `${secret:NAME}`.
    pub(crate) is_marked_secret: bool,
}

impl Template {
    /// Substitutes the placeholders. Fails on the first one without a value.
    pub(crate) fn render(
        &self,
        env: &Env,
        vault: &VaultValues,
    ) -> Result<SecretString, RenderError> {
        let mut text = String::new();
        for part in &self.parts {
            match part {
                Part::Literal(literal) => text.push_str(literal),
                Part::Variable { name, default, .. } => {
                    let value = resolve_variable(env, name, default.as_deref())
                        .ok_or_else(|| RenderError::Variable(name.clone()))?;
                    text.push_str(value.expose_secret());
                }
                Part::Vault(name) => {
                    let value = vault.get(name).ok_or_else(|| RenderError::Vault(name.clone()))?;
                    text.push_str(value.expose_secret().trim());
                }
            }
        }
        Ok(text.into())
    }

    /// Yields the variables that are set or have a default.
    pub(crate) fn list_variables(&self, env: &Env) -> impl Iterator<Item = Variable<'_>> {
        self.parts.iter().filter_map(|part| {
            let Part::Variable { name, default, is_marked_secret } = part else { return None };
            let value = resolve_variable(env, name, default.as_deref())?;
            Some(Variable { name, value, is_marked_secret: *is_marked_secret })
        })
    }

    pub(crate) fn list_vault_names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Vault(name) => Some(name.as_str()),
            Part::Literal(_) | Part::Variable { .. } => None,
        })
    }

    pub(crate) fn is_literal(&self) -> bool {
        self.parts.iter().all(|part| matches!(part, Part::Literal(_)))
    }

    /// The digest of the text before substitution.
    pub(crate) fn digest(&self) -> Sha256Digest {
        self.digest
    }
}

fn resolve_variable(env: &Env, name: &str, default: Option<&str>) -> Option<SecretString> {
    env.get_secret(name).or_else(|| default.map(SecretString::from))
}

impl TryFrom<String> for Template {
    type Error = PlaceholderError;

    fn try_from(text: String) -> Result<Self, PlaceholderError> {
        let mut parts = Vec::new();
        let mut rest = text.as_str();
        while let Some((literal, tail)) = rest.split_once("${") {
            let (placeholder, tail) = tail.split_once('}').ok_or(PlaceholderError)?;
            parts
                .extend([Part::Literal(literal.to_owned()), Part::parse_placeholder(placeholder)?]);
            rest = tail;
        }
        parts.push(Part::Literal(rest.to_owned()));
        Ok(Self { parts, digest: Sha256Digest::hash_bytes(&text) })
    }
}

impl Part {
    fn parse_placeholder(text: &str) -> Result<Self, PlaceholderError> {
        if let Some(name) = text.strip_prefix("vault:") {
            return is_identifier(name)
                .then(|| Self::Vault(name.to_owned()))
                .ok_or(PlaceholderError);
        }
        let is_marked_secret = text.starts_with("secret:");
        // Cursor and VS Code write `${env:NAME}`; Claude Code writes `${NAME:-default}`.
        let text = text.strip_prefix("secret:").unwrap_or(text.trim_prefix("env:"));
        let (name, default) =
            text.split_once(":-").map_or((text, None), |(name, default)| (name, Some(default)));
        if !Env::is_variable_name(name) {
            return Err(PlaceholderError);
        }
        Ok(Self::Variable {
            name: name.to_owned(),
            default: default.map(str::to_owned),
            is_marked_secret,
        })
    }
}

/// Omits the text, since a literal part may be a secret.
impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Template(..)")
    }
}

/// Whether `text` can name a vault entry or a minted identity, which appear in URLs.
pub(crate) fn is_identifier(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.');
    text.len() <= 128
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(is_allowed)
}
