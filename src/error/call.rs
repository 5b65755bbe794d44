//! The error of a tool call, written for a model: what happened, and what to do next.

use schemars::JsonSchema;
use serde::Serialize;

use super::{DenialReason, DomainError, ErrorCode, ErrorKind, RequestError};
use crate::auth::AuthenticationError;
use crate::catalog::{ArgumentError, Violation};
use crate::config::LockfileError;
use crate::time::Time;

#[derive(Debug, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub(crate) enum CallError {
    /// The tool does not exist or is not allowed. A caller cannot tell which.
    UnknownTool {
        name: String,
    },
    /// The store showed that the credential is revoked.
    Unauthenticated {
        #[serde(skip)]
        cause: AuthenticationError,
    },
    /// The `requestState` is forged, has expired or belongs to another request.
    StaleState,
    InvalidArguments {
        errors: Vec<Violation>,
        #[serde(flatten)]
        detail: ErrorDetail,
    },
    Denied {
        reason: DenialReason,
        #[serde(flatten)]
        detail: ErrorDetail,
    },
    PendingHuman(Box<PendingApproval>),
    #[serde(rename_all = "camelCase")]
    RateLimited {
        retry_after_ms: i64,
        #[serde(flatten)]
        detail: ErrorDetail,
    },
    UpstreamError {
        server: Box<str>,
        #[serde(flatten)]
        detail: ErrorDetail,
    },
    Unavailable(ErrorDetail),
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ErrorDetail {
    #[schemars(with = "String")]
    pub(crate) code: ErrorCode,
    pub(crate) message: Box<str>,
    next: &'static str,
    /// Set when a call with side effects was sent and its outcome is unknown or unrecorded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) may_have_run: bool,
    /// The page at which a user can resolve the error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) url: Option<Box<str>>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PendingApproval {
    pub(crate) lock_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) proposal_id: Option<String>,
    pub(crate) policy: Option<String>,
    pub(crate) expires_at: Time,
    #[serde(flatten)]
    pub(crate) location: ApprovalLocation,
    #[serde(flatten)]
    pub(crate) detail: ErrorDetail,
}

/// Where an approver decides an approval request.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ApprovalLocation {
    Url(String),
    Command(String),
}

impl CallError {
    pub(crate) fn invalid(errors: Vec<Violation>) -> Self {
        let detail = ErrorDetail::new(
            ErrorCode::invalid("invalid_arguments"),
            "the arguments do not match the tool's input schema",
            "Correct them and call again; context_need returns the schema.",
        );
        Self::InvalidArguments { errors, detail }
    }

    pub(crate) fn denied(
        reason: DenialReason,
        message: impl Into<String>,
        next: &'static str,
    ) -> Self {
        let detail = ErrorDetail::new(ErrorCode::forbidden(reason), message, next);
        Self::Denied { reason, detail }
    }

    /// For an error that only the gateway's operator can correct.
    pub(crate) fn misconfigured(error: &impl DomainError) -> Self {
        Self::Unavailable(ErrorDetail::for_operator(error.code(), error.to_string()))
    }

