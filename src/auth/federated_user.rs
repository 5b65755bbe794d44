//! A user whom the identity provider has authenticated, and the principals that they map to.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Caller, CredentialClaims};
use crate::catalog::Catalog;
use crate::config::{Kind, PrincipalConfig, Settings};
use crate::time::Time;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FederatedUser {
    pub(super) sub: String,
    /// Only the groups that `jwt.groups` maps.
    pub(super) groups: BTreeSet<String>,
}

impl FederatedUser {
    /// Builds the caller for a Bearer token, which never has a role.
    pub(crate) fn to_bearer_caller(
        &self,
        catalog: &Arc<Catalog>,
        scopes: Option<Vec<String>>,
        expires_at: Time,
    ) -> Option<Caller> {
        let (config, claims) = self.resolve_principal(&catalog.config.settings, |_| true)?;
        let config = PrincipalConfig { roles: Vec::new(), delegates: Vec::new(), ..config };
        let claims = CredentialClaims { scopes, expires_at: Some(expires_at), ..claims };
        Some(Caller::with_claims(catalog, &config, claims))
    }

    /// Builds the caller for a browser session, from human principals only.
    pub(super) fn to_session_caller(&self, catalog: &Arc<Catalog>) -> Option<Caller> {
        let is_human = |principal: &PrincipalConfig| principal.kind == Kind::Human;
        let (config, claims) = self.resolve_principal(&catalog.config.settings, is_human)?;
        Some(Caller::with_claims(catalog, &config, claims))
    }

    /// Returns the principal whose id is `sub`. Otherwise returns the first of the groups'
    /// principals, agents before humans, merged with the permissions of the others.
    fn resolve_principal(
        &self,
        settings: &Settings,
        is_eligible: impl Fn(&PrincipalConfig) -> bool,
    ) -> Option<(PrincipalConfig, CredentialClaims)> {
        let group_mapping = &settings.jwt.as_ref()?.groups;
        if let Some(principal) = settings.find_principal(&self.sub) {
            return is_eligible(principal)
                .then(|| (principal.clone(), CredentialClaims::default()));
        }
        let ids: BTreeSet<_> =
            self.groups.iter().filter_map(|group| group_mapping.get(group)).collect();
        let mut templates: Vec<_> = settings
            .principals
            .iter()
            .filter(|principal| ids.contains(&principal.id) && is_eligible(principal))
            .collect();
        templates.sort_by_key(|template| template.kind == Kind::Human);
        let (&first, others) = templates.split_first()?;

        let mut config = first.clone();
        let mut claims =
            CredentialClaims { subject: Some(self.sub.clone()), ..CredentialClaims::default() };
        for &other in others {
            // Permissions must not extend to another organisation or another set of projects.
            if other.org_id == first.org_id && other.projects == first.projects {
                merge_permissions(&mut config, other);
                claims.additional_principal_ids.push(other.id.clone());
            }
        }
        Some((config, claims))
    }
}

fn merge_permissions(target: &mut PrincipalConfig, source: &PrincipalConfig) {
    extend_unique(&mut target.scopes, &source.scopes);
    extend_unique(&mut target.allow, &source.allow);
    extend_unique(&mut target.roles, &source.roles);
    extend_unique(&mut target.delegates, &source.delegates);
    // Limits with the same `tools` and `per` share one counter, so the lower limit applies.
    for limit in &source.limits {
        let mut limits = target.limits.iter_mut();
        match limits.find(|existing| existing.tools == limit.tools && existing.per == limit.per) {
            Some(existing) => existing.calls = existing.calls.min(limit.calls),
            None => target.limits.push(limit.clone()),
        }
    }
}

fn extend_unique<T: Clone + PartialEq>(target: &mut Vec<T>, items: &[T]) {
    for item in items {
        if !target.contains(item) {
            target.push(item.clone());
        }
    }
}
