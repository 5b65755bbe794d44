//! The `governed-mcp` command.

mod embedded_files;

use governed_mcp_gateway::{EmbeddedFiles, run_cli};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    run_cli(&embedded_files::FILES)
}
