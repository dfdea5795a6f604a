//! Builds the findings and the lease histories from each source's `FindingGroup`s and
//! `ObjectEvents`.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::collector::{FindingGroup, ObjectEvents};
use super::holders::{self, SourceTenure};
use super::occurrences::{Burst, Occurrence, Occurrences, TimeSpan};
use super::renewal_gaps::{self, GapInput};
use super::{Finding, LeaseHistory, LeaseHolder, SourceSummary, format_time};
use crate::engine::EngineConfig;
use crate::rules::{self, FindingKind, MetricKind};
use crate::series::split_label_values;
use crate::time::{Micros, to_seconds};

/// A `FindingGroup` with its source index, finding index and the values of its `by` labels.
pub(super) struct SourceGroup {
    pub(super) finding_index: usize,
    pub(super) source_index: usize,
    pub(super) labels: Vec<String>,
    pub(super) group: FindingGroup,
}

pub(super) struct FindingsBuilder<'f> {
    config: &'f EngineConfig,
    sources: &'f [SourceSummary],
    list: Vec<Finding>,
    histories: IndexMap<Vec<String>, (LeaseHistory, Vec<Micros>)>,
}

impl<'f> FindingsBuilder<'f> {
    /// Returns the findings, most severe first, and the lease histories.
    pub(super) fn build_findings(
        config: &'f EngineConfig,
        sources: &'f [SourceSummary],
        source_groups: Vec<SourceGroup>,
        objects: &[(usize, u64, ObjectEvents)],
    ) -> (Vec<Finding>, Vec<LeaseHistory>) {
        let mut builder = Self { config, sources, list: Vec::new(), histories: IndexMap::new() };
        let mut cross_source_groups = IndexMap::<_, Vec<_>>::new();
        for source_groups in source_groups {
            match config.rules.findings[source_groups.finding_index].kind {
                FindingKind::Events => builder.add_events(source_groups),
                subject_kind => cross_source_groups
                    .entry((
                        subject_kind,
                        source_groups.finding_index,
                        source_groups.labels.clone(),
                    ))
                    .or_default()
                    .push(source_groups),
            }
        }
        cross_source_groups.sort_keys();
        for ((subject_kind, spec_index, labels), source_groups) in &cross_source_groups {
            if *subject_kind == FindingKind::Takeovers {
                builder.add_takeovers(*spec_index, labels, source_groups)
            } else {
                builder.add_renewal_gaps(*spec_index, labels, source_groups)
            }
        }
        builder.add_objects(objects);
        builder.into_sorted()
    }

    fn add_events(
        &mut self,
        SourceGroup { finding_index, source_index, labels, group }: SourceGroup,
    ) {
        if group.occurrences.count
            >= self.config.rules.findings[finding_index].min_event_count.max(1)
        {
            let mut built_finding =
                self.build_finding(finding_index, source_index, &labels, group.occurrences);
            if let Some((_, count, evidence)) = group.errors.into_sorted().into_iter().next() {
                built_finding.evidence = evidence;
                built_finding.same_error_count = Some(count);
            }
            self.list.push(built_finding);
        }
    }

    fn add_takeovers(
        &mut self,
        spec_index: usize,
        labels: &[String],
        source_groups: &[SourceGroup],
    ) {
        let spec = &self.config.rules.findings[spec_index];
        let mut source_tenures = Vec::new();
        for source_groups in source_groups {
            let source = &self.sources[source_groups.source_index];
            source_tenures.extend(source_groups.group.tenures.0.iter().map(|tenure| {
                let others = split_label_values(&tenure.key)
                    .enumerate()
                    .filter(|(index, _)| !spec.group_by.contains(index));
                let holder =
                    others.map(|(_, value)| value.to_owned()).next().unwrap_or(source.name.clone());
                SourceTenure {
                    holder,
                    source_index: source_groups.source_index,
                    tenure,
                    log_end_time: source.span.map_or(tenure.start, |span| span.end),
                }
            }));
        }
        source_tenures.sort_by_key(|source_tenure| source_tenure.tenure.start);
        let lead = spec.episode.as_ref().map_or(0, |episode| episode.detection_delay);
        let takeovers: Vec<_> = holders::find_takeovers(&source_tenures, lead).collect();
        self.add_spans(spec_index, labels, takeovers, false);
        let mut holders: Vec<(&str, TimeSpan)> = Vec::new();
        for source_tenure in &source_tenures {
            match holders.last_mut() {
                Some((holder, span))
                    if *holder == source_tenure.holder && span.is_near(source_tenure.span(), 0) =>
                {
                    *span = span.merge_span(source_tenure.span())
                }
                _ => holders.push((&source_tenure.holder, source_tenure.span())),
            }
        }
        let holders = holders.into_iter().map(|(holder, span)| LeaseHolder {
            holder: holder.into(),
            start: format_time(span.start, self.config),
            end: format_time(span.end, self.config),
        });
        let (history, handovers) = self.histories.entry(labels.to_vec()).or_insert_with(|| {
            (LeaseHistory { name: labels.join(" "), holders: Vec::new() }, Vec::new())
        });
        handovers.extend(source_tenures.iter().map(|source_tenure| source_tenure.tenure.start));
        // If several findings produce a history of this lease, the history with the most holders is
        // kept.
        if holders.len() >= history.holders.len() {
            history.holders = holders.collect();
        }
    }

