//! The ASC 606 revenue engine.

use fastrand::Rng;
use rust_decimal::Decimal;
use serde_json::{Value, json};

use super::{Engine, assert_near, load_published_cases, merge_changes, parse_decimal};
use crate::support::{assert_fields, get_column};

const MAX_AMOUNT: &str = "999999999999999.99";

fn build_contract(changes: Value) -> Value {
    merge_changes(
        &json!({ "transactionPrice": 1000, "estimatedTotalCost": 800, "costsIncurredToDate": 200 }),
        changes,
    )
}

#[tokio::test]
async fn expected_loss_is_recognized_in_full_in_one_period() {
    let input = json!({ "contractId": "C-1", "description": "Bridge", "timing": "over_time", "transactionPrice": 100, "constrainedPrice": 80, "estimatedTotalCost": 100, "costsIncurredToDate": 40, "billingsToDate": 0 });
    let result = Engine::start("revenue").await.measure(&input).await;
    assert_fields(
        &result,
        &json!({
            "contractId": "C-1", "poc": "0.4000", "price": "80.00", "revenueToDate": "32.00",
            "costsToDate": "40.00", "estimatedTotalLoss": "20.00", "lossProvision": "12.00",
            "grossProfitToDate": "-20.00", "billings": "0.00", "contractAsset": "32.00",
            "contractLiability": "0.00", "costOfRevenue": "52.00",
        }),
    );
    assert_fields(
        &result["judgments"],
        &json!({ "timing": "over_time", "constrainedPrice": "80.00" }),
    );
}

#[tokio::test]
async fn each_input_affects_revenue_provision_and_gross_profit() {
    let engine = Engine::start("revenue").await;
    let build_sale = |is_transferred: bool| json!({ "timing": "point_in_time", "controlTransferred": is_transferred });
    let build_loss = |basis: &str| json!({ "constrainedPrice": 600, "lossBasis": basis });
    let bonus = json!({ "method": "expected_value", "included": 40, "outcomes": [{ "amount": 200, "probability": 0.5 }, { "amount": 0, "probability": 0.5 }] });
    let penalty = json!({ "method": "most_likely_amount", "outcomes": [{ "amount": -240, "probability": 0.6 }, { "amount": 0, "probability": 0.4 }] });
    // Each expected array is `[revenueToDate, lossProvision, grossProfitToDate]`.
    for (changes, expected) in [
        (json!({}), ["250.00", "0.00", "50.00"]),
        (
            json!({ "estimatedTotalCost": null, "estimatedCostToComplete": 300 }),
            ["400.00", "0.00", "200.00"],
        ),
        (json!({ "uninstalledMaterials": 50 }), ["240.00", "0.00", "40.00"]),
        (json!({ "wastedCosts": 50 }), ["200.00", "0.00", "0.00"]),
        (json!({ "costsIncurredToDate": 1100 }), ["1000.00", "0.00", "-100.00"]),
        (
            json!({ "progressMeasurable": false, "recoverableCosts": 150 }),
            ["150.00", "0.00", "-50.00"],
        ),
        (json!({ "variableConsideration": [bonus, penalty] }), ["200.00", "0.00", "0.00"]),
        (build_loss("constrained"), ["150.00", "150.00", "-200.00"]),
        (build_loss("unconstrained"), ["150.00", "0.00", "-50.00"]),
        (build_loss("none"), ["150.00", "0.00", "-50.00"]),
        (build_sale(false), ["0.00", "0.00", "0.00"]),
        (build_sale(true), ["1000.00", "0.00", "800.00"]),
    ] {
        let result = engine.measure(&build_contract(changes.clone())).await;
        assert_eq!(
            ["revenueToDate", "lossProvision", "grossProfitToDate"].map(|key| &result[key]),
            expected,
            "{changes}"
        );
    }
}

#[tokio::test]
async fn revised_estimate_is_caught_up_without_restating_prior_periods() {
    let engine = Engine::start("revenue").await;
    let input = build_contract(json!({ "periods": [
        { "label": "2025", "costsIncurredToDate": 400 },
        { "costsIncurredToDate": 500, "estimatedTotalCost": 1250, "billingsToDate": 450 },
        { "costsIncurredToDate": 1250, "billingsToDate": 1000 },
    ] }));
    let schedule = &engine.measure(&input).await["schedule"];
    assert_eq!(get_column(schedule, "periodRevenue"), ["500.00", "-100.00", "600.00"]);
    assert_eq!(get_column(schedule, "catchUp"), ["0.00", "-180.00", "0.00"]);
    assert_eq!(get_column(schedule, "lossProvision"), ["0.00", "150.00", "0.00"]);
    assert_eq!(get_column(schedule, "contractLiability"), ["0.00", "50.00", "0.00"]);

    let csv = engine.fetch_csv(&input).await;
    assert_eq!(csv.lines().count(), 4);
    assert_eq!(
        csv.lines().next().unwrap().split(',').count(),
        schedule[0].as_object().unwrap().len()
    );
}

