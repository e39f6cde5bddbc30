//! The default call detector: a network trained on simulated sound, for recordings of any length.
//!
//! Each `channel` is analysed at up to three frame lengths (`scale`). The `scanner` of each divides
//! the spectrogram by its noise `floor`. Where there is `activity`, the `network` marks the cells
//! that are in calls. Those form `segments`, which are split into `boxes`, each with a `score`.
//! Last, `duplicates` keeps one box for a call that was found more than once.

mod activity;
pub mod boxes;
pub mod channel;
mod duplicates;
mod floor;
mod network;
mod scale;
mod scanner;
mod score;
mod segments;

use crate::dsp::band::Band;
use crate::error::Result;
use crate::runtime::workers::Workers;
use boxes::CallBox;
use channel::{Channel, Sample};
use duplicates::{MIN_PART_PROBABILITY, merge_harmonics, remove_duplicates};

/// Sound may take this long to pass between microphones.
const MAX_CHANNEL_DELAY_S: f64 = 0.005;

pub struct Detector {
    channels: Vec<Channel>,
    remaining_sample_count: usize,
    min_probability: f64,
    /// The frequencies that are searched, or `None` if the recording is too short for any scale.
    pub band_hz: Option<Band>,
}

impl Detector {
    pub fn new(
        sample_rate: f64,
        channel_count: usize,
        sample_count: usize,
        band_hz: Band,
        min_probability: f64,
    ) -> Self {
        let scales = scale::plan_scales(sample_rate, sample_count, band_hz);
        Self {
            channels: (0..channel_count)
                .map(|_| Channel::new(&scales, min_probability.min(MIN_PART_PROBABILITY)))
                .collect(),
            remaining_sample_count: sample_count,
            min_probability,
            band_hz: scales.first().map(|scale| scale.band_hz),
        }
    }

    /// Takes the next samples of each channel.
    pub fn push<T: Sample>(&mut self, block: &[&[T]], workers: &Workers) -> Result<()> {
        let len = block[0].len().min(self.remaining_sample_count);
        if len == 0 {
            return Ok(());
        }
        self.remaining_sample_count -= len;
        let is_last = self.remaining_sample_count == 0;
        let results = workers.map(self.channels.iter_mut().zip(block), |(channel, samples)| {
            channel.push(&samples[..len], is_last, workers)
        })?;
        results.into_iter().collect()
    }

    /// After the last block: the calls that pass both thresholds, in order of onset.
    pub fn finish(&mut self, min_snr_db: f64) -> Vec<CallBox> {
        let mut calls = Vec::new();
        for (channel_index, channel) in self.channels.drain(..).enumerate() {
            let boxes = merge_harmonics(channel.finish());
            let boxes = remove_duplicates(
                boxes,
                |a, b| a.hop_s != b.hop_s,
                |call| call.probability,
                0.0,
            );
            let passes_thresholds = |call: &CallBox| {
                call.probability >= self.min_probability && call.snr_db >= min_snr_db
            };
            calls.extend(
                (boxes.into_iter().filter(passes_thresholds)).map(|call| CallBox {
                    channel_index,
                    ..call
                }),
            );
        }
        remove_duplicates(
            calls,
            |a, b| a.channel_index != b.channel_index,
            |call| call.snr_db,
            MAX_CHANNEL_DELAY_S,
        )
    }
}
