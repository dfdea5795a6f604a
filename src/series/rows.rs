//! The series of one metric, in flat vectors that are cheap to clone.
//!
//! A row is *live* unless its first value is NaN, which marks a removed row or an unset gauge.

use crate::rules::{Metric, MetricKind};
use crate::saved;
use crate::time::Micros;

/// Terminates each label value in a key. The byte 0xff cannot occur in valid UTF-8.
pub const LABEL_END: u8 = 0xff;
/// Rows are saved in chunks of this size, so that a changed row rewrites only its chunk.
const SAVE_CHUNK_ROW_COUNT: usize = 256;

/// The sequence number of a scrape response that exposed a new series. Generation 0 precedes the
/// first such response.
pub type Generation = u32;

pub fn split_label_values(key: &[u8]) -> impl Iterator<Item = &str> {
    key.split_inclusive(|&byte| byte == LABEL_END)
        .map(|value| str::from_utf8(&value[..value.len() - 1]).unwrap_or_default())
}

/// Formats a series as `name{label="value"}`.
pub fn format_series_name(metric: &Metric, key: &[u8]) -> String {
    let labels: Vec<_> = metric
        .labels
        .iter()
        .zip(split_label_values(key))
        .map(|(name, value)| format!("{name}={value:?}"))
        .collect();
    if labels.is_empty() {
        metric.name.clone()
    } else {
        format!("{}{{{}}}", metric.name, labels.join(","))
    }
}

/// Determines whether a series is first exposed as zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ExposureState {
    NoEvent,
    FirstEvent(Micros),
    /// The generation that first exposed the series, or 0 if its first event was not recent.
    Exposed(Generation),
}

#[derive(Clone, Debug, Default)]
pub struct Rows {
    /// The `schema_hash` of the [`Metric`] that the values belong to.
    pub(super) shape: u64,
    /// Values per row: one, or a histogram's sum followed by its non-cumulative bucket counts.
    values_per_row: usize,
    keys: Vec<u8>,
    key_end_offsets: Vec<usize>,
    values: Vec<f64>,
    pub(super) exposure_states: Vec<ExposureState>,
    /// The time of each row's last sample, if the metric has `expire`.
    last_sample_times: Vec<Micros>,
    /// A lower bound on `last_sample_times`.
    min_sample_time: Micros,
}

impl Rows {
    pub(super) fn new(metric: &Metric) -> Self {
        let values_per_row =
            if metric.kind == MetricKind::Histogram { metric.buckets.len() + 2 } else { 1 };
        Self {
            shape: metric.schema_hash,
            values_per_row,
            min_sample_time: Micros::MIN,
            ..Self::default()
        }
    }

    /// Returns the row count, including removed rows that remain until the next compaction.
    pub fn len(&self) -> usize {
        self.key_end_offsets.len()
    }

    #[inline]
    pub fn get_key(&self, row: usize) -> &[u8] {
        let start = row.checked_sub(1).map_or(0, |previous| self.key_end_offsets[previous]);
        &self.keys[start..self.key_end_offsets[row]]
    }

    pub fn get_values(&self, row: usize) -> &[f64] {
        &self.values[row * self.values_per_row..][..self.values_per_row]
    }

