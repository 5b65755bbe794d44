//! W3C trace context and span sampling.

use crate::crypto::{self, Hex};

/// The caller's span, from a `traceparent`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TraceParent {
    pub(super) trace_id: Hex<16>,
    pub(super) span_id: Hex<8>,
    is_sampled: bool,
}

#[derive(Debug)]
pub(super) struct Sampler {
    is_parent_based: bool,
    ratio: f64,
}

impl TraceParent {
    /// Whether `text` is a version 00 `traceparent`, which cannot carry any other text.
    pub(crate) fn is_well_formed(text: &str) -> bool {
        text.len() == 55 && text.starts_with("00-") && Self::parse(text).is_some()
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('-').skip(1);
        let trace_id = parts.next()?.parse().ok()?;
        let span_id = parts.next()?.parse().ok()?;
        let Hex([flags]) = parts.next()?.parse().ok()?;
        if trace_id == Hex([0; 16]) || span_id == Hex([0; 8]) {
            return None;
        }
        Some(Self { trace_id, span_id, is_sampled: flags & 1 == 1 })
    }
}

impl Sampler {
    /// Takes the values of `OTEL_TRACES_SAMPLER` and `OTEL_TRACES_SAMPLER_ARG`.
    pub(super) fn new(name: Option<&str>, argument: Option<&str>) -> Self {
        let name = name.unwrap_or("parentbased_always_on");
        let ratio = match name.trim_start_matches("parentbased_") {
            "always_off" => 0.0,
            "traceidratio" => argument.and_then(|ratio| ratio.parse().ok()).unwrap_or(1.0),
            _ => 1.0,
        };
        Self { is_parent_based: name.starts_with("parentbased_"), ratio }
    }

    pub(super) fn should_sample(&self, parent: Option<TraceParent>) -> bool {
        match parent {
            Some(parent) if self.is_parent_based => parent.is_sampled,
            _ => crypto::sample_bernoulli(self.ratio).unwrap_or(false),
        }
    }
}
