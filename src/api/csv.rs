//! A list as CSV that is safe to open in a spreadsheet.

use http::HeaderValue;
use serde::Serialize;

use super::{Response, response};
use crate::json;

const INFALLIBLE: &str = "every record has one cell for each column and is written to memory";

/// `columns` is a space-separated list of paths into each row's JSON, such as `id merchant.name`.
#[expect(clippy::expect_used, reason = "no input can make it fail")]
pub(crate) fn build_csv_response(
    columns: &str,
    rows: &[impl Serialize],
    next_cursor: Option<String>,
) -> Response {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.split(' ')).expect(INFALLIBLE);
    for row in rows.iter().map(json::to_raw) {
        let values = columns.split(' ').map(|column| json::get_at_path(&row, column.split('.')));
        let cells = values.map(|value| value.map_or_default(|value| format_cell(value.get())));
        writer.write_record(cells).expect(INFALLIBLE);
    }
    let content_type = HeaderValue::from_static("text/csv; charset=utf-8");
    response::build_list_page(content_type, writer.into_inner().expect(INFALLIBLE), next_cursor)
}

/// Prefixes text that a spreadsheet would evaluate as a formula with an apostrophe.
fn format_cell(json_text: &str) -> String {
    if json_text == "null" {
        return String::new();
    }
    if !json_text.starts_with('"') {
        return json::to_compact(json_text);
    }
    let text = json::unquote(json_text);
    let is_negative_number = text.strip_prefix('-').is_some_and(is_decimal);
    let is_formula =
        text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    if is_formula && !is_negative_number { format!("'{text}") } else { text.into_owned() }
}

fn is_decimal(text: &str) -> bool {
    text.splitn(2, '.')
        .all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()))
}
