//! Claims, attachments and sealed packs. This module does no I/O.

mod attachment;
mod claim;
mod envelope;
mod pack;
mod view;

pub(super) use attachment::{Attachment, Citation, TokenEvent};
pub(crate) use attachment::{Document, EngineRun, Reproduction};
pub(super) use claim::{Claim, ClaimError, LockState};
pub(crate) use envelope::{Envelope, PackVerifyError};
pub(crate) use pack::Pack;
pub(super) use pack::{ClaimApproval, SealedPack};
pub(super) use view::{ClaimSummary, ClaimView};
