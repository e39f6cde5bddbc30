//! A complex signal with separate real and imaginary arrays, for vector loads.

use pulp::Simd;

use super::series;
use crate::runtime::simd::{ComplexLanes, Lanes};

#[derive(Clone, Default)]
pub struct ComplexSignal {
    pub re: Vec<f32>,
    pub im: Vec<f32>,
}

impl ComplexSignal {
    pub fn len(&self) -> usize {
        self.re.len()
    }

    /// `len` samples from `start`, with zeros beyond either end.
    pub fn extract_padded(&self, start: isize, len: usize) -> Self {
        Self {
            re: series::extract_padded(&self.re, start, len),
            im: series::extract_padded(&self.im, start, len),
        }
    }

    #[inline(always)]
    pub fn power(&self, index: usize) -> f32 {
        self.re[index] * self.re[index] + self.im[index] * self.im[index]
    }

    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S, start: usize) -> ComplexLanes<S> {
        ComplexLanes::new(
            Lanes::load(simd, &self.re[start..]),
            Lanes::load(simd, &self.im[start..]),
        )
    }

    #[inline(always)]
    pub fn store<S: Simd>(&mut self, start: usize, value: ComplexLanes<S>) {
        value.re.store(&mut self.re[start..]);
        value.im.store(&mut self.im[start..]);
    }
}
