//! `/v1/connections`, and the public routes of the gateway as an OAuth client.

use http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::AccountRef;
use super::connect_link::build_connect_url;
use super::model::{Connection, ConnectionMetadata};
use super::pages::{handle_callback, show_connect_page, submit_connect_form};
use super::service::{CLIENT_METADATA_PATH, RemovedConnection, remove_connection};
use crate::api::{
    ApiError, Body, Json, ListItem, Paged, Paging, PublicRoute, Query, Response, RestRequest,
    Route, response,
};
use crate::config::Role;
use crate::features::sign_in::{OAuthRequest, build_callback_url, serve_document, serve_page};
use crate::store::{PageAction, Row};
use crate::upstream::oauth_client::Registration;

pub(crate) const PUBLIC_ROUTES: &[PublicRoute] = &[
    PublicRoute::new(Method::GET, CLIENT_METADATA_PATH, |request| {
        serve_document(request, get_client_metadata)
    }),
    PublicRoute::new(Method::GET, "/oauth/connect", |request| {
        serve_page(request, show_connect_page)
    }),
    PublicRoute::new(Method::POST, "/oauth/connect", |request| {
        serve_page(request, submit_connect_form)
    }),
    PublicRoute::new(Method::GET, "/oauth/callback", |request| {
        serve_page(request, handle_callback)
    }),
];

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ConnectLinkRequest {
    server: String,
}

#[derive(Serialize, JsonSchema)]
struct ConnectLinkResponse {
    /// The page at which the caller connects the account.
    url: String,
}

impl ListItem for ConnectionMetadata {
    const LIST_NAME: &'static str = "connections";
    const CSV_COLUMNS: &'static str = "id server person connectedBy connectedAt refreshedAt";
}

pub(crate) fn list_routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "connections", "List the connected accounts", list_connections)
            .with_query::<Paging>()
            .with_role(Role::Admin),
        Route::new(
            Method::POST,
            "connections",
            "Make the link that connects an account",
            create_connect_link,
        ),
        Route::new(
            Method::DELETE,
            "connections/*",
            "Remove a connected account",
            delete_connection,
        )
        .with_role(Role::Admin),
    ]
}

async fn list_connections(request: &RestRequest) -> Result<Paged<ConnectionMetadata>, ApiError> {
    let store = request.context.get_store(request.caller.org())?;
    let Paging { limit, cursor } = Query::parse(request)?;
    let take_metadata = |row: Row<Connection>| PageAction::Take(row.value.metadata);
    Ok(Paged(store.read_page(cursor, limit, take_metadata).await?))
}

/// The link is for the caller's own account or, if the caller is an admin, for a shared one.
async fn create_connect_link(
    request: &RestRequest,
    Body(body): Body<ConnectLinkRequest>,
) -> Result<Json<ConnectLinkResponse>, ApiError> {
    let RestRequest { context, caller, .. } = request;
    let account = AccountRef::new(context, caller.org(), &body.server, caller.get_user_id())?;
    account.check_owner(caller)?;
    Ok(Json(ConnectLinkResponse { url: build_connect_url(context, &account)? }))
}

async fn delete_connection(request: &RestRequest) -> Result<Json<RemovedConnection>, ApiError> {
    Ok(Json(remove_connection(&request.context, &request.caller, &request.id).await?))
}

/// The gateway's client ID metadata document, which upstreams' authorization servers fetch.
fn get_client_metadata(request: &OAuthRequest<'_>) -> Result<Response, ApiError> {
    let context = request.context;
    let mut metadata = Registration::build_client_metadata(&build_callback_url(context)?, "none");
    if let Some(members) = metadata.as_object_mut() {
        members.insert("client_id".to_owned(), context.build_url(CLIENT_METADATA_PATH)?.into());
    }
    Ok(response::build_json(StatusCode::OK, &metadata))
}
