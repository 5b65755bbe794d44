//! Suspensions, with which an admin stops a principal, subject, server or tool on every instance.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::auth::Caller;
use crate::catalog::Tool;
use crate::error::{DenialReason, DomainError, ErrorCode};
use crate::time::Time;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Suspension {
    pub(crate) id: String,
    #[serde(flatten)]
    pub(crate) target: SuspensionTarget,
    pub(crate) reason: Option<String>,
    pub(crate) created_at: Time,
    pub(crate) created_by: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum SuspensionTarget {
    Principal(String),
    Subject(String),
    Server(String),
    /// The tool's stable name, so that a new alias or prefix does not remove the suspension.
    Tool(String),
}

#[derive(Debug, thiserror::Error)]
#[error("an admin has suspended {0}")]
pub(crate) struct Suspended(SuspensionTarget);

impl DomainError for Suspended {
    fn code(&self) -> ErrorCode {
        ErrorCode::forbidden(DenialReason::Suspended)
    }
}

/// Fails if `applies` is true for the target of any of `suspensions`.
pub(crate) fn check_suspensions(
    suspensions: &[Suspension],
    applies: impl Fn(&SuspensionTarget) -> bool,
) -> Result<(), Suspended> {
    match suspensions.iter().find(|suspension| applies(&suspension.target)) {
        Some(suspension) => Err(Suspended(suspension.target.clone())),
        None => Ok(()),
    }
}

impl SuspensionTarget {
    pub(crate) fn matches_caller(&self, caller: &Caller) -> bool {
        caller
            .list_principal_ids()
            .any(|id| self.matches_identity(id, caller.principal.subject.as_deref()))
    }

    pub(crate) fn matches_identity(&self, principal: &str, subject: Option<&str>) -> bool {
        match self {
            // A human is the principal of their own key and session, and the subject of their clients.
            Self::Principal(id) | Self::Subject(id) => id == principal || subject == Some(id),
            Self::Server(_) | Self::Tool(_) => false,
        }
    }

    pub(crate) fn matches_tool(&self, tool: &Tool) -> bool {
        match self {
            Self::Server(server) => server == tool.server(),
            // The suffix test avoids allocating the stable name for most tools.
            Self::Tool(name) => {
                name.ends_with(tool.original_name()) && *name == tool.format_stable_name()
            }
            Self::Principal(_) | Self::Subject(_) => false,
        }
    }
}

impl std::fmt::Display for SuspensionTarget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Principal(id) => write!(f, "the principal `{id}`"),
            Self::Subject(id) => write!(f, "the subject `{id}`"),
            Self::Server(name) => write!(f, "the server `{name}`"),
            Self::Tool(name) => write!(f, "the tool `{name}`"),
        }
    }
}
