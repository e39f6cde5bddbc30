//! The thesis's search (section 2.2.3): every window's whole distribution at every sample.

use std::f32::consts::TAU;

use pulp::Simd;

use crate::dsp::complex_signal::ComplexSignal;
use crate::dsp::fft::{LaneFft, MIN_SIZE, compute_twiddle};
use crate::runtime::simd::{ComplexLanes, Lanes, MAX_LANES, Pair, Scratch};

/// The half-width of a confidence interval in standard errors: `2k` of Eq 2.57.
const INTERVAL_STANDARD_ERRORS: f32 = 4.0;

/// A rectangular lag window, with the tables for its transform.
pub struct LagWindow {
    pub len: usize,
    /// Cycles per sample for each bin.
    bin_width: f32,
    /// The standard error relative to that of a one-sample window (Eq 2.52).
    error_scale: f32,
    fft: &'static LaneFft,
    /// The lag product is Hermitian, so with these factors a transform of half the padded size
    /// gives the even bins as its real part and the odd bins as its imaginary part.
    folding: Vec<[f32; 2]>,
}

/// A value for each instant. Frequencies are in cycles per sample.
pub struct SearchEstimates {
    pub frequency: Vec<f32>,
    pub bandwidth: Vec<f32>,
    pub window: Vec<f32>,
}

impl LagWindow {
    pub fn new(len: usize) -> Self {
        let (max_lag, half_size) = ((len - 1) / 2, len.next_power_of_two().max(MIN_SIZE));
        let folding = (0..half_size).map(|i| {
            let (lag, index) = if i < half_size / 2 {
                (i, i)
            } else {
                (half_size - i, half_size + i)
            };
            let [cos, sin] = compute_twiddle(index, 2 * half_size);
            if lag <= max_lag {
                [1.0 - sin, cos]
            } else {
                [0.0; 2]
            }
        });
        Self {
            len,
            bin_width: 0.25 / half_size as f32,
            error_scale: (len as f32).powf(-1.5),
            fft: LaneFft::for_size(half_size),
            folding: folding.collect(),
        }
    }

    /// The largest distance from an instant, in samples, that the search reads.
    pub fn extent(&self) -> usize {
        self.folding.len() / 2
    }
}

/// Searches the instants from `first` on, one for each value of `standard_errors`, which is Eq
/// 2.52's standard error for a window of one sample, in radians.
///
/// `signal` must extend past them by the last window's extent, and [`MAX_LANES`] more at the end.
pub fn search_windows(
    signal: &ComplexSignal,
    first: usize,
    standard_errors: &[f32],
    windows: &[LagWindow],
) -> SearchEstimates {
    let mut padded = standard_errors.to_vec();
    padded.resize(standard_errors.len().next_multiple_of(MAX_LANES), 0.0);
    let mut estimates = SearchEstimates {
        frequency: vec![0.0; padded.len()],
        bandwidth: vec![0.0; padded.len()],
        window: vec![0.0; padded.len()],
    };
    vectorized!(simd => search_lanes(simd, signal, first, &padded, windows, &mut estimates));
    estimates
}

#[inline(always)]
fn search_lanes<S: Simd>(
    simd: S,
    signal: &ComplexSignal,
    first: usize,
    standard_errors: &[f32],
    windows: &[LagWindow],
    estimates: &mut SearchEstimates,
) {
    let max_half_size = windows[windows.len() - 1].folding.len();
    let mut scratch = Scratch::default();
    let (products, spectra) = scratch
        .get_buffer::<Pair<S>>(3 * max_half_size)
        .split_at_mut(max_half_size);
    let (even, odd) = spectra.split_at_mut(max_half_size);
    let (zero, one) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 1.0));

    let (re, im) = (&signal.re[..], &signal.im[..signal.re.len()]);
    for index in (0..standard_errors.len()).step_by(S::F32_LANES) {
        let standard_errors =
            Lanes::load(simd, &standard_errors[index..]) * (INTERVAL_STANDARD_ERRORS / TAU);
        let (mut current, mut previous) = (&mut *even, &mut *odd);
        let (mut computed_lags, mut previous_len) = (0, 0);
        // `is_open` is one in the lanes whose intervals have all intersected so far.
        let [mut frequency, mut interval, mut bandwidth, mut window_len] = [zero; 4];
        let mut is_open = one;
        for (i, window) in windows.iter().enumerate() {
            let half_size = window.folding.len();
            for (lag, product) in products[..=half_size / 2]
                .iter_mut()
                .enumerate()
                .skip(computed_lags)
            {
                let (later, earlier) = (first + index + lag, first + index - lag);
                let later = ComplexLanes::new(
                    Lanes::load(simd, &re[later..]),
                    Lanes::load(simd, &im[later..]),
                );
                let earlier = ComplexLanes::new(
                    Lanes::load(simd, &re[earlier..]),
                    Lanes::load(simd, &im[earlier..]),
                );
                *product = later.mul_conj(earlier).to_pair();
            }
            computed_lags = half_size / 2 + 1;
            compute_distribution(simd, window, products, &mut current[..half_size]);
            let peak = find_peak_bin(simd, &current[..half_size]) * window.bin_width;
            let half_width = standard_errors * window.error_scale;

            if i > 0 {
                let is_closing = (peak - frequency)
                    .abs()
                    .greater_than(half_width + interval)
                    .select_or_zero(is_open);
                if is_closing.reduce_max() > 0.0 {
                    let peak_bandwidth = compute_bandwidth(&previous[..previous_len], frequency);
                    bandwidth = is_closing
                        .greater_than(zero)
                        .select(peak_bandwidth, bandwidth);
                    is_open = is_open - is_closing;
                }
            }
            if is_open.reduce_max() == 0.0 {
                break;
            }
            frequency = is_open.greater_than(zero).select(peak, frequency);
            window_len = is_open
                .greater_than(zero)
                .select(one * window.len as f32, window_len);
            (interval, previous_len) = (half_width, half_size);
            std::mem::swap(&mut current, &mut previous);
        }
        if is_open.reduce_max() > 0.0 {
            let peak_bandwidth = compute_bandwidth(&previous[..previous_len], frequency);
            bandwidth = is_open.greater_than(zero).select(peak_bandwidth, bandwidth);
        }
        frequency.store(&mut estimates.frequency[index..]);
        bandwidth.store(&mut estimates.bandwidth[index..]);
        window_len.store(&mut estimates.window[index..]);
    }
}

