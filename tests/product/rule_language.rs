//! Tests the behaviour of each key of a rule file.

use crate::fixture::{count_log, create_config};
use crate::support::{Metrics, TestDirectory, assert_contains_all};

/// Applies `rules` to `lines`. A line such as `3 msg=start` becomes a logfmt record at second 3.
fn run_rules(rules: &str, lines: &[&str]) -> Metrics {
    let log = lines.iter().map(|line| line.split_once(' ').unwrap()).map(|(second, fields)| {
        format!("time=2025-04-12T09:15:{second:0>2}Z level=info {fields}\n")
    });
    count_log(&create_config("none", rules), log.collect::<String>())
}

#[test]
fn first_matching_clause_provides_the_captures() {
    let rules = r"
metrics: {seen_total: {type: counter, labels: [what]}}
rules:
  - name: seen
    match:
      - {message: '^(?<what>first)', fields: {extra: ''}}
      - {text: '(?<what>second)', unless: {fields: {skip: 'yes'}}}
      - {message: first}
    unless: {logger: noisy}
    record: {metric: seen_total}
";
    let metrics = run_rules(
        rules,
        &[
            "0 msg=first extra=second",
            "1 msg=first what=field",
            "2 msg=other a=second",
            "3 msg=second skip=yes",
            "4 msg=first logger=noisy",
        ],
    );
    assert_eq!(metrics.get_label_values("seen_total", "what"), ["field", "first", "second"]);
    assert_eq!(metrics.get_total("seen_total"), 3.0);
}

