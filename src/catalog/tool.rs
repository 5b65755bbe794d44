//! One entry of the catalog. Its definition is loaded on first use.

use std::collections::BTreeMap;
use std::sync::Arc;

use once_cell::sync::OnceCell;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::definition::{self, ListingOptions};
use super::operation::Route;
use super::provider::{Provider, UpstreamTool};
use super::schema::{ArgumentError, Schema};
use super::{BuiltinRole, BuiltinSpec, CONTEXT_PACK, ParamHeader, ToolId};
use crate::config::{Binding, LockfileError, Section, ServerConfig};
use crate::crypto::Sha256Digest;
use crate::json::Object;
use crate::protocol::{Revision, meta};

/// A tool. A prompt, and the set of a server's resources, are also represented by this type, so that
/// the same allowlist, rules and ledger apply to them.
#[derive(Debug)]
pub(crate) struct Tool {
    pub(crate) id: ToolId,
    /// The name that clients see.
    pub(crate) name: Box<str>,
    provider: Provider,
    /// The `policy` of each rule that may require approval of a call.
    pub(super) approval_policies: Vec<Option<Arc<str>>>,
    pub(super) rule_indexes: OnceCell<Box<[usize]>>,
    loaded: OnceCell<Box<LoadedDefinition>>,
}

#[derive(Debug)]
struct LoadedDefinition {
    listed: Box<RawValue>,
    /// The definition for clients before revision 2026-07-28, if it differs from `listed`.
    legacy: Option<Box<RawValue>>,
    route: Option<Route>,
    /// The arguments that the server's `bind` sets, named as in the tool's schema.
    bound_arguments: Vec<(String, Binding)>,
    schema: OnceCell<Schema>,
}

impl Tool {
    /// The name that the provider uses, without prefix or alias.
    pub(crate) fn original_name(&self) -> &str {
        match &self.provider {
            Provider::Builtin(builtin) => builtin.spec.get_unprefixed_name(),
            Provider::Upstream(tool) => &tool.get_pin().name,
        }
    }

    /// Returns a name that does not depend on `prefix`, `alias` or `toolNames`.
    pub(crate) fn format_stable_name(&self) -> String {
        match &self.provider {
            Provider::Builtin(builtin) => builtin.spec.name.to_owned(),
            Provider::Upstream(tool) => format!("{}:{}", tool.server.name(), tool.get_pin().name),
        }
    }

