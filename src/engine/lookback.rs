//! State for gauges with `keep: lowest_median` or `keep: peak`.
//!
//! A *lookback* holds the recent samples from which the value of one gauge series is computed.

use std::collections::VecDeque;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::record::RecordTime;
use crate::rules::{Metric, MetricKind};
use crate::saved;
use crate::series::SeriesStore;
use crate::time::{MINUTE, Micros, SECOND};

/// The number of samples per median. With nine samples, up to four consecutive outliers cannot move
/// the median outside the range of the other samples.
const MEDIAN_SAMPLE_COUNT: usize = 9;
/// The length of the sliding window for the peak.
const PEAK_WINDOW: Micros = 3 * MINUTE;
/// Peak candidates in the same interval of this length are merged, which bounds the candidate
/// count. As a result, a peak can expire up to one interval later than `PEAK_WINDOW` specifies.
const PEAK_RESOLUTION: Micros = SECOND;

/// The lookbacks of the live gauge series, keyed by `hash_series`. The series limits bound the size
/// of the map.
#[derive(Debug, Default)]
pub(super) struct Lookbacks(foldhash::HashMap<u64, Lookback>);

fn hash_series(metric: &Metric, key: &[u8]) -> u64 {
    xxh3_64_with_seed(key, metric.schema_hash)
}

impl Lookbacks {
    #[inline]
    pub(super) fn get_or_insert(&mut self, metric: &Metric, key: &[u8]) -> &mut Lookback {
        self.0.entry(hash_series(metric, key)).or_default()
    }

    pub(super) fn remove(&mut self, metric: &Metric, key: &[u8]) {
        if self.0.remove(&hash_series(metric, key)).is_some()
            && self.0.len() < self.0.capacity() / 8
        {
            self.0.shrink_to_fit();
        }
    }

    /// Removes each lookback whose gauge series is not live in `series`.
    pub(super) fn remove_orphans(&mut self, metrics: &[Metric], series: &SeriesStore) {
        let mut previous = std::mem::take(&mut self.0);
        for (metric_id, metric) in metrics.iter().enumerate() {
            if let (MetricKind::Gauge, Some(rows)) = (metric.kind, series.get_rows(metric_id)) {
                let hashes = rows.live_rows().map(|row| hash_series(metric, rows.get_key(row)));
                self.0.extend(hashes.filter_map(|hash| previous.remove_entry(&hash)));
            }
        }
    }

    pub(super) fn correct_times(&mut self, offset: Micros) {
        for lookback in self.0.values_mut() {
            lookback.peak_time.apply_correction(offset);
            for (record_time, _) in &mut lookback.peak_candidates {
                record_time.apply_correction(offset);
            }
        }
    }

    /// Returns the lookbacks sorted by hash, so that unchanged state serializes to the same bytes.
    pub(super) fn save(&self) -> saved::RuleTables<saved::Lookback> {
        let mut entries: Vec<_> =
            self.0.iter().map(|(hash, lookback)| (*hash, lookback.save())).collect();
        entries.sort_unstable_by_key(|(hash, _)| *hash);
        if entries.is_empty() { Vec::new() } else { vec![(0, entries)] }
    }

    pub(super) fn restore(&mut self, saved: saved::RuleTables<saved::Lookback>) {
        let entries = saved.into_iter().flat_map(|(_, entries)| entries);
        self.0.extend(entries.map(|(hash, saved)| (hash, Lookback::restore(saved))));
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Lookback {
    /// The last `MEDIAN_SAMPLE_COUNT` or fewer sample values, oldest first.
    values: Vec<f64>,
    /// The time of the current peak.
    peak_time: RecordTime,
    /// The samples after the peak that are greater than every later sample, in ascending order of
    /// time and descending order of value.
    peak_candidates: VecDeque<(RecordTime, f64)>,
}

impl Lookback {
    /// Adds `value`, and returns the lowest median of any `MEDIAN_SAMPLE_COUNT` consecutive values,
    /// or the current median while there are fewer values. `gauge` is the previous result.
    pub(super) fn update_lowest_median(&mut self, gauge: Option<f64>, value: f64) -> f64 {
        if gauge.is_none() {
            self.values.clear();
        }
        let lowest = if self.values.len() >= MEDIAN_SAMPLE_COUNT { gauge } else { None };
        match self.values.as_mut_array::<MEDIAN_SAMPLE_COUNT>() {
            Some(values) => {
                *values =
                    std::array::from_fn(|index| values.get(index + 1).copied().unwrap_or(value))
            }
            None => self.values.push(value),
        }
        // Usually the median is not below `lowest`, which can be checked without sorting.
        if let Some(lowest) = lowest
            && self.values.iter().filter(|&&value| value < lowest).count()
                <= MEDIAN_SAMPLE_COUNT / 2
        {
            return lowest;
        }
        let mut sorted = [0.0; MEDIAN_SAMPLE_COUNT];
        let value_count = self.values.len();
        let sorted = &mut sorted[..value_count];
        sorted.copy_from_slice(&self.values);
        sorted.sort_unstable_by(f64::total_cmp);
        let median = sorted[(value_count - 1) / 2].midpoint(sorted[value_count / 2]);
        lowest.map_or(median, |lowest| lowest.min(median))
    }

    /// Adds `value`, and returns the maximum of the values in the [`PEAK_WINDOW`] that ends at
    /// `now`. `gauge` is the previous result.
    pub(super) fn update_peak(
        &mut self,
        gauge: Option<f64>,
        value: f64,
        mut now: RecordTime,
    ) -> f64 {
        let candidates = &mut self.peak_candidates;
        let latest = candidates.back().map_or(self.peak_time, |(record_time, _)| *record_time);
        match gauge {
            // If `now` precedes `latest` by `PEAK_WINDOW` or more, the clock was reset and the
            // candidates' times are invalid.
            Some(peak) if latest.time - now.time < PEAK_WINDOW => {
                candidates.push_front((self.peak_time, peak));
                now.time = now.time.max(latest.time);
            }
            _ => candidates.clear(),
        }
        while candidates
            .pop_front_if(|(record_time, _)| now.time - record_time.time >= PEAK_WINDOW)
            .is_some()
        {}
        while candidates.pop_back_if(|(_, candidate)| *candidate <= value).is_some() {}
        let to_interval = |record_time: RecordTime| record_time.time.div_euclid(PEAK_RESOLUTION);
        match candidates.back_mut() {
            Some((record_time, _)) if to_interval(*record_time) == to_interval(now) => {
                *record_time = now
            }
            _ => candidates.push_back((now, value)),
        }
        let (record_time, peak) = candidates.pop_front().unwrap_or((now, value));
        self.peak_time = record_time;
        peak
    }

    fn save(&self) -> saved::Lookback {
        let candidates = self.peak_candidates.iter();
        saved::Lookback {
            values: self.values.clone(),
            record_time: self.peak_time.save(),
            peak_candidates: candidates
                .map(|(record_time, value)| (record_time.save(), *value))
                .collect(),
        }
    }

    fn restore(saved: saved::Lookback) -> Self {
        let candidates = saved.peak_candidates.into_iter();
        Self {
            values: saved.values.into_iter().take(MEDIAN_SAMPLE_COUNT).collect(),
            peak_time: RecordTime::restore(saved.record_time),
            peak_candidates: candidates
                .map(|(record_time, value)| (RecordTime::restore(record_time), value))
                .collect(),
        }
    }
}
