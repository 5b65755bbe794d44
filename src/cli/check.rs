//! `check`: validates the files and the environment, without network access.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use secrecy::ExposeSecret;
use tracing::warn;

use super::terminal::{pluralize, print_line};
use super::workspace::Workspace;
use crate::config::{Config, Env};
use crate::features::status;
use crate::runtime::{HostMode, ReadOnlyContext};
use crate::upstream::{GatewaySecrets, is_scrubbable};
use crate::{app, json};

pub(super) fn run_command(workspace: &Workspace) -> Result<()> {
    let context = workspace.start_instance(HostMode::Loopback)?.create_context();
    let catalog = context.catalog();
    let mut errors = app::list_config_errors(&context);
    errors.extend(catalog.list_integrity_errors());

    log_warnings(&context, workspace.env);
    if errors.is_empty() {
        print_summary(&context);
    }
    print_secret_names(&catalog.config, workspace.env);
    if !errors.is_empty() {
        bail!(errors.join("\n"));
    }
    Ok(())
}

fn log_warnings(context: &ReadOnlyContext, env: &Env) {
    let catalog = context.catalog();
    let settings = context.settings();
    for warning in catalog.list_warnings() {
        warn!("{warning}");
    }
    for (name, server) in settings.list_enabled_servers() {
        if let Some(pinned) = catalog.config.lockfile.servers().get(name)
            && pinned.address_digest != Some(server.compute_address_digest())
        {
            warn!("the address of `{name}` changed after it was locked; run `governed-mcp lock`");
        }
    }
    for (name, server) in settings.list_enabled_servers() {
        if server.command.is_some() {
            warn!(
                "`{name}` is a local command, which a function cannot run; a deployment serves the rest"
            );
        }
    }
    for tool in catalog.tools() {
        if let Some(error) = tool.get_schema_error() {
            warn!("{} cannot be called: {error}", tool.name);
        }
    }
    for principal in &settings.principals {
        if !context.snapshot.keys.can_sign_in(&principal.id) {
            warn!("{} has no key, so it cannot sign in", principal.id);
        }
    }
    if !context.is_demo() && !env.contains("GATEWAY_SECRET") {
        warn!(
            "GATEWAY_SECRET is not set; the CLI stores one in its data directory, but a function needs the variable"
        );
    }
    if status::is_store_required(settings) && context.store_name() == "sqlite" {
        warn!(
            "limits, approvals, reviews and prices need a store; the CLI has SQLite, but a function needs DATABASE_URL"
        );
    }
}

fn print_summary(context: &ReadOnlyContext) {
    let catalog = context.catalog();
    let servers = pluralize(context.settings().list_enabled_servers().count(), "server");
    let tools = pluralize(catalog.tools().len(), "tool");
    let principals = pluralize(context.settings().principals.len(), "principal");
    let mode = if context.is_demo() { ", demo mode" } else { "" };
    let identity = json::to_raw(&context.snapshot.identity.build_document());
    print_line(format_args!("ok: {servers}, {tools}, {principals}{mode}"));
    print_line(format_args!("store {}", context.store_name()));
    print_line(format_args!("identity {identity}"));
    print_line(format_args!("config digest {}", catalog.config.get_digest()));
}

/// Prints which values are scrubbed from the servers' responses, and which cannot be.
fn print_secret_names(config: &Arc<Config>, env: &'static Env) {
    let secrets = GatewaySecrets::new(Arc::clone(config), env, HostMode::Loopback.is_local());
    let mut scrubbed = BTreeSet::new();
    let mut unscrubbable = BTreeSet::new();
    for secret in secrets.list_secrets() {
        if is_scrubbable(secret.value.expose_secret()) {
            scrubbed.insert(secret.name.clone());
        } else {
            unscrubbable.insert(&secret.name);
        }
    }
    for (name, server) in config.settings.list_enabled_servers() {
        scrubbed.extend(server.list_vault_names().map(|vault_name| format!("vault:{vault_name}")));
        if server.oauth.is_some() {
            scrubbed.insert(format!("oauth:{name}"));
        }
    }
    if !scrubbed.is_empty() {
        print_line(format_args!("secrets {}", Vec::from_iter(scrubbed).join(", ")));
    }
    for name in unscrubbable {
        print_line(format_args!("not scrubbed: {name}, whose value is too short or too common"));
    }
}
