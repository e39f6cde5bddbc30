//! Splits a segment into calls at its onsets, and measures each call on the spectrogram.

use std::ops::Range;

use super::floor::MEAN_NOISE_RATIO;
use super::scale::{BAND_COUNT, BAND_WIDTHS, Scale, Spectrum};
use super::score::compute_probability;
use super::segments::Slice;
use crate::dsp::band::Band;
use crate::dsp::decibels::{db_to_power, power_to_db};
use crate::dsp::series::{compute_dot_product, find_nonnegative_max, trim_range};

/// A segment is split where its probability dips to this fraction of that within
/// `DIP_RADIUS_FRAMES` on each side, if an onset is also likely within `ONSET_FRAMES` after.
const MAX_DIP_FRACTION: f32 = 0.8;
const DIP_RADIUS_FRAMES: usize = 8;
const MIN_ONSET_PROBABILITY: f32 = 0.35;
const ONSET_FRAMES: usize = 5;
/// A call's times cover the frames with these fractions of its greatest probability and energy.
const MIN_PROBABILITY_FRACTION: f32 = 0.5;
const MIN_ENERGY_FRACTION: f32 = 0.003;
/// A box's frequency limits cover the bands within this range of its peak.
const BAND_RANGE_DB: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallBox {
    pub onset_s: f64,
    pub offset_s: f64,
    pub band_hz: Band,
    pub peak_hz: f64,
    /// The peak over the mean power of the noise.
    pub snr_db: f64,
    /// The peak over full scale.
    pub power_db: f64,
    /// The probability that this is a call.
    pub probability: f64,
    /// Whether the network finds that a call starts here, and is not resumed.
    pub has_onset: bool,
    /// The hop of the scale at which it was found.
    pub hop_s: f64,
    pub channel_index: usize,
}

impl CallBox {
    pub fn duration_s(&self) -> f64 {
        self.offset_s - self.onset_s
    }

    /// Extends this box to include `part` of the same call. A far fainter part adds no frequencies.
    pub fn absorb(&mut self, part: &Self) {
        if part.power_db > self.power_db - BAND_RANGE_DB {
            self.band_hz = self
                .band_hz
                .extended_to(part.band_hz.low)
                .extended_to(part.band_hz.high);
        }
        if part.power_db > self.power_db {
            (self.peak_hz, self.power_db) = (part.peak_hz, part.power_db);
        }
        if part.hop_s == self.hop_s {
            self.onset_s = self.onset_s.min(part.onset_s);
            self.offset_s = self.offset_s.max(part.offset_s);
        }
        self.snr_db = self.snr_db.max(part.snr_db);
        self.probability = self.probability.max(part.probability);
    }

    /// Negative if the boxes are apart.
    pub fn compute_overlap_s(&self, other: &Self) -> f64 {
        self.offset_s.min(other.offset_s) - self.onset_s.max(other.onset_s)
    }
}

/// `segment` is in order of frame, and has no gap.
pub fn extract_boxes(segment: &[Slice], scale: &Scale, min_probability: f64) -> Vec<CallBox> {
    let frames: Vec<&[Slice]> = segment.chunk_by(|a, b| a.frame == b.frame).collect();
    let compute_profile = |get_value: fn(&Slice) -> f32| -> Vec<f32> {
        (frames
            .iter()
            .map(|slices| slices.iter().map(get_value).fold(0.0, f32::max)))
        .collect()
    };
    let probabilities = compute_profile(|slice| slice.probability);
    let onset_probabilities = compute_profile(|slice| slice.onset_probability);
    let measure_energy = |slice: &Slice| compute_dot_product(&slice.gated_powers, &*BAND_WIDTHS);
    let energies: Vec<f32> = frames
        .iter()
        .map(|slices| slices.iter().map(measure_energy).sum())
        .collect();
    let measure_range = |mut range: Range<usize>| {
        for (values, fraction) in [
            (&probabilities, MIN_PROBABILITY_FRACTION),
            (&energies, MIN_ENERGY_FRACTION),
        ] {
            let min_value = fraction * find_nonnegative_max(&values[range.clone()]);
            range = trim_range(range, |frame| values[frame] >= min_value);
        }
        let start_frames = range.start.saturating_sub(ONSET_FRAMES / 2)
            ..(range.start + ONSET_FRAMES - 1).min(frames.len());
        let has_onset =
            find_nonnegative_max(&onset_probabilities[start_frames]) > MIN_ONSET_PROBABILITY;
        measure_box(
            &frames[range.clone()],
            &probabilities[range],
            has_onset,
            scale,
        )
    };
    let ranges = split_at_dips(&probabilities, &onset_probabilities);
    ranges
        .into_iter()
        .filter_map(measure_range)
        .filter(|call| call.probability >= min_probability)
        .collect()
}

