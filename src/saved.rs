//! The schema of saved state: types without logic that are serialized as JSON.
//!
//! Each layer converts its runtime types to and from the types of this module, so changing a
//! runtime type does not change the saved format. Every serialized name is fixed by
//! `#[serde(rename)]`. A new field needs a default value. Any other change to the JSON needs a new
//! format version and a migration.

mod engine;
mod exporter;
mod files;
mod leases;
mod pod_log;

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
pub use engine::*;
pub use exporter::*;
pub use files::*;
pub use leases::*;
pub use pod_log::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::time::Micros;

/// The saved state of a stream and its sources. The `#[serde(skip)]` fields are saved separately,
/// item by item, so that a commit can omit unchanged items.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stream {
    #[serde(rename = "identity")]
    pub identity: Identity,
    /// Whether the stream was still reading its backlog: the lines that already existed when the
    /// stream was discovered.
    #[serde(rename = "is_in_history")]
    pub is_reading_backlog: bool,
    /// The time since which no input has matched the stream.
    #[serde(rename = "dormant_since")]
    pub unmatched_since: Option<Micros>,
    #[serde(rename = "checkpoint")]
    pub checkpoint: Checkpoint,
    #[serde(rename = "assembler")]
    pub assembler: Assembler,
    /// Rule state that is not yet assigned to a source, keyed by the hash of a writer's prefix. An
    /// entry is kept until the writer's next line identifies the source. Only the migration from
    /// format version 1 creates entries.
    #[serde(rename = "unclaimed")]
    pub unassigned_rule_state: Vec<(u64, RuleState)>,
    /// Audit events that were read but not yet merged. `None` if the stream has had no audit event.
    #[serde(rename = "unmerged")]
    pub queued_audit_events: Option<Vec<Bytes>>,
    /// The events in the audit merger's queues, keyed by stream name. Used only for the source
    /// `audit`.
    #[serde(rename = "audit_queues", skip_serializing_if = "BTreeMap::is_empty")]
    pub audit_queues: BTreeMap<String, Vec<Bytes>>,
    /// The lease state derived from the stream's audit events, by `NAMESPACE/NAME`.
    #[serde(rename = "audit_leases", skip_serializing_if = "BTreeMap::is_empty")]
    pub audit_leases: BTreeMap<String, Lease>,
    /// The IDs of the most recently merged audit events, as pairs of a sequence number and a chunk
    /// of IDs.
    #[serde(skip)]
    pub event_ids: Vec<(u64, Vec<u64>)>,
    #[serde(skip)]
    pub files: Vec<File>,
    #[serde(skip)]
    pub sources: Vec<Source>,
    #[serde(skip)]
    pub baselines: Vec<Baselines>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    #[serde(rename = "name")]
    pub name: String,
    #[serde(rename = "namespace")]
    pub namespace: Option<String>,
    #[serde(rename = "pod")]
    pub pod: Option<String>,
    #[serde(rename = "container")]
    pub container: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub enum Checkpoint {
    #[default]
    #[serde(rename = "none")]
    None,
    #[serde(rename = "files")]
    Files(Files),
    #[serde(rename = "leases")]
    Leases(Leases),
    #[serde(rename = "pod_log")]
    PodLog(PodLog),
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Assembler {
    /// Incomplete lines that a container runtime split into fragments.
    #[serde(rename = "fragments")]
    pub fragments: Vec<PartialRecord>,
    /// Incomplete multi-line records.
    #[serde(rename = "open")]
    pub open_records: Vec<PartialRecord>,
    /// The observed line prefixes, most recent last.
    #[serde(rename = "prefixes")]
    pub prefixes: Vec<Bytes>,
    #[serde(rename = "traces")]
    pub stack_traces: StackTraceState,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StackTraceState {
    #[serde(rename = "has_levels")]
    pub has_levels: bool,
    /// For each writer with an unfinished stack trace: the writer's hash, and whether every
    /// plain-text line is treated as a continuation of the trace.
    #[serde(rename = "open")]
    pub open_traces: Vec<(u64, bool)>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PartialRecord {
    #[serde(rename = "text")]
    pub text: Bytes,
    #[serde(rename = "stamp")]
    pub timestamp: Bytes,
    #[serde(rename = "writer")]
    pub writer: Bytes,
    #[serde(rename = "process")]
    pub process: Bytes,
    #[serde(rename = "is_pod")]
    pub is_pod: bool,
    #[serde(rename = "is_stderr")]
    pub is_stderr: bool,
    #[serde(rename = "line")]
    pub line_number: u64,
    #[serde(rename = "too_long")]
    pub is_too_long: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    /// The writer name from the line prefix. Empty for the stream's default source.
    #[serde(rename = "writer")]
    pub writer: Bytes,
    #[serde(rename = "is_pod")]
    pub is_pod: bool,
    #[serde(rename = "process")]
    pub process: Bytes,
    /// Whether a rule other than the per-level line counter has matched a record of this source.
    #[serde(rename = "has_matched")]
    pub has_matched: bool,
    #[serde(rename = "clock")]
    pub timestamp_state: TimestampState,
    #[serde(skip)]
    pub rule_state: RuleState,
    #[serde(skip)]
    pub series: Vec<Series>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TimestampState {
    #[serde(rename = "last_stamp")]
    pub last_timestamp: Bytes,
    #[serde(rename = "anchor")]
    pub reference_time: Option<Micros>,
    #[serde(rename = "year_guessed")]
    pub is_year_inferred: bool,
    #[serde(rename = "has_inferred")]
    pub has_inferred: bool,
    #[serde(rename = "learned_offset")]
    pub learned_offset: Option<Micros>,
    #[serde(rename = "offset_confirmed")]
    pub is_offset_confirmed: bool,
    /// The month and day of the last timestamp without a year, and that date's local midnight.
    #[serde(rename = "today")]
    pub cached_date: Option<(i8, i8, Micros)>,
}

/// Arbitrary bytes, serialized as base64.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub Vec<u8>);

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        STANDARD.encode(&self.0).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        STANDARD
            .decode(String::deserialize(deserializer)?)
            .map(Self)
            .map_err(serde::de::Error::custom)
    }
}
