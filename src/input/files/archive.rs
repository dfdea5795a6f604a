//! Extracts a tar or zip archive.
//!
//! The members are concatenated in the **spool**, an unnamed temporary file. No member name reaches
//! the file system, and no file remains after ctrlog exits or is killed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::listings::Listing;
use super::stat::{FileId, FileKind, FileStat, FileVersion};
use crate::input::content::{Content, RandomAccess};
use crate::input::encoding::create_size_limit_error;
use crate::time::{Micros, SECOND};

/// Several times the file count of a large cluster's must-gather.
const MAX_MEMBER_COUNT: usize = 1_000_000;
const MAX_NAME_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub enum Format {
    Tar,
    Zip,
}

impl Format {
    pub fn detect_format(content: &mut impl RandomAccess) -> io::Result<Option<Self>> {
        Ok(match content.read_range(0, 263, &mut Vec::new())? {
            [b'P', b'K', 3, 4, ..] => Some(Self::Zip),
            header
                if matches!(header.get(257..), Some(b"ustar\0" | b"ustar "))
                    && header[..257].contains(&0) =>
            {
                Some(Self::Tar)
            }
            _ => None,
        })
    }
}

pub(super) struct Archive {
    pub(super) stat: FileStat,
    pub(super) extraction_error: Option<String>,
    spool: Arc<File>,
    size: u64,
    /// Each member's metadata and offset in `spool`.
    members: HashMap<PathBuf, (FileStat, u64)>,
    directories: HashMap<PathBuf, Arc<Listing>>,
}

impl Archive {
    /// Extracts at most `max_bytes` from `content`. If extraction fails, the result has the members
    /// that precede the error, and `extraction_error` is set.
    pub(super) fn extract_members(
        stat: FileStat,
        format: Format,
        content: Content,
        max_bytes: u64,
    ) -> io::Result<Self> {
        let spool = tempfile::tempfile().map_err(|error| {
            io::Error::other(format!(
                "cannot extract the archive in {}: {error}; set TMPDIR to another directory",
                std::env::temp_dir().display()
            ))
        })?;
        let mut archive = Self {
            stat,
            extraction_error: None,
            spool: Arc::new(spool),
            size: 0,
            members: HashMap::default(),
            directories: HashMap::default(),
        };
        let result = match format {
            Format::Tar => {
                content.open_decoder().and_then(|reader| archive.read_tar(reader, max_bytes))
            }
            Format::Zip => archive.read_zip(&content, max_bytes),
        };
        archive.extraction_error = result.err().map(|error| error.to_string());
        archive.index_directories();
        Ok(archive)
    }

    fn read_tar(&mut self, reader: impl Read, max_bytes: u64) -> io::Result<()> {
        let mut tar = tar::Archive::new(reader);
        for entry in tar.entries()? {
            let entry = entry?;
            if entry.header().entry_type().is_file() || entry.header().entry_type().is_gnu_sparse()
            {
                let modified = entry
                    .header()
                    .mtime()
                    .ok()
                    .and_then(|seconds| Micros::try_from(seconds).ok()?.checked_mul(SECOND));
                let name = entry.path()?.into_owned();
                let size = entry.size();
                if self.add_member(&name, modified, entry, max_bytes)? < size {
                    return Err(io::Error::other(format!(
                        "the archive is truncated in member {}",
                        name.display()
                    )));
                }
            }
        }
        // Read the rest of the stream to verify the compression checksum after the last member.
        io::copy(&mut tar.into_inner(), &mut io::sink()).map(drop)
    }

    fn read_zip(&mut self, content: &Content, max_bytes: u64) -> io::Result<()> {
        let mut zip = zip::ZipArchive::new(BufReader::new(content.open_raw()?))?;
        for index in 0..zip.len() {
            let entry = zip.by_index(index)?;
            if entry.is_file()
                && let Some(name) = entry.enclosed_name()
            {
                let modified = entry.last_modified().and_then(convert_zip_time);
                self.add_member(&name, modified, entry, max_bytes)?;
            }
        }
        Ok(())
    }

    /// Appends `data` to the spool as the member `name`. Returns the member's size in bytes.
    fn add_member(
        &mut self,
        name: &Path,
        modified: Option<Micros>,
        data: impl Read,
        max_bytes: u64,
    ) -> io::Result<u64> {
        if self.members.len() == MAX_MEMBER_COUNT || name.as_os_str().len() > MAX_NAME_BYTES {
            return Err(io::Error::other(format!(
                "the archive has over {MAX_MEMBER_COUNT} files, or a file name of over {MAX_NAME_BYTES} bytes"
            )));
        }
        let size =
            io::copy(&mut data.take((max_bytes - self.size).saturating_add(1)), &mut &*self.spool)?;
        if size > max_bytes - self.size {
            return Err(create_size_limit_error());
        }
        let name: PathBuf =
            name.components().filter(|part| matches!(part, Component::Normal(_))).collect();
        // Reproducible archives have a placeholder time: 0, or 1980 in a zip.
        let modified = modified
            .filter(|time| *time > 400_000_000 * SECOND)
            .unwrap_or(self.stat.version.modified);
        let inode = xxh3_64_with_seed(
            name.as_os_str().as_encoded_bytes(),
            self.stat.id.inode ^ size ^ modified as u64,
        );
        let stat = FileStat {
            id: FileId { inode, ..self.stat.id },
            version: FileVersion { size, modified },
            kind: FileKind::File,
        };
        self.members.insert(name, (stat, self.size));
        self.size += size;
        Ok(size)
    }

    fn index_directories(&mut self) {
        let mut directories = HashMap::<&Path, BTreeMap<OsString, FileKind>>::default();
        for member in self.members.keys() {
            for path in member.ancestors() {
                let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else { break };
                let kind = if path == member { FileKind::File } else { FileKind::Directory };
                if directories.entry(parent).or_default().insert(name.to_owned(), kind).is_some() {
                    break;
                }
            }
        }
        let listings = directories.into_iter().map(|(path, entries)| {
            (path.to_owned(), Arc::new(Listing::new(entries.into_iter().collect())))
        });
        self.directories = listings.collect();
    }

    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn get_file_stat(&self, member: &Path) -> Option<FileStat> {
        self.members.get(member).map(|(stat, _)| *stat)
    }

    pub(super) fn get_stat(&self, member: &Path) -> Option<FileStat> {
        let directory =
            FileStat { kind: FileKind::Directory, version: FileVersion::default(), ..self.stat };
        self.get_file_stat(member).or(self.directories.contains_key(member).then_some(directory))
    }

    pub(super) fn list_directory(&self, directory: &Path) -> Arc<Listing> {
        self.directories.get(directory).cloned().unwrap_or_default()
    }

    pub(super) fn open_member(&self, member: &Path, id: FileId) -> Option<(Arc<File>, Range<u64>)> {
        let (stat, start) = self.members.get(member).filter(|(stat, _)| stat.id == id)?;
        Some((Arc::clone(&self.spool), *start..start + stat.version.size))
    }
}

/// A zip timestamp has no time zone, and is interpreted as UTC.
fn convert_zip_time(time: zip::DateTime) -> Option<Micros> {
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()]
            .map(|part| part as i8);
    let civil = DateTime::new(time.year() as i16, month, day, hour, minute, second, 0).ok()?;
    Some(Offset::UTC.to_timestamp(civil).ok()?.as_microsecond())
}
