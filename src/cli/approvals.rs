//! `approvals`: lists and decides approval requests.

use anyhow::Result;
use http::Method;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::rest_client::{RestClient, TargetArgs, format_member};
use super::terminal::print_line;
use super::workspace::Workspace;
use crate::json::{self, Object};

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Show what waits for a decision, with its exact arguments
    List,
    /// Let a call run once, or pass a review
    Approve(DecisionArgs),
    /// Refuse it
    Reject(DecisionArgs),
}

#[derive(Debug, clap::Args)]
struct DecisionArgs {
    lock_id: String,
    /// For the ledger, and after a rejection for the agent
    #[arg(long)]
    notes: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ApprovalPage {
    /// Raw JSON, so that no number is rounded for display.
    #[serde(rename = "locks")]
    approvals: Vec<Box<RawValue>>,
    next_cursor: Option<String>,
}

pub(super) async fn run_command(args: Args, workspace: &Workspace) -> Result<()> {
    let client = RestClient::new(&args.target, workspace)?;
    let (decision, label, DecisionArgs { lock_id, notes }) = match args.command {
        Command::List => return print_pending_approvals(&client).await,
        Command::Approve(args) => ("approve", "Approved", args),
        Command::Reject(args) => ("reject", "Rejected", args),
    };
    let body = json!({ "lockId": lock_id, "decision": decision, "notes": notes });
    let approval = client.post_json("locks", body).await?;
    let tool = format_member(&approval, "tool");
    let principal = format_member(&approval, "principal");
    print_line(format_args!("{label} {tool} for {principal}."));
    Ok(())
}

async fn print_pending_approvals(client: &RestClient) -> Result<()> {
    let mut next_cursor = Some(String::new());
    let mut pending_count = 0;
    while let Some(cursor) = next_cursor {
        let path = format!("locks?state=pending&cursor={cursor}");
        let page: ApprovalPage = client.request_json(Method::GET, &path, None).await?;
        for approval in &page.approvals {
            print_approval(&Object::parse(approval.get())?);
        }
        pending_count += page.approvals.len();
        next_cursor = page.next_cursor;
    }
    print_line(format_args!("{pending_count} pending"));
    Ok(())
}

fn print_approval(approval: &Object<'_>) {
    let [id, kind, principal, tool, policy, expiry] =
        ["lockId", "kind", "principal", "tool", "policy", "expiresAt"]
            .map(|key| approval.get_str(key).unwrap_or("-".into()));
    print_line(format_args!("{id}  {kind}  {principal}  {tool}  {policy}  until {expiry}"));
    let arguments =
        approval.get("arguments").map_or_default(|arguments| json::to_compact(arguments.get()));
    print_line(format_args!("    {arguments}"));
    if let Some(params) = approval.get("params") {
        print_line(format_args!("    with {}", json::to_compact(params.get())));
    }
    if let Some(time) = approval.get_str("identicalRanAt") {
        print_line(format_args!("    ! an identical call ran at {time}"));
    }
}
