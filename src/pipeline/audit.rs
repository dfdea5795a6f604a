//! Merges the audit events of all streams by time, into the source `audit`.
//!
//! Each API server logs only its own requests, so a single file can show a false gap in lease
//! renewals. A stream's router collects its audit events in an [`AuditEventQueue`], and the caller
//! passes the queue to the [`AuditMerger`].
//!
//! - An **input** is one stream's queue inside the merger.
//! - An event is merged only when no input can still deliver an older one, or after `MERGE_DELAY`.
//! - The merger and the streams that it has received from must be saved in one commit.

mod deduplicator;
mod leases;
mod migration;
mod order;
mod queue;
mod sorter;

use std::path::Path;
use std::sync::Arc;

use deduplicator::EventDeduplicator;
use indexmap::IndexMap;
pub(super) use leases::AuditLeases;
pub(super) use order::check_file_order;
pub use queue::AuditEventQueue;
pub(super) use sorter::AuditEventSorter;

use super::Router;
use crate::engine::{Engine, EngineConfig, NoopObserver, Observer};
use crate::input::{Identity, StreamItem};
use crate::record::RawRecord;
use crate::saved;
use crate::time::{Arrival, MINUTE, Micros, SECOND};

/// The name of the merged source.
pub const AUDIT_SOURCE: &str = "audit";
pub const OUT_OF_ORDER_WARNING: &str = "audit events go back in time, so the lease metrics may be \
                                        wrong; give each API server's log as a separate file";

/// The maximum time for which an event is delayed while a live input's queue is empty.
const MERGE_DELAY: Micros = 3 * SECOND;
/// The merger does not wait for a live input that has received no event for this duration.
const INPUT_IDLE_TIMEOUT: Micros = MINUTE;

/// Whether an input will deliver more events.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum InputStatus {
    /// The input has events or log bytes that have not been read yet.
    Behind,
    /// The input has been read to its end, and may grow.
    Live,
    #[default]
    Ended,
}

#[derive(Default)]
struct MergerInput {
    queue: AuditEventQueue,
    status: InputStatus,
}

pub struct AuditMerger<O = NoopObserver> {
    /// The router whose default source is `audit`.
    pub router: Router<O>,
    /// The inputs, keyed by stream name.
    inputs: IndexMap<String, MergerInput>,
    deduplicator: EventDeduplicator,
}

impl AuditMerger {
    pub fn new(config: &EngineConfig) -> Self {
        Self::with_observer(config, &|_| NoopObserver)
    }

    pub fn restore(config: &EngineConfig, mut saved: saved::Stream, now: Micros) -> Self {
        let mut inputs = IndexMap::new();
        for (name, events) in std::mem::take(&mut saved.audit_queues) {
            let queue = AuditEventQueue::restore(Some(events), now);
            inputs.insert(name, MergerInput { queue, status: InputStatus::Ended });
        }
        let deduplicator = EventDeduplicator::restore(std::mem::take(&mut saved.event_ids));
        let has_tracker_state = !saved.audit_leases.is_empty();
        let mut router = Router::restore(&Identity::from_name(AUDIT_SOURCE), config, saved, now);
        if !has_tracker_state {
            let leases =
                migration::recover_leases(&router.sources()[0].state.series, &config.rules);
            router.audit_leases = AuditLeases::restore(leases);
        }
        Self { router, inputs, deduplicator }
    }

    pub fn save(&self) -> saved::Stream {
        let queues = self.inputs.iter().filter(|(_, input)| !input.queue.is_empty());
        self.router.save(saved::Stream {
            identity: Identity::from_name(AUDIT_SOURCE).save(),
            audit_queues: queues
                .filter_map(|(name, input)| Some((name.clone(), input.queue.save()?)))
                .collect(),
            event_ids: self.deduplicator.save(),
            ..saved::Stream::default()
        })
    }

    /// Merges the audit events of one stream that has ended, and returns the router of `audit`.
    pub fn merge_single_stream(stream: &mut Router, engine: &mut Engine) -> Router {
        let mut merger = Self::new(engine.config());
        merger.receive_events("", &mut stream.audit_events, InputStatus::Ended);
        merger.merge_events(engine, 0);
        merger.router.process_unobserved(StreamItem::End, engine, 0);
        merger.router
    }
}

