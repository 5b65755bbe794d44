//! The ASC 842 engine.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Engine, assert_near, load_published_cases, merge_changes};
use crate::support::get_column;

/// Measures `input`, and asserts that the schedule and the journal entries reconcile.
async fn measure_and_reconcile(engine: &Engine, input: &Value) -> Value {
    let lease = engine.measure(input).await;
    assert_schedule_reconciles(&lease, input);
    assert_accounts_clear(&lease, input);
    lease
}

#[track_caller]
fn parse_cents(amount: &Value) -> i128 {
    let parts = amount.as_str().and_then(|text| text.split_once('.'));
    let (integer, fraction) = parts.unwrap_or_else(|| panic!("not an amount: {amount}"));
    assert_eq!(fraction.len(), 2, "{amount}");
    format!("{integer}{fraction}").parse().unwrap()
}

fn as_slice(array: &Value) -> &[Value] {
    array.as_array().unwrap()
}

fn sum_cents(rows: &Value, key: &str) -> i128 {
    as_slice(rows).iter().map(|row| parse_cents(&row[key])).sum()
}

fn build_monthly_lease() -> Value {
    json!({ "amount": 1000, "periods": 24, "annualIbr": 0.05 })
}

/// Builds a lease with five yearly payments of 100,000 in advance.
fn build_yearly_lease() -> Value {
    json!({
        "amount": "100000", "periods": 5, "periodsPerYear": 1, "paymentTiming": "advance",
        "annualIbr": "0.05", "initialDirectCosts": "10000",
    })
}

fn assert_schedule_reconciles(lease: &Value, input: &Value) {
    let mut liability =
        parse_cents(&lease["initialLiability"]) + parse_cents(&lease["paymentAtCommencement"]);
    let mut rou = parse_cents(&lease["initialRou"]);
    for row in as_slice(&lease["schedule"]) {
        let get_cents = |key| parse_cents(&row[key]);
        assert_eq!(get_cents("openingLiability"), liability, "{input}: {row}");
        if lease["classification"] != "short_term" {
            assert_eq!(
                get_cents("principal"),
                get_cents("payment") - get_cents("interest"),
                "{input}: {row}"
            );
            assert_eq!(
                get_cents("periodExpense"),
                get_cents("interest") + get_cents("rouAmortization"),
                "{input}"
            );
        }
        liability -= get_cents("principal");
        rou -= get_cents("rouAmortization");
        assert_eq!(
            (get_cents("closingLiability"), get_cents("closingRou")),
            (liability, rou),
            "{input}: {row}"
        );
    }
    assert_eq!((liability, rou), (0, 0), "{input}");
    assert_eq!(
        sum_cents(&lease["schedule"], "periodExpense"),
        parse_cents(&lease["totalLeaseCost"])
    );

    let get_balance = |key| parse_cents(&lease["balances"][key]);
    assert_eq!(
        get_balance("currentLiability") + get_balance("noncurrentLiability"),
        get_balance("liability")
    );
    if let Some(maturities) = lease["maturities"].as_object() {
        let total_due = as_slice(&maturities["years"]).iter().map(parse_cents).sum::<i128>()
            + parse_cents(&maturities["thereafter"]);
        assert_eq!(total_due, parse_cents(&maturities["totalUndiscounted"]));
        let is_future =
            |row: &&Value| row["period"].as_u64() > lease["balances"]["asOfPeriod"].as_u64();
        let interest = as_slice(&lease["schedule"])
            .iter()
            .filter(is_future)
            .map(|row| parse_cents(&row["interest"]));
        assert_eq!(parse_cents(&maturities["imputedInterest"]), interest.sum::<i128>(), "{input}");
        assert_eq!(
            total_due - parse_cents(&maturities["imputedInterest"]),
            get_balance("liability"),
            "{input}"
        );
    }
}

/// Asserts that the journal entries sum to zero for each balance sheet account.
fn assert_accounts_clear(lease: &Value, input: &Value) {
    let get_prior_balance = |key| lease["remeasurement"].get(key).map_or(0, parse_cents);
    assert_eq!(
        compute_net_debit(lease, "Lease liability"),
        get_prior_balance("liabilityBefore"),
        "{input}"
    );
    assert_eq!(
        compute_net_debit(lease, "Right-of-use asset"),
        -get_prior_balance("rouBefore"),
        "{input}"
    );
    assert_eq!(compute_net_debit(lease, "Prepaid or accrued rent"), 0, "{input}");
    assert_eq!(compute_net_debit(lease, "Property and equipment"), 0, "{input}");
}

