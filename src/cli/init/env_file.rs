//! Appends generated and imported secrets to `.env`.

use std::path::Path;

use anyhow::Result;

use super::{append_lines, read_text_or_empty};
use crate::cli::files::{WriteError, resolve_symlinks};
use crate::cli::terminal::print_line;
use crate::cli::workspace::Workspace;
use crate::config::{Config, Document, Kind};
use crate::crypto::{self, Sha256Digest};
use crate::files::write_private_file;

#[derive(Clone)]
pub(super) struct Variable {
    pub(super) name: String,
    pub(super) value: String,
}

/// Writes `variables`, then `GATEWAY_SECRET` and each principal's key unless they are set.
pub(super) fn write_variables(
    config: &Config,
    workspace: &Workspace,
    mut variables: Vec<Variable>,
) -> Result<()> {
    let env = workspace.env;
    if !env.contains("GATEWAY_SECRET") {
        // A secret that the gateway generated earlier may already have signed something.
        let value = match Document::read_if_present(&workspace.source.get_secret_path(env))? {
            Some(stored) => stored.text.trim().to_owned(),
            None => crypto::generate_random_bytes::<32>()?.to_string(),
        };
        variables.push(Variable { name: "GATEWAY_SECRET".to_owned(), value });
    }
    let mut key_messages = Vec::new();
    for principal in &config.settings.principals {
        let names = principal.key_env.as_slice();
        let Some(name) = names.first() else { continue };
        if names.iter().any(|name| env.contains(name)) {
            continue;
        }
        let key = format!("gmcp_{}", crypto::generate_random_bytes::<24>()?);
        let value = if principal.kind == Kind::Human {
            key_messages.push(format!(
                "The key of {} is shown only now; keep it in a password manager: {key}",
                principal.id
            ));
            // Agents can read `.env`, so it contains only the hash of a human's key.
            format!("sha256:{}", Sha256Digest::hash_bytes(&key))
        } else {
            key
        };
        variables.push(Variable { name: name.clone(), value });
    }
    if variables.is_empty() {
        print_line("Every secret is already set.");
        return Ok(());
    }

    let path = workspace.source.get_env_path();
    append_variables(&path, &variables)?;
    let names: Vec<_> = variables.iter().map(|variable| variable.name.as_str()).collect();
    print_line(format_args!("Wrote {} to {}.", names.join(", "), path.display()));
    key_messages.into_iter().for_each(print_line);
    Ok(())
}

fn append_variables(path: &Path, variables: &[Variable]) -> Result<()> {
    let mut text = read_text_or_empty(path)?;
    let format_line =
        |Variable { name, value }: &Variable| format!("{name}={}", quote_value(value));
    append_lines(&mut text, variables.iter().map(format_line));
    let target = resolve_symlinks(path);
    let file = write_private_file(&target, &text).map_err(|error| WriteError::new(path, error))?;
    file.persist(&target).map_err(|error| WriteError::new(path, error.into()))?;
    Ok(())
}

/// Quotes and escapes `value` if the `.env` syntax requires it.
fn quote_value(value: &str) -> String {
    if value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:/+=@,".contains(&byte)) {
        return value.to_owned();
    }
    let escaped =
        value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$").replace('\n', r"\n");
    format!("\"{escaped}\"")
}
