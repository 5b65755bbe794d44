//! How the process is hosted.

use crate::config::Env;
use crate::crypto::TlsRoots;
use crate::http_client::HttpClient;

/// Below Vercel's 4.5 MB, with room for the envelope.
const MAX_FUNCTION_RESPONSE_BYTES: usize = 4_480_000;
const MAX_LOCAL_RESPONSE_BYTES: usize = 64 << 20;

/// Who can reach the process, which decides what it may assume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HostMode {
    Function,
    /// The CLI, listening on an address that other machines may reach.
    Network,
    Loopback,
    Stdio,
    /// A command that serves no client, and so may run before the rules' tools are locked.
    Command,
}

impl HostMode {
    /// Whether the process may start programs and read files.
    pub(crate) fn is_local(self) -> bool {
        self != Self::Function
    }

    /// The client is never freed: call it once for each process.
    pub(crate) fn create_http_client(self, env: &Env) -> &'static HttpClient {
        // A function opens no file that its operator did not name for it.
        let ca_variables: &[_] =
            if self.is_local() { &["UPSTREAM_CA", "SSL_CERT_FILE"] } else { &["UPSTREAM_CA"] };
        let private_ca = ca_variables.iter().find_map(|&name| Some((name, env.get(name)?)));
        let max_response_bytes =
            if self.is_local() { MAX_LOCAL_RESPONSE_BYTES } else { MAX_FUNCTION_RESPONSE_BYTES };
        Box::leak(Box::new(HttpClient::new(TlsRoots { private_ca }, max_response_bytes)))
    }

    /// Whether only this machine can reach the process.
    pub(super) fn is_private(self) -> bool {
        matches!(self, Self::Loopback | Self::Stdio | Self::Command)
    }
}
