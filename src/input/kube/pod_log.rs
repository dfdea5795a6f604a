//! Reads a container's log through the API, and yields each line once across reconnections and
//! restarts.
//!
//! The time range of each fetch overlaps that of the previous fetch. If a fetch repeats no line
//! that was already read, lines may be missing, and a gap is reported.

use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc::error::TryRecvError;
use tracing::{debug, warn};

use super::api::{ApiError, ErrorKind, compute_backoff};
use super::cluster::Cluster;
use super::connection_state::ConnectionState;
use super::deduplicator::{LineClass, LineDeduplicator, parse_timestamp_prefix};
use super::fetch::{FetchEvent, LogFetch, LogRequest};
use super::selection::Container;
use crate::input::{ErrorTracker, Identity, ReadContext, ReadStatus, StreamItem, StreamStatus};
use crate::saved;
use crate::time::{Arrival, MINUTE, Micros, SECOND};

/// A failure that lasts less than this duration, such as an API server restart, is not reported as
/// an error. A fetch also stays open for this duration after its container is deselected.
const ERROR_GRACE_PERIOD: Micros = MINUTE;
/// The backoff is reset if the previous fetch started more than this duration ago. The value
/// exceeds the maximum backoff, and is less than the idle timeouts.
const BACKOFF_RESET_AGE: Micros = 20 * SECOND;

#[derive(Default)]
pub struct PodLog {
    deduplicator: LineDeduplicator,
    /// Lines with a timestamp up to this time are skipped.
    skip_until_time: Option<Micros>,
    /// `None` while no input selects the container.
    container: Option<Container>,
    absent_since: Option<Micros>,
    phase: Phase,
    fetch: FetchState,
    /// The container's state when the last fetch started.
    container_at_fetch: Option<Container>,
    response: ResponseState,
    connection: ConnectionState,
    continuity: Continuity,
    /// The timestamp of the partial line that ended a fetch, which is the next line to read.
    partial_line_time: Option<Micros>,
    /// The number of consecutive fetches that delivered no new line and lasted at most
    /// `BACKOFF_RESET_AGE`.
    idle_fetch_count: u32,
    fetch_start_time: Micros,
    /// The latest error, and the time of the first of the consecutive errors.
    error: Option<(ApiError, Micros)>,
}

/// How far this process has read the log. The phase only advances, in declaration order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    /// No response has been read to its end. Fetches do not set `follow`.
    #[default]
    Backlog,
    /// The backlog has been read. A fetch sets `follow` if the container is running.
    CaughtUp,
    /// A followed response has ended, or the log was unavailable. Every further fetch is a
    /// reconnection: it is rate-limited, and checks the previous run.
    Reconnecting,
}

#[derive(Default)]
enum FetchState {
    /// No fetch has started, or the last one ended before the end of the current run's log.
    #[default]
    Incomplete,
    /// A fetch is waiting for its delay, or receiving a response.
    Receiving(LogFetch),
    /// The current run's log has ended or is unavailable, and the task has not yet exited.
    Closing(LogFetch),
    /// The last fetch read all of the log that was available.
    Complete,
}

impl FetchState {
    fn as_active(&self) -> Option<&LogFetch> {
        match self {
            Self::Receiving(fetch) | Self::Closing(fetch) => Some(fetch),
            Self::Incomplete | Self::Complete => None,
        }
    }

    fn mark_end_of_log(&mut self) {
        *self = match std::mem::take(self) {
            Self::Receiving(fetch) => Self::Closing(fetch),
            state => state,
        };
    }
}

/// Whether the current fetch is known to be contiguous with the lines that were already read.
#[derive(Clone, Copy, Default, PartialEq)]
enum Continuity {
    /// No line has been repeated, so lines may be missing before the first new one.
    #[default]
    Unverified,
    /// The fetch repeated a line, no line had been read before the fetch, or the discontinuity has
    /// been reported.
    Verified,
}

/// The position of a response relative to the lines that were already read.
#[derive(Clone, Copy, Default, PartialEq)]
enum ResponsePosition {
    /// No line in or after the overlap window has arrived.
    #[default]
    Start,
    /// Only lines that were already read have arrived.
    Overlap,
    /// A new line has arrived.
    NewLines,
    /// Lines from before the overlap window followed a new line. The gap has been reported.
    Rewound,
}

