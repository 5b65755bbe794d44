//! The pipeline stages of approvals and reviews.

mod approval;
mod execution_result;
mod review;

pub(crate) use approval::ApprovalStage;
pub(crate) use execution_result::ExecutionResultStage;
pub(crate) use review::ReviewStage;
