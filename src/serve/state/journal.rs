//! The state file: a header, then lines that each replace one part of a group. A **group** is the
//! state of one stream or of the exporter, and a **part** is a named JSON value.
//!
//! ```text
//! ctrlog state 2
//! CHECKSUM <tab> "GROUP" <tab> PART <tab> JSON
//! commit
//! ```
//!
//! A save appends the changed parts and a commit line, and syncs. Lines after the last commit are
//! ignored, so a crash at any step leaves the last complete save. Once more than half of the file
//! is obsolete, the live parts are written to `state.new`, which is synced and renamed.
//!
//! An embedded database is not used, because `redb` can panic on a corrupt file.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::unix::fs::FileExt;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::StateStore;

pub(super) const HEADER: &[u8] = b"ctrlog state 2\n";
const COMMIT_LINE: &[u8] = b"commit\n";
/// The value that marks a part as removed.
const TOMBSTONE: &[u8] = b"null";
/// The file is compacted when it reaches twice the size of its live parts plus this many bytes.
const COMPACTION_SLACK_BYTES: u64 = 1 << 20;
/// Corruption of a part with this name prefix does not invalidate the file.
pub(super) const OPTIONAL_PART_PREFIX: &str = "timers";

/// Serialized JSON values by part name.
pub(super) type Parts = BTreeMap<String, Vec<u8>>;

/// The location of a part's line in the file.
#[derive(Clone, Copy)]
struct LineLocation {
    offset: u64,
    length: u64,
    checksum: u64,
}

type Index = HashMap<String, BTreeMap<Box<str>, LineLocation>>;

pub(super) struct Journal {
    pub(super) store: StateStore,
    file: Option<File>,
    index: Index,
    /// The end offset of the last commit. `None` if the next commit must rewrite the file.
    end_offset: Option<u64>,
    /// The groups that the next commit writes, each with its complete set of parts.
    pending_groups: HashMap<String, Parts>,
}

/// The recoverable corruption that was found while reading a file.
#[derive(Default)]
pub(super) struct RecoverableCorruption {
    /// Whether the last commit is corrupt, in which case the previous commit is used.
    pub(super) is_rolled_back: bool,
    pub(super) has_lost_timers: bool,
}

impl Journal {
    pub(super) fn new(store: StateStore) -> Self {
        Self {
            store,
            file: None,
            index: Index::default(),
            end_offset: None,
            pending_groups: HashMap::default(),
        }
    }

    /// Builds the index from `file`. Returns `None` if the file is unrecoverably corrupt.
    pub(super) fn load_file(&mut self, file: File) -> io::Result<Option<RecoverableCorruption>> {
        let mut reader = BufReader::new(&file);
        let mut line = Vec::new();
        let mut offset = 0;
        let mut index = Index::default();
        let mut uncommitted = Vec::new();
        let mut end_offset = None;
        let mut corruption = RecoverableCorruption::default();
        let mut commits_since_corruption = None;
        while let length @ 1.. = reader.read_until(b'\n', &mut line)? as u64 {
            match parse_line(&line) {
                _ if offset == 0 || !line.ends_with(b"\n") => {}
                _ if line == COMMIT_LINE && commits_since_corruption.is_some() => {
                    commits_since_corruption = commits_since_corruption.map(|count| count + 1)
                }
                _ if line == COMMIT_LINE => {
                    for (group, part, location) in uncommitted.drain(..) {
                        update_index(&mut index, group, part, location);
                    }
                    end_offset = Some(offset + length);
                }
                Some((checksum, group, part, json)) => {
                    uncommitted.push((
                        group,
                        part.into(),
                        (json != TOMBSTONE).then_some(LineLocation { offset, length, checksum }),
                    ));
                }
                None if is_optional_part(&line) => corruption.has_lost_timers = true,
                None => commits_since_corruption = commits_since_corruption.or(Some(0)),
            }
            offset += length;
            line.clear();
        }
        // A power failure can corrupt only the last commit, so corruption in an earlier commit is
        // treated as unrecoverable.
        if end_offset.is_none() || commits_since_corruption > Some(1) {
            return Ok(None);
        }
        corruption.is_rolled_back = commits_since_corruption.is_some();
        if corruption.has_lost_timers {
            // The corrupt line may supersede any of the timer parts, so all are discarded.
            for parts in index.values_mut() {
                parts.retain(|part, _| !part.starts_with(OPTIONAL_PART_PREFIX));
            }
        }
        self.file = Some(file);
        self.index = index;
        self.end_offset = if corruption.has_lost_timers { None } else { end_offset };
        Ok(Some(corruption))
    }

