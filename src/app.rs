//! The only lists of the gateway's stages, built-in tools and routes.

use std::sync::LazyLock;

use crate::api::{PublicRoute, Router};
use crate::catalog::BuiltinSpec;
use crate::config::{Config, Env, Source};
use crate::features::{
    approvals, audit, credentials, discovery, evidence, identities, oauth_server, principals,
    rate_limits, sign_in, spend, status, suspensions, upstream_accounts, utilities,
};
use crate::pipeline::{NotificationPrincipalStage, Pipeline, RequestStateStage, ToolEntry};
use crate::runtime::{HostMode, Instance, ReadOnlyContext, Registry, SetupError};
use crate::time::Clock;

pub(crate) static PIPELINE: Pipeline = Pipeline {
    // A stage that requests approval or reserves money comes after those that can only refuse.
    request_stages: &[
        &discovery::GateStage,
        &upstream_accounts::AccountStage,
        &rate_limits::RateLimitStage,
        &approvals::ApprovalStage,
        &spend::PriceStage,
        &approvals::ReviewStage,
    ],
    // A stage that may replace the outcome comes after those that need what the server really did.
    result_stages: &[
        &spend::DebitStage,
        &approvals::ExecutionResultStage,
        &RequestStateStage,
        &NotificationPrincipalStage,
    ],
    // In the order of every tool list.
    tools: &[
        ToolEntry::new::<discovery::ContextNeedTool>(),
        ToolEntry::new::<discovery::ContextCallTool>(),
        ToolEntry::new::<discovery::ContextReadTool>(),
        ToolEntry::new::<discovery::ContextReleaseTool>(),
        ToolEntry::new::<discovery::ContextInspectTool>(),
        ToolEntry::new::<discovery::BeginSessionTool>(),
        ToolEntry::new::<utilities::CalcEvaluateTool>(),
        ToolEntry::new::<utilities::EchoPingTool>(),
        ToolEntry::new::<utilities::SearchWebTool>(),
        ToolEntry::new::<spend::StripeChargeTool>(),
        ToolEntry::new::<spend::SpendProposeTool>(),
        ToolEntry::new::<spend::SpendStatusTool>(),
        ToolEntry::new::<spend::SpendCancelTool>(),
        ToolEntry::new::<evidence::ClaimOpenTool>(),
        ToolEntry::new::<evidence::ClaimAttachTool>(),
        ToolEntry::new::<evidence::ClaimReadTool>(),
        ToolEntry::new::<evidence::EngineLeaseTool>(),
        ToolEntry::new::<evidence::EngineRevenueTool>(),
        ToolEntry::new::<evidence::EngineSbcTool>(),
        ToolEntry::new::<status::IdentityWhoamiTool>(),
        ToolEntry::new::<status::StatusTool>(),
        ToolEntry::new::<audit::AuditVerifyTool>(),
        ToolEntry::new::<audit::EvidenceExportTool>(),
        ToolEntry::new::<utilities::DocsMegaSchemaTool>(),
    ],
    oauth_executor: upstream_accounts::send_with_account,
};

/// The `/v1` routes. Built on first use, so that an MCP call does not pay for them.
pub(crate) static ROUTER: LazyLock<Router> = LazyLock::new(|| {
    let routes = [
        status::list_routes(),
        discovery::list_routes(),
        principals::list_routes(),
        approvals::list_routes::<spend::Countersigning>(),
        spend::list_routes(),
        evidence::list_routes(),
        audit::list_routes(),
        credentials::list_routes(),
        identities::list_routes(),
        oauth_server::list_routes(),
        upstream_accounts::list_routes(),
        suspensions::list_routes(),
    ];
    Router { routes: routes.into_iter().flatten().collect(), pipeline: &PIPELINE }
});

pub(crate) static PUBLIC_ROUTES: &[&[PublicRoute]] = &[
    sign_in::PUBLIC_ROUTES,
    oauth_server::PUBLIC_ROUTES,
    upstream_accounts::PUBLIC_ROUTES,
    spend::PUBLIC_ROUTES,
];

pub(crate) fn start_instance(
    source: &Source,
    env: &'static Env,
    host_mode: HostMode,
) -> Result<Instance, SetupError> {
    let registry = Registry { builtins: list_builtins(), demo_seed: spend::seed_demo_mandate };
    Instance::start(Config::load(source)?, env, host_mode, registry, Clock::SYSTEM)
}

pub(crate) fn list_builtins() -> Vec<&'static BuiltinSpec> {
    PIPELINE.tools.iter().map(|tool| tool.spec).collect()
}

/// What is configured but will not work. Everything else is served.
pub(crate) fn list_config_errors(context: &ReadOnlyContext) -> Vec<String> {
    let mut errors = status::list_config_errors(context);
    errors.extend(approvals::list_config_errors(context));
    errors.extend(spend::list_config_errors(context));
    errors
}
