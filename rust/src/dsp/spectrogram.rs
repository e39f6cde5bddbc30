//! The spectrogram used throughout the core. It transforms a batch of frames at a time, one in each
//! vector lane, with a Hann window unless the caller supplies another.
//!
//! A stationary component of amplitude A at the centre of a bin has the power A squared.

use std::borrow::Cow;
use std::sync::OnceLock;

use pulp::Simd;

use super::fft::{LaneFft, compute_twiddle};
use super::series::{build_hann_window, extract_padded};
use crate::runtime::simd::{ComplexLanes, Lanes, MAX_LANES, Pair, Scratch, load_columns};

/// The Hann window's noise bandwidth, in bins.
pub const NOISE_BANDWIDTH_BINS: f32 = 1.5;

struct Tables {
    window: Vec<f32>,
    twiddles: Vec<[f32; 2]>,
}

pub struct Spectrogram {
    tables: &'static Tables,
    frames: Scratch,
    spectra: Scratch,
}

impl Spectrogram {
    /// `fft_size` is a power of two, and at least 16.
    pub fn new(fft_size: usize) -> Self {
        static TABLES: [OnceLock<Tables>; 32] = [const { OnceLock::new() }; 32];
        let tables = TABLES[fft_size.ilog2() as usize].get_or_init(|| Tables {
            window: build_hann_window(fft_size),
            twiddles: (0..fft_size / 2)
                .map(|k| compute_twiddle(k, fft_size))
                .collect(),
        });
        Self {
            tables,
            frames: Scratch::default(),
            spectra: Scratch::default(),
        }
    }

    /// The power in bins `0..fft_size / 2` of the frames about `centres`, at most one for each
    /// lane.
    #[inline(always)]
    pub fn compute_real_power<S: Simd>(
        &mut self,
        simd: S,
        signal: &[f32],
        centres: &[usize],
    ) -> &[S::f32s] {
        self.compute_power_at_centres(simd, signal, centres, &self.tables.window)
    }

    /// As [`Self::compute_real_power`], for frames that begin at `starts`. `window` may be shorter
    /// than the transform.
    #[inline(always)]
    pub fn compute_power_from_starts<S: Simd>(
        &mut self,
        simd: S,
        signal: &[f32],
        starts: &[usize],
        window: &[f32],
    ) -> &[S::f32s] {
        self.compute_windowed_power(simd, signal, starts, 0, window)
    }

    /// As [`Self::compute_power_from_starts`], for frames centred on `centres`.
    #[inline(always)]
    pub fn compute_power_at_centres<S: Simd>(
        &mut self,
        simd: S,
        signal: &[f32],
        centres: &[usize],
        window: &[f32],
    ) -> &[S::f32s] {
        self.compute_windowed_power(simd, signal, centres, window.len() / 2, window)
    }

    #[inline(always)]
    fn compute_windowed_power<S: Simd>(
        &mut self,
        simd: S,
        signal: &[f32],
        anchors: &[usize],
        lead_samples: usize,
        window: &[f32],
    ) -> &[S::f32s] {
        let frames = self.load_frames(simd, signal, anchors, lead_samples, window.len());
        for (sample, &weight) in frames.iter_mut().zip(window) {
            *sample = (Lanes(simd, *sample) * weight).1;
        }
        self.transform_frames(simd)
    }

    /// Loads zero-padded frames of `len` samples, from `lead_samples` before `anchors`, for the
    /// caller to window.
    #[inline(always)]
    pub fn load_frames<S: Simd>(
        &mut self,
        simd: S,
        signal: &[f32],
        anchors: &[usize],
        lead_samples: usize,
        len: usize,
    ) -> &mut [S::f32s] {
        let frames = self.frames.get_buffer::<S::f32s>(self.tables.window.len());
        gather_frames(simd, signal, anchors, lead_samples, &mut frames[..len]);
        frames[len..].fill(bytemuck::Zeroable::zeroed());
        &mut frames[..len]
    }

    /// Four times the squared magnitudes of the transforms of the frames from
    /// [`Self::load_frames`].
    #[inline(always)]
    pub fn transform_frames<S: Simd>(&mut self, simd: S) -> &[S::f32s] {
        let twiddles = &self.tables.twiddles;
        let half_size = twiddles.len();
        let frames = self.frames.get_buffer::<S::f32s>(2 * half_size);

        // Even and odd samples are packed into one complex signal of half the length.
        let spectra = self.spectra.get_buffer::<Pair<S>>(half_size);
        // Masked indices into slices of a known length need no bounds checks.
        let mask = half_size - 1;
        let pairs = &frames.as_chunks::<2>().0[..=mask];
        LaneFft::for_size(half_size).forward(
            simd,
            #[inline(always)]
            move |i, _| ComplexLanes::from_pair(simd, pairs[i & mask]),
            spectra,
        );
        for (k, power) in frames[..half_size].iter_mut().enumerate() {
            let a = ComplexLanes::from_pair(simd, spectra[k]);
            let b = ComplexLanes::from_pair(simd, spectra[(half_size - k) & mask]);
            let even = ComplexLanes::new(a.re + b.re, a.im - b.im);
            let odd = ComplexLanes::new(a.im + b.im, b.re - a.re);
            *power = (even + odd * ComplexLanes::splat(simd, twiddles[k]))
                .norm_sqr()
                .1;
        }
        &frames[..half_size]
    }
}

/// One lane's value in one bin of a batch.
#[inline(always)]
pub fn get_lane_value<S: Simd>(batch: &[S::f32s], bin: usize, lane: usize) -> f32 {
    bytemuck::cast_slice::<_, f32>(batch)[bin * S::F32_LANES + lane]
}

