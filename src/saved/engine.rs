//! Saved rule state and series of one source.

use serde::{Deserialize, Serialize};

use super::Bytes;
use crate::time::Micros;

/// Pairs of a rule hash and a table. Each table holds pairs of a key hash and an entry, ordered
/// oldest first.
pub type RuleTables<T> = Vec<(u64, Vec<(u64, T)>)>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RuleState {
    #[serde(rename = "started")]
    pub start_times: RuleTables<RecordTime>,
    #[serde(rename = "seen")]
    pub deduplicated_events: RuleTables<Vec<DeduplicatedEvent>>,
    #[serde(rename = "histories")]
    pub histories: RuleTables<MatchHistory>,
    #[serde(rename = "delayed")]
    pub delayed_samples: Vec<DelayedSample>,
    #[serde(rename = "lookbacks")]
    pub lookbacks: RuleTables<Lookback>,
}

/// The state of `changed` and `over`: the hash of the last value, and the times of recent matches.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MatchHistory {
    #[serde(rename = "value", default, skip_serializing_if = "Option::is_none")]
    pub value: Option<u64>,
    #[serde(rename = "moments")]
    pub match_times: Vec<RecordTime>,
}

/// A sample whose recording is delayed until its due time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DelayedSample {
    #[serde(rename = "key")]
    pub key_hash: u64,
    #[serde(rename = "due")]
    pub due_time: Micros,
    #[serde(rename = "moment")]
    pub record_time: RecordTime,
    /// The metric's schema hash, as in [`Series`].
    #[serde(rename = "shape")]
    pub schema_hash: u64,
    /// The label values, each terminated by the byte 0xff.
    #[serde(rename = "series")]
    pub label_values: Bytes,
    #[serde(rename = "value")]
    pub value: f64,
    #[serde(rename = "keep")]
    pub keep: String,
}

/// A record's time, and whether its year or time zone was inferred.
pub type RecordTime = (Micros, bool);

/// An event that a rule with `once` stores to detect later duplicates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeduplicatedEvent {
    #[serde(rename = "moment")]
    pub record_time: RecordTime,
    #[serde(rename = "detail")]
    pub detail_hash: Option<u64>,
    #[serde(rename = "statements")]
    pub statement_hashes: Vec<u64>,
    #[serde(rename = "count")]
    pub event_count: u64,
}

/// The recent values of a gauge, and the time of its peak.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lookback {
    #[serde(rename = "values")]
    pub values: Vec<f64>,
    #[serde(rename = "moment")]
    pub record_time: RecordTime,
    /// The times and values that can become the peak when earlier values leave the time window,
    /// oldest first.
    #[serde(rename = "peak_candidates", default, skip_serializing_if = "Vec::is_empty")]
    pub peak_candidates: Vec<(RecordTime, f64)>,
}

/// A chunk of the series of one metric.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    /// The hash of the metric's name, type, labels and buckets.
    #[serde(rename = "shape")]
    pub schema_hash: u64,
    /// The label values of each series. Each value is terminated by [`Self::LABEL_TERMINATOR`].
    #[serde(rename = "labels")]
    pub labels: Vec<String>,
    /// Each series' value, or a histogram's sum followed by its non-cumulative bucket counts.
    #[serde(rename = "values")]
    pub values: Vec<f64>,
    #[serde(rename = "births")]
    pub exposure_states: Vec<ExposureState>,
    /// The last update time of each series. Empty unless the metric expires.
    #[serde(rename = "touched", skip_serializing_if = "Vec::is_empty")]
    pub update_times: Vec<Micros>,
}

impl Series {
    /// Terminates each label value in `labels`. This control character cannot occur in a label
    /// value, because tab and newline are the only control characters allowed there.
    pub const LABEL_TERMINATOR: char = '\u{7f}';
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ExposureState {
    #[serde(rename = "no_event")]
    NoEvent,
    #[serde(rename = "first_event")]
    FirstEvent(Micros),
    #[serde(rename = "shown")]
    Exposed(u32),
}
