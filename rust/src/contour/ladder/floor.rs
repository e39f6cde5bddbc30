//! The background of one scale: a floor that is smooth across frequency, and stationary lines.

use std::ops::Range;

use pulp::Simd;

use super::scale::Scale;
use crate::dsp::series::exponentiate;
use crate::dsp::spectrogram::Spectrogram;
use crate::runtime::simd::{Lanes, MAX_LANES, transpose_into_rows};

const MAX_SAMPLED_FRAMES: usize = 96;
/// The floor is a running median over this many bins on each side.
const SMOOTHING_RADIUS: usize = 8;
/// The quantile of the quietest frames.
const LOW_QUANTILE: f32 = 0.04;
/// A constant line is present at both ends of the span, to within this many noise amplitudes.
const LINE_SPREAD: f32 = 1.4;
/// The median amplitude of a fluctuating line, such as a band of noise, is at most this many times
/// that of the quietest frames.
const MAX_FLUCTUATION_RATIO: f32 = 5.0;
/// A line is a pure tone at this log power (35 dB) above the floor.
const PURE_TONE_LOG_SNR: f32 = 8.0;
/// A line's power is reduced by this multiple of the noise, so that noise alone has no line.
const LINE_MARGIN: f32 = 1.5;
/// A line that lasts this many periods is as likely to be background as to be a call.
const BACKGROUND_PERIODS: f32 = 3000.0;
/// Powers are clamped to this range, relative to the input's peak. Lower ones are rounding error.
const LOG_POWER_RANGE: Range<f32> = -28.0..4.0;

/// Each vector has a value for each bin.
pub struct NoiseFloor {
    /// The natural logarithm of the mean noise power, from the median frame.
    pub log_power: Vec<f32>,
    /// The mean noise power itself.
    pub power: Vec<f32>,
    /// The logarithm from the quietest frames, which is valid when calls fill most of the time.
    pub quiet_log_power: Vec<f32>,
    /// The amplitude of any stationary line, such as mains hum.
    pub line_amplitude: Vec<f32>,
    /// From 0 to 1, that a line lasts too many periods to be a call.
    pub persistence: Vec<f32>,
}

impl NoiseFloor {
    /// `signal` is the scale's pyramid level, and `span` is in input samples.
    pub fn estimate(signal: &[f32], scale: Scale, span: Range<usize>) -> Self {
        let free_len = span.len().saturating_sub(scale.window_len());
        let frame_count = (free_len / scale.hop() + 2).min(MAX_SAMPLED_FRAMES);
        let first_centre = span.start + (span.len() - free_len) / 2;
        let input_ends = [
            scale.fft_size / 2,
            signal.len().saturating_sub(scale.fft_size / 2),
        ];
        let centres: Vec<usize> = (0..frame_count)
            .map(|i| (first_centre + i * free_len / (frame_count - 1)) >> scale.level)
            .chain(input_ends)
            .collect();
        let window_count = span.len() as f32 / scale.window_len() as f32;
        let persistence = (0..scale.bin_count())
            .map(|bin| bin as f32 * window_count)
            .map(|period_count| period_count / (period_count + BACKGROUND_PERIODS))
            .collect();
        vectorized!(simd => Self::from_frames(simd, signal, scale, &centres, persistence))
    }

