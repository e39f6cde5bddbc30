//! Small operations on evenly sampled series.

use std::f32::consts::{LN_2, LN_10, PI};
use std::ops::Range;

use pulp::Simd;

use crate::runtime::simd::{Lanes, MAX_LANES};

/// Splits `0..len` into consecutive ranges of nearly equal length, about `target_len`.
pub fn split_evenly(len: usize, target_len: usize) -> impl Iterator<Item = Range<usize>> {
    let range_count = ((len + target_len / 2) / target_len).max(1);
    (0..range_count).map(move |i| i * len / range_count..(i + 1) * len / range_count)
}

/// The periodic Hann window, which peaks at `len / 2`, scaled to sum to one.
pub fn build_hann_window(len: usize) -> Vec<f32> {
    (0..len)
        .map(|i| (1.0 - (2.0 * PI * i as f32 / len as f32).cos()) / len as f32)
        .collect()
}

/// `len` values from `start`, with zeros beyond either end.
pub fn extract_padded(values: &[f32], start: isize, len: usize) -> Vec<f32> {
    let mut output = Vec::with_capacity(len);
    output.resize(len.min((-start).max(0) as usize), 0.0);
    let remainder = &values[(start.max(0) as usize).min(values.len())..];
    output.extend_from_slice(&remainder[..remainder.len().min(len - output.len())]);
    output.resize(len, 0.0);
    output
}

/// Correlates `values` with `taps`, centred on tap `taps.len() / 2`, with zero padding.
pub fn apply_fir_filter(values: &[f32], taps: &[f32]) -> Vec<f32> {
    // Four independent accumulators hide the latency of each addition.
    const ACCUMULATOR_COUNT: usize = 4;

    #[inline(always)]
    fn kernel<S: Simd>(simd: S, padded: &[f32], taps: &[f32], output: &mut [f32]) {
        let width = ACCUMULATOR_COUNT * S::F32_LANES;
        for (block, output) in output.chunks_exact_mut(width).enumerate() {
            let mut sums = [Lanes::splat(simd, 0.0); ACCUMULATOR_COUNT];
            for (&tap, values) in taps.iter().zip(padded[block * width..].windows(width)) {
                for (i, sum) in sums.iter_mut().enumerate() {
                    let value = Lanes::load(simd, &values[i * S::F32_LANES..]);
                    *sum = value.mul_add(value.broadcast(tap), *sum);
                }
            }
            for (i, sum) in sums.iter().enumerate() {
                sum.store(&mut output[i * S::F32_LANES..]);
            }
        }
    }

    let mut output = vec![0.0; values.len().next_multiple_of(ACCUMULATOR_COUNT * MAX_LANES)];
    let padded = extract_padded(
        values,
        -(taps.len() as isize / 2),
        output.len() + taps.len(),
    );
    vectorized!(simd => kernel(simd, &padded, taps, &mut output));
    output.truncate(values.len());
    output
}

/// The mean of the `width` values centred on each one. The window is truncated at the ends.
pub fn compute_moving_mean(values: &[f64], width: usize) -> Vec<f64> {
    // The sums restart every `width` values, so rounding error from large values does not reach
    // small ones.
    let (len, before) = (values.len(), width / 2);
    let mut means = vec![0.0; len];
    let value = |i: usize| values.get(i.wrapping_sub(before)).copied().unwrap_or(0.0);
    for (block, means) in means.chunks_mut(width).enumerate() {
        let first = block * width;
        let mut tail: f64 = (first + means.len()..first + width).map(value).sum();
        for (i, mean) in means.iter_mut().enumerate().rev() {
            tail += value(first + i);
            *mean = tail;
        }
        let mut head = 0.0;
        for (i, mean) in means.iter_mut().enumerate() {
            let index = first + i;
            let count = (index + width - before).min(len) - index.saturating_sub(before);
            *mean = (*mean + head) / count as f64;
            head += value(index + width);
        }
    }
    means
}

