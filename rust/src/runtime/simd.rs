//! SIMD arithmetic for the widest instruction set that the CPU supports.
//!
//! Kernels put one sample or frame in each lane, so short transforms also fill the vectors. Every
//! function called within [`vectorized!`] must be `#[inline(always)]`, or it is compiled for the
//! baseline CPU.

use std::f32::consts::{LN_2, LOG2_E, SQRT_2};
use std::ops::{Add, Div, Mul, Sub};
use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};
use pulp::{Arch, Simd};

/// The largest lane count of any instruction set. Buffers are padded by this many values.
pub const MAX_LANES: usize = 16;

/// Adding `1.5 * 2^23` rounds an `f32` to an integer, which is left in the low mantissa bits.
const ROUNDING_BIAS: f32 = 12_582_912.0;

/// `VOCALRS_SIMD=avx2` or `scalar` caps the instruction set, so that every path can be tested.
pub fn detect_arch() -> Arch {
    static ARCH: LazyLock<Arch> =
        LazyLock::new(|| match std::env::var("VOCALRS_SIMD").as_deref() {
            Ok("scalar") => Arch::Scalar,
            #[cfg(target_arch = "x86_64")]
            Ok("avx2") => pulp::x86::V3::try_new().map_or(Arch::Scalar, Arch::V3),
            _ => Arch::new(),
        });
    *ARCH
}

/// The `FnOnce` bound is required: other closure traits are called through a shim that may not be
/// inlined.
#[inline(always)]
pub fn run_vectorized<S: Simd, R>(simd: S, body: impl FnOnce() -> R) -> R {
    simd.vectorize(body)
}

