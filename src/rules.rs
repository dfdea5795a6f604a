//! Loads rule files and compiles them for the engine.
//!
//! A *rule* has match clauses and actions. A *match clause* is one entry of `match`: conditions
//! that must all hold. An *action* is one entry of `record`. A *pack* is a built-in rule file. A
//! *finding* describes metric values that `ctrlog report` lists.
//!
//! `load` parses YAML into the `*Spec` types of `file`, and `compile` converts those to [`Rules`].
//! Submodules import each other directly and without cycles; the re-exports here are for other
//! layers.

mod compile;
mod error;
mod expression;
mod field_prefilter;
mod file;
mod findings;
mod label;
mod literals;
mod load;
mod metrics;
mod packs;
mod pattern;
mod prefilter;
mod resolve;
mod rule;
mod rule_set;
mod sampler;
mod state_windows;
mod subject;
mod template;
mod yaml;

pub use error::RuleError;
pub use expression::{Expression, Operand, Operator};
pub use field_prefilter::VerifiedChecks;
pub use file::{FindingKind, GaugeAggregation, MetricKind, Severity, generate_schema};
pub use findings::{EpisodeRole, Finding};
pub use label::Label;
pub use load::{PackSelection, RuleSources};
pub use metrics::Metric;
pub use packs::{PACKS, Pack};
pub use pattern::Pattern;
pub use prefilter::SearchState;
pub use rule::{
    Action, ActionValue, AfterCondition, Candidate, ChangeGate, Conditions, Deduplication, Delay,
    Example, MetricId, PatternTest, RateGate, Rule, SeriesTarget, Timer, TimerId,
};
pub use rule_set::Rules;
pub use subject::{FieldKey, Subject};
pub use template::{Template, TemplatePart, Variable};
