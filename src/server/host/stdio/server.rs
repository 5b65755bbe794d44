//! Serves the gateway over stdio, as the holder of one credential.

use std::io;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
use secrecy::{ExposeSecret, SecretSlice};
use tokio::sync::mpsc;

use super::{Line, transport};
use crate::auth::Caller;
use crate::error::RequestError;
use crate::memory::{Buffer, RequestMemory};
use crate::runtime::{self, Instance, RequestContext};
use crate::server::mcp::{self, Limits, McpRequestContext, Reply};

#[derive(Debug)]
pub(crate) struct StdioServer {
    instance: Arc<Instance>,
    credential: Option<SecretSlice<u8>>,
    project: Option<String>,
    /// Valid only for the snapshot that it was authenticated with. Each request still checks revocation.
    cached_caller: ArcSwapOption<Caller>,
}

impl StdioServer {
    /// Fails if `credential` is invalid or may not use `project`.
    pub(crate) async fn authenticate(
        instance: Arc<Instance>,
        credential: Option<Vec<u8>>,
        project: Option<String>,
    ) -> Result<Self, RequestError> {
        let credential = credential.map(SecretSlice::from);
        let server = Self { instance, credential, project, cached_caller: ArcSwapOption::empty() };
        server.refresh_caller(&server.instance.create_context()).await?;
        Ok(server)
    }

    /// The server is never freed: call this once for each process.
    pub(crate) async fn run(self) -> io::Result<()> {
        let server: &'static Self = Box::leak(Box::new(self));
        transport::run(|line, notifications| server.handle_line(line, notifications)).await
    }

    async fn handle_line(&self, line: Line, notifications: mpsc::Sender<Buffer>) -> Buffer {
        let context = self.instance.create_context();
        let caller = match (self.get_caller(&context).await, &line) {
            (Ok(caller), _) => caller,
            (Err(error), Line::Message(body)) => {
                return mcp::reject_message(body, &error).body.into();
            }
            (Err(_), Line::TooLong) => return Reply::too_large().body.into(),
        };
        let memory = RequestMemory::new(&caller.principal);
        let mcp = McpRequestContext {
            context: &context,
            caller: &caller,
            headers: None,
            query: "",
            notifications: &notifications,
            memory: &memory,
            limits: Limits::LOCAL,
        };
        let reply = match line {
            Line::Message(body) => mcp.handle_message(&body).await,
            Line::TooLong => mcp.refuse_oversized_message().await,
        };
        memory.into_buffer(reply.body)
    }

    /// A caller's grants are indexes into one catalog, so a replaced snapshot requires a new caller.
    /// An expired credential is authenticated again, to get its error.
    async fn get_caller(&self, context: &RequestContext) -> Result<Arc<Caller>, RequestError> {
        if let Some(caller) = self.cached_caller.load_full()
            && Arc::ptr_eq(&caller.access.catalog, context.catalog())
            && caller.claims.expires_at.is_none_or(|expiry| expiry > context.now())
        {
            return Ok(caller);
        }
        Box::pin(self.refresh_caller(context)).await
    }

    async fn refresh_caller(&self, context: &RequestContext) -> Result<Arc<Caller>, RequestError> {
        // Cleared first, so that the previous catalog is freed even if authentication fails.
        self.cached_caller.store(None);
        let credential = self.credential.as_ref().map(ExposeSecret::expose_secret);
        let caller = runtime::authenticate(context, credential).await?;
        let caller = caller.scope_to_endpoint(self.project.as_deref())?;
        self.cached_caller.store(Some(Arc::clone(&caller)));
        Ok(caller)
    }
}
