//! The stored state that can stop or change a call: suspensions, minted keys, grants and vault entries.
//!
//! Every change to any of them increments the version of one row, and every commit reports that
//! version. An instance therefore caches them all, and the record that a call writes before it is sent
//! tells it, with no further round trip, whether the cache was current.

mod activation;
mod service;
mod state;

pub(crate) use activation::DemoSeed;
pub(crate) use service::{AuthorizationService, MAX_STATE_AGE, check_active, check_not_revoked};
pub(crate) use state::{AuthorizationState, AuthorizationStateRow, TenantState};
