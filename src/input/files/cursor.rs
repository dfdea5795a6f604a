//! One file of a log, and the read position in it.
//!
//! A cursor's state has four parts: its [`Location`], [`Role`], [`Classification`] and
//! [`Remainder`].

mod reading;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::head_fingerprint::{
    FileHead, HeadFingerprint, MIN_DISTINCTIVE_LINE_COUNT, count_distinct,
};
use super::log_path::{Member, Role};
use super::stat::FileVersion;
use super::tail_fingerprint::TailFingerprint;
use super::{FileContext, FileId, FileStat, FileSystem};
use crate::input::content::Content;
use crate::input::position::{ContentMatch, Position};
use crate::saved::{self, Gap};
use crate::time::{HOUR, Micros, SECOND};

/// A rotated or deleted file that is idle for this long is treated as closed by its writer.
pub(super) const LATE_WRITE_TIMEOUT: Micros = 5 * SECOND;
/// A container runtime writes whole lines, so a line that stays partial for this long is treated as
/// the container's last line.
const PARTIAL_LINE_TIMEOUT: Micros = 10 * SECOND;
/// The maximum clock difference between a file server and this host.
const MAX_CLOCK_SKEW: Micros = HOUR;
/// Above this size, a growing file is too expensive to decompress again after each append.
pub(super) const MAX_REPEATED_DECOMPRESSION_BYTES: u64 = 16 << 20;

/// What is known of the program that writes a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WriterKind {
    Unknown,
    Container,
    /// A container run that a restart has superseded.
    EarlierRun,
}

/// Where the file was at the last rescan.
#[derive(Default)]
enum Location {
    /// The cursor was just created or restored, and has not been matched with a listed file.
    #[default]
    Unresolved,
    /// The file is among the log's members, at this path.
    Listed(PathBuf),
    /// The file is not among the log's members. If it is open, it is still read.
    Missing { since: Micros },
}

/// Whether the file's lines are counted.
#[derive(Clone, Copy, Default)]
enum Classification {
    /// The file was empty when found, or the cursor was restored. Unless some of the file has been
    /// read, a rescan must check whether it is a copy.
    #[default]
    Pending,
    /// Like `Pending`, but the file is compressed and was skipped when its size was `size` bytes.
    PendingSkipped { size: u64 },
    /// The lines are counted.
    Original,
    /// The lines are not counted while the file has `size` bytes. Only the head is read, to
    /// identify the file later.
    Copy { size: u64 },
}

/// The reason why the last read left bytes unconsumed at the end of the file, if it left any.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Remainder {
    /// No bytes need to be read again until the file changes.
    #[default]
    None,
    /// The last line has no newline yet.
    PartialLine,
    /// Decompression failed while the file may have been incomplete, and will be retried.
    DeferredError,
}

#[derive(Default)]
pub(super) struct Cursor {
    /// `None` after the file was rewritten, when only a copy can contain the lines that were read.
    pub(super) id: Option<FileId>,
    location: Location,
    role: Role,
    classification: Classification,
    remainder: Remainder,
    pub(super) position: Position,
    pub(super) head_fingerprint: Option<HeadFingerprint>,
    tail_fingerprint: TailFingerprint,
    /// Whether the file was read to its end after its writer closed it.
    pub(super) is_complete: bool,
    pub(super) run_id: u64,
    /// The version that was read to its end.
    finished_version: Option<FileVersion>,
    pub(super) following_gap: Gap,

    // The remaining fields are not saved.
    /// The first timestamp in the file, which orders unread files.
    pub(super) first_time: Option<Micros>,
    pub(super) is_compressed: bool,
    pub(super) version: FileVersion,
    pub(super) changed_at: Micros,
    finished_at: Micros,
    content: Option<Content>,
}

impl Cursor {
    pub(super) fn new(member: &Member, head: &FileHead, now: Micros) -> Self {
        let mut cursor = Self {
            head_fingerprint: head.fingerprint,
            first_time: head.first_time,
            classification: if head.is_empty {
                Classification::Pending
            } else {
                Classification::Original
            },
            run_id: member.run_id,
            ..Self::default()
        };
        cursor.move_to(member, now);
        cursor
    }

