//! Tests the episodes and causes that `ctrlog report` derives from several logs.

use serde_json::Value;

use crate::support::{TestDirectory, assert_contains_all};

fn format_line(second: f64, text: &str) -> String {
    let time =
        jiff::Timestamp::from_millisecond(1_744_449_300_000 + (second * 1000.0) as i64).unwrap();
    format!("I{}       1 leaderelection.go:9] {text}\n", time.strftime("%m%d %H:%M:%S%.6f"))
}

/// Returns a renewal for each even value of `seconds`, with `skew` seconds added to its timestamp.
fn create_renewals(lease: &str, skew: f64, seconds: impl Iterator<Item = u32>) -> String {
    let even_seconds = seconds.filter(|second| second % 2 == 0);
    even_seconds
        .map(|second| {
            format_line(
                f64::from(second) + skew,
                &format!("successfully renewed lease shop/{lease}"),
            )
        })
        .collect()
}

fn create_stalled_renewals(lease: &str, skew: f64) -> String {
    create_renewals(lease, skew, (0..41).chain(48..90))
}

fn run_json_report(directory: &TestDirectory, arguments: &str) -> Value {
    serde_json::from_str(
        &directory.run_ctrlog(&format!("report --json --year 2025 {arguments}")).expect_success(),
    )
    .unwrap()
}

