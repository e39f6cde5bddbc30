//! Measurements from a call's samples: its extent above the background, Wiener entropy, harmonicity
//! and SNR.

use std::ops::Range;

use crate::dsp::band::Band;
use crate::dsp::decibels::power_to_db;
use crate::dsp::periodicity::PeriodEstimate;
use crate::dsp::series::{build_hann_window, compute_mean, find_nonnegative_max};
use crate::dsp::spectrogram::{compute_padded_power_by_bin, compute_power_by_bin};
use crate::stats::{estimate_power_quantile, select_median};

const FRAMES_PER_CALL: usize = 12;
const MAX_FRAMES: usize = 2048;
const MAX_FFT_SIZE: usize = 1 << 15;
/// A frame for the entropy lasts this many periods of the top of the band, as in Sound Analysis
/// Pro.
const SPECTRUM_PERIODS: f64 = 100.0;
const MAX_SPECTRUM_FRAMES: usize = 64;
/// A bin's mean noise power is [`QUANTILE_TO_MEAN`] times this quantile of its powers.
const NOISE_QUANTILE: f32 = 0.15;
const QUANTILE_TO_MEAN: f32 = 6.0;
/// A bin of a frame contains signal if it exceeds this ratio to the mean noise power.
const MIN_BIN_SNR: f32 = 8.0;
/// With many bins a few exceed that by chance, so a frame's signal must also exceed this ratio to
/// the whole band's noise.
const MIN_FRAME_SNR: f32 = 0.1;
/// A call's quiet parts extend down to this ratio (-45 dB) to its peak.
const MIN_POWER_TO_PEAK: f32 = 3e-5;
/// Power is direct sound, not echo, if it exceeds this fraction of the earlier maximum in its bin.
const MIN_DIRECT_FRACTION: f32 = 0.4;
/// A tail without direct sound is the call's decay if it is shorter than this fraction of the call.
const MAX_DECAY_FRACTION: f64 = 0.4;
/// The gaps within a call are at most this fraction of its length.
const MAX_GAP_FRACTION: f64 = 0.25;

pub struct WaveformMeasurement {
    /// The samples of the whole call, including its quiet parts.
    pub span: Range<usize>,
    pub snr_db: Option<f64>,
    pub wiener_entropy: Option<f64>,
    /// Of the mean spectrum, in cycles per sample.
    pub peak_frequency: Option<f64>,
    pub harmonicity_db: Option<f64>,
}

/// Measures the call within `selection` whose loud part has `loud_span` and `band`.
///
/// Spans are in samples, and frequencies in cycles per sample. Each of `cycles` is a centre and a
/// period. Sound below `min_frequency` does not extend the call.
pub fn measure_waveform(
    samples: &[f32],
    selection: Range<usize>,
    loud_span: Range<usize>,
    band: Band,
    min_frequency: f64,
    cycles: &[(f64, f64)],
) -> WaveformMeasurement {
    // The quiet parts of a call may be far lower in frequency than its loud part.
    let extent_band = Band::new((band.low / 4.0).max(min_frequency), band.high);
    let entropy_band = band
        .extended_to(band.low / 1.4)
        .extended_to((1.4 * band.high).min(0.5));
    let spectrum = measure_spectrum(samples, loud_span.clone(), entropy_band);
    WaveformMeasurement {
        span: find_call_extent(samples, selection, loud_span.clone(), extent_band),
        snr_db: compute_snr_db(samples, loud_span, band),
        wiener_entropy: spectrum.map(|(entropy, _)| entropy),
        peak_frequency: spectrum.map(|(_, frequency)| frequency),
        harmonicity_db: compute_harmonicity_db(samples, cycles),
    }
}

/// The power in a band, with a row for each bin. Frames are `hop` samples apart from `start` on.
struct BandSpectrogram {
    start: usize,
    hop: usize,
    frame_count: usize,
    bins: Vec<Vec<f32>>,
}

fn choose_fft_size(target_len: usize) -> usize {
    target_len.next_power_of_two().clamp(16, MAX_FFT_SIZE)
}

fn select_bins(band: Band, fft_size: usize) -> Range<usize> {
    let bins = band.scaled(fft_size as f64);
    (bins.low as usize).clamp(2, fft_size / 2 - 1)
        ..(bins.high.ceil() as usize + 1).clamp(3, fft_size / 2)
}

impl BandSpectrogram {
    /// Half-overlapping frames, whose length is about `call_len / FRAMES_PER_CALL`.
    fn new(samples: &[f32], span: Range<usize>, call_len: usize, band: Band) -> Self {
        let fft_size = choose_fft_size(call_len / FRAMES_PER_CALL);
        let hop = (fft_size / 2).max(span.len() / MAX_FRAMES);
        Self::with_hop(samples, span, fft_size, hop, band)
    }