    pub(super) fn group_names(&self) -> Vec<String> {
        let unwritten_groups =
            self.pending_groups.keys().filter(|group| !self.index.contains_key(*group));
        self.index.keys().chain(unwritten_groups).cloned().collect()
    }

    pub(super) fn read_group(&self, group: &str) -> io::Result<Parts> {
        if let Some(parts) = self.pending_groups.get(group) {
            return Ok(parts.clone());
        }
        let locations = self.index.get(group).into_iter().flatten();
        let json =
            |line: Vec<u8>| parse_line(&line).map(|(.., json)| json.to_vec()).unwrap_or_default();
        locations
            .map(|(part, location)| Ok((part.to_string(), json(self.read_line(*location)?))))
            .collect()
    }

    /// Replaces the parts of `group` with `parts` at the next commit. If `parts` is empty, the
    /// group is removed.
    pub(super) fn put_group(&mut self, group: String, parts: Parts) {
        self.pending_groups.insert(group, parts);
    }

    /// Writes the pending groups. After a failure they stay pending, and the next call retries
    /// them.
    pub(super) fn commit(&mut self) -> io::Result<()> {
        let live_bytes: u64 =
            self.index.values().flat_map(BTreeMap::values).map(|location| location.length).sum();
        let result = if let Some(end_offset) = self.end_offset.take()
            && end_offset < live_bytes * 2 + COMPACTION_SLACK_BYTES
            && let Ok(file) = OpenOptions::new().append(true).open(self.store.get_path("state"))
            && file.metadata().is_ok_and(|metadata| metadata.len() == end_offset)
        {
            self.append_changes(&file, end_offset)
        } else {
            self.rewrite_file()
        };
        match result {
            Ok(()) => self.pending_groups = HashMap::default(),
            Err(_) => self.store.mark_stale(),
        }
        result
    }

    fn append_changes(&mut self, file: &File, end_offset: u64) -> io::Result<()> {
        let mut writer = LineWriter::new(file, end_offset);
        let mut changes = Vec::new();
        for (group, parts) in &self.pending_groups {
            let indexed_parts = self.index.get(group);
            for (part, json) in parts {
                let (checksum, line) = encode_line(group, part, json)?;
                if indexed_parts
                    .and_then(|indexed_parts| indexed_parts.get(&**part))
                    .is_none_or(|location| location.checksum != checksum)
                {
                    changes.push((
                        group.clone(),
                        part.as_str().into(),
                        Some(writer.write_line(&line, checksum)?),
                    ));
                }
            }
            for part in indexed_parts
                .into_iter()
                .flat_map(BTreeMap::keys)
                .filter(|part| !parts.contains_key(&***part))
            {
                writer.write_line(&encode_line(group, part, TOMBSTONE)?.1, 0)?;
                changes.push((group.clone(), part.clone(), None));
            }
        }
        self.end_offset =
            Some(if changes.is_empty() { end_offset } else { writer.commit(&self.store)? });
        for (group, part, location) in changes {
            update_index(&mut self.index, group, part, location);
        }
        Ok(())
    }

