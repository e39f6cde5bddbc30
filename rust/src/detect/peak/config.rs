//! The thresholds and durations by which a track is segmented into calls.

use crate::detect::buzz::BuzzDetector;
use crate::detect::constants::Constants;
use crate::detect::stft_plan::StftPlan;

const DEFAULT_THRESHOLD_DB: f32 = 17.0;
/// Clutter is already subtracted from an ultrasonic score, so it needs less margin.
const ULTRASONIC_THRESHOLD_DB: f32 = 14.0;

/// Thresholds are in the unit of the frames' scores.
#[derive(Clone, Debug)]
pub struct SegmenterConfig {
    pub constants: Constants,
    /// A call must reach this score, and lasts while its score exceeds `low_threshold`.
    pub threshold: f32,
    pub low_threshold: f32,
    /// Scores are averaged over this many frames to each side.
    pub smoothing_radius_frames: usize,
    /// A deep minimum is bridged if it is shorter than this fraction of the longer adjacent body.
    pub gap_fraction: f32,
    /// A weak call may drop below the noise for `dropout_frames` plus this fraction of its body.
    pub dropout_fraction: f32,
    pub dropout_frames: usize,
    pub max_gap_frames: usize,
    pub ultrasound: Option<UltrasoundConfig>,
}

/// The settings that apply only to bats and rodents.
#[derive(Clone, Debug)]
pub struct UltrasoundConfig {
    pub echo_delay_frames: usize,
    /// Whether broadband transients and insect noise are discarded.
    pub drops_clutter: bool,
    pub min_insect_frames: usize,
    pub buzz: BuzzDetector,
}

impl SegmenterConfig {
    /// For scores in dB.
    pub fn new(plan: &StftPlan, threshold: Option<f32>, drops_clutter: bool) -> Self {
        let (default_threshold, frame_length_s) = match plan.is_ultrasonic {
            true => (ULTRASONIC_THRESHOLD_DB, 0.001),
            false => (
                DEFAULT_THRESHOLD_DB,
                plan.window.len() as f64 / plan.sample_rate,
            ),
        };
        let threshold = threshold.unwrap_or(default_threshold);
        let constants = plan.constants;
        let (gap_fraction, dropout_fraction) = match plan.is_ultrasonic {
            true => (
                constants.ultrasonic_gap_fraction,
                constants.ultrasonic_dropout_fraction,
            ),
            false => (constants.gap_fraction, constants.dropout_fraction),
        };
        Self {
            constants,
            threshold,
            low_threshold: constants.noise_score_db.min(threshold - 1.0),
            smoothing_radius_frames: plan
                .seconds_to_hops(constants.smoothing_frames * frame_length_s),
            gap_fraction,
            dropout_fraction,
            dropout_frames: plan.seconds_to_hops(constants.dropout_frames * frame_length_s),
            max_gap_frames: plan.seconds_to_hops(constants.max_gap_frames * frame_length_s),
            ultrasound: plan.is_ultrasonic.then(|| UltrasoundConfig {
                echo_delay_frames: plan.seconds_to_hops(constants.echo_delay_s),
                drops_clutter,
                min_insect_frames: plan.seconds_to_hops(constants.min_insect_duration_s).max(4),
                buzz: BuzzDetector::new(
                    plan,
                    (threshold - 3.0).max(constants.noise_score_db + 2.0),
                ),
            }),
        }
    }

    /// No rule depends on frames beyond a silence of this length.
    pub fn max_context_frames(&self) -> usize {
        let ultrasound_context = |ultrasound: &UltrasoundConfig| {
            ultrasound
                .echo_delay_frames
                .max(ultrasound.buzz.intervals.end)
        };
        self.max_gap_frames
            .max(self.ultrasound.as_ref().map_or(0, ultrasound_context))
    }
}