/// The mean over a box of fractional `width` about each value, with zeros beyond the ends. No
/// value may be negative.
pub fn smooth_with_box(values: &[f32], width: f64) -> Vec<f32> {
    let radius = ((width - 1.0) / 2.0) as usize;
    let edge_weight = (width - (2 * radius + 1) as f64) / 2.0;
    let get = |index: usize| f64::from(values.get(index).copied().unwrap_or(0.0));
    let mut sum: f64 = (0..radius).map(get).sum();
    (0..values.len())
        .map(|i| {
            let (before, after) = (get(i.wrapping_sub(radius + 1)), get(i + radius + 1));
            sum += get(i + radius) - before;
            ((sum + edge_weight * (before + after)).max(0.0) * width.recip()) as f32
        })
        .collect()
}

/// Cubic interpolation onto a grid `factor` times as fine, a power of two, keeping `len` points.
pub fn upsample(mut values: Vec<f32>, mut factor: usize, len: usize) -> Vec<f32> {
    while factor > 1 {
        let last = values[values.len() - 1];
        let padded = [&values[..1], &values, &[last, last]].concat();
        let mut upsampled = vec![0.0; 2 * values.len()];
        for (pair, window) in upsampled
            .as_chunks_mut::<2>()
            .0
            .iter_mut()
            .zip(padded.windows(4))
        {
            pair[0] = window[1];
            pair[1] = (9.0 * (window[1] + window[2]) - (window[0] + window[3])) / 16.0;
        }
        values = upsampled;
        factor /= 2;
    }
    values.resize(len, values[values.len() - 1]);
    values
}

/// The integer and fractional parts of `position`, after clamping it to `0..=last`.
#[inline]
pub fn split_position(position: f64, last: usize) -> (usize, f32) {
    // Signed conversions are single instructions, and unsigned ones are not.
    let clamped = position.max(0.0).min(last as i64 as f64);
    let integer_part = clamped as i64;
    (
        integer_part as usize,
        (clamped - integer_part as f64) as f32,
    )
}

/// The value at a fractional index, by linear interpolation. `position` is clamped to the ends.
#[inline]
pub fn interpolate_linear(values: &[f32], position: f64) -> f32 {
    let last = values.len() - 1;
    let (index, fraction) = split_position(position, last);
    values[index] + fraction * (values[(index + 1).min(last)] - values[index])
}

/// The value at a fractional index, by cubic interpolation. `position` is clamped to the ends.
#[inline]
pub fn interpolate_cubic(values: &[f32], position: f64) -> f32 {
    let (index, t) = split_position(position, values.len() - 1);
    let Some(&[a, b, c, d]) = values.get(index.wrapping_sub(1)..index + 3) else {
        return interpolate_linear(values, position);
    };

    let curvature = (2.0 - t) * (a - 2.0 * b + c) + (1.0 + t) * (b - 2.0 * c + d);
    b + t * (c - b - (1.0 - t) * curvature * (1.0 / 6.0))
}

/// The ranges over which `flags` stay true.
pub fn find_runs(flags: impl IntoIterator<Item = bool>) -> Vec<Range<usize>> {
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (i, _) in flags.into_iter().enumerate().filter(|&(_, flag)| flag) {
        match runs.last_mut() {
            Some(run) if run.end == i => run.end += 1,
            _ => runs.push(i..i + 1),
        }
    }
    runs
}

/// Splits `range` at each local minimum for which `is_deep(minimum, lower adjacent maximum)` is
/// true.
pub fn split_at_minima(
    range: Range<usize>,
    value: impl Fn(usize) -> f32,
    is_deep: impl Fn(f32, f32) -> bool,
) -> Vec<Range<usize>> {
    let mut segments = Vec::new();
    let (mut start, mut minimum_index, mut maximum) = (range.start, range.start, f32::MIN);
    for i in range.clone() {
        let (height, minimum) = (value(i), value(minimum_index));
        if is_deep(minimum, height.min(maximum)) {
            segments.push(start..minimum_index);
            (start, minimum_index, maximum) = (minimum_index, i, height);
        } else if height > maximum {
            (minimum_index, maximum) = (i, height);
        } else if height < minimum {
            minimum_index = i;
        }
    }
    segments.push(start..range.end);
    segments
}

