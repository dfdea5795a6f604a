//! Assigns each file to one stream.
//!
//! A stream keeps the files that it owns, under any name. An unowned file is assigned by its path.
//! A stream must [claim](Catalog::claim_file) a file before counting it. If another stream has a
//! matching head fingerprint, the file is first **offered** to that stream, which checks whether it
//! is a copy.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use foldhash::{HashMap, HashSet};

use super::head_fingerprint::HeadFingerprint;
use super::rotation::COMPRESSION_EXTENSIONS;
use super::{FileId, FileStat, LogPath};
use crate::input::Identity;
use crate::sync::lock_mutex;
use crate::time::Micros;

/// A file that an input scan found.
pub struct LogFile {
    pub path: PathBuf,
    pub stat: FileStat,
    pub log: LogPath,
    /// The stream identity derived from `path`.
    pub identity: Identity,
}

/// The files that a rescan assigns to one stream.
#[derive(Default)]
pub struct AssignedFiles {
    pub(super) logs: Vec<LogPath>,
    /// Files that have other logs' names, and are owned by or offered to this stream.
    pub(super) foreign_paths: Vec<PathBuf>,
    /// The size of the largest uncompressed file.
    pub max_size: u64,
    /// The earliest creation time.
    pub created_at: Option<Micros>,
    /// The earliest creation or modification time.
    pub oldest_time: Option<Micros>,
}

/// The files, log paths and head fingerprints that one stream owns.
#[derive(Default)]
pub struct OwnedFiles {
    pub(super) files: Vec<FileId>,
    pub(super) log_paths: Vec<OsString>,
    pub(super) head_fingerprints: Vec<HeadFingerprint>,
}

#[derive(Default)]
pub struct Catalog(Mutex<CatalogTables>);

type StreamName = Arc<str>;

#[derive(Default)]
struct CatalogTables {
    owned_files: HashMap<StreamName, (Identity, OwnedFiles)>,
    owners: HashMap<FileId, StreamName>,
    /// The head fingerprints of all files, keyed by the hash of the first line.
    head_fingerprints: HashMap<u64, Vec<(HeadFingerprint, StreamName)>>,
    /// Each possible copy, with the stream that it is offered to.
    offers: HashMap<FileId, StreamName>,
    /// For each file, the streams that found it not to be a copy of their files.
    rejections: HashMap<FileId, HashSet<StreamName>>,
    needs_rescan: bool,
}

