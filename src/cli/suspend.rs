//! `suspend`: adds, removes and lists suspensions.

use anyhow::Result;
use serde_json::json;

use super::rest_client::{RestClient, TargetArgs};
use super::workspace::Workspace;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// What to stop. Without it, the suspensions in force are shown
    #[arg(requires = "name", value_parser = ["principal", "subject", "server", "tool"])]
    kind: Option<String>,
    /// Its id or name
    name: Option<String>,
    /// For the ledger
    #[arg(long, requires = "name")]
    reason: Option<String>,
    /// End the suspension instead
    #[arg(long, requires = "name", conflicts_with = "reason")]
    lift: bool,
}

pub(super) async fn run_command(args: Args, workspace: &Workspace) -> Result<()> {
    let client = RestClient::new(&args.target, workspace)?;
    if let Some(kind) = args.kind {
        let body = json!({ kind: args.name, "reason": args.reason });
        if args.lift {
            client.delete_resource("suspensions", Some(body)).await?;
        } else {
            client.post_json("suspensions", body).await?;
        }
    }
    let columns = ["id", "principal", "subject", "server", "tool", "createdAt", "reason"];
    client.print_list("suspensions", columns).await
}
