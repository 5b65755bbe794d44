//! Decimal types for engine input and output.

use std::fmt;
use std::ops::Deref;

use rust_decimal::{Decimal, RoundingStrategy};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;

use crate::json;

/// Maximum integer digits of an input. The rest of `Decimal`'s 28 are for sums and fractions.
const MAX_DIGITS: u32 = 15;
const MAX_SCALE: u32 = 18;

/// An input: a decimal string, or a JSON number read from its text. It is echoed as a string.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Number(pub(super) Decimal);

/// An output: rounded half away from zero, and written with exactly `SCALE` decimal places.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fixed<const SCALE: u32>(Decimal);

/// An amount rounded to the cent. Sums and differences are exact.
pub(super) type Money = Fixed<2>;

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let text = raw.get();
        let parsed = match text.strip_prefix('"') {
            // JavaScript writes small numbers with an exponent.
            None if text.contains(['e', 'E']) => Decimal::from_scientific(text),
            None => Decimal::from_str_exact(text),
            Some(_) => Decimal::from_str_exact(&json::unquote(text)),
        };
        let is_valid = |number: &Decimal| {
            !text.contains('_')
                && number.abs() < Decimal::from(10_i64.pow(MAX_DIGITS))
                && number.normalize().scale() <= MAX_SCALE
        };
        let make_error = || {
            de::Error::custom(format_args!(
                "expected a decimal such as \"1200.50\", of at most {MAX_DIGITS} digits and {MAX_SCALE} places"
            ))
        };
        parsed.ok().filter(is_valid).map(Self).ok_or_else(make_error)
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl Deref for Number {
    type Target = Decimal;

    fn deref(&self) -> &Decimal {
        &self.0
    }
}

impl<const SCALE: u32> Fixed<SCALE> {
    pub(super) const ZERO: Self = Self(Decimal::ZERO);

    pub(super) fn round(exact: Decimal) -> Self {
        Self(exact.round_dp_with_strategy(SCALE, RoundingStrategy::MidpointAwayFromZero))
    }

    pub(super) fn get(self) -> Decimal {
        self.0
    }

    /// Formats like `Display`, which is slow enough to dominate a long schedule.
    /// Returns `None` if the scaled value exceeds 64 bits.
    fn format_into(self, buffer: &mut [u8; 24]) -> Option<&str> {
        let padding = 10_u64.checked_pow(SCALE.checked_sub(self.0.scale())?)?;
        let mut remaining =
            u64::try_from(self.0.mantissa().unsigned_abs()).ok()?.checked_mul(padding)?;
        let mut slots = buffer.iter_mut().rev();
        for digit_index in 0.. {
            if digit_index == SCALE && digit_index > 0 {
                *slots.next()? = b'.';
            }
            *slots.next()? = b'0' + (remaining % 10) as u8;
            remaining /= 10;
            if remaining == 0 && digit_index >= SCALE {
                break;
            }
        }
        if self.0.mantissa() < 0 {
            *slots.next()? = b'-';
        }
        let start = slots.len();
        str::from_utf8(buffer.get(start..)?).ok()
    }
}

impl<const SCALE: u32> std::ops::Add for Fixed<SCALE> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl<const SCALE: u32> std::ops::Sub for Fixed<SCALE> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl<const SCALE: u32> std::ops::Neg for Fixed<SCALE> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl<const SCALE: u32> std::iter::Sum for Fixed<SCALE> {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::ZERO, std::ops::Add::add)
    }
}

impl<const SCALE: u32> fmt::Display for Fixed<SCALE> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // `Decimal` has a negative zero, which must be printed without a sign.
        let mut rescaled = if self.0.is_zero() { Decimal::ZERO } else { self.0 };
        rescaled.rescale(SCALE);
        rescaled.fmt(formatter)
    }
}

impl<const SCALE: u32> Serialize for Fixed<SCALE> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.format_into(&mut [0; 24]) {
            Some(text) => serializer.serialize_str(text),
            None => serializer.collect_str(self),
        }
    }
}

/// Returns `amount × numerator / denominator`, for `numerator` from zero to `denominator`.
/// If both are zero, returns `amount`.
pub(super) fn prorate(amount: Decimal, numerator: Decimal, denominator: Decimal) -> Decimal {
    if numerator >= denominator {
        return amount;
    }
    // Dividing last keeps an exact half cent exact.
    amount
        .checked_mul(numerator)
        .map_or_else(|| amount * (numerator / denominator), |product| product / denominator)
}
