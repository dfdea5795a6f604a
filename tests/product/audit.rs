//! Tests the merge of audit log files into the single source `audit`, in timestamp order.

use std::fs::File;

use ctrlog::testing::{self, Arrival, AuditMerger, Engine, MetricsSnapshot, now};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fixture::{
    BUILTIN_CONFIG, FollowerFixture, create_seeded_config, parse_snapshot, route_blocks,
};
use crate::support::{
    CommandOutput, Metrics, TestDirectory, assert_contains_all, assert_near, compress_gzip,
    format_audit_event, format_lease_write, wait_until,
};

fn create_renewals(seconds: impl Iterator<Item = u32>) -> String {
    seconds.map(|second| format_lease_write(second.into(), "cart-0")).collect()
}

/// Returns the renewal count, the interval count and the longest interval in seconds.
fn get_lease_totals(metrics: &Metrics) -> [f64; 3] {
    ["renewals_total", "renew_interval_seconds_count", "longest_renew_interval_seconds"]
        .map(|name| metrics.get_total(&format!("controller_lease_{name}{{source=\"audit\"}}")))
}

fn create_fixture() -> FollowerFixture {
    FollowerFixture::with_rules("*.log", BUILTIN_CONFIG.rules.clone())
}

#[test]
fn interleaved_servers_give_correct_intervals_in_every_command() {
    let directory = TestDirectory::new();
    // Each file spans many blocks, so the reads of the two files interleave.
    let [even, odd] = [0, 2].map(|first_second| create_renewals((first_second..8000).step_by(4)));
    directory.write("a.log", &even);
    directory.write("b.log", &odd);
    let add_node_prefix = |node: &str, log: &str| {
        log.lines().map(|line| format!("{node} {line}\n")).collect::<String>()
    };
    directory.write(
        "nodes.txt",
        add_node_prefix("master-0", &even) + &add_node_prefix("master-1", &odd),
    );
    for inputs in ["a.log b.log", "nodes.txt"] {
        let metrics = directory.run_scan(inputs);
        assert_eq!(get_lease_totals(&metrics), [4000.0, 3999.0, 2.0], "{inputs}");
        assert_eq!(metrics.get_label_values("controller_log_records_total", "source"), ["audit"]);
    }
    assert_contains_all(
        &directory.run_ctrlog("report a.log b.log").expect_success(),
        &["The lease is healthy", "max 2s"],
    );
    assert_contains_all(
        &directory.run_ctrlog("backfill --step 1h a.log b.log").expect_success(),
        &["instance=\"backfill\"} 3999 "],
    );
}

#[test]
fn backlog_larger_than_the_queue_is_merged_in_order() {
    let mut fixture = create_fixture();
    fixture.directory.write("a.log", create_renewals((0..40_000).step_by(4)));
    fixture.directory.write("b.log", create_renewals((2..40_000).step_by(4)));
    fixture.scrape_metrics();
    fixture.skip_seconds(4);
    fixture.scrape_metrics();
    fixture.skip_seconds(4);
    assert_eq!(get_lease_totals(&fixture.scrape_metrics()), [20_000.0, 19_999.0, 2.0]);
}

#[test]
fn merge_waits_for_a_delayed_file_and_late_events_give_no_interval() {
    let mut fixture = create_fixture();
    fixture.directory.write("a.log", create_renewals([0, 4].into_iter()));
    fixture.directory.write("b.log", create_renewals([2].into_iter()));
    assert_eq!(get_lease_totals(&fixture.scrape_metrics())[0], 2.0);
    fixture.directory.append("a.log", create_renewals([8].into_iter()));
    fixture.poll_files();
    fixture.directory.append("b.log", create_renewals([6].into_iter()));
    assert_eq!(get_lease_totals(&fixture.scrape_metrics())[0], 4.0);

    fixture.directory.append("a.log", create_renewals([12].into_iter()));
    fixture.poll_files();
    fixture.skip_seconds(4);
    assert_eq!(get_lease_totals(&fixture.scrape_metrics())[0], 6.0);
    fixture.directory.append("b.log", create_renewals([10, 14].into_iter()));
    for _ in 0..3 {
        fixture.poll_files();
        fixture.skip_seconds(4);
    }
    let metrics = fixture.scrape_metrics();
    assert_eq!(get_lease_totals(&metrics), [8.0, 6.0, 4.0]);
    assert_eq!(metrics.get_total("controller_lease_renew_interval_seconds_sum"), 14.0);
    assert_eq!(metrics.get_total("controller_lease_acquisitions_total"), 0.0);
}

