//! A principal's limits on its calls.

mod model;
mod stage;

pub(crate) use stage::RateLimitStage;
