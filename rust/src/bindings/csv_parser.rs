//! Bindings for the CSV parser.

use numpy::PyArray1;
use pyo3::prelude::*;

use super::support::run_job;
use crate::runtime::csv_parser;
use crate::runtime::csv_parser::Column;

/// For each column, its numbers and an empty list, or its codes and their categories.
type PyColumns<'py> = Vec<(Bound<'py, PyAny>, Vec<String>)>;

const MAX_SMALL_JOB_BYTES: usize = 1 << 22;

/// Returns `None` if a row cannot be parsed.
#[pyfunction]
pub fn parse_csv_columns<'py>(
    py: Python<'py>,
    text: &[u8],
    is_numeric_column: Vec<bool>,
) -> PyResult<Option<PyColumns<'py>>> {
    let is_small_job = text.len() < MAX_SMALL_JOB_BYTES;
    let columns = run_job(py, 1, is_small_job, |workers| {
        csv_parser::parse_columns(text, &is_numeric_column, workers)
    })?;
    let convert_column = |column| match column {
        Column::Numbers(values) => (PyArray1::from_vec(py, values).into_any(), Vec::new()),
        Column::Categorical(column) => (
            PyArray1::from_vec(py, column.codes).into_any(),
            column.categories,
        ),
    };
    Ok(columns.map(|columns| columns.into_iter().map(convert_column).collect()))
}
