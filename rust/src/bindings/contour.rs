//! Bindings for contour extraction.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::support::run_job;
use crate::contour::robust::FollowMode;
use crate::contour::{Contour, ContourOptions, robust, thesis};
use crate::dsp::band::Band;
use crate::dsp::pyramid::Pyramid;

#[derive(FromPyObject)]
pub enum Samples<'py> {
    Float32(PyReadonlyArray1<'py, f32>),
    Float64(PyReadonlyArray1<'py, f64>),
}

/// The attributes of Python's estimation options that affect the contour.
#[derive(FromPyObject)]
pub struct PyContourOptions {
    method: String,
    follow: String,
    #[pyo3(attribute("step"))]
    step_s: Option<f64>,
    #[pyo3(attribute("band"))]
    band_hz: Option<(f64, f64)>,
    #[pyo3(attribute("f0_range"))]
    f0_range_hz: Option<(f64, f64)>,
    #[pyo3(attribute("windows"))]
    window_lengths: Option<Vec<usize>>,
}

impl PyContourOptions {
    pub fn follow_mode(&self) -> FollowMode {
        match self.follow.as_str() {
            "fundamental" => FollowMode::Fundamental,
            _ => FollowMode::Strongest,
        }
    }

    pub fn to_options(&self, band_hz: Option<(f64, f64)>) -> ContourOptions {
        ContourOptions {
            step_s: self.step_s,
            band_hz: band_hz.map(|(low, high)| Band::new(low, high)),
            f0_range_hz: self.f0_range_hz.map(|(low, high)| Band::new(low, high)),
            window_lengths: self.window_lengths.clone(),
        }
    }
}

type ContourArrays<'py> = [Bound<'py, PyArray1<f64>>; 6];
/// The six columns, the step in seconds, each sound's range of points, the band in Hz, and the
/// evidence.
pub type ContourParts<'py> = (
    ContourArrays<'py>,
    f64,
    Vec<(usize, usize)>,
    (f64, f64),
    f64,
);

/// The contour of the strongest component, and that of F0 if `options` follow the fundamental.
#[pyfunction]
pub fn compute_contours<'py>(
    py: Python<'py>,
    samples: Samples<'py>,
    sample_rate: f64,
    options: PyContourOptions,
    thread_count: usize,
) -> PyResult<(ContourParts<'py>, Option<ContourParts<'py>>)> {
    let (strongest, fundamental) = match samples {
        Samples::Float32(samples) => {
            run_contour_method(py, samples.as_slice()?, sample_rate, options, thread_count)
        }
        Samples::Float64(samples) => {
            run_contour_method(py, samples.as_slice()?, sample_rate, options, thread_count)
        }
    }?;
    let convert = |contour| convert_contour(py, contour);
    Ok((convert(strongest), fundamental.map(convert)))
}

pub fn convert_contour(py: Python<'_>, contour: Contour) -> ContourParts<'_> {
    let columns = [
        contour.frequency_hz,
        contour.bandwidth_hz,
        contour.power_db,
        contour.window_s,
        contour.confidence,
        contour.salience,
    ];
    (
        columns.map(|column| PyArray1::from_vec(py, column)),
        contour.step_s,
        contour
            .calls
            .iter()
            .map(|call| (call.start, call.end))
            .collect(),
        (contour.band_hz.low, contour.band_hz.high),
        contour.evidence,
    )
}

fn run_contour_method<T: Copy + Into<f64> + Sync>(
    py: Python<'_>,
    samples: &[T],
    sample_rate: f64,
    py_options: PyContourOptions,
    thread_count: usize,
) -> PyResult<(Contour, Option<Contour>)> {
    let is_thesis = py_options.method == "thesis";
    let (follow, options) = (
        py_options.follow_mode(),
        py_options.to_options(py_options.band_hz),
    );
    let max_small_job_samples = match (is_thesis, thread_count) {
        (true, _) => 1 << 12,
        (false, 1) => 1 << 20,
        (false, _) => 1 << 16,
    };
    run_job(
        py,
        thread_count,
        samples.len() <= max_small_job_samples,
        |workers| {
            let pyramid = Pyramid::new(samples, sample_rate, workers)?;
            match is_thesis {
                true => Ok((thesis::compute_contour(&pyramid, &options, workers)?, None)),
                false => robust::compute_contours(&pyramid, &options, follow, workers),
            }
        },
    )
}