#[test]
fn audit_events_in_a_pod_log_keep_the_pod_source() {
    let directory = TestDirectory::new();
    directory.write("pods/shop_cart-0_11aa/app/0.log", create_renewals(0..3));
    assert_eq!(
        directory.run_scan("pods").get_label_values("controller_lease_renewals_total", "source"),
        ["shop/cart-0/app"]
    );
}

#[test]
fn repeated_writes_are_counted_above_30_per_minute() {
    let directory = TestDirectory::new();
    let format_write = |second: f64, name: &str| {
        format_audit_event(second, "patch", &format!("configmaps/{name}"), 200, json!({}))
    };
    let events = (0..50).map(|index| {
        format_write(f64::from(index) / 2.0, "hot")
            + &format_write(f64::from(index) * 2.1, "steady")
    });
    directory.write("a.log", events.collect::<String>() + &format_write(200.0, "hot"));
    assert_eq!(
        directory
            .run_scan("a.log")
            .get_total("controller_api_repeated_writes_total{client=\"shop/cart\"}"),
        20.0
    );
    assert_contains_all(
        &directory.run_ctrlog("report a.log").expect_success(),
        &["shop/cart wrote configmaps shop/hot in a hot loop"],
    );
}

#[test]
fn audit_events_match_only_rules_with_the_audit_format() {
    let directory = TestDirectory::new();
    directory.write(
        "a.log",
        format_audit_event(
            0.0,
            "get",
            "pods/a",
            403,
            json!({"annotations": {"note": "it is odd"}}),
        ),
    );
    directory.write("rules.yaml", "
metrics: {odd_total: {type: counter, labels: [rule]}}
rules:
  - {name: unasked, match: {text: it is odd}, record: {metric: odd_total, labels: {rule: unasked}}}
  - {name: asked, match: {text: it is odd, format: audit}, record: {metric: odd_total, labels: {rule: asked}}}");
    let metrics = directory.run_scan("--rules rules.yaml a.log");
    assert_eq!(metrics.get_label_values("odd_total", "rule"), ["asked"]);
    assert_near(metrics.get_total("controller_api_request_duration_seconds_sum"), 0.004, 1e-12);
}

fn generate_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<u8>().prop_map(Value::from),
        r#"[a{}\[\]":,\\ ]{0,6}"#.prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        let key =
            prop::sample::select(vec!["spec", "holderIdentity", "code", "verb", "a\"b", "stage"]);
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..3)
                .prop_map(|members| members.into_iter().collect()),
        ]
    })
}

proptest! {
    #![proptest_config(create_seeded_config(60))]

    #[test]
    fn a_crash_at_any_point_changes_no_total(steps in prop::collection::vec((0..2usize, 0..4u8), 1..25)) {
        let mut fixture = create_fixture();
        for (file, second) in ["a.log", "b.log"].iter().zip([0, 2]) {
            fixture.directory.write(file, create_renewals([second].into_iter()));
        }
        fixture.scrape_metrics();
        for (&(file, action), second) in steps.iter().zip((4..).step_by(2)) {
            fixture.directory.append(["a.log", "b.log"][file], create_renewals([second].into_iter()));
            match action {
                0 => fixture.simulate_crash(),
                1 => drop(fixture.scrape_metrics()),
                _ => fixture.poll_files(),
            }
        }
        for _ in 0..3 {
            fixture.scrape_metrics();
            fixture.skip_seconds(4);
        }
        let step_count = steps.len() as f64;
        prop_assert_eq!(get_lease_totals(&fixture.scrape_metrics()), [step_count + 2.0, step_count + 1.0, 2.0]);
    }

    #[test]
    fn split_log_and_single_log_give_equal_metrics(
        gaps in prop::collection::vec(2..9u32, 2..40),
        file_indexes in prop::collection::vec(0..4usize, 40),
    ) {
        let directory = TestDirectory::new();
        let seconds = gaps.iter().scan(0, |second, gap| Some(std::mem::replace(second, *second + gap)));
        let mut file_contents = [const { String::new() }; 4];
        for (second, file_index) in seconds.clone().zip(file_indexes) {
            file_contents[file_index] += &create_renewals([second].into_iter());
        }
        directory.write("whole.log", create_renewals(seconds));
        directory.write("joined.log", file_contents[..3].concat());
        directory.write("packed.gz", compress_gzip(file_contents[3].as_bytes()));
        prop_assert_eq!(directory.run_scan("joined.log packed.gz").into_log_samples(), directory.run_scan("whole.log").into_log_samples());
    }

    #[test]
    fn single_pass_extraction_matches_full_parsing(body in generate_json(), annotations in generate_json()) {
        let log = format_audit_event(0.0, "update", "leases/cart", 200, json!({"requestObject": body, "annotations": annotations}));
        let [walked, parsed] = [testing::MatchStrategy::Prefiltered, testing::MatchStrategy::Exhaustive].map(|strategy| {
            let engine = &mut Engine::with_strategy(&BUILTIN_CONFIG, strategy);
            let mut stream = route_blocks(engine, "log", &[(log.as_bytes(), Arrival::Before(now()))]);
            let mut audit = AuditMerger::merge_single_stream(&mut stream, engine);
            parse_snapshot(MetricsSnapshot::new(&BUILTIN_CONFIG.rules, audit.snapshot_values()))
        });
        prop_assert_eq!(walked.get_total("controller_api_requests_total{code=\"200\"}"), 1.0);
        prop_assert_eq!(walked, parsed);
    }
}

