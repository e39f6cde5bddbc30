//! Scans one channel at one scale, as its samples arrive.
//!
//! Frames are grouped into blocks and tiles by their index alone, so no result depends on how the
//! samples are divided, or on the threads.

use std::ops::Range;

use super::activity::find_active_ranges;
use super::boxes::{CallBox, extract_boxes};
use super::floor::{BLOCK_FRAMES, Block, estimate_floor};
use super::network::compute_logits;
use super::scale::{Scale, Spectrum};
use super::segments::{Linker, Slice, find_slices};
use crate::error::Result;
use crate::runtime::workers::Workers;

/// A tile has one noise floor, and is one task.
const TILE_BLOCKS: usize = 16;
/// The network also sees this much on each side of a tile.
const CONTEXT_BLOCKS: usize = 1;
/// The floor is taken over this much more on each side, which outlasts most calls.
const FLOOR_RADIUS_S: f64 = 4.0;

pub struct Scanner {
    pub scale: Scale,
    /// The samples from the start of the first block that is not yet in `blocks`.
    pub samples: Vec<f32>,
    blocks: Vec<Block>,
    first_block_index: usize,
    scanned_tile_count: usize,
    linker: Linker,
    /// Less probable boxes are not kept.
    min_probability: f64,
    boxes: Vec<CallBox>,
}

impl Scanner {
    pub fn new(scale: Scale, min_probability: f64) -> Self {
        Self {
            scale,
            samples: Vec::new(),
            blocks: Vec::new(),
            first_block_index: 0,
            scanned_tile_count: 0,
            linker: Linker::default(),
            min_probability,
            boxes: Vec::new(),
        }
    }

    /// Consumes as many of `self.samples` as it can, and all of them if `is_last`.
    pub fn advance(&mut self, is_last: bool, workers: &Workers) -> Result<()> {
        self.append_blocks(is_last, workers)?;
        let block_count = self.first_block_index + self.blocks.len();
        let ready_count = match is_last {
            true => block_count.div_ceil(TILE_BLOCKS),
            false => block_count.saturating_sub(self.count_floor_blocks()) / TILE_BLOCKS,
        };
        let tiles = workers.map(self.scanned_tile_count..ready_count, |tile| {
            self.scan_tile(tile)
        })?;
        for slice in tiles.into_iter().flatten() {
            self.linker.push(slice, |segment| {
                self.boxes
                    .extend(extract_boxes(&segment, &self.scale, self.min_probability))
            });
        }
        self.scanned_tile_count = ready_count;
        let first_needed = (ready_count * TILE_BLOCKS).saturating_sub(self.count_floor_blocks());
        self.blocks
            .drain(..(first_needed - self.first_block_index).min(self.blocks.len()));
        self.first_block_index = first_needed;
        Ok(())
    }

    pub fn finish(mut self) -> Vec<CallBox> {
        for segment in self.linker.finish() {
            self.boxes
                .extend(extract_boxes(&segment, &self.scale, self.min_probability));
        }
        self.boxes
    }

    fn count_floor_blocks(&self) -> usize {
        let block_s = BLOCK_FRAMES as f64 * self.scale.hop_s;
        ((FLOOR_RADIUS_S / block_s) as usize).max(CONTEXT_BLOCKS)
    }

    fn append_blocks(&mut self, is_last: bool, workers: &Workers) -> Result<()> {
        let (hop, samples) = (self.scale.hop, &self.samples);
        let frame_count = (samples.len() / hop).saturating_sub(1);
        let block_count = match is_last {
            true => frame_count.div_ceil(BLOCK_FRAMES),
            false => frame_count / BLOCK_FRAMES,
        };
        let is_whole_recording = is_last && block_count == 1 && self.blocks.is_empty();
        self.blocks.extend(workers.map(0..block_count, |block| {
            let remainder = &samples[block * BLOCK_FRAMES * hop..];
            let block_samples = &remainder[..remainder.len().min((BLOCK_FRAMES + 1) * hop)];
            Block::new(
                self.scale.compute_spectra(block_samples),
                is_whole_recording,
            )
        })?);
        self.samples
            .drain(..samples.len().min(block_count * BLOCK_FRAMES * hop));
        Ok(())
    }

    /// The indices in `self.blocks` of a tile and of `radius` more blocks on each side.
    fn select_blocks(&self, tile: usize, radius: usize) -> Range<usize> {
        let start = (tile * TILE_BLOCKS).saturating_sub(radius) - self.first_block_index;
        start..((tile + 1) * TILE_BLOCKS + radius - self.first_block_index).min(self.blocks.len())
    }

    fn scan_tile(&self, tile: usize) -> Vec<Slice> {
        let context = self.select_blocks(tile, CONTEXT_BLOCKS);
        let first_frame = (self.first_block_index + context.start) * BLOCK_FRAMES;
        let spectra: Vec<&[Spectrum]> = self.blocks[context]
            .iter()
            .map(|block| &block.spectra[..])
            .collect();
        let mut ratios = spectra.concat();
        let floor_blocks = &self.blocks[self.select_blocks(tile, self.count_floor_blocks())];
        let floor = estimate_floor(&self.scale, floor_blocks, &ratios);
        let inverse_floor = floor.map(f32::recip);
        vectorized!(_simd => for spectrum in &mut ratios {
            spectrum.iter_mut().zip(inverse_floor).for_each(|(power, inverse)| *power *= inverse);
        });
        let mut slices = Vec::new();
        for range in find_active_ranges(&ratios) {
            let (frames, ratios) = (first_frame + range.start.., &ratios[range]);
            let logits = compute_logits(ratios, self.scale.index);
            for (frame, (logits, ratios)) in frames.zip(logits.iter().zip(ratios)) {
                if frame / (TILE_BLOCKS * BLOCK_FRAMES) == tile {
                    find_slices(frame, logits, ratios, &floor, &mut slices);
                }
            }
        }
        slices
    }
}
