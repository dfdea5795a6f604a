//! Collects the audit event fields that rules read, so that each event is traversed only once.

use crate::record::{Format, PathTrie};
use crate::rules::rule::{Conditions, Rule};
use crate::rules::subject::Subject;

/// Sets `FieldKey::slot` for each field of the `rules` that read audit events, and returns the trie
/// of the field paths. Returns `None` if any such rule reads fields without naming them, through
/// `text`, `error`, `caller` or `logger`.
pub(super) fn collect_audit_paths(rules: &mut [Rule]) -> Option<PathTrie> {
    let mut paths = PathTrie::default();
    let mut are_all_fields_named = true;
    let mut register_subject = |subject: &mut Subject| match subject {
        Subject::Field(key) => key.slot = paths.add_path(&key.name),
        Subject::AnyField(keys) => {
            for key in keys {
                key.slot = paths.add_path(&key.name);
            }
        }
        Subject::Text | Subject::Error | Subject::Caller | Subject::Logger => {
            are_all_fields_named = false
        }
        _ => {}
    };
    let reads_audit_events = |rule: &&mut Rule| {
        !rule.counts_by_level
            && rule.clauses.iter().any(|clause| clause.formats.contains(Format::Audit as usize))
    };
    for rule in rules.iter_mut().filter(reads_audit_events) {
        for variable in &mut rule.variables {
            register_subject(&mut variable.fallback);
        }
        for conditions in rule.clauses.iter_mut().chain(&mut rule.unless).chain(&mut rule.extract) {
            visit_subjects(conditions, &mut register_subject);
        }
    }
    are_all_fields_named.then_some(paths)
}

fn visit_subjects(conditions: &mut Conditions, register_subject: &mut impl FnMut(&mut Subject)) {
    for test in &mut conditions.tests {
        register_subject(&mut test.subject);
    }
    for inner in conditions.any.iter_mut().chain(&mut conditions.unless) {
        visit_subjects(inner, register_subject);
    }
}
