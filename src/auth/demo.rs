//! The published keys of demo mode, which work nowhere else.

use crate::crypto::Sha256Digest;

/// Demo mode's `GATEWAY_SECRET`. It is public, so it is rejected outside demo mode.
pub(crate) const SECRET: &str = "governed-mcp-demo-secret-published-and-worthless";

/// The name and value of the initial credential in demo mode's vault.
pub(crate) const CREDENTIAL: (&str, &str) = ("github_token", "ghp_old_secret_aaaa");

/// Each environment variable with its demo key.
const KEYS: [(&str, &str); 7] = [
    ("GATEWAY_AGENT_KEY", "mcp_agt_payops_demo"),
    ("GATEWAY_RESEARCH_KEY", "mcp_agt_research_demo"),
    ("GATEWAY_HUMAN_KEY", "mcp_human_controller_demo"),
    ("SPEND_AGENT_KEY", "spend_agt_payops_demo"),
    ("SPEND_HUMAN_KEY", "spend_human_controller_demo"),
    ("CFO_AGENT_KEY", "cfo_agt_lease_demo"),
    ("CFO_HUMAN_KEY", "cfo_human_controller_demo"),
];

pub(crate) fn get_key(variable: &str) -> Option<&'static str> {
    KEYS.iter().find_map(|&(name, key)| (name == variable).then_some(key))
}

pub(super) fn is_published(digest: Sha256Digest) -> bool {
    KEYS.iter().any(|(_, key)| Sha256Digest::hash_bytes(key) == digest)
}
