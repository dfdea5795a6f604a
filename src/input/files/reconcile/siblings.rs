//! Finds a log's rotations among its siblings: the files in its directory that no input covers
//! and that have no conventional rotation name.
//!
//! A sibling is adopted as a rotation if it has the inode or the content of a missing file of the
//! log. A file that was written and rotated between two rescans has neither. Such a file is adopted
//! if its time range lies between the last known file and the current file and overlaps no other
//! candidate. It must also match the name pattern of an adopted file, or continue the previous
//! file's timestamps or file times.

use std::ffi::OsStr;

use tracing::debug;

use super::gaps::MAX_RECREATE_DELAY;
use super::{Reconciler, UntrackedFile};
use crate::input::content::{SAMPLE_BYTES, measure_common_prefix};
use crate::input::files::FileContext;
use crate::input::files::continuity::{is_continuation, read_last_time};
use crate::input::files::cursor::Cursor;
use crate::input::files::head_fingerprint::FileHead;
use crate::input::files::log_path::Member;
use crate::input::files::rotation::is_named_after;
use crate::input::position::ContentMatch;
use crate::time::{Micros, SECOND};

/// A compressor that preserves the modification time may round it down by this much.
const MODIFIED_TIME_TOLERANCE: Micros = 2 * SECOND;
/// The maximum number of listings in one search, if siblings are renamed while it runs.
const MAX_LISTING_COUNT: usize = 4;

struct Sibling {
    member: Member,
    head: FileHead,
    is_compressed: bool,
    status_changed_at: Option<Micros>,
    /// Read only for a candidate whose first timestamp is in range.
    last_time: Option<Micros>,
}

impl Sibling {
    fn name(&self) -> &OsStr {
        self.member.path.file_name().unwrap_or_default()
    }

    /// Whether the timestamp ranges of `self` and `other` overlap. Returns `false` if their head
    /// fingerprints are compatible, as for a file and its compressed copy.
    fn has_overlap_with(&self, other: &Self) -> bool {
        let head_fingerprints = self.head.fingerprint.zip(other.head.fingerprint);
        !head_fingerprints.is_some_and(|(left, right)| left.is_compatible_with(right))
            && self.head.first_time < other.last_time
            && other.head.first_time < self.last_time
    }
}

/// The latest rotation known before a candidate.
#[derive(Default)]
struct Predecessor {
    last_time: Option<Micros>,
    /// The file's ctime, which is no earlier than its rename.
    rotated_at: Option<Micros>,
    created_at: Option<Micros>,
    is_compressed: bool,
}

impl Predecessor {
    fn new(sibling: &Sibling, last_time: Option<Micros>) -> Self {
        Self {
            last_time,
            rotated_at: sibling.status_changed_at,
            created_at: sibling.member.stat.id.created_at,
            is_compressed: sibling.is_compressed,
        }
    }

    /// Whether ctime or birth time rules out `sibling` as a rotation between this file and
    /// `current`.
    fn is_incompatible_with(&self, sibling: &Sibling, current: Option<&UntrackedFile>) -> bool {
        // A compressed file's ctime is when compression ended, which can be after the next
        // rotation.
        let rotated_at = if self.is_compressed { self.created_at } else { self.rotated_at };
        let was_untouched_by_rotation =
            sibling.status_changed_at.is_some_and(|changed_at| Some(changed_at) < rotated_at);
        // A truncated file keeps its birth time, and an archive can be created at any time.
        let is_newer_than_current = current
            .and_then(|file| file.member.stat.id.created_at)
            .is_some_and(|current_created_at| {
                self.created_at.is_some_and(|created_at| created_at < current_created_at)
                    && sibling.member.stat.id.created_at > Some(current_created_at)
                    && !sibling.is_compressed
            });
        was_untouched_by_rotation || is_newer_than_current
    }