fn compute_net_debit(lease: &Value, account: &str) -> i128 {
    let lines =
        as_slice(&lease["journalEntries"]).iter().flat_map(|entry| as_slice(&entry["lines"]));
    let lines = lines.filter(|line| line["account"] == account);
    lines.map(|line| parse_cents(&line["debit"]) - parse_cents(&line["credit"])).sum()
}

fn format_dollars(cents: i128) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}

/// Returns a random lease and its total cash outflow in cents.
fn generate_lease(rng: &mut Rng) -> (Value, i128) {
    let periods = rng.usize(1..=90);
    let mut rents: Vec<_> = (0..periods).map(|_| rng.i128(-2_000_000..9_000_000).max(0)).collect();
    rents[0] += 200_000;
    let [direct_costs, prepaid, incentives, penalty, price, variable] =
        [(); 6].map(|()| rng.i128(0..50_000));
    let exercises_option = rng.u8(..4) == 0;
    let lease = json!({
        "payments": rents.iter().copied().map(format_dollars).collect::<Vec<_>>(),
        "annualIbr": format!("0.{:04}", rng.u32(..3000)),
        "paymentTiming": rng.choice(["arrears", "advance"]),
        "periodsPerYear": rng.choice([1, 4, 12, 52]),
        "initialDirectCosts": format_dollars(direct_costs), "prepaidRent": format_dollars(prepaid),
        "incentives": format_dollars(incentives), "terminationPenalty": format_dollars(penalty),
        "purchaseOption": { "price": format_dollars(price), "reasonablyCertain": exercises_option },
        "variablePayments": [{ "period": rng.usize(1..=periods), "amount": format_dollars(variable) }],
        "economicLifePeriods": rng.u32(1..200),
        "asOfPeriod": rng.usize(..=periods),
    });
    let fixed = rents.iter().sum::<i128>() + penalty + if exercises_option { price } else { 0 };
    (lease, fixed + direct_costs + prepaid - incentives + variable)
}

#[tokio::test]
async fn classifies_finance_operating_and_short_term_leases() {
    let engine = Engine::start("lease").await;
    let finance = merge_changes(
        &build_monthly_lease(),
        json!({ "leaseId": "L-1", "transfersOwnership": true }),
    );
    let lease = measure_and_reconcile(&engine, &finance).await;
    assert_eq!([&lease["leaseId"], &lease["classification"]], ["L-1", "finance"]);
    assert_eq!([&lease["initialLiability"], &lease["initialRou"]], ["22793.90"; 2]);
    assert_eq!(lease["periodicRate"], json!(0.004_166_666_666_666_667));
    assert_eq!(lease["schedule"][0]["rouAmortization"], "949.75");
    assert_eq!(lease["judgments"]["transfersOwnership"], true);

    let lease = measure_and_reconcile(&engine, &build_monthly_lease()).await;
    assert_eq!(lease["classification"], "operating");
    assert_eq!(get_column(&lease["schedule"], "periodExpense"), ["1000.00"; 24]);
    let tests = lease["classificationTests"].as_object().unwrap();
    assert_eq!(tests.values().filter(|test| test["result"] == "not_assessed").count(), 5);

    let one_year_lease = json!({ "amount": 1200, "periods": 12, "rentFreePeriods": 1 });
    let lease = measure_and_reconcile(&engine, &one_year_lease).await;
    assert_eq!([&lease["classification"], &lease["initialRou"]], ["short_term", "0.00"]);
    assert_eq!(lease["judgments"]["shortTermElection"], true);
    assert_eq!(get_column(&lease["schedule"], "periodExpense"), ["1100.00"; 12]);
    let without_election =
        merge_changes(&one_year_lease, json!({ "shortTermElection": false, "annualIbr": 0 }));
    let lease = measure_and_reconcile(&engine, &without_election).await;
    assert_eq!([&lease["classification"], &lease["initialRou"]], ["operating", "13200.00"]);
}

