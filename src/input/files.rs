//! Logs in files: their rotations, copies and archives.
//!
//! Content determines what has been read. A name or an inode is only a hint.
//!
//! A **log** is a **current** file, which has the log's name and is being written, and its
//! **rotations**. A **copy** duplicates lines of another file and is not counted.

mod archive;
mod catalog;
mod context;
mod continuity;
mod cursor;
mod filesystem;
mod head_fingerprint;
mod listings;
mod log_path;
mod reconcile;
mod rotation;
mod stat;
mod tail_fingerprint;
mod tailer;

pub(super) use archive::Format as ArchiveFormat;
pub(super) use catalog::{AssignedFiles, Catalog, LogFile};
pub(super) use context::FileContext;
pub(super) use filesystem::{FileSystem, is_not_found};
pub(super) use log_path::{LogPath, is_hidden_or_temporary};
pub(super) use stat::{FileId, FileKind, FileStat};
pub(super) use tailer::FileTailer;

use crate::time::Micros;

/// Parses the timestamp of a line. The second argument is the file's modification time.
pub type TimestampParser = fn(&[u8], Micros) -> Option<Micros>;
