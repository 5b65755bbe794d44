//! The ASC 718 share-based compensation engine.

use fastrand::Rng;
use jiff::civil::date;
use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::{Engine, assert_near, load_published_cases, merge_changes, parse_decimal};
use crate::support::{assert_fields, get_column};

const MAX_AMOUNT: &str = "999999999999999";
const MIN_AMOUNT: &str = "0.000000000000000001";

/// Builds a grant with a fair value of 10,000 whose reporting period is its whole service period.
fn build_grant(changes: Value) -> Value {
    let base = json!({ "grantDate": "2025-01-01", "shares": 1000, "serviceYears": 4, "grantDateFv": 10, "periodStart": "2025-01-01", "periodEnd": "2028-12-31" });
    merge_changes(&base, changes)
}

fn build_option([share, strike, years, volatility, rate, dividends]: [&str; 6]) -> Value {
    json!({ "sharePrice": share, "exercisePrice": strike, "expectedTermYears": years, "volatility": volatility, "riskFreeRate": rate, "dividendYield": dividends })
}

#[tokio::test]
async fn first_of_four_years_recognizes_a_quarter_of_the_cost() {
    let engine = Engine::start("sbc").await;
    let input = build_grant(json!({ "grantId": "G-1", "periodEnd": "2025-12-31" }));
    let result = engine.measure(&input).await;
    assert_fields(
        &result,
        &json!({
            "grantId": "G-1", "unitFv": "10.00", "expectedToVest": "1000.00", "totalCost": "10000.00",
            "yearsElapsed": "1.0000", "cumulativeBefore": "0.00", "periodCost": "2500.00",
            "remaining": "7500.00", "forfeitedThisPeriod": 0,
        }),
    );
    assert_fields(
        &result["judgments"],
        &json!({ "vesting": "cliff", "forfeiturePolicy": "as_they_occur" }),
    );

    let csv = engine.fetch_csv(&merge_changes(&input, json!({ "periodsPerYear": 4 }))).await;
    assert_eq!(csv.lines().count(), 5);
    assert_eq!(
        csv.lines().next().unwrap().split(',').count(),
        result["schedule"][0].as_object().unwrap().len()
    );
}

#[tokio::test]
async fn service_is_measured_in_calendar_months() {
    let engine = Engine::start("sbc").await;
    // The cost is 100 per month.
    for (grant_date, start, end, cost) in [
        ("2024-01-01", "2024-01-01", "2024-12-31", "1200.00"),
        ("2024-01-01", "2024-02-01", "2024-02-29", "100.00"),
        ("2024-01-01", "2024-02-29", "2024-02-29", "3.45"),
        ("2025-04-16", "2025-01-01", "2025-04-30", "50.00"),
        ("2025-01-31", "2025-01-31", "2025-03-30", "200.00"),
        ("2024-12-31", "2025-01-01", "2025-12-31", "1200.00"),
        ("2024-02-29", "2024-02-29", "2028-02-28", "4800.00"),
        ("2025-01-01", "2024-01-01", "2024-12-31", "0.00"),
        ("2025-01-01", "2029-01-01", "2029-12-31", "0.00"),
    ] {
        let input = build_grant(
            json!({ "shares": 480, "grantDate": grant_date, "periodStart": start, "periodEnd": end }),
        );
        assert_eq!(engine.measure(&input).await["periodCost"], cost, "{input}");
    }
}

