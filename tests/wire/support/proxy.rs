//! A TCP proxy between the gateway and Postgres that counts statements and injects disconnects.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicUsize};

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[derive(Default)]
pub(crate) struct TcpProxy {
    pub(crate) statement_count: AtomicUsize,
    /// The number of upcoming commits to forward and then disconnect before their response.
    pub(crate) responses_to_drop: AtomicUsize,
    /// A statement that contains this text is forwarded, and its response is dropped.
    pub(crate) drop_response_marker: Mutex<Option<&'static str>>,
    loss_percent: AtomicU8,
}

impl TcpProxy {
    /// Starts a proxy to the database at `url`. Also returns `url` with the proxy's address.
    pub(crate) async fn start(url: &str) -> (String, Arc<Self>) {
        let address = url.rsplit(['@', '/']).nth(1).unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = url.replace(&address, &listener.local_addr().unwrap().to_string());
        let proxy = Arc::new(Self::default());
        let shared = Arc::clone(&proxy);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = TcpStream::connect(&address).await.unwrap();
                tokio::spawn(Arc::clone(&shared).relay(client, server));
            }
        });
        (url, proxy)
    }

    /// Disconnects on `percent` of statements: a third before they run, and the rest after.
    pub(crate) fn set_loss_percent(&self, percent: u8) {
        self.loss_percent.store(percent, SeqCst);
    }

    async fn relay(
        self: Arc<Self>,
        mut client: TcpStream,
        mut server: TcpStream,
    ) -> io::Result<()> {
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let mut request_buffer = vec![0; 1 << 16];
        let mut response_buffer = vec![0; 1 << 16];
        let mut action = Action::Forward;
        loop {
            tokio::select! {
                length = client.read(&mut request_buffer) => {
                    let request = &request_buffer[..length?];
                    action = self.choose_action(&String::from_utf8_lossy(request));
                    if request.is_empty() || action == Action::DropRequest {
                        return Ok(());
                    }
                    server.write_all(request).await?;
                }
                length = server.read(&mut response_buffer) => {
                    let response = &response_buffer[..length?];
                    if response.is_empty() || action == Action::DropResponse {
                        return Ok(());
                    }
                    client.write_all(response).await?;
                }
            }
        }
    }

    fn choose_action(&self, request: &str) -> Action {
        if request.contains("gmcp.") {
            self.statement_count.fetch_add(1, SeqCst);
            if fastrand::u8(..100) < self.loss_percent.load(SeqCst) {
                return if fastrand::u8(..3) == 0 {
                    Action::DropRequest
                } else {
                    Action::DropResponse
                };
            }
        }
        if self.drop_response_marker.lock().is_some_and(|marker| request.contains(marker)) {
            return Action::DropResponse;
        }
        let decrement = |remaining: usize| remaining.checked_sub(1);
        if request.contains("commit_1")
            && self.responses_to_drop.try_update(SeqCst, SeqCst, decrement).is_ok()
        {
            return Action::DropResponse;
        }
        Action::Forward
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Forward,
    DropRequest,
    DropResponse,
}
