//! Merges the `Collector`s of all sources into a `Report`.

use std::cmp::Reverse;

use anyhow::Result;

use super::collector::{Collector, ObjectEvents};
use super::findings::{FindingsBuilder, SourceGroup};
use super::metrics::MetricTotals;
use super::occurrences::{Occurrences, TimeSpan};
use super::{
    Episode, MissingMetric, ObjectSummary, Report, SourceSummary, UnmatchedStatement, format_time,
};
use crate::engine::EngineConfig;
use crate::pipeline::{self, BatchReader, ReadErrors};
use crate::record::Level;
use crate::rules::FindingKind;
use crate::series::split_label_values;
use crate::text;
use crate::tools::Redaction;
use crate::tools::counts::BoundedCounts;

const MAX_UNEXPLAINED_COUNT: usize = 10;
/// The maximum number of objects for each metric in the report. Each source contributes up to `4 *
/// MAX_OBJECT_COUNT` candidates for each metric.
const MAX_OBJECT_COUNT: usize = 3;
/// The minimum number of warnings and errors for estimating how well the rules cover a log.
const MIN_WARNING_COUNT: f64 = 20.0;

impl Report {
    /// Returns the report of all readable input, and the read errors.
    pub fn from_batch(mut batch: BatchReader, redaction: Redaction) -> Result<(Self, ReadErrors)> {
        let config = batch.config.clone();
        let mut builder = ReportBuilder {
            metrics: vec![MetricTotals::default(); config.rules.metrics.len()],
            ..ReportBuilder::default()
        };
        let read_errors = batch.observe_in_parallel(
            |_| Collector::new(&config, redaction),
            |mut router| {
                builder.line_count += router.counters.line_count;
                for source in router.used_sources() {
                    builder.add_source(&config, source);
                }
                Ok(())
            },
        )?;
        let read_errors = read_errors.map_messages(|message| redaction.mask_string(message));
        for source in &mut builder.sources {
            source.name = redaction.mask_string(&source.name);
        }
        let mut report = Report {
            read_errors: read_errors.0.iter().map(|error| error.message.clone()).collect(),
            ..builder.into_report(&config, redaction)
        };
        // An unreadable log must not be reported as empty.
        if report.line_count == 0 && !report.read_errors.is_empty() {
            report.notice = None;
        }
        Ok((report, read_errors))
    }
}

#[derive(Default)]
struct ReportBuilder {
    sources: Vec<SourceSummary>,
    files: Vec<String>,
    line_count: u64,
    /// The total record count, and the count of records in no known format.
    record_counts: (u64, u64),
    span: Option<TimeSpan>,
    baseline_span: Option<TimeSpan>,
    year_is_assumed: bool,
    metrics: Vec<MetricTotals>,
    source_groups: Vec<SourceGroup>,
    /// The source index, event count and `ObjectEvents` of each object.
    objects: Vec<(usize, u64, ObjectEvents)>,
    unexplained: BoundedCounts<(Level, Occurrences)>,
}

