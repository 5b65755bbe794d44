//! The arguments of `context_need` and `context_release`.

use serde::Deserialize;

use crate::catalog::{SelectionRequest, Violation};
use crate::error::CallError;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SelectionArguments {
    pub(super) query: Option<String>,
    pub(super) limit: Option<usize>,
    tools: Vec<String>,
    /// Comma-separated pack names.
    pack: Option<String>,
    pub(super) session_id: Option<String>,
}

impl SelectionArguments {
    pub(super) fn to_request(&self) -> Result<SelectionRequest, CallError> {
        let packs: Vec<_> = SelectionRequest::split_names(&self.pack).collect();
        if packs.len() > SelectionRequest::MAX_NAMES {
            let message = format!("it takes at most {} names", SelectionRequest::MAX_NAMES);
            return Err(CallError::invalid(vec![Violation::new("/pack", &message)]));
        }
        Ok(SelectionRequest { packs, tools: self.tools.clone() })
    }
}
