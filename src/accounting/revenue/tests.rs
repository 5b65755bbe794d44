use proptest::prelude::*;
use proptest::sample::select;
use rust_decimal::Decimal;
use serde_json::{Value, json};

use crate::accounting::Engine;
use crate::accounting::tests::{
    generate_amount, get_items, measure_input, parse_decimal, sum_account, sum_column,
};

prop_compose! {
    /// Generates a period that states every input. Materials and waste are below costs and price.
    fn generate_period()(
        price in generate_amount(1000..1_000_000_000),
        bonus in generate_amount(0..1_000_000),
        costs in generate_amount(1000..500_000_000),
        cost_to_complete in generate_amount(0..500_000_000),
        materials in generate_amount(0..500),
        waste in generate_amount(0..500),
        billings in generate_amount(0..1_000_000_000),
    ) -> Value {
        json!({
            "transactionPrice": price,
            "variableConsideration": [{ "method": "expected_value", "amount": bonus }],
            "costsIncurredToDate": costs,
            "estimatedCostToComplete": cost_to_complete,
            "uninstalledMaterials": materials,
            "wastedCosts": waste,
            "billingsToDate": billings,
        })
    }
}

prop_compose! {
    pub(in crate::accounting) fn generate_contract()(
        periods in prop::collection::vec(generate_period(), 1..8),
        loss_basis in select(&["constrained", "unconstrained", "none"]),
        progress_places in prop::option::of(1..=10),
    ) -> Value {
        json!({ "periods": periods, "lossBasis": loss_basis, "progressPlaces": progress_places })
    }
}

proptest! {
    #![proptest_config(crate::test_support::seeded_config())]

    #[test]
    fn revenue_of_a_completed_contract_sums_to_the_price(mut input in generate_contract()) {
        let periods = input["periods"].as_array_mut().unwrap();
        let last_period = periods.last().unwrap();
        let price = parse_decimal(&last_period["transactionPrice"])
            + sum_column(&last_period["variableConsideration"], "amount");
        let costs = parse_decimal(&last_period["costsIncurredToDate"]);
        periods.push(json!({ "estimatedCostToComplete": 0, "billingsToDate": price.to_string() }));

        let output = measure_input(Engine::Revenue, &input);
        prop_assert_eq!(sum_column(&output["schedule"], "periodRevenue"), price);
        prop_assert_eq!(sum_column(&output["schedule"], "periodCost"), costs);
        for (account, expected) in [
            ("Revenue", -price),
            ("Accounts receivable", price),
            ("Cost of revenue", costs),
            ("Cash or payables", -costs),
            ("Contract asset", Decimal::ZERO),
            ("Contract liability", Decimal::ZERO),
            ("Provision for contract loss", Decimal::ZERO),
        ] {
            prop_assert_eq!(sum_account(&output, account), expected, "{}", account);
        }
    }

    #[test]
    fn closing_position_is_independent_of_earlier_periods(mut input in generate_contract()) {
        let output = measure_input(Engine::Revenue, &input);
        input["periods"] = json!([get_items(&input["periods"]).last()]);
        let single_period = measure_input(Engine::Revenue, &input);
        for (field, expected) in single_period.as_object().unwrap() {
            if !expected.is_array() {
                prop_assert_eq!(&output[field], expected, "{}", field);
            }
        }
        let revenue = sum_column(&output["schedule"], "periodRevenue");
        prop_assert_eq!(revenue, parse_decimal(&output["revenueToDate"]));
    }
}
