//! Tests the removal and expiry of series and rule state, and the sliding window of `keep: peak`.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use ctrlog::testing::*;
use proptest::prelude::*;
use serde_json::json;

use crate::fixture::{
    BUILTIN_CONFIG, FollowerFixture, count_log, create_config, create_seeded_config, load_rules,
    parse_snapshot, route_blocks,
};
use crate::support::{Metrics, TestDirectory, assert_contains_all, format_audit_event};

const START_TIME: Micros = 1_744_449_300 * SECOND;
const RULES: &str = "
metrics:
  peak: {type: gauge, labels: [a, b], expire: 1h}
  median: {type: gauge, labels: [a, b], expire: 1h}
  hits_total: {type: counter, labels: [a, b], expire: 1h, keep_on_overflow: [b]}
  cleaned_total: {type: counter, labels: [a, b], clean: {a: {lowercase: true}}}
  delayed_total: {type: counter, labels: [a, b]}
rules:
  - name: set
    match: {message: ^set$}
    record:
      - {metric: peak, value: $value, keep: peak}
      - {metric: median, value: $value, keep: lowest_median}
  - {name: hit, match: {message: ^hit$}, record: [{metric: hits_total}, {metric: cleaned_total}]}
  - {name: delay, match: {message: ^delay$}, delay: {for: 1m}, record: {metric: delayed_total}}
  - {name: clear, match: {message: ^clear$}, clear: [peak, median]}
  - name: remove
    match: {message: ^remove$}
    remove: [peak, median, hits_total, cleaned_total, delayed_total]
";
static ENGINE_CONFIG: LazyLock<EngineConfig> = LazyLock::new(|| create_config("none", RULES));

fn format_line_at(time: Micros, message: &str) -> String {
    format!("time={} level=info msg={message}\n", jiff::Timestamp::from_microsecond(time).unwrap())
}

fn format_line(second: i64, message: &str) -> String {
    format_line_at(START_TIME + second * SECOND, message)
}

fn format_request(second: f64, account: &str, code: u16) -> String {
    let user = json!({"user": {"username": format!("system:serviceaccount:{account}")}});
    format_audit_event(second, "get", "pods/web-0", code, user)
}

fn run_log(config: &EngineConfig, name: &str, log: &str) -> Router {
    route_blocks(&mut Engine::new(config), name, &[(log.as_bytes(), Arrival::Before(now()))])
}

fn count_limit_hits(router: &Router) -> u64 {
    router.counters.limit_hits.iter().map(|(_, hit_count)| hit_count).sum()
}

fn measure_saved_bytes(router: &mut Router) -> usize {
    let saved = router.sources()[0].state.save();
    serde_json::to_vec(&(&saved.rule_state, &saved.series)).unwrap().len()
}

#[test]
fn deleted_leases_leave_no_state_and_hit_no_limit() {
    let mut config = create_config("lease-watch", "");
    config.limits.timers = 100;
    let format_record = |message: &str, index: usize| {
        let record = json!({
            "time": "2025-04-12T09:15:00Z", "level": "info", "msg": message,
            "lease": format!("batch/job-{index}"), "holder": "worker", "seen": 1, "regular": 0,
            "duration": 15, "renewed": 1, "interval": 2,
        });
        format!("{record}\n")
    };
    let [few_bytes, many_bytes] = [1, 1000].map(|lease_count| {
        let log: String = ["lease acquired", "lease renewed", "lease deleted"]
            .iter()
            .flat_map(|message| (0..lease_count).map(|index| format_record(message, index)))
            .collect();
        let mut router = run_log(&config, "leases", &log);
        assert!(router.counters.match_counts.iter().sum::<u64>() >= 3 * lease_count as u64);
        assert_eq!(count_limit_hits(&router), 0);
        measure_saved_bytes(&mut router)
    });
    assert_eq!(many_bytes, few_bytes);
}

#[test]
fn clear_remove_and_expire_drop_saved_state() {
    for (second, message) in [(1, "clear b=x"), (1, "remove"), (7200, "unrelated")] {
        let mut log: String =
            (0..300).map(|index| format_line(0, &format!("set a={index} b=x value=1"))).collect();
        assert!(measure_saved_bytes(&mut run_log(&ENGINE_CONFIG, "log", &log)) > 10_000);
        log += &format_line(second, message);
        let byte_count = measure_saved_bytes(&mut run_log(&ENGINE_CONFIG, "log", &log));
        assert!(byte_count < 100, "{message}: {byte_count} bytes");
    }
}

