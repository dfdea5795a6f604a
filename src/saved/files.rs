//! Saved checkpoints of file streams.

use serde::{Deserialize, Serialize};

use super::Bytes;
use crate::time::Micros;

/// Device, inode and creation time.
pub type FileId = (u64, u64, Option<Micros>);

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Files {
    #[serde(rename = "paths")]
    pub paths: Vec<LogPath>,
    #[serde(rename = "run")]
    pub run_number: u64,
    #[serde(rename = "has_gap")]
    pub has_gap: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LogPath {
    #[serde(rename = "given")]
    pub input_path: Bytes,
    #[serde(rename = "real")]
    pub resolved_path: Bytes,
    #[serde(rename = "only")]
    pub requested_rotations: Option<Vec<Bytes>>,
    #[serde(rename = "run")]
    pub run_number: u64,
    /// Rotated files whose names match no conventional rotation pattern.
    #[serde(rename = "adopted_rotations")]
    pub adopted_rotations: Vec<(Bytes, FileId)>,
    /// The file name pattern of the latest file in `adopted_rotations`.
    #[serde(rename = "rotation_pattern")]
    pub rotation_pattern: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct File {
    #[serde(rename = "id")]
    pub id: Option<FileId>,
    #[serde(rename = "position")]
    pub position: Position,
    /// The hashes of the file's first line, and of its content up to the first timestamp.
    #[serde(rename = "opening")]
    pub head_fingerprint: Option<(u64, Option<u64>)>,
    /// The hashes of the last lines read.
    #[serde(rename = "last_lines")]
    pub last_line_hashes: Vec<u64>,
    /// The last timestamp in the lines that `last_line_hashes` covers.
    #[serde(rename = "last_time")]
    pub last_time: Option<Micros>,
    #[serde(rename = "copy_size")]
    pub copy_size: Option<u64>,
    #[serde(rename = "is_current")]
    pub is_current: bool,
    #[serde(rename = "is_complete")]
    pub is_complete: bool,
    #[serde(rename = "run")]
    pub run_number: u64,
    /// The file's size and modification time when it was read to its end.
    #[serde(rename = "finished")]
    pub metadata_at_eof: Option<(u64, Micros)>,
    #[serde(rename = "has_half_line")]
    pub has_partial_line: bool,
    #[serde(rename = "lost_at")]
    pub missing_since: Option<Micros>,
    #[serde(rename = "following_gap")]
    pub following_gap: Gap,
}

/// Whether lines are missing between a file and the next file of the same log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Gap {
    #[default]
    #[serde(rename = "None")]
    None,
    /// A whole file may be missing. A gap is assumed unless the next file's timestamps continue
    /// from this file's timestamps.
    #[serde(rename = "Suspected")]
    Suspected,
    /// The end of this file could not be read. A gap is assumed unless the next file overlaps this
    /// file.
    #[serde(rename = "Detected")]
    Detected,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Position {
    #[serde(rename = "offset")]
    pub offset: u64,
    #[serde(rename = "skipping")]
    pub is_skipping_line: bool,
    /// Pairs of a file offset and the hash of the bytes that precede that offset.
    #[serde(rename = "marks")]
    pub offset_hashes: Vec<(u64, u64)>,
}
