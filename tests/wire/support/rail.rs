//! Mocks of Stripe and of an x402 facilitator, with failure injection.

use std::collections::HashMap;
use std::future::pending;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::{FutureExt, stream};
use http_body_util::{BodyExt, StreamBody};
use jsonschema::Validator;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::MockServer;
use super::upstream::{RecordedRequest, Response, create_response, open_stream, with_header};

pub(crate) const STRIPE_KEY: &str = "sk_test_wire_private";
const METER_EVENTS_PATH: &str = "/v1/billing/meter_events";

/// Stripe's published request schema. If `TEST_DATA` is set, every request is validated against it.
pub(crate) static PUBLISHED_SCHEMA: LazyLock<Option<Validator>> = LazyLock::new(|| {
    let path = Path::new(&std::env::var_os("TEST_DATA")?).join("stripe-meter-events.openapi.json");
    let text = std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let document: Value = serde_json::from_slice(&text).unwrap();
    let content = &document["paths"][METER_EVENTS_PATH]["post"]["requestBody"]["content"];
    let schema = &content["application/x-www-form-urlencoded"]["schema"];
    Some(jsonschema::validator_for(schema).unwrap())
});

/// How the Stripe mock handles one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MockBehavior {
    Succeed,
    /// Responds 400 and echoes the API key. Neither the event nor the idempotency key is stored.
    Reject,
    /// Responds 429. Neither the event nor the idempotency key is stored.
    RateLimit,
    /// Responds 503, as a proxy would. Neither the event nor the idempotency key is stored.
    Unavailable,
    /// Bills the event and responds 500. The idempotency key then replays that response.
    InternalError,
    /// Bills the event and closes the connection.
    Disconnect,
    /// Bills the event and never responds.
    Hang,
    /// Bills the event and responds after the delay, even if the client has disconnected.
    Delay(Duration),
}

pub(crate) struct Stripe {
    pub(crate) url: String,
    mock: MockServer,
    account: Arc<Mutex<Account>>,
}

struct Account {
    behaviors: Box<dyn Iterator<Item = MockBehavior> + Send>,
    /// The request body and reply by idempotency key. The reply is `None` while the request is in flight.
    keys: HashMap<String, (String, Option<Reply>)>,
    billed_events: Vec<Value>,
    violations: Vec<String>,
}

#[derive(Clone)]
struct Reply {
    status: u16,
    body: Value,
    should_retry: bool,
}

impl Stripe {
    pub(crate) async fn new() -> Self {
        LazyLock::force(&PUBLISHED_SCHEMA);
        let account = Arc::new(Mutex::new(Account {
            behaviors: Box::new(std::iter::empty()),
            keys: HashMap::new(),
            billed_events: Vec::new(),
            violations: Vec::new(),
        }));
        let mock = MockServer::listen(None).await;
        let shared = Arc::clone(&account);
        mock.set_handler(move |request| {
            handle_stripe_request(Arc::clone(&shared), request).boxed()
        });
        Self { url: mock.origin(), mock, account }
    }

    /// Sets one behavior for each upcoming request. Later requests succeed.
    pub(crate) fn set_behaviors(
        &self,
        behaviors: impl IntoIterator<Item = MockBehavior, IntoIter: Send + 'static>,
    ) {
        self.account.lock().behaviors = Box::new(behaviors.into_iter());
    }

    /// Stripe expires idempotency keys after a day, but still deduplicates by event identifier.
    pub(crate) fn expire_idempotency_keys(&self) {
        self.account.lock().keys.clear();
    }

    /// Returns whether no delayed request is in flight.
    pub(crate) fn is_idle(&self) -> bool {
        self.account.lock().keys.values().all(|(_, reply)| reply.is_some())
    }

    pub(crate) fn recorded_requests(&self) -> Vec<RecordedRequest> {
        self.mock.recorded_requests()
    }

    pub(crate) fn billed_events(&self) -> Vec<Value> {
        self.account.lock().billed_events.clone()
    }

    /// Returns the amount of each billed event, in cents.
    pub(crate) fn billed_amounts(&self) -> Vec<u64> {
        let cents = |event: &Value| event["payload"]["value"].as_str().unwrap().parse().unwrap();
        self.billed_events().iter().map(cents).collect()
    }
}

/// Fails the test if the mock received a request that Stripe would reject.
impl Drop for Stripe {
    fn drop(&mut self) {
        let violations = &self.account.lock().violations;
        assert!(
            violations.is_empty() || std::thread::panicking(),
            "invalid Stripe requests: {violations:#?}"
        );
    }
}

