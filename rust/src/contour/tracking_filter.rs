//! A bandpass filter that tracks the ridge, so that the Wigner distribution has only one component.

use std::sync::LazyLock;

use pulp::Simd;

use crate::dsp::complex_signal::ComplexSignal;
use crate::dsp::pyramid::Decimator;
use crate::dsp::series::{
    apply_fir_filter, build_hann_window, extract_padded, interpolate_linear, split_evenly,
};
use crate::runtime::simd::{ComplexLanes, Lanes, MAX_LANES};
use crate::stats::estimate_power_quantile;

/// The noise is re-estimated in blocks of about this many windows.
const NOISE_BLOCK_WINDOWS: usize = 48;

/// The length of the filter, and of the ridge's window, in samples of the isolated component.
pub const FILTER_LEN: usize = 16;

static TAPS: LazyLock<Vec<f32>> = LazyLock::new(|| build_hann_window(FILTER_LEN));
/// The effective filter that is applied to the phase.
static PHASE_TAPS: LazyLock<Vec<f32>> = LazyLock::new(|| build_phase_taps(&TAPS));

/// One component, decimated. Its frequency may exceed one cycle per sample, since the Wigner peak
/// is only ever sought near `pilot`.
pub struct Component {
    pub signal: ComplexSignal,
    /// The ridge's frequency at each sample, in cycles per sample.
    pub pilot: Vec<f32>,
    /// At each sample, the variance of the phase due to noise before the filter, in turns².
    pub phase_noise: Vec<f32>,
}

impl Component {
    /// `pilot` is the ridge's frequency at each of the first samples of `signal`. `decimation` is a
    /// power of two.
    pub fn isolate(signal: &[f32], pilot: &[f32], decimation: usize) -> Self {
        let padded_len = pilot.len().next_multiple_of(MAX_LANES);
        let turns = integrate_phase(pilot, padded_len);
        let mut mixed = ComplexSignal {
            re: extract_padded(signal, 0, padded_len),
            im: vec![0.0; padded_len],
        };
        vectorized!(simd => mix_with_carrier(simd, &mut mixed, &turns, -1.0));

        let len = pilot.len() / decimation;
        let [re, im] = [mixed.re, mixed.im].map(|part| {
            let mut decimated = Vec::new();
            Decimator::with_short_filters(decimation.ilog2() as usize).push(
                &part,
                true,
                &mut decimated,
            );
            decimated.resize(len.next_multiple_of(MAX_LANES), 0.0);
            apply_fir_filter(&decimated, &TAPS)
        });
        let amplitude: Vec<f32> = (re.iter().zip(&im).take(len))
            .map(|(re, im)| (re * re + im * im).sqrt())
            .collect();
        let mut filtered = ComplexSignal { re, im };
        let mut turns: Vec<f32> = turns.into_iter().step_by(decimation).collect();
        turns.resize(filtered.len(), 0.0);
        vectorized!(simd => mix_with_carrier(simd, &mut filtered, &turns, 1.0));
        filtered.re.truncate(len);
        filtered.im.truncate(len);
        let pilot = pilot.iter().step_by(decimation).take(len);
        Self {
            signal: filtered,
            pilot: pilot
                .map(|frequency| frequency * decimation as f32)
                .collect(),
            phase_noise: estimate_phase_noise(&amplitude, &TAPS),
        }
    }

    /// The variance gain for white noise of the filter followed by `kernel`.
    pub fn compute_noise_gain(kernel: &[f32]) -> f32 {
        compute_noise_gain(&PHASE_TAPS, kernel)
    }
}

/// The pilot, smoothed twice, accounts for part of the phase, and the filter passes part of the
/// remainder.
fn build_phase_taps(taps: &[f32]) -> Vec<f32> {
    let once = extract_padded(taps, -(taps.len() as isize / 2), 2 * taps.len());
    let twice = apply_fir_filter(&once, taps);
    let thrice = apply_fir_filter(&twice, taps);
    (0..once.len())
        .map(|i| once[i] + twice[i] - thrice[i])
        .collect()
}

