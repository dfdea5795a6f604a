//! The location of a log, and the listing of its **members**: the current file and its rotations.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::rotation::{Rotation, to_name_pattern};
use super::{FileId, FileKind, FileStat, FileSystem, is_not_found};
use crate::input::{Identity, Inputs};
use crate::saved;

/// A log's name in a directory, which its rotations share.
#[derive(Clone, Debug)]
pub struct LogPath {
    /// The path that an input matched.
    pub(super) input_path: PathBuf,
    /// The log's path with symlinks resolved.
    real_path: PathBuf,
    /// The rotations that inputs matched. `None` if an input matched the current file.
    selected_rotations: Option<BTreeSet<OsString>>,
    /// Differs between the runs of a container; 0 for any other log.
    run_id: u64,
    /// The rotations that were recognized by inode, content or time instead of by name. An entry is
    /// removed when its name no longer refers to its `FileId`.
    adopted_rotations: BTreeMap<OsString, FileId>,
    /// The name pattern of the most recently adopted rotation.
    rotation_pattern: Option<String>,
}

/// One of a log's files.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub(super) path: PathBuf,
    pub(super) stat: FileStat,
    pub(super) role: Role,
    pub(super) run_id: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Role {
    /// The file has the log's name and is being written.
    Current,
    /// The file holds earlier lines of the log.
    #[default]
    Rotation,
    /// The file has another log's name, and belongs to this log only if moved or copied from it.
    Foreign,
}

