//! Input errors, deduplicated so that a persistent error is reported once.

use std::fmt::Display;
use std::path::Path;

use foldhash::HashSet;

use crate::text::escape_unprintable;

/// A failure to read an input.
#[derive(Debug)]
pub struct InputError {
    /// Starts with the name of the file or stream, and contains no control characters.
    pub message: String,
    /// Whether the error concerns a file, as opposed to standard input or the Kubernetes API.
    pub is_file_error: bool,
}

impl InputError {
    /// `path` is absolute for a file, and otherwise the name of a stream.
    pub fn new(path: &Path, cause: impl Display) -> Self {
        let message = escape_unprintable(format!("{}: {cause}", path.display()).as_bytes());
        Self { message, is_file_error: path.is_absolute() }
    }
}

#[derive(Debug, Default)]
pub struct ErrorTracker {
    /// The number of distinct errors. An error that clears and recurs is counted again.
    pub count: u64,
    /// The error messages recorded since the last rescan began. `previous` contains the messages of
    /// the preceding rescan period.
    current: HashSet<String>,
    previous: HashSet<String>,
    unreported: Vec<InputError>,
}

impl ErrorTracker {
    pub(super) fn record_error(&mut self, path: &Path, cause: impl Display) {
        let error = InputError::new(path, cause);
        if self.current.insert(error.message.clone()) && !self.previous.contains(&error.message) {
            self.count += 1;
            self.unreported.push(error);
        }
    }

    /// Starts a new rescan period. An error that does not recur in that period is cleared.
    pub(super) fn begin_rescan(&mut self) {
        self.previous = std::mem::take(&mut self.current);
    }

    pub fn has_errors(&self) -> bool {
        !self.current.is_empty()
    }

    /// Returns the errors that first occurred since the last call.
    pub fn take_unreported(&mut self) -> Vec<InputError> {
        std::mem::take(&mut self.unreported)
    }
}
