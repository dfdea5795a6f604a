//! Counters of the engine's activity, which are exposed in the exporter's self metrics.

use super::SkipReason;
use crate::limits::LimitHits;
use crate::rules::Rules;

/// The counters of one stream since the process started. They are not saved.
#[derive(Clone, Debug, Default)]
pub struct ActivityCounters {
    pub line_count: u64,
    pub byte_count: u64,
    pub gap_count: u64,
    /// The number of times that audit event time decreased by more than `MAX_AUDIT_REORDER_TIME`.
    pub time_regression_count: u64,
    /// Records excluded from the time window only because they have no timestamp.
    pub untimestamped_count: u64,
    /// The match count of each rule, indexed by rule ID. Excludes suppressed matches.
    pub match_counts: Vec<u64>,
    pub skip_counts: [u64; SkipReason::ALL.len()],
    pub limit_hits: LimitHits,
}

impl ActivityCounters {
    pub fn new(rules: &Rules) -> Self {
        Self { match_counts: vec![0; rules.rules.len()], ..Self::default() }
    }

    pub fn merge(&mut self, other: &Self) {
        self.line_count += other.line_count;
        self.byte_count += other.byte_count;
        self.gap_count += other.gap_count;
        self.time_regression_count += other.time_regression_count;
        self.untimestamped_count += other.untimestamped_count;
        self.limit_hits.merge_hits(&other.limit_hits);
        let pairs = self
            .match_counts
            .iter_mut()
            .zip(&other.match_counts)
            .chain(self.skip_counts.iter_mut().zip(&other.skip_counts));
        for (sum, count) in pairs {
            *sum += count;
        }
    }

    /// Keeps the match count of each rule whose name is in both `old_rules` and `new_rules`.
    pub fn migrate_to_rules(&mut self, old_rules: &Rules, new_rules: &Rules) {
        let counts_by_name: foldhash::HashMap<_, _> = old_rules
            .rules
            .iter()
            .map(|rule| &rule.name)
            .zip(self.match_counts.drain(..))
            .collect();
        self.match_counts = new_rules
            .rules
            .iter()
            .map(|rule| counts_by_name.get(&rule.name).copied().unwrap_or(0))
            .collect();
    }
}
