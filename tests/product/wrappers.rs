//! Tests that prefixes, runtime wrappers and file encodings do not change a log's metrics.

use std::collections::BTreeMap;

use crate::fixture::{BUILTIN_CONFIG, count_log};
use crate::support::{Labels, SAMPLE_LOG_PATH, TestDirectory, assert_near, compress_gzip};

/// Returns the sample log followed by the packs' klog examples with multi-line values and panics.
fn build_sample_log() -> String {
    let examples = BUILTIN_CONFIG
        .rules
        .rules
        .iter()
        .flat_map(|rule| &rule.examples)
        .filter(|example| example.log.contains("err=<") || example.log.contains("goroutine 7"));
    let examples: String = examples
        .map(|example| {
            example.log.replace("0412 09:", "0102 18:").replace("2025-04-12T09:", "2027-01-02T18:")
        })
        .collect();
    std::fs::read_to_string(SAMPLE_LOG_PATH).unwrap()
        + &examples
            .lines()
            .filter(|line| !line.starts_with("1.7"))
            .map(|line| format!("{line}\n"))
            .collect::<String>()
}

/// Pairs each line of `log` with the timestamp that a container runtime would add.
fn add_runtime_timestamps(log: &str) -> impl Iterator<Item = (String, &str)> {
    let mut clock = "00:00:00.000000";
    log.lines().map(move |line| {
        if line.get(1..5) == Some("0102")
            && let Some(line_clock) = line.get(6..21)
        {
            clock = line_clock;
        }
        (format!("2027-01-02T{clock}789Z"), line)
    })
}

fn scan_log(log: impl AsRef<[u8]>) -> BTreeMap<(String, Labels), f64> {
    let directory = TestDirectory::new();
    directory.write("a.log", log);
    directory.run_scan("--year 2027 a.log").into_log_samples()
}

