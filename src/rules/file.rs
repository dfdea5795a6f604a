//! The serialized form of a rule file, before validation.
//!
//! The doc comments of the types and fields become descriptions in the JSON Schema, which editors
//! display. The serialized field names are the documented rule keys and must not change.

mod findings;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use strum::{IntoStaticStr, VariantArray};

pub use findings::{EpisodeSpec, FindingKind, FindingSpec, Severity};

use super::yaml::{Located, OneOrMany, ScalarOr};
use crate::record::Unit;

/// The JSON Schema of rule files.
pub fn generate_schema() -> String {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    format!("{:#}\n", generator.into_root_schema_for::<RuleFile>().as_value())
}

/// A ctrlog rule file.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuleFile {
    /// A one-line description of the file.
    pub description: String,
    /// Custom formats for lines that match no built-in format.
    pub formats: Vec<FormatSpec>,
    /// The metrics that the file declares, by name.
    pub metrics: IndexMap<Located<String>, MetricSpec>,
    /// Named conditions, which a rule in any file can reference with `is`.
    pub conditions: Vec<NamedConditionsSpec>,
    /// The rules, each of which matches log records and updates metrics.
    pub rules: Vec<RuleSpec>,
    /// The findings that `ctrlog report` lists.
    pub findings: Vec<FindingSpec>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FormatSpec {
    /// The format's name, which the `format` condition matches.
    pub name: Located<String>,
    /// A regular expression. The groups `time`, `level`, `logger`, `caller` and `message` are the record's parts, `pairs` holds `key=value` pairs, and the rest are fields.
    pub pattern: Located<String>,
    /// The strftime format of the group `time`, such as `%d/%b/%Y:%H:%M:%S %z`, if it is not a built-in timestamp format.
    pub time: Option<Located<String>>,
    /// Whether lines that match no format are appended to the preceding record.
    #[serde(default)]
    pub multiline: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MetricSpec {
    #[serde(rename = "type")]
    pub kind: MetricKind,
    /// The metric's HELP text.
    #[serde(default)]
    pub help: String,
    /// The metric's label names.
    #[serde(default)]
    pub labels: Vec<Located<String>>,
    /// Normalization steps by label name, applied for every rule that records the metric.
    #[serde(default)]
    pub clean: IndexMap<Located<String>, LabelSpec>,
    /// A histogram's upper bounds, in ascending order.
    pub buckets: Option<Located<Vec<Located<f64>>>>,
    /// Removes a series that has not been updated for this duration, such as `1h`.
    pub expire: Option<Located<String>>,
    /// Labels whose values the overflow series preserve, such as a status code.
    #[serde(default)]
    pub keep_on_overflow: Vec<Located<String>>,
    /// The logging flags that a program needs to log this metric's data. A report shows this text if the metric has no data.
    #[serde(rename = "needs")]
    pub required_logging: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum MetricKind {
    Counter,
    Gauge,
    Histogram,
}

impl MetricKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RuleSpec {
    /// Unique among all files. A built-in rule's name replaces that rule.
    pub name: Located<String>,
    /// The match clauses. The rule matches with the first clause whose conditions all hold.
    #[serde(rename = "match")]
    pub clauses: OneOrMany<ConditionsSpec>,
    /// The rule does not match if any of these clauses holds.
    #[serde(default)]
    pub unless: OneOrMany<ConditionsSpec>,
    /// Optional clauses evaluated after a match. The first that holds adds its captures.
    #[serde(default)]
    pub extract: OneOrMany<ConditionsSpec>,
    /// Deduplicates records that describe the same event.
    pub once: Option<OnceSpec>,
    /// Applies a match only if a value differs from the value at the rule's previous match.
    pub changed: Option<ChangedSpec>,
    /// Applies a match only after a number of earlier matches within a time window.
    pub over: Option<OverSpec>,
    /// Delays the recording of a match's values, so that another rule can cancel it.
    pub delay: Option<DelaySpec>,
    /// Rules whose delayed values a match cancels. The latest value of each series is canceled.
    #[serde(default)]
    pub cancel: Vec<Located<String>>,
    /// The object that a report attributes a match to, such as `$namespace/$name`. Given a list, the first non-empty value is used.
    #[serde(default)]
    pub object: OneOrMany<String>,
    /// The metric updates that a match performs.
    #[serde(default)]
    pub record: OneOrMany<ActionSpec>,
    /// Rules whose timers a match stops.
    #[serde(default)]
    pub reset: Vec<Located<String>>,
    /// Gauges whose series a match removes.
    #[serde(default)]
    pub clear: Vec<Located<String>>,
    /// Metrics of any type whose series a match removes, because the object that they describe no longer exists.
    #[serde(default)]
    pub remove: Vec<Located<String>>,
    /// The rule's tests, run by `ctrlog check`.
    #[serde(default)]
    pub examples: Vec<ExampleSpec>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamedConditionsSpec {
    pub name: Located<String>,
    /// The named conditions hold if any of these clauses holds.
    pub any: OneOrMany<ConditionsSpec>,
}

/// Conditions that must all hold. A regular expression's named groups become `$name`.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ConditionsSpec {
    /// A regular expression for the message.
    pub message: Option<Located<String>>,
    /// A regular expression for the message, or for its remainder after a logger name or a header of unknown format.
    pub statement: Option<Located<String>>,
    /// A regular expression for the message or any field's value.
    pub text: Option<Located<String>>,
    /// A regular expression for the message or any field that holds an error.
    pub error: Option<Located<String>>,
    /// Fields that must be present, each with a regular expression for its value. `a|b` is either field.
    pub fields: IndexMap<String, Located<String>>,
    /// A regular expression for the source file and line that logged the record.
    pub caller: Option<Located<String>>,
    /// A regular expression for the logger's name.
    pub logger: Option<Located<String>>,
    /// A regular expression for the level: debug, info, warning, error, fatal or unknown.
    pub level: Option<Located<String>>,
    /// A regular expression for the name of the format. Audit events match only an entry whose `format` matches `audit`.
    pub format: Option<Located<String>>,
    /// A regular expression for the name of the record's source.
    pub source: Option<Located<String>>,
    /// Another rule must have matched earlier.
    pub after: Option<AfterSpec>,
    /// A comparison, such as `$status >= 500 and $duration > 2s`.
    pub when: Option<Located<String>>,
    /// This clause holds only if at least one of these clauses holds.
    pub any: OneOrMany<ConditionsSpec>,
    /// The name of an entry under `conditions`, used instead of `any`.
    #[serde(rename = "is")]
    pub conditions_name: Option<Located<String>>,
    /// This clause does not hold if any of these clauses holds.
    pub unless: OneOrMany<ConditionsSpec>,
    /// Variables to set when this clause holds. Each value is a template that may contain `$name`.
    pub set: IndexMap<String, Located<String>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AfterSpec {
    /// The rule that must have matched, with no reset since.
    pub rule: Located<String>,
    /// The maximum age of the earlier match, in log time, such as `30s`.
    #[serde(rename = "within")]
    pub window: Option<Located<String>>,
    /// The `$name` variables whose values must be equal in both matches.
    #[serde(default, rename = "by")]
    pub key_parts: Vec<Located<String>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangedSpec {
    /// A template that contains `$name`. The first value seen counts as a change.
    pub value: Located<String>,
    /// The `$name` variables that form the key under which the previous value is stored.
    #[serde(default, rename = "by")]
    pub key_parts: Vec<Located<String>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OverSpec {
    /// The number of earlier matches required within the window.
    pub count: Located<usize>,
    /// The window length, in log time, such as `1m`.
    #[serde(rename = "within")]
    pub window: Located<String>,
    /// The `$name` variables that form the key under which matches are counted.
    #[serde(default, rename = "by")]
    pub key_parts: Vec<Located<String>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DelaySpec {
    /// The delay, in log time, such as `1s`.
    #[serde(rename = "for")]
    pub duration: Located<String>,
    /// The `$name` variables whose values must be equal in the delayed match and the canceling match.
    #[serde(default, rename = "by")]
    pub key_parts: Vec<Located<String>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnceSpec {
    /// The deduplication key. Each item is a `$name` or the name of a label that the rule records.
    #[serde(default, rename = "by")]
    pub key_parts: Vec<Located<String>>,
    /// An additional key item, compared only if it is present in both records.
    #[serde(rename = "by_if_present")]
    pub optional_key_part: Option<Located<String>>,
    /// The maximum interval between duplicates, in log time, such as `1s`.
    #[serde(rename = "within")]
    pub window: Located<String>,
    #[serde(rename = "across")]
    pub scope: Option<DeduplicationScope>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeduplicationScope {
    /// Only a record from a different log statement is a duplicate. A record from the same statement is a new event.
    Statements,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ActionSpec {
    /// The name of a declared metric.
    pub metric: Located<String>,
    /// A number, a duration, `$name`, `time` or `elapsed`, arithmetic on those, or a timer. A counter's default is 1.
    pub value: Option<Located<ScalarOr<SinceSpec>>>,
    /// The unit of a unitless number in a `$name` of `value`. Durations are recorded in seconds. The default is `s` if the metric's name contains `seconds`.
    pub unit: Option<Unit>,
    /// The origin of each label's value. The default is the capture or field with the label's name.
    #[serde(default)]
    pub labels: IndexMap<Located<String>, ScalarOr<LabelSpec>>,
    /// How a gauge aggregates its values.
    pub keep: Option<Located<GaugeAggregation>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SinceSpec {
    /// The name of a rule. The value is the log time since that rule last matched.
    pub since: Located<String>,
    /// The `$name` variables whose values must be equal in both matches.
    #[serde(default, rename = "by")]
    pub key_parts: Vec<Located<String>>,
    /// Whether the duration is usually under a second. If so, whole-second timestamps yield no value.
    #[serde(default)]
    pub subsecond: bool,
}

#[derive(
    Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Eq, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum GaugeAggregation {
    #[default]
    Last,
    Min,
    Max,
    /// The sum of the values, which can increase and decrease.
    Sum,
    /// A baseline: the lowest median of nine consecutive values, or the median of all values if there are fewer.
    LowestMedian,
    /// The maximum value, retained for three minutes of log time.
    Peak,
}

impl GaugeAggregation {
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.as_array().unwrap();

    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A label's origin and its normalization steps.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LabelSpec {
    /// A template that may contain `$name`. Given a list, the first non-empty value is used.
    pub from: OneOrMany<String>,
    pub lowercase: bool,
    /// Removes the first of these that the value starts with.
    pub trim_prefix: OneOrMany<String>,
    /// Removes the first of these that the value ends with.
    pub trim_suffix: OneOrMany<String>,
    /// Replaces every match of a regular expression. Given a list, the replacements are applied in order.
    pub replace: OneOrMany<ReplaceSpec>,
    /// The replacement for a value that is not a valid name: one over 128 bytes, or with characters other than letters, digits, spaces and `._-/:*`.
    #[serde(rename = "if_no_name")]
    pub invalid_name_fallback: Option<String>,
    /// Replaces whole values.
    pub map: IndexMap<String, String>,
    /// The replacement for an empty value.
    pub default: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplaceSpec {
    pub pattern: Located<String>,
    /// Text in which `$1` or `${name}` is one of the pattern's groups.
    #[serde(default, rename = "with")]
    pub replacement: String,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExampleSpec {
    /// One or more lines of a log.
    pub log: Located<String>,
    /// The source name, for rules that have a `source` condition.
    pub source: Option<String>,
    /// Selectors, each with the total of the series that it selects. Empty if the rule must not match.
    #[serde(default)]
    pub expect: IndexMap<String, f64>,
}
