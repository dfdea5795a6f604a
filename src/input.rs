//! Finds logs and reads each of their lines once.
//!
//! A [`Stream`] is an ordered input: a log file with its rotations, a pipe, a pod log or a lease
//! watch. A stream sends [`StreamItem`]s to a [`Sink`] and owns a checkpoint. [`Discovery`]
//! resolves the inputs to streams. This layer does not depend on records, rules or series.

mod content;
mod discovery;
mod encoding;
mod errors;
mod files;
mod identity;
mod inputs;
mod kube;
mod path_scan;
mod pipe;
mod position;
mod read_ahead;
mod rescan;

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

pub use discovery::{Assignment, Discovery};
pub use errors::{ErrorTracker, InputError};
pub use identity::Identity;
pub use inputs::Inputs;
pub use kube::KubeconfigOptions;
pub use path_scan::{PathScanResult, ScanLocation};
pub use rescan::{InputScan, StreamSet};

use crate::saved;
use crate::time::{Arrival, Micros};
use discovery::Target;
use files::FileTailer;
use kube::{LeaseWatch, PodLog};
use pipe::Pipe;

/// A callback that a background thread invokes when a stream becomes readable.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

/// Whether the inputs are read once or followed.
#[derive(Clone)]
pub enum ReadMode {
    /// Each stream is read to its end, including a last line that has no newline.
    Batch,
    /// Streams may grow, and reads must not block.
    Follow(Waker),
}

impl ReadMode {
    pub fn is_batch(&self) -> bool {
        matches!(self, Self::Batch)
    }

    fn wake(&self) {
        if let Self::Follow(waker) = self {
            waker();
        }
    }
}

/// An event that a stream sends to its [`Sink`].
pub enum StreamItem<'a> {
    /// The following lines start at offset 0 of this file.
    File(&'a Path),
    /// Complete lines. The last line may have no trailing newline.
    Lines(&'a [u8], Arrival),
    /// The first bytes of a line that exceeds the line length limit.
    OversizedLineStart(&'a [u8]),
    /// Further bytes of the oversized line.
    OversizedLineContinuation(&'a [u8]),
    /// The following lines are from a new run of the program that writes the log.
    Restart,
    /// Lines may be missing between the previous item and the next item.
    Gap,
    /// The input has ended, so incomplete records must be flushed.
    End,
}

pub trait Sink {
    fn accept_item(&mut self, item: StreamItem);

    /// Whether the sink accepts no more items.
    fn is_done(&self) -> bool;
}

/// The arguments of one call to [`Stream::read`].
pub struct ReadContext<'t> {
    pub discovery: &'t Discovery,
    pub sink: &'t mut dyn Sink,
    pub buffer: &'t mut Vec<u8>,
    pub now: Micros,
    /// The time after which the read yields to other streams. At least one block is read first.
    pub deadline: Option<Instant>,
}

impl ReadContext<'_> {
    fn is_batch(&self) -> bool {
        self.discovery.mode.is_batch()
    }

    fn should_yield(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline) || self.sink.is_done()
    }
}

/// Why a read returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadStatus {
    AtEnd,
    /// The read stopped before the end of the stream, and unread bytes may remain.
    Yielded,
    /// A file was rewritten or received its first bytes, and a rescan must classify it.
    NeedsRescan,
    /// Nothing can be read now, though the end may not have been reached.
    Waiting,
}

pub struct Stream {
    pub identity: Identity,
    pub errors: ErrorTracker,
    /// Whether an input matched the stream at the last rescan, and the stream has not ended.
    pub is_present: bool,
    reader: Reader,
    /// The reader that was replaced when the input changed kind. It is drained before `reader` is
    /// used.
    previous_reader: Option<Box<Reader>>,
}

enum Reader {
    Files(FileTailer),
    Pipe(Pipe),
    Leases(LeaseWatch),
    PodLog(Box<PodLog>),
}

