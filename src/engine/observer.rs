//! Callbacks for the commands that need individual records and samples in addition to totals.
//!
//! An observer has read-only access, so it cannot change a recorded value.

use std::path::Path;
use std::sync::Arc;

use strum::{EnumCount, IntoStaticStr, VariantArray};

use super::mismatch::Mismatch;
use crate::record::RawRecord;
use crate::rules::{MetricId, Rule};
use crate::series::{Rows, SeriesStore};
use crate::time::Micros;

/// One value recorded in one series.
pub struct SampleEvent<'a> {
    pub metric_id: MetricId,
    pub rows: &'a Rows,
    pub row: usize,
    pub value: f64,
    pub time: Option<Micros>,
    /// The `object` value of the rule that recorded the sample.
    pub object: &'a [u8],
    /// Whether this is a gauge sample from before the time window.
    pub is_before_window: bool,
    /// The source's series, including this sample.
    pub series: &'a SeriesStore,
}

/// The reason why the actions of a matching rule are not executed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SuppressionReason {
    Duplicate,
    Unchanged,
    BelowThreshold,
}

/// Why a value was not recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum SkipReason {
    Unparsable,
    Negative,
    NoTime,
    /// The value or the total is not a finite `f64`.
    #[strum(serialize = "too_great")]
    NotFinite,
    /// The timestamps have one-second resolution, and the span is typically shorter.
    #[strum(serialize = "too_coarse")]
    LowResolution,
}

impl SkipReason {
    pub const ALL: [Self; Self::COUNT] = *Self::VARIANTS.as_array().unwrap();

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[allow(unused_variables)]
pub trait Observer {
    /// If false, the per-record callbacks are skipped, and records are counted by level in bulk.
    const IS_ENABLED: bool = true;

    /// Called before the first record from `path`.
    fn on_file_start(&mut self, path: &Arc<Path>) {}

    /// Called for a record inside the time window, before any rule is evaluated.
    fn on_record_start(
        &mut self,
        raw_record: &RawRecord,
        time: Option<Micros>,
        series: &SeriesStore,
    ) {
    }

    /// Called for a record before the time window. Rules are still evaluated for the record, but
    /// [`Self::on_record_end`] is not called.
    fn on_record_before_window(&mut self, time: Option<Micros>) {}

    /// Returns the ID of a rule that bypasses the prefilter, so that [`Self::on_mismatch`] is
    /// called for every record that the rule does not match.
    fn traced_rule_id(&self) -> Option<usize> {
        None
    }

    fn on_mismatch(&mut self, rule_id: usize, clause_index: usize, mismatch: &Mismatch) {}

    fn on_match(&mut self, rule: &Rule, suppression_reason: Option<SuppressionReason>) {}

    /// Called after a rule has cleared series of `metric`, even if no series was removed.
    fn on_series_cleared(&mut self, metric: MetricId, series: &SeriesStore) {}

    /// Called for a sample from before the time window, which is not counted.
    fn on_sample_before_window(&mut self, metric: MetricId, value: f64) {}

    fn on_sample(&mut self, event: &SampleEvent, raw_record: &RawRecord) {}

    fn on_sample_skipped(&mut self, metric: MetricId, reason: SkipReason) {}

    /// Called after all rules have been applied to `raw_record`.
    fn on_record_end(&mut self, raw_record: &RawRecord) {}

    /// Called when `offset` must be added to all inferred times reported so far.
    fn on_time_correction(&mut self, offset: Micros) {}

    /// Whether the observer needs no further records.
    fn is_done(&self) -> bool {
        false
    }
}

pub struct NoopObserver;

impl Observer for NoopObserver {
    const IS_ENABLED: bool = false;
}
