//! `init`: adds missing files, variables and servers, and modifies none that exist.

mod client_settings;
mod detect;
mod env_file;
mod external_config;
mod import;
mod policies;
mod restrictions;
mod secrets;

use std::fmt::{Display, Write};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};

use self::external_config::ExternalConfig;
use super::files::WriteError;
use super::terminal::print_line;
use super::workspace::Workspace;
use crate::config::{
    Config, Document, FileError, SCHEMA_FILE, Source, VaultValues, generate_schema,
};
use crate::files::write_private_file;
use crate::upstream::{Server, UpstreamConfigError};

const STARTER_CONFIG: &str = include_str!("starter.jsonc");
const PRIVATE_FILES: [&str; 2] = [".env", ".governed-mcp"];

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Import the servers of an MCP client's config, and move their secrets to .env
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

pub(super) fn run_command(args: &Args, workspace: &Workspace) -> Result<()> {
    let external_config =
        args.from.as_deref().map(|path| ExternalConfig::read(path, workspace.env)).transpose()?;
    let config_path = workspace.source.get_config_path();
    if !config_path.exists() {
        write_file(config_path, STARTER_CONFIG)?;
        print_line(format_args!("Wrote {}.", config_path.display()));
    }
    // `workspace.source` is the embedded config if the file did not exist.
    let source = Source::new(Some(config_path.to_owned()), workspace.source.embedded);
    let config = Config::load(&source)?;
    let schema_path = config_path.with_file_name(SCHEMA_FILE);
    if config.settings.schema == SCHEMA_FILE && !schema_path.exists() {
        write_file(&schema_path, &generate_schema())?;
        print_line(format_args!("Wrote {}, for your editor.", schema_path.display()));
    }
    // The ignore files are written before `.env`, so that no secret is exposed between two steps.
    for name in [".gitignore", ".vercelignore", ".dockerignore"] {
        let path = workspace.source.home.join(name);
        if name == ".gitignore" || path.exists() {
            ignore_private_files(&path)?;
        }
    }

    let Some(external_config) = external_config else {
        env_file::write_variables(&config, workspace, Vec::new())?;
        print_line(format_args!(
            "Next: add your servers to {}, then run `governed-mcp lock` and `governed-mcp`.",
            config_path.display()
        ));
        return Ok(());
    };
    let import = import::merge_config(external_config, &config, workspace)?;
    validate_config_text(&source, &import.config_text)?;
    env_file::write_variables(&config, workspace, import.variables)?;
    write_file(config_path, &import.config_text)?;
    import.notes.into_iter().for_each(print_line);
    report_exposed_servers(source, &import.server_names)?;
    print_line(
        "Next: run `governed-mcp lock`, then `governed-mcp`. The imported file still holds its secrets.",
    );
    Ok(())
}

/// Prints each of `server_names` that the gateway will disable because it is given the gateway's files.
fn report_exposed_servers(source: Source, server_names: &[String]) -> Result<()> {
    // The config and `.env` have just been written, so both are loaded again.
    let config = Arc::new(Config::load(&source)?);
    let context = Workspace::from_source(source)?.create_upstream_context(config);
    for name in server_names {
        if let Err(UpstreamConfigError::ExposedFile(reason)) =
            Server::new(name, &context, &VaultValues::new())
        {
            print_line(format_args!("{name} will be disabled: {reason}."));
        }
    }
    Ok(())
}

/// Loads `text` from the directory of `source`, so that an invalid config never replaces a valid one.
fn validate_config_text(source: &Source, text: &str) -> Result<()> {
    let path = source.get_config_path();
    let draft = write_private_file(path, text).map_err(|error| WriteError::new(path, error))?;
    let draft_source = Source::new(Some(draft.path().to_owned()), source.embedded);
    if let Err(error) = Config::load(&draft_source) {
        let reason = error.to_string().replace(&draft.path().display().to_string(), "draft");
        bail!("nothing was imported, because the config would not load:\n{reason}");
    }
    Ok(())
}

/// Adds to the ignore file at `path` each of `PRIVATE_FILES` that it lacks.
fn ignore_private_files(path: &Path) -> Result<()> {
    let mut text = read_text_or_empty(path)?;
    let is_ignored = |name: &str| text.lines().any(|line| normalize_ignore_pattern(line) == name);
    let missing: Vec<_> = PRIVATE_FILES.into_iter().filter(|name| !is_ignored(name)).collect();
    if !missing.is_empty() {
        append_lines(&mut text, missing);
        write_file(path, &text)?;
    }
    Ok(())
}

fn normalize_ignore_pattern(line: &str) -> &str {
    let pattern = line.trim().trim_start_matches("**/");
    match pattern.trim_matches('/').trim_end_matches('*') {
        // `.env/` matches only a directory, such as a virtual environment.
        ".env" if pattern.ends_with('/') => pattern,
        name => name,
    }
}

fn read_text_or_empty(path: &Path) -> Result<String, FileError> {
    Ok(Document::read_if_present(path)?.map_or_default(|document| document.text.into_owned()))
}

fn append_lines(text: &mut String, lines: impl IntoIterator<Item: Display>) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    for line in lines {
        _ = writeln!(text, "{line}");
    }
}

/// Creates the parent directories of `path` too.
fn write_file(path: &Path, text: &str) -> Result<(), WriteError> {
    if let Some(directory) = path.parent() {
        fs::create_dir_all(directory).map_err(|source| WriteError::new(path, source))?;
    }
    fs::write(path, text).map_err(|source| WriteError::new(path, source))
}
