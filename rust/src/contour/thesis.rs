//! The contour as the thesis computes it (sections 2.2.3 and 3.3.1).

use std::ops::Range;

use super::robust::has_call;
use super::wigner_search::{LagWindow, search_windows};
use super::{Contour, ContourOptions, ContourSliceMut, TimeGrid};
use crate::dsp::analytic::AnalyticSignal;
use crate::dsp::band::Band;
use crate::dsp::pyramid::Pyramid;
use crate::dsp::series::{find_nonnegative_max, powers_to_db, split_evenly};
use crate::dsp::spectrogram::compute_power_by_bin;
use crate::error::Result;
use crate::runtime::simd::MAX_LANES;
use crate::runtime::workers::Workers;
use crate::stats::{PrefixSums, compute_nonnegative_median};

const MIN_WINDOW_LEN: usize = 8;
const MAX_WINDOW_LEN: usize = 1024;
/// The spectrum that determines the largest window has at most this many samples.
const MAX_SPECTRUM_LEN: usize = 8192;
/// The lowest strong frequency is the lowest within this ratio (-20 dB) of the peak.
const MIN_POWER_TO_PEAK: f32 = 0.01;
const CHUNK_LEN: usize = 28_000;
/// The margin on each side of a chunk for its Hilbert transform, in lengths of the longest window.
const HILBERT_MARGIN_WINDOWS: usize = 4;
/// The estimated signal power is at least this fraction of the total.
const MIN_SIGNAL_FRACTION: f32 = 0.01;

pub fn compute_contour(
    pyramid: &Pyramid,
    options: &ContourOptions,
    workers: &Workers,
) -> Result<Contour> {
    let (sample_rate, sample_count, limits) = (
        pyramid.sample_rate,
        pyramid.samples().len(),
        options.normalised_band(pyramid.sample_rate),
    );
    let lengths = (options.window_lengths.clone())
        .unwrap_or_else(|| choose_dyadic_windows(pyramid.samples(), limits));
    let windows: Vec<LagWindow> = lengths.into_iter().map(LagWindow::new).collect();
    let step_s = options.step_s.unwrap_or(sample_rate.recip());
    let grid = TimeGrid::new(step_s, sample_rate, sample_count);
    let mut contour = Contour::unvoiced(step_s, grid, limits.scaled(sample_rate));

    let chunks: Vec<Range<usize>> = split_evenly(sample_count, CHUNK_LEN).collect();
    let slices = contour.split_mut(chunks.iter().map(|chunk| grid.sample_to_index(chunk.end)));
    let fill_task =
        |(chunk, slice)| fill_chunk(pyramid, limits, &windows, grid, chunk, slice, workers);
    workers
        .map(chunks.into_iter().zip(slices), fill_task)?
        .into_iter()
        .collect::<Result<()>>()?;

    // The method treats the whole input as one call, but input that is only noise must have none.
    if has_call(pyramid, options, workers)? {
        contour.calls.push(0..grid.point_count);
    }
    contour.salience = vec![1.0; grid.point_count];
    Ok(contour)
}

/// Window lengths up to two periods of the lowest strong frequency at the middle of the signal, but
/// never so long that trimming would remove over a quarter of it.
fn choose_dyadic_windows(samples: &[f32], limits: Band) -> Vec<usize> {
    let fft_size = (1 << samples.len().ilog2()).min(MAX_SPECTRUM_LEN);
    let power = compute_power_by_bin(samples, fft_size, &[samples.len() / 2]);
    let bins = limits.scaled(fft_size as f64);
    let first_bin = (bins.low as usize).clamp(1, power.len() - 1);
    let band = &power[first_bin..(bins.high as usize + 1).clamp(first_bin + 1, power.len())];
    let min_power = MIN_POWER_TO_PEAK * find_nonnegative_max(band);
    let lowest_bin = first_bin
        + band
            .iter()
            .position(|&power| power >= min_power)
            .unwrap_or(0);
    let max_window_len = (2 * fft_size)
        .div_ceil(lowest_bin)
        .next_power_of_two()
        .min(MAX_WINDOW_LEN)
        .min(fft_size / 4);
    std::iter::successors(Some(MIN_WINDOW_LEN), |w| {
        Some(2 * w).filter(|&w| w <= max_window_len)
    })
    .collect()
}

