//! The stored approval request, its status, and who may read or decide it.

use std::time::Duration;

use schemars::JsonSchema;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use super::{PendingMarker, ReviewPayload};
use crate::auth::Caller;
use crate::config::{ApprovalsConfig, Role};
use crate::crypto::{self, ContentDigest, Encrypted, Keyring, RngError};
use crate::features::approvals::error::ApproverError;
use crate::json;
use crate::ledger::{Event, LedgerEntry};
use crate::policy::EvaluatedCall;
use crate::store::{Stored, Version, Write};
use crate::time::Time;

const ID_PREFIX: &str = "lck";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ApprovalRequest {
    pub(crate) id: String,
    pub(crate) kind: ApprovalKind,
    pub(crate) principal: String,
    /// The user on whose behalf the principal acted.
    pub(super) subject: Option<String>,
    pub(crate) tool: String,
    pub(crate) policy: Option<String>,
    /// The rule's `when`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) condition: Option<String>,
    pub(super) approvers: Option<Vec<String>>,
    #[serde(rename = "independent")]
    requires_independent_approver: bool,
    #[serde(rename = "arguments")]
    encrypted_payload: Encrypted,
    pub(crate) created_at: Time,
    /// A review expires at the end of the retention period.
    pub(crate) expires_at: Time,
    pub(crate) decision: Option<Decision>,
    pub(crate) used_at: Option<Time>,
    /// When an identical call last used an approval.
    pub(crate) identical_ran_at: Option<Time>,
    /// The id of the proposal that a `Countersign` request decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) proposal: Option<String>,
}

