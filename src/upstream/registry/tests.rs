//! These tests run in process, since they observe reference counts. No server is contacted.

use std::sync::{Arc, Weak};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::Upstreams;
use crate::config::{Config, EmbeddedFiles, Env, Source, VaultValues};
use crate::crypto::TlsRoots;
use crate::http_client::HttpClient;
use crate::upstream::pool::MAX_VAULT_INSTANCES;
use crate::upstream::{Server, UpstreamContext, UpstreamPool};

const URL: &str = "https://upstream.invalid/mcp";

struct Fixture {
    directory: TempDir,
    env: &'static Env,
    client: &'static HttpClient,
    pool: UpstreamPool,
}

impl Fixture {
    fn new() -> Self {
        Self {
            directory: tempfile::tempdir().unwrap(),
            env: Box::leak(Box::default()),
            client: Box::leak(Box::new(HttpClient::new(TlsRoots { private_ca: None }, 1 << 20))),
            pool: UpstreamPool::default(),
        }
    }

    fn load_upstreams(&self, servers: &Value) -> Upstreams {
        let path = self.directory.path().join("gateway.json");
        let config = json!({
            "principals": [{ "id": "agt_main", "kind": "agent", "orgId": "org_a" }],
            "mcpServers": servers,
        });
        std::fs::write(&path, config.to_string()).unwrap();
        let config =
            Arc::new(Config::load(&Source::new(Some(path), EmbeddedFiles::for_tests())).unwrap());
        Upstreams::new(UpstreamContext::new(config, self.env, self.client, true), &self.pool)
    }
}

fn get_server(upstreams: &Upstreams, name: &str) -> Weak<Server> {
    Arc::downgrade(&upstreams.get(name).unwrap())
}

fn get_vault_instance(upstreams: &Upstreams, name: &str, owner: &str) -> Weak<Server> {
    Arc::downgrade(&upstreams.get_vault_instance(name, owner, VaultValues::new()).unwrap())
}

#[test]
fn reload_reuses_an_unchanged_server_and_releases_the_old_config() {
    let fixture = Fixture::new();
    let old = fixture.load_upstreams(&json!({ "up": { "url": URL } }));
    let old_config = Arc::downgrade(&old.context.config);
    let server = get_server(&old, "up");
    let instance = get_vault_instance(&old, "up", "owner");

    let new = fixture.load_upstreams(&json!({
        "up": { "url": URL, "excludeTools": ["delete_*"] },
        "added": { "url": URL },
    }));
    drop(old);

    assert!(server.ptr_eq(&get_server(&new, "up")));
    assert!(instance.ptr_eq(&get_vault_instance(&new, "up", "owner")));
    assert_eq!(old_config.strong_count(), 0);
}

#[test]
fn reload_releases_changed_and_removed_servers_after_their_last_user() {
    let fixture = Fixture::new();
    let old =
        fixture.load_upstreams(&json!({ "changed": { "url": URL }, "removed": { "url": URL } }));
    let old_config = Arc::downgrade(&old.context.config);
    let released = [
        get_server(&old, "changed"),
        get_vault_instance(&old, "changed", "owner"),
        get_vault_instance(&old, "removed", "owner"),
    ];
    let server_in_use = old.get("removed").unwrap();

    let new = fixture.load_upstreams(&json!({ "changed": { "url": URL, "timeoutMs": 5 } }));
    assert!(released.iter().all(|server| server.strong_count() == 1));
    drop(old);

    assert!(released.iter().all(|server| server.strong_count() == 0));
    assert_eq!(Arc::strong_count(&server_in_use), 1);
    assert_eq!(old_config.strong_count(), 0);
    assert!(new.get("removed").is_err());
}

#[test]
fn reload_rebuilds_a_server_when_an_input_changes() {
    let fixture = Fixture::new();
    let old = fixture.load_upstreams(&json!({ "up": { "url": URL } }));
    let secret_headers = json!({ "Authorization": "Bearer test-token-of-another-server" });
    for servers in [
        json!({ "up": { "url": "https://upstream.invalid/v2" } }),
        json!({ "up": { "url": URL, "headers": { "X-Region": "eu" } } }),
        json!({ "up": { "url": URL, "redact": ["cards"] } }),
        // `up` must also scrub the new secret.
        json!({ "up": { "url": URL }, "added": { "url": URL, "headers": secret_headers } }),
    ] {
        let new = fixture.load_upstreams(&servers);
        assert!(!get_server(&old, "up").ptr_eq(&get_server(&new, "up")), "{servers}");
    }
}

#[test]
fn a_full_pool_evicts_only_the_least_recently_used_vault_instance() {
    let fixture = Fixture::new();
    let upstreams = fixture.load_upstreams(&json!({ "up": { "url": URL } }));
    let get_instance = |owner: usize| get_vault_instance(&upstreams, "up", &owner.to_string());
    let capacity = MAX_VAULT_INSTANCES.get();
    let mut instances: Vec<_> = (0..capacity).map(get_instance).collect();
    get_instance(0);
    instances.push(get_instance(capacity));

    let evicted = (0..=capacity).filter(|&owner| instances[owner].strong_count() == 0);
    assert_eq!(evicted.collect::<Vec<_>>(), [1]);
}

#[test]
fn reload_checks_vault_instances_again_when_gateway_files_are_no_longer_exposed() {
    let fixture = Fixture::new();
    let load = |is_exposed: bool| {
        let env = json!({ "ROOT": "${vault:root}" });
        let server = json!({ "command": "server", "env": env, "exposeGatewayFiles": is_exposed });
        fixture.load_upstreams(&json!({ "up": server }))
    };
    let directory = fixture.directory.path().display().to_string();
    let values = || VaultValues::from([("root".to_owned(), directory.clone().into())]);

    let old = load(true);
    assert!(old.get_vault_instance("up", "owner", values()).is_ok());
    assert!(load(false).get_vault_instance("up", "owner", values()).is_err());
}
