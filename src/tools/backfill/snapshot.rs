//! One source's values at a step, and their difference from the previous step.

use serde::{Deserialize, Serialize};

use super::samples::SampleFormat;
use crate::rules::MetricId;
use crate::series::SeriesStore;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) key: Vec<u8>,
    /// The row's values, in the layout of [`Rows::get_values`](crate::series::Rows::get_values).
    pub(super) values: Vec<f64>,
}

impl Row {
    pub(super) fn is_set(&self) -> bool {
        self.values.first().is_some_and(|value| !value.is_nan())
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Change {
    /// Replaces the row at `index`, or appends `row` if `index` is past the end of the table.
    SetRow {
        metric: MetricId,
        index: usize,
        row: Row,
    },
    SetValues {
        metric: MetricId,
        index: usize,
        values: Vec<f64>,
    },
    Truncate {
        metric: MetricId,
        row_count: usize,
    },
}

/// A copy of a source's rows, for computing the changes between steps.
#[derive(Default)]
pub(super) struct Snapshot {
    /// The rows of each metric, indexed by `MetricId`.
    tables: Vec<Vec<SizedRow>>,
}

struct SizedRow {
    row: Row,
    /// The total length of the samples' names and labels, which depends only on the row's key.
    name_bytes: u64,
    value_bytes: u64,
}

impl Snapshot {
    /// Updates the snapshot from `series`, and returns the changes since the previous call.
    pub(super) fn update(&mut self, series: &SeriesStore, format: &SampleFormat) -> Vec<Change> {
        let mut changes = Vec::new();
        self.tables.resize_with(format.rules.metrics.len(), Vec::new);
        for (metric, table) in self.tables.iter_mut().enumerate() {
            let row_count = series.get_rows(metric).map_or(0, |rows| rows.len());
            if row_count < table.len() {
                table.truncate(row_count);
                changes.push(Change::Truncate { metric, row_count });
            }
            let Some(rows) = series.get_rows(metric) else { continue };
            for index in 0..row_count {
                let key = rows.get_key(index);
                let values = rows.get_values(index);
                if let Some(existing) =
                    table.get_mut(index).filter(|existing| existing.row.key == key)
                {
                    let mut pairs = existing.row.values.iter().zip(values);
                    if pairs.any(|(old, new)| old.to_bits() != new.to_bits()) {
                        existing.row.values.copy_from_slice(values);
                        existing.value_bytes = format.estimate_value_bytes(metric, values);
                        changes.push(Change::SetValues { metric, index, values: values.to_vec() });
                    }
                    continue;
                }
                let row = Row { key: key.to_vec(), values: values.to_vec() };
                changes.push(Change::SetRow { metric, index, row: row.clone() });
                let name_bytes = format.format_names(metric, key).concat().len() as u64;
                let value_bytes = format.estimate_value_bytes(metric, values);
                set_or_push(table, index, SizedRow { row, name_bytes, value_bytes });
            }
        }
        changes
    }

    /// Estimates the output size of one step's samples for the rows that have a value.
    pub(super) fn estimate_step_bytes(&self) -> u64 {
        let rows = self.tables.iter().flatten().filter(|sized_row| sized_row.row.is_set());
        rows.map(|sized_row| sized_row.name_bytes + sized_row.value_bytes).sum()
    }
}

pub(super) fn set_or_push<T>(list: &mut Vec<T>, index: usize, item: T) {
    match list.get_mut(index) {
        Some(slot) => *slot = item,
        None => list.push(item),
    }
}
