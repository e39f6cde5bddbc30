//! Filterbank energies, cepstra, energy and deltas, by HTK's arithmetic.

use std::f64::consts::{LN_10, PI};
use std::ops::Range;

use pulp::Simd;
use rustfft::num_complex::Complex64;

use super::filterbank::{Filterbank, FilterbankConfig};
use super::series::convert_to_db_in_place;
use super::spectrogram::Spectrogram;
use crate::error::{Error, Result};
use crate::runtime::simd::{Lanes, Scratch};
use crate::runtime::workers::Workers;

/// HTK scales samples to 16-bit integers, and floors each filter output at 1 on that scale.
const FULL_SCALE: f32 = 32_768.0;
pub const NEPERS_PER_DB: f32 = (LN_10 / 10.0) as f32;
const ENERGY_RANGE_DB: f32 = 50.0;
const ENERGY_SCALE: f32 = 0.1;
const TASK_SAMPLES: usize = 1 << 19;

#[derive(Clone, Copy)]
pub struct CepstrumConfig {
    /// In samples, as is `hop`.
    pub frame_length: usize,
    pub hop: usize,
    pub filterbank: FilterbankConfig,
    pub channel_count: usize,
    /// Zero selects the log filterbank outputs instead of cepstra.
    pub cepstrum_count: usize,
    pub lifter: f64,
    pub preemphasis: f32,
    pub removes_dc_offset: bool,
    pub uses_power: bool,
    pub has_c0: bool,
    pub has_energy: bool,
    pub delta_order: usize,
    pub subtracts_mean: bool,
}

impl CepstrumConfig {
    /// The number of columns before the energy.
    fn spectral_count(&self) -> usize {
        if self.cepstrum_count == 0 {
            self.channel_count
        } else {
            self.cepstrum_count + usize::from(self.has_c0)
        }
    }

    fn static_count(&self) -> usize {
        self.spectral_count() + usize::from(self.has_energy)
    }

    pub fn column_count(&self) -> usize {
        self.static_count() * (1 + self.delta_order)
    }
}

/// Returns a row of [`CepstrumConfig::column_count`] values for each complete frame.
pub fn compute_features(
    samples: &[f32],
    config: &CepstrumConfig,
    workers: &Workers,
) -> Result<Vec<f32>> {
    let column_count = config.column_count();
    let mut rows =
        CepstrumAnalyser::new(*config).compute_static_features(samples, config.hop, workers)?;
    if config.has_energy {
        normalise_energy(&mut rows, column_count, config.spectral_count());
    }
    if config.subtracts_mean {
        subtract_mean(&mut rows, column_count, 0..config.spectral_count(), 1.0);
    }
    append_deltas(&mut rows, column_count, config.static_count());
    Ok(rows)
}

/// The DCT weight of each channel in cepstral coefficient `order`, with HTK's scaling.
pub fn generate_dct_weights(order: usize, channel_count: usize) -> impl Iterator<Item = f64> {
    let (order, channel_total) = (order as f64, channel_count as f64);
    (0..channel_count).map(move |k| {
        (2.0 / channel_total).sqrt() * (PI * order * (k as f64 + 0.5) / channel_total).cos()
    })
}

pub struct CepstrumAnalyser {
    config: CepstrumConfig,
    window: Vec<f32>,
    pub filterbank: Filterbank,
    /// A row of channel weights for each cepstrum, liftered, with c0 last.
    dct_weights: Vec<f32>,
}

impl CepstrumAnalyser {
    pub fn new(config: CepstrumConfig) -> Self {
        let rotation = Complex64::cis(2.0 * PI / (config.frame_length - 1) as f64);
        let hamming = std::iter::successors(Some(Complex64::ONE), |point| Some(point * rotation))
            .map(|point| FULL_SCALE * (0.54 - 0.46 * point.re) as f32);
        let build_row = |order: usize| {
            let lifter_gain = if config.lifter > 0.0 {
                config.lifter / 2.0 * (PI * order as f64 / config.lifter).sin()
            } else {
                0.0
            };
            generate_dct_weights(order, config.channel_count)
                .map(move |weight| ((1.0 + lifter_gain) * weight) as f32)
        };
        Self {
            config,
            window: hamming.take(config.frame_length).collect(),
            filterbank: Filterbank::new(&config.filterbank, config.channel_count),
            dct_weights: (1..=config.cepstrum_count)
                .chain(config.has_c0.then_some(0))
                .flat_map(build_row)
                .collect(),
        }
    }

