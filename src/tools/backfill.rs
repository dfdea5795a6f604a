//! Writes samples at the log's timestamps, for `promtool tsdb create-blocks-from openmetrics`.
//!
//! The first pass reads the logs and writes the changed values of each step to a spool (a buffer
//! that overflows to a temporary file). A later correction of the year therefore applies to all
//! samples, and the output size is estimated before any output. The second pass writes samples in
//! step order, not series order, so that memory does not grow with the log.

mod samples;
mod snapshot;
mod writer;

use std::cell::{Cell, RefCell};
use std::io::{self, Seek, Write};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tempfile::SpooledTempFile;
use tracing::{info, warn};

use crate::engine::{Observer, SampleEvent, SuppressionReason};
use crate::input::Identity;
use crate::pipeline::{BatchReader, Source};
use crate::record::RawRecord;
use crate::rules::{Rule, Rules};
use crate::series::{IdleCounterPolicy, SeriesStore};
use crate::text::format_count;
use crate::time::{HOUR, MINUTE, Micros};
use samples::SampleFormat;
use snapshot::Snapshot;
use writer::{Writer, estimate_status_bytes};

/// An interval without records that is longer than this duration and than three steps is treated as
/// a gap between two logs, and is not filled with samples.
const MAX_FILLED_GAP: Micros = 6 * HOUR;
/// A record that is out of order by more than this duration causes a warning.
const OUT_OF_ORDER_TOLERANCE: Micros = MINUTE;
/// The spool moves from memory to a temporary file when it exceeds this size.
const MAX_SPOOL_MEMORY_BYTES: usize = 1 << 20;

pub struct BackfillOptions {
    pub step: Micros,
    pub job: String,
    pub instance: String,
    pub max_output_bytes: u64,
}

pub fn write_backfill(
    mut batch: BatchReader,
    options: &BackfillOptions,
    mut output: impl Write,
) -> Result<()> {
    batch.config.idle_counter_policy = IdleCounterPolicy::Keep;
    let rules = Arc::clone(&batch.config.rules);
    let context = BackfillContext {
        rules: &rules,
        options,
        spool: RefCell::new(SpooledTempFile::new(MAX_SPOOL_MEMORY_BYTES)),
        estimated_bytes: Cell::new(0),
    };
    let mut sources = Vec::new();
    let read_errors = batch.observe_streams(
        |identity| StepSampler::new(&context, identity),
        |mut router| {
            // Reading stops at `--limit.output-bytes`, possibly before a source's first match.
            context.check_size()?;
            for source in router.exposed_sources() {
                sources.push((context.create_format(&source.identity), finish_source(source)?));
            }
            // `finish_source` took the `step_runs` of each exposed source. The remaining runs
            // belong to sources that export no series, so their size is subtracted from the
            // estimate.
            let unexported_runs =
                router.sources().iter().flat_map(|source| &source.observer.step_runs);
            context.estimated_bytes.set(
                context.estimated_bytes.get()
                    - unexported_runs.map(StepRun::estimated_bytes).sum::<u64>(),
            );
            Ok(())
        },
    )?;
    read_errors.into_result()?;
    ensure!(
        sources.iter().any(|(_, step_runs)| !step_runs.is_empty()),
        "no record has a timestamp, so there is nothing to backfill; `ctrlog explain` shows how the lines are read"
    );
    let mut writer = Writer::new(&context, &mut output);
    for (format, step_runs) in &sources {
        writer.write_source(format, step_runs)?;
    }
    Ok(output.write_all(b"# EOF\n").and_then(|()| output.flush())?)
}

fn finish_source(source: &mut Source<StepSampler>) -> Result<Vec<StepRun>> {
    let Source { identity: Identity { name, .. }, state, observer: sampler, .. } = source;
    match sampler.next_step_time {
        Some(final_step_time) => sampler.add_steps(final_step_time, 1, &state.series),
        None => warn!("{name} has no timestamps, so it is skipped"),
    }
    std::mem::replace(&mut sampler.result, Ok(())).with_context(|| {
        format!("cannot write a temporary file in {} (TMPDIR)", std::env::temp_dir().display())
    })?;
    sampler.context.check_size()?;
    if state.clock.is_year_guessed() {
        info!(
            "{name} has timestamps without a year, so the latest possible year is assumed; set --year to override it"
        );
    }
    if sampler.late_record_count > 0 {
        warn!(
            "{name} has out-of-order timestamps, so {} will be counted at a later step",
            format_count(sampler.late_record_count, "record")
        );
    }
    Ok(std::mem::take(&mut sampler.step_runs))
}

/// The state that the `StepSampler`s of all sources share.
struct BackfillContext<'p> {
    rules: &'p Arc<Rules>,
    options: &'p BackfillOptions,
    /// The encoded changes of every `StepRun`.
    spool: RefCell<SpooledTempFile>,
    /// The estimated output size of the steps so far.
    estimated_bytes: Cell<u64>,
}