/// Compiles the body once for each instruction set, and runs the widest supported version.
macro_rules! vectorized {
    ($simd:ident => $body:expr) => {
        match $crate::runtime::simd::detect_arch() {
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V4($simd) => vectorized!(@run $simd, $body),
            #[cfg(target_arch = "x86_64")]
            pulp::Arch::V3($simd) => vectorized!(@run $simd, $body),
            #[cfg(target_arch = "aarch64")]
            pulp::Arch::Neon($simd) => vectorized!(@run $simd, $body),
            _ => {
                let $simd = pulp::Scalar::new();
                vectorized!(@run $simd, $body)
            }
        }
    };
    (@run $simd:ident, $body:expr) => {
        $crate::runtime::simd::run_vectorized($simd, #[inline(always)] || $body)
    };
}

/// A vector of `f32` values, with the token of its instruction set.
#[derive(Clone, Copy)]
pub struct Lanes<S: Simd>(pub S, pub S::f32s);

#[derive(Clone, Copy)]
pub struct Mask<S: Simd>(S, S::m32s);

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self(simd, simd.splat_f32s(value))
    }

    /// Loads the first `S::F32_LANES` of `values`.
    #[inline(always)]
    pub fn load(simd: S, values: &[f32]) -> Self {
        Self(simd, S::as_simd_f32s(&values[..S::F32_LANES]).0[0])
    }

    /// Loads from `index + shift`, directly after vectors were stored at and around `index`.
    ///
    /// A load that spans two recent stores stalls until both reach the cache, so shifts of 1 and -1
    /// are done in the register.
    #[inline(always)]
    pub fn load_shifted(simd: S, values: &[f32], index: usize, shift: isize) -> Self {
        let last = S::F32_LANES - 1;
        let (rotation, lane, inserted_value) = match shift {
            -1 => (1, 0, values[index - 1]),
            1 => (last, last, values[index + last + 1]),
            _ => return Self::load(simd, &values[index.wrapping_add_signed(shift)..]),
        };
        let rotated = simd.rotate_right_f32s(Self::load(simd, &values[index..]).1, rotation);
        let lane_flags: [f32; MAX_LANES] = std::array::from_fn(|i| f32::from(i == lane));
        Self::load(simd, &lane_flags)
            .greater_than(Self::splat(simd, 0.0))
            .select(Self::splat(simd, inserted_value), Self(simd, rotated))
    }

    /// Overwrites the first `S::F32_LANES` of `values`.
    #[inline(always)]
    pub fn store(self, values: &mut [f32]) {
        S::as_mut_simd_f32s(&mut values[..S::F32_LANES]).0[0] = self.1;
    }

    /// Stores as many lanes as fit in `values`. Avoids a masked store where possible, since that is
    /// slow on AMD's AVX2.
    #[inline(always)]
    pub fn store_partial(self, values: &mut [f32]) {
        match values.len() >= S::F32_LANES {
            true => self.store(values),
            false => self.0.partial_store_f32s(values, self.1),
        }
    }

    #[inline(always)]
    pub fn to_array(self) -> [f32; MAX_LANES] {
        let mut values = [0.0; MAX_LANES];
        self.store(&mut values);
        values
    }

    /// `value` in every lane.
    #[inline(always)]
    pub fn broadcast(self, value: f32) -> Self {
        Self::splat(self.0, value)
    }

    /// `self * factor + addend`.
    #[inline(always)]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(self.0, self.0.mul_add_e_f32s(self.1, factor.1, addend.1))
    }

    /// `minuend - self * factor`.
    #[inline(always)]
    pub fn mul_sub_from(self, factor: Self, minuend: Self) -> Self {
        let raw = self.0.negate_mul_add_e_f32s(self.1, factor.1, minuend.1);
        Self(self.0, raw)
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        Self(self.0, self.0.max_f32s(self.1, other.1))
    }

    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        Self(self.0, self.0.min_f32s(self.1, other.1))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        Self(self.0, self.0.abs_f32s(self.1))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self(self.0, self.0.sqrt_f32s(self.1))
    }

    /// Requires values below 80. Results are at least 4e-18, so their products are not subnormal.
    #[inline(always)]
    pub fn exp(self) -> Self {
        let simd = self.0;
        let x = self.max(self.broadcast(-40.0));
        let shifted = x.mul_add(x.broadcast(LOG2_E), x.broadcast(ROUNDING_BIAS + 127.0));
        let remainder = (shifted - (ROUNDING_BIAS + 127.0)).mul_sub_from(x.broadcast(LN_2), x);
        let mut series = x.broadcast(1.0 / 720.0);
        for term in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
            series = series.mul_add(remainder, x.broadcast(term));
        }
        let bits = simd.transmute_u32s_f32s(shifted.1);
        let power_of_two = simd.wrapping_dyn_shl_u32s(bits, simd.splat_u32s(23));
        series * Self(simd, simd.transmute_f32s_u32s(power_of_two))
    }

    /// Requires positive values.
    #[inline(always)]
    pub fn ln(self) -> Self {
        let (simd, mantissa_bits) = (self.0, self.0.splat_u32s(23));
        let exponent =
            simd.wrapping_dyn_shr_u32s(simd.transmute_u32s_f32s((self * SQRT_2).1), mantissa_bits);
        let power_of_two = Self(
            simd,
            simd.transmute_f32s_u32s(simd.wrapping_dyn_shl_u32s(exponent, mantissa_bits)),
        );
        let rounded = simd.add_u32s(exponent, simd.splat_u32s(ROUNDING_BIAS.to_bits()));
        let unbiased_exponent =
            Self(simd, simd.transmute_f32s_u32s(rounded)) - (ROUNDING_BIAS + 127.0);
        let x = (self - power_of_two) / (self + power_of_two);
        let mut series = x.broadcast(2.0 / 7.0);
        for term in [2.0 / 5.0, 2.0 / 3.0, 2.0] {
            series = series.mul_add(x * x, x.broadcast(term));
        }
        series.mul_add(x, unbiased_exponent * LN_2)
    }

    /// As [`Self::ln`] to within 0.03, in three instructions. Zero gives about -88.
    #[inline(always)]
    pub fn approximate_ln(self) -> Self {
        // A float's bits are nearly linear in its logarithm. The top 23 become a new mantissa.
        const INTEGER_BIAS: f32 = 8_388_608.0;
        const STEPS_PER_OCTAVE: f32 = 32_768.0;
        let simd = self.0;
        let bits = simd.wrapping_dyn_shr_u32s(simd.transmute_u32s_f32s(self.1), simd.splat_u32s(8));
        let steps = simd.or_u32s(bits, simd.splat_u32s(INTEGER_BIAS.to_bits()));
        let offset = -LN_2 * (INTEGER_BIAS / STEPS_PER_OCTAVE + 127.0 - 0.043);
        Self(simd, simd.transmute_f32s_u32s(steps)).mul_add(
            self.broadcast(LN_2 / STEPS_PER_OCTAVE),
            self.broadcast(offset),
        )
    }

    #[inline(always)]
    pub fn greater_than(self, other: Self) -> Mask<S> {
        Mask(self.0, self.0.greater_than_f32s(self.1, other.1))
    }

    #[inline(always)]
    pub fn reduce_sum(self) -> f32 {
        self.0.reduce_sum_f32s(self.1)
    }

    #[inline(always)]
    pub fn reduce_max(self) -> f32 {
        self.0.reduce_max_f32s(self.1)
    }
}

impl<S: Simd> Mask<S> {
    #[inline(always)]
    pub fn select(self, if_true: Lanes<S>, if_false: Lanes<S>) -> Lanes<S> {
        Lanes(self.0, self.0.select_f32s(self.1, if_true.1, if_false.1))
    }

