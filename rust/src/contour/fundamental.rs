//! Estimates the fundamental period along a call, with one path over its whole length.
//!
//! Each candidate period is scored by how well a comb of its harmonics fits the spectrum, in a
//! window that is a fixed number of those periods long, so no pitch range is assumed. The comb is
//! that of Camacho and Harris's SWIPE': only prime harmonics count, so that subharmonics gain
//! nothing.

use std::f32::consts::TAU;
use std::ops::Range;
use std::sync::LazyLock;

use pulp::Simd;

use super::formants::find_pitch_path;
use super::ladder::Ladder;
use super::summary::SpanSummary;
use crate::dsp::band::Band;
use crate::dsp::pyramid::{ALIAS_FREE_BANDWIDTH, Pyramid};
use crate::dsp::series::{build_hann_window, interpolate_linear, split_position};
use crate::dsp::spectrogram::Spectrogram;
use crate::runtime::simd::Lanes;

/// The number of candidate periods in a group, which spans half an octave and shares one window.
const GROUP_SIZE: usize = 12;
const CANDIDATES_PER_OCTAVE: f64 = 2.0 * GROUP_SIZE as f64;
const WINDOW_PERIODS: f64 = 5.0;
/// A group is analysed at the pyramid level where its periods are 16 to 32 samples, with this FFT
/// size.
const FFT_SIZE: usize = 256;
pub const MAX_HARMONIC: f64 = 16.0;
/// Frames are this many periods of the strongest component apart.
const HOP_PERIODS: f64 = 3.0;
/// A group's fit is discounted if its pyramid level has less than this fraction of the frame's
/// power.
const MIN_POWER_FRACTION: f32 = 0.25;

/// [`Fundamental::find_lowest`] divides a sound into this many hops, which fill one batch.
const COARSE_HOP_COUNT: usize = 13;
/// It counts the frames whose comb fits at least this well.
const MIN_HARMONIC_FIT: f32 = 0.3;
/// If a call fills its clip, the noise floor is mostly the call, so it is capped at this ratio to
/// the ridge's peak power.
const MAX_NOISE_TO_PEAK: f32 = 0.05;

/// For each bin, the weights of one octave's periods, shortest first.
static COMBS: LazyLock<Vec<[f32; 2 * GROUP_SIZE]>> = LazyLock::new(|| {
    let comb_weight = |harmonic: f32| {
        let count_primes_within = |distance: f32| {
            let primes = [1.0, 2.0, 3.0, 5.0, 7.0, 11.0, 13.0f32].into_iter();
            primes.filter(|p| (harmonic - p).abs() < distance).count() as f32
        };
        (TAU * harmonic).cos() * (count_primes_within(0.25) + count_primes_within(0.75))
            / 2.0
            / harmonic.max(0.25).sqrt()
    };
    let row = |bin| {
        std::array::from_fn(|i| comb_weight(bin as f32 * candidate_to_period(i) as f32 / 16.0))
    };
    (0..FFT_SIZE / 2).map(row).collect()
});

fn candidate_to_period(candidate: usize) -> f64 {
    (candidate as f64 / CANDIDATES_PER_OCTAVE).exp2()
}

/// Frame `i` lies `i * hop` input samples after `start`.
pub struct Fundamental {
    start: usize,
    hop: usize,
    /// In input samples.
    periods: Vec<f32>,
    fits: Vec<f32>,
}

pub struct PitchSearch<'a> {
    pub pyramid: &'a Pyramid,
    pub ladder: &'a Ladder,
    /// The summaries of `span` and of the whole input.
    pub sound: SpanSummary,
    pub calls: SpanSummary,
    pub span: Range<usize>,
    pub limits: Band,
    /// Replaces the range of fundamentals that the ridges imply.
    pub pitch_range: Option<Band>,
}

/// One group's fits and its power above the noise, at every `stride`th frame.
struct GroupFits {
    stride: usize,
    fits: Vec<[f32; GROUP_SIZE]>,
    power: Vec<f32>,
}

impl Fundamental {
    pub fn estimate(search: &PitchSearch) -> Self {
        let pitch = search.sound.pitch.min(search.calls.pitch);
        Self::estimate_with_hop(search, (HOP_PERIODS / pitch) as usize)
    }

