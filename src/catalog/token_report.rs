//! Token costs by tool, pack, server and session. A flag is informational and never hides a tool.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::cost::{BYTES_PER_TOKEN, TokenCost};
use super::{Access, Catalog, ListMode, ListTokenCost, Tool, ToolSet};
use crate::config::Thresholds;

const MAX_WORST_OFFENDERS: usize = 5;

pub(crate) const TOKEN_HEURISTIC: TokenHeuristic =
    TokenHeuristic { bytes_per_token: BYTES_PER_TOKEN };

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TokenHeuristic {
    bytes_per_token: usize,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub(crate) struct ToolTokenCost<'a> {
    pub(crate) name: &'a str,
    server: &'a str,
    pack: &'a str,
    #[serde(flatten)]
    pub(crate) cost: TokenCost,
    pub(crate) oversized: bool,
}

impl<'a> ToolTokenCost<'a> {
    fn new(tool: &'a Tool, thresholds: Thresholds) -> Self {
        let cost = TokenCost::from_tool(tool);
        Self {
            name: &tool.name,
            server: tool.server(),
            pack: tool.pack(),
            cost,
            oversized: cost.tokens >= thresholds.tool,
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GroupTokenCost {
    pub(crate) tool_count: usize,
    #[serde(flatten)]
    pub(crate) cost: TokenCost,
    pub(crate) flagged: bool,
}

impl GroupTokenCost {
    fn new(tools: &[ToolTokenCost<'_>], thresholds: Thresholds) -> Self {
        let cost: TokenCost = tools.iter().map(|tool| tool.cost).sum();
        let flagged = cost.tokens >= thresholds.pack || tools.iter().any(|tool| tool.oversized);
        Self { tool_count: tools.len(), cost, flagged }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct PackTokenCost<'a> {
    pub(crate) id: &'a str,
    #[serde(flatten)]
    pub(crate) total: GroupTokenCost,
    tools: Vec<&'a str>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct ServerTokenCost<'a> {
    pub(crate) server: &'a str,
    #[serde(flatten)]
    pub(crate) total: GroupTokenCost,
    tools: Vec<ToolTokenCost<'a>>,
}

/// The token costs of all tools that are visible to the reader of the report.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CatalogTokenReport<'a> {
    pub(crate) servers: Vec<ServerTokenCost<'a>>,
    pub(crate) packs: Vec<PackTokenCost<'a>>,
    pub(crate) tools: Vec<ToolTokenCost<'a>>,
    ratio_max_min: f64,
    ratio_max_min_tools: f64,
    flagged: Vec<String>,
    /// The most expensive tools, in descending order of cost.
    pub(crate) worst_offenders: Vec<ToolTokenCost<'a>>,
    tool_count: usize,
}

impl<'a> CatalogTokenReport<'a> {
    /// Reports on every tool, for the operator.
    pub(crate) fn from_catalog(catalog: &'a Catalog) -> Self {
        Self::new(catalog, &catalog.build_full_set(), catalog.pack_names())
    }

    pub(crate) fn from_access(access: &'a Access, visible: &ToolSet) -> Self {
        Self::new(&access.catalog, visible, access.get_organisation_config().list_pack_names())
    }

    fn new(
        catalog: &'a Catalog,
        visible: &ToolSet,
        pack_names: impl Iterator<Item = &'a str>,
    ) -> Self {
        let thresholds = catalog.config.settings.thresholds;
        let compute_costs = |set: &ToolSet| -> Vec<_> {
            catalog.iter_tools(set).map(|tool| ToolTokenCost::new(tool, thresholds)).collect()
        };
        let tools = compute_costs(visible);

        let mut by_server = BTreeMap::<_, Vec<_>>::new();
        for &tool in &tools {
            by_server.entry(tool.server).or_default().push(tool);
        }
        let servers: Vec<_> = by_server
            .into_iter()
            .map(|(server, tools)| ServerTokenCost {
                server,
                total: GroupTokenCost::new(&tools, thresholds),
                tools,
            })
            .collect();
        let packs: Vec<_> = pack_names
            .filter_map(|name| Some((name, compute_costs(&(catalog.get_pack(name)?.1 & visible)))))
            .filter(|(_, tools)| !tools.is_empty())
            .map(|(id, tools)| PackTokenCost {
                id,
                total: GroupTokenCost::new(&tools, thresholds),
                tools: tools.iter().map(|tool| tool.name).collect(),
            })
            .collect();

        let flagged_tools =
            tools.iter().filter(|tool| tool.oversized).map(|tool| tool.name.to_owned());
        let flagged_packs =
            packs.iter().filter(|pack| pack.total.flagged).map(|pack| format!("pack:{}", pack.id));
        let mut worst_offenders = tools.clone();
        worst_offenders.sort_by_key(|tool| Reverse(tool.cost.bytes));
        worst_offenders.truncate(MAX_WORST_OFFENDERS);
        Self {
            worst_offenders,
            tool_count: tools.len(),
            ratio_max_min: compute_max_min_ratio(servers.iter().map(|server| server.total.cost)),
            ratio_max_min_tools: compute_max_min_ratio(tools.iter().map(|tool| tool.cost)),
            flagged: flagged_tools.chain(flagged_packs).collect(),
            servers,
            packs,
            tools,
        }
    }

    /// If there are more than `max_tools` tools, retains only the totals and `worst_offenders`, so
    /// that the report fits in a model's context.
    pub(crate) fn truncate_tools(mut self, max_tools: usize) -> Self {
        if self.tool_count > max_tools {
            self.tools.clear();
            self.flagged.truncate(max_tools);
            self.servers.iter_mut().for_each(|server| server.tools.clear());
            self.packs.iter_mut().for_each(|pack| pack.tools.clear());
        }
        self
    }
}

/// Returns the ratio of the highest to the lowest of `costs`, rounded to two decimals.
#[expect(clippy::cast_precision_loss, reason = "token counts are far below 2^52")]
fn compute_max_min_ratio(costs: impl Iterator<Item = TokenCost> + Clone) -> f64 {
    let tokens = costs.map(|cost| cost.tokens);
    let max = tokens.clone().max().unwrap_or(0);
    let min = tokens.min().unwrap_or(1).max(1);
    (max as f64 / min as f64 * 100.0).round() / 100.0
}

/// The token costs of the tools that one session lists.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SessionTokenCost<'a> {
    #[schemars(with = "Vec<String>")]
    tools: Vec<&'a Tool>,
    taxes: Vec<ToolTokenCost<'a>>,
    #[serde(flatten)]
    cost: TokenCost,
    full_allowlist_tokens: usize,
    saved_tokens: usize,
    flagged: bool,
}

impl<'a> SessionTokenCost<'a> {
    pub(crate) fn new(access: &'a Access, listed: &ToolSet) -> Self {
        let thresholds = access.catalog.config.settings.thresholds;
        let tools: Vec<_> = access.catalog.iter_tools(listed).collect();
        let taxes: Vec<_> = tools.iter().map(|tool| ToolTokenCost::new(tool, thresholds)).collect();
        let ListTokenCost { cost, full_allowlist_tokens, saved_tokens, .. } =
            ListTokenCost::new(access, &tools, ListMode::Pack);
        Self {
            flagged: GroupTokenCost::new(&taxes, thresholds).flagged,
            tools,
            taxes,
            cost,
            full_allowlist_tokens,
            saved_tokens,
        }
    }
}
