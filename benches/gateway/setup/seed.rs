//! Creates and deletes the mandates and proposal history of the spend workloads.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio_postgres::NoTls;

use super::case::Case;
use crate::fixture::catalog::WRITE_TOOL;
use crate::fixture::ids::SERVER;
use crate::fixture::spend::{ADMIN, AGENT_COUNT, CAP_CENTS, get_key};
use crate::fixture::store::Store;
use crate::host::Host;
use crate::protocol::request::{CLIENT_INDEX, Request};
use crate::subject::{Build, Subject};

/// Grants each agent a mandate, then settles one proposal and copies it `history_size` times.
pub(super) async fn seed_store(case: &Case<'_>, store: Store, history_size: u32) -> Result<()> {
    let send_request = async |request: Request, principal_name: &str, clients: u16| {
        let subject = Subject::Gateway(Build::Current, Host::Http, store);
        let mut gateway = case
            .start_with_request(
                subject,
                request.with_bearer_token(&get_key(principal_name)),
                clients,
            )
            .await?;
        let mut response = Value::Null;
        for client in &mut gateway.clients {
            response = serde_json::from_slice(&client.send_request().await?)?;
        }
        anyhow::Ok(response)
    };
    let mandate = json!({ "agent": format!("id_{CLIENT_INDEX}"), "remainingCents": CAP_CENTS });
    send_request(Request::new_rest("POST /v1/mandates", &mandate), ADMIN, AGENT_COUNT).await?;
    if history_size == 0 {
        return Ok(());
    }

    let tool = format!("{SERVER}__{WRITE_TOOL}");
    send_request(Request::new_call(case.workload.revision, &tool, "paid"), "0", 1).await?;
    let build_list_request =
        || Request::new_rest("GET /v1/proposals?state=settled&limit=2", &json!({}));
    let page = send_request(build_list_request(), ADMIN, 1).await?;
    let id = page
        .pointer("/proposals/0/id")
        .and_then(Value::as_str)
        .context("no proposal has state `settled`")?;
    // Ids sort newest first, so a suffix makes a copy older than its original.
    let copy = format!(
        "WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {history_size})
         INSERT INTO items
         SELECT org, kind, replace(id, '{id}', '{id}' || n), version, amount, expires,
                replace(value, '{id}', '{id}' || n)
         FROM (SELECT * FROM items WHERE id LIKE '%{id}%' LIMIT 100) AS original CROSS JOIN copies"
    );
    execute_sql(case, store, &copy).await?;
    let page = send_request(build_list_request(), ADMIN, 1).await?;
    ensure!(
        page.pointer("/proposals/1").is_some(),
        "the gateway does not list the copied proposals"
    );
    Ok(())
}

pub(super) async fn delete_postgres_items(case: &Case<'_>) -> Result<()> {
    let delete = format!("DELETE FROM items WHERE org = '{}'", case.deployment.org);
    execute_sql(case, Store::Postgres, &delete).await
}

async fn execute_sql(case: &Case<'_>, store: Store, sql: &str) -> Result<()> {
    let Some((_, url)) = store.get_env_var(case.harness.database.as_ref()) else {
        return Ok(
            rusqlite::Connection::open(case.deployment.get_sqlite_path())?.execute_batch(sql)?
        );
    };
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    // Vacuums now, so that autovacuum does not run under load.
    for statement in ["SET search_path = gmcp", sql, "VACUUM ANALYZE items"] {
        client.batch_execute(statement).await?;
    }
    Ok(())
}
