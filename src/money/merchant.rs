use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use url::Url;

const MAX_URL_BYTES: usize = 2_000;

/// A URL or a bare host, stored as written and compared by the host that a browser would go to.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct MerchantUrl {
    original: String,
    host: String,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "a merchant is a URL or a host, such as https://stripe.com, which covers its subdomains with no `*`"
)]
pub(crate) struct MerchantUrlError;

impl MerchantUrl {
    pub(crate) fn stripe() -> Self {
        Self { original: "https://stripe.com".to_owned(), host: "stripe.com".to_owned() }
    }

    pub(crate) fn host(&self) -> &str {
        &self.host
    }

    /// Whether `other` is this host or a subdomain of it. A `www.` host also matches its bare domain.
    pub(crate) fn matches(&self, other: &Self) -> bool {
        let subdomain = other.host.strip_suffix(&self.host);
        subdomain.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            || self.host.strip_prefix("www.") == Some(&other.host)
    }
}

impl TryFrom<String> for MerchantUrl {
    type Error = MerchantUrlError;

    fn try_from(original: String) -> Result<Self, MerchantUrlError> {
        if original.len() > MAX_URL_BYTES {
            return Err(MerchantUrlError);
        }
        let scheme = if original.contains("://") { "" } else { "https://" };
        let url =
            Url::parse(&format!("{scheme}{}", original.trim())).map_err(|_| MerchantUrlError)?;
        let host = url.host_str().ok_or(MerchantUrlError)?.trim_end_matches('.').to_owned();
        let is_http = matches!(url.scheme(), "http" | "https");
        if !is_http || host.is_empty() || host.contains('*') {
            return Err(MerchantUrlError);
        }
        Ok(Self { original, host })
    }
}

impl Serialize for MerchantUrl {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.original)
    }
}