    /// `value` where the mask is set, and zero elsewhere.
    #[inline(always)]
    pub fn select_or_zero(self, value: Lanes<S>) -> Lanes<S> {
        self.select(value, value.broadcast(0.0))
    }
}

macro_rules! operator {
    ($name:ident, $method:ident, $instruction:ident) => {
        impl<S: Simd> $name for Lanes<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$instruction(self.1, other.1))
            }
        }
        impl<S: Simd> $name<f32> for Lanes<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(self.broadcast(other))
            }
        }
    };
}
operator!(Add, add, add_f32s);
operator!(Sub, sub, sub_f32s);
operator!(Mul, mul, mul_f32s);
operator!(Div, div, div_f32s);

/// A square matrix of `S::F32_LANES` vectors, stored at the start of the array.
pub type Tile<S> = [<S as Simd>::f32s; MAX_LANES];

/// Loads the columns from `index` on, with one row in each lane. Short rows are zero-padded.
#[inline(always)]
pub fn load_columns<S: Simd>(simd: S, rows: &[&[f32]; MAX_LANES], index: usize) -> Tile<S> {
    let mut tile = [simd.splat_f32s(0.0); MAX_LANES];
    for lane in 0..S::F32_LANES {
        let row = rows[lane];
        tile[lane] = match row.get(index..index + S::F32_LANES) {
            Some(chunk) => Lanes::load(simd, chunk).1,
            None => simd.partial_load_f32s(row.get(index..).unwrap_or(&[])),
        };
    }
    transpose(simd, &mut tile);
    tile
}

/// Writes each lane of `columns` to a row of `rows`, which start `row_len` values apart. The number
/// of columns is a multiple of the lane count.
#[inline(always)]
pub fn transpose_into_rows<S: Simd>(
    simd: S,
    columns: &[S::f32s],
    rows: &mut [f32],
    row_len: usize,
) {
    for (block, columns) in columns.chunks_exact(S::F32_LANES).enumerate() {
        let mut tile: Tile<S> = std::array::from_fn(|i| columns[i % S::F32_LANES]);
        transpose(simd, &mut tile);
        for (lane, &row) in tile[..S::F32_LANES].iter().enumerate() {
            Lanes(simd, row).store(&mut rows[lane * row_len + block * S::F32_LANES..]);
        }
    }
}

/// Swaps rows with lanes, by exchanging blocks of doubling size.
#[inline(always)]
pub fn transpose<S: Simd>(simd: S, tile: &mut Tile<S>) {
    exchange_blocks::<S, 1>(simd, tile);
    exchange_blocks::<S, 2>(simd, tile);
    exchange_blocks::<S, 4>(simd, tile);
    exchange_blocks::<S, 8>(simd, tile);
}

#[inline(always)]
fn exchange_blocks<S: Simd, const BLOCK: usize>(simd: S, tile: &mut Tile<S>) {
    if BLOCK >= S::F32_LANES {
        return;
    }
    let block_flags: [f32; MAX_LANES] = std::array::from_fn(|lane| (lane & BLOCK) as f32);
    let is_odd = simd.greater_than_f32s(Lanes::load(simd, &block_flags).1, simd.splat_f32s(0.0));
    for pair in 0..S::F32_LANES / 2 {
        let row = pair / BLOCK * 2 * BLOCK + pair % BLOCK;
        let (upper, lower) = (tile[row], tile[row + BLOCK]);
        tile[row] = simd.select_f32s(is_odd, simd.rotate_right_f32s(lower, BLOCK), upper);
        tile[row + BLOCK] = simd.select_f32s(
            is_odd,
            lower,
            simd.rotate_right_f32s(upper, S::F32_LANES - BLOCK),
        );
    }
}

/// The memory layout of a [`ComplexLanes`].
pub type Pair<S> = [<S as Simd>::f32s; 2];

#[derive(Clone, Copy)]
pub struct ComplexLanes<S: Simd> {
    pub re: Lanes<S>,
    pub im: Lanes<S>,
}

impl<S: Simd> ComplexLanes<S> {
    #[inline(always)]
    pub fn new(re: Lanes<S>, im: Lanes<S>) -> Self {
        Self { re, im }
    }

    #[inline(always)]
    pub fn splat(simd: S, [re, im]: [f32; 2]) -> Self {
        Self::new(Lanes::splat(simd, re), Lanes::splat(simd, im))
    }

    #[inline(always)]
    pub fn from_pair(simd: S, [re, im]: Pair<S>) -> Self {
        Self::new(Lanes(simd, re), Lanes(simd, im))
    }

