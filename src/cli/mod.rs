//! The `governed-mcp` command, with a module for each subcommand.

mod approvals;
mod audit;
mod bridge;
mod check;
mod connect;
mod evidence;
mod explain;
mod files;
mod identities;
mod init;
mod lock;
mod pattern;
mod remote;
mod rest_client;
mod serve;
mod smoke;
mod suspend;
mod tax;
mod terminal;
mod vault;
mod workspace;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use self::workspace::Workspace;
use crate::config::EmbeddedFiles;
use crate::log::{self, printable};

/// Bounds the wait for a blocking task, such as a write to a pipe that has no reader.
const RUNTIME_SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(100);

/// Runs the command that the process's arguments name.
pub fn run_cli(files: &'static EmbeddedFiles) -> ExitCode {
    log::init();
    let exit_code = match run_command(Cli::parse(), files) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Only the outermost message is printed, because each error's message includes its
            // cause. So wrap an error with `anyhow!("…: {error}")`: `context` would hide it.
            for line in error.to_string().lines() {
                tracing::error!("{}", printable(line));
            }
            ExitCode::FAILURE
        }
    };
    log::flush_before_exit();
    exit_code
}

/// An MCP gateway with a principal on every call, tools listed by need, and a ledger.
#[derive(Debug, Parser)]
#[command(name = "governed-mcp", version)]
struct Cli {
    /// The config file, with its lockfile and .env beside it [default: gateway.json, or `GATEWAY_CONFIG`]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Serve MCP over HTTP (the default)
    Serve(serve::Args),
    /// Serve MCP on standard input and output, as the holder of `GATEWAY_AGENT_KEY`
    Stdio {
        /// Be only a bridge to this deployment
        #[arg(long, value_name = "URL")]
        remote: Option<String>,
        /// Serve this project's endpoint
        #[arg(long, conflicts_with = "remote")]
        project: Option<String>,
    },
    /// Write a .env of fresh secrets and, if there is none, a starter config
    Init(init::Args),
    /// Ask the servers for their tools and pin them in the lockfile
    Lock(lock::Args),
    /// Sign in to a server that takes OAuth
    Connect(connect::Args),
    /// Validate the config, the lockfile and the environment
    Check,
    /// Check a deployment as a directory's health check does
    Smoke(smoke::Args),
    /// Show what each tool, pack and principal's list costs in tokens
    Tax,
    /// Say which rule would decide a call, and how
    Explain(explain::Args),
    /// List and decide the calls that wait for a person
    Approvals(approvals::Args),
    /// Export, verify or prune the ledger
    #[command(subcommand)]
    Audit(audit::Command),
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Verify a sealed evidence pack
    #[command(subcommand)]
    Evidence(evidence::Command),
    /// Keep the secrets that upstreams take as `${vault:name}`
    Vault(vault::Args),
    /// Mint and revoke agents without a redeploy
    Identities(identities::Args),
    /// Stop a principal, a subject, a server or a tool at once
    Suspend(suspend::Args),
}

fn run_command(cli: Cli, files: &'static EmbeddedFiles) -> Result<()> {
    let open_workspace = || Workspace::open(cli.config, files);
    match cli.command.unwrap_or_else(|| Command::Serve(serve::Args::default())) {
        Command::Serve(args) => serve::serve_http(args, &open_workspace()?),
        Command::Stdio { remote: Some(url), .. } => {
            block_on(bridge::run_command(&url, &open_workspace()?))
        }
        Command::Stdio { project, .. } => block_on(serve::serve_stdio(project, &open_workspace()?)),
        Command::Init(args) => init::run_command(&args, &open_workspace()?),
        Command::Lock(args) => block_on(lock::run_command(&args, &open_workspace()?)),
        Command::Connect(args) => block_on(connect::run_command(&args, &open_workspace()?)),
        Command::Check => check::run_command(&open_workspace()?),
        Command::Smoke(args) => block_on(smoke::run_command(&args, &open_workspace()?)),
        Command::Tax => tax::run_command(&open_workspace()?),
        Command::Explain(args) => explain::run_command(&args, &open_workspace()?),
        Command::Approvals(args) => block_on(approvals::run_command(args, &open_workspace()?)),
        Command::Audit(audit::Command::Export(args)) => {
            block_on(audit::export_ledger(&args, &open_workspace()?))
        }
        Command::Audit(audit::Command::Verify(args)) => audit::verify_ledger(&args, open_workspace),
        Command::Audit(audit::Command::Prune(args)) => {
            block_on(audit::prune_ledger(&args, &open_workspace()?))
        }
        Command::Completions { shell } => print_completions(shell),
        Command::Evidence(evidence::Command::Verify(args)) => {
            evidence::verify_pack(&args, open_workspace)
        }
        Command::Vault(args) => block_on(vault::run_command(args, &open_workspace()?)),
        Command::Identities(args) => block_on(identities::run_command(args, &open_workspace()?)),
        Command::Suspend(args) => block_on(suspend::run_command(args, &open_workspace()?)),
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    // `generate` panics on a write error, so it writes to a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "governed-mcp", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(command);
    runtime.shutdown_timeout(RUNTIME_SHUTDOWN_TIMEOUT);
    result
}
