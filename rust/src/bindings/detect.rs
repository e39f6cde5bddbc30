//! Bindings for the learned detector and the peak detector.

use std::collections::HashMap;
use std::sync::Mutex;

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::support::{lock_state, run_job};
use crate::detect::constants::Constants;
use crate::detect::frame::Frame;
use crate::detect::learned::boxes::CallBox;
use crate::detect::learned::channel::Sample;
use crate::detect::peak::config::SegmenterConfig;
use crate::detect::peak::{frame_features, scanner, segmenter};
use crate::detect::stft_plan::StftPlan;
use crate::detect::{learned, noise_floor};
use crate::dsp::band::Band;

/// Onset and offset in seconds; low, high and peak frequency in Hz; score; and log odds.
type DetectionTuple = (f64, f64, f32, f32, f32, f32, f32);

/// The attributes of Python's detector configuration.
#[derive(FromPyObject)]
pub struct PySearchConfig {
    #[pyo3(attribute("rate"))]
    pub sample_rate: f64,
    #[pyo3(attribute("band"))]
    band_hz: (f64, f64),
    #[pyo3(attribute("frame_length"))]
    frame_length_s: f64,
    #[pyo3(attribute("hop"))]
    hop_s: f64,
    is_ultrasonic: bool,
    #[pyo3(from_py_with = extract_constants)]
    constants: Constants,
}

fn extract_constants(stored: &Bound<'_, PyAny>) -> PyResult<Constants> {
    Ok(Constants::from_stored(&stored.extract::<HashMap<_, _>>()?)?)
}

impl PySearchConfig {
    pub fn band(&self) -> Band {
        Band::new(self.band_hz.0, self.band_hz.1)
    }

    pub fn to_stft_plan(&self) -> StftPlan {
        let (frame_length_s, hop_s) = (self.frame_length_s, self.hop_s);
        let mut plan = StftPlan::new(
            self.sample_rate,
            self.band(),
            frame_length_s,
            hop_s,
            self.is_ultrasonic,
        );
        plan.constants = self.constants;
        plan
    }
}

#[pyclass(frozen, module = "vocalrs._core")]
pub struct FrameTrack(Vec<Frame>);

#[pymethods]
impl FrameTrack {
    fn compute_features<'py>(
        &self,
        py: Python<'py>,
        config: PySearchConfig,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        PyArray1::from_vec(
            py,
            py.detach(|| frame_features::compute_frame_features(&self.0, &config.constants)),
        )
        .reshape([self.0.len(), frame_features::FEATURE_COUNT])
    }

    fn compute_energies_db<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        PyArray1::from_vec(
            py,
            py.detach(|| frame_features::compute_energies_db(&self.0)),
        )
    }

    fn get_scores<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        PyArray1::from_iter(py, self.0.iter().map(|frame| frame.score))
    }

    fn with_scores(
        &self,
        scores: PyReadonlyArray1<f32>,
        log_odds: PyReadonlyArray1<f32>,
    ) -> PyResult<Self> {
        let frames = self
            .0
            .iter()
            .zip(scores.as_slice()?)
            .zip(log_odds.as_slice()?);
        Ok(Self(
            frames
                .map(|((frame, &score), &log_odds)| Frame {
                    score,
                    log_odds,
                    ..*frame
                })
                .collect(),
        ))
    }
}

