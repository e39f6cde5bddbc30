//! Baum-Welch for left-to-right models, which for one state is EM for a mixture.

use super::network::Network;
use super::scorer::GaussianScorer;
use super::statistics::{Moments, Statistics, StatisticsAccumulator};
use super::whitening::compute_whitening_matrix;
use super::{CovarianceType, HmmSet};
use crate::error::{Error, Result};
use crate::runtime::workers::Workers;

/// Sequences are split into tasks of about this many frames, independently of the thread count.
const TASK_FRAMES: usize = 1024;
/// A Gaussian with a smaller total occupancy keeps its mean and covariance.
const MIN_OCCUPANCY_FRAMES: f64 = 1e-6;
/// The variance assigned to a constant feature.
const MIN_VARIANCE: f64 = 1e-6;

/// For each model, its sequences of frames. No sequence is empty.
pub type Examples<'a> = [Vec<&'a [f32]>];

pub struct TrainingConfig {
    /// For each dimension, `variance = max(variance, variance_floor) + variance_offset`.
    pub variance_floor: Vec<f64>,
    pub variance_offset: Vec<f64>,
    /// Off-diagonal covariances are multiplied by `1 - shrinkage`.
    pub shrinkage: f64,
    /// Added to the count of every existing arc, so that no probability becomes zero.
    pub arc_prior: f64,
    pub max_iterations: usize,
    /// Training has converged when an iteration changes the log likelihood per frame by less than
    /// this.
    pub tolerance: f64,
}

pub struct TrainingHistory {
    /// The total log likelihood before each iteration.
    pub log_likelihoods: Vec<f64>,
    pub converged: bool,
}

/// Each dimension's variance over all the frames.
pub fn compute_variances(
    examples: &Examples,
    dimension_count: usize,
    workers: &Workers,
) -> Result<Vec<f64>> {
    let total = compute_moments(examples, dimension_count, CovarianceType::Diagonal, workers)?;
    Ok(total
        .covariance(0)
        .into_iter()
        .map(|x| x.max(MIN_VARIANCE))
        .collect())
}

fn compute_moments(
    examples: &Examples,
    dimension_count: usize,
    covariance_type: CovarianceType,
    workers: &Workers,
) -> Result<Moments> {
    let compute_task_moments = |(_, sequences): (usize, &[&[f32]])| {
        let mut moments = Moments::new(1, dimension_count, covariance_type);
        vectorized!(_simd => for sequence in sequences {
            for frame in sequence.chunks_exact(dimension_count) {
                moments.add(0, 1.0, frame);
            }
        });
        moments
    };
    let mut total = Moments::new(1, dimension_count, covariance_type);
    workers
        .map(
            split_into_tasks(examples, dimension_count),
            compute_task_moments,
        )?
        .iter()
        .for_each(|part| total.merge(part));
    Ok(total)
}

fn split_into_tasks<'a>(
    examples: &'a Examples<'a>,
    dimension_count: usize,
) -> Vec<(usize, &'a [&'a [f32]])> {
    let mut tasks = Vec::new();
    for (model, sequences) in examples.iter().enumerate() {
        let mut frame_count = 0;
        let is_last = |sequence: &&[f32]| {
            frame_count += sequence.len() / dimension_count;
            let is_full = frame_count >= TASK_FRAMES;
            frame_count *= usize::from(!is_full);
            is_full
        };
        tasks.extend(sequences.split_inclusive(is_last).map(|task| (model, task)));
    }
    tasks
}

