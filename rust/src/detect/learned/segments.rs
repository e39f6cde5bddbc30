//! Joins the cells that the network takes for calls into connected segments.

use std::ops::Range;

use super::network::{BANDS_PER_ROW, FrameLogits, ROW_COUNT};
use super::scale::{BAND_COUNT, Spectrum};

/// A cell with a probability over 0.25 is part of a segment.
const MIN_LOGIT: f32 = -1.1;
/// A longer segment is ended, to limit memory.
const MAX_SLICE_COUNT: usize = 1 << 16;
/// At this ratio to the floor, a power has a sixteenth of its weight.
const NOISE_GATE_RATIO: f32 = 8.0;

/// Adjacent rows of one frame.
pub struct Slice {
    pub frame: usize,
    /// One bit for each row.
    rows: u64,
    pub probability: f32,
    pub onset_probability: f32,
    /// The powers, attenuated where they are near the floor, and zero outside the rows.
    pub gated_powers: Spectrum,
    pub max_floor_ratio: f32,
}

impl Slice {
    fn new(
        frame: usize,
        rows: Range<usize>,
        logits: &FrameLogits,
        ratios: &Spectrum,
        floor: &Spectrum,
    ) -> Self {
        let find_max_probability = |channel: usize| {
            let logit =
                (logits[rows.clone()].iter()).fold(f32::MIN, |max, pair| max.max(pair[channel]));
            1.0 / (1.0 + (-logit).exp())
        };
        let (mut gated_powers, mut max_floor_ratio) = ([0.0; BAND_COUNT], 0.0f32);
        for band in rows.start * BANDS_PER_ROW..rows.end * BANDS_PER_ROW {
            let ratio = ratios[band];
            gated_powers[band] = ratio * floor[band] * (ratio / (ratio + NOISE_GATE_RATIO)).powi(4);
            max_floor_ratio = max_floor_ratio.max(ratio);
        }
        Self {
            frame,
            rows: (1 << rows.end) - (1 << rows.start),
            probability: find_max_probability(0),
            onset_probability: find_max_probability(1),
            gated_powers,
            max_floor_ratio,
        }
    }
}

/// Appends the slices of one frame. `ratios` are its powers over `floor`.
pub fn find_slices(
    frame: usize,
    logits: &FrameLogits,
    ratios: &Spectrum,
    floor: &Spectrum,
    slices: &mut Vec<Slice>,
) {
    let mut rows = (0..ROW_COUNT).fold(0u64, |bits, row| {
        bits | u64::from(logits[row][0] > MIN_LOGIT) << row
    });
    while rows != 0 {
        let start = rows.trailing_zeros();
        let end = start + (rows >> start).trailing_ones();
        slices.push(Slice::new(
            frame,
            start as usize..end as usize,
            logits,
            ratios,
            floor,
        ));
        rows &= u64::MAX << end;
    }
}

/// Connected-component labelling of a stream of slices.
#[derive(Default)]
pub struct Linker {
    /// Segments with a slice in the current frame or the one before. Each is in order of frame.
    open_segments: Vec<Vec<Slice>>,
}

impl Linker {
    /// Slices must come in order of frame. `close` receives each segment that has ended.
    pub fn push(&mut self, slice: Slice, close: impl FnMut(Vec<Slice>)) {
        let has_ended = |segment: &mut Vec<Slice>| {
            segment[segment.len() - 1].frame + 1 < slice.frame || segment.len() >= MAX_SLICE_COUNT
        };
        self.open_segments.extract_if(.., has_ended).for_each(close);
        let is_connected = |segment: &mut Vec<Slice>| {
            let mut recent = segment
                .iter()
                .rev()
                .take_while(|other| other.frame + 1 >= slice.frame);
            recent.any(|other| other.rows & slice.rows != 0)
        };
        let merge = |mut segment: Vec<Slice>, other: Vec<Slice>| {
            segment.extend(other);
            segment.sort_by_key(|slice| slice.frame);
            segment
        };
        let connected = self.open_segments.extract_if(.., is_connected);
        let mut segment = connected.reduce(merge).unwrap_or_default();
        segment.push(slice);
        self.open_segments.push(segment);
    }

    pub fn finish(self) -> Vec<Vec<Slice>> {
        self.open_segments
    }
}
