//! Bindings for the measurement of calls.

use std::collections::HashMap;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use super::estimate::PyContour;
use crate::dsp::band::Band;
use crate::estimate::{measurement, waveform};

type MeasurementValues = HashMap<&'static str, Option<f64>>;

/// The measurements by column name; whether the contour is rough; and whether it has a jump.
#[pyfunction]
pub fn measure_contour(
    py: Python<'_>,
    contour: PyContour<'_>,
) -> PyResult<Option<(MeasurementValues, bool, bool)>> {
    let contour_view = contour.to_view()?;
    let Some(measurement) = py.detach(|| measurement::measure_contour(contour_view)) else {
        return Ok(None);
    };
    let (landmarks, [q25_hz, median_hz, q75_hz]) =
        (measurement.landmarks.as_ref(), measurement.quartiles_hz);
    let knee = landmarks.and_then(|sweep| sweep.knee);
    let values = [
        ("onset_s", Some(measurement.span_s.start)),
        ("offset_s", Some(measurement.span_s.end)),
        ("start_hz", Some(measurement.start_hz)),
        ("end_hz", Some(measurement.end_hz)),
        ("min_hz", Some(measurement.range_hz.low)),
        ("max_hz", Some(measurement.range_hz.high)),
        ("peak_hz", Some(measurement.peak_hz)),
        ("slope_hz_per_s", Some(measurement.slope_hz_per_s)),
        ("mean_hz", Some(measurement.mean_hz)),
        ("q25_hz", Some(q25_hz)),
        ("median_hz", Some(median_hz)),
        ("q75_hz", Some(q75_hz)),
        ("fm_rate_hz", measurement.fm_rate_hz),
        ("am_rate_hz", measurement.am_rate_hz),
        (
            "characteristic_s",
            landmarks.map(|sweep| sweep.characteristic.0),
        ),
        (
            "characteristic_hz",
            landmarks.map(|sweep| sweep.characteristic.1),
        ),
        (
            "characteristic_slope_hz_per_s",
            landmarks.map(|sweep| sweep.slope_hz_per_s),
        ),
        ("knee_s", knee.map(|point| point.0)),
        ("knee_hz", knee.map(|point| point.1)),
    ];
    Ok(Some((
        values.into(),
        measurement.is_rough,
        measurement.has_jump,
    )))
}

/// The call's full span and its measurements. Spans are in samples, and frequencies in cycles per
/// sample.
#[pyfunction]
pub fn measure_waveform(
    py: Python<'_>,
    samples: PyReadonlyArray1<f32>,
    selection: (usize, usize),
    loud_span: (usize, usize),
    band: (f64, f64),
    min_frequency: f64,
    cycles: Vec<(f64, f64)>,
) -> PyResult<((usize, usize), MeasurementValues)> {
    let samples = samples.as_slice()?;
    let measurement = py.detach(|| {
        waveform::measure_waveform(
            samples,
            selection.0..selection.1,
            loud_span.0..loud_span.1,
            Band::new(band.0, band.1),
            min_frequency,
            &cycles,
        )
    });
    let values = [
        ("snr_db", measurement.snr_db),
        ("wiener_entropy", measurement.wiener_entropy),
        ("peak_frequency", measurement.peak_frequency),
        ("harmonicity_db", measurement.harmonicity_db),
    ];
    Ok((
        (measurement.span.start, measurement.span.end),
        values.into(),
    ))
}
