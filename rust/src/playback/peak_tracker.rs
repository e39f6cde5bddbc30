//! Finds the spectral peak of each consecutive, non-overlapping frame, after spectral mean
//! subtraction.
//!
//! The detector's noise floor looks one second ahead. Live playback cannot wait for that, so this
//! floor is causal.

use pulp::Simd;

use crate::detect::noise_floor::is_gap_free;
use crate::detect::stft_plan::StftPlan;
use crate::dsp::decibels::db_to_power;
use crate::dsp::series::convert_to_db_in_place;
use crate::dsp::spectrogram::{
    NOISE_BANDWIDTH_BINS, Spectrogram, get_lane_value, interpolate_peak_offset,
};
use crate::stats::compute_nonnegative_median;

/// The time constant of the running mean level.
const TIME_CONSTANT_FRAMES: f32 = 1000.0;
/// A frame's difference from the mean is clamped to this, so that calls barely raise the mean.
const MAX_UPDATE_DB: f32 = 12.0;
/// The mean power of noise is this far above its mean level.
const MEAN_LEVEL_TO_POWER_DB: f32 = 2.5;
/// The floor is capped at this ratio (30 dB) to the band's median, so that a strong stationary tone
/// stays audible.
const MAX_FLOOR_TO_MEDIAN: f32 = 1000.0;
/// A component extends over the adjacent bins with this ratio (6 dB) to the floor.
const MIN_COMPONENT_SNR: f32 = 4.0;
/// The floor is recomputed from the mean at this interval.
const FLOOR_UPDATE_FRAMES: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Peak {
    pub frequency_hz: f32,
    /// The amplitude after the noise is suppressed.
    pub amplitude: f32,
    /// The ratio of its power to the floor.
    pub snr: f32,
}

pub struct PeakTracker {
    plan: StftPlan,
    buffered_samples: Vec<f32>,
    spectrogram: Spectrogram,
    background: Background,
    last_frequency_hz: f32,
}

/// The noise estimate of each bin in the band.
struct Background {
    frame_count: usize,
    mean_levels_db: Vec<f32>,
    floor: Vec<f32>,
    /// The peak is the bin with the largest `power * weight`.
    weights: Vec<f32>,
    levels_db: Vec<f32>,
}

impl PeakTracker {
    pub fn new(plan: StftPlan) -> Self {
        let bin_count = plan.band_bins().len();
        Self {
            buffered_samples: Vec::new(),
            spectrogram: Spectrogram::new(plan.fft_size),
            background: Background {
                frame_count: 0,
                mean_levels_db: vec![0.0; bin_count],
                floor: vec![1e-30; bin_count],
                weights: vec![1.0; bin_count],
                levels_db: vec![0.0; bin_count],
            },
            last_frequency_hz: 0.0,
            plan,
        }
    }

    /// A peak for each frame that `samples` completes.
    pub fn push(&mut self, samples: &[f32], is_last: bool) -> Vec<Peak> {
        let frame_len = self.plan.window.len();
        self.buffered_samples.extend_from_slice(samples);
        let starts: Vec<usize> = (0..self.buffered_samples.len() / frame_len)
            .map(|i| i * frame_len)
            .collect();
        let mut peaks = vectorized!(simd => self.find_peaks(simd, &starts));
        self.buffered_samples.drain(..starts.len() * frame_len);
        self.last_frequency_hz = peaks
            .last()
            .map_or(self.last_frequency_hz, |peak| peak.frequency_hz);
        if is_last && !self.buffered_samples.is_empty() {
            // Padding a frame would make a click, so the sound fades out instead.
            peaks.push(Peak {
                frequency_hz: self.last_frequency_hz,
                amplitude: 0.0,
                snr: 0.0,
            });
        }
        peaks
    }

