//! Shifts calls into the audible range, a block at a time. The output is independent of the block
//! sizes.

use super::bandpass::Bandpass;
use super::division::FrequencyDivider;
use super::heterodyne::Heterodyne;
use super::resample::add_resampling_stages;
use super::stage::{Stage, run_stages};
use super::synthesis::SineSynthesiser;
use crate::detect::stft_plan::StftPlan;
use crate::dsp::band::Band;
use crate::dsp::pyramid::Decimator;

/// Frequencies are divided by `factor`.
#[derive(Clone, Copy, Debug)]
pub enum ShiftMethod {
    Synthesis {
        factor: f64,
    },
    Division {
        factor: f64,
    },
    /// Without `carrier_hz`, the carrier tracks the calls.
    Heterodyne {
        carrier_hz: Option<f64>,
    },
    /// Keeps all frequencies unless `is_filtered`.
    Expansion {
        factor: f64,
        is_filtered: bool,
    },
}

pub struct FrequencyShifter {
    stages: Vec<Box<dyn Stage>>,
    /// Output samples per input sample.
    resampling_ratio: f64,
    input_count: usize,
    output_count: usize,
    /// Output beyond the length that the input so far allows.
    buffered_output: Vec<f32>,
}

impl FrequencyShifter {
    pub fn new(
        method: ShiftMethod,
        sample_rate: f64,
        band_hz: Band,
        plan: StftPlan,
        output_sample_rate: f64,
    ) -> Self {
        let mut stages: Vec<Box<dyn Stage>> = Vec::new();
        let mut resampling_ratio = output_sample_rate / sample_rate;
        // Infrasound is shifted up at the output sample rate, since the result may exceed its own
        // Nyquist frequency.
        let internal_sample_rate = plan.sample_rate.max(output_sample_rate);
        let add_bandpass_stages = |stages: &mut Vec<Box<dyn Stage>>| {
            stages.push(Box::new(Decimator::new(plan.level)));
            stages.push(Box::new(Bandpass::new(
                band_hz.scaled(1.0 / plan.sample_rate),
            )));
        };
        match method {
            ShiftMethod::Synthesis { factor } => {
                stages.push(Box::new(Decimator::new(plan.level)));
                stages.push(Box::new(SineSynthesiser::new(
                    plan,
                    factor,
                    output_sample_rate,
                )));
            }
            ShiftMethod::Division { factor } => {
                add_bandpass_stages(&mut stages);
                let frame_samples =
                    plan.window.len() as f64 * internal_sample_rate / plan.sample_rate;
                add_resampling_stages(&mut stages, internal_sample_rate / plan.sample_rate);
                stages.push(Box::new(FrequencyDivider::new(factor, frame_samples)));
                add_resampling_stages(&mut stages, output_sample_rate / internal_sample_rate);
            }
            ShiftMethod::Heterodyne { carrier_hz } => {
                add_bandpass_stages(&mut stages);
                let heterodyne = Heterodyne::new(plan.clone(), carrier_hz, internal_sample_rate);
                stages.push(Box::new(heterodyne));
                add_resampling_stages(&mut stages, output_sample_rate / internal_sample_rate);
            }
            ShiftMethod::Expansion {
                factor,
                is_filtered,
            } => {
                resampling_ratio *= factor;
                if is_filtered {
                    add_bandpass_stages(&mut stages);
                }
                add_resampling_stages(
                    &mut stages,
                    resampling_ratio
                        * if is_filtered {
                            sample_rate / plan.sample_rate
                        } else {
                            1.0
                        },
                );
            }
        }
        Self {
            stages,
            resampling_ratio,
            input_count: 0,
            output_count: 0,
            buffered_output: Vec::new(),
        }
    }

    pub fn output_len(&self, input_len: usize) -> usize {
        (input_len as f64 * self.resampling_ratio).round() as usize
    }

    /// Returns the output that is now computable. The total length is exactly [`Self::output_len`]
    /// of the total input.
    pub fn push(&mut self, samples: &[f32], is_last: bool) -> Vec<f32> {
        self.input_count += samples.len();
        // `buffered_output` is short, so it is spliced in to avoid copying the new output.
        let mut output = run_stages(&mut self.stages, samples, is_last);
        output.splice(..0, self.buffered_output.drain(..));
        let expected_count = self.output_len(self.input_count) - self.output_count;
        if is_last {
            output.resize(expected_count, 0.0);
        }
        let ready_count = expected_count.min(output.len());
        self.output_count += ready_count;
        self.buffered_output = output.split_off(ready_count);
        output
    }
}
