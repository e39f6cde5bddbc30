//! The best path through one scale's cells, with a background state that scores zero.

use std::cell::RefCell;
use std::ops::Range;

use pulp::Simd;

use super::floor::NoiseFloor;
use super::scale::{MIN_BIN, Scale};
use super::scoring::CellScorer;
use crate::dsp::band::Band;
use crate::dsp::spectrogram::{NOISE_BANDWIDTH_BINS, Spectrogram, get_lane_value};
use crate::runtime::simd::{Lanes, MAX_LANES, Scratch, transpose_into_rows};

/// A ridge moves by at most this many bins from one frame to the next.
const MAX_MOVE_BINS: usize = 3;
/// The cost for each bin that the path moves.
const MOVE_COST: f32 = 0.4;
/// The cost of starting a run, from the background or from another run. Ending one is free.
pub const ENTRY_COST: f32 = 12.0;
/// A chunk is searched with this many more frames on each side, so that the chunks' paths agree.
const CONTEXT_FRAMES: usize = 32;
const IMPOSSIBLE: f32 = -1e9;

/// One frame of a path. All fields are zero in the background.
#[derive(Clone, Copy, Default)]
pub struct PathPoint {
    /// The fractional bin of the peak.
    pub bin: f32,
    /// The standard deviation of the power about `bin`, in bins.
    pub spread: f32,
    pub amplitude: f32,
    /// The part of `amplitude` that is not a stationary line.
    pub novel_amplitude: f32,
    pub noise_power: f32,
    pub score: f32,
    pub starts_run: bool,
}

pub struct PathSearch<'a> {
    /// The scale's pyramid level.
    pub signal: &'a [f32],
    pub scale: Scale,
    pub floor: &'a NoiseFloor,
    pub ridge_bins: Range<usize>,
    pub octave_bands: &'a [Band],
    pub frame_count: usize,
}

#[derive(Default)]
struct Buffers {
    scorer: CellScorer,
    powers: Scratch,
    scores: Scratch,
    totals: Scratch,
}

