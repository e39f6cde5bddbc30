//! Gaussian mixtures and hidden Markov models. A single mixture is an HMM with one state.

pub mod decoder;
mod forward_backward;
mod network;
pub mod scorer;
mod statistics;
#[cfg(test)]
mod tests;
mod tokens;
pub mod training;
pub mod viterbi;
mod whitening;

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CovarianceType {
    /// A row of variances for each Gaussian.
    Diagonal,
    /// A matrix for each Gaussian.
    Full,
    /// One matrix for all.
    Shared,
}

/// HMMs over the same feature vector. States are stored model by model, and Gaussians state by
/// state.
#[derive(Clone, Debug, PartialEq)]
pub struct HmmSet {
    pub dimension_count: usize,
    /// For each model, HTK's square matrix: the entry first, then the states, then the exit.
    pub transitions: Vec<Vec<f64>>,
    /// Each state's number of Gaussians.
    pub mixture_sizes: Vec<usize>,
    pub weights: Vec<f64>,
    pub means: Vec<f64>,
    pub covariance_type: CovarianceType,
    pub covariances: Vec<f64>,
}

impl HmmSet {
    /// Each model's range of state indices.
    pub fn state_ranges(&self) -> Vec<Range<usize>> {
        build_consecutive_ranges(self.transitions.iter().map(|t| t.len().isqrt() - 2))
    }

    /// Each state's range of Gaussian indices.
    pub fn gaussian_ranges(&self) -> Vec<Range<usize>> {
        build_consecutive_ranges(self.mixture_sizes.iter().copied())
    }

    pub fn mean(&self, gaussian: usize) -> &[f64] {
        &self.means[gaussian * self.dimension_count..][..self.dimension_count]
    }

    /// The range of a Gaussian's values in `covariances`.
    fn covariance_range(&self, gaussian: usize) -> Range<usize> {
        let (index, len) = match self.covariance_type {
            CovarianceType::Diagonal => (gaussian, self.dimension_count),
            CovarianceType::Full => (gaussian, self.dimension_count * self.dimension_count),
            CovarianceType::Shared => (0, self.dimension_count * self.dimension_count),
        };
        index * len..(index + 1) * len
    }
}

/// Adjacent ranges with these lengths, starting at zero.
pub fn build_consecutive_ranges(lengths: impl IntoIterator<Item = usize>) -> Vec<Range<usize>> {
    let mut end = 0;
    let next_range = |len| {
        end += len;
        end - len..end
    };
    lengths.into_iter().map(next_range).collect()
}
