//! Schema migrations. They are additive, so that a rollback or a rolling deploy still works. A
//! breaking migration must raise `oldest_version` and set `oldest_release` to its first release.

use super::{Columns, StoreError};

pub(super) const SELECT_FORMAT: &str =
    "SELECT oldest_release, version, oldest_version, '' FROM gmcp.format";

#[derive(Debug)]
pub(super) struct Migration {
    pub(super) sqlite: &'static str,
    pub(super) postgres: &'static str,
}

/// Never edit a released migration. Each one ends by writing its number to the `format` table.
const MIGRATIONS: &[Migration] = &[Migration {
    sqlite: include_str!("migrations/1.sqlite.sql"),
    postgres: include_str!("migrations/1.postgres.sql"),
}];

/// `format_row` is the result of [`SELECT_FORMAT`], or `None` for an empty database.
pub(super) fn get_pending_migrations(
    format_row: Option<Columns>,
) -> Result<&'static [Migration], StoreError> {
    let Some((oldest_release, version, oldest_version, _)) = format_row else {
        return Ok(MIGRATIONS);
    };
    if usize::try_from(oldest_version).is_ok_and(|oldest| oldest > MIGRATIONS.len()) {
        return Err(StoreError::SchemaTooNew(oldest_release));
    }
    let applied_count = usize::try_from(version).unwrap_or(0);
    // A later, compatible release may have applied more migrations than this one has.
    Ok(MIGRATIONS.get(applied_count..).unwrap_or(&[]))
}
