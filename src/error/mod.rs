//! The errors that reach a client.
//!
//! A module defines its own error enum and implements [`DomainError`] for it. `?` then converts it
//! to a [`RequestError`], or to a [`CallError`] in a tool call. Clients match on the [`ErrorCode`];
//! messages are not a contract.

mod call;
mod code;
mod conversions;
mod reason;
mod request;

pub(crate) use call::{ApprovalLocation, CallError, ErrorDetail, PendingApproval};
pub(crate) use code::{DomainError, ErrorCode, ErrorKind};
pub(crate) use reason::DenialReason;
pub(crate) use request::{AccessError, FieldError, NotFound, RequestError};
