//! The state of a running gateway, in two parts.
//!
//! [`Runtime`] lives as long as the process. A [`Snapshot`] is one version of the config with every
//! cache derived from it, and can be replaced. A request holds both through one [`RequestContext`].

mod authentication;
mod authorization;
mod context;
mod denials;
mod idempotency;
mod identity;
mod instance;
mod process;
mod retry;
mod servers;
mod setup;
mod snapshot;
mod storage;
mod transaction;

pub(crate) use authentication::{
    IdentityProvider, SignInError, authenticate, check_oauth_enabled, resolve_consent,
};
pub(crate) use authorization::{
    AuthorizationService, AuthorizationState, AuthorizationStateRow, DemoSeed, MAX_STATE_AGE,
    TenantState, check_active, check_not_revoked,
};
pub(crate) use context::{PublicUrlUnknown, ReadOnlyContext, RequestContext};
pub(crate) use denials::record_denied_request;
pub(crate) use idempotency::{Idempotency, IdempotentResponse};
pub(crate) use instance::Instance;
pub(crate) use process::{Registry, Runtime};
pub(crate) use retry::{Poller, RetryError, RetryableError, retry_on_conflict};
pub(crate) use servers::{ServerError, get_server, get_server_with_values, load_vault_values};
pub(crate) use setup::{HostMode, SetupError};
pub(crate) use snapshot::{FeatureState, Snapshot};
pub(crate) use transaction::{AccessBasis, PreparedChange, commit_change, commit_with_retry};
