//! The values of a stream, or of the source `audit`, that are exposed to scrapers.
//!
//! The **backlog** is the data that a stream contained when it was discovered. The stream's series
//! are withheld until the backlog has been read. A series is **exposed** once it has been in a
//! scrape response.

use crate::engine::ActivityCounters;
use crate::input::{self, Identity};
use crate::pipeline::Router;
use crate::saved;
use crate::series::{Baselines, Generation, Labels, SourceValues};
use crate::time::{MINUTE, Micros};

/// A series whose first event is older than this duration is not exposed as an increase from zero.
pub(super) const NEW_SERIES_MAX_AGE: Micros = 10 * MINUTE;

/// A stream's progress through its backlog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum BacklogPhase {
    /// Reading records that were written before the exporter monitored the inputs.
    #[default]
    History,
    /// Reading records that were written since the previous rescan.
    Recent,
    CaughtUp,
}

impl BacklogPhase {
    pub(super) fn restore(saved: &saved::Stream) -> Self {
        if saved.is_reading_backlog { Self::History } else { Self::Recent }
    }

    /// Sets the phase to `CaughtUp`. If the phase was `History`, marks the events of `router` as
    /// not recent and returns true.
    pub(super) fn finish_backlog(&mut self, router: &mut Router) -> bool {
        let was_history = std::mem::replace(self, Self::CaughtUp) == Self::History;
        if was_history {
            // These values count historical records. Exposing them as an increase from zero would
            // appear as a burst of new events.
            for source in router.sources() {
                source.state.series.mark_events_not_recent();
            }
        }
        was_history
    }
}

/// The part of a stream's state that stays readable while a job holds the stream.
pub(super) struct Exposure {
    pub(super) snapshot: StreamSnapshot,
    pub(super) baselines: Baselines,
}

impl Exposure {
    pub(super) fn new(identity: &Identity) -> Self {
        Self { snapshot: StreamSnapshot::new(identity), baselines: Baselines::default() }
    }

    pub(super) fn restore(identity: &Identity, saved: &mut saved::Stream) -> Self {
        let baselines = Baselines::from_saved(std::mem::take(&mut saved.baselines));
        Self { baselines, ..Self::new(identity) }
    }

    /// Returns `stream` with its `baselines` field set from `self.baselines`.
    pub(super) fn save(&self, stream: saved::Stream) -> saved::Stream {
        saved::Stream { baselines: self.baselines.to_saved(), ..stream }
    }

    /// Marks the series of `router` as exposed in `generation`, and returns whether any series is
    /// new. Does nothing unless `phase` is `CaughtUp`.
    pub(super) fn expose_series(
        &mut self,
        router: &mut Router,
        phase: BacklogPhase,
        generation: Generation,
        now: Micros,
    ) -> bool {
        if phase != BacklogPhase::CaughtUp {
            return false;
        }
        let previous_values = router.snapshot_values();
        let mut has_new_series = false;
        for source in router.exposed_sources() {
            has_new_series |=
                source.state.series.mark_exposed(generation, now - NEW_SERIES_MAX_AGE);
        }
        self.baselines.update(&previous_values, &router.snapshot_values());
        has_new_series
    }
}

/// A copy of a stream's series values, status and counters, from which scrape responses are built.
/// The last snapshot is served while the stream is stuck.
#[derive(Default)]
pub(super) struct StreamSnapshot {
    pub(super) name: String,
    pub(super) labels: Labels,
    /// The labels of every source except the stream's default source.
    pub(super) writer_labels: Vec<Labels>,
    pub(super) values: Vec<SourceValues>,
    pub(super) status: input::StreamStatus,
    pub(super) activity: ActivityCounters,
    pub(super) phase: BacklogPhase,
    pub(super) series_count: usize,
    pub(super) error_count: u64,
    pub(super) is_present: bool,
    pub(super) is_failing: bool,
    pub(super) is_stuck: bool,
    pub(super) has_audit_events: bool,
    /// Whether the stream is a container in which no rule has matched, or is not a separate log
    /// (`status.is_unused`).
    pub(super) is_hidden: bool,
}

impl StreamSnapshot {
    /// Creates the snapshot of a stream that has not been read yet.
    pub(super) fn new(identity: &Identity) -> Self {
        Self { name: identity.name.clone(), labels: identity.labels().collect(), ..Self::default() }
    }

    /// Copies the series count, writer labels and counters of `router`. Copies the series values
    /// only if `phase` is `CaughtUp`, and clears `values` otherwise.
    pub(super) fn update_from_router(&mut self, router: &mut Router, phase: BacklogPhase) {
        self.values =
            if phase == BacklogPhase::CaughtUp { router.snapshot_values() } else { Vec::new() };
        self.series_count = router.sources().iter().map(|source| source.state.series.len()).sum();
        self.writer_labels =
            router.sources()[1..].iter().map(|source| source.labels.clone()).collect();
        self.activity.clone_from(&router.counters);
        self.phase = phase;
    }

    /// Whether the exporter's self-metrics include this stream.
    pub(super) fn is_exposed(&self) -> bool {
        !self.is_hidden || self.is_stuck || self.error_count > 0 || self.status.unread_bytes > 0
    }
}
