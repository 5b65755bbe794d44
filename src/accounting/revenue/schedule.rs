//! The change between two positions, as a schedule row and as journal entries.

use serde::Serialize;

use super::facts::Facts;
use super::position::Position;
use crate::accounting::EngineError;
use crate::accounting::journal::Journal;
use crate::accounting::number::Money;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ScheduleRow {
    period: u32,
    label: Option<String>,
    estimated_price: Money,
    estimated_total_cost: Money,
    uninstalled_materials: Money,
    wasted_costs: Money,
    period_revenue: Money,
    /// The part of `period_revenue` that is for earlier periods' work.
    catch_up: Money,
    period_cost: Money,
    period_gross_profit: Money,
    #[serde(flatten)]
    closing: Position,
}

impl ScheduleRow {
    pub(super) fn new(
        period: u32,
        label: Option<String>,
        facts: &Facts,
        opening: &Position,
        closing: Position,
        catch_up: Money,
    ) -> Self {
        Self {
            period,
            label,
            estimated_price: facts.estimated_price,
            estimated_total_cost: facts.total_cost,
            uninstalled_materials: facts.materials,
            wasted_costs: facts.waste,
            period_revenue: closing.revenue_to_date - opening.revenue_to_date,
            catch_up,
            period_cost: closing.cost_of_revenue - opening.cost_of_revenue,
            period_gross_profit: closing.gross_profit_to_date - opening.gross_profit_to_date,
            closing,
        }
    }
}

pub(super) fn post_entries(
    journal: &mut Journal,
    period: u32,
    opening: &Position,
    closing: &Position,
) -> Result<(), EngineError> {
    let get_change = |get_field: fn(&Position) -> Money| get_field(closing) - get_field(opening);
    let provision_change = get_change(|position| position.loss_provision);
    let revenue = [
        ("Accounts receivable", get_change(|position| position.billings)),
        ("Contract asset", get_change(|position| position.contract_asset)),
        ("Contract liability", -get_change(|position| position.contract_liability)),
        ("Revenue", -get_change(|position| position.revenue_to_date)),
    ];
    let costs = [
        ("Cost of revenue", get_change(|position| position.cost_of_revenue) - provision_change),
        ("Work in progress", get_change(|position| position.deferred_costs)),
        ("Cash or payables", -get_change(|position| position.costs_to_date)),
    ];
    journal.post_entry(period, "Revenue and billings", &revenue)?;
    journal.post_entry(period, "Contract costs", &costs)?;
    journal.post_entry(
        period,
        "Expected loss",
        &[
            ("Cost of revenue", provision_change),
            ("Provision for contract loss", -provision_change),
        ],
    )
}
