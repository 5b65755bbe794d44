//! Reads and changes stored claims.

mod attach;
mod lock;
mod read;

pub(super) use attach::attach_to_claim;
pub(super) use lock::{LockRequest, build_envelope, lock_claim};
pub(super) use read::{ClaimFilter, list_claims, read_claim, read_full_claim};
