//! Hash-chained audit records of requests, decisions and results.

mod activity;
mod chain;
mod checkpoint;
mod event;
mod export;
mod extract;
mod handovers;
mod head;
mod log;
mod maintenance;
mod partial_verification;
mod prune;
mod query;
mod record;
mod statement;
mod tags;
mod tenant_ledger;
#[cfg(test)]
mod tests;
mod transaction;
pub(crate) mod verify;

pub(crate) use activity::{Activity, count_activity};
pub(crate) use chain::{Actor, Receipt};
pub(crate) use event::Event;
pub(crate) use export::{ExportPage, Exporter};
pub(crate) use extract::build_extract;
pub(crate) use log::{LogLedger, LogStream};
pub(crate) use partial_verification::{VerificationReport, verify_partial};
pub(crate) use prune::{Archive, prune_archived};
pub(crate) use query::{RecordFilter, RecordPage, VerifiedRecord};
pub(crate) use tenant_ledger::{Committed, TenantLedger};
pub(crate) use transaction::{LedgerEntry, Transaction};

use crate::crypto::RngError;
use crate::store::StoreError;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum LedgerError {
    #[error("the ledger's log stream cannot be written: {0}")]
    Log(std::io::ErrorKind),
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A commit with writes was interrupted, and may have been applied.
    #[error("{0}; the change may have been made")]
    OutcomeUnknown(StoreError),
    #[error(transparent)]
    Rng(#[from] RngError),
    #[error("the cursor was not issued by this query, or GATEWAY_SECRET has changed; start again")]
    InvalidCursor,
    #[error(
        "only a complete export can serve as an archive; make one with `governed-mcp audit export`"
    )]
    NotAnArchive,
}