#[tokio::test]
async fn each_classification_test_switches_at_its_threshold() {
    let engine = Engine::start("lease").await;
    let base = json!({ "amount": 375, "periods": 24, "annualIbr": 0 });
    let guarantee = json!({ "amount": 9000, "probablePayment": 0 });
    for (facts, expected) in [
        (json!({ "transfersOwnership": false, "specializedAsset": false }), "operating"),
        (json!({ "specializedAsset": true }), "finance"),
        (json!({ "purchaseOption": { "reasonablyCertain": false } }), "operating"),
        (
            json!({ "purchaseOption": { "reasonablyCertain": true, "price": 1 }, "periods": 6 }),
            "finance",
        ),
        (json!({ "economicLifePeriods": 32 }), "finance"),
        (json!({ "economicLifePeriods": 33 }), "operating"),
        (json!({ "economicLifePeriods": 33, "lifeThreshold": 0.7 }), "finance"),
        (json!({ "economicLifePeriods": 30, "totalEconomicLifePeriods": 119 }), "finance"),
        (json!({ "economicLifePeriods": 30, "totalEconomicLifePeriods": 120 }), "operating"),
        (json!({ "fairValue": "10000" }), "finance"),
        (json!({ "fairValue": "10000", "paymentTiming": "advance" }), "finance"),
        (json!({ "fairValue": "10000.01" }), "operating"),
        (json!({ "fairValue": "10000.01", "prepaidRent": 1 }), "finance"),
        (json!({ "fairValue": "10000", "incentives": 1 }), "operating"),
        (json!({ "fairValue": "10000", "valueThreshold": 0.95 }), "operating"),
        (json!({ "fairValue": "10000", "classification": "operating" }), "operating"),
        (json!({ "fairValue": "20000", "residualGuarantee": guarantee }), "finance"),
    ] {
        let lease = measure_and_reconcile(&engine, &merge_changes(&base, facts.clone())).await;
        assert_eq!(lease["classification"], expected, "{facts}");
    }
}

#[tokio::test]
async fn liability_includes_only_lease_payments() {
    let engine = Engine::start("lease").await;
    let base = json!({ "payments": [1100, 1210], "periodsPerYear": 1, "annualIbr": "0.1" });
    let dated_amounts = json!([{ "period": 2, "amount": 121 }]);
    for (terms, liability, rou) in [
        (json!({}), "2000.00", "2000.00"),
        (json!({ "paymentTiming": "advance" }), "1100.00", "2200.00"),
        (json!({ "payments": [0, 1210] }), "1000.00", "1000.00"),
        (
            json!({ "payments": null, "amount": 1100, "periods": 2, "annualEscalation": 0.1 }),
            "2000.00",
            "2000.00",
        ),
        (
            json!({ "initialDirectCosts": 30, "prepaidRent": 5, "incentives": 20 }),
            "2000.00",
            "2015.00",
        ),
        (json!({ "incentivesReceivable": dated_amounts }), "1900.00", "1900.00"),
        (json!({ "variablePayments": dated_amounts }), "2000.00", "2000.00"),
        (json!({ "terminationPenalty": 121, "paymentTiming": "advance" }), "1200.00", "2300.00"),
        (
            json!({ "purchaseOption": { "price": 121, "reasonablyCertain": false } }),
            "2000.00",
            "2000.00",
        ),
        (
            json!({ "purchaseOption": { "price": 121, "reasonablyCertain": true } }),
            "2100.00",
            "2100.00",
        ),
        (
            json!({ "residualGuarantee": { "amount": 900, "probablePayment": 121 } }),
            "2100.00",
            "2100.00",
        ),
    ] {
        let lease = measure_and_reconcile(&engine, &merge_changes(&base, terms.clone())).await;
        assert_eq!([&lease["initialLiability"], &lease["initialRou"]], [liability, rou], "{terms}");
    }
}

#[tokio::test]
async fn asset_amortizes_beyond_the_term_only_if_ownership_transfers() {
    let engine = Engine::start("lease").await;
    let base = json!({ "amount": 60, "periods": 2, "periodsPerYear": 1, "annualIbr": 0, "classification": "finance" });
    for (facts, expected) in [
        (json!({ "economicLifePeriods": 3 }), &["60.00", "60.00"][..]),
        (json!({ "usefulLifePeriods": 1 }), &["120.00", "0.00"]),
        (json!({ "transfersOwnership": true, "economicLifePeriods": 3 }), &["40.00"; 3]),
        (
            json!({ "transfersOwnership": true, "economicLifePeriods": 9, "usefulLifePeriods": 4 }),
            &["30.00"; 4],
        ),
    ] {
        let lease = measure_and_reconcile(&engine, &merge_changes(&base, facts)).await;
        assert_eq!(get_column(&lease["schedule"], "rouAmortization"), expected);
    }
}