impl ReportBuilder {
    fn add_source(&mut self, config: &EngineConfig, source: &mut pipeline::Source<Collector>) {
        let index = self.sources.len();
        let collector = &mut source.observer;
        let series = &source.state.series;
        let name = text::format_relative_path(source.identity.name.as_ref());
        let warning_timeline = std::mem::take(&mut collector.warning_timeline);
        self.sources.push(SourceSummary { name, span: collector.span, warning_timeline });
        self.files.extend(collector.files.drain().map(|(_, name)| name));
        self.year_is_assumed |= source.state.clock.is_year_guessed();
        self.record_counts.0 += collector.record_counts.0;
        self.record_counts.1 += collector.record_counts.1;
        if let Some(span) = collector.span {
            TimeSpan::extend_span(&mut self.span, span);
        }
        if let Some(span) = collector.baseline_span {
            TimeSpan::extend_span(&mut self.baseline_span, span);
        }
        for (metric, (totals, recorded)) in
            self.metrics.iter_mut().zip(collector.metrics.drain(..)).enumerate()
        {
            totals.add_source(index, recorded, series.get_rows(metric));
        }
        for (finding_index, groups) in collector.findings.drain(..).enumerate() {
            let spec = &config.rules.findings[finding_index];
            for (labels, mut group) in groups {
                if spec.kind == FindingKind::Gaps {
                    let is_in_group = |key| {
                        spec.group_by
                            .iter()
                            .map(|label| split_label_values(key).nth(*label))
                            .eq(labels.iter().map(|value| Some(&**value)))
                    };
                    group.runs.is_finished = !series.get_rows(spec.metric).is_some_and(|rows| {
                        rows.live_rows().any(|row| is_in_group(rows.get_key(row)))
                    });
                }
                self.source_groups.push(SourceGroup {
                    finding_index,
                    source_index: index,
                    labels,
                    group,
                });
            }
        }
        let mut object_counts = vec![0; self.metrics.len()];
        for (_, count, object) in std::mem::take(&mut collector.objects).into_sorted() {
            object_counts[object.metric] += 1;
            if object.occurrences.count > 0 && object_counts[object.metric] <= MAX_OBJECT_COUNT * 4
            {
                self.objects.push((index, count, object));
            }
        }
        self.unexplained.has_overflowed |= collector.unexplained.has_overflowed;
        for (key, count, (level, mut occurrences)) in
            std::mem::take(&mut collector.unexplained).into_sorted()
        {
            let bursts = std::mem::take(&mut occurrences.bursts);
            let (_, (_, merged)) =
                self.unexplained.increment_count(key, count, || (level, occurrences));
            for burst in bursts {
                merged.add_burst(burst);
            }
        }
    }

    fn into_report(mut self, config: &EngineConfig, redaction: Redaction) -> Report {
        let (findings, leases) = FindingsBuilder::build_findings(
            config,
            &self.sources,
            std::mem::take(&mut self.source_groups),
            &self.objects,
        );
        let empty_metrics = config
            .rules
            .metrics
            .iter()
            .zip(&self.metrics)
            .filter(|(_, totals)| totals.combined.count == 0);
        let not_logged = empty_metrics.filter_map(|(metric, _)| {
            Some(MissingMetric {
                metric: metric.name.clone(),
                needs: metric.required_logging.clone()?,
            })
        });
        let has_formats = self.record_counts.0 > self.record_counts.1;
        let windows = self.baseline_span.zip(self.span);
        let mut report = Report {
            read_errors: Vec::new(),
            line_count: self.line_count,
            start: self.span.map(|span| format_time(span.start, config)),
            end: self.span.map(|span| format_time(span.end, config)),
            year_is_assumed: self.year_is_assumed,
            notice: None,
            episodes: Vec::new(),
            findings,
            leases,
            objects: self.select_top_objects(config),
            changes: self
                .metrics
                .iter()
                .enumerate()
                .filter_map(|(index, totals)| totals.detect_change(config, index, windows?))
                .collect(),
            not_logged: if has_formats { not_logged.collect() } else { Vec::new() },
            metrics: std::mem::take(&mut self.metrics)
                .into_iter()
                .enumerate()
                .filter_map(|(index, totals)| totals.into_summary(config, index))
                .collect(),
            unexplained: Vec::new(),
            unexplained_counts_are_minimums: self.unexplained.has_overflowed,
            common_directory: find_common_directory(&self.files),
            sources: std::mem::take(&mut self.sources),
            zone: config.timestamp_defaults.zone.clone(),
        };
        report.mask_labels(redaction, config.limits.label_bytes);
        report.episodes = report.find_episodes(config);
        let unexplained = self.unexplained.into_sorted();
        report.notice = report
            .build_notice(self.record_counts, unexplained.iter().map(|(_, count, _)| count).sum());
        report.unexplained = select_top_unexplained(unexplained, &report.episodes);
        report
    }