impl<O: Observer> AuditMerger<O> {
    pub(super) fn with_observer(
        config: &EngineConfig,
        create_observer: &dyn Fn(&Identity) -> O,
    ) -> Self {
        Self {
            router: Router::with_observer(
                &Identity::from_name(AUDIT_SOURCE),
                config,
                create_observer,
            ),
            inputs: IndexMap::new(),
            deduplicator: EventDeduplicator::default(),
        }
    }

    /// Moves all of `events` to the input `name`, and sets that input's status.
    pub fn receive_events(
        &mut self,
        name: &str,
        events: &mut AuditEventQueue,
        status: InputStatus,
    ) {
        let index = match self.inputs.get_index_of(name) {
            Some(index) => index,
            None => self.inputs.insert_full(name.into(), MergerInput::default()).0,
        };
        self.inputs[index].queue.append(events);
        self.inputs[index].status = status;
    }

    /// Sets the status of every input to `Ended`, so that the merger does not wait for the input
    /// until its next [`Self::receive_events`]. Removes the inputs that were already `Ended` and
    /// have an empty queue.
    pub fn detach_inputs(&mut self) {
        self.inputs.retain(|_, input| {
            let was_attached = input.status != InputStatus::Ended;
            input.status = InputStatus::Ended;
            was_attached || !input.queue.is_empty()
        });
    }

    pub fn is_input_empty(&self, name: &str) -> bool {
        self.inputs.get(name).is_none_or(|input| input.queue.is_empty())
    }

    /// Whether the stream `name` must not be read until more of its events are merged.
    pub fn is_input_full(&self, name: &str) -> bool {
        self.inputs.get(name).is_some_and(|input| input.queue.is_full())
    }

    pub fn is_empty(&self) -> bool {
        self.inputs.values().all(|input| input.queue.is_empty())
    }

    pub fn has_full_input(&self) -> bool {
        self.inputs.values().any(|input| input.queue.is_full())
    }

    /// Whether every input has ended and all of its events are merged.
    pub(super) fn is_finished(&self) -> bool {
        self.is_empty() && self.inputs.values().all(|input| input.status == InputStatus::Ended)
    }

    /// Processes the queued events, oldest first, until an input could still deliver an older
    /// event. Returns whether any event was dequeued.
    pub fn merge_events(&mut self, engine: &mut Engine, now: Micros) -> bool {
        // With a live input, a second file with the same events can appear at any time.
        let may_have_duplicates = self.inputs.len() > 1
            || (self.inputs.values())
                .any(|input| input.queue.may_have_duplicates || input.status == InputStatus::Live);
        let mut has_merged = false;
        let mut current_file: Option<Arc<Path>> = None;
        while let Some(index) = self.select_input(now)
            && let Some(event) = self.inputs[index].queue.pop_event()
        {
            has_merged = true;
            if let Some(file) = event.file
                && current_file.as_ref().is_none_or(|current| !Arc::ptr_eq(current, &file))
            {
                self.router.set_current_file(current_file.insert(file));
            }
            if event.header.text.is_empty() {
                self.router.clear_rule_state();
            } else if !may_have_duplicates
                || event.header.event_id().is_none_or(|id| self.deduplicator.insert(id))
            {
                let record = RawRecord::with_header(event.header, event.line_number);
                self.router.process_audit_event(&record, Arrival::Before(now), engine);
            }
        }
        if has_merged {
            for input in self.inputs.values_mut() {
                input.queue.compact();
            }
            self.router.flush(engine, now);
        }
        has_merged
    }

    /// Returns the index of the input with the oldest event, or `None` if the merger must wait for
    /// an input whose queue is empty.
    #[inline]
    fn select_input(&mut self, now: Micros) -> Option<usize> {
        if self.inputs.len() == 1 {
            return Some(0);
        }
        let first_times = (self.inputs.values_mut().enumerate())
            .filter_map(|(index, input)| Some((input.queue.get_first_time()?, index)));
        let (_, index) = first_times.min()?;
        let is_within_delay = now - self.inputs[index].queue.first_read_time()? < MERGE_DELAY;
        let can_wait = is_within_delay && !self.has_full_input();
        let is_awaited = |input: &MergerInput| match input.status {
            _ if !input.queue.is_empty() => false,
            InputStatus::Behind => true,
            InputStatus::Live => can_wait && now - input.queue.last_read_time < INPUT_IDLE_TIMEOUT,
            InputStatus::Ended => false,
        };
        (!self.inputs.values().any(is_awaited)).then_some(index)
    }
}
