//! `evidence verify`: checks a sealed pack's signature, engine runs and documents.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::files::{READ_BUFFER_BYTES, open_text_file};
use super::terminal::{pluralize, print_line};
use super::workspace::Workspace;
use crate::config::FileError;
use crate::crypto::{Hex, PublicKey, Sha256Digest};
use crate::features::evidence::{Document, Envelope, Reproduction};

/// Much larger than any pack, whatever its indentation.
const MAX_PACK_BYTES: u64 = 64 << 20;

#[derive(Debug, clap::Subcommand)]
pub(super) enum Command {
    /// Exit 0 only if a sealed pack is unchanged, and its engines give the same figures again
    Verify(VerifyArgs),
}

#[derive(Debug, clap::Args)]
pub(super) struct VerifyArgs {
    /// The response of GET /v1/evidence/ID, or - for standard input
    file: PathBuf,
    /// From /.well-known/governed-mcp.json. With it, no config or secret is read
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    public_key: Option<PublicKey>,
    /// A directory that must contain every source document, under any name
    #[arg(long, value_name = "DIR")]
    documents: Option<PathBuf>,
}

/// Calls `open_workspace` only if `args` has no public key.
pub(super) fn verify_pack(
    args: &VerifyArgs,
    open_workspace: impl FnOnce() -> Result<Workspace, FileError>,
) -> Result<()> {
    let trusted_keys = match args.public_key {
        Some(key) => vec![key],
        None => open_workspace()?.load_keyring()?.signing_keys().map(|key| key.public).collect(),
    };
    let path = args.file.display();
    let text = io::read_to_string(open_text_file(&args.file)?.take(MAX_PACK_BYTES))
        .map_err(|error| anyhow!("{path}: {error}"))?;
    let pack =
        Envelope::verify(&text, &trusted_keys).map_err(|error| anyhow!("{path}: {error}"))?;

    let mut reproduced_count = 0;
    for run in &pack.engines {
        match run.reproduce() {
            Reproduction::Matches => reproduced_count += 1,
            Reproduction::Differs => {
                bail!("{path}: the inputs of {} do not give its figures", run.id);
            }
            Reproduction::OtherVersion => print_line(format_args!(
                "not run again: {} is of engine version {}, which this release does not have",
                run.id, run.version
            )),
        }
    }
    let document_status = match &args.documents {
        Some(directory) => {
            check_documents(&pack.documents, directory)?;
            if pack.documents.len() == 1 { "matches its file" } else { "match their files" }
        }
        None => "not checked (use --documents DIR)",
    };
    print_line(format_args!(
        "ok: {} was locked by {} at {:.0}, and is unchanged",
        pack.claim_id, pack.locked_by, pack.sealed_at.0
    ));
    print_line(format_args!(
        "{reproduced_count} of {} engine runs reproduced; {} {document_status}",
        pack.engines.len(),
        pluralize(pack.documents.len(), "document")
    ));
    Ok(())
}

/// An agent chooses a document's name, so the name is only compared, and never opened as a path.
fn check_documents(documents: &[Document], directory: &Path) -> Result<()> {
    let digests_by_path = hash_directory(directory)?;
    let file_digests: BTreeSet<_> = digests_by_path.values().collect();
    let mut errors = Vec::new();
    for Document { name, sha256, .. } in documents {
        // Several documents may have the same name.
        let is_sealed = |digest: &Sha256Digest| {
            documents.iter().any(|document| document.name == *name && document.sha256 == *digest)
        };
        if digests_by_path.get(Path::new(name)).is_some_and(|digest| !is_sealed(digest)) {
            errors.push(format!("{name} is not the document that was sealed"));
        } else if !file_digests.contains(sha256) {
            let directory = directory.display();
            errors.push(format!("no file in {directory} is {name}, whose SHA-256 is {sha256}"));
        }
    }
    if !errors.is_empty() {
        bail!(errors.join("\n"));
    }
    Ok(())
}

/// Returns the digest of each file under `directory`, by relative path.
fn hash_directory(directory: &Path) -> Result<BTreeMap<PathBuf, Sha256Digest>, FileError> {
    let mut digests = BTreeMap::new();
    for entry in WalkDir::new(directory).follow_links(true) {
        let entry = entry.map_err(|error| FileError::Unreadable {
            path: directory.to_owned(),
            source: error.into(),
        })?;
        if entry.file_type().is_file() {
            let path = entry.path();
            let digest = hash_file(path)
                .map_err(|source| FileError::Unreadable { path: path.to_owned(), source })?;
            digests.insert(path.strip_prefix(directory).unwrap_or(path).to_owned(), digest);
        }
    }
    Ok(digests)
}

fn hash_file(path: &Path) -> io::Result<Sha256Digest> {
    let mut reader = BufReader::with_capacity(READ_BUFFER_BYTES, File::open(path)?);
    let mut hasher = Sha256::new();
    while let block @ [_, ..] = reader.fill_buf()? {
        let length = block.len();
        hasher.update(block);
        reader.consume(length);
    }
    Ok(Hex(hasher.finalize().into()))
}
