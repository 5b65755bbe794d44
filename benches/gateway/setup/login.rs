//! Obtains a workload's credential through the same endpoints as a real client.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use regex::Regex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::net::TcpStream;

use super::case::Case;
use crate::fixture::credential::{self, ADMIN_KEY, Credential};
use crate::fixture::ids::{AGENT, AGENT_KEY};
use crate::fixture::store::Store;
use crate::host::{Endpoint, Host, Instance};
use crate::protocol::connection::{Connection, Server};
use crate::protocol::request::Request;
use crate::subject::{Build, Subject};
use crate::system::process::Process;

const VERIFIER: &str = "benchmark-verifier-0123456789abcdef0123456789";

pub(super) async fn obtain_bearer_token(case: &Case<'_>) -> Result<String> {
    match case.workload.credential {
        Credential::Configured => Ok(AGENT_KEY.to_owned()),
        Credential::Minted => mint_key(case).await,
        Credential::AccessToken => run_oauth_flow(case).await,
        Credential::Jwt => Ok(credential::sign_jwt()),
    }
}

async fn mint_key(case: &Case<'_>) -> Result<String> {
    let request =
        Request::new_rest("POST /v1/identities", &json!({ "id": "agt_minted", "scopes": ["all"] }));
    let subject = Subject::Gateway(Build::Current, Host::Http, Store::Sqlite);
    let mut gateway =
        case.start_with_request(subject, request.with_bearer_token(ADMIN_KEY), 1).await?;
    let response =
        gateway.clients.first_mut().context("the instance has no clients")?.send_request().await?;
    extract_value(str::from_utf8(&response)?, r#""key":""#)
}

async fn run_oauth_flow(case: &Case<'_>) -> Result<String> {
    let address = Server::bind(None)?.address;
    let mut command = case.deployment.build_gateway_command(
        &case.harness.binaries.current.cli,
        Store::Sqlite.get_env_var(None),
    )?;
    command.args(["serve", "--listen", &address.to_string()]);
    let gateway = Process::spawn(command, case.harness.cores)?;
    // `attach` returns once the port is open.
    let endpoint = Endpoint { address, path: String::new() };
    Instance::attach(&endpoint, gateway.id(), &Request::new_rest("GET /health", &Value::Null), 1)
        .await?;

    let mut connection = Connection::new(TcpStream::connect(address).await?)?;
    let mut send_request = async |route: &str, session: &str, body: &str, prefix: &str| {
        let length = body.len();
        let request = format!(
            "{route} HTTP/1.1\r\nhost: {address}\r\ncookie: gmcp_session={session}\r\ncontent-length: {length}\r\n\r\n{body}"
        );
        connection.send(request.as_bytes()).await?;
        let response = connection.receive().await?;
        extract_value(str::from_utf8(&[response.head, response.body].concat())?, prefix)
    };
    let metadata = r#"{"redirect_uris":["https://client.example/callback"]}"#;
    let client_id = send_request("POST /oauth/register", "", metadata, r#""client_id":""#).await?;
    let session =
        send_request("POST /oauth/sign-in", "", &format!("key={ADMIN_KEY}"), "gmcp_session=")
            .await?;
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(VERIFIER));
    let page = format!(
        "GET /oauth/authorize?client_id={client_id}&response_type=code&code_challenge={challenge}&code_challenge_method=S256"
    );
    let request = send_request(&page, &session, "", r#"name="request" value=""#).await?;
    let consent_form = format!("request={request}&principal={AGENT}");
    let code = send_request("POST /oauth/authorize", &session, &consent_form, "code=").await?;
    let grant = format!(
        "grant_type=authorization_code&client_id={client_id}&code={code}&code_verifier={VERIFIER}"
    );
    send_request("POST /oauth/token", "", &grant, r#""access_token":""#).await
}

/// Returns the key or signed value that follows `prefix` in `text`.
fn extract_value(text: &str, prefix: &str) -> Result<String> {
    let captures = Regex::new(&format!(r"{prefix}([\w.-]+)"))?
        .captures(text)
        .and_then(|captures| captures.get(1));
    Ok(captures.with_context(|| format!("no {prefix} in: {text}"))?.as_str().to_owned())
}
