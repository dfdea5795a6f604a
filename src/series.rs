//! Stores the series of one source, and encodes them for scrapers.
//!
//! - A *table* holds the series of one metric, and a *row* is one series in a table.
//! - A *key* is a row's label values, each terminated by [`LABEL_END`].
//! - A series is *exposed* once a scrape response has included it.

mod baseline;
mod expiry;
mod label_index;
mod overflow;
mod rows;
mod snapshot;
mod table;

use std::sync::Arc;

pub use baseline::Baselines;
pub use expiry::IdleCounterPolicy;
pub use label_index::LabelIndex;
pub use overflow::OVERFLOW_LABEL_VALUE;
pub use rows::{Generation, LABEL_END, Rows, format_series_name, split_label_values};
pub use snapshot::{ExpositionFormat, Labels, MetricsSnapshot, SelfMetricFamily, SourceValues};

use crate::limits::{LimitHits, Limits, UsageHandle};
use crate::rules::{GaugeAggregation, Metric, MetricId, MetricKind};
use crate::saved;
use crate::time::Micros;
use rows::ExposureState;
use table::SeriesTable;

/// One source's series, by [`MetricId`].
#[derive(Debug)]
pub struct SeriesStore {
    /// `None` for a metric without series, which is the common case.
    tables: Vec<Option<Box<SeriesTable>>>,
    /// Whether some series may not have been exposed yet.
    has_unexposed: bool,
    /// This source's share of the series count of all sources.
    share: UsageHandle,
    idle_counter_policy: IdleCounterPolicy,
    /// A lower bound on the time at which the next series expires.
    next_expiry_time: Micros,
    /// The `now` argument of the last call of [`Self::expire_idle_series`].
    log_time: Micros,
}

impl SeriesStore {
    pub fn new(
        metrics: &[Metric],
        share: UsageHandle,
        idle_counter_policy: IdleCounterPolicy,
    ) -> Self {
        Self {
            tables: metrics.iter().map(|_| None).collect(),
            has_unexposed: false,
            share,
            idle_counter_policy,
            next_expiry_time: Micros::MAX,
            log_time: Micros::MIN,
        }
    }

    /// Reorders the tables to follow `metrics`, and drops each table whose schema hash matches no
    /// metric.
    pub fn migrate_to_metrics(&mut self, metrics: &[Metric]) {
        let mut previous_tables: foldhash::HashMap<_, _> =
            self.tables.drain(..).flatten().map(|table| (table.rows().shape, table)).collect();
        self.tables =
            metrics.iter().map(|metric| previous_tables.remove(&metric.schema_hash)).collect();
        for table in self.tables.iter_mut().flatten() {
            table.clear_raw_key_cache();
        }
        self.next_expiry_time = Micros::MIN;
        self.share.set_usage(self.len());
    }

    pub fn save(&self) -> Vec<saved::Series> {
        self.tables.iter().flatten().flat_map(|table| table.rows().save()).collect()
    }

    pub fn restore(&mut self, metrics: &[Metric], saved: &[saved::Series]) {
        for (metric, table) in metrics.iter().zip(&mut self.tables) {
            let mut rows = Rows::new(metric);
            for saved in saved.iter().filter(|saved| saved.schema_hash == metric.schema_hash) {
                rows.restore(saved, metric.kind);
            }
            *table = (rows.len() > 0).then(|| Box::new(SeriesTable::new(rows)));
        }
        self.has_unexposed = true;
        self.next_expiry_time = Micros::MIN;
        self.share.set_usage(self.len());
    }

    /// Inserts at zero the predeclared series: counters and histograms without labels or `expire`.
    pub fn insert_predeclared(&mut self, metrics: &[Metric]) {
        for (metric_id, metric) in metrics.iter().enumerate() {
            if metric.labels.is_empty()
                && metric.kind != MetricKind::Gauge
                && metric.idle_timeout.is_none()
                && self.tables[metric_id].is_none()
            {
                self.insert_row(metric_id, metric, &[]);
            }
        }
    }

