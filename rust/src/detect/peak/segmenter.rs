//! Splits a stream of frames into segments whose calls can be extracted independently.

use super::call_extraction::{Detection, Segment};
use super::config::SegmenterConfig;
use crate::detect::frame::Frame;

/// A segment with no silence is ended after this many frames, to bound the memory.
const MAX_SEGMENT_FRAMES: usize = 1 << 17;

pub struct Segmenter {
    config: SegmenterConfig,
    /// The unprocessed frames, and the smoothed scores of those that have enough context.
    frames: Vec<Frame>,
    smoothed_scores: Vec<f32>,
    /// The index in the recording of `frames[0]`.
    first_frame: usize,
    /// The scores of the frames immediately before `frames`.
    previous_scores: Vec<f32>,
    /// Indices into `frames`: the open segment's start, and its last frame that reached the
    /// threshold.
    segment_start: usize,
    last_active_frame: Option<usize>,
}

impl Segmenter {
    pub fn new(config: SegmenterConfig) -> Self {
        Self {
            config,
            frames: Vec::new(),
            smoothed_scores: Vec::new(),
            first_frame: 0,
            previous_scores: Vec::new(),
            segment_start: 0,
            last_active_frame: None,
        }
    }

    /// Returns the calls that are complete after `track`. `is_last` flushes the rest.
    pub fn push(&mut self, track: &[Frame], is_last: bool) -> Vec<Detection> {
        self.frames.extend_from_slice(track);
        let processed_count = self.smoothed_scores.len();
        self.extend_smoothed_scores(is_last);

        let min_pulse_score = self
            .config
            .ultrasound
            .as_ref()
            .map_or(f32::MAX, |ultrasound| ultrasound.buzz.min_score);
        let mut detections = Vec::new();
        for i in processed_count..self.smoothed_scores.len() {
            let is_quiet = self.smoothed_scores[i] <= self.config.low_threshold;
            match &mut self.last_active_frame {
                None if is_quiet => self.segment_start = i + 1,
                None if self.smoothed_scores[i] >= self.config.threshold => {
                    self.last_active_frame = Some(i)
                }
                // A call's tail, or a possible next pulse of its buzz, keeps the segment open.
                Some(last)
                    if self.smoothed_scores[i] >= self.config.threshold
                        || (!is_quiet && *last + 1 == i)
                        || self.frames[i].score >= min_pulse_score =>
                {
                    *last = i
                }
                Some(last) if is_quiet && i - *last > self.config.max_context_frames() => {
                    self.end_segment(i + 1, &mut detections)
                }
                _ => {}
            }
            if i + 1 - self.segment_start >= MAX_SEGMENT_FRAMES {
                self.end_segment(i + 1, &mut detections);
            }
        }
        if is_last {
            self.end_segment(self.smoothed_scores.len(), &mut detections);
        }

        let consumed_count = std::mem::take(&mut self.segment_start);
        let radius = self.config.smoothing_radius_frames;
        let last_consumed = &self.frames[consumed_count.saturating_sub(radius)..consumed_count];
        self.previous_scores
            .extend(last_consumed.iter().map(|frame| frame.score));
        self.previous_scores
            .drain(..self.previous_scores.len().saturating_sub(radius));
        self.frames.drain(..consumed_count);
        self.smoothed_scores.drain(..consumed_count);
        self.first_frame += consumed_count;
        self.last_active_frame = self.last_active_frame.map(|last| last - consumed_count);
        detections
    }

    fn extend_smoothed_scores(&mut self, is_last: bool) {
        let radius = self.config.smoothing_radius_frames;
        let mut scores = self.previous_scores.clone();
        scores.extend(self.frames.iter().map(|frame| frame.score));
        let ready_count = self
            .frames
            .len()
            .saturating_sub(if is_last { 0 } else { radius });
        let previous_count = self.previous_scores.len();
        self.smoothed_scores.extend(
            (self.smoothed_scores.len() + previous_count..ready_count + previous_count).map(|i| {
                let window = &scores[i.saturating_sub(radius)..scores.len().min(i + radius + 1)];
                window.iter().sum::<f32>() / window.len() as f32
            }),
        );
    }

    fn end_segment(&mut self, end: usize, detections: &mut Vec<Detection>) {
        if self.last_active_frame.take().is_some() {
            let segment = Segment {
                config: &self.config,
                frames: &self.frames[self.segment_start..end],
                smoothed_scores: &self.smoothed_scores[self.segment_start..end],
                first_frame: self.first_frame + self.segment_start,
            };
            detections.extend(segment.detect_calls());
        }
        self.segment_start = end;
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::detect::stft_plan::StftPlan;
    use crate::dsp::band::Band;
    use crate::runtime::testing::seeded_config;

    fn build_segmenter(is_ultrasonic: bool) -> Segmenter {
        let plan = StftPlan::new(384e3, Band::new(15e3, 130e3), 0.001, 0.0005, is_ultrasonic);
        Segmenter::new(SegmenterConfig::new(&plan, None, true))
    }

    fn build_frame(score: f32) -> Frame {
        Frame {
            score,
            power: score,
            frequency_hz: 50e3,
            low_hz: 49e3,
            high_hz: 51e3,
            ..Frame::default()
        }
    }

    proptest! {
        #![proptest_config(seeded_config())]

        #[test]
        fn detections_are_ordered_and_independent_of_chunk_size(
            score_runs in vec((prop_oneof![Just(6f32), 5f32..60.0], prop_oneof![1usize..6, 1usize..90]), 0..120),
            chunk_len in 1usize..200,
            is_ultrasonic: bool,
        ) {
            let track: Vec<Frame> = (score_runs.into_iter()).flat_map(|(score, len)| vec![build_frame(score); len]).collect();
            let expected = build_segmenter(is_ultrasonic).push(&track, true);
            let mut chunked = build_segmenter(is_ultrasonic);
            let mut actual: Vec<Detection> = track.chunks(chunk_len).flat_map(|part| chunked.push(part, false)).collect();
            actual.extend(chunked.push(&[], true));
            prop_assert_eq!(&actual, &expected);
            prop_assert!(expected.windows(2).all(|pair| pair[0].frames.end <= pair[1].frames.start));
        }
    }

    #[test]
    fn continuous_sound_is_flushed_at_max_segment_length() {
        let mut segmenter = build_segmenter(true);
        let detections =
            segmenter.push(&vec![build_frame(30.0); 2 * MAX_SEGMENT_FRAMES + 10], false);
        assert_eq!((detections.len(), segmenter.frames.len()), (2, 10));
    }
}