    /// Moves the cursor to `member`, another file that contains the lines that were read.
    pub(super) fn move_to(&mut self, member: &Member, now: Micros) {
        self.id = Some(member.stat.id);
        self.content = None;
        self.finished_version = None;
        self.role = member.role;
        self.version = member.stat.version;
        if member.role != Role::Foreign {
            self.run_id = member.run_id;
        }
        if self.following_gap == Gap::Detected {
            self.following_gap = Gap::None;
        }
        if let Classification::Copy { size } | Classification::PendingSkipped { size } =
            &mut self.classification
        {
            *size = self.version.size;
        }
        self.update_member(member, now);
    }

    /// Treats the file as fully read until its version changes.
    pub(super) fn assume_finished(&mut self) {
        self.finished_version = Some(self.version);
    }

    pub(super) fn update_member(&mut self, member: &Member, now: Micros) {
        if self.content.is_none() {
            self.update_version(member.stat.version, now);
        }
        if self.path().is_none() {
            let modified = member.stat.version.modified;
            self.changed_at = if now - modified > MAX_CLOCK_SKEW { modified } else { now };
        } else if self.is_current() != member.is_current() {
            self.changed_at = now;
        }
        if self.path().is_none_or(|path| path.as_os_str() != member.path.as_os_str()) {
            self.location = Location::Listed(member.path.clone());
        }
        self.role = member.role;
    }

    /// Records that the file is not among the log's members. An open file is still read.
    pub(super) fn mark_missing(&mut self, now: Micros) {
        if self.missing_since().is_none() {
            self.location = Location::Missing { since: now };
            self.changed_at = now;
        }
    }

    /// Detaches the cursor from a file that no longer contains the lines that were read.
    pub(super) fn detach_inode(&mut self, now: Micros) {
        self.mark_missing(now);
        self.id = None;
        self.content = None;
    }

    pub(super) fn set_content(&mut self, content: Content) {
        self.content = Some(content);
    }

    pub(super) fn close(&mut self) {
        self.content = None;
    }

    pub(super) fn path(&self) -> Option<&Path> {
        match &self.location {
            Location::Listed(path) => Some(path),
            Location::Unresolved | Location::Missing { .. } => None,
        }
    }

    pub(super) fn missing_since(&self) -> Option<Micros> {
        match self.location {
            Location::Missing { since } => Some(since),
            Location::Unresolved | Location::Listed(_) => None,
        }
    }

    pub(super) fn is_current(&self) -> bool {
        self.role == Role::Current
    }

    /// Whether the file has another log's name. If it has, this log's current file may be a copy of
    /// the file.
    pub(super) fn is_foreign(&self) -> bool {
        self.role == Role::Foreign
    }

    /// Changes the role of a current file to a rotation.
    pub(super) fn mark_rotated(&mut self) {
        if self.is_current() {
            self.role = Role::Rotation;
        }
    }

    /// Excludes the file's lines from counting while the file keeps its size.
    pub(super) fn mark_as_copy(&mut self) {
        let size = self.version.size;
        self.classification = if self.is_pending() {
            Classification::PendingSkipped { size }
        } else {
            Classification::Copy { size }
        };
    }

    fn is_pending(&self) -> bool {
        matches!(
            self.classification,
            Classification::Pending | Classification::PendingSkipped { .. }
        )
    }

    /// The file's size, if its lines are not counted.
    pub(super) fn copy_size(&self) -> Option<u64> {
        match self.classification {
            Classification::Copy { size } | Classification::PendingSkipped { size } => Some(size),
            Classification::Pending | Classification::Original => None,
        }
    }

    pub(super) fn is_copy(&self) -> bool {
        self.copy_size().is_some()
    }

    pub(super) fn is_open(&self) -> bool {
        self.content.is_some()
    }

