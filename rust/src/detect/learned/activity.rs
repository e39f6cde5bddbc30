//! Finds the frames that are more than stationary noise, so that the network can skip the rest.

use std::ops::Range;
use std::sync::LazyLock;

use super::network::STRIDE_FRAMES;
use super::scale::{BAND_COUNT, BAND_WIDTHS, Spectrum};
use crate::dsp::series::find_runs;

/// Powers are averaged over each of these numbers of frames, for brief and for faint calls.
const GROUP_LENS: [usize; 2] = [2, 8];
/// Noise reaches this many standard errors over its floor in about one stride in fifty.
const MIN_DEVIATION: f32 = 14.0;
/// The network sees this many strides on each side of an active one.
const MARGIN_STRIDES: usize = 2;

/// For each group length, the least sum of ratios that is not noise.
static MIN_SUMS: LazyLock<[Spectrum; 2]> = LazyLock::new(|| {
    let compute_min_sum = |len: f32, width: f32| len + MIN_DEVIATION * (len / width).sqrt();
    GROUP_LENS.map(|len| BAND_WIDTHS.map(|width| compute_min_sum(len as f32, width)))
});

/// `ratios` are powers over the noise floor. Each range starts at a multiple of the stride.
pub fn find_active_ranges(ratios: &[Spectrum]) -> Vec<Range<usize>> {
    let (mut is_near, min_sums) = (
        vec![false; ratios.len().div_ceil(STRIDE_FRAMES)],
        &*MIN_SUMS,
    );
    vectorized!(_simd => for (index, stride) in ratios.chunks(STRIDE_FRAMES).enumerate() {
        if has_excess(stride, GROUP_LENS[0], &min_sums[0]) || has_excess(stride, GROUP_LENS[1], &min_sums[1]) {
            let end = (index + MARGIN_STRIDES + 1).min(is_near.len());
            is_near[index.saturating_sub(MARGIN_STRIDES)..end].fill(true);
        }
    });
    let to_frames =
        |run: Range<usize>| run.start * STRIDE_FRAMES..(run.end * STRIDE_FRAMES).min(ratios.len());
    find_runs(is_near).into_iter().map(to_frames).collect()
}

#[inline(always)]
fn has_excess(ratios: &[Spectrum], group_len: usize, min_sums: &Spectrum) -> bool {
    let mut has_excess = false;
    for group in ratios.chunks(group_len) {
        let mut sums = [0.0; BAND_COUNT];
        for spectrum in group {
            sums.iter_mut()
                .zip(spectrum)
                .for_each(|(sum, ratio)| *sum += ratio);
        }
        for (sum, min_sum) in sums.iter().zip(min_sums) {
            has_excess |= sum > min_sum;
        }
    }
    has_excess
}
