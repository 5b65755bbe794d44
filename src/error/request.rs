//! The error of an operation, and the domain errors that several features share.

use super::{DenialReason, DomainError, ErrorCode, ErrorKind};
use crate::auth::Caller;
use crate::config::{Role, is_identifier};

const MAX_NOTES_BYTES: usize = 4_000;

/// A [`DomainError`] with its type erased.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct RequestError {
    pub(crate) code: ErrorCode,
    message: String,
}

impl RequestError {
    /// For a commit of the gateway's internal state, whose outcome does not concern the caller.
    pub(crate) fn into_unavailable(mut self) -> Self {
        if matches!(self.code.kind, ErrorKind::OutcomeUnknown) {
            self.code = ErrorCode::unavailable("store_unavailable");
        }
        self
    }
}

impl<E: DomainError> From<E> for RequestError {
    fn from(error: E) -> Self {
        Self { code: error.code(), message: error.to_string() }
    }
}

/// No resource of the named type has the requested id, or the caller may not see it.
#[derive(Debug, thiserror::Error)]
#[error("there is no such {0}; GET /v1/{0}s lists them")]
pub(crate) struct NotFound(pub(crate) &'static str);

impl DomainError for NotFound {
    fn code(&self) -> ErrorCode {
        ErrorCode::not_found("not_found")
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum AccessError {
    #[error("this requires the key of a human with the role `{}`", format!("{:?}", .0).to_lowercase())]
    MissingRole(Role),
    #[error("this requires a token with the scopes `{0}`")]
    InsufficientScope(String),
}

impl AccessError {
    pub(crate) fn require_role(caller: &Caller, role: Role) -> Result<(), Self> {
        if caller.has_role(role) { Ok(()) } else { Err(Self::MissingRole(role)) }
    }

    /// For a route that returns what `tool_name` would: refuses a token whose scopes exclude that tool.
    pub(crate) fn require_scope(caller: &Caller, tool_name: &str) -> Result<(), Self> {
        match caller.access.find_required_scopes(tool_name) {
            Some(scopes) => Err(Self::InsufficientScope(scopes)),
            None => Ok(()),
        }
    }
}

impl DomainError for AccessError {
    fn code(&self) -> ErrorCode {
        match self {
            Self::MissingRole(_) => ErrorCode::forbidden(DenialReason::MissingRole),
            Self::InsufficientScope(_) => ErrorCode::forbidden(DenialReason::InsufficientScope),
        }
    }
}

/// A field of a body, a query or a tool's arguments is unknown, missing or invalid.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FieldError {
    /// The message of `json::read`, which names the field.
    #[error("{0}")]
    Deserialize(String),
    #[error(
        "`{0}` takes up to 128 letters, digits, `_`, `-` and `.`, and starts with a letter or digit"
    )]
    Identifier(&'static str),
    #[error("`{field}` takes 1 to {max_bytes} bytes")]
    Length { field: &'static str, max_bytes: usize },
}

impl FieldError {
    pub(crate) fn check_identifier(field: &'static str, text: &str) -> Result<(), Self> {
        if is_identifier(text) { Ok(()) } else { Err(Self::Identifier(field)) }
    }

    pub(crate) fn check_length(
        field: &'static str,
        text: &str,
        max_bytes: usize,
    ) -> Result<(), Self> {
        if text.trim().is_empty() || text.len() > max_bytes {
            return Err(Self::Length { field, max_bytes });
        }
        Ok(())
    }

    /// Validates the `notes` of a decision. Blank notes, which an empty form field sends, become `None`.
    pub(crate) fn check_notes(notes: Option<String>) -> Result<Option<String>, Self> {
        let Some(notes) = notes.filter(|notes| !notes.trim().is_empty()) else { return Ok(None) };
        Self::check_length("notes", &notes, MAX_NOTES_BYTES)?;
        Ok(Some(notes))
    }
}

impl DomainError for FieldError {
    fn code(&self) -> ErrorCode {
        ErrorCode::invalid("invalid_field")
    }
}
