//! Aggregates values over time in a bounded number of bins, which widen as the time span grows.

use foldhash::HashMap;

use super::occurrences::TimeSpan;
use crate::time::{Micros, SECOND};

const MAX_BIN_COUNT: usize = 2048;
const MIN_BIN_WIDTH: Micros = SECOND / 100;
/// Successive multipliers of the bin width, giving 50 ms, 200 ms, 1 s, 5 s and so on up to a day.
/// Each width divides the bar width of a plot at that scale, so no bin spans two bars.
const WIDTH_MULTIPLIERS: [Micros; 11] = [5, 4, 5, 5, 6, 2, 5, 6, 2, 6, 4];

#[derive(Clone, Copy, Debug)]
pub(super) struct Bin {
    /// The timestamp of the value `max`.
    pub(super) time: Micros,
    pub(super) sum: f64,
    pub(super) max: f64,
}

impl Bin {
    fn merge_bin(&mut self, other: Self) {
        self.sum += other.sum;
        if other.max > self.max {
            self.time = other.time;
            self.max = other.max;
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Timeline {
    width: Micros,
    resize_count: usize,
    bins: HashMap<Micros, Bin>,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { width: MIN_BIN_WIDTH, resize_count: 0, bins: HashMap::default() }
    }
}

impl Timeline {
    #[inline]
    pub(super) fn add_value(&mut self, time: Micros, value: f64) {
        self.add_bin(Bin { time, sum: value, max: value });
    }

    #[inline]
    fn add_bin(&mut self, bin: Bin) {
        self.bins
            .entry(bin.time / self.width)
            .and_modify(|existing| existing.merge_bin(bin))
            .or_insert(bin);
        if self.bins.len() > MAX_BIN_COUNT {
            self.width *= WIDTH_MULTIPLIERS.get(self.resize_count).unwrap_or(&2);
            self.resize_count += 1;
            self.shift_times(0);
        }
    }

    pub(super) fn shift_times(&mut self, offset: Micros) {
        for bin in std::mem::take(&mut self.bins).into_values() {
            self.add_bin(Bin { time: bin.time + offset, ..bin });
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for bin in other.bins.values() {
            self.add_bin(*bin);
        }
    }

    pub(super) fn sum(&self) -> f64 {
        self.bins.values().map(|bin| bin.sum).sum()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bins.is_empty()
    }

    /// Aggregates the bins into `column_count` equal columns from `start` to `end`.
    pub(super) fn aggregate_columns(
        &self,
        TimeSpan { start, end }: TimeSpan,
        column_count: usize,
    ) -> Vec<Option<Bin>> {
        let mut columns: Vec<Option<Bin>> = vec![None; column_count];
        for bin in self.bins.values() {
            let column = i128::from(bin.time - start) * column_count as i128
                / i128::from(end - start).max(1);
            match &mut columns[(column.max(0) as usize).min(column_count - 1)] {
                Some(column) => column.merge_bin(*bin),
                empty => *empty = Some(*bin),
            }
        }
        columns
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constant_rate_produces_equal_columns() {
        let mut timeline = Timeline::default();
        let end = 6000 * SECOND;
        for time in (0..end).step_by(100_000) {
            timeline.add_value(time, 1.0);
        }
        let sums: Vec<_> = timeline
            .aggregate_columns(TimeSpan { start: 0, end }, 100)
            .iter()
            .map(|bin| bin.unwrap().sum)
            .collect();
        assert_eq!(sums, [600.0; 100]);
    }
}
