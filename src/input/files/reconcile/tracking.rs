//! Tracks the files that have cursors: matches them by inode, detects rewrites, and expires the
//! cursors of missing files.

use std::path::PathBuf;

use foldhash::{HashMap, HashSet};
use tracing::debug;

use super::Reconciler;
use crate::input::files::FileContext;
use crate::input::files::cursor::Cursor;
use crate::input::files::log_path::{Member, Role};
use crate::saved::Gap;
use crate::time::{MINUTE, Micros};

/// How long the cursor of a missing file is kept, in case its lines appear in another file.
const MISSING_FILE_RETENTION: Micros = 10 * MINUTE;
const MAX_MISSING_FILE_COUNT: usize = 2048;

impl Reconciler<'_> {
    /// Lists the members of all log paths and the files at `foreign_paths`. Returns `None` if a
    /// listing fails, because the log's files may still exist.
    pub(super) fn list_members(&mut self, foreign_paths: &[PathBuf]) -> Option<Vec<Member>> {
        let mut members = Vec::new();
        let mut is_listing_complete = true;
        let is_only_path = self.tailer.paths.len() == 1;
        let FileContext { files, inputs, catalog, .. } = self.file_context;
        self.tailer.paths.retain_mut(|path| {
            let previous_count = members.len();
            let check_ownership = |id| catalog.check_ownership(id, self.stream);
            let result = path.list_members(files, inputs, check_ownership, &mut members);
            if let Err(error) = &result {
                self.errors.record_error(&path.input_path, error);
                is_listing_complete = false;
            }
            result.is_err() || members.len() > previous_count || is_only_path
        });
        let get_foreign_member = |path: &PathBuf| {
            Member::from_path(&self.file_context.files, path.clone(), Role::Foreign, 0)
                .ok()
                .flatten()
        };
        members.extend(foreign_paths.iter().filter_map(get_foreign_member));
        let mut seen_ids = HashSet::default();
        members.retain(|member| seen_ids.insert(member.stat.id));
        let is_absent = members.is_empty() && is_listing_complete;
        self.tailer.absent_since = is_absent.then(|| self.tailer.absent_since.unwrap_or(self.now));
        is_listing_complete.then_some(members)
    }

    /// Updates each cursor from the member with its `FileId`, or marks the cursor as missing.
    /// Returns the `members` that have no cursor.
    pub(super) fn update_by_inode(&mut self, members: Vec<Member>) -> Vec<Member> {
        let mut members: HashMap<_, _> =
            members.into_iter().map(|member| (member.stat.id, member)).collect();
        self.tailer.cursors.retain_mut(|cursor| {
            let Some(member) = cursor.id.and_then(|id| members.get(&id)) else {
                self.has_changed |= cursor.missing_since().is_none()
                    || cursor.is_missing_unfinished() && !members.is_empty();
                cursor.mark_missing(self.now);
                return true;
            };
            // Reclassify a file that was empty, or a copy that has changed size.
            let size = member.stat.version.size;
            if cursor.is_unclassified() && (size > 0 || cursor.needs_classification())
                || cursor.copy_size().is_some_and(|copy_size| copy_size != size)
            {
                self.has_changed = true;
                if !cursor.is_copy() {
                    self.reclassified_ids.push(member.stat.id);
                }
                return false;
            }
            self.has_changed |= cursor.path().is_none();
            self.is_modified |= cursor.version != member.stat.version;
            if cursor.is_current() && !member.is_current() {
                debug!(
                    "{:?} is a rotation: it has the inode of the previous current file",
                    member.path
                );
            }
            cursor.update_member(member, self.now);
            if let Some(id) = cursor.id {
                members.remove(&id);
            }
            true
        });
        members.into_values().collect()
    }

    pub(super) fn detach_rewritten_files(&mut self) -> bool {
        let mut has_detached = false;
        for cursor in self.tailer.cursors.iter_mut().filter(|cursor| cursor.id.is_some()) {
            let was_open = cursor.is_open();
            match cursor.is_rewritten(&self.file_context.files) {
                Ok(true) => {
                    debug!(
                        "{:?} no longer holds the lines that were read from it",
                        cursor.display_path()
                    );
                    cursor.detach_inode(self.now);
                    has_detached = true;
                }
                Ok(false) if !was_open && !cursor.is_current() => cursor.close(),
                Ok(false) => {}
                Err(error) => self.errors.record_error(cursor.display_path(), error),
            }
        }
        self.has_changed |= has_detached;
        has_detached
    }

    pub(super) fn remove_expired_cursors(&mut self) {
        let is_missing = |cursor: &Cursor| cursor.missing_since().is_some() && !cursor.is_open();
        let mut missing_count =
            self.tailer.cursors.iter().filter(|cursor| is_missing(cursor)).count();
        self.tailer.cursors.retain(|cursor| {
            let is_old = cursor
                .missing_since()
                .is_some_and(|since| self.now - since > MISSING_FILE_RETENTION);
            let is_expired = cursor.following_gap == Gap::None && (is_old || !cursor.has_read());
            let should_remove =
                is_missing(cursor) && (is_expired || missing_count > MAX_MISSING_FILE_COUNT);
            missing_count -= usize::from(should_remove);
            self.has_changed |= should_remove;
            !should_remove
        });
    }
}