#[test]
fn restore_drops_lookbacks_that_have_no_series() {
    let mut router = run_log(&ENGINE_CONFIG, "log", &format_line(0, "set a=1 b=1 value=1"));
    let state = &mut router.sources()[0].state;
    let mut saved = state.save();
    assert_eq!(saved.rule_state.lookbacks.len(), 1);
    saved.series.clear();
    state.restore(&ENGINE_CONFIG, saved);
    assert!(state.save().rule_state.lookbacks.is_empty());
}

#[test]
fn removed_series_do_not_count_toward_the_limits() {
    let mut config = create_config("none", RULES);
    config.limits.series_per_metric = 10;
    let mut log: String =
        (0..9).map(|index| format_line(0, &format!("set a=kept{index} b=x value=1"))).collect();
    for index in 0..50 {
        log += &format_line(0, &format!("set a={index} b=x value=1"));
        log += &format_line(0, &format!("clear a={index} b=x"));
    }
    assert_eq!(count_limit_hits(&run_log(&config, "log", &log)), 0);
}

#[test]
fn the_second_highest_value_replaces_an_expired_peak_after_a_restart() {
    let mut fixture = FollowerFixture::with_rules("a.log", Arc::clone(&ENGINE_CONFIG.rules));
    for (second, value, expected) in
        [(0, 9.0, 9.0), (178, 8.5, 9.0), (180, 2.0, 8.5), (357, 2.0, 8.5), (358, 2.0, 2.0)]
    {
        fixture.directory.append("a.log", format_line(second, &format!("set value={value}")));
        assert_eq!(fixture.scrape_metrics().get("peak"), Some(expected), "at {second} s");
        fixture.simulate_crash();
    }
}

#[test]
fn a_late_value_does_not_end_a_peak() {
    let log = format_line(10, "set value=9") + &format_line(8, "set value=2");
    assert_eq!(count_log(&ENGINE_CONFIG, log).get("peak"), Some(9.0));
}

#[test]
fn peak_state_is_bounded_for_descending_values() {
    let log: String = (0..10_000)
        .map(|index| format_line_at(START_TIME + index * 20_000, &format!("set value={}", -index)))
        .collect();
    let saved = run_log(&ENGINE_CONFIG, "log", &log).sources()[0].state.save();
    // The window has one value per second. The first value is stored in the gauge, not as a
    // candidate.
    let lookbacks = saved.rule_state.lookbacks.iter().flat_map(|(_, entries)| entries);
    assert_eq!(lookbacks.map(|(_, lookback)| lookback.peak_candidates.len()).max(), Some(179));
}

proptest! {
    #![proptest_config(create_seeded_config(64))]

    #[test]
    fn peak_is_the_maximum_of_a_sliding_window(
        time_unit in prop::sample::select(vec![SECOND, SECOND / 7]),
        steps in prop::collection::vec((prop_oneof![0..4i64, 0..200i64], 0..30u32), 1..120),
    ) {
        let mut engine = Engine::new(&ENGINE_CONFIG);
        let mut router = Router::new(&Identity::from_name("log"), &ENGINE_CONFIG);
        let (mut time, mut samples) = (START_TIME, Vec::new());
        for (step, value) in steps {
            time += step * time_unit;
            samples.push((time, value));
            let line = format_line_at(time, &format!("set value={value}"));
            router.process_unobserved(StreamItem::Lines(line.as_bytes(), Arrival::Before(now())), &mut engine, 0);
            router.process_unobserved(StreamItem::End, &mut engine, 0);
            let compute_maximum = |window: Micros| {
                let recent = samples.iter().filter(|(sample_time, _)| time - sample_time < window);
                f64::from(recent.map(|(_, value)| *value).max().unwrap())
            };
            let tolerance = if time_unit == SECOND { 0 } else { SECOND };
            let expected = compute_maximum(180 * SECOND)..=compute_maximum(180 * SECOND + tolerance);
            let actual = parse_snapshot(MetricsSnapshot::new(&ENGINE_CONFIG.rules, router.snapshot_values())).get_total("peak");
            prop_assert!(expected.contains(&actual), "{actual} is not in {expected:?}");
        }
    }

    #[test]
    fn removal_by_any_subset_of_labels_matches_a_model(
        operations in prop::collection::vec((0..4, 0..6, 0..6), 1..200),
    ) {
        let (mut log, mut expected) = (String::new(), BTreeMap::<(i32, i32), f64>::new());
        for (operation, a, b) in operations {
            if operation == 0 {
                // A `value` of 0 gives the empty label value, which is the wildcard.
                let format_label = |value| if value == 0 { String::new() } else { format!("{value}") };
                let labels = format!("a=\"{}\" b=\"{}\"", format_label(a), format_label(b));
                log += &format_line(0, &format!("remove {labels}"));
                expected.retain(|key, _| !([0, key.0].contains(&a) && [0, key.1].contains(&b)));
            } else {
                log += &format_line(0, &format!("hit a={} b={}", a + 1, b + 1));
                log += &format_line(0, &format!("delay a={} b={}", a + 1, b + 1));
                *expected.entry((a + 1, b + 1)).or_default() += 1.0;
            }
        }
        let metrics = count_log(&ENGINE_CONFIG, log);
        for name in ["hits_total", "cleaned_total", "delayed_total"] {
            let series = metrics.select_series(name).into_iter();
            let actual: BTreeMap<(i32, i32), f64> = series
                .map(|(labels, value)| ((labels["a"].parse().unwrap(), labels["b"].parse().unwrap()), value))
                .collect();
            prop_assert_eq!(&actual, &expected, "{}", name);
        }
    }
}