#[test]
fn sample_metrics_match_the_recorded_reference_values() {
    let metrics = count_log(&BUILTIN_CONFIG, std::fs::read(SAMPLE_LOG_PATH).unwrap());
    assert_eq!(metrics.get_total("controller_lease_losses_total"), 1.0);
    // Expected values are from the recorded process's /metrics endpoint and its Lease object.
    assert_eq!(
        metrics
            .get_total(r#"controller_reconcile_duration_seconds_count{controller="deployment"}"#),
        47.0
    );
    assert_near(
        metrics.get_total(r#"controller_throttle_wait_seconds_sum{verb="GET"}"#),
        269.3774,
        0.001,
    );
    assert_near(metrics.get_total("controller_lease_renew_interval_seconds_sum"), 46.841197, 0.05);
}

#[test]
fn no_break_spaces_and_carriage_returns_do_not_change_metrics() {
    let log = std::fs::read_to_string(SAMPLE_LOG_PATH).unwrap();
    assert_eq!(scan_log(log.replace(' ', "\u{a0}")), scan_log(&log));
    assert_eq!(scan_log(log.replace('\n', "\r")), scan_log(&log));
}

#[test]
fn log_shipper_json_does_not_change_metrics() {
    let log = build_sample_log();
    for (key, time_key) in [("log", "date"), ("MESSAGE", "timestamp")] {
        let wrap_line =
            |(time, line)| serde_json::json!({ "host": "node-a", key: line, time_key: time });
        let wrapped: String =
            add_runtime_timestamps(&log).map(|line| format!("{}\n", wrap_line(line))).collect();
        assert_eq!(scan_log(wrapped), scan_log(&log), "{key}");
    }
}

#[test]
fn line_prefixes_do_not_change_metrics() {
    let (log, expected) = (build_sample_log(), scan_log(build_sample_log()));
    let prefixes: [fn(&str) -> String; 8] = [
        |time| format!("{time} "),
        |time| format!("[pod/cart-0/manager] {time} "),
        |_| "[pod/cart-0/manager] ".into(),
        |_| "\x1b[32mcart-0\x1b[0m \x1b[33mmanager\x1b[0m ".into(),
        |time| format!("shop cart-0 manager {time} "),
        |time| format!("Jan  2 {} node-a k3s[812]: ", &time[11..19]),
        |time| format!("{}+0000 node-a k3s[812]: ", &time[..19]),
        |_| ">".into(),
    ];
    for prefix in prefixes {
        let wrapped: String = add_runtime_timestamps(&log)
            .map(|(time, line)| format!("{}{line}\n", prefix(&time)))
            .collect();
        assert!(scan_log(&wrapped) == expected, "{}", wrapped.lines().next().unwrap());
    }
    let table: String = log.lines().map(|line| format!("| {line} | |\n")).collect();
    assert!(scan_log(table) == expected);
}

#[test]
fn runtime_fragmentation_does_not_change_metrics() {
    let (log, expected) = (build_sample_log(), scan_log(build_sample_log()));
    for chunk_size in [7, 16 << 10] {
        let (mut cri, mut docker) = (Vec::new(), String::new());
        for (time, line) in add_runtime_timestamps(&log) {
            let mut chunks = line.as_bytes().chunks(chunk_size).peekable();
            while let Some(chunk) = chunks.next() {
                let tag = if chunks.peek().is_some() { 'P' } else { 'F' };
                cri.extend(
                    [
                        format!("{time} stderr {tag} ").as_bytes(),
                        chunk,
                        b"\n",
                        format!("{time} stdout F \n").as_bytes(),
                    ]
                    .concat(),
                );
            }
            for chunk in format!("{line}\n").chars().collect::<Vec<_>>().chunks(chunk_size) {
                let text = serde_json::to_string(&chunk.iter().collect::<String>())
                    .unwrap()
                    .replace('<', r"\u003c");
                docker +=
                    &format!("{{\"log\":{text},\"stream\":\"stderr\",\"time\":\"{time}\"}}\n");
            }
        }
        assert!(scan_log(cri) == expected, "CRI in {chunk_size}");
        assert!(scan_log(docker) == expected, "Docker in {chunk_size}");
    }
}

#[test]
fn file_encoding_and_whitespace_do_not_change_metrics() {
    let (log, expected) = (build_sample_log(), scan_log(build_sample_log()));
    let windows_text = format!("\u{feff}{}", log.replace('\n', "\r\n"));
    let encoded_logs: [(&str, Vec<u8>); 7] = [
        ("CRLF and a BOM", windows_text.clone().into()),
        ("UTF-16", windows_text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("big-endian UTF-16", windows_text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("gzip", compress_gzip(log.as_bytes())),
        ("blank lines", format!("\n\n{}", log.replace("\nI0", "\n\nI0")).into()),
        ("trailing spaces", log.replace('\n', "  \n").into()),
        ("no last newline", log.trim_end().into()),
    ];
    for (description, bytes) in encoded_logs {
        assert!(scan_log(bytes) == expected, "{description}");
    }
}

#[test]
fn writers_identified_by_prefix_have_separate_rule_state() {
    for prefix in ["[pod/cart-N/manager] ", "cart-N manager ", "Apr 12 09:15:00 node-N k3s[812]: "]
    {
        let lines = (0..6).map(|second| {
            format!(
                "{}I0412 09:15:0{second}.000000 1 a.go:1] successfully renewed lease a/b\n",
                prefix.replace('N', &(second % 2).to_string())
            )
        });
        let metrics = count_log(&BUILTIN_CONFIG, lines.collect::<String>());
        assert_eq!(
            metrics.get_total("controller_lease_renew_interval_seconds_count"),
            4.0,
            "{prefix}"
        );
        let periods = metrics.select_series("controller_lease_renew_period_seconds");
        assert_eq!(
            periods.iter().map(|(_, period)| *period).collect::<Vec<_>>(),
            [2.0; 2],
            "{prefix}"
        );
    }
}

#[test]
fn carriage_returns_split_lines_despite_a_final_line_feed() {
    let log = crate::support::generate_conflicts(0, 100).replace('\n', "\r") + "\n";
    assert_eq!(count_log(&BUILTIN_CONFIG, log).get_total("controller_conflicts_total"), 100.0);
}
