//! Verifies an identity provider's tokens. The config pins the algorithms, and a token's header
//! only selects one of them.

mod crypto_provider;
mod key_set;

use jiff::{SignedDuration, Timestamp};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, Validation};
use serde_json::{Map, Value};

pub(crate) use key_set::KeySet;

use super::{AuthenticationError, FederatedUser};
use crate::config::JwtConfig;
use crate::time::Time;

const MAX_TOKEN_BYTES: usize = 32 << 10;
const MAX_SUBJECT_BYTES: usize = 256;
/// Allows for a provider whose clock is ahead. `exp` has no leeway.
const NOT_BEFORE_LEEWAY_SECONDS: u64 = 30;
const SCOPE_CLAIMS: [&str; 3] = ["scope", "scp", "scopes"];

/// A token whose algorithm is allowed, and whose signature has not been verified yet.
#[derive(Debug)]
pub(crate) struct Jwt<'a> {
    text: &'a str,
    config: &'a JwtConfig,
    algorithm: Algorithm,
    key_id: Option<String>,
}

#[derive(Debug)]
pub(crate) struct JwtClaims {
    pub(crate) user: FederatedUser,
    pub(crate) scopes: Option<Vec<String>>,
    pub(crate) expires_at: Time,
    pub(crate) nonce: Option<String>,
}

type Payload = Map<String, Value>;

impl<'a> Jwt<'a> {
    pub(crate) fn parse(text: &'a str, config: &'a JwtConfig) -> Result<Self, AuthenticationError> {
        if text.len() > MAX_TOKEN_BYTES {
            return Err(AuthenticationError::Invalid);
        }
        let header = jsonwebtoken::decode_header(text).map_err(|_| AuthenticationError::Invalid)?;
        if !config.get_algorithms().contains(&header.alg) || header.crit.is_some() {
            return Err(AuthenticationError::Invalid);
        }
        Ok(Self { text, config, algorithm: header.alg, key_id: header.kid })
    }

    /// Returns `None` if no key of `keys` signed the token, so that the caller can refresh `keys`.
    /// `jsonwebtoken` checks `nbf` and `exp` against the system clock, in addition to `now`.
    pub(crate) fn verify(
        &self,
        keys: &KeySet,
        audience: &str,
        now: Time,
    ) -> Option<Result<JwtClaims, AuthenticationError>> {
        crypto_provider::install_provider();
        let mut validation = Validation::new(self.algorithm);
        validation.set_issuer(&[&self.config.issuer]);
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;
        validation.leeway = NOT_BEFORE_LEEWAY_SECONDS;

        for key in keys.list_candidates(self.algorithm, self.key_id.as_deref()) {
            let error = match jsonwebtoken::decode(self.text, key, &validation) {
                Ok(token) => return Some(self.read_claims(&token.claims, now)),
                Err(error) => error,
            };
            return Some(Err(match error.kind() {
                // A provider may replace a key without changing its id, or omit the id.
                ErrorKind::InvalidSignature => continue,
                ErrorKind::ExpiredSignature | ErrorKind::ImmatureSignature => {
                    AuthenticationError::Expired
                }
                ErrorKind::InvalidAudience => AuthenticationError::WrongAudience,
                _ => AuthenticationError::Invalid,
            }));
        }
        None
    }

    fn read_claims(&self, payload: &Payload, now: Time) -> Result<JwtClaims, AuthenticationError> {
        let get_string = |name| payload.get(name).and_then(Value::as_str).map(str::to_owned);
        let expires_at = read_expiry(payload).ok_or(AuthenticationError::Invalid)?;
        if expires_at <= now {
            return Err(AuthenticationError::Expired);
        }
        let sub = get_string("sub")
            .filter(|sub| (1..=MAX_SUBJECT_BYTES).contains(&sub.len()))
            .ok_or(AuthenticationError::UnknownPrincipal)?;
        let groups = find_claim(payload, &self.config.claim)
            .into_iter()
            .flat_map(list_strings)
            .filter(|group| self.config.groups.contains_key(*group))
            .map(str::to_owned)
            .collect();
        let scope_claim = SCOPE_CLAIMS.into_iter().find_map(|name| payload.get(name));
        let scopes = scope_claim.map(|claim| {
            list_strings(claim).flat_map(str::split_whitespace).map(str::to_owned).collect()
        });
        Ok(JwtClaims {
            user: FederatedUser { sub, groups },
            scopes,
            expires_at,
            nonce: get_string("nonce"),
        })
    }
}

fn read_expiry(payload: &Payload) -> Option<Time> {
    let since_epoch = SignedDuration::try_from_secs_f64(payload.get("exp")?.as_f64()?).ok()?;
    Timestamp::from_duration(since_epoch).ok().map(Time)
}

/// `name` is a claim's name, which may be a URL with dots, or a path such as `realm_access.roles`.
fn find_claim<'a>(payload: &'a Payload, name: &str) -> Option<&'a Value> {
    if let Some(value) = payload.get(name) {
        return Some(value);
    }
    let (root, path) = name.split_once('.')?;
    path.split('.').try_fold(payload.get(root)?, |value, segment| value.get(segment))
}

/// `value` is one string or an array of strings.
fn list_strings(value: &Value) -> impl Iterator<Item = &str> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(Value::as_str)
}
