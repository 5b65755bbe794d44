//! Decimal functions accurate to about 25 places. Those of `rust_decimal` reach about 7, or panic.

use rust_decimal::Decimal;

/// Below e^-60, fewer than two of a decimal's 28 places would be left.
const MIN_EXPONENT: i64 = -60;
/// The tail beyond this many deviations is under 10^-23.
const MAX_DEVIATIONS: i64 = 10;

/// Returns e^`x`, for `x` up to 60.
pub(super) fn exp(x: Decimal) -> Decimal {
    if x < Decimal::from(MIN_EXPONENT) {
        return Decimal::ZERO;
    }
    // Summing only positive terms avoids cancellation.
    let magnitude = sum_series(Decimal::ONE, |term, n| term * x.abs() / n);
    if x.is_sign_negative() { Decimal::ONE / magnitude } else { magnitude }
}

/// Returns the natural logarithm of `x`, for `x` above zero.
pub(super) fn ln(mut x: Decimal) -> Decimal {
    let mut doublings = Decimal::ZERO;
    while x > Decimal::TWO {
        x /= Decimal::TWO;
        doublings += Decimal::ONE;
    }
    while x > Decimal::ZERO && x < Decimal::new(5, 1) {
        x *= Decimal::TWO;
        doublings -= Decimal::ONE;
    }
    let ln_2 = Decimal::from_i128_with_scale(6_931_471_805_599_453_094_172_321_215, 28);
    // Twice the inverse hyperbolic tangent of `z`.
    let z = (x - Decimal::ONE) / (x + Decimal::ONE);
    let square = z * z;
    doublings * ln_2
        + Decimal::TWO
            * sum_series(z, |term, n| {
                term * square * (n + n - Decimal::ONE) / (n + n + Decimal::ONE)
            })
}

/// Returns `x`^`exponent`, for `x` from 0 to 100 and a result below e^60.
pub(super) fn power(x: Decimal, exponent: Decimal) -> Decimal {
    match (x.is_zero(), exponent.is_zero()) {
        (_, true) => Decimal::ONE,
        (true, false) => Decimal::ZERO,
        (false, false) => exp(ln(x) * exponent),
    }
}

/// The standard normal distribution function, as ½ + φ(x)(x + x³/3 + x⁵/15 + …).
pub(super) fn normal_cdf(x: Decimal) -> Decimal {
    if x.abs() > Decimal::from(MAX_DEVIATIONS) {
        return if x.is_sign_negative() { Decimal::ZERO } else { Decimal::ONE };
    }
    let sqrt_two_pi = Decimal::from_i128_with_scale(25_066_282_746_310_005_024_157_652_848, 28);
    let square = x * x;
    let sum = sum_series(x, |term, n| term * square / (n + n + Decimal::ONE));
    Decimal::new(5, 1) + sum / exp(square / Decimal::TWO) / sqrt_two_pi
}

/// Adds terms until the sum stops changing. `next_term` takes the previous term and a 1-based
/// index.
fn sum_series(first: Decimal, next_term: impl Fn(Decimal, Decimal) -> Decimal) -> Decimal {
    let mut sum = first;
    let mut term = first;
    for n in 1..400 {
        term = next_term(term, Decimal::from(n));
        let next_sum = sum + term;
        if next_sum == sum {
            break;
        }
        sum = next_sum;
    }
    sum
}
