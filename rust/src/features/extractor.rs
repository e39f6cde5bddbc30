//! The log filterbank spectra and cepstra from which the recognisers' features are computed.

use pulp::Simd;

use crate::dsp::cepstra::{CepstrumAnalyser, CepstrumConfig, generate_dct_weights};
use crate::error::{Error, Result};
use crate::runtime::simd::{Lanes, MAX_LANES};
use crate::runtime::workers::Workers;

/// Audio is scaled to this peak, so that no filter output falls to HTK's floor.
const NORMALISED_PEAK: f32 = 64.0;

constants! {
    /// Levels this far below a call's peak are masked, since they depend on the environment.
    range_db as "range_db": f32 = 50.0 in 1.0..200.0;
    /// The fraction of the mean spectrum that is subtracted, since it depends on both the call and
    /// the microphone.
    mean_fraction as "mean_share": f64 = 0.5 in 0.0..0.99;
    /// Frames whose peak is further than this below the call's maximum are echo or noise.
    peak_range_db as "peak_range_db": f32 = 20.0 in 1.0..200.0;
    /// A faster change per frame is a jump to another harmonic or to noise.
    max_slope_semitones as "steepest": f32 = 2.0 in 0.0..100.0;
    /// The background of the peak features is estimated from this many frames of the call and its
    /// context.
    background_frames as "background_frames": usize = 64 in 8..10_000;
    /// The fraction of a segment's frames that are treated as background.
    background_fraction as "quiet_share": f64 = 0.2 in 0.0..0.99;
    /// The background level is assumed constant over this many frames; with 0, over the whole
    /// segment.
    stationary_frames as "steady_frames": usize = 0 in 0..1_000_000;
    /// A segment's level saturates here, so that it separates sound from background but does not
    /// depend on distance.
    saturation_db as "loud_db": f32 = 20.0 in 1.0..200.0;
}

pub struct FeatureExtractor {
    pub constants: Constants,
    /// Its cepstra must include c0, which comes first here.
    pub config: CepstrumConfig,
    analyser: CepstrumAnalyser,
    /// Subtracting these makes white noise flat, however many bins each filter has.
    log_areas: Vec<f32>,
    /// For each channel, its weight in every cepstrum, padded to whole vectors.
    dct_weights: Vec<Vec<f32>>,
}

impl FeatureExtractor {
    pub fn new(config: CepstrumConfig, constants: Constants) -> Self {
        let analyser = CepstrumAnalyser::new(CepstrumConfig {
            cepstrum_count: 0,
            delta_order: 0,
            has_energy: false,
            uses_power: true,
            ..config
        });
        let areas = analyser.filterbank.compute_areas(config.channel_count);
        let mut weight_table =
            vec![
                vec![0.0; (config.cepstrum_count + 1).next_multiple_of(MAX_LANES)];
                config.channel_count
            ];
        for order in 0..=config.cepstrum_count {
            // Scaled so that c0 is the mean over the channels.
            let scale = (2.0 * config.channel_count as f64).sqrt().recip();
            for (row, weight) in weight_table
                .iter_mut()
                .zip(generate_dct_weights(order, config.channel_count))
            {
                row[order] = (scale * weight) as f32;
            }
        }
        Self {
            constants,
            config,
            analyser,
            log_areas: areas.iter().map(|area| area.max(1e-3).ln()).collect(),
            dct_weights: weight_table,
        }
    }

    /// The log power in each channel, for frames centred on every `hop`th sample.
    /// A frame of digital silence is all zeros.
    pub(super) fn compute_log_spectra(
        &self,
        samples: &[f32],
        hop: usize,
        min_frame_count: usize,
        workers: &Workers,
    ) -> Result<Vec<f32>> {
        self.analyse_padded(
            &self.normalise_and_pad(samples, (min_frame_count - 1) * hop + 1)?,
            hop,
            workers,
        )
    }

    /// Normalises `samples`, and pads them for a frame centred on each of at least `min_len`
    /// samples.
    pub(super) fn normalise_and_pad(&self, samples: &[f32], min_len: usize) -> Result<Vec<f32>> {
        if samples.is_empty() {
            return Err(Error::EmptyAudio);
        }
        let mut padded = vec![0.0; samples.len().max(min_len) + self.config.frame_length - 1];
        vectorized!(simd => normalise_samples(simd, samples, &mut padded[self.config.frame_length / 2..]));
        Ok(padded)
    }

