//! Tests timestamp parsing and the inference of missing years and time zones.

use ctrlog::testing::EngineConfig;
use ctrlog::testing::{Arrival, Micros, TimestampDefaults};
use jiff::tz::TimeZone;

use crate::fixture::{BUILTIN_CONFIG, count_blocks};
use crate::support::assert_near;

fn parse_time(time: &str) -> Micros {
    time.parse::<jiff::Timestamp>().unwrap().as_microsecond()
}

/// Returns a renewal line for each of `line_prefixes`, such as `[wrapper ]I0412 09:15:02`.
fn create_renewals(line_prefixes: &[&str]) -> String {
    line_prefixes
        .iter()
        .map(|line_prefix| {
            format!(
                "{line_prefix}{} 1 a.go:1] successfully renewed lease a/b\n",
                if line_prefix.contains('.') && !line_prefix.contains('Z') {
                    ""
                } else {
                    ".000000"
                }
            )
        })
        .collect()
}

/// Asserts the sum of the intervals, that no interval was dropped, and the last renewal's time.
#[track_caller]
fn assert_renewal_times(
    timestamp_defaults: TimestampDefaults,
    blocks: &[(String, Arrival)],
    expected_interval_sum: f64,
    expected_last_time: &str,
) {
    let mut config: EngineConfig = BUILTIN_CONFIG.clone();
    config.timestamp_defaults = timestamp_defaults;
    let metrics = count_blocks(
        &config,
        &blocks.iter().map(|(block, arrival)| (block.as_bytes(), *arrival)).collect::<Vec<_>>(),
    );
    assert_near(
        metrics.get_total("controller_lease_renew_interval_seconds_sum"),
        expected_interval_sum,
        1e-9,
    );
    assert_eq!(
        metrics.get_total("controller_lease_renew_interval_seconds_count"),
        metrics.get_total("controller_lease_renewals_total") - 1.0
    );
    assert_near(
        metrics.get_total("controller_lease_last_renew_timestamp_seconds"),
        parse_time(expected_last_time) as f64 / 1e6,
        4e-7,
    );
}

#[track_caller]
fn assert_file_renewal_times(
    line_prefixes: &[&str],
    modified: &str,
    expected_interval_sum: f64,
    expected_last_time: &str,
) {
    assert_renewal_times(
        TimestampDefaults::default(),
        &[(create_renewals(line_prefixes), Arrival::Before(parse_time(modified)))],
        expected_interval_sum,
        expected_last_time,
    );
}

#[test]
fn interval_across_midnight_has_microsecond_precision() {
    assert_file_renewal_times(
        &["I0412 23:59:59.999999", "I0413 00:00:02.000001"],
        "2025-06-01T00:00Z",
        2.000002,
        "2025-04-13T00:00:02.000001Z",
    );
}

#[test]
fn year_increments_after_december_31() {
    assert_file_renewal_times(
        &["I1231 23:59:59", "I0101 00:00:01"],
        "2026-01-05T00:00Z",
        2.0,
        "2026-01-01T00:00:01Z",
    );
    let timestamp_defaults = TimestampDefaults { year: Some(2019), ..TimestampDefaults::default() };
    assert_renewal_times(
        timestamp_defaults,
        &[(
            create_renewals(&["I1231 23:59:59", "I0101 00:00:01"]),
            Arrival::Before(parse_time("2026-01-05T00:00Z")),
        )],
        2.0,
        "2020-01-01T00:00:01Z",
    );
}

#[test]
fn leap_year_is_inferred_from_the_end_of_february() {
    assert_file_renewal_times(
        &["I0228 23:59:59", "I0229 00:00:01"],
        "2024-06-01T00:00Z",
        2.0,
        "2024-02-29T00:00:01Z",
    );
    assert_file_renewal_times(
        &["I0228 23:59:59", "I0229 00:00:01"],
        "2026-06-01T00:00Z",
        2.0,
        "2024-02-29T00:00:01Z",
    );
    assert_file_renewal_times(
        &["I0229 23:59:59", "I0301 00:00:01"],
        "2026-06-01T00:00Z",
        2.0,
        "2024-03-01T00:00:01Z",
    );
    assert_file_renewal_times(
        &["I0228 23:59:59", "I0301 00:00:01"],
        "2024-06-01T00:00Z",
        2.0,
        "2023-03-01T00:00:01Z",
    );
}

