//! Reads the store, applies the model, commits, and calls the rails.

mod admin;
mod countersign;
mod planner;
mod propose;
mod reader;
mod reconcile;
mod report;
mod settle;
mod writer;

pub(crate) use admin::seed_demo_mandate;
pub(super) use admin::{
    MandateRequest, ResolveRequest, prepare_grant, prepare_resolution, prepare_revoke,
};
pub(crate) use countersign::Countersigning;
pub(super) use countersign::{CountersignRequest, prepare_cancellation, prepare_countersignature};
pub(super) use planner::{ProposalPlanner, ProposalRequest};
pub(super) use propose::{ProposalLookup, ProposalService};
pub(super) use reader::SpendReader;
pub(crate) use reader::read_proposal;
pub(super) use reconcile::{
    ReconcileReport, can_manage_proposals, reconcile_all, reconcile_caller_org,
};
pub(super) use report::{DailySpend, MandateFilter, ProposalFilter, ReportService, SpendFilter};
pub(super) use settle::{
    SettleOptions, SettleOutcome, SettleRequest, SettlementService, get_stripe_customer,
};
pub(super) use writer::SpendWriter;
