//! An MCP request as a client of each revision would send it, or a REST request.

use serde_json::{Value, json};

pub(crate) type Header = (String, String);

/// The JSON-RPC id of every request, except where several share a stream.
pub(crate) const FIRST_ID: u16 = 1;

/// In a REST request, a placeholder for the index of the connection that sends it.
pub(crate) const CLIENT_INDEX: &str = "$CLIENT";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Revision {
    July2026,
    November2025,
    June2025,
    March2025,
}

impl Revision {
    pub(crate) const ALL: [Self; 4] =
        [Self::July2026, Self::November2025, Self::June2025, Self::March2025];

    pub(crate) fn date(self) -> &'static str {
        match self {
            Self::July2026 => "2026-07-28",
            Self::November2025 => "2025-11-25",
            Self::June2025 => "2025-06-18",
            Self::March2025 => "2025-03-26",
        }
    }
}

#[derive(Debug)]
pub(crate) struct Request {
    /// The method and path of a REST request, whose body has no id.
    pub(crate) route: Option<&'static str>,
    pub(crate) headers: Vec<Header>,
    /// The body after its id, which is identical for every client.
    pub(crate) body_after_id: String,
}

impl Request {
    pub(crate) fn new_call(revision: Revision, tool: &str, message: &str) -> Self {
        Self::new_call_with_arguments(revision, tool, json!({ "message": message }))
    }

    pub(crate) fn new_search(revision: Revision, query: &str) -> Self {
        Self::new_call_with_arguments(revision, "context_need", json!({ "query": query }))
    }

    fn new_call_with_arguments(revision: Revision, tool: &str, arguments: Value) -> Self {
        let params = vec![("name", json!(tool)), ("arguments", arguments)];
        let mut request = Self::new(revision, "tools/call", params);
        if revision == Revision::July2026 {
            request.add_header("mcp-name", tool);
        }
        request
    }

    pub(crate) fn new_list(revision: Revision, mode: Option<&str>) -> Self {
        let params = mode.iter().map(|mode| ("mode", json!(mode))).collect();
        Self::new(revision, "tools/list", params)
    }

    pub(crate) fn new_rest(route: &'static str, body: &Value) -> Self {
        let headers = vec![("content-type".to_owned(), "application/json".to_owned())];
        Self { route: Some(route), headers, body_after_id: body.to_string() }
    }

    pub(crate) fn with_bearer_token(mut self, key: &str) -> Self {
        self.add_header("authorization", &format!("Bearer {key}"));
        self
    }

    pub(crate) fn with_progress_token(self) -> Self {
        Self {
            body_after_id: self
                .body_after_id
                .replace(r#""_meta":{"#, r#""_meta":{"progressToken":1,"#),
            ..self
        }
    }

    pub(crate) fn add_header(&mut self, name: &str, value: &str) {
        self.headers.push((name.to_owned(), value.to_owned()));
    }

    pub(crate) fn format_body(&self, id: u16) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":{id}{}"#, self.body_after_id)
    }

    fn new(revision: Revision, method: &str, mut params: Vec<(&str, Value)>) -> Self {
        let is_stateless = revision == Revision::July2026;
        if is_stateless {
            let meta = json!({
                "io.modelcontextprotocol/protocolVersion": revision.date(),
                "io.modelcontextprotocol/clientCapabilities": {},
            });
            params.push(("_meta", meta));
        }
        let params = Value::from_iter(params);
        let mut request = Self {
            route: None,
            headers: Vec::new(),
            body_after_id: format!(r#","method":"{method}","params":{params}}}"#),
        };
        request.add_header("content-type", "application/json");
        request.add_header("accept", "application/json, text/event-stream");
        if revision != Revision::March2025 {
            request.add_header("mcp-protocol-version", revision.date());
        }
        if is_stateless {
            request.add_header("mcp-method", method);
        }
        request
    }
}
