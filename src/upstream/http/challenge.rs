//! The `WWW-Authenticate` challenge of RFC 6750.

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;

#[derive(Debug, Default)]
pub(in crate::upstream) struct AuthChallenge {
    text: String,
}

impl AuthChallenge {
    pub(crate) fn from_headers(headers: &HeaderMap) -> Self {
        let values =
            headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        Self { text: values.collect::<Vec<_>>().join(", ") }
    }

    pub(crate) fn get_parameter(&self, name: &str) -> Option<&str> {
        let value = self.text.match_indices(name).find_map(|(index, _)| {
            let (before, rest) = self.text.split_at_checked(index)?;
            if !before.ends_with([' ', ',']) {
                return None;
            }
            rest.strip_prefix(name)?.strip_prefix('=')
        })?;
        match value.strip_prefix('"') {
            Some(quoted) => quoted.split('"').next(),
            None => value.split([',', ' ']).next(),
        }
    }

    /// Returns the `scope` parameter if the error is `insufficient_scope`.
    pub(super) fn get_required_scopes(&self) -> Option<String> {
        if self.get_parameter("error") != Some("insufficient_scope") {
            return None;
        }
        self.get_parameter("scope").map(str::to_owned)
    }
}