impl ResponsePosition {
    fn has_new_line(self) -> bool {
        matches!(self, Self::NewLines | Self::Rewound)
    }
}

/// The parser state for the response of one run.
#[derive(Default)]
struct ResponseState {
    is_previous: bool,
    position: ResponsePosition,
    partial_line: Vec<u8>,
    is_skipping_line: bool,
}

impl PodLog {
    pub fn from_saved(saved: saved::PodLog) -> Self {
        Self {
            deduplicator: LineDeduplicator(saved.recent_lines),
            skip_until_time: saved.skip_until_time,
            ..Self::default()
        }
    }

    pub fn to_saved(&self) -> saved::PodLog {
        saved::PodLog {
            recent_lines: self.deduplicator.0.clone(),
            skip_until_time: self.skip_until_time,
        }
    }

    pub fn update_container(&mut self, container: Option<Container>, now: Micros) {
        self.absent_since = container.is_none().then(|| self.absent_since.unwrap_or(now));
        self.container = container;
    }

    pub fn skip_to_end(&mut self, now: Micros) {
        self.deduplicator = LineDeduplicator::default();
        self.skip_until_time = Some(now);
    }

    pub fn is_running(&self) -> bool {
        self.container.is_some_and(|container| container.is_running)
    }

    pub fn status(&self) -> StreamStatus {
        StreamStatus {
            unread_bytes: self.fetch.as_active().map_or(0, LogFetch::unread_bytes),
            is_connected: Some(
                self.phase >= Phase::CaughtUp
                    && self.is_running()
                    && self.error.is_none()
                    && self.connection.is_connected(),
            ),
            absent_since: self.absent_since,
            ..StreamStatus::default()
        }
    }

    pub fn read_lines(
        &mut self,
        cluster: &Cluster,
        identity: &Identity,
        context: &mut ReadContext,
        errors: &mut ErrorTracker,
    ) -> ReadStatus {
        if context.is_batch() {
            context.sink.accept_item(StreamItem::File(identity.name.as_ref()));
            self.start_fetch(cluster, identity, context);
        }
        if self.receive_events(context) == ReadStatus::Yielded && !context.is_batch() {
            return ReadStatus::Yielded;
        }
        if self.fetch.as_active().is_some_and(|fetch| fetch.is_following)
            && self.connection.is_idle(self.response.position.has_new_line(), context.now)
        {
            debug!("{}: closing the log stream after its idle timeout", identity.name);
            self.close_fetch(context.now);
        }
        self.connection.expire_grace_period(context.now);
        let is_finished = matches!(self.fetch, FetchState::Complete)
            && !self.is_running()
            && self.container_at_fetch == self.container;
        let is_fetching = self.fetch.as_active().is_some();
        if !is_fetching && (context.is_batch() || is_finished || self.container.is_none()) {
            // The container was removed while requests were failing, so its last lines are lost.
            if self.container.is_none() && self.error.take().is_some() {
                context.sink.accept_item(StreamItem::Gap);
            }
            context.sink.accept_item(StreamItem::End);
        } else if !is_fetching {
            self.start_fetch(cluster, identity, context);
        } else if self.container.is_none()
            && self
                .absent_since
                .is_some_and(|start_time| context.now - start_time > ERROR_GRACE_PERIOD)
        {
            self.close_fetch(context.now);
        }
        if self.container.is_some()
            && let Some((error, start_time)) = &self.error
        {
            if context.is_batch() && error.is_forbidden() {
                warn!("{} is skipped: {error}", identity.name);
            } else if context.is_batch()
                || error.is_forbidden()
                || context.now - start_time > ERROR_GRACE_PERIOD
            {
                errors.record_error(identity.name.as_ref(), error);
            }
        }
        let is_removed = self.container.is_none() && cluster.is_connected();
        if self.phase >= Phase::CaughtUp || is_removed || context.is_batch() {
            ReadStatus::AtEnd
        } else {
            ReadStatus::Waiting
        }
    }

