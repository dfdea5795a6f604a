//! A followed stream: its reader, the router of its sources, and its backlog and save status.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::warn;

use super::exposure::{BacklogPhase, StreamSnapshot};
use crate::engine::{ActivityCounters, EngineConfig};
use crate::input::{Assignment, Discovery, Identity, ReadStatus, Stream, StreamItem};
use crate::pipeline::{InputStatus, ReadParameters, Router, Worker};
use crate::saved;
use crate::time::{MINUTE, Micros, SECOND};

/// The maximum time for which one stream is read before the next queued job runs.
const READ_TIME_SLICE: Duration = Duration::from_millis(20);
/// How long a stream's series are retained after its files are removed, so that the final values
/// are scraped.
const REMOVED_STREAM_RETENTION: Micros = 5 * MINUTE;
/// A stream with no new line for this duration is watched for file events instead of polled.
const INACTIVITY_TIMEOUT: Micros = 30 * SECOND;

/// The configuration and input discovery shared by all jobs.
pub(super) struct JobContext {
    pub(super) config: EngineConfig,
    pub(super) discovery: Arc<Discovery>,
}

/// The position at which counting begins. It is applied once the stream's files are known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StartPosition {
    Checkpoint,
    /// Used for stale state. Resumes from the checkpoint if the stream has no gap. Otherwise skips
    /// to the end of the stream and counts from zero.
    CheckpointIfNoGap,
    End,
}

pub(super) struct FollowedStream {
    pub(super) stream: Stream,
    pub(super) router: Router,
    pub(super) phase: BacklogPhase,
    pub(super) start_position: StartPosition,
    is_resumed: bool,
    last_activity_time: Micros,
    /// The status returned by the last read.
    pub(super) read_status: ReadStatus,
    pub(super) is_unsaved: bool,
    /// Whether reading is paused because the stream's queue in the audit merger is full.
    pub(super) is_paused: bool,
    /// Whether `phase` was `CaughtUp` at the last call of `save`.
    is_saved_caught_up: bool,
}

impl FollowedStream {
    pub(super) fn new(identity: Identity, phase: BacklogPhase, config: &EngineConfig) -> Self {
        let router = Router::new(&identity, config);
        Self::from_parts(Stream::new(identity), router, phase)
    }

    pub(super) fn restore(mut saved: saved::Stream, context: &JobContext, now: Micros) -> Self {
        let phase = BacklogPhase::restore(&saved);
        let stream = Stream::restore(&mut saved, &context.discovery);
        let is_unsaved = saved.unmatched_since.is_some();
        let router = Router::restore(&stream.identity, &context.config, saved, now);
        Self { is_resumed: true, is_unsaved, ..Self::from_parts(stream, router, phase) }
    }

    fn from_parts(stream: Stream, router: Router, phase: BacklogPhase) -> Self {
        Self {
            stream,
            router,
            phase,
            start_position: StartPosition::Checkpoint,
            is_resumed: false,
            last_activity_time: 0,
            read_status: ReadStatus::AtEnd,
            is_unsaved: true,
            is_paused: false,
            is_saved_caught_up: false,
        }
    }

    /// Returns the state to save, or `None` if the stream is not resumable.
    pub(super) fn save(&mut self) -> Option<saved::Stream> {
        self.is_unsaved = false;
        self.is_saved_caught_up = self.phase == BacklogPhase::CaughtUp;
        let stream = saved::Stream {
            is_reading_backlog: self.phase == BacklogPhase::History,
            ..self.stream.save()?
        };
        Some(self.router.save(stream))
    }

    /// Applies the `assignment` from a rescan, and then the pending start position.
    pub(super) fn apply_assignment(
        &mut self,
        assignment: Option<Assignment>,
        context: &JobContext,
        now: Micros,
    ) {
        self.is_unsaved |= self.stream.apply_assignment(assignment, &context.discovery, now)
            | self.router.remove_idle_writers(now);
        let start_position = std::mem::replace(&mut self.start_position, StartPosition::Checkpoint);
        let should_skip_to_end = start_position == StartPosition::End
            || start_position == StartPosition::CheckpointIfNoGap
                && self.stream.get_status(now).has_gap;
        if should_skip_to_end && self.stream.skip_to_end(&context.discovery, now) {
            self.router = Router::new(&self.stream.identity, &context.config);
            self.phase = BacklogPhase::CaughtUp;
            self.is_unsaved = true;
        }
        self.log_errors();
    }