#[test]
fn labels_are_built_and_cleaned() {
    let rules = r"
metrics: {seen_total: {type: counter, labels: [a, b, c, absent, level], clean: {a: {map: {cart: shop}}}}}
rules:
  - name: seen
    match: {message: hello}
    record:
      metric: seen_total
      labels:
        a: {from: [$none, $name], lowercase: true, trim_prefix: x-, trim_suffix: [-other, -controller]}
        b: {default: none}
        c: '${object.inner key}/$$$name'
";
    let metrics = count_log(
        &create_config("none", rules),
        r#"{"level":"WARN","msg":"hello","name":"X-Cart-Controller","object":{"inner key":"q\"\\\n"}}"#,
    );
    assert_eq!(metrics.get(r#"seen_total{a="shop",b="none",c="q\"\\\n/$X-Cart-Controller",absent="",level="warning"}"#), Some(1.0));
}

#[test]
fn values_are_converted_by_unit_and_bucketed() {
    let rules = r"
metrics:
  took_seconds: {type: histogram, buckets: [0, 0.5, 60]}
  bytes_total: {type: counter}
rules:
  - name: done
    match: {message: done}
    record: [{metric: took_seconds, value: $took, unit: ms}, {metric: bytes_total, value: 2.5}]
";
    let metrics = run_rules(
        rules,
        &[
            "0 msg=done took=0",
            "0 msg=done took=500",
            "0 msg=done took=1m4s",
            "0 msg=done took=soon",
            "0 msg=done took=-1",
            "0 msg=done",
        ],
    );
    assert_eq!(
        ["0.0", "0.5", "60.0", "+Inf"]
            .map(|bound| metrics.get_total(&format!("took_seconds_bucket{{le=\"{bound}\"}}"))),
        [1.0, 2.0, 2.0, 3.0]
    );
    assert_eq!(
        (metrics.get_total("took_seconds_sum"), metrics.get_total("bytes_total")),
        (64.5, 15.0)
    );
}

#[test]
fn a_value_that_does_not_parse_is_skipped_and_counted() {
    let directory = TestDirectory::new();
    directory
        .write("a.log", "level=info msg=\"reconcile complete\" controller=c elapsedMillis=soon\n");
    assert_contains_all(
        &directory.run_ctrlog("scan a.log").stderr,
        &["skipped 1 value (unparsable)"],
    );
    assert_eq!(
        directory
            .start_exporter("a.log")
            .scrape_metrics()
            .get_total(r#"ctrlog_values_skipped_total{reason="unparsable"}"#),
        1.0
    );
}

#[test]
fn gauges_support_keep_and_clear() {
    let rules = r"
metrics:
  last: {type: gauge, labels: [queue]}
  least: {type: gauge}
  most: {type: gauge}
  never: {type: gauge}
rules:
  - name: depth
    match: {message: depth}
    record: [{metric: last, value: $n}, {metric: least, value: $n, keep: min}, {metric: most, value: $n, keep: max}]
  - {name: closed, match: {message: closed}, clear: [last, never]}
";
    let lines = [
        "0 msg=depth queue=a n=5",
        "1 msg=depth queue=b n=9",
        "2 msg=depth queue=c n=-2",
        "3 msg=depth queue=a n=3",
        "4 msg=closed queue=b",
        "5 msg=closed",
    ];
    let metrics = run_rules(rules, &lines[..5]);
    assert_eq!(
        ["last{queue=\"a\"}", "last{queue=\"b\"}", "least", "most", "never"]
            .map(|series| metrics.get(series)),
        [Some(3.0), None, Some(-2.0), Some(9.0), None]
    );
    assert_eq!(run_rules(rules, &lines).get("last"), None);
}

#[test]
fn spans_end_once_and_can_be_reset() {
    let rules = r"
metrics: {span_seconds: {type: histogram}}
rules:
  - {name: start, match: {message: start}}
  - {name: abort, match: {message: abort}, reset: [start]}
  - {name: end, match: {message: end}, record: {metric: span_seconds, value: {since: start, by: [$id]}}}
";
    let measure_spans = |lines: &[&str]| {
        ["span_seconds_count", "span_seconds_sum"]
            .map(|series| run_rules(rules, lines).get_total(series))
    };
    assert_eq!(
        measure_spans(&[
            "0 msg=start id=a",
            "1 msg=start id=b",
            "4 msg=end id=a",
            "8 msg=end id=a",
            "9 msg=end id=b"
        ]),
        [2.0, 12.0]
    );
    assert_eq!(
        measure_spans(&[
            "0 msg=start id=a",
            "1 msg=start id=b",
            "2 msg=abort id=a",
            "4 msg=end id=a",
            "9 msg=end id=b"
        ]),
        [1.0, 8.0]
    );
    assert_eq!(
        measure_spans(&[
            "0 msg=start id=a",
            "1 msg=start id=b",
            "2 msg=abort",
            "4 msg=end id=a",
            "9 msg=end id=b"
        ]),
        [0.0, 0.0]
    );
    assert_eq!(measure_spans(&["5 msg=start id=a", "4 msg=end id=a"]), [0.0, 0.0]);
}

#[test]
fn once_drops_repeats() {
    let count_events = |once: &str, lines: &[&str]| {
        run_rules(&format!("metrics: {{seen_total: {{type: counter}}}}\nrules: [{{name: seen, match: {{text: boom}}, once: {once}, record: {{metric: seen_total}}}}]"), lines).get_total("seen_total")
    };
    let lines = [
        "0 msg=a err=boom id=1",
        "0 msg=b err=boom id=1",
        "1 msg=a err=boom id=1",
        "1 msg=b err=boom id=1",
        "1 msg=b err=boom id=2",
        "3 msg=c err=boom id=1",
    ];
    assert_eq!(count_events("{within: 1s}", &lines), 2.0);
    assert_eq!(count_events("{by: [$id], within: 1s}", &lines), 3.0);
    assert_eq!(count_events("{by: [$id], within: 1s, across: statements}", &lines), 4.0);
    assert_eq!(
        count_events(
            "{by_if_present: $id, within: 1s}",
            &["0 msg=boom", "0 msg=boom id=1", "0 msg=boom id=2", "0 msg=boom"]
        ),
        2.0
    );
    let create_burst = |message: &str| vec![format!("0 msg={message} err=boom"); 500];
    let lines = [create_burst("a"), create_burst("b")].concat();
    assert_eq!(
        count_events(
            "{within: 1s, across: statements}",
            &lines.iter().map(String::as_str).collect::<Vec<_>>()
        ),
        500.0
    );
}

#[test]
fn after_requires_an_earlier_match() {
    let rules = r"
metrics: {seen_total: {type: counter}}
rules:
  - {name: warned, match: {message: warn}}
  - {name: seen, match: {message: exit, after: {rule: warned, within: 5s}}, record: {metric: seen_total}}
";
    assert_eq!(
        run_rules(rules, &["0 msg=exit", "1 msg=warn", "2 msg=exit", "6 msg=exit", "7 msg=exit"])
            .get_total("seen_total"),
        2.0
    );
}

#[test]
fn a_users_rule_or_metric_replaces_the_built_in_one() {
    let rules = r"
metrics: {controller_throttle_wait_seconds: {type: histogram, buckets: [7]}}
rules: [{name: conflict, match: {message: clash}, record: {metric: controller_conflicts_total}}]
";
    let metrics = count_log(
        &create_config("all", rules),
        "clash\nOperation cannot be fulfilled on pods \"a\"\nThrottling request took 2s, request: GET:x\n",
    );
    assert_eq!(metrics.get_label_values("controller_conflicts_total", "resource"), [""]);
    assert_eq!(
        metrics.get_label_values("controller_throttle_wait_seconds_bucket", "le"),
        ["+Inf", "7"]
    );
}

fn count_with_rules(rules: &str, log: &str) -> crate::support::Metrics {
    crate::fixture::count_log(&crate::fixture::create_config("none", rules), log)
}

#[test]
fn logrus_line_without_a_message_matches() {
    for condition in ["fields: {level: error}", "message: '^time='", "level: error"] {
        let rules = format!(
            "metrics: {{m_total: {{type: counter}}}}\nrules: [{{name: r, match: {{{condition}}}, record: {{metric: m_total}}}}]"
        );
        let metrics =
            count_with_rules(&rules, "time=\"2025-04-12T09:15:02Z\" level=error code=7\n");
        assert_eq!(metrics.get_total("m_total"), 1.0, "{condition}");
    }
}

#[test]
fn millicores_are_not_minutes_and_no_sum_is_infinite() {
    let rules = "metrics: {cpu_cores: {type: gauge}, sum_total: {type: counter}}\nrules:\n\
        - {name: a, match: {fields: {cpu: ''}}, record: {metric: cpu_cores, value: $cpu}}\n\
        - {name: b, match: {fields: {n: ''}}, record: {metric: sum_total, value: $n}}";
    let directory = TestDirectory::new();
    directory.write("rules.yaml", rules);
    directory.write("a.log", "level=info msg=a cpu=500m n=1.7e308\nlevel=info msg=a n=1.7e308\n");
    let run = directory.run_ctrlog("scan --builtin none --rules rules.yaml a.log");
    assert_eq!(run.stderr.matches("skipped").count(), 2, "{}", run.stderr);
    let metrics = directory.run_scan("--builtin none --rules rules.yaml a.log");
    assert!(metrics.get("cpu_cores").is_none() && metrics.get_total("sum_total").is_finite());
}

#[test]
fn clock_step_or_gradual_drift_does_not_change_the_renew_period() {
    let single_outlier: fn(u32) -> f64 = |renewal| if renewal == 100 { 1.5 } else { 2.0 };
    let gradual_drift: fn(u32) -> f64 =
        |renewal| 2.0 + f64::from(renewal.saturating_sub(20)) / 1000.0;
    for interval in [single_outlier, gradual_drift] {
        let mut time = 1_744_449_300.0;
        let lines = (0..1800).map(|renewal| {
            time += interval(renewal);
            format!("{{\"level\":\"info\",\"ts\":{time:.3},\"msg\":\"successfully renewed lease a/b\"}}\n")
        });
        let metrics =
            crate::fixture::count_log(&crate::fixture::BUILTIN_CONFIG, lines.collect::<String>());
        assert_eq!(metrics.get_total("controller_lease_renew_period_seconds"), 2.0);
    }
}