#[tokio::test]
async fn each_policy_attributes_the_expected_cost_per_year() {
    let engine = Engine::start("sbc").await;
    let graded = |attribution: &str| json!({ "vestEveryMonths": 12, "attribution": attribution });
    let forfeiture = json!({ "forfeitures": [{ "date": "2026-06-30", "shares": 300 }] });
    let estimate = json!({ "forfeiturePolicy": "estimate", "totalForfeitureRate": 0.2 });
    let build_performance_condition = |at_grant: bool, date: &str| json!({ "condition": "performance", "performanceProbable": at_grant, "revisions": [{ "date": date, "performanceProbable": !at_grant }] });
    let front_loaded = json!({ "attribution": "straight_line", "tranches": [{ "shares": 400, "serviceYears": 4 }, { "shares": 600, "serviceMonths": 12 }] });
    for (changes, expected) in [
        (json!({ "serviceYears": 0 }), "10000.00 0.00 0.00 0.00"),
        (graded("straight_line"), "2500.00 2500.00 2500.00 2500.00"),
        (graded("accelerated"), "5208.33 2708.34 1458.33 625.00"),
        (front_loaded, "6000.00 0.00 1500.00 2500.00"),
        (forfeiture.clone(), "2500.00 1000.00 1750.00 1750.00"),
        (merge_changes(&forfeiture, graded("straight_line")), "2500.00 1500.00 1500.00 1500.00"),
        (estimate.clone(), "2000.00 2000.00 2000.00 2000.00"),
        (merge_changes(&estimate, json!({ "forfeitures": [] })), "2000.00 2000.00 2000.00 4000.00"),
        (merge_changes(&estimate, forfeiture), "2000.00 1500.00 1750.00 1750.00"),
        (
            merge_changes(
                &estimate,
                json!({ "revisions": [{ "date": "2027-12-31", "annualForfeitureRate": 0.1 }] }),
            ),
            "2000.00 2000.00 920.00 1640.00",
        ),
        (build_performance_condition(false, "2027-03-01"), "0.00 0.00 7500.00 2500.00"),
        (build_performance_condition(true, "2027-03-01"), "2500.00 2500.00 -5000.00 0.00"),
        (
            merge_changes(&build_performance_condition(true, "2026-03-01"), graded("accelerated")),
            "5208.33 -2708.33 0.00 0.00",
        ),
    ] {
        let result = engine.measure(&build_grant(changes.clone())).await;
        assert_eq!(get_column(&result["schedule"], "periodCost").join(" "), expected, "{changes}");
    }
}

#[tokio::test]
async fn option_value_is_accurate_to_ten_decimal_places() {
    let engine = Engine::start("sbc").await;
    // The expected values were computed with mpmath at 60 digits.
    for (terms, expected) in [
        (["42", "40", "0.5", "0.2", "0.1", "0"], "4.7594223929"),
        (["30", "30", "6.25", "0.5", "0.04", "0.01"], "14.5900729738"),
        (["100", "1", "10", "0.2", "0.05", "0.02"], "81.2665446481"),
        (["1", "100", "1", "0.2", "0.05", "0"], "0.0000000000"),
        (["100", "300", "1", "0.2", "0.05", "0"], "0.0000004750"),
        (["100", "90", "2", "0", "0.05", "0"], "18.5646323768"),
        (["100", "90", "0", "0.3", "0.05", "0"], "10.0000000000"),
        (["100", "0", "4", "0.3", "0.05", "0.02"], "92.3116346387"),
        (["700000", "650000", "30", "0.9", "-0.005", "0.03"], "278341.6418562372"),
    ] {
        let result = engine.measure(&json!({ "option": build_option(terms) })).await;
        assert_eq!(result["optionValue"], expected, "{terms:?}");
    }

    let terms = build_option(["100", "100", "6", "0.3", "0.03", "0"]);
    let valued = engine.measure(&json!({ "option": terms, "shares": 1000 })).await;
    assert_fields(
        &valued,
        &json!({ "unitFv": "35.2929", "totalCost": "35292.90", "schedule": [] }),
    );
    let tranches = json!([{ "shares": 500, "serviceYears": 1, "expectedTermYears": 0 }, { "shares": 500, "serviceYears": 4 }]);
    let graded = build_grant(
        json!({ "grantDateFv": null, "option": terms, "tranches": tranches, "attribution": "accelerated" }),
    );
    assert_eq!(
        get_column(&engine.measure(&graded).await["tranches"], "totalCost"),
        ["0.00", "17646.45"]
    );
}

