//! Classifies each untracked file as a rotation, a copy or a new file, and orders the new cursors.

use std::io;

use tracing::debug;

use super::copies::Duplicate;
use super::{Reconciler, UntrackedFile};
use crate::input::files::cursor::Cursor;
use crate::input::files::log_path::Role;
use crate::input::files::rotation::get_name_sort_key;
use crate::input::position::ContentMatch;
use crate::time::Micros;

impl Reconciler<'_> {
    /// Moves an existing cursor to `file`, or appends a cursor for `file` to `new_cursors`. Does
    /// neither if `file` cannot be classified yet or belongs to another stream.
    pub(super) fn classify_file(
        &mut self,
        file: UntrackedFile,
        new_cursors: &mut Vec<Cursor>,
    ) -> io::Result<()> {
        let member = &file.member;
        let catalog = &self.file_context.catalog;
        let is_copy = match file.duplicate {
            Some(Duplicate::Uncounted) => {
                self.tailer.pending_copies.push(member.stat.id);
                return Ok(());
            }
            Some(Duplicate::Counted) => true,
            None => match self.find_predecessor(&file)? {
                Some((_, ContentMatch::Prefix(length))) => {
                    debug!(
                        "{:?} is a copy: its first {length} bytes were read from a missing file",
                        member.path
                    );
                    true
                }
                Some((index, content_match)) => {
                    let cursor = &mut self.tailer.cursors[index];
                    let offset = cursor.position.offset();
                    debug!(
                        "{:?} is a rotation: it holds the {offset} bytes read from another file",
                        member.path
                    );
                    cursor.move_to(member, self.now);
                    if let Some(content) = file.content {
                        cursor.set_content(content);
                    }
                    if content_match == ContentMatch::UpToLimit {
                        cursor.assume_finished();
                    }
                    self.has_changed = true;
                    return Ok(());
                }
                // The file may have been renamed before the comparison.
                None if file.content.is_none() && self.open_member(member).is_err() => {
                    self.defer_classification();
                    return Ok(());
                }
                None => false,
            },
        };
        if !is_copy {
            if member.role == Role::Foreign {
                catalog.reject_file(self.stream, member.stat.id);
                self.has_changed = true;
                return Ok(());
            }
            if file.head.fingerprint.is_some_and(|head_fingerprint| {
                !catalog.claim_file(
                    self.stream,
                    member.stat.id,
                    head_fingerprint,
                    file.head.is_distinctive,
                )
            }) {
                return Ok(());
            }
            debug!(
                "{}: {:?} is new, with role {:?}: it matches no file that was read",
                self.stream.name, member.path, member.role
            );
            self.tailer.rotation_count +=
                u64::from(!file.head.is_empty && self.tailer.cursors.iter().any(Cursor::has_read));
            self.tailer.is_used |= !file.head.is_empty;
        }
        let mut cursor = Cursor::new(member, &file.head, self.now);
        cursor.is_compressed = file.is_compressed;
        if is_copy {
            cursor.mark_as_copy();
        }
        if let Some(content) = file.content {
            cursor.set_content(content);
        }
        new_cursors.push(cursor);
        self.has_changed = true;
        Ok(())
    }

    /// Appends `new_cursors`, and sorts all unread files by first timestamp. Sorts by name instead
    /// if a non-empty original has no timestamp.
    pub(super) fn append_in_order(&mut self, mut new_cursors: Vec<Cursor>) {
        if new_cursors.is_empty() {
            return;
        }
        new_cursors.extend(
            self.tailer
                .cursors
                .extract_if(.., |cursor| !cursor.has_read() && cursor.path().is_some()),
        );
        new_cursors.sort_by_cached_key(|cursor| {
            get_name_sort_key(cursor.display_path(), cursor.is_current())
        });
        if new_cursors.iter().all(|cursor| {
            cursor.first_time.is_some() || cursor.version.size == 0 || cursor.is_copy()
        }) {
            new_cursors.sort_by_key(|cursor| cursor.first_time.unwrap_or(Micros::MAX));
        }
        self.tailer.cursors.extend(new_cursors);
    }
}
