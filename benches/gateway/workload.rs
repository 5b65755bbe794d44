//! The workloads and their targets.

use crate::fixture::catalog::{DEFAULT_CATALOG_SIZE, READ_TOOL, WRITE_TOOL};
use crate::fixture::credential::Credential;
use crate::fixture::spend::AGENT_COUNT;
use crate::fixture::store::Store;
use crate::fixture::upstream::UpstreamKind;
use crate::host::Host;
use crate::protocol::request::Revision;

#[derive(Debug)]
pub(crate) struct Workload {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) hosts: &'static [Host],
    pub(crate) stores: &'static [Store],
    /// Overrides `--connections`.
    pub(crate) connections: Option<u16>,
    pub(crate) upstream_kind: UpstreamKind,
    pub(crate) revision: Revision,
    pub(crate) action: Action,
    /// The count of locked upstream tools. With `None` the gateway uses its default config.
    pub(crate) catalog_size: Option<usize>,
    pub(crate) rules: Rules,
    pub(crate) credential: Credential,
    pub(crate) goal: Goal,
}

/// The distribution of 1,000 rules, none of which denies the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rules {
    None,
    /// The rules cycle through the tools, so five conditions are evaluated for each call.
    Spread,
    /// Every rule applies to the called tool.
    OnOneTool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    ProxiedCall { tool: &'static str, bytes: usize },
    BuiltInCall { bytes: usize },
    FullList,
    DefaultList,
    Search,
    // With `shares_mandate`, all connections use one mandate. `history_size` proposals are stored.
    Propose { shares_mandate: bool, history_size: u32 },
}

#[derive(Debug)]
pub(crate) enum Goal {
    Load(Targets),
    /// The target is the time that the gateway may add to an empty Vercel function.
    ColdStart {
        added_ms: Option<f64>,
    },
}

/// Upper bounds under load.
#[derive(Debug)]
pub(crate) struct Targets {
    /// CPU per request, as a multiple of the HTTP baseline's.
    pub(crate) cpu_ratio: Option<f64>,
    /// Time per request on SQLite, as a multiple of the HTTP baseline's.
    pub(crate) slowdown: Option<f64>,
    /// Median latency on one connection, as a multiple of the HTTP baseline's.
    pub(crate) latency_ratio: Option<f64>,
    pub(crate) resident_mib: Option<f64>,
}

/// CPU per request with a token, as a multiple of a minted key's in the same run.
pub(crate) const TOKEN_CPU_RATIO: f64 = 1.15;

const SMALL_BYTES: usize = 100;
const LARGE_BYTES: usize = 1_000_000;

const NO_TARGETS: Targets =
    Targets { cpu_ratio: None, slowdown: None, latency_ratio: None, resident_mib: None };

const READ: Workload = Workload {
    name: "read",
    title: "Proxied read-only call",
    hosts: &[Host::Http, Host::Stdio, Host::Vercel, Host::Lambda],
    stores: &[Store::Log],
    connections: None,
    upstream_kind: UpstreamKind::Json,
    revision: Revision::July2026,
    action: build_proxied_call(READ_TOOL, SMALL_BYTES),
    catalog_size: Some(DEFAULT_CATALOG_SIZE),
    rules: Rules::None,
    credential: Credential::Configured,
    goal: Goal::Load(Targets { latency_ratio: Some(1.25), ..build_cpu_targets(1.7) }),
};

const DURABLE: Workload = Workload {
    name: "durable",
    title: "Proxied read-only call, durable",
    stores: &[Store::Sqlite, Store::Postgres, Store::DelayedPostgres],
    goal: Goal::Load(Targets { cpu_ratio: Some(3.0), ..NO_TARGETS }),
    ..READ
};

const COLD: Workload = Workload {
    name: "cold",
    title: "Cold start to the first list, as shipped",
    action: Action::DefaultList,
    catalog_size: None,
    goal: build_cold_start_goal(1.0),
    ..READ
};