    pub(crate) fn builtin(&self) -> Option<&'static BuiltinSpec> {
        match &self.provider {
            Provider::Builtin(builtin) => Some(builtin.spec),
            Provider::Upstream(_) => None,
        }
    }

    /// The index of a built-in tool in the list that was passed to `Catalog::new`.
    pub(crate) fn builtin_index(&self) -> Option<usize> {
        self.builtin().is_some().then_some(self.id)
    }

    pub(crate) fn builtin_role(&self) -> Option<BuiltinRole> {
        self.builtin().map(|spec| spec.role)
    }

    pub(crate) fn server(&self) -> &str {
        match &self.provider {
            Provider::Builtin(builtin) => builtin.get_server_name(),
            Provider::Upstream(tool) => tool.server.name(),
        }
    }

    pub(crate) fn pack(&self) -> &str {
        self.builtin().map_or(self.server(), |spec| spec.pack)
    }

    pub(crate) fn is_read_only(&self) -> bool {
        match &self.provider {
            Provider::Builtin(builtin) => builtin.spec.is_read_only(),
            Provider::Upstream(tool) => tool.read_only_override.unwrap_or(tool.get_pin().read_only),
        }
    }

    /// Whether this is a `context_*` tool. Those are always allowed and always listed.
    pub(crate) fn is_context_tool(&self) -> bool {
        self.builtin().is_some_and(|spec| spec.pack == CONTEXT_PACK)
    }

    pub(crate) fn is_meta_tool(&self) -> bool {
        self.builtin().is_some_and(BuiltinSpec::is_meta_tool)
    }

    /// Returns the listed definition. Fails if the lockfile's definition does not match its pin.
    pub(crate) fn get_definition(&self) -> Result<&RawValue, LockfileError> {
        Ok(&self.get_loaded()?.listed)
    }

    /// The server's `bind`.
    pub(crate) fn bindings(&self) -> &BTreeMap<String, Binding> {
        static NONE: BTreeMap<String, Binding> = BTreeMap::new();
        self.get_server_config().map_or(&NONE, |config| &config.bind)
    }

    /// Returns the server's binding for the argument or URI variable `name`.
    pub(crate) fn find_binding(&self, name: &str) -> Option<Binding> {
        self.get_server_config()?.find_binding(name)
    }

    pub(crate) fn get_server_config(&self) -> Option<&ServerConfig> {
        match &self.provider {
            Provider::Builtin(_) => None,
            Provider::Upstream(tool) => Some(tool.server.config()),
        }
    }

    pub(crate) fn get_bound_arguments(&self) -> Result<&[(String, Binding)], LockfileError> {
        Ok(&self.get_loaded()?.bound_arguments)
    }

    /// Returns the definition and the config's `description` override, for the search index. The
    /// definition is not cached, because indexing reads every tool. It is empty if unreadable.
    pub(crate) fn read_search_text(&self) -> (String, Option<&str>) {
        match &self.provider {
            Provider::Builtin(builtin) => (builtin.build_definition(&self.name).to_string(), None),
            Provider::Upstream(tool) => {
                let lockfile = tool.server.lockfile();
                let definition = lockfile.read_definition(tool.server.name(), &tool.get_pin().name);
                (definition.ok().flatten().unwrap_or_default(), tool.get_description_override())
            }
        }
    }

    /// Returns a digest that changes whenever the result of `read_search_text` does.
    pub(crate) fn compute_content_digest(&self) -> Sha256Digest {
        match &self.provider {
            Provider::Builtin(builtin) => {
                Sha256Digest::hash_bytes(builtin.build_definition("").get())
            }
            Provider::Upstream(tool) => {
                let description = tool.get_description_override().unwrap_or_default();
                let server = tool.server.name();
                Sha256Digest::hash_bytes(
                    [&tool.get_pin().sha256.0, server.as_bytes(), description.as_bytes()].concat(),
                )
            }
        }
    }

    /// Returns the HTTP operation of a tool that was generated from OpenAPI.
    pub(crate) fn get_route(&self) -> Option<&Route> {
        self.get_loaded().ok()?.route.as_ref()
    }

    /// Returns the size of `{name, description, inputSchema}` as compact JSON, which a model reads.
    pub(crate) fn get_model_bytes(&self) -> usize {
        let definition_bytes = match &self.provider {
            Provider::Builtin(builtin) => builtin.get_model_bytes(),
            Provider::Upstream(tool) => {
                let config = tool.server.config();
                if !config.bind.is_empty() || tool.get_description_override().is_some() {
                    return self.get_definition().map_or(0, definition::count_model_bytes);
                }
                let pin = tool.get_pin();
                if config.is_lean() { pin.lean_bytes.unwrap_or(pin.bytes) } else { pin.bytes }
            }
        };
        let notice_bytes = self.format_approval_notice().map_or(0, |notice| notice.len());
        self.name.len() + definition_bytes + notice_bytes
    }

    pub(crate) fn check_arguments(&self, arguments: &RawValue) -> Result<(), ArgumentError> {
        self.get_schema()?.validate(arguments)
    }

    pub(crate) fn get_param_headers(&self) -> &[ParamHeader] {
        self.get_schema().map_or(&[], |schema| &schema.param_headers)
    }

    /// Returns the reason that the input schema cannot be compiled, in which case every call fails.
    pub(crate) fn get_schema_error(&self) -> Option<&str> {
        self.get_schema().ok()?.get_compile_error()
    }

    pub(super) fn new(id: ToolId, name: Box<str>, provider: Provider) -> Self {
        Self {
            id,
            name,
            provider,
            approval_policies: Vec::new(),
            rule_indexes: OnceCell::new(),
            loaded: OnceCell::new(),
        }
    }

    pub(super) fn section(&self) -> Section {
        match &self.provider {
            Provider::Builtin(_) => Section::Tools,
            Provider::Upstream(tool) => tool.section,
        }
    }

    pub(super) fn get_definition_for(
        &self,
        revision: Revision,
    ) -> Result<&RawValue, LockfileError> {
        let loaded = self.get_loaded()?;
        match &loaded.legacy {
            Some(legacy) if !revision.is_modern() => Ok(legacy),
            _ => Ok(&loaded.listed),
        }
    }

    fn get_loaded(&self) -> Result<&LoadedDefinition, LockfileError> {
        let loaded = self.loaded.get_or_try_init(|| match &self.provider {
            Provider::Builtin(builtin) => {
                Ok(self.prepare_definition(builtin.build_definition(&self.name)))
            }
            Provider::Upstream(tool) => self.load_upstream_definition(tool),
        })?;
        Ok(loaded)
    }

    fn load_upstream_definition(
        &self,
        tool: &UpstreamTool,
    ) -> Result<Box<LoadedDefinition>, LockfileError> {
        let config = tool.server.config();
        let pinned = tool.read_definition()?;
        let bound_arguments = tool.find_bound_arguments(&pinned);
        let hidden_arguments: Vec<_> =
            bound_arguments.iter().map(|(name, _)| name.as_str()).collect();
        let options = ListingOptions {
            name: &self.name,
            description: tool.get_description_override(),
            read_only: tool.read_only_override,
            is_lean: config.is_lean(),
            hidden_arguments: &hidden_arguments,
        };
        let mut loaded =
            self.prepare_definition(definition::build_listed(tool.section, &pinned, options));
        loaded.bound_arguments = bound_arguments;
        if config.openapi.is_some() {
            loaded.route = parse_route(&pinned);
        }
        Ok(loaded)
    }

    /// Appends the approval notice to `listed`, and derives the legacy variant.
    fn prepare_definition(&self, listed: Box<RawValue>) -> Box<LoadedDefinition> {
        let listed = self
            .format_approval_notice()
            .and_then(|notice| definition::append_description(&listed, &notice))
            .unwrap_or(listed);
        Box::new(LoadedDefinition {
            legacy: definition::adapt_for_legacy_client(&listed),
            listed,
            route: None,
            bound_arguments: Vec::new(),
            schema: OnceCell::new(),
        })
    }

    /// An upstream tool's arguments are validated against the pinned schema, not the minified one.
    fn get_schema(&self) -> Result<&Schema, LockfileError> {
        let loaded = self.get_loaded()?;
        loaded.schema.get_or_try_init(|| match &self.provider {
            Provider::Builtin(_) => Ok(Schema::from_definition(&loaded.listed)),
            Provider::Upstream(tool) => {
                let pinned = tool.read_definition()?;
                let full =
                    definition::build_listed(tool.section, &pinned, ListingOptions::default());
                Ok(Schema::from_definition(&full))
            }
        })
    }

    /// Returns the suffix for the description of a tool that may require approval.
    fn format_approval_notice(&self) -> Option<String> {
        if self.approval_policies.is_empty() {
            return None;
        }
        let mut policies: Vec<&str> =
            self.approval_policies.iter().flatten().map(|policy| &**policy).collect();
        policies.dedup();
        let policy_list = if policies.is_empty() {
            String::new()
        } else {
            format!(" (policy: {})", policies.join(", "))
        };
        Some(format!(" May need a person's approval{policy_list}."))
    }
}

/// Responses and ledger records identify a tool by its listed name.
impl Serialize for Tool {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.name)
    }
}

fn parse_route(definition: &str) -> Option<Route> {
    Object::parse(definition).ok()?.get_object("_meta").get_as(meta::GOVERNED).ok()?
}
