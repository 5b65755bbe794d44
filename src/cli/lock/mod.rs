//! `lock`: pins each server's definitions. A server that fails, or whose changes were not accepted,
//! keeps its previous pins. A lockfile with which the gateway could not start is never written.

mod embed;
mod fetch;
mod lint;
mod review;

use std::sync::Arc;

use anyhow::{Result, bail};

use self::fetch::{DefinitionFetcher, FetchedServer};
use super::files::replace_file;
use super::terminal::print_line;
use super::workspace::{Workspace, build_catalog};
use crate::catalog::Catalog;
use crate::config::{
    Config, ConfigError, Lockfile, LockfileBuilder, LockfileError, Origin, Settings, Source,
};
use crate::policy::RuleSet;
use crate::text::did_you_mean;
use crate::upstream::{ChangeKind, Drift, Embedder};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The servers to ask [default: all]
    #[arg(value_name = "SERVER")]
    servers: Vec<String>,
    /// Write nothing, and fail if any server differs from the lockfile
    #[arg(long, conflicts_with = "accept")]
    check: bool,
    /// Accept new and changed tools of servers that are already locked
    #[arg(long)]
    accept: bool,
}

pub(super) async fn run_command(args: &Args, workspace: &Workspace) -> Result<()> {
    let source = &workspace.source;
    if source.origin == Origin::Embedded {
        bail!("there is no gateway.json here; run `governed-mcp init`, or name one with --config");
    }
    let config = Arc::new(Config::load(source)?);
    if config.settings.list_enabled_servers().next().is_none() {
        let path = source.get_config_path().display();
        print_line(format_args!("{path} has no enabled server in `mcpServers`."));
    }
    let server_names = select_servers(&config.settings, &args.servers)?;
    let upstream_context = workspace.create_upstream_context(Arc::clone(&config));

    let mut errors = Vec::new();
    let fetcher = DefinitionFetcher::new(workspace, &upstream_context);
    let fetched_servers = fetcher.fetch_servers(&server_names, &mut errors).await;
    let accepted_servers = review_servers(args, &config, fetched_servers, &mut errors)?;
    if args.check && args.servers.is_empty() {
        errors.extend(list_removed_server_errors(&config));
    }

    let lockfile_text = render_lockfile(&config, &accepted_servers)?;
    let catalog = match load_validated_catalog(source, lockfile_text.clone()) {
        Ok(catalog) => catalog,
        Err(error) => {
            errors.push(describe_startup_error(&error));
            bail!(errors.join("\n"));
        }
    };
    if !args.check {
        replace_file(&source.get_lockfile_path(), lockfile_text.as_bytes())?;
    }
    if errors.is_empty() {
        for warning in catalog.list_warnings() {
            tracing::warn!("{warning}");
        }
    }
    if let Some(embedder) = Embedder::new(&upstream_context) {
        let result = if args.check {
            embed::check_embeddings(&catalog)
        } else {
            embed::update_embeddings(&catalog, &embedder, &source.get_embeddings_path()).await
        };
        if let Err(error) = result {
            errors.push(error.to_string());
        }
    }
    if !errors.is_empty() {
        bail!(errors.join("\n"));
    }
    Ok(())
}

/// Returns the enabled servers in `requested_names`, or all of them if it is empty, in config order.
fn select_servers<'a>(settings: &'a Settings, requested_names: &[String]) -> Result<Vec<&'a str>> {
    let mut names: Vec<_> = settings.list_enabled_servers().map(|(name, _)| name).collect();
    for requested in requested_names {
        if !names.contains(&requested.as_str()) {
            let hint = did_you_mean(requested, names);
            bail!("the config has no enabled server `{requested}`{hint}");
        }
    }
    if !requested_names.is_empty() {
        names.retain(|name| requested_names.iter().any(|requested| requested == name));
    }
    Ok(names)
}

/// Prints each server's drift. Returns the accepted servers, and adds to `errors` for the others.
fn review_servers<'a>(
    args: &Args,
    config: &Config,
    servers: Vec<FetchedServer<'a>>,
    errors: &mut Vec<String>,
) -> Result<Vec<FetchedServer<'a>>> {
    // The catalog with every change accepted shows which principals would gain access.
    let proposed_lockfile = Lockfile::parse(render_lockfile(config, &servers)?)?;
    let proposed_catalog = match load_catalog(&config.source, proposed_lockfile) {
        Ok(catalog) => catalog,
        Err(error) => bail!(describe_startup_error(&error)),
    };
    let mut accepted_servers = Vec::new();
    for server in servers {
        let pinned = config.lockfile.servers().get(server.name);
        let drift = server.definitions.list_drift(pinned);
        review::print_review(&server, &drift, &config.lockfile, &proposed_catalog);
        match find_rejection_reason(args, pinned.is_some(), &drift) {
            Some(reason) => errors.push(format!("the server `{}` {reason}", server.name)),
            None => accepted_servers.push(server),
        }
    }
    Ok(accepted_servers)
}

fn find_rejection_reason(
    args: &Args,
    is_pinned: bool,
    drift: &[Drift<'_>],
) -> Option<&'static str> {
    let needs_acceptance =
        is_pinned && drift.iter().any(|change| change.kind != ChangeKind::Removed);
    if args.check && (!is_pinned || !drift.is_empty()) {
        Some("differs from the lockfile; review it with `governed-mcp lock`")
    } else if needs_acceptance && !args.accept {
        Some(
            "has new or changed tools, and keeps its old ones until you run `governed-mcp lock --accept`",
        )
    } else {
        None
    }
}

fn list_removed_server_errors(config: &Config) -> impl Iterator<Item = String> {
    let pinned_names = config.lockfile.servers().keys();
    pinned_names
        .filter(|&name| !config.settings.mcp_servers.contains_key(name))
        .map(|name| format!("the server `{name}` is only in the lockfile; run `governed-mcp lock`"))
}

/// Returns the text of the lockfile of `config`, with the pins of `servers` replaced.
fn render_lockfile(
    config: &Config,
    servers: &[FetchedServer<'_>],
) -> Result<String, LockfileError> {
    let mut builder = LockfileBuilder::new();
    for name in config.settings.mcp_servers.keys() {
        builder.copy_server(name, &config.lockfile)?;
    }
    for FetchedServer { name, definitions } in servers {
        builder.insert(name, definitions.pinned.clone(), definitions.definitions.clone());
    }
    Ok(builder.render())
}

fn load_catalog(source: &Source, lockfile: Lockfile) -> Result<Arc<Catalog>, ConfigError> {
    build_catalog(Config::load(source)?.with_lockfile(lockfile))
}

/// Checks the config against `lockfile_text` as a starting gateway does.
fn load_validated_catalog(
    source: &Source,
    lockfile_text: String,
) -> Result<Arc<Catalog>, ConfigError> {
    let catalog = load_catalog(source, Lockfile::parse(lockfile_text)?)?;
    catalog.check_rules()?;
    RuleSet::new(&catalog)?;
    Ok(catalog)
}

fn describe_startup_error(error: &ConfigError) -> String {
    format!(
        "the lockfile is unchanged, because the gateway could not start with the new one:\n{error}\n\
         correct or remove each of these in the config, then run this command again"
    )
}
