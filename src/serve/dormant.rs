//! **Dormant** streams have saved state but are not followed, because no input matches them.
//!
//! Their state is retained, so a mistyped input or an unmounted volume loses no counts.

use foldhash::HashMap;

use crate::limits::Limits;
use crate::saved;
use crate::time::{DAY, Micros};

const RETENTION_PERIOD: Micros = 7 * DAY;
const MAX_STREAM_COUNT: usize = 5000;

/// Maps a stream name to the time at which the stream became dormant and its series count.
#[derive(Default)]
pub(super) struct DormantStreams(HashMap<String, (Micros, usize)>);

impl DormantStreams {
    pub(super) fn add_stream(&mut self, stream: &mut saved::Stream, now: Micros) {
        let series = stream
            .sources
            .iter()
            .flat_map(|source| &source.series)
            .map(|series| series.labels.len())
            .sum();
        self.0.insert(
            stream.identity.name.clone(),
            (*stream.unmatched_since.get_or_insert(now), series),
        );
    }

    pub(super) fn contains(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(super) fn remove(&mut self, name: &str) -> bool {
        self.0.remove(name).is_some()
    }

    /// Removes and returns the streams older than `RETENTION_PERIOD`, and then the oldest streams
    /// until the stream count and series count are within their limits.
    pub(super) fn take_expired(&mut self, now: Micros, limits: &Limits) -> Vec<String> {
        let mut series_count: usize = self.0.values().map(|(_, series_count)| series_count).sum();
        let exceeds_limits = |stream_count: usize, series_count: usize, dormant_since: Micros| {
            stream_count > MAX_STREAM_COUNT
                || series_count > limits.series
                || now - dormant_since > RETENTION_PERIOD
        };
        let oldest_time = self.0.values().map(|(dormant_since, _)| *dormant_since).min();
        if !oldest_time
            .is_some_and(|dormant_since| exceeds_limits(self.0.len(), series_count, dormant_since))
        {
            return Vec::new();
        }
        let mut streams: Vec<_> = self.0.drain().collect();
        streams.sort_by_key(|(_, (dormant_since, _))| std::cmp::Reverse(*dormant_since));
        let mut expired_names = Vec::new();
        while let Some(&(_, (dormant_since, stream_series_count))) = streams.last()
            && exceeds_limits(streams.len(), series_count, dormant_since)
        {
            series_count -= stream_series_count;
            expired_names.extend(streams.pop().map(|(name, _)| name));
        }
        self.0.extend(streams);
        expired_names
    }
}
