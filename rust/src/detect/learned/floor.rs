//! The noise floor: in each band, a low quantile of the quietest moments of the nearby blocks.

use super::scale::{BAND_COUNT, Scale, Spectrum};
use crate::dsp::series::{apply_morphological_opening, find_nonnegative_max};

pub const BLOCK_FRAMES: usize = 128;
/// Powers are averaged over this many frames before the least is taken.
const GROUP_FRAMES: usize = 16;
const QUANTILE_DIVISOR: usize = 8;
/// The mean power of noise over its floor.
pub const MEAN_NOISE_RATIO: f32 = 1.6;
/// The floor's range across bands, and the level of any sound over it, are limited to these ratios.
const MAX_FLOOR_RANGE: f32 = 1e7;
const MAX_POWER_RATIO: f32 = 1e8;
/// In less sound than this, a steady tone above `MAX_HUM_HZ` may be a call. The floor then keeps no
/// line narrower than `LINE_BANDS` that is over `MAX_LINE_RATIO` times its surroundings.
const MIN_STEADY_S: f64 = 2.0;
const MAX_HUM_HZ: f64 = 1000.0;
const LINE_BANDS: usize = 11;
const MAX_LINE_RATIO: f32 = 100.0;

pub struct Block {
    pub spectra: Vec<Spectrum>,
    /// `None` if every group has digital silence.
    least_means: Option<Spectrum>,
    sounding_frame_count: usize,
}

impl Block {
    pub fn new(spectra: Vec<Spectrum>, is_whole_recording: bool) -> Self {
        let group_len = if is_whole_recording {
            GROUP_FRAMES.min(spectra.len())
        } else {
            GROUP_FRAMES
        };
        let (mut least_means, mut sounding_frame_count) = ([f32::MAX; BAND_COUNT], 0);
        vectorized!(_simd => for group in spectra.chunks_exact(group_len) {
            if group.iter().all(|spectrum| spectrum.iter().any(|&power| power > 0.0)) {
                let mut sums = [0.0; BAND_COUNT];
                for spectrum in group {
                    sums.iter_mut().zip(spectrum).for_each(|(sum, power)| *sum += power);
                }
                for (least, sum) in least_means.iter_mut().zip(sums) {
                    *least = least.min(sum / group_len as f32);
                }
                sounding_frame_count += group_len;
            }
        });
        Self {
            spectra,
            least_means: (sounding_frame_count > 0).then_some(least_means),
            sounding_frame_count,
        }
    }
}

/// The floor under `spectra`, from the `blocks` in and around them.
pub fn estimate_floor(scale: &Scale, blocks: &[Block], spectra: &[Spectrum]) -> Spectrum {
    let minima: Vec<&Spectrum> = blocks.iter().flat_map(|block| &block.least_means).collect();
    let (mut floor, mut column) = ([0.0; BAND_COUNT], Vec::with_capacity(minima.len()));
    for band in scale.bands.clone().filter(|_| !minima.is_empty()) {
        column.clear();
        column.extend(minima.iter().map(|minima| minima[band].to_bits()));
        floor[band] = f32::from_bits(
            *column
                .select_nth_unstable(minima.len() / QUANTILE_DIVISOR)
                .1,
        );
    }
    let sounding_frame_count: usize = blocks.iter().map(|block| block.sounding_frame_count).sum();
    if sounding_frame_count as f64 * scale.hop_s < MIN_STEADY_S {
        // With this padding, a floor that rises to the edge of the bands is not taken for a line.
        let (searched, padding) = (&floor[scale.bands.clone()], [f32::MAX; LINE_BANDS - 1]);
        let opened =
            apply_morphological_opening(&[&padding, searched, &padding].concat(), LINE_BANDS);
        for (band, surrounding) in scale.bands.clone().zip(&opened[padding.len()..]) {
            if scale.convert_to_hz(band as f64) > MAX_HUM_HZ {
                floor[band] = floor[band].min(MAX_LINE_RATIO * surrounding);
            }
        }
    }
    let mut peaks = [0.0f32; BAND_COUNT];
    vectorized!(_simd => for spectrum in spectra {
        peaks.iter_mut().zip(spectrum).for_each(|(peak, &power)| *peak = if power > *peak { power } else { *peak });
    });
    let min_floor = (find_nonnegative_max(&floor) / MAX_FLOOR_RANGE).max(1e-36);
    let floor = floor.map(|power| f64::from(power.max(min_floor)));
    let ratios = peaks
        .iter()
        .zip(floor)
        .map(|(&peak, floor)| f64::from(peak / MAX_POWER_RATIO) / floor);
    let gain = ratios.fold(1.0, f64::max);
    floor.map(|power| (gain * power) as f32)
}