#[test]
fn downloads_that_overlap_count_each_event_once() {
    let directory = TestDirectory::new();
    directory.write("early.log", create_renewals((0..600).step_by(2)));
    directory.write("late.log", create_renewals((400..1000).step_by(2)).replace('\n', "\r\n"));
    assert_eq!(get_lease_totals(&directory.run_scan("early.log late.log")), [500.0, 499.0, 2.0]);
}

#[test]
fn concatenated_server_logs_give_correct_intervals() {
    let directory = TestDirectory::new();
    // The event count exceeds one sort batch.
    let [even, odd] = [0, 2].map(|first_second| create_renewals((first_second..24_000).step_by(4)));
    let joined = even.clone() + &odd;
    directory.write("joined.log", &joined);
    directory.write("packed.gz", compress_gzip(joined.as_bytes()));
    directory.write("overlapping.log", joined.clone() + &even);
    directory
        .write("shuffled.log", create_renewals((0..12_000).map(|index| index * 7919 % 12_000 * 2)));
    for input in ["joined.log", "packed.gz", "overlapping.log", "shuffled.log", "-"] {
        let mut scan = directory.build_command(&format!("scan --limit.export-bytes 1000 {input}"));
        let run = CommandOutput::from_command(
            scan.stdin(File::open(directory.get_path("joined.log")).unwrap()),
        );
        assert_eq!(run.stderr, "", "{input}");
        assert_eq!(
            get_lease_totals(&Metrics::parse(&run.expect_success())),
            [12_000.0, 11_999.0, 2.0],
            "{input}"
        );
    }
    assert_contains_all(
        &directory.run_ctrlog("report joined.log").expect_success(),
        &["The lease is healthy", "max 2s"],
    );
}

#[test]
fn sorted_events_keep_their_files_and_lines() {
    let directory = TestDirectory::new();
    directory.write("joined.log", create_renewals([0, 6, 2].into_iter()));
    directory.write("other.gz", compress_gzip(create_renewals([4, 8].into_iter()).as_bytes()));
    directory.write("plain.log", create_renewals([3].into_iter()));
    let output = directory.run_ctrlog("explain joined.log other.gz plain.log").expect_success();
    let locations = output.lines().filter_map(|line| Some(line.split_once(": audit, ")?.0));
    assert_eq!(
        locations.collect::<Vec<_>>().join(" "),
        "joined.log:1 joined.log:3 plain.log:1 other.gz:1 joined.log:2 other.gz:2"
    );
}

#[test]
fn serve_warns_about_concatenated_server_logs() {
    let directory = TestDirectory::new();
    let [even, odd] = [0, 2].map(|first_second| create_renewals((first_second..300).step_by(4)));
    directory.write("joined.log", even + &odd);
    let exporter = directory.start_exporter("joined.log");
    wait_until("the warning", || {
        exporter.process.read_log().contains("events go back in time").then_some(())
    });
}
