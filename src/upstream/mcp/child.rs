//! The stdio transport, on which the server is a child process.

use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use secrecy::ExposeSecret;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tracing::{info, warn};

use super::connection::{Connection, MessageSink};
use super::dispatcher::Dispatcher;
use super::incoming::IncomingMessage;
use super::{ChildCommand, monitor};
use crate::log::printable;
use crate::memory::Account;
use crate::upstream::UpstreamError;
use crate::upstream::scrub::Scrubber;

/// The only variables that a child inherits. They locate programs, directories and proxies.
const INHERITED_VARIABLES: &str = "PATH HOME USER LOGNAME SHELL TERM LANG LC_ALL TZ TMPDIR \
    HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS \
    APPDATA LOCALAPPDATA PATHEXT PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP USERNAME USERPROFILE";
/// How long a child may take to exit after its standard input has closed.
const EXIT_GRACE_PERIOD: Duration = Duration::from_secs(1);
const PIPE_BYTES: usize = 64 << 10;
const MAX_STDERR_LINE_BYTES: u64 = 1 << 20;
const HUNG_REASON: &str =
    "it did not respond to `ping` after a call timed out or was cancelled, and was stopped";

/// Kills the child's process group when it is dropped.
struct ChildGuard(Box<dyn ChildWrapper>);

/// `account` is the memory account of the child's only caller, if it has one.
pub(super) fn start_child(
    command: &ChildCommand,
    account: Option<Account>,
) -> Result<Connection, UpstreamError> {
    let to_start_error = |error: io::Error| {
        UpstreamError::Misconfigured(format!(
            "its program cannot be started: {error}; check its `command` and `cwd`"
        ))
    };
    let mut child = ChildGuard(spawn_process(command).map_err(to_start_error)?);
    let (Some(mut stdin), Some(stdout), Some(stderr)) =
        (child.0.stdin().take(), child.0.stdout().take(), child.0.stderr().take())
    else {
        return Err(to_start_error(io::ErrorKind::BrokenPipe.into()));
    };

    // With a capacity of 1, an unsent message stays with its call and is dropped on its timeout.
    let (sender, mut messages) = mpsc::channel::<Vec<u8>>(1);
    let sink = MessageSink::Pipe(sender);
    let dispatcher = Arc::new(Dispatcher::new(sink, account, command.max_response_bytes));
    let (connection, mut stop_signal) = Connection::new(Arc::clone(&dispatcher));
    let server_name = Arc::clone(&command.server_name);
    let scrubber = Arc::clone(&command.scrubber);
    let idle_timeout = command.idle_timeout;
    let stderr_task =
        tokio::spawn(forward_stderr(Arc::clone(&server_name), stderr, Arc::clone(&scrubber)));
    tokio::spawn(async move {
        let write_messages = async move {
            while let Some(message) = messages.recv().await {
                // `read_messages` detects that the child has exited.
                _ = stdin.write_all(&message).await;
            }
        };
        let reason = tokio::select! {
            reason = read_messages(stdout, &scrubber, &dispatcher) => reason,
            () = write_messages => "",
            _ = stop_signal.recv() => "it was stopped",
            () = monitor::wait_until_idle(&dispatcher, idle_timeout) => "it was idle",
            () = monitor::wait_until_hung(&dispatcher) => {
                warn!("the server `{server_name}` has hung: {HUNG_REASON}");
                dispatcher.close(HUNG_REASON.to_owned());
                HUNG_REASON
            }
        };
        let exit_status = match timeout(EXIT_GRACE_PERIOD, child.0.inner_mut().wait()).await {
            Ok(Ok(status)) => format!(" ({status})"),
            _ => String::new(),
        };
        drop(child);
        let last_stderr_line = match timeout(EXIT_GRACE_PERIOD, stderr_task).await {
            Ok(Ok(Some(line))) => format!(": {line}"),
            _ => String::new(),
        };
        dispatcher.close(format!("{reason}{exit_status}{last_stderr_line}"));
    });
    Ok(connection)
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        _ = self.0.start_kill();
    }
}

fn spawn_process(config: &ChildCommand) -> io::Result<Box<dyn ChildWrapper>> {
    let mut arguments = config.arguments.iter().map(ExposeSecret::expose_secret);
    // An empty command line fails in `spawn`.
    let mut command = Command::new(arguments.next().unwrap_or_default());
    let inherited = INHERITED_VARIABLES
        .split_whitespace()
        .filter_map(|name| Some((name, std::env::var_os(name)?)));
    command.args(arguments).current_dir(&config.working_directory).env_clear().envs(inherited);
    command.envs(config.env.iter().map(|(name, value)| (name, value.expose_secret())));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());

    let mut command = CommandWrap::from(command);
    command.wrap(KillOnDrop);
    #[cfg(unix)]
    command.wrap(process_wrap::tokio::ProcessGroup::leader());
    #[cfg(windows)]
    command.wrap(process_wrap::tokio::JobObject);
    // Ends the child even if the gateway receives SIGKILL.
    #[cfg(target_os = "linux")]
    command.wrap(process_wrap::tokio::PropagateThreadDeath::default());
    command.spawn()
}

/// Returns the reason that it stopped. It skips lines that are not JSON-RPC, such as a banner.
async fn read_messages(
    stdout: impl AsyncRead + Unpin,
    scrubber: &Scrubber,
    dispatcher: &Dispatcher,
) -> &'static str {
    let mut stdout = BufReader::with_capacity(PIPE_BYTES, stdout);
    let mut meter = dispatcher.create_meter();
    let mut line = Vec::new();
    while let Ok(1..) = (&mut stdout).take(PIPE_BYTES as u64).read_until(b'\n', &mut line).await {
        dispatcher.activity.count_read();
        let length = line.len();
        if dispatcher.reserve_memory(&mut meter, length).await.is_err() {
            return "it wrote a line longer than this host's limit";
        }
        // The last line may have no line break.
        if !line.ends_with(b"\n") && length.is_multiple_of(PIPE_BYTES) {
            continue;
        }
        let text = simdutf8::basic::from_utf8(&line).ok();
        let message = text.and_then(|text| IncomingMessage::parse(text, scrubber));
        line.clear();
        line.shrink_to(PIPE_BYTES);
        if let Some(message) = message {
            dispatcher.dispatch_message(message, length).await;
        }
        meter.release();
    }
    "its process ended"
}

/// Copies a child's standard error to the gateway's log, and returns its last non-empty line.
async fn forward_stderr(
    server_name: Arc<str>,
    stderr: impl AsyncRead + Unpin,
    scrubber: Arc<Scrubber>,
) -> Option<String> {
    let mut stderr = BufReader::new(stderr);
    let mut line = Vec::new();
    let mut last_line = None;
    while let Ok(1..) = (&mut stderr).take(MAX_STDERR_LINE_BYTES).read_until(b'\n', &mut line).await
    {
        let text = printable(scrubber.scrub_text(&String::from_utf8_lossy(&line)).trim_end());
        if !text.is_empty() {
            info!("[{server_name}] {text}");
            last_line = Some(text);
        }
        line.clear();
    }
    last_line
}
