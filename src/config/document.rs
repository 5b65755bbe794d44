//! Reading the operator's files as text.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub(super) const CONFIG: &str = "gateway.json";
pub(super) const CHECKOUT_CONFIG: &str = "fixtures-embedded/gateway.json";

#[derive(Debug, thiserror::Error)]
pub(crate) enum FileError {
    #[error("cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("{} does not exist; correct GATEWAY_CONFIG or --config, or run `governed-mcp init`", .0.display())]
    ConfigNotFound(PathBuf),
    #[error("{} is not UTF-8 text; save it as UTF-8", .0.display())]
    InvalidEncoding(PathBuf),
    #[error("{}:{line}: expected NAME=value; put a value with spaces in quotes, and close them", path.display())]
    InvalidEnvLine { path: PathBuf, line: usize },
    #[error(
        "found both {CONFIG} and {CHECKOUT_CONFIG}; only the second is deployed, so merge the first into it, or choose one with --config"
    )]
    AmbiguousConfig,
}

/// The text of a file. Only compiled-in text is borrowed.
#[derive(Clone)]
pub(crate) struct Document {
    pub(super) name: String,
    pub(crate) text: Cow<'static, str>,
}

impl Document {
    pub(crate) fn read_if_present(path: &Path) -> Result<Option<Self>, FileError> {
        let bytes = ignore_not_found(path, fs::read(path))?;
        bytes.map(|bytes| Self::decode(path, bytes)).transpose()
    }

    pub(crate) fn from_embedded(name: &str, text: &'static str) -> Self {
        Self {
            name: format!("fixtures-embedded/{name}"),
            text: text.trim_start_matches('\u{feff}').into(),
        }
    }

    pub(super) fn decode(path: &Path, bytes: Vec<u8>) -> Result<Self, FileError> {
        let text = decode_text(bytes).ok_or_else(|| FileError::InvalidEncoding(path.to_owned()))?;
        Ok(Self { name: path.display().to_string(), text: text.into() })
    }
}

/// Omits `text`, which may contain secrets.
impl std::fmt::Debug for Document {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Document({})", self.name)
    }
}

/// Decodes UTF-8 without copying, or else the encoding that a byte order mark indicates.
pub(super) fn decode_text(bytes: Vec<u8>) -> Option<String> {
    let Some((encoding, _)) = encoding_rs::Encoding::for_bom(&bytes) else {
        return String::from_utf8(bytes).ok();
    };
    let (text, is_malformed) = encoding.decode_with_bom_removal(&bytes);
    (!is_malformed).then(|| text.into_owned())
}

pub(super) fn ignore_not_found<T>(
    path: &Path,
    result: io::Result<T>,
) -> Result<Option<T>, FileError> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(source) => Err(FileError::Unreadable { path: path.to_owned(), source }),
    }
}
