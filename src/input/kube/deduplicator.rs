//! Deduplicates the lines of a pod log across requests.
//!
//! The `sinceTime` parameter has a resolution of one second, and timestamps can decrease slightly
//! when a program writes to both stdout and stderr. Each request therefore overlaps the previous
//! request, and the hashes of the lines in the overlap window are stored.

use std::collections::BTreeSet;

use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use crate::time::{Micros, SECOND};

const OVERLAP_DURATION: Micros = 2 * SECOND;

/// The timestamp and hash of each line in the overlap window.
#[derive(Default)]
pub(super) struct LineDeduplicator(pub(super) BTreeSet<(Micros, u64)>);

#[derive(Debug, PartialEq)]
pub(super) enum LineClass {
    New,
    Duplicate,
    /// The timestamp precedes the overlap window.
    BeforeWindow,
}

impl LineDeduplicator {
    pub(super) fn newest_time(&self) -> Option<Micros> {
        self.0.last().map(|(time, _)| *time)
    }

    /// Returns the start of the overlap window, which is the `sinceTime` of the next request.
    pub(super) fn get_window_start(&self) -> Option<Micros> {
        self.newest_time()
            .map(|newest_time| newest_time.div_euclid(SECOND) * SECOND - OVERLAP_DURATION)
    }

    pub(super) fn classify_line(&mut self, time: Micros, line: &[u8]) -> LineClass {
        if self.get_window_start().is_some_and(|window_start| time < window_start) {
            return LineClass::BeforeWindow;
        }
        if !self.0.insert((time, xxh3_64(line))) {
            return LineClass::Duplicate;
        }
        while self.0.first().map(|(time, _)| *time) < self.get_window_start() {
            self.0.pop_first();
        }
        LineClass::New
    }
}

/// Returns the timestamp at the start of `line` and its length in bytes. Returns `None` for a line
/// without a timestamp, such as a kubelet error message or the remainder of a truncated line.
pub(super) fn parse_timestamp_prefix(line: &[u8]) -> Option<(Micros, usize)> {
    let length = line.iter().take(40).position(|&byte| byte == b' ')?;
    let time: Timestamp = str::from_utf8(&line[..length]).ok()?.parse().ok()?;
    Some((time.as_microsecond(), length))
}
