//! Limits the number of concurrent calls, in total and for each principal.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use parking_lot::Mutex;

use crate::api::Overload;
use crate::auth::Principal;

const MAX_CALLS: usize = 4_400;
/// A principal may have this many calls for each one that remains available to other principals.
const SHARE_RATIO: usize = 10;
/// The share of the only active principal, even if that is all that the descriptor limit allows.
const MIN_SHARE: usize = 500;
/// Calls allowed above `max_calls`, one for each principal that has none. They use spare connections.
const RESERVED_CALLS: usize = 4;

#[derive(Debug)]
pub(super) struct CallLimiter {
    pub(super) max_calls: usize,
    hasher: RandomState,
    counts: Mutex<CallCounts>,
}

/// Counts `call_count` calls as in flight until it is dropped.
#[derive(Debug)]
pub(super) struct CallPermit {
    limiter: &'static CallLimiter,
    principal_hash: u64,
    call_count: usize,
}

#[derive(Debug, Default)]
struct CallCounts {
    total: usize,
    by_principal_hash: HashMap<u64, usize>,
}

impl CallLimiter {
    /// Raises the process's descriptor limit. A call uses two descriptors, its client's and its
    /// upstream's, and `reserved_descriptors` are excluded for other uses.
    pub(super) fn new(reserved_descriptors: usize) -> Self {
        let descriptor_limit = raise_descriptor_limit(2 * MAX_CALLS + reserved_descriptors);
        let call_descriptors = descriptor_limit.saturating_sub(reserved_descriptors);
        let max_calls = (call_descriptors / 2).clamp(1, MAX_CALLS);
        Self { max_calls, hasher: RandomState::default(), counts: Mutex::default() }
    }

    pub(super) fn count_calls(&self) -> usize {
        self.counts.lock().total
    }

    /// `call_count` is the size of a batch, or 1. An idle server accepts any `call_count`.
    pub(super) fn try_acquire(
        &'static self,
        principal: &Principal,
        call_count: usize,
    ) -> Result<CallPermit, Overload> {
        let principal_hash = self.hasher.hash_one((&principal.org_id, &principal.id));
        let CallCounts { total, by_principal_hash } = &mut *self.counts.lock();
        let is_first_call = call_count == 1 && !by_principal_hash.contains_key(&principal_hash);
        let total_limit = self.max_calls + if is_first_call { RESERVED_CALLS } else { 0 };
        if *total > 0 && *total + call_count > total_limit {
            return Err(Overload::TotalCalls(self.max_calls));
        }
        let principal_calls = by_principal_hash.entry(principal_hash).or_default();
        let share = self.compute_share(*total - *principal_calls);
        if *principal_calls > 0 && *principal_calls + call_count > share {
            return Err(Overload::PrincipalCalls(share));
        }
        *principal_calls += call_count;
        *total += call_count;
        Ok(CallPermit { limiter: self, principal_hash, call_count })
    }

    /// Returns one principal's limit while the other principals have `other_calls` in flight.
    fn compute_share(&self, other_calls: usize) -> usize {
        let available_calls = self.max_calls.saturating_sub(other_calls);
        let proportional_share = available_calls * SHARE_RATIO / (SHARE_RATIO + 1);
        proportional_share.max(MIN_SHARE.saturating_sub(other_calls))
    }
}

impl Drop for CallPermit {
    fn drop(&mut self) {
        let mut counts = self.limiter.counts.lock();
        counts.total -= self.call_count;
        if let Entry::Occupied(mut entry) = counts.by_principal_hash.entry(self.principal_hash) {
            *entry.get_mut() -= self.call_count;
            if *entry.get() == 0 {
                entry.remove();
            }
        }
    }
}

/// Raises the soft limit to `requested`, or to the hard limit if that is lower. Returns the new limit.
#[cfg(unix)]
fn raise_descriptor_limit(requested: usize) -> usize {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let limit = getrlimit(Resource::Nofile);
    let soft_limit = limit.current.unwrap_or(u64::MAX);
    let hard_limit = limit.maximum.unwrap_or(u64::MAX);
    let raised_limit = hard_limit.min(requested as u64).max(soft_limit);
    let result = setrlimit(Resource::Nofile, Rlimit { current: Some(raised_limit), ..limit });
    let new_limit = if result.is_ok() { raised_limit } else { soft_limit };
    new_limit.try_into().unwrap_or(requested)
}

#[cfg(not(unix))]
fn raise_descriptor_limit(requested: usize) -> usize {
    requested
}
