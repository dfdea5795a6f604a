//! Reads a cursor's file, and decides when the file is complete and can be closed.

use std::io;

use tracing::debug;

use super::{
    Cursor, LATE_WRITE_TIMEOUT, Location, MAX_REPEATED_DECOMPRESSION_BYTES, Remainder, WriterKind,
};
use crate::input::content::{BLOCK_BYTES, Content, Prefix, SAMPLE_BYTES};
use crate::input::files::continuity::is_continuation;
use crate::input::files::tail_fingerprint::{Overlap, Successor};
use crate::input::files::{FileContext, TimestampParser};
use crate::input::position::{AdvanceResult, Chunk, ContentMatch};
use crate::input::{ReadContext, ReadStatus, StreamItem};
use crate::time::{Arrival, Micros, SECOND};

/// How long a writer may keep appending to a file that was moved out of the log's directory.
const MOVED_FILE_WRITE_TIMEOUT: Micros = 60 * SECOND;
/// Two writes within this interval may have the same modification time.
const TIME_GRANULARITY: Micros = SECOND / 10;
/// Lines are `Arrival::Live` if the previous read and the modification time are within this
/// duration of now, and at most `MAX_LIVE_BYTES` are unread. More unread bytes may be an old log
/// that was appended to the file.
const MAX_LIVE_AGE: Micros = 8 * SECOND;
const MAX_LIVE_BYTES: u64 = 256 << 10;

impl Cursor {
    pub fn skip_to_end(&mut self, file_context: &FileContext) -> io::Result<()> {
        self.open_content(&file_context.files)?;
        let Some(content) = &mut self.content else { return Ok(()) };
        let buffer = &mut Vec::new();
        if content.is_compressed() {
            self.mark_as_copy();
            self.close();
            return Ok(());
        }
        let mut update_fingerprint = |chunk: Chunk| {
            if let Chunk::Lines(block) = chunk {
                self.tail_fingerprint.extend(
                    block,
                    self.version.modified,
                    file_context.time_of_line,
                );
            }
        };
        while self.position.advance(
            content,
            buffer,
            file_context.limits.line_bytes,
            &mut update_fingerprint,
        )? == AdvanceResult::More
        {
            if content.is_plain() {
                self.position
                    .skip_to_offset(self.version.size.saturating_sub(BLOCK_BYTES as u64 / 2));
            }
        }
        Ok(())
    }

    /// Skips the leading lines that were already read from `previous`.
    pub fn skip_overlap(
        &mut self,
        previous: &Self,
        file_context: &FileContext,
    ) -> io::Result<Overlap> {
        self.open_content(&file_context.files)?;
        let Some(content) = &mut self.content else { return Ok(Overlap::None) };
        let is_rewrite = previous.missing_since().is_some();
        let is_same_log =
            self.head_fingerprint.and_then(|left| left.timestamp_prefix_hash).is_some_and(|left| {
                previous
                    .head_fingerprint
                    .is_some_and(|right| right.timestamp_prefix_hash == Some(left))
            });
        let matching_bytes = if is_rewrite
            && is_same_log
            && let ContentMatch::Prefix(matched_offset) =
                previous.position.compare_content(content, u64::MAX)?
        {
            Some(matched_offset)
        } else {
            None
        };
        let successor = Successor {
            first_time: self.first_time,
            modified: self.version.modified,
            is_rewrite,
            matching_bytes,
            max_overlap_bytes: previous.position.offset(),
        };
        let overlap = previous.tail_fingerprint.find_overlap(
            content,
            &successor,
            file_context.limits.line_bytes,
            file_context.time_of_line,
        )?;
        match overlap {
            Overlap::None => {}
            Overlap::All => self.assume_finished(),
            Overlap::Until(end) => {
                let overlap_content = &mut Prefix { content, end };
                let buffer = &mut Vec::new();
                while self.position.advance(
                    overlap_content,
                    buffer,
                    file_context.limits.line_bytes,
                    |_| {},
                )? == AdvanceResult::More
                {}
                self.tail_fingerprint = previous.tail_fingerprint.clone();
            }
        }
        Ok(overlap)
    }

    /// Whether this file's first timestamp is within 1.5 median line intervals of the last
    /// timestamp of `previous`.
    pub fn is_continuation_of(&mut self, previous: &Self, time_of_line: TimestampParser) -> bool {
        let (Some(content), Some(previous_time)) =
            (&mut self.content, previous.tail_fingerprint.last_time)
        else {
            return false;
        };
        is_continuation(content, previous_time, self.version.modified, time_of_line)
    }

    /// Whether the file is compressed and changed within `LATE_WRITE_TIMEOUT`, so that a compressor
    /// may still be writing it. Always `false` in batch mode.
    pub fn is_possibly_incomplete(&self, context: &ReadContext) -> bool {
        !context.is_batch()
            && context.now - self.changed_at <= LATE_WRITE_TIMEOUT
            && self.content.as_ref().is_some_and(Content::is_compressed)
    }

