//! A virtual file system in which an extracted archive is a directory.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::HashMap;

use super::archive::{self, Archive};
use super::listings::{Listing, ListingCache};
use super::stat::{FileId, FileKind, FileStat};
use crate::input::content::Content;
use crate::limits::Limits;
use crate::sync::lock_mutex;

/// The nesting limit for archives. An archive can be constructed to contain itself.
const MAX_ARCHIVE_DEPTH: usize = 3;

pub struct FileSystem {
    listings: ListingCache,
    /// Each archive, with whether it was used since the last rescan began.
    archives: Mutex<HashMap<FileId, (Arc<Archive>, bool)>>,
    has_new_archives: AtomicBool,
    limits: Limits,
}

/// A path inside an archive.
struct ArchivePath<'p> {
    archive: Arc<Archive>,
    member: &'p Path,
    /// The outermost archive, which is a real file.
    file: &'p Path,
    depth: usize,
}

impl ArchivePath<'_> {
    fn get_stat(&self) -> Option<FileStat> {
        if self.member.as_os_str().is_empty() {
            Some(self.archive.stat)
        } else {
            self.archive.get_stat(self.member)
        }
    }
}

impl FileSystem {
    pub fn new(limits: Limits) -> Self {
        Self {
            listings: ListingCache::default(),
            archives: Mutex::default(),
            has_new_archives: AtomicBool::new(false),
            limits,
        }
    }

    /// Evicts the listings and archives that the previous rescan did not use.
    pub fn begin_rescan(&self) {
        self.listings.begin_rescan();
        self.lock_archives().retain(|_, (_, is_used)| std::mem::take(is_used));
    }

    pub fn get_stat(&self, path: &Path) -> io::Result<FileStat> {
        let stat = match fs::metadata(path) {
            Ok(metadata) => FileStat::from_metadata(&metadata),
            Err(error) => self
                .resolve_archive_path(path, &error)
                .and_then(|archive_path| archive_path.get_stat())
                .ok_or(error)?,
        };
        Ok(if self.get_archive(&stat).is_some() {
            FileStat { kind: FileKind::Directory, ..stat }
        } else {
            stat
        })
    }

    /// Returns an empty listing if `directory` does not exist.
    pub fn list_directory(&self, directory: &Path) -> io::Result<Arc<Listing>> {
        self.listings.get_listing(directory).or_else(|error| {
            match self.resolve_archive_path(directory, &error) {
                Some(archive_path) => Ok(archive_path.archive.list_directory(archive_path.member)),
                None if is_not_found(&error) => Ok(Arc::default()),
                None => Err(error),
            }
        })
    }

    /// Discards the cached listing of `directory`.
    pub(super) fn invalidate_listing(&self, directory: &Path) {
        self.listings.invalidate_listing(directory);
    }

    /// Returns `path` with symlinks resolved.
    pub(super) fn resolve_real_path(&self, path: &Path) -> io::Result<PathBuf> {
        path.canonicalize().or_else(|error| {
            let file = self.resolve_archive_path(path, &error).ok_or(error)?.file;
            Ok(file.canonicalize()?.join(path.strip_prefix(file).unwrap_or(path)))
        })
    }

    /// Returns `None` if `path` no longer refers to the file `id`.
    pub(super) fn open_content(&self, path: &Path, id: FileId) -> io::Result<Option<Content>> {
        let (file, range) = match File::open(path) {
            Ok(file) if FileStat::from_metadata(&file.metadata()?).id == id => {
                (Arc::new(file), None)
            }
            Ok(_) => return Ok(None),
            Err(error) if !is_not_found(&error) => return Err(error),
            Err(error) => match self
                .resolve_archive_path(path, &error)
                .and_then(|archive_path| archive_path.archive.open_member(archive_path.member, id))
            {
                Some((spool, range)) => (spool, Some(range)),
                None => return Ok(None),
            },
        };
        Content::new(file, range, self.limits.unpacked_bytes).map(Some)
    }

    /// Extracts the archive at `path`, which the next rescan lists as a directory.
    pub(super) fn extract_archive(
        &self,
        path: &Path,
        stat: FileStat,
        format: archive::Format,
        content: Content,
    ) -> io::Result<()> {
        let not_a_directory = io::ErrorKind::NotADirectory.into();
        let outer = self.resolve_archive_path(path, &not_a_directory);
        if outer.as_ref().is_some_and(|outer| outer.depth >= MAX_ARCHIVE_DEPTH) {
            return Err(io::Error::other(format!(
                "the archive is nested inside {MAX_ARCHIVE_DEPTH} others; extract it manually"
            )));
        }
        let spooled_bytes: u64 =
            self.lock_archives().values().map(|(archive, _)| archive.size()).sum();
        let archive = Archive::extract_members(
            stat,
            format,
            content,
            self.limits.unpacked_bytes.saturating_sub(spooled_bytes),
        )?;
        self.lock_archives().insert(stat.id, (Arc::new(archive), true));
        self.has_new_archives.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub fn take_new_archives(&self) -> bool {
        self.has_new_archives.swap(false, Ordering::Relaxed)
    }

    /// The error that stopped the extraction of the archive `stat`, if any.
    pub fn get_extraction_error(&self, stat: &FileStat) -> Option<String> {
        self.get_archive(stat)?.extraction_error.clone()
    }

    fn lock_archives(&self) -> MutexGuard<'_, HashMap<FileId, (Arc<Archive>, bool)>> {
        lock_mutex(&self.archives)
    }

    fn get_archive(&self, stat: &FileStat) -> Option<Arc<Archive>> {
        let mut archives = self.lock_archives();
        let (archive, is_used) = archives
            .get_mut(&stat.id)
            .filter(|(archive, _)| archive.stat.version == stat.version)?;
        *is_used = true;
        Some(Arc::clone(archive))
    }

    /// Finds the innermost archive in `path`, for which the real file system returned `error`.
    fn resolve_archive_path<'p>(
        &self,
        path: &'p Path,
        error: &io::Error,
    ) -> Option<ArchivePath<'p>> {
        if error.kind() != io::ErrorKind::NotADirectory || self.lock_archives().is_empty() {
            return None;
        }
        let (file, metadata) =
            path.ancestors().find_map(|file| Some((file, fs::metadata(file).ok()?)))?;
        let archive = self.get_archive(&FileStat::from_metadata(&metadata))?;
        let mut archive_path =
            ArchivePath { archive, member: path.strip_prefix(file).ok()?, file, depth: 1 };
        let find_nested_archive = |archive_path: &ArchivePath<'p>| {
            archive_path.member.ancestors().find_map(|name| {
                Some((name, self.get_archive(&archive_path.archive.get_file_stat(name)?)?))
            })
        };
        while let Some((name, archive)) = find_nested_archive(&archive_path) {
            archive_path = ArchivePath {
                archive,
                member: archive_path.member.strip_prefix(name).ok()?,
                file,
                depth: archive_path.depth + 1,
            };
        }
        Some(archive_path)
    }
}

pub fn is_not_found(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