    pub(super) fn analyse_padded(
        &self,
        padded: &[f32],
        hop: usize,
        workers: &Workers,
    ) -> Result<Vec<f32>> {
        let mut spectra = self
            .analyser
            .compute_static_features(padded, hop, workers)?;
        vectorized!(_simd => for row in spectra.chunks_exact_mut(self.config.channel_count) {
            for (power, area) in row.iter_mut().zip(&self.log_areas) {
                *power = if *power > 1e-3 { (*power - area).max(0.0) } else { 0.0 };
            }
        });
        Ok(spectra)
    }

    /// The hop, or a shorter one if that would give fewer than `min_frame_count` frames.
    pub(super) fn choose_hop(&self, sample_count: usize, min_frame_count: usize) -> usize {
        self.config.hop.min(sample_count / min_frame_count).max(1)
    }

    /// Rows of cepstra, with the delta columns left at zero.
    pub(super) fn compute_cepstra(&self, spectra: &[f32]) -> Vec<f32> {
        let (channel_count, column_count) = (self.config.channel_count, self.config.column_count());
        let mut rows = vec![0.0; spectra.len() / channel_count * column_count];
        vectorized!(simd => for (row, spectrum) in rows.chunks_exact_mut(column_count).zip(spectra.chunks_exact(channel_count)) {
            self.apply_dct(simd, spectrum, &mut row[..=self.config.cepstrum_count]);
        });
        rows
    }

    #[inline(always)]
    fn apply_dct<S: Simd>(&self, simd: S, spectrum: &[f32], cepstra: &mut [f32]) {
        for (i, part) in cepstra.chunks_mut(S::F32_LANES).enumerate() {
            let mut sum = Lanes::splat(simd, 0.0);
            for (&power, weights) in spectrum.iter().zip(&self.dct_weights) {
                sum = Lanes::load(simd, &weights[i * S::F32_LANES..])
                    .mul_add(sum.broadcast(power), sum);
            }
            sum.store_partial(part);
        }
    }
}

/// Removes the DC offset, which would make a step at the padding, and scales to
/// [`NORMALISED_PEAK`].
#[inline(always)]
fn normalise_samples<S: Simd>(simd: S, samples: &[f32], scaled: &mut [f32]) {
    let (vectors, tail) = S::as_simd_f32s(samples);
    let first = Lanes::splat(simd, samples[0]);
    let (mut sum, mut low, mut high) = (first.broadcast(0.0), first, first);
    for &vector in vectors {
        let vector = Lanes(simd, vector);
        (sum, low, high) = (sum + (vector - first), low.min(vector), high.max(vector));
    }
    let (mut sum, mut low, mut high) = (
        sum.reduce_sum(),
        -(low * -1.0).reduce_max(),
        high.reduce_max(),
    );
    for &sample in tail {
        (sum, low, high) = (
            sum + (sample - samples[0]),
            low.min(sample),
            high.max(sample),
        );
    }
    let (dc_offset, scale) = (
        samples[0] + sum / samples.len() as f32,
        2.0 * NORMALISED_PEAK / (high - low).max(1e-30),
    );
    for (scaled, sample) in scaled.iter_mut().zip(samples) {
        *scaled = (sample - dc_offset) * scale;
    }
}

/// Adds `others` to `values`, both log powers. A `scale` of 1 adds powers, and 0.5 amplitudes.
pub fn add_log_powers(values: &mut [f32], others: &[f32], scale: f32) {
    #[inline(always)]
    fn kernel<S: Simd>(simd: S, values: &mut [f32], others: &[f32], scale: f32) {
        for (values, others) in values
            .chunks_mut(S::F32_LANES)
            .zip(others.chunks(S::F32_LANES))
        {
            let (a, b) = (
                Lanes(simd, simd.partial_load_f32s(values)),
                Lanes(simd, simd.partial_load_f32s(others)),
            );
            let sum = a.max(b) + (((a - b).abs() * -scale).exp() + 1.0).ln() * scale.recip();
            sum.store_partial(values);
        }
    }
    vectorized!(simd => kernel(simd, values, others, scale));
}

pub fn compute_mean_row(rows: &[f32], column_count: usize, frames: &[usize]) -> Vec<f32> {
    let mut sums = vec![0.0; column_count];
    for frame in frames {
        sums.iter_mut()
            .zip(&rows[frame * column_count..])
            .for_each(|(sum, &x)| *sum += f64::from(x));
    }
    sums.iter()
        .map(|sum| (sum / frames.len() as f64) as f32)
        .collect()
}
