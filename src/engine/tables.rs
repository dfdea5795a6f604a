//! Stores keyed rule state in one table per timer, `once`, `changed` or `over`, and enforces the
//! expiry and size limits of the tables.
//!
//! A table's *window* is the duration for which an entry can affect later records. A *sweep*
//! removes the entries that are older than the window. A table with a window is checked against the
//! limits only directly after a sweep, so its expired entries never cause the eviction of its live
//! entries. The table is swept whenever it has grown by 25%, so it can exceed a limit by 25%.

use super::lru_map::LruMap;
use crate::limits::{Limit, LimitHits, Limits, UsageHandle};
use crate::record::RecordTime;
use crate::saved;
use crate::time::{MINUTE, Micros};

/// A table with up to this many entries is exempt from expiry and from `Limits::timers_in_all`, so
/// that a burst of spans in other tables cannot evict a lease's timer.
pub(super) const SMALL_TABLE_ENTRY_COUNT: usize = 64;
/// The tolerance for out-of-order records. A sweep triggered by a record that is late by less than
/// this duration keeps the entries of newer records.
pub(super) const MAX_RECORD_DELAY: Micros = 10 * MINUTE;

pub(super) trait Timestamped: Default {
    /// The time of the latest match in the entry.
    fn last_time(&self) -> Option<Micros>;
}

impl Timestamped for RecordTime {
    fn last_time(&self) -> Option<Micros> {
        Some(self.time)
    }
}

#[derive(Debug)]
pub(super) struct TableSpec {
    /// A hash of the table's rule, which is stable across reloads.
    pub(super) rule_hash: u64,
    pub(super) window: Option<Micros>,
    /// Whether `--limit.over-keys` applies instead of `--limit.timers`.
    pub(super) uses_over_limit: bool,
}

#[derive(Debug)]
struct StateTable<V> {
    spec: TableSpec,
    entries: LruMap<V>,
    /// The entry count after the last sweep, and the log time of that sweep.
    swept_count: usize,
    swept_time: Micros,
}

impl<V: Timestamped> StateTable<V> {
    /// Removes the entries whose last time is outside `now - window..=max_time`.
    fn prune_expired(&mut self, window: Micros, now: Micros, max_time: Micros) {
        let live_times = now.saturating_sub(window)..=max_time;
        self.entries
            .retain(|entry| entry.last_time().is_some_and(|time| live_times.contains(&time)));
        self.swept_count = self.entries.len();
        self.swept_time = now;
    }

    fn get_limit(&self, limits: &Limits) -> (Limit, usize) {
        if self.spec.uses_over_limit {
            (Limit::OverKeys, limits.over_keys)
        } else {
            (Limit::Timers, limits.timers)
        }
    }

    /// Sweeps the table and evicts entries as needed before an insertion. `other_count` is the
    /// number of entries in all other tables of all sources.
    fn reserve_entry(
        &mut self,
        now: Micros,
        other_count: usize,
        limits: &Limits,
        limit_hits: &mut LimitHits,
    ) {
        if let Some(window) = self.spec.window {
            if self.entries.len() <= self.swept_count + self.swept_count / 4 {
                return;
            }
            // An entry later than the `max_time` argument was written before a clock reset.
            self.prune_expired(window, now, now.saturating_add(window.max(MAX_RECORD_DELAY)));
        }
        let entry_count = self.entries.len();
        let (limit, max_count) = self.get_limit(limits);
        if entry_count >= max_count.max(1) {
            limit_hits.add_hits(limit, self.entries.evict_oldest() as u64);
        } else if entry_count >= SMALL_TABLE_ENTRY_COUNT
            && other_count + entry_count >= limits.timers_in_all
        {
            limit_hits.add_hits(Limit::TimersInAll, self.entries.evict_oldest() as u64);
        }
        self.swept_count = self.entries.len();
    }
}

#[derive(Debug)]
pub(super) struct StateTables<V> {
    tables: Vec<StateTable<V>>,
    /// The contribution of `tables` to the total entry count of all sources.
    share: UsageHandle,
}

impl<V: Timestamped> StateTables<V> {
    pub(super) fn new(share: UsageHandle) -> Self {
        Self { tables: Vec::new(), share }
    }

