//! Passes one channel's samples to its scales, decimating from each to the next.

use super::boxes::CallBox;
use super::duplicates::join_fragments;
use super::scale::Scale;
use super::scanner::Scanner;
use crate::dsp::pyramid::Decimator;
use crate::error::Result;
use crate::runtime::workers::Workers;

/// Samples are converted and decimated this many at a time, to stay in the cache.
const CHUNK_LEN: usize = 1 << 13;

pub trait Sample: Copy + Sync {
    fn to_float(self) -> f32;
}

impl Sample for f32 {
    #[inline(always)]
    fn to_float(self) -> f32 {
        self
    }
}

impl Sample for i16 {
    #[inline(always)]
    fn to_float(self) -> f32 {
        f32::from(self) / 32_768.0
    }
}

pub struct Channel {
    decimators: Vec<Decimator>,
    scanners: Vec<Scanner>,
}

impl Channel {
    pub fn new(scales: &[Scale], min_probability: f64) -> Self {
        let mut level = 0;
        let create_decimator = |scale: &Scale| {
            Decimator::with_short_filters(scale.level - std::mem::replace(&mut level, scale.level))
        };
        Self {
            decimators: scales.iter().map(create_decimator).collect(),
            scanners: scales
                .iter()
                .map(|scale| Scanner::new(scale.clone(), min_probability))
                .collect(),
        }
    }

    pub fn push<T: Sample>(
        &mut self,
        samples: &[T],
        is_last: bool,
        workers: &Workers,
    ) -> Result<()> {
        let mut floats = vec![0.0; CHUNK_LEN.min(samples.len())];
        for (index, chunk) in samples.chunks(CHUNK_LEN).enumerate() {
            vectorized!(_simd => for (float, sample) in floats.iter_mut().zip(chunk) {
                *float = sample.to_float();
            });
            let is_last_chunk = is_last && (index + 1) * CHUNK_LEN >= samples.len();
            let mut input = &floats[..chunk.len()];
            for (decimator, scanner) in self.decimators.iter_mut().zip(&mut self.scanners) {
                let start = scanner.samples.len();
                decimator.push(input, is_last_chunk, &mut scanner.samples);
                input = &scanner.samples[start..];
            }
        }
        let results = workers.map(&mut self.scanners, |scanner| {
            scanner.advance(is_last, workers)
        })?;
        results.into_iter().collect()
    }

    pub fn finish(self) -> Vec<CallBox> {
        self.scanners
            .into_iter()
            .flat_map(|scanner| join_fragments(scanner.finish()))
            .collect()
    }
}
