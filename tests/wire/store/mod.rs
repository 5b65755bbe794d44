//! Tests that need a store. They run on SQLite, or on the Postgres server at `TEST_DATABASE_URL`.

mod activation;
mod approvals;
mod audit;
mod bookmarks;
mod connections;
mod console;
mod crashes;
mod decisions;
mod denials;
mod evidence;
mod golden;
mod governance;
mod held_calls;
mod idempotency;
mod identities;
mod limits;
mod migrations;
mod oauth;
mod postgres;
mod pruning;
mod simulation;
mod spend;
mod suspensions;
mod tampering;
mod vault;

use crate::support::{MockServer, ProtocolMode, TestEnvironment, config_with_upstream};

async fn create_store_environment() -> (MockServer, TestEnvironment) {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let environment = TestEnvironment::new(&config_with_upstream(&mock))
        .with_database()
        .await
        .with_lockfile()
        .await;
    (mock, environment)
}
