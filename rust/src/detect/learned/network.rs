//! The detector's network: a small U-Net. `training/network.py` has the same layers.

use std::sync::LazyLock;

use super::scale::{BAND_COUNT, Spectrum};
use crate::dsp::convolution::{Convolution, FeatureMap, LayerShape};
use crate::dsp::series::{apply_max_filter, convert_to_db_in_place, find_nonnegative_max};

pub const BANDS_PER_ROW: usize = 2;
pub const ROW_COUNT: usize = BAND_COUNT / BANDS_PER_ROW;
/// The coarsest layer has one cell for this many frames.
pub const STRIDE_FRAMES: usize = 32;
const PEAK_RADIUS_FRAMES: usize = 96;
const INPUT_CHANNELS: usize = 3;
/// A line is compared with the mean of this many bands, over this many frames.
const LINE_WIDTH: usize = 5;
const SCALE_COUNT: usize = 3;
/// An output cell covers this many frames and rows.
const CELL_FRAMES: usize = 4;
const CELL_ROWS: usize = 4;

/// For each row of one frame, the logits that it is in a call, and that a call starts there.
pub type FrameLogits = [[f32; 2]; ROW_COUNT];

/// Output channels, kernel, stride and dilation.
type LayerRow = (usize, (usize, usize), (usize, usize), usize);

const LAYER_ROWS: [LayerRow; 18] = [
    (16, (4, 6), (2, 4), 1),
    (32, (4, 3), (2, 2), 1),
    (32, (4, 3), (2, 2), 1),
    (32, (3, 1), (1, 1), 1),
    (32, (1, 3), (1, 1), 1),
    (32, (3, 1), (1, 1), 2),
    (32, (1, 3), (1, 1), 1),
    (64, (4, 5), (4, 5), 1),
    (64, (3, 1), (1, 1), 1),
    (64, (3, 1), (1, 1), 2),
    (32, (1, 1), (1, 1), 1),
    (32, (3, 1), (1, 1), 4),
    (32, (1, 3), (1, 1), 1),
    (32, (3, 1), (1, 1), 1),
    (32, (1, 3), (1, 1), 1),
    (32, (1, 1), (1, 1), 1),
    (32, (3, 1), (1, 1), 1),
    (32, (1, 3), (1, 1), 1),
];
const OUTPUT_ROWS: [usize; 18] = [20, 10, 5, 5, 5, 5, 5, 1, 1, 1, 1, 5, 5, 5, 5, 5, 10, 10];

static LAYERS: LazyLock<Vec<Convolution>> = LazyLock::new(|| {
    let bytes = include_bytes!("weights.bin").as_chunks().0;
    let mut parameters = bytes.iter().map(|&bytes| f32::from_le_bytes(bytes));
    let mut input_channels = INPUT_CHANNELS;
    let read_layer = |((output_channels, kernel, stride, frame_dilation), output_rows)| {
        let shape = LayerShape {
            input_channels: std::mem::replace(&mut input_channels, output_channels),
            output_channels,
            kernel,
            stride,
            frame_dilation,
            output_rows,
        };
        Convolution::read(shape, SCALE_COUNT, &mut parameters)
    };
    LAYER_ROWS
        .into_iter()
        .zip(OUTPUT_ROWS)
        .map(read_layer)
        .collect()
});

/// `ratios` are powers over the noise floor.
pub fn compute_logits(ratios: &[Spectrum], scale_index: usize) -> Vec<FrameLogits> {
    let mut layers = LAYERS.iter();
    let mut apply_layer = |input: &FeatureMap, is_rectified: bool| {
        let layer = layers.next().expect("LAYER_ROWS has every layer");
        layer.apply(
            input,
            scale_index,
            if is_rectified { 0.0 } else { f32::MIN },
        )
    };
    let stem = apply_layer(&build_input(ratios), true);
    let mut fine = apply_layer(&stem, true);
    let mut middle = apply_layer(&fine, true);
    // Five residual branches. The third is coarse, and sees every band at once.
    for hidden_layer_count in [1, 1, 3, 1, 1] {
        let mut hidden = apply_layer(&middle, true);
        for _ in 1..hidden_layer_count {
            hidden = apply_layer(&hidden, true);
        }
        middle.add_and_rectify(&apply_layer(&hidden, false));
    }
    fine.add_and_rectify(&apply_layer(&middle, false));
    let hidden = apply_layer(&fine, true);
    let cells = apply_layer(&hidden, false);
    let unpack_frame = |frame: usize| {
        let logits = cells.frame(frame / CELL_FRAMES).as_chunks().0;
        std::array::from_fn(|row| {
            logits[(row / CELL_ROWS * CELL_FRAMES + frame % CELL_FRAMES) * CELL_ROWS
                + row % CELL_ROWS]
        })
    };
    (0..ratios.len()).map(unpack_frame).collect()
}

