use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

/// An ISO 4217 currency that has a minor unit, if only of no decimal places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", example = &"USD")]
pub(crate) struct Currency(iso_currency::Currency);

#[derive(Debug, thiserror::Error)]
#[error("a currency is an ISO 4217 code, such as USD")]
pub(crate) struct UnknownCurrencyError;

impl Currency {
    pub(crate) const USD: Self = Self(iso_currency::Currency::USD);

    /// Returns the number of decimal places. `try_from` rejects a currency that defines none.
    pub(crate) fn decimals(self) -> usize {
        self.0.exponent().unwrap_or_default().into()
    }
}

impl Default for Currency {
    fn default() -> Self {
        Self::USD
    }
}

impl TryFrom<String> for Currency {
    type Error = UnknownCurrencyError;

    fn try_from(code: String) -> Result<Self, UnknownCurrencyError> {
        match iso_currency::Currency::from_code(&code.to_ascii_uppercase()) {
            Some(currency) if currency.exponent().is_some() => Ok(Self(currency)),
            _ => Err(UnknownCurrencyError),
        }
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.code())
    }
}

impl Serialize for Currency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