/// Builds initial models, by dividing each sequence evenly among the states.
///
/// `shapes` has each model's state count and Gaussians per state. A mixture's means start at evenly
/// spaced frames, so no random numbers are needed. Every Gaussian starts with `variances`.
pub fn initialise_models(
    examples: &Examples,
    shapes: &[(usize, usize)],
    covariance_type: CovarianceType,
    variances: &[f64],
) -> Result<HmmSet> {
    let dimension_count = variances.len();
    let mut hmm_set = HmmSet {
        dimension_count,
        transitions: Vec::new(),
        mixture_sizes: Vec::new(),
        weights: Vec::new(),
        means: Vec::new(),
        covariance_type,
        covariances: Vec::new(),
    };
    for (sequences, &(state_count, mixture_size)) in examples.iter().zip(shapes) {
        let matrix_size = state_count + 2;
        let mut transitions = vec![0.0; matrix_size * matrix_size];
        transitions[1] = 1.0;
        for state in 0..state_count {
            let get_state_range = |sequence: &&'_ [f32]| {
                let frame_count = sequence.len() / dimension_count;
                state * frame_count / state_count * dimension_count
                    ..(state + 1) * frame_count / state_count * dimension_count
            };
            let frames: Vec<&[f32]> = sequences
                .iter()
                .flat_map(|sequence| {
                    sequence[get_state_range(sequence)].chunks_exact(dimension_count)
                })
                .collect();
            if frames.is_empty() {
                return Err(Error::NoPath);
            }
            let advance_probability = (sequences.len() as f64 / frames.len() as f64).min(0.9);
            transitions[(state + 1) * (matrix_size + 1)..][..2]
                .copy_from_slice(&[1.0 - advance_probability, advance_probability]);

            let mixture_size = mixture_size.min(frames.len());
            hmm_set.mixture_sizes.push(mixture_size);
            for gaussian in 0..mixture_size {
                let frame_index = (2 * gaussian + 1) * frames.len() / (2 * mixture_size);
                let mut moments = Moments::new(1, dimension_count, CovarianceType::Shared);
                for frame in if mixture_size == 1 {
                    &frames[..]
                } else {
                    &frames[frame_index..=frame_index]
                } {
                    moments.add(0, 1.0, frame);
                }
                hmm_set.means.extend(moments.mean(0));
                hmm_set.weights.push(1.0 / mixture_size as f64);
            }
        }
        hmm_set.transitions.push(transitions);
    }
    let initial_element = |element_index: usize| {
        if element_index / dimension_count == element_index % dimension_count {
            variances[element_index % dimension_count]
        } else {
            0.0
        }
    };
    let matrix: Vec<f64> = (0..dimension_count * dimension_count)
        .map(initial_element)
        .collect();
    hmm_set.covariances = match covariance_type {
        CovarianceType::Diagonal => variances.repeat(hmm_set.weights.len()),
        CovarianceType::Full => matrix.repeat(hmm_set.weights.len()),
        CovarianceType::Shared => matrix,
    };
    Ok(hmm_set)
}

/// Re-estimates `hmm_set` in place, until it converges or reaches `config.max_iterations`.
pub fn train_models(
    hmm_set: &mut HmmSet,
    examples: &Examples,
    config: &TrainingConfig,
    workers: &Workers,
) -> Result<TrainingHistory> {
    let (dimension_count, tasks) = (
        hmm_set.dimension_count,
        split_into_tasks(examples, hmm_set.dimension_count),
    );
    let frame_count = examples
        .iter()
        .flatten()
        .map(|sequence| sequence.len() / dimension_count)
        .sum::<usize>();
    let pooled_moments = match hmm_set.covariance_type {
        CovarianceType::Shared => Some(compute_moments(
            examples,
            dimension_count,
            CovarianceType::Full,
            workers,
        )?),
        _ => None,
    };
    let mut history = TrainingHistory {
        log_likelihoods: Vec::new(),
        converged: false,
    };
    while !history.converged && history.log_likelihoods.len() < config.max_iterations {
        let statistics = run_expectation_step(hmm_set, &tasks, workers)?;
        if statistics
            .iter()
            .any(|model_statistics| model_statistics.skipped_count > 0)
        {
            return Err(Error::NoPath);
        }
        run_maximisation_step(hmm_set, &statistics, pooled_moments.as_ref(), config);
        let score: f64 = statistics
            .iter()
            .map(|model_statistics| model_statistics.log_likelihood)
            .sum();
        let has_converged =
            |last: &f64| (score - last).abs() < config.tolerance * frame_count as f64;
        history.converged = history.log_likelihoods.last().is_some_and(has_converged);
        history.log_likelihoods.push(score);
    }
    Ok(history)
}