    #[inline(always)]
    fn find_peaks<S: Simd>(&mut self, simd: S, starts: &[usize]) -> Vec<Peak> {
        let (plan, band) = (&self.plan, self.plan.band_bins());
        let mut peaks = Vec::with_capacity(starts.len());
        let mut spectrum = vec![0.0; band.len() + 2];
        let tone_width_bins =
            NOISE_BANDWIDTH_BINS * plan.fft_size as f32 / plan.window.len() as f32;
        let mut score_bits = vec![0; band.len()];
        for batch in starts.chunks(S::F32_LANES) {
            let spectra = self.spectrogram.compute_power_from_starts(
                simd,
                &self.buffered_samples,
                batch,
                &plan.window,
            );
            for (lane, &start) in batch.iter().enumerate() {
                for (i, power) in spectrum.iter_mut().enumerate() {
                    *power = get_lane_value::<S>(spectra, band.start - 1 + i, lane);
                }
                let powers = &spectrum[1..=band.len()];
                if is_gap_free(&self.buffered_samples[start..][..plan.window.len()]) {
                    self.background.update(powers);
                }
                // Positive floats have the same order as their bit patterns, whose maximum
                // vectorises.
                for ((bits, power), weight) in score_bits
                    .iter_mut()
                    .zip(powers)
                    .zip(&self.background.weights)
                {
                    *bits = (power * weight).to_bits();
                }
                let best = score_bits.iter().fold(0, |best, &bits| best.max(bits));
                let bin = score_bits
                    .iter()
                    .position(|&bits| bits == best)
                    .unwrap_or(0);
                let offset =
                    interpolate_peak_offset(spectrum[bin], spectrum[bin + 1], spectrum[bin + 2]);
                peaks.push(Peak {
                    frequency_hz: ((band.start + bin) as f32 + offset) * plan.bin_width_hz(),
                    amplitude: self
                        .background
                        .estimate_amplitude(powers, bin, tone_width_bins),
                    snr: powers[bin] / self.background.floor[bin],
                });
            }
        }
        peaks
    }
}

impl Background {
    /// The amplitude of the component that peaks in `bin`. A stationary tone covers
    /// `tone_width_bins`.
    #[inline(always)]
    fn estimate_amplitude(&self, powers: &[f32], bin: usize, tone_width_bins: f32) -> f32 {
        // A steep sweep covers more bins within one frame, so its peak bin alone would
        // underestimate it.
        let is_in_component = |i: &usize| powers[*i] > MIN_COMPONENT_SNR * self.floor[*i];
        let below = (0..bin).rev().take_while(is_in_component);
        let component_bins = below.chain((bin + 1..powers.len()).take_while(is_in_component));
        let peak = powers[bin];
        let power =
            peak.max((peak + component_bins.map(|i| powers[i]).sum::<f32>()) / tone_width_bins);
        // A Wiener gain, in which the noise is the expected maximum over all bins rather than the
        // floor.
        let noise = self.floor[bin] * (1.0 + powers.len() as f32 / tone_width_bins).ln();
        power.sqrt() * (peak / (peak + noise))
    }

    #[inline(always)]
    fn update(&mut self, powers: &[f32]) {
        self.frame_count += 1;
        self.levels_db.copy_from_slice(powers);
        convert_to_db_in_place(&mut self.levels_db);
        let weight = 1.0 / TIME_CONSTANT_FRAMES.min(self.frame_count as f32);
        let max_update_db = if self.frame_count < FLOOR_UPDATE_FRAMES {
            f32::MAX
        } else {
            MAX_UPDATE_DB
        };
        for (mean, level) in self.mean_levels_db.iter_mut().zip(&self.levels_db) {
            *mean += weight * (level - *mean).clamp(-max_update_db, max_update_db);
        }
        if self.frame_count < FLOOR_UPDATE_FRAMES
            || self.frame_count.is_multiple_of(FLOOR_UPDATE_FRAMES)
        {
            for (floor, mean) in self.floor.iter_mut().zip(&self.mean_levels_db) {
                *floor = db_to_power((mean + MEAN_LEVEL_TO_POWER_DB).into()) as f32;
            }
            let median = compute_nonnegative_median(&self.floor);
            for (floor, weight) in self.floor.iter_mut().zip(&mut self.weights) {
                *floor = floor.min(MAX_FLOOR_TO_MEDIAN * median);
                // A weak harmonic where the recorder is insensitive must not outscore the call
                // itself.
                *weight = 1.0 / floor.max(median);
            }
        }
    }
}