    #[inline(always)]
    pub fn to_pair(self) -> Pair<S> {
        [self.re.1, self.im.1]
    }

    /// `exp(2 * pi * i * turns)`.
    #[inline(always)]
    pub fn from_turns(turns: Lanes<S>) -> Self {
        let half_angle = (turns - ((turns + ROUNDING_BIAS) - ROUNDING_BIAS)) * std::f32::consts::PI;
        let (square, one) = (half_angle * half_angle, turns.broadcast(1.0));
        let (mut cos, mut sinc) = (one, one);
        for n in [12.0, 10.0, 8.0, 6.0, 4.0, 2.0] {
            cos = (square * (1.0 / (n * (n - 1.0)))).mul_sub_from(cos, one);
            sinc = (square * (1.0 / (n * (n + 1.0)))).mul_sub_from(sinc, one);
        }
        let half = Self::new(cos, sinc * half_angle);
        half * half
    }

    /// `self` times the conjugate of `other`.
    #[inline(always)]
    pub fn mul_conj(self, other: Self) -> Self {
        Self::new(
            self.im.mul_add(other.im, self.re * other.re),
            self.re.mul_sub_from(other.im, self.im * other.re),
        )
    }

    #[inline(always)]
    pub fn norm_sqr(self) -> Lanes<S> {
        self.re.mul_add(self.re, self.im * self.im)
    }
}

impl<S: Simd> Add for ComplexLanes<S> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self::new(self.re + other.re, self.im + other.im)
    }
}

impl<S: Simd> Sub for ComplexLanes<S> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self::new(self.re - other.re, self.im - other.im)
    }
}

impl<S: Simd> Mul for ComplexLanes<S> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self::new(
            self.im.mul_sub_from(other.im, self.re * other.re),
            self.re.mul_add(other.im, self.im * other.re),
        )
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([f32; MAX_LANES]);

/// Reusable working memory, aligned so that no vector spans two cache lines.
#[derive(Default)]
pub struct Scratch(Vec<CacheLine>);

impl Scratch {
    /// Returns a buffer of `len` values. It keeps its contents from the previous call.
    #[inline(always)]
    pub fn get_buffer<T: Pod>(&mut self, len: usize) -> &mut [T] {
        let byte_count = len * size_of::<T>();
        let line_count = byte_count.div_ceil(size_of::<CacheLine>());
        if self.0.len() < line_count {
            self.0.resize(line_count, CacheLine::zeroed());
        }
        bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<_, u8>(&mut self.0)[..byte_count])
    }

    /// The whole contents, up to the end of the last cache line.
    #[inline(always)]
    pub fn as_slice<T: Pod>(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transpose_swaps_rows_and_lanes() {
        #[inline(always)]
        fn check_transpose<S: Simd>(simd: S) {
            let values: Vec<f32> = (0..MAX_LANES * MAX_LANES).map(|cell| cell as f32).collect();
            let mut tile: Tile<S> =
                std::array::from_fn(|row| Lanes::load(simd, &values[row * MAX_LANES..]).1);
            transpose(simd, &mut tile);
            for (row, &vector) in tile[..S::F32_LANES].iter().enumerate() {
                let expected = (0..S::F32_LANES).map(|lane| values[lane * MAX_LANES + row]);
                assert!(
                    expected.eq(Lanes(simd, vector)
                        .to_array()
                        .into_iter()
                        .take(S::F32_LANES))
                );
            }
        }
        vectorized!(simd => check_transpose(simd));
    }

    #[test]
    fn exp_and_ln_match_the_standard_library() {
        for step in 0..4000 {
            let (x, y) = (step as f32 * -0.01, 0.01 + step as f32 * 0.05);
            let (exp, ln) = vectorized!(simd => {
                (Lanes::splat(simd, x).exp().reduce_max(), Lanes::splat(simd, y).ln().reduce_max())
            });
            assert!((exp / x.exp() - 1.0).abs() < 4e-6 && (ln - y.ln()).abs() < 1e-6);
        }
    }

    #[test]
    fn from_turns_matches_sine_and_cosine() {
        for step in -3000..3000 {
            let turns = step as f32 * 0.001;
            let (cos, sin) = vectorized!(simd => {
                let point = ComplexLanes::from_turns(Lanes::splat(simd, turns));
                (point.re.reduce_max(), point.im.reduce_max())
            });
            let angle = f64::from(turns) * std::f64::consts::TAU;
            assert!((f64::from(cos) - angle.cos()).abs() < 1e-6);
            assert!((f64::from(sin) - angle.sin()).abs() < 1e-6);
        }
    }
}
