//! Finds each frame's strongest component, and scores it against the noise floor and the clutter.

use std::ops::Range;

use pulp::Simd;

use crate::detect::frame::Frame;
use crate::detect::stft_plan::{NEIGHBOUR_SUBBANDS, StftPlan};
use crate::dsp::series::convert_to_db_in_place;
use crate::dsp::spectrogram::{
    Spectrogram, compute_mean_snr_db, get_lane_value, interpolate_peak_offset,
};
use crate::runtime::simd::{Lanes, Scratch};

/// A block is scored with this many extra frames on each side.
pub const CONTEXT_FRAMES: usize = 8;

/// Working memory for scoring consecutive blocks.
#[derive(Default)]
pub struct FrameScorer {
    pub measures_energy: bool,
    /// The power spectra, in the spectrogram's batch layout.
    spectra: Scratch,
    /// `scores` and `mean_levels_db` have a row for each subband and a column for each frame.
    scores: Vec<f32>,
    mean_levels_db: Vec<f32>,
    clutter_sums: Vec<f32>,
    column_count: usize,
    best_scores: Vec<f32>,
    energies: Vec<f32>,
}

impl FrameScorer {
    /// Scores the frames from `starts`.
    #[inline(always)]
    pub fn score_frames<S: Simd>(
        &mut self,
        simd: S,
        plan: &StftPlan,
        spectrogram: &mut Spectrogram,
        signal: &[f32],
        starts: &[usize],
        inverse_floor: &[f32],
    ) {
        let (lane_count, bin_count) = (S::F32_LANES, plan.fft_size / 2);
        self.column_count = starts.len().next_multiple_of(lane_count);
        for rows in [&mut self.scores, &mut self.mean_levels_db] {
            rows.resize(plan.subbands.len() * self.column_count, 0.0);
        }
        self.energies.resize(self.column_count, 0.0);
        let stored_spectra = self
            .spectra
            .get_buffer::<S::f32s>(self.column_count / lane_count * bin_count);
        for (i, (batch, stored_spectra)) in starts
            .chunks(lane_count)
            .zip(stored_spectra.chunks_mut(bin_count))
            .enumerate()
        {
            let spectra = spectrogram.compute_power_from_starts(simd, signal, batch, &plan.window);
            stored_spectra.copy_from_slice(spectra);
            if self.measures_energy {
                let mut energy = Lanes::splat(simd, 0.0);
                for &power in &spectra[plan.band_bins()] {
                    energy = energy + Lanes(simd, power);
                }
                energy.store(&mut self.energies[i * lane_count..]);
            }
            for (row, subband) in plan.subbands.iter().enumerate() {
                let (index, inverses) = (
                    row * self.column_count + i * lane_count,
                    &inverse_floor[subband.clone()],
                );
                compute_mean_snr_db(
                    simd,
                    &spectra[subband.clone()],
                    inverses,
                    &mut self.mean_levels_db[index..],
                )
                .store(&mut self.scores[index..]);
            }
        }
        convert_to_db_in_place(&mut self.scores);
        if plan.is_ultrasonic {
            self.subtract_clutter(plan);
        }
        self.best_scores.clear();
        self.best_scores.resize(self.column_count, f32::MIN);
        for subband in plan.searched_subbands.clone() {
            for (best, &score) in self
                .best_scores
                .iter_mut()
                .zip(&self.scores[subband * self.column_count..])
            {
                *best = if score > *best { score } else { *best };
            }
        }
    }