#[tokio::test]
async fn balances_and_maturities_are_given_at_any_period() {
    let engine = Engine::start("lease").await;
    let input = json!({ "amount": 100, "periods": 90, "annualIbr": 0, "asOfPeriod": 6 });
    let lease = measure_and_reconcile(&engine, &input).await;
    assert_eq!(lease["balances"]["currentLiability"], "1200.00");
    assert_eq!(as_slice(&lease["maturities"]["years"]), ["1200.00"; 5]);
    assert_eq!(lease["maturities"]["thereafter"], "2400.00");

    // The liability grows during a rent-free year, so its current portion is zero.
    let lease = measure_and_reconcile(
        &engine,
        &merge_changes(&build_monthly_lease(), json!({ "rentFreePeriods": 12 })),
    )
    .await;
    assert_eq!(lease["balances"]["currentLiability"], "0.00");
}

#[tokio::test]
async fn remeasurement_accepts_the_original_lease_or_its_balances() {
    let engine = Engine::start("lease").await;
    let renewal =
        json!({ "payments": [104_000, 104_000, 114_400, 114_400, 114_400], "annualIbr": "0.06" });
    let event = json!({ "reason": "term", "afterPeriod": 3, "original": build_yearly_lease() });
    let renewed = merge_changes(&renewal, json!({ "remeasurement": event }));
    let lease = measure_and_reconcile(&engine, &renewed).await;
    // PwC's Leases guide, Example 5-2, gives 295,359.
    assert_eq!(lease["remeasurement"]["adjustment"], "295358.66");
    assert_eq!(lease["schedule"][0]["period"], 4);

    let change = &lease["remeasurement"];
    let event = json!({ "afterPeriod": 3, "liabilityBefore": change["liabilityBefore"], "rouBefore": change["rouBefore"] });
    let stated_balances =
        json!({ "remeasurement": event, "periodsPerYear": 1, "paymentTiming": "advance" });
    let from_balances =
        measure_and_reconcile(&engine, &merge_changes(&renewal, stated_balances)).await;
    assert_eq!(from_balances["schedule"], lease["schedule"]);

    // A contingency keeps the discount rate, so remeasuring with unchanged terms has no effect.
    let event = json!({ "reason": "contingency", "afterPeriod": 7, "original": renewed });
    let remeasured =
        measure_and_reconcile(&engine, &json!({ "payments": [114_400], "remeasurement": event }))
            .await;
    assert_eq!(
        [&remeasured["remeasurement"]["adjustment"], &remeasured["classification"]],
        ["0.00", "operating"]
    );
    assert_eq!(remeasured["schedule"][0], lease["schedule"][4]);
}

#[tokio::test]
async fn liability_decrease_exceeding_the_asset_is_a_gain() {
    let engine = Engine::start("lease").await;
    let event = json!({ "liabilityBefore": 1000, "rouBefore": 600 });
    let input = json!({ "payments": [100, 200], "annualIbr": 0, "remeasurement": event });
    let lease = measure_and_reconcile(&engine, &input).await;
    assert_eq!([&lease["initialRou"], &lease["remeasurement"]["gain"]], ["0.00", "100.00"]);
    assert_eq!(compute_net_debit(&lease, "Gain on remeasurement"), -10_000);
}

#[tokio::test]
async fn total_expense_equals_total_cash_for_random_leases() {
    let engine = Engine::start("lease").await;
    let mut rng = Rng::with_seed(842);
    for _ in 0..150 {
        let (input, cash) = generate_lease(&mut rng);
        let lease = measure_and_reconcile(&engine, &input).await;
        assert_eq!(
            parse_cents(&lease["totalLeaseCost"]) + parse_cents(&lease["totalVariableCost"]),
            cash,
            "{input}"
        );
        assert_eq!(
            -compute_net_debit(&lease, "Cash") - compute_net_debit(&lease, "Prepaid rent"),
            cash,
            "{input}"
        );
    }
}