    /// Reads for one time slice, and returns whether another slice is needed before `deadline`.
    pub(super) fn read_time_slice(
        &mut self,
        worker: &mut Worker,
        context: &JobContext,
        now: Micros,
        deadline: Instant,
    ) -> bool {
        let JobContext { config, discovery } = context;
        let read_options = ReadParameters {
            config,
            discovery,
            now,
            deadline: Some(deadline.min(Instant::now() + READ_TIME_SLICE)),
        };
        if self.is_paused || self.router.audit_events.is_full() {
            self.read_status = ReadStatus::Yielded;
            return false;
        }
        let previous_gap_count = self.router.counters.gap_count;
        self.read_status = worker.read_stream(&mut self.stream, &read_options, |item, engine| {
            if !matches!(item, StreamItem::End) || self.router.has_pending_data() {
                self.router.process_unobserved(item, engine, now);
                self.last_activity_time = now;
                self.is_unsaved = true;
            }
            !self.router.audit_events.is_full()
        });
        if self.is_resumed
            && self.phase != BacklogPhase::CaughtUp
            && self.router.counters.gap_count > previous_gap_count
        {
            warn!(
                "{}: the log that was being read at the last save no longer exists, so lines appended to it after that save are not counted",
                self.stream.identity.name
            );
        }
        if self.read_status == ReadStatus::AtEnd {
            self.is_unsaved |= self.router.advance_idle_timers(worker.get_engine(config), now);
            // While audit events are queued, `phase` is left unchanged, so that
            // `AuditSource::merge_events` can identify those events as backlog.
            if self.router.audit_events.is_empty() {
                self.finish_backlog();
            }
        }
        self.log_errors();
        self.read_status == ReadStatus::Yielded
            && Instant::now() < deadline
            && !self.router.audit_events.is_full()
    }

    /// Sets `phase` to `CaughtUp`, and sets `is_unsaved` if that transition modified the router.
    pub(super) fn finish_backlog(&mut self) {
        self.is_unsaved |= self.phase.finish_backlog(&mut self.router);
    }

    pub(super) fn is_old_file(&self) -> bool {
        self.phase == BacklogPhase::History && self.stream.is_resumable()
    }

    /// Returns the stream's status as an input of the audit merger: `Behind` if the last read
    /// stopped before the end, otherwise `Live` if the stream is present, otherwise `Ended`.
    pub(super) fn audit_input_status(&self) -> InputStatus {
        match self.read_status {
            ReadStatus::Yielded | ReadStatus::NeedsRescan => InputStatus::Behind,
            _ if self.stream.is_present => InputStatus::Live,
            _ => InputStatus::Ended,
        }
    }

    pub(super) fn migrate_to_rules(&mut self, config: &EngineConfig) {
        self.router.migrate_to_rules(config);
    }

    pub(super) fn activity(&self) -> &ActivityCounters {
        &self.router.counters
    }

    /// Whether the stream is polled: it had activity within `INACTIVITY_TIMEOUT`, or is reading its
    /// backlog without errors.
    pub(super) fn is_active(&self, now: Micros) -> bool {
        now - self.last_activity_time < INACTIVITY_TIMEOUT
            || self.phase != BacklogPhase::CaughtUp && !self.stream.errors.has_errors()
    }

    /// Whether the stream is reading its backlog and reports that more lines are about to arrive.
    pub(super) fn is_in_burst(&self, now: Micros) -> bool {
        self.phase != BacklogPhase::CaughtUp && self.stream.get_status(now).is_in_burst
    }

    /// Whether the stream's files have been absent for `REMOVED_STREAM_RETENTION`, or the stream is
    /// absent and was never used.
    pub(super) fn is_expired(&self, now: Micros) -> bool {
        let status = self.stream.get_status(now);
        status.absent_since.is_some_and(|absent_since| {
            now - absent_since.max(self.last_activity_time) > REMOVED_STREAM_RETENTION
                || status.is_unused && !self.stream.is_present
        })
    }

    /// Copies the stream's series values, status and error count into `snapshot`. The series values
    /// are omitted until the backlog has been read.
    pub(super) fn update_snapshot(&mut self, snapshot: &mut StreamSnapshot, now: Micros) {
        snapshot.update_from_router(&mut self.router, self.phase);
        snapshot.status = self.stream.get_status(now);
        snapshot.has_audit_events = self.router.audit_events.is_used;
        snapshot.is_hidden = snapshot.status.is_unused || self.has_no_exposed_series();
        if snapshot.is_hidden {
            snapshot.values.clear();
        }
        snapshot.error_count = self.stream.errors.count;
        snapshot.is_present = self.stream.is_present;
        snapshot.is_failing = self.stream.errors.has_errors();
    }

    /// Whether the save can be deferred, because no exposed series depends on the lines that would
    /// be reread after a crash.
    pub(super) fn can_defer_save(&mut self) -> bool {
        self.is_saved_caught_up && self.has_no_exposed_series()
    }

    fn has_no_exposed_series(&mut self) -> bool {
        self.router.exposed_sources().next().is_none() && !self.router.audit_events.is_used
    }

    fn log_errors(&mut self) {
        for error in self.stream.errors.take_unreported() {
            warn!("{}", error.message);
        }
    }
}
