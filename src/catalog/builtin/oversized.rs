//! The schema of `docs_mega_schema`, generated from a small template on first use.

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::config::{Diagnostics, Document};
use crate::json::{self, Object};

#[derive(Debug, Default, Deserialize)]
pub(super) struct SchemaTemplate {
    pub(super) server: String,
    expansion: Expansion,
}

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Expansion {
    property_count: usize,
    enum_size: usize,
    description_pad: usize,
}

impl SchemaTemplate {
    pub(super) fn parse(text: &'static str) -> Result<Self, Diagnostics> {
        Document::from_embedded("oversized-schema.json", text).parse()
    }

    pub(super) fn build_schema(&self) -> Box<RawValue> {
        let Expansion { property_count, enum_size, description_pad } = self.expansion;
        let names: Vec<_> = (0..property_count).map(|field| format!("field_{field:02}")).collect();
        let mut properties = Object::default();
        for (field, name) in names.iter().enumerate() {
            let values: Vec<_> = (0..enum_size)
                .map(|value| format!("value_{field}_{value:02}_yyyyyyyyyyyy"))
                .collect();
            let description = format!(
                "Field {field} of a schema padded on purpose. {}",
                "x".repeat(description_pad)
            );
            properties.set(
                name,
                json::to_raw(
                    &json!({ "type": "string", "description": description, "enum": values }),
                ),
            );
        }
        let mut schema = Object::default();
        schema.set("type", json::to_raw("object"));
        schema.set("properties", json::to_raw(&properties));
        schema.set("required", json::to_raw(&["field_00"]));
        schema.set("additionalProperties", RawValue::FALSE.to_owned());
        json::to_raw(&schema)
    }
}
