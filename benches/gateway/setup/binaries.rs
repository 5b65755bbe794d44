//! Finds the gateway's binaries and builds the baselines.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::options::Options;
use crate::subject::Build;

const BASELINES: [&str; 3] = ["baseline-local", "baseline-vercel", "baseline-lambda"];

/// The baselines are optimised whenever the benchmark is.
const PROFILE: &str = if cfg!(debug_assertions) { "dev" } else { "release" };

#[derive(Debug)]
pub(super) struct Binaries {
    pub(super) current: GatewayBinaries,
    compared: Option<GatewayBinaries>,
    pub(super) local_baseline: PathBuf,
    pub(super) vercel_baseline: PathBuf,
    pub(super) lambda_baseline: PathBuf,
}

#[derive(Debug)]
pub(super) struct GatewayBinaries {
    pub(super) cli: PathBuf,
    pub(super) function: PathBuf,
}

impl Binaries {
    pub(super) fn find_or_build(options: &Options) -> Result<Self> {
        let current = match &options.gateway_dir {
            Some(directory) => GatewayBinaries::from_directory(directory)?,
            None => GatewayBinaries {
                cli: env!("CARGO_BIN_EXE_governed-mcp").into(),
                function: env!("CARGO_BIN_EXE_governed-mcp-function").into(),
            },
        };
        let compared =
            options.compare_dir.as_deref().map(GatewayBinaries::from_directory).transpose()?;

        let baselines = match options.gateway_dir.as_deref().and_then(find_baselines) {
            Some(paths) => paths,
            None => build_baselines()?,
        };
        let [local, vercel, lambda] = BASELINES.map(|name| {
            let path = baselines.iter().find(|path| path.ends_with(name));
            resolve_path(path.with_context(|| format!("Cargo did not build `{name}`"))?)
        });
        Ok(Self {
            current,
            compared,
            local_baseline: local?,
            vercel_baseline: vercel?,
            lambda_baseline: lambda?,
        })
    }

    pub(super) fn get_gateway(&self, build: Build) -> Result<&GatewayBinaries> {
        match build {
            Build::Current => Ok(&self.current),
            Build::Compared => self.compared.as_ref().context("`--compare` is not set"),
        }
    }
}

impl GatewayBinaries {
    fn from_directory(directory: &Path) -> Result<Self> {
        Ok(Self {
            cli: resolve_path(&directory.join("governed-mcp"))?,
            function: resolve_path(&directory.join("governed-mcp-function"))?,
        })
    }
}

/// Subjects run in a temporary directory, so their paths must be absolute.
fn resolve_path(path: &Path) -> Result<PathBuf> {
    path.canonicalize().with_context(|| format!("cannot find {}", path.display()))
}

/// Returns `None` unless `directory/examples` contains every baseline.
fn find_baselines(directory: &Path) -> Option<Vec<PathBuf>> {
    let paths = BASELINES.map(|name| directory.join("examples").join(name));
    paths.iter().all(|path| path.exists()).then(|| paths.to_vec())
}

fn build_baselines() -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct Artifact {
        executable: PathBuf,
    }

    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["build", "--profile", PROFILE])
        .args(BASELINES.iter().flat_map(|name| ["--example", name]))
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit());
    // Build scripts such as ring's watch these, and would rebuild under the outer Cargo's values.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"]
            .iter()
            .any(|prefix| text.starts_with(prefix))
        {
            cargo.env_remove(&name);
        }
    }

    let output = cargo.output().context("cannot run Cargo")?;
    ensure!(output.status.success(), "`cargo build` failed for the baselines");
    Ok(String::from_utf8(output.stdout)?
        .lines()
        .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        .map(|artifact| artifact.executable)
        .collect())
}
