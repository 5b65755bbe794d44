use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::config::{Lockfile, LockfileBuilder, Section};

const CONFIG: &str = r#"{
    "mcpServers": { "up": { "url": "https://up.example/mcp", "excludeTools": ["hidden"] } },
    "projects": { "docs": { "servers": ["up"] } },
    "principals": [{ "id": "agent", "kind": "agent", "orgId": "org", "allow": ["up:read"] }]
}"#;

static OVERSIZED: BuiltinSpec = BuiltinSpec {
    name: "docs_mega_schema",
    pack: "bloat",
    title: "Title",
    description: "Description",
    effect: Effect::None,
    input: InputSchema::Oversized,
    role: BuiltinRole::Regular,
};

fn render_lockfile() -> String {
    let mut server = PinnedServer::default();
    let mut definitions = BTreeMap::new();
    for name in ["hidden", "read", "write"] {
        let definition = crate::json::to_raw(&json!({ "name": name, "description": name }));
        server.tools.push(create_pin(Section::Tools, definition.get()).unwrap());
        definitions.insert(name.to_owned(), definition);
    }
    let mut builder = LockfileBuilder::new();
    builder.insert("up", server, definitions);
    builder.render()
}

fn build_access() -> Access {
    let config = Arc::new(Config::from_json(CONFIG, &render_lockfile()).unwrap());
    let catalog = Arc::new(Catalog::new(Arc::clone(&config), &[&OVERSIZED]).unwrap());
    Access::new(catalog, &config.settings.principals[0], None, None)
}

#[test]
fn dropping_the_last_access_frees_the_config() {
    let access = build_access();
    access.find_tool("up__read").unwrap().get_definition().unwrap();
    let config = Arc::downgrade(&access.catalog.config);
    drop(access);
    assert!(config.upgrade().is_none());
}

#[test]
fn tool_after_an_excluded_tool_resolves_its_own_pin() {
    let access = build_access();
    let tool = access.find_tool("up:read").unwrap();
    assert_eq!(tool.original_name(), "read");
    assert!(tool.get_definition().unwrap().get().contains(r#""description":"read""#));
    assert!(access.catalog.find_tool("up:hidden").is_none());
    assert!(access.find_tool("up:write").is_none());
}

#[test]
fn oversized_builtin_uses_the_embedded_template() {
    let access = build_access();
    let tool = access.catalog.find_tool("docs.mega_schema").unwrap();
    assert_eq!(tool.builtin_index(), Some(0));
    assert_eq!(tool.server(), "synthetic.oversized");
    assert!(tool.get_definition().unwrap().get().contains("field_00"));
}

#[test]
fn copying_a_server_preserves_the_lockfile_text() {
    let text = render_lockfile();
    let lockfile = Lockfile::parse(text.clone()).unwrap();
    let mut builder = LockfileBuilder::new();
    builder.copy_server("up", &lockfile).unwrap();
    assert_eq!(builder.render(), text);
}
