//! The linear map that gives a Gaussian the identity covariance.

use crate::error::{Error, Result};

/// The inverse of the covariance's lower Cholesky factor, by rows.
pub fn compute_whitening_matrix(covariance: &[f64], dimension_count: usize) -> Result<Vec<f64>> {
    let mut lower = vec![0.0; dimension_count * dimension_count];
    for i in 0..dimension_count {
        for j in 0..=i {
            let partial_sum: f64 = (0..j)
                .map(|k| lower[i * dimension_count + k] * lower[j * dimension_count + k])
                .sum();
            let residual = covariance[i * dimension_count + j] - partial_sum;
            if i == j && (residual.is_nan() || residual <= 0.0) {
                return Err(Error::SingularCovariance);
            }
            lower[i * dimension_count + j] = if i == j {
                residual.sqrt()
            } else {
                residual / lower[j * dimension_count + j]
            };
        }
    }
    let mut inverse = vec![0.0; dimension_count * dimension_count];
    for i in 0..dimension_count {
        for j in 0..=i {
            let partial_sum: f64 = (j..i)
                .map(|k| lower[i * dimension_count + k] * inverse[k * dimension_count + j])
                .sum();
            inverse[i * dimension_count + j] =
                (f64::from(i == j) - partial_sum) / lower[i * dimension_count + i];
        }
    }
    Ok(inverse)
}
