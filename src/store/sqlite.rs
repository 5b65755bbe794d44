//! SQLite in WAL mode, which several processes may share.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::Assign;
use rusqlite::{
    Connection, ErrorCode, OptionalExtension, ToSql, TransactionBehavior, params, params_from_iter,
};

use super::commit::Op;
use super::{Columns, Commit, NewSegment, Param, StoreError, Version, Write, schema};
use crate::files::create_private_directory;
use crate::time::Clock;

/// SQLite's own handler backs off to 100 ms, and so misses the gaps between another process's writes.
const BUSY_POLL_INTERVAL: Duration = Duration::from_millis(1);
/// About ten seconds.
const MAX_BUSY_POLLS: i32 = 10_000;

const INSERT: &str = "
    INSERT INTO items VALUES (?1, ?2, ?3, 1, 0, clock() + ?4, ?5) ON CONFLICT DO UPDATE
    SET version = version + 1, amount = 0, expires = excluded.expires, value = excluded.value
    WHERE ?6 OR expires <= clock()";
const REPLACE: &str = "
    UPDATE items SET version = version + 1, expires = clock() + ?4, value = ?5
    WHERE (org, kind, id, version) = (?1, ?2, ?3, ?6) AND (expires IS NULL OR expires > clock())";
const DELETE: &str = "DELETE FROM items WHERE (org, kind, id, version) = (?1, ?2, ?3, ?4)";
const ADD: &str = "
    UPDATE items SET version = version + 1, amount = amount + ?4
    WHERE (org, kind, id) = (?1, ?2, ?3) AND amount + ?4 BETWEEN ?5 AND ?6";
const INSERT_SEGMENT: &str =
    "INSERT INTO segments VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING";
const INSERT_TAG: &str = "INSERT INTO tags VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING";
const SELECT_WATCHED_VERSION: &str =
    "SELECT version FROM items WHERE (org, kind, id) = (?1, ?2, '')";

/// Reads and writes use separate connections, so that a long read never blocks a commit.
#[derive(Debug)]
pub(crate) struct Sqlite {
    path: PathBuf,
    clock: Clock,
    reader: Mutex<Option<Connection>>,
    writer: Mutex<Option<Connection>>,
}

impl Sqlite {
    pub(super) fn new(path: PathBuf, clock: Clock) -> Self {
        Self { path, clock, reader: Mutex::default(), writer: Mutex::default() }
    }

    pub(super) async fn query(
        &'static self,
        sql: &'static str,
        params: Vec<Param>,
    ) -> Result<Vec<Columns>, StoreError> {
        self.run_blocking(&self.reader, move |connection| query_rows(connection, sql, &params))
            .await
    }

    /// Uses the writer, so that no read queues behind a statement that waits for the write lock.
    pub(super) async fn execute(
        &'static self,
        sql: &'static str,
        params: Vec<Param>,
    ) -> Result<(), StoreError> {
        self.run_blocking(&self.writer, move |connection| {
            query_rows(connection, sql, &params).map(drop)
        })
        .await
    }

    pub(super) async fn commit(
        &'static self,
        org: &'static str,
        commit: Commit,
    ) -> Result<Version, StoreError> {
        self.run_blocking(&self.writer, move |connection| {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for write in &commit.writes {
                if apply_write(&transaction, org, write)? == 0 && write.required {
                    return Err(StoreError::Conflict(write.position));
                }
            }
            if let Some(segment) = &commit.segment {
                insert_segment(&transaction, org, segment)?;
            }
            let watched_version = transaction
                .prepare_cached(SELECT_WATCHED_VERSION)?
                .query_row([org, commit.watch], |row| row.get(0))
                .optional()?;
            transaction.commit()?;
            Ok(watched_version.map_or(Version::ABSENT, Version))
        })
        .await
    }

    async fn run_blocking<T: Send + 'static>(
        &'static self,
        slot: &'static Mutex<Option<Connection>>,
        operation: impl FnOnce(&mut Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let task = tokio::task::spawn_blocking(move || match &mut *slot.lock() {
            Some(connection) => operation(connection),
            closed => operation(closed.insert(open_connection(&self.path, self.clock)?)),
        });
        task.await.map_err(|error| StoreError::Interrupted(error.to_string()))?
    }
}

