//! Prepares the changes to an organisation's suspensions.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::auth::Caller;
use crate::catalog::{Catalog, Tool};
use crate::crypto;
use crate::error::{DomainError, ErrorCode, FieldError, NotFound, RequestError};
use crate::features::identities::principal_exists;
use crate::ledger::{Event, LedgerEntry, Transaction};
use crate::policy::{Suspension, SuspensionTarget};
use crate::runtime::{AuthorizationStateRow, PreparedChange};
use crate::store::{ReadOnlyStore, Row, StoreError, Version, Write};
use crate::time::Time;

const MAX_SUSPENSIONS: usize = 1_000;
const MAX_REASON_BYTES: usize = 1_000;
const MAX_SUBJECT_BYTES: usize = 256;

#[derive(Clone, Copy, Debug)]
pub(super) struct SuspensionService<'a> {
    pub(super) store: ReadOnlyStore,
    pub(super) catalog: &'a Catalog,
    pub(super) admin: &'a Caller,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SuspensionRequest {
    principal: Option<String>,
    subject: Option<String>,
    server: Option<String>,
    tool: Option<String>,
    reason: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum SuspensionError {
    #[error("give exactly one of `principal`, `subject`, `server` and `tool`")]
    AmbiguousTarget,
    #[error("you cannot suspend yourself, since you could not lift it")]
    TargetIsCaller,
    #[error("nothing was suspended, because there is nothing of that name; check its spelling")]
    UnknownTarget,
    #[error("there are already {MAX_SUSPENSIONS} suspensions; lift some")]
    TooMany,
}

impl DomainError for SuspensionError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::AmbiguousTarget => ErrorCode::invalid("invalid_field"),
            Self::TargetIsCaller => ErrorCode::invalid("self_suspension"),
            Self::UnknownTarget => ErrorCode::not_found("not_found"),
            Self::TooMany => ErrorCode::conflict("too_many_suspensions"),
        }
    }
}

impl SuspensionService<'_> {
    pub(super) async fn list_suspensions(self) -> Result<Vec<Suspension>, StoreError> {
        let (_, row) = self.read_state_row().await?;
        Ok(row.suspensions)
    }

    pub(super) async fn prepare_add(
        self,
        request: SuspensionRequest,
        now: Time,
    ) -> Result<PreparedChange<Suspension>, RequestError> {
        let target = self.resolve_target(&request)?;
        self.check_target(&target).await?;
        if let Some(reason) = &request.reason {
            FieldError::check_length("reason", reason, MAX_REASON_BYTES)?;
        }
        let (version, mut row) = self.read_state_row().await?;
        if let Some(existing) =
            row.suspensions.iter().find(|suspension| suspension.target == target)
        {
            return Ok(PreparedChange::new(Transaction::default(), existing.clone()));
        }
        if row.suspensions.len() >= MAX_SUSPENSIONS {
            return Err(SuspensionError::TooMany.into());
        }
        let suspension = Suspension {
            id: crypto::generate_id("sus")?,
            target,
            reason: request.reason,
            created_at: now,
            created_by: self.admin.format_name(),
        };
        row.suspensions.push(suspension.clone());
        Ok(prepare_change(Event::SUSPENSION_ADDED, suspension, version, &row))
    }

    /// Removes the first suspension for which `is_selected` is true.
    pub(super) async fn prepare_remove(
        self,
        is_selected: impl Fn(&Suspension) -> bool,
    ) -> Result<PreparedChange<Suspension>, RequestError> {
        let (version, mut row) = self.read_state_row().await?;
        let index = row.suspensions.iter().position(is_selected).ok_or(NotFound("suspension"))?;
        let removed = row.suspensions.remove(index);
        Ok(prepare_change(Event::SUSPENSION_LIFTED, removed, version, &row))
    }

    pub(super) fn resolve_target(
        self,
        request: &SuspensionRequest,
    ) -> Result<SuspensionTarget, SuspensionError> {
        match (&request.principal, &request.subject, &request.server, &request.tool) {
            (Some(id), None, None, None) => Ok(SuspensionTarget::Principal(id.clone())),
            (None, Some(id), None, None) => Ok(SuspensionTarget::Subject(id.clone())),
            (None, None, Some(name), None) => Ok(SuspensionTarget::Server(name.clone())),
            (None, None, None, Some(name)) => {
                let stable_name = self
                    .catalog
                    .find_tool(name)
                    .map_or_else(|| name.clone(), Tool::format_stable_name);
                Ok(SuspensionTarget::Tool(stable_name))
            }
            _ => Err(SuspensionError::AmbiguousTarget),
        }
    }

    /// A mistyped name must not look like a suspension that is in force.
    async fn check_target(self, target: &SuspensionTarget) -> Result<(), RequestError> {
        if target.matches_caller(self.admin) {
            return Err(SuspensionError::TargetIsCaller.into());
        }
        let settings = &self.catalog.config.settings;
        let org = self.admin.org();
        let exists = match target {
            SuspensionTarget::Principal(id) => principal_exists(settings, self.store, id).await?,
            SuspensionTarget::Subject(id) => {
                FieldError::check_length("subject", id, MAX_SUBJECT_BYTES)?;
                true
            }
            SuspensionTarget::Server(name) => {
                settings.mcp_servers.get(name).is_some_and(|server| server.is_available_to(org))
            }
            SuspensionTarget::Tool(_) => self
                .catalog
                .iter_tools(&self.admin.get_visible_tools())
                .any(|tool| target.matches_tool(tool)),
        };
        Ok(exists.ok_or(SuspensionError::UnknownTarget)?)
    }

    async fn read_state_row(self) -> Result<(Version, AuthorizationStateRow), StoreError> {
        Ok(Row::into_parts_or_default(self.store.read(AuthorizationStateRow::ID).await?))
    }
}

fn prepare_change(
    event: Event,
    suspension: Suspension,
    version: Version,
    row: &AuthorizationStateRow,
) -> PreparedChange<Suspension> {
    let write = Write::replace(AuthorizationStateRow::ID, version, row);
    PreparedChange::new(Transaction::new(LedgerEntry::new(event, &suspension), [write]), suspension)
}
