//! Removes secrets from a server's output.

mod escapes;
mod matcher;
mod pattern;
mod prefilter;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use once_cell::sync::OnceCell;
use secrecy::ExposeSecret;

use self::matcher::{Matcher, merge_spans};
use self::pattern::{Scope, is_plain_word};
use super::UpstreamError;
use super::secrets::{Secret, list_gateway_secrets};
use crate::config::{Config, Env};
use crate::json::{self, Position};

pub(crate) use self::pattern::is_scrubbable;

const REPLACEMENT: &str = "[redacted]";
/// The JSON Schema keywords whose value must be a number.
const SCHEMA_BOUNDS: [&str; 13] = [
    "exclusiveMaximum",
    "exclusiveMinimum",
    "maxContains",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minContains",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
];

/// The secrets that are removed from every server's output.
#[derive(Debug)]
pub(crate) struct GatewaySecrets {
    /// Collected on first use, which releases the initializer's reference to the config.
    secrets: LazyLock<Vec<Secret>, Box<dyn FnOnce() -> Vec<Secret> + Send>>,
    matcher: OnceCell<Matcher>,
}

impl GatewaySecrets {
    pub(crate) fn new(config: Arc<Config>, env: &'static Env, is_local: bool) -> Self {
        let collect_secrets = move || list_gateway_secrets(&config, env, is_local);
        Self { secrets: LazyLock::new(Box::new(collect_secrets)), matcher: OnceCell::new() }
    }

    pub(crate) fn list_secrets(&self) -> &[Secret] {
        &self.secrets
    }

    /// Ignores the names and the order of the secrets, which do not affect scrubbing.
    pub(super) fn has_same_values(&self, other: &Self) -> bool {
        self.collect_values() == other.collect_values()
    }

    fn collect_values(&self) -> BTreeSet<&str> {
        self.list_secrets().iter().map(|secret| secret.value.expose_secret()).collect()
    }

    fn get_matcher(&self) -> &Matcher {
        self.matcher.get_or_init(|| Matcher::new(self.list_secrets(), Scope::AllServers))
    }

    /// Whether the shared matcher finds `secret` wherever its own server's matcher would.
    fn covers_secret(&self, secret: &Secret) -> bool {
        let value = secret.value.expose_secret();
        !is_plain_word(value)
            && self.list_secrets().iter().any(|known| known.value.expose_secret() == value)
    }
}

/// Removes the gateway's secrets and those of one server.
#[derive(Debug)]
pub(super) struct Scrubber {
    gateway: Arc<GatewaySecrets>,
    server_secrets: Vec<Secret>,
    /// Matches vault values and OAuth tokens. It is usually empty, so that one pass suffices.
    server_matcher: OnceCell<Matcher>,
}

impl Scrubber {
    pub(super) fn new(gateway: Arc<GatewaySecrets>, server_secrets: Vec<Secret>) -> Self {
        Self { gateway, server_secrets, server_matcher: OnceCell::new() }
    }

    pub(super) fn scrub_text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        replace_in_text(text, &self.find_spans(text.as_bytes(), true))
            .map_or(Cow::Borrowed(text), Cow::Owned)
    }

    /// Rewrites only the strings and numbers that hold a secret, however they are escaped.
    pub(super) fn scrub_json<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.find_spans(text.as_bytes(), true).is_empty() {
            return Cow::Borrowed(text);
        }
        let mut is_in_required = false;
        json::edit_scalars(text, |position, content| {
            // An array's item has no key of its own.
            is_in_required = match position {
                Position::Key => content == "required",
                Position::String("") => is_in_required,
                Position::String(_) | Position::Literal(_) => false,
            };
            // The items of a schema's `required` are keys of its `properties`.
            self.scrub_scalar(if is_in_required { Position::Key } else { position }, content)
        })
    }

    pub(super) fn scrub_error(&self, error: UpstreamError) -> UpstreamError {
        error.redact_detail(|detail| self.scrub_text(detail).into_owned())
    }

    fn scrub_scalar(&self, position: Position<'_>, content: &str) -> Option<String> {
        // A short secret can equal a key, a protocol constant or a schema keyword's value by chance.
        let includes_short = match position {
            Position::Key
            | Position::String(
                "jsonrpc" | "method" | "protocolVersion" | "resultType" | "type" | "mimeType"
                | "role" | "level" | "$ref" | "$schema" | "format",
            )
            | Position::Literal("id" | "code" | "progressToken" | "progress" | "total") => false,
            Position::String(_) => true,
            Position::Literal(key) => {
                !SCHEMA_BOUNDS.contains(&key) && content.bytes().all(|byte| byte.is_ascii_digit())
            }
        };
        let spans = self.find_spans(content.as_bytes(), includes_short);
        if !spans.is_empty()
            && matches!(position, Position::String("blob" | "data"))
            && let Some(blob) = self.scrub_blob(content)
        {
            return Some(blob);
        }
        replace_in_text(content, &spans)
    }

    /// Keeps binary content valid base64, since clients reject a result in which it is not.
    /// `None` if `blob` is not base64, or if decoding it reveals no secret.
    fn scrub_blob(&self, blob: &str) -> Option<String> {
        let bytes = STANDARD_PAD_INDIFFERENT.decode(blob).ok()?;
        let spans = self.find_spans(&bytes, true);
        if spans.is_empty() {
            return None;
        }
        let encoded = STANDARD_PAD_INDIFFERENT.encode(replace_spans(&bytes, &spans));
        Some(self.scrub_text(&encoded).into_owned())
    }

    /// The byte ranges of `text` that hold a secret, sorted and disjoint.
    fn find_spans(&self, text: &[u8], includes_short: bool) -> Vec<Range<usize>> {
        let server_matcher = self.server_matcher.get_or_init(|| {
            let secrets = self.server_secrets.iter();
            Matcher::new(
                secrets.filter(|secret| !self.gateway.covers_secret(secret)),
                Scope::OwnServer,
            )
        });
        let mut spans = self.gateway.get_matcher().find_spans(text, includes_short);
        spans.extend(server_matcher.find_spans(text, includes_short));
        merge_spans(spans)
    }
}

/// `None` if `spans` is empty.
fn replace_in_text(text: &str, spans: &[Range<usize>]) -> Option<String> {
    (!spans.is_empty())
        .then(|| String::from_utf8_lossy_owned(replace_spans(text.as_bytes(), spans)))
}

fn replace_spans(text: &[u8], spans: &[Range<usize>]) -> Vec<u8> {
    let mut output = Vec::with_capacity(text.len());
    let mut copied_to = 0;
    for span in spans {
        output.extend_from_slice(text.get(copied_to..span.start).unwrap_or_default());
        output.extend_from_slice(REPLACEMENT.as_bytes());
        copied_to = span.end;
    }
    output.extend_from_slice(text.get(copied_to..).unwrap_or_default());
    output
}
