//! `vault`: manages the stored credentials.

use std::io;

use anyhow::{Result, bail};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::rest_client::{RestClient, TargetArgs, encode_path_segment, format_member, read_secret};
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
    /// Show each entry's name and version
    List,
    /// Store a secret, typed or from standard input
    Put { name: String },
    /// Replace the secret of an entry that exists
    Rotate { name: String },
    /// Exit 0 only if a secret is the entry's current one
    Verify { name: String },
    /// Remove an entry
    Delete { name: String },
    /// Move everything to the first secret of `GATEWAY_SECRET`, so that the others can go
    Reencrypt,
}

pub(super) async fn run_command(args: Args, workspace: &Workspace) -> Result<()> {
    let client = RestClient::new(&args.target, workspace)?;
    match args.command {
        Command::List => client.print_list("credentials", ["name", "version", "updatedAt"]).await?,
        Command::Put { name } => {
            let body = json!({ "name": name, "secret": read_entry_secret()? });
            print_stored_version(&client.post_json("credentials", body).await?);
        }
        Command::Rotate { name } => {
            let path = format!("credentials/{}/rotate", encode_path_segment(&name));
            let body = json!({ "secret": read_entry_secret()? });
            print_stored_version(&client.post_json(&path, body).await?);
        }
        Command::Verify { name } => {
            let body = json!({ "name": name, "secret": read_entry_secret()? });
            let response = client.post_json("credentials/verify", body).await?;
            if response.get("ok") != Some(&Value::Bool(true)) {
                bail!("that is not the current secret of `{name}`");
            }
            print_line("It matches.");
        }
        Command::Delete { name } => {
            let path = format!("credentials/{}", encode_path_segment(&name));
            client.delete_resource(&path, None).await?;
            print_line(format_args!("Deleted {name}."));
        }
        Command::Reencrypt => {
            let response = client.post_json("credentials/reencrypt", json!({})).await?;
            let entry_count = format_member(&response, "reencrypted");
            print_line(format_args!(
                "Re-encrypted {entry_count} entries. This organisation no longer needs the older secrets."
            ));
        }
    }
    Ok(())
}

fn read_entry_secret() -> Result<String> {
    Ok(read_secret("The secret", io::read_to_string)?.expose_secret().to_owned())
}

fn print_stored_version(response: &Value) {
    print_line(format_args!("Stored version {}.", format_member(response, "version")));
}
