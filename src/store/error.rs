/// No message contains a connection URL or a stored value.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error(
        "this needs a store, and the gateway runs log-only; set DATABASE_URL, and unset GATEWAY_STORE"
    )]
    NotConfigured,
    /// The precondition of the write at this index failed. Nothing was changed.
    #[error("write conflict: a concurrent request changed the same row; try again")]
    Conflict(usize),
    #[error("another instance has already written this ledger segment")]
    SegmentConflict,
    /// Holds the cause and the environment variable to check.
    #[error("the store cannot be reached: {0}; check {1}")]
    Unreachable(String, &'static str),
    /// A commit that fails with this error may have been applied.
    #[error("the store operation was interrupted: {0}")]
    Interrupted(String),
    #[error("the store's disk is full; free some space, and the gateway recovers automatically")]
    DiskFull,
    #[error("the store failed: {0}")]
    Failed(String),
    #[error("the store contains a corrupt `{0}` row")]
    Corrupt(&'static str),
    #[error("the database needs release {0} of the gateway or a later one; upgrade")]
    SchemaTooNew(String),
    #[error(
        "the database must be migrated, which a preview never does; deploy to production first, or give previews their own DATABASE_URL"
    )]
    PreviewMigration,
}