    fn add_renewal_gaps(
        &mut self,
        spec_index: usize,
        labels: &[String],
        source_groups: &[SourceGroup],
    ) {
        let inputs = source_groups.iter().filter_map(|source_groups| {
            Some(GapInput {
                source_index: source_groups.source_index,
                runs: &source_groups.group.runs,
                span: self.sources[source_groups.source_index].span?,
            })
        });
        let handovers = self.histories.get(labels).map_or(&[][..], |(_, handovers)| handovers);
        let unless = &self.config.rules.findings[spec_index].suppressed_by;
        let others = self
            .list
            .iter()
            .filter(|other| unless.contains(&other.name) && other.labels.values().eq(labels));
        let is_already_reported = |span: TimeSpan| {
            others.clone().flat_map(|other| &other.bursts).any(|burst| burst.span.is_near(span, 0))
        };
        let gaps = renewal_gaps::find_renewal_gaps(&inputs.collect::<Vec<_>>(), handovers)
            .into_iter()
            .filter(|gap| !is_already_reported(gap.span));
        let gaps = gaps.map(|gap| (gap.source_index, gap.span, gap.evidence)).collect();
        self.add_spans(spec_index, labels, gaps, true);
    }

    /// Adds a finding for each source index in `spans`. If `are_measured` is true, the finding's
    /// `min` and `max` are the shortest and longest span length in seconds.
    fn add_spans(
        &mut self,
        spec_index: usize,
        labels: &[String],
        spans: Vec<(usize, TimeSpan, super::Evidence)>,
        are_measured: bool,
    ) {
        let mut by_source = IndexMap::<_, Occurrences>::new();
        for (source, span, evidence) in spans {
            let occurrences = by_source.entry(source).or_default();
            occurrences.add_occurrence(
                &Occurrence {
                    value: to_seconds(span.length()),
                    span: Some(span),
                    line: evidence.line,
                },
                0,
                || evidence.clone(),
            );
            TimeSpan::extend_span(&mut occurrences.span, span);
        }
        for (source, occurrences) in by_source {
            let min = are_measured.then_some(occurrences.min);
            let max = are_measured.then_some(occurrences.max);
            let mut finding = self.build_finding(spec_index, source, labels, occurrences);
            finding.min = min;
            finding.max = max;
            self.list.push(finding);
        }
    }

    fn add_objects(&mut self, objects: &[(usize, u64, ObjectEvents)]) {
        let specs = self
            .config
            .rules
            .findings
            .iter()
            .enumerate()
            .filter(|(_, spec)| spec.kind == FindingKind::Objects);
        for (spec_index, spec) in specs {
            for (source, count, object) in objects {
                let labels: Vec<_> = object.labels.iter().map(String::as_str).collect();
                if object.occurrences.peak_minute_count >= spec.min_event_count.max(1)
                    && spec.matches_series(object.metric, &labels)
                {
                    let group_labels: Vec<_> =
                        spec.group_by.iter().map(|label| object.labels[*label].clone()).collect();
                    let mut finding = self.build_finding(
                        spec_index,
                        *source,
                        &group_labels,
                        object.occurrences.clone(),
                    );
                    finding.labels.insert("object".into(), object.name.clone());
                    self.list.push(Finding { count: *count, min: None, max: None, ..finding });
                }
            }
        }
    }

    fn build_finding(
        &self,
        spec_index: usize,
        source: usize,
        labels: &[String],
        occurrences: Occurrences,
    ) -> Finding {
        let spec: &rules::Finding = &self.config.rules.findings[spec_index];
        let metric = &self.config.rules.metrics[spec.metric];
        let value = |value| (metric.kind != MetricKind::Counter).then_some(value);
        let bursts: Vec<Burst> = occurrences.bursts;
        Finding {
            spec_index,
            source_index: source,
            name: spec.name.clone(),
            severity: spec.severity,
            title: spec.title.clone(),
            source: self.sources[source].name.clone(),
            metric: metric.name.clone(),
            labels: spec
                .group_by
                .iter()
                .map(|label| metric.labels[*label].clone())
                .zip(labels.to_vec())
                .collect(),
            count: occurrences.count,
            first: occurrences.span.map(|span| format_time(span.start, self.config)),
            last: occurrences.span.map(|span| format_time(span.end, self.config)),
            peak_minute_count: occurrences.peak_minute_count,
            min: value(occurrences.min),
            max: value(occurrences.max),
            evidence: occurrences.evidence,
            same_error_count: None,
            is_marked: spec.marks_plots,
            bursts,
        }
    }

    fn into_sorted(mut self) -> (Vec<Finding>, Vec<LeaseHistory>) {
        let specs = &self.config.rules.findings;
        let present_findings: foldhash::HashSet<_> =
            self.list.iter().map(|finding| (finding.source_index, finding.name.clone())).collect();
        self.list.retain(|finding| {
            let spec = &specs[finding.spec_index];
            spec.kind == FindingKind::Gaps
                || !spec
                    .suppressed_by
                    .iter()
                    .any(|name| present_findings.contains(&(finding.source_index, name.clone())))
        });
        self.list.sort_by(|a, b| {
            let max_ordering = b.max.unwrap_or(0.0).total_cmp(&a.max.unwrap_or(0.0));
            (a.severity, a.spec_index)
                .cmp(&(b.severity, b.spec_index))
                .then(max_ordering)
                .then(Reverse(a.count).cmp(&Reverse(b.count)))
        });
        let mut histories: Vec<_> =
            self.histories.into_values().map(|(history, _)| history).collect();
        histories.retain(|history| !history.holders.is_empty());
        histories.sort_by(|a, b| {
            (Reverse(a.holders.len()), &a.name).cmp(&(Reverse(b.holders.len()), &b.name))
        });
        (self.list, histories)
    }
}