    pub fn get_rows(&self, metric_id: MetricId) -> Option<&Rows> {
        self.tables[metric_id].as_deref().map(SeriesTable::rows)
    }

    /// Returns the current values. Only tables that changed since the previous call are copied.
    pub fn snapshot(&mut self) -> Vec<Arc<Rows>> {
        self.tables.iter_mut().flatten().map(|table| table.snapshot()).collect()
    }

    /// Like [`Self::snapshot`], but copies every table and does not require `&mut self`.
    pub fn clone_rows(&self) -> Vec<Arc<Rows>> {
        self.tables.iter().flatten().map(|table| Arc::new(table.rows().clone())).collect()
    }

    pub fn len(&self) -> usize {
        self.tables.iter().flatten().map(|table| table.len()).sum()
    }

    /// Whether every value of every series is zero.
    pub fn is_all_zero(&self) -> bool {
        let is_zero = |rows: &Rows| {
            rows.live_rows().all(|row| rows.get_values(row).iter().all(|value| *value == 0.0))
        };
        self.tables.iter().flatten().all(|table| is_zero(table.rows()))
    }

    /// Marks every series as exposed, and returns whether any series was previously unexposed. A
    /// newly exposed series is assigned `generation` if its first event is at or after
    /// `recent_since`, and generation 0 otherwise.
    pub fn mark_exposed(&mut self, generation: Generation, recent_since: Micros) -> bool {
        if !std::mem::take(&mut self.has_unexposed) {
            return false;
        }
        let mut has_new_series = false;
        for table in self.tables.iter_mut().flatten() {
            if table
                .rows()
                .exposure_states
                .iter()
                .any(|exposure_state| !matches!(exposure_state, ExposureState::Exposed(_)))
            {
                has_new_series = true;
                for exposure_state in &mut table.rows_mut().exposure_states {
                    *exposure_state = match *exposure_state {
                        ExposureState::FirstEvent(time) if time >= recent_since => {
                            ExposureState::Exposed(generation)
                        }
                        ExposureState::FirstEvent(_) | ExposureState::NoEvent => {
                            ExposureState::Exposed(0)
                        }
                        exposed => exposed,
                    };
                }
            }
        }
        has_new_series
    }

    /// Marks the first event of each unexposed series as not recent, regardless of its time.
    pub fn mark_events_not_recent(&mut self) {
        self.shift_first_events(|_| Micros::MIN);
    }

    /// Adds `offset` to all stored event times.
    pub fn correct_times(&mut self, offset: Micros) {
        self.shift_first_events(|time| time.saturating_add(offset));
        for table in self.tables.iter_mut().flatten() {
            table.rows_mut().shift_sample_times(offset);
        }
        self.next_expiry_time = Micros::MIN;
    }

    fn shift_first_events(&mut self, shift_time: impl Fn(Micros) -> Micros) {
        for exposure_state in
            self.tables.iter_mut().flatten().flat_map(|table| &mut table.rows_mut().exposure_states)
        {
            if let ExposureState::FirstEvent(time) = exposure_state {
                *time = shift_time(*time);
            }
        }
    }

    /// Returns the row for `raw_key`. Searches the raw key cache if `normalization_id` is set, and
    /// the table's key index otherwise.
    #[inline(always)]
    pub fn find_by_raw_key(
        &mut self,
        metric_id: MetricId,
        normalization_id: Option<u32>,
        raw_key: &[u8],
    ) -> Option<usize> {
        self.tables[metric_id].as_mut()?.find_by_raw_key(normalization_id, raw_key)
    }

    pub fn cache_raw_key(
        &mut self,
        metric_id: MetricId,
        normalization_id: u32,
        raw_key: &[u8],
        row: usize,
    ) {
        if let Some(table) = &mut self.tables[metric_id] {
            table.cache_raw_key(normalization_id, raw_key, row);
        }
    }

