//! The transports. A module imports only from the modules declared before it.

pub(crate) mod mcp;

pub(crate) mod http;

pub(crate) mod host;

#[cfg(test)]
mod tests;
