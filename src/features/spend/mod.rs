//! Spending: mandates, and proposing, countersigning and settling payments.

mod error;
mod model;
mod rails;
mod routes;
mod service;
mod stage;
mod tools;

pub(crate) use model::{ProposalState, ProposalView};
pub(crate) use rails::list_config_errors;
pub(crate) use routes::{PUBLIC_ROUTES, list_routes};
pub(crate) use service::{Countersigning, read_proposal, seed_demo_mandate};
pub(crate) use stage::{DebitStage, PriceStage};
pub(crate) use tools::{SpendCancelTool, SpendProposeTool, SpendStatusTool, StripeChargeTool};
