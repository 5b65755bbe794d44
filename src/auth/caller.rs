//! An authenticated principal and its permissions under one catalog.

use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use super::MintedKey;
use crate::catalog::{Access, Catalog, Project, ToolSet};
use crate::config::{Binding, Kind, PrincipalConfig, Role};
use crate::json;
use crate::ledger::Actor;
use crate::time::Time;

#[derive(Debug)]
pub(crate) struct Caller {
    pub(crate) principal: Principal,
    /// `principal`, serialized once for every response and upstream request.
    pub(crate) principal_json: Box<RawValue>,
    /// Organisation, principal and subject as JSON. Upstream sessions and other state are bound to it.
    pub(crate) binding: String,
    /// `binding` with the project appended. Session handles and stored sessions are bound to it.
    pub(crate) session_binding: String,
    pub(crate) access: Access,
    pub(crate) config: PrincipalConfig,
    pub(crate) claims: CredentialClaims,
    pub(crate) actor: Actor,
    /// Caches this caller as scoped to each project endpoint that it has used.
    project_callers: Mutex<Vec<Arc<Self>>>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Principal {
    pub(crate) id: Arc<str>,
    pub(crate) kind: Kind,
    pub(crate) org_id: String,
    pub(crate) display_name: String,
    /// The user whom a token identifies. `None` for a key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) subject: Option<String>,
    /// Equals `subject` if that user delegated to a client on the consent page.
    #[serde(skip_serializing_if = "Option::is_none")]
    on_behalf_of: Option<String>,
    /// The token's scopes.
    #[serde(skip_serializing_if = "Option::is_none")]
    scopes: Option<Vec<String>>,
}

/// A credential's attributes other than its principal. A configured key has none.
#[derive(Clone, Debug, Default)]
pub(crate) struct CredentialClaims {
    pub(crate) subject: Option<String>,
    /// If set, these restrict the allowlist.
    pub(crate) scopes: Option<Vec<String>>,
    /// The principals of the user's other groups, or those of the user who consented.
    pub(super) additional_principal_ids: Vec<String>,
    pub(crate) revocable: Option<RevocableCredential>,
    pub(crate) expires_at: Option<Time>,
    pub(super) is_delegated: bool,
}

/// A credential that each request must check for revocation.
#[derive(Clone, Debug)]
pub(crate) enum RevocableCredential {
    Key(MintedKey),
    Grant(String),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ProjectAccessError {
    #[error("there is no such project; GET /v1/projects lists them")]
    Unknown,
    #[error(
        "this key works only at /mcp/PROJECT, or with `stdio --project`, for these projects: {0}"
    )]
    Restricted(String),
}

impl Caller {
    pub(crate) fn new(catalog: &Arc<Catalog>, config: &PrincipalConfig) -> Self {
        Self::with_claims(catalog, config, CredentialClaims::default())
    }

    pub(super) fn with_claims(
        catalog: &Arc<Catalog>,
        config: &PrincipalConfig,
        claims: CredentialClaims,
    ) -> Self {
        Self::with_project(catalog, config, claims, None)
    }

    pub(crate) fn org(&self) -> &str {
        &self.principal.org_id
    }

    /// Returns the attribute that a rule's `bind` injects into an argument.
    pub(crate) fn get_bound_value(&self, binding: Binding) -> Option<&str> {
        match binding {
            Binding::Id => Some(&self.principal.id),
            Binding::OrgId => Some(&self.principal.org_id),
            Binding::DisplayName => Some(&self.principal.display_name),
            Binding::Subject => self.principal.subject.as_deref(),
        }
    }

    /// Lists the projects whose endpoints this caller may use.
    pub(crate) fn list_projects(&self) -> impl Iterator<Item = &Project> {
        let allowed_names = self.config.projects.as_ref();
        self.access.catalog.projects().filter(move |project| {
            allowed_names.is_none_or(|names| names.iter().any(|name| *name == *project.name))
                && project.is_available_to(self.org())
        })
    }

    /// Returns this caller at the endpoint of `project_name`, or at `/mcp` if that is `None`.
    pub(crate) fn scope_to_endpoint(
        self: Arc<Self>,
        project_name: Option<&str>,
    ) -> Result<Arc<Self>, ProjectAccessError> {
        if let Some(name) = project_name
            && let Some(project) = self.list_projects().find(|project| *project.name == *name)
        {
            return Ok(self.get_project_caller(project));
        }
        match (&self.config.projects, project_name) {
            (Some(allowed_names), _) => {
                Err(ProjectAccessError::Restricted(allowed_names.join(", ")))
            }
            (None, Some(_)) => Err(ProjectAccessError::Unknown),
            (None, None) => Ok(self),
        }
    }

