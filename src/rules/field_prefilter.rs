//! Selects the match clauses that may hold for an audit event, by comparing field values.
//!
//! Each distinct field test runs at most once per event. A clause that holds is never excluded.

use indexmap::IndexMap;

use super::pattern::Pattern;
use super::rule::{Candidate, Conditions, PatternId, PatternTest, Rule};
use super::subject::Subject;
use crate::record::{Format, Record};

/// A bit set of indices into `FieldPrefilter::clauses`. Clauses after the first 64 have no bit and
/// are always candidates.
type ClauseSet = u64;

#[derive(Debug, Default)]
pub struct FieldPrefilter {
    clauses: Vec<Candidate>,
    /// The clauses that depend on each distinct field test, keyed by field slot and pattern ID.
    tests: IndexMap<(usize, PatternId), TestDependents>,
    /// Indexed by rule and clause.
    verified_checks: Vec<Vec<VerifiedChecks>>,
}

/// The checks of a candidate clause that the prefilter has already performed.
#[derive(Clone, Copy, Debug, Default)]
pub struct VerifiedChecks {
    /// The number of leading tests that are known to pass and capture nothing.
    pub test_count: usize,
    /// The number of leading `unless` entries that are known not to hold.
    pub exclusion_count: usize,
}

/// The clauses that require a test to pass, and the clauses that require it to fail.
#[derive(Debug, Default)]
struct TestDependents {
    require_pass: ClauseSet,
    require_fail: ClauseSet,
}

impl FieldPrefilter {
    pub(super) fn new(rules: &[Rule], patterns: &[Pattern], clauses: &[Candidate]) -> Self {
        let mut tests = IndexMap::<_, TestDependents>::new();
        let mut verified_checks: Vec<_> =
            rules.iter().map(|rule| vec![VerifiedChecks::default(); rule.clauses.len()]).collect();
        let key = |test: &PatternTest| match &test.subject {
            Subject::Field(key) => Some((key.slot, test.pattern)),
            _ => None,
        };
        let is_exact = |test: &&PatternTest| {
            key(test).is_some() && patterns[test.pattern].match_literally(&[]).is_some()
        };
        for (&(rule, clause_index), bit) in clauses.iter().zip(0..ClauseSet::BITS) {
            let clause = &rules[rule].clauses[clause_index];
            for key in clause.tests.iter().filter_map(key) {
                tests.entry(key).or_default().require_pass |= 1 << bit;
            }
            let exclusions =
                clause.unless.iter().chain(&rules[rule].unless).filter_map(get_sole_test);
            for key in exclusions.filter(is_exact).filter_map(key) {
                tests.entry(key).or_default().require_fail |= 1 << bit;
            }
            verified_checks[rule][clause_index] = VerifiedChecks {
                test_count: clause.tests.iter().take_while(is_exact).count(),
                exclusion_count: clause
                    .unless
                    .iter()
                    .map_while(get_sole_test)
                    .take_while(is_exact)
                    .count(),
            };
        }
        Self { clauses: clauses.to_vec(), tests, verified_checks }
    }

    #[inline]
    pub fn get_verified_checks(&self, rule: usize, clause_index: usize) -> VerifiedChecks {
        self.verified_checks[rule][clause_index]
    }

    /// Fills `candidates` with the clauses that are not ruled out. `record` must have been parsed
    /// with the rule set's audit paths.
    #[inline]
    pub fn filter_candidates(
        &self,
        record: &Record,
        patterns: &[Pattern],
        candidates: &mut Vec<Candidate>,
    ) {
        let (indexed_clauses, unindexed_clauses) =
            self.clauses.split_at(self.clauses.len().min(ClauseSet::BITS as usize));
        let mut remaining = !ClauseSet::MAX.unbounded_shl(indexed_clauses.len() as u32);
        for (&(slot, pattern), &TestDependents { require_pass, require_fail }) in &self.tests {
            if remaining & (require_pass | require_fail) != 0 {
                let may_hold = record.path_values[slot].is_some_and(|value| {
                    patterns[pattern].match_literally(&value.to_bytes()) != Some(false)
                });
                remaining &= !if may_hold { require_fail } else { require_pass };
            }
        }
        candidates.clear();
        while remaining != 0 {
            candidates.push(indexed_clauses[remaining.trailing_zeros() as usize]);
            remaining &= remaining - 1;
        }
        candidates.extend(unindexed_clauses.iter().copied());
    }
}

/// Returns the only test of `conditions` if that test alone decides whether `conditions` holds for
/// an audit event. Otherwise returns `None`.
fn get_sole_test(conditions: &Conditions) -> Option<&PatternTest> {
    let Conditions { levels, formats, after: None, when: None, any, unless, tests, .. } =
        conditions
    else {
        return None;
    };
    let is_sole_test = tests.len() == 1 && any.is_empty() && unless.is_empty();
    if is_sole_test && !levels.contains(&false) && formats.contains(Format::Audit as usize) {
        tests.first()
    } else {
        None
    }
}
