//! Lease semantics, for the Lease watch and the audit log alike.
//!
//! A [`LeaseTracker`] is given each write of a Lease, and emits JSON records that the `lease-watch`
//! pack maps to metrics.
//!
//! - A **key** is a lease's `NAMESPACE/NAME`.
//! - A **term** is one holder's uninterrupted tenure.
//! - An **acquisition** is a write that starts a term, a **renewal** is a new `renewTime` within a
//!   term, and a **release** is a write that empties the holder.
//! - An **interval** is the time between two consecutive renewals. An interval never spans two
//!   terms, a change of duration, or writes that were not observed.

mod inference;
mod record;

use std::collections::BTreeMap;

pub use inference::OpaqueWrite;
use record::{LeaseRecord, Message};
pub use record::{RECORD_SOURCE, RecordBuffer};

use crate::saved::Lease as LeaseState;
use crate::time::{MINUTE, Micros, SECOND, to_seconds};

/// A holder is regular after at least this many consecutive similar intervals whose sum is at least
/// `MIN_REGULAR_DURATION`.
const MIN_REGULAR_INTERVAL_COUNT: u32 = 3;
const MIN_REGULAR_DURATION: Micros = 15 * SECOND;
/// A time between renewals that exceeds both this value and the lease's duration is not recorded as
/// an interval, because it indicates that the lease or the log was not in use.
const MAX_INTERVAL: Micros = 10 * MINUTE;
/// The default for a missing `leaseDurationSeconds`, used to detect a step of the holder's clock.
const DEFAULT_DURATION_SECONDS: i64 = 15;
/// The maximum difference between `acquireTime` and `renewTime` in an acquisition. client-go reads
/// the clock once for both fields, but other clients read the clock once per field.
const ACQUIRE_TIME_TOLERANCE: Micros = 1000;
const MAX_HOLDER_CHARS: usize = 512;

/// The fields of a Lease's `spec` that the tracker reads. Times are by the holder's clock.
#[derive(Clone, Debug, Default)]
pub struct LeaseSpec {
    /// Empty if the lease is not held.
    pub holder: String,
    pub duration_seconds: Option<i64>,
    pub acquire_time: Option<Micros>,
    pub renew_time: Option<Micros>,
}

/// When a write was observed.
#[derive(Clone, Copy)]
pub struct Observation {
    /// The observation time, from ctrlog's clock for the watch and from the API server's clock for
    /// the audit log.
    pub time: Micros,
    /// Whether `time` is the time of the write, as opposed to the time at which a backlog was
    /// received.
    pub is_live: bool,
}

/// The last known state of each lease, by key.
#[derive(Default)]
pub struct LeaseTracker {
    leases: BTreeMap<String, LeaseState>,
    /// The time of the last deletion. An older write must not add an untracked lease, because that
    /// lease may be the deleted lease.
    last_deletion_time: Micros,
}

impl LeaseTracker {
    pub fn restore(leases: BTreeMap<String, LeaseState>) -> Self {
        Self { leases, last_deletion_time: 0 }
    }

    pub fn save(&self) -> BTreeMap<String, LeaseState> {
        self.leases.clone()
    }

    /// Returns the last fully observed `spec` of the lease `key`, to which a patch can be applied.
    /// Returns `None` if the lease is untracked or its state is inferred.
    pub fn get_spec(&self, key: &str) -> Option<LeaseSpec> {
        let state = self.leases.get(key).filter(|state| !state.is_inferred)?;
        Some(LeaseSpec {
            holder: state.holder.clone(),
            duration_seconds: state.duration_seconds,
            acquire_time: state.acquire_time,
            renew_time: state.renew_time,
        })
    }

