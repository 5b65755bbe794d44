//! A database per test: SQLite, or a new database on the Postgres server at `TEST_DATABASE_URL`.

use rusqlite::types::ValueRef;
use serde_json::Value;
use tokio_postgres::{NoTls, SimpleQueryMessage};

use super::{GatewayProcess, TEST_TIMEOUT, TestEnvironment};

const SQLITE_PATH: &str = ".governed-mcp/gateway.db";

impl TestEnvironment {
    pub(crate) async fn with_database(self) -> Self {
        let environment = self.without_variable("GATEWAY_STORE");
        let Ok(server) = std::env::var("TEST_DATABASE_URL") else { return environment };
        let name = format!("test_{:x}", fastrand::u64(..));
        query_postgres(&format!("{server}/postgres"), &format!("CREATE DATABASE {name}")).await;
        environment.with_variable("DATABASE_URL", &format!("{server}/{name}"))
    }

    /// Runs `sql` directly on the database and returns all cells in row order.
    pub(crate) async fn execute_sql(&self, sql: &str) -> Vec<String> {
        if let Some(url) = self.get_variable("DATABASE_URL") {
            return query_postgres(url, sql).await;
        }
        let connection = rusqlite::Connection::open(self.get_path(SQLITE_PATH)).unwrap();
        connection.busy_timeout(TEST_TIMEOUT).unwrap();
        let mut statement = connection.prepare(&sql.replace("gmcp.", "")).unwrap();
        let column_count = statement.column_count();
        let mut cells = Vec::new();
        let mut rows = statement.query([]).unwrap();
        while let Some(row) = rows.next().unwrap() {
            cells.extend((0..column_count).map(|column| match row.get_ref(column).unwrap() {
                ValueRef::Integer(number) => number.to_string(),
                other => other.as_str().unwrap_or_default().to_owned(),
            }));
        }
        cells
    }

    pub(crate) async fn dump_store(&self) -> String {
        let mut cells = self.execute_sql("SELECT * FROM gmcp.items").await;
        cells.extend(self.execute_sql("SELECT * FROM gmcp.segments").await);
        cells.join("\n")
    }

    /// Writes the ledger to `ledger.jsonl`, and returns it.
    pub(crate) async fn export_ledger(&self) -> String {
        let lines = self.run_cli(&["audit", "export", "--org", "org_a"]).await.expect_success();
        self.write_file("ledger.jsonl", &lines);
        lines
    }

    /// Asserts that the exported ledger verifies and contains each of `receipts`.
    pub(crate) async fn assert_ledger_contains(&self, receipts: &[Value]) {
        self.export_ledger().await;
        let lines: Vec<_> = receipts.iter().map(Value::to_string).collect();
        self.write_file("kept.jsonl", lines.join("\n"));
        self.run_cli(&["audit", "verify", "ledger.jsonl", "--against", "kept.jsonl"])
            .await
            .expect_success();
    }
}

impl GatewayProcess {
    pub(crate) async fn fetch_public_key(&self) -> String {
        let metadata =
            self.anonymous().get("/.well-known/governed-mcp.json").await.expect_status(200);
        metadata["publicKey"].as_str().unwrap().to_owned()
    }

    /// Returns the ledger records that match `query`, newest first.
    pub(crate) async fn fetch_records(&self, query: &str) -> Value {
        self.human().get(&format!("/v1/audit?{query}")).await.expect_status(200)["records"].take()
    }
}

async fn query_postgres(url: &str, sql: &str) -> Vec<String> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    let mut cells = Vec::new();
    for message in client.simple_query(sql).await.unwrap() {
        if let SimpleQueryMessage::Row(row) = message {
            cells.extend(
                (0..row.len()).map(|column| row.get(column).unwrap_or_default().to_owned()),
            );
        }
    }
    cells
}
