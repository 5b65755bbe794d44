//! The gateway instances, and a load balancer that routes each request to a random one.

use std::cell::{Cell, RefCell};

use fastrand::Rng;
use http::Method;
use serde_json::Value;
use tokio::sync::Mutex;

use super::fixture::{Fixture, Principal, SECRET_MARKER};
use super::invariants::{Invariant, assert_no_secret};
use crate::support::{Client, GatewayProcess, Process, TestResponse, wait_until};

pub(super) const INSTANCE_COUNT: usize = 3;

pub(super) struct Cluster {
    /// The `GATEWAY_SECRET` of newly started instances.
    pub(super) secrets: RefCell<String>,
    pub(super) receipts: RefCell<Vec<Value>>,
    pub(super) initial_public_key: String,
    pub(super) is_skewed: bool,
    instances: Mutex<Vec<GatewayProcess>>,
    clients: RefCell<Vec<Client>>,
    rng: RefCell<Rng>,
    request_count: Cell<usize>,
}

pub(super) fn build_gateway_secret(generation: usize) -> String {
    format!("{SECRET_MARKER}gateway-secret-{generation:020}")
}

impl Cluster {
    pub(super) async fn new(fixture: &Fixture, rng: Rng, is_skewed: bool) -> Self {
        let mut instances = Vec::new();
        for index in 0..INSTANCE_COUNT {
            set_clock_offset(fixture, index, 0);
            instances
                .push(start_instance(fixture, index, &build_gateway_secret(0), is_skewed).await);
        }
        Self {
            secrets: build_gateway_secret(0).into(),
            receipts: RefCell::default(),
            initial_public_key: instances[0].fetch_public_key().await,
            is_skewed,
            clients: RefCell::new(instances.iter().map(GatewayProcess::anonymous).collect()),
            instances: instances.into(),
            rng: rng.into(),
            request_count: Cell::new(0),
        }
    }

    /// Starts a replacement for the instance at `index`, then kills the old one with SIGKILL.
    pub(super) async fn replace(&self, fixture: &Fixture, index: usize) {
        let mut instances = self.instances.lock().await;
        let secrets = self.secrets.borrow().clone();
        let replacement = start_instance(fixture, index, &secrets, self.is_skewed).await;
        self.clients.borrow_mut()[index] = replacement.anonymous();
        let output = std::mem::replace(&mut instances[index], replacement).stop().await;
        assert_no_secret(&output.stdout);
        assert_no_secret(&output.stderr);
        assert!(!output.stderr.contains("panicked"), "{}", output.stderr);
    }

    pub(super) async fn fetch_public_key(&self) -> String {
        self.instances.lock().await[0].fetch_public_key().await
    }

    pub(super) fn request_count(&self) -> usize {
        self.request_count.get()
    }

    pub(super) fn pick_client(&self, principal: Principal) -> Client {
        let client = self.clients.borrow()[self.rng.borrow_mut().usize(..INSTANCE_COUNT)].clone();
        client.with_header("authorization", &format!("Bearer {}", principal.key))
    }

    /// Returns `None` if the instance is killed before it responds.
    pub(super) async fn send(
        &self,
        client: &Client,
        method: Method,
        path: &str,
        body: String,
    ) -> Option<TestResponse> {
        let response = client.try_send(method, path, body).await;
        self.request_count.set(self.request_count.get() + 1);
        let response = response?;
        assert_no_secret(&response.text);
        self.receipts
            .borrow_mut()
            .extend(response.json.pointer("/result/_meta/governed/receipt").cloned());
        Some(response)
    }

    /// Sends one request. Returns the body if the status is 200.
    pub(super) async fn post(
        &self,
        principal: Principal,
        path: &str,
        body: &Value,
    ) -> Option<Value> {
        let response =
            self.send(&self.pick_client(principal), Method::POST, path, body.to_string()).await?;
        Invariant::InstancesConsistent
            .assert_holds([200, 409, 502, 503].contains(&response.status), (path, &response));
        (response.status == 200).then_some(response.json)
    }

    /// Repeats the request with `key` as its `Idempotency-Key` until an instance executes it.
    pub(super) async fn post_idempotent(
        &self,
        principal: Principal,
        path: &str,
        body: &Value,
        key: &str,
    ) -> Value {
        let client = || self.pick_client(principal).with_header("idempotency-key", key);
        let response = self.send_with_retry(client, Method::POST, path, &body.to_string()).await;
        Invariant::InstancesConsistent.assert_holds(response.status == 200, (path, &response));
        response.json
    }

    pub(super) async fn get(&self, principal: Principal, path: &str) -> TestResponse {
        self.send_with_retry(|| self.pick_client(principal), Method::GET, path, "").await
    }

    async fn send_with_retry(
        &self,
        client: impl Fn() -> Client,
        method: Method,
        path: &str,
        body: &str,
    ) -> TestResponse {
        wait_until(async || {
            let response = self.send(&client(), method.clone(), path, body.to_owned()).await;
            response.filter(|response| ![429, 503].contains(&response.status))
        })
        .await
    }
}

/// Sets the clock offset of the instance at `index`. libfaketime rereads the file on each clock
/// read.
pub(super) fn set_clock_offset(fixture: &Fixture, index: usize, seconds: i32) {
    fixture.environment.write_file("clock", format!("{seconds:+}\n"));
    std::fs::rename(
        fixture.environment.get_path("clock"),
        fixture.environment.get_path(&format!("clock.{index}")),
    )
    .unwrap();
}

async fn start_instance(
    fixture: &Fixture,
    index: usize,
    secrets: &str,
    is_skewed: bool,
) -> GatewayProcess {
    let mut command = fixture.environment.build_cli_command();
    command.args(["serve", "--listen", "127.0.0.1:0"]).env("GATEWAY_SECRET", secrets);
    command.envs(fixture.proxy.iter().map(|(url, _)| ("DATABASE_URL", url)));
    if is_skewed {
        let library = std::env::var("TEST_FAKETIME").expect("TEST_FAKETIME is set");
        command
            .env("LD_PRELOAD", std::fs::canonicalize(library).expect("TEST_FAKETIME names a file"))
            .env("FAKETIME_TIMESTAMP_FILE", fixture.environment.get_path(&format!("clock.{index}")))
            .envs([
                ("FAKETIME_NO_CACHE", "1"),
                ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
                ("NO_FAKE_STAT", "1"),
            ]);
    }
    let gateway = GatewayProcess::wait_until_listening(Process::spawn(&mut command)).await;
    if is_skewed {
        // libfaketime creates these files for child processes and leaks them on SIGKILL.
        for name in ["faketime_shm", "sem.faketime_sem"] {
            _ = std::fs::remove_file(format!("/dev/shm/{name}_{}", gateway.process.id()));
        }
    }
    gateway
}
