//! `identity_whoami` and `status`.

use serde::Serialize;
use serde_json::value::RawValue;

use super::capabilities::Capabilities;
use crate::catalog::{BuiltinRole, BuiltinSpec, Effect, InputSchema};
use crate::crypto::Sha256Digest;
use crate::error::CallError;
use crate::pipeline::{BuiltinTool, ToolContext};
use crate::policy::SuspensionTarget;
use crate::protocol::{GATEWAY, ToolResult};
use crate::runtime::AuthorizationService;

pub(crate) struct IdentityWhoamiTool;

pub(crate) struct StatusTool;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct GatewayStatus<'a> {
    ok: bool,
    version: &'static str,
    served_by: &'a RawValue,
    config_digest: &'a Sha256Digest,
    store: &'static str,
    /// The targets of the suspensions that apply to any of the caller's allowed tools.
    suspended: Vec<&'a SuspensionTarget>,
}

impl BuiltinTool for IdentityWhoamiTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "identity_whoami",
        pack: "governance",
        title: "Who am I",
        description: "Report the principal you are calling as, its scopes and tools, and which gateway is serving you. Use to confirm identity before sensitive work. Changes nothing.",
        effect: Effect::None,
        input: InputSchema::closed("{}", &[]),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        Ok(ToolResult::structured(&Capabilities::new(tool.context, tool.caller())))
    }
}

impl BuiltinTool for StatusTool {
    const SPEC: &'static BuiltinSpec = &BuiltinSpec {
        name: "status",
        pack: "governance",
        title: "Gateway status",
        description: "Report the gateway's version, config digest and store, and what is suspended for you. Use when calls are refused unexpectedly. Changes nothing.",
        effect: Effect::None,
        input: InputSchema::closed("{}", &[]),
        role: BuiltinRole::Regular,
    };

    async fn run(tool: ToolContext<'_>) -> Result<ToolResult, CallError> {
        let context = tool.context;
        let caller = tool.caller();
        // In log-only mode there are no suspensions.
        let state = match AuthorizationService::new(context, caller.org()) {
            Ok(service) => Some(service.load_state().await?),
            Err(_) => None,
        };
        let matches_allowed_tool = |target: &&SuspensionTarget| {
            context
                .catalog()
                .iter_tools(caller.access.get_allowed_tools())
                .any(|tool| target.matches_tool(tool))
        };
        let suspensions = state.iter().flat_map(|state| &state.suspensions);
        let targets = suspensions.map(|suspension| &suspension.target);
        Ok(ToolResult::structured(&GatewayStatus {
            ok: true,
            version: GATEWAY.version,
            served_by: context.snapshot.identity.get_served_by(),
            config_digest: context.catalog().config.get_digest(),
            store: context.store_name(),
            suspended: targets.filter(matches_allowed_tool).collect(),
        }))
    }
}
