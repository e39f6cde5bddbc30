//! Bindings for HMM training, scoring and decoding.

use numpy::{
    PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2, PyReadonlyArrayDyn, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::support::{OptionError, run_job};
use crate::hmm::decoder::Grammar;
use crate::hmm::scorer::is_in_range;
use crate::hmm::training::TrainingConfig;
use crate::hmm::viterbi::Viterbi;
use crate::hmm::{CovarianceType, HmmSet, decoder, training};

type Frames<'py> = PyReadonlyArray2<'py, f32>;

/// A scoring job is small if it has fewer products of a feature value and a Gaussian than this.
const SMALL_SCORING_PRODUCTS: usize = 1 << 26;
/// A training job is small if it reads fewer feature values than this.
const SMALL_TRAINING_VALUES: usize = 1 << 22;

fn parse_covariance_type(name: &str) -> CovarianceType {
    match name {
        "full" => CovarianceType::Full,
        "shared" => CovarianceType::Shared,
        _ => CovarianceType::Diagonal,
    }
}

fn extract_values<T: numpy::Element + Copy>(array: &Bound<'_, PyAny>) -> PyResult<Vec<T>> {
    Ok(array.extract::<PyReadonlyArrayDyn<T>>()?.to_vec()?)
}

/// Reads a `vocalrs.hmm.HmmSet`, whose shapes Python has already validated.
fn extract_hmm_set(hmm_set: &Bound<'_, PyAny>) -> PyResult<HmmSet> {
    let transitions = hmm_set.getattr("transitions")?.try_iter()?;
    Ok(HmmSet {
        dimension_count: hmm_set.getattr("dims")?.extract()?,
        transitions: transitions
            .map(|matrix| extract_values(&matrix?))
            .collect::<PyResult<_>>()?,
        mixture_sizes: hmm_set.getattr("sizes")?.extract()?,
        weights: extract_values(&hmm_set.getattr("weights")?)?,
        means: extract_values(&hmm_set.getattr("means")?)?,
        covariance_type: parse_covariance_type(
            &hmm_set.getattr("covariance")?.extract::<String>()?,
        ),
        covariances: extract_values(&hmm_set.getattr("covariances")?)?,
    })
}

/// Converts to the fields of a `vocalrs.hmm.HmmSet`, as flat arrays.
fn convert_hmm_set(py: Python<'_>, hmm_set: HmmSet) -> PyResult<Bound<'_, PyDict>> {
    let fields = PyDict::new(py);
    let transitions = hmm_set
        .transitions
        .into_iter()
        .map(|matrix| PyArray1::from_vec(py, matrix));
    fields.set_item("transitions", transitions.collect::<Vec<_>>())?;
    fields.set_item("sizes", hmm_set.mixture_sizes)?;
    for (name, values) in [
        ("weights", hmm_set.weights),
        ("means", hmm_set.means),
        ("covariances", hmm_set.covariances),
    ] {
        fields.set_item(name, PyArray1::from_vec(py, values))?;
    }
    Ok(fields)
}

fn validate_frames<'a>(frames: &'a Frames, dimension_count: usize) -> PyResult<&'a [f32]> {
    match frames.shape() {
        &[frame_count, column_count]
            if frame_count > 0 && column_count == dimension_count && frames.is_c_contiguous() =>
        {
            let values = frames.as_slice()?;
            match is_in_range(values) {
                true => Ok(values),
                false => Err(OptionError::new_err(
                    "the features contain a NaN, an infinity or a value over 1e9",
                )),
            }
        }
        shape => Err(OptionError::new_err(format!(
            "the models take rows of {dimension_count} features, not an array of shape {shape:?}"
        ))),
    }
}

fn validate_sequences<'a>(
    sequences: &'a [Frames],
    dimension_count: usize,
) -> PyResult<Vec<&'a [f32]>> {
    sequences
        .iter()
        .map(|frames| validate_frames(frames, dimension_count))
        .collect()
}

fn validate_examples<'a>(
    models: &'a [Vec<Frames>],
    dimension_count: usize,
) -> PyResult<Vec<Vec<&'a [f32]>>> {
    models
        .iter()
        .map(|sequences| validate_sequences(sequences, dimension_count))
        .collect()
}

/// With several threads, the pool pays off for smaller jobs.
fn is_small_training_job(
    examples: &training::Examples,
    iteration_count: usize,
    thread_count: usize,
) -> bool {
    let value_count: usize = examples.iter().flatten().map(|frames| frames.len()).sum();
    value_count.saturating_mul(iteration_count)
        < SMALL_TRAINING_VALUES / if thread_count > 1 { 8 } else { 1 }
}

/// Returns the initial models, and the variance of each dimension.
#[pyfunction]
pub fn initialise_models<'py>(
    py: Python<'py>,
    sequences: Vec<Vec<Frames>>,
    dimension_count: usize,
    shapes: Vec<(usize, usize)>,
    covariance: &str,
    thread_count: usize,
) -> PyResult<(Bound<'py, PyDict>, Vec<f64>)> {
    let examples = validate_examples(&sequences, dimension_count)?;
    let (hmm_set, variances) = run_job(
        py,
        thread_count,
        is_small_training_job(&examples, 1, thread_count),
        |workers| {
            let variances = training::compute_variances(&examples, dimension_count, workers)?;
            Ok((
                training::initialise_models(
                    &examples,
                    &shapes,
                    parse_covariance_type(covariance),
                    &variances,
                )?,
                variances,
            ))
        },
    )?;
    Ok((convert_hmm_set(py, hmm_set)?, variances))
}

