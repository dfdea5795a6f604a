//! Reads all inputs once, to their ends, for the commands that do not follow logs.
//!
//! Each stream has one *job*. A job pauses when it has queued audit events, and resumes when the
//! audit merger needs more events from its stream.

mod audit;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow, bail, ensure};
use indicatif::ProgressBar;
use tracing::{info, warn};

use super::progress::ProgressMeter;
use super::sources::SourceNames;
use super::{OUT_OF_ORDER_WARNING, ReadParameters, Router, Worker};
use crate::engine::{ActivityCounters, EngineConfig, NoopObserver, Observer, SkipReason};
use crate::input::{
    Assignment, Discovery, Identity, InputError, InputScan, Inputs, PathScanResult, ReadMode,
    ReadStatus, Stream, StreamItem, StreamSet,
};
use crate::series::{IdleCounterPolicy, MetricsSnapshot};
use crate::text::{escape_unprintable, format_count};
use crate::time::{Micros, now};

pub struct BatchReader {
    pub config: EngineConfig,
    /// Whether audit events from a pipe are counted on arrival, instead of sorted when it closes.
    pub follows_pipes: bool,
    discovery: Discovery,
    scan_results: Vec<PathScanResult>,
    streams: BTreeMap<String, Stream>,
    source_names: SourceNames,
    progress_meter: ProgressMeter,
    start_time: Micros,
}

/// The read state of one stream.
struct StreamJob<O> {
    name: String,
    router: Router<O>,
    has_ended: bool,
}

impl<O: Observer> StreamJob<O> {
    fn new(
        stream: &Identity,
        config: &EngineConfig,
        source_names: &SourceNames,
        create_observer: &dyn Fn(&Identity) -> O,
    ) -> Self {
        let mut router = Router::with_observer(stream, config, create_observer);
        router.enable_export_buffering(source_names);
        Self { name: stream.name.clone(), router, has_ended: false }
    }
}

/// The read errors of a batch. Any error makes the totals incomplete, so the command must fail.
#[must_use]
pub struct ReadErrors(pub Vec<InputError>);

impl ReadErrors {
    pub fn into_result(self) -> Result<()> {
        let has_file_error = self.0.iter().any(|error| error.is_file_error);
        let hint = if has_file_error { "\nuse --exclude to skip a file" } else { "" };
        let messages: Vec<_> = self.0.into_iter().map(|error| error.message).collect();
        ensure!(messages.is_empty(), "{}{hint}", messages.join("\n"));
        Ok(())
    }

    pub fn map_messages(mut self, transform: impl Fn(&str) -> String) -> Self {
        for error in &mut self.0 {
            error.message = transform(&error.message);
        }
        self
    }
}

/// A `StreamSet` that scans the inputs and updates the streams on the calling thread.
struct BatchStreams<'b> {
    discovery: &'b Discovery,
    scan_results: &'b mut [PathScanResult],
    streams: &'b mut BTreeMap<String, Stream>,
}

impl StreamSet for BatchStreams<'_> {
    fn scan_inputs(&mut self) -> Option<InputScan> {
        for (input_index, scan_result) in self.scan_results.iter_mut().enumerate() {
            self.discovery.scan_input(input_index, scan_result);
        }
        Some(InputScan {
            assignments: self.discovery.assign_streams(self.scan_results.iter()),
            is_complete: true,
        })
    }

    fn stream_names(&self) -> impl Iterator<Item = &String> {
        self.streams.keys()
    }

    fn update_streams(&mut self, updates: impl Iterator<Item = (String, Option<Assignment>)>) {
        for (name, assignment) in updates {
            if let Some(Assignment { identity, .. }) = &assignment {
                self.streams.entry(name.clone()).or_insert_with(|| Stream::new(identity.clone()));
            }
            if let Some(stream) = self.streams.get_mut(&name) {
                stream.apply_assignment(assignment, self.discovery, now());
            }
        }
    }
}

