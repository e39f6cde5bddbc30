//! What all bindings share: error conversion, and running a job without the GIL.

use std::sync::{Mutex, MutexGuard, PoisonError};

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::error::{Error, Result};
use crate::runtime::workers::Workers;

pyo3::import_exception!(vocalrs.errors, VocalrsError);
pyo3::import_exception!(vocalrs.errors, AudioError);
pyo3::import_exception!(vocalrs.errors, NoCallError);
pyo3::import_exception!(vocalrs.errors, OptionError);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::EmptyAudio | Error::ShorterThanFrame { .. } | Error::NonFiniteSample { .. } => {
                AudioError::new_err(message)
            }
            Error::AudioTooShort { .. } | Error::SilentAudio | Error::OnlyNoise => {
                NoCallError::new_err(message)
            }
            Error::TooFewPoints { .. }
            | Error::SingularCovariance
            | Error::NoPath
            | Error::InvalidConstant(_)
            | Error::LongerThanCall { .. }
            | Error::OverlapExceedsFrame { .. } => OptionError::new_err(message),
            Error::Interrupted => VocalrsError::new_err(message),
        }
    }
}

pub fn lock_state<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn as_slices<'a>(arrays: &'a [PyReadonlyArray1<f32>]) -> PyResult<Vec<&'a [f32]>> {
    arrays.iter().map(|array| Ok(array.as_slice()?)).collect()
}

/// Runs `job` without the GIL. A small job runs on the calling thread, since dispatching it would
/// cost more than it saves. Any other runs on `thread_count` threads while the calling thread polls
/// for Ctrl-C.
pub fn run_job<T: Send>(
    py: Python<'_>,
    thread_count: usize,
    is_small_job: bool,
    job: impl FnOnce(&Workers) -> Result<T> + Send,
) -> PyResult<T> {
    let is_inline = is_small_job || (thread_count == 1 && !is_main_thread(py)?);
    let workers = if is_inline {
        Workers::inline()
    } else {
        Workers::pooled(thread_count)
    };
    let mut signal_error = None;
    let result = py.detach(|| {
        let is_interrupted = || {
            signal_error = Python::attach(|py| py.check_signals()).err();
            signal_error.is_some()
        };
        workers.run_interruptible(|| job(&workers), is_interrupted)
    });
    match signal_error {
        Some(signal_error) => Err(signal_error),
        None => Ok(result?),
    }
}

/// Other threads receive no signals, and must not queue for the shared single-thread pool.
fn is_main_thread(py: Python<'_>) -> PyResult<bool> {
    let threading = py.import("threading")?;
    Ok(threading
        .call_method0("current_thread")?
        .is(threading.call_method0("main_thread")?))
}
