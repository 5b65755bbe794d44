//! The token cost of tool definitions, estimated as one token per four bytes.

use schemars::JsonSchema;
use serde::Serialize;

use super::Tool;

pub(super) const BYTES_PER_TOKEN: usize = 4;

#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub(crate) struct TokenCost {
    pub(crate) bytes: usize,
    pub(crate) tokens: usize,
}

impl TokenCost {
    pub(crate) fn from_tool(tool: &Tool) -> Self {
        Self::from_bytes(tool.get_model_bytes())
    }

    /// Returns the cost of `tools` as one JSON array.
    pub(super) fn from_tools<'a>(tools: impl IntoIterator<Item = &'a Tool>) -> Self {
        // Each tool is followed by `,` or `]`. An empty array is `[]`.
        let item_bytes: usize = tools.into_iter().map(|tool| tool.get_model_bytes() + 1).sum();
        Self::from_bytes((1 + item_bytes).max(2))
    }

    pub(super) fn from_bytes(bytes: usize) -> Self {
        Self { bytes, tokens: bytes.div_ceil(BYTES_PER_TOKEN) }
    }
}

impl std::iter::Sum for TokenCost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |sum, cost| Self {
            bytes: sum.bytes + cost.bytes,
            tokens: sum.tokens + cost.tokens,
        })
    }
}