impl BatchReader {
    pub fn open(mut config: EngineConfig, inputs: Inputs) -> Result<Self> {
        config.idle_counter_policy = IdleCounterPolicy::MergeAtLimit;
        let discovery = super::create_discovery(inputs, &config, ReadMode::Batch)?;
        let scan_results = discovery.paths().map(|_| PathScanResult::default()).collect();
        let mut batch = Self {
            config,
            follows_pipes: false,
            discovery,
            scan_results,
            streams: BTreeMap::new(),
            source_names: SourceNames::default(),
            progress_meter: ProgressMeter::new(None),
            start_time: now(),
        };
        batch.rescan_inputs();
        batch
            .streams
            .retain(|_, stream| !stream.get_status(0).is_unused || stream.errors.count > 0);
        for (input, scan_result) in batch.discovery.paths().zip(&mut batch.scan_results) {
            for link in scan_result.dangling_link_errors.take_unreported() {
                warn!("{}", link.message);
            }
            if scan_result.is_unmatched {
                ReadErrors(scan_result.errors.take_unreported()).into_result()?;
                let reason = if input.exists() {
                    "the directory contains no log file"
                } else {
                    "no such file"
                };
                bail!("{}: {reason}", escape_unprintable(input.as_os_str().as_encoded_bytes()));
            }
        }
        for (name, stream) in &batch.streams {
            if let file_count @ 2.. = stream.files().count() {
                info!("reading {file_count} files as {name}, oldest first");
            }
        }
        ensure!(
            batch.scan_results.iter().any(PathScanResult::has_matches) || !batch.streams.is_empty(),
            "there is nothing to read: no pod matches the inputs, or --exclude matches every file"
        );
        batch.source_names = Arc::new(Mutex::new(batch.streams.keys().cloned().collect()));
        batch.progress_meter = ProgressMeter::new(
            batch.streams.values().map(|stream| stream.get_status(0).unread_text_bytes).sum(),
        );
        Ok(batch)
    }

    /// Returns the input paths, the files discovered under them, and the rotations of those files.
    pub fn input_paths(&self) -> impl Iterator<Item = &std::path::Path> {
        let rotations = self.streams.values().flat_map(Stream::files).map(|(path, _)| path);
        self.discovery
            .paths()
            .chain(self.scan_results.iter().flat_map(PathScanResult::file_paths))
            .chain(rotations)
    }

    /// Hides the progress bar, for commands that write to the terminal while reading.
    pub fn hide_progress(&mut self) {
        self.progress_meter.bar = ProgressBar::hidden();
    }

    /// Reads all streams in parallel, and returns a snapshot of their series.
    pub fn scan_streams(mut self) -> Result<MetricsSnapshot> {
        let mut sources = Vec::new();
        let collect_values = |mut router: Router| {
            sources.extend(router.snapshot_values());
            Ok(())
        };
        self.observe_in_parallel(|_| NoopObserver, collect_values)?.into_result()?;
        Ok(MetricsSnapshot::new(&self.config.rules, sources))
    }

    /// Reads the streams sequentially. `create_observer` is called for each source. `on_stream_end`
    /// receives the router of each completed stream and, if there were audit events, finally the
    /// router of the source `audit`.
    pub fn observe_streams<O: Observer>(
        &mut self,
        create_observer: impl Fn(&Identity) -> O,
        on_stream_end: impl FnMut(Router<O>) -> Result<()>,
    ) -> Result<ReadErrors> {
        let jobs: Vec<_> = self.streams.values().map(|stream| stream.identity.clone()).collect();
        let config = self.config.clone();
        let source_names = Arc::clone(&self.source_names);
        self.complete_jobs(
            jobs.iter()
                .map(|identity| StreamJob::new(identity, &config, &source_names, &create_observer)),
            &create_observer,
            on_stream_end,
        )
    }

    /// Like [`Self::observe_streams`], but reads each stream in parallel up to its first audit
    /// events.
    pub fn observe_in_parallel<O: Observer + Send>(
        &mut self,
        create_observer: impl Fn(&Identity) -> O + Sync,
        on_stream_end: impl FnMut(Router<O>) -> Result<()>,
    ) -> Result<ReadErrors> {
        let mut streams = std::mem::take(&mut self.streams);
        let mut jobs: Vec<_> = streams
            .values()
            .map(|stream| {
                StreamJob::new(&stream.identity, &self.config, &self.source_names, &create_observer)
            })
            .collect();
        let stream_count = streams.len();
        let queue = Mutex::new(streams.values_mut().zip(&mut jobs));
        let drain_queue = || {
            let mut worker = Worker::default();
            while let Some((stream, job)) = queue.lock().ok().and_then(|mut queue| queue.next()) {
                self.read_stream(stream, job, &mut worker, &create_observer);
            }
        };
        std::thread::scope(|scope| {
            for _ in 1..super::get_thread_count().min(stream_count) {
                // If spawning fails, the calling thread drains the queue.
                let _ = std::thread::Builder::new().spawn_scoped(scope, drain_queue);
            }
            drain_queue();
        });
        self.streams = streams;
        self.complete_jobs(jobs.into_iter(), &create_observer, on_stream_end)
    }

