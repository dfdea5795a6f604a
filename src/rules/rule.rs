//! The compiled form of one rule, in which names are resolved to indices into `Rules`.

use super::error::SourceLocation;
use super::expression::Expression;
use super::file::GaugeAggregation;
use super::label::Label;
use super::subject::Subject;
use super::template::{Template, Variable};
use crate::record::{Format, Level, Unit};
use crate::time::Micros;

pub type MetricId = usize;
pub type PatternId = usize;
pub type TimerId = usize;
/// The indices of a rule and of one of its match clauses.
pub type Candidate = (usize, usize);

#[derive(Debug)]
pub struct Rule {
    pub name: String,
    pub location: SourceLocation,
    /// The entries of `match`.
    pub clauses: Vec<Conditions>,
    pub unless: Vec<Conditions>,
    pub extract: Vec<Conditions>,
    pub deduplication: Option<Deduplication>,
    pub change_gate: Option<ChangeGate>,
    pub rate_gate: Option<RateGate>,
    pub delay: Option<Delay>,
    pub canceled_delays: Vec<Delay>,
    pub object: Label,
    pub actions: Vec<Action>,
    /// The timers that this rule reads with `since` but does not restart. A match consumes their
    /// start times, so each start time is used once.
    pub consumed_timers: Vec<Timer>,
    /// The timers that a match of this rule starts.
    pub started_timers: Vec<Timer>,
    pub reset_timers: Vec<Timer>,
    pub cleared_targets: Vec<SeriesTarget>,
    /// Every `$name` of the rule. Templates and captures index this list.
    pub variables: Vec<Variable>,
    /// Whether the rule only increments counters by log level, which allows its increments to be
    /// batched.
    pub counts_by_level: bool,
    /// Whether the rule requires the record's timestamp.
    pub needs_time: bool,
    pub examples: Vec<Example>,
}

/// Conditions that must all hold.
#[derive(Debug)]
pub struct Conditions {
    pub location: SourceLocation,
    /// Whether the `level` condition accepts each level, indexed as in `Level::ALL`.
    pub levels: [bool; Level::ALL.len()],
    pub formats: FormatSet,
    pub tests: Vec<PatternTest>,
    pub after: Option<AfterCondition>,
    pub when: Option<Expression>,
    /// Alternatives of which at least one must hold, unless the list is empty.
    pub any: Vec<Conditions>,
    pub unless: Vec<Conditions>,
    pub assignments: Vec<(usize, Template)>,
}

/// A bit set of formats, indexed as in [`crate::record::DeclaredFormats::names`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FormatSet(pub(super) u128);

impl FormatSet {
    pub(super) const MAX_FORMAT_COUNT: usize = u128::BITS as usize;
    pub(super) const ALL: Self = Self(u128::MAX);

    #[inline(always)]
    pub fn contains(self, format: usize) -> bool {
        self.0 >> format & 1 != 0
    }

    pub(super) fn without(self, format: Format) -> Self {
        Self(self.0 & !(1 << format as usize))
    }
}

#[derive(Debug)]
pub struct PatternTest {
    pub subject: Subject,
    pub pattern: PatternId,
    /// The index of each named group, with the index of the variable that it sets.
    pub captures: Vec<(usize, usize)>,
}

#[derive(Debug)]
pub struct AfterCondition {
    pub rule_name: String,
    pub timer: Timer,
    pub window: Option<Micros>,
}

#[derive(Debug)]
pub struct ChangeGate {
    /// The index of this rule's history table.
    pub history_index: usize,
    pub value: Template,
    pub key_parts: Vec<Template>,
}

#[derive(Debug)]
pub struct RateGate {
    /// The index of this rule's history table.
    pub history_index: usize,
    pub threshold: usize,
    pub window: Micros,
    pub key_parts: Vec<Template>,
}

/// A rule's `delay`. `key_parts` refers to the variables of the rule that owns this value, which is
/// either the delayed rule or a canceling rule.
#[derive(Debug)]
pub struct Delay {
    /// The hash of the name of the delayed rule.
    pub rule_hash: u64,
    pub duration: Micros,
    pub key_parts: Vec<Template>,
}

#[derive(Debug)]
pub struct Deduplication {
    /// The index of this rule among the rules that have `once`.
    pub index: usize,
    pub key_parts: Vec<Label>,
    pub optional_key_part: Option<Label>,
    pub window: Micros,
    pub across_statements: bool,
}

/// A reference to a timer. `key_parts` refers to the variables of the referencing rule.
#[derive(Clone, Debug, PartialEq)]
pub struct Timer {
    pub id: TimerId,
    pub key_parts: Vec<Template>,
    /// Whether a `since` value reads the timer, which requires real timestamps. If false, only
    /// `after` conditions read the timer.
    pub yields_value: bool,
}

/// The series that a rule updates or removes: a metric, and the templates of each label value.
#[derive(Debug)]
pub struct SeriesTarget {
    pub metric: MetricId,
    pub labels: Vec<Label>,
}

/// One entry of `record`.
#[derive(Debug)]
pub struct Action {
    pub target: SeriesTarget,
    /// Whether the labels equal the previous action's, so that the series key can be reused.
    pub reuses_labels: bool,
    /// A unique ID of this action's label normalization. `None` if no label is normalized.
    pub normalizer_id: Option<u32>,
    pub reuses_value: bool,
    pub value: ActionValue,
    pub aggregation: GaugeAggregation,
}

#[derive(Debug, PartialEq)]
pub enum ActionValue {
    Constant(f64),
    /// An expression, and the unit of the unitless numbers that it reads from the record.
    Computed(Expression, Option<Unit>),
    /// The time since `timer` started. With `is_subsecond`, whole-second timestamps yield no value.
    Since {
        timer: Timer,
        is_subsecond: bool,
    },
}

#[derive(Debug)]
pub struct Example {
    pub location: SourceLocation,
    pub log: String,
    pub source: String,
    /// Pairs of a series selector and the expected total of the selected series. Empty if the rule
    /// must not match.
    pub expected_totals: Vec<(String, f64)>,
}

impl ActionValue {
    pub(super) fn contains_expression(&self, subexpression: &Expression) -> bool {
        matches!(self, Self::Computed(value, _) if value.contains_expression(subexpression))
    }
}

impl Rule {
    /// Whether a match stores state for later matches, which requires the record's timestamp.
    pub(super) fn is_stateful(&self) -> bool {
        self.deduplication.is_some()
            || self.change_gate.is_some()
            || self.rate_gate.is_some()
            || self.delay.is_some()
            || !self.started_timers.is_empty()
    }

    /// The entries of `match`, `unless` and `extract`.
    pub(super) fn conditions(&self) -> impl Iterator<Item = &Conditions> {
        self.clauses.iter().chain(&self.unless).chain(&self.extract)
    }
}
