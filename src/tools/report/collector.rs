//! Observes the engine for one source, and collects metric values, finding events, objects and
//! unexplained warnings for a report in bounded memory.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Evidence;
use super::holders::Tenures;
use super::occurrences::{Occurrence, Occurrences, TimeSpan};
use super::quote::EvidenceFormatter;
use super::renewal_gaps::PeriodicRuns;
use super::sketch::QuantileSketch;
use super::timeline::Timeline;
use crate::engine::{EngineConfig, Observer, SampleEvent, SuppressionReason};
use crate::record::{Format, Level, RawRecord, Record};
use crate::rules::{Finding, FindingKind, MetricId, MetricKind, Rule};
use crate::series::{SeriesStore, split_label_values};
use crate::text::{escape_unprintable, format_relative_path};
use crate::time::{Micros, SECOND};
use crate::tools::Redaction;
use crate::tools::counts::BoundedCounts;

/// The lower bound of the gap threshold. An interval between events that exceeds the threshold ends
/// a burst.
const MIN_BURST_GAP: Micros = 5 * SECOND;
/// The minimum event count at which evidence is formatted for an object. Most objects occur only
/// once or twice.
const MIN_OBJECT_EVENT_COUNT: u64 = 3;
const MAX_OBJECT_NAME_BYTES: usize = 256;

/// The values recorded in one metric.
#[derive(Clone, Default)]
pub(super) struct MetricValues {
    pub(super) count: u64,
    pub(super) sum: f64,
    pub(super) sketch: QuantileSketch,
    pub(super) timeline: Timeline,
    /// The count and sum of the values before `--since`.
    pub(super) baseline: (u64, f64),
}

/// The events of one finding for one set of values of its `by` labels.
#[derive(Default)]
pub(super) struct FindingGroup {
    pub(super) occurrences: Occurrences,
    /// The event count and the evidence of the first event, for each distinct error.
    pub(super) errors: BoundedCounts<Evidence>,
    pub(super) runs: PeriodicRuns,
    pub(super) tenures: Tenures,
}

/// The events of one series that refer to one object.
pub(super) struct ObjectEvents {
    pub(super) metric: MetricId,
    pub(super) labels: Vec<String>,
    pub(super) name: String,
    pub(super) occurrences: Occurrences,
    /// Buffers events until the object has `MIN_OBJECT_EVENT_COUNT` events, to avoid formatting
    /// evidence for rare objects.
    pending_events: Vec<Occurrence>,
}

pub(super) struct Collector<'c> {
    config: &'c EngineConfig,
    quoter: EvidenceFormatter,
    /// Caches each file's display name, since a merged source alternates between files.
    pub(super) files: HashMap<Arc<Path>, String>,
    time: Option<Micros>,
    /// The time of the previous record.
    previous_time: Option<Micros>,
    is_explained: bool,
    /// Maps a series' hash to the (finding index, group index) pairs that the series updates.
    groups_by_series: HashMap<u64, Vec<(usize, usize)>>,
    pub(super) span: Option<TimeSpan>,
    pub(super) baseline_span: Option<TimeSpan>,
    /// The total record count, and the count of records in no known format.
    pub(super) record_counts: (u64, u64),
    pub(super) metrics: Vec<MetricValues>,
    /// The groups of each finding, indexed by finding and keyed by the values of its `by` labels.
    pub(super) findings: Vec<IndexMap<Vec<String>, FindingGroup>>,
    pub(super) objects: BoundedCounts<ObjectEvents>,
    pub(super) warning_timeline: Timeline,
    pub(super) unexplained: BoundedCounts<(Level, Occurrences)>,
}

impl<'c> Collector<'c> {
    pub(super) fn new(config: &'c EngineConfig, redaction: Redaction) -> Self {
        Self {
            config,
            quoter: EvidenceFormatter {
                file: String::new(),
                redaction,
                json_depth: config.limits.json_depth,
            },
            files: HashMap::default(),
            time: None,
            previous_time: None,
            is_explained: false,
            groups_by_series: HashMap::default(),
            span: None,
            baseline_span: None,
            record_counts: (0, 0),
            metrics: vec![MetricValues::default(); config.rules.metrics.len()],
            findings: config.rules.findings.iter().map(|_| IndexMap::new()).collect(),
            objects: BoundedCounts::default(),
            warning_timeline: Timeline::default(),
            unexplained: BoundedCounts::default(),
        }
    }