impl Stream {
    pub fn new(identity: Identity) -> Self {
        Self::with_reader(identity, Reader::Files(FileTailer::default()))
    }

    fn with_reader(identity: Identity, reader: Reader) -> Self {
        Self {
            identity,
            errors: ErrorTracker::default(),
            is_present: false,
            reader,
            previous_reader: None,
        }
    }

    /// Resumes from the checkpoint in `saved`.
    pub fn restore(saved: &mut saved::Stream, discovery: &Discovery) -> Self {
        let identity = Identity::restore(std::mem::take(&mut saved.identity));
        match std::mem::take(&mut saved.checkpoint) {
            saved::Checkpoint::None => Self::new(identity),
            saved::Checkpoint::Leases(leases) => {
                Self::with_reader(identity, Reader::Leases(LeaseWatch::from_saved(leases)))
            }
            saved::Checkpoint::PodLog(log) => {
                Self::with_reader(identity, Reader::PodLog(PodLog::from_saved(log).into()))
            }
            saved::Checkpoint::Files(files) => {
                let tailer = FileTailer::restore(files, std::mem::take(&mut saved.files));
                discovery.file_context.catalog.set_owned_files(&identity, tailer.owned_files());
                Self::with_reader(identity, Reader::Files(tailer))
            }
        }
    }

    /// Returns the stream's identity and checkpoint, or `None` for a pipe, which is not resumable.
    pub fn save(&self) -> Option<saved::Stream> {
        let (checkpoint, files) = match &self.reader {
            Reader::Files(tailer) => tailer.save(),
            Reader::Pipe(_) => return None,
            Reader::Leases(watch) => (saved::Checkpoint::Leases(watch.to_saved()), Vec::new()),
            Reader::PodLog(log) => (saved::Checkpoint::PodLog(log.to_saved()), Vec::new()),
        };
        Some(saved::Stream {
            identity: self.identity.save(),
            checkpoint,
            files,
            ..Default::default()
        })
    }

    pub fn is_resumable(&self) -> bool {
        !matches!(self.reader, Reader::Pipe(_))
    }

    /// Applies the `assignment` from a rescan. Returns whether the checkpoint changed.
    pub fn apply_assignment(
        &mut self,
        assignment: Option<Assignment>,
        discovery: &Discovery,
        now: Micros,
    ) -> bool {
        self.errors.begin_rescan();
        let target = assignment.map(|assignment| assignment.target);
        let reader = match (&target, &self.reader) {
            (Some(Target::Files(_)), Reader::Pipe(_)) => Some(Reader::Files(FileTailer::default())),
            (Some(Target::Pipe(pipe)), Reader::Files(_)) => {
                Some(Reader::Pipe(Pipe::new(pipe.as_ref().map(|(path, _)| path.clone()), now)))
            }
            (Some(Target::Leases), Reader::Files(_)) => Some(Reader::Leases(LeaseWatch::default())),
            (Some(Target::PodLog(_)), Reader::Files(_)) => Some(Reader::PodLog(Box::default())),
            (Some(Target::Files(_)), Reader::PodLog(_)) => {
                Some(Reader::Files(FileTailer::default()))
            }
            _ => None,
        };
        // An offset in a container's files cannot be mapped to a position in its API log.
        let switches_reader =
            reader.is_some() && self.identity.is_container() && !self.get_status(now).is_unused;
        if let Some(reader) = reader {
            self.previous_reader = Some(Box::new(std::mem::replace(&mut self.reader, reader)));
        }
        let has_changed = match (&mut self.reader, target) {
            (Reader::Leases(_), target) => {
                self.is_present = target.is_some();
                false
            }
            (Reader::PodLog(log), target) => {
                let container = if let Some(Target::PodLog(container)) = target {
                    Some(container)
                } else {
                    None
                };
                log.update_container(container, now);
                self.is_present = container.is_some();
                false
            }
            (Reader::Files(tailer), target) => {
                self.is_present = target.is_some();
                let files = if let Some(Target::Files(files)) = target {
                    files
                } else {
                    Default::default()
                };
                let context = &discovery.file_context;
                tailer.reconcile_files(files, &self.identity, context, now, &mut self.errors)
            }
            (Reader::Pipe(pipe), target) => {
                if let Some(Target::Pipe(Some((_, id)))) = target {
                    pipe.update_file_id(id);
                }
                self.is_present = !pipe.has_ended();
                false
            }
        };
        if switches_reader {
            self.previous_reader = None;
            self.skip_to_end(discovery, now);
        }
        has_changed || switches_reader
    }

