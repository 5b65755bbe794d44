//! The files that a binary compiles in and passes to the library.

use std::fmt;

use include_dir::Dir;

#[cfg(test)]
#[path = "../embedded_files.rs"]
mod test_files;

/// The contents of the files that an operator edits before a build.
pub struct EmbeddedFiles {
    /// `fixtures-embedded/gateway.json`: the config to use when no path is given.
    pub config: &'static str,
    /// `fixtures-embedded/gateway.lock.json`: the lockfile of `config`.
    pub lockfile: &'static str,
    /// `fixtures-embedded/allowlist.json`: the built-in scopes.
    pub allowlist: &'static str,
    /// `fixtures-embedded/oversized-schema.json`: the template of `docs_mega_schema`'s schema.
    pub oversized_schema: &'static str,
    /// `vercel.json`.
    pub vercel_config: &'static str,
    /// `fixtures-embedded/gateway.embeddings.bin`: the vectors of the tools in `lockfile`.
    pub embeddings: &'static [u8],
    /// `public/`: the web console.
    pub console: Dir<'static>,
}

#[cfg(test)]
impl EmbeddedFiles {
    pub(crate) fn for_tests() -> &'static Self {
        &test_files::FILES
    }
}

/// Omits the contents, since `config` may contain secrets.
impl fmt::Debug for EmbeddedFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EmbeddedFiles").finish_non_exhaustive()
    }
}
