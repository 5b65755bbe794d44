//! A minimal HTTP/1.1 client and server that use less CPU than the program under test.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use bytes::{Bytes, BytesMut};
use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;

const READ_SIZE: usize = 16 * 1024;
/// A burst of connections overflows a backlog of 128, which stalls some for seconds.
const BACKLOG: u32 = 4_096;

/// A keep-alive connection.
#[derive(Debug)]
pub(crate) struct Connection {
    stream: TcpStream,
    incoming: BytesMut,
    outgoing: Vec<u8>,
}

/// A request or a response.
#[derive(Debug)]
pub(crate) struct Message {
    pub(crate) head: Bytes,
    pub(crate) body: Bytes,
}

/// A server on loopback.
#[derive(Debug)]
pub(crate) struct Server {
    listener: TcpListener,
    pub(crate) address: SocketAddr,
}

impl Connection {
    pub(crate) fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream, incoming: BytesMut::new(), outgoing: Vec::new() })
    }

    pub(crate) async fn send(&mut self, message: &[u8]) -> Result<()> {
        Ok(self.stream.write_all(message).await?)
    }

    /// Sends a JSON response in one write. Each of `headers` ends in a line break.
    pub(crate) async fn respond(&mut self, status: &str, headers: &str, body: &str) -> Result<()> {
        self.respond_with_type("application/json", status, headers, body).await
    }

    pub(crate) async fn respond_with_events(&mut self, events: &str) -> Result<()> {
        self.respond_with_type("text/event-stream", "200 OK", "", events).await
    }

    async fn respond_with_type(
        &mut self,
        content_type: &str,
        status: &str,
        headers: &str,
        body: &str,
    ) -> Result<()> {
        let length = body.len();
        self.outgoing.clear();
        write!(
            self.outgoing,
            "HTTP/1.1 {status}\r\ncontent-type: {content_type}\r\ncontent-length: {length}\r\n{headers}\r\n{body}"
        )?;
        Ok(self.stream.write_all(&self.outgoing).await?)
    }

    pub(crate) async fn receive(&mut self) -> Result<Message> {
        let head = self.read_through(b"\r\n\r\n").await?;
        let body = match find_header(&head, "content-length") {
            Some(length) => self.read_bytes(length.parse()?).await?,
            None if find_header(&head, "transfer-encoding").is_some() => self.read_chunks().await?,
            None => Bytes::new(),
        };
        Ok(Message { head, body })
    }

    async fn read_chunks(&mut self) -> Result<Bytes> {
        let mut body = Vec::new();
        loop {
            let line = self.read_through(b"\r\n").await?;
            let size = usize::from_str_radix(str::from_utf8(&line)?.trim(), 16)?;
            body.extend_from_slice(&self.read_bytes(size).await?);
            self.read_through(b"\r\n").await?;
            if size == 0 {
                return Ok(body.into());
            }
        }
    }

    async fn read_through(&mut self, delimiter: &[u8]) -> Result<Bytes> {
        loop {
            match memmem::find(&self.incoming, delimiter) {
                Some(start) => return self.read_bytes(start + delimiter.len()).await,
                None => self.read_more(0).await?,
            }
        }
    }

    async fn read_bytes(&mut self, length: usize) -> Result<Bytes> {
        while self.incoming.len() < length {
            self.read_more(length - self.incoming.len()).await?;
        }
        Ok(self.incoming.split_to(length).freeze())
    }

    async fn read_more(&mut self, missing_bytes: usize) -> Result<()> {
        self.incoming.reserve(missing_bytes + READ_SIZE);
        let byte_count = self.stream.read_buf(&mut self.incoming).await?;
        ensure!(byte_count > 0, "the connection was closed");
        Ok(())
    }
}

impl Message {
    /// The second word of the first line: a request's path, or a response's status.
    pub(crate) fn get_path_or_status(&self) -> Result<&str> {
        let word = self.head.split(|&byte| byte == b' ').nth(1);
        Ok(str::from_utf8(word.context("not an HTTP message")?)?)
    }
}

impl Server {
    /// Listens on the given port, or else on a free one.
    pub(crate) fn bind(port: Option<u16>) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0)).into())?;
        let listener = socket.listen(BACKLOG)?;
        let address = listener.local_addr()?;
        Ok(Self { listener, address })
    }

    /// Spawns a handler for each connection. A handler's error closes only its connection.
    pub(crate) async fn serve<F>(self, handle_connection: impl Fn(Connection) -> F) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let mut tasks = JoinSet::new();
        loop {
            let (stream, _) = self.listener.accept().await?;
            tasks.spawn(handle_connection(Connection::new(stream)?));
            while tasks.try_join_next().is_some() {}
        }
    }
}

fn find_header<'a>(head: &'a [u8], header_name: &str) -> Option<&'a str> {
    str::from_utf8(head).ok()?.lines().find_map(|line| {
        let (name, rest) = line.split_at_checked(header_name.len())?;
        let value = rest.strip_prefix(':')?;
        name.eq_ignore_ascii_case(header_name).then(|| value.trim())
    })
}