    /// Applies a complete list of the leases whose keys start with `prefix`. Returns whether any
    /// known lease changed without being observed.
    pub fn apply_list(
        &mut self,
        prefix: &str,
        listed: BTreeMap<String, LeaseSpec>,
        now: Micros,
        output: &mut RecordBuffer,
    ) -> bool {
        let mut has_gap = self.retain_leases(
            |key| !key.starts_with(prefix) || listed.contains_key(key),
            now,
            output,
        );
        for (key, spec) in listed {
            let mut state = new_state(spec, now);
            let previous = self.leases.get(&key);
            let same_term = previous.filter(|previous| is_same_term(previous, &state));
            if same_term.is_some_and(|previous| previous.renew_time == state.renew_time) {
                continue;
            }
            has_gap |= previous.is_some();
            let was_regular = previous.is_some_and(|previous| previous.is_regular);
            if same_term.is_some_and(|previous| previous.duration_seconds == state.duration_seconds)
            {
                state.is_regular = was_regular;
            } else {
                state.is_regular = was_regular && !is_held(&state);
                output.push(&LeaseRecord::without_state(Message::Reset, &key, now));
            }
            let record = LeaseRecord::new(Message::Listed, &key, &state, now);
            output.push(&LeaseRecord { expired: is_expired(&state, now), ..record });
            self.leases.insert(key, state);
        }
        has_gap
    }

    /// Applies a write whose `spec` is known. If `key` is not tracked, the write is treated as the
    /// creation of the lease.
    pub fn apply_write(
        &mut self,
        key: &str,
        spec: LeaseSpec,
        observation: Observation,
        output: &mut RecordBuffer,
    ) {
        let mut state = new_state(spec, observation.time);
        let absent = LeaseState::default();
        let previous = self.leases.get(key).unwrap_or(&absent);
        let is_same_term = is_same_term(previous, &state);
        if is_same_term && (!is_held(&state) || previous.renew_time == state.renew_time) {
            return self.apply_edit(key, &state, output);
        }
        let time = match state.renew_time {
            Some(renewed) if is_held(&state) && !observation.is_live => {
                renewed.min(state.observation_time)
            }
            _ => state.observation_time,
        };
        if !is_same_term || previous.duration_seconds != state.duration_seconds {
            output.push(&LeaseRecord::without_state(Message::Reset, key, time));
        }
        if !is_held(&state) {
            state.is_regular = previous.is_regular;
            output.push(&LeaseRecord::new(Message::Released, key, &state, time));
        } else if is_same_term {
            let interval = apply_renewal(previous, &mut state, observation.is_live).map(to_seconds);
            let record = LeaseRecord::new(Message::Renewed, key, &state, time);
            output.push(&LeaseRecord { interval, ..record });
        } else {
            // The previous holder may have released the lease during a gap in observation.
            let is_takeover = is_held(previous) && !previous.precedes_gap;
            let taken_from = is_takeover.then(|| strip_holder_suffix(&previous.holder));
            let record = LeaseRecord::new(Message::Acquired, key, &state, time);
            output.push(&LeaseRecord { taken_from, ..record });
        }
        self.store_state(key, state);
    }

    /// Applies a write that neither renews the lease nor changes its term.
    fn apply_edit(&mut self, key: &str, edited: &LeaseState, output: &mut RecordBuffer) {
        if !self.leases.contains_key(key) {
            self.store_state(key, edited.clone());
        }
        let Some(state) = self.leases.get_mut(key) else { return };
        state.acquire_time = edited.acquire_time;
        state.renew_time = edited.renew_time;
        let previous_duration =
            std::mem::replace(&mut state.duration_seconds, edited.duration_seconds);
        if is_held(state) && previous_duration != state.duration_seconds {
            state.was_renewal = false;
            output.push(&LeaseRecord::without_state(Message::Reset, key, edited.observation_time));
            output.push(&LeaseRecord::new(Message::Listed, key, state, edited.observation_time));
        }
    }

