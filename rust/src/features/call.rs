//! Cepstral features of a clip that contains one call.

use std::f32::consts::SQRT_2;
use std::ops::Range;

use pulp::Simd;

use super::extractor::{FeatureExtractor, add_log_powers, compute_mean_row};
use crate::dsp::cepstra::{NEPERS_PER_DB, append_deltas, subtract_mean};
use crate::dsp::series::find_nonnegative_max;
use crate::error::Result;
use crate::runtime::simd::Lanes;
use crate::runtime::workers::Workers;

/// The reverberant copy's tail has the call's power, and a time constant of this fraction of its
/// length.
const REVERB_DECAY_FRACTION: f32 = 0.15;

impl FeatureExtractor {
    /// Returns at least `min_frame_count` rows, from the first sample to the last; then those of a
    /// reverberant copy if `with_echo`.
    pub fn extract_call_features(
        &self,
        samples: &[f32],
        min_frame_count: usize,
        with_echo: bool,
        workers: &Workers,
    ) -> Result<Vec<Vec<f32>>> {
        let spectra = self.compute_log_spectra(
            samples,
            self.choose_hop(samples.len(), min_frame_count),
            min_frame_count,
            workers,
        )?;
        let reverberant = with_echo.then(|| add_reverberation(&spectra, self.config.channel_count));
        Ok([Some(spectra), reverberant]
            .into_iter()
            .flatten()
            .map(|copy| self.spectra_to_features(copy))
            .collect())
    }

    fn spectra_to_features(&self, mut spectra: Vec<f32>) -> Vec<f32> {
        let floor = vec![
            find_nonnegative_max(&spectra) - self.constants.range_db * NEPERS_PER_DB;
            spectra.len()
        ];
        add_log_powers(&mut spectra, &floor, 0.5);

        let (column_count, static_count) =
            (self.config.column_count(), self.config.cepstrum_count + 1);
        let mut rows = self.compute_cepstra(&spectra);
        let max_level = rows
            .iter()
            .step_by(column_count)
            .fold(f32::MIN, |maximum, &level| maximum.max(level));
        rows.iter_mut()
            .step_by(column_count)
            .for_each(|level| *level -= max_level);
        subtract_mean(
            &mut rows,
            column_count,
            1..static_count,
            self.constants.mean_fraction,
        );
        append_deltas(&mut rows, column_count, static_count);
        rows
    }
}

fn add_reverberation(spectra: &[f32], channel_count: usize) -> Vec<f32> {
    let gain = -(-(channel_count as f32) / (REVERB_DECAY_FRACTION * spectra.len() as f32)).exp_m1();
    let (max_level, mut tails, mut rng_state) = (
        find_nonnegative_max(spectra),
        vec![0.0; channel_count],
        1_u32,
    );
    // Echoes interfere, so their power is exponentially distributed. A linear congruential
    // generator with a fixed seed is sufficient.
    let uniform = |_| {
        rng_state = rng_state
            .wrapping_mul(1_664_525)
            .wrapping_add(1_013_904_223);
        ((rng_state >> 8) + 1) as f32 / (1 << 24) as f32
    };
    let mut reverberant: Vec<f32> = (0..spectra.len()).map(uniform).collect();
    vectorized!(simd => for (row, spectrum) in reverberant.chunks_exact_mut(channel_count).zip(spectra.chunks_exact(channel_count)) {
        reverberate_frame(simd, row, spectrum, &mut tails, max_level, gain);
    });
    reverberant
}

/// Replaces the uniform random numbers in `row` with the reverberant spectrum, and updates `tails`.
#[inline(always)]
fn reverberate_frame<S: Simd>(
    simd: S,
    row: &mut [f32],
    spectrum: &[f32],
    tails: &mut [f32],
    max_level: f32,
    gain: f32,
) {
    let lane_count = S::F32_LANES;
    for ((row, levels), tails) in row
        .chunks_mut(lane_count)
        .zip(spectrum.chunks(lane_count))
        .zip(tails.chunks_mut(lane_count))
    {
        let power = (Lanes(simd, simd.partial_load_f32s(levels)) - max_level).exp();
        let tail = Lanes(simd, simd.partial_load_f32s(tails));
        let echo = Lanes(simd, simd.partial_load_f32s(row)).ln() * tail;
        ((power - echo).ln() + max_level).store_partial(row);
        (tail + (power - tail) * gain).store_partial(tails);
    }
}

/// A call's template, from its feature rows: the mean spectrum of each of `part_count` parts,
/// relative to the call's mean level. The cosine between two templates is the correlation of their
/// spectrograms.
pub fn compute_template(
    rows: &[f32],
    column_count: usize,
    static_count: usize,
    part_count: usize,
    mean_fraction: f64,
) -> Vec<f32> {
    let frame_count = rows.len() / column_count;
    let mean =
        |frames: Range<usize>| compute_mean_row(rows, column_count, &frames.collect::<Vec<_>>());
    let call_mean = mean(0..frame_count);
    let restore_gain = (mean_fraction / (1.0 - mean_fraction)) as f32;
    let mut template = Vec::with_capacity(part_count * static_count);
    for part in 0..part_count {
        let part_mean =
            mean(part * frame_count / part_count..((part + 1) * frame_count).div_ceil(part_count));
        template.push(part_mean[0] - call_mean[0]);
        template.extend(
            (1..static_count)
                .map(|order| SQRT_2 * (part_mean[order] + restore_gain * call_mean[order])),
        );
    }
    template
}
