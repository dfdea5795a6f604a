//! Finds the files after which lines may be missing.
//!
//! A file that was created and deleted between two rescans cannot be observed. But a rotator
//! deletes the oldest file first, so no file is missing while the last known file, or a copy of it,
//! exists. Otherwise file times decide whether a gap is [`Gap::Suspected`], and the timestamps
//! around the gap confirm or clear it when the next file is read.

use tracing::debug;

use super::Reconciler;
use crate::input::content::SAMPLE_BYTES;
use crate::input::files::cursor::Cursor;
use crate::input::position::ContentMatch;
use crate::saved::Gap;
use crate::time::{Micros, SECOND};

/// The maximum time between a rotator's removal of a log's file and its creation of the next.
pub(super) const MAX_RECREATE_DELAY: Micros = SECOND / 4;

impl Reconciler<'_> {
    /// Sets `following_gap` on each cursor after which lines may be missing. `new_cursors` are the
    /// cursors that this rescan created.
    pub(super) fn mark_gaps(&mut self, new_cursors: &[Cursor]) {
        let successors: Vec<_> = new_cursors.iter().filter(|cursor| !cursor.is_copy()).collect();
        if let Some(index) = self.tailer.cursors.iter().rposition(|cursor| !cursor.is_copy())
            && let Some(reason) = self.find_missing_file_evidence(index, &successors, new_cursors)
        {
            self.set_gap(index, Gap::Suspected, reason);
        }
        for index in 0..self.tailer.cursors.len() {
            if !self.tailer.cursors[index].is_missing_unfinished() {
                continue;
            }
            let (gap, reason) = self.classify_missing_file(index, &successors, new_cursors);
            self.set_gap(index, gap, reason);
            self.tailer.cursors[index].mark_rotated();
        }
    }

    /// Sets `Gap::Suspected` on the cursor that precedes each timestamp in `unattributed_times`.
    /// The cursors must already be sorted.
    pub(super) fn mark_unattributed_siblings(&mut self) {
        for time in std::mem::take(&mut self.unattributed_times) {
            let is_later = |cursor: &Cursor| {
                !cursor.is_copy()
                    && !cursor.has_read()
                    && cursor.path().is_some()
                    && (cursor.is_current() || cursor.first_time > Some(time))
            };
            let mut earlier = self.tailer.cursors.split(is_later).next().unwrap_or_default().iter();
            if let Some(index) = earlier.rposition(|cursor| !cursor.is_copy())
                && self.tailer.cursors[index].following_gap == Gap::None
            {
                self.set_gap(
                    index,
                    Gap::Suspected,
                    "a sibling file fits in the time range, but may belong to another log",
                );
            }
        }
    }

    fn set_gap(&mut self, index: usize, gap: Gap, reason: &str) {
        let cursor = &mut self.tailer.cursors[index];
        let offset = cursor.position.offset();
        debug!(
            "{}: gap after the file read to offset {offset}: {gap:?}: {reason}",
            self.stream.name
        );
        cursor.following_gap = gap;
        self.has_changed = true;
    }

    /// Returns the `Gap` that follows the cursor at `index`, and the reason for the debug log. The
    /// cursor's file is a missing, closed current file that may have had unread lines.
    fn classify_missing_file(
        &self,
        index: usize,
        successors: &[&Cursor],
        new_cursors: &[Cursor],
    ) -> (Gap, &'static str) {
        let earlier = &self.tailer.cursors[..index];
        let cursor = &self.tailer.cursors[index];
        if cursor.has_read() {
            return if self.has_complete_copy(cursor, new_cursors) {
                (Gap::None, "the file is missing, but a copy contains all lines that were read")
            } else {
                (Gap::Detected, "the file was deleted or truncated, and no complete copy exists")
            };
        }
        let previous = earlier.iter().rfind(|other| other.has_read() && !other.is_copy());
        if successors.iter().any(|successor| !successor.is_current())
            && previous.is_none_or(|previous| self.is_retained(previous, new_cursors))
        {
            (
                Gap::None,
                "the file is missing and unread, but a new rotation follows the previous file",
            )
        } else {
            (Gap::Suspected, "the file was removed before it was read")
        }
    }

    /// Returns the reason to suspect an unobserved file between the cursor at `index` and the first
    /// of `successors`, or `None` if there is no such evidence.
    fn find_missing_file_evidence(
        &self,
        index: usize,
        successors: &[&Cursor],
        new_cursors: &[Cursor],
    ) -> Option<&'static str> {
        let previous = &self.tailer.cursors[index];
        let is_unrelated = |successor: &&Cursor| {
            successor.run_id != previous.run_id
                || successor.id.is_some_and(|id| self.reclassified_ids.contains(&id))
        };
        if previous.is_missing_unfinished() || previous.following_gap != Gap::None {
            return None;
        }
        if successors.is_empty()
            || previous.id.is_none()
            || successors.iter().any(is_unrelated)
            || !previous.is_foreign() && self.is_retained(previous, new_cursors)
        {
            return None;
        }
        let current = successors.iter().find(|successor| successor.is_current());
        let created_at = current.and_then(|current| current.id?.created_at);
        let recreate_delay = created_at
            .zip(previous.read_status_change_time())
            .map(|(created_at, removed_at)| created_at - removed_at);
        if successors.iter().any(|successor| !successor.is_current()) {
            // If the latest rotation deleted `previous`, that rotation kept every newer file.
            return recreate_delay
                .is_none_or(|delay| delay >= 0)
                .then_some("it was deleted before the latest of several unobserved rotations");
        }
        (self.previous_current_id == previous.id && recreate_delay? > MAX_RECREATE_DELAY)
            .then_some("the current file was created long after this one was removed")
    }

    /// Whether the file of `cursor`, or a copy of it, is still among the log's files.
    fn is_retained(&self, cursor: &Cursor, new_cursors: &[Cursor]) -> bool {
        cursor.path().is_some()
            || cursor.id.is_some_and(|id| self.copied_ids.contains(&id))
            || self.find_copies(cursor, new_cursors).next().is_some()
    }

    fn has_complete_copy(&self, cursor: &Cursor, new_cursors: &[Cursor]) -> bool {
        self.find_copies(cursor, new_cursors).any(|copy| {
            let content =
                copy.id.map(|id| self.file_context.files.open_content(copy.display_path(), id));
            let Some(Ok(Some(mut content))) = content else { return false };
            // A compressed copy of a deleted file is assumed to contain the whole file, so the
            // comparison stops at `SAMPLE_BYTES`.
            let max_offset = if content.is_compressed() { SAMPLE_BYTES } else { u64::MAX };
            let content_match = cursor.position.compare_content(&mut content, max_offset);
            matches!(content_match, Ok(ContentMatch::Full | ContentMatch::UpToLimit))
        })
    }

    fn find_copies<'c>(
        &'c self,
        original: &'c Cursor,
        new_cursors: &'c [Cursor],
    ) -> impl Iterator<Item = &'c Cursor> {
        self.tailer.cursors.iter().chain(new_cursors).filter(|other| {
            other.is_copy()
                && other.path().is_some()
                && other
                    .head_fingerprint
                    .zip(original.head_fingerprint)
                    .is_some_and(|(left, right)| left.is_compatible_with(right))
        })
    }
}