    pub(crate) fn status(&self) -> &'static str {
        match self {
            Self::UnknownTool { .. } => "unknown_tool",
            Self::Unauthenticated { .. } => "unauthorized",
            Self::StaleState => "stale_state",
            Self::InvalidArguments { .. } => "invalid_arguments",
            Self::Denied { .. } => "denied",
            Self::PendingHuman(_) => "pending_human",
            Self::RateLimited { .. } => "rate_limited",
            Self::UpstreamError { .. } => "upstream_error",
            Self::Unavailable(_) => "unavailable",
        }
    }

    pub(crate) fn code(&self) -> ErrorCode {
        match self {
            Self::UnknownTool { .. } => ErrorCode::forbidden(DenialReason::NotAllowed),
            Self::Unauthenticated { cause } => cause.code(),
            Self::StaleState => ErrorCode::forbidden(DenialReason::StaleState),
            Self::PendingHuman(pending) => pending.detail.code,
            Self::InvalidArguments { detail, .. }
            | Self::RateLimited { detail, .. }
            | Self::UpstreamError { detail, .. }
            | Self::Denied { detail, .. }
            | Self::Unavailable(detail) => detail.code,
        }
    }

    pub(crate) fn detail(&self) -> Option<&ErrorDetail> {
        match self {
            Self::UnknownTool { .. } | Self::Unauthenticated { .. } | Self::StaleState => None,
            Self::PendingHuman(pending) => Some(&pending.detail),
            Self::InvalidArguments { detail, .. }
            | Self::RateLimited { detail, .. }
            | Self::UpstreamError { detail, .. }
            | Self::Denied { detail, .. }
            | Self::Unavailable(detail) => Some(detail),
        }
    }

    pub(crate) fn may_have_run(&self) -> bool {
        self.detail().is_some_and(|detail| detail.may_have_run)
    }

    pub(crate) fn with_may_have_run(self) -> Self {
        match self {
            Self::InvalidArguments { errors, detail } => {
                Self::InvalidArguments { errors, detail: detail.with_may_have_run() }
            }
            Self::Denied { reason, detail } => {
                Self::Denied { reason, detail: detail.with_may_have_run() }
            }
            Self::UpstreamError { server, detail } => {
                Self::UpstreamError { server, detail: detail.with_may_have_run() }
            }
            other => {
                let message = other.detail().map_or(other.status(), |detail| &detail.message);
                Self::Unavailable(ErrorDetail::new(other.code(), message, "").with_may_have_run())
            }
        }
    }

    /// Returns `None` if the call was not refused, but was sent and failed or has an unknown outcome.
    pub(crate) fn get_denial_reason(&self) -> Option<DenialReason> {
        if self.may_have_run() || matches!(self, Self::UpstreamError { .. }) {
            return None;
        }
        self.code().get_denial_reason()
    }
}

impl ErrorDetail {
    pub(crate) fn new(code: ErrorCode, message: impl Into<String>, next: &'static str) -> Self {
        Self { code, message: message.into().into(), next, may_have_run: false, url: None }
    }

    pub(crate) fn for_operator(code: ErrorCode, message: String) -> Self {
        let next = "Pass this message to the gateway's operator; retrying will not help.";
        Self::new(code, message, next)
    }

    pub(crate) fn with_may_have_run(self) -> Self {
        Self {
            next: "The call may have taken effect. Check before you send it again.",
            may_have_run: true,
            ..self
        }
    }
}

impl From<RequestError> for CallError {
    fn from(error: RequestError) -> Self {
        let build_detail = |next| ErrorDetail::new(error.code, error.to_string(), next);
        match error.code.kind {
            ErrorKind::Unauthenticated(cause) => Self::Unauthenticated { cause },
            ErrorKind::Forbidden(reason) | ErrorKind::Conflict(reason) => Self::Denied {
                reason,
                detail: build_detail("Do not retry; tell the person you work for."),
            },
            ErrorKind::NotFound | ErrorKind::Invalid => Self::InvalidArguments {
                errors: Vec::new(),
                detail: build_detail("Correct the arguments and call again."),
            },
            ErrorKind::Unavailable => Self::Unavailable(build_detail(
                "Nothing was changed. Try again later; if it lasts, tell the gateway's operator.",
            )),
            ErrorKind::OutcomeUnknown => Self::Unavailable(build_detail("").with_may_have_run()),
        }
    }
}

impl<E: DomainError> From<E> for CallError {
    fn from(error: E) -> Self {
        RequestError::from(error).into()
    }
}

impl From<ArgumentError> for CallError {
    fn from(error: ArgumentError) -> Self {
        match error {
            ArgumentError::Invalid(errors) => Self::invalid(errors),
            ArgumentError::Lockfile(error) => error.into(),
            ArgumentError::UnusableSchema(_) => {
                let code = ErrorCode::unavailable("unusable_schema");
                Self::Unavailable(ErrorDetail::for_operator(code, error.to_string()))
            }
        }
    }
}

impl From<LockfileError> for CallError {
    fn from(error: LockfileError) -> Self {
        let code = ErrorCode::unavailable("lockfile_invalid");
        Self::Unavailable(ErrorDetail::for_operator(code, error.to_string()))
    }
}