    /// Applies an update of a lease that existed before observation began, and whose previous
    /// `spec` is therefore unknown. The update is an acquisition only if its `acquireTime` is
    /// within `ACQUIRE_TIME_TOLERANCE` of its `renewTime`.
    pub fn apply_first_write(
        &mut self,
        key: &str,
        spec: LeaseSpec,
        time: Micros,
        output: &mut RecordBuffer,
    ) {
        let mut state = new_state(spec, time);
        let message = match (state.acquire_time, state.renew_time) {
            _ if !is_held(&state) => Message::Released,
            (Some(acquired), Some(renewed))
                if (renewed - acquired).abs() < ACQUIRE_TIME_TOLERANCE =>
            {
                Message::Acquired
            }
            _ => Message::Renewed,
        };
        state.was_renewal = message == Message::Renewed;
        state.was_live = true;
        let mut interval = None;
        if let Some(previous) = self.leases.get(key)
            && state.was_renewal
            && previous.holder == strip_holder_suffix(&state.holder)
        {
            // The previous write's `renewTime` is unknown, so the interval is between event times.
            let mut by_event_time = LeaseState {
                renew_time: Some(time),
                observation_time: time,
                ..LeaseState::default()
            };
            interval = apply_renewal(previous, &mut by_event_time, true).map(to_seconds);
        } else {
            output.push(&LeaseRecord::without_state(Message::Reset, key, time));
        }
        output.push(&LeaseRecord { interval, ..LeaseRecord::new(message, key, &state, time) });
        self.store_state(key, state);
    }

    /// Returns whether a write at `time` is late: older than the last write of the lease `key`, or
    /// than `last_deletion_time` if `key` is untracked. Merged audit logs can contain late writes.
    /// A late write of a held lease emits a renewal record unless `holder` differs from the current
    /// holder, and changes no state.
    pub fn apply_if_late(
        &self,
        key: &str,
        holder: Option<&str>,
        time: Micros,
        output: &mut RecordBuffer,
    ) -> bool {
        // A write that is older by `MAX_INTERVAL` or more indicates a clock correction, and is not
        // late.
        let is_before = |last_time: Micros| (1..MAX_INTERVAL).contains(&(last_time - time));
        let Some(state) = self.leases.get(key) else { return is_before(self.last_deletion_time) };
        let is_late = is_before(state.observation_time);
        if is_late && is_held(state) && holder.is_none_or(|holder| holder == state.holder) {
            output.push(&LeaseRecord::new(Message::Renewed, key, state, time));
        }
        is_late
    }

    /// Emits a record for a write that failed with the HTTP status `code`, if `code` is 401, 403,
    /// 429 or 5xx and the lease `key` is held. A 409 conflict is not counted as a failure. An
    /// untracked lease gets no record, so that a denied client cannot create series.
    pub fn apply_failure(
        &self,
        key: &str,
        code: u16,
        error: &str,
        time: Micros,
        output: &mut RecordBuffer,
    ) {
        if matches!(code, 401 | 403 | 429 | 500..) && self.leases.get(key).is_some_and(is_held) {
            let record = LeaseRecord::without_state(Message::WriteFailed, key, time);
            output.push(&LeaseRecord { code: Some(code), error, ..record });
        }
    }

    /// Records that writes may have been missed, so that no interval spans the missed writes.
    pub fn mark_gap(&mut self) {
        for state in self.leases.values_mut() {
            state.was_renewal = false;
            state.precedes_gap = true;
        }
    }

    /// Whether [`Self::get_spec`] returns `Some` for `key`.
    pub fn has_spec(&self, key: &str) -> bool {
        self.leases.get(key).is_some_and(|state| !state.is_inferred)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.leases.contains_key(key)
    }

    pub fn delete_lease(&mut self, key: &str, time: Micros, output: &mut RecordBuffer) {
        self.leases.remove(key);
        self.last_deletion_time = time;
        output.push(&LeaseRecord::without_state(Message::Deleted, key, time));
    }

    pub fn delete_namespace(&mut self, namespace: &str, time: Micros, output: &mut RecordBuffer) {
        self.last_deletion_time = time;
        // `0` follows `/` in ASCII, so this range is the keys that start with `NAMESPACE/`.
        let keys = format!("{namespace}/")..format!("{namespace}0");
        for (key, _) in self.leases.extract_if(keys, |_, _| true) {
            output.push(&LeaseRecord::without_state(Message::Deleted, &key, time));
        }
    }

