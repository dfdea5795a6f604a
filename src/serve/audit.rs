//! The source `audit` in the exporter: it passes the streams' audit events to the [`AuditMerger`].

use std::collections::BTreeSet;

use tracing::warn;

use super::Follower;
use super::exposure::{BacklogPhase, Exposure, NEW_SERIES_MAX_AGE};
use super::followed_stream::FollowedStream;
use crate::engine::{Engine, EngineConfig};
use crate::input::{Identity, ReadStatus};
use crate::pipeline::{AUDIT_SOURCE, AuditMerger, OUT_OF_ORDER_WARNING};
use crate::saved;
use crate::time::Micros;

pub(super) struct AuditSource {
    pub(super) merger: AuditMerger,
    pub(super) phase: BacklogPhase,
    pub(super) exposure: Exposure,
    pub(super) is_unsaved: bool,
    /// The streams that have delivered events since the last save.
    contributing_streams: BTreeSet<String>,
}

impl AuditSource {
    pub(super) fn restore(mut saved: saved::Stream, config: &EngineConfig, now: Micros) -> Self {
        let phase = BacklogPhase::restore(&saved);
        let exposure = Exposure::restore(&Identity::from_name(AUDIT_SOURCE), &mut saved);
        Self { exposure, ..Self::new(AuditMerger::restore(config, saved, now), phase) }
    }

    fn new(merger: AuditMerger, phase: BacklogPhase) -> Self {
        let exposure = Exposure::new(&Identity::from_name(AUDIT_SOURCE));
        Self { merger, phase, exposure, is_unsaved: true, contributing_streams: BTreeSet::new() }
    }

    pub(super) fn save(&mut self) -> saved::Stream {
        self.is_unsaved = false;
        let is_reading_backlog = self.phase == BacklogPhase::History;
        self.exposure.save(saved::Stream { is_reading_backlog, ..self.merger.save() })
    }

    /// Passes the audit events of `streams` to `merger`, and counts the events whose order is
    /// final.
    fn merge_events(
        &mut self,
        streams: &mut [(&String, &mut FollowedStream)],
        engine: &mut Engine,
        now: Micros,
    ) {
        let Self { merger, phase, .. } = self;
        let last_merged_time = merger.router.sources()[0]
            .state
            .clock
            .get_last_time(&engine.config().timestamp_defaults);
        let cutoff = last_merged_time.unwrap_or(Micros::MIN).max(now - NEW_SERIES_MAX_AGE);
        merger.detach_inputs();
        for (name, followed_stream) in &mut *streams {
            if followed_stream.is_old_file() && *phase != BacklogPhase::History {
                discard_backlog(followed_stream, cutoff);
            }
            if followed_stream.read_status == ReadStatus::AtEnd {
                followed_stream.finish_backlog();
            }
            if !followed_stream.router.audit_events.is_empty() {
                followed_stream.is_unsaved = true;
                self.is_unsaved = true;
                self.contributing_streams.insert((*name).clone());
            }
            let status = followed_stream.audit_input_status();
            merger.receive_events(name, &mut followed_stream.router.audit_events, status);
        }
        merger.router.migrate_to_rules(engine.config());
        let was_in_order = merger.router.counters.time_regression_count == 0;
        self.is_unsaved |= merger.merge_events(engine, now);
        if was_in_order && merger.router.counters.time_regression_count > 0 {
            warn!("{OUT_OF_ORDER_WARNING}");
        }
        if merger.is_empty() {
            self.is_unsaved |= merger.router.advance_idle_timers(engine, now);
        }
        for (name, followed_stream) in &mut *streams {
            followed_stream.is_paused = merger.is_input_full(name);
        }
        let mut followed_streams = streams.iter().map(|(_, followed_stream)| followed_stream);
        if followed_streams
            .clone()
            .all(|followed_stream| followed_stream.phase == BacklogPhase::CaughtUp)
            && !merger.has_full_input()
        {
            self.is_unsaved |= phase.finish_backlog(&mut merger.router);
        }
        self.exposure.snapshot.is_present =
            followed_streams.clone().any(|followed_stream| followed_stream.stream.is_present);
        // The source is saved only if at least one stream is resumable, because events that were
        // read from pipes may be sent again after a restart.
        self.is_unsaved &=
            followed_streams.any(|followed_stream| followed_stream.stream.is_resumable());
    }
}

