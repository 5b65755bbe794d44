//! Verifies an export, an extract or a log, line by line. Memory grows with the number of chains,
//! never with the number of records.

mod baseline;
mod error;
mod export;
mod log;

use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use baseline::VerificationBaseline;
pub(crate) use error::LedgerVerifyError;

use self::export::ExportVerifier;
use self::log::LogVerifier;
use super::Receipt;
use super::chain::GENESIS_HASH;
use super::export::Header;
use super::extract::Extract;
use super::record::Record;
use super::statement::Statement;
use crate::crypto::{Keyring, PublicKey, TrustedKeys};

/// What the auditor trusts.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TrustAnchor<'a> {
    PublicKey(PublicKey),
    /// Needed for a log, which has only HMACs.
    Secret(&'a Keyring),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum FileKind {
    #[default]
    Export,
    Extract,
    Log,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
pub(crate) struct Summary {
    #[serde(skip)]
    pub(crate) kind: FileKind,
    pub(crate) records: u64,
    /// The number of pruned records, which are not verified.
    pub(crate) archived: u64,
    /// The number of records that have an unknown key and no covering checkpoint among those read.
    #[serde(skip_serializing_if = "is_zero")]
    unconfirmed: u64,
    pub(crate) chains: u64,
    pub(crate) checkpoints: i64,
}

#[derive(Debug)]
pub(crate) struct Verifier<'a> {
    anchor: TrustAnchor<'a>,
    baseline: VerificationBaseline,
    pub(crate) summary: Summary,
    pub(super) lacks_first_checkpoints: bool,
    state: State<'a>,
}

/// The first line determines the kind of file.
#[derive(Debug)]
enum State<'a> {
    Start,
    Export(Box<ExportVerifier>),
    Log(LogVerifier<'a>),
    End,
}

impl TrustAnchor<'_> {
    fn list_public_keys(self) -> Vec<PublicKey> {
        match self {
            Self::PublicKey(key) => vec![key],
            Self::Secret(keyring) => keyring.signing_keys().map(|key| key.public).collect(),
        }
    }
}

impl<'a> Verifier<'a> {
    pub(crate) fn new(anchor: TrustAnchor<'a>, baseline: VerificationBaseline) -> Self {
        Self {
            anchor,
            baseline,
            summary: Summary::default(),
            lacks_first_checkpoints: false,
            state: State::Start,
        }
    }

    pub(crate) fn verify_line(&mut self, line: &str) -> Result<(), LedgerVerifyError> {
        let line = line.trim();
        let Self { anchor, baseline, summary, lacks_first_checkpoints, state } = self;
        match (&mut *state, *anchor) {
            _ if line.is_empty() => {}
            (State::Start, _) if Header::is_type_of(line) => {
                summary.kind = FileKind::Export;
                let verifier = ExportVerifier::from_header(
                    line,
                    &anchor.list_public_keys(),
                    *lacks_first_checkpoints,
                )?;
                *state = State::Export(Box::new(verifier));
            }
            (State::Start, _) if Extract::is_type_of(line) => {
                *summary = verify_extract(line, &anchor.list_public_keys(), baseline)?;
                *state = State::End;
            }
            (State::Start, TrustAnchor::PublicKey(_)) => return Err(LedgerVerifyError::NoHeader),
            (State::Start, TrustAnchor::Secret(keyring)) => {
                summary.kind = FileKind::Log;
                let mut verifier = LogVerifier::new(keyring);
                verifier.verify_line(line, baseline, summary)?;
                *state = State::Log(verifier);
            }
            (State::Export(verifier), _) => {
                if verifier.verify_line(line, baseline, summary)?.is_break() {
                    *state = State::End;
                }
            }
            (State::Log(verifier), _) => verifier.verify_line(line, baseline, summary)?,
            (State::End, _) => return Err(LedgerVerifyError::TrailingData),
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Summary, LedgerVerifyError> {
        match self.state {
            State::Export(_) => Err(LedgerVerifyError::NoTrailer),
            State::Start | State::Log(_) if self.summary.records == 0 => {
                Err(LedgerVerifyError::NoRecords)
            }
            _ => self.baseline.finish().map(|()| self.summary),
        }
    }
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes the field")]
fn is_zero(count: &u64) -> bool {
    *count == 0
}

fn verify_extract(
    line: &str,
    trusted_keys: &[PublicKey],
    baseline: &mut VerificationBaseline,
) -> Result<Summary, LedgerVerifyError> {
    let (extract, signer) =
        Extract::parse_signed(line).ok_or(LedgerVerifyError::InvalidSignature("extract"))?;
    if !TrustedKeys::new(trusted_keys, &extract.handovers).is_current(&signer) {
        return Err(LedgerVerifyError::UntrustedSigner("extract", signer));
    }
    let mut summary = Summary { kind: FileKind::Extract, ..Summary::default() };
    for record in extract.records.iter().filter_map(|line| Record::parse(line.get())) {
        baseline.check_record(record.to_receipt())?;
        summary.records += 1;
    }
    Ok(summary)
}

/// Requires that `record` directly follows `last`, or is the first of its chain if `last` is `None`.
fn check_link(last: Option<Receipt>, record: &Record<'_>) -> Result<(), LedgerVerifyError> {
    let (seq, hash) = last.map_or((0, GENESIS_HASH), |last| (last.seq, last.hash));
    let Record { chain, seq: found, .. } = *record;
    if found != seq + 1 {
        return Err(LedgerVerifyError::OutOfSequence { chain, expected: seq + 1, found });
    }
    if record.prev != hash {
        return Err(LedgerVerifyError::BrokenLink { chain, before: seq, after: found });
    }
    Ok(())
}