    /// Starts the next fetch. The backlog is requested separately, without `follow`, because only
    /// the end of a response indicates that the backlog has been read completely.
    fn start_fetch(&mut self, cluster: &Cluster, identity: &Identity, context: &ReadContext) {
        let start_time = self
            .deduplicator
            .get_window_start()
            .or(self.skip_until_time)
            .and_then(|time| Timestamp::from_microsecond(time).ok());
        let is_reconnection = self.phase == Phase::Reconnecting || self.error.is_some();
        let is_changed = self.container_at_fetch != self.container;
        if context.now - std::mem::replace(&mut self.fetch_start_time, context.now)
            > BACKOFF_RESET_AGE
        {
            self.idle_fetch_count = 0;
        }
        let backoff_delay = if is_changed || !is_reconnection {
            Duration::ZERO
        } else {
            compute_backoff(self.idle_fetch_count)
        };
        let retry_after = self.error.as_ref().and_then(|(error, _)| error.retry_after);
        let backoff_delay = backoff_delay.max(retry_after.unwrap_or_default());
        let request = LogRequest {
            since_time: start_time.map(|time| format!("{time:.0}")).unwrap_or_default(),
            newest_line_time: self.deduplicator.newest_time(),
            // On a reconnection, the cached restart count may be stale.
            includes_previous: is_reconnection
                || self.container.is_some_and(|container| container.restart_count > 0),
            is_following: self.phase >= Phase::CaughtUp && self.is_running(),
            delay: if is_reconnection {
                backoff_delay.max(cluster.reserve_reconnection_slot())
            } else {
                backoff_delay
            },
        };
        self.fetch = FetchState::Receiving(LogFetch::start_task(
            cluster,
            identity,
            request,
            context.discovery.mode.clone(),
        ));
        self.container_at_fetch = self.container;
        self.continuity = match self.deduplicator.newest_time() {
            Some(_) => Continuity::Unverified,
            None => Continuity::Verified,
        };
        self.idle_fetch_count = self.idle_fetch_count.saturating_add(1);
    }

    /// Ends the request, and discards any partial line.
    fn close_fetch(&mut self, now: Micros) {
        let partial_line_time =
            parse_timestamp_prefix(&self.response.partial_line).map(|(time, _)| time);
        if self.continuity == Continuity::Verified {
            self.partial_line_time = partial_line_time.or(self.partial_line_time);
        }
        if self.fetch.as_active().is_some_and(|fetch| fetch.is_following) {
            self.phase = Phase::Reconnecting;
        }
        self.fetch = match self.fetch {
            FetchState::Incomplete | FetchState::Receiving(_) => FetchState::Incomplete,
            FetchState::Closing(_) | FetchState::Complete => FetchState::Complete,
        };
        self.response = ResponseState::default();
        self.connection.record_close(now);
    }

    fn receive_events(&mut self, context: &mut ReadContext) -> ReadStatus {
        let mut lines = Vec::new();
        while let FetchState::Receiving(fetch) | FetchState::Closing(fetch) = &mut self.fetch {
            let event = if context.is_batch() {
                fetch.receiver.blocking_recv().ok_or(TryRecvError::Disconnected)
            } else {
                fetch.receiver.try_recv()
            };
            match event {
                Ok(FetchEvent::ResponseStart { is_previous }) => {
                    self.response = ResponseState { is_previous, ..ResponseState::default() };
                    if !is_previous {
                        self.error = None;
                        self.connection.record_data(context.now);
                    }
                }
                Ok(FetchEvent::Bytes(bytes, _permit)) => {
                    if !self.response.is_previous {
                        self.connection.record_data(context.now);
                    }
                    self.split_lines(&bytes, &mut lines, context);
                }
                Ok(FetchEvent::ResponseEnd) => {
                    // Only a run that has ended can have a last line with no newline.
                    if self.response.is_previous
                        || context.is_batch()
                        || self.container_at_fetch.is_some_and(|container| !container.is_running)
                    {
                        self.split_lines(b"\n", &mut lines, context);
                    }
                    if !self.response.is_previous {
                        self.fetch.mark_end_of_log();
                        self.phase = self.phase.max(Phase::CaughtUp);
                    }
                }
                // The container is between two runs, or its pod has just been deleted.
                Ok(FetchEvent::Failed(ApiError {
                    kind: ErrorKind::BadRequest | ErrorKind::NotFound,
                    ..
                })) => {
                    self.fetch.mark_end_of_log();
                    self.phase = Phase::Reconnecting;
                    self.connection = ConnectionState::Disconnected;
                    // The lines that an earlier error left unread are now unavailable.
                    if self.error.take().is_some() {
                        flush_lines(&mut lines, context);
                        context.sink.accept_item(StreamItem::Gap);
                    }
                }
                Ok(FetchEvent::Failed(error)) => {
                    self.error = Some((
                        error,
                        self.error.as_ref().map_or(context.now, |(_, start_time)| *start_time),
                    ));
                }
                Err(TryRecvError::Disconnected) => self.close_fetch(context.now),
                Err(TryRecvError::Empty) => break,
            }
            if lines.len() > 64 << 10 {
                flush_lines(&mut lines, context);
            }
            if context.should_yield() {
                flush_lines(&mut lines, context);
                return ReadStatus::Yielded;
            }
        }
        flush_lines(&mut lines, context);
        ReadStatus::AtEnd
    }

