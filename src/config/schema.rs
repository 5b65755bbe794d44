//! The JSON Schema of `gateway.json`, for editors. Its descriptions are the types' doc comments.

use schemars::generate::SchemaSettings;

use super::Settings;
use crate::json;

/// The file name that a config's `$schema` refers to.
pub(crate) const SCHEMA_FILE: &str = "gateway.schema.json";

pub(crate) fn generate_schema() -> String {
    // Draft 7 has the widest editor support.
    let mut schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<Settings>();
    // Without these keywords VS Code flags comments and trailing commas.
    schema.insert("allowComments".to_owned(), true.into());
    schema.insert("allowTrailingCommas".to_owned(), true.into());
    json::to_pretty(json::to_raw(&schema).get())
}
