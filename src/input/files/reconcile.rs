//! Matches a log's cursors with its existing files.
//!
//! A file with a cursor's inode keeps that cursor, under any name. Any other file is one of:
//!
//! - a rotation with the lines of a missing or truncated file: the cursor moves to it;
//! - a copy of a file that is still being read: not counted, unless the original is truncated;
//! - an archive, or a possible copy of another stream's file: the next rescan assigns it;
//! - a new file: read from offset 0.

mod classification;
mod copies;
mod gaps;
mod inspection;
mod siblings;
mod tracking;

use std::path::PathBuf;

use super::cursor::Cursor;
use super::head_fingerprint::FileHead;
use super::log_path::Member;
use super::{AssignedFiles, FileContext, FileId, FileTailer};
use crate::input::content::Content;
use crate::input::{ErrorTracker, Identity};
use crate::time::Micros;
use copies::Duplicate;

/// A file that has no cursor.
struct UntrackedFile {
    member: Member,
    head: FileHead,
    is_compressed: bool,
    /// Only a current file stays open: a log may have more rotations than the descriptor limit.
    content: Option<Content>,
    /// Set if the file's content is a prefix of another file.
    duplicate: Option<Duplicate>,
}

/// The state of one stream's reconciliation during a rescan.
struct Reconciler<'r> {
    tailer: &'r mut FileTailer,
    stream: &'r Identity,
    file_context: &'r FileContext,
    now: Micros,
    errors: &'r mut ErrorTracker,
    has_changed: bool,
    /// Whether a file was modified since it was read, and so may have been rewritten.
    is_modified: bool,
    /// The current file's ID as of the previous rescan.
    previous_current_id: Option<FileId>,
    /// The latest modification time of any original file, as of the previous rescan.
    previous_modified: Micros,
    /// The files whose cursors were dropped in this rescan, to be classified again.
    reclassified_ids: Vec<FileId>,
    /// The files of which this rescan found a copy.
    copied_ids: Vec<FileId>,
    /// The first timestamps of the siblings that were not adopted, although their timestamps lie
    /// between those of two of the log's files.
    unattributed_times: Vec<Micros>,
}

impl FileTailer {
    /// Matches the cursors with the files in `assigned`. Returns whether the cursors or the log
    /// paths changed.
    pub fn reconcile_files(
        &mut self,
        assigned: AssignedFiles,
        stream: &Identity,
        file_context: &FileContext,
        now: Micros,
        errors: &mut ErrorTracker,
    ) -> bool {
        let previous_path_count = self.paths.len();
        let was_pending = !self.pending_copies.is_empty();
        for log in assigned.logs {
            match self
                .paths
                .iter_mut()
                .find(|existing| existing.canonical_path() == log.canonical_path())
            {
                Some(existing) => existing.merge_selection(log),
                None => self.paths.push(log),
            }
        }
        let has_changed = self.paths.len() != previous_path_count;
        let originals = || self.cursors.iter().filter(|cursor| !cursor.is_copy());
        let previous_current_id = originals()
            .rfind(|cursor| cursor.is_current() && cursor.missing_since().is_none())
            .and_then(|cursor| cursor.id);
        let previous_modified = originals().map(Cursor::get_last_modified).max().unwrap_or(0);
        let mut reconciler = Reconciler {
            tailer: self,
            stream,
            file_context,
            now,
            errors,
            has_changed,
            is_modified: false,
            previous_current_id,
            previous_modified,
            reclassified_ids: Vec::new(),
            copied_ids: Vec::new(),
            unattributed_times: Vec::new(),
        };
        reconciler.reconcile_files(&assigned.foreign_paths);
        let has_changed = reconciler.has_changed;
        if has_changed || was_pending || !self.pending_copies.is_empty() {
            file_context.catalog.set_owned_files(stream, self.owned_files());
        }
        self.reserve_descriptors(file_context, has_changed);
        has_changed
    }
}

impl Reconciler<'_> {
    fn reconcile_files(&mut self, foreign_paths: &[PathBuf]) {
        let mut has_searched_siblings = false;
        // After a truncation, the listing may predate the file's copy, so the loop lists again.
        let untracked = loop {
            let Some(members) = self.list_members(foreign_paths) else { return };
            let members = self.update_by_inode(members);
            // If no file exists, the volume may be unmounted, so all cursors are kept.
            if self.tailer.absent_since.is_some() {
                return;
            }
            self.tailer.pending_copies.clear();
            if members.is_empty() && !self.has_changed && !self.is_modified {
                break Vec::new();
            }
            let untracked = self.inspect_members(members);
            if self.detach_rewritten_files() {
                has_searched_siblings = false;
            } else if !has_searched_siblings && self.adopt_siblings(&untracked) {
                has_searched_siblings = true;
            } else {
                break untracked;
            }
            for path in &self.tailer.paths {
                self.file_context.files.invalidate_listing(path.directory());
            }
        };
        let mut new_cursors = Vec::new();
        for file in untracked {
            let member = file.member.clone();
            if let Err(error) = self.classify_file(file, &mut new_cursors) {
                self.report_error(&member, error);
            }
        }
        self.mark_gaps(&new_cursors);
        self.append_in_order(new_cursors);
        self.mark_unattributed_siblings();
        for cursor in &mut self.tailer.cursors {
            self.has_changed |= cursor.read_head_fingerprint(self.file_context);
        }
        self.remove_expired_cursors();
    }
}