#[tokio::test]
async fn validation_errors_name_the_field_or_unsupported_feature() {
    let engine = Engine::start("sbc").await;
    for field in ["grantDate", "shares", "serviceYears", "grantDateFv", "periodStart", "periodEnd"]
    {
        engine
            .assert_rejects(&build_grant(json!({ field: null })), &format!("`{field}` is missing"))
            .await;
    }
    let with_volatility = |volatility| json!({ "grantDateFv": null, "option": build_option(["1", "1", "1", volatility, "0", "0"]) });
    let with_forfeiture =
        |date: &str, shares: Value| json!({ "forfeitures": [{ "date": date, "shares": shares }] });
    for (changes, expected) in [
        (json!({ "vesting": "graded" }), "`tranches` is missing"),
        (json!({ "vestEveryMonths": 12 }), "`attribution` is missing"),
        (json!({ "vestEveryMonths": 0 }), "`vestEveryMonths` must divide"),
        (json!({ "forfeiturePolicy": "estimate" }), "`annualForfeitureRate` is missing"),
        (json!({ "annualForfeitureRate": 0.1 }), "`forfeiturePolicy` is estimate"),
        (json!({ "condition": "performance" }), "`performanceProbable` is missing"),
        (
            json!({ "condition": "market", "vestEveryMonths": 12, "attribution": "straight_line" }),
            "must be accelerated",
        ),
        (json!({ "classification": "liability" }), "not supported: a liability"),
        (
            merge_changes(&with_volatility("0.3"), json!({ "condition": "market" })),
            "not supported: Black-Scholes",
        ),
        (with_volatility("30"), "`option.volatility` must be a fraction"),
        (json!({ "grantDateFv": null, "option": { "sharePrice": 1 } }), "exercisePrice"),
        (json!({ "grantDate": "2025-02-29" }), "grantDate"),
        (json!({ "periodEnd": "2024-12-31" }), "`periodEnd` must not be before"),
        (json!({ "periodEnd": "9999-12-31" }), "`periodEnd` must be in a year"),
        (json!({ "periodEnd": "2999-12-31", "periodsPerYear": 12 }), "within 1200 periods"),
        (json!({ "serviceYears": MAX_AMOUNT }), "`serviceYears` must be from"),
        (json!({ "shares": MAX_AMOUNT, "grantDateFv": MAX_AMOUNT }), "too large"),
        (json!({ "tranches": [{ "shares": 9, "serviceYears": 4 }] }), "sum of the tranches"),
        (with_forfeiture("2029-01-01", json!(1)), "never reversed"),
        (with_forfeiture("2026-01-01", json!(1001)), "the 1000 that are unvested"),
        (with_forfeiture("2026-01-01", json!(0.5)), "whole number"),
    ] {
        engine.assert_rejects(&build_grant(changes), expected).await;
    }
}

