//! Streaming reads and atomic writes.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::config::FileError;

pub(super) const READ_BUFFER_BYTES: usize = 256 << 10;
const MAX_SYMLINK_DEPTH: usize = 40;

#[derive(Debug, thiserror::Error)]
#[error("cannot write {}: {source}", path.display())]
pub(super) struct WriteError {
    path: PathBuf,
    source: io::Error,
}

impl WriteError {
    pub(super) fn new(path: &Path, source: io::Error) -> Self {
        Self { path: path.to_owned(), source }
    }
}

/// Transcodes to UTF-8 if the file has a byte order mark. The path `-` is standard input.
pub(super) fn open_text_file(path: &Path) -> Result<impl BufRead, FileError> {
    let (input, size): (Box<dyn Read>, _) = if path == "-" {
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(path)
            .map_err(|source| FileError::Unreadable { path: path.to_owned(), source })?;
        let size = file.metadata().ok().map(|metadata| metadata.len());
        (Box::new(file), size)
    };
    let decoder = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(create_progress_bar(size).wrap_read(input));
    Ok(BufReader::with_capacity(READ_BUFFER_BYTES, decoder))
}

/// The bar is drawn on standard error, if that is a terminal.
pub(super) fn create_progress_bar(total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(total) => (ProgressBar::new(total), "{wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes}"),
    };
    #[expect(clippy::expect_used, reason = "both templates are literals")]
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

/// Replaces the file atomically, so that a crash leaves the previous content intact.
pub(super) fn replace_file(path: &Path, bytes: &[u8]) -> Result<(), WriteError> {
    let target = resolve_symlinks(path);
    let temporary = target.with_extension(format!("{}.tmp", std::process::id()));
    fs::write(&temporary, bytes)
        .and_then(|()| fs::rename(&temporary, &target))
        .map_err(|source| WriteError::new(path, source))
}

/// Returns the target of `path`, which need not exist. A rename to `path` would replace the link itself.
pub(super) fn resolve_symlinks(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 1..MAX_SYMLINK_DEPTH {
        let Some(directory) = path.parent() else { break };
        let Ok(target) = fs::read_link(&path) else { break };
        path = directory.join(target);
    }
    path
}
