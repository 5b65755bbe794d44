//! `tax`: prints the token cost of each tool, server, pack and principal's list.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::Result;

use super::terminal::{print_line, print_table};
use super::workspace::{Workspace, build_catalog};
use crate::auth::Caller;
use crate::catalog::{Catalog, CatalogTokenReport, ListMode, ListTokenCost, Selection};
use crate::config::{Config, PrincipalConfig};

pub(super) fn run_command(workspace: &Workspace) -> Result<()> {
    let catalog = build_catalog(Config::load(&workspace.source)?)?;
    let CatalogTokenReport { mut tools, packs, servers, worst_offenders, .. } =
        CatalogTokenReport::from_catalog(&catalog);

    tools.sort_by_key(|tool| Reverse(tool.cost.bytes));
    let rows = tools.iter().map(|tool| {
        [
            tool.name.to_owned(),
            tool.cost.bytes.to_string(),
            tool.cost.tokens.to_string(),
            format_flag(tool.oversized, "oversized"),
        ]
    });
    print_table(["TOOL", "BYTES", "TOKENS", ""], rows);

    let server_totals: Vec<_> =
        servers.iter().map(|server| (server.server, &server.total)).collect();
    let pack_totals = packs.iter().map(|pack| (pack.id, &pack.total)).collect();
    for (heading, totals) in [("SERVER", server_totals), ("PACK", pack_totals)] {
        let rows = totals.into_iter().map(|(name, total)| {
            [
                name.to_owned(),
                total.tool_count.to_string(),
                total.cost.tokens.to_string(),
                format_flag(total.flagged, "flagged"),
            ]
        });
        print_line("");
        print_table([heading, "TOOLS", "TOKENS", ""], rows);
    }

    print_line("");
    let principals = &catalog.config.settings.principals;
    let rows = principals.iter().map(|principal| build_principal_row(&catalog, principal));
    print_table(["PRINCIPAL", "LISTED", "TOKENS", "IF ALL WERE LISTED", "SAVED"], rows);

    print_line("");
    let largest_tools: Vec<_> = worst_offenders
        .iter()
        .map(|tool| format!("{} ({})", tool.name, tool.cost.tokens))
        .collect();
    print_line(format_args!("Worst offenders: {}.", largest_tools.join(", ")));
    print_line(
        "Tokens are estimated as a quarter of the bytes of each name, description and input schema.",
    );
    Ok(())
}

fn build_principal_row(catalog: &Arc<Catalog>, principal: &PrincipalConfig) -> [String; 5] {
    let access = Caller::new(catalog, principal).access;
    let listed_tools: Vec<_> =
        catalog.iter_tools(&Selection::default().compute_listed_tools(&access)).collect();
    let list_cost = ListTokenCost::new(&access, &listed_tools, ListMode::Pack);
    [
        principal.id.clone(),
        list_cost.tool_count.to_string(),
        list_cost.cost.tokens.to_string(),
        list_cost.full_allowlist_tokens.to_string(),
        list_cost.saved_tokens.to_string(),
    ]
}

fn format_flag(is_set: bool, label: &str) -> String {
    if is_set { label.to_owned() } else { String::new() }
}
