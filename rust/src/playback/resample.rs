//! rubato's resampler, for blocks of any size and without its delay.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{
    Async, FixedAsync, Resampler as _, SincInterpolationParameters, SincInterpolationType,
    WindowFunction,
};

use super::stage::{Stage, run_stages};
use crate::dsp::pyramid::Decimator;

const TAP_COUNT: usize = 64;
/// The approximate number of output samples per chunk, which bounds the latency.
const OUTPUT_CHUNK_LEN: f64 = 128.0;

pub struct Resampler {
    inner: Async<f32>,
    buffered_samples: Vec<f32>,
    /// The number of output samples still to be dropped.
    remaining_delay: usize,
}

impl Resampler {
    /// `ratio` is the output sample rate divided by the input's.
    pub fn new(ratio: f64) -> Self {
        let parameters = SincInterpolationParameters::new(TAP_COUNT, WindowFunction::Blackman2)
            .oversampling_factor(256)
            .interpolation(SincInterpolationType::Linear);
        let chunk_len = (OUTPUT_CHUNK_LEN / ratio).ceil() as usize;
        let inner = Async::new_sinc(ratio, 1.0, &parameters, chunk_len, 1, FixedAsync::Input)
            .expect("the ratio is positive");
        Self {
            remaining_delay: inner.output_delay(),
            inner,
            buffered_samples: Vec::new(),
        }
    }
}

impl Stage for Resampler {
    fn push(&mut self, samples: &[f32], is_last: bool, resampled: &mut Vec<f32>) {
        const LENGTH_INVARIANT: &str = "the buffers have the resampler's lengths";
        let (chunk_len, max_output_len) = (
            self.inner.input_frames_next(),
            self.inner.output_frames_max(),
        );
        self.buffered_samples.extend_from_slice(samples);
        if is_last {
            self.buffered_samples.resize(
                (self.buffered_samples.len() + TAP_COUNT).next_multiple_of(chunk_len),
                0.0,
            );
        }
        let mut chunk_output = vec![0.0; max_output_len];
        for input in self.buffered_samples.chunks_exact(chunk_len) {
            let input = InterleavedSlice::new(input, 1, chunk_len).expect(LENGTH_INVARIANT);
            let mut output = InterleavedSlice::new_mut(&mut chunk_output, 1, max_output_len)
                .expect(LENGTH_INVARIANT);
            let (_, count) = self
                .inner
                .process_into_buffer(&input, &mut output, None)
                .expect(LENGTH_INVARIANT);
            let dropped_count = self.remaining_delay.min(count);
            self.remaining_delay -= dropped_count;
            resampled.extend_from_slice(&chunk_output[dropped_count..count]);
        }
        self.buffered_samples
            .drain(..self.buffered_samples.len() / chunk_len * chunk_len);
    }
}

/// Resamples a complete signal. `resampling_ratio` is the output sample rate divided by the
/// input's.
pub fn resample(samples: &[f32], resampling_ratio: f64) -> Vec<f32> {
    let mut stages = Vec::new();
    add_resampling_stages(&mut stages, resampling_ratio);
    let mut output = run_stages(&mut stages, samples, true);
    output.resize(
        (samples.len() as f64 * resampling_ratio).ceil() as usize,
        0.0,
    );
    output
}

/// Adds the stages that multiply the rate by `resampling_ratio`.
pub fn add_resampling_stages(stages: &mut Vec<Box<dyn Stage>>, resampling_ratio: f64) {
    // Halving first keeps the resampler's filter short.
    let level = (0.75 / resampling_ratio).log2() as usize;
    stages.push(Box::new(Decimator::new(level)));
    if resampling_ratio != 1.0 {
        stages.push(Box::new(Resampler::new(
            resampling_ratio * (1u64 << level) as f64,
        )));
    }
}
