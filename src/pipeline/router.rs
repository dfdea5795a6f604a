//! Assembles one stream's lines into records, and routes each record to the source of its writer.
//!
//! Audit events are queued for the audit merger, except in a container's log. In batch mode, an
//! *export* (a file downloaded from a log service) is buffered whole so that it can be sorted.

use std::path::Path;
use std::sync::Arc;

use tracing::warn;

use super::audit::{AuditEventQueue, AuditLeases};
use super::source::Source;
use super::sources::{SourceNames, SourceRegistry};
use crate::engine::{
    ActivityCounters, Engine, EngineConfig, NoopObserver, Observer, SourceProcessor,
};
use crate::input::{Identity, InputError, StreamItem};
use crate::limits::{Limit, LimitHits};
use crate::record::{Assembler, Export, Format, RawRecord, Writer};
use crate::rules::{MetricKind, Rules};
use crate::saved;
use crate::series::{LABEL_END, OVERFLOW_LABEL_VALUE, SourceValues};
use crate::text::escape_unprintable;
use crate::time::{Arrival, DAY, Micros, SECOND};

/// A writer that has been idle for this long is removed.
const WRITER_IDLE_TIMEOUT: Micros = DAY;
/// The maximum expected difference in arrival time between two lines that were written together.
const MAX_DELIVERY_JITTER: Micros = SECOND;

pub struct Router<O = NoopObserver> {
    assembler: Assembler,
    sources: SourceRegistry<O>,
    export_buffer: ExportBuffer,
    /// The audit events that the merger has not yet received.
    pub audit_events: AuditEventQueue,
    /// Lease state for the audit events that are counted in the default source.
    pub(super) audit_leases: AuditLeases,
    /// One error for each export that could not be read.
    pub(super) errors: Vec<InputError>,
    pub counters: ActivityCounters,
    /// The rules whose IDs index `counters` and the tables of `sources`.
    rules: Arc<Rules>,
    /// The arrival time of the most recent lines.
    arrival: Arrival,
}

/// The export detection and buffering state of the current file.
#[derive(Default)]
enum ExportBuffer {
    #[default]
    Disabled,
    /// The first block will determine whether the file is an export. `max_bytes` is the size limit
    /// of an export.
    Detecting {
        max_bytes: usize,
    },
    Export(Export),
}

