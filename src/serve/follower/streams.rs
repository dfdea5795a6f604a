//! Maintains the follower's set of streams: adds discovered streams, updates their files on each
//! rescan, and makes expired streams dormant.

use std::sync::Arc;
use std::time::Instant;

use super::{Follower, StreamSlot};
use crate::input::{Assignment, InputScan, StreamSet};
use crate::limits::Limit;
use crate::saved;
use crate::serve::exposure::{BacklogPhase, Exposure};
use crate::serve::followed_stream::{FollowedStream, StartPosition};
use crate::serve::pool::{Job, SharedSlot};
use crate::serve::scrapers::ScraperTracker;
use crate::time::{MINUTE, Micros, SECOND};

/// A file created up to this long before the last rescan still counts as new, because it may have
/// been created elsewhere and then moved to an input path.
const NEW_FILE_GRACE_PERIOD: Micros = MINUTE;
/// A file's or container's creation time may be rounded down by this much.
const CREATION_TIME_RESOLUTION: Micros = SECOND;

/// The follower's `StreamSet`. Runs input scans and stream updates on the thread pool, and waits
/// for those jobs until `deadline`.
struct FollowedStreams<'f> {
    follower: &'f mut Follower,
    now: Micros,
    deadline: Instant,
}

impl StreamSet for FollowedStreams<'_> {
    fn scan_inputs(&mut self) -> Option<InputScan> {
        let Follower { input_scanner, context, pool, .. } = self.follower;
        let scan = input_scanner.scan_inputs(&context.discovery, pool, self.deadline);
        let names = scan.assignments.keys().map(String::as_str);
        // A resumed stream's files may have been renamed, so all files are assigned again.
        let has_resumed = self.follower.resume_streams(names, self.now, self.deadline);
        (!has_resumed).then_some(scan)
    }

    fn stream_names(&self) -> impl Iterator<Item = &String> {
        self.follower.streams.keys()
    }

    fn update_streams(&mut self, updates: impl Iterator<Item = (String, Option<Assignment>)>) {
        let jobs = updates
            .filter_map(|(name, assignment)| {
                self.follower.create_update_job(&name, assignment, self.now)
            })
            .collect();
        self.follower.pool.run_jobs(jobs, self.deadline);
    }
}

impl Follower {
    pub(super) fn resume_from_state(
        &mut self,
        exporter: saved::Exporter,
        streams: &[String],
        is_stale: bool,
    ) {
        let now = (self.clock)();
        self.state_created_at = exporter.created_at;
        self.last_rescan_time = exporter.last_rescan_time;
        self.scrapers = ScraperTracker::restore(exporter, now);
        if is_stale {
            // Scrapers may have received series that the stale state lacks.
            self.scrapers = self.scrapers.to_stale();
            self.start_position = StartPosition::End;
        }
        for name in streams {
            let Some(saved) = self.saver.as_ref().and_then(|saver| saver.create_loader(name)())
            else {
                continue;
            };
            if saved.unmatched_since.is_none() && self.context.discovery.matches_stream(&saved) {
                let start_position = if is_stale {
                    StartPosition::CheckpointIfNoGap
                } else {
                    StartPosition::Checkpoint
                };
                self.restore_stream(saved, start_position, now);
            } else {
                self.make_dormant(saved, now);
            }
        }
    }

    fn make_dormant(&mut self, mut stream: saved::Stream, now: Micros) {
        let Some(saver) = &mut self.saver else { return };
        let was_dormant = stream.unmatched_since.is_some();
        self.dormant_streams.add_stream(&mut stream, now);
        if !was_dormant {
            saver.put_stream(stream);
        }
    }

    /// Scans the inputs for created, deleted and renamed files.
    pub fn rescan_inputs(&mut self, deadline: Instant) {
        self.pool.wait_for_jobs(deadline);
        let now = (self.clock)();
        let discovery = Arc::clone(&self.context.discovery);
        discovery.rescan_streams(&mut FollowedStreams { follower: self, now, deadline });
        self.last_rescan_time = Some(now);
        self.remove_expired_streams(now);
    }

    /// Returns the job that applies `assignment` to the stream `name`, and adds the stream if it is
    /// new. Returns `None` if the stream is stuck, still loading, or unknown and without an
    /// assignment.
    fn create_update_job(
        &mut self,
        name: &str,
        mut assignment: Option<Assignment>,
        now: Micros,
    ) -> Option<Job> {
        if self.dormant_streams.contains(name) {
            return None;
        }
        if let Some(assignment) = &assignment
            && !self.streams.contains_key(name)
        {
            // The backlog is history if it predates the last rescan by more than
            // `NEW_FILE_GRACE_PERIOD`, for example when an old log is added to the inputs.
            let is_old = self.last_rescan_time.is_none_or(|rescan_time| {
                assignment.oldest_time() < rescan_time - NEW_FILE_GRACE_PERIOD
            });
            // Records that predate `state_created_at` may already have been counted and exposed by
            // an earlier process whose state was lost.
            let predates_state = self.state_created_at.is_some_and(|created_at| {
                assignment.oldest_time() < created_at - CREATION_TIME_RESOLUTION
            });
            let phase =
                if is_old || predates_state { BacklogPhase::History } else { BacklogPhase::Recent };
            let mut followed_stream =
                FollowedStream::new(assignment.identity.clone(), phase, &self.context.config);
            followed_stream.start_position = self.start_position;
            let exposure = Exposure::new(&assignment.identity);
            self.streams.insert(
                name.into(),
                StreamSlot { followed_stream: SharedSlot::new(followed_stream), exposure },
            );
        }
        let followed_stream = &mut self.streams.get_mut(name)?.followed_stream;
        let context = Arc::clone(&self.context);
        followed_stream.get_if_idle()?;
        Some(followed_stream.create_job(move |followed_stream, _| {
            followed_stream.apply_assignment(assignment.take(), &context, now);
            false
        }))
    }

    fn remove_expired_streams(&mut self, now: Micros) {
        if let Some(mut audit) = self.take_unused_audit_source() {
            audit.merger.router.migrate_to_rules(&self.context.config);
            self.removed_stream_activity.merge(&audit.merger.router.counters);
            self.make_dormant(audit.save(), now);
        }
        let is_expired = |_: &String, slot: &mut StreamSlot| {
            slot.followed_stream
                .get_if_idle()
                .is_some_and(|followed_stream| followed_stream.is_expired(now))
        };
        for (name, mut slot) in self.streams.extract_if(.., is_expired).collect::<Vec<_>>() {
            let Some(followed_stream) = slot.followed_stream.get_if_idle() else { continue };
            self.context.discovery.release_stream(&name);
            followed_stream.migrate_to_rules(&self.context.config);
            self.removed_stream_activity.merge(followed_stream.activity());
            self.removed_stream_activity.limit_hits.add_hits(
                Limit::OpenFiles,
                followed_stream.stream.get_status(now).denied_file_count,
            );
            if !followed_stream.stream.get_status(now).is_unused
                && let Some(saved) = followed_stream.save()
            {
                self.make_dormant(slot.exposure.save(saved), now);
            } else if let Some(saver) = &mut self.saver {
                saver.remove_stream(name);
            }
        }
        if let Some(saver) = &mut self.saver {
            for name in self.dormant_streams.take_expired(now, &self.context.config.limits) {
                saver.remove_stream(name);
            }
        }
    }
}