impl PathSearch<'_> {
    /// The path and each octave's power, for each of `frames`.
    pub fn find_path(&self, frames: Range<usize>) -> (Vec<PathPoint>, Vec<Vec<f32>>) {
        thread_local! {
            static BUFFERS: RefCell<Buffers> = RefCell::default();
        }
        let context = frames.start.saturating_sub(CONTEXT_FRAMES)
            ..(frames.end + CONTEXT_FRAMES).min(self.frame_count);
        let kept = frames.start - context.start..frames.end - context.start;
        let (mut points, mut octave_powers) = BUFFERS.with_borrow_mut(
            |buffers| vectorized!(simd => self.search_frames(simd, context, buffers)),
        );
        points.truncate(kept.end);
        points.drain(..kept.start);
        octave_powers
            .iter_mut()
            .for_each(|power| *power = power[kept.clone()].to_vec());
        (points, octave_powers)
    }

    #[inline(always)]
    fn search_frames<S: Simd>(
        &self,
        simd: S,
        frames: Range<usize>,
        buffers: &mut Buffers,
    ) -> (Vec<PathPoint>, Vec<Vec<f32>>) {
        let (bin_count, state_count) = (self.scale.bin_count(), self.ridge_bins.len());
        let padded_frame_count = frames.len().next_multiple_of(S::F32_LANES);
        let padded_state_count = state_count.next_multiple_of(S::F32_LANES);
        let powers =
            (buffers.powers).get_buffer::<S::f32s>(padded_frame_count / S::F32_LANES * bin_count);
        // The padding after a row's states also serves as the padding before the next row's.
        let scores = buffers
            .scores
            .get_buffer::<S::f32s>(padded_state_count + MAX_LANES);
        scores.fill(simd.splat_f32s(IMPOSSIBLE));
        let row_len = (state_count + MAX_MOVE_BINS).next_multiple_of(S::F32_LANES);
        // Row `i + 2` holds the best total of a path that is in each state in frame `i`, relative
        // to the best path in the background.
        let totals =
            (buffers.totals).get_buffer::<f32>((padded_frame_count + 3) * row_len + MAX_LANES);
        totals[..2 * row_len].fill(IMPOSSIBLE);
        // `gains[i + 1]` is the largest total in frame `i`, or zero.
        let mut gains = vec![0.0; padded_frame_count + 1];
        let mut octave_powers = vec![vec![0.0; padded_frame_count]; self.octave_bands.len()];
        let octave_weights: Vec<Vec<f32>> = (self.octave_bands.iter())
            .map(|band| compute_bin_weights(band.scaled(self.scale.window_len() as f64)))
            .collect();

        let mut spectrogram = Spectrogram::new(self.scale.fft_size);
        let hop = self.scale.hop() >> self.scale.level;
        for (batch, batch_powers) in powers.chunks_exact_mut(bin_count).enumerate() {
            let first = batch * S::F32_LANES;
            let centres: [usize; MAX_LANES] =
                std::array::from_fn(|i| (frames.start + first + i) * hop);
            let batch_len = S::F32_LANES.min(frames.len() - first);
            let spectra = spectrogram.compute_real_power(simd, self.signal, &centres[..batch_len]);
            batch_powers.copy_from_slice(&spectra[..bin_count]);
            for (octave_power, weights) in octave_powers.iter_mut().zip(&octave_weights) {
                let mut sum = Lanes::splat(simd, 0.0);
                for (&power, &weight) in batch_powers.iter().zip(weights) {
                    sum = sum + Lanes(simd, power) * weight;
                }
                sum.store(&mut octave_power[first..]);
            }
            if state_count == 0 {
                continue;
            }

            (buffers.scorer).score(
                simd,
                batch_powers,
                self.floor,
                self.ridge_bins.clone(),
                scores,
            );
            transpose_into_rows(
                simd,
                &scores[..row_len],
                &mut totals[(first + 2) * row_len..],
                row_len,
            );
            for frame in first..first + batch_len {
                gains[frame + 1] = advance(
                    simd,
                    &mut totals[(frame + 1) * row_len - MAX_MOVE_BINS..],
                    row_len,
                    gains[frame],
                );
            }
        }

        let mut points = vec![PathPoint::default(); frames.len()];
        let mut next_state = None;
        for (frame, point) in points.iter_mut().enumerate().rev() {
            let row = &totals[(frame + 2) * row_len..][..state_count];
            let gain = gains[frame + 1];
            let find_best = || row.iter().position(|&total| total == gain);
            let Some(state) = next_state.or_else(|| (gain > 0.0).then(find_best).flatten()) else {
                continue;
            };
            let neighbours =
                &totals[(frame + 1) * row_len + state - MAX_MOVE_BINS..][..=2 * MAX_MOVE_BINS];
            let mut previous_total = gains[frame] - ENTRY_COST;
            next_state = None;
            for (i, total) in neighbours.iter().enumerate() {
                let moved_total = total - MOVE_COST * i.abs_diff(MAX_MOVE_BINS) as f32;
                if moved_total > previous_total {
                    (previous_total, next_state) = (moved_total, Some(state + i - MAX_MOVE_BINS));
                }
            }
            let batch_powers = &powers[frame / S::F32_LANES * bin_count..][..bin_count];
            *point = PathPoint {
                score: row[state] - (previous_total - gains[frame]),
                starts_run: next_state.is_none(),
                ..self.measure_peak::<S>(batch_powers, frame % S::F32_LANES, state)
            };
        }
        (points, octave_powers)
    }

    /// The strongest peak within one bin of `state`.
    #[inline(always)]
    fn measure_peak<S: Simd>(&self, powers: &[S::f32s], lane: usize, state: usize) -> PathPoint {
        let get_power = |bin: usize| get_lane_value::<S>(powers, bin, lane);
        let mut bin = self.ridge_bins.start + state;
        for neighbour in [bin - 1, bin + 1] {
            if self.ridge_bins.contains(&neighbour) && get_power(neighbour) > get_power(bin) {
                bin = neighbour;
            }
        }
        let adjacent_powers = [get_power(bin - 1), get_power(bin), get_power(bin + 1)];
        let [below, centre, above] = adjacent_powers;
        let [below, centre, above] = [below.sqrt(), centre.sqrt(), above.sqrt()];
        let amplitude = (adjacent_powers.iter().sum::<f32>() / NOISE_BANDWIDTH_BINS).sqrt();
        // This ratio is exact for a tone under a Hann window.
        let peak_bin = bin as f32 + 2.0 * (above - below) / (below + 2.0 * centre + above + 1e-20);
        let (mut total, mut moment) = (1e-30, 0.0);
        for neighbour in bin - MIN_BIN..(bin + MIN_BIN + 1).min(powers.len()) {
            total += get_power(neighbour);
            moment += get_power(neighbour) * (neighbour as i32 as f32 - peak_bin).powi(2);
        }
        PathPoint {
            bin: peak_bin,
            spread: (moment / total).sqrt(),
            amplitude,
            novel_amplitude: amplitude * (1.0 - self.floor.line_amplitude[bin] / centre).max(0.0),
            noise_power: self.floor.power[bin],
            ..PathPoint::default()
        }
    }
}

/// The weight of each bin, from bin 0, in the total power of the fractional `bins`.
fn compute_bin_weights(bins: Band) -> Vec<f32> {
    (0..=bins.high.round() as usize)
        .map(|bin| Band::new(bin as f64 - 0.5, bin as f64 + 0.5).clamped_to(bins))
        .map(|overlap| overlap.width() as f32 / NOISE_BANDWIDTH_BINS)
        .collect()
}

/// Adds to a row of scores the best total that leads to each state, and returns the row's largest
/// total, or zero. `rows` starts [`MAX_MOVE_BINS`] before the previous row.
#[inline(always)]
fn advance<S: Simd>(simd: S, rows: &mut [f32], row_len: usize, previous_gain: f32) -> f32 {
    let mut gain = Lanes::splat(simd, 0.0);
    for state in (0..row_len).step_by(S::F32_LANES) {
        let neighbours = &rows[state..][..2 * MAX_MOVE_BINS + S::F32_LANES];
        let mut best = Lanes::splat(simd, IMPOSSIBLE);
        for distance in (0..=MAX_MOVE_BINS).rev() {
            let below = Lanes::load(simd, &neighbours[MAX_MOVE_BINS - distance..]);
            let above = Lanes::load(simd, &neighbours[MAX_MOVE_BINS + distance..]);
            best = (best - MOVE_COST).max(below.max(above));
        }
        let scores = &mut rows[MAX_MOVE_BINS + row_len + state..];
        let total =
            Lanes::load(simd, scores) + (best - previous_gain).max(best.broadcast(-ENTRY_COST));
        total.store(scores);
        gain = gain.max(total);
    }
    gain.reduce_max()
}
