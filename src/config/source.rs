//! The location of the config and of its related files.

use std::borrow::Cow;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::document::{CHECKOUT_CONFIG, CONFIG, ignore_not_found};
use super::{ConfigError, Document, EmbeddedFiles, Env, FileError, Lockfile};

const LOCKFILE: &str = "gateway.lock.json";
const EMBEDDINGS: &str = "gateway.embeddings.bin";

/// The file of the tools' vectors. It is read only for a search.
#[derive(Debug)]
pub(crate) enum VectorFile {
    Embedded(&'static EmbeddedFiles),
    Path(PathBuf),
}

impl VectorFile {
    /// Returns no bytes if the file is missing or unreadable.
    pub(crate) fn read(&self) -> Cow<'static, [u8]> {
        match self {
            Self::Embedded(files) => files.embeddings.into(),
            Self::Path(path) => fs::read(path).unwrap_or_default().into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Embedded,
    /// The file in a checkout that a build compiles in.
    Checkout(PathBuf),
    File(PathBuf),
}

#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub(crate) origin: Origin,
    /// The directory that contains `.env` and the default data directory.
    pub(crate) home: PathBuf,
    pub(crate) embedded: &'static EmbeddedFiles,
}

impl Source {
    /// Selects the file at `path`, or else the compiled-in config. It does no I/O.
    pub(crate) fn new(path: Option<PathBuf>, embedded: &'static EmbeddedFiles) -> Self {
        let Some(path) = path else {
            return Self { origin: Origin::Embedded, home: PathBuf::new(), embedded };
        };
        let directory = path.parent().map_or_default(Path::to_owned);
        match directory.parent() {
            Some(root) if path.ends_with(CHECKOUT_CONFIG) => {
                Self { home: root.to_owned(), origin: Origin::Checkout(path), embedded }
            }
            _ => Self { home: directory, origin: Origin::File(path), embedded },
        }
    }

    /// Selects the file at `path`, or else the config in the current directory, or else the
    /// compiled-in config.
    pub(crate) fn discover(
        path: Option<PathBuf>,
        embedded: &'static EmbeddedFiles,
    ) -> Result<Self, FileError> {
        if path.is_some() {
            return Ok(Self::new(path, embedded));
        }
        let mut existing =
            [CONFIG, CHECKOUT_CONFIG].into_iter().map(PathBuf::from).filter(|path| path.exists());
        match (existing.next(), existing.next()) {
            (Some(_), Some(_)) => Err(FileError::AmbiguousConfig),
            (path, _) => Ok(Self::new(path, embedded)),
        }
    }

    /// The path of the config. For the compiled-in config, the path that `init` writes.
    pub(crate) fn get_config_path(&self) -> &Path {
        match &self.origin {
            Origin::Embedded => Path::new(CONFIG),
            Origin::Checkout(path) | Origin::File(path) => path,
        }
    }

    pub(super) fn get_config_directory(&self) -> PathBuf {
        Path::new(".").join(self.get_config_path().parent().unwrap_or(Path::new("")))
    }

    pub(crate) fn get_lockfile_path(&self) -> PathBuf {
        self.get_config_path().with_file_name(LOCKFILE)
    }

    pub(crate) fn get_embeddings_path(&self) -> PathBuf {
        self.get_config_path().with_file_name(EMBEDDINGS)
    }

    pub(super) fn get_vector_file(&self) -> VectorFile {
        if self.origin == Origin::Embedded {
            VectorFile::Embedded(self.embedded)
        } else {
            VectorFile::Path(self.get_embeddings_path())
        }
    }

    pub(crate) fn get_env_path(&self) -> PathBuf {
        self.home.join(".env")
    }

    pub(crate) fn get_data_directory(&self, env: &Env) -> PathBuf {
        env.get("GATEWAY_DATA_DIR").map_or_else(|| self.home.join(".governed-mcp"), PathBuf::from)
    }

    /// The file in which the CLI stores its secret when `GATEWAY_SECRET` is not set.
    pub(crate) fn get_secret_path(&self, env: &Env) -> PathBuf {
        self.get_data_directory(env).join("secret")
    }

    pub(super) fn read_config(&self) -> Result<Document, FileError> {
        if self.origin == Origin::Embedded {
            return Ok(Document::from_embedded(CONFIG, self.embedded.config));
        }
        let path = self.get_config_path();
        Document::read_if_present(path)?.ok_or_else(|| FileError::ConfigNotFound(path.to_owned()))
    }

    pub(super) fn read_lockfile(&self) -> Result<Lockfile, ConfigError> {
        if self.origin == Origin::Embedded {
            return Ok(Lockfile::parse(
                Document::from_embedded(LOCKFILE, self.embedded.lockfile).text,
            )?);
        }
        let path = self.get_lockfile_path();
        ignore_not_found(&path, File::open(&path))?
            .map_or(Ok(Lockfile::default()), |file| Lockfile::read(&path, file))
    }
}
