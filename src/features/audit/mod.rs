//! Searching, exporting and verifying the ledger.

mod routes;
mod service;
mod tools;

pub(crate) use routes::list_routes;
pub(crate) use service::find_records;
pub(crate) use tools::{AuditVerifyTool, EvidenceExportTool};
