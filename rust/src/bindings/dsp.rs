//! Bindings for the spectrogram.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::dsp::series::build_hann_window;
use crate::dsp::spectrogram::compute_padded_power_by_bin;

#[pyfunction]
pub fn compute_spectrogram<'py>(
    py: Python<'py>,
    samples: PyReadonlyArray1<f32>,
    frame_length: usize,
    fft_size: usize,
    centres: Vec<usize>,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    let samples = samples.as_slice()?;
    let power = py.detach(|| {
        compute_padded_power_by_bin(
            samples,
            fft_size,
            &centres,
            &build_hann_window(frame_length),
        )
    });
    PyArray1::from_vec(py, power).reshape([fft_size / 2, centres.len()])
}