/// Returns the trained models, the log likelihood before each iteration, and whether training
/// converged.
#[pyfunction]
pub fn train_models<'py>(
    py: Python<'py>,
    hmm_set: Bound<'py, PyAny>,
    sequences: Vec<Vec<Frames>>,
    config: Bound<'py, PyAny>,
    thread_count: usize,
) -> PyResult<(Bound<'py, PyDict>, Vec<f64>, bool)> {
    let mut hmm_set = extract_hmm_set(&hmm_set)?;
    let examples = validate_examples(&sequences, hmm_set.dimension_count)?;
    let extract_vector = |name: &str| {
        let mut values: Vec<f64> = config.getattr(name)?.extract()?;
        values.resize(hmm_set.dimension_count, 0.0);
        PyResult::Ok(values)
    };
    let config = TrainingConfig {
        variance_floor: extract_vector("floor")?,
        variance_offset: extract_vector("ridge")?,
        shrinkage: config.getattr("shrinkage")?.extract()?,
        arc_prior: config.getattr("arc_prior")?.extract()?,
        max_iterations: config.getattr("most_passes")?.extract()?,
        tolerance: config.getattr("tolerance")?.extract()?,
    };
    let history = run_job(
        py,
        thread_count,
        is_small_training_job(&examples, config.max_iterations, thread_count),
        |workers| training::train_models(&mut hmm_set, &examples, &config, workers),
    )?;
    Ok((
        convert_hmm_set(py, hmm_set)?,
        history.log_likelihoods,
        history.converged,
    ))
}

/// A set of models, laid out for scoring.
#[pyclass(frozen)]
pub struct HmmScorer {
    hmm_set: HmmSet,
    viterbi: Viterbi,
}

impl HmmScorer {
    fn is_small_input(&self, value_count: usize) -> bool {
        value_count * (self.hmm_set.weights.len() + self.hmm_set.dimension_count)
            < SMALL_SCORING_PRODUCTS
    }
}

#[pymethods]
impl HmmScorer {
    #[new]
    fn new(hmm_set: Bound<'_, PyAny>) -> PyResult<Self> {
        let hmm_set = extract_hmm_set(&hmm_set)?;
        Ok(Self {
            viterbi: Viterbi::new(&hmm_set)?,
            hmm_set,
        })
    }

    fn score_sequences<'py>(
        &self,
        py: Python<'py>,
        sequences: Vec<Frames>,
        thread_count: usize,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let sequences = validate_sequences(&sequences, self.hmm_set.dimension_count)?;
        let is_small_job =
            self.is_small_input(sequences.iter().map(|sequence| sequence.len()).sum());
        let scores = run_job(py, thread_count, is_small_job, |workers| {
            let scores = workers.map(&sequences, |frames| {
                self.viterbi.score_models(frames, workers)
            })?;
            scores.into_iter().collect::<crate::error::Result<Vec<_>>>()
        })?;
        PyArray1::from_vec(py, scores.concat())
            .reshape([sequences.len(), self.hmm_set.transitions.len()])
    }

    fn align<'py>(
        &self,
        py: Python<'py>,
        frames: Frames,
        model_index: usize,
    ) -> PyResult<(f64, Bound<'py, PyArray1<usize>>)> {
        let frames = validate_frames(&frames, self.hmm_set.dimension_count)?;
        let (score, states) = run_job(py, 1, self.is_small_input(frames.len()), |workers| {
            self.viterbi.align(frames, model_index, workers)
        })?;
        Ok((score, PyArray1::from_vec(py, states)))
    }

    fn score_frames<'py>(
        &self,
        py: Python<'py>,
        frames: Frames,
        thread_count: usize,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let (frames, state_count) = (
            validate_frames(&frames, self.hmm_set.dimension_count)?,
            self.hmm_set.mixture_sizes.len(),
        );
        let columns: Vec<usize> = (0..state_count).collect();
        let scorer = &self.viterbi.scorer;
        let scores = run_job(
            py,
            thread_count,
            self.is_small_input(frames.len()),
            |workers| {
                workers.map(
                    frames.chunks(4096 * self.hmm_set.dimension_count),
                    |chunk| scorer.score_frames(chunk, &columns, state_count),
                )
            },
        )?;
        PyArray1::from_vec(py, scores.concat())
            .reshape([frames.len() / self.hmm_set.dimension_count, state_count])
    }

    fn create_decoder(
        &self,
        nodes: Vec<usize>,
        starts: Vec<f32>,
        links: Vec<f32>,
        truncation_score: f32,
    ) -> Decoder {
        let grammar = Grammar {
            nodes,
            starts,
            links,
            truncation_score,
        };
        Decoder(decoder::Decoder::new(&self.hmm_set, &grammar))
    }
}

#[pyclass]
pub struct Decoder(decoder::Decoder);

#[pymethods]
impl Decoder {
    fn push(
        &mut self,
        py: Python<'_>,
        scorer: &HmmScorer,
        frames: Frames,
        thread_count: usize,
    ) -> PyResult<()> {
        let frames = validate_frames(&frames, scorer.hmm_set.dimension_count)?;
        run_job(
            py,
            thread_count,
            scorer.is_small_input(frames.len()),
            |workers| self.0.push(&scorer.viterbi.scorer, frames, workers),
        )
    }

    /// Each segment's node, start frame, exclusive end frame and score.
    fn get_segments(&mut self) -> Vec<(usize, usize, usize, f64)> {
        let segments = self.0.trace_back_segments().into_iter();
        segments
            .map(|segment| {
                (
                    segment.node,
                    segment.frames.start,
                    segment.frames.end,
                    segment.score,
                )
            })
            .collect()
    }
}