fn split_at_dips(probabilities: &[f32], onset_probabilities: &[f32]) -> Vec<Range<usize>> {
    let (mut ranges, mut start, len) = (Vec::new(), 0, probabilities.len());
    for (frame, &[previous, dip, next]) in (1usize..).zip(probabilities.array_windows()) {
        let is_deep = |range: Range<usize>| {
            dip < MAX_DIP_FRACTION * find_nonnegative_max(&probabilities[range])
        };
        let onsets = &onset_probabilities[frame..(frame + ONSET_FRAMES).min(len)];
        if frame > start + 2
            && dip <= previous
            && dip < next
            && is_deep(frame.saturating_sub(DIP_RADIUS_FRAMES)..frame)
            && is_deep(frame..(frame + DIP_RADIUS_FRAMES + 1).min(len))
            && find_nonnegative_max(onsets) > MIN_ONSET_PROBABILITY
        {
            ranges.push(std::mem::replace(&mut start, frame + 1)..frame + 1);
        }
    }
    ranges.push(start..len);
    ranges
}

/// Returns `None` if the frames have no power, as outside the band that is searched.
fn measure_box(
    frames: &[&[Slice]],
    probabilities: &[f32],
    has_onset: bool,
    scale: &Scale,
) -> Option<CallBox> {
    let slices = frames.iter().copied().flatten();
    let mut max_powers: Spectrum = [0.0; BAND_COUNT];
    for slice in slices.clone() {
        for (max_power, &power) in max_powers.iter_mut().zip(&slice.gated_powers) {
            *max_power = max_power.max(power);
        }
    }
    let peak_power = find_nonnegative_max(&max_powers);
    let peak_band = max_powers
        .iter()
        .position(|&power| power == peak_power && power > 0.0)?;
    let peak_slice = slices
        .clone()
        .find(|slice| slice.gated_powers[peak_band] == peak_power)?;
    let neighbours = peak_band.saturating_sub(1)..(peak_band + 2).min(BAND_COUNT);
    let weights = neighbours.map(|band| (band as f64, f64::from(peak_slice.gated_powers[band])));
    let centroid = weights
        .clone()
        .map(|(band, weight)| band * weight)
        .sum::<f64>()
        / weights.map(|(_, weight)| weight).sum::<f64>();

    let min_power = peak_power * db_to_power(-BAND_RANGE_DB) as f32;
    let bands = trim_range(0..BAND_COUNT, |band| max_powers[band] >= min_power);
    // The window spreads every sound over a further bin on each side.
    let low = bands.start as f64 + f64::from(BAND_WIDTHS[bands.start].recip());
    let high = (bands.end - 1) as f64 - f64::from(BAND_WIDTHS[bands.end - 1].recip());
    let (low, high) = (low.min(centroid - 0.5), high.max(centroid + 0.5));
    let max_floor_ratio = slices.fold(0.0f32, |max, slice| max.max(slice.max_floor_ratio));
    let snr_db = power_to_db((max_floor_ratio / MEAN_NOISE_RATIO).into());
    // Frame `i` is centred at `i + 1` hops.
    let first_frame = frames[0][0].frame as f64;
    Some(CallBox {
        onset_s: (first_frame + 0.5) * scale.hop_s,
        offset_s: (first_frame + frames.len() as f64 + 0.5) * scale.hop_s,
        band_hz: Band::new(scale.convert_to_hz(low), scale.convert_to_hz(high)),
        peak_hz: scale.convert_to_hz(centroid),
        snr_db,
        power_db: power_to_db(peak_power.into()),
        probability: compute_probability(probabilities, snr_db, scale.index),
        has_onset,
        hop_s: scale.hop_s,
        channel_index: 0,
    })
}
