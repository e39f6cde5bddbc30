//! Bindings for HTK features and the recognisers' features.

use std::collections::HashMap;

use numpy::{
    PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;

use super::support::{as_slices, run_job};
use crate::dsp::band::Band;
use crate::dsp::cepstra;
use crate::dsp::cepstra::CepstrumConfig;
use crate::dsp::filterbank::{FilterbankConfig, Warp};
use crate::features::extractor::Constants;
use crate::features::{call, extractor, peaks};

type Matrix<'py> = Bound<'py, PyArray2<f32>>;

/// Reads the filterbank attributes of Python's front end.
fn extract_filterbank_config(front_end: &Bound<'_, PyAny>) -> PyResult<FilterbankConfig> {
    let band_hz: Option<(f64, f64)> = front_end.getattr("band")?.extract()?;
    Ok(FilterbankConfig {
        sample_rate: front_end.getattr("rate")?.extract()?,
        fft_size: front_end.getattr("size")?.extract()?,
        band_hz: band_hz.map(|(low, high)| Band::new(low, high)),
        warp: match front_end.getattr("warp")?.extract::<String>()?.as_str() {
            "mel" => Warp::Mel,
            "linear" => Warp::Linear,
            _ => Warp::Band,
        },
    })
}

#[pyfunction]
pub fn find_max_channel_count(
    front_end: Bound<'_, PyAny>,
    max_channel_count: usize,
) -> PyResult<usize> {
    Ok(extract_filterbank_config(&front_end)?.find_max_channel_count(max_channel_count))
}

fn extract_cepstrum_config(front_end: &Bound<'_, PyAny>) -> PyResult<CepstrumConfig> {
    Ok(CepstrumConfig {
        filterbank: extract_filterbank_config(front_end)?,
        frame_length: front_end.getattr("window")?.extract()?,
        hop: front_end.getattr("hop")?.extract()?,
        channel_count: front_end.getattr("channels")?.extract()?,
        cepstrum_count: front_end.getattr("cepstra")?.extract()?,
        lifter: front_end.getattr("lifter")?.extract()?,
        preemphasis: front_end.getattr("preemphasis")?.extract()?,
        removes_dc_offset: front_end.getattr("remove_offset")?.extract()?,
        uses_power: front_end.getattr("power")?.extract()?,
        has_c0: front_end.getattr("c0")?.extract()?,
        has_energy: front_end.getattr("energy")?.extract()?,
        delta_order: front_end.getattr("deltas")?.extract()?,
        subtracts_mean: front_end.getattr("subtract_mean")?.extract()?,
    })
}

fn to_matrix(py: Python<'_>, rows: Vec<f32>, column_count: usize) -> PyResult<Matrix<'_>> {
    let shape = [rows.len() / column_count, column_count];
    PyArray1::from_vec(py, rows).reshape(shape)
}

fn is_small_input(config: &CepstrumConfig, sample_count: usize) -> bool {
    sample_count / config.hop * config.filterbank.fft_size <= 1 << 22
}

#[pyfunction]
pub fn compute_features<'py>(
    py: Python<'py>,
    samples: PyReadonlyArray1<f32>,
    front_end: Bound<'_, PyAny>,
    thread_count: usize,
) -> PyResult<Matrix<'py>> {
    let (config, samples) = (extract_cepstrum_config(&front_end)?, samples.as_slice()?);
    let rows = run_job(
        py,
        thread_count,
        is_small_input(&config, samples.len()),
        |workers| cepstra::compute_features(samples, &config, workers),
    )?;
    to_matrix(py, rows, config.column_count())
}

#[pyfunction]
pub fn compute_template<'py>(
    rows: PyReadonlyArray2<'py, f32>,
    static_count: usize,
    part_count: usize,
    mean_fraction: f64,
) -> PyResult<Bound<'py, PyArray1<f32>>> {
    let template = call::compute_template(
        rows.as_slice()?,
        rows.shape()[1],
        static_count,
        part_count,
        mean_fraction,
    );
    Ok(PyArray1::from_vec(rows.py(), template))
}

#[pyclass(frozen)]
pub struct FeatureExtractor(extractor::FeatureExtractor);

#[pymethods]
impl FeatureExtractor {
    #[new]
    fn new(front_end: Bound<'_, PyAny>, constants: HashMap<String, f64>) -> PyResult<Self> {
        Ok(Self(extractor::FeatureExtractor::new(
            extract_cepstrum_config(&front_end)?,
            Constants::from_stored(&constants)?,
        )))
    }

    /// For each clip, its features, then those of a reverberant copy if `with_echo`.
    fn extract_call_features<'py>(
        &self,
        py: Python<'py>,
        clips: Vec<PyReadonlyArray1<f32>>,
        min_frame_count: usize,
        with_echo: bool,
        thread_count: usize,
    ) -> PyResult<Vec<Vec<Matrix<'py>>>> {
        let clips = as_slices(&clips)?;
        let is_small_job =
            is_small_input(&self.0.config, clips.iter().map(|clip| clip.len()).sum());
        let calls: Vec<_> = run_job(py, thread_count, is_small_job, |workers| {
            let extract_call = |samples| {
                self.0
                    .extract_call_features(samples, min_frame_count, with_echo, workers)
            };
            clips.into_iter().map(extract_call).collect()
        })?;
        let convert_rows = |rows| to_matrix(py, rows, self.0.config.column_count());
        let convert_copies = |copies: Vec<_>| copies.into_iter().map(convert_rows).collect();
        calls.into_iter().map(convert_copies).collect()
    }

    fn extract_peak_features<'py>(
        &self,
        py: Python<'py>,
        samples: PyReadonlyArray1<f32>,
        call_span: (usize, usize),
        min_frame_count: usize,
        thread_count: usize,
    ) -> PyResult<Matrix<'py>> {
        let samples = samples.as_slice()?;
        let is_small_job = is_small_input(&self.0.config, samples.len());
        let rows = run_job(py, thread_count, is_small_job, |workers| {
            self.0.extract_peak_features(
                samples,
                call_span.0..call_span.1,
                min_frame_count,
                workers,
            )
        })?;
        to_matrix(py, rows, peaks::PEAK_COLUMN_COUNT)
    }

    /// The features, then those of a noisier copy if `with_noise`; and the background's feature
    /// row.
    fn extract_segment_features<'py>(
        &self,
        py: Python<'py>,
        samples: PyReadonlyArray1<f32>,
        with_noise: bool,
        thread_count: usize,
    ) -> PyResult<(Vec<Matrix<'py>>, Vec<f32>)> {
        let samples = samples.as_slice()?;
        let is_small_job = is_small_input(&self.0.config, samples.len());
        let (copies, background_row) = run_job(py, thread_count, is_small_job, |workers| {
            self.0
                .extract_segment_features(samples, with_noise, workers)
        })?;
        let copies = copies
            .into_iter()
            .map(|rows| to_matrix(py, rows, background_row.len()));
        Ok((copies.collect::<PyResult<_>>()?, background_row))
    }
}
