//! Bindings for the estimation of frame length, hop and states.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::contour::{ContourParts, PyContourOptions, convert_contour};
use super::support::run_job;
use crate::contour::robust as robust_contour;
use crate::dsp::band::Band;
use crate::dsp::pyramid::Pyramid;
use crate::estimate::{ContourView, Estimate, FixedSettings, FrameSpacing, robust, thesis};

/// The fields of `vocalrs.Contour` that an estimate reads.
#[derive(FromPyObject)]
pub struct PyContour<'py> {
    #[pyo3(attribute("step"))]
    step_s: f64,
    #[pyo3(attribute("frequency"))]
    frequency_hz: PyReadonlyArray1<'py, f64>,
    #[pyo3(attribute("bandwidth"))]
    bandwidth_hz: PyReadonlyArray1<'py, f64>,
    #[pyo3(attribute("power"))]
    power_db: PyReadonlyArray1<'py, f64>,
    #[pyo3(attribute("window"))]
    window_s: PyReadonlyArray1<'py, f64>,
    confidence: PyReadonlyArray1<'py, f64>,
    salience: PyReadonlyArray1<'py, f64>,
    evidence: f64,
    #[pyo3(attribute("band"))]
    band_hz: (f64, f64),
}

impl PyContour<'_> {
    pub fn to_view(&self) -> PyResult<ContourView<'_>> {
        Ok(ContourView {
            step_s: self.step_s,
            frequency_hz: self.frequency_hz.as_slice()?,
            bandwidth_hz: self.bandwidth_hz.as_slice()?,
            power_db: self.power_db.as_slice()?,
            window_s: self.window_s.as_slice()?,
            confidence: self.confidence.as_slice()?,
            salience: self.salience.as_slice()?,
            evidence: self.evidence,
            band_hz: Band::new(self.band_hz.0, self.band_hz.1),
        })
    }
}

/// The attributes of Python's estimation options that fix a setting.
#[derive(FromPyObject)]
struct PyFixedSettings {
    #[pyo3(attribute("frame_length"))]
    frame_length_s: Option<f64>,
    #[pyo3(attribute("hop"))]
    hop_s: Option<f64>,
    #[pyo3(attribute("frame_overlap"))]
    frame_overlap_s: Option<f64>,
    overlap_fraction: Option<f64>,
    #[pyo3(attribute("n_states"))]
    state_count: Option<usize>,
}

impl PyFixedSettings {
    fn to_fixed_settings(&self) -> FixedSettings {
        FixedSettings {
            frame_length_s: self.frame_length_s,
            spacing: (self.hop_s.map(FrameSpacing::Hop))
                .or(self.frame_overlap_s.map(FrameSpacing::Overlap))
                .or(self.overlap_fraction.map(FrameSpacing::OverlapFraction)),
            state_count: self.state_count,
        }
    }
}

/// The frame length, the hop, the state boundaries and the spans of the calls used, in seconds; and
/// the intervals of the frame length and the state count.
type EstimateTuple = (
    f64,
    f64,
    Vec<f64>,
    Vec<(f64, f64)>,
    Option<(f64, f64)>,
    Option<(usize, usize)>,
);

fn convert_estimate(estimate: Estimate) -> EstimateTuple {
    let calls = estimate
        .call_spans_s
        .iter()
        .map(|call| (call.start, call.end))
        .collect();
    (
        estimate.frame_length_s,
        estimate.hop_s,
        estimate.boundaries_s,
        calls,
        estimate.frame_length_interval_s,
        estimate.state_count_interval,
    )
}

fn extract_robust_options(options: &Bound<'_, PyAny>) -> PyResult<robust::RobustOptions> {
    Ok(robust::RobustOptions {
        frame_threshold: options.getattr("frame_threshold")?.extract()?,
        overlap_threshold: options.getattr("overlap_threshold")?.extract()?,
        state_threshold: options.getattr("state_threshold")?.extract()?,
        is_single_call: !options.getattr("split")?.is_truthy()?,
    })
}

