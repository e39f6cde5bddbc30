//! The stages of a streaming signal chain.

use std::borrow::Cow;

use crate::dsp::pyramid::Decimator;

pub trait Stage: Send {
    /// Appends to `output` the samples that are now computable. `is_last` flushes the rest.
    fn push(&mut self, samples: &[f32], is_last: bool, output: &mut Vec<f32>);
}

impl Stage for Decimator {
    fn push(&mut self, samples: &[f32], is_last: bool, output: &mut Vec<f32>) {
        Decimator::push(self, samples, is_last, output);
    }
}

pub fn run_stages(stages: &mut [Box<dyn Stage>], samples: &[f32], is_last: bool) -> Vec<f32> {
    let mut signal = Cow::from(samples);
    for stage in stages {
        let mut output = Vec::new();
        stage.push(&signal, is_last, &mut output);
        signal = output.into();
    }
    signal.into_owned()
}
