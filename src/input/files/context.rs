//! The state that all file streams share.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Catalog, FileSystem, TimestampParser};
use crate::input::{Inputs, ReadMode};
use crate::limits::Limits;

pub struct FileContext {
    pub(super) inputs: Arc<Inputs>,
    pub files: FileSystem,
    pub catalog: Catalog,
    pub(super) limits: Limits,
    pub(super) time_of_line: TimestampParser,
    pub(super) mode: ReadMode,
    /// How many more files may stay open. Each rescan resets the count.
    spare_descriptor_count: AtomicUsize,
}

impl FileContext {
    pub fn new(
        inputs: Arc<Inputs>,
        limits: Limits,
        time_of_line: TimestampParser,
        mode: ReadMode,
    ) -> Self {
        Self {
            inputs,
            files: FileSystem::new(limits),
            catalog: Catalog::default(),
            limits,
            time_of_line,
            mode,
            spare_descriptor_count: AtomicUsize::new(0),
        }
    }

    pub fn begin_rescan(&self) {
        self.files.begin_rescan();
        self.spare_descriptor_count.store(self.limits.open_files, Ordering::Relaxed);
    }

    /// Reserves up to `requested_count` descriptors, and returns the number granted.
    pub(super) fn take_descriptors(&self, requested_count: usize) -> usize {
        let subtract = |spare_count: usize| spare_count.saturating_sub(requested_count);
        self.spare_descriptor_count
            .update(Ordering::Relaxed, Ordering::Relaxed, subtract)
            .min(requested_count)
    }
}
