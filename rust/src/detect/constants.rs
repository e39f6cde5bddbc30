//! The detector's tuned parameters. Ratios are of powers, unless they are of frequencies or counts.

constants! {
    /// Power 90 dB below the strongest bin may be leakage or rounding error.
    min_floor_to_peak as "least_share": f32 = 1e-9 in 0.0..1.0;
    /// Between runs of digital silence, a spectral line this far (30 dB) above the median is a
    /// call.
    max_gated_floor_to_median as "gated_line": f32 = 1000.0 in 1.0..1e9;
    /// A rat's bout stays at one pitch nearly all the time, so the floor is capped at this ratio
    /// (25 dB) to the bin's minimum mean power.
    max_floor_to_min_power as "over_lull": f32 = 316.0 in 1.0..1e9;
    /// Noise exceeds the threshold with probability `exp(-false_alarm_exponent)`. To keep that
    /// rate, a floor from few frames is raised, by a factor of at most `max_cfar_factor`.
    false_alarm_exponent as "surprise": f32 = 10.0 in 0.1..100.0;
    max_cfar_factor as "most_caution": f32 = 10.0 in 1.0..1e3;
    /// Clutter is the mean level within this time of a frame, over a subband and its neighbours.
    clutter_radius_s as "clutter_time": f64 = 0.0015 in 0.0..1.0;
    /// Among the subbands that score within this of the best, the one with most power gives the
    /// frequency.
    subband_range_db as "rival_range": f32 = 6.0 in 0.0..100.0;
    /// A component extends over the bins with this ratio to its peak, and `min_edge_snr` to the
    /// floor.
    min_edge_to_peak as "skirt_share": f32 = 0.03125 in 0.0..1.0;
    min_edge_snr as "skirt_ratio": f32 = 4.0 in 1.0..1e3;
    /// Noise alone seldom scores above this.
    noise_score_db as "noise_score": f32 = 9.0 in 0.0..100.0;
    /// The body of a call is within this of its peak, and only a deeper minimum separates two
    /// calls.
    min_prominence_db as "dip": f32 = 15.0 in 1.0..100.0;
    /// A call ends this far below its peak, however quiet the background.
    call_range_db as "range": f32 = 30.0 in 1.0..200.0;
    /// The values of `SegmenterConfig`'s fields of these names. A song's syllables nearly touch;
    /// ultrasonic calls are far apart, but fragment more.
    gap_fraction as "dip_share": f32 = 0.12 in 0.0..10.0;
    dropout_fraction as "flicker_share": f32 = 0.25 in 0.0..10.0;
    ultrasonic_gap_fraction as "ultrasonic_dip_share": f32 = 0.5 in 0.0..10.0;
    ultrasonic_dropout_fraction as "ultrasonic_flicker_share": f32 = 1.0 in 0.0..10.0;
    smoothing_frames as "smoothing_frames": f64 = 0.5 in 0.0..100.0;
    dropout_frames as "flicker_frames": f64 = 2.0 in 0.0..100.0;
    max_gap_frames as "longest_gap_frames": f64 = 20.0 in 0.0..1e3;
    /// A call's band is that of its frames with this fraction of the peak frame's power.
    min_band_power_fraction as "limits_share": f32 = 0.01 in 0.0..1.0;
    /// A peak whose frequency changes by more than this ratio has jumped to another harmonic.
    harmonic_jump_ratio as "harmonic_jump": f32 = 1.4 in 1.0..100.0;
    /// A sound this much weaker than a call, and within `echo_delay_s` of its body, is an echo.
    echo_drop_db as "echo_drop": f32 = 10.0 in 0.0..200.0;
    echo_delay_s as "echo_delay": f64 = 0.025 in 0.0..1.0;
    /// A broadband transient is this far above the floor in the audible range, and scores less than
    /// `max_transient_excess_db` above that level.
    min_transient_snr_db as "knock_level": f32 = 3.0 in 0.0..200.0;
    max_transient_excess_db as "knock_lead": f32 = 8.0 in 0.0..200.0;
    /// Only a sound whose core lasts this long is tested for insect noise.
    min_insect_duration_s as "least_rasp": f64 = 0.004 in 0.0..1.0;
    /// Most bush-crickets are below this frequency, and their peak moves by more than
    /// `min_insect_step_hz` per frame.
    max_insect_hz as "highest_rasp": f32 = 45_000.0 in 0.0..1e6;
    min_insect_step_hz as "rasp_step": f32 = 2000.0 in 0.0..1e6;
    /// A sweep's peak moves as fast, but at least this fraction of its steps are downward.
    min_sweep_down_fraction as "sweep_share": f32 = 0.7 in 0.0..1.0;
    /// Fewer peaks than this may be periodic by chance, in reverberation or within a long call.
    min_buzz_pulses as "least_pulses": usize = 5 in 2..1000;
    min_buzz_interval_s as "shortest_interval": f64 = 0.004 in 0.0..1.0;
    max_buzz_interval_s as "longest_interval": f64 = 0.02 in 0.0..1.0;
    /// Consecutive intervals of a buzz differ by at most one frame plus this fraction.
    buzz_interval_tolerance as "drift": f32 = 0.2 in 0.0..0.5;
    /// The middle half of each interval is this far below both its pulses, on average.
    min_pulse_prominence_db as "pulse_dip": f32 = 6.0 in 0.0..100.0;
    /// The context of a trained detector's features: 20 ms, for ultrasound.
    recent_frames as "recent_frames": usize = 40 in 1..1000;
    /// A faster change per frame is a jump to another sound.
    max_slope_semitones as "steepest": f32 = 3.0 in 0.0..100.0;
    /// Levels saturate here, since louder sounds are no more likely to be calls and would need more
    /// Gaussians.
    saturation_db as "loud": f32 = 30.0 in 1.0..200.0;
}