#[test]
fn a_dated_record_corrects_a_guessed_year() {
    let log = create_renewals(&["I0412 09:15:00"])
        + "time=\"2019-04-12T09:15:01Z\" level=info msg=m\n"
        + &create_renewals(&["I0412 09:15:02"]);
    assert_renewal_times(
        TimestampDefaults::default(),
        &[(log, Arrival::Before(parse_time("2026-06-01T00:00Z")))],
        2.0,
        "2019-04-12T09:15:02Z",
    );
}

#[test]
fn wrapper_provides_year_and_zone_across_a_dst_transition() {
    let line_prefixes = [
        "2021-10-31T00:59:59.002Z stderr F I1031 02:59:59",
        "2021-10-31T01:00:01.002Z stderr F I1031 02:00:01",
    ];
    assert_file_renewal_times(&line_prefixes, "2026-06-01T00:00Z", 2.0, "2021-10-31T01:00:01Z");
    let line_prefixes = [
        "2021-12-31T18:29:59.002Z stderr F I1231 23:59:59",
        "2021-12-31T18:30:01.002Z stderr F I0101 00:00:01",
    ];
    assert_file_renewal_times(&line_prefixes, "2026-06-01T00:00Z", 2.0, "2021-12-31T18:30:01Z");
}

#[test]
fn configured_zone_handles_both_dst_transitions() {
    for (line_prefixes, expected_last_time) in [
        (["I0330 01:59:59", "I0330 03:00:01"], "2025-03-30T01:00:01Z"),
        (["I1026 02:59:59", "I1026 02:00:01"], "2025-10-26T01:00:01Z"),
    ] {
        let timestamp_defaults =
            TimestampDefaults { zone: TimeZone::get("Europe/Berlin").unwrap(), year: None };
        assert_renewal_times(
            timestamp_defaults,
            &[(create_renewals(&line_prefixes), Arrival::Before(parse_time("2025-12-01T00:00Z")))],
            2.0,
            expected_last_time,
        );
    }
}

#[test]
fn zone_inference_from_a_live_line_does_not_distort_intervals() {
    let blocks = [
        (create_renewals(&["I1102 01:59:55"]), Arrival::Before(parse_time("2025-11-02T05:59:55Z"))),
        (create_renewals(&["I1102 01:59:57"]), Arrival::Live(parse_time("2025-11-02T05:59:57.2Z"))),
        // Daylight saving time ends in New York.
        (
            create_renewals(&["I1102 01:59:59", "I1102 01:00:01"]),
            Arrival::Live(parse_time("2025-11-02T06:00:01.2Z")),
        ),
    ];
    assert_renewal_times(TimestampDefaults::default(), &blocks, 6.0, "2025-11-02T06:00:01Z");
}

