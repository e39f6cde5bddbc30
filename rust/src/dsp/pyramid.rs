//! A validated, normalised recording at its sample rate, then at half that, a quarter, and so on.
//!
//! A low-frequency call is analysed at a deep level, so the cost depends on the call's frequency
//! and not on the sample rate.

use std::f64::consts::PI;
use std::sync::LazyLock;

use super::series::apply_fir_filter;
use crate::error::{Error, Result};
use crate::runtime::workers::Workers;

/// No level has fewer samples than this.
pub const MIN_LEN: usize = 64;
/// A decimated level has no aliases up to this frequency, in cycles per sample.
pub const ALIAS_FREE_BANDWIDTH: f64 = 0.375;

const TASK_LEN: usize = 1 << 14;
/// The half-band filter has this many odd taps on each side, for 80 dB of rejection.
const FILTER_RADIUS: usize = 12;

pub struct Pyramid {
    /// Sample `i` of level `l` is aligned with input sample `i << l`.
    pub levels: Vec<Vec<f32>>,
    /// The input's largest deviation from its mean, in dB. It is normalised to 1 in `levels`.
    pub scale_db: f64,
    pub sample_rate: f64,
}

impl Pyramid {
    pub fn new<T>(samples: &[T], sample_rate: f64, workers: &Workers) -> Result<Self>
    where
        T: Copy + Into<f64> + Sync,
    {
        match samples.len() {
            0 => return Err(Error::EmptyAudio),
            MIN_LEN.. => {}
            actual => {
                let required = MIN_LEN;
                return Err(Error::AudioTooShort { actual, required });
            }
        }
        let summaries = workers.map(samples.chunks(TASK_LEN), summarise_samples)?;
        let [sum, low, high] = summaries.into_iter().fold(EMPTY_SUMMARY, merge_summaries);
        if !sum.is_finite() {
            let first_invalid = samples.iter().position(|&x| !x.into().is_finite());
            let time_s = first_invalid.unwrap_or(0) as f64 / sample_rate;
            return Err(Error::NonFiniteSample { time_s });
        }
        if high - low < f64::MIN_POSITIVE {
            return Err(Error::SilentAudio);
        }
        let mean = sum / samples.len() as f64;
        let scale = (high - mean).max(mean - low);

        let (mut normalised, gain) = (vec![0.0; samples.len()], 1.0 / scale);
        let tasks = normalised
            .chunks_mut(TASK_LEN)
            .zip(samples.chunks(TASK_LEN));
        workers.map(tasks, |(output, samples)| {
            vectorized!(_simd => for (output, &sample) in output.iter_mut().zip(samples) {
                *output = ((sample.into() - mean) * gain) as f32;
            })
        })?;

        let mut levels = vec![normalised];
        while let Some(previous_level) = levels.last().filter(|level| level.len() >= 2 * MIN_LEN) {
            let mut level = vec![0.0; previous_level.len().div_ceil(2)];
            workers.map(level.chunks_mut(TASK_LEN).enumerate(), |(i, output)| {
                downsample(previous_level, i * TASK_LEN, output)
            })?;
            levels.push(level);
        }
        Ok(Self {
            levels,
            scale_db: 20.0 * scale.log10(),
            sample_rate,
        })
    }

    /// The normalised input.
    pub fn samples(&self) -> &[f32] {
        &self.levels[0]
    }

    /// The deepest level whose alias-free band contains `frequency`.
    pub fn select_level(&self, frequency: f64) -> usize {
        select_level(frequency).min(self.levels.len() - 1)
    }
}

/// How many times the sample rate can be halved with `frequency` still in the alias-free band.
pub fn select_level(frequency: f64) -> usize {
    (ALIAS_FREE_BANDWIDTH / frequency).log2() as usize
}

/// Computes one pyramid level from a stream of blocks. The output is independent of the block
/// sizes.
pub struct Decimator {
    /// For each halving, its buffered input and how many outputs of that input were already
    /// emitted.
    stages: Vec<(Vec<f32>, usize)>,
    /// The number of leading stages that use the short filter.
    short_stage_count: usize,
}

impl Decimator {
    /// An output sample depends only on input within this many output sample periods.
    pub const SUPPORT_RADIUS: usize = 2 * FILTER_RADIUS;

    pub fn new(level: usize) -> Self {
        Self {
            stages: vec![(Vec::new(), 0); level],
            short_stage_count: 0,
        }
    }

    /// Twice as fast as [`Self::new`], with at least 55 dB of alias rejection: every halving but
    /// the last has only a narrow band to protect.
    pub fn with_short_filters(level: usize) -> Self {
        let short_stage_count = level.saturating_sub(1);
        Self {
            short_stage_count,
            ..Self::new(level)
        }
    }

