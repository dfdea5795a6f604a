//! Validates the dashboards' JSON, and runs their queries on Prometheus.

use std::time::{Duration, Instant};

use ctrlog::testing::RuleSources;
use serde_json::{Value, json};

use crate::prometheus::{PROMETHEUS_PROGRAMS, Prometheus};
use crate::support::{
    CommandOutput, TestDirectory, assert_contains_all, format_audit_event, get_repository_path,
    wait_until,
};
use crate::tools::{build_tool_command, iter_array, load_documents};

/// Appends each example of the built-in packs to a separate log, with a date derived from `round`.
pub fn write_examples(directory: &TestDirectory, round: usize) {
    let rules = RuleSources::default().load(&Default::default()).unwrap();
    for (example_index, example) in rules.rules.iter().flat_map(|rule| &rule.examples).enumerate() {
        let day = 1 + round % 28;
        directory.append(
            &if example.source == "leases" {
                "logs/leases".into()
            } else {
                format!("logs/{example_index}.log")
            },
            example
                .log
                // Events with the same ID and time in two files would be deduplicated.
                .replace("\"auditID\":\"", &format!("\"auditID\":\"{round}-{example_index}-"))
                .replace("0412 ", &format!("04{day:02} "))
                .replace("-04-12T", &format!("-04-{day:02}T"))
                + "\n",
        );
    }
    let get_second = |index| (round * 100 + index) as f64 / 2.0;
    let format_event = |index: usize| {
        format_audit_event(
            get_second(index),
            "update",
            "pods/a",
            [403, 409, 429, 500][index % 4],
            json!({}),
        )
    };
    directory.append("logs/audit.log", (0..40).map(format_event).collect::<String>());
}

fn iter_panels(dashboard: &Value) -> impl Iterator<Item = &Value> {
    iter_array(&dashboard["panels"])
}

#[test]
#[ignore = "needs Prometheus 2 and 3"]
fn returns_data_for_every_query() {
    let directory = TestDirectory::new();
    write_examples(&directory, 0);
    directory.write(
        "watch.yaml",
        include_str!("../../rules/lease-watch.yaml").replace("^leases$", "(?:^|/)leases$"),
    );
    // The low `--limit.label-bytes` makes the alert `CtrlogAtLimit` fire.
    let exporter = directory.start_exporter("--rules watch.yaml --limit.label-bytes 12 logs");
    let servers = PROMETHEUS_PROGRAMS
        .map(|program| Prometheus::start_with_target(program, &exporter.address, ""));
    let dashboards = load_documents("dashboards");
    let queries = dashboards
        .iter()
        .flat_map(iter_panels)
        .flat_map(|panel| iter_array(&panel["targets"]))
        .chain(iter_array(&dashboards[0]["annotations"]["list"]))
        .map(|target| target["expr"].as_str().unwrap());
    let variables = [
        ("$__rate_interval", "10s"),
        ("$__range", "1m"),
        ("$job", "ctrlog"),
        ("$instance", ".*"),
        ("$source", ".*"),
        ("$cluster", ".*"),
        ("$namespace", ".*"),
    ];
    let mut round = 0;
    let mut last_write_time = Instant::now();
    for query in queries {
        let query = variables
            .iter()
            .fold(query.to_owned(), |query, (name, value)| query.replace(name, value));
        wait_until(&query, || {
            if last_write_time.elapsed() > Duration::from_secs(1) {
                round += 1;
                last_write_time = Instant::now();
                write_examples(&directory, round);
            }
            servers
                .iter()
                .all(|server| server.run_query(&query).iter().any(|(_, value)| value.is_finite()))
                .then_some(())
        });
    }
}

#[test]
fn follows_dashboard_conventions() {
    for dashboard in load_documents("dashboards") {
        assert_eq!(
            iter_array(&dashboard["templating"]["list"])
                .map(|variable| variable["name"].clone())
                .collect::<Vec<_>>(),
            ["datasource", "cluster", "job", "instance", "namespace", "source"]
        );
        assert_eq!(dashboard["links"][0]["tags"], dashboard["tags"]);
        for panel in iter_panels(&dashboard) {
            let defaults = &panel["fieldConfig"]["defaults"];
            assert!(
                [&panel["title"], &panel["description"], &defaults["unit"], &defaults["noValue"]]
                    .iter()
                    .all(|text| text.as_str().is_some_and(|text| !text.is_empty())),
                "{panel}"
            );
            assert_eq!(panel["datasource"]["uid"], "${datasource}");
            assert!(
                !panel["targets"].to_string().contains("le="),
                "a bucket's name differs between versions"
            );
        }
    }
}

#[test]
#[ignore = "needs npm's packages in tests/dashboard-types"]
fn conforms_to_grafana_schema() {
    let directory = TestDirectory::new();
    std::os::unix::fs::symlink(
        get_repository_path("tests/dashboard-types/node_modules"),
        directory.get_path("node_modules"),
    )
    .unwrap();
    let run_type_check = |dashboards: String| {
        directory.write(
            "check.ts",
            std::fs::read_to_string(get_repository_path("tests/dashboard-types/types.ts")).unwrap()
                + &format!("export const all: Dashboard[] = {dashboards};"),
        );
        CommandOutput::from_command(&mut build_tool_command(
            &directory,
            "node node_modules/typescript/bin/tsc --noEmit --strict --skipLibCheck --target es2022 --module preserve check.ts",
        ))
    };
    let dashboards = format!("{:#}", Value::from(load_documents("dashboards")));
    run_type_check(dashboards.clone()).expect_success();
    assert_contains_all(
        &run_type_check(dashboards.replace("\"drawStyle\": \"line\"", "\"drawStyle\": \"pie\""))
            .stdout,
        &["pie"],
    );
}
