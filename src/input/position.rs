//! A read offset in a log, with checksums of earlier bytes that identify the log by content.

use std::io;

use memchr::{memchr, memrchr};
use xxhash_rust::xxh3::xxh3_64;

use super::StreamItem;
use super::content::{BLOCK_BYTES, RandomAccess};
use crate::saved;
use crate::time::Arrival;

/// The number of bytes before a checksum's offset that its hash covers.
const CHECKSUM_WINDOW_BYTES: u64 = 1024;
/// Checksums are dense below this offset, to distinguish logs that have similar heads.
const DENSE_CHECKSUM_BYTES: u64 = 8192;

#[derive(Clone, Copy, Debug)]
struct Checksum {
    offset: u64,
    hash: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Position {
    /// The offset of the first unconsumed byte. A partial line is not consumed unless it is skipped
    /// or flushed.
    offset: u64,
    /// Whether `offset` is inside a line that is being skipped.
    is_skipping_line: bool,
    /// The checksums in offset order: after the first line, at growing intervals, and at `offset`.
    checksums: Vec<Checksum>,
}

pub(super) enum Chunk<'a> {
    Lines(&'a [u8]),
    /// The first bytes of a line that exceeds the line length limit.
    OversizedLineStart(&'a [u8]),
    OversizedLineContinuation(&'a [u8]),
}

impl<'a> Chunk<'a> {
    pub(super) fn into_item(self, arrival: Arrival) -> StreamItem<'a> {
        match self {
            Self::Lines(block) => StreamItem::Lines(block, arrival),
            Self::OversizedLineStart(start) => StreamItem::OversizedLineStart(start),
            Self::OversizedLineContinuation(continuation) => {
                StreamItem::OversizedLineContinuation(continuation)
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AdvanceResult {
    More,
    End,
    /// Only a line without a trailing newline remains.
    PartialLine,
    /// The bytes before `offset` no longer match their checksum.
    Changed,
}

/// The result of comparing a file's content with the checksums of a `Position`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ContentMatch {
    Full,
    /// The content matches up to the requested `max_offset`.
    UpToLimit,
    /// The content matches up to this offset, and ends before the next checksum.
    Prefix(u64),
    Different,
}

impl Position {
    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    pub(super) fn save(&self) -> saved::Position {
        let checksums =
            self.checksums.iter().map(|checksum| (checksum.offset, checksum.hash)).collect();
        saved::Position {
            offset: self.offset,
            is_skipping_line: self.is_skipping_line,
            offset_hashes: checksums,
        }
    }

    pub(super) fn restore(saved: saved::Position) -> Self {
        let checksums = saved
            .offset_hashes
            .into_iter()
            .map(|(offset, hash)| Checksum { offset, hash })
            .collect();
        Self { offset: saved.offset, is_skipping_line: saved.is_skipping_line, checksums }
    }

    /// Reads one block and passes its complete lines to `emit`.
    pub(super) fn advance(
        &mut self,
        content: &mut impl RandomAccess,
        buffer: &mut Vec<u8>,
        max_line_bytes: usize,
        mut emit: impl FnMut(Chunk),
    ) -> io::Result<AdvanceResult> {
        let mut requested_bytes = BLOCK_BYTES;
        let step = loop {
            // A single read covers the checksum window and the new bytes, so that the file cannot
            // be truncated between verifying the checksum and reading the new bytes.
            let checksum = self.checksums.last().filter(|checksum| checksum.offset == self.offset);
            let lookback_bytes =
                checksum.map_or(0, |checksum| checksum.offset.min(CHECKSUM_WINDOW_BYTES)) as usize;
            let view = content.read_range(
                self.offset - lookback_bytes as u64,
                lookback_bytes + requested_bytes,
                buffer,
            )?;
            if checksum.is_some_and(|checksum| {
                view.get(..lookback_bytes).map(xxh3_64) != Some(checksum.hash)
            }) {
                break AdvanceResult::Changed;
            }
            let data = &view[lookback_bytes..];
            let is_last = data.len() < requested_bytes;
            let padding_bytes = data.iter().take_while(|&&byte| byte == 0).count();
            let consumed_bytes = if self.is_skipping_line {
                let end = memchr(b'\n', data);
                self.is_skipping_line = end.is_none();
                let consumed_bytes = end.map_or(data.len(), |end| end + 1);
                if consumed_bytes > 0 {
                    emit(Chunk::OversizedLineContinuation(&data[..consumed_bytes]));
                }
                consumed_bytes
            } else if padding_bytes > 0 && (padding_bytes < data.len() || !is_last) {
                padding_bytes
            } else if let Some(end) = find_last_line_end(data) {
                emit(Chunk::Lines(&data[..=end]));
                end + 1
            } else if data.len() > max_line_bytes.saturating_add(1) {
                emit(Chunk::OversizedLineStart(data));
                self.is_skipping_line = true;
                data.len()
            } else if is_last {
                0
            } else {
                requested_bytes = (requested_bytes * 4).min(max_line_bytes.saturating_add(2));
                continue;
            };
            self.consume_bytes(view, lookback_bytes, consumed_bytes);
            break match (is_last, &data[consumed_bytes..]) {
                (true, []) => AdvanceResult::End,
                (true, _) if consumed_bytes == 0 => AdvanceResult::PartialLine,
                _ => AdvanceResult::More,
            };
        };
        Ok(if content.has_error_pending() { AdvanceResult::More } else { step })
    }

    /// Passes the final partial line to `emit` as a complete line.
    pub(super) fn flush_partial_line(
        &mut self,
        content: &mut impl RandomAccess,
        buffer: &mut Vec<u8>,
        mut emit: impl FnMut(Chunk),
    ) -> io::Result<()> {
        let lookback_bytes = self.offset.min(CHECKSUM_WINDOW_BYTES) as usize;
        let mut requested_bytes = BLOCK_BYTES;
        loop {
            let view = content.read_range(
                self.offset - lookback_bytes as u64,
                lookback_bytes + requested_bytes,
                buffer,
            )?;
            let rest = view.get(lookback_bytes..).unwrap_or_default();
            if rest.len() < requested_bytes {
                if !rest.is_empty() {
                    emit(Chunk::Lines(rest));
                    self.consume_bytes(view, lookback_bytes, rest.len());
                }
                return Ok(());
            }
            requested_bytes *= 4;
        }
    }

    /// Moves to the first line that starts after `offset`, unless `offset` was already reached.
    pub(super) fn skip_to_offset(&mut self, offset: u64) {
        if offset > self.offset {
            self.offset = offset;
            self.is_skipping_line = true;
        }
    }

    /// Compares `content` with the checksums up to `max_offset`.
    pub(super) fn compare_content(
        &self,
        content: &mut impl RandomAccess,
        max_offset: u64,
    ) -> io::Result<ContentMatch> {
        let buffer = &mut Vec::new();
        for (index, checksum) in self.checksums.iter().enumerate() {
            if checksum.offset > max_offset {
                return Ok(ContentMatch::UpToLimit);
            }
            let length = checksum.offset.min(CHECKSUM_WINDOW_BYTES);
            let window = content.read_range(checksum.offset - length, length as usize, buffer)?;
            if window.len() < length as usize && index > 0 {
                return Ok(ContentMatch::Prefix(self.checksums[index - 1].offset));
            } else if xxh3_64(window) != checksum.hash {
                return Ok(ContentMatch::Different);
            }
        }
        Ok(ContentMatch::Full)
    }

    /// Advances `offset` by `consumed_bytes` and adds checksums for those bytes. `view` starts
    /// `lookback_bytes` before `offset`.
    fn consume_bytes(&mut self, view: &[u8], lookback_bytes: usize, consumed_bytes: usize) {
        let start = self.offset - lookback_bytes as u64;
        let compute_checksum = |end: usize| {
            let offset = start + end as u64;
            Some(Checksum {
                offset,
                hash: xxh3_64(
                    &view[end.checked_sub(offset.min(CHECKSUM_WINDOW_BYTES) as usize)?..end],
                ),
            })
        };
        // Dense checksums identify a copy that is shorter than the bytes read.
        let mut search_index = lookback_bytes;
        while let Some(end) = memchr(b'\n', &view[search_index..lookback_bytes + consumed_bytes])
            .map(|end| search_index + end + 1)
            .filter(|&end| start + (end as u64) < DENSE_CHECKSUM_BYTES)
        {
            self.add_checksum(compute_checksum(end));
            search_index = (end + end / 8).min(lookback_bytes + consumed_bytes);
        }
        self.offset += consumed_bytes as u64;
        if consumed_bytes > 0 {
            self.add_checksum(compute_checksum(lookback_bytes + consumed_bytes));
        }
    }

    fn add_checksum(&mut self, checksum: Option<Checksum>) {
        let Some(checksum) = checksum.filter(|checksum| {
            self.checksums.last().is_none_or(|last| last.offset < checksum.offset)
        }) else {
            return;
        };
        if matches!(self.checksums[..], [.., earlier, last] if last.offset < get_next_checksum_offset(earlier.offset))
        {
            self.checksums.pop();
        }
        self.checksums.push(checksum);
    }
}

/// Returns the index of the last newline in `data`. If there is none, returns the index of the last
/// carriage return that is not the final byte of `data`.
fn find_last_line_end(data: &[u8]) -> Option<usize> {
    memrchr(b'\n', data).or_else(|| memrchr(b'\r', data.split_last()?.1))
}

/// The minimum offset of the next permanent checksum after `offset`.
fn get_next_checksum_offset(offset: u64) -> u64 {
    if offset < DENSE_CHECKSUM_BYTES { offset + offset / 8 } else { offset * 2 }
}
