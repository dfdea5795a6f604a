//! File metadata, for real files and archive members.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;

use crate::time::{Micros, to_micros};

/// Identifies a file under any name. The creation time, if available, detects inode reuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    pub(super) device: u64,
    pub(super) inode: u64,
    pub(super) created_at: Option<Micros>,
}

/// The metadata that a write changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FileVersion {
    pub(super) size: u64,
    pub(super) modified: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Directory,
    /// Occurs only in a listing, because a [`FileStat`] describes the symlink's target.
    Link,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct FileStat {
    pub id: FileId,
    pub(super) version: FileVersion,
    pub kind: FileKind,
}

impl FileStat {
    pub(super) fn from_metadata(metadata: &Metadata) -> Self {
        Self {
            id: FileId {
                device: metadata.dev(),
                inode: metadata.ino(),
                created_at: metadata.created().ok().map(to_micros),
            },
            version: FileVersion {
                size: metadata.len(),
                modified: metadata.modified().map_or(0, to_micros),
            },
            kind: FileKind::from_file_type(metadata.file_type()),
        }
    }
}

impl FileKind {
    pub(super) fn from_file_type(file_type: fs::FileType) -> Self {
        match file_type {
            _ if file_type.is_file() => Self::File,
            _ if file_type.is_dir() => Self::Directory,
            _ if file_type.is_symlink() => Self::Link,
            _ => Self::Other,
        }
    }
}
