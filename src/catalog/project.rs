//! A project: an endpoint with a subset of the servers and a prompt. Its gate ensures that a client
//! receives the prompt. It is not an access control.

use std::sync::Arc;

use crate::config::{CALC, Config, ProjectConfig, UNGATED_GLOBAL};

const GATE_INSTRUCTION: &str = "Call begin_session before any other tool of this project, and pass its sessionId to context_read and context_call.";

#[derive(Clone, Debug)]
pub(crate) struct Project {
    pub(crate) name: Arc<str>,
    config: Arc<ProjectConfig>,
    gateway_config: Arc<Config>,
}

impl Project {
    pub(super) fn list_all(gateway_config: &Arc<Config>) -> Vec<Self> {
        let projects = gateway_config.settings.projects.iter().map(|(name, config)| Self {
            name: name.as_str().into(),
            config: Arc::clone(config),
            gateway_config: Arc::clone(gateway_config),
        });
        projects.collect()
    }

    pub(crate) fn is_gated(&self) -> bool {
        self.config.gate
    }

    /// Yields the servers that require a grant and are subject to the gate.
    pub(crate) fn list_attached_servers(&self) -> impl Iterator<Item = &str> {
        let servers = if self.is_global() { &[][..] } else { &self.config.servers };
        servers.iter().map(String::as_str)
    }

    /// Yields the servers of `ungated-global` that are not also attached.
    pub(crate) fn list_ungated_servers(&self) -> impl Iterator<Item = &str> {
        let servers = self
            .get_global_config()
            .into_iter()
            .flat_map(|global| &global.servers)
            .map(String::as_str);
        servers
            .filter(move |&server| self.list_attached_servers().all(|attached| attached != server))
    }

    /// Whether `org` may use an attached server. The prompt is private to such organisations, so `calc`
    /// counts only if no other server is attached.
    pub(crate) fn is_available_to(&self, org: &str) -> bool {
        let mut servers = self.list_attached_servers().filter(|&server| server != CALC).peekable();
        servers.peek().is_none()
            || servers.any(|server| self.gateway_config.settings.is_server_available(server, org))
    }

    pub(crate) fn build_instructions(&self, org: &str) -> String {
        let ungated: Vec<_> = self
            .list_ungated_servers()
            .filter(|server| self.gateway_config.settings.is_server_available(server, org))
            .collect();
        let mut paragraphs = Vec::new();
        paragraphs.extend(self.get_global_config().map(|global| global.prompt.clone()));
        if !ungated.is_empty() {
            paragraphs.push(format!("Available at once: the tools of {}.", ungated.join(", ")));
        }
        if !self.is_global() {
            paragraphs.push(self.config.prompt.clone());
        }
        if self.is_gated() {
            paragraphs.push(GATE_INSTRUCTION.to_owned());
        }
        paragraphs.retain(|paragraph| !paragraph.is_empty());
        paragraphs.join("\n\n")
    }

    fn is_global(&self) -> bool {
        &*self.name == UNGATED_GLOBAL
    }

    fn get_global_config(&self) -> Option<&ProjectConfig> {
        self.gateway_config.settings.projects.get(UNGATED_GLOBAL).map(Arc::as_ref)
    }
}
