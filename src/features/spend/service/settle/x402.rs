//! The steps of an x402 settlement that request a payment from the caller and verify it.

use super::{NextStep, SettleOutcome, SettlementService};
use crate::error::CallError;
use crate::features::spend::error::{SpendError, build_rail_error};
use crate::features::spend::model::{Intent, Order, PaymentUse, Proposal, Rail};
use crate::features::spend::rails::PaymentError;
use crate::ledger::{Event, Transaction};
use crate::money::Currency;
use crate::runtime::RetryError;
use crate::store::{Row, Write};

const SETTLE_PATH: &str = "/v1/settle";

impl SettlementService<'_> {
    pub(super) async fn start_x402_round(
        &self,
        row: Row<Proposal>,
        payment_header: Option<&[u8]>,
        mut reservations: Transaction,
    ) -> Result<NextStep, CallError> {
        let proposal = &row.value;
        if proposal.terms.currency != Currency::USD {
            return Err(SpendError::UnsupportedCurrency.into());
        }
        let x402 = self.rails.get_x402()?;
        let verified = match payment_header {
            Some(header) => x402.verify_payment(proposal.terms.total_cents, header).await,
            None => Err(PaymentError::Declined("PAYMENT-SIGNATURE header is required".to_owned())),
        };
        let payment = match verified {
            Ok(payment) => payment,
            Err(error) => return self.reject_payment(&row, error).await.map(NextStep::Return),
        };
        match self.writer.reader.store.read::<PaymentUse>(&payment.fingerprint).await? {
            None => reservations
                .writes
                .push(Write::insert(&payment.fingerprint, &PaymentUse(proposal.id.clone()))),
            Some(earlier_use) if earlier_use.value.0 == proposal.id => {}
            Some(_) => return Err(SpendError::PaymentReused.into()),
        }
        let intent = Intent::new(Order::X402(payment), self.context.now());
        self.commit_intent(row, intent, reservations).await
    }

    pub(super) async fn issue_challenge(
        &self,
        proposal: &Proposal,
        reason: String,
    ) -> Result<SettleOutcome, CallError> {
        let x402 = self.rails.get_x402()?;
        let entry = proposal.build_entry(
            Event::RAIL_X402_PAYMENT_REQUIRED,
            Some(&reason),
            self.context.now(),
        );
        self.writer.commit_ignoring_conflict(entry.into()).await?;
        let url = self.context.build_url(SETTLE_PATH).unwrap_or_else(|_| SETTLE_PATH.to_owned());
        Ok(SettleOutcome::PaymentRequired(Box::new(x402.build_challenge(proposal, url, reason))))
    }

    async fn reject_payment(
        &self,
        row: &Row<Proposal>,
        error: PaymentError,
    ) -> Result<SettleOutcome, CallError> {
        // A payment no longer verifies once a concurrent duplicate of this request has spent it.
        if self.writer.reader.read_proposal(&row.id).await?.version != row.version {
            return Err(RetryError::StaleRead.into());
        }
        match error {
            PaymentError::Declined(reason) => self.issue_challenge(&row.value, reason).await,
            PaymentError::Malformed => Ok(SettleOutcome::MalformedPayment),
            PaymentError::Unverified(_) => Err(build_rail_error(Rail::X402, error.to_string())),
        }
    }
}