    pub(super) fn entry_count(&self) -> usize {
        self.share.usage()
    }

    pub(super) fn get_entry_count(&self, table_index: usize) -> usize {
        self.tables[table_index].entries.len()
    }

    pub(super) fn get(&self, table_index: usize, key: u64) -> Option<&V> {
        self.tables[table_index].entries.get(key)
    }

    /// Returns the value of `key` for a write at `now`. Inserting a new key may evict older
    /// entries.
    #[inline]
    pub(super) fn get_or_insert_entry(
        &mut self,
        table: usize,
        key: u64,
        now: Micros,
        limits: &Limits,
        limit_hits: &mut LimitHits,
    ) -> &mut V {
        let table = &mut self.tables[table];
        let previous_count = table.entries.len();
        if previous_count >= SMALL_TABLE_ENTRY_COUNT.min(table.get_limit(limits).1)
            && table.entries.get(key).is_none()
        {
            table.reserve_entry(
                now,
                self.share.get_total_usage().saturating_sub(previous_count),
                limits,
                limit_hits,
            );
            self.share.set_usage(self.share.usage() - previous_count + table.entries.len());
        }
        table.entries.get_or_insert_default(key, || self.share.set_usage(self.share.usage() + 1))
    }

    /// Applies `update` to the table at `table_index`, and updates the entry count. `update` must
    /// not insert entries.
    #[inline]
    pub(super) fn update_table(&mut self, table_index: usize, update: impl FnOnce(&mut LruMap<V>)) {
        let entries = &mut self.tables[table_index].entries;
        let previous_count = entries.len();
        update(entries);
        self.share.set_usage(self.share.usage() - previous_count + entries.len());
    }

    pub(super) fn update_all_tables(&mut self, update: impl Fn(&mut LruMap<V>)) {
        for table_index in 0..self.tables.len() {
            self.update_table(table_index, &update);
        }
    }

    /// Sweeps each table that has more than `SMALL_TABLE_ENTRY_COUNT` entries and whose last sweep
    /// was more than its window before `now`.
    pub(super) fn prune_all_tables(&mut self, now: Micros) {
        if self.entry_count() <= SMALL_TABLE_ENTRY_COUNT {
            return;
        }
        for table in &mut self.tables {
            if let Some(window) = table.spec.window
                && table.entries.len() > SMALL_TABLE_ENTRY_COUNT
                && now.saturating_sub(table.swept_time) > window
            {
                table.prune_expired(window, now, Micros::MAX);
            }
        }
        self.update_entry_count();
    }

    /// Reorders the tables to follow `specs`, and creates an empty table for each new spec.
    pub(super) fn migrate_to_specs(&mut self, specs: impl Iterator<Item = TableSpec>) {
        let mut previous_entries: foldhash::HashMap<_, _> =
            self.tables.drain(..).map(|table| (table.spec.rule_hash, table.entries)).collect();
        self.tables = specs
            .map(|spec| StateTable {
                entries: previous_entries.remove(&spec.rule_hash).unwrap_or_default(),
                spec,
                swept_count: 0,
                swept_time: Micros::MIN,
            })
            .collect();
        self.update_entry_count();
    }

    pub(super) fn save<T>(&self, save_value: impl Fn(&V) -> T) -> saved::RuleTables<T> {
        let nonempty_tables = self.tables.iter().filter(|table| table.entries.len() > 0);
        nonempty_tables
            .map(|table| (table.spec.rule_hash, table.entries.save(&save_value)))
            .collect()
    }

    pub(super) fn restore<T>(
        &mut self,
        saved: saved::RuleTables<T>,
        restore_value: impl Fn(T) -> V,
    ) {
        for (rule_hash, saved) in saved {
            if let Some(table) =
                self.tables.iter_mut().find(|table| table.spec.rule_hash == rule_hash)
            {
                for (key, value) in saved {
                    *table.entries.get_or_insert_default(key, || ()) = restore_value(value);
                }
            }
        }
        self.update_entry_count();
    }

    fn update_entry_count(&mut self) {
        self.share.set_usage(self.tables.iter().map(|table| table.entries.len()).sum());
    }
}
