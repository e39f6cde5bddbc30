//! Converts a segment of scored frames into separate calls.

use std::ops::Range;

use super::config::{SegmenterConfig, UltrasoundConfig};
use crate::detect::buzz::BuzzDetector;
use crate::detect::clutter::{is_broadband_transient, is_insect_noise};
use crate::detect::frame::Frame;
use crate::dsp::series::{find_runs, split_at_minima, trim_range};

#[derive(Clone, Debug, PartialEq)]
pub struct Detection {
    pub frames: Range<usize>,
    pub low_hz: f32,
    pub high_hz: f32,
    pub peak_hz: f32,
    pub score: f32,
    /// The mean log odds of its highest-scoring frames.
    pub log_odds: f32,
}

/// The frames around one local maximum of the score.
#[derive(Clone)]
struct Region {
    span: Range<usize>,
    max_score: f32,
    /// Whether it is part of a buzz.
    is_pulse: bool,
}

/// Consecutive frames whose calls are independent of all other frames.
pub struct Segment<'a> {
    pub config: &'a SegmenterConfig,
    pub frames: &'a [Frame],
    pub smoothed_scores: &'a [f32],
    /// The index in the recording of the first frame.
    pub first_frame: usize,
}

impl Segment<'_> {
    pub fn detect_calls(&self) -> Vec<Detection> {
        let active_spans = find_runs(
            self.smoothed_scores
                .iter()
                .map(|&score| score > self.config.low_threshold),
        );
        let mut regions: Vec<Region> = (active_spans.into_iter())
            .flat_map(|active_span| self.split_into_regions(active_span))
            .filter(|region| region.max_score >= self.config.threshold)
            .collect();
        let calls = match &self.config.ultrasound {
            None => self.merge_regions(&regions),
            Some(ultrasound) => {
                regions.retain(|region| {
                    !(ultrasound.drops_clutter && self.is_clutter(region, ultrasound))
                });
                self.remove_echoes(
                    self.merge_regions(&self.split_buzz_pulses(regions, &ultrasound.buzz)),
                    ultrasound,
                )
            }
        };
        calls
            .iter()
            .filter_map(|call| self.measure_call(call))
            .collect()
    }

    fn split_into_regions(&self, active_span: Range<usize>) -> Vec<Region> {
        let is_deep = |minimum: f32, max_score: f32| {
            minimum < max_score - self.config.constants.min_prominence_db
        };
        let build_region = |span: Range<usize>| {
            let max_score = self.smoothed_scores[span.clone()]
                .iter()
                .fold(f32::MIN, |max_score, &x| max_score.max(x));
            let span = trim_range(span, |i| {
                self.smoothed_scores[i] >= max_score - self.config.constants.call_range_db
            });
            Region {
                span,
                max_score,
                is_pulse: false,
            }
        };
        split_at_minima(active_span, |i| self.smoothed_scores[i], is_deep)
            .into_iter()
            .map(build_region)
            .collect()
    }

    /// From the first to the last frame of `region` whose smoothed score is at least `min_score`.
    fn trim_to_score(&self, region: &Region, min_score: f32) -> Range<usize> {
        trim_range(region.span.clone(), |i| {
            self.smoothed_scores[i] >= min_score
        })
    }

    /// The part of `region` within `min_prominence_db` of its maximum.
    fn find_body(&self, region: &Region) -> Range<usize> {
        self.trim_to_score(
            region,
            region.max_score - self.config.constants.min_prominence_db,
        )
    }

    /// The frames whose score is at least `fraction` of the way from `low_threshold` to the
    /// region's best score.
    fn select_core_frames(&self, region: &Region, fraction: f32) -> Vec<Frame> {
        let frames = &self.frames[region.span.clone()];
        let max_score = frames
            .iter()
            .fold(f32::MIN, |max_score, frame| max_score.max(frame.score));
        let min_score = (self.config.low_threshold
            + fraction * (max_score - self.config.low_threshold))
            .min(max_score);
        let is_core = |frame: &&Frame| frame.score >= min_score && frame.power > 0.0;
        frames.iter().filter(is_core).copied().collect()
    }

    fn is_clutter(&self, region: &Region, ultrasound: &UltrasoundConfig) -> bool {
        let mut core = self.select_core_frames(region, 0.0);
        // A bat's call is followed by reverberation that resembles insect noise, so only the top
        // frames are tested.
        let max_score = core
            .iter()
            .fold(f32::MIN, |max_score, frame| max_score.max(frame.score));
        core.retain(|frame| frame.score > max_score - self.config.constants.call_range_db / 3.0);
        let constants = &self.config.constants;
        is_broadband_transient(&core, constants)
            || (core.len() >= ultrasound.min_insect_frames && is_insect_noise(&core, constants))
    }

    /// Replaces the regions within each buzz by one region for each pulse.
    fn split_buzz_pulses(&self, regions: Vec<Region>, buzz: &BuzzDetector) -> Vec<Region> {
        // A train of weak pulses counts only if a call precedes it or is within it.
        let has_call = |train: &Vec<usize>| {
            let next =
                regions.partition_point(|region| region.span.end + buzz.intervals.end < train[0]);
            regions
                .get(next)
                .is_some_and(|region| region.span.start <= train[train.len() - 1])
        };
        let trains = buzz
            .find_pulse_trains(
                self.frames.len(),
                |i| self.frames[i].score,
                &self.config.constants,
            )
            .into_iter()
            .filter(has_call);
        let mut pulses = self.build_pulse_regions(&trains.flatten().collect::<Vec<_>>());
        let mut others = Vec::new();
        for region in regions {
            let first = pulses.partition_point(|pulse| pulse.span.end <= region.span.start);
            let end = pulses.partition_point(|pulse| pulse.span.start < region.span.end);
            if first < end {
                pulses[first].span.start = pulses[first].span.start.min(region.span.start);
                pulses[end - 1].span.end = pulses[end - 1].span.end.max(region.span.end);
            } else {
                others.push(region);
            }
        }
        pulses.extend(others);
        pulses.sort_by_key(|region| region.span.start);
        pulses
    }

    /// A region around each of `peaks`, bounded by the score minima between them.
    fn build_pulse_regions(&self, peaks: &[usize]) -> Vec<Region> {
        let score = |i: usize| self.frames[i].score;
        let find_saddle = |pair: &[usize]| {
            (pair[0] + 1..pair[1])
                .min_by(|&a, &b| score(a).total_cmp(&score(b)))
                .unwrap_or(pair[1])
        };
        let mut boundaries = vec![0];
        boundaries.extend(peaks.windows(2).map(find_saddle));
        boundaries.push(self.frames.len());
        let build_pulse = |(&peak, bounds): (&usize, &[usize])| {
            let is_loud = |i: &usize| {
                score(*i)
                    > self
                        .config
                        .low_threshold
                        .max(score(peak) - self.config.constants.min_prominence_db)
            };
            let start = (bounds[0]..peak)
                .rev()
                .take_while(is_loud)
                .last()
                .unwrap_or(peak);
            let last = (peak + 1..bounds[1])
                .take_while(is_loud)
                .last()
                .unwrap_or(peak);
            Region {
                span: start..last + 1,
                max_score: score(peak),
                is_pulse: true,
            }
        };
        peaks
            .iter()
            .zip(boundaries.windows(2))
            .map(build_pulse)
            .collect()
    }

    fn merge_regions(&self, regions: &[Region]) -> Vec<Region> {
        // Each region is compared with the previous region, not with the merged chain.
        let chains = regions.chunk_by(|first, second| self.are_one_call(first, second));
        let merge_chain = |chain: &[Region]| match chain {
            [first, .., last] => {
                let max_score = chain.iter().fold(f32::MIN, |max_score, region| {
                    max_score.max(region.max_score)
                });
                let is_loud = |i: usize| {
                    self.smoothed_scores[i] >= max_score - self.config.constants.call_range_db
                };
                Region {
                    span: trim_range(first.span.start..last.span.end, is_loud),
                    max_score,
                    is_pulse: false,
                }
            }
            _ => chain[0].clone(),
        };
        chains.map(merge_chain).collect()
    }

    fn are_one_call(&self, first: &Region, second: &Region) -> bool {
        if first.is_pulse || second.is_pulse {
            return false;
        }
        let config = self.config;
        let saddle_threshold =
            first.max_score.min(second.max_score) - config.constants.min_prominence_db;
        let longer_body_len = self
            .find_body(first)
            .len()
            .max(self.find_body(second).len()) as f32;
        let max_dropout_frames =
            config.dropout_frames + (config.dropout_fraction * longer_body_len) as usize;
        let is_dropout = second.span.start - first.span.end
            <= config.max_gap_frames.min(max_dropout_frames)
            && self.smoothed_scores[first.span.end - 1..=second.span.start]
                .iter()
                .all(|&score| score > saddle_threshold);
        let gap_frames = self.trim_to_score(second, saddle_threshold).start
            - self.trim_to_score(first, saddle_threshold).end;
        is_dropout
            || (gap_frames < config.max_gap_frames
                && (gap_frames as f32) < config.gap_fraction * longer_body_len)
    }

    fn remove_echoes(&self, calls: Vec<Region>, ultrasound: &UltrasoundConfig) -> Vec<Region> {
        let mut kept: Vec<Region> = Vec::new();
        for call in calls {
            let is_within_echo_delay =
                |end: usize| call.span.start < end + ultrasound.echo_delay_frames;
            let is_echo = (kept.iter().rev())
                .take_while(|source| is_within_echo_delay(source.span.end))
                .any(|source| {
                    source.max_score > call.max_score + self.config.constants.echo_drop_db
                        && is_within_echo_delay(self.find_body(source).end)
                });
            if call.is_pulse || !is_echo {
                kept.push(call);
            }
        }
        kept
    }

    fn measure_call(&self, call: &Region) -> Option<Detection> {
        let (constants, jump_ratio) = (
            &self.config.constants,
            self.config.constants.harmonic_jump_ratio,
        );
        let by_power = |a: &Frame, b: &Frame| a.power.total_cmp(&b.power);
        // A recorder may be far more sensitive to one harmonic, so frames are selected by score
        // before power.
        let top_frames = self.select_core_frames(call, 0.75);
        let peak = top_frames.iter().copied().max_by(by_power)?;
        let mut core = self.select_core_frames(call, 0.25);
        core.retain(|frame| frame.power >= constants.min_band_power_fraction * peak.power);
        let (before, after) = core.split_at(core.iter().position(|frame| *frame == peak)?);

        let (mut low_hz, mut high_hz) = (peak.low_hz, peak.high_hz);
        let mut extend_band = |frames: &mut dyn Iterator<Item = &Frame>| {
            let mut last = peak;
            for frame in frames {
                let has_jumped = frame.low_hz > jump_ratio * last.high_hz
                    || last.low_hz > jump_ratio * frame.high_hz;
                if self.config.ultrasound.is_none() || !has_jumped {
                    (low_hz, high_hz, last) =
                        (low_hz.min(frame.low_hz), high_hz.max(frame.high_hz), *frame);
                }
            }
        };
        extend_band(&mut before.iter().rev());
        extend_band(&mut after.iter());
        // An insect in another band may keep the score high before and after the call.
        let is_in_call = |i: usize| {
            let Frame {
                frequency_hz,
                score,
                ..
            } = self.frames[i];
            self.config.ultrasound.is_none()
                || score > call.max_score - self.config.constants.min_prominence_db
                    && score > self.config.threshold
                || (low_hz / jump_ratio..high_hz * jump_ratio).contains(&frequency_hz)
        };
        let span = trim_range(call.span.clone(), is_in_call);
        Some(Detection {
            frames: self.first_frame + span.start..self.first_frame + span.end,
            low_hz,
            high_hz,
            peak_hz: peak.frequency_hz,
            score: call.max_score,
            log_odds: top_frames.iter().map(|frame| frame.log_odds).sum::<f32>()
                / top_frames.len() as f32,
        })
    }
}
