//! The queue of samples from rules with `delay`. A later record can cancel a sample before the
//! sample's due time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use crate::record::RecordTime;
use crate::rules::{GaugeAggregation, MetricId};
use crate::saved;
use crate::series::LabelIndex;
use crate::time::Micros;

#[derive(Clone, Debug)]
pub(super) struct DelayedSample {
    /// The hash of the rule's name and the expanded key of its `delay`.
    pub(super) key: u64,
    pub(super) due_time: Micros,
    pub(super) record_time: RecordTime,
    /// The metric's ID when the sample was queued, and the metric's `schema_hash`, which is stable
    /// across reloads.
    pub(super) metric: (MetricId, u64),
    pub(super) series_key: Vec<u8>,
    pub(super) value: f64,
    pub(super) keep: GaugeAggregation,
    /// The originating record. `None` unless an observer is enabled.
    pub(super) origin: Option<Arc<RecordOrigin>>,
}

#[derive(Debug)]
pub(super) struct RecordOrigin {
    pub(super) file: Option<Arc<Path>>,
    pub(super) line_number: u64,
    pub(super) text: Vec<u8>,
}

/// A sample's due time and sequence number, which together determine its queue position.
type DelayedId = (Micros, u64);

/// Delayed samples, ordered by due time, earliest first.
#[derive(Debug, Default)]
pub(super) struct DelayQueue {
    samples: BTreeMap<DelayedId, DelayedSample>,
    next_sequence: u64,
    /// The [`DelayedSample::key`] and ID of each sample.
    key_index: BTreeSet<(u64, DelayedId)>,
    /// One label index per metric, keyed by `schema_hash`. An index is created when a rule first
    /// removes series of that metric.
    label_indexes: foldhash::HashMap<u64, LabelIndex<DelayedId>>,
    /// An upper bound on the IDs in `label_indexes` that are no longer in `samples`.
    stale_id_count: usize,
}

impl DelayQueue {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.samples.len()
    }

    pub(super) fn push_sample(&mut self, sample: DelayedSample) {
        let id = (sample.due_time, self.next_sequence);
        self.next_sequence += 1;
        self.key_index.insert((sample.key, id));
        if let Some(index) = self.label_indexes.get_mut(&sample.metric.1) {
            index.insert(&sample.series_key, id);
        }
        self.samples.insert(id, sample);
    }

    /// Removes and returns the sample with the earliest due time, if it satisfies `predicate`.
    pub(super) fn pop_first_if(
        &mut self,
        predicate: impl FnOnce(&DelayedSample) -> bool,
    ) -> Option<DelayedSample> {
        let (&id, first) = self.samples.first_key_value()?;
        if predicate(first) { self.remove(id) } else { None }
    }

    /// For each series, removes the latest delayed sample that has `key`. Earlier samples are kept
    /// because they belong to other events.
    pub(super) fn cancel_latest(&mut self, key: u64) {
        let mut latest_ids = foldhash::HashMap::default();
        for (_, id) in
            self.key_index.range((key, (Micros::MIN, 0))..=(key, (Micros::MAX, u64::MAX)))
        {
            let sample = &self.samples[id];
            latest_ids.insert((sample.metric.1, &sample.series_key), *id);
        }
        for id in Vec::from_iter(latest_ids.into_values()) {
            self.remove(id);
        }
    }

    /// Removes the delayed samples whose metric has the schema hash `shape` and whose series key
    /// matches `selector`.
    pub(super) fn remove_series(&mut self, shape: u64, selector: &[u8]) {
        if self.samples.is_empty() {
            return;
        }
        let entries = self.samples.iter().filter(|(_, sample)| sample.metric.1 == shape);
        let entries = entries.map(|(id, sample)| (sample.series_key.as_slice(), *id));
        for id in self.label_indexes.entry(shape).or_default().take_matches(selector, entries) {
            self.remove(id);
        }
    }

    fn remove(&mut self, id: DelayedId) -> Option<DelayedSample> {
        let sample = self.samples.remove(&id)?;
        self.key_index.remove(&(sample.key, id));
        self.stale_id_count += 1;
        if self.stale_id_count > self.samples.len() {
            self.label_indexes.clear();
            self.stale_id_count = 0;
        }
        Some(sample)
    }

    pub(super) fn correct_times(&mut self, offset: Micros) {
        for mut sample in std::mem::take(self).samples.into_values() {
            if sample.record_time.is_inferred {
                sample.record_time.apply_correction(offset);
                sample.due_time += offset;
            }
            self.push_sample(sample);
        }
    }

    pub(super) fn save(&self) -> Vec<saved::DelayedSample> {
        let save = |sample: &DelayedSample| saved::DelayedSample {
            key_hash: sample.key,
            due_time: sample.due_time,
            record_time: sample.record_time.save(),
            schema_hash: sample.metric.1,
            label_values: sample.series_key[..].into(),
            value: sample.value,
            keep: sample.keep.name().into(),
        };
        self.samples.values().map(save).collect()
    }

    pub(super) fn restore(saved: Vec<saved::DelayedSample>) -> Self {
        let restore = |saved: saved::DelayedSample| DelayedSample {
            key: saved.key_hash,
            due_time: saved.due_time,
            record_time: RecordTime::restore(saved.record_time),
            metric: (0, saved.schema_hash),
            series_key: saved.label_values.0,
            value: saved.value,
            keep: GaugeAggregation::ALL
                .into_iter()
                .find(|keep| keep.name() == saved.keep)
                .unwrap_or_default(),
            origin: None,
        };
        let mut queue = Self::default();
        for saved in saved {
            queue.push_sample(restore(saved));
        }
        queue
    }
}
