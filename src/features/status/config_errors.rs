//! Finds the settings that are valid but will not work. The gateway serves everything else.

use crate::config::{RuleConfig, Settings};
use crate::runtime::ReadOnlyContext;

pub(crate) fn list_config_errors(context: &ReadOnlyContext) -> Vec<String> {
    let snapshot = &context.snapshot;
    let mut errors = Vec::new();
    for setting in &snapshot.keys.ignored_settings {
        errors.push(format!(
            "{setting} holds a published demo key, which is refused; `governed-mcp init` makes real keys"
        ));
    }
    for (name, cause) in snapshot.upstreams.list_config_errors() {
        errors.push(format!("the server `{name}` is disabled: {cause}"));
    }
    for (name, server) in context.settings().list_enabled_servers() {
        if !context.has_store() && server.uses_vault() {
            errors.push(format!(
                "the server `{name}` takes a value from the vault, which needs DATABASE_URL"
            ));
        }
    }
    for name in snapshot.catalog.list_unlocked_servers() {
        errors.push(format!("the server `{name}` has no tools until you run `governed-mcp lock`"));
    }
    if !context.has_store() && is_store_required(context.settings()) {
        errors.push(
            "with no store, every call that a limit, an approval, a review or a price applies to is refused; set DATABASE_URL"
                .to_owned(),
        );
    }
    errors
}

/// Whether any rule or rate limit in `settings` requires a store.
pub(crate) fn is_store_required(settings: &Settings) -> bool {
    settings.rules.iter().any(RuleConfig::requires_store)
        || settings.principals.iter().any(|principal| !principal.limits.is_empty())
}
