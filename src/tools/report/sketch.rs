//! Estimates quantiles to within 1%, in memory that does not grow with the number of values.

use foldhash::HashMap;

/// The number of low mantissa bits that a bucket key omits. Values with the same sign, exponent and
/// seven leading mantissa bits share a bucket.
const DROPPED_BIT_COUNT: u32 = 45;

#[derive(Clone, Debug, Default)]
pub(super) struct QuantileSketch {
    /// Each bucket's count and maximum value.
    buckets: HashMap<u64, (u64, f64)>,
}

impl QuantileSketch {
    #[inline]
    pub(super) fn add_value(&mut self, value: f64, count: u64) {
        let bucket = self.buckets.entry(value.to_bits() >> DROPPED_BIT_COUNT).or_insert((0, value));
        *bucket = (bucket.0 + count, bucket.1.max(value));
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for &(count, value) in other.buckets.values() {
            self.add_value(value, count);
        }
    }

    /// Estimates the quantile `fraction` (0 to 1) as the maximum value of the bucket that contains
    /// it. Returns `None` if the sketch is empty.
    pub(super) fn estimate_quantile(&self, fraction: f64) -> Option<f64> {
        let mut buckets: Vec<_> = self.buckets.values().copied().collect();
        buckets.sort_by(|a, b| a.1.total_cmp(&b.1));
        let rank =
            (fraction * buckets.iter().map(|bucket| bucket.0).sum::<u64>() as f64).ceil() as u64;
        let mut cumulative_count = 0;
        for (count, value) in buckets {
            cumulative_count += count;
            if cumulative_count >= rank {
                return Some(value);
            }
        }
        None
    }
}
