//! The envelope of one octave, which shows the sounds that leave no ridge.

use std::ops::Range;

use crate::dsp::band::Band;
use crate::dsp::series::apply_morphological_opening;
use crate::stats::estimate_power_quantile;

/// The noise is this quantile of the power.
const NOISE_QUANTILE: f32 = 0.3;
/// Power is an excess above this multiple of the noise.
const NOISE_MARGIN: f32 = 4.0;
/// Relative to the input's peak.
const SILENT_POWER: f32 = 1e-12;
/// A rise that lasts this many blocks of this many frames, about 12,000 periods, is new noise.
const BACKGROUND_BLOCKS: usize = 16;
const BLOCK_FRAMES: usize = 256;

pub struct Octave {
    /// The octave, or the part of it that is within the band limits.
    pub band: Band,
    /// For each frame of its scale.
    pub power: Vec<f32>,
    /// The part of `power` that is well above the noise.
    pub excess: Vec<f32>,
    pub noise_power: f32,
}

impl Octave {
    /// Only `inner_frames` are used for the noise, and have an excess.
    pub fn new(band: Band, power: Vec<f32>, inner_frames: Range<usize>) -> Self {
        let inner_power = power.get(inner_frames.clone()).unwrap_or(&[]);
        let estimate_noise = |powers: &[f32]| {
            // Digital silence, such as the gaps of a triggered recording, is not the noise.
            let sounding: Vec<f32> = powers
                .iter()
                .copied()
                .filter(|&power| power > SILENT_POWER)
                .collect();
            let has_sound = !sounding.is_empty();
            if has_sound {
                estimate_power_quantile(&sounding, NOISE_QUANTILE)
            } else {
                SILENT_POWER
            }
        };
        let noise_power = estimate_noise(inner_power);
        let mut local_noise = vec![0.0];
        if inner_power.len() > BACKGROUND_BLOCKS * BLOCK_FRAMES {
            let block_noise: Vec<f32> = inner_power
                .chunks(BLOCK_FRAMES)
                .map(estimate_noise)
                .collect();
            local_noise = apply_morphological_opening(&block_noise, BACKGROUND_BLOCKS);
        }
        let mut excess = vec![0.0; power.len()];
        let inner_excess = excess.get_mut(inner_frames).unwrap_or(&mut []);
        for (block, (excess, power)) in inner_excess
            .chunks_mut(BLOCK_FRAMES)
            .zip(inner_power.chunks(BLOCK_FRAMES))
            .enumerate()
        {
            let neighbours = local_noise.iter().skip(block.saturating_sub(1)).take(3);
            let threshold = NOISE_MARGIN * neighbours.copied().fold(noise_power, f32::max);
            for (excess, power) in excess.iter_mut().zip(power) {
                *excess = (power - threshold).max(0.0).powi(2) / (power + 1e-30);
            }
        }
        Self {
            band,
            power,
            excess,
            noise_power,
        }
    }
}
