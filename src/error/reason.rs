//! The reasons for refusing a request. The names are on the ledger and the wire, and never change.

use schemars::JsonSchema;
use serde::Serialize;
use strum::IntoStaticStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum DenialReason {
    /// The tool does not exist or is not in the allowlist.
    NotAllowed,
    InvalidArguments,
    /// `context_read` was given a tool with side effects.
    NotReadOnly,
    BoundArgument,
    GateClosed,
    /// A `requestState` or a form that has expired or belongs to another request.
    StaleState,
    RuleMatched,
    /// A rule's condition or price could not be evaluated.
    RuleError,
    DefaultBlock,
    Suspended,
    CredentialRevoked,
    RateLimited,
    ApprovalPending,
    ApprovalRejected,
    ApprovalExpired,
    ApprovalUsed,
    AccountNotConnected,
    SpendBlocked,
    MandateInactive,
    MissingRole,
    InsufficientScope,
    /// The caller has the role, but may not decide this lock or claim.
    IneligibleApprover,
    NotDelegated,
    /// The request names another principal or user.
    NotOwner,
    WrongEndpoint,
    SignInFailed,
    CrossSite,
    BadRequest,
    NotFound,
    Conflict,
    TooLarge,
    Overloaded,
    Unavailable,
}
