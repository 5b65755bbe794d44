//! The files that are compiled in. This is a module of each binary and not of the library, so that
//! editing one of the files does not recompile the library.

use super::EmbeddedFiles;

pub(crate) static FILES: EmbeddedFiles = EmbeddedFiles {
    config: include_str!("../fixtures-embedded/gateway.json"),
    lockfile: include_str!("../fixtures-embedded/gateway.lock.json"),
    allowlist: include_str!("../fixtures-embedded/allowlist.json"),
    oversized_schema: include_str!("../fixtures-embedded/oversized-schema.json"),
    vercel_config: include_str!("../vercel.json"),
    embeddings: include_bytes!("../fixtures-embedded/gateway.embeddings.bin"),
    console: include_dir::include_dir!("$CARGO_MANIFEST_DIR/public"),
};