/// Trims `range` to the first and last index that `is_kept`. If there is none, keeps only its first
/// index.
pub fn trim_range(range: Range<usize>, is_kept: impl Fn(usize) -> bool) -> Range<usize> {
    let start = range.clone().find(|&i| is_kept(i)).unwrap_or(range.start);
    start..range.rev().find(|&i| is_kept(i)).unwrap_or(start) + 1
}

/// Powers in dB, to within 0.0001 and no lower than -200. Unlike `log10`, this vectorises.
pub fn powers_to_db(mut powers: Vec<f32>) -> Vec<f32> {
    vectorized!(_simd => convert_to_db_in_place(&mut powers));
    powers
}

/// As [`powers_to_db`], for use within [`vectorized!`].
#[inline(always)]
pub fn convert_to_db_in_place(powers: &mut [f32]) {
    const LOWEST_MANTISSA: u32 = std::f32::consts::FRAC_1_SQRT_2.to_bits();
    for power in powers {
        let bits = (*power + 1e-20).to_bits();
        let exponent = bits.wrapping_sub(LOWEST_MANTISSA) as i32 >> 23;
        let mantissa = f32::from_bits(bits.wrapping_sub((exponent << 23) as u32));
        let x = (mantissa - 1.0) / (mantissa + 1.0);
        let log = 2.0 * x * (1.0 + x * x * (1.0 / 3.0 + x * x * 0.2));
        *power = (log + exponent as f32 * LN_2) * (10.0 / LN_10);
    }
}

/// At each index, the largest minimum of any `width` consecutive values that include it. This
/// removes peaks narrower than `width`, and follows steps and ramps without lag.
pub fn apply_morphological_opening(values: &[f32], width: usize) -> Vec<f32> {
    let width = width.clamp(1, values.len().max(1));
    apply_max_filter(
        &reduce_windows(values.to_vec(), width, f32::min),
        width,
        width - 1,
    )
}

/// The maximum of every `width` consecutive values, after padding each end by `padding_len`.
pub fn apply_max_filter(values: &[f32], width: usize, padding_len: usize) -> Vec<f32> {
    let padding = vec![f32::MIN; padding_len];
    reduce_windows([&padding, values, &padding].concat(), width, f32::max)
}

/// Each pass doubles the covered width, so there are about `log2(width)` passes.
fn reduce_windows(
    mut values: Vec<f32>,
    width: usize,
    combine: impl Fn(f32, f32) -> f32,
) -> Vec<f32> {
    let mut covered_width = 1;
    while covered_width < width {
        let step = covered_width.min(width - covered_width);
        let pairs = values.iter().zip(&values[step..]);
        (values, covered_width) = (
            pairs.map(|(&a, &b)| combine(a, b)).collect(),
            covered_width + step,
        );
    }
    values
}

/// Eight accumulators let the compiler vectorise the loop.
pub fn compute_dot_product(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let add = |sums: [f32; 8], (a, b): (&[f32; 8], &[f32; 8])| {
        std::array::from_fn(|i| sums[i] + a[i] * b[i])
    };
    let sums = a.iter().zip(b).fold([0.0; 8], add);
    (a_rest.iter().zip(b_rest)).fold(sums.iter().sum(), |sum, (a, b)| sum + a * b)
}

/// The sum of `term` of each value, in double precision. Eight accumulators let it vectorise.
#[inline]
fn sum_terms(values: &[f32], term: impl Fn(f64) -> f64) -> f64 {
    let (blocks, tail) = values.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for block in blocks {
        for (sum, &value) in sums.iter_mut().zip(block) {
            *sum += term(value.into());
        }
    }
    (tail.iter().map(|&value| term(value.into())))
        .chain(sums)
        .sum()
}

