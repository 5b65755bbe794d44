//! The fixed response of an empty function.

use std::{env, fs, io};

/// Reads the file that `BASELINE_RESPONSE` names.
///
/// The benchmark supplies the response so that a baseline moves as many bytes as the gateway does.
pub(crate) fn load() -> io::Result<&'static str> {
    let path = env::var("BASELINE_RESPONSE").map_err(io::Error::other)?;
    Ok(fs::read_to_string(path)?.leak())
}
