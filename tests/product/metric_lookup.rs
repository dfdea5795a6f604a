//! Tests that a lookup of an unknown metric name fails, so that no test can pass by reading 0 for a
//! misspelled name.

use crate::support::{HIT_RULES, Metrics, TestDirectory};

#[test]
fn returns_zero_for_declared_metric_without_samples() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    directory.write("a.log", "no match\n");
    let metrics = directory.run_scan("--rules rules.yaml a.log");
    for name in ["hits_total", "controller_lease_renew_interval_seconds_sum", "ctrlog_series"] {
        assert_eq!(metrics.get_total(name), 0.0, "{name}");
    }
}

#[test]
#[should_panic(expected = "unknown metric name controller_conflict_total")]
fn rejects_misspelled_name() {
    Metrics::parse("controller_conflicts_total 1\n").get_total("controller_conflict_total");
}

#[test]
#[should_panic(expected = "unknown metric name controller_lease_renew_interval_seconds")]
fn rejects_histogram_name_without_suffix() {
    Metrics::parse("").get("controller_lease_renew_interval_seconds");
}
