//! Times and durations, as whole microseconds.

use std::time::SystemTime;

/// A timestamp in microseconds since the Unix epoch, or a duration in microseconds.
pub type Micros = i64;
pub const SECOND: Micros = 1_000_000;
pub const MINUTE: Micros = 60 * SECOND;
pub const HOUR: Micros = 60 * MINUTE;
pub const DAY: Micros = 24 * HOUR;

/// The reader's estimate of the time at which a block of lines was written.
#[derive(Clone, Copy, Debug)]
pub enum Arrival {
    /// The lines were just written. The value is the current time.
    Live(Micros),
    /// The lines were written at or before this time.
    Before(Micros),
}

impl Arrival {
    /// The latest time at which the lines can have been written.
    pub fn latest_time(self) -> Micros {
        let (Self::Live(time) | Self::Before(time)) = self;
        time
    }
}

/// Converts a time or a duration to seconds.
pub fn to_seconds(micros: Micros) -> f64 {
    micros as f64 / SECOND as f64
}

/// Converts a system clock or file metadata time. Returns 0 if `time` is out of range.
pub fn to_micros(time: SystemTime) -> Micros {
    jiff::Timestamp::try_from(time).map_or(0, |time| time.as_microsecond())
}

pub fn now() -> Micros {
    to_micros(SystemTime::now())
}

/// The inclusive time range of `--since` and `--until`. Records outside it are not counted.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeWindow {
    pub since: Option<Micros>,
    pub until: Option<Micros>,
}

impl TimeWindow {
    #[inline(always)]
    pub fn is_set(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// Whether `time` precedes `since`. A missing `time` precedes every timestamp.
    #[inline(always)]
    pub fn is_before_start(&self, time: Option<Micros>) -> bool {
        self.since.is_some() && time < self.since
    }

    pub fn is_after_end(&self, time: Option<Micros>) -> bool {
        self.until.is_some() && time > self.until
    }
}
