//! A power-of-two FFT that transforms a different signal in each vector lane.
//!
//! rustfft vectorises within one transform, which leaves most lanes idle at the sizes of frames and
//! lag windows. It is still used for long transforms.

use std::f32::consts::FRAC_1_SQRT_2;
use std::f64::consts::TAU;
use std::sync::OnceLock;

use pulp::Simd;

use crate::runtime::simd::{ComplexLanes, Pair};

pub const MIN_SIZE: usize = 8;
const TILE_LEN: usize = 64;

/// `exp(-2 pi i index / size)`.
pub fn compute_twiddle(index: usize, size: usize) -> [f32; 2] {
    let (sin, cos) = (-TAU * index as f64 / size as f64).sin_cos();
    [cos as f32, sin as f32]
}

/// Decimation in time: eight-point transforms, then butterfly passes that combine them.
pub struct LaneFft {
    /// The first input of each eight-point transform.
    input_order: Vec<usize>,
    passes: Vec<Pass>,
}

struct Pass {
    radix: usize,
    /// The length of the transforms that this pass combines.
    span: usize,
    twiddles: Vec<[f32; 2]>,
}

impl LaneFft {
    pub fn for_size(size: usize) -> &'static Self {
        static PLANS: [OnceLock<LaneFft>; 32] = [const { OnceLock::new() }; 32];
        assert!(size.is_power_of_two() && size >= MIN_SIZE);
        PLANS[size.ilog2() as usize].get_or_init(|| Self::build_plan(size))
    }

    fn build_plan(size: usize) -> Self {
        let mut passes = Vec::new();
        let mut span = MIN_SIZE;
        while span < size {
            let radix = match size / span {
                16 => 4,
                remainder => remainder.min(8),
            };
            let twiddles = (0..span)
                .flat_map(|k| (0..radix).map(move |q| compute_twiddle(k * q, span * radix)))
                .collect();
            passes.push(Pass {
                radix,
                span,
                twiddles,
            });
            span *= radix;
        }
        let mut input_order = vec![0];
        for pass in passes.iter().rev() {
            let stride = input_order.len();
            input_order = input_order
                .iter()
                .flat_map(|base| (0..pass.radix).map(move |q| base + q * stride))
                .collect();
        }
        Self {
            input_order,
            passes,
        }
    }

    /// Transforms the signal whose samples are `input(index, is_second_half)` into `output`.
    #[inline(always)]
    pub fn forward<S: Simd>(
        &self,
        simd: S,
        input: impl Fn(usize, bool) -> ComplexLanes<S>,
        output: &mut [Pair<S>],
    ) {
        let stride = self.input_order.len();
        // The passes within a tile are done while it is still in the first-level cache.
        let tile = TILE_LEN.min(output.len());
        let tile_pass_count = self
            .passes
            .iter()
            .take_while(|pass| pass.span * pass.radix <= tile)
            .count();
        for (input_order, tile) in self
            .input_order
            .chunks(tile / MIN_SIZE)
            .zip(output.chunks_exact_mut(tile))
        {
            for (&base, block) in input_order.iter().zip(tile.as_chunks_mut::<MIN_SIZE>().0) {
                let spectrum = dft8([
                    input(base, false),
                    input(base + stride, false),
                    input(base + 2 * stride, false),
                    input(base + 3 * stride, false),
                    input(base + 4 * stride, true),
                    input(base + 5 * stride, true),
                    input(base + 6 * stride, true),
                    input(base + 7 * stride, true),
                ]);
                for (slot, value) in block.iter_mut().zip(spectrum) {
                    *slot = value.to_pair();
                }
            }
            for pass in &self.passes[..tile_pass_count] {
                pass.apply_butterflies(simd, tile);
            }
        }
        for pass in &self.passes[tile_pass_count..] {
            pass.apply_butterflies(simd, output);
        }
    }
}

impl Pass {
    #[inline(always)]
    fn apply_butterflies<S: Simd>(&self, simd: S, data: &mut [Pair<S>]) {
        // Rows of a known length let the compiler drop the bounds checks from the inner loop.
        macro_rules! butterflies {
            ($dft:ident, $radix:literal: $($row:ident $q:literal)+) => {{
                let twiddles = &self.twiddles.as_chunks::<$radix>().0[..self.span];
                for block in data.chunks_exact_mut($radix * self.span) {
                    let (first, _rest) = block.split_at_mut(self.span);
                    $(let ($row, _rest) = _rest.split_at_mut(self.span);)+
                    for k in 0..self.span {
                        let butterfly = $dft([
                            ComplexLanes::from_pair(simd, first[k]),
                            $(ComplexLanes::from_pair(simd, $row[k])
                                * ComplexLanes::splat(simd, twiddles[k][$q])),+
                        ]);
                        first[k] = butterfly[0].to_pair();
                        $($row[k] = butterfly[$q].to_pair();)+
                    }
                }
            }};
        }
        match self.radix {
            2 => butterflies!(dft2, 2: b 1),
            4 => butterflies!(dft4, 4: b 1 c 2 d 3),
            _ => butterflies!(dft8, 8: b 1 c 2 d 3 e 4 f 5 g 6 h 7),
        }
    }
}

