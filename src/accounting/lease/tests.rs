use proptest::prelude::*;
use proptest::sample::{Index, select};
use rust_decimal::Decimal;
use serde_json::{Value, json};

use crate::accounting::Engine;
use crate::accounting::tests::{
    generate_amount, get_items, measure_input, parse_decimal, sum_account, sum_column,
};

prop_compose! {
    /// Generates finance, operating and short-term leases. The first payment exceeds the
    /// incentives, so the right-of-use asset is positive.
    pub(in crate::accounting) fn generate_lease()(
        first_payment in generate_amount(200_000..9_000_000),
        mut payments in prop::collection::vec(
            prop_oneof![1 => generate_amount(0..1), 4 => generate_amount(0..9_000_000)],
            1..30,
        ),
        basis_points in 0..3000_i64,
        timing in select(&["arrears", "advance"]),
        periods_per_year in select(&[1, 4, 12]),
        amounts in prop::array::uniform6(generate_amount(0..50_000)),
        will_purchase in prop::bool::weighted(0.25),
        economic_life in 1..60,
        period_index: Index,
    ) -> Value {
        payments.insert(0, first_payment);
        let [direct_costs, prepaid, incentives, penalty, price, variable] = amounts;
        let period = period_index.index(payments.len()) + 1;
        json!({
            "payments": payments,
            "annualIbr": Decimal::new(basis_points, 4).to_string(),
            "paymentTiming": timing,
            "periodsPerYear": periods_per_year,
            "initialDirectCosts": direct_costs,
            "prepaidRent": prepaid,
            "incentives": incentives,
            "terminationPenalty": penalty,
            "purchaseOption": { "price": price, "reasonablyCertain": will_purchase },
            "variablePayments": [{ "period": period, "amount": variable }],
            "economicLifePeriods": economic_life,
            "asOfPeriod": period - 1,
        })
    }
}

/// Generates leases that have a liability and an asset.
fn generate_recognized_lease() -> impl Strategy<Value = Value> {
    generate_lease().prop_map(|mut input| {
        input["shortTermElection"] = json!(false);
        input
    })
}

fn sum_fixed_payments(input: &Value) -> Decimal {
    let mut total: Decimal = get_items(&input["payments"]).iter().map(parse_decimal).sum();
    if input["purchaseOption"]["reasonablyCertain"] == true {
        total += parse_decimal(&input["purchaseOption"]["price"]);
    }
    total + parse_decimal(&input["terminationPenalty"])
}

proptest! {
    #![proptest_config(crate::test_support::seeded_config())]

    #[test]
    fn liability_and_asset_amortize_to_zero(input in generate_recognized_lease()) {
        let output = measure_input(Engine::Lease, &input);
        let mut liability = parse_decimal(&output["initialLiability"])
            + parse_decimal(&output["paymentAtCommencement"]);
        let mut asset = parse_decimal(&output["initialRou"]);
        prop_assert!(liability > Decimal::ZERO && asset > Decimal::ZERO);
        for row in get_items(&output["schedule"]) {
            prop_assert_eq!(parse_decimal(&row["openingLiability"]), liability);
            liability -= parse_decimal(&row["principal"]);
            asset -= parse_decimal(&row["rouAmortization"]);
            prop_assert_eq!(parse_decimal(&row["closingLiability"]), liability);
            prop_assert_eq!(parse_decimal(&row["closingRou"]), asset);
        }
        prop_assert_eq!(liability, Decimal::ZERO);
        prop_assert_eq!(asset, Decimal::ZERO);
    }

    #[test]
    fn interest_plus_principal_equals_payments(input in generate_recognized_lease()) {
        let output = measure_input(Engine::Lease, &input);
        let rate = parse_decimal(&input["annualIbr"])
            / Decimal::from(input["periodsPerYear"].as_u64().unwrap());
        for row in get_items(&output["schedule"]) {
            let interest = parse_decimal(&row["interest"]);
            let payment = parse_decimal(&row["payment"]);
            prop_assert_eq!(interest + parse_decimal(&row["principal"]), payment);
            if input["paymentTiming"] == "arrears" {
                // Both balances are rounded, each by at most half a cent.
                let expected = parse_decimal(&row["openingLiability"]) * rate;
                prop_assert!((interest - expected).abs() <= Decimal::new(12, 3));
            }
        }
        prop_assert_eq!(sum_column(&output["schedule"], "payment"), sum_fixed_payments(&input));
    }

    #[test]
    fn expense_equals_cash_paid_and_balance_accounts_clear(input in generate_lease()) {
        let output = measure_input(Engine::Lease, &input);
        let expected = sum_fixed_payments(&input)
            + sum_column(&input["variablePayments"], "amount")
            + parse_decimal(&input["initialDirectCosts"])
            + parse_decimal(&input["prepaidRent"])
            - parse_decimal(&input["incentives"]);
        let expense =
            parse_decimal(&output["totalLeaseCost"]) + parse_decimal(&output["totalVariableCost"]);
        prop_assert_eq!(expense, expected);
        let paid = -sum_account(&output, "Cash") - sum_account(&output, "Prepaid rent");
        prop_assert_eq!(paid, expected);
        for account in [
            "Lease liability",
            "Right-of-use asset",
            "Prepaid or accrued rent",
            "Property and equipment",
        ] {
            prop_assert_eq!(sum_account(&output, account), Decimal::ZERO, "{}", account);
        }
    }

    #[test]
    fn remeasuring_unchanged_terms_changes_no_total(
        input in generate_recognized_lease(),
        split_index: Index,
    ) {
        let original = measure_input(Engine::Lease, &input);
        let payments = get_items(&input["payments"]);
        let elapsed = split_index.index(payments.len() - 1) + 1;
        let rows = get_items(&original["schedule"]);
        // Remeasuring an asset that accrued rent has made negative is unsupported.
        prop_assume!(parse_decimal(&rows[elapsed - 1]["closingRou"]) >= Decimal::ZERO);
        let event = json!({ "reason": "contingency", "afterPeriod": elapsed, "original": input });
        let remaining = json!({ "payments": payments[elapsed..], "remeasurement": event });
        let output = measure_input(Engine::Lease, &remaining);
        prop_assert_eq!(&output["remeasurement"]["adjustment"], "0.00");
        let expected = sum_column(&json!(rows[elapsed..]), "periodExpense");
        prop_assert_eq!(parse_decimal(&output["totalLeaseCost"]), expected);
    }
}
