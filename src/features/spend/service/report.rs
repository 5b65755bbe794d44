//! Lists mandates, proposals and totals. A human with a role sees all of them, anyone else only their own.

use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{SpendReader, SpendWriter};
use crate::auth::Caller;
use crate::config::{Kind, Role};
use crate::error::{AccessError, NotFound, RequestError};
use crate::features::spend::model::{
    DailyTotal, Lane, Mandate, MandateView, Proposal, ProposalState, ProposalView,
};
use crate::features::spend::tools::SpendStatusTool;
use crate::ledger::LedgerError;
use crate::pipeline::BuiltinTool;
use crate::runtime::RequestContext;
use crate::store::{Page, PageAction, Row, Stored};

#[derive(Clone, Copy, Debug)]
pub(crate) struct ReportService<'a> {
    context: &'a RequestContext,
    caller: &'a Caller,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MandateFilter {
    agent: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ProposalFilter {
    agent: Option<String>,
    state: Option<ProposalState>,
    lane: Option<Lane>,
    mandate_id: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SpendFilter {
    agent: Option<String>,
    merchant: Option<String>,
    #[schemars(with = "Option<String>", extend("format" = "date"))]
    since: Option<Date>,
    #[schemars(with = "Option<String>", extend("format" = "date"))]
    until: Option<Date>,
    limit: Option<usize>,
    cursor: Option<String>,
}

/// What one agent settled with one merchant on one day, in UTC.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DailySpend {
    #[serde(flatten)]
    total: DailyTotal,
    settled_cents: i64,
}

impl<'a> ReportService<'a> {
    pub(crate) fn new(context: &'a RequestContext, caller: &'a Caller) -> Self {
        Self { context, caller }
    }

    pub(crate) async fn list_mandates(
        self,
        filter: MandateFilter,
    ) -> Result<Page<MandateView>, RequestError> {
        let reader = self.open_reader().await?;
        let select = |row: Row<Mandate>| {
            PageAction::take_if(
                self.is_agent_listed(&row.value.agent, filter.agent.as_deref()),
                row.value,
            )
        };
        let Page { items, next_cursor } =
            reader.store.read_page(filter.cursor, filter.limit, select).await?;
        Ok(Page { items: reader.load_mandate_views(items).await?, next_cursor })
    }

    pub(crate) async fn get_mandate(self, id: &str) -> Result<MandateView, RequestError> {
        let reader = self.open_reader().await?;
        let mandate = reader.read_mandate(id).await?.value;
        if !self.is_agent_listed(&mandate.agent, None) {
            return Err(NotFound("mandate").into());
        }
        Ok(reader.load_mandate_view(mandate).await?)
    }

    /// Newest first.
    pub(crate) async fn list_proposals(
        self,
        filter: ProposalFilter,
    ) -> Result<Page<ProposalView>, RequestError> {
        let reader = self.open_reader().await?;
        let now = reader.now();
        let select = |Row { value: proposal, .. }: Row<Proposal>| {
            let is_match = self.can_read_proposal(&proposal)
                && filter.agent.as_ref().is_none_or(|agent| *agent == proposal.agent)
                && filter.state.is_none_or(|state| state == proposal.get_state(now))
                && filter.lane.is_none_or(|lane| lane == proposal.get_lane())
                && (filter.mandate_id.is_none() || filter.mandate_id == proposal.mandate_id);
            if is_match { PageAction::Take(proposal.into_view(now)) } else { PageAction::Skip }
        };
        Ok(reader.store.read_page(filter.cursor, filter.limit, select).await?)
    }

    pub(crate) async fn get_proposal(self, id: &str) -> Result<ProposalView, RequestError> {
        let reader = self.open_reader().await?;
        let proposal = reader.read_proposal(id).await?.value;
        if !self.can_read_proposal(&proposal) {
            return Err(NotFound("proposal").into());
        }
        Ok(proposal.into_view(reader.now()))
    }

    /// Newest day first.
    pub(crate) async fn list_daily_spend(
        self,
        filter: SpendFilter,
    ) -> Result<Page<DailySpend>, RequestError> {
        let select = |Row { value: total, amount, .. }: Row<DailyTotal>| {
            if filter.since.is_some_and(|since| total.day < since) {
                return PageAction::Stop;
            }
            let is_match = self.is_agent_listed(&total.agent, filter.agent.as_deref())
                && filter
                    .merchant
                    .as_ref()
                    .is_none_or(|host| host.eq_ignore_ascii_case(&total.merchant));
            PageAction::take_if(is_match, DailySpend { total, settled_cents: amount })
        };
        // The cursor is encrypted: a row's id names its agent and merchant, and a page may end at another
        // agent's row.
        let keyring = self.context.keyring();
        let cursor_binding = [DailyTotal::KIND, self.caller.org()];
        let after_id = match &filter.cursor {
            Some(cursor) => Some(
                keyring.decrypt_token(&cursor_binding, cursor).ok_or(LedgerError::InvalidCursor)?,
            ),
            None => filter.until.map(DailyTotal::format_id_prefix),
        };
        let page =
            self.open_reader().await?.store.read_page(after_id, filter.limit, select).await?;
        let next_cursor = page
            .next_cursor
            .map(|id| keyring.encrypt_to_token(&cursor_binding, &id))
            .transpose()?;
        Ok(Page { next_cursor, ..page })
    }

    /// Checks the caller's access, and releases expired reservations so that no figure includes them.
    async fn open_reader(self) -> Result<SpendReader, RequestError> {
        let caller = self.caller;
        let can_spend =
            caller.principal.kind != Kind::Human || caller.config.spend.total_cap_cents.get() > 0;
        if !can_spend && !caller.has_any_role() {
            return Err(AccessError::MissingRole(Role::Auditor).into());
        }
        AccessError::require_scope(caller, SpendStatusTool::SPEC.name)?;
        let writer = SpendWriter::for_caller(self.context, caller)?;
        writer.release_expired().await?;
        Ok(writer.reader)
    }

    fn can_read_proposal(self, proposal: &Proposal) -> bool {
        self.caller.has_any_role() || proposal.is_owned_by(self.caller)
    }

    fn is_agent_listed(self, agent: &str, requested_agent: Option<&str>) -> bool {
        (self.caller.has_any_role() || *self.caller.principal.id == *agent)
            && requested_agent.is_none_or(|requested| requested == agent)
    }
}