impl Follower {
    /// Merges the audit events of the idle streams. Creates or resumes the source `audit` when the
    /// first stream has audit events.
    pub(super) fn merge_audit_events(&mut self, now: Micros) {
        if self.audit.is_none() && self.has_idle_audit_stream() && !self.resume_audit_source(now) {
            let is_history = self.idle_streams().any(|followed_stream| {
                followed_stream.router.audit_events.is_used
                    && followed_stream.phase == BacklogPhase::History
            });
            let phase = if is_history { BacklogPhase::History } else { BacklogPhase::Recent };
            self.audit = Some(AuditSource::new(AuditMerger::new(&self.context.config), phase));
        }
        let Some(audit) = &mut self.audit else { return };
        let mut streams: Vec<_> = (self.streams.iter_mut())
            .filter_map(|(name, slot)| Some((name, slot.followed_stream.get_if_idle()?)))
            .filter(|(_, followed_stream)| followed_stream.router.audit_events.is_used)
            .collect();
        if !streams.is_empty() {
            audit.merge_events(&mut streams, self.worker.get_engine(&self.context.config), now);
        }
    }

    /// Returns whether the source `audit` and its streams can be saved. They must be saved in one
    /// commit, because otherwise some events would be counted twice after a crash. Returns false
    /// while any stream in `contributing_streams` is held by a job.
    pub(super) fn prepare_audit_save(&mut self) -> bool {
        let Some(audit) = &mut self.audit else { return true };
        let is_blocked = audit.contributing_streams.iter().any(|name| {
            self.streams
                .get_mut(name)
                .is_some_and(|slot| slot.followed_stream.get_if_idle().is_none())
        });
        if !is_blocked {
            audit.contributing_streams.clear();
        }
        !is_blocked
    }

    /// Updates the snapshot of the source `audit`. `unread_bytes` and `is_stuck` are aggregated
    /// over the streams with audit events, because alerts join on the corresponding metrics.
    pub(super) fn refresh_audit_snapshot(&mut self) {
        let Some(AuditSource { merger, phase, exposure, .. }) = &mut self.audit else { return };
        let mut streams = (self.streams.values())
            .map(|slot| &slot.exposure.snapshot)
            .filter(|snapshot| snapshot.has_audit_events);
        let snapshot = &mut exposure.snapshot;
        snapshot.update_from_router(&mut merger.router, *phase);
        snapshot.status.unread_bytes =
            streams.clone().map(|stream| stream.status.unread_bytes).sum();
        snapshot.is_stuck = streams.any(|stream| stream.is_stuck);
    }

    /// Removes and returns the source `audit` if no remaining stream, idle or not, has had audit
    /// events.
    pub(super) fn take_unused_audit_source(&mut self) -> Option<AuditSource> {
        let is_used = self.audit.is_none()
            || self.has_idle_audit_stream()
            || self.snapshots().any(|snapshot| snapshot.has_audit_events);
        if is_used { None } else { self.audit.take() }
    }

    fn has_idle_audit_stream(&mut self) -> bool {
        self.idle_streams().any(|followed_stream| followed_stream.router.audit_events.is_used)
    }
}

/// Discards the audit events of a late-discovered file up to the time `cutoff`, because they would
/// appear as a burst in series that are already scraped. If any event is discarded, sets the
/// stream's `gap_count` to at least 1.
fn discard_backlog(followed_stream: &mut FollowedStream, cutoff: Micros) {
    if !followed_stream.router.audit_events.discard_through(cutoff) {
        return;
    }
    followed_stream.is_unsaved = true;
    if followed_stream.router.counters.gap_count == 0 {
        followed_stream.router.counters.gap_count = 1;
        warn!(
            "{}: found after the source `audit` was first served, so its events up to {} are not \
             counted; `ctrlog backfill` imports them",
            followed_stream.stream.identity.name,
            jiff::Timestamp::from_microsecond(cutoff).unwrap_or_default()
        );
    }
}
