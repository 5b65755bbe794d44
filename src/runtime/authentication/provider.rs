//! The company's identity provider: its keys, its tokens, and user sign-in through it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::OnceCell;

use crate::auth::{AuthenticationError, FederatedUser, Jwt, JwtClaims, KeySet};
use crate::config::JwtConfig;
use crate::error::{DenialReason, DomainError, ErrorCode, RequestError};
use crate::http_client::HttpClient;
use crate::runtime::{Runtime, SetupError};
use crate::time::{Clock, Time};
use crate::upstream::oauth_client::{
    AuthorizationServer, Callback, OAuthClientError, OAuthHttpClient, PendingAuthorization,
    Registration,
};

const MIN_SECRET_BYTES: usize = 32;
const KEYS_TTL: Duration = Duration::from_mins(10);
/// How long fetched keys stay valid while the provider is unreachable.
const KEYS_MAX_STALENESS: Duration = Duration::from_hours(6);
/// However many invalid tokens arrive, the keys are fetched at most this often.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub(crate) enum SignInError {
    #[error("signing in through a provider is not set up; add `jwt.signIn` to the config")]
    NotConfigured,
    #[error("the identity provider cannot be used: {0}")]
    ProviderUnavailable(String),
    #[error("signing in failed: {0}")]
    CodeExchange(OAuthClientError),
    #[error("signing in failed: the provider sent no ID token")]
    IdTokenMissing,
    #[error("signing in failed: the ID token is for another attempt")]
    NonceMismatch,
}

impl DomainError for SignInError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::NotConfigured => ErrorCode::not_found("sign_in_not_configured"),
            Self::ProviderUnavailable(_) => ErrorCode::unavailable("identity_provider_unavailable"),
            Self::CodeExchange(_) | Self::IdTokenMissing | Self::NonceMismatch => {
                ErrorCode::forbidden(DenialReason::SignInFailed)
            }
        }
    }
}

#[derive(Debug)]
pub(crate) struct IdentityProvider {
    config: JwtConfig,
    http_client: &'static HttpClient,
    clock: Clock,
    /// The key in `secretEnv`. If it is set, no keys are fetched.
    static_keys: Option<KeySet>,
    client_secret: Option<SecretString>,
    jwks_url: OnceCell<String>,
    /// With the time at which they were fetched.
    fetched_keys: Mutex<Option<(Arc<KeySet>, Time)>>,
    /// Locked during a fetch, so that concurrent requests share it.
    last_fetch: tokio::sync::Mutex<LastFetch>,
}

#[derive(Debug, Default)]
struct LastFetch {
    /// The start of the current `MIN_FETCH_INTERVAL`.
    throttled_since: Option<Time>,
    error: String,
}

impl IdentityProvider {
    pub(in crate::runtime) fn new(
        config: &JwtConfig,
        runtime: &Runtime,
    ) -> Result<Self, SetupError> {
        let read_secret = |variable: &String, min_bytes| {
            let secret = runtime.env.get_secret(variable);
            secret.filter(|secret| secret.expose_secret().len() >= min_bytes).ok_or_else(|| {
                SetupError::JwtSecretMissing { variable: variable.clone(), min_bytes }
            })
        };
        let signing_secret = config
            .secret_env
            .as_ref()
            .map(|name| read_secret(name, MIN_SECRET_BYTES))
            .transpose()?;
        let client_secret_variable =
            config.sign_in.as_ref().and_then(|sign_in| sign_in.client_secret_env.as_ref());
        Ok(Self {
            config: config.clone(),
            http_client: runtime.http_client,
            clock: runtime.clock,
            static_keys: signing_secret.map(|secret| KeySet::from_secret(secret.expose_secret())),
            client_secret: client_secret_variable.map(|name| read_secret(name, 1)).transpose()?,
            jwks_url: OnceCell::new_with(config.jwks_url.clone()),
            fetched_keys: Mutex::default(),
            last_fetch: tokio::sync::Mutex::default(),
        })
    }

    pub(crate) fn has_sign_in(&self) -> bool {
        self.config.sign_in.is_some()
    }

    /// Returns the pending authorization, and the URL to redirect the user to.
    pub(crate) async fn begin_sign_in(
        &self,
        redirect_url: String,
    ) -> Result<(PendingAuthorization, String), SignInError> {
        let sign_in = self.config.sign_in.as_ref().ok_or(SignInError::NotConfigured)?;
        let to_unavailable =
            |error: OAuthClientError| SignInError::ProviderUnavailable(error.to_string());
        let client = self.create_client(&self.config.issuer);
        let server = AuthorizationServer::from_issuer(client, &self.config.issuer)
            .await
            .map_err(to_unavailable)?;
        let mut scopes = sign_in.scopes.clone().unwrap_or_default();
        if !scopes.iter().any(|scope| scope == "openid") {
            scopes.insert(0, "openid".to_owned());
        }
        let registration = Registration::from_client_id(&server, &sign_in.client_id, None);
        PendingAuthorization::start_authorization(
            client,
            server,
            registration,
            redirect_url,
            &scopes,
        )
        .map_err(to_unavailable)
    }

