//! The compiled contents of all loaded rule files, which are immutable until a reload.

use super::error::suggest_name;
use super::findings::Finding;
use super::metrics::Metric;
use super::pattern::Pattern;
use super::prefilter::Prefilter;
use super::rule::{Candidate, Conditions, Deduplication, Rule};
use crate::record::{DeclaredFormats, PathTrie};
use crate::time::Micros;

/// The compiled declarations of all loaded files. `MetricId` indexes `metrics`, `PatternId` indexes
/// `patterns`, and `TimerId` indexes `timer_hashes` and `timer_windows`.
#[derive(Debug, Default)]
pub struct Rules {
    /// The metrics that some rule records.
    pub metrics: Vec<Metric>,
    pub rules: Vec<Rule>,
    pub findings: Vec<Finding>,
    pub patterns: Vec<Pattern>,
    /// For each timer, a hash of the starting rule's name and the key templates. The hash is stable
    /// across reloads.
    pub timer_hashes: Vec<u64>,
    /// For each history table, a hash of the gate kind (`changed` or `over`) and the rule name. The
    /// hash is stable across reloads.
    pub history_hashes: Vec<u64>,
    /// For each timer, the longest `within` of the `after` conditions that read the timer. `None`
    /// if a `since` value or an `after` without `within` reads the timer.
    pub timer_windows: Vec<Option<Micros>>,
    /// For each history table, the `within` duration of its `over` gate, or `None` if the table
    /// belongs to a `changed` gate.
    pub history_windows: Vec<Option<Micros>>,
    /// Whether any metric has `expire`.
    pub has_expiring_metrics: bool,
    pub formats: DeclaredFormats,
    /// The audit event fields that rules read. `None` if a rule reads all fields.
    pub audit_paths: Option<PathTrie>,
    pub prefilter: Prefilter,
}

impl Rules {
    /// Yields the rule index and clause index of every match clause, in ascending order.
    pub fn iter_clauses(&self) -> impl Iterator<Item = Candidate> {
        self.rules.iter().enumerate().flat_map(|(id, rule)| {
            (0..rule.clauses.len()).map(move |clause_index| (id, clause_index))
        })
    }

    pub fn iter_deduplicated_rules(&self) -> impl Iterator<Item = (&Rule, &Deduplication)> {
        self.rules.iter().filter_map(|rule| Some((rule, rule.deduplication.as_ref()?)))
    }

    pub fn find_rule_index(&self, name: &str) -> Result<usize, String> {
        let names = || self.rules.iter().map(|rule| rule.name.as_str());
        names()
            .position(|rule_name| rule_name == name)
            .ok_or_else(|| format!("no rule is named `{name}`{}", suggest_name(name, names())))
    }

    /// Yields each match clause that has no required literal, with its rule. Such a clause is
    /// evaluated on nearly every record. Excludes rules with `counts_by_level`.
    pub fn iter_unfiltered_clauses(&self) -> impl Iterator<Item = (&Rule, &Conditions)> {
        let clauses = self.prefilter.unfiltered.iter().map(|&(rule, clause_index)| {
            (&self.rules[rule], &self.rules[rule].clauses[clause_index])
        });
        clauses.filter(|(rule, _)| !rule.counts_by_level)
    }
}
