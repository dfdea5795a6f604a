//! Decides by timestamps whether one file continues another with no lines missing between them.

use std::io;

use super::TimestampParser;
use super::tail_fingerprint::TailFingerprint;
use crate::input::content::{BLOCK_BYTES, RandomAccess};
use crate::input::position::{AdvanceResult, Chunk, Position};
use crate::time::Micros;

/// The number of lines at the start of a file from which its line interval is measured.
const SAMPLE_LINE_COUNT: usize = 32;

/// Whether the first timestamp of `content` follows `previous_time` at the file's median line
/// interval. One missing line doubles the interval, so the threshold is 1.5 times the median.
pub(super) fn is_continuation(
    content: &mut impl RandomAccess,
    previous_time: Micros,
    modified: Micros,
    time_of_line: TimestampParser,
) -> bool {
    let buffer = &mut Vec::new();
    let times: Vec<_> = (content.read_range(0, BLOCK_BYTES, buffer).unwrap_or_default())
        .split_inclusive(|&byte| byte == b'\n')
        .filter(|line| line.ends_with(b"\n"))
        .filter_map(|line| time_of_line(line, modified))
        .take(SAMPLE_LINE_COUNT)
        .collect();
    let mut intervals: Vec<_> = times.windows(2).map(|pair| pair[1].abs_diff(pair[0])).collect();
    intervals.sort_unstable();
    let median = intervals.get(intervals.len().saturating_sub(1) / 2).copied().unwrap_or(0);
    times
        .first()
        .is_some_and(|first| first.abs_diff(previous_time) <= median.saturating_add(median / 2))
}

/// Reads `content` to its end and returns the last timestamp in it.
pub(super) fn read_last_time(
    content: &mut impl RandomAccess,
    modified: Micros,
    max_line_bytes: usize,
    time_of_line: TimestampParser,
) -> io::Result<Option<Micros>> {
    let mut position = Position::default();
    let mut buffer = Vec::new();
    let mut tail_fingerprint = TailFingerprint::default();
    let mut last_time = None;
    let mut record_time = |chunk: Chunk| {
        if let Chunk::Lines(block) = chunk {
            tail_fingerprint.extend(block, modified, time_of_line);
            last_time = tail_fingerprint.last_time.or(last_time);
        }
    };
    while position.advance(content, &mut buffer, max_line_bytes, &mut record_time)?
        == AdvanceResult::More
    {}
    Ok(last_time)
}
