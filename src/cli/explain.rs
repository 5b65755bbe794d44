//! `explain`: evaluates a call against the config alone. It needs no key, store or upstream.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use serde_json::value::RawValue;

use super::terminal::print_line;
use super::workspace::{Workspace, build_catalog};
use crate::app::PIPELINE;
use crate::auth::Caller;
use crate::config::Config;
use crate::json;
use crate::policy::{CallInput, CallTarget, RuleSet};
use crate::text::did_you_mean;
use crate::time::Clock;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// A principal's id
    principal: String,
    tool: String,
    /// As a JSON object
    #[arg(default_value = "{}", value_name = "ARGS")]
    arguments: String,
    /// At this project's endpoint
    #[arg(long)]
    project: Option<String>,
}

pub(super) fn run_command(args: &Args, workspace: &Workspace) -> Result<()> {
    let catalog = build_catalog(Config::load(&workspace.source)?)?;
    catalog.check_rules()?;
    let rules = RuleSet::new(&catalog)?;
    let settings = &catalog.config.settings;
    let Some(principal) = settings.find_principal(&args.principal) else {
        let ids = settings.principals.iter().map(|principal| principal.id.as_str());
        let hint = did_you_mean(&args.principal, ids);
        bail!("the config has no principal `{}`{hint}", args.principal);
    };
    let caller =
        Arc::new(Caller::new(&catalog, principal)).scope_to_endpoint(args.project.as_deref())?;
    let arguments = parse_arguments(&args.arguments)
        .map_err(|error| anyhow!("ARGS must be a JSON object: {error}"))?;

    let input = CallInput::new(CallTarget::Tool(&args.tool), Some(arguments), None);
    let result = PIPELINE.explain_call(&rules, &caller, input, Clock::SYSTEM);
    json::to_pretty(json::to_raw(&result).get()).lines().for_each(print_line);
    Ok(())
}

fn parse_arguments(text: &str) -> Result<&RawValue> {
    let arguments: &RawValue = serde_json::from_str(text)?;
    json::check_strict(arguments.get())?;
    Ok(arguments)
}