    /// Deletes the leases for which `is_kept` is false, and returns whether there were any.
    pub fn retain_leases(
        &mut self,
        is_kept: impl Fn(&str) -> bool,
        time: Micros,
        output: &mut RecordBuffer,
    ) -> bool {
        let previous_count = self.leases.len();
        for (key, _) in self.leases.extract_if(.., |key, _| !is_kept(key)) {
            output.push(&LeaseRecord::without_state(Message::Deleted, &key, time));
        }
        self.leases.len() < previous_count
    }

    /// If more than `max_count` leases are tracked, deletes the least recently written leases until
    /// 90% of `max_count` remain. Returns the number of deleted leases.
    pub fn evict_oldest(
        &mut self,
        max_count: usize,
        time: Micros,
        output: &mut RecordBuffer,
    ) -> usize {
        if self.leases.len() <= max_count {
            return 0;
        }
        let mut keys_by_age: Vec<_> =
            self.leases.iter().map(|(key, state)| (state.observation_time, key.clone())).collect();
        keys_by_age.sort_unstable();
        keys_by_age.truncate(self.leases.len() - max_count + max_count / 10);
        for (_, key) in &keys_by_age {
            self.delete_lease(key, time, output);
        }
        keys_by_age.len()
    }

    /// Stores `state` under `key`. Allocates a `String` for `key` only if the lease is new.
    fn store_state(&mut self, key: &str, state: LeaseState) {
        if let Some(previous) = self.leases.get_mut(key) {
            *previous = state;
        } else {
            self.leases.insert(key.into(), state);
        }
    }
}

/// Returns `holder` without its random suffix. The result is the name of a pod or a node.
pub fn strip_holder_suffix(holder: &str) -> &str {
    holder.split('_').next().unwrap_or(holder)
}

fn truncate_holder(mut holder: String) -> String {
    if holder.len() > MAX_HOLDER_CHARS {
        holder = holder.chars().take(MAX_HOLDER_CHARS).collect();
    }
    holder
}

fn new_state(spec: LeaseSpec, observation_time: Micros) -> LeaseState {
    LeaseState {
        holder: truncate_holder(spec.holder),
        duration_seconds: spec.duration_seconds,
        acquire_time: spec.acquire_time,
        renew_time: spec.renew_time,
        observation_time,
        ..LeaseState::default()
    }
}

fn is_held(state: &LeaseState) -> bool {
    state.is_inferred || !state.holder.is_empty()
}

fn is_expired(state: &LeaseState, now: Micros) -> bool {
    let (Some(renewed), Some(duration)) = (state.renew_time, state.duration_seconds) else {
        return false;
    };
    is_held(state) && renewed.saturating_add(duration.saturating_mul(SECOND)) < now
}

/// Whether `previous` and `current` belong to the same term. A process that restarts under the same
/// identity writes a new `acquireTime`. Some clients write a new `acquireTime` with every renewal,
/// so a changed `acquireTime` starts a term only if the lease had expired.
fn is_same_term(previous: &LeaseState, current: &LeaseState) -> bool {
    let gap_seconds =
        current.renew_time.zip(previous.renew_time).map(|(new, old)| (new - old) / SECOND);
    let had_expired = gap_seconds >= previous.duration_seconds;
    previous.holder == current.holder
        && (previous.acquire_time == current.acquire_time || !had_expired)
}

