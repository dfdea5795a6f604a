//! Implements `once`: detects a match that duplicates an event which was already logged.
//!
//! A *statement* is the hash of the logging call that wrote a record. With `across_statements`, a
//! match duplicates only an event that its own statement has not logged yet.

use super::tables::{StateTables, Timestamped};
use crate::limits::{Limit, LimitHits, Limits};
use crate::record::RecordTime;
use crate::rules::Deduplication;
use crate::saved;
use crate::time::Micros;

/// The number of time buckets per `once.window`. Equal events in one bucket share an `EventGroup`,
/// which bounds the group count during a burst.
const WINDOW_BUCKET_COUNT: Micros = 16;
const MAX_GROUP_COUNT_PER_KEY: usize = 256;
/// The maximum number of statements stored per event. Matches from further statements are
/// duplicates.
const MAX_STATEMENT_COUNT: usize = 16;

/// The properties of a match that `once` compares.
pub(super) struct EventOccurrence {
    pub(super) key: u64,
    /// The hash of the `by_if_present` value.
    pub(super) detail_hash: Option<u64>,
    pub(super) statement: u64,
    pub(super) record_time: RecordTime,
}

/// A group of events with equal `detail_hash` that the same statements have logged.
#[derive(Clone, Debug)]
pub(super) struct EventGroup {
    /// The time of the latest event in the group.
    pub(super) record_time: RecordTime,
    detail_hash: Option<u64>,
    statements: Vec<u64>,
    event_count: u64,
}

impl EventGroup {
    pub(super) fn save(&self) -> saved::DeduplicatedEvent {
        let Self { record_time, detail_hash, statements: statement_hashes, event_count } =
            self.clone();
        saved::DeduplicatedEvent {
            record_time: record_time.save(),
            detail_hash,
            statement_hashes,
            event_count,
        }
    }

    pub(super) fn restore(saved: saved::DeduplicatedEvent) -> Self {
        let saved::DeduplicatedEvent { record_time, detail_hash, statement_hashes, event_count } =
            saved;
        Self {
            record_time: RecordTime::restore(record_time),
            detail_hash,
            statements: statement_hashes,
            event_count,
        }
    }

    fn is_within_window(&self, time: Micros, once: &Deduplication) -> bool {
        (time - self.record_time.time).abs() <= once.window
    }
}

impl Timestamped for Vec<EventGroup> {
    fn last_time(&self) -> Option<Micros> {
        self.iter().map(|group| group.record_time.time).max()
    }
}

impl EventOccurrence {
    /// Stores the match in `event_groups`, and returns whether it duplicates an earlier event.
    pub(super) fn check_duplicate(
        &self,
        event_groups: &mut StateTables<Vec<EventGroup>>,
        once: &Deduplication,
        limits: &Limits,
        limit_hits: &mut LimitHits,
    ) -> bool {
        let Self { key, detail_hash, statement, record_time } = *self;
        let groups =
            event_groups.get_or_insert_entry(once.index, key, record_time.time, limits, limit_hits);
        groups.retain(|group| {
            group.event_count > 0 && group.is_within_window(record_time.time, once)
        });

        let can_duplicate =
            |group: &EventGroup| !once.across_statements || !group.statements.contains(&statement);
        let exact_index = groups
            .iter()
            .rposition(|group| group.detail_hash == detail_hash && can_duplicate(group));
        let find_partial_match = || {
            groups.iter().rposition(|group| {
                (group.detail_hash.is_none() || detail_hash.is_none()) && can_duplicate(group)
            })
        };
        let duplicate_index = exact_index.or_else(find_partial_match);

        let mut event =
            EventGroup { record_time, detail_hash, statements: Vec::new(), event_count: 1 };
        if let Some(original) = duplicate_index.map(|index| &mut groups[index]) {
            original.event_count -= 1;
            event = EventGroup {
                detail_hash: original.detail_hash.or(detail_hash),
                event_count: 1,
                ..original.clone()
            };
        }
        if once.across_statements && event.statements.len() < MAX_STATEMENT_COUNT {
            event.statements.push(statement);
        }
        insert_event(groups, event, (once.window / WINDOW_BUCKET_COUNT).max(1), limit_hits);
        duplicate_index.is_some()
    }
}

fn insert_event(
    groups: &mut Vec<EventGroup>,
    event: EventGroup,
    bucket_duration: Micros,
    limit_hits: &mut LimitHits,
) {
    let is_mergeable = |group: &&mut EventGroup| {
        group.detail_hash == event.detail_hash
            && group.statements == event.statements
            && group.record_time.time / bucket_duration == event.record_time.time / bucket_duration
    };
    if let Some(existing_group) = groups.iter_mut().rfind(is_mergeable) {
        existing_group.record_time = event.record_time;
        existing_group.event_count += 1;
        return;
    }
    if groups.len() == MAX_GROUP_COUNT_PER_KEY {
        limit_hits.add_hits(Limit::Timers, groups.remove(0).event_count);
    }
    groups.push(event);
}
