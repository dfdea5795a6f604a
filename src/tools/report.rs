//! The `report` command: summarizes logs as terminal text, HTML or JSON.
//!
//! A finding is a condition that a rule file declares on a metric. A burst is a sequence of one
//! finding's events without a long gap. An episode is a group of bursts that overlap in time.
//! Evidence is a quoted record with its file and line number.
//!
//! `collector` observes each source, `summary` merges the sources, and `terminal` and `html` render
//! the result.

mod axis;
mod collector;
mod display;
mod episodes;
mod findings;
mod holders;
mod html;
mod lanes;
mod masking;
mod metrics;
mod occurrences;
mod plot;
mod quote;
mod renewal_gaps;
mod sketch;
mod summary;
mod terminal;
mod timeline;

use jiff::tz::TimeZone;
use serde::Serialize;

use crate::engine::EngineConfig;
use crate::rules::Severity;
use crate::text;
use crate::time::{Micros, SECOND};
use display::format_value;
use occurrences::{Burst, TimeSpan};
use timeline::Timeline;

/// The tolerated clock difference between two sources.
const MAX_CLOCK_SKEW: Micros = 5 * SECOND / 2;

/// The serialized field names, here and in nested types, are the documented keys of `--json`.
#[derive(Serialize)]
pub struct Report {
    sources: Vec<SourceSummary>,
    /// Each file that could not be read to its end, with the cause.
    #[serde(rename = "unread")]
    read_errors: Vec<String>,
    #[serde(rename = "lines")]
    line_count: u64,
    start: Option<FormattedTime>,
    end: Option<FormattedTime>,
    /// Whether a log's timestamps have no year, so that the year was inferred from the file's date.
    year_is_assumed: bool,
    /// The reason why the report is empty or sparse, if it is.
    notice: Option<String>,
    episodes: Vec<Episode>,
    findings: Vec<Finding>,
    leases: Vec<LeaseHistory>,
    objects: Vec<ObjectSummary>,
    /// The metrics whose rate or mean changed at `--since`. Empty if `--since` is not set.
    changes: Vec<MetricChange>,
    metrics: Vec<MetricSummary>,
    unexplained: Vec<UnmatchedStatement>,
    /// Whether the number of distinct statements exceeded the limit of `BoundedCounts`. If true,
    /// the counts in `unexplained` are lower bounds.
    unexplained_counts_are_minimums: bool,
    not_logged: Vec<MissingMetric>,
    /// The common parent directory of all input files.
    #[serde(skip)]
    common_directory: String,
    #[serde(skip)]
    zone: TimeZone,
}

#[derive(Default, Serialize)]
#[serde(transparent)]
struct SourceSummary {
    name: String,
    #[serde(skip)]
    span: Option<TimeSpan>,
    /// The count of warning and error records over time.
    #[serde(skip)]
    warning_timeline: Timeline,
}

/// A time span in which bursts of findings overlap.
#[derive(Serialize)]
struct Episode {
    start: FormattedTime,
    end: FormattedTime,
    severity: Severity,
    summary: String,
    /// The names of the findings, ordered by start time.
    findings: Vec<String>,
    cause: Option<String>,
    steps: Vec<EpisodeStep>,
}

/// One burst of a finding in an episode.
#[derive(Serialize)]
struct EpisodeStep {
    finding: String,
    heading: String,
    severity: Severity,
    source: String,
    start: FormattedTime,
    end: FormattedTime,
    count: u64,
    evidence: Evidence,
    is_cause: bool,
}

/// The holders of one lease, oldest first.
#[derive(Serialize)]
struct LeaseHistory {
    name: String,
    holders: Vec<LeaseHolder>,
}

#[derive(Serialize)]
struct LeaseHolder {
    holder: String,
    start: FormattedTime,
    /// The release time, or the end of the source's log if no release was logged.
    end: FormattedTime,
}

#[derive(Serialize)]
struct ObjectSummary {
    name: String,
    metric: String,
    #[serde(skip)]
    title: String,
    labels: indexmap::IndexMap<String, String>,
    source: String,
    count: u64,
}

