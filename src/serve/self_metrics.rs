//! The exporter's self-metrics: one table of names, HELP texts and collector functions.

use super::exposure::{BacklogPhase, StreamSnapshot};
use super::{Follower, RuleReloader};
use crate::engine::SkipReason;
use crate::limits::LimitHits;
use crate::pipeline::{SOURCE_BEHIND_METRIC, SOURCE_CAUGHT_UP_METRIC, SOURCE_PRESENT_METRIC};
use crate::series::{Labels, SelfMetricFamily};
use crate::time::to_seconds;

/// The components from which the self-metrics are collected.
pub(super) struct SelfMetricsContext<'a> {
    pub(super) follower: &'a Follower,
    pub(super) reloader: &'a RuleReloader,
    /// The hit counts of the HTTP server's limits.
    pub(super) server_limit_hits: LimitHits,
}

enum Collector {
    /// Exported for the stream and for each of its writers, so that alerts can join on the metric.
    PerSource(fn(&StreamSnapshot) -> u64),
    PerStream(fn(&StreamSnapshot) -> u64),
    OptionalPerStream(fn(&StreamSnapshot) -> Option<bool>),
    Unlabeled(fn(&SelfMetricsContext) -> Option<f64>),
    PerLabelValue(&'static str, fn(&SelfMetricsContext) -> Vec<(String, u64)>),
}

pub struct SelfMetric {
    pub name: &'static str,
    pub help: &'static str,
    collector: Collector,
}

const fn define_metric(name: &'static str, help: &'static str, collector: Collector) -> SelfMetric {
    SelfMetric { name, help, collector }
}

pub static SELF_METRICS: &[SelfMetric] = &[
    define_metric(
        "ctrlog_build_info",
        "Always 1, with the version as a label.",
        Collector::PerLabelValue("version", |_| vec![(env!("CARGO_PKG_VERSION").into(), 1)]),
    ),
    define_metric(
        SOURCE_PRESENT_METRIC.0,
        SOURCE_PRESENT_METRIC.1,
        Collector::PerSource(|source| source.is_present.into()),
    ),
    define_metric(
        SOURCE_CAUGHT_UP_METRIC.0,
        SOURCE_CAUGHT_UP_METRIC.1,
        Collector::PerSource(|source| (source.phase == BacklogPhase::CaughtUp).into()),
    ),
    define_metric(
        SOURCE_BEHIND_METRIC.0,
        SOURCE_BEHIND_METRIC.1,
        Collector::PerSource(|source| source.status.unread_bytes),
    ),
    define_metric(
        "ctrlog_source_stuck",
        "1 while a read of the source hangs. Its series keep their last values.",
        Collector::PerSource(|source| source.is_stuck.into()),
    ),
    define_metric(
        "ctrlog_source_connected",
        "For sources read through the Kubernetes API: 1 while the watch is up to date, or while the container is running and its log is readable.",
        Collector::OptionalPerStream(|stream| stream.status.is_connected),
    ),
    define_metric(
        "ctrlog_source_lines_total",
        "Lines read since the exporter started.",
        Collector::PerStream(|stream| stream.activity.line_count),
    ),
    define_metric(
        "ctrlog_source_bytes_total",
        "Bytes read since the exporter started.",
        Collector::PerStream(|stream| stream.activity.byte_count),
    ),
    define_metric(
        "ctrlog_source_rotations_total",
        "Rotations of the source's log, to a new file or by truncation.",
        Collector::PerStream(|stream| stream.status.rotation_count),
    ),
    define_metric(
        "ctrlog_source_gaps_total",
        "Gaps in the source, where lines may have been lost before they were read.",
        Collector::PerStream(|stream| stream.activity.gap_count),
    ),
    define_metric(
        "ctrlog_source_errors_total",
        "Errors reading the source. A persistent error is counted once.",
        Collector::PerStream(|stream| stream.error_count),
    ),
    define_metric(
        "ctrlog_input_errors_total",
        "Errors scanning the inputs for files. A persistent error is counted once.",
        Collector::Unlabeled(|exporter| Some(exporter.follower.input_scanner.error_count as f64)),
    ),
    define_metric(
        "ctrlog_inputs_waiting",
        "Input paths that match no file.",
        Collector::Unlabeled(|exporter| {
            Some(exporter.follower.input_scanner.unmatched_inputs.len() as f64)
        }),
    ),
    define_metric(
        "ctrlog_inputs_stuck",
        "Paths at which the scan for files hangs.",
        Collector::Unlabeled(|exporter| {
            Some(exporter.follower.input_scanner.hung_path_count() as f64)
        }),
    ),
    define_metric(
        "ctrlog_inputs_disconnected",
        "Pod and lease watches that are disconnected from the Kubernetes API.",
        Collector::Unlabeled(|exporter| Some(exporter.follower.disconnected_watch_count()? as f64)),
    ),
    define_metric(
        "ctrlog_rule_matches_total",
        "Events matched by each rule, excluding duplicates.",
        Collector::PerLabelValue("rule", |exporter| exporter.follower.rule_match_counts()),
    ),
    define_metric(
        "ctrlog_values_skipped_total",
        "Values that were not recorded because they are unparsable, negative or too large, or need a timestamp that is missing or too imprecise.",
        Collector::PerLabelValue("reason", |exporter| {
            SkipReason::ALL
                .iter()
                .map(|reason| reason.name().into())
                .zip(exporter.follower.activity().skip_counts)
                .collect()
        }),
    ),
    define_metric(
        "ctrlog_limit_hits_total",
        "Items rejected by each limit.",
        Collector::PerLabelValue("limit", |exporter| {
            let mut hits = exporter.follower.activity().limit_hits;
            hits.merge_hits(&exporter.reloader.limit_hits);
            hits.merge_hits(&exporter.server_limit_hits);
            hits.iter().map(|(limit, count)| (limit.into(), count)).collect()
        }),
    ),
    define_metric(
        "ctrlog_series",
        "Series stored for all sources. A histogram counts as one series.",
        Collector::Unlabeled(|exporter| {
            Some(exporter.follower.snapshots().map(|stream| stream.series_count).sum::<usize>()
                as f64)
        }),
    ),
    define_metric(
        "ctrlog_config_last_reload_successful",
        "1 if the last reload of the rules succeeded. 0 if it failed and the previous rules remain active.",
        Collector::Unlabeled(|exporter| Some(f64::from(!exporter.reloader.has_failed))),
    ),
    define_metric(
        "ctrlog_config_last_reload_success_timestamp_seconds",
        "Unix time at which the active rules were loaded.",
        Collector::Unlabeled(|exporter| Some(to_seconds(exporter.reloader.succeeded_at))),
    ),
    define_metric(
        "ctrlog_state_save_errors_total",
        "Failed attempts to save state.",
        Collector::Unlabeled(|exporter| {
            Some(exporter.follower.saver.as_ref()?.failure_count() as f64)
        }),
    ),
];

impl SelfMetric {
    pub fn label(&self) -> Option<&'static str> {
        match self.collector {
            Collector::PerSource(_) | Collector::PerStream(_) | Collector::OptionalPerStream(_) => {
                Some("source")
            }
            Collector::Unlabeled(_) => None,
            Collector::PerLabelValue(label, _) => Some(label),
        }
    }
}

