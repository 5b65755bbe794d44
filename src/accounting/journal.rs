//! Journal entries, each checked to balance.

use serde::Serialize;

use super::EngineError;
use super::number::Money;

#[derive(Debug, Serialize)]
pub(super) struct JournalEntry {
    /// The schedule's period, or 0 for commencement.
    period: u32,
    memo: &'static str,
    lines: Vec<JournalLine>,
}

#[derive(Debug, Serialize)]
struct JournalLine {
    account: &'static str,
    debit: Money,
    credit: Money,
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Journal(Vec<JournalEntry>);

impl Journal {
    /// Appends an entry. In `amounts`, a debit is positive and a credit negative. Zeros are
    /// omitted.
    ///
    /// # Errors
    ///
    /// If `amounts` do not sum to zero.
    pub(super) fn post_entry(
        &mut self,
        period: u32,
        memo: &'static str,
        amounts: &[(&'static str, Money)],
    ) -> Result<(), EngineError> {
        if amounts.iter().map(|&(_, amount)| amount).sum::<Money>() != Money::ZERO {
            return Err(EngineError::Unsupported(
                "these facts give a journal entry that does not balance",
            ));
        }
        let to_line = |&(account, amount): &(_, Money)| JournalLine {
            account,
            debit: amount.max(Money::ZERO),
            credit: (-amount).max(Money::ZERO),
        };
        let mut lines: Vec<_> =
            amounts.iter().filter(|(_, amount)| *amount != Money::ZERO).map(to_line).collect();
        lines.sort_by_key(|line| line.debit == Money::ZERO);
        if !lines.is_empty() {
            self.0.push(JournalEntry { period, memo, lines });
        }
        Ok(())
    }
}
