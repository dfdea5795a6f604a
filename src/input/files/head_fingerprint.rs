//! Fingerprints the head of a file, so that copies are found without comparing all pairs of files.

use std::io;

use xxhash_rust::xxh3::xxh3_64;

use super::TimestampParser;
use crate::input::content::RandomAccess;
use crate::time::Micros;

/// The number of bytes that are searched for the first timestamp.
const HEAD_BYTES: usize = 8192;
/// Without a timestamp, this many distinct consecutive lines identify a log.
pub(super) const MIN_DISTINCTIVE_LINE_COUNT: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct HeadFingerprint {
    pub(super) first_line_hash: u64,
    /// The hash of all bytes through the first line with a timestamp, if there is such a line.
    pub(super) timestamp_prefix_hash: Option<u64>,
}

impl HeadFingerprint {
    /// Whether `self` and `other` can be the fingerprints of a file and its copy.
    pub(super) fn is_compatible_with(self, other: Self) -> bool {
        self.first_line_hash == other.first_line_hash
            && self
                .timestamp_prefix_hash
                .zip(other.timestamp_prefix_hash)
                .is_none_or(|(left, right)| left == right)
    }
}

/// The properties of a file's first [`HEAD_BYTES`].
#[derive(Default)]
pub(super) struct FileHead {
    /// `None` until the file has a complete line.
    pub(super) fingerprint: Option<HeadFingerprint>,
    pub(super) first_time: Option<Micros>,
    /// Whether two programs are unlikely to write this head, so that a match indicates a copy.
    pub(super) is_distinctive: bool,
    pub(super) is_empty: bool,
}

impl FileHead {
    pub(super) fn read(
        content: &mut impl RandomAccess,
        modified: Micros,
        parse_timestamp: TimestampParser,
    ) -> io::Result<Self> {
        let buffer = &mut Vec::new();
        let text = content.read_range(0, HEAD_BYTES, buffer)?;
        let is_line_truncated = text.len() == HEAD_BYTES && !text.contains(&b'\n');
        let lines = text
            .split_inclusive(|&byte| byte == b'\n')
            .filter(|line| is_line_truncated || line.ends_with(b"\n"));
        let mut start = Self { is_empty: text.is_empty(), ..Self::default() };
        let mut hashes = Vec::new();
        let mut end = 0;
        for line in lines {
            start.first_time = parse_timestamp(line, modified);
            end += line.len();
            hashes.push(xxh3_64(line));
            if start.first_time.is_some() {
                break;
            }
        }
        let timestamp_prefix_hash = start.first_time.map(|_| xxh3_64(&text[..end]));
        start.fingerprint = hashes
            .first()
            .map(|&first_line_hash| HeadFingerprint { first_line_hash, timestamp_prefix_hash });
        start.is_distinctive =
            start.first_time.is_some() || count_distinct(&hashes) >= MIN_DISTINCTIVE_LINE_COUNT;
        Ok(start)
    }
}

pub(super) fn count_distinct(hashes: &[u64]) -> usize {
    hashes.iter().collect::<foldhash::HashSet<_>>().len()
}