impl<'p> BackfillContext<'p> {
    fn create_format(&self, identity: &Identity) -> SampleFormat<'p> {
        let target =
            [("job", self.options.job.clone()), ("instance", self.options.instance.clone())];
        SampleFormat { rules: self.rules, labels: identity.labels().chain(target).collect() }
    }

    fn check_size(&self) -> Result<()> {
        ensure!(
            !self.is_too_large(),
            "the estimated output size exceeds {} bytes; use a longer --step or fewer logs, or raise --limit.output-bytes",
            self.options.max_output_bytes
        );
        Ok(())
    }

    fn is_too_large(&self) -> bool {
        self.estimated_bytes.get() > self.options.max_output_bytes
    }
}

/// Consecutive steps that have the same values.
#[derive(Clone, Copy)]
struct StepRun {
    start: Micros,
    step_count: u64,
    /// `offset` and `length_bytes` locate the changes since the previous run in the spool.
    offset: u64,
    length_bytes: usize,
    /// The estimated output size of one step.
    step_bytes: u64,
    /// The sum of the time corrections applied after this run was sampled. The writer adds it to
    /// the values of timestamp metrics.
    correction: Micros,
}

impl StepRun {
    fn estimated_bytes(&self) -> u64 {
        self.step_count.saturating_mul(self.step_bytes)
    }
}

/// Samples one source's values whenever the record time crosses a step boundary.
struct StepSampler<'s> {
    context: &'s BackfillContext<'s>,
    format: SampleFormat<'s>,
    snapshot: Snapshot,
    status_bytes: u64,
    /// The time of the next step.
    next_step_time: Option<Micros>,
    step_runs: Vec<StepRun>,
    is_stale: bool,
    late_record_count: u64,
    result: io::Result<()>,
}

impl<'s> StepSampler<'s> {
    fn new(context: &'s BackfillContext<'s>, identity: &Identity) -> Self {
        let format = context.create_format(identity);
        Self {
            context,
            status_bytes: estimate_status_bytes(&format),
            format,
            snapshot: Snapshot::default(),
            next_step_time: None,
            step_runs: Vec::new(),
            is_stale: true,
            late_record_count: 0,
            result: Ok(()),
        }
    }

    fn add_steps(&mut self, start: Micros, step_count: u64, series: &SeriesStore) {
        let step_run = match self.step_runs.last() {
            Some(previous_run) if !self.is_stale => {
                Ok(StepRun { start, step_count, length_bytes: 0, ..*previous_run })
            }
            _ => self.write_changes_to_spool(series).map(|(offset, length_bytes)| StepRun {
                start,
                step_count,
                offset,
                length_bytes,
                step_bytes: self.snapshot.estimate_step_bytes() + self.status_bytes,
                correction: 0,
            }),
        };
        self.is_stale = false;
        match step_run {
            Ok(step_run) => {
                self.context.estimated_bytes.set(
                    self.context.estimated_bytes.get().saturating_add(step_run.estimated_bytes()),
                );
                self.step_runs.push(step_run);
            }
            Err(error) => self.result = Err(error),
        }
    }

    /// Returns the offset and length of the changes in the spool.
    fn write_changes_to_spool(&mut self, series: &SeriesStore) -> io::Result<(u64, usize)> {
        let changes = self.snapshot.update(series, &self.format);
        let bytes = postcard::to_vec(&changes).map_err(io::Error::other)?;
        let mut spool = self.context.spool.borrow_mut();
        let offset = spool.stream_position()?;
        spool.write_all(&bytes).map(|()| (offset, bytes.len()))
    }

    fn round_up_to_step(&self, time: Micros) -> Micros {
        let step = self.context.options.step;
        (time + step - 1).div_euclid(step) * step
    }
}

impl Observer for StepSampler<'_> {
    #[inline]
    fn on_record_start(&mut self, _: &RawRecord, time: Option<Micros>, series: &SeriesStore) {
        let Some(time) = time else { return };
        let step = self.context.options.step;
        let next_step_time = self.next_step_time.unwrap_or_else(|| self.round_up_to_step(time));
        self.late_record_count += u64::from(time < next_step_time - step - OUT_OF_ORDER_TOLERANCE);
        self.next_step_time = Some(next_step_time);
        if time <= next_step_time || self.is_done() {
            return;
        }
        let following_step_time = self.round_up_to_step(time);
        if time - next_step_time > MAX_FILLED_GAP.max(step * 3) {
            // After a gap, one extra step gives the baseline values for the next events.
            self.add_steps(next_step_time, 1, series);
            self.add_steps(following_step_time - step, 1, series);
        } else {
            self.add_steps(
                next_step_time,
                ((following_step_time - next_step_time) / step) as u64,
                series,
            );
        }
        self.next_step_time = Some(following_step_time);
    }

    fn on_match(&mut self, _: &Rule, _: Option<SuppressionReason>) {
        self.is_stale = true;
    }

    fn on_sample(&mut self, _: &SampleEvent, _: &RawRecord) {
        self.is_stale = true;
    }

    fn on_time_correction(&mut self, offset: Micros) {
        let rounded_offset = self.round_up_to_step(offset);
        self.next_step_time =
            self.next_step_time.map(|next_step_time| next_step_time + rounded_offset);
        for step_run in &mut self.step_runs {
            step_run.start += rounded_offset;
            step_run.correction += offset;
        }
        self.is_stale = true;
    }

    fn is_done(&self) -> bool {
        self.result.is_err() || self.context.is_too_large()
    }
}
