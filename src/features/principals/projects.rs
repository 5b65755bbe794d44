//! `/v1/projects`: the projects whose endpoints the caller may use.

use http::Method;
use schemars::JsonSchema;
use serde::Serialize;

use crate::api::{ApiError, Json, RestRequest, Route};
use crate::auth::ProjectAccessError;
use crate::catalog::Project;

#[derive(Serialize, JsonSchema)]
struct ProjectList {
    projects: Vec<ProjectView>,
}

#[derive(Serialize, JsonSchema)]
struct ProjectView {
    id: String,
    /// The path of the project's MCP endpoint.
    endpoint: String,
    /// Whether a client must call `begin_session` first.
    gate: bool,
    servers: Vec<ProjectServer>,
}

#[derive(Serialize, JsonSchema)]
struct ProjectServerList {
    servers: Vec<ProjectServer>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ProjectServer {
    name: String,
    /// Whether the server comes from the project `ungated-global`.
    ungated_global: bool,
}

#[derive(Serialize, JsonSchema)]
struct ProjectInstructions {
    instructions: String,
}

pub(super) fn list_routes() -> Vec<Route> {
    vec![
        Route::new(Method::GET, "projects", "List the caller's projects", list_projects),
        Route::new(Method::GET, "projects/*/servers", "List a project's servers", list_servers),
        Route::new(
            Method::GET,
            "projects/*/instructions",
            "Read a project's instructions",
            get_instructions,
        ),
    ]
}

async fn list_projects(request: &RestRequest) -> Result<Json<ProjectList>, ApiError> {
    let projects = request.caller.list_projects().map(|project| ProjectView {
        id: project.name.to_string(),
        endpoint: format!("/mcp/{}", project.name),
        gate: project.is_gated(),
        servers: list_visible_servers(request, project),
    });
    Ok(Json(ProjectList { projects: projects.collect() }))
}

async fn list_servers(request: &RestRequest) -> Result<Json<ProjectServerList>, ApiError> {
    let servers = list_visible_servers(request, find_project(request)?);
    Ok(Json(ProjectServerList { servers }))
}

async fn get_instructions(request: &RestRequest) -> Result<Json<ProjectInstructions>, ApiError> {
    let instructions = find_project(request)?.build_instructions(request.caller.org());
    Ok(Json(ProjectInstructions { instructions }))
}

fn find_project(request: &RestRequest) -> Result<&Project, ProjectAccessError> {
    let mut projects = request.caller.list_projects();
    projects.find(|project| *project.name == *request.id).ok_or(ProjectAccessError::Unknown)
}

fn list_visible_servers(request: &RestRequest, project: &Project) -> Vec<ProjectServer> {
    let settings = request.context.settings();
    let attached = project
        .list_attached_servers()
        .map(|name| ProjectServer { name: name.to_owned(), ungated_global: false });
    let ungated = project
        .list_ungated_servers()
        .map(|name| ProjectServer { name: name.to_owned(), ungated_global: true });
    attached
        .chain(ungated)
        .filter(|server| settings.is_server_available(&server.name, request.caller.org()))
        .collect()
}
