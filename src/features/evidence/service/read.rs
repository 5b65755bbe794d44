//! Lists and reads claims.

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::auth::Caller;
use crate::error::{NotFound, RequestError};
use crate::features::evidence::model::{Claim, ClaimSummary, ClaimView, EngineRun, LockState};
use crate::runtime::AccessBasis;
use crate::store::{Page, PageAction, ReadOnlyStore, Row, StoreError};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ClaimFilter {
    #[serde(alias = "state")]
    lock_state: Option<LockState>,
    agent_id: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

/// Newest first. A human with any role sees every claim, and any other caller only those that it owns.
pub(crate) async fn list_claims(
    store: ReadOnlyStore,
    caller: &Caller,
    filter: ClaimFilter,
) -> Result<Page<ClaimSummary>, StoreError> {
    let select_claim = |row: Row<Claim>| {
        let claim = row.value;
        let is_match = (caller.has_any_role() || claim.is_owned_by(caller))
            && filter.lock_state.is_none_or(|state| state == claim.get_lock_state())
            && filter.agent_id.as_ref().is_none_or(|agent_id| *agent_id == claim.agent_id);
        PageAction::take_if(is_match, claim.into_summary())
    };
    store.read_page(filter.cursor, filter.limit, select_claim).await
}

/// With `AccessBasis::Owner`, another caller's claim is reported as not found.
pub(crate) async fn read_claim(
    store: ReadOnlyStore,
    caller: &Caller,
    id: &str,
    basis: AccessBasis,
) -> Result<Row<Claim>, RequestError> {
    match store.read::<Claim>(id).await? {
        Some(row) if basis == AccessBasis::Role || row.value.is_owned_by(caller) => Ok(row),
        _ => Err(NotFound("claim").into()),
    }
}

/// As [`read_claim`], with the inputs and payload of each engine run.
pub(crate) async fn read_full_claim(
    store: ReadOnlyStore,
    caller: &Caller,
    id: &str,
    basis: AccessBasis,
) -> Result<ClaimView, RequestError> {
    let mut claim = read_claim(store, caller, id, basis).await?.value;
    claim.engine_outputs = read_engine_runs(store, &claim).await?;
    Ok(claim.into_view())
}

/// Omits a run whose row is missing.
pub(super) async fn read_engine_runs(
    store: ReadOnlyStore,
    claim: &Claim,
) -> Result<Vec<EngineRun>, StoreError> {
    let reads: Vec<_> =
        claim.engine_outputs.iter().map(|run| store.read::<EngineRun>(&run.id)).collect();
    let rows = try_join_all(reads).await?;
    Ok(rows.into_iter().flatten().map(|row| row.value).collect())
}