async fn handle_stripe_request(account: Arc<Mutex<Account>>, request: RecordedRequest) -> Response {
    let behavior = account.lock().behaviors.next().unwrap_or(MockBehavior::Succeed);
    if let Some(violation) = find_violation(&request) {
        account.lock().violations.push(format!("{}: {violation}", request.text));
        return Reply::error(400, "invalid_request_error", &violation).into();
    }
    let reply = match behavior {
        MockBehavior::Unavailable => {
            return create_response(503, "text/html", "<h1>Unavailable</h1>");
        }
        MockBehavior::RateLimit => {
            Reply::error(429, "invalid_request_error", "Too many requests").into_retryable()
        }
        MockBehavior::Reject => {
            Reply::error(400, "invalid_request_error", &format!("No meter for {STRIPE_KEY}"))
        }
        // A spawned task keeps running if the client disconnects.
        _ => tokio::spawn(process_meter_event(account, request, behavior)).await.unwrap(),
    };
    match behavior {
        MockBehavior::Hang => pending().await,
        MockBehavior::Disconnect => create_broken_response(),
        _ => reply.into(),
    }
}

async fn process_meter_event(
    account: Arc<Mutex<Account>>,
    request: RecordedRequest,
    behavior: MockBehavior,
) -> Reply {
    let key = request.header("idempotency-key").unwrap();
    if let Some(reply) = account.lock().replay(key, &request.text) {
        return reply;
    }
    if let MockBehavior::Delay(delay) = behavior {
        tokio::time::sleep(delay).await;
    }
    let mut account = account.lock();
    let mut reply = account.bill_event(parse_meter_event(&request.text));
    if behavior == MockBehavior::InternalError {
        reply = Reply::error(500, "api_error", "Something went wrong on our end");
    }
    account.keys.insert(key.to_owned(), (request.text.clone(), Some(reply.clone())));
    reply
}

impl Account {
    /// Returns the reply for a known `key`. Reserves an unknown `key` and returns `None`.
    fn replay(&mut self, key: &str, request: &str) -> Option<Reply> {
        let Some((first_request, reply)) = self.keys.get(key) else {
            self.keys.insert(key.to_owned(), (request.to_owned(), None));
            return None;
        };
        if first_request != request {
            self.violations.push(format!(
                "{request}: the idempotency key was already used for {first_request}"
            ));
            return Some(Reply::error(400, "idempotency_error", "The parameters differ"));
        }
        let in_use =
            || Reply::error(409, "idempotency_error", "The key is in use").into_retryable();
        Some(reply.clone().unwrap_or_else(in_use))
    }

    fn bill_event(&mut self, mut event: Value) -> Reply {
        if self.billed_events.iter().any(|billed| billed["identifier"] == event["identifier"]) {
            let identifier = event["identifier"].as_str().unwrap();
            let message = format!("An event already exists with identifier {identifier}.");
            return Reply::error(400, "invalid_request_error", &message);
        }
        self.billed_events.push(event.clone());
        event["object"] = json!("billing.meter_event");
        event["created"] = event["timestamp"].clone();
        event["livemode"] = json!(false);
        Reply { status: 200, body: event, should_retry: false }
    }
}

impl Reply {
    fn error(status: u16, kind: &str, message: &str) -> Self {
        Self {
            status,
            body: json!({ "error": { "type": kind, "message": message } }),
            should_retry: false,
        }
    }

    fn into_retryable(self) -> Self {
        Self { should_retry: true, ..self }
    }
}

impl From<Reply> for Response {
    fn from(reply: Reply) -> Self {
        let response = create_response(reply.status, "application/json", reply.body.to_string());
        with_header(response, "stripe-should-retry", &reply.should_retry.to_string())
    }
}

/// Converts a form-encoded request body to the equivalent JSON.
pub(crate) fn parse_meter_event(form: &str) -> Value {
    let mut event = json!({});
    for (name, value) in form_urlencoded::parse(form.as_bytes()) {
        match (name.strip_suffix(']').and_then(|name| name.split_once('[')), value.parse::<i64>()) {
            (Some((outer, inner)), _) => event[outer][inner] = json!(value),
            (None, Ok(seconds)) if name == "timestamp" => event["timestamp"] = json!(seconds),
            (None, _) => event[&*name] = json!(value),
        }
    }
    event
}

/// Checks Stripe's documented rules, and requires the optional fields without which a retry could bill twice.
fn find_violation(request: &RecordedRequest) -> Option<String> {
    let event = parse_meter_event(&request.text);
    if let Some(Err(error)) = PUBLISHED_SCHEMA.as_ref().map(|schema| schema.validate(&event)) {
        return Some(error.to_string());
    }
    let header = |name| request.header(name).unwrap_or_default();
    let now = jiff::Timestamp::now().as_second();
    let value = event["payload"]["value"].as_str().unwrap_or_default();
    let rules = [
        ("route", request.method == "POST" && request.uri == METER_EVENTS_PATH),
        ("key", header("authorization") == format!("Bearer {STRIPE_KEY}")),
        ("content type", header("content-type").starts_with("application/x-www-form-urlencoded")),
        ("Stripe-Version", !header("stripe-version").is_empty()),
        ("Idempotency-Key", (1..=255).contains(&header("idempotency-key").len())),
        ("event_name", event["event_name"].is_string()),
        ("identifier", event["identifier"].as_str().is_some_and(|text| text.len() <= 100)),
        ("customer", event["payload"]["stripe_customer_id"].is_string()),
        ("value", value.len() <= 15 && value.parse::<u64>().is_ok()),
        (
            "timestamp",
            event["timestamp"]
                .as_i64()
                .is_some_and(|timestamp| (now - 35 * 86_400..now + 300).contains(&timestamp)),
        ),
    ];
    rules.iter().find(|(_, is_satisfied)| !is_satisfied).map(|(name, _)| format!("invalid {name}"))
}

