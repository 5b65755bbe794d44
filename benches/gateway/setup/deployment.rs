//! The gateway's config, lockfile, environment and store, in a temporary directory.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixture::catalog::{self, DEFAULT_CATALOG_SIZE, READ_TOOL};
use crate::fixture::credential::{Credential, JWT_SECRET};
use crate::fixture::ids::{AGENT, AGENT_KEY, BUILT_IN_TOOL, SERVER};
use crate::fixture::spend;
use crate::fixture::store::LOG_ONLY;
use crate::fixture::upstream::UpstreamKind;
use crate::workload::{Action, Rules, Workload};

const SECRET: &str = "benchmark-secret-0123456789abcdef0123456789";

#[derive(Debug)]
pub(crate) struct Deployment {
    directory: TempDir,
    config: Option<PathBuf>,
    /// Random, so that a Postgres database can be reused.
    pub(crate) org: String,
}

impl Deployment {
    pub(crate) fn with_defaults() -> Result<Self> {
        Ok(Self {
            directory: TempDir::new()?,
            config: None,
            org: format!("org_{:x}", fastrand::u64(..)),
        })
    }

    /// Configures one upstream and locks its tools.
    pub(crate) async fn with_upstream(url: &str, workload: &Workload, cli: &Path) -> Result<Self> {
        let mut deployment = Self::with_defaults()?;
        let server = match workload.upstream_kind {
            UpstreamKind::Child => {
                json!({ "command": cli, "args": ["stdio", "--remote", url], "env": { "GATEWAY_AGENT_KEY": "none" } })
            }
            UpstreamKind::OpenApi => {
                let parameters = [
                    json!({ "name": "message", "in": "query", "required": true, "schema": { "type": "string" } }),
                ];
                let paths = json!({ "/echo": { "get": { "operationId": READ_TOOL, "parameters": parameters } } });
                json!({ "url": url, "openapi": deployment.write_file("api.json", &json!({ "openapi": "3.1.0", "paths": paths }).to_string())? })
            }
            UpstreamKind::Json | UpstreamKind::Stream | UpstreamKind::Slow => json!({ "url": url }),
        };
        let config = json!({
            "mcpServers": { SERVER: server },
            "rules": build_rules(workload.rules),
            "principals": [{
                "id": AGENT,
                "kind": "agent",
                "orgId": deployment.org,
                "displayName": "Bench",
                "keyEnv": "GATEWAY_AGENT_KEY",
                "allow": [BUILT_IN_TOOL, format!("{SERVER}:*")],
            }],
        });
        let config = match workload.action {
            Action::Propose { .. } => spend::build_config(url, &deployment.org),
            _ if workload.credential != Credential::Configured => {
                Credential::build_config(url, &deployment.org)
            }
            _ => config,
        };
        deployment.config = Some(deployment.write_file("gateway.json", &config.to_string())?);

        let mut lock_command = deployment.build_gateway_command(cli, [LOG_ONLY])?;
        // Runs on another thread, because this thread must keep serving the upstream.
        let status =
            tokio::task::spawn_blocking(move || lock_command.arg("lock").status()).await??;
        ensure!(status.success(), "`lock` failed{}", deployment.read_diagnostics());
        Ok(deployment)
    }

    pub(crate) fn build_gateway_command(
        &self,
        program: &Path,
        store: impl IntoIterator<Item = (&'static str, impl AsRef<OsStr>)>,
    ) -> Result<Command> {
        let mut command = self.build_command(program)?;
        command
            .env("GATEWAY_SECRET", SECRET)
            .env("GATEWAY_AGENT_KEY", AGENT_KEY)
            .envs([JWT_SECRET])
            .envs(self.config.iter().map(|path| ("GATEWAY_CONFIG", path)))
            .envs(store);
        Ok(command)
    }

    /// Builds a command with an empty environment, and truncates the log file that receives its
    /// output.
    pub(crate) fn build_command(&self, program: &Path) -> Result<Command> {
        let log = File::create(self.get_log_path())?;
        let mut command = Command::new(program);
        command
            .env_clear()
            .current_dir(&self.directory)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        Ok(command)
    }

    pub(crate) fn write_file(&self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.directory.path().join(name);
        fs::write(&path, content)?;
        Ok(path)
    }

    pub(crate) fn get_sqlite_path(&self) -> PathBuf {
        self.directory.path().join(".governed-mcp/gateway.db")
    }

    /// Returns up to 20 non-ledger log lines of the latest process, for an error message.
    pub(crate) fn read_diagnostics(&self) -> String {
        let lines = self.read_log_lines().into_iter().flatten().map_while(Result::ok);
        let messages = lines.filter(|line| !is_record(line)).take(20);
        messages.fold(String::new(), |text, line| text + "\n| " + &line)
    }

    /// Counts the ledger records that the latest process printed.
    pub(crate) fn count_records(&self) -> Result<u32> {
        self.read_log_lines()?.try_fold(0, |count, line| Ok(count + u32::from(is_record(&line?))))
    }

    fn read_log_lines(&self) -> Result<std::io::Lines<BufReader<File>>> {
        Ok(BufReader::new(File::open(self.get_log_path())?).lines())
    }

    fn get_log_path(&self) -> PathBuf {
        self.directory.path().join("output.log")
    }
}

fn is_record(line: &str) -> bool {
    line.starts_with(r#"{"v":1,"chain":"#)
}

fn build_rules(rules: Rules) -> Vec<Value> {
    let tools = catalog::generate_tools(match rules {
        Rules::None => 0,
        Rules::Spread => DEFAULT_CATALOG_SIZE,
        Rules::OnOneTool => 1,
    });
    let names = tools.iter().filter_map(|tool| tool.get("name")?.as_str()).cycle();
    let rule = |(index, name)| {
        let when = format!("args.message == 'forbidden {index}'");
        json!({ "tools": [format!("{SERVER}:{name}")], "when": when, "mode": "deny" })
    };
    (0..1_000).zip(names).map(rule).collect()
}
