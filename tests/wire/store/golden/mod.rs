//! Data that a released version wrote still opens and works. See `0a0a8f5/README.md`.

mod access;
mod calls;
mod ledger;
mod spend;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;
use serde_json::{Value, json};

use crate::support::rail::{Facilitator, STRIPE_KEY, Stripe};
use crate::support::{GatewayProcess, MockServer, ProtocolMode, TestEnvironment};

/// Row kinds that `0a0a8f5` did not have. The next release's golden data must contain them.
const UNRELEASED_KINDS: &[&str] = &["session"];

/// A copy of the golden deployment, with new mocks behind its `${…_URL}` variables.
struct Fixture {
    environment: TestEnvironment,
    upstream: MockServer,
    stripe: Stripe,
    facilitator: Facilitator,
    values: Value,
}

impl Fixture {
    async fn restore() -> Self {
        let upstream = MockServer::new(ProtocolMode::Modern).await;
        let stripe = Stripe::new().await;
        let facilitator = Facilitator::new().await;
        let environment = TestEnvironment::new(&json!({}))
            .with_variable("UP_URL", &upstream.url)
            .with_variable("ACCOUNT_URL", &upstream.url)
            .with_variable("EMBEDDINGS_URL", &upstream.url)
            .with_variable("STRIPE_URL", &stripe.url)
            .with_variable("STRIPE_KEY", STRIPE_KEY)
            .with_variable("FACILITATOR_URL", &facilitator.url)
            .with_database()
            .await;
        for name in ["gateway.json", "gateway.lock.json", "gateway.embeddings.bin"] {
            fs::copy(get_path(name), environment.get_path(name)).unwrap();
        }
        let values = if environment.get_variable("DATABASE_URL").is_some() {
            // Lines that begin with a backslash are commands of psql.
            let dump = read_file("postgres.sql");
            let lines: Vec<_> = dump.lines().filter(|line| !line.starts_with('\\')).collect();
            environment.execute_sql(&lines.join("\n")).await;
            read_values("postgres")
        } else {
            fs::create_dir(environment.get_path(".governed-mcp")).unwrap();
            fs::copy(get_path("sqlite.db"), environment.get_path(".governed-mcp/gateway.db"))
                .unwrap();
            read_values("sqlite")
        };
        Self { environment, upstream, stripe, facilitator, values }
    }

    async fn serve() -> (Self, GatewayProcess) {
        let fixture = Self::restore().await;
        let gateway = fixture.environment.serve().await;
        (fixture, gateway)
    }

    /// Returns an id, key or token that was issued with this store.
    #[track_caller]
    fn get_value(&self, name: &str) -> &str {
        self.values[name].as_str().unwrap()
    }
}

fn get_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/wire/store/golden/0a0a8f5").join(name)
}

fn read_file(name: &str) -> String {
    fs::read_to_string(get_path(name)).unwrap()
}

fn read_values(store: &str) -> Value {
    serde_json::from_str(&read_file(&format!("{store}.values.json"))).unwrap()
}

/// Returns the `Stored::KIND` of every type in the source.
fn find_declared_kinds() -> BTreeSet<String> {
    let declaration = Regex::new(r#"const KIND: &(?:'static )?str = "([^"]+)""#).unwrap();
    let mut paths = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("src")];
    let mut kinds = BTreeSet::new();
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let source = fs::read_to_string(path).unwrap();
            kinds.extend(declaration.captures_iter(&source).map(|captures| captures[1].to_owned()));
        }
    }
    kinds
}

#[tokio::test]
async fn store_contains_every_row_kind() {
    let fixture = Fixture::restore().await;
    let mut kinds =
        BTreeSet::from_iter(fixture.environment.execute_sql("SELECT kind FROM gmcp.items").await);
    kinds.extend(UNRELEASED_KINDS.iter().map(ToString::to_string));
    assert_eq!(kinds, find_declared_kinds(), "add a new kind to UNRELEASED_KINDS; rename none");
}
