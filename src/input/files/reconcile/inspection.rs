//! Reads the head of each untracked file, extracts archives, and identifies copies.

use std::io;

use tracing::debug;

use super::copies::FileMoved;
use super::{Reconciler, UntrackedFile};
use crate::input::files::cursor::{LATE_WRITE_TIMEOUT, MAX_REPEATED_DECOMPRESSION_BYTES};
use crate::input::files::head_fingerprint::FileHead;
use crate::input::files::log_path::Member;
use crate::input::files::rotation::strip_compression_extension;
use crate::input::files::{ArchiveFormat, FileContext};
use crate::time::{MINUTE, Micros};

/// How long a compressor may pause while the file that it is compressing still exists.
const COMPRESSION_TIMEOUT: Micros = MINUTE;
/// A file shorter than this may contain only part of a compression format's magic number.
const MAGIC_NUMBER_BYTES: u64 = 8;

impl Reconciler<'_> {
    /// Reports `error`, unless it may come from decompressing an incomplete file.
    pub(super) fn report_error(&mut self, member: &Member, error: io::Error) {
        let is_compressed =
            || self.open_member(member).is_ok_and(|content| content.is_compressed());
        if self.is_possibly_incomplete(member) && is_compressed() {
            debug!("{:?} may still be being compressed: {error}", member.path);
        } else {
            self.errors.record_error(&member.path, error);
        }
    }

    /// Whether `member` was modified so recently that a compressor may still be writing it.
    fn is_possibly_incomplete(&self, member: &Member) -> bool {
        let age = self.now.saturating_sub(member.stat.version.modified).saturating_abs();
        let has_plain_file = || {
            let plain_path = member.path.to_str().and_then(strip_compression_extension);
            plain_path.is_some_and(|path| self.file_context.files.get_stat(path.as_ref()).is_ok())
        };
        !self.file_context.mode.is_batch()
            && (age <= LATE_WRITE_TIMEOUT || age <= COMPRESSION_TIMEOUT && has_plain_file())
    }

    /// Reads the head of each of `members`, and finds the copies among them.
    ///
    /// Must run before `detach_rewritten_files`, so that `detach_rewritten_files` detects any
    /// original that was truncated before the comparison with its copy.
    pub(super) fn inspect_members(&mut self, members: Vec<Member>) -> Vec<UntrackedFile> {
        let mut files = Vec::new();
        for member in members {
            match self.read_head(&member) {
                Ok(file) => files.extend(file),
                Err(error) => self.report_error(&member, error),
            }
        }
        files.sort_by_cached_key(|file: &UntrackedFile| {
            let Member { role, stat, path, .. } = &file.member;
            (*role as u8, file.is_compressed, std::cmp::Reverse(stat.version.size), path.clone())
        });
        // A log's only current file is not a copy, but a container's log may be downloaded twice.
        let has_other_current_files =
            self.tailer.paths.len() > 1
                || self.tailer.cursors.iter().any(|cursor| {
                    cursor.is_foreign() && !cursor.is_copy() && cursor.path().is_some()
                });
        let mut inspected: Vec<UntrackedFile> = Vec::new();
        for mut file in files {
            if !file.member.is_current() || has_other_current_files && file.head.is_distinctive {
                file.duplicate = self
                    .find_original(&file, &inspected)
                    .unwrap_or_else(|FileMoved| Some(self.defer_classification()));
            }
            inspected.push(file);
        }
        inspected
    }

    /// Returns `None` if `member` is an archive, has moved, or cannot be classified yet.
    fn read_head(&self, member: &Member) -> io::Result<Option<UntrackedFile>> {
        let FileContext { files, time_of_line, mode, .. } = self.file_context;
        let Member { path, stat, .. } = member;
        let Some(mut content) = files.open_content(path, stat.id)? else { return Ok(None) };
        if stat.version.size < MAGIC_NUMBER_BYTES
            && path.to_str().and_then(strip_compression_extension).is_some()
            && self.is_possibly_incomplete(member)
        {
            return Ok(None);
        }
        if let Some(format) = ArchiveFormat::detect_format(&mut content)? {
            let is_growing = !mode.is_batch()
                && (0..LATE_WRITE_TIMEOUT).contains(&(self.now - stat.version.modified));
            if !is_growing || stat.version.size < MAX_REPEATED_DECOMPRESSION_BYTES {
                files.extract_archive(path, *stat, format, content)?;
            }
            return Ok(None);
        }
        let head = FileHead::read(&mut content, stat.version.modified, *time_of_line)?;
        // An empty rotation may be a copy that has just been created.
        if head.is_empty && !member.is_current() {
            return Ok(None);
        }
        let is_compressed = content.is_compressed();
        Ok(Some(UntrackedFile {
            member: member.clone(),
            head,
            is_compressed,
            content: member.is_current().then_some(content),
            duplicate: None,
        }))
    }
}
