//! The JSON records that the tracker emits. `docs/kubernetes.md` lists their fields.

use jiff::Timestamp;
use serde::Serialize;

use super::{LeaseState, is_held, strip_holder_suffix};
use crate::time::{Micros, to_seconds};

/// The source name that a rule's `source` condition is matched against for lease records,
/// regardless of which source owns the resulting series.
pub const RECORD_SOURCE: &str = "leases";

#[derive(Clone, Copy, PartialEq, Serialize)]
pub(super) enum Message {
    /// The holder or the duration changed, so the term's gauges no longer apply.
    #[serde(rename = "lease reset")]
    Reset,
    /// The state from a list, or after an edit of the duration.
    #[serde(rename = "lease listed")]
    Listed,
    #[serde(rename = "lease acquired")]
    Acquired,
    #[serde(rename = "lease renewed")]
    Renewed,
    #[serde(rename = "lease released")]
    Released,
    #[serde(rename = "lease deleted")]
    Deleted,
    #[serde(rename = "lease write failed")]
    WriteFailed,
}

#[derive(Serialize)]
pub(super) struct LeaseRecord<'a> {
    pub(super) time: Timestamp,
    pub(super) level: &'static str,
    pub(super) msg: Message,
    pub(super) lease: &'a str,
    /// Empty if the lease is not held, and absent if its holder is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) holder: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) seen: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) regular: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) duration: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) renewed: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) interval: Option<f64>,
    /// The renew interval, which is invalid if the next write shows that this write was an
    /// acquisition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) provisional_interval: Option<f64>,
    /// The previous holder, if it did not release the lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) taken_from: Option<&'a str>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) expired: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) code: Option<u16>,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub(super) error: &'a str,
}

impl<'a> LeaseRecord<'a> {
    pub(super) fn new(message: Message, key: &'a str, state: &'a LeaseState, time: Micros) -> Self {
        let mut record = Self::without_state(message, key, time);
        record.seen = Some(to_seconds(state.observation_time));
        record.regular = Some(state.is_regular.into());
        if !state.is_inferred || !state.holder.is_empty() {
            record.holder = Some(strip_holder_suffix(&state.holder));
        }
        if is_held(state) {
            record.duration = state.duration_seconds;
            record.renewed = state.renew_time.map(to_seconds);
        }
        record
    }

    /// Creates a record without a `holder`, so that the record applies to the series of every
    /// holder.
    pub(super) fn without_state(message: Message, key: &'a str, time: Micros) -> Self {
        Self {
            time: Timestamp::from_microsecond(time).unwrap_or_default(),
            level: "info",
            msg: message,
            lease: key,
            holder: None,
            seen: None,
            regular: None,
            duration: None,
            renewed: None,
            interval: None,
            provisional_interval: None,
            taken_from: None,
            expired: false,
            code: None,
            error: "",
        }
    }
}

/// The emitted records, as one JSON object per line.
#[derive(Default)]
pub struct RecordBuffer {
    pub lines: Vec<u8>,
}

impl RecordBuffer {
    pub(super) fn push(&mut self, record: &LeaseRecord) {
        if serde_json::to_writer(&mut self.lines, record).is_ok() {
            self.lines.push(b'\n');
        }
    }
}
