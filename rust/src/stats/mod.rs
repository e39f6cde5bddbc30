//! Regression, t statistics, quantiles, clustering and matching.

pub mod linkage;
pub mod matching;

use std::ops::Range;

/// An incremental weighted least-squares fit of a line.
#[derive(Clone, Copy, Default)]
pub struct LinearRegression {
    weight_sum: f64,
    x_sum: f64,
    y_sum: f64,
    xx_sum: f64,
    xy_sum: f64,
}

impl LinearRegression {
    #[inline]
    pub fn add(&mut self, x: f64, y: f64, weight: f64) {
        self.weight_sum += weight;
        self.x_sum += weight * x;
        self.y_sum += weight * y;
        self.xx_sum += weight * x * x;
        self.xy_sum += weight * x * y;
    }

    /// Zero until two points differ in x.
    #[inline]
    pub fn slope(&self) -> f64 {
        let x_variation = self.weight_sum * self.xx_sum - self.x_sum * self.x_sum;
        match x_variation > 1e-12 {
            true => (self.weight_sum * self.xy_sum - self.x_sum * self.y_sum) / x_variation,
            false => 0.0,
        }
    }

    #[inline]
    pub fn mean(&self) -> f64 {
        self.y_sum / self.weight_sum
    }

    #[inline]
    pub fn predict(&self, x: f64) -> f64 {
        self.mean() + self.slope() * (x - self.x_sum / self.weight_sum)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct SampleStatistics {
    pub count: f64,
    pub mean: f64,
    pub variance: f64,
}

/// Welch's statistic (thesis Eq 3.11), without its sign.
pub fn compute_welch_statistic(a: SampleStatistics, b: SampleStatistics) -> f64 {
    let standard_error = (a.variance / a.count + b.variance / b.count).sqrt();
    // The floor stops rounding error from telling two constant samples apart.
    (a.mean - b.mean).abs() / standard_error.max(1e-12)
}

/// Cumulative sums, which give the mean and variance of any range in constant time.
pub struct PrefixSums {
    /// Subtracted from every value, so that the sums keep their precision.
    offset: f64,
    sums: Vec<[f64; 2]>,
}

impl PrefixSums {
    pub fn new(values: &[f64]) -> Self {
        let offset = values.iter().sum::<f64>() / values.len() as f64;
        let mut total = [0.0; 2];
        let mut sums = Vec::with_capacity(values.len() + 1);
        sums.push(total);
        sums.extend(values.iter().map(|value| {
            let value = value - offset;
            total = [total[0] + value, total[1] + value * value];
            total
        }));
        Self { offset, sums }
    }

    /// For each prefix, the sum and the sum of squares of `value - offset`.
    pub fn totals(&self) -> &[[f64; 2]] {
        &self.sums
    }

    #[inline]
    pub fn mean(&self, range: Range<usize>) -> f64 {
        self.offset + (self.sums[range.end][0] - self.sums[range.start][0]) / range.len() as f64
    }

    /// The sum of squared distances from the range's mean.
    #[inline]
    pub fn sum_squared_deviations(&self, range: Range<usize>) -> f64 {
        let (end, start) = (self.sums[range.end], self.sums[range.start]);
        let sum = end[0] - start[0];
        (end[1] - start[1] - sum * sum / range.len() as f64).max(0.0)
    }

    pub fn compute_statistics(&self, range: Range<usize>) -> SampleStatistics {
        let count = range.len() as f64;
        SampleStatistics {
            count,
            mean: self.mean(range.clone()),
            variance: self.sum_squared_deviations(range) / (count - 1.0).max(1.0),
        }
    }
}

/// The median, or the upper middle value for an even count. Reorders `values`, which must not be
/// empty.
pub fn select_median(values: &mut [f64]) -> f64 {
    *values
        .select_nth_unstable_by(values.len() / 2, f64::total_cmp)
        .1
}

/// The `quantile` of `powers`, accurate to 0.3 dB.
pub fn estimate_power_quantile(powers: &[f32], quantile: f32) -> f32 {
    const LAST_BIT: u32 = 20;
    f32::from_bits(compute_quantile_bits(powers, quantile, LAST_BIT) | 1 << (LAST_BIT - 1))
}

/// The median of non-negative `values`, or the upper middle value for an even count.
pub fn compute_nonnegative_median(values: &[f32]) -> f32 {
    f32::from_bits(compute_quantile_bits(values, 0.5, 0))
}

/// Non-negative floats have the same order as their bit patterns, so the quantile is found one bit
/// at a time by counting. Unlike selection, counting vectorises.
fn compute_quantile_bits(powers: &[f32], quantile: f32, last_bit: u32) -> u32 {
    let rank = (quantile * powers.len() as f32) as u32;
    let mut bits = 0;
    vectorized!(_simd => for bit in (last_bit..31).rev() {
        let candidate_bits = bits | 1 << bit;
        let count_below: u32 = powers.iter().map(|power| u32::from(power.to_bits() < candidate_bits)).sum();
        if count_below <= rank {
            bits = candidate_bits;
        }
    });
    bits
}

/// The fractional index at which the cumulative sum of `weights` reaches `quantile` of their total.
/// Weight `i` is distributed uniformly from `i` to `i + 1`.
pub fn find_quantile_position(weights: &[f64], quantile: f64) -> f64 {
    let mut remaining_weight = quantile * weights.iter().sum::<f64>();
    for (i, &weight) in weights.iter().enumerate() {
        if weight > remaining_weight {
            return i as f64 + remaining_weight / weight;
        }
        remaining_weight -= weight;
    }
    weights.len() as f64
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::runtime::testing::seeded_config;

    proptest! {
        #![proptest_config(seeded_config())]

        #[test]
        fn regression_recovers_a_line(slope in -9f64..9.0, weights in vec(0.1f64..2.0, 2..50)) {
            let mut line = LinearRegression::default();
            for (x, &weight) in weights.iter().enumerate() {
                line.add(x as f64, 40.0 + slope * x as f64, weight);
            }
            prop_assert!((line.slope() - slope).abs() < 1e-9);
        }

        #[test]
        fn power_quantile_is_near_the_sorted_value(
            mut powers in vec(1e-12f32..1e3, 1..300),
            quantile in 0f32..0.99,
        ) {
            let actual = estimate_power_quantile(&powers, quantile);
            powers.sort_by(f32::total_cmp);
            let expected = powers[(quantile * powers.len() as f32) as usize];
            prop_assert!((actual / expected - 1.0).abs() < 0.07);
        }
    }

    #[test]
    fn welch_matches_scipy() {
        // scipy.stats.ttest_ind([1, 2, 4, 7], [5, 9, 10], equal_var=False)
        let sums = PrefixSums::new(&[1.0, 2.0, 4.0, 7.0, 5.0, 9.0, 10.0]);
        assert!(
            (compute_welch_statistic(sums.compute_statistics(0..4), sums.compute_statistics(4..7))
                - 2.226_922_466_9)
                .abs()
                < 1e-9
        );
    }
}
