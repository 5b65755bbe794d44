//! Versioned JSON rows.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Columns, ReadOnlyStore, StoreError, Tenant};

const MAX_ROWS_PER_STATEMENT: i64 = 1_000;

const READ: &str = "
    SELECT id, version, amount, value FROM gmcp.items
    WHERE org = $1 AND kind = $2 AND id = $3 AND (expires IS NULL OR expires > gmcp.clock())";
const LIST: &str = "
    SELECT id, version, amount, value FROM gmcp.items
    WHERE org = $1 AND kind = $2 AND id > $3 AND (expires IS NULL OR expires > gmcp.clock())
    ORDER BY id LIMIT $4";
// The outer test of `expires` excludes a row that was rewritten concurrently.
const DELETE_EXPIRED: &str = "
    DELETE FROM gmcp.items WHERE org = $1 AND expires <= gmcp.clock() AND (kind, id) IN (
        SELECT kind, id FROM gmcp.items WHERE org = $1 AND expires <= gmcp.clock() LIMIT $2)";

/// A value that is stored as a JSON row. Its shape is part of the database's format.
pub(crate) trait Stored: Serialize + DeserializeOwned {
    const KIND: &'static str;
    /// The number of rows that pagination reads per query.
    const BATCH_SIZE: i64 = 200;
}

/// Increases with every write to a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Version(pub(super) i64);

impl Version {
    pub(crate) const ABSENT: Self = Self(0);

    pub(crate) fn from_row<T>(row: Option<&Row<T>>) -> Self {
        row.map_or(Self::ABSENT, |row| row.version)
    }
}

#[derive(Debug)]
pub(crate) struct Row<T> {
    pub(crate) id: String,
    pub(crate) version: Version,
    /// The sum of the deltas of every `Write::add`.
    pub(crate) amount: i64,
    pub(crate) value: T,
}

impl<T: Default> Row<T> {
    /// Returns the version and the value for a read-modify-write, with defaults for a missing `row`.
    pub(crate) fn into_parts_or_default(row: Option<Self>) -> (Version, T) {
        (Version::from_row(row.as_ref()), row.map_or_default(|row| row.value))
    }
}

impl ReadOnlyStore {
    pub(crate) async fn read<T: Stored>(self, id: &str) -> Result<Option<Row<T>>, StoreError> {
        self.query(READ, [T::KIND.into(), id.into()]).await?.pop().map(parse_row).transpose()
    }

    /// Lists the rows whose ids follow `after_id`, in id order.
    pub(crate) async fn list<T: Stored>(
        self,
        after_id: &str,
        limit: i64,
    ) -> Result<Vec<Row<T>>, StoreError> {
        let rows = self.query(LIST, [T::KIND.into(), after_id.into(), limit.into()]).await?;
        rows.into_iter().map(parse_row).collect()
    }

    pub(crate) async fn list_all<T: Stored>(self) -> Result<Vec<Row<T>>, StoreError> {
        let mut rows: Vec<Row<T>> = Vec::new();
        loop {
            let last_id = rows.last().map_or("", |row| &row.id);
            let batch = self.list(last_id, MAX_ROWS_PER_STATEMENT).await?;
            let is_last_batch = i64::try_from(batch.len()) != Ok(MAX_ROWS_PER_STATEMENT);
            rows.extend(batch);
            if is_last_batch {
                return Ok(rows);
            }
        }
    }
}

impl Tenant {
    /// Deletes one batch of expired rows. This only frees space, since reads exclude them.
    pub(crate) async fn delete_expired_rows(self) -> Result<(), StoreError> {
        self.execute(DELETE_EXPIRED, [MAX_ROWS_PER_STATEMENT.into()]).await
    }
}

fn parse_row<T: Stored>(columns: Columns) -> Result<Row<T>, StoreError> {
    let (id, version, amount, value) = columns;
    let value = serde_json::from_str(&value).map_err(|_| StoreError::Corrupt(T::KIND))?;
    Ok(Row { id, version: Version(version), amount, value })
}
