//! Fingerprints the last lines read from a file, to skip them in a file that repeats them.

use std::io;

use xxhash_rust::xxh3::xxh3_64;

use super::TimestampParser;
use super::head_fingerprint::{MIN_DISTINCTIVE_LINE_COUNT, count_distinct};
use crate::input::content::RandomAccess;
use crate::input::position::{AdvanceResult, Chunk, Position};
use crate::time::Micros;

const FINGERPRINT_LINE_COUNT: usize = 8;

#[derive(Clone, Debug, Default)]
pub(super) struct TailFingerprint {
    /// The line hashes, oldest first.
    pub(super) line_hashes: Vec<u64>,
    /// The last timestamp in the fingerprinted lines.
    pub(super) last_time: Option<Micros>,
}

/// A file that may begin with lines that were read from the previous file.
pub(super) struct Successor {
    /// The first timestamp in the file.
    pub(super) first_time: Option<Micros>,
    pub(super) modified: Micros,
    /// Whether the file replaced the previous file, as after `tail` or a second download.
    pub(super) is_rewrite: bool,
    /// The offset up to which the file matches the previous file's checksums.
    pub(super) matching_bytes: Option<u64>,
    /// The number of bytes read from the previous file, which bounds the overlap.
    pub(super) max_overlap_bytes: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Overlap {
    None,
    /// The lines before this offset were already read from the previous file.
    Until(u64),
    /// All lines now in the file were already read from the previous file.
    All,
}

impl TailFingerprint {
    pub(super) fn extend(
        &mut self,
        block: &[u8],
        modified: Micros,
        parse_timestamp: TimestampParser,
    ) {
        let without_last_byte = &block[..block.len().saturating_sub(1)];
        let start = memchr::memrchr_iter(b'\n', without_last_byte)
            .nth(FINGERPRINT_LINE_COUNT - 1)
            .map_or(0, |end| end + 1);
        let mut last: Vec<_> = split_lines(&block[start..]).collect();
        last.reverse();
        let previous_time = if last.len() < FINGERPRINT_LINE_COUNT { self.last_time } else { None };
        self.last_time =
            last.iter().find_map(|line| parse_timestamp(line, modified)).or(previous_time);
        self.line_hashes.extend(last.iter().rev().map(|line| xxh3_64(line)));
        self.line_hashes.drain(..self.line_hashes.len().saturating_sub(FINGERPRINT_LINE_COUNT));
    }

    /// Searches `content`, the successor's bytes, for the fingerprinted lines.
    pub(super) fn find_overlap(
        &self,
        content: &mut impl RandomAccess,
        successor: &Successor,
        max_line_bytes: usize,
        parse_timestamp: TimestampParser,
    ) -> io::Result<Overlap> {
        // Lines that a program is likely to repeat are not evidence of an overlap.
        let min_line_count = match (self.last_time, successor.is_rewrite) {
            (Some(last), _) if successor.first_time.is_some_and(|first| first > last) => {
                return Ok(Overlap::None);
            }
            (Some(_), true) => 1,
            (Some(_), false) => 2,
            (None, true) => MIN_DISTINCTIVE_LINE_COUNT,
            (None, false) => return Ok(Overlap::None),
        };
        if count_distinct(&self.line_hashes) < min_line_count.max(2) {
            return Ok(Overlap::None);
        }
        let read_boundary = successor.matching_bytes.zip(self.last_time);
        let mut position = Position::default();
        let mut recent_hashes = Vec::new();
        let mut offset = 0;
        let mut overlap_end = None;
        let buffer = &mut Vec::new();
        while overlap_end.is_none() && offset <= successor.max_overlap_bytes {
            offset = position.offset();
            let step = position.advance(content, buffer, max_line_bytes, |chunk| {
                let Chunk::Lines(block) = chunk else { return };
                overlap_end = split_lines(block).find_map(|line| {
                    let is_newer = |(matched_offset, last)| {
                        offset >= matched_offset
                            && parse_timestamp(line, successor.modified) > Some(last)
                    };
                    if read_boundary.is_some_and(is_newer) {
                        return Some(offset);
                    }
                    offset += line.len() as u64;
                    recent_hashes.push(xxh3_64(line));
                    recent_hashes
                        .drain(..recent_hashes.len().saturating_sub(self.line_hashes.len()));
                    (self.line_hashes.ends_with(&recent_hashes)
                        && count_distinct(&recent_hashes) >= min_line_count)
                        .then_some(offset)
                });
            })?;
            if step != AdvanceResult::More {
                break;
            }
        }
        Ok(match overlap_end {
            Some(end) => Overlap::Until(end),
            None if read_boundary.is_some() => Overlap::All,
            None => Overlap::None,
        })
    }
}

fn split_lines(block: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = block;
    std::iter::from_fn(move || {
        let end = memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1);
        rest.split_off(..end).filter(|line| !line.is_empty())
    })
}