    /// The lower tercile of the fundamentals that fit well, from a few frames.
    pub fn find_lowest(search: &PitchSearch) -> Option<f64> {
        let coarse = Self::estimate_with_hop(search, search.span.len().div_ceil(COARSE_HOP_COUNT));
        let frames = coarse.periods.iter().zip(&coarse.fits);
        let mut periods: Vec<f64> = frames
            .filter(|(_, fit)| **fit > MIN_HARMONIC_FIT)
            .map(|(&period, _)| period.into())
            .collect();
        periods.sort_by(f64::total_cmp);
        (periods.len() > 3).then(|| periods[periods.len() * 2 / 3].recip())
    }

    fn estimate_with_hop(search: &PitchSearch, hop: usize) -> Self {
        let PitchSearch { sound, span, .. } = search;
        let frame_count = span.len().div_ceil(hop) + 1;
        let implied_range = Band::new(
            sound.low_pitch.min(search.calls.pitch) / MAX_HARMONIC,
            1.15 * sound.max_frequency,
        );
        let range = search
            .pitch_range
            .unwrap_or(implied_range)
            .clamped_to(search.limits);
        let min_period = range.high.recip().min(span.len() as f64).max(2.0);
        let max_period = range
            .low
            .recip()
            .min(span.len() as f64 / 3.0)
            .max(min_period);
        let candidate = |period: f64| (CANDIDATES_PER_OCTAVE * period.log2()).round() as usize;
        let candidates = candidate(min_period)..candidate(max_period) + 1;
        let first_group = candidates.start / GROUP_SIZE;
        let groups: Vec<GroupFits> = (first_group..candidates.end.div_ceil(GROUP_SIZE))
            .map(|group| vectorized!(simd => GroupFits::new(simd, search, group, hop, frame_count)))
            .collect();

        let candidate_count = GROUP_SIZE * groups.len();
        let (mut fits, mut powers) = (
            vec![0.0; frame_count * candidate_count],
            vec![0.0; frame_count],
        );
        for ((frame, row), max_power) in fits
            .chunks_mut(candidate_count)
            .enumerate()
            .zip(&mut powers)
        {
            let power = |group_fits: &GroupFits| {
                interpolate_linear(&group_fits.power, frame as f64 / group_fits.stride as f64)
            };
            *max_power = groups.iter().map(power).fold(1e-30, f32::max);
            for (group_fits, row) in groups.iter().zip(row.as_chunks_mut::<GROUP_SIZE>().0) {
                let gain = (power(group_fits) / (MIN_POWER_FRACTION * *max_power))
                    .min(1.0)
                    .sqrt();
                let (i, fraction) = split_position(
                    frame as f64 / group_fits.stride as f64,
                    group_fits.fits.len() - 2,
                );
                let (before, after) = (group_fits.fits[i], group_fits.fits[i + 1]);
                *row =
                    std::array::from_fn(|k| gain * (before[k] + fraction * (after[k] - before[k])));
            }
        }
        // Quiet frames get less weight, so that an echo does not change the path.
        let peak_power = powers.iter().fold(0.0, |maximum, power| power.max(maximum));
        let weights: Vec<f32> = powers.iter().map(|p| (p / peak_power).powf(0.1)).collect();
        let candidate_columns =
            candidates.start - first_group * GROUP_SIZE..candidates.end - first_group * GROUP_SIZE;
        let rows: Vec<_> = fits
            .chunks(candidate_count)
            .map(|row| &row[candidate_columns.clone()])
            .collect();
        let harmonic_numbers = candidates
            .clone()
            .map(|i| (candidate_to_period(i) * sound.pitch) as f32);
        let path = find_pitch_path(&rows, &weights, harmonic_numbers, 2 * GROUP_SIZE);
        Self {
            start: span.start,
            hop,
            periods: (path
                .iter()
                .map(|i| candidate_to_period(candidates.start + i) as f32))
            .collect(),
            fits: rows.iter().zip(path).map(|(row, k)| row[k]).collect(),
        }
    }

