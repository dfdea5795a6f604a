//! Integration tests that require no external programs.

#[path = "../support/mod.rs"]
mod support;

mod agreement;
mod archives;
mod audit;
mod backfill;
mod copies;
mod counters;
mod debug_log;
mod episodes;
mod exports;
mod expressions;
mod false_positives;
mod fixture;
mod formats;
mod framing;
mod gaps;
mod generated;
mod inputs;
mod kube;
mod lease_history;
mod leases;
mod load;
mod metric_lookup;
mod migration;
mod model;
mod packs;
mod pipes;
mod prefilter;
mod reload;
mod removal;
mod report;
mod rotation;
mod rule_errors;
mod rule_language;
mod secrets;
mod server;
mod siblings;
mod state;
mod suggest;
mod time;
mod tools;
mod wrappers;
mod writers;
