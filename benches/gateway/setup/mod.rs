//! Prepares a workload: binaries, config, credential and stored data.

mod binaries;
pub(crate) mod case;
mod deployment;
pub(crate) mod harness;
mod login;
mod seed;

use anyhow::{Context, Result};

use self::case::Case;
use self::deployment::Deployment;
use self::harness::Harness;
use crate::subject::{Build, Subject};
use crate::workload::{Action, Workload};

const QUICK_HISTORY_SIZE: u32 = 100;

pub(crate) async fn prepare_case<'a>(
    harness: &'a Harness,
    workload: &'a Workload,
) -> Result<Case<'a>> {
    let deployment = match workload.catalog_size {
        Some(size) => {
            let url = harness.upstream.get_url(workload.upstream_kind, size);
            Deployment::with_upstream(&url, workload, &harness.binaries.current.cli).await?
        }
        None => Deployment::with_defaults()?,
    };
    let mut case = Case { harness, workload, deployment, bearer_token: String::new() };
    case.bearer_token = login::obtain_bearer_token(&case)
        .await
        .with_context(|| case.deployment.read_diagnostics())?;
    if let Action::Propose { mut history_size, .. } = workload.action {
        if harness.options.quick {
            history_size = history_size.min(QUICK_HISTORY_SIZE);
        }
        for subject in Subject::list_all(workload, &harness.options) {
            // Both builds use the same store, so it is seeded once.
            if let Subject::Gateway(Build::Current, _, store) = subject {
                seed::seed_store(&case, store, history_size)
                    .await
                    .with_context(|| case.deployment.read_diagnostics())?;
            }
        }
    }
    Ok(case)
}

/// Deletes the case's proposals from Postgres, because the next workload uses the same database.
pub(crate) async fn clean_up_case(case: Case<'_>) -> Result<()> {
    if matches!(case.workload.action, Action::Propose { .. }) && case.harness.database.is_some() {
        seed::delete_postgres_items(&case).await?;
    }
    Ok(())
}
