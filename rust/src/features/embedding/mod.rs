//! A call as one vector of fixed length, which is independent of the gain and of the sample rate.
//!
//! Each call has two log spectrograms: a raw one, and a denoised one without the background and
//! other callers. The vector has a pooled copy of each, the Gabor features of each at two
//! resolutions, and the call's duration.
//!
//! Stored models depend on every number in this directory. To change one, add a tag for the new
//! design.

mod gabor;
mod log_spectrogram;
mod pooling;

use std::ops::Range;

use pulp::Simd;

use crate::dsp::band::Band;
use crate::dsp::pyramid::{Decimator, select_level};
use crate::error::Result;
use crate::runtime::workers::Workers;
use log_spectrogram::{BAND_COUNT, FilterbankAnalyser, Row};
use pooling::{compute_triangle_weights, pool_bands};

/// A pooled spectrogram has this many parts in time, and half as many bands as the spectrogram.
const TIME_PARTS: usize = 8;
const POOLED_LEN: usize = TIME_PARTS * BAND_COUNT / 2;
/// The log of the duration in frames is encoded by this many Gaussian basis functions,
/// [`DURATION_LOG_STEP`] apart.
const DURATION_BINS: usize = 16;
const DURATION_LOG_STEP: f32 = 0.45;
const CALLS_PER_TASK: usize = 32;

/// The length and the weight of each block of an embedding. Each block has unit norm.
pub const BLOCKS: [(usize, f64); 7] = [
    (POOLED_LEN, 0.5),
    (gabor::GABOR_FEATURE_LEN, 1.0),
    (gabor::GABOR_FEATURE_LEN, 1.0),
    (POOLED_LEN, 0.5),
    (gabor::GABOR_FEATURE_LEN, 1.0),
    (gabor::GABOR_FEATURE_LEN, 1.0),
    (DURATION_BINS, 0.4),
];
pub const EMBEDDING_LEN: usize = 2 * POOLED_LEN + 4 * gabor::GABOR_FEATURE_LEN + DURATION_BINS;

/// A call's range of samples and its band.
pub struct CallRegion {
    pub samples: Range<usize>,
    pub band_hz: Band,
}

pub struct Embedder {
    /// How many times the sample rate is halved before the analysis.
    level: usize,
    analyser: FilterbankAnalyser,
    kernels: gabor::GaborKernels,
}

impl Embedder {
    pub fn new(sample_rate: f64, band_hz: Band, frame_length_s: f64) -> Self {
        let level = select_level(band_hz.high / sample_rate).min(16);
        Self {
            level,
            analyser: FilterbankAnalyser::new(
                sample_rate / (1 << level) as f64,
                band_hz,
                frame_length_s,
            ),
            kernels: gabor::build_kernels(),
        }
    }

    /// Returns a row for each call, which is analysed with `margin_fraction` of its length on each
    /// side. Other nearby samples are used to estimate the background; to keep the background in,
    /// pass only the call's samples.
    pub fn embed_calls(
        &self,
        samples: &[f32],
        calls: &[CallRegion],
        margin_fraction: f64,
        workers: &Workers,
    ) -> Result<Vec<f32>> {
        let mut decimated = Vec::new();
        if self.level > 0 {
            Decimator::with_short_filters(self.level).push(samples, true, &mut decimated);
        }
        let samples = if self.level > 0 { &decimated } else { samples };
        let mut rows = vec![0.0; calls.len() * EMBEDDING_LEN];
        let tasks =
            (calls.chunks(CALLS_PER_TASK)).zip(rows.chunks_mut(CALLS_PER_TASK * EMBEDDING_LEN));
        workers.map(tasks, |(calls, rows)| {
            for (call, row) in calls.iter().zip(rows.chunks_mut(EMBEDDING_LEN)) {
                vectorized!(simd => self.embed_call(simd, samples, call, margin_fraction, row));
            }
        })?;
        Ok(rows)
    }

    /// Embeds each clip as one call, without background context.
    pub fn embed_clips(&self, clips: &[&[f32]], workers: &Workers) -> Result<Vec<f32>> {
        let mut rows = Vec::with_capacity(clips.len() * EMBEDDING_LEN);
        for samples in clips {
            let full_clip = CallRegion {
                samples: 0..samples.len(),
                band_hz: Band::new(0.0, f64::INFINITY),
            };
            rows.extend(self.embed_calls(samples, &[full_clip], 0.0, workers)?);
        }
        Ok(rows)
    }

