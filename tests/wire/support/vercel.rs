//! The function under a mock of Vercel's runtime protocol.

use tokio::io::{AsyncBufReadExt, BufReader, Split};
use tokio::net::{TcpListener, UnixListener, UnixStream};

use super::process::Process;
use super::{AGENT_KEY, Client, TestEnvironment, assert_contains};

pub(crate) struct Vercel {
    pub(crate) agent: Client,
    pub(crate) function: Process,
    messages: Split<BufReader<UnixStream>>,
    _environment: TestEnvironment,
}

impl Vercel {
    pub(crate) async fn start(environment: TestEnvironment) -> Self {
        let socket_path = environment.get_path("ipc");
        let platform = UnixListener::bind(&socket_path).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap().port();
        let environment = environment
            .with_variable("VERCEL_IPC_PATH", socket_path.to_str().unwrap())
            .with_variable("VERCEL_DEV_PORT", &port.to_string());
        let function = environment.start_function();
        let messages = BufReader::new(platform.accept().await.unwrap().0).split(0);
        let agent = Client::new(&format!("http://127.0.0.1:{port}"))
            .with_header("authorization", &format!("Bearer {AGENT_KEY}"))
            .with_header("x-vercel-internal-invocation-id", "i1")
            .with_header("x-vercel-internal-request-id", "1");
        let mut vercel = Self { agent, function, messages, _environment: environment };
        assert_contains(vercel.read_message().await, r#""server-started""#);
        vercel
    }

    pub(crate) async fn wait_for_invocation_end(&mut self) {
        assert_contains(self.read_message().await, r#""end""#);
    }

    async fn read_message(&mut self) -> String {
        String::from_utf8(self.messages.next_segment().await.unwrap().unwrap()).unwrap()
    }
}
