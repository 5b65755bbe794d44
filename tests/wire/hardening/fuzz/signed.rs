//! Fuzzes signed values, cookies and forms, which unauthenticated clients can send.

use http::Method;
use serde_json::{Value, json};

use super::{assert_no_panic, ensure, escape_query, fuzz_target, validate_response};
use crate::support::browser::OAuthClient;
use crate::support::provider::Provider;
use crate::support::upstream::create_json_response;
use crate::support::{
    HUMAN_KEY, MockServer, ProtocolMode, TestEnvironment, build_config, config_with_upstream,
};

/// Never requested. No sample contains an HTTPS URL, because the gateway fetches one given as
/// `client_id`.
const REDIRECT_URI: &str = "http://127.0.0.1/back";

/// Replaces each byte of `input` that is not printable ASCII, so that it is a valid header value.
fn to_header_value(input: &[u8]) -> String {
    input.iter().map(|&byte| if matches!(byte, b' '..=b'~') { byte.into() } else { '~' }).collect()
}

fn expect_string(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}")).to_owned()
}

#[tokio::test]
async fn only_an_unmodified_credential_authenticates() {
    let provider = Provider::new().await;
    let environment =
        TestEnvironment::new(&build_config(json!({ "jwt": provider.build_config(json!({})) })))
            .with_database()
            .await;
    let gateway = environment.serve().await;
    let tokens =
        OAuthClient::register(&gateway).await.obtain_tokens(&gateway, HUMAN_KEY, "agt_main").await;
    let identity = gateway.human().post("/v1/identities", json!({ "id": "agt_new" })).await;
    let session = gateway.anonymous().post("/oauth/session", json!({ "key": HUMAN_KEY })).await;
    let cookie = session.header("set-cookie").unwrap().split(';').next().unwrap();
    let keys = [
        expect_string(&tokens["access_token"]),
        expect_string(&identity.json["key"]),
        provider.issue_token(json!({})),
    ];
    let anonymous = gateway.anonymous();
    let try_authenticate = async |header, value: &str| {
        let client = anonymous.clone().with_header(header, value);
        validate_response(client.try_send(Method::GET, "/v1/projects", "").await)
            .map(|response| response.status == 200)
    };

    for key in &keys {
        assert_eq!(try_authenticate("authorization", &format!("Bearer {key}")).await, Ok(true));
    }
    fuzz_target("tokens", 120, &keys, async |_, input| {
        let key = to_header_value(input);
        let is_unmodified = keys.iter().any(|original| original == key.trim());
        ensure(
            try_authenticate("authorization", &format!("Bearer {key}")).await? == is_unmodified,
            "a mutated value was accepted, or the original was rejected",
        )
    })
    .await;

    assert_eq!(try_authenticate("cookie", cookie).await, Ok(true));
    fuzz_target(
        "cookies",
        80,
        &[cookie, &format!("a=\"b\"; {cookie}; gmcp_flow=c")],
        async |_, input| {
            let cookies = to_header_value(input);
            let has_original = cookies.split(';').any(|pair| pair.trim() == cookie);
            ensure(!try_authenticate("cookie", &cookies).await? || has_original, "accepted")
        },
    )
    .await;

    // These tokens have valid signatures, so they reach the code that parses claims.
    let claims = provider.build_claims(
        json!({ "aud": ["a", "governed-mcp"], "nbf": 1, "scope": "mcp a", "groups": ["g"] }),
    );
    fuzz_target("claims", 40, &[claims], async |_, input| {
        let Ok(claims @ Value::Object(_)) = serde_json::from_slice(input) else { return Ok(()) };
        let mut changes = provider.build_claims(json!({}));
        changes.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
        try_authenticate("authorization", &format!("Bearer {}", provider.issue_token(changes)))
            .await
            .map(drop)
    })
    .await;
    assert_no_panic(gateway).await;
}

