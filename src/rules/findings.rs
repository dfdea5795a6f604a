//! Compiles findings: conditions on a metric's values that `ctrlog report` lists.
//!
//! An episode is a group of findings that are close in time.

use indexmap::IndexMap;

use super::error::{RuleError, SourceLocation, create_unknown_name_error};
use super::file::{EpisodeSpec, FindingKind, FindingSpec, MetricKind, Severity};
use super::metrics::MetricRegistry;
use super::pattern::Pattern;
use super::resolve::{ParsedFile, collect_unique_items, parse_duration, parse_seconds};
use super::rule::MetricId;
use crate::limits::Limits;
use crate::time::Micros;

#[derive(Debug)]
pub struct Finding {
    pub name: String,
    pub title: String,
    pub severity: Severity,
    pub metric: MetricId,
    pub kind: FindingKind,
    exclusion_pattern: Option<Pattern>,
    pub episode: Option<EpisodeRole>,
    /// Pairs of a label index and the pattern that the label's value must match.
    label_filters: Vec<(usize, Pattern)>,
    pub threshold: Option<f64>,
    /// A factor and a gauge. A value must exceed the factor multiplied by the gauge's value.
    pub relative_threshold: Option<(f64, MetricId)>,
    /// The indices of the labels to group by.
    pub group_by: Vec<usize>,
    pub min_event_count: u64,
    pub suppressed_by: Vec<String>,
    pub marks_plots: bool,
}

/// A finding's role in episodes. [`EpisodeSpec`] documents the fields.
#[derive(Debug)]
pub struct EpisodeRole {
    pub phrase: String,
    pub plural_phrase: Option<String>,
    pub explained_findings: Option<Vec<String>>,
    pub suspect: Option<String>,
    pub plural_suspect: Option<String>,
    pub can_open: bool,
    pub min_event_count: u64,
    pub min_duration: Micros,
    pub detection_delay: Micros,
}

impl Finding {
    /// Whether the finding applies to the series of `metric` with `labels`.
    pub fn matches_series(&self, metric: MetricId, labels: &[&str]) -> bool {
        self.metric == metric
            && self.label_filters.iter().all(|(label, pattern)| pattern.is_match(labels[*label]))
    }

    pub fn is_above_threshold(&self, value: f64, gauge: Option<f64>) -> bool {
        self.threshold.is_none_or(|limit| value > limit)
            && self
                .relative_threshold
                .is_none_or(|(factor, _)| gauge.is_some_and(|gauge| value > factor * gauge))
    }

    pub fn is_record_excluded(&self, record: &[u8]) -> bool {
        self.exclusion_pattern
            .as_ref()
            .and_then(Pattern::regex)
            .is_some_and(|regex| regex.is_match(record))
    }

    /// Returns the maximum interval between consecutive events of one sustained failure, or 0 if
    /// `episode` is `None`. The interval is six times `min_duration`, because clients retry with
    /// backoff.
    pub fn max_event_gap(&self) -> Micros {
        self.episode.as_ref().map_or(0, |episode| episode.min_duration * 6)
    }
}

impl EpisodeRole {
    fn new(spec: &EpisodeSpec, location: &SourceLocation) -> Result<Self, RuleError> {
        let parse_optional_duration =
            |text: &Option<_>| text.as_ref().map_or(Ok(0), |text| parse_duration(text, location));
        Ok(Self {
            phrase: spec.phrase.clone(),
            plural_phrase: spec.plural_phrase.clone(),
            explained_findings: spec
                .explained_findings
                .as_ref()
                .map(|names| names.iter().map(|name| name.value.clone()).collect()),
            suspect: spec.suspect.clone(),
            plural_suspect: spec.plural_suspect.clone(),
            can_open: spec.can_open.unwrap_or(true),
            min_event_count: spec.min_event_count,
            min_duration: parse_optional_duration(&spec.min_duration)?,
            detection_delay: parse_optional_duration(&spec.detection_delay)?,
        })
    }
}

