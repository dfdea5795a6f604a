//! Tests against real servers and tools. `cargo test` ignores them; `.ci/run` installs the
//! tools and runs them. A test fails if a tool that it requires is missing.

#[path = "../support/mod.rs"]
mod support;

mod alerts;
mod audit;
mod backfill;
mod browser;
mod chart;
mod cluster;
mod control_plane;
mod dashboards;
mod disk;
mod leases;
mod logrotate;
mod node;
mod prometheus;
mod recordings;
mod scraping;
mod third_party;
mod tools;
