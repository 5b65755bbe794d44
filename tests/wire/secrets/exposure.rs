//! A child process whose arguments or environment expose the gateway's files is disabled.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Map, Value, json};

use crate::support::{
    CLI_PATH, MockServer, ProtocolMode, TestEnvironment, assert_contains, build_config,
};

const EXPOSURE_HINT: &str = r#"set "exposeGatewayFiles": true"#;

/// Creates an environment with the config in `home/gateway`, and the directories
/// `home/gateway/files` and `home/notes`.
fn create_environment() -> TestEnvironment {
    let environment = TestEnvironment::with_default_config()
        .with_variable("GATEWAY_CONFIG", "home/gateway/gateway.json");
    for directory in ["home/gateway/files", "home/notes", "state"] {
        fs::create_dir_all(environment.get_path(directory)).unwrap();
    }
    symlink(environment.get_path("home/gateway"), environment.get_path("link")).unwrap();
    let home = environment.get_path("home");
    environment
        .with_variable("HOME", home.to_str().unwrap())
        .with_variable("GATEWAY_DATA_DIR", "state/data")
}

fn build_server(arguments: &[&str]) -> Value {
    json!({ "command": "server", "args": arguments })
}

/// Returns the `servers` that `check` misclassifies, given that it must report them only if
/// `is_exposing`.
async fn list_misclassified(
    environment: &TestEnvironment,
    servers: &[Value],
    is_exposing: bool,
) -> Vec<Value> {
    let named =
        servers.iter().enumerate().map(|(index, server)| (format!("s{index}"), server.clone()));
    let named: Map<_, _> = named.collect();
    let path = environment.get_variable("GATEWAY_CONFIG").unwrap();
    environment.write_file(path, build_config(json!({ "mcpServers": named })).to_string());
    let output = environment.run_cli(&["check"]).await.expect_failure();
    assert_contains(&output, "`s0`");
    let is_reported = |name: &str| {
        output
            .lines()
            .any(|line| line.contains(&format!("`{name}`")) && line.contains(EXPOSURE_HINT))
    };
    let misclassified = named.into_iter().filter(|(name, _)| is_reported(name) != is_exposing);
    misclassified.map(|(_, server)| server).collect()
}

