//! Bindings for the grouping of calls into passes.

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray2};
use pyo3::prelude::*;

use super::support::run_job;
use crate::detect::passes;
use crate::detect::passes::call;
use crate::detect::passes::call::Call;

/// Each row of `calls` is an onset and offset in seconds; a low, high and peak frequency in Hz; and
/// a level in dB. Each output row is a pass number and a buzz number.
#[pyfunction]
pub fn assign_passes<'py>(
    py: Python<'py>,
    calls: PyReadonlyArray2<f64>,
) -> PyResult<Bound<'py, PyArray2<u32>>> {
    let rows = calls.as_slice()?.as_chunks().0;
    let assignments = run_job(py, 1, rows.len() < 20_000, |workers| {
        let calls: Vec<Call> = rows.iter().copied().map(Call::new).collect();
        passes::assign_passes(&calls, workers)
    })?;
    PyArray1::from_vec(py, assignments.into_flattened()).reshape([rows.len(), 2])
}

#[pyfunction]
pub fn compute_max_pause_s(call_duration_s: f64) -> f64 {
    call::compute_max_pause_s(call_duration_s)
}
