//! The token cost of one tool list.

use serde::{Deserialize, Serialize};

use super::{Access, TokenCost, Tool};

const MAX_TOOL_WARNINGS: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ListMode {
    /// The default list, and the requested packs and tools.
    #[default]
    Pack,
    /// Every allowed tool.
    Full,
}

/// The cost of one list, and its saving compared to listing every allowed tool.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ListTokenCost {
    #[serde(flatten)]
    pub(crate) cost: TokenCost,
    pub(crate) tool_count: usize,
    pub(crate) full_allowlist_tokens: usize,
    pub(crate) saved_tokens: usize,
    flagged: bool,
    mode: ListMode,
    warnings: Vec<String>,
}

impl ListTokenCost {
    pub(crate) fn new(access: &Access, tools: &[&Tool], mode: ListMode) -> Self {
        let thresholds = access.catalog.config.settings.thresholds;
        let cost = access.compute_list_cost(tools);
        let oversized = tools
            .iter()
            .map(|tool| (tool, TokenCost::from_tool(tool).tokens))
            .filter(|&(_, tokens)| tokens >= thresholds.tool);
        let mut warnings: Vec<_> = oversized
            .take(MAX_TOOL_WARNINGS)
            .map(|(tool, tokens)| {
                format!("{} costs {tokens} tokens; toolTokens is {}", tool.name, thresholds.tool)
            })
            .collect();
        if cost.tokens >= thresholds.list {
            warnings.push(format!(
                "this list costs {} tokens; listTokens is {}",
                cost.tokens, thresholds.list
            ));
        }
        let full_allowlist_tokens = access.get_full_cost().tokens;
        Self {
            cost,
            tool_count: tools.len(),
            full_allowlist_tokens,
            saved_tokens: full_allowlist_tokens.saturating_sub(cost.tokens),
            flagged: !warnings.is_empty(),
            mode,
            warnings,
        }
    }
}