pub(crate) const WORKLOADS: &[Workload] = &[
    READ,
    build_legacy_workload(
        "read-2025-11-25",
        "Proxied read-only call, 2025-11-25",
        Revision::November2025,
    ),
    build_legacy_workload(
        "read-2025-06-18",
        "Proxied read-only call, 2025-06-18",
        Revision::June2025,
    ),
    build_legacy_workload(
        "read-2025-03-26",
        "Proxied read-only call, 2025-03-26",
        Revision::March2025,
    ),
    Workload {
        name: "write",
        title: "Proxied call with side effects",
        action: build_proxied_call(WRITE_TOOL, SMALL_BYTES),
        goal: Goal::Load(build_cpu_targets(2.0)),
        ..READ
    },
    Workload {
        name: "built-in",
        title: "Built-in call",
        action: Action::BuiltInCall { bytes: SMALL_BYTES },
        goal: Goal::Load(build_cpu_targets(2.5)),
        ..READ
    },
    Workload {
        name: "list",
        title: "Listing 218 tools",
        action: Action::FullList,
        goal: Goal::Load(build_cpu_targets(2.0)),
        ..READ
    },
    Workload {
        name: "large",
        title: "1 MB argument and result",
        action: build_proxied_call(READ_TOOL, LARGE_BYTES),
        // The bodies in flight exceed the default memory target.
        goal: Goal::Load(Targets { resident_mib: None, ..build_cpu_targets(3.0) }),
        ..READ
    },
    build_http_workload("stream", "Streamed response with one notification", UpstreamKind::Stream),
    build_http_workload("child", "Call to a stdio server", UpstreamKind::Child),
    build_http_workload("openapi", "Call to an OpenAPI operation", UpstreamKind::OpenApi),
    Workload {
        connections: Some(500),
        hosts: &[Host::Vercel],
        ..build_http_workload(
            "slow",
            "500 slow calls at once, within 1,024 descriptors",
            UpstreamKind::Slow,
        )
    },
    Workload {
        rules: Rules::Spread,
        ..build_http_workload(
            "rules",
            "Proxied read-only call, 1,000 rules over 218 tools",
            UpstreamKind::Json,
        )
    },
    Workload {
        rules: Rules::OnOneTool,
        ..build_http_workload(
            "rules-worst",
            "Proxied read-only call, 1,000 rules on its tool",
            UpstreamKind::Json,
        )
    },
    build_catalog_workload("read-10", "Proxied read-only call, 10 tools", 10, READ.action),
    build_catalog_workload("read-1000", "Proxied read-only call, 1,000 tools", 1_000, READ.action),
    build_catalog_workload(
        "read-10000",
        "Proxied read-only call, 10,000 tools",
        10_000,
        READ.action,
    ),
    build_catalog_workload("search-10", "Search in 10 tools", 10, Action::Search),
    build_catalog_workload("search-1000", "Search in 1,000 tools", 1_000, Action::Search),
    build_catalog_workload("search-10000", "Search in 10,000 tools", 10_000, Action::Search),
    DURABLE,
    Workload {
        name: "durable-256",
        title: "Proxied read-only call, durable, 256 connections",
        hosts: &[Host::Http],
        connections: Some(256),
        goal: Goal::Load(Targets { cpu_ratio: Some(3.0), slowdown: Some(4.0), ..NO_TARGETS }),
        ..DURABLE
    },
    Workload {
        name: "durable-write",
        title: "Proxied call with side effects, durable",
        hosts: &[Host::Http],
        action: build_proxied_call(WRITE_TOOL, SMALL_BYTES),
        goal: Goal::Load(NO_TARGETS),
        ..DURABLE
    },
    build_auth_workload("auth-minted", "Proxied read-only call, minted key", Credential::Minted),
    build_auth_workload(
        "auth-token",
        "Proxied read-only call, access token",
        Credential::AccessToken,
    ),
    build_auth_workload("auth-jwt", "Proxied read-only call, provider's JWT", Credential::Jwt),
    build_spend_workload("spend-hot", "Proposals on one mandate", true, 0),
    build_spend_workload("spend-many", "Proposals on 32 mandates", false, 0),
    build_spend_workload(
        "spend-hot-old",
        "Proposals on one mandate, after a million",
        true,
        1_000_000,
    ),
    build_spend_workload(
        "spend-many-old",
        "Proposals on 32 mandates, after a million",
        false,
        1_000_000,
    ),
    COLD,
    Workload {
        name: "cold-1000",
        title: "Cold start to the first list, 1,000 tools",
        ..build_vercel_cold_start(1_000, build_cold_start_goal(3.0))
    },
    Workload {
        name: "cold-10000",
        title: "Cold start to the first list, 10,000 tools",
        ..build_vercel_cold_start(10_000, build_cold_start_goal(15.0))
    },
    build_cold_call_workload(
        "cold-call",
        "Cold start to the first proxied call, 218 tools",
        DEFAULT_CATALOG_SIZE,
    ),
    build_cold_call_workload(
        "cold-call-10000",
        "Cold start to the first proxied call, 10,000 tools",
        10_000,
    ),
];