    /// The period at an input sample, and how well its comb fits there, from about 0 to 1.
    pub fn get_period_and_fit(&self, sample: f64) -> (f64, f32) {
        let frame = (sample - self.start as f64) / self.hop as f64;
        let nearest = split_position(frame + 0.5, self.periods.len() - 1).0;
        (
            self.periods[nearest].into(),
            interpolate_linear(&self.fits, frame),
        )
    }
}

impl GroupFits {
    #[inline(always)]
    fn new<S: Simd>(
        simd: S,
        search: &PitchSearch,
        group: usize,
        hop: usize,
        frame_count: usize,
    ) -> Self {
        let PitchSearch { pyramid, span, .. } = search;
        let level = (group / 2).saturating_sub(4).min(pyramid.levels.len() - 1);
        let fft_size = (16 << (group / 2)) >> level;
        let window_samples = WINDOW_PERIODS * candidate_to_period((group + 1) * GROUP_SIZE);
        let window = build_hann_window((window_samples as usize >> level) & !1);
        let stride = (window_samples as usize / (3 * hop)).max(1);

        let max_frequency = if level == 0 {
            0.5
        } else {
            ALIAS_FREE_BANDWIDTH
        };
        let allowed_bins = search.limits.scaled((fft_size << level) as f64);
        let end_bin = (((max_frequency * fft_size as f64) as usize)
            .min(allowed_bins.high as usize + 3))
        .min(FFT_SIZE / 2);
        let first_bin = (allowed_bins.low as usize)
            .saturating_sub(2)
            .clamp(2, end_bin);
        let analysis = search.ladder.select_scale(window_samples as usize);
        let floor = search
            .ladder
            .get_floor(analysis, span.start.midpoint(span.end));
        let floor_window_len = analysis.scale.window_len();
        let compute_noise = |bin: usize| {
            let floor_bin =
                (bin * floor_window_len / (fft_size << level)).min(floor.log_power.len() - 1);
            let line = search.calls.novelty * floor.line_amplitude[floor_bin];
            let noise = floor.quiet_log_power[floor_bin].exp() * floor_window_len as f32
                / window_samples as f32;
            (noise + line * line).min(MAX_NOISE_TO_PEAK * search.sound.peak_power)
        };
        let noise: Vec<f32> = (0..end_bin).map(compute_noise).collect();
        let combs = || {
            COMBS[..end_bin]
                .iter()
                .map(|x| &x[group % 2 * GROUP_SIZE..][..GROUP_SIZE])
        };
        let norms: [f32; GROUP_SIZE] = std::array::from_fn(|k| {
            let squares = combs().map(|comb| comb[k].max(0.0).powi(2));
            (squares.sum::<f32>() + 1e-9).sqrt().recip()
        });

        let centres: Vec<usize> = (0..frame_count.div_ceil(stride) + 2)
            .map(|i| (span.start + i * stride * hop) >> level)
            .collect();
        let (mut fits, mut power) = (Vec::new(), Vec::new());
        let (mut spectrogram, zero) = (Spectrogram::new(fft_size), Lanes::splat(simd, 0.0));
        for batch in centres.chunks(S::F32_LANES) {
            let spectra =
                spectrogram.compute_power_at_centres(simd, &pyramid.levels[level], batch, &window);
            let (mut sums, mut norm, mut total) = ([zero; GROUP_SIZE], zero + 1e-20, zero);
            for (bin, comb) in combs().enumerate().skip(first_bin) {
                let excess = (Lanes(simd, spectra[bin]) - zero.broadcast(noise[bin])).max(zero);
                let amplitude = excess.sqrt();
                let compressed = amplitude.sqrt();
                (norm, total) = (norm + amplitude, total + excess);
                for k in 0..GROUP_SIZE {
                    sums[k] = compressed.mul_add(zero.broadcast(comb[k]), sums[k]);
                }
            }
            let (norm, mut scaled) = (norm.sqrt(), [zero.to_array(); GROUP_SIZE]);
            for k in 0..GROUP_SIZE {
                scaled[k] = (sums[k] * norms[k] / norm).to_array();
            }
            fits.extend((0..batch.len()).map(|lane| scaled.map(|lane_fits| lane_fits[lane])));
            power.extend(
                &(total * (window.len() as f32 / fft_size as f32)).to_array()[..batch.len()],
            );
        }
        Self {
            stride,
            fits,
            power,
        }
    }
}
