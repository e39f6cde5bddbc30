use proptest::collection::vec;
use proptest::prelude::*;

use super::decoder::{Decoder, Grammar};
use super::scorer::GaussianScorer;
use super::training::{TrainingConfig, compute_variances, initialise_models, train_models};
use super::viterbi::Viterbi;
use super::*;
use crate::runtime::workers::Workers;

/// One-state models with unit variance, in one dimension.
fn build_single_state_models(means: &[f64]) -> HmmSet {
    let single_state = vec![0.0, 1.0, 0.0, 0.0, 0.9, 0.1, 0.0, 0.0, 0.0];
    HmmSet {
        dimension_count: 1,
        transitions: vec![single_state; means.len()],
        mixture_sizes: vec![1; means.len()],
        weights: vec![1.0; means.len()],
        means: means.to_vec(),
        covariance_type: CovarianceType::Diagonal,
        covariances: vec![1.0; means.len()],
    }
}

fn build_config(dimension_count: usize, max_iterations: usize) -> TrainingConfig {
    TrainingConfig {
        variance_floor: vec![0.01; dimension_count],
        variance_offset: vec![0.0; dimension_count],
        shrinkage: 0.0,
        arc_prior: 0.0,
        max_iterations,
        tolerance: 0.0,
    }
}

#[test]
fn decoder_handles_long_stream_in_bounded_memory() {
    let hmm_set = build_single_state_models(&[0.0, 10.0]);
    let grammar = Grammar {
        nodes: vec![0, 1],
        starts: vec![0.0; 2],
        links: vec![-5.0; 4],
        truncation_score: f32::NEG_INFINITY,
    };
    let (mut decoder, scorer) = (
        Decoder::new(&hmm_set, &grammar),
        GaussianScorer::new(&hmm_set).unwrap(),
    );
    let block = [vec![0.0; 9000], vec![10.0; 1000]].concat();
    for _ in 0..50 {
        decoder.push(&scorer, &block, &Workers::inline()).unwrap();
        assert!(decoder.model_exit_count() < 20_000);
    }
    let segments = decoder.trace_back_segments();
    assert_eq!(segments.len(), 100);
    assert_eq!(segments[99].frames, 499_000..500_000);
    assert!((segments[99].score - segments[1].score).abs() < 0.01);
}

proptest! {
    #![proptest_config(crate::runtime::testing::seeded_config())]

    /// Compares arbitrary transitions, including backward arcs, with an enumeration of all paths.
    #[test]
    fn viterbi_and_baum_welch_match_exhaustive_search(arcs in vec(0.05..1.0, 25), frames in vec(-2.0..2.0_f32, 1..6)) {
        let means = [-1.0, 0.0, 1.5];
        let mut hmm_set = HmmSet { transitions: vec![arcs.clone()], ..build_single_state_models(&means) };
        let state = |path: usize, frame: usize| path / 3_usize.pow(frame as u32) % 3;
        let score = |path: usize| {
            let (mut total, mut from) = (0.0, 0);
            for (i, &frame) in frames.iter().enumerate() {
                let to = state(path, i);
                total += f64::ln(arcs[5 * from + to + 1]) - 0.5 * ((f64::from(frame) - means[to]).powi(2) + std::f64::consts::TAU.ln());
                from = to + 1;
            }
            total + f64::ln(arcs[5 * from + 4])
        };
        let scores: Vec<f64> = (0..3_usize.pow(frames.len() as u32)).map(score).collect();
        let (best, states) = Viterbi::new(&hmm_set).unwrap().align(&frames, 0, &Workers::inline()).unwrap();
        let path = states.iter().rev().fold(0, |path, state| 3 * path + state);
        prop_assert!((best - scores.iter().copied().fold(f64::MIN, f64::max)).abs() < 1e-4);
        prop_assert!((best - scores[path]).abs() < 1e-4);

        let history = train_models(&mut hmm_set, &[vec![&frames[..]]], &build_config(1, 1), &Workers::inline()).unwrap();
        let total: f64 = scores.iter().map(|score| score.exp()).sum();
        prop_assert!((history.log_likelihoods[0] - total.ln()).abs() < 1e-4);
        let entry_probability: f64 = scores.iter().step_by(3).map(|score| score.exp() / total).sum();
        prop_assert!((hmm_set.transitions[0][1] - entry_probability).abs() < 1e-4);
    }

    #[test]
    fn training_is_monotonic_and_independent_of_thread_count(values in vec(-3.0..3.0_f32, 3000), covariance_type in 0..3_usize) {
        let covariance_type = [CovarianceType::Diagonal, CovarianceType::Full, CovarianceType::Shared][covariance_type];
        let examples = [values.chunks(100).collect::<Vec<_>>()];
        let feature_variances = compute_variances(&examples, 2, &Workers::inline()).unwrap();
        let mut hmm_sets = [(); 2].map(|()| initialise_models(&examples, &[(3, 2)], covariance_type, &feature_variances).unwrap());
        let history = train_models(&mut hmm_sets[0], &examples, &build_config(2, 4), &Workers::inline()).unwrap();
        train_models(&mut hmm_sets[1], &examples, &build_config(2, 4), &Workers::pooled(3)).unwrap();
        prop_assert_eq!(&hmm_sets[0], &hmm_sets[1]);
        prop_assert!(!history.converged);
        prop_assert!(history.log_likelihoods.is_sorted_by(|a, b| *b > a - 1e-3));
    }
}
