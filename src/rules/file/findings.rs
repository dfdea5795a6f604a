//! The serialized form of a rule file's findings. Doc comments become JSON Schema descriptions.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use crate::rules::yaml::Located;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindingSpec {
    /// Unique among all files. A built-in finding's name replaces that finding.
    pub name: Located<String>,
    /// The finding's heading in the report.
    pub title: String,
    pub severity: Severity,
    /// The metric whose events are the finding.
    pub metric: Located<String>,
    /// The kind of occurrence to detect in the metric's values.
    #[serde(default, rename = "of")]
    pub kind: FindingKind,
    /// Excludes records that match this regular expression.
    pub except: Option<Located<String>>,
    /// The finding's role in the report's episodes. If omitted, the finding is not part of any episode.
    pub episode: Option<EpisodeSpec>,
    /// Includes only events whose labels match these regular expressions.
    #[serde(default, rename = "where")]
    pub filter: IndexMap<Located<String>, Located<String>>,
    /// Includes only values above this number or duration.
    #[serde(rename = "above")]
    pub threshold: Option<Located<String>>,
    /// Includes only values above a multiple of a gauge with the same labels.
    #[serde(rename = "above_times")]
    pub relative_threshold: Option<RelativeThresholdSpec>,
    /// Labels to group by. Each combination of values is a separate finding.
    #[serde(default, rename = "by")]
    pub group_by: Vec<Located<String>>,
    /// The minimum event count.
    #[serde(default, rename = "at_least")]
    pub min_event_count: u64,
    /// Findings that suppress this finding if reported for the same source or, with `of: silences`, for the same time.
    #[serde(default)]
    pub unless: Vec<Located<String>>,
    /// Marks each event on every plot.
    #[serde(default, rename = "mark")]
    pub marks_plots: bool,
}

#[derive(
    Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Eq, PartialOrd, Ord, Hash,
)]
#[serde(rename_all = "lowercase")]
pub enum FindingKind {
    /// Each value that is recorded.
    #[default]
    Events,
    /// Each object that has at least `at_least` values in one minute.
    Objects,
    /// Each time that a gauge becomes positive for one holder while it is still positive for another.
    Takeovers,
    /// Each interval longer than `above_times` in which no source records a value.
    #[serde(rename = "silences")]
    Gaps,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EpisodeSpec {
    /// A phrase for the episode's summary. It may contain `$source`, `$object` and the `by` labels.
    #[serde(rename = "says")]
    pub phrase: String,
    /// Replaces `says` if there are several subjects. It may contain `$count`.
    #[serde(rename = "many")]
    pub plural_phrase: Option<String>,
    /// Marks the finding as a possible cause of the listed findings, and of any other finding on the same records.
    #[serde(rename = "explains")]
    pub explained_findings: Option<Vec<Located<String>>>,
    /// The suspected component, shown if the episode has no known cause.
    #[serde(rename = "points_to")]
    pub suspect: Option<String>,
    /// Replaces `points_to` if there are several subjects.
    #[serde(rename = "many_point_to")]
    pub plural_suspect: Option<String>,
    /// Whether the finding can open an episode. If `false`, it only joins an episode that another finding opened.
    #[serde(rename = "opens")]
    pub can_open: Option<bool>,
    /// The minimum number of consecutive events required to open an episode.
    #[serde(default, rename = "at_least")]
    pub min_event_count: u64,
    /// The minimum duration required to open an episode.
    #[serde(rename = "lasting")]
    pub min_duration: Option<Located<String>>,
    /// The time from the start of the failure until it is logged.
    #[serde(rename = "lead")]
    pub detection_delay: Option<Located<String>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RelativeThresholdSpec {
    pub factor: f64,
    pub gauge: Located<String>,
}

/// A finding's severity, in descending order.
#[derive(
    Clone,
    Copy,
    Debug,
    Deserialize,
    Serialize,
    JsonSchema,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Critical,
    Warning,
    Info,
    Ok,
}

impl Severity {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
