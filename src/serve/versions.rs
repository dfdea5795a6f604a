//! Detects changes to configuration files. A file's **version** is its inode, size and ctime.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// The path and version of each file. Two `FileVersions` are equal if their paths resolve to the
/// same unmodified files. Symlinks are followed, so the symlink swap that updates a mounted
/// ConfigMap or Secret is detected as a change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FileVersions(Vec<(PathBuf, Option<[i64; 4]>)>);

impl FileVersions {
    pub fn from_paths(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let read_version = |path: &PathBuf| {
            path.metadata().ok().map(|metadata| {
                [
                    metadata.ino() as i64,
                    metadata.size() as i64,
                    metadata.ctime(),
                    metadata.ctime_nsec(),
                ]
            })
        };
        Self(paths.into_iter().map(|path| (path.clone(), read_version(&path))).collect())
    }

    pub fn read_current_versions(&self) -> Self {
        Self::from_paths(self.0.iter().map(|(path, _)| path.clone()))
    }
}
