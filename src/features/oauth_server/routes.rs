//! The OAuth endpoints, and `/v1/grants`.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{Method, StatusCode};
use percent_encoding::percent_decode;
use serde::{Deserialize, Serialize};

use super::client::register_client;
use super::consent_page::{show_consent_page, submit_consent};
use super::error::OAuthError;
use super::grants::prepare_revocation;
use super::metadata::{get_resource_metadata, get_server_metadata};
use super::token::{TokenRequest, issue_tokens, revoke_token};
use crate::api::{
    ApiError, ListItem, Paged, Paging, PublicRoute, Query, Response, RestRequest, Route,
    parse_form, response,
};
use crate::auth::Grant;
use crate::config::Role;
use crate::features::sign_in::{OAuthRequest, serve_document, serve_endpoint, serve_page};
use crate::json::Empty;
use crate::runtime::PreparedChange;
use crate::store::PageAction;

pub(crate) const PUBLIC_ROUTES: &[PublicRoute] = &[
    PublicRoute::new(Method::GET, "/.well-known/oauth-authorization-server", |request| {
        serve_document(request, get_server_metadata)
    }),
    PublicRoute::new(Method::GET, "/.well-known/oauth-protected-resource*", |request| {
        serve_document(request, get_resource_metadata)
    }),
    PublicRoute::new(Method::POST, "/oauth/register", |request| {
        serve_document(request, |request| {
            Ok(build_response(StatusCode::CREATED, register_client(request.context, request.body)))
        })
    }),
    PublicRoute::new(Method::POST, "/oauth/token", |request| {
        serve_endpoint(request, handle_token_request)
    }),
    PublicRoute::new(Method::POST, "/oauth/revoke", |request| {
        serve_endpoint(request, handle_revocation_request)
    }),
    PublicRoute::new(Method::GET, "/oauth/authorize", |request| {
        serve_page(request, show_consent_page)
    }),
    PublicRoute::new(Method::POST, "/oauth/authorize", |request| {
        serve_page(request, submit_consent)
    }),
];

#[derive(Deserialize)]
struct RevocationRequest {
    token: String,
}

impl ListItem for Grant {
    const LIST_NAME: &'static str = "grants";
    const CSV_COLUMNS: &'static str = "id principal onBehalfOf clientName redirectHost scopes createdAt expiresAt refreshedAt revokedAt";
}

pub(crate) fn list_routes() -> Vec<Route> {
    let routes = [
        Route::new(Method::GET, "grants", "List the grants to OAuth clients", list_grants)
            .with_query::<Paging>(),
        Route::transactional(Method::DELETE, "grants/*", "Revoke a grant", delete_grant),
    ];
    routes.map(|route| route.with_role(Role::Admin)).into()
}

/// Newest first.
async fn list_grants(request: &RestRequest) -> Result<Paged<Grant>, ApiError> {
    let store = request.context.get_store(request.caller.org())?;
    let Paging { limit, cursor } = Query::parse(request)?;
    Ok(Paged(store.read_page(cursor, limit, |row| PageAction::Take(row.value)).await?))
}

async fn delete_grant(request: &RestRequest) -> Result<PreparedChange<Grant>, ApiError> {
    let org = request.caller.org();
    Ok(prepare_revocation(&request.context, org, &request.id, "an admin revoked it").await?)
}

async fn handle_token_request(request: OAuthRequest<'_>) -> Result<Response, ApiError> {
    let result = match parse_token_request(&request) {
        Ok(token_request) => issue_tokens(request.context, &token_request).await,
        Err(error) => Err(error),
    };
    Ok(build_response(StatusCode::OK, result))
}

async fn handle_revocation_request(request: OAuthRequest<'_>) -> Result<Response, ApiError> {
    let result = match parse_form(request.body) {
        Ok(RevocationRequest { token }) => revoke_token(request.context, &token).await,
        Err(message) => Err(OAuthError::MalformedForm(message)),
    };
    Ok(build_response(StatusCode::OK, result.map(|()| Empty {})))
}

fn parse_token_request(request: &OAuthRequest<'_>) -> Result<TokenRequest, OAuthError> {
    let mut form: TokenRequest = parse_form(request.body).map_err(OAuthError::MalformedForm)?;
    // Every client is public, but some send their id by Basic authentication.
    if form.client_id.is_empty() {
        form.client_id = parse_basic_username(request.head).ok_or(OAuthError::ClientIdMissing)?;
    }
    Ok(form)
}

fn parse_basic_username(head: &Parts) -> Option<String> {
    let encoded = head.headers.get(AUTHORIZATION)?.as_bytes().strip_prefix(b"Basic ")?;
    let credentials = BASE64_STANDARD.decode(encoded).ok()?;
    let username = credentials.split(|&byte| byte == b':').next()?;
    Some(percent_decode(username).decode_utf8().ok()?.into_owned())
}

fn build_response(
    success_status: StatusCode,
    result: Result<impl Serialize, OAuthError>,
) -> Response {
    match result {
        Ok(body) => response::build_json(success_status, &body),
        Err(error) => response::build_json(error.get_status(), &error.to_response()),
    }
}
