//! Enforces the series limits.
//!
//! An *overflow series* accumulates the counter and histogram samples whose series cannot be
//! inserted because of a limit, so that totals remain correct.

use super::{LABEL_END, SeriesStore, SeriesTable, split_label_values};
use crate::limits::{Limit, LimitHits, Limits};
use crate::rules::{Metric, MetricId, MetricKind};

/// The value of each label of an overflow series, except those in `keep_on_overflow`.
pub const OVERFLOW_LABEL_VALUE: &str = "__overflow__";
/// Once a table has this many overflow series, `keep_on_overflow` is ignored for new overflow keys.
const MAX_OVERFLOW_SERIES_COUNT: usize = 64;

pub(super) fn is_overflow_key(key: &[u8]) -> bool {
    split_label_values(key).any(|value| value == OVERFLOW_LABEL_VALUE)
}

fn build_overflow_key(key: &[u8], kept_labels: &[usize]) -> Vec<u8> {
    let mut overflow_key = Vec::new();
    for (index, value) in split_label_values(key).enumerate() {
        let value = if kept_labels.contains(&index) { value } else { OVERFLOW_LABEL_VALUE };
        overflow_key.extend_from_slice(value.as_bytes());
        overflow_key.push(LABEL_END);
    }
    overflow_key
}

impl SeriesStore {
    #[cold]
    pub(super) fn insert_row_within_limits(
        &mut self,
        metric_id: MetricId,
        metric: &Metric,
        key: &[u8],
        limits: &Limits,
        limit_hits: &mut LimitHits,
    ) -> Option<usize> {
        if let Some(limit) = self.find_reached_limit(metric_id, metric, limits) {
            self.merge_idle_series(metric_id, metric, limit, limit_hits);
        }
        let Some(limit) = self.find_reached_limit(metric_id, metric, limits) else {
            // The merge may have inserted `key`, if it is itself an overflow key.
            return Some(
                self.find_row(metric_id, key)
                    .unwrap_or_else(|| self.insert_row(metric_id, metric, key)),
            );
        };
        limit_hits.add_hits(limit, 1);
        (metric.kind != MetricKind::Gauge)
            .then(|| self.get_or_insert_overflow_row(metric_id, metric, key))
    }

    pub(super) fn get_or_insert_overflow_row(
        &mut self,
        metric_id: MetricId,
        metric: &Metric,
        key: &[u8],
    ) -> usize {
        let mut overflow_key = build_overflow_key(key, &metric.keep_on_overflow);
        if let Some(row) = self.find_row(metric_id, &overflow_key) {
            return row;
        }
        if self.tables[metric_id].as_deref().map_or(0, SeriesTable::overflow_count)
            >= MAX_OVERFLOW_SERIES_COUNT
        {
            overflow_key = build_overflow_key(key, &[]);
        }
        self.find_row(metric_id, &overflow_key)
            .unwrap_or_else(|| self.insert_row(metric_id, metric, &overflow_key))
    }

    /// Returns the limit that prevents the insertion of a new series of `metric`, if any.
    fn find_reached_limit(
        &self,
        metric_id: MetricId,
        metric: &Metric,
        limits: &Limits,
    ) -> Option<Limit> {
        let row_count = self.tables[metric_id].as_deref().map_or(0, SeriesTable::len);
        let remaining_count = limits.series.saturating_sub(self.share.get_total_usage());
        // The last 20% of `limits.series` is reserved for metrics with few series, so that
        // high-cardinality metrics overflow first.
        let has_capacity = remaining_count > limits.series / 5 || remaining_count > row_count * 16;
        if row_count >= limits.series_per_metric {
            Some(Limit::SeriesPerMetric)
        } else if has_capacity || row_count == 0 && metric.kind == MetricKind::Gauge {
            None
        } else {
            Some(Limit::Series)
        }
    }
}