/// A metric's change at `--since`. Each array is `[before the window, in the window]`.
#[derive(Serialize)]
struct MetricChange {
    metric: String,
    #[serde(skip)]
    title: String,
    per_minute: [f64; 2],
    mean: Option<[f64; 2]>,
}

#[derive(Clone, Serialize)]
#[serde(transparent)]
struct FormattedTime {
    text: String,
    #[serde(skip)]
    micros: Micros,
}

#[derive(Serialize)]
struct Finding {
    /// `spec_index` is an index into `Rules::findings`, and `source_index` into `Report::sources`.
    #[serde(skip)]
    spec_index: usize,
    #[serde(skip)]
    source_index: usize,
    name: String,
    severity: Severity,
    title: String,
    source: String,
    metric: String,
    labels: indexmap::IndexMap<String, String>,
    count: u64,
    first: Option<FormattedTime>,
    last: Option<FormattedTime>,
    /// The maximum event count within one minute.
    #[serde(rename = "busiest_minute")]
    peak_minute_count: u64,
    /// The minimum and maximum value, or `None` for a counter.
    min: Option<f64>,
    max: Option<f64>,
    evidence: Evidence,
    /// For a counter, the number of events with the most frequent error, which `evidence` quotes.
    #[serde(rename = "like_evidence")]
    same_error_count: Option<u64>,
    #[serde(skip)]
    is_marked: bool,
    #[serde(skip)]
    bursts: Vec<Burst>,
}

#[derive(Clone, Default, Serialize)]
struct Evidence {
    file: String,
    line: u64,
    text: String,
}

#[derive(Serialize)]
struct MetricSummary {
    name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(skip)]
    title: String,
    help: String,
    count: u64,
    /// The total of a counter, or the sum of the recorded values of a gauge or histogram.
    sum: f64,
    #[serde(flatten)]
    quantiles: Option<Quantiles>,
    /// The series with the greatest sums.
    #[serde(rename = "top")]
    top_series: Vec<SeriesSummary>,
    #[serde(skip)]
    timeline: Timeline,
    /// The source index and timeline of each source with the most events. A final entry with the
    /// index `None` holds the merged timeline of any other sources.
    #[serde(skip)]
    source_timelines: Vec<(Option<usize>, Timeline)>,
    /// Whether the metric counts every record by level. Such a metric is not plotted.
    #[serde(skip)]
    counts_by_level: bool,
}

#[derive(Serialize)]
struct Quantiles {
    p50: f64,
    p99: f64,
    max: f64,
}

#[derive(Serialize)]
struct SeriesSummary {
    labels: indexmap::IndexMap<String, String>,
    sum: f64,
}

#[derive(Serialize)]
struct UnmatchedStatement {
    level: &'static str,
    count: u64,
    in_episode: bool,
    evidence: Evidence,
}

#[derive(Serialize)]
struct MissingMetric {
    metric: String,
    needs: String,
}

impl Report {
    pub fn to_json(&self) -> serde_json::Result<String> {
        // JSON allows some unprintable characters unescaped. They are escaped here, because a
        // terminal would interpret them.
        let escape = |character: char| {
            if character != '\n' && text::is_unprintable(character) {
                let mut buffer = [0; 2];
                let units = character.encode_utf16(&mut buffer).iter();
                units.map(|unit| format!("\\u{unit:04x}")).collect()
            } else {
                String::from(character)
            }
        };
        Ok(serde_json::to_string_pretty(self)?.chars().chain(['\n']).map(escape).collect())
    }

    fn span(&self) -> Option<TimeSpan> {
        Some(TimeSpan { start: self.start.as_ref()?.micros, end: self.end.as_ref()?.micros })
    }
}

impl Episode {
    fn span(&self) -> TimeSpan {
        TimeSpan { start: self.start.micros, end: self.end.micros }
    }
}

fn format_time(micros: Micros, config: &EngineConfig) -> FormattedTime {
    FormattedTime {
        text: text::format_time(micros, &config.timestamp_defaults.zone, text::RFC_3339_FORMAT),
        micros,
    }
}
