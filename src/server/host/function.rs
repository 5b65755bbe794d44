//! The entry point of the serverless function.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use super::{lambda, local, vercel};
use crate::config::{EmbeddedFiles, Env, Source};
use crate::runtime::{HostMode, Instance};
use crate::server::http::Service;
use crate::{app, log};

/// Runs the gateway as a function on the platform that started it: Vercel, Lambda, or else
/// plain HTTP on loopback.
pub fn run_function(files: &'static EmbeddedFiles) -> ExitCode {
    log::init();
    log::set_nonblocking();
    let env = Box::leak(Box::<Env>::default());
    let service = Service::new(start_and_log_errors(files, env), HostMode::Function, files);
    let exit_code = match run_platform(service, files, env) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    };
    log::flush_before_exit();
    exit_code
}

fn start_and_log_errors(
    files: &'static EmbeddedFiles,
    env: &'static Env,
) -> Result<Arc<Instance>, String> {
    let source = Source::new(env.get("GATEWAY_CONFIG").map(PathBuf::from), files);
    match app::start_instance(&source, env, HostMode::Function) {
        Ok(instance) => {
            for error in app::list_config_errors(&instance.create_context()) {
                tracing::warn!("{error}");
            }
            Ok(Arc::new(instance))
        }
        Err(error) => {
            tracing::error!("{error}");
            Err(error.to_string())
        }
    }
}

fn run_platform(
    service: &'static Service,
    files: &EmbeddedFiles,
    env: &Env,
) -> Result<(), vercel_runtime::Error> {
    // A function has one core, and each additional thread would slow every cold start.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // Vercel may also set Lambda's variables, so it is checked first.
    if env.contains("VERCEL_IPC_PATH") || env.contains("VERCEL_DEV_PORT") {
        runtime.block_on(vercel::run(service, files.vercel_config))
    } else if env.contains("AWS_LAMBDA_RUNTIME_API") {
        runtime.block_on(lambda::run(service))
    } else {
        let listener = local::bind_listener(None, env)?;
        let url = format!("http://{}", listener.local_addr()?);
        tracing::info!("listening on {url}/mcp");
        service.init_platform_url(|| Some(url));
        Ok(runtime.block_on(local::run(listener, service))?)
    }
}