    #[inline]
    pub(super) fn get_values_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.values[row * self.values_per_row..][..self.values_per_row]
    }

    /// The indexes of the rows whose first value is not NaN.
    pub fn live_rows(&self) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(|&row| self.is_live(row))
    }

    #[inline]
    pub(super) fn is_live(&self, row: usize) -> bool {
        !self.values[row * self.values_per_row].is_nan()
    }

    pub(super) fn is_exposed_after(&self, row: usize, generation: Generation) -> bool {
        !matches!(self.exposure_states[row], ExposureState::Exposed(first_generation) if first_generation <= generation)
    }

    pub(super) fn push(&mut self, key: &[u8], kind: MetricKind) -> usize {
        self.keys.extend_from_slice(key);
        self.key_end_offsets.push(self.keys.len());
        self.values.resize(self.values.len() + self.values_per_row, 0.0);
        self.exposure_states.push(ExposureState::NoEvent);
        self.reset_row(self.len() - 1, kind);
        self.len() - 1
    }

    /// Resets the values and the exposure state of `row` to those of a new series.
    pub(super) fn reset_row(&mut self, row: usize, kind: MetricKind) {
        let is_gauge = kind == MetricKind::Gauge;
        self.get_values_mut(row).fill(if is_gauge { f64::NAN } else { 0.0 });
        self.exposure_states[row] =
            if is_gauge { ExposureState::Exposed(0) } else { ExposureState::NoEvent };
    }

    pub(super) fn mark_removed(&mut self, row: usize) {
        self.get_values_mut(row)[0] = f64::NAN;
        self.exposure_states[row] = ExposureState::Exposed(0);
    }

    /// Advances the last sample time of `row` to `now`, and returns the time since the row's
    /// previous sample.
    #[inline]
    pub(super) fn update_sample_time(&mut self, row: usize, now: Micros) -> Micros {
        if row >= self.last_sample_times.len() {
            self.last_sample_times.resize(self.len(), now);
            self.min_sample_time = self.min_sample_time.min(now);
        }
        let previous = self.last_sample_times[row];
        self.last_sample_times[row] = previous.max(now);
        now.saturating_sub(previous)
    }

    pub(super) fn shift_sample_times(&mut self, offset: Micros) {
        for time in self.last_sample_times.iter_mut().chain([&mut self.min_sample_time]) {
            *time = time.saturating_add(offset);
        }
    }

    pub(super) fn min_sample_time(&self) -> Micros {
        self.min_sample_time
    }

    /// Returns the rows whose last sample is before `cutoff`. The caller must remove these rows. A
    /// row that was restored without a sample time is assigned `now`.
    pub(super) fn take_idle_rows(&mut self, cutoff: Micros, now: Micros) -> Vec<usize> {
        self.last_sample_times.resize(self.len(), now);
        let (idle, active): (Vec<_>, Vec<_>) =
            self.live_rows().partition(|&row| self.last_sample_times[row] < cutoff);
        self.min_sample_time =
            active.iter().map(|&row| self.last_sample_times[row]).min().unwrap_or(Micros::MAX);
        idle
    }

    /// Drops the rows that are not live, which changes the indexes of the remaining rows.
    pub(super) fn compact(&mut self) {
        let Self { shape, values_per_row, min_sample_time, .. } = *self;
        let old_rows = std::mem::replace(
            self,
            Self { shape, values_per_row, min_sample_time, ..Self::default() },
        );
        for row in old_rows.live_rows() {
            self.keys.extend_from_slice(old_rows.get_key(row));
            self.key_end_offsets.push(self.keys.len());
            self.values.extend_from_slice(old_rows.get_values(row));
            self.exposure_states.push(old_rows.exposure_states[row]);
            self.last_sample_times.extend(old_rows.last_sample_times.get(row));
        }
    }

    pub(super) fn save(&self) -> impl Iterator<Item = saved::Series> {
        (0..self.len()).step_by(SAVE_CHUNK_ROW_COUNT).map(|first_row| {
            let mut saved = saved::Series { schema_hash: self.shape, ..Default::default() };
            for row in
                (first_row..self.len()).take(SAVE_CHUNK_ROW_COUNT).filter(|&row| self.is_live(row))
            {
                let mut labels = String::with_capacity(self.get_key(row).len());
                for value in split_label_values(self.get_key(row)) {
                    labels.push_str(value);
                    labels.push(saved::Series::LABEL_TERMINATOR);
                }
                saved.labels.push(labels);
                saved.update_times.extend(self.last_sample_times.get(row));
                saved.values.extend_from_slice(self.get_values(row));
                saved.exposure_states.push(match self.exposure_states[row] {
                    ExposureState::NoEvent => saved::ExposureState::NoEvent,
                    ExposureState::FirstEvent(time) => saved::ExposureState::FirstEvent(time),
                    ExposureState::Exposed(generation) => saved::ExposureState::Exposed(generation),
                });
            }
            saved
        })
    }

    pub(super) fn restore(&mut self, saved: &saved::Series, kind: MetricKind) {
        self.last_sample_times.extend(&saved.update_times);
        for ((labels, values), exposure_state) in saved
            .labels
            .iter()
            .zip(saved.values.chunks_exact(self.values_per_row))
            .zip(&saved.exposure_states)
        {
            let key: Vec<_> = labels
                .bytes()
                .map(|byte| {
                    if char::from(byte) == saved::Series::LABEL_TERMINATOR {
                        LABEL_END
                    } else {
                        byte
                    }
                })
                .collect();
            let row = self.push(&key, kind);
            self.get_values_mut(row).copy_from_slice(values);
            self.exposure_states[row] = match *exposure_state {
                saved::ExposureState::NoEvent => ExposureState::NoEvent,
                saved::ExposureState::FirstEvent(time) => ExposureState::FirstEvent(time),
                saved::ExposureState::Exposed(generation) => ExposureState::Exposed(generation),
            };
        }
    }
}
