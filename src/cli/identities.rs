//! `identities`: lists, mints and revokes agents.

use anyhow::Result;
use serde_json::json;

use super::rest_client::{RestClient, TargetArgs, encode_path_segment, format_member};
use super::terminal::print_line;
use super::workspace::Workspace;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: TargetArgs,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Show the minted identities
    List,
    /// Make an agent, and print its key once
    #[command(alias = "create")]
    Mint {
        id: String,
        /// The name that people see
        #[arg(long)]
        display_name: Option<String>,
        /// What it may use; repeat it or separate by commas
        #[arg(long = "scope", value_name = "SCOPE", value_delimiter = ',')]
        scopes: Vec<String>,
        /// Such as 2030-01-31T00:00:00Z
        #[arg(long, value_name = "TIME")]
        expires_at: Option<String>,
    },
    /// Revoke an identity on every instance at once
    Revoke { id: String },
}

pub(super) async fn run_command(args: Args, workspace: &Workspace) -> Result<()> {
    let client = RestClient::new(&args.target, workspace)?;
    match args.command {
        Command::List => {
            let columns = ["id", "displayName", "scopes", "expiresAt", "revokedAt"];
            client.print_list("identities", columns).await?;
        }
        Command::Mint { id, display_name, scopes, expires_at } => {
            let body = json!({
                "id": id,
                "displayName": display_name,
                "scopes": scopes,
                "expiresAt": expires_at,
            });
            let identity = client.post_json("identities", body).await?;
            // Standard output has only the key, so that a script can capture it.
            tracing::info!("Its key is shown only now:");
            print_line(format_member(&identity, "key"));
        }
        Command::Revoke { id } => {
            let path = format!("identities/{}", encode_path_segment(&id));
            client.delete_resource(&path, None).await?;
            print_line(format_args!("Revoked {id}."));
        }
    }
    Ok(())
}