/// Runs a rule with `gate` on 3,000 distinct keys, at `keys_per_second` new keys per second.
fn run_distinct_keys(gate: &str, keys_per_second: i64) -> Router {
    let text = format!(
        "metrics: {{m_total: {{type: counter}}}}\n\
         rules: [{{name: r, record: {{metric: m_total}}, match: {{message: hit}}, {gate}}}]"
    );
    let mut config = create_config("none", &text);
    config.limits.timers = 200;
    config.limits.over_keys = 200;
    config.limits.timers_in_all = 200;
    let log: String = (0..3000)
        .map(|index| format_line(index / keys_per_second, &format!("hit key={index}")))
        .collect();
    run_log(&config, "log", &log)
}

#[test]
fn only_rule_state_within_its_window_counts_toward_the_limits() {
    for gate in [
        "over: {count: 3, within: 10s, by: [$key]}",
        "once: {within: 10s, by: [$key]}",
        "unless: {after: {rule: r, within: 10s, by: [$key]}}",
    ] {
        assert_eq!(count_limit_hits(&run_distinct_keys(gate, 17)), 0, "{gate}");
        assert!(count_limit_hits(&run_distinct_keys(gate, 100)) > 0, "{gate}");
    }
}

#[test]
fn idle_source_releases_rule_state_after_its_window() {
    let mut router = run_distinct_keys("once: {within: 10s, by: [$key]}", 17);
    let mut engine = Engine::new(&create_config(
        "none",
        "rules: [{name: r, match: {message: hit}, once: {within: 10s, by: [$key]}}]",
    ));
    router.advance_idle_timers(&mut engine, 60 * SECOND);
    assert!(!router.sources()[0].state.save().rule_state.deduplicated_events.is_empty());
    router.advance_idle_timers(&mut engine, 3600 * SECOND);
    assert!(router.sources()[0].state.save().rule_state.deduplicated_events.is_empty());
}

#[test]
fn the_default_limits_fit_2000_distinct_writes_a_second() {
    let text =
        "rules: [{name: r, match: {message: hit}, over: {count: 30, within: 1m, by: [$key]}}]";
    let log: String = (0..200_000)
        .map(|index| {
            format!("time={} level=info msg=hit key={index}\n", 1_744_449_300 + index / 2000)
        })
        .collect();
    let mut router = run_log(&create_config("none", text), "log", &log);
    assert_eq!(count_limit_hits(&router), 0);
    let key_count = router.sources()[0].state.save().rule_state.histories[0].1.len();
    assert!((120_000..160_000).contains(&key_count), "{key_count}");
}

/// Returns a log in which 200 clients make one request each, 20 minutes apart, and then a new
/// client is denied 5 times.
fn build_ephemeral_log() -> String {
    let allowed = (0..200)
        .map(|index| format_request(f64::from(index) * 1200.0, &format!("ci-{index}:runner"), 200));
    let denied = (0..5).map(|index| format_request(240_000.0 + f64::from(index), "shop:till", 403));
    allowed.chain(denied).collect()
}

const DENIALS_SELECTOR: &str = r#"controller_api_requests_total{client="shop/till",code="403"}"#;

