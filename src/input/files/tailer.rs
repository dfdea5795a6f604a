//! One log's files, and how far each has been read.
//!
//! Each file has a [`Cursor`], which identifies it by inode and by content. `reconcile` matches the
//! cursors with the existing files, and [`FileTailer::read`] advances them, oldest first.

use std::io;
use std::path::Path;

use tracing::debug;

use super::catalog::OwnedFiles;
use super::cursor::{Cursor, WriterKind};
use super::tail_fingerprint::Overlap;
use super::{FileContext, FileId, LogPath};
use crate::input::{ErrorTracker, ReadContext, ReadStatus, StreamItem, StreamStatus};
use crate::saved::{self, Gap};
use crate::time::{Micros, SECOND};

/// A log that has had no file for this long is treated as deleted rather than as being rotated.
const ABSENCE_TIMEOUT: Micros = 30 * SECOND;
/// The number of newest files that stay open for late writes.
const MAX_WATCHED_FILE_COUNT: usize = 8;

#[derive(Default)]
pub struct FileTailer {
    pub(super) paths: Vec<LogPath>,
    /// In the order that their lines were written.
    pub(super) cursors: Vec<Cursor>,
    /// Copies that have no cursor yet, because they may hold lines that are not counted.
    pub(super) pending_copies: Vec<FileId>,
    /// The `run_id` of the file whose lines were read last.
    run_id: u64,
    /// Whether lines may be missing after the last line read. No interval may span a gap.
    pub(super) has_gap: bool,
    /// How many files may stay open between reads.
    open_file_quota: usize,
    denied_file_count: u64,
    pub(super) rotation_count: u64,
    pub(super) absent_since: Option<Micros>,
    /// Whether the log has ever had a non-empty file.
    pub(super) is_used: bool,
}

impl FileTailer {
    pub fn restore(saved: saved::Files, files: Vec<saved::File>) -> Self {
        let cursors: Vec<_> = files.into_iter().map(Cursor::restore).collect();
        let paths = saved.paths.into_iter().map(LogPath::restore).collect();
        Self {
            paths,
            cursors,
            run_id: saved.run_number,
            has_gap: saved.has_gap,
            is_used: true,
            ..Self::default()
        }
    }

    pub fn save(&self) -> (saved::Checkpoint, Vec<saved::File>) {
        let paths = self.paths.iter().map(LogPath::save).collect();
        let files = saved::Files { paths, run_number: self.run_id, has_gap: self.has_gap };
        (saved::Checkpoint::Files(files), self.cursors.iter().map(Cursor::save).collect())
    }

    pub fn owned_files(&self) -> OwnedFiles {
        let owned = self
            .cursors
            .iter()
            .filter(|cursor| cursor.missing_since().is_none() || cursor.is_open());
        OwnedFiles {
            files: owned
                .filter_map(|cursor| cursor.id)
                .chain(self.pending_copies.iter().copied())
                .collect(),
            log_paths: self.paths.iter().map(|path| path.canonical_path().to_owned()).collect(),
            head_fingerprints: self
                .cursors
                .iter()
                .filter_map(|cursor| cursor.head_fingerprint)
                .collect(),
        }
    }

    pub fn status(&self) -> StreamStatus {
        let unread_bytes = self.cursors.iter().map(Cursor::count_unread_bytes).sum();
        StreamStatus {
            unread_bytes,
            unread_text_bytes: self
                .cursors
                .iter()
                .all(|cursor| !cursor.is_compressed)
                .then_some(unread_bytes),
            rotation_count: self.rotation_count,
            denied_file_count: self.denied_file_count,
            has_gap: self.has_gap
                || self.cursors.iter().any(|cursor| {
                    cursor.is_missing_unfinished() || cursor.following_gap != Gap::None
                }),
            is_in_burst: false,
            is_connected: None,
            is_unused: !self.is_used && self.cursors.is_empty(),
            absent_since: self.absent_since,
        }
    }

    pub fn files(&self) -> impl Iterator<Item = (&Path, bool)> {
        let originals = self.cursors.iter().filter(|cursor| !cursor.is_copy());
        originals.filter_map(|cursor| Some((cursor.path()?, cursor.is_current())))
    }

    /// Reserves descriptors from the open file limit, and closes the files that exceed the quota.
    /// Adds the closed files to `denied_file_count` only if `has_new_files` is true.
    pub(super) fn reserve_descriptors(&mut self, file_context: &FileContext, has_new_files: bool) {
        let needs_descriptor =
            |cursor: &&Cursor| cursor.is_open() || cursor.is_current() && cursor.path().is_some();
        self.open_file_quota =
            file_context.take_descriptors(self.cursors.iter().filter(needs_descriptor).count());
        self.denied_file_count += self.close_excess_files() as u64 * u64::from(has_new_files);
    }

    fn close_excess_files(&mut self) -> usize {
        if self.cursors.len() <= self.open_file_quota {
            return 0;
        }
        let mut open_cursors: Vec<_> =
            self.cursors.iter_mut().rev().filter(|cursor| cursor.is_open()).collect();
        open_cursors.sort_by_key(|cursor| (cursor.is_copy(), !cursor.is_current()));
        // A file with no path cannot be reopened.
        open_cursors
            .into_iter()
            .skip(self.open_file_quota)
            .filter(|cursor| cursor.path().is_some())
            .map(Cursor::close)
            .count()
    }

    pub fn skip_to_end(&mut self, file_context: &FileContext, errors: &mut ErrorTracker) {
        for cursor in &mut self.cursors {
            if let Err(error) = cursor.skip_to_end(file_context) {
                errors.record_error(cursor.display_path(), error);
            }
            cursor.following_gap = Gap::None;
        }
        self.has_gap = false;
        self.close_excess_files();
    }