    fn split_lines(&mut self, bytes: &[u8], lines: &mut Vec<u8>, context: &mut ReadContext) {
        let mut line = std::mem::take(&mut self.response.partial_line);
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            let remaining_bytes =
                context.discovery.limits.line_bytes.saturating_add(64).saturating_sub(line.len());
            self.response.is_skipping_line |= part.len() > remaining_bytes;
            line.extend_from_slice(&part[..part.len().min(remaining_bytes)]);
            if part.ends_with(b"\n") {
                self.process_line(&line, lines, context);
                line.clear();
            }
        }
        self.response.partial_line = line;
    }

    fn process_line(&mut self, line: &[u8], lines: &mut Vec<u8>, context: &mut ReadContext) {
        let is_too_long = std::mem::take(&mut self.response.is_skipping_line);
        let Some((time, timestamp_length)) = parse_timestamp_prefix(line) else { return };
        if Some(time) <= self.skip_until_time {
            return;
        }
        let newest_time = self.deduplicator.newest_time();
        let line_class = self.deduplicator.classify_line(time, line);
        let position = &mut self.response.position;
        if line_class == LineClass::Duplicate || self.partial_line_time == Some(time) {
            self.continuity = Continuity::Verified;
            if *position == ResponsePosition::Start {
                *position = ResponsePosition::Overlap;
            }
        }
        let mut emit_item = |item| {
            flush_lines(lines, context);
            context.sink.accept_item(item);
        };
        match line_class {
            // An old line after a new line means that the kubelet skipped one log file and is
            // repeating another file, or that the node's clock was set back.
            LineClass::BeforeWindow if *position == ResponsePosition::NewLines => {
                *position = ResponsePosition::Rewound;
                emit_item(StreamItem::Gap);
            }
            LineClass::Duplicate | LineClass::BeforeWindow => {}
            LineClass::New => {
                if *position == ResponsePosition::Start
                    && let Some(newest_time) = newest_time
                {
                    let is_new_pod = self.container.is_some_and(|container| {
                        container.pod_creation_time >= newest_time - SECOND
                    });
                    let is_restart = self.continuity == Continuity::Verified || is_new_pod;
                    emit_item(if is_restart { StreamItem::Restart } else { StreamItem::Gap });
                    self.continuity = Continuity::Verified;
                }
                *position = ResponsePosition::NewLines;
                self.idle_fetch_count = 0;
                if is_too_long {
                    return emit_item(StreamItem::OversizedLineStart(&[]));
                }
                // Use the CRI format of the kubelet's log files, so that the API and the files
                // yield the same records.
                for part in [&line[..timestamp_length], b" stdout F", &line[timestamp_length..]] {
                    lines.extend_from_slice(part);
                }
            }
        }
    }
}

fn flush_lines(lines: &mut Vec<u8>, context: &mut ReadContext) {
    if !lines.is_empty() {
        context.sink.accept_item(StreamItem::Lines(lines, Arrival::Before(context.now)));
        lines.clear();
    }
}
