//! Bindings for playback and resampling.

use std::sync::Mutex;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::detect::PySearchConfig;
use super::support::lock_state;
use crate::playback::limiter::Limiter;
use crate::playback::shifter;
use crate::playback::shifter::ShiftMethod;

/// The attributes of Python's frequency-shift configuration.
#[derive(FromPyObject)]
struct PyShiftConfig {
    method: String,
    factor: f64,
    #[pyo3(attribute("carrier"))]
    carrier_hz: Option<f64>,
    is_filtered: bool,
    #[pyo3(attribute("output_rate"))]
    output_sample_rate: f64,
    #[pyo3(attribute("search"))]
    search_config: PySearchConfig,
}

#[pyclass(frozen, module = "vocalrs._core")]
pub struct FrequencyShifter(Mutex<(shifter::FrequencyShifter, Option<Limiter>)>);

#[pymethods]
impl FrequencyShifter {
    #[new]
    fn new(config: PyShiftConfig, gain: Option<f32>) -> Self {
        let PyShiftConfig {
            factor,
            carrier_hz,
            is_filtered,
            output_sample_rate,
            search_config,
            ..
        } = config;
        let method = match config.method.as_str() {
            "division" => ShiftMethod::Division { factor },
            "heterodyne" => ShiftMethod::Heterodyne { carrier_hz },
            "expansion" => ShiftMethod::Expansion {
                factor,
                is_filtered,
            },
            _ => ShiftMethod::Synthesis { factor },
        };
        let shifter = shifter::FrequencyShifter::new(
            method,
            search_config.sample_rate,
            search_config.band(),
            search_config.to_stft_plan(),
            output_sample_rate,
        );
        Self(Mutex::new((
            shifter,
            gain.map(|gain| Limiter::new(gain, output_sample_rate)),
        )))
    }

    fn compute_output_length(&self, input_length: usize) -> usize {
        lock_state(&self.0).0.output_len(input_length)
    }

    fn push<'py>(
        &self,
        py: Python<'py>,
        samples: PyReadonlyArray1<f32>,
        is_last: bool,
    ) -> PyResult<Bound<'py, PyArray1<f32>>> {
        let samples = samples.as_slice()?;
        let playback_audio = py.detach(|| {
            let (shifter, limiter) = &mut *lock_state(&self.0);
            let mut playback_audio = shifter.push(samples, is_last);
            if let Some(limiter) = limiter {
                limiter.apply(&mut playback_audio);
            }
            playback_audio
        });
        Ok(PyArray1::from_vec(py, playback_audio))
    }
}

/// `ratio` is the output sample rate divided by the input sample rate.
#[pyfunction]
pub fn resample<'py>(
    py: Python<'py>,
    samples: PyReadonlyArray1<f32>,
    ratio: f64,
) -> PyResult<Bound<'py, PyArray1<f32>>> {
    let samples = samples.as_slice()?;
    let output = py.detach(|| crate::playback::resample::resample(samples, ratio));
    Ok(PyArray1::from_vec(py, output))
}