fn open_connection(path: &Path, clock: Clock) -> Result<Connection, StoreError> {
    let _file_lock = acquire_file_lock(path).map_err(|error| match error.kind() {
        io::ErrorKind::StorageFull => StoreError::DiskFull,
        _ => StoreError::Unreachable(error.to_string(), "GATEWAY_DATA_DIR"),
    })?;

    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(wait_for_lock))?;
    connection.set_prepared_statement_cache_capacity(32);
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON",
    )?;
    // Declared deterministic, so that it is evaluated once per statement and can bound an index scan.
    let read_clock = move |_: &mut Context<'_>| Ok(clock.now().as_millis());
    connection.create_scalar_function(
        "clock",
        0,
        FunctionFlags::SQLITE_DETERMINISTIC,
        read_clock,
    )?;

    let has_format_table = connection.table_exists(None, "format")?;
    let format_row = if has_format_table {
        query_rows(&connection, schema::SELECT_FORMAT, &[])?.pop()
    } else {
        None
    };
    for migration in schema::get_pending_migrations(format_row)? {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.execute_batch(migration.sqlite)?;
        transaction.commit()?;
    }
    Ok(connection)
}

/// Entering WAL mode does not wait for another process, so a file lock serializes opening `path`.
fn acquire_file_lock(path: &Path) -> io::Result<File> {
    create_private_directory(path.parent().unwrap_or(path))?;
    let file = File::create(path.with_extension("lock"))?;
    file.lock()?;
    Ok(file)
}

/// Returns whether to retry the lock.
fn wait_for_lock(poll_count: i32) -> bool {
    std::thread::sleep(BUSY_POLL_INTERVAL);
    poll_count < MAX_BUSY_POLLS
}

/// `sql` is written for Postgres. Only the schema prefix and the parameter syntax differ.
fn query_rows(
    connection: &Connection,
    sql: &str,
    params: &[Param],
) -> Result<Vec<Columns>, StoreError> {
    let mut statement = connection.prepare_cached(&sql.replace("gmcp.", "").replace('$', "?"))?;
    let rows = statement.query_map(params_from_iter(params), |row| Columns::try_from(row))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

/// Returns the number of changed rows.
fn apply_write(connection: &Connection, org: &str, write: &Write) -> rusqlite::Result<usize> {
    let Write { op, kind, id, value, ttl, version, delta, min, max, .. } = write;
    let execute = |sql, params: &[&dyn ToSql]| connection.prepare_cached(sql)?.execute(params);
    let insert = || execute(INSERT, params![org, kind, id, ttl, value, *op == Op::Put]);
    match op {
        Op::Insert | Op::Put => insert(),
        Op::Replace => execute(REPLACE, params![org, kind, id, ttl, value, version]),
        Op::Delete => execute(DELETE, params![org, kind, id, version]),
        Op::Add => insert().and_then(|_| execute(ADD, params![org, kind, id, delta, min, max])),
    }
}

fn insert_segment(
    connection: &Connection,
    org: &str,
    segment: &NewSegment,
) -> Result<(), StoreError> {
    let NewSegment { chain, seq, ts, lines, tags } = segment;
    let size = i64::try_from(lines.len()).unwrap_or(i64::MAX);
    let inserted_count = connection
        .prepare_cached(INSERT_SEGMENT)?
        .execute(params![org, chain, seq, ts, size, lines])?;
    if inserted_count == 0 {
        return Err(StoreError::SegmentConflict);
    }
    let mut insert = connection.prepare_cached(INSERT_TAG)?;
    for tag in tags {
        insert.execute(params![org, tag.0, ts, chain, seq, size])?;
    }
    Ok(())
}

impl ToSql for Param {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Text(text) => text.to_sql(slot),
            Self::Number(number) => number.to_sql(slot),
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull) => Self::DiskFull,
            // A commit whose sync failed may still be in the write-ahead log.
            Some(ErrorCode::SystemIoFailure) => {
                Self::Interrupted(format!("{error}; check that its disk has space"))
            }
            _ => Self::Failed(error.to_string()),
        }
    }
}
