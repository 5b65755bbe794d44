//! The signed link with which a user connects an account, and the call error that contains it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::AccountRef;
use crate::auth::Caller;
use crate::crypto::Signed;
use crate::error::{CallError, DenialReason, ErrorCode, ErrorDetail, RequestError};
use crate::runtime::{PublicUrlUnknown, ReadOnlyContext};

const LINK_LIFETIME: Duration = Duration::from_hours(1);

/// Identifies an account. It grants nothing: the user who opens it must sign in.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ConnectLink {
    org: String,
    pub(super) server: String,
    #[serde(rename = "person")]
    pub(super) user_id: Option<String>,
    #[serde(rename = "more_scopes", default, skip_serializing_if = "Vec::is_empty")]
    pub(super) additional_scopes: Vec<String>,
}

impl Signed for ConnectLink {
    const PREFIX: &'static str = "gmcpi_";
}

impl ConnectLink {
    /// Refuses `user` unless they may connect the link's account.
    pub(super) fn resolve_account<'a>(
        &'a self,
        context: &'a ReadOnlyContext,
        user: &Caller,
    ) -> Result<AccountRef<'a>, RequestError> {
        let mut account =
            AccountRef::new(context, &self.org, &self.server, self.user_id.as_deref())?;
        account.additional_scopes.clone_from(&self.additional_scopes);
        account.check_owner(user)?;
        Ok(account)
    }
}

pub(super) fn build_connect_url(
    context: &ReadOnlyContext,
    account: &AccountRef<'_>,
) -> Result<String, PublicUrlUnknown> {
    let link = ConnectLink {
        org: account.org.to_owned(),
        server: account.server.to_owned(),
        user_id: account.user_id.map(str::to_owned),
        additional_scopes: account.additional_scopes.clone(),
    };
    let expires_at = context.now().saturating_add(LINK_LIFETIME);
    let signed_link = link.sign(context.keyring(), context.get_audience(), expires_at);
    context.build_url(&format!("/oauth/connect?request={signed_link}"))
}

pub(super) fn build_not_connected_error(
    context: &ReadOnlyContext,
    account: &AccountRef<'_>,
) -> CallError {
    let cause = format!("no account is connected to `{}`", account.server);
    build_connect_error(context, account, &cause)
}

/// Refuses a call until a user has connected `account`. The message starts with `cause`.
pub(super) fn build_connect_error(
    context: &ReadOnlyContext,
    account: &AccountRef<'_>,
    cause: &str,
) -> CallError {
    let server = account.server;
    let url = build_connect_url(context, account).ok();
    let action = match (&url, account.user_id) {
        (Some(url), _) => format!("open {url}"),
        (None, Some(user_id)) => format!("run `governed-mcp connect {server} --for {user_id}`"),
        (None, None) => format!("run `governed-mcp connect {server}`"),
    };
    let user = account.user_id.unwrap_or("an admin");
    let reason = DenialReason::AccountNotConnected;
    let mut detail = ErrorDetail::new(
        ErrorCode::forbidden(reason),
        format!("{cause}; {user} must {action}"),
        "Give this to the person you work for, and call again once they have connected.",
    );
    detail.url = url.map(Into::into);
    CallError::Denied { reason, detail }
}
