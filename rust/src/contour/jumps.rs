//! Abrupt steps in frequency.
//!
//! Any symmetric window smooths a step into a transition through frequencies that the call never
//! had. This module finds such transitions, and estimates the time of the step from the signal
//! itself.

use std::f32::consts::TAU;

use rustfft::num_complex::Complex32;

use super::tracking_filter::{Component, FILTER_LEN};
use super::wigner_peak::generate_phase_kernel;
use crate::dsp::series::extract_padded;

/// A step is at least this many standard errors high.
const MIN_STANDARD_ERRORS: f32 = 8.0;
/// Its height is at least this many times the summed drift on its two sides.
const MIN_HEIGHT_TO_DRIFT: f32 = 3.0;
/// At least this fraction of its height is in the middle half of the transition.
const MIN_CENTRAL_FRACTION: f32 = 0.65;

#[derive(Clone, Copy, Debug)]
pub struct Jump {
    /// The first and last sample of the smoothed transition.
    pub transition: (usize, usize),
    /// The fractional sample of the step.
    pub position: f64,
}

impl Jump {
    /// Moves a position within the transition to the transition's end on the same side of the step.
    pub fn move_out_of_transition(&self, position: f64) -> f64 {
        let (first, last) = (self.transition.0 as f64, self.transition.1 as f64);
        match position < self.position {
            true => position.min(first),
            false => position.max(last),
        }
    }
}

/// A step's transition extends this many samples of the component on each side.
const TRANSITION_RADIUS: usize = FILTER_LEN * 3 / 4;

pub struct JumpSearch<'a> {
    /// The real signal from which `component` was isolated, at `decimation` times its rate.
    pub signal: &'a [f32],
    pub decimation: usize,
    pub component: &'a Component,
    /// The estimate at each sample of `component`.
    pub frequency: &'a [f32],
}

impl JumpSearch<'_> {
    /// The steps in time order. `ridge_jumps` are the samples near which the ridge itself jumps.
    pub fn find_jumps(&self, ridge_jumps: impl Iterator<Item = usize>) -> Vec<Jump> {
        let mut centres: Vec<usize> = ridge_jumps.collect();
        let is_isolated = |step: &usize| {
            let next = centres.partition_point(|centre| centre + 2 * TRANSITION_RADIUS <= *step);
            centres
                .get(next)
                .is_none_or(|centre| *centre >= step + 2 * TRANSITION_RADIUS)
        };
        let steps: Vec<usize> = self.find_steps().into_iter().filter(is_isolated).collect();
        centres.extend(steps);
        centres.sort_unstable();
        let locate = |(i, &centre): (usize, &usize)| {
            let earliest = i
                .checked_sub(1)
                .map_or(0, |previous| centres[previous].midpoint(centre));
            let latest =
                (centres.get(i + 1)).map_or(self.frequency.len() - 1, |next| next.midpoint(centre));
            let first = centre.saturating_sub(TRANSITION_RADIUS).max(earliest);
            self.locate_jump(centre, first, (centre + TRANSITION_RADIUS).min(latest))
        };
        centres.iter().enumerate().map(locate).collect()
    }

    /// The centres of the steps that are too small to make the ridge jump.
    fn find_steps(&self) -> Vec<usize> {
        const RADIUS: usize = TRANSITION_RADIUS;
        let (frequency, phase_noise) = (self.frequency, &self.component.phase_noise);
        let gain =
            Component::compute_noise_gain(&generate_phase_kernel(RADIUS / 2).collect::<Vec<_>>());
        let frequency_change = |index: usize, radius: usize| {
            (frequency[index + radius] - frequency[index - radius]).abs()
        };
        let is_step = |index: usize| {
            let (before, after) = (index - 2 * RADIUS, index + 2 * RADIUS);
            let height = frequency_change(index, RADIUS);
            let drift = frequency_change(before, RADIUS) + frequency_change(after, RADIUS);
            let noise = phase_noise[before] + phase_noise[after];
            height > MIN_HEIGHT_TO_DRIFT * drift
                && frequency_change(index, RADIUS / 2) > MIN_CENTRAL_FRACTION * height
                && height * height > MIN_STANDARD_ERRORS.powi(2) * gain * noise / 2.0
        };

        let (mut centres, mut index) = (Vec::new(), 3 * RADIUS);
        while index + 4 * RADIUS < frequency.len() {
            if !is_step(index) {
                index += RADIUS / 3;
                continue;
            }
            let steepest = (index..index + RADIUS)
                .max_by(|&a, &b| frequency_change(a, 1).total_cmp(&frequency_change(b, 1)));
            centres.extend(steepest);
            index = steepest.unwrap_or(index) + 2 * RADIUS;
        }
        centres
    }

    fn locate_jump(&self, centre: usize, first: usize, last: usize) -> Jump {
        let start = centre as isize - 2 * TRANSITION_RADIUS as isize;
        let len = 4 * TRANSITION_RADIUS * self.decimation + 1;
        let excerpt = extract_padded(self.signal, start * self.decimation as isize, len);
        let [before, after] = [first, last].map(|i| self.frequency[i] / self.decimation as f32);
        Jump {
            transition: (first, last),
            position: start as f64
                + find_change_point(&excerpt, before, after) / self.decimation as f64,
        }
    }
}

/// The most likely position, in the middle half of `signal`, of the change from `frequency_before`
/// to `frequency_after`.
fn find_change_point(signal: &[f32], frequency_before: f32, frequency_after: f32) -> f64 {
    let len = signal.len();
    let running_sums = |frequency: f32| -> Vec<Complex32> {
        let rotation = Complex32::cis(-TAU * frequency);
        let (mut sum, mut carrier) = (Complex32::ZERO, Complex32::ONE);
        let sums = (0..len).map(|i| {
            sum += signal[i] * carrier;
            carrier *= rotation;
            sum
        });
        sums.collect()
    };
    let (early, late) = (
        running_sums(frequency_before),
        running_sums(frequency_after),
    );
    let tones = |split_index: usize| (early[split_index], late[len - 1] - late[split_index]);
    let fit = |split_index: usize| {
        let (early, late) = tones(split_index);
        early.norm_sqr() / (split_index + 1) as f32
            + late.norm_sqr() / (len - 1 - split_index) as f32
    };
    let split_index = (len / 4..3 * len / 4).max_by(|&a, &b| fit(a).total_cmp(&fit(b)));
    let split_index = split_index.unwrap_or(len / 2);

    // The phase is continuous through a step, so the two tones have equal phase at its exact
    // position.
    let (early, late) = tones(split_index);
    let coarse = split_index as f32 + 0.5;
    let phase_difference =
        (late * early.conj()).arg() / TAU + (frequency_after - frequency_before) * coarse;
    let correction =
        (phase_difference.round() - phase_difference) / (frequency_after - frequency_before);
    f64::from(
        coarse
            + if correction.abs() < len as f32 / 8.0 {
                correction
            } else {
                0.0
            },
    )
}