    /// Reads until the end of the stream or the deadline of `context`.
    pub fn read(&mut self, context: &mut ReadContext) -> ReadStatus {
        let is_container = self.identity.is_container();
        let cluster = context.discovery.cluster.as_ref();
        let mut read = |reader: &mut Reader| match (reader, cluster) {
            (Reader::Files(tailer), _) => tailer.read(context, is_container, &mut self.errors),
            (Reader::Pipe(pipe), _) => pipe.read(context, &mut self.errors),
            (Reader::Leases(watch), Some(cluster)) => {
                watch.read_records(cluster, context, &mut self.errors)
            }
            (Reader::PodLog(log), Some(cluster)) => {
                log.read_lines(cluster, &self.identity, context, &mut self.errors)
            }
            (_, None) => ReadStatus::AtEnd,
        };
        if self
            .previous_reader
            .as_deref_mut()
            .is_some_and(|replaced| read(replaced) == ReadStatus::Yielded)
        {
            return ReadStatus::Yielded;
        }
        self.previous_reader = None;
        let status = read(&mut self.reader);
        self.is_present &= !matches!(&self.reader, Reader::Pipe(pipe) if pipe.has_ended());
        status
    }

    /// Moves the read position to the end of the stream. Returns false for a pipe or a lease watch,
    /// which cannot skip.
    pub fn skip_to_end(&mut self, discovery: &Discovery, now: Micros) -> bool {
        match &mut self.reader {
            Reader::Files(tailer) => tailer.skip_to_end(&discovery.file_context, &mut self.errors),
            Reader::PodLog(log) => log.skip_to_end(now),
            Reader::Pipe(_) | Reader::Leases(_) => return false,
        }
        true
    }

    pub fn get_status(&self, now: Micros) -> StreamStatus {
        match &self.reader {
            Reader::Files(tailer) => tailer.status(),
            Reader::Leases(watch) => watch.status(),
            Reader::PodLog(log) => log.status(),
            Reader::Pipe(pipe) => {
                StreamStatus { is_in_burst: pipe.is_in_burst(now), ..StreamStatus::default() }
            }
        }
    }

    /// Returns `(path, is_current_file)` for each file of the stream, oldest first.
    pub fn files(&self) -> impl Iterator<Item = (&Path, bool)> {
        let tailer = if let Reader::Files(tailer) = &self.reader { Some(tailer) } else { None };
        tailer.into_iter().flat_map(FileTailer::files)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct StreamStatus {
    /// The number of unread bytes.
    pub unread_bytes: u64,
    /// The number of unread bytes of text. `None` if a file is compressed.
    pub unread_text_bytes: Option<u64>,
    pub rotation_count: u64,
    /// The number of files that were closed because of the open file limit.
    pub denied_file_count: u64,
    /// A file that was being read is missing, and may have had unread lines.
    pub has_gap: bool,
    /// Whether the stream is likely to deliver more backlog shortly.
    pub is_in_burst: bool,
    /// Whether the stream never owned a file: each was an archive or belonged to another stream.
    pub is_unused: bool,
    /// Whether the Kubernetes API connection is up. `None` for files and pipes.
    pub is_connected: Option<bool>,
    /// The time at which the stream's files or container became absent.
    pub absent_since: Option<Micros>,
}