/// Writes to `means` each lane's mean level in dB above the floor, which is zero for noise. Returns
/// each lane's largest ratio of power to floor.
#[inline(always)]
pub fn compute_mean_snr_db<S: Simd>(
    simd: S,
    powers: &[S::f32s],
    inverse_floor: &[f32],
    means: &mut [f32],
) -> Lanes<S> {
    // A float's bits, read as an integer, are its logarithm to within 0.13 dB.
    const SHIFT: u32 = 8;
    const DB_PER_STEP: f32 = 3.0103 / (1 << (23 - SHIFT)) as f32;
    const ZERO_BITS_DB: f32 = -3.0103 * (127.0 - 0.0573);
    // The mean level of noise in dB, relative to the level of its mean power.
    const NOISE_MEAN_LEVEL_DB: f32 = -2.5;

    // A lower ratio indicates a gap in the recording, which must not lower the mean.
    let min_ratio = Lanes::splat(simd, 1e-3);
    let (mut max_ratio, mut sum) = (min_ratio, simd.splat_u32s(0));
    for (&power, &inverse) in powers.iter().zip(inverse_floor) {
        let ratio = (Lanes(simd, power) * inverse).max(min_ratio);
        let bits = simd.transmute_u32s_f32s(ratio.1);
        sum = simd.add_u32s(
            sum,
            simd.wrapping_dyn_shr_u32s(bits, simd.splat_u32s(SHIFT)),
        );
        max_ratio = max_ratio.max(ratio);
    }
    let scale = DB_PER_STEP / powers.len() as f32;
    let sums: &[i32] = bytemuck::cast_slice(std::slice::from_ref(&sum));
    for (mean, &sum) in means[..S::F32_LANES].iter_mut().zip(sums) {
        *mean = sum as f32 * scale + (ZERO_BITS_DB - NOISE_MEAN_LEVEL_DB);
    }
    max_ratio
}

/// The offset in bins of a peak from its strongest bin, by a parabola through three log powers.
#[inline(always)]
pub fn interpolate_peak_offset(below: f32, peak: f32, above: f32) -> f32 {
    compute_vertex_offset((peak / below).ln(), (peak / above).ln())
}

/// As [`interpolate_peak_offset`], from the drop in log power on each side.
#[inline(always)]
pub fn compute_vertex_offset(fall_below: f32, fall_above: f32) -> f32 {
    let offset = 0.5 * (fall_below - fall_above) / (fall_below + fall_above);
    match offset.is_finite() && fall_below + fall_above > 0.0 {
        true => offset.clamp(-0.5, 0.5),
        false => 0.0,
    }
}

/// Copies one frame into each lane, from `lead_samples` before its anchor. Unused lanes are zero.
#[inline(always)]
fn gather_frames<S: Simd>(
    simd: S,
    signal: &[f32],
    anchors: &[usize],
    lead_samples: usize,
    frames: &mut [S::f32s],
) {
    let frame_len = frames.len();
    let mut sources: [Cow<[f32]>; MAX_LANES] = Default::default();
    for (source, &anchor) in sources.iter_mut().zip(anchors) {
        let start = anchor as isize - lead_samples as isize;
        *source = match signal.get(start as usize..anchor + frame_len - lead_samples) {
            Some(frame) => frame.into(),
            None => extract_padded(signal, start, frame_len).into(),
        };
    }
    let sources = sources.each_ref().map(|source| &source[..]);
    for (i, frames) in frames.chunks_mut(S::F32_LANES).enumerate() {
        let tile = load_columns(simd, &sources, i * S::F32_LANES);
        match frames.len() == S::F32_LANES {
            true => frames.copy_from_slice(&tile[..S::F32_LANES]),
            false => frames.copy_from_slice(&tile[..frames.len()]),
        }
    }
}

/// The power spectrogram of a real signal, with a row for each bin and a column for each centre.
pub fn compute_power_by_bin(signal: &[f32], fft_size: usize, centres: &[usize]) -> Vec<f32> {
    let window = &Spectrogram::new(fft_size).tables.window;
    compute_padded_power_by_bin(signal, fft_size, centres, window)
}

/// As [`compute_power_by_bin`], for a `window` that may be shorter than the transform.
pub fn compute_padded_power_by_bin(
    signal: &[f32],
    fft_size: usize,
    centres: &[usize],
    window: &[f32],
) -> Vec<f32> {
    #[inline(always)]
    fn kernel<S: Simd>(
        simd: S,
        signal: &[f32],
        fft_size: usize,
        centres: &[usize],
        window: &[f32],
        output: &mut [f32],
    ) {
        let mut spectrogram = Spectrogram::new(fft_size);
        for (i, batch) in centres.chunks(S::F32_LANES).enumerate() {
            let power = spectrogram.compute_power_at_centres(simd, signal, batch, window);
            for (row, &bin) in output.chunks_exact_mut(centres.len()).zip(power) {
                Lanes(simd, bin).store_partial(&mut row[i * S::F32_LANES..]);
            }
        }
    }

    let mut output = vec![0.0; fft_size / 2 * centres.len()];
    vectorized!(simd => kernel(simd, signal, fft_size, centres, window, &mut output));
    output
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::testing::generate_tone;

    #[test]
    fn unit_tone_has_power_one_in_its_bin_and_a_quarter_in_adjacent_bins() {
        let centres: Vec<usize> = (0..21).map(|i| 40 + 9 * i).collect();
        let power = compute_power_by_bin(&generate_tone(10.0 / 64.0, 300), 64, &centres);
        for (bin, row) in power.chunks(centres.len()).enumerate() {
            let expected = [1.0, 0.25].get(bin.abs_diff(10)).unwrap_or(&0.0);
            assert!(row.iter().all(|value| (value - expected).abs() < 1e-5));
        }
    }
}
