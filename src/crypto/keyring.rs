//! The secrets in `GATEWAY_SECRET`, and the keys derived from each.

use std::fmt;
use std::iter::once;

use hkdf::Hkdf;
use hmac::{Hmac, KeyInit, Mac};
use once_cell::sync::OnceCell;
use ring::aead::{CHACHA20_POLY1305, LessSafeKey, UnboundKey};
use secrecy::{ExposeSecret, SecretString};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::{Hex, SigningKey};

const MIN_SECRET_CHARS: usize = 32;

/// Identifies the secret that signed or encrypted a value, without revealing it.
pub(crate) type KeyId = Hex<4>;

/// What a key is for. Each purpose has its own key, so a value signed for one is invalid for another.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    Ledger,
    /// Separate from `Ledger`, so that part of an export never verifies as a log.
    Log,
    Head,
    Session,
    Cursor,
    /// Clients, codes, tokens and cookies, each under its own prefix.
    Signed,
    /// Digests of text that may hold a secret, which an unkeyed hash would expose to guessing.
    Fingerprint,
}

impl Purpose {
    const COUNT: usize = Self::Fingerprint as usize + 1;

    fn label(self) -> &'static str {
        match self {
            Self::Ledger => "ledger mac",
            Self::Log => "log mac",
            Self::Head => "chain head",
            Self::Session => "session handle",
            Self::Cursor => "cursor",
            Self::Signed => "signed value",
            Self::Fingerprint => "fingerprint",
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SecretError {
    #[error(
        "GATEWAY_SECRET is too short: each of its comma-separated secrets needs at least \
         {MIN_SECRET_CHARS} characters; `governed-mcp init` makes one"
    )]
    TooShort,
}

/// The configured secrets. `current` signs and encrypts; `retired` secrets only verify and decrypt.
#[derive(Debug)]
pub(crate) struct Keyring {
    current: Secret,
    retired: Vec<Secret>,
}

impl Keyring {
    pub(crate) fn parse(secrets: &SecretString) -> Result<Self, SecretError> {
        let texts = secrets.expose_secret().split(',').map(str::trim);
        let mut secrets = texts.filter(|text| !text.is_empty()).map(Secret::new);
        Ok(Self {
            current: secrets.next().ok_or(SecretError::TooShort)??,
            retired: secrets.collect::<Result<_, _>>()?,
        })
    }

    pub(crate) fn get_current_mac_key(&self, purpose: Purpose) -> &MacKey {
        self.current.get_mac_key(purpose)
    }

    pub(crate) fn find_mac_key(&self, purpose: Purpose, id: KeyId) -> Option<&MacKey> {
        Some(self.find_secret(id)?.get_mac_key(purpose))
    }

    /// Returns the id of each secret, current first.
    pub(crate) fn list_key_ids(&self) -> Vec<KeyId> {
        self.iter_secrets().map(|secret| secret.id).collect()
    }

    pub(crate) fn is_current(&self, id: KeyId) -> bool {
        self.current.id == id
    }

    pub(crate) fn signing_key(&self) -> &SigningKey {
        self.current.signing_key()
    }

    /// Returns the signing key of each secret, current first.
    pub(crate) fn signing_keys(&self) -> impl Iterator<Item = &SigningKey> {
        self.iter_secrets().map(Secret::signing_key)
    }

    pub(super) fn current_secret(&self) -> &Secret {
        &self.current
    }

    pub(super) fn find_secret(&self, id: KeyId) -> Option<&Secret> {
        self.iter_secrets().find(|secret| secret.id == id)
    }

    fn iter_secrets(&self) -> impl Iterator<Item = &Secret> {
        once(&self.current).chain(&self.retired)
    }
}

pub(super) struct Secret {
    pub(super) id: KeyId,
    root: Hkdf<Sha256>,
    mac_keys: [OnceCell<MacKey>; Purpose::COUNT],
    signing_key: OnceCell<SigningKey>,
}

impl Secret {
    fn new(text: &str) -> Result<Self, SecretError> {
        if text.chars().count() < MIN_SECRET_CHARS {
            return Err(SecretError::TooShort);
        }
        let root = Hkdf::new(Some(b"governed-mcp/1"), text.as_bytes());
        let id = Hex(derive_key(&root, "key id"));
        Ok(Self { id, root, mac_keys: Default::default(), signing_key: OnceCell::new() })
    }

    fn signing_key(&self) -> &SigningKey {
        self.signing_key
            .get_or_init(|| SigningKey::from_seed(&derive_key(&self.root, "signing key")))
    }

    #[expect(clippy::expect_used, reason = "the key has the cipher's length")]
    pub(super) fn derive_cipher(&self) -> LessSafeKey {
        let key = UnboundKey::new(&CHACHA20_POLY1305, &derive_key::<32>(&self.root, "encryption"));
        LessSafeKey::new(key.expect("the key has 32 bytes"))
    }

    #[expect(clippy::indexing_slicing, reason = "there is a cell for each purpose")]
    fn get_mac_key(&self, purpose: Purpose) -> &MacKey {
        self.mac_keys[purpose as usize].get_or_init(|| MacKey {
            id: self.id,
            hmac: Hmac::new(&derive_key::<64>(&self.root, purpose.label()).into()),
        })
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret({})", self.id)
    }
}

#[expect(clippy::expect_used, reason = "the length is checked at compile time")]
fn derive_key<const N: usize>(root: &Hkdf<Sha256>, label: &str) -> [u8; N] {
    const { assert!(N <= 255 * 32) };
    let mut key = [0; N];
    root.expand(label.as_bytes(), &mut key).expect("HKDF can yield this many bytes");
    key
}

/// An HMAC-SHA-256 key.
#[derive(Clone)]
pub(crate) struct MacKey {
    id: KeyId,
    hmac: Hmac<Sha256>,
}

impl MacKey {
    pub(crate) fn id(&self) -> KeyId {
        self.id
    }

    /// Computes the tag of the concatenation of `parts`.
    pub(crate) fn sign(&self, parts: &[&[u8]]) -> Hex<32> {
        let hmac = parts.iter().fold(self.hmac.clone(), Mac::chain_update);
        Hex(hmac.finalize().into_bytes().into())
    }

    /// Whether `tag` is the first `N` bytes of the tag of `parts`, in constant time.
    pub(crate) fn verify<const N: usize>(&self, parts: &[&[u8]], tag: &Hex<N>) -> bool {
        self.sign(parts).prefix::<N>().0.ct_eq(&tag.0).into()
    }
}

impl fmt::Debug for MacKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MacKey({})", self.id)
    }
}
