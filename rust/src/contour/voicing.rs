//! Decides where a call is voiced, by correlating each cycle with the next at the estimated period.

use super::fundamental::{Fundamental, PitchSearch};
use super::path_search::find_min_cost_path;
use crate::dsp::decibels::power_to_db;
use crate::dsp::periodicity::PeriodEstimate;

const WINDOW_PERIODS: f64 = 1.5;
const MIN_PERIOD_SAMPLES: f64 = 8.0;

/// `log_odds = BASE_LOG_ODDS + FIT_WEIGHT * comb fit + CORRELATION_WEIGHT * correlation - penalty`.
const FIT_WEIGHT: f32 = 7.4;
const CORRELATION_WEIGHT: f32 = 2.8;
const BASE_LOG_ODDS: f32 = -2.75;
/// Cycles further than this below the loudest call are mostly echo, and lose [`PENALTY_PER_DB`].
const UNPENALISED_RANGE_DB: f32 = 12.0;
const PENALTY_PER_DB: f32 = 0.15;
/// A pitch more than this many octaves above that of the calls may be narrowband noise, and is
/// penalised.
const UNPENALISED_OCTAVES: f32 = 2.0;
/// The cap on each of the two penalties, which is too small to unvoice a clear tone.
const MAX_PENALTY: f32 = 4.5;
const SWITCH_COST: f32 = 1.5;
/// The ridge is a harmonic if its relative error is below this. The limit is lower for high
/// harmonics and high correlations.
const MAX_HARMONIC_TOLERANCE: f64 = 0.08;

struct Cycle {
    /// The centre of the cycle, in input samples.
    position: f64,
    frequency: f64,
    /// The relative uncertainty of `frequency`.
    tolerance: f64,
    log_odds: f32,
    probability: f32,
    is_voiced: bool,
}

pub struct Voicing {
    cycles: Vec<Cycle>,
}

impl Voicing {
    pub fn estimate(search: &PitchSearch) -> Self {
        let PitchSearch { pyramid, calls, .. } = search;
        let fundamental = Fundamental::estimate(search);
        let max_level = pyramid.select_level(1.2 * search.sound.pitch);
        let (mut cycles, mut position) = (Vec::new(), search.span.start as f64);
        while position < search.span.end as f64 || cycles.len() < 2 {
            let (period, fit) = fundamental.get_period_and_fit(position);
            let level = ((period / MIN_PERIOD_SAMPLES).log2() as usize).min(max_level);
            let decimation = (1 << level) as f64;
            // Narrowband noise correlates over a few of its own periods, but not over one period of
            // the calls.
            let periods_per_lag = (period * calls.pitch).recip().floor().max(1.0);
            let lag = periods_per_lag * period;
            let estimate = PeriodEstimate::measure(
                &pyramid.levels[level],
                position / decimation,
                lag / decimation,
                WINDOW_PERIODS,
            );
            let db_below_peak =
                -power_to_db((2.0 * estimate.power / calls.peak_power).into()) as f32;
            let octaves_above_pitch = -(period * calls.pitch).log2() as f32;
            let penalty = (PENALTY_PER_DB * (db_below_peak - UNPENALISED_RANGE_DB))
                .clamp(0.0, MAX_PENALTY)
                + MAX_PENALTY * (2.0 * (octaves_above_pitch - UNPENALISED_OCTAVES)).clamp(0.0, 1.0);
            cycles.push(Cycle {
                position,
                frequency: periods_per_lag / (estimate.period * decimation),
                log_odds: BASE_LOG_ODDS
                    + FIT_WEIGHT * fit
                    + CORRELATION_WEIGHT * estimate.correlation
                    - penalty,
                probability: 0.0,
                tolerance: (0.3 * f64::from(1.0 - estimate.correlation).sqrt())
                    .clamp(0.015, MAX_HARMONIC_TOLERANCE),
                is_voiced: false,
            });
            position += lag.max(MIN_PERIOD_SAMPLES);
        }
        let path = find_min_cost_path::<2>(
            cycles.len(),
            |i, voiced| -cycles[i].log_odds * voiced as f32,
            |_, from, to| SWITCH_COST * f32::from(from != to),
        );
        for (cycle, voiced) in cycles.iter_mut().zip(path) {
            cycle.is_voiced = voiced == 1;
            cycle.probability = 1.0 / (1.0 + (-cycle.log_odds).exp());
        }
        Self { cycles }
    }

    /// The fundamental frequency at an input sample, or NaN; and the probability that the sample is
    /// voiced.
    ///
    /// `ridge_frequency` divided by its harmonic number is more precise than the cycle length, so
    /// it is used if it is a harmonic.
    pub fn get_fundamental(&self, ridge_frequency: f64, sample: f64) -> (f64, f64) {
        let next = self.cycles.partition_point(|cycle| cycle.position < sample);
        let next = next.clamp(1, self.cycles.len() - 1);
        let (before, after) = (&self.cycles[next - 1], &self.cycles[next]);
        let fraction =
            ((sample - before.position) / (after.position - before.position)).clamp(0.0, 1.0);
        let nearest = if fraction < 0.5 { before } else { after };
        let confidence = f64::from(nearest.probability);
        if !nearest.is_voiced {
            return (f64::NAN, confidence);
        }
        let change = after.frequency - before.frequency;
        let cycle_frequency = match change.abs() < 0.2 * nearest.frequency {
            true => before.frequency + fraction * change,
            false => nearest.frequency,
        };
        let harmonic = f64::from((ridge_frequency / cycle_frequency + 0.5) as u32).max(1.0);
        let is_harmonic = (ridge_frequency / (harmonic * cycle_frequency) - 1.0).abs()
            < nearest
                .tolerance
                .min(MAX_HARMONIC_TOLERANCE / harmonic.powi(2).min(8.0));
        let frequency = if is_harmonic {
            ridge_frequency / harmonic
        } else {
            cycle_frequency
        };
        (frequency, confidence)
    }
}
