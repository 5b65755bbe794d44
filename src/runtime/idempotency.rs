//! With an `Idempotency-Key`, a response is stored in the commit of its change, so that no crash or
//! race can apply the change twice.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::ReadOnlyContext;
use crate::auth::Caller;
use crate::crypto::{Hex, KeyId, Keyring, Purpose, Sha256Digest};
use crate::error::{DomainError, ErrorCode, RequestError};
use crate::store::{Stored, Write};

const RESPONSE_TTL: Duration = Duration::from_hours(24);

#[derive(Debug)]
pub(crate) struct Idempotency {
    row_id: String,
    /// Equal for two requests that count as the same.
    fingerprint_input: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct IdempotentResponse {
    key: KeyId,
    /// An HMAC of the request, whose body may contain a secret.
    request: Hex<32>,
    pub(crate) status: u16,
    #[serde(rename = "answer")]
    pub(crate) body: Box<RawValue>,
}

impl Stored for IdempotentResponse {
    const KIND: &'static str = "answer";
}

#[derive(Debug, thiserror::Error)]
pub(super) enum IdempotencyError {
    #[error("a request with this Idempotency-Key came first")]
    ConcurrentRequest,
    #[error("this Idempotency-Key was used for another request; use a new one")]
    KeyReused,
    #[error(
        "this Idempotency-Key was answered under a secret that is not in this instance's GATEWAY_SECRET; try again, and check what that request did before you use a new key"
    )]
    UnknownSecret,
}

impl DomainError for IdempotencyError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::ConcurrentRequest | Self::KeyReused => {
                ErrorCode::conflict("idempotency_key_reused")
            }
            Self::UnknownSecret => ErrorCode::unavailable("idempotency_secret_unknown"),
        }
    }
}

impl Idempotency {
    pub(crate) fn new(caller: &Caller, key: &[u8], fingerprint_input: Vec<u8>) -> Self {
        let row_id =
            Sha256Digest::hash_bytes([caller.binding.as_bytes(), key].concat()).to_string();
        Self { row_id, fingerprint_input }
    }

    /// The write conflicts if a response is already stored under this key.
    pub(crate) fn prepare_write(
        &self,
        keyring: &Keyring,
        status: u16,
        body: Box<RawValue>,
    ) -> Write {
        let signer = keyring.get_current_mac_key(Purpose::Fingerprint);
        let request = signer.sign(&[&self.fingerprint_input]);
        let response = IdempotentResponse { key: signer.id(), request, status, body };
        Write::insert(&self.row_id, &response).with_ttl(RESPONSE_TTL)
    }

    pub(crate) async fn find_response(
        &self,
        context: &ReadOnlyContext,
        org: &str,
    ) -> Result<Option<IdempotentResponse>, RequestError> {
        let row = context.get_store(org)?.read::<IdempotentResponse>(&self.row_id).await?;
        let Some(response) = row.map(|row| row.value) else { return Ok(None) };
        let verifier = context
            .keyring()
            .find_mac_key(Purpose::Fingerprint, response.key)
            .ok_or(IdempotencyError::UnknownSecret)?;
        if !verifier.verify(&[&self.fingerprint_input], &response.request) {
            return Err(IdempotencyError::KeyReused.into());
        }
        Ok(Some(response))
    }
}