impl Member {
    /// Returns `None` if `path` does not exist or is not a regular file.
    pub(super) fn from_path(
        files: &FileSystem,
        path: PathBuf,
        role: Role,
        run_id: u64,
    ) -> io::Result<Option<Self>> {
        match files.get_stat(&path) {
            Ok(stat) => {
                Ok((stat.kind == FileKind::File).then_some(Self { path, stat, role, run_id }))
            }
            Err(error) if is_not_found(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) fn is_current(&self) -> bool {
        self.role == Role::Current
    }
}

impl LogPath {
    /// Returns the log that contains the file at `input_path`, and the stream identity for that
    /// path.
    pub fn from_file(files: &FileSystem, input_path: &Path) -> io::Result<(Self, Identity)> {
        let file = files.resolve_real_path(input_path)?;
        let real_path = resolve_log_path(files, &file);
        let identity = Identity::from_file(&resolve_log_path(files, input_path), &real_path);
        let selected_rotations = (real_path != file)
            .then(|| file.file_name().map(OsStr::to_owned).into_iter().collect());
        let run_id =
            if identity.is_container() { xxh3_64(real_path.as_os_str().as_bytes()) } else { 0 };
        let log = Self {
            input_path: input_path.to_owned(),
            real_path,
            selected_rotations,
            run_id,
            adopted_rotations: BTreeMap::new(),
            rotation_pattern: None,
        };
        Ok((log, identity))
    }

    pub(super) fn canonical_path(&self) -> &OsStr {
        self.real_path.as_os_str()
    }

    pub(super) fn directory(&self) -> &Path {
        self.real_path.parent().unwrap_or(&self.real_path)
    }

    pub(super) fn file_name(&self) -> &OsStr {
        self.real_path.file_name().unwrap_or_default()
    }

    pub(super) fn adopt_rotation(&mut self, name: &OsStr, id: FileId) {
        self.adopted_rotations.insert(name.to_owned(), id);
        self.rotation_pattern = Some(to_name_pattern(name));
    }

    pub(super) fn has_rotation_pattern(&self) -> bool {
        self.rotation_pattern.is_some()
    }

    pub(super) fn matches_rotation_pattern(&self, name: &OsStr) -> bool {
        self.rotation_pattern.as_ref().is_some_and(|pattern| *pattern == to_name_pattern(name))
    }

    /// Returns the files in the log's directory that belong to no log, and whether a listed file
    /// was removed before its metadata was read. See [`Self::list_members`] for `check_ownership`.
    pub(super) fn list_siblings(
        &self,
        files: &FileSystem,
        inputs: &Inputs,
        check_ownership: impl Fn(FileId) -> Option<bool>,
    ) -> (Vec<Member>, bool) {
        let mut siblings = Vec::new();
        let mut is_stale = false;
        if self.selected_rotations.is_some() {
            return (siblings, is_stale);
        }
        files.invalidate_listing(self.directory());
        let listing = files.list_directory(self.directory()).unwrap_or_default();
        let rotations = listing.rotations.get(&*self.file_name().to_string_lossy());
        for (name, kind) in &listing.entries {
            if *kind != FileKind::File
                || name == self.file_name()
                || is_hidden_or_temporary(name)
                || rotations.is_some_and(|names| names.binary_search(name).is_ok())
            {
                continue;
            }
            let paths = [self.real_path.with_file_name(name), self.input_path.with_file_name(name)];
            if paths.iter().any(|path| inputs.matches_path(path) || inputs.is_excluded(path)) {
                continue;
            }
            let [path, _] = paths;
            match Member::from_path(files, path, Role::Rotation, self.run_id) {
                Ok(Some(member))
                    if self.adopted_rotations.get(name) != Some(&member.stat.id)
                        && check_ownership(member.stat.id).unwrap_or(true) =>
                {
                    siblings.push(member);
                }
                Ok(None) => is_stale = true,
                _ => {}
            }
        }
        (siblings, is_stale)
    }

    pub(super) fn merge_selection(&mut self, other: Self) {
        match (&mut self.selected_rotations, other.selected_rotations) {
            (Some(names), Some(other_names)) => names.extend(other_names),
            (Some(_), None) => {
                self.selected_rotations = None;
                self.input_path = other.input_path;
            }
            (None, _) => {}
        }
    }

    /// Appends the stream's files to `members`. `check_ownership` returns whether the stream owns
    /// a file, or `None` if no stream does.
    pub(super) fn list_members(
        &mut self,
        files: &FileSystem,
        inputs: &Inputs,
        check_ownership: impl Fn(FileId) -> Option<bool>,
        members: &mut Vec<Member>,
    ) -> io::Result<()> {
        // If inputs match only rotations, an unassigned rotation may belong to another log.
        let accepts_unowned = self.selected_rotations.is_none();
        let is_owned = |member: &Member| check_ownership(member.stat.id).unwrap_or(accepts_unowned);
        // The current file is listed first, so that a concurrent rotation can cause the file to be
        // listed twice, but never omitted.
        if self.selected_rotations.is_none() {
            members.extend(
                Member::from_path(files, self.real_path.clone(), Role::Current, self.run_id)?
                    .filter(is_owned),
            );
        }
        let listing = files.list_directory(self.directory())?;
        let base = self.real_path.file_name().unwrap_or_default().to_string_lossy();
        let rotations = listing.rotations.get(&*base).map_or(&[][..], Vec::as_slice);
        if let Some(selected_rotations) = &mut self.selected_rotations {
            selected_rotations.retain(|name| rotations.binary_search(name).is_ok());
        }
        for name in rotations.iter().filter(|name| {
            self.selected_rotations
                .as_ref()
                .is_none_or(|selected_rotations| selected_rotations.contains(*name))
        }) {
            let path = self.real_path.with_file_name(name);
            if !inputs.is_excluded(&path)
                && !inputs.is_excluded(&self.input_path.with_file_name(name))
            {
                members.extend(
                    Member::from_path(files, path, Role::Rotation, self.run_id)?.filter(is_owned),
                );
            }
        }
        let mut result = Ok(());
        self.adopted_rotations.retain(|name, id| {
            let path = self.real_path.with_file_name(name);
            if inputs.is_excluded(&path)
                || inputs.is_excluded(&self.input_path.with_file_name(name))
            {
                return false;
            }
            match Member::from_path(files, path, Role::Rotation, self.run_id) {
                Ok(Some(member)) if member.stat.id == *id && is_owned(&member) => {
                    members.push(member)
                }
                Ok(_) => return false,
                Err(error) => result = Err(error),
            }
            true
        });
        result
    }

    pub(super) fn save(&self) -> saved::LogPath {
        let bytes = |name: &OsStr| name.as_bytes().into();
        saved::LogPath {
            input_path: bytes(self.input_path.as_os_str()),
            resolved_path: bytes(self.real_path.as_os_str()),
            requested_rotations: self
                .selected_rotations
                .as_ref()
                .map(|names| names.iter().map(|name| bytes(name)).collect()),
            run_number: self.run_id,
            adopted_rotations: (self.adopted_rotations.iter())
                .map(|(name, id)| (bytes(name), (id.device, id.inode, id.created_at)))
                .collect(),
            rotation_pattern: self.rotation_pattern.clone(),
        }
    }

    pub(super) fn restore(saved: saved::LogPath) -> Self {
        let name = |bytes: saved::Bytes| OsString::from_vec(bytes.0);
        Self {
            input_path: name(saved.input_path).into(),
            real_path: name(saved.resolved_path).into(),
            selected_rotations: saved
                .requested_rotations
                .map(|names| names.into_iter().map(name).collect()),
            run_id: saved.run_number,
            adopted_rotations: (saved.adopted_rotations.into_iter())
                .map(|(bytes, (device, inode, created_at))| {
                    (name(bytes), FileId { device, inode, created_at })
                })
                .collect(),
            rotation_pattern: saved.rotation_pattern,
        }
    }

    pub fn get_saved_input_path(saved: &saved::LogPath) -> &Path {
        OsStr::from_bytes(&saved.input_path.0).as_ref()
    }
}

/// Whether `name` starts with `.` or ends with `.tmp`, the suffix of a rotation that the kubelet is
/// still compressing.
pub fn is_hidden_or_temporary(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b".") || name.as_bytes().ends_with(b".tmp")
}

/// Returns the path of the log that `file` is a rotation of, or else `file`.
fn resolve_log_path(files: &FileSystem, file: &Path) -> PathBuf {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    Rotation::from_name(&name)
        .map(|rotation| (rotation.is_certain, file.with_file_name(rotation.base)))
        .filter(|(is_certain, log)| {
            *is_certain || files.get_stat(log).is_ok_and(|stat| stat.kind == FileKind::File)
        })
        .map_or_else(|| file.to_owned(), |(_, log)| log)
}
