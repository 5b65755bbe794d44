//! Configuration shared by the unit tests.

use proptest::test_runner::{Config as ProptestConfig, RngSeed};

/// Returns a configuration that generates the same cases on every run and writes no files.
pub(crate) fn seeded_config() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(0x5EED),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}
