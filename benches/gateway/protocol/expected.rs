//! Checks that a response is correct.

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use serde_json::Value;

use super::request::FIRST_ID;

/// Members of the response to a proposal whose amount is reserved.
const RESERVED_MEMBERS: [&str; 3] =
    [r#""state":"ready""#, r#""lane":"auto""#, r#""totalCents":1234,"#];
const EXCERPT_BYTES: usize = 600;
const SEARCH_BYTES: usize = 16;

#[derive(Debug)]
pub(crate) enum Expected {
    /// A tool result that contains this text.
    Text(String),
    /// A tool list that contains these definitions, possibly under prefixed names.
    Tools(Vec<Value>),
    /// A tool list that contains a tool with this name.
    ToolName(&'static str),
    /// A proposal whose amount is reserved.
    Proposal,
    /// A body with this suffix, for baselines, which do not parse the request.
    Suffix(String),
}

impl Expected {
    /// Searches the bytes without parsing them, which is cheap enough for every response.
    pub(crate) fn check_bytes(&self, response: &[u8]) -> Result<()> {
        let succeeded = || {
            contains_text(response, r#""result":"#) && !contains_text(response, r#""isError":true"#)
        };
        let is_correct = match self {
            Self::Text(text) => succeeded() && contains_text(response, text),
            Self::ToolName(name) => succeeded() && contains_text(response, name),
            Self::Tools(tools) => {
                succeeded()
                    && memmem::find_iter(response, r#""inputSchema":"#).count() >= tools.len()
            }
            Self::Proposal => RESERVED_MEMBERS.iter().all(|member| contains_text(response, member)),
            Self::Suffix(suffix) => response.trim_ascii_end().ends_with(suffix.as_bytes()),
        };
        ensure!(is_correct, "unexpected response: {}", format_excerpt(response));
        Ok(())
    }

    /// Also parses `response` and compares its fields. Runs once for each process.
    pub(crate) fn check_fields(&self, response: &[u8]) -> Result<()> {
        self.check_bytes(response)?;
        let message: Value = serde_json::from_slice(extract_last_event(response))
            .with_context(|| format!("not JSON: {}", format_excerpt(response)))?;
        let listed = || {
            let tools = message.pointer("/result/tools").and_then(Value::as_array);
            tools.into_iter().flatten()
        };
        let is_correct = match self {
            Self::Text(text) => get_text(&message, "/result/content/0/text").contains(text),
            Self::ToolName(name) => listed().any(|tool| get_text(tool, "/name") == *name),
            Self::Tools(tools) => {
                tools.iter().all(|tool| listed().any(|listed| is_listing_of(listed, tool)))
            }
            // A REST response has no JSON-RPC id.
            Self::Proposal => return Ok(()),
            Self::Suffix(_) => true,
        };
        let has_request_id = message.get("id").is_some_and(|id| id == FIRST_ID);
        ensure!(
            is_correct && has_request_id,
            "unexpected response fields: {}",
            format_excerpt(response)
        );
        Ok(())
    }
}

/// Returns the first `EXCERPT_BYTES` of `response`, for an error message.
pub(crate) fn format_excerpt(response: &[u8]) -> String {
    String::from_utf8_lossy(response.get(..EXCERPT_BYTES).unwrap_or(response)).into_owned()
}

/// Searches for a prefix of `text` and then compares, because a long needle is slow to preprocess.
fn contains_text(response: &[u8], text: &str) -> bool {
    let text = text.as_bytes();
    memmem::find_iter(response, text.get(..SEARCH_BYTES).unwrap_or(text))
        .filter_map(|start| response.get(start..))
        .any(|rest| rest.starts_with(text))
}

/// A peer may wrap its response in server-sent events.
fn extract_last_event(response: &[u8]) -> &[u8] {
    let mut lines = response.rsplit(|&byte| byte == b'\n');
    let data = lines.find_map(|line| line.strip_prefix(b"data:"));
    data.unwrap_or(response)
}

fn is_listing_of(listed: &Value, tool: &Value) -> bool {
    let is_equal = |field| listed.get(field) == tool.get(field);
    get_text(listed, "/name").ends_with(get_text(tool, "/name"))
        && is_equal("description")
        && is_equal("inputSchema")
}

fn get_text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    let text = value.pointer(pointer).and_then(Value::as_str);
    text.unwrap_or_default()
}
