//! The calls' band, and the test for plain noise.

use std::ops::Range;

use super::fundamental::MAX_HARMONIC;
use super::ladder::Ladder;
use super::ladder::octaves::Octave;
use super::ladder::selection::Selection;
use super::salience::Salience;
use super::sounds::select_overlapping;
use super::timescale::{Timescale, compute_weight};
use crate::dsp::band::Band;
use crate::dsp::pyramid::Pyramid;
use crate::dsp::series::{compute_mean, compute_sum};
use crate::dsp::spectrogram::compute_power_by_bin;
use crate::stats::{LinearRegression, find_quantile_position};

/// The spectrum is the mean of this many frames, at evenly spaced quantiles of the calls' weight.
const FRAME_COUNT: usize = 32;
/// Each pyramid level gives one octave of the spectrum, from these bins of this transform.
const FFT_SIZE: usize = 64;
const OCTAVE_BINS: Range<usize> = 12..24;
/// Power counts above this multiple of the noise floor.
const SPECTRUM_MARGIN: f32 = 3.0;
/// This fraction of the calls' power lies beyond each edge of the band.
const EDGE_QUANTILE: f64 = 0.01;
/// For the low and the high edge, powers are weighted by frequency to these exponents, so that
/// noise on that side counts for less.
const EDGE_EXPONENTS: [f64; 2] = [1.0, 0.25];
/// Plain noise has less evidence than this.
const MAX_NOISE_EVIDENCE: f32 = 8.0;
/// The log of each octave's power is also within this many standard errors of a power law.
const MAX_NOISE_STANDARD_ERRORS: f64 = 3.0;
/// The least standard error, which allows for the response of a resampler.
const MIN_STANDARD_ERROR: f64 = 0.04;
/// An octave whose log power density is this far (17 dB) below the one before it is empty.
const MIN_CUTOFF_LOG_DROP: f64 = 4.0;
/// A shorter input cannot be shown to be noise. A longer one is not a call with no background, so
/// it is noise if it has no evidence, whatever its spectrum.
const CUT_OUT_SAMPLES: Range<usize> = 1 << 10..1 << 17;

/// The range of the power that exceeds the noise during the calls. `None` if none does.
pub fn measure_band(
    pyramid: &Pyramid,
    ladder: &Ladder,
    selections: &[Selection],
    salience: &Salience,
    timescale: &Timescale,
    limits: Band,
) -> Option<Band> {
    let centres = sample_calls(timescale, salience.hop);
    let mut edges = sample_ridge_frequencies(selections, &centres);
    // The low edge is not under every possible fundamental of the ridges.
    let min_frequency = edges.first().map_or(0.0, |lowest| lowest / MAX_HARMONIC);
    let (mut bins, mut powers): (Vec<Band>, [Vec<f64>; 2]) = Default::default();
    for (level, analysis) in ladder.scales.iter().enumerate().rev() {
        let level_centres: Vec<usize> = centres.iter().map(|centre| centre >> level).collect();
        let spectra = compute_power_by_bin(&pyramid.levels[level], FFT_SIZE, &level_centres);
        let floor = ladder.get_floor(analysis, centres[FRAME_COUNT / 2]);
        // A longer window shows the noise between the harmonics of a call that fills its clip.
        let fine_analysis = ladder.select_scale(8 * analysis.scale.window_len());
        let fine_floor = ladder.get_floor(fine_analysis, centres[FRAME_COUNT / 2]);
        let refinement = fine_analysis.scale.window_len() / analysis.scale.window_len();
        let first_bin = if level + 1 == ladder.scales.len() {
            2
        } else {
            OCTAVE_BINS.start
        };
        for bin in first_bin..if level == 0 {
            FFT_SIZE / 2
        } else {
            OCTAVE_BINS.end
        } {
            let bin_width = (analysis.scale.window_len() as f64).recip();
            let band = Band::new(bin as f64 - 0.5, bin as f64 + 0.5)
                .scaled(bin_width)
                .clamped_to(limits);
            let fine_bin = (bin * refinement).min(fine_floor.quiet_log_power.len() - 1);
            let fine_noise =
                SPECTRUM_MARGIN * fine_floor.quiet_log_power[fine_bin].exp() * refinement as f32;
            let noise = SPECTRUM_MARGIN * floor.quiet_log_power[bin].exp();
            let (power, line) = (
                compute_mean(&spectra[bin * FRAME_COUNT..][..FRAME_COUNT]),
                floor.line_amplitude[bin].powi(2),
            );
            if band.width() > 0.0 {
                // Hum and noise mostly lie below a call, so the low edge subtracts more of them.
                let backgrounds = [
                    if band.high > min_frequency {
                        noise + line
                    } else {
                        power
                    },
                    fine_noise + (1.0 - salience.prior_fraction) * line,
                ];
                for ((edge_powers, background), exponent) in
                    powers.iter_mut().zip(backgrounds).zip(EDGE_EXPONENTS)
                {
                    edge_powers
                        .push(f64::from((power - background).max(0.0)) * band.high.powf(exponent));
                }
                bins.push(band);
            }
        }
    }
    let find_edge = |(powers, quantile): (&Vec<f64>, f64)| {
        let position = find_quantile_position(powers, quantile);
        let bin = bins.get(position as usize)?;
        Some(bin.low + position.fract() * bin.width())
    };
    edges.extend(
        powers
            .iter()
            .zip([EDGE_QUANTILE, 1.0 - EDGE_QUANTILE])
            .filter_map(find_edge),
    );
    let first = *edges.first()?;
    Some(
        edges
            .into_iter()
            .fold(Band::new(first, first), Band::extended_to),
    )
}