#[inline(always)]
fn dft2<S: Simd>([a, b]: [ComplexLanes<S>; 2]) -> [ComplexLanes<S>; 2] {
    [a + b, a - b]
}

/// `a - ib` and `a + ib`.
#[inline(always)]
fn quarter_turn_butterfly<S: Simd>(a: ComplexLanes<S>, b: ComplexLanes<S>) -> [ComplexLanes<S>; 2] {
    [
        ComplexLanes::new(a.re + b.im, a.im - b.re),
        ComplexLanes::new(a.re - b.im, a.im + b.re),
    ]
}

/// `a + wb` and `a - wb`, where `w` is an eighth of a turn clockwise.
#[inline(always)]
fn eighth_turn_butterfly<S: Simd>(a: ComplexLanes<S>, b: ComplexLanes<S>) -> [ComplexLanes<S>; 2] {
    let (re, im, scale) = (b.re + b.im, b.im - b.re, a.re.broadcast(FRAC_1_SQRT_2));
    [
        ComplexLanes::new(re.mul_add(scale, a.re), im.mul_add(scale, a.im)),
        ComplexLanes::new(re.mul_sub_from(scale, a.re), im.mul_sub_from(scale, a.im)),
    ]
}

#[inline(always)]
fn dft4<S: Simd>([a, b, c, d]: [ComplexLanes<S>; 4]) -> [ComplexLanes<S>; 4] {
    let [x0, x2] = dft2([a + c, b + d]);
    let [x1, x3] = quarter_turn_butterfly(a - c, b - d);
    [x0, x1, x2, x3]
}

#[inline(always)]
fn dft8<S: Simd>(x: [ComplexLanes<S>; 8]) -> [ComplexLanes<S>; 8] {
    let even = dft4([x[0], x[2], x[4], x[6]]);
    let odd = dft4([x[1], x[3], x[5], x[7]]);
    let rotated = ComplexLanes::new(odd[3].im, odd[3].re * -1.0);
    let [x0, x4] = dft2([even[0], odd[0]]);
    let [x1, x5] = eighth_turn_butterfly(even[1], odd[1]);
    let [x2, x6] = quarter_turn_butterfly(even[2], odd[2]);
    let [x3, x7] = eighth_turn_butterfly(even[3], rotated);
    [x0, x1, x2, x3, x4, x5, x6, x7]
}

#[cfg(test)]
mod tests {
    use rustfft::FftPlanner;
    use rustfft::num_complex::Complex32;

    use super::*;
    use crate::runtime::simd::Scratch;

    fn transform<S: Simd>(simd: S, signal: &[Complex32]) -> Vec<Complex32> {
        let mut scratch = Scratch::default();
        let output = scratch.get_buffer::<Pair<S>>(signal.len());
        let input = |i: usize, is_second_half| {
            assert_eq!(is_second_half, i >= signal.len() / 2);
            ComplexLanes::splat(simd, [signal[i].re, signal[i].im])
        };
        LaneFft::for_size(signal.len()).forward(simd, input, output);
        output
            .iter()
            .map(|&pair| ComplexLanes::from_pair(simd, pair))
            .map(|bin| Complex32::new(bin.re.reduce_max(), bin.im.reduce_max()))
            .collect()
    }

    #[test]
    fn forward_matches_rustfft_at_all_sizes() {
        for size in (3..=13).map(|bits| 1 << bits) {
            let mut signal: Vec<Complex32> = (0..size)
                .map(|i| Complex32::new((i * i % 17) as f32 - 8.0, (i * 7 % 13) as f32 - 6.0))
                .collect();
            let actual = vectorized!(simd => transform(simd, &signal));
            FftPlanner::new()
                .plan_fft_forward(size)
                .process(&mut signal);
            for (a, b) in actual.iter().zip(&signal) {
                assert!((a - b).norm() < 1e-5 * size as f32, "size {size}");
            }
        }
    }
}
