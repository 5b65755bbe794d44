//! Which check or rule decided a call.

use std::collections::BTreeMap;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::config::{Mode, RuleConfig};
use crate::error::{CallError, DenialReason, ErrorCode};
use crate::json;
use crate::text::truncate;

const MAX_RECORDED_BYTES: usize = 1_000;

/// Serialized as the member `rule`, and for a configured rule also `policy` and `mode`.
#[derive(Clone, Copy, Debug)]
pub(crate) enum DecisionSource<'a> {
    Allowlist,
    ReadOnly,
    Schema,
    Suspension,
    RequestState,
    Bind,
    Gate,
    Limit,
    Default,
    Rule { index: usize, config: &'a RuleConfig },
}

impl<'a> DecisionSource<'a> {
    /// The check that raises `error` after the rules have allowed a call, if it has a name of its own.
    pub(crate) fn from_error(error: &CallError) -> Option<Self> {
        match error {
            CallError::StaleState => Some(Self::RequestState),
            CallError::Denied { reason: DenialReason::GateClosed, .. } => Some(Self::Gate),
            CallError::Denied { reason: DenialReason::Suspended, .. } => Some(Self::Suspension),
            _ if error.code() == ErrorCode::RATE_LIMITED => Some(Self::Limit),
            _ => None,
        }
    }

    pub(crate) fn rule_config(self) -> Option<&'a RuleConfig> {
        match self {
            Self::Rule { config, .. } => Some(config),
            _ => None,
        }
    }

    pub(crate) fn mode(self) -> Mode {
        self.rule_config().map_or(Mode::Autonomous, |rule| rule.mode)
    }

    /// The values of `arguments` that the rule's `record` puts on the ledger, by path.
    pub(crate) fn extract_recorded_values(
        self,
        arguments: &RawValue,
    ) -> BTreeMap<&'a str, Box<RawValue>> {
        let paths = self.rule_config().into_iter().flat_map(|rule| &rule.record);
        paths.map(|path| (path.as_str(), extract_value(arguments, path))).collect()
    }

    pub(super) fn rule_index(self) -> Option<usize> {
        match self {
            Self::Rule { index, .. } => Some(index),
            _ => None,
        }
    }

    /// Names the rule in an error message.
    pub(super) fn describe_rule(self) -> String {
        match self {
            Self::Rule { config: RuleConfig { policy: Some(policy), .. }, .. } => {
                format!("the policy `{policy}`")
            }
            Self::Rule { index, .. } => format!("rules[{index}]"),
            _ => "a rule".to_owned(),
        }
    }
}

impl Serialize for DecisionSource<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let name = match *self {
            Self::Allowlist => "allowlist",
            Self::ReadOnly => "readOnly",
            Self::Schema => "schema",
            Self::Suspension => "suspension",
            Self::RequestState => "requestState",
            Self::Bind => "bind",
            Self::Gate => "gate",
            Self::Limit => "limit",
            Self::Default => "default",
            Self::Rule { index, .. } => &format!("rules[{index}]"),
        };
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("rule", name)?;
        if let Some(rule) = self.rule_config() {
            map.serialize_entry("policy", &rule.policy)?;
            map.serialize_entry("mode", &rule.mode)?;
        }
        map.end()
    }
}

/// `path` starts with `args.`. An absent member gives `null`, and a long value a truncated string.
fn extract_value(arguments: &RawValue, path: &str) -> Box<RawValue> {
    let Some(value) = json::get_at_path(arguments, path.split('.').skip(1)) else {
        return RawValue::NULL.to_owned();
    };
    let text = json::to_compact(value.get());
    if text.len() > MAX_RECORDED_BYTES {
        return json::to_raw(&format!("{}…", truncate(&text, MAX_RECORDED_BYTES)));
    }
    RawValue::from_string(text).unwrap_or_else(|_| value.to_owned())
}
