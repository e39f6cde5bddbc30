//! Seeded inputs for the unit tests.

use proptest::test_runner::{Config, RngSeed};

pub fn seeded_config() -> Config {
    Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// A cosine whose `frequency` is in cycles per sample.
pub fn generate_tone(frequency: f64, len: usize) -> Vec<f32> {
    (0..len)
        .map(|i| (std::f64::consts::TAU * frequency * i as f64).cos() as f32)
        .collect()
}