#[derive(FromPyObject)]
enum SampleBlock<'py> {
    Int16(PyReadonlyArray1<'py, i16>),
    Float32(PyReadonlyArray1<'py, f32>),
}

#[pyclass(frozen, module = "vocalrs._core")]
pub struct Scanner(Mutex<scanner::Scanner>);

#[pymethods]
impl Scanner {
    #[new]
    fn new(
        config: PySearchConfig,
        sample_count: usize,
        block_range: (usize, usize),
        min_described_score: f32,
    ) -> Self {
        let scanner = scanner::Scanner::new(
            config.to_stft_plan(),
            sample_count,
            block_range.0..block_range.1,
            min_described_score,
        );
        Self(Mutex::new(scanner))
    }

    #[staticmethod]
    fn count_blocks(config: PySearchConfig, sample_count: usize) -> usize {
        scanner::Scanner::count_blocks(&config.to_stft_plan(), sample_count)
    }

    #[classattr]
    const BLOCK_FRAMES: usize = noise_floor::BLOCK_FRAMES;

    fn get_required_samples(&self) -> (usize, usize) {
        let required = lock_state(&self.0).required_samples();
        (required.start, required.end)
    }

    fn push(&self, py: Python<'_>, samples: SampleBlock<'_>) -> PyResult<()> {
        match samples {
            SampleBlock::Float32(samples) => {
                let samples = samples.as_slice()?;
                py.detach(|| lock_state(&self.0).push(samples));
            }
            SampleBlock::Int16(samples) => {
                let samples = samples.as_slice()?;
                py.detach(|| lock_state(&self.0).push_i16(samples));
            }
        }
        Ok(())
    }

    fn take_track(&self) -> FrameTrack {
        FrameTrack(lock_state(&self.0).take_frames())
    }
}

#[pyclass(frozen, module = "vocalrs._core")]
pub struct Segmenter {
    segmenter: Mutex<segmenter::Segmenter>,
    #[pyo3(get)]
    hop_s: f64,
    #[pyo3(get)]
    low_threshold: f32,
    #[pyo3(get)]
    threshold: f32,
}

#[pymethods]
impl Segmenter {
    #[new]
    fn new(config: PySearchConfig, threshold: Option<f32>, drops_clutter: bool) -> Self {
        let plan = config.to_stft_plan();
        let segmenter_config = SegmenterConfig::new(&plan, threshold, drops_clutter);
        Self {
            hop_s: plan.hop_s(),
            low_threshold: segmenter_config.low_threshold,
            threshold: segmenter_config.threshold,
            segmenter: Mutex::new(segmenter::Segmenter::new(segmenter_config)),
        }
    }

    fn push(&self, py: Python<'_>, track: &FrameTrack, is_last: bool) -> Vec<DetectionTuple> {
        let detections = py.detach(|| lock_state(&self.segmenter).push(&track.0, is_last));
        let to_seconds = |frame: usize| frame as f64 * self.hop_s;
        (detections.into_iter())
            .map(|call| {
                let (onset, offset) = (to_seconds(call.frames.start), to_seconds(call.frames.end));
                (
                    onset,
                    offset,
                    call.low_hz,
                    call.high_hz,
                    call.peak_hz,
                    call.score,
                    call.log_odds,
                )
            })
            .collect()
    }
}

#[derive(FromPyObject)]
enum ChannelBlock<'py> {
    Int16(Vec<PyReadonlyArray1<'py, i16>>),
    Float32(Vec<PyReadonlyArray1<'py, f32>>),
}

#[pyclass(frozen, module = "vocalrs._core")]
pub struct Detector(Mutex<learned::Detector>);

#[pymethods]
impl Detector {
    #[new]
    fn new(
        sample_rate: f64,
        channel_count: usize,
        sample_count: usize,
        band_hz: (f64, f64),
        min_probability: f64,
    ) -> Self {
        let band_hz = Band::new(band_hz.0, band_hz.1);
        Self(Mutex::new(learned::Detector::new(
            sample_rate,
            channel_count,
            sample_count,
            band_hz,
            min_probability,
        )))
    }

    #[getter]
    fn band(&self) -> Option<(f64, f64)> {
        lock_state(&self.0)
            .band_hz
            .map(|band_hz| (band_hz.low, band_hz.high))
    }

    fn push(&self, py: Python<'_>, block: ChannelBlock<'_>, thread_count: usize) -> PyResult<()> {
        match block {
            ChannelBlock::Int16(block) => self.push_channels(py, &block, thread_count),
            ChannelBlock::Float32(block) => self.push_channels(py, &block, thread_count),
        }
    }

    /// Returns the detections in order of onset, as a dict of one-dimensional arrays.
    fn finish<'py>(&self, py: Python<'py>, min_snr_db: f64) -> PyResult<Bound<'py, PyDict>> {
        let calls = py.detach(|| lock_state(&self.0).finish(min_snr_db));
        let to_array =
            |get_value: fn(&CallBox) -> f64| PyArray1::from_iter(py, calls.iter().map(get_value));
        let columns = PyDict::new(py);
        columns.set_item("onset_s", to_array(|call| call.onset_s))?;
        columns.set_item("offset_s", to_array(|call| call.offset_s))?;
        columns.set_item("low_hz", to_array(|call| call.band_hz.low))?;
        columns.set_item("high_hz", to_array(|call| call.band_hz.high))?;
        columns.set_item("peak_hz", to_array(|call| call.peak_hz))?;
        columns.set_item("snr_db", to_array(|call| call.snr_db))?;
        columns.set_item("power_db", to_array(|call| call.power_db))?;
        columns.set_item("detection_score", to_array(|call| call.probability))?;
        let channel_indices = calls.iter().map(|call| call.channel_index as i64);
        columns.set_item("channel_index", PyArray1::from_iter(py, channel_indices))?;
        Ok(columns)
    }
}

impl Detector {
    fn push_channels<T>(
        &self,
        py: Python<'_>,
        block: &[PyReadonlyArray1<T>],
        thread_count: usize,
    ) -> PyResult<()>
    where
        T: Sample + numpy::Element,
    {
        let channels = block.iter().map(|channel| channel.as_slice());
        let channels = channels.collect::<Result<Vec<_>, _>>()?;
        run_job(py, thread_count, thread_count == 1, |workers| {
            lock_state(&self.0).push(&channels, workers)
        })
    }
}