#[test]
fn idle_audit_series_expire() {
    let mut fixture = FollowerFixture::with_rules("audit.log", Arc::clone(&BUILTIN_CONFIG.rules));
    fixture.limits.series_per_metric = 50;
    fixture.directory.write("audit.log", build_ephemeral_log());
    fixture.scrape_metrics();
    fixture.skip_seconds(30);
    let metrics = fixture.scrape_metrics();
    assert_eq!(metrics.get_total(DENIALS_SELECTOR), 5.0);
    // The three series belong to the denied client and the two other clients of the last hour.
    assert_eq!(metrics.select_series("controller_api_requests_total").len(), 3);
    assert_eq!(metrics.select_series("controller_api_request_duration_seconds_count").len(), 3);
    assert_eq!(
        fixture.get_or_start_follower().activity().limit_hits.get(Limit::SeriesPerMetric),
        0
    );
}

#[test]
fn one_shot_commands_keep_the_counts_of_idle_series() {
    let directory = TestDirectory::new();
    directory.write("audit.log", build_ephemeral_log());
    assert_eq!(
        directory.run_scan("audit.log").select_series("controller_api_requests_total").len(),
        201
    );

    let metrics = directory.run_scan("--limit.series-per-metric 50 audit.log");
    assert_eq!(metrics.get_total(r#"controller_api_requests_total{code="200"}"#), 200.0);
    assert_eq!(metrics.get_total("controller_api_request_duration_seconds_count"), 205.0);
    assert_eq!(metrics.get_total(DENIALS_SELECTOR), 5.0);
    let report =
        directory.run_ctrlog("report --limit.series-per-metric 50 audit.log").expect_success();
    assert_contains_all(&report, &["shop/till"]);

    let samples = directory.run_ctrlog("backfill --step 6h audit.log").expect_success();
    let final_values: BTreeMap<_, f64> = samples
        .lines()
        .filter(|line| line.starts_with("controller_api_requests_total{"))
        .map(|line| line.split(' ').collect::<Vec<_>>())
        .map(|fields| (fields[0], fields[1].parse().unwrap()))
        .collect();
    assert_eq!(final_values.values().sum::<f64>(), 205.0);
}

#[test]
fn an_audit_overflow_series_keeps_its_code() {
    let mut log: String = (0..20)
        .map(|index| format_request(f64::from(index), &format!("ci-{index}:runner"), 200))
        .collect();
    log += &format_request(21.0, "shop:till", 403);
    let directory = TestDirectory::new();
    directory.write("audit.log", log);
    let metrics = directory.run_scan("--limit.series-per-metric 5 audit.log");
    let overflow = r#"controller_api_requests_total{client="__overflow__",code="403"}"#;
    assert_eq!(
        (metrics.get_total(overflow), metrics.get_total("controller_api_requests_total")),
        (1.0, 21.0)
    );
}

#[test]
fn overflow_series_are_bounded() {
    let mut config = create_config("none", RULES);
    config.limits.series_per_metric = 10;
    let log: String = (0..500).map(|index| format_line(0, &format!("hit a=x b={index}"))).collect();
    let metrics = count_log(&config, log);
    assert_eq!(
        (metrics.select_series("hits_total").len(), metrics.hit_count()),
        (10 + 64 + 1, 500)
    );
}

/// Returns the sum of the increases between `scrapes`, treating a decrease as a counter reset.
fn compute_increase(scrapes: &[Metrics]) -> f64 {
    let values: Vec<_> = scrapes.iter().filter_map(|metrics| metrics.get("hits_total")).collect();
    values.array_windows().map(|&[from, to]| if to < from { to } else { to - from }).sum()
}

#[test]
fn a_series_that_returns_after_expiry_increases_by_its_events() {
    let text = RULES.replace("expire: 1h", "expire: 10s");
    let minute_start = now() / (60 * SECOND) * 60 * SECOND;
    // The series is updated again before the periodic removal (11 s) or after it (90 s).
    for idle_seconds in [11, 90] {
        let mut fixture = FollowerFixture::with_rules("a.log", Arc::new(load_rules("none", &text)));
        fixture.directory.write("a.log", "");
        let mut scrapes = vec![fixture.scrape_as(Some("prometheus"))];
        for second in [0, idle_seconds] {
            fixture
                .directory
                .append("a.log", format_line_at(minute_start + second * SECOND, "hit").repeat(2));
            scrapes.extend((0..4).map(|_| fixture.scrape_as(Some("prometheus"))));
        }
        assert_eq!(compute_increase(&scrapes), 4.0, "idle for {idle_seconds} s");
        assert_eq!(scrapes.last().unwrap().get("hits_total"), Some(2.0));
    }
}
