//! Expiry of the idle series of metrics that have `expire`.
//!
//! A series is *idle* if its last sample is more than `expire` before the current log time.

use super::{SeriesStore, SeriesTable};
use crate::limits::{Limit, LimitHits};
use crate::rules::{Metric, MetricId, MetricKind};
use crate::time::Micros;

/// The idle cutoff advances in this many steps per `expire` period, which bounds how often a row is
/// scanned after its last sample.
const CUTOFF_STEP_COUNT: Micros = 64;

/// What `expire` does to an idle counter or histogram. An idle gauge is always removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdleCounterPolicy {
    /// Removes idle series. Used by the exporter, whose scrapers have already stored the counts.
    Remove,
    /// Keeps idle series. Used for time series output, in which moving a count to another series
    /// would appear as a false increase.
    Keep,
    /// At a series limit, adds idle series to the overflow series. Used for output of totals.
    MergeAtLimit,
}

impl IdleCounterPolicy {
    fn is_removable(self, kind: MetricKind) -> bool {
        self == Self::Remove || kind == MetricKind::Gauge
    }
}

/// Returns the idle cutoff: a series whose last sample precedes the cutoff is idle at `now`.
fn compute_cutoff(now: Micros, expire: Micros) -> Micros {
    let cutoff = now.saturating_sub(expire);
    cutoff.saturating_sub(cutoff.rem_euclid((expire / CUTOFF_STEP_COUNT).max(1)))
}

impl SeriesStore {
    /// Advances the last sample time of `row` to `now`. If the row has expired but has not been
    /// removed yet, resets the row to the state of a new series.
    #[inline]
    pub fn update_sample_time(
        &mut self,
        metric_id: MetricId,
        kind: MetricKind,
        row: usize,
        now: Micros,
        expire: Micros,
    ) {
        let Some(rows) = self.tables[metric_id].as_deref_mut().map(SeriesTable::rows_mut) else {
            return;
        };
        let idle_time = rows.update_sample_time(row, now);
        if self.idle_counter_policy.is_removable(kind) {
            self.next_expiry_time = self.next_expiry_time.min(now.saturating_add(expire));
            if idle_time > expire {
                rows.reset_row(row, kind);
                self.has_unexposed = true;
            }
        }
    }

    /// Whether a series may expire when log time advances, even without further records.
    pub fn has_pending_expiry(&self) -> bool {
        self.next_expiry_time < Micros::MAX
    }

    /// Removes the series that are idle at `now`, and calls `on_removed` with each metric and key.
    pub fn expire_idle_series(
        &mut self,
        metrics: &[Metric],
        now: Micros,
        mut on_removed: impl FnMut(&Metric, &[u8]),
    ) {
        self.log_time = now;
        if now <= self.next_expiry_time {
            return;
        }
        self.next_expiry_time = Micros::MAX;
        for (metric, table) in metrics.iter().zip(&mut self.tables) {
            if let (Some(expire), Some(table)) = (metric.idle_timeout, table)
                && self.idle_counter_policy.is_removable(metric.kind)
            {
                table.remove_idle(compute_cutoff(now, expire), now, |key, _| {
                    on_removed(metric, key);
                });
                let due_time = table.rows().min_sample_time().saturating_add(expire);
                self.next_expiry_time = self.next_expiry_time.min(due_time);
            }
        }
        self.share.set_usage(self.len());
    }

    /// Under [`IdleCounterPolicy::MergeAtLimit`], moves the values of the idle series of `metric`
    /// to its overflow series. Counts one hit of `limit` per merged non-overflow series.
    pub(super) fn merge_idle_series(
        &mut self,
        metric_id: MetricId,
        metric: &Metric,
        limit: Limit,
        limit_hits: &mut LimitHits,
    ) {
        let (Some(expire), Some(table)) = (metric.idle_timeout, &mut self.tables[metric_id]) else {
            return;
        };
        if self.idle_counter_policy != IdleCounterPolicy::MergeAtLimit
            || metric.kind == MetricKind::Gauge
        {
            return;
        }
        let now = self.log_time;
        let mut removed = Vec::new();
        table.remove_idle(compute_cutoff(now, expire), now, |key, values| {
            removed.push((key.to_vec(), values.to_vec()));
        });
        self.share.set_usage(self.share.usage() - removed.len());
        for (key, values) in removed {
            limit_hits.add_hits(limit, u64::from(!super::overflow::is_overflow_key(&key)));
            let row = self.get_or_insert_overflow_row(metric_id, metric, &key);
            if let Some(rows) = self.tables[metric_id].as_deref_mut().map(SeriesTable::rows_mut) {
                rows.update_sample_time(row, now);
                for (total, value) in rows.get_values_mut(row).iter_mut().zip(values) {
                    *total = (*total + value).clamp(f64::MIN, f64::MAX);
                }
            }
        }
    }
}
