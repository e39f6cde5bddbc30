//! Bindings for call embeddings.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::support::{as_slices, run_job};
use crate::dsp::band::Band;
use crate::features::embedding;
use crate::features::embedding::CallRegion;

#[pyclass(frozen)]
pub struct Embedder(embedding::Embedder);

#[pymethods]
impl Embedder {
    #[new]
    fn new(sample_rate: f64, band_hz: (f64, f64), frame_length_s: f64) -> Self {
        Self(embedding::Embedder::new(
            sample_rate,
            Band::new(band_hz.0, band_hz.1),
            frame_length_s,
        ))
    }

    /// Each row of `call_boxes` is a start sample, an end sample, and a low and a high frequency in
    /// Hz.
    fn embed_calls<'py>(
        &self,
        py: Python<'py>,
        samples: PyReadonlyArray1<f32>,
        call_boxes: PyReadonlyArray2<f64>,
        margin_fraction: f64,
        thread_count: usize,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let to_region = |&[start, end, low_hz, high_hz]: &[f64; 4]| CallRegion {
            samples: start as usize..end as usize,
            band_hz: Band::new(low_hz, high_hz),
        };
        let calls: Vec<CallRegion> = call_boxes
            .as_slice()?
            .as_chunks()
            .0
            .iter()
            .map(to_region)
            .collect();
        let samples = samples.as_slice()?;
        let embeddings = run_job(
            py,
            thread_count,
            thread_count == 1 || calls.len() < 64,
            |workers| {
                self.0
                    .embed_calls(samples, &calls, margin_fraction, workers)
            },
        )?;
        PyArray1::from_vec(py, embeddings).reshape([calls.len(), embedding::EMBEDDING_LEN])
    }

    /// Embeds each clip as one call, without background context.
    fn embed_clips<'py>(
        &self,
        py: Python<'py>,
        clips: Vec<PyReadonlyArray1<f32>>,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let clips = as_slices(&clips)?;
        let embeddings = run_job(py, 1, true, |workers| self.0.embed_clips(&clips, workers))?;
        PyArray1::from_vec(py, embeddings).reshape([clips.len(), embedding::EMBEDDING_LEN])
    }
}
