//! The page that a connect link opens, and the callback from another authorization server.

use http::StatusCode;
use maud::{Html, html};
use serde::{Deserialize, Serialize};

use super::connect_link::ConnectLink;
use super::error::AccountError;
use super::{begin_connection, finish_connection};
use crate::api::{ApiError, Response, record_denial};
use crate::crypto::Signed;
use crate::features::sign_in::{
    AuthorizationFlow, OAuthRequest, SessionError, build_callback_url, clear_flow_cookie,
    finish_provider_sign_in, render_alert, render_card, render_session_footer, render_sign_in_page,
};
use crate::runtime::check_active;
use crate::upstream::oauth_client::{Callback, PendingAuthorization};

/// The query of the link, and the form of its page.
#[derive(Deserialize)]
struct ConnectParameters {
    /// A signed [`ConnectLink`]. In the form it is bound to the session.
    request: String,
}

/// A link, and the `binding` of the caller who submitted its form.
#[derive(Serialize, Deserialize)]
struct AcceptedLink(ConnectLink, String);

/// Starts no flow, so that a link preview has no effect.
pub(super) async fn show_connect_page(request: OAuthRequest<'_>) -> Result<Response, ApiError> {
    let context = request.context;
    let keyring = context.keyring();
    let query: ConnectParameters = request.parse_query()?;
    let (link, expires_at) =
        ConnectLink::verify(keyring, context.get_audience(), &query.request, context.now())
            .map_err(|_| AccountError::InvalidLink)?;
    let return_path = request.get_return_path();
    let Some(session) = &request.session else {
        let introduction =
            html! { p { "Sign in to connect an account at " strong { (link.server) } "." } };
        return Ok(render_sign_in_page(context, StatusCode::OK, &introduction, return_path));
    };
    let footer = render_session_footer(session, return_path);
    if let Err(error) = link.resolve_account(context, &session.caller).map_err(ApiError::from) {
        record_denial(context, &session.caller, request.head, &error).await;
        let body = html! { (render_alert(&error.to_string())) (footer) };
        return Ok(render_card(error.status(), "You cannot use this link", &body));
    }
    let form = render_connect_form(&link, &link.sign(keyring, &session.token, expires_at));
    Ok(render_card(StatusCode::OK, "Connect an account", &html! { (form) (footer) }))
}

pub(super) async fn submit_connect_form(request: OAuthRequest<'_>) -> Result<Response, ApiError> {
    let context = request.context;
    let form: ConnectParameters = request.parse_same_origin_form()?;
    let session = request.require_session()?;
    let (link, _) =
        ConnectLink::verify(context.keyring(), &session.token, &form.request, context.now())
            .map_err(|_| SessionError::StalePage)?;
    check_active(context, &session.caller).await?;
    let account = link.resolve_account(context, &session.caller)?;
    let (authorization, url) =
        begin_connection(context, &account, build_callback_url(context)?).await?;
    let link = Some(AcceptedLink(link, session.caller.binding.clone()));
    Ok(AuthorizationFlow { authorization, link }.build_redirect(context, &url)?)
}

/// Finishes a connection or a sign-in, which share one redirect URI.
pub(super) async fn handle_callback(request: OAuthRequest<'_>) -> Result<Response, ApiError> {
    let callback: Callback = request.parse_query()?;
    let AuthorizationFlow { authorization, link } = AuthorizationFlow::from_cookie(&request)
        .filter(|flow| flow.authorization.matches_callback(&callback))
        .ok_or(SessionError::StalePage)?;
    let mut response = match link {
        Some(link) => finish_accepted_link(&request, link, authorization, &callback).await?,
        None => finish_provider_sign_in(&request, &authorization, &callback).await?,
    };
    clear_flow_cookie(request.context, &mut response);
    Ok(response)
}

async fn finish_accepted_link(
    request: &OAuthRequest<'_>,
    AcceptedLink(link, binding): AcceptedLink,
    authorization: PendingAuthorization,
    callback: &Callback,
) -> Result<Response, ApiError> {
    let context = request.context;
    // The holder of `GATEWAY_SECRET` can forge a flow, so the user and the role come from the session.
    let user = &request.require_session()?.caller;
    if user.binding != binding {
        return Err(SessionError::StalePage.into());
    }
    check_active(context, user).await?;
    let account = link.resolve_account(context, user)?;
    finish_connection(context, &account, &user.actor, authorization, callback).await?;
    let body = html! {
        p { strong { (link.server) } " is connected. Close this page, and ask your agent to try again." }
    };
    Ok(render_card(StatusCode::OK, "Connected", &body))
}

fn render_connect_form(link: &ConnectLink, signed_link: &str) -> Html {
    html! {
        p {
            "Next you sign in at " strong { (link.server) } ". "
            @if link.user_id.is_some() { "Only agents that act for you will use that account." }
            @else { "Every principal of your organisation that is allowed its tools will use that account." }
        }
        @if !link.additional_scopes.is_empty() {
            p { "The server asks for more than before, in all: " code { (link.additional_scopes.join(" ")) } }
        }
        form method="post" action="connect" {
            input type="hidden" name="request" value=(signed_link);
            button { "Continue" }
        }
    }
}