/// The start sample, the end sample, and the band to search in Hz.
type Clip = (usize, usize, Option<(f64, f64)>);

/// The contour and the estimate of each short clip, or `None` where either fails or there is no
/// ridge.
#[pyfunction]
pub fn estimate_clips<'py>(
    py: Python<'py>,
    samples: PyReadonlyArray1<f32>,
    sample_rate: f64,
    clips: Vec<Clip>,
    options: Bound<'_, PyAny>,
) -> PyResult<Vec<Option<(ContourParts<'py>, EstimateTuple)>>> {
    let (samples, contour_options) = (samples.as_slice()?, options.extract::<PyContourOptions>()?);
    let (method_options, fixed) = (
        extract_robust_options(&options)?,
        options.extract::<PyFixedSettings>()?.to_fixed_settings(),
    );
    let results = run_job(py, 1, true, |workers| {
        workers.map(clips, |(start, end, band_hz)| {
            let pyramid = Pyramid::new(samples.get(start..end)?, sample_rate, workers).ok()?;
            let (strongest, fundamental) = robust_contour::compute_contours(
                &pyramid,
                &contour_options.to_options(band_hz),
                contour_options.follow_mode(),
                workers,
            )
            .ok()?;
            let contour = fundamental.unwrap_or(strongest);
            contour
                .frequency_hz
                .iter()
                .find(|frequency_hz| frequency_hz.is_finite())?;
            let full_span = contour.calls.first()?.start..contour.calls.last()?.end;
            let estimate = robust::estimate_settings(
                ContourView::from_contour(&contour),
                &[full_span],
                &method_options,
                fixed,
                workers,
            );
            Some((contour, convert_estimate(estimate.ok()?)))
        })
    })?;
    let convert_result = |(contour, estimate)| (convert_contour(py, contour), estimate);
    Ok(results
        .into_iter()
        .map(|result| result.map(convert_result))
        .collect())
}

#[pyfunction]
pub fn estimate_robust(
    py: Python<'_>,
    contour: PyContour<'_>,
    calls: Vec<(usize, usize)>,
    options: Bound<'_, PyAny>,
    thread_count: usize,
) -> PyResult<EstimateTuple> {
    let contour_view = contour.to_view()?;
    let calls: Vec<_> = calls.into_iter().map(|(start, end)| start..end).collect();
    let fixed = options.extract::<PyFixedSettings>()?.to_fixed_settings();
    let method_options = extract_robust_options(&options)?;
    let estimate = run_job(py, thread_count, calls.len() < 64, |workers| {
        robust::estimate_settings(contour_view, &calls, &method_options, fixed, workers)
    })?;
    Ok(convert_estimate(estimate))
}

#[pyfunction]
pub fn estimate_thesis(
    py: Python<'_>,
    contour: PyContour<'_>,
    options: Bound<'_, PyAny>,
) -> PyResult<EstimateTuple> {
    let contour_view = contour.to_view()?;
    let fixed = options.extract::<PyFixedSettings>()?.to_fixed_settings();
    let method_options = thesis::ThesisOptions {
        frame_threshold: options.getattr("frame_threshold")?.extract()?,
        overlap_threshold: options.getattr("overlap_threshold")?.extract()?,
        state_threshold: options.getattr("state_threshold")?.extract()?,
        smoothing_s: options.getattr("smoothing")?.extract()?,
        min_frame_length_s: options.getattr("min_frame_length")?.extract()?,
        min_frames_per_state: options.getattr("min_frames_per_state")?.extract()?,
        uses_differences: options.getattr("differences")?.extract()?,
    };
    let estimate = run_job(
        py,
        1,
        contour_view.frequency_hz.len() <= 1 << 12,
        |workers| thesis::estimate_settings(contour_view, &method_options, fixed, workers),
    )?;
    Ok(convert_estimate(estimate))
}