#[tokio::test]
async fn only_an_unmodified_handle_is_accepted() {
    let mock = MockServer::new(ProtocolMode::Modern).await;
    let input_request = json!({ "resultType": "input_required", "requestState": "theirs" });
    mock.on_method("tools/call", move |request| {
        create_json_response(request.build_result(&input_request))
    });
    let gateway =
        TestEnvironment::new(&config_with_upstream(&mock)).with_lockfile().await.serve().await;
    let agent = gateway.agent();
    let session = agent.call_tool("context_need", json!({ "tools": ["status"] })).await;
    let input_required = agent.call_tool("up__echo", json!({})).await;
    let handles = [
        expect_string(&session.output()["sessionId"]),
        expect_string(&input_required.result()["requestState"]),
    ];
    let is_accepted = async |index, handle: &str| {
        let (method, params, success_marker) = if index == 0 {
            ("tools/list", json!({ "sessionId": handle }), r#""name":"status""#)
        } else {
            (
                "tools/call",
                json!({ "name": "up__echo", "arguments": {}, "requestState": handle }),
                "input_required",
            )
        };
        let (client, body) = agent.prepare_request(method, params);
        validate_response(client.try_send(Method::POST, "/mcp", body).await)
            .map(|response| response.text.contains(success_marker))
    };
    for (index, handle) in handles.iter().enumerate() {
        assert_eq!(is_accepted(index, handle).await, Ok(true));
    }
    fuzz_target("handles", 80, &handles, async |index, input| {
        let handle = String::from_utf8_lossy(input);
        ensure(
            is_accepted(index, &handle).await? == (handle == handles[index]),
            "a mutated value was accepted, or the original was rejected",
        )
    })
    .await;
    assert_no_panic(gateway).await;
}

#[tokio::test]
async fn mutated_oauth_forms_grant_no_tokens_or_sessions() {
    let environment = TestEnvironment::with_default_config().with_database().await;
    let gateway = environment.serve().await;
    let oauth_client = OAuthClient::register_with_metadata(&gateway, "Test", REDIRECT_URI).await;
    let redirect_params = [("redirect_uri", REDIRECT_URI)];
    let code = oauth_client.obtain_code(&gateway, HUMAN_KEY, "agt_main", &redirect_params).await;
    let refresh_token = expect_string(
        &oauth_client.redeem_code(&gateway, &code, &redirect_params).await.expect_status(200)["refresh_token"],
    );
    let id = &oauth_client.id;
    let url = oauth_client.build_authorize_url(&gateway, &redirect_params);
    let cases = [
        ("GET /oauth/authorize", url.split_once('?').unwrap().1.to_owned()),
        ("GET /oauth/callback", "code=a&state=b&error=c".to_owned()),
        (
            "POST /oauth/token",
            format!("grant_type=refresh_token&client_id={id}&refresh_token={refresh_token}"),
        ),
        (
            "POST /oauth/token",
            format!("grant_type=authorization_code&client_id={id}&code={code}&code_verifier=a"),
        ),
        ("POST /oauth/revoke", format!("token={id}")),
        ("POST /oauth/sign-in", format!("key={HUMAN_KEY}&next=%2Foauth%2Fauthorize%3Fa%3Db")),
        (
            "POST /oauth/register",
            json!({ "client_name": "é", "redirect_uris": [REDIRECT_URI, "app:/a"] }).to_string(),
        ),
    ];
    let anonymous = gateway.anonymous();
    fuzz_target("forms", 140, &cases.each_ref().map(|(_, form)| form), async |index, input| {
        let response = validate_response(match cases[index].0.split_once(' ').unwrap() {
            ("GET", path) => {
                anonymous
                    .try_send(Method::GET, &format!("{path}?{}", escape_query(input)), "")
                    .await
            }
            (_, path) => anonymous.try_send(Method::POST, path, input.to_vec()).await,
        })?;
        let has_value =
            |secret: &str| form_urlencoded::parse(input).any(|(_, value)| value.trim() == secret);
        ensure(
            response.json["access_token"].is_null() || (has_value(&refresh_token) && has_value(id)),
            "tokens were issued",
        )?;
        ensure(
            response.header("set-cookie").is_none_or(|cookie| !cookie.contains("session="))
                || has_value(HUMAN_KEY),
            "signed in",
        )
    })
    .await;
    assert_no_panic(gateway).await;
}