    fn update_findings(&mut self, event: &SampleEvent, series_hash: u64, raw_record: &RawRecord) {
        let rules = &self.config.rules;
        let key = event.rows.get_key(event.row);
        let groups = self.groups_by_series.entry(series_hash).or_insert_with(|| {
            let labels: Vec<_> = split_label_values(key).collect();
            let all_findings = rules.findings.iter().zip(&mut self.findings).enumerate();
            let matching_findings = all_findings.filter(|(_, (finding, _))| {
                finding.kind != FindingKind::Objects
                    && finding.matches_series(event.metric_id, &labels)
            });
            let groups = matching_findings.map(|(finding_index, (finding, groups))| {
                let group = groups.entry(
                    finding.group_by.iter().map(|label| labels[*label].to_owned()).collect(),
                );
                let index = group.index();
                group.or_default();
                (finding_index, index)
            });
            groups.collect()
        });
        let quote = || self.quoter.quote_record(raw_record);
        for &(finding_index, group) in &*groups {
            let finding = &rules.findings[finding_index];
            let group = &mut self.findings[finding_index][group];
            let expected_value = finding
                .relative_threshold
                .and_then(|(_, gauge)| event.series.get_gauge_value(gauge, key));
            match (finding.kind, event.time) {
                (FindingKind::Events, _)
                    if !finding.is_above_threshold(event.value, expected_value) => {}
                _ if finding.is_record_excluded(raw_record.header.text) => {}
                (FindingKind::Gaps, Some(time)) => group.runs.add_event(
                    time,
                    expected_value,
                    finding,
                    raw_record.line_number,
                    &self.quoter.file,
                ),
                (FindingKind::Takeovers, Some(time)) => group.tenures.update_tenure(
                    key,
                    event.value > 0.0,
                    (self.previous_time, time),
                    quote,
                ),
                (FindingKind::Events, _) => {
                    let is_counter = rules.metrics[event.metric_id].kind == MetricKind::Counter;
                    let elapsed_seconds =
                        if is_counter || finding.threshold.or(expected_value).is_none() {
                            0.0
                        } else {
                            event.value - expected_value.unwrap_or(0.0)
                        };
                    let occurrence = create_occurrence(event, finding, elapsed_seconds, raw_record);
                    group.occurrences.add_occurrence(
                        &occurrence,
                        finding.max_event_gap().max(MIN_BURST_GAP),
                        quote,
                    );
                    if is_counter {
                        group.errors.increment_count(
                            self.quoter.hash_error_cause(raw_record),
                            1,
                            quote,
                        );
                    }
                }
                _ => {}
            }
        }
    }

    fn update_object(&mut self, event: &SampleEvent, series_hash: u64, raw_record: &RawRecord) {
        let name = event.object.trim_prefix(b"/");
        if name.is_empty() || name.ends_with(b"/") {
            return;
        }
        let (count, object) =
            self.objects.increment_count(xxh3_64_with_seed(name, series_hash), 1, || {
                ObjectEvents {
                    metric: event.metric_id,
                    labels: split_label_values(event.rows.get_key(event.row))
                        .map(str::to_owned)
                        .collect(),
                    name: {
                        let masked = self.quoter.redaction.redact_text(name);
                        escape_unprintable(&masked[..masked.len().min(MAX_OBJECT_NAME_BYTES)])
                    },
                    occurrences: Occurrences::default(),
                    pending_events: Vec::new(),
                }
            });
        let span = event.time.map(TimeSpan::from_instant);
        object.pending_events.push(Occurrence { value: 0.0, span, line: raw_record.line_number });
        if count >= MIN_OBJECT_EVENT_COUNT {
            for occurrence in object.pending_events.drain(..) {
                object.occurrences.add_occurrence(&occurrence, MIN_BURST_GAP, || {
                    self.quoter.quote_record(raw_record)
                });
            }
        }
    }
}

/// Creates the `Occurrence` of `event`. If `finding` has an `episode`, the span starts
/// `elapsed_seconds` plus `detection_delay` before the event's timestamp.
fn create_occurrence(
    event: &SampleEvent,
    finding: &Finding,
    elapsed_seconds: f64,
    raw_record: &RawRecord,
) -> Occurrence {
    let lead = finding
        .episode
        .as_ref()
        .map_or(0, |episode| episode.detection_delay + (elapsed_seconds.min(1e6) * 1e6) as Micros);
    let span = event.time.map(|end| TimeSpan { start: end - lead.max(0), end });
    Occurrence { value: event.value, span, line: raw_record.line_number }
}

