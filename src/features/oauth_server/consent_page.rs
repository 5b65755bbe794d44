//! `/oauth/authorize`: the page on which a user lets a client act as an agent.

use http::StatusCode;
use maud::{Html, html};
use serde::Deserialize;

use super::authorization::{AuthorizationRequest, Validation, issue_code, validate_request};
use super::error::OAuthError;
use crate::api::{ApiError, Response, response};
use crate::crypto::Signed;
use crate::features::sign_in::{
    OAuthRequest, Session, SessionError, render_alert, render_card, render_session_footer,
    render_sign_in_page,
};

#[derive(Deserialize)]
struct ConsentForm {
    /// A signed [`AuthorizationRequest`].
    request: String,
    principal: Option<String>,
    /// Present if the Deny button submitted the form. The Allow button has no name.
    deny: Option<String>,
}

pub(super) async fn show_consent_page(request: OAuthRequest<'_>) -> Result<Response, ApiError> {
    let context = request.context;
    let authorization = match validate_request(context, request.parse_query()?).await {
        Ok(Validation::Valid(authorization)) => authorization,
        // Anyone can register any redirect URI, so redirecting an anonymous user would be an open redirect.
        Ok(Validation::Invalid(authorization, error))
            if request.session.is_some() || authorization.has_loopback_redirect() =>
        {
            let url = authorization.build_error_url(context, &error)?;
            return Ok(response::build_redirect(url.as_str()));
        }
        Ok(Validation::Invalid(_, error)) | Err(error) => {
            let alert = render_alert(&error.to_string());
            return Ok(render_card(error.get_status(), "This client cannot connect", &alert));
        }
    };
    let Some(session) = &request.session else {
        let summary = render_client_summary(&authorization);
        let return_path = request.get_return_path();
        return Ok(render_sign_in_page(context, StatusCode::OK, &summary, return_path));
    };
    let form = render_consent_form(&request, session, &authorization);
    Ok(render_card(StatusCode::OK, "Allow this client?", &form))
}

pub(super) async fn submit_consent(request: OAuthRequest<'_>) -> Result<Response, ApiError> {
    let context = request.context;
    let form: ConsentForm = request.parse_same_origin_form()?;
    let session = request.require_session()?;
    let (authorization, _) = AuthorizationRequest::verify(
        context.keyring(),
        &session.token,
        &form.request,
        context.now(),
    )
    .map_err(|_| SessionError::StalePage)?;
    let url = match &form.principal {
        Some(principal_id) if form.deny.is_none() => {
            issue_code(context, session, &authorization, principal_id).await?
        }
        _ => authorization.build_error_url(context, &OAuthError::ConsentDenied)?,
    };
    Ok(response::build_redirect(url.as_str()))
}

fn render_client_summary(authorization: &AuthorizationRequest) -> Html {
    html! {
        p { strong { bdi { (authorization.client_name) } } " asks to use this gateway's tools on your behalf." }
        dl {
            dt { "Returns to" }
            dd {
                strong { (authorization.format_redirect_host()) }
                @if authorization.has_loopback_redirect() { ", a program on this computer" }
            }
            dt { "Its name" }
            dd {
                @if let Some(host) = &authorization.publisher { "is published by " (host) }
                @else { "is its own word, and is not checked" }
            }
            dt { "Tools" }
            dd {
                @if let Some(scopes) = &authorization.scopes { "the agent's, within " (scopes.join(", ")) }
                @else { "all of the agent's" }
            }
        }
    }
}

fn render_consent_form(
    request: &OAuthRequest<'_>,
    session: &Session,
    authorization: &AuthorizationRequest,
) -> Html {
    let expires_at = request.context.now().saturating_add(Session::LIFETIME);
    let signed_request = authorization.sign(request.context.keyring(), &session.token, expires_at);
    let agents: Vec<_> = session.caller.list_delegates().collect();
    html! {
        (render_client_summary(authorization))
        form method="post" action="authorize" {
            input type="hidden" name="request" value=(signed_request);
            @if agents.is_empty() {
                (render_alert("there is no agent that you may let it act as; ask the operator to name one in your `delegates`"))
            } @else {
                fieldset {
                    legend { "It will act as" }
                    @for agent in &agents {
                        label .option {
                            input type="radio" name="principal" value=(agent.id) checked[agents.len() == 1] required;
                            span { (agent.display_name.as_ref().unwrap_or(&agent.id)) " " code { (agent.id) } }
                        }
                    }
                }
                p .hint { "It gets none of your roles, so it cannot approve its own calls. Allow it only if you have just asked this client to connect." }
                button { "Allow" }
            }
            button .secondary name="deny" value="1" formnovalidate { "Deny" }
        }
        (render_session_footer(session, request.get_return_path()))
    }
}
