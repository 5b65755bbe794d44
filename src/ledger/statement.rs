//! Lines that the gateway signs with its Ed25519 key: `{"v":1,"type":…,…,"signer":…,"sig":…}`.
//! The signature covers the line up to `,"sig"`.

use serde::{Deserialize, Serialize};

use super::chain::VERSION;
use crate::crypto::{PublicKey, Signature, SigningKey};
use crate::json;

pub(super) trait Statement {
    const TYPE: &'static str;

    fn sign(&self, key: &SigningKey) -> String
    where
        Self: Serialize,
    {
        #[derive(Serialize)]
        struct UnsignedStatement<T> {
            v: u32,
            r#type: &'static str,
            #[serde(flatten)]
            body: T,
            signer: PublicKey,
        }

        let line = json::to_raw(&UnsignedStatement {
            v: VERSION,
            r#type: Self::TYPE,
            body: self,
            signer: key.public,
        });
        // `signer` is a string, so only the object's closing brace is removed.
        let signed = line.get().trim_end_matches('}');
        format!(r#"{signed},"sig":"{}"}}"#, key.sign(signed.as_bytes()))
    }

    /// Whether `line` starts like a statement of this type. Nothing is verified.
    fn is_type_of(line: &str) -> bool {
        let rest =
            line.strip_prefix(r#"{"v":1,"type":""#).and_then(|rest| rest.strip_prefix(Self::TYPE));
        rest.is_some_and(|rest| rest.starts_with('"'))
    }

    /// Returns the statement and its signer if the signature is valid. The caller must check that
    /// the signer is trusted.
    fn parse_signed<'a>(line: &'a str) -> Option<(Self, PublicKey)>
    where
        Self: Deserialize<'a>,
    {
        #[derive(Deserialize)]
        struct SignatureFields {
            signer: PublicKey,
            sig: Signature,
        }

        if !Self::is_type_of(line) {
            return None;
        }
        let SignatureFields { signer, sig } = serde_json::from_str(line).ok()?;
        let signed = line.strip_suffix(&format!(r#","sig":"{sig}"}}"#))?;
        let body = serde_json::from_str(line).ok()?;
        signer.verify(signed.as_bytes(), &sig).then_some((body, signer))
    }
}
