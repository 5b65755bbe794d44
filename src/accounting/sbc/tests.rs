use jiff::ToSpan;
use jiff::civil::{Date, date};
use proptest::prelude::*;
use proptest::sample::select;
use rust_decimal::Decimal;
use serde_json::{Value, json};

use crate::accounting::Engine;
use crate::accounting::tests::{measure_input, parse_decimal, sum_account, sum_column};

prop_compose! {
    /// Generates cliff and graded awards, measured over their whole service period.
    pub(in crate::accounting) fn generate_award()(
        grant_offset in 0..1500_i32,
        shares in 1000..10_000_000_u32,
        unit_fv in 1..9_000_000_i64,
        years in 1..5_i32,
        forfeited_per_mille in 0..10_u32,
        forfeiture_offset in 0..1460_i32,
        periods_per_year in select(&[1, 4]),
        graded in prop::option::of((select(&[3, 12]), select(&["straight_line", "accelerated"]))),
        estimates_forfeitures: bool,
    ) -> Value {
        let grant_date = date(2023, 1, 1) + grant_offset.days();
        let mut input = json!({
            "grantDate": grant_date,
            "shares": shares,
            "serviceYears": years,
            "grantDateFv": Decimal::new(unit_fv, 4).to_string(),
            "periodStart": grant_date,
            "periodEnd": grant_date + years.years() - 1.day(),
            "periodsPerYear": periods_per_year,
            "forfeitures": [{
                "date": grant_date + (forfeiture_offset % (years * 365)).days(),
                "shares": shares * forfeited_per_mille / 1000,
            }],
        });
        if let Some((months, attribution)) = graded {
            input["vestEveryMonths"] = json!(months);
            input["attribution"] = json!(attribution);
        }
        if estimates_forfeitures {
            input["forfeiturePolicy"] = json!("estimate");
            input["annualForfeitureRate"] = json!("0.07");
        }
        input
    }
}

proptest! {
    #![proptest_config(crate::test_support::seeded_config())]

    #[test]
    fn cumulative_cost_ends_at_the_vested_fair_value(input in generate_award()) {
        let output = measure_input(Engine::Sbc, &input);
        let forfeited = input["forfeitures"][0]["shares"].as_u64().unwrap();
        let vested = Decimal::from(input["shares"].as_u64().unwrap() - forfeited);
        let expected = vested * parse_decimal(&input["grantDateFv"]);
        let cost = parse_decimal(&output["cumulativeCost"]);
        prop_assert!((cost - expected).abs() <= Decimal::new(5, 3), "{} != {}", cost, expected);
        prop_assert_eq!(&output["remaining"], "0.00");
        prop_assert_eq!(&output["forfeitedThisPeriod"], forfeited);
        prop_assert_eq!(sum_column(&output["schedule"], "periodCost"), cost);
        prop_assert_eq!(sum_account(&output, "Compensation cost"), cost);
    }

    #[test]
    fn splitting_the_date_range_preserves_the_cost(
        input in generate_award(),
        offset in 0..1460_i64,
    ) {
        let grant_date: Date = input["grantDate"].as_str().unwrap().parse().unwrap();
        let day_count = input["serviceYears"].as_i64().unwrap() * 365 - 1;
        let split_date = grant_date + (offset % day_count).days();
        let mut first_input = input.clone();
        first_input["periodEnd"] = json!(split_date);
        let mut second_input = input.clone();
        second_input["periodStart"] = json!(split_date + 1.day());

        let first = measure_input(Engine::Sbc, &first_input);
        let second = measure_input(Engine::Sbc, &second_input);
        let expected = parse_decimal(&measure_input(Engine::Sbc, &input)["periodCost"]);
        prop_assert_eq!(&first["periodCost"], &second["cumulativeBefore"]);
        prop_assert_eq!(sum_column(&json!([first, second]), "periodCost"), expected);
    }
}