    /// Returns the row of `key`, and inserts the row if it is absent. At a series limit, returns an
    /// overflow row, or `None` for a gauge, because gauge values cannot be summed.
    #[inline]
    pub fn get_or_insert_row(
        &mut self,
        metric_id: MetricId,
        metric: &Metric,
        key: &[u8],
        limits: &Limits,
        limit_hits: &mut LimitHits,
    ) -> Option<usize> {
        self.find_row(metric_id, key)
            .or_else(|| self.insert_row_within_limits(metric_id, metric, key, limits, limit_hits))
    }

    /// Applies `value` to `row`: increments a counter, updates a gauge according to `keep`, or adds
    /// a histogram observation. Returns false, and leaves the row's values unchanged, if the result
    /// would not be finite.
    #[inline]
    pub fn record_value(
        &mut self,
        metric_id: MetricId,
        metric: &Metric,
        row: usize,
        (value, keep): (f64, GaugeAggregation),
        get_time: impl Fn() -> Micros,
    ) -> bool {
        let Some(rows) = self.tables[metric_id].as_deref_mut().map(SeriesTable::rows_mut) else {
            return false;
        };
        if rows.exposure_states[row] == ExposureState::NoEvent {
            rows.exposure_states[row] = ExposureState::FirstEvent(get_time());
        }
        let values = rows.get_values_mut(row);
        let new_value = match (metric.kind, keep) {
            (MetricKind::Counter | MetricKind::Histogram, _) => values[0] + value,
            // An unset gauge is NaN, which `min` and `max` ignore.
            (MetricKind::Gauge, GaugeAggregation::Min) => values[0].min(value),
            (MetricKind::Gauge, GaugeAggregation::Max) => values[0].max(value),
            (MetricKind::Gauge, GaugeAggregation::Sum) if !values[0].is_nan() => values[0] + value,
            (MetricKind::Gauge, _) => value,
        };
        if !new_value.is_finite() {
            return false;
        }
        values[0] = new_value;
        if metric.kind == MetricKind::Histogram {
            values[1 + metric.buckets.iter().take_while(|bound| **bound < value).count()] += 1.0;
        }
        true
    }

    pub fn get_gauge_value(&self, metric_id: MetricId, key: &[u8]) -> Option<f64> {
        Some(self.get_rows(metric_id)?.get_values(self.find_row(metric_id, key)?)[0])
            .filter(|value| !value.is_nan())
    }

    /// Removes the series that match `selector`, a key in which an empty value matches any value,
    /// and calls `on_removed` with each key.
    pub fn remove_matches(
        &mut self,
        metric_id: MetricId,
        selector: &[u8],
        on_removed: impl FnMut(&[u8]),
    ) {
        let Some(table) = &mut self.tables[metric_id] else { return };
        let count_before = table.len();
        table.remove_matches(selector, on_removed);
        self.share.set_usage(self.share.usage() - count_before + table.len());
    }

    /// Adds `offset` to every series of the gauge `metric_id`.
    pub fn shift_gauge(&mut self, metric_id: MetricId, offset: f64) {
        let Some(rows) = self.tables[metric_id].as_deref_mut().map(SeriesTable::rows_mut) else {
            return;
        };
        for row in 0..rows.len() {
            rows.get_values_mut(row)[0] += offset;
        }
    }

    #[inline]
    fn find_row(&self, metric_id: MetricId, key: &[u8]) -> Option<usize> {
        self.tables[metric_id].as_ref()?.find(key)
    }

    fn insert_row(&mut self, metric_id: MetricId, metric: &Metric, key: &[u8]) -> usize {
        self.share.set_usage(self.share.usage() + 1);
        self.has_unexposed = true;
        self.tables[metric_id]
            .get_or_insert_with(|| Box::new(SeriesTable::new(Rows::new(metric))))
            .insert(key, metric.kind)
    }
}