/// Compiles the findings whose metrics are recorded by at least one rule.
pub(super) fn compile_findings(
    files: &[ParsedFile],
    metrics: &MetricRegistry,
    limits: &Limits,
    pattern_bytes: &mut usize,
) -> Result<Vec<Finding>, RuleError> {
    let specs = collect_unique_items(files, "finding", |file| &file.findings, |spec| &spec.name)?;
    let mut findings = Vec::new();
    for (location, spec) in specs.values() {
        match compile_finding(spec, location, &specs, metrics, limits, pattern_bytes) {
            Ok(finding) => findings.extend(finding),
            // Skip a built-in finding whose metric the user has redeclared incompatibly.
            Err(_)
                if location.is_builtin()
                    && !metrics
                        .get_declared_metric(&spec.metric, location)?
                        .location
                        .is_builtin() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(findings)
}

fn compile_finding<T>(
    spec: &FindingSpec,
    location: &SourceLocation,
    all_specs: &IndexMap<&str, T>,
    metrics: &MetricRegistry,
    limits: &Limits,
    pattern_bytes: &mut usize,
) -> Result<Option<Finding>, RuleError> {
    let metric = metrics.get_declared_metric(&spec.metric, location)?;
    match spec.kind {
        FindingKind::Gaps if spec.relative_threshold.is_none() => {
            return Err(location.locate(&spec.name).create_error(
                "`of: silences` requires `above_times`, which sets the minimum gap length",
            ));
        }
        FindingKind::Takeovers if metric.kind != MetricKind::Gauge => {
            return Err(location
                .locate(&spec.metric)
                .create_error("`of: takeovers` requires a gauge metric"));
        }
        _ => {}
    }
    let explained =
        spec.episode.iter().flat_map(|episode| episode.explained_findings.iter().flatten());
    if let Some(name) =
        spec.unless.iter().chain(explained).find(|name| !all_specs.contains_key(name.as_str()))
    {
        return Err(create_unknown_name_error(
            location,
            name,
            "a finding",
            all_specs.keys().copied(),
            "use a name declared under `findings`",
        ));
    }
    let mut relative_threshold = None;
    if let Some(threshold_spec) = &spec.relative_threshold {
        let gauge = metrics.get_declared_metric(&threshold_spec.gauge, location)?;
        if gauge.kind != MetricKind::Gauge || gauge.labels != metric.labels {
            return Err(location.locate(&threshold_spec.gauge).create_error(format!(
                "this must be a gauge with the labels of `{}`",
                metric.name
            )));
        }
        let Some(gauge) = metrics.used.get_index_of(&gauge.name) else { return Ok(None) };
        relative_threshold = Some((threshold_spec.factor, gauge));
    }
    let filter = spec.filter.iter().map(|(label, pattern)| {
        Ok((
            metric.find_label_index(label, location)?,
            Pattern::new(pattern, &location.locate(pattern), limits, pattern_bytes)?,
        ))
    });
    let label_filters = filter.collect::<Result<_, _>>()?;
    let group_by = spec
        .group_by
        .iter()
        .map(|label| metric.find_label_index(label, location))
        .collect::<Result<_, _>>()?;
    let threshold =
        spec.threshold.as_ref().map(|text| parse_seconds(text, location)).transpose()?;
    let exclusion_pattern = spec
        .except
        .as_ref()
        .map(|text| Pattern::new(text, &location.locate(text), limits, pattern_bytes))
        .transpose()?;
    let episode =
        spec.episode.as_ref().map(|episode| EpisodeRole::new(episode, location)).transpose()?;
    Ok(metrics.used.get_index_of(&metric.name).map(|metric| Finding {
        kind: spec.kind,
        exclusion_pattern,
        episode,
        name: spec.name.value.clone(),
        title: spec.title.clone(),
        severity: spec.severity,
        metric,
        label_filters,
        threshold,
        relative_threshold,
        group_by,
        min_event_count: spec.min_event_count,
        suppressed_by: spec.unless.iter().map(|name| name.value.clone()).collect(),
        marks_plots: spec.marks_plots,
    }))
}
