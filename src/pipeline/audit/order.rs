//! Checks whether audit events are ordered by time, as in the log of a single API server.
//!
//! Files are sampled, so the cost is independent of their size.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::record::parse_event_time;
use crate::time::{Micros, SECOND};

/// Requests that complete within this interval can be logged in any order.
const REORDER_TOLERANCE: Micros = SECOND;

/// The number of evenly spaced samples per file, and the size of each.
const SAMPLE_COUNT: u64 = 256;
const SAMPLE_BYTES: usize = 16 << 10;

pub(super) fn is_in_order(times: impl IntoIterator<Item = Micros>) -> bool {
    let mut latest_time = Micros::MIN;
    times.into_iter().all(|time| {
        latest_time = latest_time.max(time);
        latest_time.abs_diff(time) <= REORDER_TOLERANCE as u64
    })
}

/// Whether the event times sampled from `files` are in order. Returns false if a file cannot be
/// sampled because it is compressed, inside an archive or in a cloud provider's format.
pub fn check_file_order<'p>(files: impl Iterator<Item = &'p Path>) -> bool {
    let times: Option<Vec<_>> = files.map(sample_event_times).collect();
    times.is_some_and(|times| !times.is_empty() && is_in_order(times.concat()))
}

fn sample_event_times(path: &Path) -> Option<Vec<Micros>> {
    let file = File::open(path).ok()?;
    let length = file.metadata().ok()?.len();
    let mut times = Vec::new();
    let mut sample = [0; SAMPLE_BYTES];
    let step = SAMPLE_BYTES.max((length / SAMPLE_COUNT) as usize);
    for offset in (0..length).step_by(step) {
        let byte_count = file.read_at(&mut sample, offset).ok()?;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &sample[..byte_count]).chain([byte_count]) {
            times.extend(parse_event_time(&sample[start..end]));
            start = end;
        }
    }
    (length == 0 || !times.is_empty()).then_some(times)
}
