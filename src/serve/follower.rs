//! Schedules stream reads, and produces metrics snapshots and state commits.
//!
//! The follower performs no log I/O itself. It submits each stream to a pool job, and continues
//! without any stream whose job is stuck. A stream is **idle** while no job holds it.

mod resumption;
mod streams;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::audit::AuditSource;
use super::dormant::DormantStreams;
use super::exposure::{Exposure, StreamSnapshot};
use super::followed_stream::{FollowedStream, JobContext, StartPosition};
use super::input_scanner::InputScanner;
use super::pool::{STUCK_JOB_TIMEOUT, SharedSlot, ThreadPool};
use super::scrapers::{ScraperId, ScraperTracker};
use super::state::{CommitHandle, InitialState, StateSaver, StateStore};
use crate::engine::{ActivityCounters, EngineConfig};
use crate::input::{Inputs, ReadMode, ReadStatus, Waker};
use crate::limits::Limit;
use crate::pipeline::{self, Worker};
use crate::rules::Rules;
use crate::saved;
use crate::series::{Generation, MetricsSnapshot};
use crate::time::Micros;
use resumption::LoadedStreams;

pub type TimeSource = Box<dyn Fn() -> Micros + Send>;

pub(super) struct StreamSlot {
    pub(super) followed_stream: SharedSlot<FollowedStream>,
    pub(super) exposure: Exposure,
}

pub struct Follower {
    pub(super) context: Arc<JobContext>,
    pool: ThreadPool,
    /// Evaluates audit events, which are merged on the follower's thread.
    pub(super) worker: Worker,
    /// `None` while no stream has audit events.
    pub(super) audit: Option<AuditSource>,
    pub(super) input_scanner: InputScanner,
    pub(super) streams: BTreeMap<String, StreamSlot>,
    dormant_streams: DormantStreams,
    /// The job that is reading dormant streams from the state directory.
    pending_load: Option<SharedSlot<LoadedStreams>>,
    scrapers: ScraperTracker,
    pub(super) saver: Option<StateSaver>,
    clock: TimeSource,
    /// The time of the last rescan, by this process or by the process that saved the state.
    last_rescan_time: Option<Micros>,
    /// The time at which the state was first created. `None` if the saved state lacks `created_at`.
    state_created_at: Option<Micros>,
    /// The start position of newly discovered streams.
    start_position: StartPosition,
    /// The accumulated activity counters of removed streams.
    removed_stream_activity: ActivityCounters,
}

impl Follower {
    /// Discovers the streams, which determines their start offsets. Without `store`, reading starts
    /// at the end of each stream.
    pub fn start(
        config: EngineConfig,
        inputs: Inputs,
        store: Option<StateStore>,
        waker: Waker,
        clock: TimeSource,
    ) -> Result<Self> {
        let discovery =
            Arc::new(pipeline::create_discovery(inputs, &config, ReadMode::Follow(waker))?);
        let (saver, initial_state) = match store {
            Some(store) => StateSaver::start(store, &config.rules)
                .map(|(saver, initial_state)| (Some(saver), initial_state))?,
            None => (None, InitialState::FromEnd),
        };
        let mut follower = Self {
            input_scanner: InputScanner::new(&discovery),
            removed_stream_activity: ActivityCounters::new(&config.rules),
            context: Arc::new(JobContext { config, discovery }),
            pool: ThreadPool::new(),
            worker: Worker::default(),
            audit: None,
            streams: BTreeMap::new(),
            dormant_streams: DormantStreams::default(),
            scrapers: ScraperTracker::default(),
            pending_load: None,
            saver,
            state_created_at: Some(clock()),
            clock,
            last_rescan_time: None,
            start_position: StartPosition::Checkpoint,
        };
        match initial_state {
            InitialState::Fresh => {}
            InitialState::FromEnd => follower.start_position = StartPosition::End,
            InitialState::Resume { exporter, stream_names, is_stale } => {
                follower.resume_from_state(exporter, &stream_names, is_stale)
            }
        }
        follower.rescan_inputs(Instant::now() + STUCK_JOB_TIMEOUT);
        follower.start_position = StartPosition::Checkpoint;
        Ok(follower)
    }

    /// Reads all streams to their ends, and returns whether that finished before `deadline`.
    pub fn read_all_streams(&mut self, deadline: Instant) -> bool {
        self.read_streams(deadline, |_, _| true)
    }

