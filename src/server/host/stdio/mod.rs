//! MCP on standard input and output: one message on each line, handled concurrently.

mod input;
mod output;
mod server;
mod transport;

pub(crate) use input::Line;
pub(crate) use server::StdioServer;
pub(crate) use transport::run;
