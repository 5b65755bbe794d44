//! x402, version 2. The caller pays `payTo` in USDC from its own wallet, through a facilitator.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::config::{Network, X402Config};
use crate::crypto::Sha256Digest;
use crate::features::spend::model::{Delivery, Payment, Proposal, Rail, Settlement};
use crate::json;
use crate::money::Cents;
use crate::time::Clock;
use crate::upstream::{EndpointConfig, ServiceEndpoint, UpstreamConfigError, UpstreamContext};

const VERSION: u8 = 2;
const VERIFY_TIMEOUT: Duration = Duration::from_secs(10);
/// Settling waits for a block.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(15);
/// USDC has six decimal places.
const UNITS_PER_CENT: i128 = 10_000;

#[derive(Debug)]
pub(crate) struct X402 {
    facilitator: ServiceEndpoint,
    pay_to: String,
    network: Network,
}

/// The `PaymentRequired` object of the x402 protocol.
#[derive(Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "PaymentChallenge")]
pub(crate) struct Challenge {
    x402_version: u8,
    error: String,
    resource: PaymentResource,
    accepts: [PaymentRequirements; 1],
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum PaymentError {
    #[error(
        "PAYMENT-SIGNATURE must be the base64 of an x402 version 2 payment with an EIP-3009 authorization"
    )]
    Malformed,
    #[error("{0}")]
    Declined(String),
    /// The facilitator returned no verdict.
    #[error("the x402 facilitator {0}")]
    Unverified(String),
}

