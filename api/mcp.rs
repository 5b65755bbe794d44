//! The gateway as a function, for Vercel and for Lambda.

#[path = "../src/embedded_files.rs"]
mod embedded_files;

use governed_mcp_gateway::{EmbeddedFiles, run_function};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    run_function(&embedded_files::FILES)
}