impl Stored for ApprovalRequest {
    const KIND: &'static str = "lock";
    /// A request may hold a megabyte.
    const BATCH_SIZE: i64 = 25;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ApprovalKind {
    /// The call waits for the decision.
    Approval,
    /// The call has already been sent.
    Review,
    /// A proposal waits for the decision.
    Countersign,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Decision {
    pub(crate) verdict: ApprovalVerdict,
    #[serde(rename = "by")]
    pub(crate) decided_by: String,
    #[serde(rename = "at")]
    pub(crate) decided_at: Time,
    pub(crate) notes: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ApprovalVerdict {
    Approve,
    Reject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all(serialize = "UPPERCASE", deserialize = "lowercase"))]
pub(crate) enum ApprovalStatus {
    #[serde(alias = "PENDING")]
    Pending,
    #[serde(rename(serialize = "LOCKED", deserialize = "locked"))]
    #[serde(alias = "LOCKED", alias = "approved")]
    Approved,
    #[serde(alias = "REJECTED")]
    Rejected,
    #[serde(alias = "EXPIRED")]
    Expired,
}

impl ApprovalRequest {
    pub(crate) fn new(
        kind: ApprovalKind,
        call: &EvaluatedCall<'_>,
        payload: ReviewPayload,
        keyring: &Keyring,
        now: Time,
    ) -> Result<Self, RngError> {
        let caller = call.caller();
        let rule = call.source().rule_config();
        let config = &caller.access.catalog.config.settings.approvals;
        let org_config = caller.access.get_organisation_config();
        let id = crypto::generate_time_ordered_id(ID_PREFIX, now.as_millis())?;
        Ok(Self {
            kind,
            principal: caller.principal.id.to_string(),
            subject: caller.principal.subject.clone(),
            tool: call.tool().name.to_string(),
            policy: rule.and_then(|rule| rule.policy.clone()),
            condition: rule.and_then(|rule| org_config.get_condition(rule)).map(str::to_owned),
            approvers: rule.and_then(|rule| org_config.list_approvers(rule)),
            requires_independent_approver: rule.is_some_and(|rule| rule.independent),
            encrypted_payload: encrypt_payload(payload, keyring, caller.org(), &id)?,
            created_at: now,
            expires_at: now.saturating_add(kind.get_ttl(config)),
            decision: None,
            used_at: (kind == ApprovalKind::Review).then_some(now),
            identical_ran_at: None,
            proposal: None,
            id,
        })
    }

    /// Returns the cursor that skips the requests created at or after `time`. Ids sort newest first.
    pub(crate) fn build_cursor_before(time: Time) -> String {
        crypto::format_time_ordered_prefix(ID_PREFIX, time.as_millis() - 1)
    }

    pub(crate) fn get_status(&self, now: Time) -> ApprovalStatus {
        match self.decision.as_ref().map(|decision| decision.verdict) {
            Some(ApprovalVerdict::Approve) => ApprovalStatus::Approved,
            Some(ApprovalVerdict::Reject) => ApprovalStatus::Rejected,
            None if self.has_expired(now) => ApprovalStatus::Expired,
            None => ApprovalStatus::Pending,
        }
    }

    pub(crate) fn has_expired(&self, now: Time) -> bool {
        self.expires_at <= now
    }

    /// Whether it is unused and unexpired, so that an identical call gets this request and no new one.
    pub(crate) fn is_active(&self, now: Time) -> bool {
        self.used_at.is_none() && !self.has_expired(now)
    }

    pub(crate) fn is_visible_to(&self, caller: &Caller) -> bool {
        Self::are_all_visible_to(caller)
            || caller.is_owner(&self.principal, self.subject.as_deref())
    }

    pub(crate) fn are_all_visible_to(caller: &Caller) -> bool {
        caller.has_role(Role::Approver) || caller.has_role(Role::Auditor)
    }

    pub(crate) fn check_approver(&self, approver: &Caller) -> Result<(), ApproverError> {
        let approver_id = &*approver.principal.id;
        if approver_id == self.principal {
            return Err(ApproverError::IsRequester);
        }
        if self.requires_independent_approver
            && let Some(subject) = &self.subject
            && (subject == approver_id || approver.principal.subject.as_ref() == Some(subject))
        {
            return Err(ApproverError::NotIndependent);
        }
        if let Some(allowed_ids) = &self.approvers
            && !approver
                .list_principal_ids()
                .any(|id| allowed_ids.iter().any(|allowed_id| allowed_id == id))
        {
            return Err(ApproverError::NotListed(allowed_ids.join(", ")));
        }
        Ok(())
    }

    /// Returns `None` if the secret that encrypted the payload is gone, or the row was modified.
    pub(crate) fn decrypt_payload(&self, keyring: &Keyring, org: &str) -> Option<ReviewPayload> {
        let text = keyring.decrypt(&[Self::KIND, org, &self.id], &self.encrypted_payload).ok()?;
        ReviewPayload::decode(text.expose_secret()).ok()
    }

    /// As [`Self::decrypt_payload`], without a proposal's terms. Also `None` for a proposal with no call.
    pub(crate) fn decrypt_call(&self, keyring: &Keyring, org: &str) -> Option<ReviewPayload> {
        let mut payload = self.decrypt_payload(keyring, org)?;
        if self.kind == ApprovalKind::Countersign {
            payload.arguments = json::get_at_path(&payload.arguments, ["arguments"])?.to_owned();
        }
        Some(payload)
    }

    /// Encrypts the payload with the current secret. Returns `false` if it already was, or is unreadable.
    pub(crate) fn reencrypt_payload(
        &mut self,
        keyring: &Keyring,
        org: &str,
    ) -> Result<bool, RngError> {
        if keyring.is_current(self.encrypted_payload.key) {
            return Ok(false);
        }
        let Some(payload) = self.decrypt_payload(keyring, org) else { return Ok(false) };
        self.encrypted_payload = encrypt_payload(payload, keyring, org, &self.id)?;
        Ok(true)
    }

    pub(crate) fn to_ledger_entry(
        &self,
        event: Event,
        keyring: &Keyring,
        org: &str,
    ) -> LedgerEntry {
        let notes = self.decision.as_ref().and_then(|decision| decision.notes.as_ref());
        let arguments_digest = self
            .decrypt_call(keyring, org)
            .map(|call| ContentDigest::hash_text(call.arguments.get()));
        let inputs = serde_json::json!({
            "lock": self.id,
            "kind": self.kind,
            "principal": self.principal,
            "tool": self.tool,
            "policy": self.policy,
            "argsBlake3": arguments_digest,
            "notes": notes,
        });
        LedgerEntry::new(event, &inputs).with_tool(&self.tool)
    }

    pub(crate) fn prepare_insert(&self, config: &ApprovalsConfig) -> [Write; 2] {
        [
            Write::put(&self.id, self).with_ttl(config.get_retention()),
            Write::put(&self.id, &PendingMarker).with_ttl(self.kind.get_ttl(config)),
        ]
    }

    /// The write conflicts unless the row still has `version`.
    pub(crate) fn prepare_update(
        &self,
        version: Version,
        config: &ApprovalsConfig,
        now: Time,
    ) -> Write {
        let retained_until = self.created_at.saturating_add(config.get_retention());
        Write::replace(&self.id, version, self)
            .with_ttl(retained_until.saturating_duration_since(now))
    }
}

impl ApprovalKind {
    fn get_ttl(self, config: &ApprovalsConfig) -> Duration {
        if self == Self::Review { config.get_retention() } else { config.ttl() }
    }
}

fn encrypt_payload(
    payload: ReviewPayload,
    keyring: &Keyring,
    org: &str,
    request_id: &str,
) -> Result<Encrypted, RngError> {
    keyring.encrypt(&[ApprovalRequest::KIND, org, request_id], payload.encode().get())
}
