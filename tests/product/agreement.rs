//! Tests that `scan`, `serve`, `explain`, `backfill` and `report` assign a record the same time.

use proptest::prelude::*;
use serde_json::Value;

use crate::fixture::create_seeded_config;
use crate::support::{Metrics, TestDirectory};

/// Timestamps are resolved lazily, and each command resolves the timestamps of different records.
const RULES: &str = r"
metrics:
  marks_total: {type: counter}
  last_seconds: {type: gauge}
rules:
  - name: mark
    match: {message: '^mark'}
    record: [{metric: marks_total}, {metric: last_seconds, value: time}]
";

fn parse_unix_seconds(time: &str) -> f64 {
    time.parse::<jiff::Timestamp>().unwrap().as_microsecond() as f64 / 1e6
}

fn create_log_directory(log: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", RULES);
    directory.write("a.log", log);
    directory
}

fn run_json_report(directory: &TestDirectory) -> Value {
    serde_json::from_str(
        &directory
            .run_ctrlog("report --json --builtin none --rules rules.yaml a.log")
            .expect_success(),
    )
    .unwrap()
}

/// Returns the time of the last `mark` record from scan, serve, explain, backfill and report.
fn collect_last_record_times(directory: &TestDirectory) -> [f64; 5] {
    let arguments = "--builtin none --rules rules.yaml a.log";
    let explain_output = directory.run_ctrlog(&format!("explain {arguments}")).expect_success();
    let header = explain_output.lines().rfind(|line| line.contains("a.log:")).unwrap();
    let backfill_output = directory.run_ctrlog(&format!("backfill {arguments}")).expect_success();
    let sample = backfill_output.lines().rfind(|line| line.starts_with("last_seconds")).unwrap();
    [
        directory.run_scan(arguments).get_total("last_seconds"),
        directory
            .start_exporter(&format!("--state-dir state {arguments}"))
            .scrape_metrics()
            .get_total("last_seconds"),
        parse_unix_seconds(header.rsplit(' ').next().unwrap()),
        Metrics::parse(sample.rsplit_once(' ').unwrap().0).get_total("last_seconds"),
        parse_unix_seconds(run_json_report(directory)["end"].as_str().unwrap()),
    ]
}

#[test]
fn utc_offset_is_inferred_despite_a_delayed_first_line() {
    let log = "2025-04-12T09:15:20Z stderr F I0412 11:15:00.000000 1 a.go:1] starting\n\
               2025-04-12T09:15:21Z stderr F I0412 11:15:21.000000 1 a.go:1] started\n\
               2025-04-12T09:15:50Z stderr F I0412 11:15:30.000000 1 a.go:1] mark\n";
    assert_eq!(
        collect_last_record_times(&create_log_directory(log)),
        [parse_unix_seconds("2025-04-12T09:15:30Z"); 5]
    );
}

#[test]
fn backfill_infers_the_year_from_a_later_dated_line() {
    let directory = create_log_directory(
        "I0412 09:15:00.000000 1 a.go:1] mark\ntime=2021-04-12T09:20:00Z level=info msg=mark\n",
    );
    let output =
        directory.run_ctrlog("backfill --builtin none --rules rules.yaml a.log").expect_success();
    let samples = output.lines().filter(|line| line.starts_with("marks_total"));
    let times: Vec<f64> =
        samples.map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect();
    let expected =
        parse_unix_seconds("2021-04-12T09:14:00Z")..parse_unix_seconds("2021-04-12T09:21:00Z");
    assert!(times.len() > 20 && times.iter().all(|time| expected.contains(time)), "{times:?}");
    assert_eq!(run_json_report(&directory)["start"], "2021-04-12T09:15:00.000000+00:00");
}

#[test]
fn lines_without_a_time_zone_use_the_zone_of_adjacent_lines() {
    let log = "2025-04-12T09:10:00+05:30\tINFO\tstarting\n2025/04/12 09:15:00 mark\n2025-04-12T09:20:00+05:30\tINFO\tmark\n";
    let report = run_json_report(&create_log_directory(log));
    assert_eq!(
        [&report["start"], &report["end"]],
        ["2025-04-12T03:40:00.000000+00:00", "2025-04-12T03:50:00.000000+00:00"]
    );
}

/// Formats a line at the UTC `time`, from a writer whose zone is `utc_offset_minutes` east of UTC.
fn format_line(
    format_index: u8,
    time: jiff::Timestamp,
    utc_offset_minutes: i64,
    delay_seconds: i64,
    message: &str,
) -> String {
    let local_time = time + jiff::SignedDuration::from_mins(utc_offset_minutes);
    let klog = format!("I{} 1 a.go:1] {message}", local_time.strftime("%m%d %H:%M:%S.%6f"));
    match format_index {
        0 => format!("{klog}\n"),
        1 => format!("{} stderr F {klog}\n", time + jiff::SignedDuration::from_secs(delay_seconds)),
        2 => format!("time={time} level=info msg={message}\n"),
        3 => format!("{} {message}\n", local_time.strftime("%Y/%m/%d %H:%M:%S")),
        _ => format!("{message}\n"),
    }
}

proptest! {
    #![proptest_config(create_seeded_config(60))]

    #[test]
    fn all_commands_agree_on_ambiguous_timestamps(
        start in proptest::sample::select(&["2024-02-28T23:50:00Z", "2025-12-31T23:55:00Z", "2025-04-12T09:15:00Z"][..]),
        utc_offset_minutes in proptest::sample::select(&[0, 120, 330, -480][..]),
        lines in proptest::collection::vec((0..5u8, 1..400i64, prop_oneof![Just(0), Just(20), Just(200)], any::<bool>()), 1..12),
        last_format_index in 0..4u8,
    ) {
        let mut time: jiff::Timestamp = start.parse().unwrap();
        let mut log = String::new();
        for (format_index, gap, delay_seconds, is_mark) in lines.into_iter().chain([(last_format_index, 1, 0, true)]) {
            time += jiff::SignedDuration::from_secs(gap);
            log += &format_line(format_index, time, utc_offset_minutes, delay_seconds, if is_mark { "mark" } else { "other" });
        }
        let [scan, serve, explain, backfill, report] = collect_last_record_times(&create_log_directory(&log));
        prop_assert_eq!([serve, explain, backfill], [scan; 3], "{}", log);
        // A report ends at the maximum timestamp, which may belong to an earlier line with no time
        // zone.
        prop_assert!(report >= scan, "{}", log);
    }
}
