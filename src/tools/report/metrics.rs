//! Aggregates each metric over all sources.

use std::collections::BTreeMap;

use super::collector::MetricValues;
use super::occurrences::TimeSpan;
use super::timeline::Timeline;
use super::{MetricChange, MetricSummary, Quantiles, SeriesSummary};
use crate::engine::EngineConfig;
use crate::record::Level;
use crate::rules::{Action, ActionValue, GaugeAggregation, MetricId, MetricKind, Rule};
use crate::series::{Rows, split_label_values};
use crate::time::to_seconds;

const MAX_SERIES_COUNT: usize = 3;
/// The maximum number of sources with separate colours in a plot.
const MAX_PLOTTED_SOURCE_COUNT: usize = 6;
/// A rate or a mean is reported as changed if it rises or falls by more than this factor.
const MIN_CHANGE_RATIO: f64 = 1.5;

#[derive(Clone, Default)]
pub(super) struct MetricTotals {
    pub(super) combined: MetricValues,
    /// The sum of each series, by key.
    sums: BTreeMap<Vec<u8>, f64>,
    /// The source index, event count and timeline of each of the sources with the most events.
    top_sources: Vec<(usize, u64, Timeline)>,
    other_timeline: Timeline,
}

fn find_recording_actions(
    config: &EngineConfig,
    metric_id: MetricId,
) -> impl Iterator<Item = (&Rule, &Action)> {
    let actions = config
        .rules
        .rules
        .iter()
        .flat_map(|rule| rule.actions.iter().map(move |action| (rule, action)));
    actions.filter(move |(_, action)| action.target.metric == metric_id)
}

/// Whether the values of `metric_id` are measurements. Returns false for a gauge that holds a
/// timestamp, a state or a minimum, because the quantiles of such a gauge are meaningless.
fn is_measured(config: &EngineConfig, metric_id: MetricId) -> bool {
    let metric = &config.rules.metrics[metric_id];
    let is_measurement = |(_, action): (_, &Action)| {
        action.aggregation == GaugeAggregation::Last
            && !matches!(action.value, ActionValue::Constant(_))
    };
    metric.kind != MetricKind::Gauge
        || !metric.is_removable
            && !metric.is_timestamp
            && find_recording_actions(config, metric_id).any(is_measurement)
}

impl MetricTotals {
    pub(super) fn add_source(
        &mut self,
        source_index: usize,
        recorded: MetricValues,
        rows: Option<&Rows>,
    ) {
        let combined = &mut self.combined;
        combined.count += recorded.count;
        combined.sum += recorded.sum;
        combined.baseline.0 += recorded.baseline.0;
        combined.baseline.1 += recorded.baseline.1;
        combined.sketch.merge(&recorded.sketch);
        combined.timeline.merge(&recorded.timeline);
        for (rows, row) in rows.iter().flat_map(|rows| rows.live_rows().map(move |row| (rows, row)))
        {
            *self.sums.entry(rows.get_key(row).to_vec()).or_default() += rows.get_values(row)[0];
        }
        if recorded.count > 0 {
            self.top_sources.push((source_index, recorded.count, recorded.timeline));
        }
        self.top_sources.sort_by_key(|(_, count, _)| std::cmp::Reverse(*count));
        let evicted =
            self.top_sources.split_off(self.top_sources.len().min(MAX_PLOTTED_SOURCE_COUNT));
        for (.., timeline) in &evicted {
            self.other_timeline.merge(timeline);
        }
    }

    /// Compares the metric in `window` (after `--since`) with `baseline_span` (before `--since`).
    /// Returns `None` unless the rate or the mean changed by a factor above `MIN_CHANGE_RATIO`.
    pub(super) fn detect_change(
        &self,
        config: &EngineConfig,
        metric_id: MetricId,
        (baseline_span, window): (TimeSpan, TimeSpan),
    ) -> Option<MetricChange> {
        let metric = &config.rules.metrics[metric_id];
        let MetricValues { count, sum, baseline, .. } = &self.combined;
        let since = config.window.since?;
        let minutes = [since - baseline_span.start, window.end - since]
            .map(|length| to_seconds(length).max(1.0) / 60.0);
        let amounts = if metric.kind == MetricKind::Counter {
            [baseline.1, *sum]
        } else {
            [baseline.0 as f64, *count as f64]
        };
        let per_minute = [amounts[0] / minutes[0], amounts[1] / minutes[1]];
        let mean = (metric.kind != MetricKind::Counter && baseline.0.min(*count) > 0)
            .then(|| [baseline.1 / baseline.0 as f64, sum / *count as f64]);
        let differs = |[a, b]: [f64; 2]| a.max(b) > a.min(b) * MIN_CHANGE_RATIO;
        // Zero events in the window are significant only if the baseline rate predicts at least 3.
        let is_significant = amounts[1] > 0.0 || per_minute[0] * minutes[1] >= 3.0;
        (is_measured(config, metric_id)
            && is_significant
            && (differs(per_minute) || mean.is_some_and(differs)))
        .then(|| MetricChange {
            metric: metric.name.clone(),
            title: metric.title(),
            per_minute,
            mean,
        })
    }

    /// Returns `None` if the metric has no values, or is not a measurement.
    pub(super) fn into_summary(
        self,
        config: &EngineConfig,
        metric_id: MetricId,
    ) -> Option<MetricSummary> {
        let metric = &config.rules.metrics[metric_id];
        let combined = self.combined;
        if combined.count == 0 || !is_measured(config, metric_id) {
            return None;
        }
        let mut sums: Vec<_> = self.sums.into_iter().collect();
        sums.sort_by(|a, b| b.1.total_cmp(&a.1));
        let counts_by_level =
            find_recording_actions(config, metric_id).all(|(rule, _)| rule.counts_by_level);
        let top =
            sums.iter().take(if counts_by_level { Level::ALL.len() } else { MAX_SERIES_COUNT });
        let top = top.map(|(key, sum)| SeriesSummary {
            labels: metric
                .labels
                .iter()
                .cloned()
                .zip(split_label_values(key).map(str::to_owned))
                .collect(),
            sum: *sum,
        });
        let quantile = |fraction| combined.sketch.estimate_quantile(fraction);
        let top_sources = self
            .top_sources
            .into_iter()
            .map(|(source_index, _, timeline)| (Some(source_index), timeline));
        Some(MetricSummary {
            name: metric.name.clone(),
            kind: metric.kind.name(),
            title: metric.title(),
            help: metric.help.clone(),
            count: combined.count,
            sum: combined.sum,
            quantiles: quantile(0.5)
                .zip(quantile(0.99))
                .zip(quantile(1.0))
                .map(|((p50, p99), max)| Quantiles { p50, p99, max }),
            top_series: top.collect(),
            source_timelines: top_sources
                .chain((!self.other_timeline.is_empty()).then_some((None, self.other_timeline)))
                .collect(),
            timeline: combined.timeline,
            counts_by_level,
        })
    }
}