    /// Returns a row for each frame, `hop` samples apart, with the delta columns left at zero.
    pub fn compute_static_features(
        &self,
        samples: &[f32],
        hop: usize,
        workers: &Workers,
    ) -> Result<Vec<f32>> {
        let CepstrumConfig {
            frame_length,
            filterbank,
            ..
        } = self.config;
        if samples.len() < frame_length {
            return Err(Error::ShorterThanFrame {
                actual: samples.len(),
                required: frame_length,
            });
        }
        let (frame_count, column_count) = (
            (samples.len() - frame_length) / hop + 1,
            self.config.column_count(),
        );
        let mut rows = vec![0.0; frame_count * column_count];
        let frames_per_task = (TASK_SAMPLES / filterbank.fft_size).max(16);
        let tasks = rows.chunks_mut(frames_per_task * column_count).enumerate();
        let is_task_finite = workers.map(tasks, |(task, rows)| {
            let start = task * frames_per_task * hop;
            let samples =
                &samples[start..start + (rows.len() / column_count - 1) * hop + frame_length];
            vectorized!(simd => {
                self.fill_rows(simd, samples, hop, rows);
                samples.iter().fold(true, |is_finite, sample| is_finite & (sample.abs() < 1e9))
            })
        })?;
        if is_task_finite.contains(&false) {
            let first_invalid = samples
                .iter()
                .position(|sample| sample.is_nan() || sample.abs() >= 1e9);
            return Err(Error::NonFiniteSample {
                time_s: first_invalid.unwrap_or(0) as f64 / filterbank.sample_rate,
            });
        }
        Ok(rows)
    }

    #[inline(always)]
    fn fill_rows<S: Simd>(&self, simd: S, samples: &[f32], hop: usize, rows: &mut [f32]) {
        let channel_count = self.config.channel_count;
        let (column_count, zero) = (self.config.column_count(), Lanes::splat(simd, 0.0));
        let starts: Vec<usize> = (0..rows.len() / column_count)
            .map(|frame| frame * hop)
            .collect();
        let mut spectrogram = Spectrogram::new(self.config.filterbank.fft_size);
        let mut scratch = Scratch::default();
        let filters = scratch.get_buffer::<S::f32s>(channel_count + 2);
        for (starts, rows) in starts
            .chunks(S::F32_LANES)
            .zip(rows.chunks_mut(S::F32_LANES * column_count))
        {
            let energy = self.preprocess_frames(
                simd,
                spectrogram.load_frames(simd, samples, starts, 0, self.window.len()),
            );
            let spectra = spectrogram.transform_frames(simd);

            filters.fill(zero.1);
            let bins = &spectra[self.filterbank.bins.clone()];
            for (&bin, &(lower_filter, weight)) in bins.iter().zip(&self.filterbank.bin_weights) {
                // The spectrogram includes both halves of the spectrum, and HTK only one.
                let power = Lanes(simd, bin) * 0.25;
                let value = if self.config.uses_power {
                    power
                } else {
                    power.sqrt()
                };
                filters[lower_filter] = value
                    .mul_add(
                        zero.broadcast(1.0 - weight),
                        Lanes(simd, filters[lower_filter]),
                    )
                    .1;
                filters[lower_filter + 1] = value
                    .mul_add(
                        zero.broadcast(weight),
                        Lanes(simd, filters[lower_filter + 1]),
                    )
                    .1;
            }
            // The slot of the upper band edge is unused, so the energy goes there to share the
            // logarithm.
            filters[channel_count + 1] = (energy * (FULL_SCALE * FULL_SCALE)).1;
            for filter in &mut filters[1..=channel_count] {
                *filter = Lanes(simd, *filter).max(zero.broadcast(1.0)).1;
            }
            convert_to_db_in_place(bytemuck::cast_slice_mut(filters));

            for column in 0..self.config.static_count() {
                let mut value = zero;
                if column == self.config.spectral_count() {
                    value = Lanes(simd, filters[channel_count + 1]);
                } else if self.config.cepstrum_count == 0 {
                    value = Lanes(simd, filters[column + 1]);
                } else {
                    for (&cosine, &filter) in self.dct_weights[column * channel_count..]
                        [..channel_count]
                        .iter()
                        .zip(&filters[1..])
                    {
                        value = Lanes(simd, filter).mul_add(zero.broadcast(cosine), value);
                    }
                }
                for (row, value) in rows
                    .chunks_exact_mut(column_count)
                    .zip((value * NEPERS_PER_DB).to_array())
                {
                    row[column] = value;
                }
            }
        }
    }

