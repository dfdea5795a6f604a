//! Computes each record's time, and infers the year and time zone that its timestamp omits.
//!
//! Only [`Clock::observe_record`] advances a clock, and every command calls it for every record.
//! The results therefore do not depend on which records' times are requested.
//!
//! The *anchor* is the last computed time. A *correction* is the amount to add to earlier inferred
//! times after their year or time zone proves wrong.

mod year;
mod zone;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::RawRecord;
use super::timestamp::{ParsedTimestamp, TimeValue, TimestampBuffer, get_minute_key};
use crate::saved;
use crate::time::{Arrival, DAY, Micros, SECOND};
use year::find_nearest_midnight;

/// The maximum number of additional timestamps parsed per minute of log time while the time zone is
/// unconfirmed.
const MAX_ZONE_RETRY_COUNT: u8 = 16;

/// The configured time zone and year for timestamps that omit them.
#[derive(Clone, Debug)]
pub struct TimestampDefaults {
    pub zone: TimeZone,
    pub year: Option<i16>,
}

impl Default for TimestampDefaults {
    fn default() -> Self {
        Self { zone: TimeZone::UTC, year: None }
    }
}

/// A record's time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RecordTime {
    pub time: Micros,
    /// The year or time zone was inferred, so corrections apply to `time`.
    pub is_inferred: bool,
}

impl RecordTime {
    pub fn save(self) -> saved::RecordTime {
        (self.time, self.is_inferred)
    }

    pub fn restore((time, is_inferred): saved::RecordTime) -> Self {
        Self { time, is_inferred }
    }

    /// Returns `record_time`. If it is `None`, returns a synthetic time for proximity checks:
    /// `raw_record.line_number` multiplied by 100 ms.
    #[inline]
    pub fn from_time_or_line(record_time: Option<Self>, raw_record: &RawRecord) -> Self {
        record_time
            .unwrap_or(Self { time: raw_record.line_number as i64 * 100_000, is_inferred: false })
    }

    pub fn apply_correction(&mut self, correction: Micros) {
        if self.is_inferred {
            self.time += correction;
        }
    }
}

/// The time, year and time zone state of one source.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    /// The unparsed text of the last timestamp.
    last_timestamp: TimestampBuffer,
    /// The date and minute of `last_timestamp`. Stored separately, because loading bytes that were
    /// just copied stalls the CPU on every line.
    last_minute: [u64; 2],
    /// The last computed time, at most a minute before `last_timestamp`.
    anchor: Option<Micros>,
    /// The year was inferred from the file's modification time, so later records may correct it.
    is_year_guessed: bool,
    /// Whether a timestamp with an inferred year or time zone has been observed.
    has_inferred: bool,
    /// The UTC offset learned from other timestamps, if it differs from the configured zone's.
    learned_offset: Option<Micros>,
    is_offset_confirmed: bool,
    retry_count: u8,
    /// Whether the last parsed timestamp had an explicit time zone.
    was_zoned: Option<bool>,
    /// The month and day of the last yearless timestamp, and the local midnight of that date.
    current_date: Option<(i8, i8, Micros)>,
    correction: Micros,
}

impl Clock {
    /// Advances the clock to `raw_record`. Parses about one timestamp per minute of log time, and
    /// returns whether the timestamp of `raw_record` was parsed.
    #[inline(always)]
    pub fn observe_record(
        &mut self,
        raw_record: &RawRecord,
        defaults: &TimestampDefaults,
        arrival: Arrival,
    ) -> bool {
        let timestamp = if raw_record.header.timestamp.is_empty() {
            raw_record.wrapper_timestamp
        } else {
            raw_record.header.timestamp
        };
        let Some(minute) = get_minute_key(timestamp) else { return false };
        let has_reference_time =
            || !raw_record.wrapper_timestamp.is_empty() || matches!(arrival, Arrival::Live(_));
        let should_parse =
            minute != self.last_minute || self.retry_count > 0 && has_reference_time();
        if should_parse {
            let retry_count = if minute == self.last_minute {
                self.retry_count - 1
            } else {
                MAX_ZONE_RETRY_COUNT
            };
            let Some(is_zone_confirmed) = self.update_from_timestamps(
                raw_record.header.timestamp,
                raw_record.wrapper_timestamp,
                defaults,
                arrival,
            ) else {
                return false;
            };
            self.last_minute = minute;
            self.retry_count = if is_zone_confirmed { 0 } else { retry_count };
        }
        self.last_timestamp.set(timestamp);
        should_parse
    }