    /// Like [`Self::read_all_streams`], but only for recently active streams.
    pub(super) fn poll_active_streams(&mut self, deadline: Instant) -> bool {
        self.read_streams(deadline, FollowedStream::is_active)
    }

    fn read_streams(
        &mut self,
        deadline: Instant,
        should_read: fn(&FollowedStream, Micros) -> bool,
    ) -> bool {
        self.pool.wait_for_jobs(deadline);
        loop {
            let now = (self.clock)();
            let mut jobs = Vec::new();
            for StreamSlot { followed_stream, .. } in self.streams.values_mut() {
                if followed_stream.get_if_idle().is_some_and(|followed_stream| {
                    should_read(followed_stream, now)
                        || followed_stream.read_status != ReadStatus::AtEnd
                }) {
                    let context = Arc::clone(&self.context);
                    jobs.push(followed_stream.create_job(move |followed_stream, worker| {
                        followed_stream.read_time_slice(worker, &context, now, deadline)
                    }));
                }
            }
            self.pool.run_jobs(jobs, deadline);
            self.merge_audit_events(now);
            if self
                .idle_streams()
                .any(|followed_stream| followed_stream.read_status == ReadStatus::NeedsRescan)
            {
                self.rescan_inputs(deadline);
            } else if !self
                .idle_streams()
                .any(|followed_stream| followed_stream.read_status == ReadStatus::Yielded)
            {
                return true;
            }
            if Instant::now() >= deadline {
                return false;
            }
        }
    }