#[test]
fn an_old_log_appended_at_once_keeps_its_intervals() {
    let line_prefixes: Vec<_> = (0..3600)
        .step_by(2)
        .map(|second| format!("I0412 08:{:02}:{:02}", second / 60, second % 60))
        .collect();
    let log = create_renewals(&line_prefixes.iter().map(String::as_str).collect::<Vec<_>>());
    let metrics = count_blocks(
        &BUILTIN_CONFIG,
        &[(log.as_bytes(), Arrival::Live(parse_time("2025-04-12T12:00:00Z")))],
    );
    assert_eq!(
        metrics.get_total(r#"controller_lease_renew_interval_seconds_bucket{le="2.02"}"#),
        1799.0
    );
    assert_eq!(metrics.get_total("controller_lease_renew_period_seconds"), 2.0);
}

#[test]
fn all_timestamp_encodings_give_the_same_time() {
    let timestamps = [
        "1744449302.125",
        "1.744449302125e+09",
        "1744449302125",
        "1744449302125000000",
        r#""2025-04-12T11:15:02.125+0200""#,
        r#""2025-04-12T04:15:02.125-05:00""#,
        r#""2025-04-12 09:15:02,125""#,
        r#""2025/04/12 09:15:02.125""#,
        r#""2025-04-12 11:15:02.125 +0200 CEST""#,
    ];
    for timestamp in timestamps {
        let log = format!(
            r#"{{"level":"info","ts":{timestamp},"msg":"successfully renewed lease a/b"}}"#
        );
        assert_renewal_times(
            TimestampDefaults::default(),
            &[(log, Arrival::Before(0))],
            0.0,
            "2025-04-12T09:15:02.125Z",
        );
    }
}

#[test]
fn wrapper_timestamp_refines_a_whole_second_timestamp() {
    let format_line = |wrapper_second: &str, record_second: &str| {
        format!(
            "2025-04-12T09:15:{wrapper_second}Z stderr F time=\"2025-04-12T09:15:{record_second}Z\" level=info msg=\"successfully renewed lease a/b\"\n"
        )
    };
    assert_renewal_times(
        TimestampDefaults::default(),
        &[(format_line("00.999", "00") + &format_line("03.004", "03"), Arrival::Before(0))],
        2.005,
        "2025-04-12T09:15:03.004Z",
    );
    assert_renewal_times(
        TimestampDefaults::default(),
        &[(format_line("30.5", "00"), Arrival::Before(0))],
        0.0,
        "2025-04-12T09:15:00Z",
    );
}

#[test]
fn missing_timestamp_falls_back_to_wrapper_clock_or_previous_record() {
    let (untimed_line, modified) =
        ("successfully renewed lease a/b\n", Arrival::Before(parse_time("2025-06-01T00:00Z")));
    assert_renewal_times(
        TimestampDefaults::default(),
        &[(format!("Apr 12 09:15:02 node-a k3s[812]: {untimed_line}"), modified)],
        0.0,
        "2025-04-12T09:15:02Z",
    );
    assert_renewal_times(
        TimestampDefaults::default(),
        &[(untimed_line.into(), Arrival::Live(parse_time("2025-04-12T09:15:02Z")))],
        0.0,
        "2025-04-12T09:15:02Z",
    );
    let log = format!(
        "I0412 09:15:01.000000 1 a.go:1] one\nI0412 09:15:02.000000 1 a.go:1] two\n{untimed_line}"
    );
    assert_renewal_times(
        TimestampDefaults::default(),
        &[(log, modified)],
        0.0,
        "2025-04-12T09:15:02Z",
    );
}

#[test]
fn logs_concatenated_out_of_order_give_no_year_long_interval() {
    let log = create_renewals(&["I0922 09:15:00", "I0922 09:15:02"])
        + "time=2022-07-22T09:15:01Z level=info msg=m\nI0520 09:15:00.000000 1 a.go:1] m\n";
    let metrics = count_blocks(
        &BUILTIN_CONFIG,
        &[(log.repeat(3).as_bytes(), Arrival::Before(parse_time("2027-01-02T00:00Z")))],
    );
    assert_eq!(metrics.get_total("controller_lease_renew_interval_seconds_sum"), 6.0);
}

#[test]
fn live_line_after_months_of_inactivity_uses_the_current_year() {
    let blocks = [
        (
            "I0101 09:15:00.000000 1 a.go:1] m\n".into(),
            Arrival::Live(parse_time("2025-01-01T09:15:00Z")),
        ),
        (create_renewals(&["I1001 09:15:00"]), Arrival::Live(parse_time("2025-10-01T09:15:00Z"))),
    ];
    assert_renewal_times(TimestampDefaults::default(), &blocks, 0.0, "2025-10-01T09:15:00Z");
}

#[test]
fn values_skipped_for_missing_timestamps_are_reported() {
    let directory = crate::support::TestDirectory::new();
    directory.write("a.log", "successfully renewed lease shop/cart\nsold out\n");
    let collect_warnings = |arguments| directory.run_ctrlog(arguments).stderr;
    assert!(collect_warnings("scan a.log").contains("skipped 4 values (no_time)"));
    assert!(
        collect_warnings("scan --since 2025-04-12 a.log")
            .contains("excluded 2 lines with no timestamp")
    );
}