    /// Returns the time of `raw_record`, which must be the last observed record. Uses the first
    /// available of: the header timestamp, the wrapper timestamp, the `arrival` time of live input,
    /// and `last_timestamp`.
    pub fn get_record_time(
        &self,
        raw_record: &RawRecord,
        defaults: &TimestampDefaults,
        arrival: Arrival,
    ) -> Option<RecordTime> {
        let wrapper = || ParsedTimestamp::parse(raw_record.wrapper_timestamp);
        let Some(timestamp) = ParsedTimestamp::parse(raw_record.header.timestamp).or_else(wrapper)
        else {
            return match arrival {
                Arrival::Live(time) => Some(RecordTime { time, is_inferred: false }),
                Arrival::Before(_) => self.resolve_timestamp(
                    ParsedTimestamp::parse(self.last_timestamp.as_bytes())?,
                    defaults,
                ),
            };
        };
        let mut record_time = self.resolve_timestamp(timestamp, defaults)?;
        if timestamp.is_whole_second
            && let Some(precise_time) = wrapper().and_then(ParsedTimestamp::to_utc)
            // The container runtime's timestamp is slightly later than the record's, possibly in
            // the next second.
            && (0..SECOND + SECOND / 10).contains(&(precise_time - record_time.time))
        {
            record_time.time = precise_time;
        }
        Some(record_time)
    }

    /// Returns the time of the last record that had a timestamp.
    pub fn get_last_time(&self, defaults: &TimestampDefaults) -> Option<Micros> {
        Some(
            self.resolve_timestamp(
                ParsedTimestamp::parse(self.last_timestamp.as_bytes())?,
                defaults,
            )?
            .time,
        )
    }

    /// The current log time, accurate to about two minutes.
    pub fn approximate_time(&self) -> Option<Micros> {
        self.anchor
    }

    /// Whether the year is based only on the file's modification time.
    pub fn is_year_guessed(&self) -> bool {
        self.is_year_guessed
    }

    /// Takes the pending correction, which the caller adds to earlier inferred times.
    pub fn take_correction(&mut self) -> Option<Micros> {
        (self.correction != 0).then(|| std::mem::take(&mut self.correction))
    }

    pub fn save(&self) -> saved::TimestampState {
        let Self {
            anchor: reference_time,
            is_year_guessed,
            has_inferred,
            learned_offset,
            is_offset_confirmed,
            current_date,
            ..
        } = *self;
        let last_timestamp = saved::Bytes(self.last_timestamp.as_bytes().into());
        saved::TimestampState {
            last_timestamp,
            reference_time,
            is_year_inferred: is_year_guessed,
            has_inferred,
            learned_offset,
            is_offset_confirmed,
            cached_date: current_date,
        }
    }

    pub fn restore(saved: saved::TimestampState) -> Self {
        let saved::TimestampState {
            last_timestamp,
            reference_time,
            is_year_inferred: is_year_guessed,
            has_inferred,
            learned_offset,
            is_offset_confirmed,
            cached_date: current_date,
        } = saved;
        let was_zoned =
            ParsedTimestamp::parse(&last_timestamp.0).map(|timestamp| timestamp.to_utc().is_some());
        let mut timestamp_buffer = TimestampBuffer::default();
        timestamp_buffer.set(&last_timestamp.0);
        Self {
            last_timestamp: timestamp_buffer,
            anchor: reference_time,
            is_year_guessed,
            has_inferred,
            learned_offset,
            is_offset_confirmed,
            was_zoned,
            current_date,
            ..Self::default()
        }
    }

