//! Bindings for box matching, edit distance, matrix products and clustering.

use numpy::{PyArray2, PyReadonlyArray2};
use pyo3::prelude::*;

use super::support::run_job;
use crate::stats::{linkage, matching};

/// `a @ b` on the calling thread. NumPy's BLAS threads busy-wait, which slows the thread pool.
#[pyfunction]
pub fn multiply_matrices<'py>(
    a: PyReadonlyArray2<'py, f32>,
    b: PyReadonlyArray2<'py, f32>,
) -> Bound<'py, PyArray2<f32>> {
    let (py, a, b) = (a.py(), a.as_array(), b.as_array());
    PyArray2::from_owned_array(py, py.detach(|| a.dot(&b)))
}

#[pyfunction]
pub fn cluster_by_average_linkage(
    py: Python<'_>,
    points: PyReadonlyArray2<f32>,
    min_similarity: f32,
) -> PyResult<Vec<usize>> {
    let (dimension_count, points) = (points.as_array().ncols(), points.as_slice()?);
    run_job(py, 1, false, |workers| {
        linkage::cluster_by_average_linkage(points, dimension_count, min_similarity, workers)
    })
}

#[pyfunction]
pub fn match_boxes(
    boxes: Vec<(f64, f64, f64, f64)>,
    other_boxes: Vec<(f64, f64, f64, f64)>,
    tolerance_s: Option<f64>,
) -> Vec<(usize, usize)> {
    let to_boxes = |tuples: Vec<_>| -> Vec<_> {
        let to_box = |(onset_s, offset_s, low_hz, high_hz)| matching::CallBox {
            onset_s,
            offset_s,
            low_hz,
            high_hz,
        };
        tuples.into_iter().map(to_box).collect()
    };
    matching::match_boxes(&to_boxes(boxes), &to_boxes(other_boxes), tolerance_s)
}

#[pyfunction]
pub fn compute_edit_distance(py: Python<'_>, a: Vec<u32>, b: Vec<u32>) -> PyResult<usize> {
    run_job(py, 1, a.len() + b.len() < 5000, |workers| {
        matching::compute_edit_distance(&a, &b, workers)
    })
}
