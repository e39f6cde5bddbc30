//! The peak of the pseudo-Wigner distribution near a known frequency.
//!
//! One Newton step on `W(f) = sum of x(t + m) x*(t - m) exp(-4 pi i f m)` needs no transform and
//! has no bins to round to.

use std::f32::consts::PI;

use pulp::Simd;

use crate::dsp::complex_signal::ComplexSignal;
use crate::dsp::series::extract_padded;
use crate::runtime::simd::{ComplexLanes, Lanes, MAX_LANES};

/// The largest supported lag, in strides.
pub const MAX_LAG_STRIDES: usize = 8;

/// At high SNR the peak frequency is this FIR filter of the phase in turns, at lags
/// `-max_lag..=max_lag`.
pub fn generate_phase_kernel(max_lag: usize) -> impl Iterator<Item = f32> {
    let scale = 3.0 / (max_lag * (max_lag + 1) * (2 * max_lag + 1)) as f32;
    (0..=2 * max_lag).map(move |i| (i as f32 - max_lag as f32) * scale)
}

/// The peak's bias is this times the frequency's second derivative, over six.
pub fn compute_bias_factor(max_lag: usize) -> f32 {
    (3 * max_lag * (max_lag + 1) - 1) as f32 / 5.0
}

/// A signal deinterleaved into `stride` rows, so that samples `stride` apart are adjacent in
/// memory.
pub struct Polyphase {
    /// Each row has [`MAX_LAG_STRIDES`] zeros before it, and padding for one more vector after it.
    rows: ComplexSignal,
    stride: usize,
    instant_count: usize,
    row_len: usize,
}

impl Polyphase {
    pub fn new(signal: &ComplexSignal) -> Self {
        let row_len = Self::padded_row_len(signal.len());
        Self {
            rows: signal.extract_padded(-(MAX_LAG_STRIDES as isize), row_len),
            stride: 1,
            instant_count: signal.len(),
            row_len,
        }
    }

    fn padded_row_len(instant_count: usize) -> usize {
        instant_count.next_multiple_of(MAX_LANES) + 2 * MAX_LAG_STRIDES
    }

    /// Deinterleaves the rows further, until there are `stride` of them, a power of two.
    pub fn increase_stride(&mut self, stride: usize) {
        while self.stride < stride {
            let instant_count = self.instant_count.div_ceil(2);
            let row_len = Self::padded_row_len(instant_count);
            for part in [&mut self.rows.re, &mut self.rows.im] {
                let mut deinterleaved = vec![0.0; 2 * self.stride * row_len];
                let (evens, odds) = deinterleaved.split_at_mut(self.stride * row_len);
                let pairs = evens
                    .chunks_exact_mut(row_len)
                    .zip(odds.chunks_exact_mut(row_len));
                vectorized!(_simd => for (row, (even, odd)) in part.chunks_exact(self.row_len).zip(pairs) {
                    let slots = even[MAX_LAG_STRIDES..].iter_mut().zip(&mut odd[MAX_LAG_STRIDES..]);
                    for ((even, odd), pair) in slots.zip(row[MAX_LAG_STRIDES..].as_chunks::<2>().0) {
                        [*even, *odd] = *pair;
                    }
                });
                *part = deinterleaved;
            }
            (self.stride, self.instant_count, self.row_len) =
                (2 * self.stride, instant_count, row_len);
        }
    }

    /// Moves `initial_estimates`, the frequencies at the first row's instants, to the
    /// distribution's peak for lags up to `max_lag`.
    pub fn refine_peaks(&self, max_lag: usize, initial_estimates: &[f32]) -> Vec<f32> {
        let mut peaks = extract_padded(
            initial_estimates,
            0,
            self.instant_count.next_multiple_of(MAX_LANES),
        );
        vectorized!(simd => apply_newton_step(simd, self, max_lag, &mut peaks));
        peaks.truncate(self.instant_count);
        peaks
    }

    /// The index in `rows` of the sample `lag` after the first instant.
    fn lag_to_offset(&self, lag: isize) -> usize {
        let shifted = (lag + (MAX_LAG_STRIDES * self.stride) as isize) as usize;
        (shifted & (self.stride - 1)) * self.row_len + (shifted >> self.stride.trailing_zeros())
    }
}

#[inline(always)]
fn apply_newton_step<S: Simd>(simd: S, polyphase: &Polyphase, max_lag: usize, peaks: &mut [f32]) {
    let offsets: Vec<(usize, usize)> = (1..=max_lag as isize)
        .map(|lag| (polyphase.lag_to_offset(lag), polyphase.lag_to_offset(-lag)))
        .collect();
    // A longer step would leave the main lobe, where the distribution is no longer a parabola.
    let max_step = Lanes::splat(simd, 0.5 / (2.0 * PI * max_lag as f32));
    for (i, peaks) in peaks.chunks_exact_mut(S::F32_LANES).enumerate() {
        let first = i * S::F32_LANES;
        let estimate = Lanes::load(simd, peaks);
        let rotation = ComplexLanes::from_turns(estimate * 2.0);
        let mut carrier = rotation;
        let (mut slope, mut curvature) = (estimate.broadcast(0.0), estimate.broadcast(0.0));
        let mut lag = estimate.broadcast(1.0);
        for &(later, earlier) in &offsets {
            let later = polyphase.rows.load(simd, first + later);
            let product = later.mul_conj(polyphase.rows.load(simd, first + earlier));
            let term = product.mul_conj(carrier);
            slope = term.im.mul_add(lag, slope);
            curvature = (term.re * lag).mul_add(lag, curvature);
            carrier = carrier * rotation;
            lag = lag + 1.0;
        }
        let step = slope / (curvature.max(estimate.broadcast(1e-20)) * (4.0 * PI));
        (estimate + step.min(max_step).max(max_step * -1.0)).store(peaks);
    }
}
