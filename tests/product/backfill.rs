//! Tests the OpenMetrics samples and the output limit of `ctrlog backfill`.

use std::collections::BTreeMap;

use crate::support::{CommandOutput, Metrics, TestDirectory, format_audit_event};

/// Returns the `(time, value)` samples of each series, in output order.
fn parse_samples(output: &str) -> BTreeMap<&str, Vec<(f64, f64)>> {
    let mut series = BTreeMap::<_, Vec<_>>::new();
    for line in
        output.strip_suffix("# EOF\n").unwrap().lines().filter(|line| !line.starts_with('#'))
    {
        let [time, value, name] = line.rsplitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        series.entry(name).or_default().push((time.parse().unwrap(), value.parse().unwrap()));
    }
    series
}

#[test]
fn counters_start_at_zero_and_end_at_the_scan_totals() {
    let directory = TestDirectory::new();
    let output = directory.run_ctrlog("backfill --step 5s SAMPLE").expect_success();
    let mut final_samples = String::new();
    for (name, points) in parse_samples(&output).into_iter().filter(|(name, _)| {
        ["_total{", "_count{", "_sum{", "_bucket{"].iter().any(|suffix| name.contains(suffix))
    }) {
        assert_eq!(points[0].1, 0.0, "{name}");
        assert!(
            points.windows(2).all(|pair| pair[1].0 - pair[0].0 == 5.0 && pair[1].1 >= pair[0].1),
            "{name}"
        );
        final_samples += &format!(
            "{} {}\n",
            name.replace(r#",job="ctrlog",instance="backfill""#, ""),
            points[points.len() - 1].1
        );
    }
    assert_eq!(Metrics::parse(&final_samples), directory.run_scan("SAMPLE"));
}

#[test]
fn multi_year_gap_is_not_filled_and_a_log_without_timestamps_is_rejected() {
    let directory = TestDirectory::new();
    directory.write(
        "a.log",
        "time=2020-04-12T09:15:01Z level=info msg=a\ntime=2025-04-12T09:15:01Z level=info msg=b\n",
    );
    let output = directory.run_ctrlog("backfill --builtin records a.log").expect_success();
    let values: Vec<_> = parse_samples(&output).into_values().next().unwrap();
    assert_eq!(
        values,
        [(1586682900.0, 0.0), (1586682915.0, 1.0), (1744449300.0, 1.0), (1744449315.0, 2.0)]
    );
    directory.write("a.log", "dear diary\n");
    directory.run_ctrlog("backfill a.log").assert_fails(1, &["no record has a timestamp"]);
}

#[test]
fn an_output_past_the_limit_is_refused_before_any_is_written() {
    let directory = TestDirectory::new();
    let format_line = |number: u32| {
        let time = 1_600_000_000 + number * 5 * 3600;
        format!(
            "{{\"level\":\"info\",\"ts\":{time}.5,\"msg\":\"successfully renewed lease a/b\"}}\n"
        )
    };
    directory.write("a.log", (0..3000).map(format_line).collect::<String>());
    let run = directory.run_ctrlog("backfill a.log");
    run.assert_fails(1, &["--limit.output-bytes", "--step"]);
    assert_eq!(run.stdout, "");
}

/// Writes one request per step, from `client_count` clients in round-robin order.
fn write_audit_log(directory: &TestDirectory, client_count: u32, step_count: u32) {
    let events = (0..step_count).map(|step| {
        let username = format!("system:serviceaccount:shop:client{}", step % client_count);
        let fields = serde_json::json!({"user": {"username": username}});
        format_audit_event(f64::from(step * 15), "get", "pods/cart", 200, fields)
    });
    directory.write("audit.log", events.collect::<String>());
}

#[test]
fn unchanged_series_use_no_temporary_space() {
    let directory = TestDirectory::new();
    write_audit_log(&directory, 40, 400);
    // Temporary file creation fails here, so the spool must fit in its 1 MiB memory buffer.
    let mut command = directory.build_command("backfill audit.log");
    let output = CommandOutput::from_command(command.env("TMPDIR", directory.get_path("missing")))
        .expect_success();
    assert!(output.len() > 2 << 20, "{} bytes", output.len());
}

#[test]
fn output_limit_is_within_a_tenth_of_the_actual_size() {
    let directory = TestDirectory::new();
    write_audit_log(&directory, 10, 100);
    let output_bytes = directory.run_ctrlog("backfill audit.log").expect_success().len();
    let run_with_limit = |limit: usize| {
        directory.run_ctrlog(&format!("backfill --limit.output-bytes {limit} audit.log"))
    };
    assert_eq!(run_with_limit(output_bytes * 11 / 10).expect_success().len(), output_bytes);
    let refused = run_with_limit(output_bytes * 9 / 10);
    refused.assert_fails(1, &["--limit.output-bytes"]);
    assert_eq!(refused.stdout, "");
}

#[test]
fn expired_gauges_end_and_label_values_are_escaped() {
    let directory = TestDirectory::new();
    let rules = "
metrics: {hits: {type: gauge, expire: 1m, labels: [k]}}
rules: [{name: hit, match: {message: 'hit k=(?<k>.+)'}, record: {metric: hits, value: 1, keep: sum}}]";
    directory.write("rules.yaml", rules);
    let lines = (0..60).map(|index| {
        let label = if index < 3 { r#"a"b\c"# } else { "d" };
        format!("I0412 09:{index:02}:00.000000 1 a.go:1] hit k={label}\n")
    });
    directory.write("a.log", lines.collect::<String>());
    let output = directory
        .run_ctrlog("backfill --builtin none --rules rules.yaml --step 1m a.log")
        .expect_success();
    let series = parse_samples(&output);
    let get_points = |label: &str| series.iter().find(|(name, _)| name.contains(label)).unwrap().1;
    let (expired, current) = (get_points(r#"k="a\"b\\c""#), get_points(r#"k="d""#));
    assert_eq!((expired.last().unwrap().1, current.last().unwrap().1), (3.0, 57.0));
    assert!(expired.len() < 10, "{expired:?}");
}