    /// Returns the user who signed in, and their ID token.
    pub(crate) async fn finish_sign_in(
        &self,
        authorization: &PendingAuthorization,
        callback: &Callback,
    ) -> Result<(FederatedUser, String), RequestError> {
        let secret = self.client_secret.as_ref().map(ExposeSecret::expose_secret);
        let client = self.create_client(&self.config.issuer);
        let tokens = authorization
            .exchange_code(client, secret, callback)
            .await
            .map_err(SignInError::CodeExchange)?;
        let id_token = tokens.id.ok_or(SignInError::IdTokenMissing)?;
        let claims = self.verify_id_token(&id_token).await?;
        if claims.nonce.as_ref() != Some(&authorization.state) {
            return Err(SignInError::NonceMismatch.into());
        }
        Ok((claims.user, id_token))
    }

    /// The audience comes from the config, since the holder of `GATEWAY_SECRET` can forge a pending
    /// authorization. Only an ID token has a nonce, so an access token with that audience is refused.
    pub(crate) async fn verify_id_token(&self, id_token: &str) -> Result<JwtClaims, RequestError> {
        let sign_in = self.config.sign_in.as_ref().ok_or(SignInError::NotConfigured)?;
        let claims = self.verify_token(id_token, &sign_in.client_id).await?;
        if claims.nonce.is_none() {
            return Err(AuthenticationError::Invalid.into());
        }
        Ok(claims)
    }

    pub(super) async fn verify_access_token(&self, token: &str) -> Result<JwtClaims, RequestError> {
        self.verify_token(token, &self.config.audience).await
    }

    async fn verify_token(&self, token: &str, audience: &str) -> Result<JwtClaims, RequestError> {
        let jwt = Jwt::parse(token, &self.config)?;
        // `None` if no key of the set matches the token's header.
        let verify_with = |keys: &KeySet| jwt.verify(keys, audience, self.clock.now());
        let verified = if let Some(keys) = &self.static_keys {
            verify_with(keys)
        } else if let Some(verified) =
            self.get_cached_keys(KEYS_TTL).and_then(|keys| verify_with(&keys))
        {
            Some(verified)
        } else {
            verify_with(&*self.refresh_keys().await?)
        };
        Ok(verified.unwrap_or(Err(AuthenticationError::Invalid))?)
    }

    fn get_cached_keys(&self, max_age: Duration) -> Option<Arc<KeySet>> {
        let (keys, fetched_at) = self.fetched_keys.lock().clone()?;
        (fetched_at.abs_diff(self.clock.now()) < max_age).then_some(keys)
    }

    async fn refresh_keys(&self) -> Result<Arc<KeySet>, SignInError> {
        let get_fetch_time =
            || self.fetched_keys.lock().as_ref().map(|&(_, fetched_at)| fetched_at);
        let previous_fetch_time = get_fetch_time();
        let mut last_fetch = self.last_fetch.lock().await;
        let is_throttled = last_fetch
            .throttled_since
            .is_some_and(|time| time.abs_diff(self.clock.now()) < MIN_FETCH_INTERVAL);
        if get_fetch_time() == previous_fetch_time && !is_throttled {
            let fetched = self.fetch_keys().await;
            let now = self.clock.now();
            // The first fetch is unavoidable, so a key rotation right after it need not wait.
            let is_first_success = fetched.is_ok() && previous_fetch_time.is_none();
            last_fetch.throttled_since = (!is_first_success).then_some(now);
            match fetched {
                Ok(keys) => *self.fetched_keys.lock() = Some((Arc::new(keys), now)),
                Err(error) => last_fetch.error = error.to_string(),
            }
        }
        self.get_cached_keys(KEYS_MAX_STALENESS)
            .ok_or_else(|| SignInError::ProviderUnavailable(last_fetch.error.clone()))
    }

    async fn fetch_keys(&self) -> Result<KeySet, OAuthClientError> {
        let issuer = &self.config.issuer;
        let discover_url = || async {
            let server =
                AuthorizationServer::from_issuer(self.create_client(issuer), issuer).await?;
            let message = "it publishes no `jwks_uri`; set `jwt.jwksUrl`";
            server.jwks_uri.ok_or_else(|| OAuthClientError::Protocol(message.to_owned()))
        };
        let url = self.jwks_url.get_or_try_init(discover_url).await?;
        let client = self.create_client(self.config.jwks_url.as_ref().unwrap_or(issuer));
        KeySet::parse(&client.get(url).await?).ok_or_else(|| {
            OAuthClientError::Protocol("its keys are not a JSON Web Key Set".to_owned())
        })
    }

    fn create_client(&self, configured_url: &str) -> OAuthHttpClient {
        OAuthHttpClient::for_origin(self.http_client, configured_url, false, self.clock)
    }
}
