//! Compares an untracked file's content with other files, to find its original or predecessor.

use std::io;

use tracing::debug;

use super::{Reconciler, UntrackedFile};
use crate::input::content::{Content, RandomAccess, SAMPLE_BYTES, measure_common_prefix};
use crate::input::files::cursor::{LATE_WRITE_TIMEOUT, MAX_REPEATED_DECOMPRESSION_BYTES};
use crate::input::files::head_fingerprint::HeadFingerprint;
use crate::input::files::log_path::{Member, Role};
use crate::input::position::ContentMatch;
use crate::time::Micros;

#[derive(Clone, Copy)]
pub(super) enum Duplicate {
    /// All lines of the copy were counted in the original.
    Counted,
    /// The copy may have uncounted lines, which would exist only in the copy if the original were
    /// truncated now.
    Uncounted,
}

/// A file was renamed or deleted after it was listed, so it cannot be compared.
pub(super) struct FileMoved;

impl Reconciler<'_> {
    pub(super) fn open_member(&self, member: &Member) -> Result<Content, FileMoved> {
        self.file_context
            .files
            .open_content(&member.path, member.stat.id)
            .ok()
            .flatten()
            .ok_or(FileMoved)
    }

    /// Requests another rescan, and returns `Duplicate::Uncounted` so that the file stays
    /// unclassified until that rescan.
    pub(super) fn defer_classification(&self) -> Duplicate {
        self.file_context.catalog.request_rescan();
        Duplicate::Uncounted
    }

    /// The maximum number of bytes to compare in a compressed file. Follow mode uses `SAMPLE_BYTES`
    /// to avoid delaying other streams, and reads the rest of the copy if the original is removed.
    fn max_compare_bytes(&self) -> u64 {
        if self.file_context.mode.is_batch() { u64::MAX } else { SAMPLE_BYTES }
    }

    pub(super) fn find_original(
        &mut self,
        file: &UntrackedFile,
        others: &[UntrackedFile],
    ) -> Result<Option<Duplicate>, FileMoved> {
        let mut copy = self.open_member(&file.member)?;
        let max_compare_bytes = self.max_compare_bytes();
        let files = &self.file_context.files;
        // A new log may contain only the same startup banner as an older log.
        let may_be_original = |head_fingerprint: Option<HeadFingerprint>,
                               created_at: Option<Micros>| {
            has_compatible_head(head_fingerprint, file.head.fingerprint)
                && (file.head.first_time.is_some() || created_at <= file.member.stat.id.created_at)
        };
        let originals = self.tailer.cursors.iter_mut().filter(|cursor| !cursor.is_copy());
        for cursor in originals.filter(|cursor| {
            may_be_original(cursor.head_fingerprint, cursor.id.and_then(|id| id.created_at))
        }) {
            let was_open = cursor.is_open();
            let is_listed = cursor.path().is_some();
            let length = match cursor.open_content(files) {
                Ok(Some(original)) => measure_common_prefix(&mut copy, original, max_compare_bytes),
                Ok(None) if is_listed => return Err(FileMoved),
                _ => None,
            };
            if !was_open {
                cursor.close();
            }
            if let Some(length) = length {
                debug!(
                    "{:?} is a copy: it is a prefix of {:?}",
                    file.member.path,
                    cursor.display_path()
                );
                self.copied_ids.extend(cursor.id);
                let is_counted = length <= cursor.position.offset();
                return Ok(Some(if is_counted {
                    Duplicate::Counted
                } else {
                    Duplicate::Uncounted
                }));
            }
        }
        let others = others.iter().filter(|other| {
            may_be_original(other.head.fingerprint, other.member.stat.id.created_at)
        });
        for other in others {
            if measure_common_prefix(
                &mut copy,
                &mut self.open_member(&other.member)?,
                max_compare_bytes,
            )
            .is_some()
            {
                debug!(
                    "{:?} is a copy: it is a prefix of {:?}",
                    file.member.path, other.member.path
                );
                return Ok(Some(Duplicate::Uncounted));
            }
        }
        Ok(None)
    }

    /// Finds the cursor whose lines `file` contains. Returns its index and the extent of the match.
    pub(super) fn find_predecessor(
        &mut self,
        file: &UntrackedFile,
    ) -> io::Result<Option<(usize, ContentMatch)>> {
        let member = &file.member;
        let max_compare_bytes = self.max_compare_bytes();
        let is_batch = self.file_context.mode.is_batch();
        let mut content = None;
        let mut matches = Vec::new();
        for (index, cursor) in self.tailer.cursors.iter_mut().enumerate() {
            let is_missing = cursor.missing_since().is_some();
            // `member` may be a later, longer download of a log that has stopped growing.
            let may_be_superseded = member.role == Role::Foreign
                && !cursor.is_copy()
                && (is_batch || self.now - cursor.changed_at > LATE_WRITE_TIMEOUT);
            if !has_compatible_head(cursor.head_fingerprint, file.head.fingerprint)
                || !(is_missing && cursor.has_read()
                    || may_be_superseded && cursor.head_fingerprint.is_some())
            {
                continue;
            }
            if content.is_none() {
                content = self.file_context.files.open_content(&member.path, member.stat.id)?;
            }
            let Some(content) = &mut content else { break };
            // An open file keeps its cursor, unless an editor or rsync replaced it with a longer
            // copy.
            let is_replaced = member.is_current() && cursor.is_deleted() || may_be_superseded;
            let keeps_cursor = |previous_content: &mut Content| {
                !is_replaced
                    || measure_common_prefix(previous_content, content, max_compare_bytes).is_none()
            };
            if cursor.open_content(&self.file_context.files)?.map_or(!is_missing, keeps_cursor) {
                continue;
            }
            let offset = cursor.position.offset();
            // A complete file has no further lines, so a large archive is compared only in part.
            let is_archived = is_missing
                && cursor.is_complete
                && file.is_compressed
                && offset > max_compare_bytes.max(MAX_REPEATED_DECOMPRESSION_BYTES);
            match cursor
                .position
                .compare_content(content, if is_archived { max_compare_bytes } else { u64::MAX })?
            {
                // Not a match: the cursor of a copy shorter than `SAMPLE_BYTES` does not apply to a
                // longer file, and no copy's cursor applies to a current file.
                ContentMatch::Full
                    if cursor.is_copy()
                        && (member.is_current()
                            || offset < SAMPLE_BYTES
                                && !content.read_range(offset, 1, &mut Vec::new())?.is_empty()) => {
                }
                // The cursor has read lines that were written between the copy and the truncation.
                content_match @ ContentMatch::Prefix(matched_offset) if !member.is_current() => {
                    matches.push((matched_offset, index, content_match))
                }
                content_match @ (ContentMatch::Full | ContentMatch::UpToLimit) => {
                    matches.push((offset, index, content_match))
                }
                ContentMatch::Prefix(_) | ContentMatch::Different => {}
            }
        }
        let best = matches.into_iter().max_by_key(|&(matched_offset, index, content_match)| {
            (
                matched_offset,
                content_match == ContentMatch::Full,
                !self.tailer.cursors[index].is_copy(),
                index,
            )
        });
        Ok(best.map(|(_, index, content_match)| (index, content_match)))
    }
}

/// Whether `left` and `right` are compatible, or either is `None`. A file with no complete line has
/// no fingerprint, and may be a prefix of any file.
fn has_compatible_head(left: Option<HeadFingerprint>, right: Option<HeadFingerprint>) -> bool {
    left.zip(right).is_none_or(|(left, right)| left.is_compatible_with(right))
}