fn run_expectation_step(
    hmm_set: &HmmSet,
    tasks: &[(usize, &[&[f32]])],
    workers: &Workers,
) -> Result<Vec<Statistics>> {
    let shared_whitening = (hmm_set.covariance_type == CovarianceType::Shared)
        .then(|| compute_whitening_matrix(&hmm_set.covariances, hmm_set.dimension_count))
        .transpose()?;
    let accumulators = workers.map(
        hmm_set.state_ranges().into_iter().enumerate(),
        |(model, states)| {
            Ok(StatisticsAccumulator {
                dimension_count: hmm_set.dimension_count,
                covariance_type: hmm_set.covariance_type,
                mixture_sizes: hmm_set.mixture_sizes[states.clone()].to_vec(),
                scorer: GaussianScorer::for_states(hmm_set, states, shared_whitening.as_deref())?,
                network: Network::new(hmm_set, &[model]),
            })
        },
    )?;
    let accumulators = accumulators.into_iter().collect::<Result<Vec<_>>>()?;
    let mut totals: Vec<Option<Statistics>> = accumulators.iter().map(|_| None).collect();
    // Batching bounds the memory used by the tasks' statistics.
    for batch in tasks.chunks(256) {
        let parts = workers.map(batch, |&(model, sequences)| {
            accumulators[model].accumulate(sequences)
        })?;
        for (&(model, _), part) in batch.iter().zip(parts) {
            totals[model] = Some(match totals[model].take() {
                Some(total) => total.merge(part),
                None => part,
            });
        }
    }
    totals
        .into_iter()
        .map(|total| total.ok_or(Error::NoPath))
        .collect()
}

fn run_maximisation_step(
    hmm_set: &mut HmmSet,
    statistics: &[Statistics],
    pooled_moments: Option<&Moments>,
    config: &TrainingConfig,
) {
    let (dimension_count, gaussians) = (hmm_set.dimension_count, hmm_set.gaussian_ranges());
    // The shared covariance is that of all frames, minus the covariance of the Gaussians' means.
    let mut shared =
        pooled_moments.map(|total| (total.covariance(0), total.mean(0), total.count(0)));
    for ((model, states), model_statistics) in hmm_set
        .state_ranges()
        .into_iter()
        .enumerate()
        .zip(statistics)
    {
        let matrix_size = states.len() + 2;
        for (row, counts) in hmm_set.transitions[model]
            .chunks_mut(matrix_size)
            .zip(model_statistics.transitions.chunks(matrix_size))
        {
            let counts = row.iter().zip(counts).map(|(&old_probability, count)| {
                if old_probability > 0.0 {
                    count + config.arc_prior
                } else {
                    0.0
                }
            });
            normalise_into(&counts.collect::<Vec<_>>(), row);
        }
        let first_gaussian = gaussians[states.start].start;
        for state in &gaussians[states] {
            let counts: Vec<f64> = state
                .clone()
                .map(|k| model_statistics.moments.count(k - first_gaussian))
                .collect();
            normalise_into(&counts, &mut hmm_set.weights[state.clone()]);
            for (k, count) in state
                .clone()
                .zip(counts)
                .filter(|(_, count)| *count > MIN_OCCUPANCY_FRAMES)
            {
                let mean = model_statistics.moments.mean(k - first_gaussian);
                if let Some((covariance, centre, frame_count)) = &mut shared {
                    let offset: Vec<f64> = mean.iter().zip(&*centre).map(|(a, b)| a - b).collect();
                    for (row, a) in covariance.chunks_mut(dimension_count).zip(&offset) {
                        let scale = count / *frame_count * a;
                        row.iter_mut()
                            .zip(&offset)
                            .for_each(|(element, b)| *element -= scale * b);
                    }
                } else {
                    let covariance_range = hmm_set.covariance_range(k);
                    hmm_set.covariances[covariance_range].copy_from_slice(&regularise_covariance(
                        model_statistics.moments.covariance(k - first_gaussian),
                        config,
                    ));
                }
                hmm_set.means[k * dimension_count..][..dimension_count].copy_from_slice(&mean);
            }
        }
    }
    if let Some((covariance, ..)) = shared {
        hmm_set.covariances = regularise_covariance(covariance, config);
    }
}

fn normalise_into(counts: &[f64], probabilities: &mut [f64]) {
    let total: f64 = counts.iter().sum();
    if total > 0.0 {
        probabilities
            .iter_mut()
            .zip(counts)
            .for_each(|(probability, count)| *probability = count / total);
    }
}

/// Applies the shrinkage, floor and offset of `config` to a row of variances or a full matrix.
fn regularise_covariance(mut covariance: Vec<f64>, config: &TrainingConfig) -> Vec<f64> {
    let dimension_count = config.variance_floor.len();
    let diagonal_stride = if covariance.len() == dimension_count {
        1
    } else {
        dimension_count + 1
    };
    let variances: Vec<f64> = covariance
        .iter()
        .step_by(diagonal_stride)
        .copied()
        .collect();
    covariance
        .iter_mut()
        .for_each(|element| *element *= 1.0 - config.shrinkage);
    for (d, variance) in variances.into_iter().enumerate() {
        covariance[d * diagonal_stride] =
            variance.max(config.variance_floor[d]) + config.variance_offset[d];
    }
    covariance
}