    pub fn read(
        &mut self,
        context: &mut ReadContext,
        is_container: bool,
        errors: &mut ErrorTracker,
    ) -> ReadStatus {
        let mut status = if self.cursors.is_empty() && errors.has_errors() {
            ReadStatus::Waiting
        } else {
            ReadStatus::AtEnd
        };
        let cursor_count = self.cursors.len();
        for index in 0..cursor_count {
            let result = self.read_file(index, context, is_container);
            let has_successor = self.cursors[index + 1..].iter().any(|cursor| !cursor.is_copy());
            let cursor = &mut self.cursors[index];
            match result {
                // The file was read to its end after its replacement, so closing it loses no lines.
                Ok(ReadStatus::AtEnd)
                    if has_successor && cursor.path().is_none() && cursor.is_open() =>
                {
                    cursor.mark_rotated();
                }
                Ok(ReadStatus::AtEnd)
                    if index + MAX_WATCHED_FILE_COUNT < cursor_count
                        && !cursor.is_current()
                        && cursor.path().is_some() =>
                {
                    cursor.close()
                }
                Ok(ReadStatus::AtEnd) => {}
                Ok(other) => {
                    status = other;
                    break;
                }
                Err(error) => {
                    errors.record_error(cursor.display_path(), error);
                    if cursor.is_current() {
                        status = ReadStatus::Waiting;
                    }
                }
            }
        }
        let is_deleted =
            self.absent_since.is_some_and(|since| context.now - since > ABSENCE_TIMEOUT)
                && !self.cursors.iter().any(Cursor::is_open);
        let has_exited = is_container
            && self.cursors.iter().all(|cursor| cursor.has_partial_line_timed_out(context.now));
        if status == ReadStatus::AtEnd {
            if std::mem::take(&mut self.has_gap) {
                context.sink.accept_item(StreamItem::Gap);
            }
            if context.is_batch() || is_deleted || has_exited {
                context.sink.accept_item(StreamItem::End);
            }
        }
        if status != ReadStatus::Yielded {
            self.close_excess_files();
        }
        status
    }

    fn read_file(
        &mut self,
        index: usize,
        context: &mut ReadContext,
        is_container: bool,
    ) -> io::Result<ReadStatus> {
        let last_run_id =
            self.cursors.iter().rfind(|cursor| !cursor.is_copy()).map(|cursor| cursor.run_id);
        let (earlier, [cursor, ..]) = self.cursors.split_at_mut(index) else {
            return Ok(ReadStatus::AtEnd);
        };
        if cursor.following_gap == Gap::Detected {
            cursor.following_gap = Gap::None;
            self.has_gap = true;
        }
        cursor.refresh_metadata(&context.discovery.file_context.files, context.now)?;
        if cursor.needs_classification() {
            return Ok(ReadStatus::NeedsRescan);
        }
        if cursor.has_lines_to_count() {
            // `previous` is the file that went missing most recently within `ABSENCE_TIMEOUT`, or
            // else the last file that was read.
            let read_cursors = earlier.iter().filter(|other| other.has_read() && !other.is_copy());
            let previous = read_cursors.max_by_key(|other| {
                other
                    .missing_since()
                    .filter(|missing_since| context.now - missing_since < ABSENCE_TIMEOUT)
            });
            if !cursor.has_read() {
                let overlap = match previous
                    .map(|previous| cursor.skip_overlap(previous, &context.discovery.file_context))
                {
                    Some(Err(_)) if cursor.is_possibly_incomplete(context) => {
                        cursor.close();
                        return Ok(ReadStatus::AtEnd);
                    }
                    result => result.transpose()?.unwrap_or(Overlap::None),
                };
                self.has_gap |=
                    confirm_suspected_gap(earlier, cursor, &context.discovery.file_context);
                if overlap != Overlap::None {
                    debug!(
                        "{:?} repeats lines of the previous file: {overlap:?}",
                        cursor.display_path()
                    );
                    self.has_gap = false;
                }
                if overlap == Overlap::All {
                    return Ok(ReadStatus::AtEnd);
                }
            }
            if std::mem::replace(&mut self.run_id, cursor.run_id) != cursor.run_id {
                context.sink.accept_item(StreamItem::Restart);
            }
            if std::mem::take(&mut self.has_gap) {
                context.sink.accept_item(StreamItem::Gap);
            }
        }
        let writer = if !is_container {
            WriterKind::Unknown
        } else if last_run_id == Some(cursor.run_id) {
            WriterKind::Container
        } else {
            WriterKind::EarlierRun
        };
        cursor.read(context, writer)
    }
}

/// Clears `Gap::Suspected` on the `earlier` cursors. Returns `true` if a gap was suspected and the
/// timestamps of `next` do not continue those of the last file that was read.
fn confirm_suspected_gap(
    earlier: &mut [Cursor],
    next: &mut Cursor,
    file_context: &FileContext,
) -> bool {
    let mut is_suspected = false;
    for cursor in earlier.iter_mut().filter(|cursor| cursor.following_gap == Gap::Suspected) {
        cursor.following_gap = Gap::None;
        is_suspected = true;
    }
    if !is_suspected {
        return false;
    }
    let previous = earlier.iter().rfind(|cursor| cursor.has_read() && !cursor.is_copy());
    if previous.is_some_and(|previous| next.is_continuation_of(previous, file_context.time_of_line))
    {
        debug!(
            "no gap before {:?}: its timestamps continue the previous file's",
            next.display_path()
        );
        return false;
    }
    debug!(
        "gap before {:?}: its timestamps do not continue the previous file's",
        next.display_path()
    );
    true
}