fn fill_chunk(
    pyramid: &Pyramid,
    band: Band,
    windows: &[LagWindow],
    grid: TimeGrid,
    chunk: Range<usize>,
    mut slice: ContourSliceMut,
    workers: &Workers,
) -> Result<()> {
    /// The number of instants between checks for cancellation.
    const BATCH_LEN: usize = 2048;
    let (sample_rate, sample_count) = (pyramid.sample_rate, pyramid.samples().len());
    let longest_window = &windows[windows.len() - 1];
    let padding = 2 * longest_window.extent();
    let analytic = AnalyticSignal::new(
        pyramid.samples(),
        chunk.start.saturating_sub(padding)..(chunk.end + padding).min(sample_count),
        (HILBERT_MARGIN_WINDOWS * longest_window.len).max(1024),
        band,
    );
    let standard_errors = estimate_standard_errors(
        &analytic,
        &chunk,
        longest_window.len.min(sample_count),
        sample_count,
    );
    let lead_samples = (chunk.start - analytic.start) as isize - padding as isize;
    let signal = analytic
        .signal
        .extract_padded(lead_samples, chunk.len() + 2 * padding + MAX_LANES);

    let (scale_db, sample_period_s) = (pyramid.scale_db, sample_rate.recip());
    for (batch, standard_errors) in standard_errors.chunks(BATCH_LEN).enumerate() {
        workers.check_cancelled()?;
        let (first, start) = (padding + batch * BATCH_LEN, chunk.start + batch * BATCH_LEN);
        let estimates = search_windows(&signal, first, standard_errors, windows);
        let levels_db = powers_to_db(
            (first..first + standard_errors.len())
                .map(|i| signal.power(i))
                .collect(),
        );
        for index in grid.samples_to_indices(&(start..start + standard_errors.len())) {
            let i = ((grid.index_to_sample(index) + 0.5) as i64 as usize - start)
                .min(standard_errors.len() - 1);
            let values = [
                f64::from(estimates.frequency[i]) * sample_rate,
                f64::from(estimates.bandwidth[i]) * sample_rate,
                scale_db + f64::from(levels_db[i]),
                f64::from(estimates.window[i]) * sample_period_s,
                1.0,
            ];
            slice.set_point(index, values);
        }
    }
    Ok(())
}

/// Eq 2.52 for a window of one sample, at each sample of `chunk`.
///
/// Each quarter of a frame shares the estimate from the frame about its middle.
fn estimate_standard_errors(
    analytic: &AnalyticSignal,
    chunk: &Range<usize>,
    frame_len: usize,
    sample_count: usize,
) -> Vec<f32> {
    let hop = frame_len.div_ceil(4);
    let mut errors = Vec::with_capacity(chunk.len());
    let signal = &analytic.signal;
    let differences = |component: &[f32]| -> Vec<f32> {
        component
            .windows(2)
            .map(|pair| (pair[1] - pair[0]).abs())
            .collect()
    };
    let differences = [differences(&signal.re), differences(&signal.im)];
    let powers: Vec<f64> = (0..signal.len()).map(|i| signal.power(i).into()).collect();
    let powers = PrefixSums::new(&powers);
    for quarter in chunk.start / hop..chunk.end.div_ceil(hop) {
        let start = (quarter * hop + hop / 2)
            .saturating_sub(frame_len / 2)
            .min(sample_count - frame_len)
            - analytic.start;
        // Eq 2.59 to 2.62.
        let variance = |differences: &Vec<f32>| {
            (compute_nonnegative_median(&differences[start..start + frame_len - 1]) / 0.6745)
                .powi(2)
        };
        let noise = differences.iter().map(variance).sum::<f32>() / 2.0;
        let total = powers.mean(start..start + frame_len) as f32;
        let noise_to_signal = noise / (total - noise).max(MIN_SIGNAL_FRACTION * total).max(1e-15);
        let error = (6.0 * noise_to_signal * (1.0 + noise_to_signal / 2.0)).sqrt();
        errors.resize(((quarter + 1) * hop).min(chunk.end) - chunk.start, error);
    }
    errors
}
