//! Tests the limits on series and rule state, and fairness between files, under high load.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Instant;

use ctrlog::testing::Limit;

use crate::fixture::{FollowerFixture, load_rules, parse_snapshot};
use crate::support::generate_hits;

fn generate_lines(
    line_count: usize,
    write_line: impl Fn(&mut String, usize) -> std::fmt::Result,
) -> String {
    let mut text = String::new();
    for number in 0..line_count {
        write_line(&mut text, number).unwrap();
    }
    text
}

#[test]
fn million_label_values_overflow_without_losing_counts() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append(
        "a.log",
        generate_lines(1_000_000, |text, number| writeln!(text, "hit k={number}")),
    );
    let metrics = fixture.scrape_metrics();
    assert_eq!(
        (metrics.hit_count(), metrics.select_series("hits_total").len()),
        (1_000_000, 100_001)
    );
    assert_eq!(metrics.get_total(r#"hits_total{k="__overflow__"}"#), 900_000.0);
    assert_eq!(
        fixture.get_or_start_follower().activity().limit_hits.get(Limit::SeriesPerMetric),
        900_000
    );
}

#[test]
fn deleted_files_release_their_series() {
    let mut fixture = FollowerFixture::new("*.log");
    fixture.limits.series = 600;
    for number in 0..1000 {
        fixture.directory.append(&format!("{number}.log"), "hit k=a\n");
    }
    let metrics = fixture.scrape_metrics();
    assert_eq!((metrics.hit_count(), metrics.get_total(r#"hits_total{k="a"}"#)), (1000, 600.0));
    assert_eq!(fixture.get_or_start_follower().activity().limit_hits.get(Limit::Series), 400);
    for number in 0..1000 {
        fixture.directory.remove(&format!("{number}.log"));
    }
    fixture.scrape_metrics();
    fixture.skip_seconds(301);
    fixture.directory.append("last.log", "hit k=b\n");
    assert_eq!(fixture.scrape_metrics().get_label_values("hits_total", "k"), ["b"]);
    assert_eq!(fixture.list_open_files(), ["last.log"]);
}

#[test]
fn large_backlog_in_one_file_does_not_starve_another() {
    let mut fixture = FollowerFixture::new("*.log");
    fixture.directory.append("flood.log", "");
    fixture.directory.append("quiet.log", "");
    fixture.scrape_metrics();
    fixture.directory.append("flood.log", generate_hits(2_000_000));
    fixture.directory.append("quiet.log", "hit k=quiet\n");
    let count_unread_bytes = |fixture: &mut FollowerFixture| {
        fixture
            .get_or_start_follower()
            .collect_status()
            .sources
            .iter()
            .map(|source| source.unread_bytes)
            .sum::<u64>()
    };

    let partial_metrics =
        parse_snapshot(fixture.get_or_start_follower().scrape(None, Instant::now()));
    assert_eq!(partial_metrics.get_total(r#"hits_total{k="quiet"}"#), 1.0);
    assert!(partial_metrics.hit_count() < 2_000_000 && count_unread_bytes(&mut fixture) > 0);
    assert_eq!((fixture.scrape_hit_count(), count_unread_bytes(&mut fixture)), (2_000_001, 0));
}

#[test]
fn unfinished_spans_are_evicted_at_the_timer_limit() {
    let spans = r"
metrics:
  span_seconds: {type: histogram}
rules:
  - {name: start, match: {message: '^start (?<id>\w+)'}}
  - name: end
    match: {message: '^end (?<id>\w+)'}
    record: {metric: span_seconds, value: {since: start, by: [$id]}}
";
    let mut fixture = FollowerFixture::with_rules("a.log", Arc::new(load_rules("none", spans)));
    fixture.directory.append(
        "a.log",
        generate_lines(1_000_000, |text, number| {
            writeln!(text, "2025-04-12T09:15:00Z start {number}")
        }),
    );
    fixture.directory.append("a.log", "2025-04-12T09:15:01Z start whole\n2025-04-12T09:15:04Z end whole\n2025-04-12T09:15:05Z end stray\n");
    let metrics = fixture.scrape_metrics();
    assert_eq!(
        (metrics.get_total("span_seconds_count"), metrics.get_total("span_seconds_sum")),
        (1.0, 3.0)
    );
    let evicted_count =
        fixture.get_or_start_follower().activity().limit_hits.get(Limit::Timers) as usize;
    assert!(
        (1_000_001 - fixture.limits.timers..1_000_000).contains(&evicted_count),
        "{evicted_count}"
    );
    assert!(fixture.directory.get_path(".state/state").metadata().unwrap().len() < 1 << 20);
}

#[test]
fn high_cardinality_sources_overflow_before_a_new_leader() {
    let mut fixture = FollowerFixture::with_rules(
        "*.log",
        std::sync::Arc::clone(&crate::fixture::BUILTIN_CONFIG.rules),
    );
    fixture.limits.series = 600;
    for source_index in 0..3 {
        let format_line = |kind| {
            crate::support::format_klog_line(
                9,
                &format!("Operation cannot be fulfilled on kind{source_index}x{kind} \"a\": stale"),
            )
        };
        fixture
            .directory
            .append(&format!("{source_index}.log"), (0..900).map(format_line).collect::<String>());
    }
    assert_eq!(fixture.scrape_metrics().get_total("controller_conflicts_total"), 2700.0);
    let renewals = [2, 0].map(|age_seconds| {
        crate::support::format_klog_line(age_seconds, "successfully renewed lease a/b")
    });
    fixture.directory.append("leader.log", renewals.concat());
    assert_eq!(
        fixture.scrape_metrics().get(r#"controller_lease_renew_period_seconds{lease="a/b"}"#),
        Some(2.0)
    );
}

#[test]
fn all_sources_share_one_budget_for_timers() {
    let mut fixture = FollowerFixture::with_rules(
        "*.log",
        std::sync::Arc::clone(&crate::fixture::BUILTIN_CONFIG.rules),
    );
    fixture.limits.timers_in_all = 1000;
    for source in 0..10 {
        let format_line = |name| {
            crate::support::format_klog_line(
                source,
                &format!("Waiting for caches to sync for c{name}"),
            )
        };
        fixture
            .directory
            .append(&format!("{source}.log"), (0..500).map(format_line).collect::<String>());
    }
    fixture.scrape_metrics();
    assert!(fixture.get_or_start_follower().activity().limit_hits.get(Limit::TimersInAll) >= 3500);
}
