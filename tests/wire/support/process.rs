//! A child process whose stdout and stderr are captured.

use std::process::Stdio;
use std::sync::Arc;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use super::{AGENT_KEY, Client, HUMAN_KEY, TEST_TIMEOUT, wait_until};

type Lines = Arc<Mutex<Vec<String>>>;

pub(crate) struct Process {
    child: Child,
    stdout: Lines,
    stderr: Lines,
    readers: JoinSet<()>,
}

pub(crate) struct ProcessOutput {
    pub(crate) success: bool,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// A gateway that listens on HTTP.
pub(crate) struct GatewayProcess {
    pub(crate) process: Process,
    pub(crate) origin: String,
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let mut readers = JoinSet::new();
        let stdout = collect_lines(child.stdout.take().unwrap(), &mut readers);
        let stderr = collect_lines(child.stderr.take().unwrap(), &mut readers);
        Self { child, stdout, stderr, readers }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub(crate) async fn send(&mut self, line: impl std::fmt::Display) {
        let stdin = self.child.stdin.as_mut().unwrap();
        stdin.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    /// Waits for the next unread line of stdout and parses it as JSON.
    pub(crate) async fn receive(&self) -> Value {
        let line = wait_until(async || {
            let mut lines = self.stdout.lock();
            if lines.is_empty() { None } else { Some(lines.remove(0)) }
        })
        .await;
        serde_json::from_str(&line).unwrap()
    }

    /// Closes stdin and waits for the process to exit.
    pub(crate) async fn wait_for_exit(mut self) -> ProcessOutput {
        let status = tokio::time::timeout(TEST_TIMEOUT, self.child.wait()).await.unwrap().unwrap();
        self.readers.join_all().await;
        let stdout = self.stdout.lock().join("\n");
        let stderr = self.stderr.lock().join("\n");
        ProcessOutput { success: status.success(), stdout, stderr }
    }

    pub(crate) async fn terminate(self) -> ProcessOutput {
        kill(Pid::from_raw(self.id().cast_signed()), Signal::SIGTERM).unwrap();
        self.wait_for_exit().await
    }

    /// Sends `SIGKILL` and waits for the process to exit.
    pub(crate) async fn kill(mut self) -> ProcessOutput {
        self.child.start_kill().unwrap();
        self.wait_for_exit().await
    }
}

fn collect_lines(
    stream: impl AsyncRead + Send + Unpin + 'static,
    readers: &mut JoinSet<()>,
) -> Lines {
    let lines = Lines::default();
    let sink = Arc::clone(&lines);
    readers.spawn(async move {
        let mut stream = BufReader::new(stream).lines();
        while let Ok(Some(line)) = stream.next_line().await {
            sink.lock().push(line);
        }
    });
    lines
}

impl ProcessOutput {
    /// Asserts a zero exit status and returns stdout.
    #[track_caller]
    pub(crate) fn expect_success(self) -> String {
        assert!(self.success, "the process failed:\n{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts a non-zero exit status and returns stderr.
    #[track_caller]
    pub(crate) fn expect_failure(self) -> String {
        assert!(
            !self.success,
            "the process succeeded unexpectedly:\n{}\n{}",
            self.stdout, self.stderr
        );
        self.stderr
    }

    /// Parses stdout as the ledger records of a log-only gateway.
    pub(crate) fn parse_records(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl GatewayProcess {
    pub(crate) async fn wait_until_listening(mut process: Process) -> Self {
        let origin = wait_until(async || {
            let stderr = process.stderr.lock().join("\n");
            let exit_status = process.child.try_wait().unwrap();
            assert!(exit_status.is_none(), "the gateway exited before listening:\n{stderr}");
            let (_, rest) = stderr.split_once("http://127.0.0.1:")?;
            Some(format!("http://127.0.0.1:{}", rest.split_once('/')?.0))
        })
        .await;
        Self { process, origin }
    }

    pub(crate) fn client(&self, key: &str) -> Client {
        self.anonymous().with_header("authorization", &format!("Bearer {key}"))
    }

    pub(crate) fn agent(&self) -> Client {
        self.client(AGENT_KEY)
    }

    pub(crate) fn human(&self) -> Client {
        self.client(HUMAN_KEY)
    }

    pub(crate) fn anonymous(&self) -> Client {
        Client::new(&self.origin)
    }

    pub(crate) async fn stop(self) -> ProcessOutput {
        self.process.kill().await
    }
}
