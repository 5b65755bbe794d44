//! The operator's input: `gateway.json`, its lockfile and the environment.

mod diagnostic;
mod document;
mod embedded;
mod env;
mod lockfile;
mod model;
mod oauth;
mod pin;
mod rules;
mod schema;
mod secret_names;
mod server;
mod source;
mod spend;
mod template;
mod unique;
mod validate;

use std::path::PathBuf;

use once_cell::sync::OnceCell;

pub(crate) use diagnostic::{Diagnostic, Diagnostics, PathSegment};
pub(crate) use document::{Document, FileError};
pub use embedded::EmbeddedFiles;
pub(crate) use env::Env;
pub(crate) use lockfile::{Lockfile, LockfileBuilder, LockfileError};
pub(crate) use model::{
    CALC, EmbeddingsConfig, IdentityConfig, Kind, OneOrMany, PrincipalConfig, ProjectConfig, Role,
    Settings, Thresholds, UNGATED_GLOBAL,
};
pub(crate) use oauth::{JwtConfig, OAuthConfig, OAuthMode, ServerOAuth, UNRESTRICTED_SCOPE};
pub(crate) use pin::{Pin, PinnedServer, Section};
pub(crate) use rules::{ApprovalsConfig, Fallback, LimitConfig, Mode, RuleConfig};
pub(crate) use schema::{SCHEMA_FILE, generate_schema};
pub(crate) use secret_names::{is_keyed_url, is_secret_key, is_secret_name};
pub(crate) use server::{Binding, KnownFormat, Redaction, ServerConfig};
pub(crate) use source::{Origin, Source, VectorFile};
pub(crate) use spend::{
    Caps, Network, PriceConfig, RailsConfig, Renewal, StripeConfig, X402Config,
};
pub(crate) use template::{RenderError, Template, VaultValues, is_identifier};

use crate::crypto::Sha256Digest;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Invalid(#[from] Diagnostics),
    #[error(transparent)]
    Lockfile(#[from] LockfileError),
}

/// A parsed config with its lockfile.
#[derive(Debug)]
pub(crate) struct Config {
    pub(crate) settings: Settings,
    pub(crate) lockfile: Lockfile,
    /// The base directory of relative paths in the config.
    pub(crate) directory: PathBuf,
    pub(crate) source: Source,
    /// The names of the compiled-in scopes.
    pub(crate) builtin_scopes: Vec<String>,
    pub(crate) embeddings: VectorFile,
    document: Document,
    digest: OnceCell<Sha256Digest>,
}

impl Config {
    pub(crate) fn load(source: &Source) -> Result<Self, ConfigError> {
        Self::from_document(source, source.read_config()?, || source.read_lockfile())
    }

    /// An empty `lockfile` stands for a missing one.
    #[cfg(test)]
    pub(crate) fn from_json(config: &str, lockfile: &str) -> Result<Self, ConfigError> {
        let source = Source::new(None, EmbeddedFiles::for_tests());
        let document = Document::decode(source.get_config_path(), config.into())?;
        Self::from_document(&source, document, || match lockfile {
            "" => Ok(Lockfile::default()),
            text => Ok(Lockfile::parse(text.to_owned())?),
        })
    }

    pub(crate) fn with_lockfile(self, lockfile: Lockfile) -> Self {
        Self { lockfile, digest: OnceCell::new(), ..self }
    }

    /// Creates a diagnostic with the line number of the value at `path`.
    pub(crate) fn create_diagnostic(
        &self,
        path: &[PathSegment<'_>],
        message: impl Into<String>,
    ) -> Diagnostic {
        Diagnostic::from_path(&self.document, path, message.into())
    }

    /// Returns a digest of the settings and the pins. It ignores comments and whitespace.
    pub(crate) fn get_digest(&self) -> &Sha256Digest {
        self.digest.get_or_init(|| {
            // `document` has already been parsed as `Settings`, so its syntax is valid.
            let settings_json: serde_json::Value = self.document.parse().unwrap_or_default();
            Sha256Digest::hash_json(&(
                settings_json,
                &self.settings.scopes,
                self.lockfile.servers(),
            ))
        })
    }

    /// Calls `read_lockfile` after parsing `document`, so that a syntax error is reported first.
    fn from_document(
        source: &Source,
        document: Document,
        read_lockfile: impl FnOnce() -> Result<Lockfile, ConfigError>,
    ) -> Result<Self, ConfigError> {
        let mut settings: Settings = document.parse()?;
        let builtin_scopes = add_builtin_scopes(&mut settings, &document, source.embedded)?;
        let config = Self {
            settings,
            lockfile: read_lockfile()?,
            directory: source.get_config_directory(),
            source: source.clone(),
            builtin_scopes,
            embeddings: source.get_vector_file(),
            document,
            digest: OnceCell::new(),
        };
        validate::validate(&config)?;
        Ok(config)
    }
}

/// Returns the names of the added scopes. Fails if `document` defines a scope with one of them.
fn add_builtin_scopes(
    settings: &mut Settings,
    document: &Document,
    embedded: &EmbeddedFiles,
) -> Result<Vec<String>, Diagnostics> {
    let mut names = Vec::new();
    let mut errors = Diagnostics::default();
    let allowlist: Settings =
        Document::from_embedded("allowlist.json", embedded.allowlist).parse()?;
    for (scope, tools) in allowlist.scopes {
        if settings.scopes.contains_key(&scope) {
            let message = format!(
                "the scope `{scope}` is built in and grants {}; give yours another name",
                tools.join(", ")
            );
            errors.push(Diagnostic::from_path(
                document,
                &[PathSegment::Key("scopes"), PathSegment::Key(&scope)],
                message,
            ));
        }
        names.push(scope.clone());
        settings.scopes.insert(scope, tools);
    }
    errors.into_result().map(|()| names)
}