fn get_summaries(report: &Value) -> Vec<&str> {
    report["episodes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|episode| episode["summary"].as_str().unwrap())
        .collect()
}

#[test]
fn cause_requires_evidence_and_tolerates_clock_skew() {
    let directory = TestDirectory::new();
    directory.write("cart.log", create_stalled_renewals("cart", 0.0));
    directory.write("till.log", create_stalled_renewals("till", 2.0));
    directory.write("calm.log", create_renewals("calm", 0.0, 0..90));
    let format_timeout = |second| format_line(second, "cannot save: etcdserver: request timed out");
    directory.write("api.log", format_timeout(47.0));
    directory.write("late.log", format_timeout(80.0));
    assert_eq!(get_summaries(&run_json_report(&directory, "calm.log")), [""; 0]);
    for (inputs, summary, cause) in [
        (
            "cart.log calm.log",
            "09:15:42 to 09:15:48: the lease shop/cart stalled. The likely cause is its holder.",
            None,
        ),
        (
            "cart.log",
            "09:15:42 to 09:15:48: the lease shop/cart stalled. The likely cause is its holder, or the API server or etcd.",
            None,
        ),
        (
            "cart.log till.log late.log",
            "09:15:42 to 09:15:50: two leases stalled together. The likely cause is the API server or etcd.",
            None,
        ),
        (
            "cart.log till.log api.log",
            "09:15:42 to 09:15:50: two leases stalled together while the API server's requests to etcd timed out.",
            Some("etcd-timeouts"),
        ),
    ] {
        let report = run_json_report(&directory, inputs);
        assert_eq!(
            (get_summaries(&report)[0], report["episodes"][0]["cause"].as_str()),
            (summary, cause)
        );
    }
    let changes = &run_json_report(
        &directory,
        "--since 2025-04-12T09:15:45Z --until 2025-04-12T09:15:49Z cart.log",
    )["changes"];
    assert_contains_all(
        &changes.to_string(),
        &["controller_lease_renew_interval_seconds", "\"mean\":[2.0,8.0]"],
    );
}

#[test]
fn stopped_renewals_are_unhealthy_unless_the_lease_was_released() {
    let directory = TestDirectory::new();
    let (leader_log, later_line) =
        (create_renewals("cart", 0.0, 0..30), format_line(630.0, "still here"));
    directory.write("a.log", leader_log.clone() + &later_line);
    let text = directory.run_ctrlog("report a.log").expect_success();
    assert_contains_all(
        &text,
        &[
            "The lease was not renewed: shop/cart",
            "the log continues without another event for 10m2s",
        ],
    );
    assert!(!text.contains("healthy"));
    directory.write(
        "a.log",
        leader_log + &format_line(29.0, "Requested to terminate, exiting") + &later_line,
    );
    assert_eq!(get_summaries(&run_json_report(&directory, "a.log")), [""; 0]);
}

#[test]
fn leader_failure_is_an_episode_and_graceful_handover_is_not() {
    let directory = TestDirectory::new();
    let format_acquisition = |second| format_line(second, "successfully acquired lease shop/cart");
    directory.write("b.log", format_acquisition(100.0) + &format_line(200.0, "working"));
    directory.write("a.log", format_acquisition(0.0) + &format_line(20.0, "working"));
    let failover_report = run_json_report(&directory, "a.log b.log");
    assert_eq!(
        get_summaries(&failover_report),
        [
            "09:16:25 to 09:16:40: the leader of shop/cart stopped without releasing it. The likely cause is its holder."
        ]
    );
    assert_eq!(
        [0, 1].map(|index| &failover_report["leases"][0]["holders"][index]["holder"]),
        ["a.log", "b.log"]
    );
    directory.append("a.log", format_line(97.0, "Requested to terminate, exiting"));
    assert_eq!(get_summaries(&run_json_report(&directory, "a.log b.log")), [""; 0]);
}

#[test]
fn a_hot_object_is_named_among_many_others() {
    let directory = TestDirectory::new();
    let format_sync = |index: u32| {
        let name = if index.is_multiple_of(2) { "hot".into() } else { format!("other-{index}") };
        format_line(
            f64::from(index) / 100.0,
            &format!("Finished syncing ReplicaSet \"shop/{name}\" (1ms)"),
        )
    };
    directory.write("a.log", (0..30_000).map(format_sync).collect::<String>());
    let report = run_json_report(&directory, "a.log");
    assert_contains_all(
        get_summaries(&report)[0],
        &["the controller replicaset synced shop/hot in a hot loop"],
    );
    assert_eq!(
        [&report["objects"][0]["name"], &report["objects"][0]["count"]],
        [&Value::from("shop/hot"), &15_000.into()]
    );
}

#[test]
fn finding_quotes_its_top_error_and_excludes_routine_errors() {
    let directory = TestDirectory::new();
    let format_failure = |error: String| {
        format_line(0.0, &format!("\"Reconciler error\" controller=\"cart\" err={error:?}"))
    };
    let conflicts =
        (0..9).map(|_| format_failure("Operation cannot be fulfilled on pods \"a\": stale".into()));
    let other_errors = (0..6).map(|index| {
        format_failure(if index < 2 {
            "no disk".into()
        } else {
            format!("cart-{index} has no price")
        })
    });
    let probe = format_line(0.0, "\"HTTP\" verb=\"GET\" URI=\"/readyz\" latency=\"1ms\" resp=500");
    directory.write("a.log", conflicts.chain(other_errors).collect::<String>() + &probe);
    let text = directory.run_ctrlog("report a.log").expect_success();
    assert_contains_all(
        &text,
        &["6 times, at 09:15:00; 4 of them with the quoted error", "cart-2 has no price"],
    );
    assert!(!text.contains("server errors"), "{text}");
}

#[test]
fn unexplained_errors_in_an_episode_rank_first_and_low_coverage_is_reported() {
    let directory = TestDirectory::new();
    let format_error =
        |second, text: &str| format!("time=2025-04-12T09:15:{second:02}Z level=error msg={text}\n");
    directory.write("cart.log", create_stalled_renewals("cart", 0.0));
    directory.write("other.log", format_error(1, "noise").repeat(30) + &format_error(45, "clue"));
    let report = run_json_report(&directory, "cart.log other.log");
    assert_eq!(
        [0, 1].map(|index| &report["unexplained"][index]["evidence"]["text"]),
        ["clue", "noise"]
    );
    assert_contains_all(
        report["notice"].as_str().unwrap(),
        &["Rule coverage is low", "ctrlog suggest"],
    );
}

#[test]
fn html_report_size_is_bounded_for_300_sources() {
    let directory = TestDirectory::new();
    for index in 0..300 {
        directory.write(
            &format!("deep/down/{index}.log"),
            create_stalled_renewals(&format!("lease-{index}"), 0.0),
        );
    }
    let html = directory.run_ctrlog("report --html - deep").expect_success();
    assert_contains_all(&html, &["300 leases stalled together", "286 other sources"]);
    assert!(html.len() < 250_000 && !html.contains("deep/down"), "{}", html.len());
}

#[test]
fn an_objects_first_events_count_in_its_finding() {
    let directory = TestDirectory::new();
    let format_sync = |index: u32| {
        format_line(f64::from(index) / 100.0, "Finished syncing ReplicaSet \"shop/hot\" (1ms)")
    };
    directory.write("a.log", (0..2000).map(format_sync).collect::<String>());
    assert_contains_all(
        &directory.run_ctrlog("report a.log").expect_success(),
        &["2000 times, 09:15:00 to 09:15:19\n"],
    );
}
