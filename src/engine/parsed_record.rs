//! The record that the source processor matches and passes to the action executor.

use crate::record::{RawRecord, Record, RecordTime};

/// A raw record with its parsed fields and time.
pub(super) struct ParsedRecord<'s> {
    pub(super) raw_record: &'s RawRecord<'s>,
    pub(super) record: &'s Record<'s>,
    /// `None` if no rule or observer needs the time, or the log has no timestamps.
    pub(super) record_time: Option<RecordTime>,
    /// The number of records that this value represents. Exceeds 1 only when records are counted by
    /// level in bulk.
    pub(super) record_count: u64,
    /// Whether the field prefilter has already filtered the candidate clauses.
    pub(super) is_prefiltered: bool,
}

impl ParsedRecord<'_> {
    #[inline]
    pub(super) fn time_or_fallback(&self) -> RecordTime {
        RecordTime::from_time_or_line(self.record_time, self.raw_record)
    }
}
