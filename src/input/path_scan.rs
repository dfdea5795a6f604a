//! Expands one input path or glob to the files and pipes that currently match it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::files::{
    FileId, FileKind, FileStat, FileSystem, LogFile, LogPath, is_hidden_or_temporary, is_not_found,
};
use super::inputs::PathSegment;
use super::{ErrorTracker, Inputs};

/// The result of the latest scan of one input.
#[derive(Default)]
pub struct PathScanResult {
    /// The matching files, keyed by path.
    pub(super) files: HashMap<OsString, LogFile>,
    /// Only the pipes that the input names literally, without a glob.
    pub(super) pipes: Vec<(PathBuf, FileId)>,
    /// Whether the input matches no file although it is not excluded.
    pub is_unmatched: bool,
    pub errors: ErrorTracker,
    /// The errors for dangling symlinks.
    pub dangling_link_errors: ErrorTracker,
    /// The paths on which an earlier scan is still blocked.
    pub blocked_paths: Vec<PathBuf>,
    pub location: ScanLocation,
}

impl PathScanResult {
    pub fn file_paths(&self) -> impl Iterator<Item = &Path> {
        self.files.keys().map(Path::new)
    }

    pub fn has_matches(&self) -> bool {
        !self.files.is_empty() || !self.pipes.is_empty()
    }
}

/// The path that a scan is accessing and when the access began, shared with other threads.
#[derive(Clone, Default)]
pub struct ScanLocation(Arc<Mutex<(PathBuf, Option<Instant>)>>);

impl ScanLocation {
    /// Returns the path if the scan has been blocked on it for more than `min_duration`.
    pub fn get_blocked_path(&self, min_duration: Duration) -> Option<PathBuf> {
        let (path, since) = &*self.0.lock().ok()?;
        ((*since)?.elapsed() > min_duration).then(|| path.clone())
    }

    fn set_path(&self, path: &Path) {
        if let Ok(mut location) = self.0.lock() {
            path.clone_into(&mut location.0);
            location.1 = Some(Instant::now());
        }
    }
}

pub(super) struct PathWalker<'w> {
    inputs: &'w Inputs,
    files: &'w FileSystem,
    scan_result: &'w mut PathScanResult,
    /// The previous scan's files. An entry is valid while its path has the same file ID.
    previous_files: HashMap<OsString, LogFile>,
}

impl PathWalker<'_> {
    pub(super) fn scan_input(
        inputs: &Inputs,
        input: usize,
        files: &FileSystem,
        scan_result: &mut PathScanResult,
    ) {
        let input = &inputs.paths[input];
        let previous_files = std::mem::take(&mut scan_result.files);
        scan_result.pipes.clear();
        scan_result.errors.begin_rescan();
        scan_result.dangling_link_errors.begin_rescan();
        PathWalker { inputs, files, scan_result, previous_files }.walk_segments(
            PathBuf::new(),
            &input.segments,
            true,
        );
        scan_result.is_unmatched = !scan_result.has_matches() && !inputs.is_excluded(&input.path);
    }

    fn walk_segments(&mut self, mut path: PathBuf, mut segments: &[PathSegment], is_literal: bool) {
        while let [PathSegment::Name(name), rest @ ..] = segments {
            path.push(name);
            segments = rest;
        }
        if self.inputs.is_excluded(&path)
            || self
                .scan_result
                .blocked_paths
                .iter()
                .any(|blocked_path| path.starts_with(blocked_path))
        {
            return;
        }
        self.scan_result.location.set_path(&path);
        let Some((segment, rest)) = segments.split_first() else {
            return self.visit_path(path, is_literal);
        };
        if matches!(segment, PathSegment::AnyDepth) && !rest.is_empty() {
            self.walk_segments(path.clone(), rest, false);
        }
        let listing = match self.files.list_directory(&path) {
            Ok(listing) => listing,
            Err(error) => return self.scan_result.errors.record_error(&path, error),
        };
        let includes_hidden =
            matches!(segment, PathSegment::Glob(glob) if glob.glob().glob().starts_with('.'));
        for (name, kind) in listing
            .entries
            .iter()
            .filter(|(name, _)| includes_hidden || !is_hidden_or_temporary(name))
        {
            match segment {
                PathSegment::Glob(glob) if glob.is_match(name) => {
                    self.walk_segments(path.join(name), rest, false)
                }
                // Symlinks to directories are not traversed, because they can form a cycle.
                PathSegment::AnyDepth if *kind == FileKind::Directory => {
                    self.walk_segments(path.join(name), segments, false)
                }
                PathSegment::AnyDepth
                    if rest.is_empty()
                        && !(*kind == FileKind::Link && path.join(name).is_dir()) =>
                {
                    self.walk_segments(path.join(name), rest, false)
                }
                _ => {}
            }
        }
    }

    fn visit_path(&mut self, path: PathBuf, is_literal: bool) {
        let result = self.files.get_stat(&path).and_then(|stat| {
            match stat.kind {
                FileKind::Directory => {
                    if let Some(extraction_error) = self.files.get_extraction_error(&stat) {
                        self.scan_result.errors.record_error(&path, extraction_error);
                    }
                    self.walk_segments(path.clone(), &[PathSegment::AnyDepth], false);
                }
                FileKind::File => self.add_file(&path, stat)?,
                _ if is_literal => self.scan_result.pipes.push((path.clone(), stat.id)),
                _ => {}
            }
            Ok(())
        });
        match result {
            Err(error) if !is_not_found(&error) => {
                self.scan_result.errors.record_error(&path, error)
            }
            Err(_) if !is_literal && path.is_symlink() => self
                .scan_result
                .dangling_link_errors
                .record_error(&path, "the symlink's target does not exist"),
            _ => {}
        }
    }

    fn add_file(&mut self, path: &Path, stat: FileStat) -> std::io::Result<()> {
        let previous_entry = self
            .previous_files
            .remove_entry(path.as_os_str())
            .filter(|(_, file)| file.stat.id == stat.id);
        let (key, file) = match previous_entry {
            Some((key, file)) => (key, LogFile { stat, ..file }),
            None => {
                let (log, identity) = LogPath::from_file(self.files, path)?;
                (path.into(), LogFile { path: path.into(), stat, log, identity })
            }
        };
        self.scan_result.files.insert(key, file);
        Ok(())
    }
}
