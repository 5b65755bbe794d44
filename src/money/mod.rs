//! Amounts, currencies and merchants. No amount is ever a float.

mod cents;
mod currency;
mod merchant;
#[cfg(test)]
mod tests;

pub(crate) use cents::{AmountError, Cents};
pub(crate) use currency::Currency;
pub(crate) use merchant::MerchantUrl;
