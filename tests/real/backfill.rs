//! Loads the output of `backfill` into Prometheus, and evaluates queries and alerts on it.

use crate::prometheus::Prometheus;
use crate::support::TestDirectory;
use crate::tools::{load_alerts, run_tool};

#[test]
#[ignore = "needs Prometheus and promtool"]
fn loads_totals_into_prometheus_and_fires_alerts() {
    let directory = TestDirectory::new();
    directory
        .write("samples", directory.run_ctrlog("backfill --year 2025 SAMPLE").expect_success());
    run_tool(&directory, "promtool tsdb create-blocks-from openmetrics samples data");
    let scanned = directory.run_scan("--year 2025 SAMPLE");
    let prometheus = Prometheus::start("prometheus", directory, "");

    let loaded = prometheus.run_query_at(
        r#"{__name__=~"controller_.*",job="ctrlog",instance="backfill"}"#,
        "2025-01-02T17:24:00Z",
    );
    for ((name, labels), total) in &scanned.0 {
        let has_labels = |actual: &crate::support::Labels| {
            labels.iter().all(|(key, value)| {
                actual.get(key).map_or("", |actual| actual.trim_end_matches(".0")) == value
            })
        };
        let matching_values: Vec<_> = loaded
            .iter()
            .filter(|(actual, _)| actual["__name__"] == *name && has_labels(actual))
            .map(|(_, value)| value)
            .collect();
        assert_eq!(matching_values, [total], "{name} {labels:?}");
    }

    // etcd was frozen until 17:23:06, and again until the lease was lost at 17:23:40.
    for (alert, inactive_time, firing_time) in [
        ("ControllerLeaseRenewalDrift", "17:23:00", "17:23:15"),
        ("ControllerLeaseLost", "17:23:30", "17:23:45"),
    ] {
        let rule = load_alerts().into_iter().find(|rule| rule["alert"] == alert).unwrap();
        assert_eq!(
            [inactive_time, firing_time].map(|time| prometheus
                .run_query_at(rule["expr"].as_str().unwrap(), &format!("2025-01-02T{time}Z"))
                .len()),
            [0, 1],
            "{alert}"
        );
    }
}