    fn select_top_objects(&self, config: &EngineConfig) -> Vec<ObjectSummary> {
        let mut objects: Vec<_> = self.objects.iter().collect();
        objects.sort_by_key(|(_, count, object)| (object.metric, Reverse(*count)));
        let top_objects = objects
            .chunk_by(|a, b| a.2.metric == b.2.metric)
            .flat_map(|metric_objects| metric_objects.iter().take(MAX_OBJECT_COUNT));
        let summaries = top_objects.map(|(source, count, object)| {
            let metric = &config.rules.metrics[object.metric];
            ObjectSummary {
                name: object.name.clone(),
                metric: metric.name.clone(),
                title: metric.title(),
                labels: metric.labels.iter().cloned().zip(object.labels.clone()).collect(),
                source: self.sources[*source].name.clone(),
                count: *count,
            }
        });
        summaries.collect()
    }
}

impl Report {
    /// Returns a message that explains why the report is empty or rule coverage is low, or `None`
    /// if neither applies.
    fn build_notice(
        &self,
        (record_count, plain_count): (u64, u64),
        unexplained_count: u64,
    ) -> Option<String> {
        let has_match =
            !self.findings.is_empty() || self.metrics.iter().any(|metric| !metric.counts_by_level);
        let warning_count: f64 =
            self.sources.iter().map(|source| source.warning_timeline.sum()).sum();
        let suggest_hint = "`ctrlog suggest` drafts rules";
        Some(match (self.line_count, record_count) {
            (0, _) => "The log is empty. If the container has restarted, `kubectl logs --previous` prints the log of the previous container.".into(),
            (_, 0) => "No record was found. If --since or --until is set, no record is in that time range.".into(),
            _ if !has_match && plain_count == record_count => format!("No line is in a known format, and no rule matched. `ctrlog explain` shows how each line is read, and {suggest_hint}."),
            _ if !has_match => format!("No rule matched this log. {suggest_hint} for its frequent lines."),
            _ if plain_count * 2 > record_count => format!("Rule coverage is low: {plain_count} of {record_count} records are in an unknown format. {suggest_hint} and a format."),
            _ if warning_count >= MIN_WARNING_COUNT && unexplained_count as f64 > warning_count * 0.9 => format!("Rule coverage is low: no rule explains {unexplained_count} of the log's warnings and errors. {suggest_hint} for them."),
            _ => return None,
        })
    }
}

/// Selects up to `MAX_UNEXPLAINED_COUNT` statements from `groups`. A statement with a burst that
/// starts within one of `episodes` is sorted first, and uses the evidence of that burst.
fn select_top_unexplained(
    groups: Vec<(u64, u64, (Level, Occurrences))>,
    episodes: &[Episode],
) -> Vec<UnmatchedStatement> {
    let groups = groups.into_iter().map(|(_, count, (level, occurrences))| {
        let episode_burst = occurrences.bursts.into_iter().find(|burst| {
            episodes.iter().any(|episode| episode.span().contains_time(burst.span.start))
        });
        UnmatchedStatement {
            level: level.name(),
            count,
            in_episode: episode_burst.is_some(),
            evidence: episode_burst.map_or(occurrences.evidence, |burst| burst.evidence),
        }
    });
    let mut groups: Vec<_> = groups.collect();
    groups.sort_by_key(|group| !group.in_episode);
    groups.truncate(MAX_UNEXPLAINED_COUNT);
    groups
}

/// Returns the longest common prefix of `paths` that ends in a slash.
fn find_common_directory(paths: &[String]) -> String {
    let Some(first) = paths.first() else { return String::new() };
    let mut directories = first.rmatch_indices('/').map(|(slash_index, _)| &first[..=slash_index]);
    directories
        .find(|directory| paths.iter().all(|path| path.starts_with(directory)))
        .unwrap_or_default()
        .to_owned()
}