    /// Whether `current` was created more than `MAX_RECREATE_DELAY` after this file's rotation, and
    /// the birth time of `sibling` is consistent with being the next rotation after this file.
    fn is_followed_by(&self, sibling: &Sibling, current: Option<&UntrackedFile>) -> bool {
        let current_created_at = current.and_then(|file| file.member.stat.id.created_at);
        let (Some(rotated_at), Some(current_created_at), Some(created_at)) =
            (self.rotated_at, current_created_at, sibling.member.stat.id.created_at)
        else {
            return false;
        };
        // A renamed file was created when its predecessor was rotated. A compressed file was
        // created later, at its own rotation.
        let is_created_in_sequence = if sibling.is_compressed {
            self.is_compressed && created_at > rotated_at
        } else {
            (created_at - rotated_at).abs() <= MAX_RECREATE_DELAY
        };
        is_created_in_sequence && current_created_at - rotated_at > MAX_RECREATE_DELAY
    }
}

impl Reconciler<'_> {
    /// Adopts the siblings that are rotations of the log, and returns whether any was adopted.
    /// `untracked` lists the log's files that have no cursor.
    pub(super) fn adopt_siblings(&mut self, untracked: &[UntrackedFile]) -> bool {
        let current = untracked.iter().find(|file| file.member.is_current());
        if self.stream.is_container() || !self.has_changed && current.is_none() {
            return false;
        }
        let has_conventional_rotation = |cursor: &Cursor| {
            untracked.iter().filter(|file| !file.member.is_current()).any(|file| {
                let head_fingerprints = cursor.head_fingerprint.zip(file.head.fingerprint);
                head_fingerprints.is_none_or(|(left, right)| left.is_compatible_with(right))
            })
        };
        let is_file_missing = self.tailer.cursors.iter().any(|cursor| {
            cursor.missing_since().is_some()
                && cursor.is_current()
                && !has_conventional_rotation(cursor)
        });
        let mut has_adopted = false;
        for path_index in 0..self.tailer.paths.len() {
            if is_file_missing || self.tailer.paths[path_index].has_rotation_pattern() {
                has_adopted |= self.search_directory(path_index, current);
            }
        }
        self.has_changed |= has_adopted;
        has_adopted
    }

    fn search_directory(&mut self, path_index: usize, current: Option<&UntrackedFile>) -> bool {
        let mut matched = Vec::new();
        let mut candidates = Vec::new();
        for sibling in self.read_siblings(path_index) {
            if let Some(reason) = self.match_missing_file(&sibling) {
                self.adopt_sibling(path_index, &sibling, reason);
                matched.push(sibling);
            } else {
                candidates.push(sibling);
            }
        }
        if !self.tailer.paths[path_index].has_rotation_pattern() {
            return false;
        }
        let previous_time = self.tailer.cursors.iter().filter_map(Cursor::get_last_time).max();
        self.retain_in_range(path_index, &mut candidates, previous_time, current);
        if candidates.is_empty() {
            return !matched.is_empty();
        }
        // The `matched` files may have unread lines, so advance `previous_time` to their last
        // timestamp.
        let previous_time = matched
            .iter()
            .map(|sibling| self.read_last_time(sibling))
            .fold(previous_time, Ord::max);
        candidates.retain(|sibling| sibling.head.first_time >= previous_time);
        let previous = match matched.iter().max_by_key(|sibling| sibling.head.first_time) {
            Some(sibling) => Predecessor::new(sibling, previous_time),
            None => Predecessor { last_time: previous_time, ..self.read_last_rotation() },
        };
        candidates.retain(|sibling| {
            let is_excluded = previous.is_incompatible_with(sibling, current);
            if is_excluded {
                debug!(
                    "{}: file times show that {:?} is another log",
                    self.stream.name,
                    sibling.name()
                );
            }
            !is_excluded
        });
        self.adopt_candidates(path_index, candidates, previous, current) || !matched.is_empty()
    }

    /// Reads the ctime and birth time of the last file that was read. Returns the default
    /// `Predecessor` if that file has not been rotated or cannot be opened.
    fn read_last_rotation(&self) -> Predecessor {
        if let Some(cursor) = self.tailer.cursors.iter().rfind(|cursor| cursor.has_read())
            && !cursor.is_current()
            && let (Some(path), Some(id)) = (cursor.path(), cursor.id)
            && let Ok(Some(content)) = self.file_context.files.open_content(path, id)
        {
            return Predecessor {
                last_time: None,
                rotated_at: content.read_status_change_time(),
                created_at: id.created_at,
                is_compressed: content.is_compressed(),
            };
        }
        Predecessor::default()
    }

    fn adopt_sibling(&mut self, path_index: usize, sibling: &Sibling, reason: &str) {
        debug!("{}: {:?} is a rotation: {reason}", self.stream.name, sibling.member.path);
        self.tailer.paths[path_index].adopt_rotation(sibling.name(), sibling.member.stat.id);
    }

    /// Reads the head of each sibling that is recent enough to contain unread lines.
    fn read_siblings(&self, path_index: usize) -> Vec<Sibling> {
        let missing = self.tailer.cursors.iter().filter(|cursor| cursor.missing_since().is_some());
        let min_modified =
            missing.map(Cursor::get_last_modified).fold(self.previous_modified, Micros::min);
        let min_modified = min_modified.saturating_sub(MODIFIED_TIME_TOLERANCE);
        let FileContext { files, inputs, catalog, .. } = self.file_context;
        let check_ownership = |id| catalog.check_ownership(id, self.stream);
        let mut siblings = Vec::new();
        for _ in 0..MAX_LISTING_COUNT {
            siblings.clear();
            let (members, mut is_stale) =
                self.tailer.paths[path_index].list_siblings(files, inputs, check_ownership);
            for member in members {
                let modified = member.stat.version.modified;
                if modified < min_modified {
                    continue;
                }
                let content = self.file_context.files.open_content(&member.path, member.stat.id);
                is_stale |= matches!(content, Ok(None));
                // An unreadable sibling may belong to another log, so the error is not reported.
                if let Ok(Some(mut content)) = content
                    && let Ok(head) =
                        FileHead::read(&mut content, modified, self.file_context.time_of_line)
                {
                    let is_compressed = content.is_compressed();
                    siblings.push(Sibling {
                        member,
                        head,
                        is_compressed,
                        status_changed_at: content.read_status_change_time(),
                        last_time: None,
                    });
                }
            }
            if !is_stale {
                break;
            }
        }
        siblings
    }

    /// Returns the evidence that `sibling` is one of the log's missing files, if any.
    fn match_missing_file(&mut self, sibling: &Sibling) -> Option<&'static str> {
        let files = &self.file_context.files;
        let Sibling { member, head, .. } = sibling;
        for cursor in
            self.tailer.cursors.iter_mut().filter(|cursor| cursor.missing_since().is_some())
        {
            // With no birth time, the inode of a closed file may have been reused.
            if cursor.id == Some(member.stat.id)
                && (cursor.is_open() || member.stat.id.created_at.is_some())
            {
                return Some("it has the inode of a file that left the log");
            }
            let head_fingerprints = cursor.head_fingerprint.zip(head.fingerprint);
            if !head.is_distinctive
                || head_fingerprints.is_some_and(|(left, right)| !left.is_compatible_with(right))
            {
                continue;
            }
            let mut content = files.open_content(&member.path, member.stat.id).ok()??;
            let is_match = if let Ok(Some(original)) = cursor.open_content(files) {
                measure_common_prefix(&mut content, original, SAMPLE_BYTES).is_some()
            } else {
                cursor.has_read_distinctive_lines()
                    && (cursor.position.compare_content(&mut content, SAMPLE_BYTES))
                        .is_ok_and(|content_match| content_match != ContentMatch::Different)
            };
            if is_match {
                return Some("it has the content of a file that left the log");
            }
        }
        None
    }

    /// Keeps the `candidates` that were written after `previous_time` and before `current`.
    fn retain_in_range(
        &self,
        path_index: usize,
        candidates: &mut Vec<Sibling>,
        previous_time: Option<Micros>,
        current: Option<&UntrackedFile>,
    ) {
        let next_time = current.and_then(|file| file.head.first_time);
        let is_before_next = |time| next_time.is_none() || time <= next_time;
        candidates.retain(|Sibling { member, head, is_compressed, .. }| {
            let modified = member.stat.version.modified;
            let is_older_than_current =
                current.is_none_or(|file| modified <= file.member.stat.version.modified);
            head.fingerprint.is_some()
                && head.first_time >= previous_time
                && is_before_next(head.first_time)
                && (head.first_time.is_some() && previous_time.is_some()
                    || modified >= self.previous_modified)
                && (*is_compressed || is_older_than_current)
        });
        let log = &self.tailer.paths[path_index];
        let Ok(listing) = self.file_context.files.list_directory(log.directory()) else {
            return candidates.clear();
        };
        candidates.retain_mut(|sibling| {
            let belongs_to_other_log = listing.entries.iter().any(|(name, _)| {
                is_named_after(sibling.name(), name, log.file_name())
                    || is_named_after(name, sibling.name(), log.file_name())
            });
            if belongs_to_other_log {
                debug!(
                    "{}: {:?} shares its stem with another log",
                    self.stream.name,
                    sibling.name()
                );
                return false;
            }
            sibling.last_time = self.read_last_time(sibling);
            is_before_next(sibling.last_time)
        });
    }

    /// Returns whether any of `candidates` was adopted.
    fn adopt_candidates(
        &mut self,
        path_index: usize,
        candidates: Vec<Sibling>,
        mut previous: Predecessor,
        current: Option<&UntrackedFile>,
    ) -> bool {
        let log = &self.tailer.paths[path_index];
        let (mut candidates, mut others): (Vec<_>, Vec<_>) = candidates
            .into_iter()
            .partition(|sibling| log.matches_rotation_pattern(sibling.name()));
        others.retain(|other| {
            other.head.first_time.is_some()
                && !candidates.iter().any(|sibling| sibling.has_overlap_with(other))
        });
        candidates.extend(others);
        candidates.sort_by_key(|sibling| sibling.head.first_time);
        let mut has_adopted = false;
        for sibling in &candidates {
            let result = if candidates.iter().any(|other| sibling.has_overlap_with(other)) {
                Err("it overlaps another file in time")
            } else if self.tailer.paths[path_index].matches_rotation_pattern(sibling.name()) {
                Ok("it has the name pattern of a rotation, and lies between two files in time")
            } else if self.is_continuation(sibling, previous.last_time) {
                Ok("its timestamps continue those of the previous file")
            } else if previous.is_followed_by(sibling, current) {
                Ok("it was written while no known file had the log's name")
            } else {
                Err("neither its timestamps nor its file times continue the previous file's")
            };
            match result {
                Ok(reason) => {
                    self.adopt_sibling(path_index, sibling, reason);
                    previous = Predecessor::new(sibling, sibling.last_time);
                    has_adopted = true;
                }
                Err(reason) => {
                    debug!("{}: {:?} is not adopted: {reason}", self.stream.name, sibling.name());
                    // A sibling last modified by `previous.rotated_at` belongs to another log, and
                    // does not indicate a gap.
                    if Some(sibling.member.stat.version.modified) > previous.rotated_at {
                        self.unattributed_times.extend(sibling.head.first_time);
                    }
                }
            }
        }
        has_adopted
    }

    fn is_continuation(&self, sibling: &Sibling, previous_time: Option<Micros>) -> bool {
        let (Some(previous_time), Ok(mut content)) =
            (previous_time, self.open_member(&sibling.member))
        else {
            return false;
        };
        let modified = sibling.member.stat.version.modified;
        is_continuation(&mut content, previous_time, modified, self.file_context.time_of_line)
    }

    /// Returns the last timestamp in `sibling`, or its first timestamp if it cannot be read to its
    /// end.
    fn read_last_time(&self, sibling: &Sibling) -> Option<Micros> {
        let first_time = sibling.head.first_time?;
        let last_time = self.open_member(&sibling.member).ok().and_then(|mut content| {
            let modified = sibling.member.stat.version.modified;
            let max_line_bytes = self.file_context.limits.line_bytes;
            read_last_time(&mut content, modified, max_line_bytes, self.file_context.time_of_line)
                .ok()?
        });
        Some(last_time.unwrap_or(first_time))
    }
}
