//! Computes how long each table of rule state can affect a later record.

use super::rule::{ActionValue, Conditions, Rule};
use crate::time::Micros;

/// Returns, for each timer, the longest `within` of the `after` conditions that read the timer. An
/// entry is `None` if a `since` value or an `after` without `within` reads the timer.
pub(super) fn compute_timer_windows(rules: &[Rule], timer_count: usize) -> Vec<Option<Micros>> {
    let mut windows = vec![Some(0); timer_count];
    let mut pending: Vec<&Conditions> = rules.iter().flat_map(Rule::conditions).collect();
    while let Some(conditions) = pending.pop() {
        pending.extend(conditions.any.iter().chain(&conditions.unless));
        if let Some(after) = &conditions.after {
            let window = &mut windows[after.timer.id];
            *window = window.zip(after.window).map(|(longest, within)| within.max(longest));
        }
    }
    for action in rules.iter().flat_map(|rule| &rule.actions) {
        if let ActionValue::Since { timer, .. } = &action.value {
            windows[timer.id] = None;
        }
    }
    windows
}

/// Returns, for each history table, the `within` duration of its `over` gate, or `None` if the
/// table belongs to a `changed` gate.
pub(super) fn compute_history_windows(rules: &[Rule], history_count: usize) -> Vec<Option<Micros>> {
    let mut windows = vec![None; history_count];
    for over in rules.iter().filter_map(|rule| rule.rate_gate.as_ref()) {
        windows[over.history_index] = Some(over.window);
    }
    windows
}