    /// A call is narrow in time or in frequency, whereas insects, rain and rustling are broad in
    /// both.
    #[inline(always)]
    fn subtract_clutter(&mut self, plan: &StftPlan) {
        let radius = plan
            .seconds_to_hops(plan.constants.clutter_radius_s)
            .clamp(1, CONTEXT_FRAMES);
        let (column_count, interior_len) = (self.column_count, self.column_count - 2 * radius);
        let add = |sums: &mut [f32], values: &[f32]| {
            sums.iter_mut()
                .zip(values)
                .for_each(|(sum, value)| *sum += value);
        };
        self.clutter_sums.resize(2 * column_count, 0.0);
        for subband in plan.searched_subbands.clone() {
            self.clutter_sums.fill(0.0);
            let (subband_sums, time_sums) = self.clutter_sums.split_at_mut(column_count);
            let neighbours = subband.saturating_sub(NEIGHBOUR_SUBBANDS)
                ..plan.subbands.len().min(subband + NEIGHBOUR_SUBBANDS + 1);
            for row in neighbours.clone() {
                add(subband_sums, &self.mean_levels_db[row * column_count..]);
            }
            for shift in 0..=2 * radius {
                add(&mut time_sums[..interior_len], &subband_sums[shift..]);
            }
            let scale = 1.0 / (neighbours.len() * (2 * radius + 1)) as f32;
            let scores = &mut self.scores[subband * column_count + radius..][..interior_len];
            for (score, &sum) in scores.iter_mut().zip(time_sums.iter()) {
                *score -= if sum > 0.0 { sum * scale } else { 0.0 };
            }
        }
    }

    /// Frame `column` of the last scored block. Its peak is measured only if it scores above
    /// `min_score`.
    #[inline(always)]
    pub fn describe_frame<S: Simd>(
        &mut self,
        plan: &StftPlan,
        column: usize,
        inverse_floor: &[f32],
        min_score: f32,
    ) -> Frame {
        let score = self.best_scores[column];
        if score <= min_score {
            return Frame {
                score,
                ..Frame::default()
            };
        }
        let (batch, bin_count) = (column / S::F32_LANES, plan.fft_size / 2);
        let spectra =
            &self.spectra.get_buffer::<S::f32s>((batch + 1) * bin_count)[batch * bin_count..];
        let power = |bin: usize| get_lane_value::<S>(spectra, bin, column % S::F32_LANES);
        let snr = |bin: usize| power(bin) * inverse_floor[bin];

        let constants = &plan.constants;
        // The best score may be a harmonic's, where the floor is lower.
        let min_subband_score = (score - constants.subband_range_db)
            .max(0.75 * score)
            .min(score);
        let candidate_subbands = (plan.searched_subbands.clone()).filter(|subband| {
            self.scores[subband * self.column_count + column] >= min_subband_score
        });
        let band = plan.band_bins();
        let peak_bins =
            candidate_subbands.map(|subband| find_argmax(plan.subbands[subband].clone(), snr));
        let bin = peak_bins
            .reduce(|a, b| if power(b) > power(a) { b } else { a })
            .unwrap_or(band.start);

        let is_in_component = |other: &usize| {
            power(*other) > constants.min_edge_to_peak * power(bin)
                && snr(*other) > constants.min_edge_snr
        };
        let low_bin = (band.start..bin)
            .rev()
            .take_while(is_in_component)
            .last()
            .unwrap_or(bin);
        let high_bin = (bin + 1..band.end)
            .take_while(is_in_component)
            .last()
            .unwrap_or(bin);
        let offset = interpolate_peak_offset(power(bin - 1), power(bin), power(bin + 1));
        let audible_subband_count = plan.searched_subbands.start.min(NEIGHBOUR_SUBBANDS);
        Frame {
            score,
            snr_db: 10.0 * snr(bin).max(1e-3).log10(),
            power: power(bin),
            energy: self.energies[column],
            log_odds: 0.0,
            frequency_hz: (bin as f32 + offset) * plan.bin_width_hz(),
            low_hz: (low_bin as f32 - 0.5) * plan.bin_width_hz(),
            high_hz: (high_bin as f32 + 0.5) * plan.bin_width_hz(),
            audible_snr_db: (0..audible_subband_count)
                .map(|row| self.mean_levels_db[row * self.column_count + column])
                .sum::<f32>()
                / audible_subband_count.max(1) as f32,
        }
    }
}

#[inline(always)]
fn find_argmax(bins: Range<usize>, value: impl Fn(usize) -> f32) -> usize {
    let select_larger = |best: (usize, f32), bin| {
        if value(bin) > best.1 {
            (bin, value(bin))
        } else {
            best
        }
    };
    bins.clone().fold((bins.start, 0.0), select_larger).0
}