/// The channels are the level over the floor, the level under the nearby peak, and the contrast of a
/// sustained line with the bands beside it. Levels are in units of 20 dB.
fn build_input(ratios: &[Spectrum]) -> FeatureMap {
    let mut levels = ratios.to_vec();
    levels.resize(ratios.len().next_multiple_of(STRIDE_FRAMES), [1.0; _]);
    vectorized!(_simd => convert_to_db_in_place(levels.as_flattened_mut()));
    vectorized!(_simd => for level in levels.as_flattened_mut() {
        *level = level.max(0.0) * 0.05;
    });
    let peaks: Vec<f32> =
        vectorized!(_simd => levels.iter().map(|levels| find_nonnegative_max(levels)).collect());
    let peaks = apply_max_filter(&peaks, 2 * PEAK_RADIUS_FRAMES + 1, PEAK_RADIUS_FRAMES);
    let mut input = FeatureMap::zeros(levels.len(), BAND_COUNT, INPUT_CHANNELS);
    vectorized!(_simd => for (frame, peak) in peaks.into_iter().enumerate() {
        let contrasts = compute_line_contrasts(&levels, frame);
        let cells = input.frame_mut(frame).as_chunks_mut().0;
        for ((cell, level), contrast) in cells.iter_mut().zip(levels[frame]).zip(contrasts) {
            *cell = [level - 0.2, (1.0 + level - peak).max(-1.0), (8.0 * contrast).clamp(-2.0, 2.0)];
        }
    });
    input
}

/// Beyond the first and last frames and bands, the nearest is repeated.
#[inline(always)]
fn compute_line_contrasts(levels: &[Spectrum], frame: usize) -> Spectrum {
    const RADIUS: usize = LINE_WIDTH / 2;
    let mut sums = [0.0; BAND_COUNT + 2 * RADIUS];
    for offset in 0..LINE_WIDTH {
        let neighbour = &levels[(frame + offset)
            .saturating_sub(RADIUS)
            .min(levels.len() - 1)];
        sums[RADIUS..]
            .iter_mut()
            .zip(neighbour)
            .for_each(|(sum, level)| *sum += level);
    }
    let (first, last) = (sums[RADIUS], sums[RADIUS + BAND_COUNT - 1]);
    sums[..RADIUS].fill(first);
    sums[RADIUS + BAND_COUNT..].fill(last);
    let (mut contrasts, weight) = ([0.0; BAND_COUNT], 1.0 / LINE_WIDTH as f32);
    for (contrast, window) in contrasts.iter_mut().zip(sums.array_windows::<LINE_WIDTH>()) {
        *contrast = weight * (window[RADIUS] - weight * window.iter().sum::<f32>());
    }
    contrasts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::detect::learned::floor::{Block, estimate_floor};
    use crate::detect::learned::scale::plan_scales;
    use crate::dsp::band::Band;

    /// `training/export.py` wrote the reference, with NumPy's spectrogram and PyTorch's network.
    #[test]
    fn compute_logits_matches_pytorch_at_every_scale() {
        let bytes = include_bytes!("reference.bin").as_chunks().0;
        let values: Vec<f32> = bytes
            .iter()
            .map(|&bytes| f32::from_le_bytes(bytes))
            .collect();
        let (samples, expected) = values.split_at(81 * 88);
        let scale = &plan_scales(22e3, samples.len(), Band::new(0.0, f64::INFINITY))[0];
        let spectra = scale.compute_spectra(samples);
        let floor = estimate_floor(scale, &[Block::new(spectra.clone(), true)], &spectra);
        let divide = |powers: &Spectrum| std::array::from_fn(|band| powers[band] / floor[band]);
        let ratios: Vec<Spectrum> = spectra.iter().map(divide).collect();
        let logits = (0..SCALE_COUNT).flat_map(|index| compute_logits(&ratios, index));
        let actual: Vec<f32> = logits.flatten().flatten().collect();
        assert_eq!(actual.len(), expected.len());
        assert!(expected.iter().any(|&logit| logit > 0.0));
        for (actual, expected) in actual.iter().zip(expected) {
            assert!(
                (actual - expected).abs() < 0.01,
                "{actual} is not {expected}"
            );
        }
    }
}
