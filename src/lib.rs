//! ctrlog turns the logs of Kubernetes controllers into Prometheus metrics.
//!
//! Log lines pass through the layers in one direction: `input` yields lines, `record` parses the
//! lines, `engine` applies `rules`, and `series` stores the metric values. `pipeline` connects
//! those layers. `serve` runs the pipeline continuously, `tools` runs the pipeline once, and `cli`
//! parses the flags and calls `serve` or `tools`. Each module imports only the modules that are
//! declared above it in this file.

// Utilities that every layer may import.
mod limits;
mod saved;
mod sync;
mod text;
mod time;

mod lease;

mod input;

mod record;

mod rules;

mod series;

mod engine;

mod pipeline;

mod serve;

mod tools;

mod cli;

pub use cli::main;

/// Internals for the tests and fuzz targets. This is not a stable API.
#[doc(hidden)]
pub mod testing {
    pub use crate::engine::{Engine, EngineConfig, MatchStrategy};
    pub use crate::input::{Identity, Inputs, StreamItem};
    pub use crate::lease::{LeaseSpec, LeaseTracker, Observation, RecordBuffer};
    pub use crate::limits::{Limit, LimitHits, Limits};
    pub use crate::pipeline::{AuditMerger, BatchReader, Router};
    pub use crate::record::{Assembler, DeclaredFormats, RawRecord, Record, TimestampDefaults};
    pub use crate::rules::{PACKS, RuleSources, Rules};
    pub use crate::series::{ExpositionFormat, MetricsSnapshot};
    pub use crate::serve::{Follower, SELF_METRICS, ScraperId, StateStore};
    pub use crate::time::{Arrival, Micros, SECOND, now};
    pub use crate::tools::{Redaction, format_metric_tables, run_examples};
}
