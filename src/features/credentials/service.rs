//! Prepares the changes to an organisation's vault.

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::crypto;
use crate::error::{DomainError, ErrorCode, FieldError, RequestError};
use crate::ledger::{Event, LedgerEntry, Transaction};
use crate::runtime::PreparedChange;
use crate::store::{ReadOnlyStore, Row, StoreError, Write};
use crate::time::Clock;
use crate::vault::{Credential, CredentialMetadata, Vault};

const MAX_SECRET_BYTES: usize = 16 << 10;
const GENERATED_SECRET_BYTES: usize = 24;

#[derive(Clone, Copy, Debug)]
pub(super) struct CredentialService<'a> {
    pub(super) store: ReadOnlyStore,
    pub(super) vault: Vault<'a>,
    pub(super) clock: Clock,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NamedSecret {
    name: String,
    #[schemars(with = "String")]
    secret: SecretString,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RotationRequest {
    /// If absent, the gateway generates a secret and returns it once.
    #[schemars(with = "Option<String>")]
    secret: Option<SecretString>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct RotatedCredential {
    #[serde(flatten)]
    metadata: CredentialMetadata,
    /// The secret, if the gateway generated it. A replayed response does not have it.
    // Always `None`: the route adds the member from `one_time_secret`.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("the vault has no entry of that name; GET /v1/credentials lists them")]
struct CredentialNotFound;

impl DomainError for CredentialNotFound {
    fn code(&self) -> ErrorCode {
        ErrorCode::not_found("not_found")
    }
}

impl CredentialService<'_> {
    pub(super) async fn list_credentials(self) -> Result<Vec<CredentialMetadata>, StoreError> {
        let rows = self.store.list_all::<Credential>().await?;
        Ok(rows.iter().map(|row| row.value.to_metadata(&row.id)).collect())
    }

    pub(super) async fn matches_secret(self, input: NamedSecret) -> Result<bool, RequestError> {
        let Some(row) = self.store.read(&input.name).await? else { return Ok(false) };
        Ok(self.vault.matches_secret(&row, &input.secret)?)
    }

    pub(super) async fn prepare_put(
        self,
        NamedSecret { name, secret }: NamedSecret,
    ) -> Result<PreparedChange<CredentialMetadata>, RequestError> {
        FieldError::check_identifier("name", &name)?;
        let previous = self.store.read(&name).await?;
        self.prepare_next_version(Event::CREDENTIAL_PUT, &name, &secret, previous.as_ref())
    }

    pub(super) async fn prepare_rotate(
        self,
        name: &str,
        input: RotationRequest,
    ) -> Result<PreparedChange<RotatedCredential>, RequestError> {
        let previous = self.get_credential(name).await?;
        let is_generated = input.secret.is_none();
        let secret = match input.secret {
            Some(secret) => secret,
            None => {
                format!("tok_{}", crypto::generate_random_bytes::<GENERATED_SECRET_BYTES>()?).into()
            }
        };
        let change =
            self.prepare_next_version(Event::CREDENTIAL_ROTATED, name, &secret, Some(&previous))?;
        Ok(PreparedChange {
            transaction: change.transaction,
            response: RotatedCredential { metadata: change.response, secret: None },
            one_time_secret: is_generated.then_some(("secret", secret)),
        })
    }

    pub(super) async fn prepare_delete(
        self,
        name: &str,
    ) -> Result<PreparedChange<CredentialMetadata>, RequestError> {
        let row = self.get_credential(name).await?;
        let metadata = row.value.to_metadata(name);
        let transaction = Transaction::new(
            LedgerEntry::new(Event::CREDENTIAL_DELETED, &metadata),
            [Write::delete::<Credential>(name, row.version)],
        );
        Ok(PreparedChange::new(transaction, metadata).with_cache_invalidation())
    }

    fn prepare_next_version(
        self,
        event: Event,
        name: &str,
        secret: &SecretString,
        previous: Option<&Row<Credential>>,
    ) -> Result<PreparedChange<CredentialMetadata>, RequestError> {
        FieldError::check_length("secret", secret.expose_secret(), MAX_SECRET_BYTES)?;
        let (transaction, metadata) =
            self.vault.prepare_put(event, name, secret, previous, self.clock.now())?;
        Ok(PreparedChange::new(transaction, metadata).with_cache_invalidation())
    }

    async fn get_credential(self, name: &str) -> Result<Row<Credential>, RequestError> {
        Ok(self.store.read(name).await?.ok_or(CredentialNotFound)?)
    }
}