enum AssemblerInput<'t> {
    Lines(&'t [u8]),
    Export(&'t Export),
    /// Flushes the incomplete records.
    End,
}

impl Router {
    pub fn new(stream: &Identity, config: &EngineConfig) -> Self {
        Self::with_observer(stream, config, &|_| NoopObserver)
    }

    /// Processes one stream item without an observer.
    pub fn process_unobserved(&mut self, item: StreamItem, engine: &mut Engine, now: Micros) {
        self.process_item(item, engine, now, &|_| NoopObserver);
    }

    pub fn restore(
        stream: &Identity,
        config: &EngineConfig,
        saved: saved::Stream,
        now: Micros,
    ) -> Self {
        let mut router = Self::new(stream, config);
        router.assembler = Assembler::restore(saved.assembler);
        router.assembler.has_single_writer = stream.is_container();
        router.sources.unassigned_rule_states = saved.unassigned_rule_state;
        router.sources.entries[0].last_active_time = now;
        router.audit_events = AuditEventQueue::restore(saved.queued_audit_events, now);
        router.audit_leases = AuditLeases::restore(saved.audit_leases);
        for source in saved.sources {
            let writer = Writer {
                name: &source.writer.0,
                is_pod: source.is_pod,
                process_id: &source.process.0,
            };
            let index = if writer.name.is_empty() {
                0
            } else {
                router.sources.insert_source(writer, config, now, &|_| NoopObserver)
            };
            router.sources.entries[index].state.restore(config, source);
        }
        router
    }

    /// Adds the router's state to the saved state of `stream`.
    pub fn save(&self, stream: saved::Stream) -> saved::Stream {
        let sources = self.sources.entries.iter().map(Source::save).collect();
        saved::Stream {
            assembler: self.assembler.save(),
            unassigned_rule_state: self.sources.unassigned_rule_states.clone(),
            queued_audit_events: self.audit_events.save(),
            audit_leases: self.audit_leases.tracker.save(),
            sources,
            ..stream
        }
    }

    /// Removes the sources of writers that have been idle for longer than `WRITER_IDLE_TIMEOUT`,
    /// and returns whether any source was removed.
    pub fn remove_idle_writers(&mut self, now: Micros) -> bool {
        self.sources.remove_idle_sources(now - WRITER_IDLE_TIMEOUT)
    }
}

impl<O: Observer> Router<O> {
    /// Creates a router. `create_observer` is called for the default source. Later sources use the
    /// `create_observer` argument of [`Self::process_item`].
    pub fn with_observer(
        stream: &Identity,
        config: &EngineConfig,
        create_observer: &dyn Fn(&Identity) -> O,
    ) -> Self {
        let mut assembler = Assembler::default();
        assembler.has_single_writer = stream.is_container();
        Self {
            assembler,
            sources: SourceRegistry::new(stream, config, create_observer),
            export_buffer: ExportBuffer::Disabled,
            audit_events: AuditEventQueue::default(),
            audit_leases: AuditLeases::default(),
            errors: Vec::new(),
            counters: ActivityCounters::new(&config.rules),
            rules: Arc::clone(&config.rules),
            arrival: Arrival::Before(0),
        }
    }

    pub fn process_item(
        &mut self,
        item: StreamItem,
        engine: &mut Engine,
        now: Micros,
        create_observer: &dyn Fn(&Identity) -> O,
    ) {
        self.migrate_to_rules(engine.config());
        if let StreamItem::Lines(text, _)
        | StreamItem::OversizedLineStart(text)
        | StreamItem::OversizedLineContinuation(text) = item
        {
            if let StreamItem::Lines(_, arrival) = item {
                self.arrival = arrival;
            }
            if self.buffer_export(text, now) {
                return;
            }
        } else if let ExportBuffer::Export(export) = std::mem::take(&mut self.export_buffer) {
            self.route_records(AssemblerInput::Export(&export), engine, now, create_observer);
        }
        match item {
            StreamItem::File(path) => {
                self.assembler.line_count = 0;
                self.set_current_file(&path.into());
                if !self.assembler.has_single_writer {
                    self.export_buffer =
                        ExportBuffer::Detecting { max_bytes: engine.config().limits.export_bytes };
                }
            }
            StreamItem::Lines(block, _) => {
                self.counters.byte_count += block.len() as u64;
                self.route_records(AssemblerInput::Lines(block), engine, now, create_observer);
            }
            StreamItem::OversizedLineStart(_) => {
                self.counters.limit_hits.add_hits(Limit::LineBytes, 1);
                self.assembler.line_count += 1;
            }
            StreamItem::OversizedLineContinuation(_) => {}
            StreamItem::End | StreamItem::Restart | StreamItem::Gap => {
                self.route_records(AssemblerInput::End, engine, now, create_observer);
                for source in &mut self.sources.entries {
                    create_processor(source, engine, &mut self.counters, self.arrival)
                        .release_due_samples(Micros::MAX);
                }
                if !matches!(item, StreamItem::End) {
                    self.counters.gap_count += u64::from(matches!(item, StreamItem::Gap));
                    self.clear_rule_state();
                    self.audit_events.push_gap(now);
                }
            }
        }
    }

    /// Enables export buffering, for the commands that read each file to its end.
    pub(super) fn enable_export_buffering(&mut self, names: &SourceNames) {
        self.sources.source_names = Some(Arc::clone(names));
    }

    /// Buffers `text` if the current file is an export, and returns whether `text` was buffered.
    fn buffer_export(&mut self, text: &[u8], now: Micros) -> bool {
        if let ExportBuffer::Detecting { max_bytes } = self.export_buffer {
            let write_time =
                Some(self.arrival.latest_time()).filter(|time| *time > 0).unwrap_or(now);
            let mut export = Export::from_first_bytes(text, write_time, max_bytes);
            let is_followed = self.sources.source_names.is_none();
            if is_followed && export.take().is_some_and(|export| export.is_document()) {
                warn!(
                    "{}: CSV and JSON documents cannot be followed; use scan or backfill",
                    self.format_current_file()
                );
            }
            self.export_buffer = export.map_or(ExportBuffer::Disabled, ExportBuffer::Export);
        }
        let ExportBuffer::Export(export) = &mut self.export_buffer else { return false };
        export.append_rows(text);
        true
    }

    fn format_current_file(&self) -> String {
        escape_unprintable(
            self.sources
                .current_file
                .as_ref()
                .map_or(&[], |path| path.as_os_str().as_encoded_bytes()),
        )
    }

    /// Whether to stop reading: an observer is done, or the buffered export exceeds its size limit.
    pub(super) fn is_done(&self) -> bool {
        self.sources.entries.iter().any(|source| source.observer.is_done())
            || matches!(&self.export_buffer, ExportBuffer::Export(export) if export.is_too_large())
    }

    pub(super) fn set_current_file(&mut self, path: &Arc<Path>) {
        self.sources.current_file = Some(Arc::clone(path));
        for source in &mut self.sources.entries {
            source.set_current_file(path);
        }
    }

    pub(super) fn clear_rule_state(&mut self) {
        for source in &mut self.sources.entries {
            source.state.clear_rule_state();
        }
        self.sources.unassigned_rule_states.clear();
        self.audit_leases.tracker.mark_gap();
    }

    /// Processes an audit event in the default source. The caller must then call [`Self::flush`].
    #[inline]
    pub(super) fn process_audit_event(
        &mut self,
        raw_record: &RawRecord,
        arrival: Arrival,
        engine: &mut Engine,
    ) {
        self.arrival = arrival;
        let processor =
            create_processor(&mut self.sources.entries[0], engine, &mut self.counters, arrival);
        self.audit_leases.record_event(raw_record, processor);
    }

    /// Flushes the level counts of the default source and of each source that has received records.
    pub(super) fn flush(&mut self, engine: &mut Engine, now: Micros) {
        for index in self.sources.dirty_indexes.drain(..).chain([0]) {
            let source = &mut self.sources.entries[index];
            source.is_dirty = false;
            source.last_active_time = now;
            create_processor(source, engine, &mut self.counters, self.arrival).flush();
            if *source.writer == *OVERFLOW_LABEL_VALUE.as_bytes() {
                clear_gauges(source, &self.rules);
            }
        }
    }

    /// Releases due delayed samples and expires series in the idle sources. Returns whether any
    /// series changed.
    pub fn advance_idle_timers(&mut self, engine: &mut Engine, now: Micros) -> bool {
        self.migrate_to_rules(engine.config());
        let mut has_changed = false;
        for source in &mut self.sources.entries {
            let idle_time = now - source.last_active_time - MAX_DELIVERY_JITTER;
            if idle_time > 0 {
                has_changed |= create_processor(source, engine, &mut self.counters, self.arrival)
                    .advance_idle_time(idle_time);
            }
        }
        has_changed
    }

    /// Whether [`StreamItem::End`] would flush an incomplete record or a delayed sample.
    pub fn has_pending_data(&self) -> bool {
        self.assembler.has_partial_record()
            || self.sources.entries.iter().any(|source| source.state.has_delayed_samples())
    }

    /// Switches to `config.rules`, keeping the values of the metrics that are unchanged.
    pub fn migrate_to_rules(&mut self, config: &EngineConfig) {
        if !Arc::ptr_eq(&self.rules, &config.rules) {
            self.counters.migrate_to_rules(&self.rules, &config.rules);
            self.rules = Arc::clone(&config.rules);
            for source in &mut self.sources.entries {
                source.state.migrate_to_rules(config);
            }
        }
    }

    pub fn sources(&mut self) -> &mut [Source<O>] {
        &mut self.sources.entries
    }

    /// Returns all sources, but omits the default source if all its values are zero and the stream
    /// has other sources or audit events.
    pub fn used_sources(&mut self) -> &mut [Source<O>] {
        let has_other_sources = self.sources.entries.len() > 1 || self.audit_events.is_used;
        let is_unused = has_other_sources && self.sources.entries[0].state.series.is_all_zero();
        &mut self.sources.entries[usize::from(is_unused)..]
    }

    /// The sources whose series are exposed.
    pub fn exposed_sources(&mut self) -> impl Iterator<Item = &mut Source<O>> {
        self.used_sources().iter_mut().filter(|source| source.state.has_matched())
    }

    pub fn snapshot_values(&mut self) -> Vec<SourceValues> {
        self.exposed_sources().map(Source::snapshot_values).collect()
    }

    fn route_records(
        &mut self,
        text: AssemblerInput,
        engine: &mut Engine,
        now: Micros,
        create_observer: &dyn Fn(&Identity) -> O,
    ) {
        let Self {
            assembler, sources, audit_events, audit_leases, counters, arrival, rules, ..
        } = self;
        let limits = engine.config().limits;
        let previous_line_count = assembler.line_count;
        let mut limit_hits = LimitHits::default();
        let has_one_writer = assembler.has_single_writer;
        let mut process_record = wrap_closure(
            #[inline(always)]
            |raw_record| {
                if raw_record.header.format == Format::Audit {
                    // A container's audit events are not merged, so a pod cannot impersonate the
                    // API server.
                    if has_one_writer {
                        let processor =
                            create_processor(&mut sources.entries[0], engine, counters, *arrival);
                        return audit_leases.record_event(raw_record, processor);
                    }
                    let file = if O::IS_ENABLED { sources.current_file.clone() } else { None };
                    return audit_events.push_event(
                        &raw_record.header,
                        raw_record.line_number,
                        file,
                        now,
                    );
                }
                let source = if raw_record.writer.name.is_empty() || has_one_writer {
                    &mut sources.entries[0]
                } else {
                    sources.get_or_insert_source(
                        raw_record.writer,
                        engine.config(),
                        now,
                        &mut counters.limit_hits,
                        create_observer,
                    )
                };
                create_processor(source, engine, counters, *arrival).process_record(raw_record);
            },
        );
        let formats = &rules.formats;
        let mut export_error = None;
        match text {
            AssemblerInput::Lines(block) => {
                assembler.push_block(block, formats, &limits, &mut limit_hits, process_record)
            }
            AssemblerInput::End => {
                assembler.finish(formats, &limits, &mut limit_hits, &mut process_record)
            }
            AssemblerInput::Export(export) => {
                export_error = assembler
                    .push_export(export, formats, &limits, &mut limit_hits, &mut process_record)
                    .err();
            }
        }
        counters.line_count += assembler.line_count - previous_line_count;
        counters.limit_hits.merge_hits(&limit_hits);
        if let Some(reason) = export_error {
            let path = self.sources.current_file.as_deref().unwrap_or(Path::new(""));
            self.errors.push(InputError::new(path, reason));
        }
        self.flush(engine, now);
    }
}

/// Returns `closure` unchanged. Allows `#[inline(always)]` on a closure, because stable Rust
/// accepts the attribute on a function argument but not on a `let` initializer.
fn wrap_closure<F: FnMut(&RawRecord)>(closure: F) -> F {
    closure
}

#[inline(always)]
fn create_processor<'p, O>(
    source: &'p mut Source<O>,
    engine: &'p mut Engine,
    counters: &'p mut ActivityCounters,
    arrival: Arrival,
) -> SourceProcessor<'p, O> {
    SourceProcessor {
        engine,
        source_name: &source.identity.name,
        source: &mut source.state,
        counters,
        arrival,
        observer: &mut source.observer,
    }
}

/// Removes the gauges of the overflow source, whose values would mix several writers.
fn clear_gauges<O>(source: &mut Source<O>, rules: &Rules) {
    for (metric_id, metric) in
        rules.metrics.iter().enumerate().filter(|(_, metric)| metric.kind == MetricKind::Gauge)
    {
        source.state.remove_series(rules, metric_id, &vec![LABEL_END; metric.labels.len()]);
    }
}
