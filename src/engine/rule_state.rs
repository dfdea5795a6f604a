//! The keyed rule state of one source: running timers, the state of `once`, `changed` and `over`,
//! delayed samples, and gauge lookbacks.
//!
//! A *span* is the interval from the start of a timer to its end.

use xxhash_rust::xxh3::xxh3_64;

use super::deduplication::EventGroup;
use super::delayed::DelayQueue;
use super::history::MatchHistory;
use super::lookback::Lookbacks;
use super::lru_map::LruMap;
use super::tables::{SMALL_TABLE_ENTRY_COUNT, StateTables, TableSpec};
use crate::limits::UsageHandle;
use crate::record::RecordTime;
use crate::rules::Rules;
use crate::saved;
use crate::time::{DAY, Micros};

/// A span that has not ended after this duration is considered abandoned.
const MAX_SPAN_DURATION: Micros = DAY;

#[derive(Debug)]
pub(super) struct RuleState {
    /// Start times, in one table per timer.
    pub(super) timer_starts: StateTables<RecordTime>,
    /// One table per rule that has `once`.
    pub(super) event_groups: StateTables<Vec<EventGroup>>,
    /// One table per `changed` or `over`.
    pub(super) histories: StateTables<MatchHistory>,
    pub(super) delayed_samples: DelayQueue,
    pub(super) lookbacks: Lookbacks,
    /// The log time, in hours since the epoch, at which abandoned spans were last removed.
    last_expiry_hour: Micros,
}

impl RuleState {
    pub(super) fn new(rules: &Rules, share: UsageHandle) -> Self {
        let timer_starts = StateTables::new(share.create_sibling());
        let event_groups = StateTables::new(share.create_sibling());
        let mut rule_state = Self {
            timer_starts,
            event_groups,
            histories: StateTables::new(share),
            delayed_samples: DelayQueue::default(),
            lookbacks: Lookbacks::default(),
            last_expiry_hour: 0,
        };
        rule_state.migrate_to_rules(rules);
        rule_state
    }

    pub(super) fn migrate_to_rules(&mut self, rules: &Rules) {
        let timers = rules.timer_hashes.iter().zip(&rules.timer_windows);
        self.timer_starts.migrate_to_specs(timers.map(|(&rule_hash, &window)| TableSpec {
            rule_hash,
            window,
            uses_over_limit: false,
        }));
        self.event_groups.migrate_to_specs(rules.iter_deduplicated_rules().map(|(rule, once)| {
            TableSpec {
                rule_hash: xxh3_64(rule.name.as_bytes()),
                window: Some(once.window),
                uses_over_limit: false,
            }
        }));
        let histories = rules.history_hashes.iter().zip(&rules.history_windows);
        self.histories.migrate_to_specs(histories.map(|(&rule_hash, &window)| TableSpec {
            rule_hash,
            window,
            uses_over_limit: window.is_some(),
        }));
    }

    /// Clears `timer_starts`, `event_groups` and `histories`. Keeps `delayed_samples` and
    /// `lookbacks`: a lookback is reset only when its gauge is cleared.
    pub(super) fn clear_tables(&mut self) {
        self.timer_starts.update_all_tables(|table| *table = LruMap::default());
        self.event_groups.update_all_tables(|table| *table = LruMap::default());
        self.histories.update_all_tables(|table| *table = LruMap::default());
    }

    pub(super) fn correct_times(&mut self, offset: Micros) {
        self.timer_starts.update_all_tables(|table| {
            for record_time in table.values_mut() {
                record_time.apply_correction(offset);
            }
        });
        self.event_groups.update_all_tables(|table| {
            for group in table.values_mut().flatten() {
                group.record_time.apply_correction(offset);
            }
        });
        self.delayed_samples.correct_times(offset);
        self.histories.update_all_tables(|table| {
            for record_time in table.values_mut().flat_map(|history| &mut history.match_times) {
                record_time.apply_correction(offset);
            }
        });
        self.lookbacks.correct_times(offset);
    }

    /// Whether [`Self::prune_expired_entries`] may have entries to drop.
    pub(super) fn has_many_entries(&self) -> bool {
        self.timer_starts.entry_count()
            + self.event_groups.entry_count()
            + self.histories.entry_count()
            > SMALL_TABLE_ENTRY_COUNT
    }

    /// Removes the entries that are older than their table's window at `now`.
    pub(super) fn prune_expired_entries(&mut self, now: Micros) {
        self.timer_starts.prune_all_tables(now);
        self.event_groups.prune_all_tables(now);
        self.histories.prune_all_tables(now);
    }

    /// Prunes the expired entries. Once per hour of log time, also removes the timer starts older
    /// than `MAX_SPAN_DURATION` from tables with more than `SMALL_TABLE_ENTRY_COUNT` entries.
    pub(super) fn expire_entries(&mut self, now: Micros) {
        self.prune_expired_entries(now);
        let hour = now / crate::time::HOUR;
        if std::mem::replace(&mut self.last_expiry_hour, hour) >= hour {
            return;
        }
        self.timer_starts.update_all_tables(|table| {
            if table.len() > SMALL_TABLE_ENTRY_COUNT {
                table.retain(|start| now - start.time < MAX_SPAN_DURATION);
            }
        });
    }

    pub(super) fn save(&self) -> saved::RuleState {
        saved::RuleState {
            start_times: self.timer_starts.save(|record_time| record_time.save()),
            deduplicated_events: self
                .event_groups
                .save(|events| events.iter().map(EventGroup::save).collect()),
            histories: self.histories.save(MatchHistory::save),
            delayed_samples: self.delayed_samples.save(),
            lookbacks: self.lookbacks.save(),
        }
    }

    pub(super) fn restore(&mut self, saved: saved::RuleState) {
        self.timer_starts.restore(saved.start_times, RecordTime::restore);
        self.event_groups.restore(saved.deduplicated_events, |events| {
            events.into_iter().map(EventGroup::restore).collect()
        });
        self.histories.restore(saved.histories, MatchHistory::restore);
        self.delayed_samples = DelayQueue::restore(saved.delayed_samples);
        self.lookbacks.restore(saved.lookbacks);
    }
}
