//! The state of `changed` and `over`: a rule's previous matches with one key.

use std::collections::VecDeque;

use super::tables::Timestamped;
use crate::record::RecordTime;
use crate::rules::RateGate;
use crate::saved;
use crate::time::Micros;

#[derive(Clone, Debug, Default)]
pub(super) struct MatchHistory {
    /// The hash of the last value of `changed`.
    value_hash: Option<u64>,
    /// The times of the most recent matches, oldest first.
    pub(super) match_times: VecDeque<RecordTime>,
}

impl Timestamped for MatchHistory {
    fn last_time(&self) -> Option<Micros> {
        self.match_times.back().map(|record_time| record_time.time)
    }
}

impl MatchHistory {
    /// Stores `value`, and returns whether it differs from the previous value.
    pub(super) fn update_value(&mut self, value: u64, now: RecordTime) -> bool {
        self.match_times.clear();
        self.match_times.push_back(now);
        self.value_hash.replace(value) != Some(value)
    }

    /// Stores a match at `now`, and returns whether more than `over.threshold` matches are within
    /// `over.window`.
    pub(super) fn record_match(&mut self, over: &RateGate, now: RecordTime) -> bool {
        while self
            .match_times
            .pop_front_if(|first| (now.time - first.time).abs() >= over.window)
            .is_some()
        {}
        self.match_times.push_back(now);
        let excess_count = self.match_times.len().saturating_sub(over.threshold);
        self.match_times.drain(..excess_count);
        excess_count > 0
    }

    pub(super) fn save(&self) -> saved::MatchHistory {
        saved::MatchHistory {
            value: self.value_hash,
            match_times: self.match_times.iter().map(|record_time| record_time.save()).collect(),
        }
    }

    pub(super) fn restore(saved: saved::MatchHistory) -> Self {
        Self {
            value_hash: saved.value,
            match_times: saved.match_times.into_iter().map(RecordTime::restore).collect(),
        }
    }
}
