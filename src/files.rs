//! Files and directories that only their owner can read.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

/// Creates `directory` with mode 0700 and a `.gitignore` for all its files, unless it exists.
pub(crate) fn create_private_directory(directory: &Path) -> io::Result<()> {
    if directory.is_dir() {
        return Ok(());
    }
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(directory)?;
    fs::write(directory.join(".gitignore"), "*\n")
}

/// Writes `text` to a temporary file in the directory of `path`. The caller persists it as `path`.
pub(crate) fn write_private_file(path: &Path, text: &str) -> io::Result<NamedTempFile> {
    let directory = PathBuf::from(".").join(path.parent().unwrap_or(Path::new("")));
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file)
}
