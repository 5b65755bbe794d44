//! One signed page of filtered records. It proves their origin, not their completeness.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::record::Record;
use super::statement::Statement;
use super::{LedgerError, RecordFilter, RecordPage, TenantLedger};
use crate::crypto::KeyRotationProof;
use crate::store::StoreError;
use crate::time::Time;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Extract {
    pub(super) org: String,
    ts: Time,
    filter: RecordFilter,
    pub(super) records: Vec<Box<RawValue>>,
    /// The number of matching records that were omitted because their HMAC could not be verified.
    unconfirmed: usize,
    next_cursor: Option<String>,
    pub(super) handovers: Vec<KeyRotationProof>,
}

impl Statement for Extract {
    const TYPE: &'static str = "extract";
}

pub(crate) async fn build_extract(
    ledger: &TenantLedger,
    filter: RecordFilter,
) -> Result<Box<RawValue>, LedgerError> {
    let RecordPage { mut records, next_cursor } = ledger.find_records(&filter).await?;
    let match_count = records.len();
    records.retain(|line| {
        Record::parse(line.get()).is_some_and(|record| ledger.verify_record(&record) == Some(true))
    });
    let extract = Extract {
        org: ledger.tenant.org.to_owned(),
        ts: ledger.clock.now(),
        filter,
        unconfirmed: match_count - records.len(),
        records,
        next_cursor,
        handovers: ledger.list_handovers().await?,
    };
    RawValue::from_string(extract.sign(ledger.keyring.signing_key()))
        .map_err(|_| StoreError::Corrupt("segment").into())
}
