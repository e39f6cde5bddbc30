//! Scores each cell of a spectrogram for being on a ridge. Noise has a negative mean score.
//!
//! A cell's clarity is its power over the greater of the noise floor and the bins on either side.
//! So a click, a gust or a rise in the noise is not clear, however loud it is. Powers and clarities
//! are natural logarithms here, in which 1 is 4.3 dB.

use std::ops::Range;

use pulp::Simd;

use super::floor::NoiseFloor;
use crate::runtime::simd::{Lanes, Scratch};

/// A cell's flanks are the bins at these distances on each side.
const FLANK_OFFSETS: Range<usize> = 2..8;
const FLANK_RADIUS: usize = FLANK_OFFSETS.end - 1;
/// The mean log of exponentially distributed noise, relative to the log of its mean.
const NOISE_MEAN_LOG: f32 = -0.577;
/// A flank counts for its mean above this. The excess is counted again by half, up to
/// [`MAX_FLANK_SURCHARGE`], since a flank is a noisier estimate of the background than the floor.
const FLANK_THRESHOLD: f32 = NOISE_MEAN_LOG + 0.5;
const MAX_FLANK_SURCHARGE: f32 = 1.0;
/// The clarity of a frame's strongest ridge is capped at this. A weaker cell's cap is lower.
const MAX_CLARITY: f32 = 4.0;
/// A cell less clear than this masks the others less, by [`MASK_SLOPE`] times the difference.
const MASKING_CLARITY: f32 = 3.0;
const MASK_SLOPE: f32 = 4.0;
/// A steady call may fill its clip, so a stationary line keeps half of its clarity, or this much if
/// that is more. It then loses [`PERSISTENCE_DISCOUNT`] times its persistence.
const LINE_CLARITY: f32 = 2.5;
const PERSISTENCE_DISCOUNT: f32 = 3.0;
/// `score = ln(1 + exp(clarity)) - SCORE_OFFSET`.
const SCORE_OFFSET: f32 = 1.2;
/// `ln(1 + exp(x))` is approximated by a parabola within this distance of zero.
const SOFTPLUS_RADIUS: f32 = 2.8;

#[derive(Default)]
pub struct CellScorer {
    snrs: Scratch,
    levels: Scratch,
}

impl CellScorer {
    /// Writes a score for each of `bins` to the start of `scores`. Each lane is one frame.
    #[inline(always)]
    pub fn score<S: Simd>(
        &mut self,
        simd: S,
        powers: &[S::f32s],
        floor: &NoiseFloor,
        bins: Range<usize>,
        scores: &mut [S::f32s],
    ) {
        let zero = Lanes::splat(simd, 0.0);
        // `snrs[i]` is for bin `i - FLANK_RADIUS`. Bin 0 is unreliable, so bin 1 replaces it.
        let snrs = (self.snrs).get_buffer::<S::f32s>(powers.len() + 2 * FLANK_RADIUS + 1);
        let (below, inner) = snrs.split_at_mut(FLANK_RADIUS + 1);
        let (inner, above) = inner.split_at_mut(powers.len() - 1);
        for ((snr, &power), &floor) in inner
            .iter_mut()
            .zip(&powers[1..])
            .zip(&floor.log_power[1..])
        {
            *snr = (Lanes(simd, power).approximate_ln() - floor).1;
        }
        below.fill(inner[0]);
        above.fill((zero + NOISE_MEAN_LOG).1);
        let snrs = &snrs[bins.start..];

        let (mut lower_sum, mut upper_sum) = (zero, zero);
        for offset in FLANK_OFFSETS {
            lower_sum = lower_sum + Lanes(simd, snrs[FLANK_RADIUS - offset]);
            upper_sum = upper_sum + Lanes(simd, snrs[FLANK_RADIUS + offset]);
        }
        let levels = self.levels.get_buffer::<S::f32s>(bins.len());
        let scores = &mut scores[..bins.len()];
        let (floors, lines) = (
            &floor.log_power[bins.clone()],
            &floor.line_amplitude[bins.clone()],
        );
        let mut mask_level = zero + f32::MIN;
        for (i, neighbours) in (0..bins.len()).zip(snrs.array_windows::<{ 2 * FLANK_RADIUS + 2 }>())
        {
            let flank = lower_sum.max(upper_sum) * (FLANK_OFFSETS.len() as f32).recip();
            let excess = (flank - FLANK_THRESHOLD).max(zero);
            let snr = Lanes(simd, neighbours[FLANK_RADIUS]);
            let mut clarity = snr - (excess * 1.5).min(excess + MAX_FLANK_SURCHARGE);
            let mut level = snr + floors[i];
            if lines[i] > 0.0 {
                let (bin, persistence) = (bins.start + i, floor.persistence[bins.start + i]);
                // A call that half fills its clip is partly a line, so brief lines count for less.
                let novel = (Lanes(simd, powers[bin]).sqrt() - lines[i]) * (2.0 - persistence);
                let max_discount = (clarity * 0.5).min(clarity - LINE_CLARITY).max(zero)
                    + PERSISTENCE_DISCOUNT * persistence;
                let novel_level = novel.max(zero).approximate_ln() * 2.0;
                let discount = (level - novel_level).min(max_discount).max(zero);
                (level, clarity) = (level - discount, clarity - discount);
            }
            let shortfall = (clarity - MASKING_CLARITY).min(zero);
            mask_level = mask_level.max(shortfall.mul_add(zero + MASK_SLOPE, level));
            (scores[i], levels[i]) = (clarity.1, level.1);

            let lower_change = Lanes(simd, neighbours[FLANK_RADIUS + 1 - FLANK_OFFSETS.start])
                - Lanes(simd, neighbours[0]);
            let upper_change = Lanes(simd, neighbours[2 * FLANK_RADIUS + 1])
                - Lanes(simd, neighbours[FLANK_RADIUS + FLANK_OFFSETS.start]);
            (lower_sum, upper_sum) = (lower_sum + lower_change, upper_sum + upper_change);
        }

        for (score, &level) in scores.iter_mut().zip(levels.iter()) {
            // The cap falls at half the rate at first, so that a path stays on its harmonic.
            let relative_level = Lanes(simd, level) - mask_level;
            let cap = (relative_level * 0.5).min(relative_level + 1.0) + MAX_CLARITY;
            let clarity = Lanes(simd, *score).min(cap);
            let rise = (clarity + SOFTPLUS_RADIUS)
                .max(zero)
                .min(zero + 2.0 * SOFTPLUS_RADIUS);
            *score = (clarity.max(rise * rise * (0.25 / SOFTPLUS_RADIUS)) - SCORE_OFFSET).1;
        }
    }
}
