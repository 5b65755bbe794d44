//! Terminal output. Upstreams choose tool names and messages, so all text is escaped first.

use std::fmt::Display;
use std::io::{self, Write};
use std::iter;

use crate::log::printable;

/// Writes one line to standard output. Ignores errors, since a reader such as `head` may exit early.
pub(super) fn print_line(line: impl Display) {
    _ = writeln!(io::stdout(), "{}", printable(&line.to_string()));
}

/// Returns `1 server` or `2 servers`.
pub(super) fn pluralize(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// Prints `rows` under `header`. A column that contains a number is right-aligned.
pub(super) fn print_table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) {
    let rows: Vec<_> = iter::once(header.map(str::to_owned)).chain(rows).collect();
    let mut columns = [Column::default(); N];
    for row in &rows {
        for (column, cell) in columns.iter_mut().zip(row) {
            column.width = column.width.max(cell.chars().count());
            column.is_numeric |= cell.parse::<u64>().is_ok();
        }
    }
    for row in &rows {
        let cells: Vec<_> =
            columns.iter().zip(row).map(|(column, cell)| column.pad_cell(cell)).collect();
        print_line(cells.join("  ").trim_end());
    }
}

#[derive(Clone, Copy, Default)]
struct Column {
    width: usize,
    is_numeric: bool,
}

impl Column {
    fn pad_cell(self, cell: &str) -> String {
        let width = self.width;
        if self.is_numeric { format!("{cell:>width$}") } else { format!("{cell:width$}") }
    }
}