impl Workload {
    /// Whether a plain proxy can serve this load by forwarding it to the upstream.
    pub(crate) fn is_proxyable(&self) -> bool {
        matches!(self.goal, Goal::Load(_))
            && matches!(self.action, Action::ProxiedCall { .. } | Action::FullList)
    }
}

const fn build_legacy_workload(
    name: &'static str,
    title: &'static str,
    revision: Revision,
) -> Workload {
    Workload { name, title, revision, hosts: &[Host::Http], ..READ }
}

const fn build_http_workload(
    name: &'static str,
    title: &'static str,
    upstream_kind: UpstreamKind,
) -> Workload {
    Workload {
        name,
        title,
        upstream_kind,
        hosts: &[Host::Http],
        goal: Goal::Load(NO_TARGETS),
        ..READ
    }
}

const fn build_catalog_workload(
    name: &'static str,
    title: &'static str,
    tool_count: usize,
    action: Action,
) -> Workload {
    Workload {
        action,
        catalog_size: Some(tool_count),
        ..build_http_workload(name, title, UpstreamKind::Json)
    }
}

const fn build_auth_workload(
    name: &'static str,
    title: &'static str,
    credential: Credential,
) -> Workload {
    Workload {
        credential,
        stores: &[Store::Sqlite],
        ..build_http_workload(name, title, UpstreamKind::Json)
    }
}

const fn build_spend_workload(
    name: &'static str,
    title: &'static str,
    shares_mandate: bool,
    history_size: u32,
) -> Workload {
    Workload {
        action: Action::Propose { shares_mandate, history_size },
        stores: &[Store::Sqlite, Store::Postgres],
        connections: Some(AGENT_COUNT),
        ..build_http_workload(name, title, UpstreamKind::Json)
    }
}

const fn build_vercel_cold_start(catalog_size: usize, goal: Goal) -> Workload {
    Workload { hosts: &[Host::Vercel], catalog_size: Some(catalog_size), goal, ..COLD }
}

const fn build_cold_call_workload(
    name: &'static str,
    title: &'static str,
    tool_count: usize,
) -> Workload {
    let cold = build_vercel_cold_start(tool_count, Goal::ColdStart { added_ms: None });
    Workload { name, title, action: READ.action, ..cold }
}

const fn build_proxied_call(tool: &'static str, bytes: usize) -> Action {
    Action::ProxiedCall { tool, bytes }
}

const fn build_cpu_targets(cpu_ratio: f64) -> Targets {
    Targets { cpu_ratio: Some(cpu_ratio), resident_mib: Some(16.0), ..NO_TARGETS }
}

const fn build_cold_start_goal(added_ms: f64) -> Goal {
    Goal::ColdStart { added_ms: Some(added_ms) }
}