pub fn compute_sum(values: &[f32]) -> f64 {
    sum_terms(values, |value| value)
}

pub fn compute_sum_of_squares(values: &[f32]) -> f64 {
    sum_terms(values, |value| value * value)
}

/// The exponential of each value, which must be below about 80. Unlike `exp`, this vectorises.
pub fn exponentiate(mut values: Vec<f32>) -> Vec<f32> {
    #[inline(always)]
    fn kernel<S: Simd>(simd: S, values: &mut [f32]) {
        for block in values.chunks_exact_mut(S::F32_LANES) {
            Lanes::load(simd, block).exp().store(block);
        }
    }

    let len = values.len();
    values.resize(len.next_multiple_of(MAX_LANES), 0.0);
    vectorized!(simd => kernel(simd, &mut values));
    values.truncate(len);
    values
}

pub fn compute_mean(values: &[f32]) -> f32 {
    values.iter().sum::<f32>() / values.len() as f32
}

/// The largest value, or zero if none is larger.
pub fn find_nonnegative_max(values: &[f32]) -> f32 {
    // Non-negative floats have the same order as their bit patterns, and integers vectorise.
    let bits = values.iter().map(|value| value.to_bits() as i32);
    f32::from_bits(
        bits.filter(|&bits| bits <= f32::INFINITY.to_bits() as i32)
            .fold(0, i32::max) as u32,
    )
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::runtime::testing::seeded_config;

    proptest! {
        #![proptest_config(seeded_config())]

        #[test]
        fn fir_filter_matches_direct_sum(
            values in vec(-1f32..1.0, 1..200),
            taps in vec(-1f32..1.0, 1..40),
        ) {
            for (i, actual) in apply_fir_filter(&values, &taps).into_iter().enumerate() {
                let window = extract_padded(&values, i as isize - taps.len() as isize / 2, taps.len());
                let expected: f32 = window.iter().zip(&taps).map(|(a, b)| a * b).sum();
                prop_assert!((actual - expected).abs() < 1e-4);
            }
        }

        #[test]
        fn morphological_opening_matches_max_of_window_minima(values in vec(-1f32..1.0, 1..60), width in 1usize..80) {
            let runs = values.windows(width.min(values.len())).enumerate();
            for (i, actual) in apply_morphological_opening(&values, width).into_iter().enumerate() {
                let containing = runs.clone().filter(|(index, run)| (*index..index + run.len()).contains(&i));
                let minima = containing.map(|(_, run)| run.iter().copied().fold(1.0, f32::min));
                prop_assert_eq!(actual, minima.fold(-1.0, f32::max));
            }
        }

        #[test]
        fn moving_mean_matches_direct_mean(values in vec(-1f64..1.0, 1..60), width in 1usize..80) {
            for (i, actual) in compute_moving_mean(&values, width).into_iter().enumerate() {
                let end = (i + width - width / 2).min(values.len());
                let window = &values[i.saturating_sub(width / 2)..end];
                prop_assert!((actual - window.iter().sum::<f64>() / window.len() as f64).abs() < 1e-9);
            }
        }
    }

    #[test]
    fn powers_to_db_matches_log10() {
        let powers: Vec<f32> = (-150..60).map(|i| 1.23f32.powi(i)).collect();
        for (level, power) in powers_to_db(powers.clone()).iter().zip(powers) {
            assert!((level - 10.0 * power.log10()).abs() < 1e-4);
        }
    }

    #[test]
    fn cubic_interpolation_is_exact_on_a_cubic() {
        let cubic = |x: f32| x * x * x - 4.0 * x * x + x;
        let values: Vec<f32> = (0..8).map(|i| cubic(i as f32)).collect();
        let upsampled = upsample(values.clone(), 4, 29);
        for (i, value) in upsampled.iter().enumerate().take(20).skip(8) {
            let x = i as f32 / 4.0;
            assert!((value - cubic(x)).abs() < 1e-3);
            assert!((interpolate_cubic(&values, x.into()) - cubic(x)).abs() < 1e-3);
        }
    }
}
