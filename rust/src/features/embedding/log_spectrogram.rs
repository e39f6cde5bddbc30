//! A call's spectrogram, on bands that are evenly spaced in pitch.

use std::ops::Range;

use pulp::Simd;

use crate::dsp::band::Band;
use crate::dsp::decibels::db_to_power;
use crate::dsp::series::{build_hann_window, convert_to_db_in_place, extract_padded};
use crate::dsp::spectrogram::Spectrogram;
use crate::runtime::simd::Lanes;
use crate::stats::estimate_power_quantile;

pub const BAND_COUNT: usize = 64;
/// Bands are evenly spaced in Hz below this fraction of the upper band edge.
const KNEE_FRACTION: f64 = 0.01;
const HOPS_PER_FRAME: usize = 5;
/// The limits on the number of frames in a call's spectrogram.
const MIN_FRAMES: usize = 8;
const MAX_FRAMES: usize = 256;
/// The dynamic ranges of the two spectrograms, below the peak.
const RAW_RANGE_DB: f64 = 48.0;
const DENOISED_RANGE_DB: f64 = 25.0;
/// The noise floor is estimated from this many frames, within the larger of the next two distances
/// from the call.
const NOISE_FRAME_COUNT: usize = 32;
const NOISE_RADIUS_FRAMES: usize = 40;
const NOISE_RADIUS_CALL_LENGTHS: usize = 2;
/// Noise seldom exceeds this multiple of its lower quartile.
const QUARTILE_TO_FLOOR: f32 = 3.75;
/// The denoised spectrogram fades out over this distance beyond the call's band.
const MASK_FADE_OCTAVES: f64 = 0.25;

pub type Row = [f32; BAND_COUNT];

pub struct FilterbankAnalyser {
    /// In samples.
    pub frame_len: usize,
    window: Vec<f32>,
    fft_size: usize,
    /// Each band's centre in Hz, its first bin, and the weights from there.
    filters: Vec<(f64, usize, Vec<f32>)>,
}

impl FilterbankAnalyser {
    pub fn new(sample_rate: f64, band_hz: Band, frame_length_s: f64) -> Self {
        let frame_len =
            2 * ((frame_length_s * sample_rate / 2.0).round() as usize).clamp(4, 1 << 15);
        let fft_size = frame_len.next_power_of_two().max(16);
        let (knee_hz, bin) = (KNEE_FRACTION * band_hz.high, sample_rate / fft_size as f64);
        let ratio = (band_hz.high + knee_hz) / (band_hz.low + knee_hz);
        let edge_hz = |i: usize| {
            (band_hz.low + knee_hz) * ratio.powf(i as f64 / (BAND_COUNT + 1) as f64) - knee_hz
        };
        let filter = |i: usize| {
            let centre = edge_hz(i + 1) / bin;
            // At least the frame's frequency resolution, so that zero-padding has no effect.
            let width =
                ((edge_hz(i + 2) - edge_hz(i)) / 2.0).max(sample_rate / frame_len as f64) / bin;
            let index = |bin: f64| (bin.ceil() as usize).min(fft_size / 2);
            let bins = index(centre - width)..index(centre + width);
            let weight = |k: usize| ((1.0 - (k as f64 - centre).abs() / width) / width) as f32;
            (edge_hz(i + 1), bins.start, bins.map(weight).collect())
        };
        Self {
            frame_len,
            window: build_hann_window(frame_len),
            fft_size,
            filters: (0..BAND_COUNT).map(filter).collect(),
        }
    }

    /// Returns the raw and the denoised spectrogram, each in dB above its floor.
    #[inline(always)]
    pub fn compute_log_spectrograms<S: Simd>(
        &self,
        simd: S,
        samples: &[f32],
        call: Range<usize>,
        band_hz: Band,
        margin_fraction: f64,
    ) -> [Vec<Row>; 2] {
        let spectrogram = &mut Spectrogram::new(self.fft_size);
        let floor = self.estimate_noise_floor(simd, spectrogram, samples, &call);
        let margin = (margin_fraction * call.len() as f64) as usize;
        let (len, lead_samples) = (call.len() + 2 * margin, self.frame_len / 2);
        let start = call.start as isize - (margin + lead_samples) as isize;
        let frame_count = (len * HOPS_PER_FRAME / self.frame_len).clamp(MIN_FRAMES, MAX_FRAMES);
        let padded = extract_without_dc(samples, start, len + self.frame_len);
        let rows = self.compute_band_powers(
            simd,
            spectrogram,
            &padded,
            lead_samples..lead_samples + len,
            frame_count,
        );

        let mask: Row = std::array::from_fn(|i| {
            let centre = self.filters[i].0;
            let octaves = (band_hz.low / centre)
                .max(centre / band_hz.high)
                .max(1.0)
                .log2();
            (-(octaves / MASK_FADE_OCTAVES).powi(2)).max(-20.0).exp() as f32
        });
        let mut band_maxima = [1e-30f32; BAND_COUNT];
        let mut raw = vec![[0.0; BAND_COUNT]; frame_count];
        for (i, smoothed) in raw.iter_mut().enumerate() {
            let (before, after) = (
                &rows[i.saturating_sub(1)],
                &rows[(i + 1).min(frame_count - 1)],
            );
            for b in 0..BAND_COUNT {
                smoothed[b] = 0.6 * rows[i][b] + 0.2 * (before[b] + after[b]);
                band_maxima[b] =
                    band_maxima[b].max((smoothed[b] - floor[b]).max(0.01 * smoothed[b]) * mask[b]);
            }
        }
        let max_power = band_maxima.into_iter().fold(0.0, f32::max);
        let [raw_floor, denoised_floor] = [RAW_RANGE_DB, DENOISED_RANGE_DB]
            .map(|range_db| max_power * db_to_power(-range_db) as f32);
        let mut denoised = rows;
        for (raw, denoised) in raw.iter_mut().zip(&mut denoised) {
            for b in 0..BAND_COUNT {
                let excess = (raw[b] - floor[b]).max(0.0) * mask[b];
                denoised[b] = 1.0 + excess / (floor[b] + denoised_floor);
                raw[b] = 1.0 + (raw[b] / raw_floor).min(1e9);
            }
            convert_to_db_in_place(raw);
            convert_to_db_in_place(denoised);
        }
        [raw, denoised]
    }