impl Observer for Collector<'_> {
    fn on_file_start(&mut self, path: &Arc<Path>) {
        self.quoter.file.clone_from(
            self.files.entry(Arc::clone(path)).or_insert_with(|| format_relative_path(path)),
        );
    }

    #[inline]
    fn on_record_start(&mut self, raw_record: &RawRecord, time: Option<Micros>, _: &SeriesStore) {
        self.previous_time = self.time;
        self.time = time;
        self.is_explained = false;
        if raw_record.is_derived {
            return;
        }
        self.record_counts.0 += 1;
        self.record_counts.1 += u64::from(raw_record.header.format == Format::Plain);
        if let Some(time) = time {
            TimeSpan::extend_span(&mut self.span, TimeSpan::from_instant(time));
            if raw_record.header.level.is_warning_or_higher() {
                self.warning_timeline.add_value(time, 1.0);
            }
        }
    }

    fn on_record_before_window(&mut self, time: Option<Micros>) {
        if let Some(time) = time {
            TimeSpan::extend_span(&mut self.baseline_span, TimeSpan::from_instant(time));
        }
    }

    fn on_match(&mut self, rule: &Rule, _: Option<SuppressionReason>) {
        self.is_explained |= !rule.counts_by_level;
    }

    fn on_series_cleared(&mut self, metric: MetricId, series: &SeriesStore) {
        let findings = self.config.rules.findings.iter().zip(&mut self.findings);
        for (_, groups) in findings
            .filter(|(finding, _)| finding.metric == metric && finding.kind != FindingKind::Events)
        {
            for group in groups.values_mut() {
                group
                    .tenures
                    .end_tenure_if(|key| series.get_gauge_value(metric, key).is_none(), self.time);
            }
        }
    }

    fn on_sample_before_window(&mut self, metric: MetricId, value: f64) {
        let (count, sum) = &mut self.metrics[metric].baseline;
        *count += 1;
        *sum += value;
    }

    fn on_sample(&mut self, event: &SampleEvent, raw_record: &RawRecord) {
        if event.is_before_window {
            return;
        }
        let metric_values = &mut self.metrics[event.metric_id];
        metric_values.count += 1;
        metric_values.sum += event.value;
        let metric = &self.config.rules.metrics[event.metric_id];
        if metric.kind != MetricKind::Counter && !metric.is_timestamp {
            metric_values.sketch.add_value(event.value, 1);
        }
        if let Some(time) = event.time
            && !metric.is_timestamp
        {
            metric_values.timeline.add_value(time, event.value);
        }
        let series_hash = xxh3_64_with_seed(event.rows.get_key(event.row), metric.schema_hash);
        self.update_findings(event, series_hash, raw_record);
        self.update_object(event, series_hash, raw_record);
    }

    #[inline]
    fn on_record_end(&mut self, raw_record: &RawRecord) {
        if raw_record.header.level.is_warning_or_higher() && !self.is_explained {
            let statement =
                Record::with_parsed(&raw_record.header, self.quoter.json_depth, |record| {
                    record.statement_hash()
                });
            let (_, (_, occurrences)) = self.unexplained.increment_count(statement, 1, || {
                (raw_record.header.level, Occurrences::default())
            });
            let occurrence = Occurrence {
                value: 0.0,
                span: self.time.map(TimeSpan::from_instant),
                line: raw_record.line_number,
            };
            occurrences.add_occurrence(&occurrence, MIN_BURST_GAP, || {
                self.quoter.quote_record(raw_record)
            });
        }
    }

    fn on_time_correction(&mut self, offset: Micros) {
        for span in self.span.iter_mut().chain(&mut self.baseline_span) {
            span.shift_times(offset);
        }
        self.time = self.time.map(|time| time + offset);
        self.warning_timeline.shift_times(offset);
        for metric_values in &mut self.metrics {
            metric_values.timeline.shift_times(offset);
        }
        for group in self.findings.iter_mut().flat_map(IndexMap::values_mut) {
            group.occurrences.shift_times(offset);
            group.runs.shift_times(offset);
            group.tenures.shift_times(offset);
        }
        for object in self.objects.values_mut() {
            object.occurrences.shift_times(offset);
            for span in object.pending_events.iter_mut().flat_map(|event| &mut event.span) {
                span.shift_times(offset);
            }
        }
        for (_, occurrences) in self.unexplained.values_mut() {
            occurrences.shift_times(offset);
        }
    }
}
