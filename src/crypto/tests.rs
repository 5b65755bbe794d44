use std::time::Duration;

use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::{DecryptError, Keyring, Signed, TokenError};
use crate::time::Time;

const OLD_SECRET: &str = "old-secret-with-at-least-32-characters";
const NEW_SECRET: &str = "new-secret-with-at-least-32-characters";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Payload(u32);

impl Signed for Payload {
    const PREFIX: &'static str = "test_";
}

fn create_keyring(secrets: &[&str]) -> Keyring {
    Keyring::parse(&secrets.join(",").into()).unwrap()
}

#[test]
fn signed_value_is_valid_for_its_binding_until_its_expiry() {
    let keyring = create_keyring(&[OLD_SECRET]);
    let now = Time(Timestamp::UNIX_EPOCH);
    let expires_at = now.saturating_add(Duration::from_millis(1));
    let token = Payload(7).sign(&keyring, "alice", expires_at);

    assert_eq!(Payload::verify(&keyring, "alice", &token, now), Ok((Payload(7), expires_at)));
    assert_eq!(Payload::verify(&keyring, "alice", &token, expires_at), Err(TokenError::Expired));
    assert_eq!(Payload::verify(&keyring, "bob", &token, now), Err(TokenError::Invalid));
}

#[test]
fn decryption_requires_the_context_and_a_configured_secret() {
    let encrypted = create_keyring(&[OLD_SECRET]).encrypt(&["org", "name"], "value").unwrap();

    let rotated = create_keyring(&[NEW_SECRET, OLD_SECRET]);
    assert_eq!(rotated.decrypt(&["org", "name"], &encrypted).unwrap().expose_secret(), "value");
    assert!(matches!(rotated.decrypt(&["orgn", "ame"], &encrypted), Err(DecryptError::Tampered)));

    let result = create_keyring(&[NEW_SECRET]).decrypt(&["org", "name"], &encrypted);
    assert!(matches!(result, Err(DecryptError::UnknownKey)));
}
