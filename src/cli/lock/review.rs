//! Prints the changes that `lock` would accept.

use std::sync::Arc;

use similar::{ChangeTag, TextDiff};

use super::fetch::FetchedServer;
use super::lint::lint_definition;
use crate::auth::Caller;
use crate::catalog::{Catalog, Tool};
use crate::cli::terminal::print_line;
use crate::config::{Lockfile, Section};
use crate::json::{self, Object};
use crate::upstream::{ChangeKind, Drift};

const DIFF_CONTEXT_LINES: usize = 2;

/// `drift` is relative to `lockfile`. `proposed_catalog` has every change accepted.
pub(super) fn print_review(
    server: &FetchedServer<'_>,
    drift: &[Drift<'_>],
    lockfile: &Lockfile,
    proposed_catalog: &Arc<Catalog>,
) {
    let name = server.name;
    print_summary(server, drift.is_empty());
    let principals = &proposed_catalog.config.settings.principals;
    let callers: Vec<_> =
        principals.iter().map(|principal| Caller::new(proposed_catalog, principal)).collect();
    let is_pinned = lockfile.servers().contains_key(name);
    for change in drift {
        let key = change.section.format_key(&change.pin.name);
        let Some(definition) = server.definitions.definitions.get(&key) else {
            print_line(format_args!("  - {key}"));
            continue;
        };
        let entry = proposed_catalog.find_entry(name, change.section, &change.pin.name);
        let sign = if change.kind == ChangeKind::Added { '+' } else { '~' };
        let label = match (change.section, entry) {
            (Section::Tools, None) => " (excluded)",
            (Section::Tools, Some(tool)) if tool.is_read_only() => " (read-only)",
            _ => "",
        };
        let allowed_principals = format_allowed_principals(&callers, entry);
        print_line(format_args!("  {sign} {key}{label}, allowed to {allowed_principals}"));

        let definition = json::to_compact(definition.get());
        if let Ok(Some(previous)) = lockfile.read_definition(name, &key) {
            print_diff(&previous, &definition);
        } else if is_pinned
            && let Ok(members) = Object::parse(&definition)
            && let Some(description) = members.get_str("description")
        {
            print_line(format_args!("      {description}"));
        }
        for warning in lint_definition(&definition) {
            print_line(format_args!("    ! {warning}"));
        }
    }
}

fn print_summary(server: &FetchedServer<'_>, is_unchanged: bool) {
    let FetchedServer { name, definitions } = server;
    let protocol = match definitions.pinned.protocol {
        Some(revision) => format!("MCP {revision}"),
        None => "OpenAPI".to_owned(),
    };
    let tool_count = definitions.pinned.tools.len();
    let suffix = if is_unchanged { ", unchanged" } else { "" };
    print_line(format_args!("{name}: {tool_count} tools, {protocol}{suffix}"));
    for warning in &definitions.warnings {
        tracing::warn!("{name}: {warning}");
    }
}

/// `entry` is `None` if the config excludes it.
fn format_allowed_principals(callers: &[Caller], entry: Option<&Tool>) -> String {
    let ids: Vec<_> = callers
        .iter()
        .filter(|caller| entry.is_some_and(|entry| caller.access.is_allowed(entry)))
        .map(|caller| &*caller.principal.id)
        .collect();
    if ids.is_empty() { "nobody".to_owned() } else { ids.join(", ") }
}

fn print_diff(old_json: &str, new_json: &str) {
    let old_text = json::to_pretty(old_json);
    let new_text = json::to_pretty(new_json);
    let diff = TextDiff::from_lines(&old_text, &new_text);
    for operation in diff.grouped_ops(DIFF_CONTEXT_LINES).iter().flatten() {
        for change in diff.iter_changes(operation) {
            let sign = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            print_line(format_args!("      {sign} {}", change.value().trim_end()));
        }
    }
}