impl SelfMetricsContext<'_> {
    pub(super) fn collect_metrics(&self) -> Vec<SelfMetricFamily> {
        let streams = || self.follower.snapshots().filter(|stream| stream.is_exposed());
        let collect_samples = |collector: &Collector| match collector {
            Collector::PerSource(collect) => streams()
                .flat_map(|stream| {
                    let sources = [&stream.labels].into_iter().chain(&stream.writer_labels);
                    sources.map(|labels| (labels.clone(), collect(stream) as f64))
                })
                .collect(),
            Collector::PerStream(collect) => {
                streams().map(|stream| (stream.labels.clone(), collect(stream) as f64)).collect()
            }
            Collector::OptionalPerStream(collect) => streams()
                .filter_map(|stream| Some((stream.labels.clone(), collect(stream)?.into())))
                .collect(),
            Collector::Unlabeled(collect) => {
                collect(self).map(|value| (Labels::default(), value)).into_iter().collect()
            }
            Collector::PerLabelValue(label, collect) => collect(self)
                .into_iter()
                .map(|(name, value)| (Labels::from([(*label, name)]), value as f64))
                .collect(),
        };
        SELF_METRICS
            .iter()
            .map(|metric| SelfMetricFamily {
                name: metric.name,
                help: metric.help,
                samples: collect_samples(&metric.collector),
            })
            .collect()
    }
}
