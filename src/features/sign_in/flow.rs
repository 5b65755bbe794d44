//! The state of a redirect to another authorization server. It is stored in a cookie, so only the browser
//! that began a flow can finish it, on any instance.

use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::OAuthRequest;
use super::cookie::Cookie;
use crate::api::{Response, response};
use crate::crypto::{Encrypted, Signed};
use crate::error::RequestError;
use crate::json;
use crate::runtime::{PublicUrlUnknown, ReadOnlyContext};
use crate::upstream::oauth_client::PendingAuthorization;

const ENCRYPTION_CONTEXT: &[&str] = &["flow"];

#[derive(Serialize, Deserialize)]
pub(crate) struct AuthorizationFlow<Link> {
    #[serde(rename = "attempt")]
    pub(crate) authorization: PendingAuthorization,
    /// The upstream account to connect. `None` for a sign-in.
    #[serde(rename = "invitation")]
    pub(crate) link: Option<Link>,
}

/// Encrypted, because a flow may contain a client secret that the browser must not read.
#[derive(Serialize, Deserialize)]
struct EncryptedFlow(Encrypted);

impl Signed for EncryptedFlow {
    const PREFIX: &'static str = "gmcpf_";
}

impl<Link: Serialize + DeserializeOwned> AuthorizationFlow<Link> {
    /// Returns `None` if the cookie is missing, invalid or expired.
    pub(crate) fn from_cookie(request: &OAuthRequest<'_>) -> Option<Self> {
        let context = request.context;
        let keyring = context.keyring();
        let cookie = Cookie::Flow.read_value(context, request.head)?;
        let (EncryptedFlow(encrypted), _) =
            EncryptedFlow::verify(keyring, context.get_audience(), &cookie, context.now()).ok()?;
        let text = keyring.decrypt(ENCRYPTION_CONTEXT, &encrypted).ok()?;
        serde_json::from_str(text.expose_secret()).ok()
    }

    /// Redirects to `authorization_url`, and stores the flow in its cookie.
    pub(crate) fn build_redirect(
        &self,
        context: &ReadOnlyContext,
        authorization_url: &str,
    ) -> Result<Response, RequestError> {
        let keyring = context.keyring();
        let encrypted = keyring.encrypt(ENCRYPTION_CONTEXT, json::to_raw(self).get())?;
        let expires_at = context.now().saturating_add(Cookie::Flow.get_lifetime());
        let cookie = EncryptedFlow(encrypted).sign(keyring, context.get_audience(), expires_at);
        let mut response = response::build_redirect(authorization_url);
        Cookie::Flow.set_value(context, &mut response, &cookie)?;
        Ok(response)
    }
}

pub(crate) fn clear_flow_cookie(context: &ReadOnlyContext, response: &mut Response) {
    Cookie::Flow.clear_value(context, response);
}

/// The gateway's redirect URI at every other authorization server.
pub(crate) fn build_callback_url(context: &ReadOnlyContext) -> Result<String, PublicUrlUnknown> {
    context.build_url("/oauth/callback")
}
