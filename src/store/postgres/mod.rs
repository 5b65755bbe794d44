//! Postgres. Every request is one unnamed statement, which is safe behind a transaction pooler.

mod pool;
mod url;

use secrecy::SecretString;
use tokio::sync::OnceCell;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row};

pub(crate) use url::PostgresUrlError;

use self::pool::Pool;
use super::{Columns, Commit, Param, StoreError, Version, schema};
use crate::json;
use crate::time::Clock;

const COMMIT: &str =
    "SELECT refused, watched FROM gmcp.commit_1($1, $2::json, $3, $4, $5, $6, $7, $8)";
const BEGIN_MIGRATION: &str = "
    BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'; SELECT pg_advisory_xact_lock(1735222128)";
const FIND_FORMAT_TABLE: &str =
    "SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'gmcp' AND tablename = 'format'";

type TypedParam<'a> = (&'a (dyn ToSql + Sync), Type);

#[derive(Debug)]
pub(crate) struct Postgres {
    pool: Pool,
    /// A preview may share production's database, and must not migrate it.
    is_preview: bool,
    migrated: OnceCell<()>,
}

impl Postgres {
    /// `variable` names the environment variable that contains `url`.
    pub(crate) fn new(
        variable: &'static str,
        url: &SecretString,
        ca: Option<String>,
        is_preview: bool,
        clock: Clock,
    ) -> Result<Self, PostgresUrlError> {
        Ok(Self {
            pool: Pool::new(url::parse(variable, url, ca)?, clock),
            is_preview,
            migrated: OnceCell::new(),
        })
    }

    pub(super) async fn query(
        &self,
        sql: &str,
        params: &[Param],
    ) -> Result<Vec<Columns>, StoreError> {
        let params: Vec<_> = params.iter().map(to_typed_param).collect();
        let rows = self.query_with_retry(sql, &params, true).await?;
        rows.iter().map(read_columns).collect()
    }

    pub(super) async fn commit(&self, org: &str, commit: &Commit) -> Result<Version, StoreError> {
        let segment = commit.segment.as_ref();
        let writes = json::to_raw(&commit.writes);
        let tags: Vec<_> =
            segment.iter().flat_map(|segment| &segment.tags).map(|tag| tag.0).collect();
        let params: [TypedParam<'_>; _] = [
            (&org, Type::TEXT),
            (&writes.get(), Type::TEXT),
            (&segment.map(|segment| &segment.chain), Type::TEXT),
            (&segment.map(|segment| segment.seq), Type::INT8),
            (&segment.map(|segment| segment.ts), Type::INT8),
            (&segment.map(|segment| &segment.lines), Type::TEXT),
            (&tags, Type::INT8_ARRAY),
            (&commit.watch, Type::TEXT),
        ];
        // `commit_1` recognizes a segment that is already stored, so such a commit is idempotent.
        let rows = self.query_with_retry(COMMIT, &params, segment.is_some()).await?;
        let row = rows.first().ok_or(StoreError::Corrupt("commit"))?;
        match row.try_get::<_, Option<i64>>(0)? {
            None => Ok(row.try_get::<_, Option<i64>>(1)?.map_or(Version::ABSENT, Version)),
            Some(position) => {
                Err(position.try_into().map_or(StoreError::SegmentConflict, StoreError::Conflict))
            }
        }
    }

    /// A pooled connection may have closed while the function was frozen, so one retry is common.
    async fn query_with_retry(
        &self,
        sql: &str,
        params: &[TypedParam<'_>],
        is_idempotent: bool,
    ) -> Result<Vec<Row>, StoreError> {
        self.migrated.get_or_try_init(|| self.migrate()).await?;
        let send = async || {
            let lease = self.pool.acquire().await?;
            let rows = pool::with_timeout(lease.client.query_typed(sql, params)).await?;
            lease.release();
            Ok(rows)
        };
        match send().await {
            Err(first_error @ StoreError::Interrupted(_)) if is_idempotent => {
                self.pool.close_idle();
                // The first attempt's outcome is still unknown, whatever the retry's error is.
                send().await.map_err(|_| first_error)
            }
            outcome => outcome,
        }
    }

    async fn migrate(&self) -> Result<(), StoreError> {
        let lease = self.pool.acquire().await?;
        let client = &lease.client;
        if !schema::get_pending_migrations(read_format_row(client).await?)?.is_empty() {
            pool::with_timeout(client.batch_execute(BEGIN_MIGRATION)).await?;
            let format_row = read_format_row(client).await?;
            let is_new = format_row.is_none();
            for migration in schema::get_pending_migrations(format_row)? {
                if self.is_preview && !is_new {
                    return Err(StoreError::PreviewMigration);
                }
                client.batch_execute(migration.postgres).await?;
            }
            pool::with_timeout(client.batch_execute("COMMIT")).await?;
        }
        lease.release();
        Ok(())
    }
}

async fn read_format_row(client: &Client) -> Result<Option<Columns>, StoreError> {
    if pool::with_timeout(client.query_typed(FIND_FORMAT_TABLE, &[])).await?.is_empty() {
        return Ok(None);
    }
    pool::with_timeout(client.query_typed(schema::SELECT_FORMAT, &[]))
        .await?
        .first()
        .map(read_columns)
        .transpose()
}

fn to_typed_param(param: &Param) -> TypedParam<'_> {
    match param {
        Param::Text(text) => (text, Type::TEXT),
        Param::Number(number) => (number, Type::INT8),
    }
}

fn read_columns(row: &Row) -> Result<Columns, StoreError> {
    Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?, row.try_get(3)?))
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        let cause = pool::describe_error(&error);
        match error.code() {
            Some(&SqlState::DISK_FULL) => Self::DiskFull,
            // Classes 08 and 57 are a lost connection and a shutdown, which can occur during a commit.
            Some(state) if !state.code().starts_with("08") && !state.code().starts_with("57") => {
                Self::Failed(cause)
            }
            _ => Self::Interrupted(cause),
        }
    }
}