    pub(super) fn is_deleted(&self) -> bool {
        let metadata = self.content.as_ref().and_then(|content| content.metadata()?.ok());
        metadata.is_some_and(|metadata| metadata.nlink() == 0)
    }

    /// Whether the file is missing and closed, and may have had unread lines.
    pub(super) fn is_missing_unfinished(&self) -> bool {
        self.missing_since().is_some() && !self.is_open() && self.is_current() && !self.is_complete
    }

    pub(super) fn has_read(&self) -> bool {
        self.position.offset() > 0
    }

    /// Whether the lines read are enough to distinguish the file from another program's.
    pub(super) fn has_read_distinctive_lines(&self) -> bool {
        self.tail_fingerprint.last_time.is_some()
            || count_distinct(&self.tail_fingerprint.line_hashes) >= MIN_DISTINCTIVE_LINE_COUNT
    }

    /// The latest timestamp known to be in the file.
    pub(super) fn get_last_time(&self) -> Option<Micros> {
        self.tail_fingerprint.last_time.or(self.first_time)
    }

    /// The latest modification time observed by this process or the process that saved the cursor.
    /// The creation time is used in place of a missing `finished_version`.
    pub(super) fn get_last_modified(&self) -> Micros {
        let saved_time = self.finished_version.map(|version| version.modified);
        self.version.modified.max(saved_time.or_else(|| self.id?.created_at).unwrap_or(0))
    }

    /// Reads the file's ctime. Returns `None` if the file is not open.
    pub(super) fn read_status_change_time(&self) -> Option<Micros> {
        self.content.as_ref()?.read_status_change_time()
    }

    /// Whether the file is unread and has not been checked for being a copy.
    pub(super) fn is_unclassified(&self) -> bool {
        self.is_pending() && !self.has_read()
    }

    pub(super) fn needs_classification(&self) -> bool {
        self.is_unclassified() && self.version.size > 0 && self.path().is_some()
    }

    pub(super) fn has_lines_to_count(&self) -> bool {
        self.count_unread_bytes() > 0
    }

    pub(super) fn has_partial_line_timed_out(&self, now: Micros) -> bool {
        now - self.changed_at > PARTIAL_LINE_TIMEOUT
    }

    pub(super) fn display_path(&self) -> &Path {
        self.path().unwrap_or("a file that was moved or deleted".as_ref())
    }

    pub(super) fn count_unread_bytes(&self) -> u64 {
        let is_readable = self.path().is_some() || self.is_open();
        if self.is_copy() || !is_readable || self.finished_version == Some(self.version) {
            return 0;
        }
        // For a compressed file, the position counts decoded bytes and the size counts stored
        // bytes.
        let is_plain = self.content.as_ref().is_none_or(Content::is_plain);
        self.version.size.saturating_sub(if is_plain { self.position.offset() } else { 0 })
    }

    /// Opens the file if necessary. Returns `None` if its path no longer refers to it.
    pub(super) fn open_content(&mut self, files: &FileSystem) -> io::Result<Option<&mut Content>> {
        if self.content.is_none()
            && let (Some(path), Some(id)) = (self.path(), self.id)
        {
            self.content = files.open_content(path, id)?;
        }
        Ok(self.content.as_mut())
    }

    /// Whether the file has been rewritten since it was read.
    pub(super) fn is_rewritten(&mut self, files: &FileSystem) -> io::Result<bool> {
        if !self.is_current()
            && (!self.has_read() || !self.is_open() && self.finished_version == Some(self.version))
        {
            return Ok(false);
        }
        self.open_content(files)?;
        let Some(content) = self.content.as_mut().filter(|content| content.is_plain()) else {
            return Ok(false);
        };
        Ok(self.position.compare_content(content, u64::MAX)? != ContentMatch::Full)
    }