    /// Whether this caller owns a resource that `principal_id` created as `subject`.
    pub(crate) fn is_owner(&self, principal_id: &str, subject: Option<&str>) -> bool {
        *self.principal.id == *principal_id && self.principal.subject.as_deref() == subject
    }

    /// Lists its own principal id, then those of the other principals that it acts as.
    pub(crate) fn list_principal_ids(&self) -> impl Iterator<Item = &str> {
        let additional_ids = self.claims.additional_principal_ids.iter().map(String::as_str);
        std::iter::once(&*self.principal.id).chain(additional_ids)
    }

    /// Returns the token's subject, or else the id of a human principal.
    pub(crate) fn get_user_id(&self) -> Option<&str> {
        match &self.principal.subject {
            Some(subject) => Some(subject),
            None => (self.principal.kind == Kind::Human).then_some(&self.principal.id),
        }
    }

    /// Lists the agents that this caller may authorize a client to act as.
    pub(crate) fn list_delegates(&self) -> impl Iterator<Item = &PrincipalConfig> {
        let settings = &self.access.catalog.config.settings;
        settings.list_org_principals(self.org()).filter(|principal| {
            principal.kind != Kind::Human
                && (self.has_role(Role::Admin) || self.config.delegates.contains(&principal.id))
        })
    }

    /// Returns `id`, or `id (subject)`, to attribute a decision.
    pub(crate) fn format_name(&self) -> String {
        let Principal { id, subject, .. } = &self.principal;
        subject.as_ref().map_or_else(|| id.to_string(), |subject| format!("{id} ({subject})"))
    }

    /// Any role may read all of the organisation's spend and evidence.
    pub(crate) fn has_any_role(&self) -> bool {
        !self.config.roles.is_empty()
    }

    pub(crate) fn has_role(&self, role: Role) -> bool {
        self.config.roles.contains(&role)
    }

    /// Returns the tools that reports show: the allowed ones, or for an admin the organisation's.
    pub(crate) fn get_visible_tools(&self) -> ToolSet {
        if self.has_role(Role::Admin) && self.access.project.is_none() {
            self.access.compute_org_tools()
        } else {
            self.access.get_allowed_tools().clone()
        }
    }

    fn with_project(
        catalog: &Arc<Catalog>,
        config: &PrincipalConfig,
        claims: CredentialClaims,
        project: Option<&Project>,
    ) -> Self {
        let PrincipalConfig { id, kind, org_id, display_name, .. } = config;
        let principal = Principal {
            id: id.as_str().into(),
            kind: *kind,
            org_id: org_id.clone(),
            display_name: display_name.as_ref().unwrap_or(id).clone(),
            subject: claims.subject.clone(),
            on_behalf_of: if claims.is_delegated { claims.subject.clone() } else { None },
            scopes: claims.scopes.clone(),
        };
        let mut binding_parts = vec![Some(org_id.as_str()), Some(id.as_str())];
        binding_parts.extend(claims.subject.as_deref().map(Some));
        let binding = json::to_raw(&binding_parts).to_string();
        binding_parts.push(project.map(|project| &*project.name));
        Self {
            principal_json: json::to_raw(&principal),
            binding,
            session_binding: json::to_raw(&binding_parts).to_string(),
            access: Access::new(
                Arc::clone(catalog),
                config,
                claims.scopes.clone(),
                project.cloned(),
            ),
            config: config.clone(),
            actor: Actor {
                id: Arc::clone(&principal.id),
                subject: claims.subject.as_deref().map(Into::into),
            },
            project_callers: Mutex::default(),
            claims,
            principal,
        }
    }

    fn get_project_caller(&self, project: &Project) -> Arc<Self> {
        let mut callers = self.project_callers.lock();
        let cached_caller = callers.iter().find(|caller| {
            caller.access.project.as_ref().is_some_and(|cached| cached.name == project.name)
        });
        if let Some(caller) = cached_caller {
            return Arc::clone(caller);
        }
        let claims = self.claims.clone();
        let caller =
            Arc::new(Self::with_project(&self.access.catalog, &self.config, claims, Some(project)));
        callers.push(Arc::clone(&caller));
        caller
    }
}
