//! Offsets that make every counter and histogram start at zero for a scraper.
//!
//! A process without saved state cannot know which value the previous process exposed under the
//! same labels. Prometheus would interpret a lower recomputed value as a counter reset followed by
//! new events, and a higher one as an increase. Zero is the only first value that is correct in
//! both cases.
//!
//! The *baseline* of a series is its value at its first scrape, if its first event is not recent.
//! Scrapers are served the value minus the baseline. A series with a recent first event has no
//! baseline: it is exposed as zero first, and with its actual value in later scrapes.

use std::collections::BTreeMap;
use std::sync::Arc;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::rows::ExposureState;
use super::{Rows, SourceValues};
use crate::saved;

/// The baselines of one metric in one source, by the hash of the row key.
type TableBaselines = BTreeMap<u64, Vec<f64>>;

/// The nonzero baselines of one stream, by [`hash_table`].
#[derive(Default)]
pub struct Baselines(BTreeMap<u64, TableBaselines>);

impl Baselines {
    /// Adds the baselines of newly exposed series, and removes the baselines of removed or reset
    /// series. `before` and `after` are snapshots of the same sources, taken before and after
    /// `SeriesStore::mark_exposed`.
    pub fn update(&mut self, before: &[SourceValues], after: &[SourceValues]) {
        let mut previous_tables = std::mem::take(&mut self.0);
        for (source_before, source) in before.iter().zip(after) {
            for (rows_before, rows) in source_before.rows.iter().zip(&source.rows) {
                let table_hash = hash_table(source, rows);
                let previous = previous_tables.remove(&table_hash).unwrap_or_default();
                if previous.is_empty() && Arc::ptr_eq(rows_before, rows) {
                    continue;
                }
                let table = update_table(previous, rows_before, rows);
                if !table.is_empty() {
                    self.0.insert(table_hash, table);
                }
            }
        }
    }

    /// Returns the values of `source` minus their baselines.
    pub fn subtract_from(&self, source: &SourceValues) -> SourceValues {
        let mut result = source.clone();
        for rows in &mut result.rows {
            let Some(table) = self.0.get(&hash_table(source, rows)) else { continue };
            let rows = Arc::make_mut(rows);
            for row in 0..rows.len() {
                let Some(baseline) = table.get(&xxh3_64(rows.get_key(row))) else { continue };
                for (value, offset) in rows.get_values_mut(row).iter_mut().zip(baseline) {
                    *value -= offset.min(*value);
                }
            }
        }
        result
    }

    pub fn to_saved(&self) -> Vec<saved::Baselines> {
        self.0
            .iter()
            .map(|(&table_hash, rows)| saved::Baselines { table_hash, rows: rows.clone() })
            .collect()
    }

    pub fn from_saved(tables: Vec<saved::Baselines>) -> Self {
        Self(tables.into_iter().map(|table| (table.table_hash, table.rows)).collect())
    }
}

fn update_table(mut previous: TableBaselines, rows_before: &Rows, rows: &Rows) -> TableBaselines {
    let mut table = TableBaselines::new();
    for row in
        rows.live_rows().filter(|&row| rows.exposure_states[row] == ExposureState::Exposed(0))
    {
        let key_hash = xxh3_64(rows.get_key(row));
        let values = rows.get_values(row);
        if !matches!(rows_before.exposure_states[row], ExposureState::Exposed(_)) {
            if values.iter().any(|value| *value != 0.0) {
                table.insert(key_hash, values.to_vec());
            }
        } else if let Some(baseline) = previous.remove(&key_hash)
            && baseline.iter().zip(values).all(|(offset, value)| offset <= value)
        {
            table.insert(key_hash, baseline);
        }
    }
    table
}

/// Returns a hash that identifies the metric of `rows` in `source`. The hash is saved, so it must
/// be stable across releases.
fn hash_table(source: &SourceValues, rows: &Rows) -> u64 {
    source
        .labels
        .iter()
        .fold(rows.shape, |seed, (_, value)| xxh3_64_with_seed(value.as_bytes(), seed))
}