    /// Reads every stream to its end, or until `deadline`, and returns a snapshot of the series
    /// values. The snapshot may be served once [`Self::save`] has committed the state.
    pub fn scrape(&mut self, scraper_id: Option<ScraperId>, deadline: Instant) -> MetricsSnapshot {
        self.rescan_inputs(deadline);
        let mut now = (self.clock)();
        while self.read_all_streams(deadline)
            && self.idle_streams().any(|followed_stream| followed_stream.is_in_burst(now))
            && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_millis(2));
            now = (self.clock)();
        }
        let next_generation = self.scrapers.next_generation();
        let context = Arc::clone(&self.context);
        for followed_stream in self.idle_streams() {
            followed_stream.migrate_to_rules(&context.config);
        }
        if let Some(audit) = &mut self.audit {
            audit.merger.router.migrate_to_rules(&context.config);
        }
        let zero_after_generation = scraper_id.map(|scraper_id| {
            let has_new_series = self.expose_series(next_generation, now);
            self.scrapers.record_response(scraper_id, has_new_series, now)
        });
        self.refresh_snapshots();
        let mut sources = Vec::new();
        for Exposure { snapshot, baselines } in self.exposures() {
            sources.extend(snapshot.values.iter().map(|source| match scraper_id {
                Some(_) => baselines.subtract_from(source),
                None => source.clone(),
            }));
        }
        MetricsSnapshot {
            zero_after_generation,
            ..MetricsSnapshot::new(&context.config.rules, sources)
        }
    }

    /// Marks the series of the idle streams and of the source `audit` as exposed in `generation`,
    /// except where the backlog is still being read. Returns whether any series is new.
    fn expose_series(&mut self, generation: Generation, now: Micros) -> bool {
        let streams =
            self.streams.values_mut().filter_map(|StreamSlot { followed_stream, exposure }| {
                let FollowedStream { router, phase, is_unsaved, .. } =
                    followed_stream.get_if_idle()?;
                Some((exposure, router, *phase, is_unsaved))
            });
        let audit = self.audit.as_mut().map(|audit| {
            (&mut audit.exposure, &mut audit.merger.router, audit.phase, &mut audit.is_unsaved)
        });
        let mut has_new_series = false;
        for (exposure, router, phase, is_unsaved) in streams.chain(audit) {
            if exposure.expose_series(router, phase, generation, now) {
                *is_unsaved = true;
                has_new_series = true;
            }
        }
        has_new_series
    }

    pub(super) fn refresh_snapshots(&mut self) {
        let now = (self.clock)();
        for StreamSlot { followed_stream, exposure: Exposure { snapshot, .. } } in
            self.streams.values_mut()
        {
            let idle_stream = followed_stream.get_if_idle();
            snapshot.is_stuck = idle_stream.is_none();
            if let Some(followed_stream) = idle_stream {
                followed_stream.update_snapshot(snapshot, now);
            }
        }
        self.refresh_audit_snapshot();
    }

    /// Replaces the rules. Metrics whose definitions are unchanged keep their values.
    pub fn reload_rules(&mut self, rules: Rules) {
        let mut config = self.context.config.clone();
        let discovery = Arc::clone(&self.context.discovery);
        let previous_rules = std::mem::replace(&mut config.rules, Arc::new(rules));
        self.removed_stream_activity.migrate_to_rules(&previous_rules, &config.rules);
        for StreamSlot { followed_stream, exposure: Exposure { snapshot, .. } } in
            self.streams.values_mut()
        {
            snapshot.activity.migrate_to_rules(&previous_rules, &config.rules);
            if let Some(followed_stream) = followed_stream.get_if_idle() {
                followed_stream.migrate_to_rules(&config);
                followed_stream.is_unsaved = true;
            }
        }
        if let Some(audit) = &mut self.audit {
            audit.exposure.snapshot.activity.migrate_to_rules(&previous_rules, &config.rules);
            audit.merger.router.migrate_to_rules(&config);
            audit.is_unsaved = true;
        }
        self.context = Arc::new(JobContext { config, discovery });
    }

    /// Queues a commit of the changes that a scrape response may expose. If `is_full`, the commit
    /// includes all changes and `last_rescan_time`. Returns `None` if there is no state store.
    pub fn save(&mut self, is_full: bool) -> Option<CommitHandle> {
        let may_save_audit = self.prepare_audit_save();
        let saver = self.saver.as_mut()?;
        for StreamSlot { followed_stream, exposure } in self.streams.values_mut() {
            let Some(followed_stream) = followed_stream.get_if_idle() else { continue };
            if followed_stream.is_unsaved
                && (is_full || !followed_stream.can_defer_save())
                && (may_save_audit || !followed_stream.router.audit_events.is_used)
                && let Some(stream) = followed_stream.save()
            {
                saver.put_stream(exposure.save(stream));
            }
        }
        if let Some(audit) = &mut self.audit
            && audit.is_unsaved
            && may_save_audit
        {
            saver.put_stream(audit.save());
        }
        if self.scrapers.take_unsaved_flag() || is_full || saver.needs_commit() {
            saver.commit(saved::Exporter {
                created_at: self.state_created_at,
                last_rescan_time: self.last_rescan_time,
                ..self.scrapers.save()
            });
        }
        Some(saver.create_commit_handle())
    }

    pub(super) fn idle_streams(&mut self) -> impl Iterator<Item = &mut FollowedStream> {
        self.streams.values_mut().filter_map(|slot| slot.followed_stream.get_if_idle())
    }

    pub(super) fn has_active_stream(&mut self) -> bool {
        let now = (self.clock)();
        self.idle_streams().any(|followed_stream| followed_stream.is_active(now))
    }

    /// The current files of the streams that are not polled.
    pub(super) fn inactive_files(&mut self) -> impl Iterator<Item = &Path> {
        let now = (self.clock)();
        let inactive_streams =
            self.idle_streams().filter(move |followed_stream| !followed_stream.is_active(now));
        inactive_streams
            .flat_map(|followed_stream| followed_stream.stream.files())
            .filter_map(|(path, is_current)| is_current.then_some(path))
    }

    /// Each stream's snapshot as of the last refresh.
    pub(super) fn snapshots(&self) -> impl Iterator<Item = &StreamSnapshot> {
        self.exposures().map(|exposure| &exposure.snapshot)
    }

    fn exposures(&self) -> impl Iterator<Item = &Exposure> {
        let streams = self.streams.values().map(|slot| &slot.exposure);
        streams.chain(self.audit.as_ref().map(|audit| &audit.exposure))
    }

    /// The total activity counters of current and removed streams, as of the last snapshot refresh.
    pub fn activity(&self) -> ActivityCounters {
        let mut total = self.removed_stream_activity.clone();
        total.limit_hits.merge_hits(&self.context.discovery.limit_hits());
        for snapshot in self.snapshots() {
            total.merge(&snapshot.activity);
            total.limit_hits.add_hits(Limit::OpenFiles, snapshot.status.denied_file_count);
        }
        total
    }

    pub(super) fn disconnected_watch_count(&self) -> Option<usize> {
        self.context.discovery.disconnected_watch_count()
    }

    pub(super) fn rule_match_counts(&self) -> Vec<(String, u64)> {
        let names = self.context.config.rules.rules.iter().map(|rule| rule.name.clone());
        names.zip(self.activity().match_counts).collect()
    }
}
