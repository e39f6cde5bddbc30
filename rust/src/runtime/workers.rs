//! Runs independent tasks on a thread pool, with cancellation.
//!
//! Callers split work into tasks by its size only, so no result depends on the thread count.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{LazyLock, Mutex, PoisonError, mpsc};
use std::time::Duration;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Workers {
    pool: Option<&'static ThreadPool>,
    is_cancelled: AtomicBool,
}

impl Workers {
    /// Runs all tasks on the calling thread, for jobs too short to need interruption.
    pub fn inline() -> Self {
        Self::default()
    }

    /// Runs tasks on a shared pool of `thread_count` threads, or inline if it cannot be created.
    pub fn pooled(thread_count: usize) -> Self {
        // A forked child inherits the pools but not their threads, hence the process id.
        type Pools = HashMap<(u32, usize), &'static ThreadPool>;
        static POOLS: LazyLock<Mutex<Pools>> = LazyLock::new(Mutex::default);

        let key = (std::process::id(), thread_count);
        let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
        if !pools.contains_key(&key)
            && let Ok(pool) = ThreadPoolBuilder::new().num_threads(thread_count).build()
        {
            pools.insert(key, Box::leak(Box::new(pool)));
        }
        Self {
            pool: pools.get(&key).copied(),
            ..Self::default()
        }
    }

    /// Runs `job` on the pool while the calling thread, the only one that receives signals, polls
    /// `is_interrupted`.
    pub fn run_interruptible<T: Send>(
        &self,
        job: impl FnOnce() -> Result<T> + Send,
        mut is_interrupted: impl FnMut() -> bool,
    ) -> Result<T> {
        let Some(pool) = self.pool else {
            return job();
        };
        let (sender, receiver) = mpsc::channel();
        pool.in_place_scope(|scope| {
            scope.spawn(move |_| drop(sender.send(job())));
            loop {
                match receiver.recv_timeout(POLL_INTERVAL) {
                    Ok(result) => return result,
                    Err(RecvTimeoutError::Timeout) if !is_interrupted() => {}
                    Err(_) => {
                        self.is_cancelled.store(true, Ordering::Relaxed);
                        return Err(Error::Interrupted);
                    }
                }
            }
        })
    }

    /// Returns [`Error::Interrupted`] once the job has been cancelled.
    pub fn check_cancelled(&self) -> Result<()> {
        match self.is_cancelled.load(Ordering::Relaxed) {
            true => Err(Error::Interrupted),
            false => Ok(()),
        }
    }

    /// Applies `task` to each item, and returns the results in the order of `items`.
    pub fn map<I: Send, T: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        task: impl Fn(I) -> T + Sync,
    ) -> Result<Vec<T>> {
        let items: Vec<I> = items.into_iter().collect();
        let run_unless_cancelled = |item| self.check_cancelled().map(|()| task(item));
        match self.pool {
            Some(pool) if items.len() > 1 => pool.install(|| {
                items
                    .into_par_iter()
                    .with_max_len(1)
                    .map(run_unless_cancelled)
                    .collect()
            }),
            _ => items.into_iter().map(run_unless_cancelled).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn map_preserves_item_order() {
        let squares = Workers::pooled(3).map(0..100, |i| i * i).unwrap();
        assert!(squares.into_iter().eq((0..100).map(|i| i * i)));
    }

    #[test]
    fn run_interruptible_cancels_endless_job() {
        let workers = Workers::pooled(1);
        let endless_job = || loop {
            workers.check_cancelled()?;
        };
        let result: Result<()> = workers.run_interruptible(endless_job, || true);
        assert_eq!(result, Err(Error::Interrupted));
    }
}