impl Catalog {
    fn lock_tables(&self) -> MutexGuard<'_, CatalogTables> {
        lock_mutex(&self.0)
    }

    pub fn set_owned_files(&self, stream: &Identity, owned_files: OwnedFiles) {
        let mut tables = self.lock_tables();
        for id in &owned_files.files {
            tables.rejections.remove(id);
        }
        for head_fingerprint in &owned_files.head_fingerprints {
            tables
                .head_fingerprints
                .entry(head_fingerprint.first_line_hash)
                .or_default()
                .push((*head_fingerprint, stream.name.as_str().into()));
        }
        tables.owned_files.insert(stream.name.as_str().into(), (stream.clone(), owned_files));
    }

    pub fn release_stream(&self, stream: &str) {
        self.lock_tables().owned_files.remove(stream);
    }

    /// Whether `stream` owns the file `id`. `None` if no stream does.
    pub(super) fn check_ownership(&self, id: FileId, stream: &Identity) -> Option<bool> {
        self.lock_tables().owners.get(&id).map(|owner| **owner == *stream.name)
    }

    /// Returns whether `stream` may count the new file `id`. If `may_be_copy` is true and another
    /// stream has a compatible `head_fingerprint` and has not rejected the file, offers the file to
    /// that stream and returns `false`.
    pub(super) fn claim_file(
        &self,
        stream: &Identity,
        id: FileId,
        head_fingerprint: HeadFingerprint,
        may_be_copy: bool,
    ) -> bool {
        let tables = &mut *self.lock_tables();
        let candidates =
            tables.head_fingerprints.entry(head_fingerprint.first_line_hash).or_default();
        let rejecting_streams = tables.rejections.get(&id);
        let is_unchecked_match = |(other, name): &&(HeadFingerprint, StreamName)| {
            **name != *stream.name
                && other.is_compatible_with(head_fingerprint)
                && rejecting_streams
                    .is_none_or(|rejecting_streams| !rejecting_streams.contains(name))
        };
        // A container's log is never treated as a copy.
        if may_be_copy
            && !stream.is_container()
            && let Some((_, name)) = candidates.iter().find(is_unchecked_match)
        {
            tables.needs_rescan |= tables.offers.insert(id, name.clone()).as_ref() != Some(name);
            return false;
        }
        candidates.push((head_fingerprint, stream.name.as_str().into()));
        true
    }

    /// Records that the file `id`, which has another log's name, is not a copy of a file of
    /// `stream`, and removes the offer.
    pub(super) fn reject_file(&self, stream: &Identity, id: FileId) {
        let mut tables = self.lock_tables();
        tables.offers.remove(&id);
        tables.needs_rescan |=
            tables.rejections.entry(id).or_default().insert(stream.name.as_str().into());
    }

    pub(super) fn request_rescan(&self) {
        self.lock_tables().needs_rescan = true;
    }

    pub fn take_rescan_request(&self) -> bool {
        std::mem::take(&mut self.lock_tables().needs_rescan)
    }

    /// Assigns each of `files` to one stream.
    pub fn assign_files<'f>(
        &self,
        files: impl Iterator<Item = &'f LogFile>,
    ) -> Vec<(Identity, AssignedFiles)> {
        let CatalogTables { owned_files, owners, head_fingerprints, offers, rejections, .. } =
            &mut *self.lock_tables();
        let mut owners_by_path = HashMap::<&Path, StreamName>::default();
        owners.clear();
        head_fingerprints.clear();
        for (name, (_, owned)) in &*owned_files {
            owners.extend(owned.files.iter().map(|id| (*id, name.clone())));
            owners_by_path
                .extend(owned.log_paths.iter().map(|log_path| (log_path.as_ref(), name.clone())));
            for head_fingerprint in &owned.head_fingerprints {
                head_fingerprints
                    .entry(head_fingerprint.first_line_hash)
                    .or_default()
                    .push((*head_fingerprint, name.clone()));
            }
        }
        offers.retain(|id, name| !owners.contains_key(id) && owned_files.contains_key(name));
        owners.extend(offers.iter().map(|(id, name)| (*id, name.clone())));

        // If a log has several paths, prefer an existing stream's name, then the canonical path.
        let mut files: Vec<_> = files.collect();
        files.sort_by_cached_key(|file| {
            (
                !owned_files.contains_key(&*file.identity.name),
                file.path.as_os_str() != file.log.canonical_path(),
                &file.path,
            )
        });
        let mut streams = HashMap::<StreamName, (Identity, AssignedFiles)>::default();
        for LogFile { path, stat, log, identity } in files {
            let path_owner = owners_by_path
                .get(Path::new(log.canonical_path()))
                .cloned()
                .unwrap_or_else(|| identity.name.as_str().into());
            let owner = owners.entry(stat.id).or_insert_with(|| path_owner.clone());
            let (_, assigned) = streams.entry(owner.clone()).or_insert_with(|| {
                (
                    owned_files.get(owner).map_or(identity, |(identity, _)| identity).clone(),
                    AssignedFiles::default(),
                )
            });
            if *owner == path_owner {
                owners_by_path.insert(log.canonical_path().as_ref(), path_owner);
                assigned.add_file(path, log, stat);
            } else {
                assigned.foreign_paths.push(path.clone());
            }
        }
        rejections.retain(|id, _| owners.contains_key(id));
        streams.into_values().collect()
    }
}

impl AssignedFiles {
    fn add_file(&mut self, path: &Path, log: &LogPath, stat: &FileStat) {
        let get_earliest =
            |current_time: Option<Micros>, time| current_time.into_iter().chain(time).min();
        self.logs.push(log.clone());
        let name = path.as_os_str().as_encoded_bytes();
        if !COMPRESSION_EXTENSIONS.iter().any(|extension| name.ends_with(extension.as_bytes())) {
            self.max_size = self.max_size.max(stat.version.size);
        }
        self.created_at = get_earliest(self.created_at, stat.id.created_at);
        self.oldest_time = get_earliest(
            get_earliest(self.oldest_time, stat.id.created_at),
            Some(stat.version.modified),
        );
    }
}
