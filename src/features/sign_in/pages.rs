//! The sign-in page, and the components of every page under `/oauth/`.

use http::StatusCode;
use maud::{Html, html};

use super::Session;
use super::session::has_provider_sign_in;
use crate::api::Response;
use crate::api::html::render_document;
use crate::runtime::ReadOnlyContext;

pub(crate) fn render_card(status: StatusCode, title: &str, body: &Html) -> Response {
    let content = html! { p .eyebrow { "Governed MCP Gateway" } h1 { (title) } (body) };
    render_document(status, title, "card", &content)
}

/// Renders an error `message` as a sentence.
pub(crate) fn render_alert(message: &str) -> Html {
    let mut sentence = format!("{message}.");
    if let Some(first_letter) = sentence.get_mut(..1) {
        first_letter.make_ascii_uppercase();
    }
    html! { p .problem role="alert" { (sentence) } }
}

/// `introduction` states the reason for signing in. Signing in redirects to `return_path`.
pub(crate) fn render_sign_in_page(
    context: &ReadOnlyContext,
    status: StatusCode,
    introduction: &Html,
    return_path: &str,
) -> Response {
    let query =
        form_urlencoded::Serializer::new(String::new()).append_pair("next", return_path).finish();
    let body = html! {
        (introduction)
        @if has_provider_sign_in(context) {
            a .button href={ "provider?" (query) } { "Sign in with your company" }
        }
        form method="post" action="sign-in" {
            input type="hidden" name="next" value=(return_path);
            label for="key" { "Your key" }
            input #key type="password" name="key" autocomplete="current-password" required;
            p .hint { "A human's key, such as the one that " code { "governed-mcp init" } " showed. It is given to this gateway alone." }
            button { "Sign in" }
        }
    };
    render_card(status, "Sign in", &body)
}

/// The user's name and a sign-out button, which redirects to `return_path`.
pub(crate) fn render_session_footer(session: &Session, return_path: &str) -> Html {
    html! {
        form .footer method="post" action="sign-out" {
            input type="hidden" name="next" value=(return_path);
            span { "Signed in as " (session.caller.format_name()) }
            button .plain { "Sign out" }
        }
    }
}