    fn with_hop(
        samples: &[f32],
        span: Range<usize>,
        fft_size: usize,
        hop: usize,
        band: Band,
    ) -> Self {
        let centres: Vec<usize> = span.clone().step_by(hop).collect();
        let (power, bins) = (
            compute_power_by_bin(samples, fft_size, &centres),
            select_bins(band, fft_size),
        );
        Self {
            start: span.start,
            hop,
            frame_count: centres.len(),
            bins: (bins.map(|bin| power[bin * centres.len()..][..centres.len()].to_vec()))
                .collect(),
        }
    }

    /// Each frame's power over the whole band.
    fn sum_band_power(&self) -> Vec<f64> {
        let sum_frame = |i: usize| self.bins.iter().map(|row| f64::from(row[i])).sum();
        (0..self.frame_count).map(sum_frame).collect()
    }

    fn sample_to_frame(&self, sample: usize) -> usize {
        ((sample.saturating_sub(self.start) + self.hop / 2) / self.hop).min(self.frame_count - 1)
    }
}

/// The span of the whole call within `selection`: `loud_span`, and the adjacent quiet parts that
/// are not echoes.
fn find_call_extent(
    samples: &[f32],
    selection: Range<usize>,
    loud_span: Range<usize>,
    band: Band,
) -> Range<usize> {
    let spectrogram = BandSpectrogram::new(samples, 0..samples.len(), loud_span.len(), band);
    let (first, last) = (
        spectrogram.sample_to_frame(loud_span.start),
        spectrogram.sample_to_frame(loud_span.end),
    );
    let (mut signal_power, mut direct_power) = (
        vec![0.0; spectrogram.frame_count],
        vec![0.0; spectrogram.frame_count],
    );
    let mut total_noise = 0.0;
    for row in &spectrogram.bins {
        let noise = QUANTILE_TO_MEAN * estimate_power_quantile(row, NOISE_QUANTILE);
        let min_power = MIN_BIN_SNR * noise;
        total_noise += noise;
        let mut max_power = 0.0f32;
        for (i, &power) in row.iter().enumerate() {
            let signal = if power > min_power { power } else { 0.0 };
            signal_power[i] += signal;
            direct_power[i] += if power > MIN_DIRECT_FRACTION * max_power {
                signal
            } else {
                0.0
            };
            max_power = if i < first { 0.0 } else { max_power.max(power) };
        }
    }
    let min_power = (MIN_POWER_TO_PEAK * find_nonnegative_max(&signal_power[first..=last]))
        .max(MIN_FRAME_SNR * total_noise);
    let max_gap_frames = (MAX_GAP_FRACTION * (last - first) as f64) as usize + 1;
    // Counts the frames along `frame_indices` over which the signal continues, bridging gaps.
    let count_active_frames = |frame_indices: &mut dyn Iterator<Item = usize>| {
        let (mut extent, mut run_len) = (0, 0);
        for (distance, i) in frame_indices.enumerate() {
            run_len = if signal_power[i] > min_power {
                run_len + 1
            } else {
                0
            };
            if distance > extent + max_gap_frames + run_len {
                break;
            }
            // A click lasts two or three frames.
            if run_len > 0 && (run_len > 3 || distance < extent + run_len + 1) {
                extent = distance + 1;
            }
        }
        extent
    };
    let frames_before =
        count_active_frames(&mut (spectrogram.sample_to_frame(selection.start)..first).rev());
    let mut frames_after =
        count_active_frames(&mut (last + 1..=spectrogram.sample_to_frame(selection.end)));
    let is_direct =
        |&i: &usize| direct_power[last + i] > min_power.max(0.25 * signal_power[last + i]);
    let direct_frames = (1..=frames_after).rev().find(is_direct).unwrap_or(0);
    if (frames_after - direct_frames) as f64
        > MAX_DECAY_FRACTION * (frames_before + last - first + direct_frames) as f64
    {
        frames_after = direct_frames;
    }
    // A frame extends one hop on each side of its centre.
    let to_samples = |frame_count: usize| {
        frame_count.saturating_sub(1) * spectrogram.hop * usize::from(frame_count > 2)
    };
    loud_span
        .start
        .saturating_sub(to_samples(frames_before))
        .max(selection.start.min(loud_span.start))
        ..(loud_span.end + to_samples(frames_after)).min(selection.end.max(loud_span.end))
}

