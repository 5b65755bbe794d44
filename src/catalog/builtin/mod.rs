//! How the gateway's own tools are declared. Each feature declares and runs its tools.

mod oversized;

use once_cell::sync::OnceCell;
use serde::Serialize;
use serde_json::value::RawValue;

use self::oversized::SchemaTemplate;
use super::definition::count_model_bytes;
use crate::config::{CALC, Diagnostics, EmbeddedFiles};
use crate::json::{self, Object};
use crate::protocol::GATEWAY;

/// The pack of the `context_*` tools, which are always allowed and always listed.
pub(crate) const CONTEXT_PACK: &str = "catalog";
/// The pack that is listed for a principal without a `list`.
pub(crate) const CORE_PACK: &str = "core";

/// The declaration of a built-in tool. Its definition is hashed into approvals and embeddings, so a
/// change to its text invalidates those.
#[derive(Debug)]
pub(crate) struct BuiltinSpec {
    pub(crate) name: &'static str,
    pub(crate) pack: &'static str,
    pub(crate) title: &'static str,
    pub(crate) description: &'static str,
    pub(crate) effect: Effect,
    pub(crate) input: InputSchema,
    pub(crate) role: BuiltinRole,
}

/// The side effects of a tool, which determine its MCP annotations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    None,
    ReadsExternal,
    /// Only adds rows to the gateway's store.
    Appends,
    Modifies,
}

/// `properties` is the JSON text of the schema's `properties` object.
#[derive(Clone, Copy, Debug)]
pub(crate) enum InputSchema {
    /// Rejects additional properties.
    Closed { properties: &'static str, required: &'static [&'static str] },
    /// Accepts additional properties.
    Open(&'static str),
    /// Generated from `EmbeddedFiles::oversized_schema`.
    Oversized,
}

/// Identifies the built-in tools that the catalog and the call pipeline handle specially.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BuiltinRole {
    Regular,
    /// `context_need`, whose description lists the caller's packs.
    Loader,
    /// `context_call`, which calls another tool.
    Relay,
    /// `context_read`, which calls another tool if that is read-only.
    ReadOnlyRelay,
    /// `begin_session`, which opens a gated project.
    Gate,
}

impl InputSchema {
    pub(crate) const fn closed(
        properties: &'static str,
        required: &'static [&'static str],
    ) -> Self {
        Self::Closed { properties, required }
    }
}

impl BuiltinSpec {
    /// Whether the tool only finds, loads or calls other tools.
    pub(crate) fn is_meta_tool(&self) -> bool {
        self.pack == CONTEXT_PACK || self.role == BuiltinRole::Gate
    }

    pub(crate) fn is_read_only(&self) -> bool {
        matches!(self.effect, Effect::None | Effect::ReadsExternal)
    }

    /// Returns `None` for `InputSchema::Oversized`, which depends on the embedded files.
    pub(crate) fn build_input_schema(&self) -> Option<Box<RawValue>> {
        #[derive(Serialize)]
        #[serde(tag = "type", rename = "object", rename_all = "camelCase")]
        struct Schema<'a> {
            properties: Object<'a>,
            #[serde(skip_serializing_if = "<[_]>::is_empty")]
            required: &'a [&'a str],
            additional_properties: bool,
        }

        let (properties, required, additional_properties) = match self.input {
            InputSchema::Closed { properties, required } => (properties, required, false),
            InputSchema::Open(properties) => (properties, &[][..], true),
            InputSchema::Oversized => return None,
        };
        let properties = json::to_compact(properties);
        #[expect(clippy::expect_used, reason = "`properties` is a compile-time constant")]
        let properties =
            Object::parse(&properties).expect("a built-in tool's `properties` is a JSON object");
        Some(json::to_raw(&Schema { properties, required, additional_properties }))
    }

    pub(super) fn get_unprefixed_name(&self) -> &'static str {
        self.name.split_once("__").map_or(self.name, |(_, name)| name)
    }

    /// Returns the name for `"toolNames": "dotted"`, such as `echo.ping`.
    pub(super) fn format_dotted_name(&self) -> String {
        if self.role == BuiltinRole::Gate || self.pack == CALC {
            self.name.to_owned()
        } else {
            self.name.replacen('_', ".", 1)
        }
    }
}

/// A built-in tool in one catalog.
#[derive(Debug)]
pub(super) struct BuiltinTool {
    pub(super) spec: &'static BuiltinSpec,
    /// Empty unless `spec.input` is `InputSchema::Oversized`.
    template: SchemaTemplate,
    model_bytes: OnceCell<usize>,
}

impl BuiltinTool {
    pub(super) fn new(
        spec: &'static BuiltinSpec,
        files: &EmbeddedFiles,
    ) -> Result<Self, Diagnostics> {
        let template = match spec.input {
            InputSchema::Oversized => SchemaTemplate::parse(files.oversized_schema)?,
            InputSchema::Closed { .. } | InputSchema::Open(_) => SchemaTemplate::default(),
        };
        Ok(Self { spec, template, model_bytes: OnceCell::new() })
    }

    pub(super) fn get_server_name(&self) -> &str {
        match self.spec.input {
            _ if self.spec.pack == CALC => CALC,
            InputSchema::Oversized => &self.template.server,
            InputSchema::Closed { .. } | InputSchema::Open(_) => GATEWAY.name,
        }
    }

    /// Returns the size of the part of the definition that a model reads, without the name.
    pub(super) fn get_model_bytes(&self) -> usize {
        *self.model_bytes.get_or_init(|| count_model_bytes(&self.build_definition("")))
    }

    pub(super) fn build_definition(&self, name: &str) -> Box<RawValue> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Definition<'a> {
            name: &'a str,
            title: &'a str,
            description: &'a str,
            input_schema: Box<RawValue>,
            annotations: Annotations,
        }

        #[derive(Serialize)]
        #[expect(clippy::struct_excessive_bools, reason = "the protocol's shape")]
        struct Annotations {
            #[serde(rename = "readOnlyHint")]
            read_only: bool,
            #[serde(rename = "destructiveHint")]
            destructive: bool,
            #[serde(rename = "idempotentHint")]
            idempotent: bool,
            #[serde(rename = "openWorldHint")]
            open_world: bool,
        }

        let BuiltinSpec { title, description, effect, .. } = self.spec;
        let read_only = self.spec.is_read_only();
        let annotations = Annotations {
            read_only,
            destructive: *effect == Effect::Modifies,
            idempotent: read_only,
            open_world: matches!(effect, Effect::ReadsExternal | Effect::Modifies),
        };
        json::to_raw(&Definition {
            name,
            title,
            description,
            input_schema: self
                .spec
                .build_input_schema()
                .unwrap_or_else(|| self.template.build_schema()),
            annotations,
        })
    }
}