/// Eq 2.42, two bins to a pair.
#[inline(always)]
fn compute_distribution<S: Simd>(
    simd: S,
    window: &LagWindow,
    products: &[Pair<S>],
    output: &mut [Pair<S>],
) {
    // Masked indices into slices of a known length need no bounds checks.
    let mask = output.len() - 1;
    let (folding, products) = (&window.folding[..=mask], &products[..=mask]);
    window.fft.forward(
        simd,
        #[inline(always)]
        move |i, is_negative_lag| {
            let factor = ComplexLanes::splat(simd, folding[i & mask]);
            match is_negative_lag {
                true => factor.mul_conj(ComplexLanes::from_pair(
                    simd,
                    products[i.wrapping_neg() & mask],
                )),
                false => factor * ComplexLanes::from_pair(simd, products[i & mask]),
            }
        },
        output,
    );
}

/// The highest bin, moved to the top of the parabola through it and its neighbours.
#[inline(always)]
fn find_peak_bin<S: Simd>(simd: S, pairs: &[Pair<S>]) -> Lanes<S> {
    // Finding the best group first, and the bin within it after, saves most of the comparisons.
    const GROUP_SIZE: usize = 8;
    let bins: &[S::f32s] = pairs.as_flattened();
    let zero = Lanes::splat(simd, 0.0);
    let (mut best, mut start, mut starts) = (zero.broadcast(f32::MIN), zero, zero);
    for group in bins.as_chunks::<GROUP_SIZE>().0 {
        let mut maximum = Lanes(simd, group[0]);
        for &bin in &group[1..] {
            maximum = maximum.max(Lanes(simd, bin));
        }
        starts = maximum.greater_than(best).select(start, starts);
        best = best.max(maximum);
        start = start + GROUP_SIZE as f32;
    }

    // Neighbouring instants mostly peak in the same group, so few groups need to be reloaded.
    let last = bins.len() - 1;
    let mut adjacent = [zero; GROUP_SIZE + 2];
    let mut pending = starts;
    while let start @ 0.0.. = pending.reduce_max() {
        let is_peak_group = pending.greater_than(zero.broadcast(start - 0.5));
        for (offset, adjacent) in adjacent.iter_mut().enumerate() {
            let bin = (start as i32 as usize + last + offset) & last;
            *adjacent = is_peak_group.select(Lanes(simd, bins[bin]), *adjacent);
        }
        pending = is_peak_group.select(zero.broadcast(-1.0), pending);
    }
    let [mut offset, mut below, mut above] = [zero; 3];
    for i in (0..GROUP_SIZE).rev() {
        let is_below_peak = best.greater_than(adjacent[i + 1]);
        offset = is_below_peak.select(offset, zero.broadcast(i as f32));
        below = is_below_peak.select(below, adjacent[i]);
        above = is_below_peak.select(above, adjacent[i + 2]);
    }
    let curvature = ((best - below) + (best - above)).max(best.broadcast(1e-30));
    (starts + offset + (above - below) / curvature * 0.5).max(best.broadcast(0.0))
}

/// The standard deviation about `frequency`, weighted by the squared distribution.
#[inline(always)]
fn compute_bandwidth<S: Simd>(pairs: &[Pair<S>], frequency: Lanes<S>) -> Lanes<S> {
    const GROUP_SIZE: usize = 4;
    let bins: &[S::f32s] = pairs.as_flattened();
    let bin_width = 0.5 / bins.len() as f32;
    let mut distance = frequency * -bin_width.recip();
    let (mut totals, mut moments) = (
        [frequency.broadcast(0.0); GROUP_SIZE],
        [frequency.broadcast(0.0); GROUP_SIZE],
    );
    for group in bins.as_chunks::<GROUP_SIZE>().0 {
        for i in 0..GROUP_SIZE {
            let value = Lanes(frequency.0, group[i]);
            let moment = value * (distance + i as f32);
            totals[i] = value.mul_add(value, totals[i]);
            moments[i] = moment.mul_add(moment, moments[i]);
        }
        distance = distance + GROUP_SIZE as f32;
    }
    let total = totals[0] + totals[1] + totals[2] + totals[3];
    let moment = moments[0] + moments[1] + moments[2] + moments[3];
    (moment / total.max(total.broadcast(1e-30))).sqrt() * bin_width
}
