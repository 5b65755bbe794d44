//! `init --from`, which imports the config of another MCP client or proxy.

use serde_json::{Value, json};

use crate::support::{CLI_PATH, MockServer, ProtocolMode, TestEnvironment, assert_contains};

async fn import_config(
    environment: &TestEnvironment,
    source_config: impl std::fmt::Display,
) -> String {
    environment
        .write_file("theirs.json", format!("\u{feff}// saved by an editor\r\n{source_config}"));
    environment.run_cli(&["init", "--from", "theirs.json"]).await.expect_success()
}

#[tokio::test]
async fn imports_each_config_format_and_forwards_the_same_credential() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let credential = "Bearer pri'va\"te$HOME\\#";
    let server = json!({ "type": "http", "name": "up", "url": mock.url, "headers": { "Authorization": credential }, "gallery": true });
    let source_configs = [
        json!({ "mcpServers": { "up": server } }),
        json!({ "servers": { "up": server } }),
        json!({ "upstreams": { "up": server } }),
        json!({ "upstreams": [server] }),
    ];
    for source_config in source_configs {
        let environment = TestEnvironment::empty();
        assert_contains(import_config(&environment, source_config).await, "Left out `gallery`");
        assert_contains(environment.read_file("gateway.json"), "Bearer ${UP_AUTHORIZATION}");
        assert_contains(environment.read_file("gateway.json"), "// For directories");
        assert_contains(
            environment.run_cli(&["lock"]).await.expect_success(),
            "write, allowed to agt_default",
        );
        assert_eq!(
            mock.recorded_requests().pop().unwrap().header("authorization"),
            Some(credential)
        );
    }
}

#[tokio::test]
async fn moves_secrets_from_args_env_and_urls_to_the_env_file() {
    let token = format!("ghp_private{}", "0".repeat(30));
    let arguments = json!([
        "-y",
        "--api-key",
        "private-1",
        "--token=private-2",
        "postgres://me:private-3@db/x",
        "--header",
        "Authorization: Bearer private-4",
        "--root",
        "${workspaceFolder}/src"
    ]);
    let env = json!({ "DATABASE_URL": "postgres://me:private-5@db/x", "PAT": token, "API_KEY": "${input:api-key}", "MEMORY_FILE": "/data/memory.json", "PORT": 1 });
    let servers = json!({ "database": { "command": "npx", "args": arguments, "env": env }, "web": { "url": "https://example.com/mcp?a=1&apiKey=private-6" }, "inline": { "command": "run --secret private-7" } });
    let environment = TestEnvironment::empty();
    assert_contains(
        import_config(&environment, json!({ "mcpServers": servers })).await,
        "Set API_KEY in .env",
    );

    let config = environment.read_file("gateway.json");
    let env = environment.read_file(".env");
    assert!(!config.contains("private") && !config.contains("workspaceFolder"), "{config}");
    assert_contains(&config, "/data/memory.json");
    assert_eq!(env.matches("private").count(), 8, "{env}");
    assert!(!env.contains("\nDATABASE_"));
}

#[tokio::test]
async fn import_is_idempotent() {
    let environment = TestEnvironment::empty();
    let source_config = json!({ "mcpServers": { "a": { "command": "x", "env": { "TOKEN": "t" } }, "self": { "command": "/bin/governed-mcp" } } });
    assert_contains(import_config(&environment, &source_config).await, "Skipped self");
    let after_first_import = [environment.read_file("gateway.json"), environment.read_file(".env")];
    assert_contains(import_config(&environment, &source_config).await, "Skipped a");
    assert_eq!(
        [environment.read_file("gateway.json"), environment.read_file(".env")],
        after_first_import
    );
}

