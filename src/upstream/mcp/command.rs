//! The command line, environment and working directory of a local server.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use crate::config::{Env, ServerConfig, VaultValues};
use crate::upstream::exposure::{ExposedFile, ExposureCheck};
use crate::upstream::scrub::Scrubber;
use crate::upstream::secrets::list_server_secrets;
use crate::upstream::{UpstreamConfigError, UpstreamContext};

#[derive(Debug)]
pub(in crate::upstream) struct ChildCommand {
    pub(super) server_name: Arc<str>,
    /// The program, followed by its arguments.
    pub(super) arguments: Vec<SecretString>,
    pub(super) env: Vec<(String, SecretString)>,
    pub(super) working_directory: PathBuf,
    pub(super) max_response_bytes: usize,
    pub(super) idle_timeout: Option<Duration>,
    pub(crate) scrubber: Arc<Scrubber>,
}

impl ChildCommand {
    pub(crate) fn new(
        server_name: &str,
        server: &ServerConfig,
        context: &UpstreamContext,
        vault: &VaultValues,
    ) -> Result<Self, UpstreamConfigError> {
        if !context.is_local {
            return Err(UpstreamConfigError::NotLocal);
        }
        let mut env = Vec::new();
        for (name, template) in &server.env {
            env.push((name.clone(), template.render(context.env, vault)?));
        }
        let cwd = match &server.cwd {
            Some(template) => template.render(context.env, &VaultValues::new())?,
            None => SecretString::default(),
        };
        let working_directory = context.config.directory.join(cwd.expose_secret());
        let arguments = render_arguments(server, context.env, &working_directory)?;
        let secrets = list_server_secrets(server, context.env, vault);
        Ok(Self {
            server_name: server_name.into(),
            arguments,
            env,
            working_directory,
            max_response_bytes: context.client.max_response_bytes,
            idle_timeout: server.idle_timeout_ms.map(Duration::from_millis),
            scrubber: Arc::new(Scrubber::new(Arc::clone(&context.secrets), secrets)),
        })
    }

    /// Fails if an argument or a variable names one of the gateway's files, or an ancestor of one.
    pub(crate) fn check_exposure(&self, context: &UpstreamContext) -> Result<(), ExposedFile> {
        let home_directory = match self.env.iter().find(|(name, _)| name == "HOME") {
            Some((_, path)) => Some(path.expose_secret().into()),
            None => std::env::home_dir(),
        };
        let check = ExposureCheck::new(
            &context.config.source,
            context.env,
            &self.working_directory,
            home_directory,
        );
        let arguments: Vec<_> = self.arguments.iter().map(ExposeSecret::expose_secret).collect();
        check.check_command(&arguments)?;
        self.env
            .iter()
            .try_for_each(|(name, value)| check.check_variable(name, value.expose_secret()))
    }
}

/// Without `args`, a `command` that is not a file's path is split as a shell would split it.
fn render_arguments(
    server: &ServerConfig,
    env: &Env,
    working_directory: &Path,
) -> Result<Vec<SecretString>, UpstreamConfigError> {
    let no_vault = VaultValues::new();
    let command = server
        .command
        .as_ref()
        .ok_or(UpstreamConfigError::InvalidCommand)?
        .render(env, &no_vault)?;
    if server.args.is_empty() && !working_directory.join(command.expose_secret()).is_file() {
        let words =
            shlex::split(command.expose_secret()).ok_or(UpstreamConfigError::InvalidCommand)?;
        return Ok(words.into_iter().map(SecretString::from).collect());
    }
    let mut arguments = vec![command];
    for argument in &server.args {
        arguments.push(argument.render(env, &no_vault)?);
    }
    Ok(arguments)
}
