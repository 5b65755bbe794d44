//! Verifies a log drain: the records of log-only instances, interleaved with other output.

use std::borrow::Cow;

use foldhash::HashMap;
use serde_json::value::RawValue;

use super::{LedgerVerifyError, Summary, VerificationBaseline, check_link};
use crate::crypto::{Keyring, Purpose};
use crate::json::{self, Token, Tokens};
use crate::ledger::Receipt;
use crate::ledger::chain::ChainId;
use crate::ledger::record::{RECORD_PREFIX, Record};

#[derive(Debug)]
pub(super) struct LogVerifier<'a> {
    keyring: &'a Keyring,
    last_records: HashMap<ChainId, Receipt>,
}

impl<'a> LogVerifier<'a> {
    pub(super) fn new(keyring: &'a Keyring) -> Self {
        Self { keyring, last_records: HashMap::default() }
    }

    /// A drain may put a prefix before a record, or wrap it as a string in its own JSON.
    pub(super) fn verify_line(
        &mut self,
        line: &str,
        baseline: &mut VerificationBaseline,
        summary: &mut Summary,
    ) -> Result<(), LedgerVerifyError> {
        let texts: Vec<Cow<'_, str>> = if line.contains(RECORD_PREFIX) {
            vec![line.into()]
        } else {
            let strings = Tokens::new(line).filter(|(token, _)| *token == Token::String);
            strings.map(|(_, text)| json::unquote(text)).collect()
        };
        for line in texts.iter().flat_map(|text| text.lines()) {
            let Some(rest) = line.find(RECORD_PREFIX).and_then(|start| line.get(start..)) else {
                continue;
            };
            let value = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>().next();
            let record = value.and_then(|value| Record::parse(value.ok()?.get()));
            let record = record.ok_or(LedgerVerifyError::UnexpectedLine)?;
            baseline.check_record(self.verify_record(&record, summary)?)?;
        }
        Ok(())
    }

    fn verify_record(
        &mut self,
        record: &Record<'_>,
        summary: &mut Summary,
    ) -> Result<Receipt, LedgerVerifyError> {
        let receipt = record.to_receipt();
        match record.verify_mac(self.keyring, Purpose::Log) {
            Some(true) => {}
            Some(false) => return Err(LedgerVerifyError::Forged(receipt)),
            None => return Err(LedgerVerifyError::Unconfirmed(receipt)),
        }
        let last = self.last_records.insert(record.chain, receipt);
        check_link(last, record)?;
        summary.records += 1;
        summary.chains += u64::from(last.is_none());
        Ok(receipt)
    }
}