/// The Wiener entropy of the median frame of `call`, and the peak frequency of its mean spectrum.
///
/// The entropy is the log of the spectrum's geometric over its arithmetic mean. It depends on the
/// frame length, so that follows `band` and not the length of the call.
fn measure_spectrum(samples: &[f32], call: Range<usize>, band: Band) -> Option<(f64, f64)> {
    let window_len = ((SPECTRUM_PERIODS / band.high) as usize).min(call.len());
    let (fft_size, window) = (
        choose_fft_size(window_len),
        build_hann_window(window_len.clamp(2, MAX_FFT_SIZE)),
    );
    let hop = (window_len / 2).max(call.len().div_ceil(MAX_SPECTRUM_FRAMES));
    let centres: Vec<usize> = (call.start + window_len / 2..=call.end - window_len / 2)
        .step_by(hop)
        .collect();
    let (power, bins) = (
        compute_padded_power_by_bin(samples, fft_size, &centres, &window),
        select_bins(band, fft_size),
    );
    let rows = || {
        bins.clone()
            .map(|bin| &power[bin * centres.len()..][..centres.len()])
    };
    let frame_entropy = |frame: usize| {
        let powers: Vec<f32> = rows().map(|row| row[frame] + 1e-30).collect();
        let log_powers: Vec<f32> = powers.iter().map(|power| power.ln()).collect();
        f64::from(compute_mean(&log_powers) - compute_mean(&powers).ln())
    };
    let (peak_bin, _) = bins
        .clone()
        .zip(rows().map(compute_mean))
        .max_by(|a, b| a.1.total_cmp(&b.1))?;
    let mut entropies: Vec<f64> = (0..centres.len()).map(frame_entropy).collect();
    (bins.len() >= 4).then(|| {
        (
            select_median(&mut entropies),
            peak_bin as f64 / fft_size as f64,
        )
    })
}

/// The median harmonics-to-noise ratio of `cycles`, each of which is a centre and a period in
/// samples.
fn compute_harmonicity_db(samples: &[f32], cycles: &[(f64, f64)]) -> Option<f64> {
    let cycle_hnr_db = |&(centre, period): &(f64, f64)| {
        let correlation =
            f64::from(PeriodEstimate::measure(samples, centre, period, 3.0).correlation);
        power_to_db(correlation.clamp(1e-3, 1.0) / (1.0 - correlation).max(1e-4))
    };
    (!cycles.is_empty())
        .then(|| select_median(&mut cycles.iter().map(cycle_hnr_db).collect::<Vec<_>>()))
}

/// The ratio of the signal power in `call` to the noise power around it, within `band`.
///
/// Returns `None` if there is no background to measure, or the call does not exceed it.
fn compute_snr_db(samples: &[f32], call: Range<usize>, band: Band) -> Option<f64> {
    const FRAMES_PER_CALL: usize = 8;
    const MIN_NOISE_FRAMES: usize = 3;
    const MAX_FRAMES: usize = 512;
    let fft_size = choose_fft_size(call.len() / FRAMES_PER_CALL);
    let build_spectrogram = |span: Range<usize>, hop: usize| {
        let hop = hop.max(span.len() / MAX_FRAMES);
        BandSpectrogram::with_hop(samples, span, fft_size, hop, band)
    };
    let mean = |powers: &[f64]| powers.iter().sum::<f64>() / powers.len() as f64;

    let before = fft_size / 2..call.start.saturating_sub(fft_size / 2);
    let after = call.end + fft_size / 2..samples.len().saturating_sub(fft_size / 2);
    let mut context_powers = [before, after]
        .map(|span| build_spectrogram(span, fft_size / 2).sum_band_power())
        .concat();
    context_powers.retain(|&power| power > 0.0);
    if context_powers.len() < MIN_NOISE_FRAMES {
        return None;
    }
    // To exclude neighbouring calls, start from the 10th percentile and repeatedly average the
    // frames within `tolerance` of the estimate.
    context_powers.sort_by(f64::total_cmp);
    let mut noise = context_powers[context_powers.len() / 10];
    let call_spectrogram = build_spectrogram(call, fft_size / 4);
    let tolerance = 1.0 + 4.0 / (call_spectrogram.bins.len() as f64 / 2.0).sqrt();
    for _ in 0..3 {
        noise = mean(
            &context_powers[..context_powers.partition_point(|&power| power <= tolerance * noise)],
        );
    }
    let snr = mean(&call_spectrogram.sum_band_power()) / noise - 1.0;
    (snr > 0.0).then(|| power_to_db(snr))
}
