//! The rows that index approval requests.

use serde::{Deserialize, Serialize};

use super::ApprovalRequest;
use crate::store::{Row, Stored, Version, Write};
use crate::time::Time;

/// The limit for each principal.
pub(crate) const MAX_PENDING_REQUESTS: usize = 100;

/// The latest request for a call. Keyed by a digest of everything that an approval is bound to.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CallApprovalIndex {
    #[serde(rename = "lock")]
    pub(crate) request_id: String,
}

impl Stored for CallApprovalIndex {
    const KIND: &'static str = "lock.call";
}

/// Has the id of an undecided request, and expires with it. The inbox lists these rows.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PendingMarker;

impl Stored for PendingMarker {
    const KIND: &'static str = "lock.open";
}

/// The id and expiry of each pending request of a principal. Keyed by the principal's id.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct PendingApprovalIndex(Vec<(String, Time)>);

impl Stored for PendingApprovalIndex {
    const KIND: &'static str = "lock.docket";
}

/// The principal already has [`MAX_PENDING_REQUESTS`].
#[derive(Debug)]
pub(crate) struct IndexFull {
    pub(crate) earliest_expiry: Time,
}

impl PendingApprovalIndex {
    pub(crate) fn prepare_add(
        row: Option<Row<Self>>,
        request: &ApprovalRequest,
        now: Time,
    ) -> Result<Write, IndexFull> {
        let (version, mut index) = Self::remove_expired(row, now);
        if index.0.len() >= MAX_PENDING_REQUESTS {
            let earliest_expiry = index.0.iter().map(|&(_, expiry)| expiry).min();
            return Err(IndexFull {
                earliest_expiry: earliest_expiry.unwrap_or(request.expires_at),
            });
        }
        index.0.push((request.id.clone(), request.expires_at));
        Ok(Write::replace(&request.principal, version, &index))
    }

    pub(crate) fn prepare_remove(
        row: Option<Row<Self>>,
        request: &ApprovalRequest,
        now: Time,
    ) -> Write {
        let (version, mut index) = Self::remove_expired(row, now);
        index.0.retain(|(id, _)| *id != request.id);
        Write::replace(&request.principal, version, &index)
    }

    fn remove_expired(row: Option<Row<Self>>, now: Time) -> (Version, Self) {
        let (version, mut index) = Row::into_parts_or_default(row);
        index.0.retain(|&(_, expiry)| expiry > now);
        (version, index)
    }
}
