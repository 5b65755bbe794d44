//! How the call of an approval request ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ledger::Receipt;
use crate::store::Stored;

/// Keyed by the request's id. It is a separate row, since a reviewer may update the request concurrently.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ExecutionResult {
    pub(crate) outcome: ExecutionOutcome,
    pub(crate) receipt: Option<Receipt>,
}

impl Stored for ExecutionResult {
    const KIND: &'static str = "lock.run";
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ExecutionOutcome {
    AwaitingAgent,
    Ran,
    Failed,
    Unknown,
    Expired,
}