    /// The noise power in each band. It is zero unless the call and its context together are at
    /// least 1.5 times as long as the call.
    #[inline(always)]
    fn estimate_noise_floor<S: Simd>(
        &self,
        simd: S,
        spectrogram: &mut Spectrogram,
        samples: &[f32],
        call: &Range<usize>,
    ) -> Row {
        let radius =
            (NOISE_RADIUS_CALL_LENGTHS * call.len()).max(NOISE_RADIUS_FRAMES * self.frame_len);
        let last = (call.end + radius).min(samples.len().saturating_sub(self.frame_len / 2));
        let context = call.start.saturating_sub(radius).max(self.frame_len / 2)..last;
        if 2 * context.len() < 3 * call.len() {
            return [0.0; BAND_COUNT];
        }
        let noise_frames =
            self.compute_band_powers(simd, spectrogram, samples, context, NOISE_FRAME_COUNT);
        let mut quartiles = [0.0; BAND_COUNT];
        for (b, quartile) in quartiles.iter_mut().enumerate() {
            let powers: [f32; NOISE_FRAME_COUNT] = std::array::from_fn(|i| noise_frames[i][b]);
            *quartile = estimate_power_quantile(&powers, 0.25);
        }
        std::array::from_fn(|b| {
            let window = &quartiles[b.saturating_sub(2)..BAND_COUNT.min(b + 3)];
            QUARTILE_TO_FLOOR * window.iter().sum::<f32>() / window.len() as f32
        })
    }

    /// The band powers of `frame_count` frames whose centres are evenly spaced over `span`.
    #[inline(always)]
    fn compute_band_powers<S: Simd>(
        &self,
        simd: S,
        spectrogram: &mut Spectrogram,
        samples: &[f32],
        span: Range<usize>,
        frame_count: usize,
    ) -> Vec<Row> {
        let centre = |i: usize| span.start + (2 * i + 1) * span.len() / (2 * frame_count);
        let centres: Vec<usize> = (0..frame_count).map(centre).collect();
        let mut rows = vec![[0.0; BAND_COUNT]; frame_count];
        for (batch, rows) in (centres.chunks(S::F32_LANES)).zip(rows.chunks_mut(S::F32_LANES)) {
            let powers = spectrogram.compute_power_at_centres(simd, samples, batch, &self.window);
            for (b, (_, first, weights)) in self.filters.iter().enumerate() {
                let mut sum = Lanes::splat(simd, 0.0);
                for (&power, &weight) in powers[*first..].iter().zip(weights) {
                    sum = Lanes(simd, power).mul_add(sum.broadcast(weight), sum);
                }
                (rows.iter_mut().zip(sum.to_array())).for_each(|(row, power)| row[b] = power);
            }
        }
        rows
    }
}

/// As [`extract_padded`], minus the DC offset, which would make a step at the padding.
#[inline(always)]
fn extract_without_dc(samples: &[f32], start: isize, len: usize) -> Vec<f32> {
    let mut padded = extract_padded(samples, start, len);
    let end = (samples.len() as isize - start).clamp(0, len as isize) as usize;
    let unpadded = &mut padded[((-start).max(0) as usize).min(end)..end];
    let mut sums = [0.0; 16];
    for chunk in unpadded.chunks(sums.len()) {
        (sums.iter_mut().zip(chunk)).for_each(|(sum, sample)| *sum += sample);
    }
    let dc_offset = sums.iter().sum::<f32>() / unpadded.len().max(1) as f32;
    unpadded.iter_mut().for_each(|sample| *sample -= dc_offset);
    padded
}