#[derive(Debug, Serialize, JsonSchema)]
struct PaymentResource {
    url: String,
    description: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PaymentRequirements {
    scheme: String,
    network: String,
    amount: String,
    asset: String,
    pay_to: String,
    #[serde(skip_deserializing)]
    max_timeout_seconds: u32,
    #[serde(skip_deserializing)]
    extra: SigningDomain,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
struct SigningDomain {
    name: &'static str,
    version: &'static str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PaymentPayload {
    x402_version: u8,
    accepted: PaymentRequirements,
    payload: Transfer,
}

#[derive(Deserialize)]
struct Transfer {
    authorization: Authorization,
}

/// Under EIP-3009 each of a payer's nonces can move money once.
#[derive(Deserialize)]
struct Authorization {
    from: String,
    nonce: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FacilitatorRequest<'a> {
    x402_version: u8,
    payment_payload: &'a RawValue,
    payment_requirements: PaymentRequirements,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct VerifyResponse {
    is_valid: bool,
    invalid_reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SettleResponse {
    success: bool,
    error_reason: Option<String>,
    transaction: Option<String>,
    payer: Option<String>,
}

impl X402 {
    pub(super) fn new(
        config: &X402Config,
        context: &UpstreamContext,
    ) -> Result<Self, UpstreamConfigError> {
        let endpoint = EndpointConfig {
            headers: &config.headers,
            ..EndpointConfig::new(&config.facilitator_url)
        };
        Ok(Self {
            facilitator: ServiceEndpoint::new(endpoint, context)?,
            pay_to: config.pay_to.clone(),
            network: config.network,
        })
    }

    pub(crate) fn build_challenge(
        &self,
        proposal: &Proposal,
        url: String,
        error: String,
    ) -> Challenge {
        let description = format!("Settles {}: {}", proposal.id, proposal.terms);
        Challenge {
            x402_version: VERSION,
            error,
            resource: PaymentResource { url, description },
            accepts: [self.build_requirements(proposal.terms.total_cents)],
        }
    }

    /// Verifies a `PAYMENT-SIGNATURE` `header`, locally and then with the facilitator. It moves no money.
    pub(crate) async fn verify_payment(
        &self,
        total: Cents,
        header: &[u8],
    ) -> Result<Payment, PaymentError> {
        let decoded =
            STANDARD_PAD_INDIFFERENT.decode(header).map_err(|_| PaymentError::Malformed)?;
        let raw: &RawValue =
            serde_json::from_slice(&decoded).map_err(|_| PaymentError::Malformed)?;
        json::check_strict(raw.get()).map_err(|_| PaymentError::Malformed)?;
        let payment: PaymentPayload =
            serde_json::from_str(raw.get()).map_err(|_| PaymentError::Malformed)?;
        if payment.x402_version != VERSION {
            return Err(PaymentError::Malformed);
        }
        let requirements = self.build_requirements(total);
        if payment.accepted.to_normalized() != requirements.to_normalized() {
            let reason = "the payment's `accepted` is not what was offered";
            return Err(PaymentError::Declined(reason.to_owned()));
        }

        let request = FacilitatorRequest {
            x402_version: VERSION,
            payment_payload: raw,
            payment_requirements: requirements,
        };
        let body = json::to_raw(&request).to_string();
        self.request_verification(&body).await?;
        let fingerprint = payment.payload.authorization.compute_fingerprint();
        Ok(Payment { fingerprint, body, network: self.network })
    }

    pub(super) async fn settle_payment(&self, payment: &Payment, clock: Clock) -> Delivery {
        let response =
            match self.facilitator.post("/settle", |_| {}, &payment.body, SETTLE_TIMEOUT).await {
                Ok(response) => response,
                Err(error) => return build_failure(&error.to_string(), error.may_have_run()),
            };
        let status = response.status();
        let Ok(result) = serde_json::from_slice::<SettleResponse>(response.body()) else {
            let reason = format!("returned HTTP {status} with no outcome");
            return build_failure(&reason, !status.is_client_error());
        };
        let sanitize = |text: String| self.facilitator.sanitize_text(&text);
        let transaction = result.transaction.map_or_default(sanitize);
        if result.success {
            return Delivery::Confirmed(Settlement {
                network: Some(payment.network),
                payer: result.payer.map(sanitize),
                ..Settlement::new(Rail::X402, transaction, clock.now())
            });
        }
        let error_reason = result.error_reason.map_or_default(sanitize);
        let may_be_broadcast = status.is_server_error()
            || !transaction.is_empty()
            || matches!(&*error_reason, "settlement_pending" | "unexpected_settle_error");
        build_failure(&format!("returned `{error_reason}`"), may_be_broadcast)
    }

    async fn request_verification(&self, body: &str) -> Result<(), PaymentError> {
        let response = self.facilitator.post("/verify", |_| {}, body, VERIFY_TIMEOUT).await;
        let response = response.map_err(|error| PaymentError::Unverified(error.to_string()))?;
        let status = response.status();
        match serde_json::from_slice(response.body()) {
            Ok(VerifyResponse { is_valid: true, .. }) if status.is_success() => Ok(()),
            Ok(VerifyResponse { invalid_reason: Some(reason), .. }) => {
                Err(PaymentError::Declined(self.facilitator.sanitize_text(&reason)))
            }
            Ok(VerifyResponse { is_valid: false, .. }) => {
                Err(PaymentError::Declined("the payment is not valid".to_owned()))
            }
            _ => Err(PaymentError::Unverified(format!("returned HTTP {status} with no verdict"))),
        }
    }

    fn build_requirements(&self, total: Cents) -> PaymentRequirements {
        let (asset, name) = match self.network {
            Network::Base => ("0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913", "USD Coin"),
            Network::BaseSepolia => ("0x036CbD53842c5426634e7929541eC2318f3dCF7e", "USDC"),
        };
        PaymentRequirements {
            scheme: "exact".to_owned(),
            network: json::unquote(json::to_raw(&self.network).get()).into_owned(),
            amount: (i128::from(total.get()) * UNITS_PER_CENT).to_string(),
            asset: asset.to_owned(),
            pay_to: self.pay_to.clone(),
            max_timeout_seconds: 300,
            extra: SigningDomain { name, version: "2" },
        }
    }
}

impl PaymentRequirements {
    /// Returns the compared fields in lowercase, since the case of an address is only a checksum.
    fn to_normalized(&self) -> [String; 5] {
        [&self.scheme, &self.network, &self.amount, &self.asset, &self.pay_to]
            .map(|field| field.to_ascii_lowercase())
    }
}

impl Authorization {
    fn compute_fingerprint(&self) -> String {
        let fields = [&self.from, &self.nonce]
            .map(|hex| hex.to_lowercase().trim_start_matches("0x").to_owned());
        Sha256Digest::hash_bytes(fields.join("/")).to_string()
    }
}

fn build_failure(reason: &str, may_have_settled: bool) -> Delivery {
    let reason = format!("the x402 facilitator {reason}");
    if may_have_settled { Delivery::Unknown(reason) } else { Delivery::Refused(reason) }
}
