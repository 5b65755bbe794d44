//! The temporary directory, config file and environment variables of a gateway under test.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use super::{GatewayProcess, MockServer, Process, ProcessOutput};

pub(crate) const GATEWAY_SECRET: &str = "wire-test-secret-0123456789abcdef0123";
/// The key of `agt_main`, which may call every tool.
pub(crate) const AGENT_KEY: &str = "wire-test-agent-key";
/// The key of `agt_other`, which may call `echo_ping` and the read-only tools.
pub(crate) const OTHER_AGENT_KEY: &str = "wire-test-other-key";
/// The key of `human.one`, who has every role.
pub(crate) const HUMAN_KEY: &str = "wire-test-human-key";

pub(crate) const CLI_PATH: &str = env!("CARGO_BIN_EXE_governed-mcp");
const FUNCTION_PATH: &str = env!("CARGO_BIN_EXE_governed-mcp-function");

/// Returns a config with the three default principals and the top-level fields of `extra`.
pub(crate) fn build_config(extra: Value) -> Value {
    let mut config = json!({ "principals": [
        { "id": "agt_main", "kind": "agent", "orgId": "org_a", "keyEnv": "GATEWAY_AGENT_KEY", "allow": ["*"] },
        { "id": "agt_other", "kind": "agent", "orgId": "org_a", "keyEnv": "OTHER_KEY", "allow": ["echo_ping", "*:@readOnly"] },
        { "id": "human.one", "kind": "human", "orgId": "org_a", "keyEnv": "GATEWAY_HUMAN_KEY", "roles": ["admin", "approver", "auditor"] },
    ]});
    let Value::Object(extra) = extra else { panic!("`extra` is not a JSON object") };
    config.as_object_mut().unwrap().extend(extra);
    config
}

/// Returns a config with `mock` as the server `up`.
pub(crate) fn config_with_upstream(mock: &MockServer) -> Value {
    build_config(json!({ "mcpServers": { "up": { "url": mock.url } } }))
}

pub(crate) struct TestEnvironment {
    directory: TempDir,
    variables: BTreeMap<String, String>,
}

impl TestEnvironment {
    /// Creates an environment with no config file and no variables.
    pub(crate) fn empty() -> Self {
        Self { directory: TempDir::new().unwrap(), variables: BTreeMap::new() }
    }

    /// Creates a log-only environment with the keys of the principals in [`build_config`].
    pub(crate) fn new(config: &Value) -> Self {
        let environment = Self::empty();
        environment.write_config(config);
        environment
            .with_variable("GATEWAY_CONFIG", "gateway.json")
            .with_variable("GATEWAY_STORE", "log")
            .with_variable("GATEWAY_SECRET", GATEWAY_SECRET)
            .with_variable("GATEWAY_AGENT_KEY", AGENT_KEY)
            .with_variable("OTHER_KEY", OTHER_AGENT_KEY)
            .with_variable("GATEWAY_HUMAN_KEY", HUMAN_KEY)
    }

    pub(crate) fn with_default_config() -> Self {
        Self::new(&build_config(json!({})))
    }

    pub(crate) fn with_variable(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.to_owned(), value.to_owned());
        self
    }

    pub(crate) fn without_variable(mut self, name: &str) -> Self {
        self.variables.remove(name);
        self
    }

    pub(crate) fn get_variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    pub(crate) fn write_config(&self, config: &Value) {
        self.write_file("gateway.json", format!("{config:#}"));
    }

    pub(crate) fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub(crate) fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.get_path(name), content).unwrap();
    }

    pub(crate) fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.get_path(name)).unwrap()
    }

    /// Runs `governed-mcp lock`.
    pub(crate) async fn with_lockfile(self) -> Self {
        self.run_cli(&["lock"]).await.expect_success();
        self
    }

    pub(crate) async fn run_cli(&self, arguments: &[&str]) -> ProcessOutput {
        self.spawn_cli(arguments).wait_for_exit().await
    }

    pub(crate) fn spawn_cli(&self, arguments: &[&str]) -> Process {
        Process::spawn(self.build_cli_command().args(arguments))
    }

    pub(crate) async fn serve(&self) -> GatewayProcess {
        GatewayProcess::wait_until_listening(self.spawn_cli(&["serve", "--listen", "127.0.0.1:0"]))
            .await
    }

    /// Starts the serverless function binary as a plain HTTP server.
    pub(crate) async fn serve_function(&self) -> GatewayProcess {
        GatewayProcess::wait_until_listening(Process::spawn(
            self.build_command(FUNCTION_PATH).env("PORT", "0"),
        ))
        .await
    }

    /// Starts the serverless function binary on the platform that the variables select.
    pub(crate) fn start_function(&self) -> Process {
        Process::spawn(&mut self.build_command(FUNCTION_PATH))
    }

    pub(crate) fn build_cli_command(&self) -> Command {
        self.build_command(CLI_PATH)
    }

    fn build_command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.directory).env_clear().envs(&self.variables);
        command
    }
}
