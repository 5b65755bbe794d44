//! Loads and saves a session's selection.
//!
//! The selection is encoded in a signed handle that the caller holds. The latest handle is also stored
//! under the session's name, so that a plain `tools/list` from a 2025 client shows the loaded tools.
//! That copy is best effort.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::auth::Caller;
use crate::catalog::{Selection, SessionHandleCodec, Tool};
use crate::crypto::Sha256Digest;
use crate::ledger::{Event, LedgerEntry, Transaction};
use crate::pipeline::Call;
use crate::runtime::ReadOnlyContext;
use crate::store::{Stored, Write};
use crate::text::truncate_name;

const STORED_SESSION_TTL: Duration = Duration::from_hours(1);
/// Bounds the delay that an unreachable store adds to a list.
const READ_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_LISTED_SESSIONS: i64 = 100;
const MAX_SUMMARY_TOOLS: usize = 200;

#[derive(Clone, Copy, Debug)]
pub(super) struct SessionService<'a> {
    pub(super) context: &'a ReadOnlyContext,
    pub(super) caller: &'a Caller,
    pub(super) uses_stored_session: bool,
}

#[derive(Debug)]
pub(super) struct Session {
    /// The handle if the caller sent a valid one, and otherwise the session's name.
    pub(super) id: String,
    pub(super) selection: Selection,
}

/// A session after a change to its selection.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Session{T}")]
pub(super) struct SelectionResult<'a, T> {
    session_id: String,
    #[serde(flatten)]
    change: T,
    /// The tools that the session now lists.
    #[schemars(with = "Vec<String>")]
    tools: Vec<&'a Tool>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SessionSummary {
    id: String,
    principal_id: String,
    tools: Vec<String>,
    tokens: usize,
}

#[derive(Debug, Serialize, Deserialize)]
struct StoredSession {
    handle: String,
    session: SessionSummary,
}

impl Stored for StoredSession {
    const KIND: &'static str = "bookmark";
}

/// The ledger entry of a `schema.*` event, which names the affected `tools`.
pub(super) fn build_selection_entry(event: Event, tools: &[impl Serialize]) -> LedgerEntry {
    #[derive(Serialize)]
    struct Inputs<'a, T> {
        tools: &'a [T],
    }

    LedgerEntry::new(event, &Inputs { tools })
}

/// Returns `None` if there is no store or it cannot be read.
pub(super) async fn list_sessions(
    context: &ReadOnlyContext,
    org: &str,
) -> Option<Vec<SessionSummary>> {
    let store = context.get_store(org).ok()?;
    let rows = store.list::<StoredSession>("", MAX_LISTED_SESSIONS).await.ok()?;
    Some(rows.into_iter().map(|row| row.value.session).collect())
}

impl<'a> SessionService<'a> {
    pub(super) fn for_call(context: &'a ReadOnlyContext, call: &Call<'a>) -> Self {
        Self { context, caller: call.caller(), uses_stored_session: call.uses_stored_session }
    }

    /// `session_id` is a handle or a name. An invalid or expired handle yields the default selection.
    pub(super) async fn load_session(self, session_id: Option<&str>) -> Session {
        let name = self.format_session_name(session_id);
        if let Some(handle) = session_id.filter(|id| SessionHandleCodec::is_handle(id)) {
            return match self.decode_handle(handle) {
                Some(selection) => Session { id: handle.to_owned(), selection },
                None => Session { id: name, selection: Selection::default() },
            };
        }
        if self.uses_stored_session
            && let Some(handle) = Box::pin(self.read_stored_handle(&name)).await
            && let Some(selection) = self.decode_handle(&handle)
        {
            return Session { id: name, selection };
        }
        Session { id: name, selection: Selection::default() }
    }

    /// Encodes `selection` as a new handle. For a stored session, adds its write to `transaction`.
    pub(super) fn save_selection<T>(
        self,
        session_id: Option<&str>,
        mut selection: Selection,
        change: T,
        transaction: &mut Transaction,
    ) -> SelectionResult<'a, T> {
        let handle = self.create_codec().encode(&mut selection, self.context.now());
        let listed = selection.compute_listed_tools(&self.caller.access);
        let tools: Vec<_> = self.context.catalog().iter_tools(&listed).collect();
        if self.uses_stored_session && self.context.get_store(self.caller.org()).is_ok() {
            let name = self.format_session_name(session_id);
            transaction.writes.push(self.prepare_write(name, &handle, &tools));
        }
        SelectionResult { session_id: handle, change, tools }
    }

    /// Returns `session_id`, or the principal's default name if that is absent or a handle.
    fn format_session_name(self, session_id: Option<&str>) -> String {
        match session_id {
            Some(name) if !SessionHandleCodec::is_handle(name) => truncate_name(name).to_owned(),
            _ => format!("ses_{}", self.caller.principal.id),
        }
    }

    async fn read_stored_handle(self, name: &str) -> Option<String> {
        let store = self.context.get_store(self.caller.org()).ok()?;
        match timeout(READ_TIMEOUT, store.read::<StoredSession>(&self.compute_row_id(name))).await {
            Ok(Ok(Some(row))) => Some(row.value.handle),
            _ => None,
        }
    }

    fn prepare_write(self, name: String, handle: &str, tools: &[&Tool]) -> Write {
        let row_id = self.compute_row_id(&name);
        let session = SessionSummary {
            id: name,
            principal_id: self.caller.principal.id.to_string(),
            tools: tools.iter().take(MAX_SUMMARY_TOOLS).map(|tool| tool.name.to_string()).collect(),
            tokens: self.caller.access.compute_list_cost(tools).tokens,
        };
        let stored = StoredSession { handle: handle.to_owned(), session };
        Write::put(&row_id, &stored).with_ttl(STORED_SESSION_TTL)
    }

    fn compute_row_id(self, name: &str) -> String {
        Sha256Digest::hash_json(&(&self.caller.session_binding, name)).to_string()
    }

    fn decode_handle(self, handle: &str) -> Option<Selection> {
        self.create_codec().decode(handle, self.context.now())
    }

    fn create_codec(self) -> SessionHandleCodec<'a> {
        SessionHandleCodec {
            catalog: self.context.catalog(),
            keyring: self.context.keyring(),
            binding: &self.caller.session_binding,
        }
    }
}