    /// The last two of `centres` are at the ends of the input, and the others are within the span.
    #[inline(always)]
    fn from_frames<S: Simd>(
        simd: S,
        signal: &[f32],
        scale: Scale,
        centres: &[usize],
        persistence: Vec<f32>,
    ) -> Self {
        let (bin_count, frame_count) = (scale.bin_count(), centres.len() - 2);
        let mut rows = vec![0.0; centres.len().next_multiple_of(MAX_LANES) * bin_count];
        let mut spectrogram = Spectrogram::new(scale.fft_size);
        for (index, batch) in centres.chunks(S::F32_LANES).enumerate() {
            let powers = spectrogram.compute_real_power(simd, signal, batch);
            let batch_rows = &mut rows[index * S::F32_LANES * bin_count..];
            transpose_into_rows(simd, &powers[..bin_count], batch_rows, bin_count);
        }
        for values in rows.chunks_exact_mut(S::F32_LANES) {
            Lanes::load(simd, values).approximate_ln().store(values);
        }

        let low_rank = (LOW_QUANTILE * frame_count as f32) as usize;
        let table = Table {
            values: &rows,
            row_count: frame_count,
            row_stride: bin_count,
            column_count: bin_count,
        };
        let (medians, lows) = (
            table.select(simd, frame_count / 2),
            table.select(simd, low_rank),
        );
        let log_power = estimate_smooth_floor(simd, &medians, frame_count / 2, frame_count);
        let mut quiet_log_power = estimate_smooth_floor(simd, &lows, low_rank, frame_count);
        let mut line_amplitude = vec![0.0; bin_count];
        for bin in (0..bin_count).step_by(S::F32_LANES) {
            let floor = Lanes::load(simd, &log_power[bin..]);
            let quiet_floor = &mut quiet_log_power[bin..];
            Lanes::load(simd, quiet_floor).min(floor).store(quiet_floor);
            let noise = to_amplitude(floor);
            let median = to_amplitude(Lanes::load(simd, &medians[bin..]));
            let get_row = |row: usize| &rows[row * bin_count + bin..];
            // A pure tone with silence on both sides is a call, although it fills the unpadded
            // span.
            let is_pure =
                Lanes::load(simd, &medians[bin..]).greater_than(floor + PURE_TONE_LOG_SNR);
            let input_ends = Lanes::load(simd, get_row(frame_count))
                .max(Lanes::load(simd, get_row(frame_count + 1)));
            let input_ends = is_pure.select(input_ends, floor.broadcast(LOG_POWER_RANGE.end));
            let ends = to_amplitude(
                Lanes::load(simd, get_row(0))
                    .min(Lanes::load(simd, get_row(frame_count - 1)))
                    .min(input_ends),
            );
            let constant = (ends + noise * LINE_SPREAD).min(median);
            let low = to_amplitude(Lanes::load(simd, &lows[bin..]).min(input_ends));
            let fluctuating = median.min(low * MAX_FLUCTUATION_RATIO).max(constant);
            let line = constant + (fluctuating - constant) * Lanes::load(simd, &persistence[bin..]);
            let excess = line * line - noise * noise * LINE_MARGIN;
            (excess.max(noise.broadcast(0.0)).sqrt()).store(&mut line_amplitude[bin..]);
        }
        Self {
            power: exponentiate(log_power.clone()),
            log_power,
            quiet_log_power,
            line_amplitude,
            persistence,
        }
    }
}

#[inline(always)]
fn to_amplitude<S: Simd>(log_power: Lanes<S>) -> Lanes<S> {
    (log_power * 0.5).exp()
}

/// The log of the mean noise power, from each bin's log power of `rank` among `frame_count` frames.
#[inline(always)]
fn estimate_smooth_floor<S: Simd>(
    simd: S,
    log_powers: &[f32],
    rank: usize,
    frame_count: usize,
) -> Vec<f32> {
    // The power of Gaussian noise is exponentially distributed. The fraction is the median of the
    // order statistic's own distribution.
    let fraction = (rank as f32 + 2.0 / 3.0) / (frame_count as f32 + 1.0 / 3.0);
    let bias = (-(1.0 - fraction).ln()).ln();
    let padded: Vec<f32> = (0..log_powers.len() + 2 * SMOOTHING_RADIUS)
        .map(|i| {
            i.saturating_sub(SMOOTHING_RADIUS)
                .clamp(1, log_powers.len() - 1)
        })
        .map(|bin| log_powers[bin] - bias)
        .collect();
    let neighbours = Table {
        values: &padded,
        row_count: 2 * SMOOTHING_RADIUS + 1,
        row_stride: 1,
        column_count: log_powers.len(),
    };
    neighbours.select(simd, SMOOTHING_RADIUS)
}

/// Log powers, in rows that may overlap. `column_count` is a multiple of [`MAX_LANES`].
struct Table<'a> {
    values: &'a [f32],
    row_count: usize,
    row_stride: usize,
    column_count: usize,
}

impl Table<'_> {
    /// Each column's value of `rank`, by bisection, which vectorises where sorting does not.
    #[inline(always)]
    fn select<S: Simd>(&self, simd: S, rank: usize) -> Vec<f32> {
        const BISECTION_COUNT: usize = 9;
        const VECTOR_COUNT: usize = 2;
        let mut selected = vec![0.0; self.column_count];
        let (zero, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));
        for (group, output) in (selected.chunks_exact_mut(VECTOR_COUNT * S::F32_LANES)).enumerate()
        {
            let columns = &self.values[group * output.len()..];
            let mut step = (LOG_POWER_RANGE.end - LOG_POWER_RANGE.start) / 2.0;
            let mut thresholds = [zero + LOG_POWER_RANGE.start + step; VECTOR_COUNT];
            for _ in 0..BISECTION_COUNT {
                let mut counts = [zero; VECTOR_COUNT];
                for row in 0..self.row_count {
                    let values = &columns[row * self.row_stride..][..output.len()];
                    for k in 0..VECTOR_COUNT {
                        let value = Lanes::load(simd, &values[k * S::F32_LANES..]);
                        counts[k] =
                            counts[k] + thresholds[k].greater_than(value).select_or_zero(one);
                    }
                }
                step /= 2.0;
                for k in 0..VECTOR_COUNT {
                    let is_too_high = counts[k].greater_than(zero + rank as f32);
                    thresholds[k] = is_too_high.select(thresholds[k] - step, thresholds[k] + step);
                }
            }
            for k in 0..VECTOR_COUNT {
                thresholds[k].store(&mut output[k * S::F32_LANES..]);
            }
        }
        selected
    }
}
