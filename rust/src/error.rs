//! The errors of the core. Each message states the cause, then the fix.

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the audio is empty; pass a recording that contains a call")]
    EmptyAudio,
    #[error(
        "no call found: the audio is too short, {actual} samples where at least {required} are \
         required; pass a longer segment"
    )]
    AudioTooShort { actual: usize, required: usize },
    #[error(
        "the audio has a NaN or infinite sample at {time_s:.6} s; cut it out, or replace it \
         with numpy.nan_to_num"
    )]
    NonFiniteSample { time_s: f64 },
    #[error(
        "the audio has {actual} samples, but one frame takes {required}; reduce frame_length, or \
         pass longer audio"
    )]
    ShorterThanFrame { actual: usize, required: usize },
    #[error("no call found: the audio is silent; check the channel and the selection")]
    SilentAudio,
    #[error(
        "no call found: nothing stands out from the background noise; select a segment that \
         contains a call, and check the band if one is set"
    )]
    OnlyNoise,
    #[error(
        "the contour is too short: its longest call has {actual} points where at least \
         {required} are required; use a smaller step or a longer call"
    )]
    TooFewPoints { actual: usize, required: usize },
    #[error(
        "{option} is {value_s:.6} s, but the call lasts only {call_duration_s:.6} s; give a \
         smaller value, in seconds"
    )]
    LongerThanCall {
        option: &'static str,
        value_s: f64,
        call_duration_s: f64,
    },
    #[error(
        "frame_overlap is {overlap_s:.6} s, but the frame is only {frame_length_s:.6} s; give a \
         smaller overlap, in seconds, or use overlap_fraction"
    )]
    OverlapExceedsFrame { overlap_s: f64, frame_length_s: f64 },
    #[error(
        "a covariance is not positive definite; the model is damaged, or needs a variance floor"
    )]
    SingularCovariance,
    #[error("a sequence has fewer frames than its model has states; lower n_states or the hop")]
    NoPath,
    #[error("the model's {0} is missing or out of range; copy the model again, or retrain it")]
    InvalidConstant(&'static str),
    #[error("interrupted")]
    Interrupted,
}