#[tokio::test]
async fn validation_errors_name_the_field() {
    let engine = Engine::start("revenue").await;
    let item = |item: Value| json!({ "variableConsideration": [item] });
    let build_bonus =
        |method: &str| item(json!({ "name": "bonus", "method": method, "amount": 5 }));
    let build_outcomes = |probability: &str| {
        item(
            json!({ "method": "most_likely_amount", "outcomes": [{ "amount": 1, "probability": "0.5" }, { "amount": 2, "probability": probability }] }),
        )
    };
    for (changes, expected) in [
        (json!({ "transactionPrice": null }), "`transactionPrice` is missing"),
        (json!({ "estimatedTotalCost": null }), "`estimatedTotalCost` is missing"),
        (json!({ "costsIncurredToDate": null }), "`costsIncurredToDate` is missing"),
        (json!({ "timing": "point_in_time" }), "`controlTransferred` is missing"),
        (json!({ "progressMeasurable": false }), "`recoverableCosts` is missing"),
        (json!({ "estimatedTotalCost": 0 }), "`estimatedTotalCost` must be above zero"),
        (json!({ "constrainedPrice": 1001 }), "`constrainedPrice` must not be above"),
        (json!({ "uninstalledMaterials": 201 }), "`uninstalledMaterials` must be part"),
        (json!({ "estimatedCostToComplete": 1 }), "`estimatedCostToComplete` must be"),
        (json!({ "billingToDate": 1 }), "billingToDate"),
        (json!({ "transactionPrice": "1e400" }), "transactionPrice"),
        (json!({ "periods": [{}, { "billingsToDate": -1 }] }), "in period 2, `billingsToDate`"),
        (
            json!({ "constrainedPrice": 9, "periods": [{ "transactionPrice": 2000 }] }),
            "`constrainedPrice` is missing",
        ),
        (json!({ "periods": [] }), "`periods` must list"),
        (json!({ "periods": vec![json!({}); 1201] }), "`periods` must list"),
        (
            json!({ "periods": [build_bonus("expected_value"), build_bonus("most_likely_amount")] }),
            "`method`",
        ),
        (item(json!({ "method": "expected_value", "amount": 5, "included": 6 })), "`included`"),
        (build_outcomes("0.4"), "sum to 1"),
        (build_outcomes("0.5"), "no single most likely"),
    ] {
        engine.assert_rejects(&build_contract(changes), expected).await;
    }
}

#[tokio::test]
async fn extreme_values_are_measured_or_rejected() {
    let engine = Engine::start("revenue").await;
    let largest = json!({ "transactionPrice": MAX_AMOUNT, "estimatedTotalCost": MAX_AMOUNT, "costsIncurredToDate": "333333333333333.33", "periods": vec![json!({}); 1200] });
    assert_eq!(engine.measure(&largest).await["revenueToDate"], "333333333333333.33");

    let mut rng = Rng::with_seed(606);
    let mut generate_period = || {
        let fields = [
            "transactionPrice",
            "estimatedCostToComplete",
            "costsIncurredToDate",
            "uninstalledMaterials",
            "wastedCosts",
        ];
        let mut choose_value =
            |field| (field, rng.choice(["0", "0.000000000000000001", "0.01", "7", MAX_AMOUNT]));
        fields.map(&mut choose_value).into_iter().collect::<Value>()
    };
    for _ in 0..1000 {
        let _ =
            engine.try_measure(&json!({ "periods": [generate_period(), generate_period()] })).await;
    }
}

#[tokio::test]
#[ignore = "needs TEST_DATA, a directory that contains accounting-cases.json"]
async fn published_revenue_cases() {
    let engine = Engine::start("revenue").await;
    let cases = load_published_cases("asc606");
    assert_eq!(cases.len(), 6);
    for case in cases {
        let inputs = &case["inputs"];
        let periods = inputs["periods"].as_array().cloned().unwrap_or_else(|| {
            vec![merge_changes(inputs, json!({ "costs_to_date": 0, "estimated_total_costs": 1 }))]
        });
        let periods: Vec<_> = periods.iter().map(convert_published_period).collect();
        let rounding = json!({ "progressPlaces": inputs["round_progress_to_places"] });
        let result = engine.measure(&merge_changes(&json!({ "periods": periods }), rounding)).await;
        let by_period = |key| json!(get_column(&result["schedule"], key));
        for (name, expected) in case["expected"].as_object().unwrap() {
            let actual = match name.as_str() {
                "transaction_price" => result["price"].clone(),
                "transaction_price_by_period" => by_period("price"),
                "progress_by_period" => by_period("poc"),
                "revenue_by_period" => by_period("periodRevenue"),
                "gross_profit_by_period" => by_period("periodGrossProfit"),
                "contract_asset_by_period" => by_period("contractAsset"),
                "contract_liability_by_period" => by_period("contractLiability"),
                "total_expected_loss_by_period" => by_period("estimatedTotalLoss"),
                // These are the source's intermediate values. Their sum must equal the engine's
                // `price`.
                "probability_weighted_prices" => {
                    let sum: Decimal = expected.as_array().unwrap().iter().map(parse_decimal).sum();
                    assert_eq!(sum, parse_decimal(&result["price"]));
                    continue;
                }
                _ => panic!("{name} is not checked"),
            };
            let unit = if name == "progress_by_period" { "ratio" } else { "amount" };
            assert_near(
                &actual,
                expected,
                &case["tolerance"][unit],
                &format!("{name} of {}", case["id"]),
            );
        }
    }
}

fn convert_published_period(period: &Value) -> Value {
    let items = period.get("variable_consideration").map(|item| {
        json!([{
            "method": item["method"],
            "outcomes": item["outcomes"],
            "amount": item["most_likely_amount"],
            "included": (item["included_after_constraint"] == false).then_some(0),
        }])
    });
    json!({
        "transactionPrice": period["fixed_price"],
        "variableConsideration": items,
        "costsIncurredToDate": period["costs_to_date"],
        "estimatedTotalCost": period["estimated_total_costs"],
        "uninstalledMaterials": period["uninstalled_materials_at_cost"],
        "billingsToDate": period["billings_to_date"],
    })
}