#[tokio::test]
async fn remeasuring_with_unchanged_terms_preserves_totals() {
    let engine = Engine::start("lease").await;
    let mut rng = Rng::with_seed(35);
    for _ in 0..60 {
        let input =
            merge_changes(&generate_lease(&mut rng).0, json!({ "shortTermElection": false }));
        let payments = as_slice(&input["payments"]);
        if payments.len() == 1 {
            continue;
        }
        let original = measure_and_reconcile(&engine, &input).await;
        let split = rng.usize(1..payments.len());
        let (past, future) = as_slice(&original["schedule"]).split_at(split);
        if parse_cents(&past[split - 1]["closingRou"]) < 0 {
            continue;
        }
        let event = json!({ "reason": "contingency", "afterPeriod": split, "original": input });
        let remainder = measure_and_reconcile(
            &engine,
            &json!({ "payments": payments[split..], "remeasurement": event }),
        )
        .await;
        assert_eq!(remainder["remeasurement"]["adjustment"], "0.00", "{input}");
        assert_eq!(
            parse_cents(&remainder["totalLeaseCost"]),
            sum_cents(&json!(future), "periodExpense"),
            "{input}"
        );
    }
}

#[tokio::test]
async fn splitting_each_period_preserves_totals() {
    let engine = Engine::start("lease").await;
    let mut rng = Rng::with_seed(2);
    for _ in 0..30 {
        let rents: Vec<_> = (0..rng.usize(2..40)).map(|_| rng.u32(..1_000_000)).collect();
        let halves: Vec<_> = rents.iter().flat_map(|&rent| [0, rent]).collect();
        // Two half-years at 10% compound to 21%.
        let years = json!({ "payments": rents, "periodsPerYear": 1, "annualIbr": "0.21" });
        let halves = json!({ "payments": halves, "periodsPerYear": 2, "annualIbr": "0.2" });
        let years = measure_and_reconcile(&engine, &years).await;
        let halves = measure_and_reconcile(&engine, &halves).await;
        for key in ["initialLiability", "totalInterest", "totalLeaseCost", "balances", "maturities"]
        {
            assert_eq!(years[key], halves[key], "{key}");
        }
    }
}

#[tokio::test]
async fn interest_of_each_period_is_within_rounding_error() {
    let engine = Engine::start("lease").await;
    for (periods, per_year, percent) in
        [(1, 12, 5), (24, 12, 0), (1188, 12, 6), (1188, 12, 99), (999, 1, 99)]
    {
        for timing in ["arrears", "advance"] {
            let input = json!({
                "amount": "12345.67", "periods": periods, "periodsPerYear": per_year, "paymentTiming": timing,
                "annualIbr": format_dollars(percent), "classification": "finance",
            });
            for row in as_slice(&measure_and_reconcile(&engine, &input).await["schedule"]) {
                let paid = if timing == "advance" { parse_cents(&row["payment"]) } else { 0 };
                let accrued = (parse_cents(&row["openingLiability"]) - paid) * percent;
                let error = parse_cents(&row["interest"]) * 100 * per_year - accrued;
                assert!(error.abs() <= 100 * per_year + percent / 2, "{input}: {row}");
            }
        }
    }
}

#[tokio::test]
async fn measures_maximum_and_minimum_values() {
    let engine = Engine::start("lease").await;
    let maximum = "999999999999999.99";
    let minimum = "0.000000000000000001";
    let variable_payments: Vec<_> =
        (1..=1200).map(|period| json!({ "period": period, "amount": maximum })).collect();
    for (amount, rate) in [
        (maximum, "0"),
        (maximum, minimum),
        (maximum, "0.07"),
        (maximum, "1"),
        ("0.01", "1"),
        (minimum, minimum),
    ] {
        let input = json!({
            "amount": amount, "periods": 1200, "annualIbr": rate, "fairValue": "0.01", "variablePayments": variable_payments,
            "initialDirectCosts": maximum, "residualGuarantee": { "amount": maximum, "probablePayment": amount },
            "economicLifePeriods": u32::MAX, "valueThreshold": minimum,
        });
        assert!(measure_and_reconcile(&engine, &input).await.to_string().len() < 1_500_000);
    }
}