    /// Pre-emphasises and windows `frames` in place, and returns their energy before both steps.
    #[inline(always)]
    fn preprocess_frames<S: Simd>(&self, simd: S, frames: &mut [S::f32s]) -> Lanes<S> {
        let (mut dc_offset, mut energy) = (Lanes::splat(simd, 0.0), Lanes::splat(simd, 0.0));
        if self.config.removes_dc_offset {
            for &sample in frames.iter() {
                dc_offset = dc_offset + Lanes(simd, sample);
            }
            dc_offset = dc_offset / frames.len() as f32;
        }
        let mut previous = Lanes(simd, frames[0]) - dc_offset;
        for (slot, &weight) in frames.iter_mut().zip(&self.window) {
            let sample = Lanes(simd, *slot) - dc_offset;
            energy = sample.mul_add(sample, energy);
            *slot = (previous.mul_sub_from(sample.broadcast(self.config.preemphasis), sample)
                * weight)
                .1;
            previous = sample;
        }
        energy
    }
}

fn normalise_energy(rows: &mut [f32], column_count: usize, column: usize) {
    let maximum = rows
        .chunks_exact(column_count)
        .fold(f32::MIN, |maximum, row| row[column].max(maximum));
    for row in rows.chunks_exact_mut(column_count) {
        row[column] =
            1.0 - ENERGY_SCALE * (maximum - row[column]).min(ENERGY_RANGE_DB * NEPERS_PER_DB);
    }
}

/// Subtracts `fraction` of its mean from each column in `column_range`.
pub fn subtract_mean(
    rows: &mut [f32],
    column_count: usize,
    column_range: Range<usize>,
    fraction: f64,
) {
    let mut sums = vec![0.0; column_range.len()];
    let scale = fraction / (rows.len() / column_count) as f64;
    for row in rows.chunks_exact(column_count) {
        for (sum, &value) in sums.iter_mut().zip(&row[column_range.clone()]) {
            *sum += f64::from(value);
        }
    }
    for row in rows.chunks_exact_mut(column_count) {
        for (value, &sum) in row[column_range.clone()].iter_mut().zip(&sums) {
            *value -= (scale * sum) as f32;
        }
    }
}

/// Fills each group of `group_size` columns, after the first, with the five-frame regression slope
/// of the previous group.
pub fn append_deltas(rows: &mut [f32], column_count: usize, group_size: usize) {
    let last_frame = rows.len() / column_count - 1;
    let mut slopes = vec![0.0; group_size];
    for first_column in (0..column_count - group_size).step_by(group_size) {
        for frame in 0..=last_frame {
            let row = |step: isize| {
                &rows[frame.saturating_add_signed(step).min(last_frame) * column_count
                    + first_column..][..group_size]
            };
            let (two_before, before, after, two_after) = (row(-2), row(-1), row(1), row(2));
            for (i, slope) in slopes.iter_mut().enumerate() {
                *slope = 0.1 * (after[i] - before[i]) + 0.2 * (two_after[i] - two_before[i]);
            }
            rows[frame * column_count + first_column + group_size..][..group_size]
                .copy_from_slice(&slopes);
        }
    }
}
