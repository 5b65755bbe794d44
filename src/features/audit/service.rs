//! Reads the ledger records that a caller may see.

use crate::auth::{Caller, Principal};
use crate::config::{Kind, Role};
use crate::error::{AccessError, RequestError};
use crate::ledger::{Actor, RecordFilter, RecordPage};
use crate::runtime::RequestContext;

pub(crate) async fn find_records(
    context: &RequestContext,
    caller: &Caller,
    filter: RecordFilter,
) -> Result<RecordPage, RequestError> {
    let ledger = context.get_tenant(caller.org())?.ledger;
    let filter = restrict_filter(caller, filter)?;
    Ok(ledger.find_records(&filter).await?)
}

/// An auditor may read every record, and an agent or a service only those of which it is the actor.
pub(super) fn restrict_filter(
    caller: &Caller,
    filter: RecordFilter,
) -> Result<RecordFilter, AccessError> {
    if caller.has_role(Role::Auditor) {
        return Ok(filter);
    }
    let Principal { id, kind, subject, .. } = &caller.principal;
    let selects_only_caller = filter.actor.as_deref().is_none_or(|actor| actor == &**id)
        && (filter.subject.is_none() || filter.subject == *subject);
    if *kind == Kind::Human || !selects_only_caller || Actor::is_reserved(id) {
        return Err(AccessError::MissingRole(Role::Auditor));
    }
    Ok(RecordFilter {
        actor: Some(id.to_string()),
        subject: subject.clone(),
        is_subject_exact: true,
        ..filter
    })
}
