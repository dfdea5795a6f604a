//! The engine's state for one source: its clock, series and rule state, which are saved together.

use std::path::Path;
use std::sync::Arc;

use super::EngineConfig;
use super::rule_state::RuleState;
use crate::record::{Clock, Level};
use crate::rules::{MetricId, Rules};
use crate::saved;
use crate::series::SeriesStore;
use crate::time::Micros;

#[derive(Debug)]
pub struct SourceState {
    pub clock: Clock,
    pub series: SeriesStore,
    /// The file being read. `None` unless an observer is enabled.
    pub file: Option<Arc<Path>>,
    pub(super) rule_state: RuleState,
    /// The IDs of the rules that matched the last record or its stack trace. Further matches of
    /// these rules in the same stack trace are suppressed.
    pub(super) matched_rule_ids: Vec<usize>,
    /// Whether the source is exposed and its predeclared series exist. Set when a rule with
    /// actions, other than a level-only rule, matches, or by a direct call of `set_matched`.
    has_matched: bool,
    /// Record counts per level since the last flush, and the approximate time of the first record.
    pub(super) pending_level_counts: [u64; Level::ALL.len()],
    pub(super) first_pending_time: Option<Micros>,
    /// The time of the last timestamp that the clock parsed.
    pub(super) last_timestamp: Micros,
}

impl SourceState {
    pub fn new(config: &EngineConfig) -> Self {
        Self {
            clock: Clock::default(),
            series: SeriesStore::new(
                &config.rules.metrics,
                config.series_budget.create_handle(),
                config.idle_counter_policy,
            ),
            rule_state: RuleState::new(&config.rules, config.timer_budget.create_handle()),
            file: None,
            matched_rule_ids: Vec::new(),
            has_matched: false,
            pending_level_counts: Default::default(),
            first_pending_time: None,
            last_timestamp: 0,
        }
    }

    pub fn has_delayed_samples(&self) -> bool {
        self.rule_state.delayed_samples.len() > 0
    }

    pub fn has_matched(&self) -> bool {
        self.has_matched
    }

    /// Marks the source as exposed, and creates its predeclared series on the first call.
    #[inline]
    pub fn set_matched(&mut self, config: &EngineConfig) {
        if !std::mem::replace(&mut self.has_matched, true) {
            self.series.insert_predeclared(&config.rules.metrics);
        }
    }

    /// Removes the series of `metric_id` that match `selector`, with their lookbacks and delayed
    /// samples. `selector` is a series key in which an empty value matches any value.
    pub fn remove_series(&mut self, rules: &Rules, metric_id: MetricId, selector: &[u8]) {
        let metric = &rules.metrics[metric_id];
        self.series.remove_matches(metric_id, selector, |key| {
            self.rule_state.lookbacks.remove(metric, key)
        });
        self.rule_state.delayed_samples.remove_series(metric.schema_hash, selector);
    }

    /// Removes the series that are idle at `now`, with their lookbacks, and returns whether any
    /// series was removed. Delayed samples are kept, because their events have not been counted
    /// yet.
    pub(super) fn expire_series(&mut self, rules: &Rules, now: Micros) -> bool {
        let mut has_expired = false;
        self.series.expire_idle_series(&rules.metrics, now, |metric, key| {
            self.rule_state.lookbacks.remove(metric, key);
            has_expired = true;
        });
        has_expired
    }

    /// Clears the rule state after a restart of the writer or a gap. Series values are kept.
    pub fn clear_rule_state(&mut self) {
        self.rule_state.clear_tables();
    }

    /// Keeps the series and rule state that are compatible with `config.rules`, and drops the rest.
    pub fn migrate_to_rules(&mut self, config: &EngineConfig) {
        self.rule_state.migrate_to_rules(&config.rules);
        self.series.migrate_to_metrics(&config.rules.metrics);
        self.rule_state.lookbacks.remove_orphans(&config.rules.metrics, &self.series);
        if std::mem::take(&mut self.has_matched) {
            self.set_matched(config);
        }
    }

    pub fn save(&self) -> saved::Source {
        saved::Source {
            has_matched: self.has_matched,
            timestamp_state: self.clock.save(),
            rule_state: self.rule_state.save(),
            series: self.series.save(),
            ..Default::default()
        }
    }

    pub fn restore(&mut self, config: &EngineConfig, saved: saved::Source) {
        self.clock = Clock::restore(saved.timestamp_state);
        self.restore_rule_state(saved.rule_state);
        self.series.restore(&config.rules.metrics, &saved.series);
        self.has_matched |= saved.has_matched;
        self.migrate_to_rules(config);
    }

    pub fn restore_rule_state(&mut self, saved: saved::RuleState) {
        self.rule_state.restore(saved);
    }
}