    pub fn read(
        &mut self,
        context: &mut ReadContext,
        writer: WriterKind,
    ) -> io::Result<ReadStatus> {
        let now = context.now;
        let is_closed_by_writer = context.is_batch() || self.is_closed_by_writer(now, writer);
        let is_last_line_final = is_closed_by_writer
            || writer != WriterKind::Unknown && self.has_partial_line_timed_out(now);
        let is_plain = self.content.as_ref().is_none_or(Content::is_plain);
        let may_hide_change =
            self.is_open() && is_plain && self.finished_at - self.changed_at < TIME_GRANULARITY;
        let is_being_compressed = !is_plain
            && !is_closed_by_writer
            && self.finished_version.is_some()
            && self.position.offset() > MAX_REPEATED_DECOMPRESSION_BYTES
            && now - self.changed_at < LATE_WRITE_TIMEOUT;
        let is_due = self.finished_version != Some(self.version)
            || may_hide_change
            || self.remainder == Remainder::DeferredError
                && now - self.changed_at > LATE_WRITE_TIMEOUT
            || self.remainder == Remainder::PartialLine && is_last_line_final;
        let mut result = Ok(ReadStatus::AtEnd);
        if is_due
            && !is_being_compressed
            && (self.has_read()
                || self.finished_version != Some(self.version)
                || self.remainder != Remainder::None)
        {
            if self.remainder == Remainder::DeferredError {
                self.remainder = Remainder::None;
            }
            result = self.read_new_lines(context, is_last_line_final);
            if result.is_err() && self.content.as_ref().is_some_and(|content| !content.is_plain()) {
                // A corrupt file is not read again until its version changes.
                self.finished_version = Some(self.version);
                self.remainder = Remainder::None;
                if self.is_copy() {
                    result = Ok(ReadStatus::AtEnd);
                } else if self.is_possibly_incomplete(context) {
                    debug!("{:?} may still be being compressed: {result:?}", self.display_path());
                    self.remainder = Remainder::DeferredError;
                    self.close();
                    return Ok(ReadStatus::AtEnd);
                }
            }
        }
        if result.is_ok() && self.finished_version == Some(self.version) {
            self.finished_at = now;
            self.is_complete |=
                is_closed_by_writer && self.is_open() || writer == WriterKind::EarlierRun;
        }
        // After an error the file handle may be stale, and reopening may succeed.
        let should_close = match result {
            Ok(status) => (is_closed_by_writer || self.is_copy()) && status == ReadStatus::AtEnd,
            Err(_) => self.path().is_some() || is_closed_by_writer,
        };
        if should_close {
            self.close();
        }
        result
    }

    fn read_new_lines(
        &mut self,
        context: &mut ReadContext,
        is_last_line_final: bool,
    ) -> io::Result<ReadStatus> {
        let FileContext { files, limits, time_of_line, .. } = &context.discovery.file_context;
        let arrival = self.classify_arrival(context.now);
        let is_copy = self.is_copy();
        let modified = self.version.modified;
        self.open_content(files)?;
        let Some(content) = &mut self.content else {
            return Ok(if self.path().is_some() {
                ReadStatus::NeedsRescan
            } else {
                ReadStatus::AtEnd
            });
        };
        if let Location::Listed(path) = &self.location
            && !is_copy
            && self.position.offset() == 0
            && self.version.size > 0
        {
            context.sink.accept_item(StreamItem::File(path));
        }
        loop {
            let mut emit = |chunk: Chunk| {
                if let Chunk::Lines(block) = chunk {
                    self.tail_fingerprint.extend(block, modified, *time_of_line);
                }
                if !is_copy {
                    context.sink.accept_item(chunk.into_item(arrival));
                }
            };
            let step = match self.position.advance(
                content,
                context.buffer,
                limits.line_bytes,
                &mut emit,
            )? {
                AdvanceResult::More if is_copy && self.position.offset() >= SAMPLE_BYTES => {
                    AdvanceResult::End
                }
                step => step,
            };
            match step {
                AdvanceResult::Changed => break,
                AdvanceResult::More => {}
                AdvanceResult::End | AdvanceResult::PartialLine => {
                    if step == AdvanceResult::PartialLine {
                        self.remainder = Remainder::PartialLine;
                        if is_last_line_final || content.is_compressed() {
                            self.position.flush_partial_line(content, context.buffer, emit)?;
                            self.remainder = Remainder::None;
                        }
                    } else {
                        self.remainder = Remainder::None;
                    }
                    self.finished_version = Some(self.version);
                    return Ok(ReadStatus::AtEnd);
                }
            }
            if context.should_yield() {
                return Ok(ReadStatus::Yielded);
            }
        }
        self.detach_inode(context.now);
        Ok(ReadStatus::NeedsRescan)
    }

    /// Whether the writer is assumed to have closed the file.
    fn is_closed_by_writer(&self, now: Micros, writer: WriterKind) -> bool {
        let idle_duration = now - self.changed_at;
        match self.path() {
            Some(_) => {
                (!self.is_current() || writer == WriterKind::EarlierRun)
                    && idle_duration > LATE_WRITE_TIMEOUT
            }
            None => {
                idle_duration > LATE_WRITE_TIMEOUT
                    && (idle_duration > MOVED_FILE_WRITE_TIMEOUT || self.is_deleted())
            }
        }
    }

    fn classify_arrival(&self, now: Micros) -> Arrival {
        let modified = self.version.modified;
        let is_live = now - self.finished_at < MAX_LIVE_AGE
            && self.count_unread_bytes() <= MAX_LIVE_BYTES
            && (now - modified).abs() < MAX_LIVE_AGE;
        if is_live { Arrival::Live(modified) } else { Arrival::Before(modified) }
    }
}