/// Updates the renewal statistics of `current` from `previous`. Returns the renew interval, or
/// `None` if no valid interval can be measured.
fn apply_renewal(previous: &LeaseState, current: &mut LeaseState, is_live: bool) -> Option<Micros> {
    current.was_renewal = true;
    current.was_live = is_live;
    current.is_regular = previous.is_regular;
    if !previous.was_renewal || previous.duration_seconds != current.duration_seconds {
        return None;
    }
    let interval = current.renew_time? - previous.renew_time?;
    let duration_seconds = current.duration_seconds.unwrap_or(DEFAULT_DURATION_SECONDS);
    let excess_seconds =
        (interval - (current.observation_time - previous.observation_time)) / SECOND;
    let is_clock_step = previous.was_live && is_live && excess_seconds > duration_seconds;
    let was_unused = interval > MAX_INTERVAL && interval / SECOND > duration_seconds;
    if interval <= 0 || is_clock_step || was_unused {
        return None;
    }
    let is_similar = interval < previous.interval * 3 / 2 && previous.interval < interval * 3 / 2;
    let (count, total) = if is_similar { previous.steady_intervals } else { (0, 0) };
    let (count, total) = (count.saturating_add(1), total.saturating_add(interval));
    current.interval = interval;
    current.steady_intervals = (count, total);
    let is_before_expiry =
        current.duration_seconds.is_none_or(|duration| interval / SECOND < duration);
    current.is_regular |=
        is_before_expiry && count >= MIN_REGULAR_INTERVAL_COUNT && total >= MIN_REGULAR_DURATION;
    Some(interval)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// Applies `steps`, each a `(holder, renewTime, observation time)` tuple with times in seconds.
    /// Returns each record's message and interval, followed by `!` if the holder is regular. A step
    /// whose holder starts with `*` is applied as a list instead of a write.
    fn apply_steps(steps: &[(&str, i64, i64)]) -> Vec<String> {
        let (mut tracker, mut output) = (LeaseTracker::default(), RecordBuffer::default());
        for &(holder, renew_second, seen_second) in steps {
            let spec = LeaseSpec {
                holder: holder.trim_start_matches('*').into(),
                duration_seconds: Some(15),
                acquire_time: None,
                renew_time: Some(renew_second * SECOND),
            };
            let time = seen_second * SECOND;
            if holder.starts_with('*') {
                tracker.apply_list("", [("a/b".into(), spec)].into(), time, &mut output);
            } else {
                tracker.apply_write("a/b", spec, Observation { time, is_live: true }, &mut output);
            }
        }
        let records = serde_json::Deserializer::from_slice(&output.lines).into_iter::<Value>();
        let describe_record = |record: Value| {
            let interval =
                record.get("interval").map(|interval| format!(" {interval}")).unwrap_or_default();
            let mark = if record["regular"] == 1 { "!" } else { "" };
            format!("{}{interval}{mark}", &record["msg"].as_str().unwrap()[6..])
        };
        records.map(Result::unwrap).map(describe_record).filter(|text| text != "reset").collect()
    }

    #[test]
    fn no_interval_spans_a_change_of_holder_or_missed_events() {
        let steps = [
            ("a", 0, 0),
            ("a", 1, 1),
            ("a", 3, 3),
            ("b", 19, 19),
            ("b", 20, 20),
            ("*b", 60, 60),
            ("b", 62, 62),
            ("b", 64, 64),
        ];
        assert_eq!(
            apply_steps(&steps),
            [
                "acquired",
                "renewed",
                "renewed 2.0",
                "acquired",
                "renewed",
                "listed",
                "renewed",
                "renewed 2.0"
            ]
        );
    }

    #[test]
    fn an_edit_is_no_renewal_and_a_clock_that_is_set_is_no_stall() {
        let steps =
            [("*a", 0, 0), ("a", 2, 2), ("a", 2, 3), ("a", 304, 4), ("a", 6, 6), ("a", 14, 14)];
        assert_eq!(apply_steps(&steps), ["listed", "renewed", "renewed", "renewed", "renewed 8.0"]);
    }

    #[test]
    fn a_holder_is_regular_after_three_like_intervals_and_until_the_next_one() {
        let steps = [0, 1, 7, 13, 19].map(|time| ("a", time, time));
        let records = apply_steps(&[&steps[..], &[("", 20, 20), ("b", 21, 21)]].concat());
        assert_eq!(records[3..], ["renewed 6.0", "renewed 6.0!", "released!", "acquired"]);
    }
}
