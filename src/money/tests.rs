use proptest::prelude::*;
use proptest::sample::select;
use rust_decimal::Decimal;

use super::cents::AmountError;
use super::{Cents, Currency};

const MAX_MINOR_UNITS: i64 = 999_999_999_999_999;

/// Generates currencies with 0, 2, 3 and 4 decimal places.
fn generate_currency() -> impl Strategy<Value = Currency> {
    select(&["JPY", "USD", "KWD", "CLF"][..]).prop_map(|code| code.to_owned().try_into().unwrap())
}

fn generate_minor_units() -> impl Strategy<Value = i64> {
    prop_oneof![
        -2..20_000_i64,
        0..=MAX_MINOR_UNITS,
        MAX_MINOR_UNITS - 2..MAX_MINOR_UNITS + 3,
        any::<i64>()
    ]
}

proptest! {
    #![proptest_config(crate::test_support::seeded_config())]

    #[test]
    fn parse_agrees_with_decimal_arithmetic(
        text in r"[0-9]{1,20}(\.[0-9]{1,5})?",
        currency in generate_currency(),
    ) {
        let amount = Decimal::from_str_exact(&text).unwrap();
        let decimals = u32::try_from(currency.decimals()).unwrap();
        let expected = amount * Decimal::from(10_i64.pow(decimals));
        let result = Cents::parse(&text, currency);
        if amount.scale() > decimals {
            let is_too_precise = matches!(result, Err(AmountError::TooPrecise { .. }));
            prop_assert!(is_too_precise);
        } else if expected > Decimal::from(MAX_MINOR_UNITS) {
            prop_assert!(matches!(result, Err(AmountError::OutOfRange)));
        } else {
            prop_assert_eq!(Decimal::from(result?.get()), expected);
        }
    }

    #[test]
    fn formatted_amount_parses_to_the_same_value(
        minor_units in prop_oneof![0..20_000_i64, 0..=MAX_MINOR_UNITS],
        currency in generate_currency(),
    ) {
        let cents = Cents::try_from(minor_units)?;
        let amount = Decimal::new(minor_units, u32::try_from(currency.decimals())?).to_string();
        prop_assert_eq!(cents.format_in(currency), format!("{amount} {currency}"));
        prop_assert_eq!(Cents::parse(&amount, currency)?, cents);
    }

    #[test]
    fn parse_rejects_any_other_character(
        text in r"[0-9]{0,3}\.?[0-9]{0,2}([-+eE, _٣]|[^0-9.])[0-9]{0,2}|[0-9]{0,3}\.|\.[0-9]{1,2}|1\.2\.3|",
        currency in generate_currency(),
    ) {
        prop_assert!(matches!(Cents::parse(&text, currency), Err(AmountError::Malformed)));
    }

    #[test]
    fn json_accepts_only_integers_in_range(minor_units in generate_minor_units()) {
        let json = minor_units.to_string();
        let result = serde_json::from_str::<Cents>(&json);
        prop_assert_eq!(result.is_ok(), (0..=MAX_MINOR_UNITS).contains(&minor_units));
        if let Ok(cents) = result {
            prop_assert_eq!(&serde_json::to_string(&cents)?, &json);
        }
        prop_assert!(serde_json::from_str::<Cents>(&(json + ".0")).is_err());
    }
}