#[tokio::test]
async fn extreme_values_are_measured_or_rejected() {
    let engine = Engine::start("sbc").await;
    let longest = build_grant(
        json!({ "serviceYears": 100, "periodEnd": "2124-12-31", "periodsPerYear": 12, "vestEveryMonths": 10, "attribution": "accelerated" }),
    );
    assert_eq!(engine.measure(&longest).await["periodCost"], "10000.00");

    let mut rng = Rng::with_seed(718);
    for _ in 0..500 {
        let mut choose = |choices: &[&'static str]| *rng.choice(choices).unwrap();
        let terms = [
            choose(&[MIN_AMOUNT, "1", MAX_AMOUNT]),
            choose(&["0", MIN_AMOUNT, "1", MAX_AMOUNT]),
            choose(&["0", MIN_AMOUNT, "1", "100"]),
            choose(&["0", MIN_AMOUNT, "0.000000000001", "0.3", "5"]),
            choose(&["-0.1", "0", MIN_AMOUNT, "0.5"]),
            choose(&["0", MIN_AMOUNT, "0.5"]),
        ];
        let value = parse_decimal(
            &engine.measure(&json!({ "option": build_option(terms) })).await["optionValue"],
        );
        assert!((Decimal::ZERO..=terms[0].parse().unwrap()).contains(&value), "{terms:?}");
        let input = build_grant(json!({
            "shares": choose(&["0.000001", "7", MAX_AMOUNT]),
            "grantDateFv": choose(&["0", MIN_AMOUNT, "999", MAX_AMOUNT]),
            "serviceYears": choose(&["0", MIN_AMOUNT, "100"]),
            "forfeiturePolicy": "estimate",
            "annualForfeitureRate": choose(&["0", MIN_AMOUNT, "0.999999999999999999", "1"]),
        }));
        let _ = engine.try_measure(&input).await;
    }
}

#[tokio::test]
#[ignore = "needs TEST_DATA, a directory that contains accounting-cases.json"]
async fn published_sbc_cases() {
    let engine = Engine::start("sbc").await;
    let cases = load_published_cases("asc718");
    assert_eq!(cases.len(), 8);
    for case in cases {
        let result = engine.measure(&convert_published_input(&case["inputs"])).await;
        let by_year = |key| json!(get_column(&result["schedule"], key));
        for (name, expected) in case["expected"].as_object().unwrap() {
            let actual = match name.as_str() {
                "call_value" => result["optionValue"].clone(),
                "total_cost" => result["totalCost"].clone(),
                "tranche_costs" => json!(get_column(&result["tranches"], "totalCost")),
                "options_counted_by_year" => by_year("expectedToVest"),
                "total_cost_estimate_by_year" => by_year("totalCost"),
                "cumulative_cost_by_year" => by_year("cumulativeCost"),
                "expense_by_year" => by_year("periodCost"),
                _ => panic!("{name} is not checked"),
            };
            assert_near(
                &actual,
                expected,
                &case["tolerance"]["amount"],
                &format!("{name} of {}", case["id"]),
            );
        }
    }
}

fn convert_published_input(inputs: &Value) -> Value {
    if inputs.get("volatility").is_some() {
        let names = [
            "share_price",
            "exercise_price",
            "expected_term_years",
            "volatility",
            "risk_free_rate_continuous",
            "dividend_yield_continuous",
        ];
        return json!({ "option": build_option(names.map(|name| inputs[name].as_str().unwrap())) });
    }
    let build_year_end_events = |name: &str, key: &str| {
        let years = (2025..).zip(inputs[name].as_array()?);
        Some(
            years
                .map(|(year, value)| json!({ "date": date(year, 12, 31), key: value }))
                .collect::<Value>(),
        )
    };
    let tranche = |tranche: &Value| json!({ "serviceYears": tranche["vests_after_years"], "shares": tranche["options_expected_to_vest"], "grantDateFv": tranche["fair_value_per_option"] });
    let annual = "annual_forfeiture_estimate_by_year";
    let overall = "total_forfeiture_estimate_by_year";
    build_grant(json!({
        "periodEnd": "2027-12-31",
        "shares": inputs["options_granted"],
        "grantDateFv": inputs["fair_value_per_option"],
        "serviceYears": inputs["service_years"],
        "attribution": inputs["attribution"].as_str().map(|name| name.trim_end_matches("_with_vested_floor")),
        "tranches": inputs["tranches"].as_array().map(|tranches| tranches.iter().map(tranche).collect::<Value>()),
        "forfeiturePolicy": inputs["forfeiture_policy"],
        "annualForfeitureRate": inputs[annual][0],
        "totalForfeitureRate": inputs[overall][0],
        "revisions": build_year_end_events(annual, "annualForfeitureRate").or(build_year_end_events(overall, "totalForfeitureRate")),
        "forfeitures": build_year_end_events("options_forfeited_by_year", "shares"),
    }))
}

#[tokio::test]
async fn cost_is_additive_across_forfeited_and_retained_grants() {
    let engine = Engine::start("sbc").await;
    let measure_cost = async |shares: u64, forfeited: u64| {
        let mut input = json!({
            "grantDate": "2025-01-01", "shares": shares, "serviceYears": 4, "grantDateFv": 10, "vesting": "graded", "vestEveryMonths": 12,
            "attribution": "straight_line", "periodStart": "2025-01-01", "periodEnd": "2027-06-30",
        });
        if forfeited > 0 {
            input["forfeitures"] = json!([{ "date": "2026-06-30", "shares": forfeited }]);
        }
        engine.measure(&input).await["cumulativeCost"].take()
    };
    assert_eq!(
        [measure_cost(500, 0).await, measure_cost(500, 375).await, measure_cost(1_000, 375).await],
        ["3125.00", "1250.00", "4375.00"]
    );
}