    fn rewrite_file(&mut self) -> io::Result<()> {
        let file = self.store.create_private_file("state.new")?;
        let mut index = Index::default();
        let mut writer = LineWriter::new(&file, 0);
        writer.write_line(HEADER, 0)?;
        for (group, parts) in
            self.index.iter().filter(|(group, _)| !self.pending_groups.contains_key(*group))
        {
            for (part, location) in parts {
                update_index(
                    &mut index,
                    group.clone(),
                    part.clone(),
                    Some(writer.write_line(&self.read_line(*location)?, location.checksum)?),
                );
            }
        }
        for (group, parts) in &self.pending_groups {
            for (part, json) in parts {
                let (checksum, line) = encode_line(group, part, json)?;
                update_index(
                    &mut index,
                    group.clone(),
                    part.as_str().into(),
                    Some(writer.write_line(&line, checksum)?),
                );
            }
        }
        let end_offset = writer.commit(&self.store)?;
        fs::rename(self.store.get_path("state.new"), self.store.get_path("state"))?;
        self.file = Some(file);
        self.index = index;
        self.end_offset = Some(end_offset);
        self.store.mark_fresh()
    }

    fn read_line(&self, location: LineLocation) -> io::Result<Vec<u8>> {
        let mut line = vec![0; location.length as usize];
        self.file
            .as_ref()
            .ok_or(io::ErrorKind::NotFound)?
            .read_exact_at(&mut line, location.offset)?;
        Ok(line)
    }
}

/// A buffered writer that appends lines and tracks the file offset.
struct LineWriter<'f> {
    writer: BufWriter<&'f File>,
    offset: u64,
}

impl<'f> LineWriter<'f> {
    fn new(file: &'f File, offset: u64) -> Self {
        Self { writer: BufWriter::with_capacity(64 << 10, file), offset }
    }

    fn write_line(&mut self, line: &[u8], checksum: u64) -> io::Result<LineLocation> {
        self.writer.write_all(line)?;
        let location = LineLocation { offset: self.offset, length: line.len() as u64, checksum };
        self.offset += location.length;
        Ok(location)
    }

    /// Writes the commit line, syncs, and returns the file's length.
    fn commit(mut self, store: &StateStore) -> io::Result<u64> {
        self.write_line(COMMIT_LINE, 0)?;
        store.sync_file(self.writer.into_inner()?)?;
        Ok(self.offset)
    }
}

fn update_index(index: &mut Index, group: String, part: Box<str>, location: Option<LineLocation>) {
    if let Some(location) = location {
        index.entry(group).or_default().insert(part, location);
    } else if let Some(parts) = index.get_mut(&group) {
        parts.remove(&part);
        if parts.is_empty() {
            index.remove(&group);
        }
    }
}

/// Returns the checksum and the encoded line of a part.
fn encode_line(group: &str, part: &str, json: &[u8]) -> io::Result<(u64, Vec<u8>)> {
    let content = [&serde_json::to_vec(group)?, part.as_bytes(), json].join(&b'\t');
    let checksum = xxh3_64(&content);
    Ok((checksum, [format!("{checksum:016x}\t").as_bytes(), &content, b"\n"].concat()))
}

/// Returns the checksum, group, part name and JSON of `line`, or `None` if the line is corrupt.
fn parse_line(line: &[u8]) -> Option<(u64, String, &str, &[u8])> {
    let (checksum, content) = line.strip_suffix(b"\n")?.split_at_checked(17)?;
    let checksum = u64::from_str_radix(str::from_utf8(checksum).ok()?.trim_end(), 16)
        .ok()
        .filter(|sum| *sum == xxh3_64(content))?;
    let mut columns = content.splitn(3, |&byte| byte == b'\t');
    let group = serde_json::from_slice(columns.next()?).ok()?;
    Some((checksum, group, str::from_utf8(columns.next()?).ok()?, columns.next()?))
}

/// Whether the corrupt `line` is exactly one optional part, and is not joined to the next line.
fn is_optional_part(line: &[u8]) -> bool {
    let columns: Vec<_> = line.split(|&byte| byte == b'\t').collect();
    matches!(columns[..], [_, _, part, json] if part.starts_with(OPTIONAL_PART_PREFIX.as_bytes()) && !json.ends_with(COMMIT_LINE))
}
