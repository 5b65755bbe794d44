//! Identifies one account at one server, whether or not it is connected.

use secrecy::{ExposeSecret, SecretString};

use super::error::AccountError;
use crate::auth::Caller;
use crate::config::{OAuthMode, RenderError, Role, ServerOAuth, VaultValues};
use crate::crypto::Sha256Digest;
use crate::error::{AccessError, RequestError};
use crate::runtime::{ReadOnlyContext, ServerError};
use crate::upstream::oauth_client::{OAuthClientError, OAuthHttpClient, ProtectedResource};

#[derive(Debug)]
pub(crate) struct AccountRef<'a> {
    /// The id of the connection's row. Its digest covers the URL, the issuer and the client, so that no
    /// token or secret is sent to another party if the server's name is reused.
    pub(super) id: String,
    pub(super) org: &'a str,
    pub(super) server: &'a str,
    /// The account's owner. With `perUser`, `None` is the operator's account, which only lists tools.
    pub(super) user_id: Option<&'a str>,
    pub(super) oauth: &'a ServerOAuth,
    pub(super) http_client: OAuthHttpClient,
    /// Scopes to request besides the discovered ones, because a call needed them.
    pub(super) additional_scopes: Vec<String>,
    is_mcp: bool,
    url: SecretString,
    client_secret: Option<SecretString>,
}

impl<'a> AccountRef<'a> {
    /// `user_id` is ignored unless the server's mode is `perUser`.
    pub(crate) fn new(
        context: &'a ReadOnlyContext,
        org: &'a str,
        server: &'a str,
        user_id: Option<&'a str>,
    ) -> Result<Self, RequestError> {
        let upstreams = &context.snapshot.upstreams;
        let config = upstreams
            .get_server_config(server)
            .filter(|config| !config.disabled && config.is_available_to(org))
            .ok_or(AccountError::UnknownServer)?;
        let oauth = config.oauth.as_ref().ok_or(AccountError::UnknownServer)?;
        let url_template = config.url.as_ref().ok_or(AccountError::UnknownServer)?;
        upstreams.get(server).map_err(|cause| ServerError::disabled(server, cause))?;

        let env = upstreams.context.env;
        let url = url_template
            .render(env, &VaultValues::new())
            .map_err(|cause| ServerError::disabled(server, cause))?;
        let read_secret = |variable: &String| {
            env.get_secret(variable).ok_or_else(|| {
                ServerError::disabled(server, RenderError::Variable(variable.clone()))
            })
        };
        let client_secret = oauth.client_secret_env.as_ref().map(read_secret).transpose()?;
        let user_id = if oauth.mode == OAuthMode::PerUser { user_id } else { None };
        let digest = Sha256Digest::hash_json(&(
            org,
            server,
            url.expose_secret(),
            oauth.mode,
            &oauth.issuer,
            &oauth.client_id,
            user_id,
        ));
        let http_client = OAuthHttpClient::for_origin(
            upstreams.context.client,
            url.expose_secret(),
            config.allow_http,
            context.clock(),
        );
        Ok(Self {
            id: format!("con_{}", digest.prefix::<16>()),
            org,
            server,
            user_id,
            oauth,
            http_client,
            additional_scopes: Vec::new(),
            is_mcp: config.openapi.is_none(),
            url,
            client_secret,
        })
    }

    /// Refuses `user` unless the account is their own, or is shared and they are an admin.
    pub(super) fn check_owner(&self, user: &Caller) -> Result<(), RequestError> {
        if self.org != user.org() {
            return Err(AccountError::NotLinkOwner.into());
        }
        match self.user_id {
            Some(user_id) if user.get_user_id() == Some(user_id) => Ok(()),
            Some(_) => Err(AccountError::NotLinkOwner.into()),
            None => Ok(AccessError::require_role(user, Role::Admin)?),
        }
    }

    pub(super) async fn discover_resource(&self) -> Result<ProtectedResource, OAuthClientError> {
        let url = self.url.expose_secret().trim();
        ProtectedResource::from_server_url(self.http_client, url, self.oauth, self.is_mcp).await
    }

    pub(super) fn uses_client_credentials(&self) -> bool {
        self.oauth.mode == OAuthMode::ClientCredentials
    }

    pub(super) fn client_secret(&self) -> Option<&str> {
        self.client_secret.as_ref().map(ExposeSecret::expose_secret)
    }

    pub(super) fn wrap_error(&self, cause: OAuthClientError) -> RequestError {
        AccountError::TokenRequestFailed { server: self.server.to_owned(), cause }.into()
    }
}