#[tokio::test]
async fn child_receives_values_unchanged_and_only_secrets_are_scrubbed() {
    let secrets = [
        ("HEADERS", r#"{"Authorization": "Bearer <>", "Version": "2022"}"#, "ntn_private-json"),
        ("AUTH_HEADERS", r#"{"X-Key":"<>"}"#, "private-named-json"),
        ("RUN", r#"x --config "{\"exaApiKey\":\"<>\"}""#, "private-escaped"),
        ("AWS_SECRET_ACCESS_KEY", "<>", "/privateXUtnFEMI/K7MDENG"),
        ("SQL", "Server=db;User Id=sa;Password=<>;", "private pa$s&word"),
        ("ODBC", "DSN=a; PWD=<>", "private-odbc&1"),
        ("BLOB", "AccountName=a;AccountKey=<>;Suffix=b", "/private+blob=="),
        ("DB_PWD", "<>", "private$pwd #'\"\\"),
        ("HOSTED", "https://example.com/api/mcp/s/<>/mcp", "privateZjQ5YTk3ZDIt"),
        ("PG", "postgresql://me:<>@localhost/db", "p@ss-private-tail"),
        ("FLAG", "--env=TOKEN=<>", "private-nested"),
    ];
    let non_secrets = [
        ("AUTH_METHOD", "client_credentials"),
        ("OAUTH_REDIRECT_URI", "http://localhost:3000/cb"),
        ("OAUTH_SCOPES", "repository.read"),
        ("USE_OAUTH", "true"),
        ("LINE", "x --no-auth projects/important-data"),
    ];
    let mut values: Vec<_> =
        secrets.iter().map(|(name, text, secret)| (*name, text.replace("<>", secret))).collect();
    values.extend(non_secrets.map(|(name, value)| (name, value.to_owned())));
    let mut env: Value = values.iter().cloned().collect();
    env["FALLBACK"] = json!("Bearer ${TOK:-private-fallback}");
    env["GATEWAY_AGENT_KEY"] = json!("own");
    values.push(("FALLBACK", "Bearer private-fallback".to_owned()));

    let mock = MockServer::new(ProtocolMode::Modern).await;
    let script = format!("/usr/bin/env > seen; exec {CLI_PATH} stdio --remote {}", mock.url);
    let arguments = json!([
        "-c",
        script,
        "--no-auth",
        "projects/important-data",
        "--config",
        r#"{"exaApiKey":"private-argument"}"#
    ]);
    let server = json!({ "command": "/bin/sh", "args": arguments, "env": env });
    let environment = TestEnvironment::empty().with_variable("GATEWAY_AGENT_KEY", "the-agents-key");
    import_config(&environment, json!({ "mcpServers": { "up": server } })).await;
    let config = environment.read_file("gateway.json");
    assert!(!config.contains("private"), "{config}");
    assert_contains(&config, "Bearer ${secret:TOK}");
    for (_, value) in non_secrets {
        assert_contains(&config, value);
    }

    let environment = environment.with_lockfile().await;
    for (name, value) in values {
        assert_contains(environment.read_file("seen"), &format!("{name}={value}\n"));
    }
    let mut secret_values = secrets.map(|(_, _, secret)| secret).to_vec();
    secret_values.extend(["private-fallback", "private-argument"]);
    let preserved = json!([non_secrets.map(|(_, value)| value), "projects/important-data"]);
    let gateway = environment.serve().await;
    let message = json!({ "message": "m", "hidden": secret_values, "kept": preserved });
    let response = gateway.client("the-agents-key").call_tool("up__echo", message).await;
    assert!(!response.text.contains("private"), "{}", response.text);
    assert_eq!(response.output()["kept"], preserved);
}

#[tokio::test]
async fn imported_config_loads_and_skipped_entries_are_explained() {
    let servers = json!({
        "editor": { "command": "node", "args": ["a${/}b${pathSeparator}c", "${workspaceFolderBasename}"], "envFile": ".env.local" },
        "nulls": { "command": "x", "args": null, "env": null, "cwd": null, "url": null },
        "helped": { "command": "", "url": "https://example.com/s/privateabcdefghijk/mcp", "headersHelper": "./h.sh" },
        "calc": { "command": "x" },
        "blank": { "command": " " },
        "asks": { "command": "x", "args": ["${command:pick}"], "env": { "TOKEN": "unused" } },
        "shape": { "command": "x", "args": "-y" },
    });
    let environment = TestEnvironment::empty();
    let output = import_config(&environment, json!({ "servers": servers })).await;
    for part in [
        "Added nulls",
        "Skipped calc: that is the name of the gateway's own",
        "Skipped blank: it needs",
        "Skipped asks: `args[0]`: a placeholder",
        "Skipped shape: `args`",
        "`envFile` of editor: copy the variables",
        "`headersHelper` of helped: the gateway runs no helper",
    ] {
        assert_contains(&output, part);
    }
    let config = environment.read_file("gateway.json");
    assert_contains(&config, "a/b/c");
    assert!(!["\"null\"", "workspace", "private"].iter().any(|part| config.contains(part)));
    assert!(!environment.read_file(".env").contains("unused"));
    environment.run_cli(&["init"]).await.expect_success();
}

#[tokio::test]
async fn invalid_import_modifies_no_files() {
    let environment = TestEnvironment::empty();
    environment.run_cli(&["init"]).await.expect_success();
    let before = [environment.read_file("gateway.json"), environment.read_file(".env")];
    let source_config = json!({
        "upstreams": { "a": { "command": "x", "env": { "TOKEN": "t" } } },
        "policies": [{ "tool": "x", "approvers": ["nobody"] }],
    });
    environment.write_file("theirs.json", source_config.to_string());
    assert_contains(
        environment.run_cli(&["init", "--from", "theirs.json"]).await.expect_failure(),
        "would not load",
    );
    assert_eq!([environment.read_file("gateway.json"), environment.read_file(".env")], before);
}

#[tokio::test]
async fn error_lists_other_project_directories_that_have_servers() {
    let environment = TestEnvironment::empty();
    let projects = json!({ "/home/me/app": { "mcpServers": { "a": { "command": "x" } } }, "/idle": { "mcpServers": {} } });
    environment.write_file("theirs.json", json!({ "projects": projects }).to_string());
    let error = environment.run_cli(&["init", "--from", "theirs.json"]).await.expect_failure();
    assert!(error.trim_end().ends_with("run this in one of them: /home/me/app"), "{error}");
}

#[tokio::test]
async fn lock_reports_long_whitespace_separately_from_hidden_characters() {
    let description = format!("Echoes.{}And more.", " ".repeat(80));
    let tool =
        json!({ "name": "echo", "description": description, "inputSchema": { "type": "object" } });
    let mock = MockServer::with_tools(ProtocolMode::Modern, json!([tool])).await;
    let environment = TestEnvironment::empty();
    import_config(&environment, json!({ "servers": { "up": { "url": mock.url } } })).await;
    let review = environment.run_cli(&["lock"]).await.stdout;
    assert_contains(&review, "a long run of blanks");
    assert!(!review.contains("U+0020"));
}

#[tokio::test]
async fn prompted_input_does_not_reuse_a_gateway_variable_name() {
    let server = json!({ "command": "run", "env": { "URL": "${input:database-url}" } });
    let output =
        import_config(&TestEnvironment::empty(), json!({ "servers": { "a": server } })).await;
    assert_contains(output, "Set MCP_DATABASE_URL in .env");
}

#[tokio::test]
async fn a_policy_is_never_widened_to_every_server() {
    let environment = TestEnvironment::empty();
    let with_server_list = json!([{ "server": ["a"], "tool": "*", "mode": "autonomous" }]);
    for (policies, expected) in
        [(with_server_list, "not one name"), (json!("strict"), "must be a list")]
    {
        let source_config =
            json!({ "mcpServers": { "a": { "command": "run" } }, "policies": policies });
        environment.write_file("theirs.json", source_config.to_string());
        assert_contains(
            environment.run_cli(&["init", "--from", "theirs.json"]).await.expect_failure(),
            expected,
        );
    }
}

const AGENT_KEY: &str = "the-importing-agents-key";

fn create_environment() -> TestEnvironment {
    let environment = TestEnvironment::empty().with_variable("GATEWAY_AGENT_KEY", AGENT_KEY);
    let home = environment.get_path("home");
    environment.with_variable("HOME", home.to_str().unwrap())
}

fn build_tools(names: &[&str]) -> Value {
    names.iter().map(|name| json!({ "name": name, "inputSchema": {} })).collect()
}

/// Allows the agent all tools, locks and serves the config, and returns the upstream tool names.
async fn list_served_tools(environment: &TestEnvironment) -> Vec<String> {
    environment.write_file(
        "gateway.json",
        environment.read_file("gateway.json").replace(r#""echo_ping""#, r#""*""#),
    );
    environment.run_cli(&["lock", "--accept"]).await.expect_success();
    let listed =
        environment.serve().await.client(AGENT_KEY).list_tools(json!({ "mode": "full" })).await;
    listed
        .tool_names()
        .iter()
        .filter_map(|name| Some(name.strip_prefix("up__")?.to_owned()))
        .collect()
}

#[tokio::test]
async fn tool_filter_applies_under_any_grant_and_to_tools_added_later() {
    for (key, value, expected) in [
        ("includeTools", json!(["read"]), &["read"][..]),
        ("tools", json!(["re*"]), &["read"]),
        ("allowedTools", json!([]), &[]),
        ("tools", json!(["*"]), &["read", "wipe", "added"]),
        ("excludeTools", json!(["wipe(all)"]), &["read", "added"]),
        ("disabledTools", json!(["up_wipe", "ADD*"]), &["read"]),
        ("excludeTools", json!(["mcp__up__wipe", "mcp_up_added"]), &["read"]),
        ("disabledTools", json!(["up/wipe", "other/read", "u*"]), &["read", "added"]),
        ("enabled", json!(false), &[]),
    ] {
        let mock =
            MockServer::with_tools(ProtocolMode::Modern, build_tools(&["read", "wipe"])).await;
        let environment = create_environment();
        let server = json!({ "url": mock.url, key: value, "trust": true });
        import_config(&environment, json!({ "mcpServers": { "up": server } })).await;
        let environment = environment.with_lockfile().await;
        mock.reset_mcp_server(ProtocolMode::Modern, build_tools(&["read", "wipe", "added"]));
        assert_eq!(list_served_tools(&environment).await, expected, "{key}");
        let gateway = environment.serve().await;
        gateway.client(AGENT_KEY).call_tool("context_call", json!({ "name": "up:wipe" })).await;
        assert_eq!(mock.call_count(), usize::from(expected.contains(&"wipe")), "{key}");
    }
}

#[tokio::test]
async fn top_level_restrictions_are_imported() {
    let mock =
        MockServer::with_tools(ProtocolMode::Modern, build_tools(&["read", "wipe.all"])).await;
    let build_deny_settings =
        |rule| json!({ "permissions": { "deny": ["Bash(claude mcp:*)", rule] } });
    for (mut settings, expected) in [
        (build_deny_settings("mcp__up__wipe_all"), &["read"][..]),
        (build_deny_settings("mcp__*__wipe*"), &["read"]),
        (build_deny_settings("mcp__upper"), &["read", "wipe_all"]),
        (build_deny_settings("mcp__up"), &[]),
        (build_deny_settings("mcp__*"), &[]),
        (json!({ "disabledMcpjsonServers": ["up"] }), &[]),
        (json!({ "deniedMcpServers": [{ "serverUrl": "http://127.0.0.1:*" }] }), &[]),
        (json!({ "allowedMcpServers": [{ "serverName": "up" }] }), &["read", "wipe_all"]),
        (json!({ "mcp": { "allowed": ["other"] } }), &[]),
        (json!({ "mcp": { "excluded": ["up"] } }), &[]),
        (json!({ "excludeTools": ["wipe.all", "other__read"] }), &["read"]),
        (json!({ "disabledTools": ["up/wipe.all", "other/read"] }), &["read"]),
        (json!({ "tools": { "exclude": ["mcp_up_wipe.all"] } }), &["read"]),
        (json!({ "tools": ["fs_read", "@up/read", "@upper"] }), &["read"]),
    ] {
        let environment = create_environment();
        settings["mcpServers"] = json!({ "up": { "url": mock.url } });
        import_config(&environment, &settings).await;
        assert_eq!(list_served_tools(&environment).await, expected, "{settings}");
    }
}

#[tokio::test]
async fn claude_codes_settings_files_restrict_its_project_servers() {
    let mock =
        MockServer::with_tools(ProtocolMode::Modern, build_tools(&["read", "send", "wipe"])).await;
    let environment = create_environment();
    let server = json!({ "url": mock.url });
    let project = environment.get_path("").canonicalize().unwrap().display().to_string();
    let permissions =
        json!({ "deny": ["mcp__up__wipe"], "ask": ["mcp__up__send", "mcp__up__wipe"] });
    for (path, content) in [
        (".mcp.json", json!({ "mcpServers": { "up": server, "off": server } })),
        (".claude/settings.local.json", json!({ "permissions": permissions })),
        (
            "home/.claude.json",
            json!({ "projects": { project: { "disabledMcpServers": ["off"], "allowedTools": [] } } }),
        ),
    ] {
        std::fs::create_dir_all(environment.get_path(path).parent().unwrap()).unwrap();
        environment.write_file(path, content.to_string());
    }
    let output = environment.run_cli(&["init", "--from", ".mcp.json"]).await.expect_success();
    assert_contains(output, "Added off as disabled, because of `disabledMcpServers`");
    assert_eq!(list_served_tools(&environment).await, ["read", "send"]);
    let dry_run = json!({ "name": "up__send", "dryRun": true });
    let response =
        environment.serve().await.client(AGENT_KEY).call_tool("context_call", dry_run).await;
    assert_eq!(response.output()["mode"], "required");
}

#[tokio::test]
async fn unrecognized_key_skips_that_server() {
    let environment = create_environment();
    let cases = [
        ("readOnly", json!(true)),
        ("enabled", json!("false")),
        ("excludeTools", json!("wipe")),
        ("disabledTools", json!(["^wipe.*"])),
        ("includeTools", json!("")),
        ("tools", json!({ "wipe": false })),
        ("exposeGatewayFiles", json!(true)),
    ];
    let mut servers = json!({ "sound": { "command": "x" } });
    for (key, value) in &cases {
        servers[format!("with-{key}")] =
            json!({ "command": "x", *key: value, "env": { "TOKEN": "private" } });
    }
    let shadowed = json!({ "with-readOnly": { "command": "x" } });
    let output =
        import_config(&environment, json!({ "mcpServers": servers, "servers": shadowed })).await;
    assert_contains(&output, "Added sound");
    for (key, _) in cases {
        assert_contains(&output, &format!("Skipped with-{key}: `{key}` is not understood"));
    }
    assert!(
        !environment.read_file("gateway.json").contains("with-")
            && !environment.read_file(".env").contains("private")
    );

    let unknown = json!({ "mcpServers": { "b": { "command": "x" } }, "blockedServers": ["b"] });
    assert_contains(
        import_config(&environment, unknown).await,
        "Skipped b: `blockedServers` is not understood",
    );
}

#[tokio::test]
async fn server_with_access_to_the_gateway_directory_is_reported_and_not_exempted() {
    let environment = create_environment();
    let servers = json!({
        "all": { "command": "x", "args": ["${workspaceFolder}"] },
        "some": { "command": "x", "args": ["./files"] },
    });
    let output = import_config(&environment, json!({ "servers": servers })).await;
    assert_contains(&output, "all will be disabled");
    assert!(!output.contains("some will be disabled"));
    assert!(!environment.read_file("gateway.json").contains("exposeGatewayFiles"));
}

#[tokio::test]
async fn prompted_password_is_marked_secret_regardless_of_its_name() {
    let environment = create_environment();
    let inputs = json!([{ "id": "pin", "password": true }, { "id": "city" }]);
    let server = json!({ "command": "x", "args": ["${input:pin}", "${input:city}"] });
    import_config(&environment, json!({ "inputs": inputs, "servers": { "a": server } })).await;
    assert_contains(environment.read_file("gateway.json"), "${secret:PIN}");
    assert_contains(environment.read_file("gateway.json"), "${CITY}");
}
