//! Converts the samples of one part of a recording to scored frames, as a stream.

use std::ops::Range;

use pulp::Simd;

use super::frame_scorer::{CONTEXT_FRAMES, FrameScorer};
use crate::detect::frame::Frame;
use crate::detect::noise_floor::{
    BLOCK_FRAMES, FLOOR_RADIUS_BLOCKS, NoiseStatistics, compute_inverse_floor, is_gap_free,
};
use crate::detect::stft_plan::StftPlan;
use crate::dsp::pyramid::Decimator;
use crate::dsp::spectrogram::Spectrogram;

/// Samples are buffered until their noise floor is known, and dropped when half of the buffer is
/// consumed.
const BUFFERED_BLOCKS: usize = 2 * FLOOR_RADIUS_BLOCKS + 4;

pub struct Scanner {
    plan: StftPlan,
    /// The lengths of the whole recording: in samples of the plan's level, and in frames.
    decimated_len: usize,
    frame_count: usize,
    min_described_score: f32,
    required_samples: Range<usize>,
    received_count: usize,
    decimator: Decimator,
    signal: Vec<f32>,
    /// The index, at the plan's level, of the first sample in `signal`.
    signal_start: usize,
    unmeasured_blocks: Range<usize>,
    unscanned_blocks: Range<usize>,
    /// The statistics of the blocks immediately before `unmeasured_blocks`.
    noise_statistics: Vec<NoiseStatistics>,
    spectrogram: Spectrogram,
    scorer: FrameScorer,
    track: Vec<Frame>,
}

impl Scanner {
    /// The number of blocks in a recording of `input_len` samples. A scanner covers any range of
    /// them.
    pub fn count_blocks(plan: &StftPlan, input_len: usize) -> usize {
        plan.frame_count(input_len).div_ceil(BLOCK_FRAMES)
    }

    /// Frames that score no more than `min_described_score` get only their score, which is faster.
    pub fn new(
        plan: StftPlan,
        input_len: usize,
        blocks: Range<usize>,
        min_described_score: f32,
    ) -> Self {
        let block_count = Self::count_blocks(&plan, input_len);
        let blocks = blocks.start.min(block_count)..blocks.end.min(block_count);
        let noise_blocks = blocks.start.saturating_sub(FLOOR_RADIUS_BLOCKS)
            ..block_count.min(blocks.end + FLOOR_RADIUS_BLOCKS);
        let margin = plan.window.len() + Decimator::SUPPORT_RADIUS;
        let signal_start = (noise_blocks.start * BLOCK_FRAMES * plan.hop).saturating_sub(margin);
        let end = noise_blocks.end * BLOCK_FRAMES * plan.hop + margin;
        let mut scorer = FrameScorer::default();
        scorer.measures_energy = min_described_score == f32::NEG_INFINITY;
        Self {
            decimated_len: input_len.div_ceil(1 << plan.level),
            frame_count: plan.frame_count(input_len),
            min_described_score,
            required_samples: signal_start << plan.level..input_len.min(end << plan.level),
            received_count: 0,
            decimator: Decimator::new(plan.level),
            signal: Vec::with_capacity(
                (end.min(input_len >> plan.level)
                    .saturating_sub(signal_start))
                .min(BUFFERED_BLOCKS * BLOCK_FRAMES * plan.hop),
            ),
            signal_start,
            unmeasured_blocks: noise_blocks,
            noise_statistics: Vec::new(),
            spectrogram: Spectrogram::new(plan.fft_size),
            scorer,
            track: Vec::with_capacity(blocks.len() * BLOCK_FRAMES),
            unscanned_blocks: blocks,
            plan,
        }
    }

    /// The input samples to push, in order.
    pub fn required_samples(&self) -> Range<usize> {
        self.required_samples.clone()
    }

    pub fn push(&mut self, samples: &[f32]) {
        // Small chunks keep the signal in the cache, and keep its buffer independent of
        // `samples.len()`.
        for chunk in samples.chunks((BLOCK_FRAMES * self.plan.hop) << self.plan.level) {
            self.received_count += chunk.len();
            let is_last = self.received_count >= self.required_samples.len();
            self.decimator.push(chunk, is_last, &mut self.signal);
            vectorized!(simd => self.process_ready_blocks(simd));
        }
    }