/// The frequencies of the ridges at `centres`, in ascending order.
fn sample_ridge_frequencies(selections: &[Selection], centres: &[usize]) -> Vec<f64> {
    let mut frequencies: Vec<f64> = centres
        .iter()
        .filter_map(|&centre| {
            let selection = select_overlapping(selections, &(centre..centre + 1)).first()?;
            let frame = (centre / selection.analysis.scale.hop()).max(selection.frames.start);
            Some(selection.analysis.ridge.frequency[frame].into())
        })
        .collect();
    frequencies.sort_by(f64::total_cmp);
    // A faint ridge adds little power, but the band holds all but its outlying frequencies.
    let outlier_count = frequencies.len() / 12;
    frequencies[outlier_count..frequencies.len() - outlier_count].to_vec()
}

/// The input samples at [`FRAME_COUNT`] evenly spaced quantiles of the squared weights.
fn sample_calls(timescale: &Timescale, hop: usize) -> Vec<usize> {
    let weights: Vec<f32> = timescale
        .relative_power
        .iter()
        .map(|&power| compute_weight(power).powi(2))
        .collect();
    let interval = compute_sum(&weights) / FRAME_COUNT as f64;
    let (mut centres, mut cumulative_weight) = (Vec::new(), interval / 2.0);
    for (frame, weight) in weights.into_iter().enumerate() {
        cumulative_weight += f64::from(weight);
        while cumulative_weight >= interval * (centres.len() + 1) as f64 {
            centres.push(frame * hop);
        }
    }
    centres
}

/// Whether the input is stationary noise, whose spectrum has no feature that could be a call's.
pub fn is_plain_noise(
    ladder: &Ladder,
    salience: &Salience,
    sample_count: usize,
    limits: Band,
) -> bool {
    // A burst of noise between two silences is a call, though it may lie outside narrower `limits`.
    let is_burst = limits == Band::FULL && ladder.unpadded_span.len() < sample_count * 3 / 4;
    let mut runs = ladder
        .scales
        .iter()
        .flat_map(|analysis| &analysis.ridge.runs);
    salience.evidence < MAX_NOISE_EVIDENCE
        && runs.all(|run| run.evidence < MAX_NOISE_EVIDENCE)
        && !is_burst
        && sample_count >= CUT_OUT_SAMPLES.start
        && (sample_count >= CUT_OUT_SAMPLES.end || has_power_law_spectrum(ladder))
}

fn has_power_law_spectrum(ladder: &Ladder) -> bool {
    // For each octave: the log frequency, the log power density, and the inverse of its variance.
    let mut points = Vec::new();
    for analysis in ladder.scales.iter().rev() {
        let frames = analysis.scale.select_inner_frames(&ladder.unpadded_span);
        // The last octave is extended, and too wide to have the density of its middle.
        let is_usable =
            |octave: &&Octave| !frames.is_empty() && octave.band.width() <= octave.band.low;
        for Octave { band, power, .. } in analysis.octaves.iter().filter(is_usable) {
            let density = f64::from(compute_mean(&power[frames.clone()])) / band.width();
            let degrees_of_freedom = band.width() * (frames.len() * analysis.scale.hop()) as f64;
            let variance = degrees_of_freedom.recip() + MIN_STANDARD_ERROR.powi(2);
            points.push([
                band.low.midpoint(band.high).ln(),
                density.ln(),
                variance.recip(),
            ]);
        }
    }
    // The highest octave that has any sound is shaped by the sampling or by a low-pass filter.
    let is_cutoff = |[lower, higher]: &[[f64; 3]; 2]| lower[1] - higher[1] > MIN_CUTOFF_LOG_DROP;
    let highest = points.array_windows().position(is_cutoff);
    points.truncate(highest.unwrap_or(points.len().saturating_sub(1)));
    let mut power_law = LinearRegression::default();
    points
        .iter()
        .for_each(|&[x, y, weight]| power_law.add(x, y, weight));
    let max_square = MAX_NOISE_STANDARD_ERRORS.powi(2);
    !(points.iter()).any(|&[x, y, weight]| (y - power_law.predict(x)).powi(2) * weight > max_square)
}
