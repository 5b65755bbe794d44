//! `audit export`, `verify` and `prune`. Each streams the ledger instead of loading it.

use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use http::Method;
use serde_json::value::RawValue;

use super::files::{create_progress_bar, open_text_file};
use super::rest_client::{RestClient, TargetArgs};
use super::terminal::{pluralize, print_line};
use super::workspace::Workspace;
use crate::api::NEXT_CURSOR;
use crate::config::{FileError, Settings};
use crate::crypto::PublicKey;
use crate::json;
use crate::ledger::verify::{FileKind, Summary, TrustAnchor, VerificationBaseline, Verifier};
use crate::ledger::{Actor, Archive, Exporter, LedgerError, prune_archived};
use crate::runtime::HostMode;
use crate::time::Time;

/// Much larger than any line that the gateway writes.
const MAX_LINE_BYTES: u64 = 32 << 20;

#[derive(Debug, clap::Subcommand)]
pub(super) enum Command {
    /// Write the ledger to standard output, as JSON lines
    Export(ExportArgs),
    /// Exit 0 only if an export, an extract or a log is whole
    Verify(VerifyArgs),
    /// Remove from the store the old records that an export holds
    Prune(PruneArgs),
}

#[derive(Debug, clap::Args)]
pub(super) struct ExportArgs {
    #[command(flatten)]
    target: TargetArgs,
    /// Whose ledger, if the config has several organisations
    #[arg(long, conflicts_with = "remote")]
    org: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(super) struct VerifyArgs {
    /// The file, or - for standard input
    file: PathBuf,
    /// From /.well-known/governed-mcp.json. With it, no config or secret is read
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    public_key: Option<PublicKey>,
    /// Receipts, checkpoints or an earlier export, all of which the file must contain
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub(super) struct PruneArgs {
    /// An export that you will keep. It is verified first
    archive: PathBuf,
    /// Such as 2026-01-01T00:00:00Z
    #[arg(long, value_name = "TIME")]
    before: jiff::Timestamp,
}

pub(super) async fn export_ledger(args: &ExportArgs, workspace: &Workspace) -> Result<()> {
    if args.target.remote.is_some() {
        let client = RestClient::new(&args.target, workspace)?;
        return write_pages(async |cursor| fetch_remote_page(&client, cursor).await).await;
    }
    let context = workspace.start_instance(HostMode::Command)?.create_context();
    let org = select_org(context.settings(), args.org.as_deref())?;
    let ledger = context.get_tenant(org)?.ledger;
    write_pages(async |cursor| {
        let page = Exporter::new(ledger).export_page(cursor).await?;
        Ok(Page { lines: page.lines.into_bytes(), next_cursor: page.next_cursor })
    })
    .await
}

/// Calls `open_workspace` only if `args` has no public key.
pub(super) fn verify_ledger(
    args: &VerifyArgs,
    open_workspace: impl FnOnce() -> Result<Workspace, FileError>,
) -> Result<()> {
    let anchor = match args.public_key {
        Some(key) => TrustAnchor::PublicKey(key),
        None => TrustAnchor::Secret(open_workspace()?.load_keyring()?),
    };
    let baseline = match &args.against {
        Some(path) => read_baseline(path)?,
        None => VerificationBaseline::default(),
    };
    let summary = verify_file(&args.file, Verifier::new(anchor, baseline), |_| {})?;
    let records = pluralize(summary.records, "record");
    let chains = pluralize(summary.chains, "chain");
    let checkpoints = pluralize(summary.checkpoints, "checkpoint");
    print_line(match summary.kind {
        FileKind::Export => {
            format!("ok: the export is whole: {records} on {chains}, {checkpoints}")
        }
        FileKind::Log => format!(
            "ok: {records} on {chains}; a log cannot show that its end or a whole chain is missing"
        ),
        FileKind::Extract => format!(
            "ok: this gateway wrote the {records}; an extract does not show that there are no others"
        ),
    });
    if summary.archived > 0 {
        print_line(format_args!(
            "{} earlier records were pruned, and are in an archive",
            summary.archived
        ));
    }
    Ok(())
}

pub(super) async fn prune_ledger(args: &PruneArgs, workspace: &Workspace) -> Result<()> {
    let context = workspace.start_instance(HostMode::Command)?.create_context();
    if !args.archive.is_file() {
        bail!("the archive must be a file, since it will be the only copy");
    }
    let mut archive = Archive::new(Time(args.before));
    let verifier =
        Verifier::new(TrustAnchor::Secret(context.keyring()), VerificationBaseline::default());
    verify_file(&args.archive, verifier, |line| archive.add_line(line))?;
    let org = archive.org.as_deref().ok_or(LedgerError::NotAnArchive)?;
    let ledger = context.get_tenant(org)?.ledger;
    let chain_count = prune_archived(ledger, archive, &Actor::new_operator()).await?;

    let chains = pluralize(chain_count, "chain");
    let path = args.archive.display();
    print_line(if chain_count == 0 {
        format!("pruned {chains}: the store has no record from before then that {path} holds")
    } else {
        format!("pruned {chains}; keep {path}, which is now the only copy of the old records")
    });
    Ok(())
}

struct Page {
    lines: Vec<u8>,
    next_cursor: Option<String>,
}

/// `requested_org` is optional if the config has exactly one organisation.
fn select_org<'a>(settings: &'a Settings, requested_org: Option<&'a str>) -> Result<&'a str> {
    let orgs = settings.list_orgs();
    match (requested_org, orgs.first()) {
        (Some(org), _) if orgs.contains(org) => Ok(org),
        (None, Some(org)) if orgs.len() == 1 => Ok(org),
        _ => bail!("choose with --org among {}", json::to_raw(&orgs)),
    }
}

async fn fetch_remote_page(client: &RestClient, cursor: Option<&str>) -> Result<Page> {
    let query = cursor.map_or_default(|cursor| format!("?cursor={cursor}"));
    let response = client.send_request(Method::GET, &format!("audit/export{query}"), None).await?;
    let (head, body) = response.into_parts();
    let next_cursor = head.headers.get(NEXT_CURSOR).and_then(|value| value.to_str().ok());
    Ok(Page { lines: body.into(), next_cursor: next_cursor.map(str::to_owned) })
}

async fn write_pages(fetch_page: impl AsyncFn(Option<&str>) -> Result<Page>) -> Result<()> {
    let mut output = create_progress_bar(None).wrap_write(io::stdout());
    let mut cursor = None;
    loop {
        let page = fetch_page(cursor.as_deref()).await?;
        output.write_all(&page.lines)?;
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(output.flush()?);
        }
    }
}

/// Calls `handle_line` with each line after `verifier` has accepted it.
fn verify_file(
    path: &Path,
    mut verifier: Verifier<'_>,
    mut handle_line: impl FnMut(&str),
) -> Result<Summary> {
    let mut input = open_text_file(path)?;
    let mut buffer = Vec::new();
    for line_number in 1_u64.. {
        buffer.clear();
        if input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut buffer)? == 0 {
            break;
        }
        let line = String::from_utf8_lossy(&buffer);
        verifier
            .verify_line(&line)
            .map_err(|error| anyhow!("{}:{line_number}: {error}", path.display()))?;
        handle_line(line.trim());
    }
    // Dropping `input` clears its progress bar.
    drop(input);
    verifier.finish().map_err(|error| anyhow!("{}: {error}", path.display()))
}

fn read_baseline(path: &Path) -> Result<VerificationBaseline> {
    let deserializer = serde_json::Deserializer::from_reader(open_text_file(path)?);
    let mut values = deserializer.into_iter::<Box<RawValue>>().peekable();
    let mut baseline = VerificationBaseline::default();
    let is_valid = values.peek().is_some()
        && values.all(|value| value.is_ok_and(|value| baseline.add_value(value.get())));
    if !is_valid {
        bail!(
            "{} must hold receipts, each {{\"chain\", \"seq\", \"hash\"}}, or lines of an earlier export",
            path.display()
        );
    }
    Ok(baseline)
}