    /// Appends to `output` the samples that are now computable. `is_last` flushes the rest.
    pub fn push(&mut self, samples: &[f32], is_last: bool, output: &mut Vec<f32>) {
        let Some((first_input, _)) = self.stages.first_mut() else {
            return output.extend_from_slice(samples);
        };
        first_input.extend_from_slice(samples);
        for stage in 0..self.stages.len() {
            let ((input, emitted_count), later_stages) = self.stages[stage..]
                .split_first_mut()
                .expect("stage is less than stages.len()");
            let ready_count = match is_last {
                true => input.len().div_ceil(2),
                false => (input.len() / 2).saturating_sub(FILTER_RADIUS),
            };
            if ready_count <= *emitted_count {
                continue;
            }
            if is_last && input.len() < 2 * FILTER_RADIUS + 4 {
                // The reflection at the ends requires this many samples.
                input.resize(2 * FILTER_RADIUS + 4, input[input.len() - 1]);
            }
            let next = later_stages
                .first_mut()
                .map_or(&mut *output, |(next, _)| next);
            let previous_len = next.len();
            next.resize(previous_len + ready_count - *emitted_count, 0.0);
            match stage < self.short_stage_count {
                true => downsample_narrowband(input, *emitted_count, &mut next[previous_len..]),
                false => downsample(input, *emitted_count, &mut next[previous_len..]),
            }
            *emitted_count = ready_count.min(FILTER_RADIUS);
            input.drain(..2 * (ready_count - *emitted_count));
        }
    }
}

/// The sum, minimum and maximum of no samples.
const EMPTY_SUMMARY: [f64; 3] = [0.0, f64::INFINITY, f64::NEG_INFINITY];

fn merge_summaries(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    [a[0] + b[0], a[1].min(b[1]), a[2].max(b[2])]
}

fn summarise_samples<T: Copy + Into<f64>>(samples: &[T]) -> [f64; 3] {
    const LANE_COUNT: usize = 16;
    let (blocks, tail) = samples.as_chunks::<LANE_COUNT>();
    let [mut sum, mut low, mut high] = EMPTY_SUMMARY.map(|start| [start; LANE_COUNT]);
    vectorized!(_simd => for block in blocks {
        for i in 0..LANE_COUNT {
            let sample: f64 = block[i].into();
            sum[i] += sample;
            low[i] = if sample < low[i] { sample } else { low[i] };
            high[i] = if sample > high[i] { sample } else { high[i] };
        }
    });
    (0..LANE_COUNT)
        .map(|i| [sum[i], low[i], high[i]])
        .chain(tail.iter().map(|&sample| [sample.into(); 3]))
        .fold(EMPTY_SUMMARY, merge_summaries)
}

/// As [`downsample`], but alias-free only in the lower half of the band.
fn downsample_narrowband(signal: &[f32], first: usize, output: &mut [f32]) {
    // The maximally flat half-band filter of 15 taps.
    const TAPS: [f32; 4] = [
        1225.0 / 4096.0,
        -245.0 / 4096.0,
        49.0 / 4096.0,
        -5.0 / 4096.0,
    ];
    // The long filter handles the ends, by reflection.
    let start = FILTER_RADIUS.saturating_sub(first).min(output.len());
    let end = (signal.len() / 2)
        .saturating_sub(FILTER_RADIUS + first)
        .clamp(start, output.len());
    let (head, remainder) = output.split_at_mut(start);
    let (output, tail) = remainder.split_at_mut(end - start);
    for (first, edge_output) in [(first, head), (first + end, tail)] {
        if !edge_output.is_empty() {
            downsample(signal, first, edge_output);
        }
    }
    if output.is_empty() {
        return;
    }
    let pairs =
        &signal.as_chunks::<2>().0[first + start - TAPS.len()..][..output.len() + 2 * TAPS.len()];
    let mut odd = vec![0.0; pairs.len()];
    vectorized!(_simd => {
        odd.iter_mut().zip(pairs).for_each(|(odd, pair)| *odd = pair[1]);
        for ((output, window), pair) in output.iter_mut().zip(odd.windows(8)).zip(&pairs[4..]) {
            let tap = |k: usize| TAPS[k] * (window[3 - k] + window[4 + k]);
            *output = 0.5 * pair[0] + tap(0) + tap(1) + tap(2) + tap(3);
        }
    });
}

