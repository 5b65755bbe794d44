/// The reason that an engine rejected its input. Field names are spelled as in the input JSON.
#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    /// The input does not match the engine's schema.
    #[error("{0}")]
    Malformed(String),
    /// A required field is absent: its name, and the reason that it is required.
    #[error("`{0}` is missing; {1}")]
    Missing(&'static str, &'static str),
    /// A field has an invalid value: its name, and the requirement that it violates.
    #[error("`{0}` {1}")]
    Invalid(&'static str, String),
    /// A case that the engine does not measure.
    #[error("this is not supported: {0}")]
    Unsupported(&'static str),
    /// A figure would not fit in 28 digits.
    #[error("the figures are too large to measure exactly; check the amounts and rates")]
    TooLarge,
    /// An error in one period of a series: the 1-based period number, and the error.
    #[error("in period {0}, {1}")]
    InPeriod(u32, Box<Self>),
}

impl EngineError {
    /// Returns [`Self::Invalid`] for `field` if `condition` is false.
    pub(super) fn ensure_valid(
        condition: bool,
        field: &'static str,
        requirement: impl Into<String>,
    ) -> Result<(), Self> {
        if condition { Ok(()) } else { Err(Self::Invalid(field, requirement.into())) }
    }
}
