//! An external merge sort of audit events by time.
//!
//! Events are sorted in batches, and written in compressed blocks to an unnamed temporary file. The
//! blocks are then merged, and only blocks with overlapping time ranges are in memory at once.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;
use zstd::bulk::{Compressor, Decompressor};

use super::order::is_in_order;
use super::{AuditEventQueue, InputStatus};
use crate::record::Header;
use crate::time::Micros;

const BATCH_BYTES: usize = 2 << 20;
const BLOCK_BYTES: usize = 64 << 10;
/// The compressed blocks stay in memory up to this size, which corresponds to about 100 MB of
/// uncompressed events.
const MAX_IN_MEMORY_BYTES: usize = 8 << 20;
const COMPRESSION_LEVEL: i32 = 1;

pub struct AuditEventSorter {
    /// The header of each event that is not yet in a block, and the event's range in `text`.
    batch: Vec<(BlockEventHeader, Range<usize>)>,
    text: Vec<u8>,
    /// The time of the last event that was written.
    latest_time: Micros,
    files: IndexSet<Arc<Path>>,
    spool: SpooledTempFile,
    compressor: Compressor<'static>,
    decompressor: Decompressor<'static>,
    blocks: Vec<Block>,
    /// The time of each unfinished block's next event, and the block's index in `blocks`.
    queue: BinaryHeap<Reverse<(Micros, usize)>>,
    sorted: AuditEventQueue,
}

/// The header that precedes each event's text in a block. It is never part of the saved state.
#[derive(Serialize, Deserialize)]
struct BlockEventHeader {
    time: Micros,
    line_number: u64,
    file_index: Option<usize>,
    timestamp_range: Range<usize>,
    text_length: usize,
}

struct Block {
    file_range: Range<u64>,
    /// The decompressed events. Empty before the first event is read and after the last.
    bytes: Vec<u8>,
    /// The unread range of `bytes`.
    unread_range: Range<usize>,
}

impl AuditEventSorter {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            batch: Vec::new(),
            text: Vec::new(),
            latest_time: Micros::MIN,
            files: IndexSet::new(),
            spool: SpooledTempFile::new(MAX_IN_MEMORY_BYTES),
            compressor: Compressor::new(COMPRESSION_LEVEL)?,
            decompressor: Decompressor::new()?,
            blocks: Vec::new(),
            queue: BinaryHeap::new(),
            sorted: AuditEventQueue::default(),
        })
    }

    /// Drains `unsorted`. An event without a timestamp gets the time of the preceding event.
    pub fn add_events(&mut self, unsorted: &mut AuditEventQueue) -> io::Result<()> {
        while let Some(event) = unsorted.pop_event() {
            let text = event.header.text;
            let previous_time =
                self.batch.last().map_or(self.latest_time, |(header, _)| header.time);
            let header = BlockEventHeader {
                time: event.header.utc_time().unwrap_or(previous_time),
                line_number: event.line_number,
                file_index: event.file.map(|path| self.files.insert_full(path).0),
                timestamp_range: event.header.timestamp_range(),
                text_length: text.len(),
            };
            self.batch.push((header, self.text.len()..self.text.len() + text.len()));
            self.text.extend_from_slice(text);
            if self.text.len() >= BATCH_BYTES {
                self.write_batch()?;
            }
        }
        unsorted.compact();
        Ok(())
    }

    /// Must be called after the last event of each stream.
    pub fn end_stream(&mut self) -> io::Result<()> {
        self.sorted.may_have_duplicates |= std::mem::replace(&mut self.sorted.is_used, true);
        self.write_batch()?;
        self.latest_time = Micros::MIN;
        Ok(())
    }

    /// Returns a queue with the oldest remaining events, and `InputStatus::Ended` if no further
    /// events follow. No events may be added after the first call.
    pub fn read_sorted_events(&mut self) -> io::Result<(&mut AuditEventQueue, InputStatus)> {
        while self.sorted.buffer_bytes() < BLOCK_BYTES
            && let Some(Reverse((_, index))) = self.queue.pop()
        {
            self.read_event(index)?;
        }
        let status = if self.queue.is_empty() { InputStatus::Ended } else { InputStatus::Behind };
        Ok((&mut self.sorted, status))
    }

    fn write_batch(&mut self) -> io::Result<()> {
        let mut batch = std::mem::take(&mut self.batch);
        let times = batch.iter().map(|(header, _)| header.time);
        if !is_in_order([self.latest_time].into_iter().chain(times)) {
            batch.sort_by_key(|(header, _)| header.time);
            self.latest_time = Micros::MIN;
            self.sorted.may_have_duplicates = true;
        }
        let mut bytes = Vec::new();
        for (header, text) in batch {
            // Events that are out of order by at most `REORDER_TOLERANCE` keep their original
            // order.
            self.latest_time = self.latest_time.max(header.time);
            if bytes.is_empty() {
                self.queue.push(Reverse((self.latest_time, self.blocks.len())));
            }
            postcard::to_extend(&BlockEventHeader { time: self.latest_time, ..header }, &mut bytes)
                .map_err(io::Error::other)?;
            bytes.extend_from_slice(&self.text[text]);
            if bytes.len() >= BLOCK_BYTES {
                self.write_block(&mut bytes)?;
            }
        }
        self.text.clear();
        if bytes.is_empty() { Ok(()) } else { self.write_block(&mut bytes) }
    }

    fn write_block(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let compressed = self.compressor.compress(bytes)?;
        self.spool.write_all(&compressed)?;
        let start = self.blocks.last().map_or(0, |block| block.file_range.end);
        let file_range = start..start + compressed.len() as u64;
        self.blocks.push(Block { file_range, bytes: Vec::new(), unread_range: 0..bytes.len() });
        bytes.clear();
        Ok(())
    }

    /// Moves the next event of `blocks[index]` to `sorted`.
    fn read_event(&mut self, index: usize) -> io::Result<()> {
        let Block { file_range, bytes, unread_range } = &mut self.blocks[index];
        if bytes.is_empty() {
            let mut compressed = vec![0; (file_range.end - file_range.start) as usize];
            self.spool.seek(SeekFrom::Start(file_range.start))?;
            self.spool.read_exact(&mut compressed)?;
            *bytes = self.decompressor.decompress(&compressed, unread_range.end)?;
        }
        let (header, remainder) = split_header(&bytes[unread_range.clone()])?;
        let (text, remainder) = remainder.split_at(header.text_length);
        let file = header.file_index.map(|file| Arc::clone(&self.files[file]));
        self.sorted.push_event(
            &Header::from_audit_event(text, header.timestamp_range),
            header.line_number,
            file,
            0,
        );
        unread_range.start = unread_range.end - remainder.len();
        if remainder.is_empty() {
            *bytes = Vec::new();
        } else {
            self.queue.push(Reverse((split_header(remainder)?.0.time, index)));
        }
        Ok(())
    }
}

fn split_header(bytes: &[u8]) -> io::Result<(BlockEventHeader, &[u8])> {
    postcard::take_from_bytes(bytes).map_err(io::Error::other)
}