    pub fn push_i16(&mut self, samples: &[i16]) {
        let mut floats = [0.0; 4096];
        for chunk in samples.chunks(floats.len()) {
            vectorized!(_simd => for (float, &sample) in floats.iter_mut().zip(chunk) {
                *float = f32::from(sample) / 32_768.0;
            });
            self.push(&floats[..chunk.len()]);
        }
    }

    /// The frames completed since the last call.
    pub fn take_frames(&mut self) -> Vec<Frame> {
        std::mem::take(&mut self.track)
    }

    fn block_frames(&self, block: usize) -> Range<usize> {
        block * BLOCK_FRAMES..self.frame_count.min((block + 1) * BLOCK_FRAMES)
    }

    /// Where a frame starts in `signal`.
    fn frame_start(&self, frame: usize) -> usize {
        self.plan.frame_start(frame, self.decimated_len) - self.signal_start
    }

    #[inline(always)]
    fn process_ready_blocks<S: Simd>(&mut self, simd: S) {
        while !self.unmeasured_blocks.is_empty() {
            let frames = self.block_frames(self.unmeasured_blocks.start);
            if self.frame_start(frames.end - 1) + self.plan.window.len() > self.signal.len() {
                break;
            }
            let starts: Vec<usize> = frames.map(|frame| self.frame_start(frame)).collect();
            let statistics = NoiseStatistics::measure(
                simd,
                &self.plan,
                &mut self.spectrogram,
                &self.signal,
                &starts,
            );
            self.noise_statistics.push(statistics);
            self.unmeasured_blocks.start += 1;
        }
        while !self.unscanned_blocks.is_empty()
            && (self.unmeasured_blocks.is_empty()
                || self.unmeasured_blocks.start > self.unscanned_blocks.start + FLOOR_RADIUS_BLOCKS)
        {
            self.scan_block(simd, self.unscanned_blocks.start);
            self.unscanned_blocks.start += 1;
        }
        if !self.unscanned_blocks.is_empty() {
            let first = (self.unscanned_blocks.start * BLOCK_FRAMES).saturating_sub(CONTEXT_FRAMES);
            let consumed_len = self.frame_start(first).min(self.signal.len());
            // Draining is cheap once at least half of the buffer is consumed.
            if 2 * consumed_len > self.signal.len()
                && self.unmeasured_blocks.start > self.unscanned_blocks.start
            {
                self.signal.drain(..consumed_len);
                self.signal_start += consumed_len;
            }
        }
    }

    #[inline(always)]
    fn scan_block<S: Simd>(&mut self, simd: S, block: usize) {
        let oldest_block = self.unmeasured_blocks.start - self.noise_statistics.len();
        let first = block.saturating_sub(FLOOR_RADIUS_BLOCKS);
        self.noise_statistics.drain(..first - oldest_block);
        let context_count = self
            .noise_statistics
            .len()
            .min(block + FLOOR_RADIUS_BLOCKS + 1 - first);
        let inverse_floor =
            compute_inverse_floor(&self.plan, &self.noise_statistics[..context_count]);

        let frames = self.block_frames(block);
        let starts: Vec<usize> = (frames.start..frames.end + 2 * CONTEXT_FRAMES)
            .map(|frame| {
                self.frame_start(
                    frame
                        .saturating_sub(CONTEXT_FRAMES)
                        .min(self.frame_count - 1),
                )
            })
            .collect();
        let Self {
            plan,
            scorer,
            signal,
            ..
        } = self;
        scorer.score_frames(
            simd,
            plan,
            &mut self.spectrogram,
            signal,
            &starts,
            &inverse_floor,
        );
        for (column, &start) in starts
            .iter()
            .enumerate()
            .skip(CONTEXT_FRAMES)
            .take(frames.len())
        {
            let frame =
                scorer.describe_frame::<S>(plan, column, &inverse_floor, self.min_described_score);
            // The edge of digital silence is a click. In an ultrasonic band, clutter subtraction
            // already removes it.
            let is_gap_edge =
                !plan.is_ultrasonic && !is_gap_free(&signal[start..][..plan.window.len()]);
            self.track
                .push(if is_gap_edge { Frame::default() } else { frame });
        }
    }
}