/// Fills `output` with the half-rate samples from `first` on.
fn downsample(signal: &[f32], first: usize, output: &mut [f32]) {
    // A Blackman-windowed sinc. Its even taps are zero, except for 0.5 at the centre.
    static ODD_TAPS: LazyLock<Vec<f32>> = LazyLock::new(|| {
        let tap = |i: usize| {
            let offset = 2.0 * (i as f64 - FILTER_RADIUS as f64) + 1.0;
            let angle = PI * offset / (2 * FILTER_RADIUS) as f64;
            let window = 0.42 + 0.5 * angle.cos() + 0.08 * (2.0 * angle).cos();
            (window * (PI * offset / 2.0).sin() / (PI * offset)) as f32
        };
        (0..2 * FILTER_RADIUS).map(tap).collect()
    });

    // A point reflection keeps value and slope, so a strong hum makes no click at the ends.
    let last = signal.len() as isize - 1;
    let odd_sample = |i: usize| {
        let index = 2 * (i as isize + first as isize - FILTER_RADIUS as isize) + 1;
        let end = index.clamp(0, last);
        2.0 * signal[end as usize] - signal[(2 * end - index) as usize]
    };
    let interior = &signal[2 * first..signal.len().min(2 * (first + output.len()))];
    let mut odd = Vec::with_capacity(output.len() + 2 * FILTER_RADIUS);
    odd.extend((0..FILTER_RADIUS).map(odd_sample));
    odd.extend(interior.as_chunks::<2>().0.iter().map(|pair| pair[1]));
    odd.extend((odd.len()..output.len() + 2 * FILTER_RADIUS).map(odd_sample));

    let filtered = apply_fir_filter(&odd, &ODD_TAPS);
    let pairs = interior.as_chunks::<2>().0;
    for ((output, pair), filtered) in output.iter_mut().zip(pairs).zip(&filtered[FILTER_RADIUS..]) {
        *output = 0.5 * pair[0] + filtered;
    }
    if let Some(unpaired) = output.get_mut(pairs.len()) {
        *unpaired = 0.5 * interior[interior.len() - 1] + filtered[FILTER_RADIUS + pairs.len()];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dsp::series::find_nonnegative_max;
    use crate::runtime::testing::generate_tone;

    fn downsample_tone(frequency: f64) -> Vec<f32> {
        let pyramid =
            Pyramid::new(&generate_tone(frequency, 80_001), 1.0, &Workers::inline()).unwrap();
        pyramid.levels[1].clone()
    }

    #[test]
    fn downsample_passes_alias_free_band_without_delay() {
        let expected = generate_tone(ALIAS_FREE_BANDWIDTH, 40_001);
        let actual = downsample_tone(ALIAS_FREE_BANDWIDTH / 2.0);
        assert_eq!(actual.len(), expected.len());
        for i in 2 * FILTER_RADIUS..actual.len() - 2 * FILTER_RADIUS {
            assert!((actual[i] - expected[i]).abs() < 1e-3);
        }
    }

    #[test]
    fn decimator_output_is_independent_of_block_size() {
        let signal = generate_tone(0.013, 3001);
        let mut expected = signal.clone();
        for _ in 0..3 {
            let mut half = vec![0.0; expected.len().div_ceil(2)];
            downsample(&expected, 0, &mut half);
            expected = half;
        }
        for size in [1, 7, 50, 1000, 4000] {
            let (mut decimator, mut actual) = (Decimator::new(3), Vec::new());
            for block in signal.chunks(size) {
                decimator.push(block, false, &mut actual);
            }
            decimator.push(&[], true, &mut actual);
            assert_eq!(actual, expected);
        }
    }

    #[test]
    fn short_filters_pass_band_and_reject_aliases() {
        let decimate = |frequency: f64, block_len: usize| {
            let (mut decimator, mut output) = (Decimator::with_short_filters(3), Vec::new());
            (generate_tone(frequency, 8001).chunks(block_len))
                .for_each(|block| decimator.push(block, false, &mut output));
            decimator.push(&[], true, &mut output);
            output
        };
        let peak = |frequency| find_nonnegative_max(&decimate(frequency, 500)[100..900]);
        let max_frequency = ALIAS_FREE_BANDWIDTH / 8.0;
        assert!((peak(max_frequency) - 1.0).abs() < 0.01);
        assert!(
            [
                0.5 - max_frequency,
                0.25 - max_frequency,
                0.25 + max_frequency
            ]
            .map(peak)
            .iter()
            .all(|&amplitude| amplitude < 2e-3)
        );
        assert_eq!(decimate(0.01, 7), decimate(0.01, 9000));
    }

    #[test]
    fn downsample_rejects_aliases() {
        let level = downsample_tone(0.5 - ALIAS_FREE_BANDWIDTH / 2.0);
        assert!(
            find_nonnegative_max(&level[2 * FILTER_RADIUS..level.len() - 2 * FILTER_RADIUS]) < 3e-4
        );
    }
}