#[tokio::test]
async fn validation_errors_name_the_field() {
    let engine = Engine::start("lease").await;
    let build_remeasurement = |original: Value, reason| json!({ "remeasurement": { "original": original, "afterPeriod": 1, "reason": reason } });
    let nested = (0..40).fold(build_monthly_lease(), |original, _| {
        merge_changes(&build_monthly_lease(), build_remeasurement(original, "term"))
    });
    let finance = merge_changes(&build_monthly_lease(), json!({ "fairValue": 1 }));
    for (change, expected) in [
        (json!({ "amount": null }), "`amount` is missing"),
        (json!({ "periods": null }), "`periods` is missing"),
        (json!({ "annualIbr": null }), "`annualIbr` is missing"),
        (json!({ "annualIbr": 5 }), "`annualIbr` must be a fraction"),
        (json!({ "annualIbr": -0.01 }), "`annualIbr` must be a fraction"),
        (json!({ "amount": -1 }), "`amount` must not be negative"),
        (json!({ "amount": 1e300 }), "`amount`"),
        (json!({ "periods": 0 }), "`periods` must be from 1 to 1200"),
        (json!({ "periods": u32::MAX }), "`periods` must be from 1 to 1200"),
        (json!({ "periods": 1200, "annualEscalation": 1 }), "too large"),
        (json!({ "periodsPerYear": 0 }), "`periodsPerYear`"),
        (json!({ "rentFreePeriods": 25 }), "`rentFreePeriods`"),
        (json!({ "payments": [1] }), "takes the place of `amount`"),
        (json!({ "amount": null, "payments": [1] }), "`periods` must be 1"),
        (json!({ "amount": null, "payments": [] }), "`payments` must have"),
        (json!({ "amount": null, "payments": vec![1; 50_000] }), "`payments` must have"),
        (json!({ "variablePayments": [{ "period": 0, "amount": 1 }] }), "`variablePayments`"),
        (json!({ "incentives": 30_000 }), "`incentives` that exceed"),
        (json!({ "fairValue": 0 }), "`fairValue`"),
        (json!({ "economicLifePeriods": 0 }), "`economicLifePeriods`"),
        (
            json!({ "transfersOwnership": true, "usefulLifePeriods": u32::MAX }),
            "`usefulLifePeriods`",
        ),
        (
            json!({ "transfersOwnership": true, "classification": "operating" }),
            "cannot be operating",
        ),
        (json!({ "purchaseOption": { "price": 1 } }), "reasonablyCertain"),
        (json!({ "purchaseOption": { "reasonablyCertain": true } }), "`purchaseOption.price`"),
        (json!({ "residualGuarantee": { "amount": 1 } }), "probablePayment"),
        (json!({ "residualGuarantee": { "amount": 1, "probablePayment": 2 } }), "must not exceed"),
        (json!({ "asOfPeriod": 25 }), "`asOfPeriod`"),
        (json!({ "leaseId": "L".repeat(2001) }), "`leaseId`"),
        (
            json!({ "remeasurement": { "liabilityBefore": 1 } }),
            "`remeasurement.rouBefore` is missing",
        ),
        (
            json!({ "remeasurement": { "original": build_monthly_lease() } }),
            "`remeasurement.afterPeriod` is missing",
        ),
        (
            build_remeasurement(json!({}), "term"),
            "`remeasurement.original` cannot be measured: `amount` is missing",
        ),
        (build_remeasurement(build_monthly_lease(), "index"), "index alone"),
        (build_remeasurement(build_monthly_lease(), "partial_termination"), "not supported"),
        (build_remeasurement(json!({ "payments": [1, 1] }), "term"), "short-term"),
        (build_remeasurement(finance, "term"), "`classification` is missing"),
        (
            build_remeasurement(
                merge_changes(&build_monthly_lease(), json!({ "annualIbr": 0.04 })),
                "guarantee",
            ),
            "`annualIbr` must stay",
        ),
        (nested, "nests more than"),
    ] {
        engine.assert_rejects(&merge_changes(&build_monthly_lease(), change), expected).await;
    }
    for (field, value) in
        [("periods", json!(1.5)), ("classification", json!("short_term")), ("anualIbr", json!(1))]
    {
        let input = merge_changes(&build_monthly_lease(), json!({ field: value }));
        engine.assert_rejects(&input, field).await;
    }
}