    /// Reads the remainder of each stream. Streams with audit events are completed last.
    fn complete_jobs<O: Observer>(
        &mut self,
        jobs: impl Iterator<Item = StreamJob<O>>,
        create_observer: &dyn Fn(&Identity) -> O,
        mut on_stream_end: impl FnMut(Router<O>) -> Result<()>,
    ) -> Result<ReadErrors> {
        let mut worker = Worker::default();
        let mut total_counters = ActivityCounters::default();
        let mut errors = Vec::new();
        let mut on_stream_end = |mut router: Router<O>| {
            total_counters.merge(&router.counters);
            errors.append(&mut router.errors);
            on_stream_end(router)
        };
        let mut audit_jobs = Vec::new();
        for mut job in jobs {
            self.resume_job(&mut job, &mut worker, create_observer);
            if job.router.audit_events.is_used {
                audit_jobs.push(job)
            } else {
                on_stream_end(job.router)?
            }
        }
        if !audit_jobs.is_empty() {
            let audit_router =
                self.merge_audit_events(&mut audit_jobs, &mut worker, create_observer).map_err(|error| {
                    let temp_directory = std::env::temp_dir();
                    anyhow!(
                        "cannot sort the audit events in {}: {error}; set TMPDIR to use another directory",
                        temp_directory.display()
                    )
                })?;
            for job in audit_jobs {
                on_stream_end(job.router)?;
            }
            on_stream_end(audit_router)?;
        }
        let mut read_errors = self.report_totals(&total_counters);
        read_errors.0.extend(errors);
        Ok(read_errors)
    }

    fn rescan_inputs(&mut self) {
        let Self { discovery, scan_results, streams, .. } = self;
        discovery.rescan_streams(&mut BatchStreams { discovery, scan_results, streams });
    }

    /// Reads the stream of `job` until it ends or audit events are queued. Rescans the inputs if a
    /// file is rotated during the read.
    fn resume_job<O: Observer>(
        &mut self,
        job: &mut StreamJob<O>,
        worker: &mut Worker,
        create_observer: &dyn Fn(&Identity) -> O,
    ) {
        while !job.has_ended
            && job.router.audit_events.is_empty()
            && let Some((name, mut stream)) = self.streams.remove_entry(&job.name)
        {
            let status = self.read_stream(&mut stream, job, worker, create_observer);
            self.streams.insert(name, stream);
            if status == ReadStatus::NeedsRescan {
                self.rescan_inputs();
            }
        }
    }

    fn read_stream<O: Observer>(
        &self,
        stream: &mut Stream,
        job: &mut StreamJob<O>,
        worker: &mut Worker,
        create_observer: &dyn Fn(&Identity) -> O,
    ) -> ReadStatus {
        let parameters = ReadParameters {
            config: &self.config,
            discovery: &self.discovery,
            now: now(),
            deadline: None,
        };
        let router = &mut job.router;
        let status = worker.read_stream(stream, &parameters, |item, engine| {
            if let StreamItem::Lines(block, _) = item {
                self.progress_meter.add_bytes(block.len());
            }
            // Passing the constant `start_time` as `now` prevents the removal of idle writers.
            router.process_item(item, engine, self.start_time, create_observer);
            !router.is_done() && router.audit_events.is_empty()
        });
        let is_paused = status == ReadStatus::Yielded && !router.audit_events.is_empty();
        job.has_ended = router.is_done() || !is_paused && status != ReadStatus::NeedsRescan;
        if job.has_ended {
            router.process_item(
                StreamItem::End,
                worker.get_engine(&self.config),
                self.start_time,
                create_observer,
            );
        }
        status
    }

    fn report_totals(&mut self, total_counters: &ActivityCounters) -> ReadErrors {
        self.progress_meter.bar.finish_and_clear();
        let mut limit_hits = self.discovery.limit_hits();
        limit_hits.merge_hits(&total_counters.limit_hits);
        for (limit, limit_hits) in limit_hits.iter().filter(|(_, limit_hits)| *limit_hits > 0) {
            warn!("--limit.{limit} was reached {}", format_count(limit_hits, "time"));
        }
        for (reason, count) in SkipReason::ALL
            .into_iter()
            .zip(total_counters.skip_counts)
            .filter(|(_, count)| *count > 0)
        {
            warn!(
                "skipped {} ({}); `ctrlog explain` shows where",
                format_count(count, "value"),
                reason.name()
            );
        }
        if total_counters.untimestamped_count > 0 {
            warn!(
                "--since excluded {} with no timestamp; `ctrlog explain` shows them",
                format_count(total_counters.untimestamped_count, "line")
            );
        }
        if total_counters.time_regression_count > 0 {
            warn!("{OUT_OF_ORDER_WARNING}");
        }
        let stream_errors = self.streams.values_mut().map(|stream| &mut stream.errors);
        let input_errors = self.scan_results.iter_mut().map(|scan_result| &mut scan_result.errors);
        ReadErrors(
            stream_errors.chain(input_errors).flat_map(|errors| errors.take_unreported()).collect(),
        )
    }
}