    fn resolve_timestamp(
        &self,
        timestamp: ParsedTimestamp,
        defaults: &TimestampDefaults,
    ) -> Option<RecordTime> {
        let local_time = self.get_local_time(timestamp)?;
        let is_inferred = timestamp.to_utc().is_none();
        Some(RecordTime {
            time: if is_inferred {
                local_time - self.get_utc_offset(local_time, defaults)
            } else {
                local_time
            },
            is_inferred,
        })
    }

    /// Returns the time of `timestamp` without subtracting an inferred UTC offset.
    fn get_local_time(&self, timestamp: ParsedTimestamp) -> Option<Micros> {
        match (timestamp.time, self.current_date) {
            (TimeValue::Utc(time) | TimeValue::Local(time), _) => Some(time),
            (
                TimeValue::Yearless { month, day, since_midnight },
                Some((cached_month, cached_day, midnight)),
            ) if (month, day) == (cached_month, cached_day) => Some(midnight + since_midnight),
            (TimeValue::Yearless { month, day, since_midnight }, _) => {
                Some(find_nearest_midnight(month, day, self.anchor?)? + since_midnight)
            }
        }
    }

    /// Updates the year, UTC offset and anchor from `record_timestamp` and the wrapper timestamp
    /// `wrapper`. Returns whether the time zone is confirmed, or `None` if no time can be computed
    /// from either timestamp.
    #[inline(never)]
    fn update_from_timestamps(
        &mut self,
        record_timestamp: &[u8],
        wrapper: &[u8],
        defaults: &TimestampDefaults,
        arrival: Arrival,
    ) -> Option<bool> {
        let (timestamp, wrapper) =
            match (ParsedTimestamp::parse(record_timestamp), ParsedTimestamp::parse(wrapper)) {
                (Some(record_timestamp), wrapper) => (record_timestamp, wrapper),
                (None, wrapper) => (wrapper?, None),
            };
        let local_time = match timestamp.time {
            TimeValue::Utc(time) | TimeValue::Local(time) => {
                self.correct_guessed_year(time);
                time
            }
            TimeValue::Yearless { month, day, since_midnight } => {
                if let Some(TimeValue::Utc(dated_time) | TimeValue::Local(dated_time)) =
                    wrapper.map(|timestamp| timestamp.time)
                {
                    self.correct_guessed_year(dated_time);
                    if self.anchor.is_none_or(|anchor| (anchor - dated_time).abs() > DAY) {
                        self.anchor = Some(dated_time);
                    }
                }
                self.resolve_midnight(month, day, since_midnight, defaults, arrival)?
                    + since_midnight
            }
        };
        let is_zoned = timestamp.to_utc().is_some();
        let runtime_time = wrapper.and_then(ParsedTimestamp::to_utc);
        if self.was_zoned.replace(is_zoned) == Some(!is_zoned) && runtime_time.is_none() {
            self.infer_offset_from_previous(timestamp, defaults);
        }
        let is_zone_confirmed = is_zoned
            || self.infer_offset_from_delivery(local_time, runtime_time, defaults, arrival);
        self.anchor = Some(self.resolve_timestamp(timestamp, defaults)?.time);
        self.has_inferred |= !is_zoned;
        Some(is_zone_confirmed)
    }

    fn apply_correction(&mut self, correction: Micros) {
        self.correction += if self.has_inferred { correction } else { 0 };
        self.anchor = self.anchor.map(|anchor| anchor + correction);
    }
}

fn to_civil_datetime(local_time: Micros) -> DateTime {
    Offset::UTC.to_datetime(Timestamp::from_microsecond(local_time).unwrap_or_default())
}
