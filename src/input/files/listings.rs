//! A cache of directory listings, invalidated by the directory's inode and modification time.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use foldhash::HashMap;

use super::FileKind;
use super::rotation::Rotation;
use crate::sync::lock_mutex;

/// Two changes within this interval may have the same modification time.
const TIME_GRANULARITY: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct Listing {
    /// Sorted by name.
    pub entries: Vec<(OsString, FileKind)>,
    /// The entries with a rotation name, keyed by the name of their log.
    pub(super) rotations: HashMap<String, Vec<OsString>>,
}

impl Listing {
    pub(super) fn new(mut entries: Vec<(OsString, FileKind)>) -> Self {
        entries.sort_by(|left, right| left.0.cmp(&right.0));
        let mut rotations = HashMap::<_, Vec<_>>::default();
        for (name, _) in &entries {
            if let Some(Rotation { base, .. }) = Rotation::from_name(&name.to_string_lossy()) {
                rotations.entry(base).or_default().push(name.clone());
            }
        }
        Self { entries, rotations }
    }
}

struct CachedListing {
    listing: Arc<Listing>,
    /// The directory's inode and modification time. `None` if the directory was modified within
    /// `TIME_GRANULARITY` of being listed, because a later change could have the same time.
    version: Option<(u64, SystemTime)>,
    is_checked: bool,
}

/// The lock is never held across a call to the file system, which may hang.
#[derive(Default)]
pub(super) struct ListingCache(Mutex<HashMap<PathBuf, CachedListing>>);

impl ListingCache {
    fn lock_cache(&self) -> MutexGuard<'_, HashMap<PathBuf, CachedListing>> {
        lock_mutex(&self.0)
    }

    pub(super) fn begin_rescan(&self) {
        self.lock_cache().retain(|_, cached| std::mem::take(&mut cached.is_checked));
    }

    pub(super) fn invalidate_listing(&self, directory: &Path) {
        self.lock_cache().remove(directory);
    }

    pub(super) fn get_listing(&self, directory: &Path) -> io::Result<Arc<Listing>> {
        if let Some(cached) = self.lock_cache().get(directory).filter(|cached| cached.is_checked) {
            return Ok(Arc::clone(&cached.listing));
        }
        let metadata = fs::metadata(directory)?;
        let version = (metadata.ino(), metadata.modified()?);
        if let Some(cached) =
            self.lock_cache().get_mut(directory).filter(|cached| cached.version == Some(version))
        {
            cached.is_checked = true;
            return Ok(Arc::clone(&cached.listing));
        }
        let is_version_reliable = version.1.elapsed().is_ok_and(|age| age > TIME_GRANULARITY);
        let mut entries = Vec::new();
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            if let Ok(file_type) = entry.file_type() {
                entries.push((entry.file_name(), FileKind::from_file_type(file_type)));
            }
        }
        let listing = Arc::new(Listing::new(entries));
        let cached = CachedListing {
            listing: Arc::clone(&listing),
            version: is_version_reliable.then_some(version),
            is_checked: true,
        };
        self.lock_cache().insert(directory.to_owned(), cached);
        Ok(listing)
    }
}
