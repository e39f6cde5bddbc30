//! Pooling with overlapping triangular windows.

use super::log_spectrogram::{BAND_COUNT, Row};

/// The two of `part_count` overlapping triangular windows that contain item `index` of `count`,
/// with their weights.
#[inline(always)]
pub fn compute_triangle_weights(
    index: usize,
    count: usize,
    part_count: usize,
) -> [(usize, f32); 2] {
    let position = (index as f32 + 0.5) / count as f32 * part_count as f32 - 0.5;
    let position = position.clamp(0.0, (part_count - 1) as f32);
    let part = (position as usize).min(part_count - 2);
    let fraction = position - part as f32;
    [(part, 1.0 - fraction), (part + 1, fraction)]
}

/// Adds each row's first `band_count` bands into fewer `regions`, which overlap so that a small
/// shift has little effect.
#[inline(always)]
pub fn pool_bands(rows: &[Row], band_count: usize, regions: &mut [f32]) {
    let region_count = regions.len() / rows.len();
    for band in 0..band_count.min(BAND_COUNT) {
        let [(region, lower_weight), (_, upper_weight)] =
            compute_triangle_weights(band, band_count, region_count);
        for (row, regions) in rows.iter().zip(regions.chunks_exact_mut(region_count)) {
            regions[region] += lower_weight * row[band];
            regions[region + 1] += upper_weight * row[band];
        }
    }
}
