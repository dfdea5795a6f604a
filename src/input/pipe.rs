//! Reads standard input and named pipes. The **backlog** is the old lines that a writer sends
//! before its live lines.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};

use super::content::BufferedWindow;
use super::encoding::decode_stream;
use super::files::{ArchiveFormat, FileId};
use super::position::{AdvanceResult, Position};
use super::{Discovery, ErrorTracker, ReadContext, ReadMode, ReadStatus, StreamItem, Waker};
use crate::time::{Arrival, Micros, SECOND};

/// A read of at least this many bytes during the backlog extends `backlog_deadline`, because the
/// writer may pause before it sends the rest of the backlog.
const BURST_BYTES: u64 = 32 << 10;
const MAX_BURST_PAUSE: Micros = SECOND / 5;
/// The maximum time to wait for a writer, such as `kubectl logs`, to start sending its backlog.
const BACKLOG_START_TIMEOUT: Micros = 2 * SECOND;
/// The minimum interval between calls to the waker, so that lines are read in batches.
const WAKE_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct Pipe {
    /// `None` for standard input.
    path: Option<PathBuf>,
    window: Option<BufferedWindow>,
    /// The file ID of `path` at the last rescan.
    id: Option<FileId>,
    /// Whether `path` is now a different pipe. The open pipe is closed once it is drained.
    is_replaced: bool,
    position: Position,
    /// Before this time, an empty pipe is treated as a pause in the backlog, not as its end.
    backlog_deadline: Micros,
    has_ended: bool,
}

impl Pipe {
    pub(super) fn new(path: Option<PathBuf>, now: Micros) -> Self {
        Self {
            path,
            window: None,
            id: None,
            is_replaced: false,
            position: Position::default(),
            backlog_deadline: now + BACKLOG_START_TIMEOUT,
            has_ended: false,
        }
    }

    /// Records `id` as the current file ID of `path`.
    pub(super) fn update_file_id(&mut self, id: FileId) {
        self.is_replaced |= self.id.replace(id).is_some_and(|previous_id| previous_id != id);
    }

    /// Whether the pipe is permanently finished. In follow mode, a named pipe stays open at end of
    /// file and waits for the next writer.
    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub(super) fn is_in_burst(&self, now: Micros) -> bool {
        self.position.offset() > 0 && now < self.backlog_deadline
    }

    pub(super) fn read(
        &mut self,
        context: &mut ReadContext,
        errors: &mut ErrorTracker,
    ) -> ReadStatus {
        if self.has_ended() {
            return ReadStatus::AtEnd;
        }
        let name = self.path.clone().unwrap_or_else(|| "stdin".into());
        if self.window.is_none() {
            context.sink.accept_item(StreamItem::File(&name));
        }
        let status = self.read_available(context).unwrap_or_else(|error| {
            errors.record_error(&name, error);
            self.has_ended = true;
            ReadStatus::AtEnd
        });
        if status != ReadStatus::Yielded && std::mem::take(&mut self.is_replaced) {
            self.window = None;
            self.position = Position::default();
            self.has_ended = false;
            return ReadStatus::Yielded;
        }
        if self.has_ended {
            self.window = None;
        }
        status
    }

    fn read_available(&mut self, context: &mut ReadContext) -> io::Result<ReadStatus> {
        let window = match &mut self.window {
            Some(window) => window,
            none => none.insert(open_pipe(self.path.as_deref(), context.discovery)?),
        };
        let now = context.now;
        let start_offset = self.position.offset();
        let max_line_bytes = context.discovery.limits.line_bytes;
        let is_live = !context.is_batch() && now >= self.backlog_deadline;
        let arrival = if is_live { Arrival::Live(now) } else { Arrival::Before(now) };
        let step = loop {
            let step = self.position.advance(window, context.buffer, max_line_bytes, |chunk| {
                context.sink.accept_item(chunk.into_item(arrival))
            })?;
            if step != AdvanceResult::More || context.should_yield() {
                break step;
            }
        };
        if window.has_ended && step != AdvanceResult::More {
            self.position.flush_partial_line(window, context.buffer, |chunk| {
                context.sink.accept_item(chunk.into_item(arrival))
            })?;
            context.sink.accept_item(StreamItem::End);
            self.has_ended = self.path.is_none() || context.is_batch();
        }
        match self.position.offset() - start_offset {
            0 => {}
            BURST_BYTES.. if !is_live => self.backlog_deadline = now + MAX_BURST_PAUSE,
            _ if start_offset == 0 => self.backlog_deadline = now,
            _ => {}
        }
        Ok(match step {
            AdvanceResult::More => ReadStatus::Yielded,
            _ if window.has_ended || now >= self.backlog_deadline => ReadStatus::AtEnd,
            _ => ReadStatus::Waiting,
        })
    }
}

fn open_pipe(path: Option<&Path>, discovery: &Discovery) -> io::Result<BufferedWindow> {
    let file = match path {
        None => File::from(io::stdin().as_fd().try_clone_to_owned()?),
        Some(path) if discovery.mode.is_batch() => File::open(path)?,
        Some(path) => File::from(rustix::fs::open(
            path,
            OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        )?),
    };
    // A larger pipe buffer reduces wake-ups. The call fails if `file` is not a resizable pipe.
    let _ = rustix::pipe::fcntl_setpipe_size(&file, 1 << 20);
    let ReadMode::Follow(waker) = discovery.mode.clone() else {
        let mut window = BufferedWindow::new(decode_stream(file, discovery.limits.unpacked_bytes)?);
        return match ArchiveFormat::detect_format(&mut window)? {
            Some(_) => Err(io::Error::other(
                "an archive cannot be read from a pipe; pass its path as the input",
            )),
            None => Ok(window),
        };
    };
    let file = Arc::new(file);
    let is_named = path.is_some();
    let (shutdown_pipe, _watcher_guard) = io::pipe()?;
    let watched = Arc::clone(&file);
    std::thread::Builder::new()
        .name("pipe".into())
        .spawn(move || wake_on_data(&watched, &shutdown_pipe, is_named, &waker))?;
    Ok(BufferedWindow::new(NonBlockingReader { file, _watcher_guard }))
}

/// Calls `waker` when `file` is readable. This function does not read from `file`, so that the read
/// that precedes a scrape can drain all pending lines.
fn wake_on_data(file: &File, shutdown_pipe: &PipeReader, is_named: bool, waker: &Waker) {
    loop {
        let mut poll_fds =
            [PollFd::new(file, PollFlags::IN), PollFd::new(shutdown_pipe, PollFlags::IN)];
        match poll(&mut poll_fds, None).map(|_| poll_fds.map(|poll_fds| poll_fds.revents())) {
            Ok([_, shutdown_pipe]) if !shutdown_pipe.is_empty() => return,
            Ok([events, _]) if events.contains(PollFlags::IN) => waker(),
            Ok(_) if !is_named => return waker(),
            // `poll` returns immediately for a named pipe with no writer.
            _ => std::thread::sleep(WAKE_INTERVAL * 4),
        }
        std::thread::sleep(WAKE_INTERVAL);
    }
}

/// Polls before each read, because `O_NONBLOCK` on standard input would also affect the shell.
struct NonBlockingReader {
    file: Arc<File>,
    /// Dropping this writer stops the thread that polls `file`.
    _watcher_guard: PipeWriter,
}

impl Read for NonBlockingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&Timespec::default()))? == 0 {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        (&*self.file).read(buffer)
    }
}