#[tokio::test]
async fn every_path_form_that_exposes_gateway_files_is_reported() {
    let environment = create_environment();
    let directory = environment.get_path("home/gateway").display().to_string();
    let link = environment.get_path("link").display().to_string();
    let state = environment.get_path("state").display().to_string();
    let environment = environment.with_variable("ROOT", &directory);
    let arguments: &[&[&str]] = &[
        &["."],
        &["files", ".."],
        &["/"],
        &["~"],
        &["~/gateway/"],
        &["files/.."],
        &["absent/../."],
        &["./**"],
        &[&directory],
        &[&link],
        &[&state],
        &["${ROOT}"],
        &["--root=."],
        &["-d."],
        &["--roots", "files,."],
        &["--roots=files:~"],
        &["--roots", r#"["files", "."]"#],
        &["run", "-v", &format!("{directory}:/data:ro")],
        &["run", "--volume=.:/data"],
        &["run", "--mount", &format!("type=bind,src={directory},dst=/data")],
        &[&format!("file://{}", directory.replace("gateway", "g%61teway"))],
        &["--env-file", ".env"],
        &["gateway.json"],
        &["gateway.lock.json"],
        &["--db", &format!("sqlite://{state}/data/gateway.db")],
        &["-c", "exec server \"$HOME\""],
    ];
    let mut servers: Vec<_> = arguments.iter().copied().map(build_server).collect();
    servers.extend([
        json!({ "command": "npx -y server '.'" }),
        json!({ "command": "server", "args": ["../gateway"], "cwd": "../notes" }),
        json!({ "command": "server", "args": ["."], "cwd": link }),
        json!({ "command": "server", "env": { "ALLOWED_DIRS": "files,${ROOT}" } }),
    ]);
    assert_eq!(list_misclassified(&environment, &servers, true).await, [] as [Value; 0]);
}

#[tokio::test]
async fn server_with_only_sibling_paths_is_not_reported() {
    let servers = [
        build_server(&[]),
        build_server(&["mock.py", "gateway"]),
        build_server(&["files", "./files/", "../notes", "~/notes", "../gateway-2", ""]),
        build_server(&["--url", "https://example.com/", "--allow", "*"]),
        build_server(&["run", "-v", "./files:/tmp", "--mount", "type=bind,src=files,dst=/tmp"]),
        json!({ "command": "python3", "args": ["-c", "print(4 / 2)"] }),
        json!({ "command": "sh", "args": ["-c", ". venv/bin/activate && server files"] }),
        json!({ "command": "server", "args": ["."], "cwd": "files" }),
        json!({ "command": "server", "cwd": ".", "env": { "HOME": "${HOME}", "PYTHONPATH": "." } }),
        json!({ "command": "server", "args": ["."], "exposeGatewayFiles": true }),
    ];
    assert_eq!(list_misclassified(&create_environment(), &servers, false).await, [] as [Value; 0]);
}

#[tokio::test]
async fn free_text_and_http_prefixes_are_not_treated_as_paths() {
    let servers = [
        build_server(&["--title", "Read / write notes"]),
        build_server(&["--title=Read / write notes", r#"{"title": "Read / write"}"#]),
        json!({ "command": "sh", "args": ["-c", "server --title 'Read / write notes'"] }),
        json!({ "command": "server", "env": { "TITLE": "Read / write", "BASE_PATH": "/", "API_PREFIX": "/" } }),
    ];
    assert_eq!(list_misclassified(&create_environment(), &servers, false).await, [] as [Value; 0]);

    let servers = [
        json!({ "command": "bash", "args": ["-lc", "server /"] }),
        build_server(&["--stdio", "npx server ."]),
        build_server(&["--command=npx server ."]),
        build_server(&[r#"{"command": "npx server ."}"#]),
        json!({ "command": "server", "env": { "SERVER_ARGS": "--root ." } }),
        json!({ "command": "server", "env": { "ALLOWED_DIRS": "files ~" } }),
        json!({ "command": "server", "env": { "BASE_PATH": "." } }),
        json!({ "command": "server", "env": { "FS_BASE_PATH": "/" } }),
    ];
    assert_eq!(list_misclassified(&create_environment(), &servers, true).await, [] as [Value; 0]);
}

#[tokio::test]
async fn script_options_are_not_treated_as_inline_code() {
    let servers = [
        json!({ "command": "python3", "args": ["mock.py", "r.json", "-c", "."] }),
        json!({ "command": "python3", "args": ["-m", "server", "-c", "."] }),
        json!({ "command": "python3", "args": ["-mserver", "-c", "."] }),
        json!({ "command": "node", "args": ["server.js", "-e", ".env"] }),
    ];
    assert_eq!(list_misclassified(&create_environment(), &servers, true).await, [] as [Value; 0]);

    let servers = [
        json!({ "command": "python3", "args": ["-u", "-W", "ignore", "-c", "print(4 / 2)"] }),
        json!({ "command": "uv", "args": ["run", "python", "-c", "print(4 / 2)"] }),
    ];
    assert_eq!(list_misclassified(&create_environment(), &servers, false).await, [] as [Value; 0]);
}

#[tokio::test]
async fn secrets_in_the_parent_of_the_embedded_config_are_protected() {
    let environment = TestEnvironment::with_default_config()
        .with_variable("GATEWAY_CONFIG", "fixtures-embedded/gateway.json");
    fs::create_dir(environment.get_path("fixtures-embedded")).unwrap();
    let exposing = [".", "..", "../.env", "../.governed-mcp"].map(|path| build_server(&[path]));
    assert_eq!(list_misclassified(&environment, &exposing, true).await, [] as [Value; 0]);
    assert_eq!(
        list_misclassified(&environment, &[build_server(&["../src"])], false).await,
        [] as [Value; 0]
    );
}

#[tokio::test]
async fn an_exposing_server_runs_only_with_the_setting() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let env = json!({ "GATEWAY_AGENT_KEY": "unused-key", "ROOT": "." });
    let server =
        json!({ "command": CLI_PATH, "args": ["stdio", "--remote", mock.url], "env": env });
    let mut config = build_config(json!({ "mcpServers": { "up": server } }));
    let environment = TestEnvironment::new(&config);
    let output = environment.run_cli(&["lock"]).await.expect_failure();
    assert_contains(&output, "its `env.ROOT` gives it the gateway's config");
    assert_contains(&output, EXPOSURE_HINT);
    assert!(mock.recorded_requests().is_empty());

    config["mcpServers"]["up"]["exposeGatewayFiles"] = json!(true);
    environment.write_config(&config);
    let environment = environment.with_lockfile().await;
    environment.serve().await.agent().call_tool("up__echo", json!({})).await.output();

    config["mcpServers"]["up"]["exposeGatewayFiles"] = json!(false);
    environment.write_config(&config);
    let response = environment.serve().await.agent().call_tool("up__echo", json!({})).await;
    response.expect_refusal_code("unavailable", "server_disabled");
    assert_eq!(mock.call_count(), 1);
}
