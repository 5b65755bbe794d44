//! Durable state: versioned rows and ledger segments, in SQLite or Postgres. The backends share the
//! SQL of every operation except `commit`.

mod commit;
mod counters;
mod error;
mod page;
mod postgres;
mod prune;
mod rows;
mod schema;
mod segments;
mod sqlite;

use std::ops::Deref;
use std::path::PathBuf;

pub(crate) use commit::{Commit, NewSegment, Write};
pub(crate) use counters::Counter;
pub(crate) use error::StoreError;
pub(crate) use page::{Page, PageAction};
pub(crate) use postgres::{Postgres, PostgresUrlError};
pub(crate) use rows::{Row, Stored, Version};
pub(crate) use segments::{Segment, SegmentKey, Tag};

use self::sqlite::Sqlite;
use crate::time::Clock;

/// A database backend. It connects on first use.
#[derive(Debug)]
pub(crate) enum Store {
    Sqlite(Box<Sqlite>),
    Postgres(Box<Postgres>),
}

/// Read access to one organisation's data. It cannot be converted to a [`Tenant`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReadOnlyStore {
    store: &'static Store,
    pub(crate) org: &'static str,
}

/// Read and write access to one organisation's data.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tenant(ReadOnlyStore);

#[derive(Debug)]
enum Param {
    Text(String),
    Number(i64),
}

/// The four columns that every query returns.
type Columns = (String, i64, i64, String);

impl Store {
    pub(crate) fn new_sqlite(path: PathBuf, clock: Clock) -> Self {
        Self::Sqlite(Box::new(Sqlite::new(path, clock)))
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => "sqlite",
            Self::Postgres(_) => "postgres",
        }
    }

    pub(crate) fn get_tenant(&'static self, org: &'static str) -> Tenant {
        Tenant(ReadOnlyStore { store: self, org })
    }
}

impl ReadOnlyStore {
    /// Runs one `SELECT`, with the organisation as `$1`.
    async fn query(
        self,
        sql: &'static str,
        params: impl IntoIterator<Item = Param>,
    ) -> Result<Vec<Columns>, StoreError> {
        let params = self.prepend_org(params);
        match self.store {
            Store::Sqlite(sqlite) => sqlite.query(sql, params).await,
            Store::Postgres(postgres) => Box::pin(postgres.query(sql, &params)).await,
        }
    }

    fn prepend_org(self, params: impl IntoIterator<Item = Param>) -> Vec<Param> {
        [self.org.into()].into_iter().chain(params).collect()
    }
}

impl Tenant {
    pub(crate) fn as_read_only(self) -> ReadOnlyStore {
        self.0
    }

    /// The number of concurrent commits above which the backend gains no throughput.
    pub(crate) fn get_commit_concurrency(self) -> usize {
        match self.store {
            Store::Sqlite(_) => 1,
            Store::Postgres(_) => 2,
        }
    }

    /// Applies `commit` atomically in one round trip. Returns the version of its watched row.
    pub(crate) async fn commit(self, mut commit: Commit) -> Result<Version, StoreError> {
        commit.sort_writes();
        match self.store {
            Store::Sqlite(sqlite) => sqlite.commit(self.org, commit).await,
            Store::Postgres(postgres) => Box::pin(postgres.commit(self.org, &commit)).await,
        }
    }

    /// Runs one idempotent `UPDATE` or `DELETE`, with the organisation as `$1`.
    async fn execute(
        self,
        sql: &'static str,
        params: impl IntoIterator<Item = Param>,
    ) -> Result<(), StoreError> {
        let params = self.prepend_org(params);
        match self.store {
            Store::Sqlite(sqlite) => sqlite.execute(sql, params).await,
            Store::Postgres(postgres) => Box::pin(postgres.query(sql, &params)).await.map(drop),
        }
    }
}

impl Deref for Tenant {
    type Target = ReadOnlyStore;

    fn deref(&self) -> &ReadOnlyStore {
        &self.0
    }
}

impl From<&str> for Param {
    fn from(text: &str) -> Self {
        Self::Text(replace_nul(text))
    }
}

impl From<i64> for Param {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

/// Postgres cannot store NUL in a `text` column.
fn replace_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