    /// Sets `head_fingerprint` for a file that had no complete line when it was found. Returns
    /// whether this call set the fingerprint.
    pub(super) fn read_head_fingerprint(&mut self, file_context: &FileContext) -> bool {
        // A missing file is never reclassified, and its fingerprint is needed to find its archive.
        let is_readable =
            if self.path().is_some() { !self.is_unclassified() } else { self.is_open() };
        if self.head_fingerprint.is_some() || !is_readable {
            return false;
        }
        let was_open = self.is_open();
        let modified = self.version.modified;
        let content = self.open_content(&file_context.files).ok().flatten();
        self.head_fingerprint = content.and_then(|content| {
            FileHead::read(content, modified, file_context.time_of_line).ok()?.fingerprint
        });
        if !was_open {
            self.close();
        }
        self.head_fingerprint.is_some()
    }

    /// Refreshes `version` from the file's metadata. Skips a closed, fully read rotation, whose
    /// `version` is updated by a rescan.
    pub(super) fn refresh_metadata(&mut self, files: &FileSystem, now: Micros) -> io::Result<()> {
        let version = match (&self.content, self.path()) {
            (Some(content), _) => content
                .metadata()
                .transpose()?
                .map(|metadata| FileStat::from_metadata(&metadata).version),
            (None, Some(path)) if self.is_current() || self.count_unread_bytes() > 0 => {
                let member = Member::from_path(files, path.to_owned(), Role::Current, 0)?;
                member
                    .filter(|member| self.is_current() || Some(member.stat.id) == self.id)
                    .map(|member| member.stat.version)
            }
            _ => None,
        };
        if let Some(version) = version
            && self.update_version(version, now)
            && let Some(content) = &mut self.content
            && (self.position.offset() == 0 || !content.is_plain())
        {
            content.reset_decoder()?;
        }
        Ok(())
    }

    /// Stores `version`, and returns whether it differs from the previous version.
    fn update_version(&mut self, version: FileVersion, now: Micros) -> bool {
        let is_new = std::mem::replace(&mut self.version, version) != version;
        if is_new && self.finished_version != Some(version) {
            self.changed_at = now;
            self.is_complete = false;
        }
        is_new
    }

    pub(super) fn save(&self) -> saved::File {
        saved::File {
            id: self.id.map(|id| (id.device, id.inode, id.created_at)),
            position: self.position.save(),
            head_fingerprint: self.head_fingerprint.map(|head_fingerprint| {
                (head_fingerprint.first_line_hash, head_fingerprint.timestamp_prefix_hash)
            }),
            last_line_hashes: self.tail_fingerprint.line_hashes.clone(),
            last_time: self.tail_fingerprint.last_time,
            copy_size: self.copy_size(),
            is_current: self.is_current(),
            is_complete: self.is_complete,
            run_number: self.run_id,
            metadata_at_eof: match self.finished_version {
                Some(version) if self.remainder != Remainder::DeferredError => {
                    Some((version.size, version.modified))
                }
                _ => None,
            },
            has_partial_line: self.remainder == Remainder::PartialLine,
            missing_since: self.missing_since(),
            following_gap: self.following_gap,
        }
    }

    pub(super) fn restore(saved: saved::File) -> Self {
        Self {
            id: saved.id.map(|(device, inode, created_at)| FileId { device, inode, created_at }),
            position: Position::restore(saved.position),
            head_fingerprint: saved.head_fingerprint.map(
                |(first_line_hash, timestamp_prefix_hash)| HeadFingerprint {
                    first_line_hash,
                    timestamp_prefix_hash,
                },
            ),
            tail_fingerprint: TailFingerprint {
                line_hashes: saved.last_line_hashes,
                last_time: saved.last_time,
            },
            classification: saved
                .copy_size
                .map_or(Classification::Pending, |size| Classification::Copy { size }),
            role: if saved.is_current { Role::Current } else { Role::Rotation },
            is_complete: saved.is_complete,
            run_id: saved.run_number,
            finished_version: saved
                .metadata_at_eof
                .map(|(size, modified)| FileVersion { size, modified }),
            remainder: if saved.has_partial_line {
                Remainder::PartialLine
            } else {
                Remainder::None
            },
            location: saved
                .missing_since
                .map_or(Location::Unresolved, |since| Location::Missing { since }),
            following_gap: saved.following_gap,
            ..Self::default()
        }
    }
}