fn create_broken_response() -> Response {
    let broken = stream::iter([Err(std::io::ErrorKind::BrokenPipe.into())]);
    create_response(502, "application/json", "").map(|_| StreamBody::new(broken).boxed_unsync())
}

/// How the facilitator mock settles a valid payment.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SettlementBehavior {
    Confirm,
    /// Transfers nothing.
    Fail,
    /// Broadcasts the transfer and reports it as unconfirmed.
    Pending,
    /// Broadcasts the transfer and closes the connection.
    Disconnect,
}

/// Accepts any signature except `forged`. As on a blockchain, each nonce transfers funds once.
pub(crate) struct Facilitator {
    pub(crate) url: String,
    mock: MockServer,
    state: Arc<Mutex<FacilitatorState>>,
}

struct FacilitatorState {
    behavior: SettlementBehavior,
    transfers: Vec<Value>,
}

impl Facilitator {
    pub(crate) async fn new() -> Self {
        let state =
            FacilitatorState { behavior: SettlementBehavior::Confirm, transfers: Vec::new() };
        let state = Arc::new(Mutex::new(state));
        let mock = MockServer::listen(None).await;
        let shared = Arc::clone(&state);
        mock.intercept(move |request| {
            let state = &mut *shared.lock();
            Some(handle_facilitator_request(request, state.behavior, &mut state.transfers))
        });
        Self { url: mock.origin(), mock, state }
    }

    pub(crate) fn set_behavior(&self, behavior: SettlementBehavior) {
        self.state.lock().behavior = behavior;
    }

    /// Holds the next request. The receiver yields a sender for its response body.
    pub(crate) fn hold_next_request(
        &self,
    ) -> mpsc::UnboundedReceiver<mpsc::UnboundedSender<String>> {
        let (sender, receiver) = mpsc::unbounded_channel();
        let sender = Mutex::new(Some(sender));
        self.mock.intercept(move |_| {
            let (body, response) = open_stream();
            sender.lock().take()?.send(body).unwrap();
            Some(with_header(response, "content-type", "application/json"))
        });
        receiver
    }

    /// Returns the authorizations that transferred funds.
    pub(crate) fn transfers(&self) -> Vec<Value> {
        self.state.lock().transfers.clone()
    }

    pub(crate) fn posted_bodies(&self, path: &str) -> Vec<Value> {
        let requests =
            self.mock.recorded_requests().into_iter().filter(|request| request.uri == path);
        requests.map(|request| serde_json::from_str(&request.text).unwrap()).collect()
    }
}

fn handle_facilitator_request(
    request: &RecordedRequest,
    behavior: SettlementBehavior,
    transfers: &mut Vec<Value>,
) -> Response {
    let reply = |status, body: Value| create_response(status, "application/json", body.to_string());
    let body: Value = serde_json::from_str(&request.text).unwrap();
    let payload = &body["paymentPayload"]["payload"];
    let terms = &body["paymentRequirements"];
    let transfer = &payload["authorization"];
    let is_valid = body["x402Version"] == 2
        && payload["signature"] != "forged"
        && transfer["to"] == terms["payTo"]
        && transfer["value"] == terms["amount"];
    let is_spent = transfers.iter().any(|earlier| earlier["nonce"] == transfer["nonce"]);
    if request.uri == "/verify" {
        return reply(
            200,
            if is_valid && !is_spent {
                json!({ "isValid": true, "payer": transfer["from"] })
            } else {
                json!({ "isValid": false, "invalidReason": "invalid_payload" })
            },
        );
    }
    let failure = |reason, transaction: &Value| json!({ "success": false, "errorReason": reason, "transaction": transaction, "network": terms["network"] });
    if !is_valid || matches!(behavior, SettlementBehavior::Fail) {
        return reply(200, failure("insufficient_funds", &json!("")));
    }
    if !is_spent {
        transfers.push(transfer.clone());
    }
    match behavior {
        SettlementBehavior::Pending => {
            reply(500, failure("settlement_pending", &transfer["nonce"]))
        }
        SettlementBehavior::Disconnect => create_broken_response(),
        _ => reply(
            200,
            json!({ "success": true, "transaction": transfer["nonce"], "network": terms["network"], "payer": transfer["from"] }),
        ),
    }
}
