use crate::crypto::PublicKey;
use crate::ledger::Receipt;
use crate::ledger::chain::ChainId;

/// The reason that an export, an extract or a log failed verification.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LedgerVerifyError {
    #[error(
        "the file does not begin with an export's header; a log can be checked only with the secret"
    )]
    NoHeader,
    #[error("the file ends without its trailer, so it was truncated")]
    NoTrailer,
    #[error(
        "the file contains no ledger record; each record, and an extract, must be unchanged and on one line"
    )]
    NoRecords,
    #[error("there is data after the signed end")]
    TrailingData,
    #[error("this line is not a record, a checkpoint or a trailer in a valid position")]
    UnexpectedLine,
    #[error("the signature of the {0} is invalid, so it was changed")]
    InvalidSignature(&'static str),
    #[error("the {0} is signed by {1}, which is not the given key and has no hand-over from it")]
    UntrustedSigner(&'static str, PublicKey),
    #[error("this line belongs to another organisation")]
    WrongOrganisation,
    #[error("checkpoint {0} is missing, out of order or changed")]
    BrokenCheckpoints(i64),
    #[error("chain {0} is out of order, or appears twice")]
    ChainOutOfOrder(ChainId),
    #[error(
        "record {expected} of chain {chain} is missing or out of order: found record {found} instead"
    )]
    OutOfSequence { chain: ChainId, expected: i64, found: i64 },
    #[error(
        "record {before} of chain {chain} was changed, or else record {after}, which does not link to it"
    )]
    BrokenLink { chain: ChainId, before: i64, after: i64 },
    #[error("record {} of chain {} was changed or forged: its HMAC is invalid", .0.seq, .0.chain)]
    Forged(Receipt),
    #[error("record {} of chain {} is signed with a secret that is not in GATEWAY_SECRET, and no checkpoint covers it", .0.seq, .0.chain)]
    Unconfirmed(Receipt),
    /// The second field names the source of the expected hash.
    #[error("record {} of chain {} differs from its hash in {}", .0.seq, .0.chain, .1)]
    HashMismatch(Receipt, &'static str),
    #[error("record {} of chain {} is missing, though {} names it", .0.seq, .0.chain, .1)]
    Missing(Receipt, &'static str),
    #[error("record {} of chain {} has been pruned; check it against the archive instead", .0.seq, .0.chain)]
    Archived(Receipt),
    #[error(
        "the trailer's count or digest is not that of the lines before it, so one was changed, added or removed"
    )]
    TrailerMismatch,
}