#[tokio::test]
#[ignore = "needs accounting-cases.json in the directory TEST_DATA"]
async fn published_lease_cases() {
    let engine = Engine::start("lease").await;
    let cases = load_published_cases("asc842");
    assert!(cases.len() >= 8, "only {} cases", cases.len());
    for case in cases {
        let lease = measure_and_reconcile(&engine, &convert_published_input(&case["inputs"])).await;
        for (name, expected) in case["expected"].as_object().unwrap() {
            let description = format!("{} {name}", case["id"]);
            if name == "classification" {
                assert_eq!(&lease[name], expected, "{description}");
                continue;
            }
            let unit = if name.ends_with("ratio") { "ratio" } else { "amount" };
            assert_near(
                &get_published_figure(&lease, name),
                expected,
                &case["tolerance"][unit],
                &description,
            );
        }
    }
}

fn convert_published_input(inputs: &Value) -> Value {
    let mut lease = json!({});
    for (name, value) in inputs.as_object().unwrap() {
        let path: &[_] = match name.as_str() {
            "term_periods" => &["periods"],
            "periods_per_year" => &["periodsPerYear"],
            "first_payment" => &["amount"],
            "remaining_payments" => &["payments"],
            "escalation_per_period" if inputs["periods_per_year"] == 1 => &["annualEscalation"],
            "payment_timing" => &["paymentTiming"],
            "annual_discount_rate" | "revised_annual_discount_rate" => &["annualIbr"],
            "initial_direct_costs" => &["initialDirectCosts"],
            "incentives_received_at_commencement" => &["incentives"],
            "classification_given" | "classification_after" => &["classification"],
            "economic_life_periods" | "remaining_economic_life_periods" => &["economicLifePeriods"],
            "asset_fair_value" => &["fairValue"],
            "remeasured_after_period" => &["remeasurement", "afterPeriod"],
            "liability_before" => &["remeasurement", "liabilityBefore"],
            "rou_asset_before" => &["remeasurement", "rouBefore"],
            "purchase_option_price_reasonably_certain" => {
                lease["purchaseOption"]["reasonablyCertain"] = json!(true);
                &["purchaseOption", "price"]
            }
            "original_lease" => {
                lease["remeasurement"]["original"] = convert_published_input(value);
                continue;
            }
            _ => panic!("no field for the input {name}"),
        };
        *path.iter().fold(&mut lease, |parent, key| &mut parent[key]) = value.clone();
    }
    lease
}

fn get_published_figure(lease: &Value, name: &str) -> Value {
    let by_period = |key| json!(get_column(&lease["schedule"], key));
    let change = &lease["remeasurement"];
    match name {
        "present_value_to_fair_value_ratio" => {
            lease["classificationTests"]["fairValue"]["ratio"].clone()
        }
        "initial_liability" => lease["initialLiability"].clone(),
        "initial_rou_asset" => lease["initialRou"].clone(),
        "total_lease_cost" => lease["totalLeaseCost"].clone(),
        "interest_by_period" => by_period("interest"),
        "rou_amortization_by_period" => by_period("rouAmortization"),
        "lease_cost_by_period" => by_period("periodExpense"),
        "closing_liability_by_period" => by_period("closingLiability"),
        "closing_rou_asset_by_period" => by_period("closingRou"),
        "liability_before" => change["liabilityBefore"].clone(),
        "rou_asset_before" => change["rouBefore"].clone(),
        "liability_after" => change["liabilityAfter"].clone(),
        "rou_asset_after" => change["rouAfter"].clone(),
        "adjustment" => change["adjustment"].clone(),
        _ => panic!("no field for the figure {name}"),
    }
}

#[tokio::test]
async fn only_ownership_transfer_overrides_an_explicit_short_term_election() {
    let engine = Engine::start("lease").await;
    let mut input =
        json!({ "amount": 1000, "periods": 12, "annualIbr": "0.05", "economicLifePeriods": 15 });
    assert_eq!(engine.measure(&input).await["classification"], "finance");
    input["shortTermElection"] = json!(true);
    assert_eq!(engine.measure(&input).await["classification"], "short_term");
    input["transfersOwnership"] = json!(true);
    assert_eq!(engine.measure(&input).await["classification"], "finance");
}
