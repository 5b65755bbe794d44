//! Signing in and out: JSON for the console, and forms for the pages under `/oauth/`.

use http::{Method, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::cookie::Cookie;
use super::session::{
    close_session, get_provider, has_provider_sign_in, open_key_session, open_provider_session,
};
use super::{
    AuthorizationFlow, OAuthRequest, Session, build_callback_url, render_alert,
    render_sign_in_page, serve_document, serve_endpoint, serve_page,
};
use crate::api::{ApiError, PublicRoute, Response, response};
use crate::auth::{AGENT_KEY_VARIABLE, HUMAN_KEY_VARIABLE, Principal, demo};
use crate::config::Role;
use crate::runtime::ReadOnlyContext;
use crate::upstream::oauth_client::{Callback, PendingAuthorization};

pub(crate) const PUBLIC_ROUTES: &[PublicRoute] = &[
    PublicRoute::new(Method::GET, "/oauth/session", |request| {
        serve_document(request, |request| {
            Ok(describe_session(request.context, request.session.as_ref()))
        })
    }),
    PublicRoute::new(Method::POST, "/oauth/session", |request| {
        serve_endpoint(request, create_session)
    }),
    PublicRoute::new(Method::DELETE, "/oauth/session", |request| {
        serve_endpoint(request, delete_session)
    }),
    PublicRoute::new(Method::POST, "/oauth/sign-in", |request| {
        serve_page(request, sign_in_with_key)
    }),
    PublicRoute::new(Method::GET, "/oauth/provider", |request| {
        serve_page(request, begin_provider_sign_in)
    }),
    PublicRoute::new(Method::POST, "/oauth/sign-out", |request| serve_page(request, sign_out)),
];

/// Characters that a cookie cannot contain. Percent-encoding them does not change a URL's meaning.
const COOKIE_ESCAPES: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b',').add(b';').add(b'\\');

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SessionRequest {
    key: String,
}

#[derive(Deserialize)]
struct SignInForm {
    #[serde(default)]
    key: String,
    #[serde(default, rename = "next")]
    return_path: String,
}

/// Reading it needs no credential, so the console can request it before it renders anything.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SessionDescription<'a> {
    principal: Option<&'a Principal>,
    roles: &'a [Role],
    has_store: bool,
    has_provider: bool,
    url: Option<&'a str>,
    demo: Option<DemoKeys>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DemoKeys {
    human_key: Option<&'static str>,
    agent_key: Option<&'static str>,
}

/// Handles the identity provider's `callback`, which the caller has matched to `authorization`.
pub(crate) async fn finish_provider_sign_in(
    request: &OAuthRequest<'_>,
    authorization: &PendingAuthorization,
    callback: &Callback,
) -> Result<Response, ApiError> {
    let context = request.context;
    let session = open_provider_session(context, authorization, callback).await?;
    let return_path = Cookie::ReturnPath.read_value(context, request.head);
    let mut response = build_local_redirect(return_path.as_deref().unwrap_or(""));
    Cookie::Session.set_value(context, &mut response, &session.token)?;
    Cookie::ReturnPath.clear_value(context, &mut response);
    Ok(response)
}

async fn create_session(request: OAuthRequest<'_>) -> Result<Response, ApiError> {
    let context = request.context;
    request.check_same_origin()?;
    let SessionRequest { key } = serde_json::from_slice(request.body)
        .map_err(|_| ApiError::BadRequest(r#"send {"key": "…"}"#.to_owned()))?;
    let session = open_key_session(context, &key).await?;
    let mut response = describe_session(context, Some(&session));
    Cookie::Session.set_value(context, &mut response, &session.token)?;
    Ok(response)
}

async fn delete_session(request: OAuthRequest<'_>) -> Result<Response, ApiError> {
    request.check_same_origin()?;
    end_session(&request, describe_session(request.context, None)).await
}

async fn sign_in_with_key(request: OAuthRequest<'_>) -> Result<Response, ApiError> {
    let context = request.context;
    let SignInForm { key, return_path } = request.parse_same_origin_form()?;
    match open_key_session(context, &key).await.map_err(ApiError::from) {
        Ok(session) => {
            let mut response = build_local_redirect(&return_path);
            Cookie::Session.set_value(context, &mut response, &session.token)?;
            Ok(response)
        }
        Err(error) => {
            let alert = render_alert(&error.to_string());
            Ok(render_sign_in_page(context, error.status(), &alert, &return_path))
        }
    }
}

async fn begin_provider_sign_in(request: OAuthRequest<'_>) -> Result<Response, ApiError> {
    let context = request.context;
    let SignInForm { return_path, .. } = request.parse_query()?;
    let provider = get_provider(context)?;
    let (authorization, url) = provider.begin_sign_in(build_callback_url(context)?).await?;
    let flow = AuthorizationFlow::<()> { authorization, link: None };
    let mut response = flow.build_redirect(context, &url)?;
    let return_path = utf8_percent_encode(&return_path, COOKIE_ESCAPES).to_string();
    Cookie::ReturnPath.set_value(context, &mut response, &return_path)?;
    Ok(response)
}

async fn sign_out(request: OAuthRequest<'_>) -> Result<Response, ApiError> {
    let SignInForm { return_path, .. } = request.parse_same_origin_form()?;
    end_session(&request, build_local_redirect(&return_path)).await
}

/// Closes the session of `request`, if it has one, and clears the cookie in `response`.
async fn end_session(
    request: &OAuthRequest<'_>,
    mut response: Response,
) -> Result<Response, ApiError> {
    if let Some(session) = &request.session {
        close_session(request.context, session).await?;
    }
    Cookie::Session.clear_value(request.context, &mut response);
    Ok(response)
}

fn describe_session(context: &ReadOnlyContext, session: Option<&Session>) -> Response {
    let caller = session.map(|session| &session.caller);
    let description = SessionDescription {
        principal: caller.map(|caller| &caller.principal),
        roles: caller.map_or(&[], |caller| &caller.config.roles),
        has_store: context.has_store(),
        has_provider: has_provider_sign_in(context),
        url: context.get_public_url(),
        demo: context.is_demo().then(|| DemoKeys {
            human_key: demo::get_key(HUMAN_KEY_VARIABLE),
            agent_key: demo::get_key(AGENT_KEY_VARIABLE),
        }),
    };
    response::build_json(StatusCode::OK, &description)
}

/// The location is relative to `/oauth/`, so that no `return_path` can redirect to another origin.
fn build_local_redirect(return_path: &str) -> Response {
    let path = return_path.trim_start_matches(['/', '\\']);
    let path = if path.bytes().all(|byte| byte.is_ascii_graphic()) { path } else { "" };
    response::build_redirect(&format!("../{path}"))
}