    #[inline(always)]
    fn embed_call<S: Simd>(
        &self,
        simd: S,
        samples: &[f32],
        call: &CallRegion,
        margin_fraction: f64,
        row: &mut [f32],
    ) {
        let first = call.samples.start >> self.level;
        let span = first..(call.samples.end >> self.level).max(first + 1);
        let duration_frames = span.len() as f32 / self.analyser.frame_len as f32;
        let mut blocks = BlockCursor(row);
        for spectrogram in self.analyser.compute_log_spectrograms(
            simd,
            samples,
            span,
            call.band_hz,
            margin_fraction,
        ) {
            pool_spectrogram(&spectrogram, blocks.next_block(POOLED_LEN));
            self.kernels.compute_features(
                simd,
                &spectrogram,
                BAND_COUNT,
                blocks.next_block(gabor::GABOR_FEATURE_LEN),
            );
            let downsampled = gabor::downsample_spectrogram(&spectrogram);
            self.kernels.compute_features(
                simd,
                &downsampled,
                BAND_COUNT / 2,
                blocks.next_block(gabor::GABOR_FEATURE_LEN),
            );
        }
        let position =
            (duration_frames.ln() / DURATION_LOG_STEP + 2.0).clamp(0.0, DURATION_BINS as f32);
        for (i, activation) in blocks.next_block(DURATION_BINS).iter_mut().enumerate() {
            *activation = (-0.4 * (position - i as f32).powi(2)).max(-30.0).exp();
        }
        let mut blocks = BlockCursor(row);
        for (len, _) in BLOCKS {
            let block = blocks.next_block(len);
            let norm = block.iter().map(|x| x * x).sum::<f32>().sqrt().max(1e-9);
            block.iter_mut().for_each(|x| *x /= norm);
        }
    }
}

struct BlockCursor<'a>(&'a mut [f32]);

impl<'a> BlockCursor<'a> {
    #[inline(always)]
    fn next_block(&mut self, len: usize) -> &'a mut [f32] {
        self.0
            .split_off_mut(..len)
            .expect("the lengths in BLOCKS sum to EMBEDDING_LEN")
    }
}

#[inline(always)]
fn pool_spectrogram(spectrogram: &[Row], pooled: &mut [f32]) {
    let mut parts = [[0.0; BAND_COUNT]; TIME_PARTS];
    for (i, row) in spectrogram.iter().enumerate() {
        for (part, weight) in compute_triangle_weights(i, spectrogram.len(), TIME_PARTS) {
            (parts[part].iter_mut().zip(row)).for_each(|(sum, level)| *sum += weight * level);
        }
    }
    pool_bands(&parts, BAND_COUNT, pooled);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn embed_sweep(sample_rate: f64, start_hz: f64, end_hz: f64, gain: f32) -> Vec<f32> {
        let len = (0.1 * sample_rate) as usize;
        let sample = |i: usize| {
            let time_s = i as f64 / sample_rate;
            let turns = start_hz * time_s + (end_hz - start_hz) * time_s * time_s / 0.2;
            let envelope = (std::f64::consts::PI * time_s / 0.1).sin();
            gain * (envelope * (std::f64::consts::TAU * turns).sin()) as f32
        };
        let samples: Vec<f32> = (0..len).map(sample).collect();
        let embedder = Embedder::new(sample_rate, Band::new(500.0, 10e3), 0.01);
        embedder
            .embed_clips(&[&samples], &Workers::inline())
            .unwrap()
    }

    fn cosine_similarity(a: &[f32], b: &[f32]) -> f32 {
        a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>() / BLOCKS.len() as f32
    }

    proptest! {
        #[test]
        fn embedding_ignores_gain_and_sample_rate_but_not_sweep_direction(sample_rate in 24e3..400e3, gain in -5.0..3f32) {
            let reference = embed_sweep(32e3, 2e3, 5e3, 1.0);
            prop_assert!(cosine_similarity(&reference, &embed_sweep(sample_rate, 2e3, 5e3, 10f32.powf(gain))) > 0.99);
            prop_assert!(cosine_similarity(&reference, &embed_sweep(sample_rate, 5e3, 2e3, 1.0)) < 0.8);
        }
    }
}