fn compute_noise_gain(taps: &[f32], kernel: &[f32]) -> f32 {
    let padding = vec![0.0; taps.len() / 2];
    let response = apply_fir_filter(&[&padding, kernel, &padding].concat(), taps);
    response.iter().map(|tap| tap * tap).sum()
}

/// The phase in turns of a carrier whose frequency is `pilot`, padded to `len` values.
fn integrate_phase(pilot: &[f32], len: usize) -> Vec<f32> {
    // The integer phase wraps at each whole turn, so it never loses precision.
    const PHASE_UNITS_PER_TURN: f32 = 4_294_967_296.0;
    let (mut turns, mut phase) = (vec![0.0; len], 0i32);
    for (turns, [before, after]) in turns[1..].iter_mut().zip(pilot.array_windows()) {
        phase = phase.wrapping_add(((before + after) * (PHASE_UNITS_PER_TURN / 2.0)) as i64 as i32);
        *turns = phase as f32 / PHASE_UNITS_PER_TURN;
    }
    turns
}

/// Shifts `signal` up by the carrier if `sign` is 1, and down if it is -1.
#[inline(always)]
fn mix_with_carrier<S: Simd>(simd: S, signal: &mut ComplexSignal, turns: &[f32], sign: f32) {
    for i in (0..signal.len()).step_by(S::F32_LANES) {
        let carrier = ComplexLanes::from_turns(Lanes::load(simd, &turns[i..]) * sign);
        signal.store(i, signal.load(simd, i) * carrier);
    }
}

/// Noise perturbs amplitude and phase equally, but only the phase depends on the call's frequency.
/// So this applies the thesis's median of differences (Eq 2.60) to the amplitude.
fn estimate_phase_noise(amplitude: &[f32], taps: &[f32]) -> Vec<f32> {
    /// The median of a squared standard normal variable.
    const MEDIAN_SQUARE: f32 = 0.455;
    /// Rounding error and filter ripple are at about -90 dB.
    const MIN_VARIANCE: f32 = 1e-9;
    let (len, lag) = (amplitude.len(), taps.len() / 4);
    let mut second_difference = vec![0.0; 2 * lag + 1];
    (
        second_difference[0],
        second_difference[lag],
        second_difference[2 * lag],
    ) = (1.0, -2.0, 1.0);
    let scale = 1.0 / (MEDIAN_SQUARE * compute_noise_gain(taps, &second_difference));
    let get_amplitude = |i: usize| amplitude[i.min(len - 1)];
    let squares: Vec<f32> = (0..len.div_ceil(lag))
        .map(|i| {
            (get_amplitude(i.saturating_sub(1) * lag) - 2.0 * get_amplitude(i * lag)
                + get_amplitude((i + 1) * lag))
            .powi(2)
        })
        .collect();
    let block_variances: Vec<f32> = split_evenly(squares.len(), 4 * NOISE_BLOCK_WINDOWS)
        .map(|block| scale * estimate_power_quantile(&squares[block], 0.5))
        .collect();

    let turn_squared = std::f32::consts::TAU.powi(2);
    let blocks_per_sample = block_variances.len() as f64 / len as f64;
    // The filter lowers the amplitude at a frequency step. That is not noise, so the amplitude on
    // both sides replaces it.
    let smoothed = apply_fir_filter(amplitude, taps);
    let (before, after) = (
        extract_padded(&smoothed, -(taps.len() as isize), len),
        extract_padded(&smoothed, taps.len() as isize, len),
    );
    let mut noise: Vec<f32> = (smoothed.iter().zip(before).zip(after))
        .map(|((value, before), after)| value.max(before.min(after)))
        .collect();
    for (i, chunk) in noise.chunks_mut(4 * taps.len()).enumerate() {
        let middle = (i * 4 * taps.len() + chunk.len() / 2) as f64;
        let variance = interpolate_linear(&block_variances, middle * blocks_per_sample - 0.5);
        for value in chunk {
            *value = (variance / (*value * *value + 1e-20) + MIN_VARIANCE) / turn_squared;
        }
    }
    noise
}
