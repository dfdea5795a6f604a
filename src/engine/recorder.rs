//! Records a sample in its series, immediately or when its `delay` has elapsed.
//!
//! Samples from before the time window update only gauges.

use super::{ActivityCounters, EngineConfig, Observer, SampleEvent, SkipReason, SourceState};
use crate::record::{RawRecord, RecordTime};
use crate::rules::{GaugeAggregation, MetricId, MetricKind};
use crate::time::{Arrival, Micros};

pub(super) struct SampleRecorder<'r, O> {
    pub(super) config: &'r EngineConfig,
    pub(super) source: &'r mut SourceState,
    pub(super) counters: &'r mut ActivityCounters,
    pub(super) arrival: Arrival,
    pub(super) observer: &'r mut O,
}

/// A value for one series.
pub(super) struct Sample<'s> {
    pub(super) metric_id: MetricId,
    pub(super) value: f64,
    pub(super) keep: GaugeAggregation,
    pub(super) record_time: Option<RecordTime>,
    /// The rule's `object` value. Empty unless an observer is enabled.
    pub(super) object: &'s [u8],
}

impl<O: Observer> SampleRecorder<'_, O> {
    /// Records `sample` in its series. `get_row` looks up or inserts the series. It is not called
    /// for a counter or histogram sample from before the time window.
    #[inline(always)]
    pub(super) fn record_sample(
        &mut self,
        sample: &Sample,
        raw_record: &RawRecord,
        get_row: impl FnOnce(&mut Self) -> Option<usize>,
    ) {
        let Sample { metric_id: id, value, keep, record_time, object } = *sample;
        let config = self.config;
        let time = record_time.map(|record_time| record_time.time);
        let metric = &config.rules.metrics[id];
        // Samples from before the window still initialize the gauges.
        let is_before_window = config.window.is_before_start(time);
        if is_before_window {
            self.observer.on_sample_before_window(id, value);
            if metric.kind != MetricKind::Gauge {
                return;
            }
        }
        let Some(row) = get_row(self) else { return };
        let SourceState { clock, series, rule_state, .. } = &mut *self.source;
        let get_time_or_fallback = || {
            let record_time = record_time.or_else(|| {
                clock.get_record_time(raw_record, &config.timestamp_defaults, self.arrival)
            });
            record_time.map_or(self.arrival.latest_time(), |record_time| record_time.time)
        };
        if let Some(expire) = metric.idle_timeout {
            series.update_sample_time(id, metric.kind, row, get_time_or_fallback(), expire);
        }
        let aggregated_value =
            if matches!(keep, GaugeAggregation::LowestMedian | GaugeAggregation::Peak)
                && let Some(rows) = series.get_rows(id)
            {
                let gauge = Some(rows.get_values(row)[0]).filter(|value| !value.is_nan());
                let lookback = rule_state.lookbacks.get_or_insert(metric, rows.get_key(row));
                match keep {
                    GaugeAggregation::Peak => lookback.update_peak(
                        gauge,
                        value,
                        RecordTime::from_time_or_line(record_time, raw_record),
                    ),
                    _ => lookback.update_lowest_median(gauge, value),
                }
            } else {
                value
            };
        if !series.record_value(id, metric, row, (aggregated_value, keep), get_time_or_fallback) {
            self.skip_sample(id, SkipReason::NotFinite);
        } else if let Some(rows) = series.get_rows(id) {
            let event = SampleEvent {
                metric_id: id,
                rows,
                row,
                value,
                time,
                object,
                is_before_window,
                series,
            };
            self.observer.on_sample(&event, raw_record);
        }
    }

    pub(super) fn get_or_insert_row(&mut self, id: MetricId, key: &[u8]) -> Option<usize> {
        self.source.series.get_or_insert_row(
            id,
            &self.config.rules.metrics[id],
            key,
            &self.config.limits,
            &mut self.counters.limit_hits,
        )
    }

    pub(super) fn skip_sample(&mut self, metric: MetricId, reason: SkipReason) {
        self.counters.skip_counts[reason as usize] += 1;
        self.observer.on_sample_skipped(metric, reason);
    }

    /// Records the delayed samples that are due before `now`. While the queue length exceeds
    /// `--limit.timers`, also records the earliest samples before their due time.
    pub(super) fn release_due_samples(&mut self, now: Micros) {
        let metrics = &self.config.rules.metrics;
        loop {
            let queue = &mut self.source.rule_state.delayed_samples;
            let is_full = queue.len() > self.config.limits.timers;
            let Some(delayed_sample) =
                queue.pop_first_if(|delayed_sample| delayed_sample.due_time < now || is_full)
            else {
                return;
            };
            self.counters
                .limit_hits
                .add_hits(crate::limits::Limit::Timers, u64::from(delayed_sample.due_time >= now));
            let (previous_id, shape) = delayed_sample.metric;
            let mut candidate_ids = [previous_id].into_iter().chain(0..metrics.len());
            let Some(metric_id) = candidate_ids
                .find(|&id| metrics.get(id).is_some_and(|metric| metric.schema_hash == shape))
            else {
                continue;
            };
            let sample = Sample {
                metric_id,
                value: delayed_sample.value,
                keep: delayed_sample.keep,
                record_time: Some(delayed_sample.record_time),
                object: &[],
            };
            let get_row = |recorder: &mut Self| {
                recorder.get_or_insert_row(metric_id, &delayed_sample.series_key)
            };
            let Some(origin) = &delayed_sample.origin else {
                self.record_sample(&sample, &RawRecord::from_text(&[], 0), get_row);
                continue;
            };
            if let Some(file) = &origin.file {
                self.observer.on_file_start(file);
            }
            self.record_sample(
                &sample,
                &RawRecord::from_text(&origin.text, origin.line_number),
                get_row,
            );
            if let Some(file) = &self.source.file {
                self.observer.on_file_start(file);
            }
        }
    }
}
