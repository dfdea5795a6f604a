//! Tests custom formats, expressions, time windows and the stateful rule keys.

use std::sync::Arc;

use crate::fixture::{FollowerFixture, count_log, create_config, load_rules};
use crate::support::{TestDirectory, assert_contains_all};

fn format_line(second: f64, fields: &str) -> String {
    let time =
        jiff::Timestamp::from_millisecond(1_744_449_300_000 + (second * 1000.0) as i64).unwrap();
    format!("time={time} level=info {fields}\n")
}

fn format_rule_file(metric: &str, rules: &str) -> String {
    format!("metrics: {{{metric}}}\nrules: [{rules}]")
}

#[test]
fn value_expressions_are_evaluated() {
    for (entry, fields, expected) in [
        ("value: '$a / $b + 1'", "a=9 b=2", Some(5.5)),
        ("value: '($a-$b)*-2'", "a=9 b=2", Some(-14.0)),
        ("value: '$a - $b - 1e-1'", "a=1m30s b=500ms", Some(89.4)),
        ("value: 'time - $a'", "a=2025-04-12T11:14:59.999999+02:00", Some(0.000001)),
        ("value: '${a}ms * 2'", "a=250", Some(0.5)),
        ("value: '$a / 1Ki', unit: bytes", "a=\"1.5 MiB\"", Some(1536.0)),
        ("value: '$a + $b', unit: bytes", "a=2kB b=48", Some(2048.0)),
        ("value: '$a + $b', unit: quantity", "a=500m b=2Ki", Some(2048.5)),
        ("value: '${a.b.c.1} * 2'", "a={\"b.c\":[1,4]}", Some(8.0)),
        ("value: '$a / $b'", "a=1 b=0", None),
        ("value: '$a + $b'", "a=1", None),
    ] {
        let rules = format_rule_file(
            "x: {type: gauge}",
            &format!("{{name: r, match: {{message: hit}}, record: {{metric: x, {entry}}}}}"),
        );
        assert_eq!(
            count_log(
                &create_config("none", &rules),
                format_line(0.0, &format!("msg=hit {fields}"))
            )
            .get("x"),
            expected,
            "{entry}"
        );
    }
}

#[test]
fn comparison_expressions_are_evaluated() {
    for (when, expected) in [
        ("$code >= 500", 1.0),
        ("$code < 500 or $took > 1s and $took <= 1500ms", 1.0),
        ("($code < 500 or $took > 1s) and $took != 1.5", 0.0),
        ("$absent > 1 or $code == 503", 1.0),
        ("$absent != 1", 0.0),
    ] {
        let rules = format_rule_file(
            "x_total: {type: counter}",
            &format!(
                "{{name: r, match: {{message: hit, when: '{when}'}}, record: {{metric: x_total}}}}"
            ),
        );
        assert_eq!(
            count_log(
                &create_config("none", &rules),
                format_line(0.0, "msg=hit code=503 took=1.5s")
            )
            .get_total("x_total"),
            expected,
            "{when}"
        );
    }
}

#[test]
fn a_bad_expression_or_format_is_refused_with_its_column() {
    let directory = TestDirectory::new();
    let format_when_rule = |text: &str| format!("rules:\n- name: r\n  match: {{when: '{text}'}}");
    for (rules, phrases) in [
        (format_when_rule("$a > (1 + 2"), ["rules.yaml:3:23", "is not closed"]),
        (format_when_rule("$a $b"), ["rules.yaml:3:21", "operator is missing"]),
        (format_when_rule("$a > 1 and 2"), ["rules.yaml:3:25", "a comparison on each side"]),
        (format_when_rule("$a > big"), ["rules.yaml:3:23", "write `$big`"]),
        (format_when_rule("$a + 1"), ["rules.yaml:3:18", "expected a comparison"]),
        (format_when_rule("elapsed > 1"), ["rules.yaml:3", "`after`"]),
        (format_when_rule(&"(".repeat(9000)), ["rules.yaml:3", "200 values"]),
        (
            "formats: [{name: a, pattern: '(?<time>.+)', time: '%H:%M'}]".into(),
            ["rules.yaml:1", "no month and day"],
        ),
        (
            "rules: [{name: r, match: {format: acess}}]".into(),
            ["rules.yaml:1", "matches no format"],
        ),
        (
            "rules: [{name: r, match: {is: of-a-controler}}]".into(),
            ["rules.yaml:1", "`of-a-controller`?"],
        ),
        ("rules: [{name: r, match: {}, cancel: [r]}]".into(), ["rules.yaml:1", "no `delay`"]),
    ] {
        directory.write("rules.yaml", rules);
        directory.run_ctrlog("check rules.yaml").assert_fails(2, &phrases);
    }
}

#[test]
fn example_fails_if_its_timestamp_does_not_match_the_time_format() {
    let directory = TestDirectory::new();
    let format_rules = |time_format: &str| {
        format!(
            "formats: [{{name: till, pattern: '^<(?<time>[^>]+)> (?<message>.*)', time: '{time_format}'}}]
metrics: {{sales_total: {{type: counter}}}}
rules:
  - name: sale
    match: {{format: till}}
    record: {{metric: sales_total}}
    examples: [{{log: '<25.04.2025 09:15> sold', expect: {{sales_total: 1}}}}]"
        )
    };
    directory.write("rules.yaml", format_rules("%d.%m.%Y %H:%M"));
    directory.run_ctrlog("check rules.yaml").expect_success();
    directory.write("rules.yaml", format_rules("%m.%d.%Y %H:%M"));
    let run = directory.run_ctrlog("check rules.yaml");
    assert_eq!(run.exit_code, Some(2));
    assert_contains_all(
        &(run.stdout + &run.stderr),
        &["`till` cannot read the time `25.04.2025 09:15`"],
    );
}

#[test]
fn gauge_sums_signed_values_and_labels_are_rewritten() {
    let rules = format_rule_file(
        "open: {type: gauge, labels: [path], clean: {path: {replace: {pattern: '/[0-9]+(/|$)', with: '/ID$1'}}}}",
        "{name: r, match: [{message: opened, set: {by: '1'}}, {message: closed, set: {by: '-1'}}], record: {metric: open, value: $by, keep: sum}}",
    );
    let log = [
        "opened path=/carts/1/items/2",
        "opened path=/carts/3/items/4",
        "opened path=/",
        "closed path=/carts/1/items/2",
    ];
    let metrics = count_log(
        &create_config("none", &rules),
        log.map(|line| format_line(0.0, &format!("msg={line}"))).concat(),
    );
    assert_eq!(
        ["/carts/ID/items/ID", "/"].map(|path| metrics.get(&format!("open{{path=\"{path}\"}}"))),
        [Some(1.0); 2]
    );
}

#[test]
fn idle_series_expires_by_log_time_or_wall_clock() {
    let text = format_rule_file(
        "x_total: {type: counter, labels: [k], expire: 10m}",
        "{name: r, match: {message: hit}, record: {metric: x_total}}",
    );
    let log = [(0.0, "a"), (1.0, "b"), (500.0, "c"), (700.0, "a")]
        .map(|(second, key)| format_line(second, &format!("msg=hit k={key}")))
        .concat();
    let metrics = count_log(&create_config("none", &text), &log);
    assert_eq!(
        (metrics.get_label_values("x_total", "k"), metrics.get_total("x_total")),
        (vec!["a".to_owned(), "c".into()], 2.0)
    );

    let mut fixture = FollowerFixture::with_rules("a.log", Arc::new(load_rules("none", &text)));
    fixture.directory.write("a.log", log);
    fixture.scrape_metrics();
    fixture.simulate_crash();
    fixture.scrape_metrics();
    fixture.skip_seconds(450);
    assert_eq!(fixture.scrape_metrics().get_label_values("x_total", "k"), ["a"]);
}

#[test]
fn delayed_value_is_cancelled_by_key_and_survives_a_crash() {
    let text = format_rule_file(
        "x_total: {type: counter}",
        "{name: failed, match: {message: failed}, delay: {for: 5s, by: [$job]}, record: {metric: x_total}},
         {name: retried, match: {message: retried}, cancel: [failed]}",
    );
    let log = [
        (0.0, "failed job=a"),
        (1.0, "failed job=b"),
        (4.0, "retried job=a"),
        (6.5, "retried job=b"),
        (7.0, "failed job=c"),
    ];
    let log = log.map(|(second, fields)| format_line(second, &format!("msg={fields}"))).concat();
    assert_eq!(count_log(&create_config("none", &text), &log).get_total("x_total"), 2.0);

    let mut fixture = FollowerFixture::with_rules("a.log", Arc::new(load_rules("none", &text)));
    fixture.directory.write("a.log", log);
    fixture.directory.write("rules.yaml", text);
    assert_eq!(fixture.scrape_metrics().get_total("x_total"), 1.0);
    fixture.simulate_crash();
    fixture.scrape_metrics();
    fixture.skip_seconds(7);
    assert_eq!(fixture.scrape_metrics().get_total("x_total"), 2.0);
    assert_contains_all(
        &fixture.directory.run_ctrlog("explain --rules rules.yaml a.log").expect_success(),
        &["recorded in 5s, unless", "a.log:2: the rule's delay has elapsed"],
    );
}

#[test]
fn after_is_scoped_by_key_with_or_without_timestamps() {
    let rules = format_rule_file(
        "x_total: {type: counter}",
        "{name: a, match: {message: sent}},
         {name: b, match: {message: lost, after: {rule: a, by: [$k], within: 1s}}, record: {metric: x_total}}",
    );
    let lines = ["msg=sent k=1", "msg=lost k=2", "msg=lost k=1"];
    for log in
        [lines.map(|line| format_line(0.0, line)), lines.map(|line| format!("level=info {line}\n"))]
    {
        assert_eq!(
            count_log(&create_config("none", &rules), log.concat()).get_total("x_total"),
            1.0,
            "{log:?}"
        );
    }
}

#[test]
fn changed_is_scoped_by_key() {
    let rules = format_rule_file(
        "x_total: {type: counter}",
        "{name: r, match: {message: hit}, changed: {value: $v, by: [$k]}, record: {metric: x_total}}",
    );
    let log = ["k=a v=1", "k=b v=2", "k=a v=1", "k=a v=2", "k=b v=2"]
        .map(|fields| format_line(0.0, &format!("msg=hit {fields}")));
    assert_eq!(count_log(&create_config("none", &rules), log.concat()).get_total("x_total"), 3.0);
}

#[test]
fn time_window_filters_records_and_keeps_intervals_that_start_earlier() {
    let directory = TestDirectory::new();
    directory.write(
        "a.log",
        (0..10)
            .map(|index| {
                format_line(f64::from(index) * 2.0, "msg=\"successfully renewed lease shop/cart\"")
            })
            .collect::<String>(),
    );
    let window = "--timezone +02:00 --since 2025-04-12T11:15:05 --until 2025-04-12T09:15:12Z a.log";
    let metrics = directory.run_scan(window);
    let names = ["lease_renewals_total", "lease_renew_interval_seconds_sum", "log_records_total"];
    assert_eq!(names.map(|name| metrics.get_total(&format!("controller_{name}"))), [4.0, 8.0, 4.0]);
    assert_eq!(
        directory
            .run_ctrlog(&format!("explain {window}"))
            .expect_success()
            .matches("a.log:")
            .count(),
        4
    );
    assert_contains_all(
        &directory.run_ctrlog(&format!("backfill {window}")).expect_success(),
        &["instance=\"backfill\"} 4 1744449315"],
    );
    assert_eq!(
        directory.run_scan("--since 2h a.log").get_total("controller_log_records_total"),
        0.0
    );
    directory
        .run_ctrlog("scan --since 09:15 a.log")
        .assert_fails(2, &["--since", "a date and time"]);
}

#[test]
fn suggest_drafts_a_format_that_reads_the_log() {
    let directory = TestDirectory::new();
    let lines: [fn(u32) -> String; 3] = [
        |line_index| {
            format!(
                "192.0.2.{line_index} - - [12/Apr/2025:11:15:{line_index:02} +0200] \"GET /carts/{line_index} HTTP/1.1\" {} {line_index}0 \"-\" \"curl/8 (x)\"\n",
                200 + line_index % 2 * 300
            )
        },
        |line_index| {
            format!(
                "[Sat Apr 12 09:15:{line_index:02} 2025] [{}] job {line_index} is done\n",
                ["notice", "error"][line_index as usize % 2]
            )
        },
        |line_index| {
            format!(
                "{} 12.04.2025 09:15:{line_index:02} worker{line_index} has finished {}\n",
                ["INFO", "WARN"][line_index as usize % 2],
                "again ".repeat(line_index as usize % 3)
            )
        },
    ];
    for line in lines {
        directory.write("a.log", (10..40).map(line).collect::<String>());
        directory.write("rules.yaml", directory.run_ctrlog("suggest a.log").expect_success());
        directory.run_ctrlog("check rules.yaml").expect_success();
        assert_contains_all(
            &directory.run_ctrlog("explain --rules rules.yaml a.log").expect_success(),
            &["a.log:1: app, ", "2025-04-12T09:15:10.000000+00:00"],
        );
        let counts = directory.run_scan("--rules rules.yaml a.log");
        assert_eq!(
            counts
                .select_series("app_records_total")
                .iter()
                .map(|(_, count)| *count)
                .collect::<Vec<_>>(),
            [15.0; 2]
        );
    }
}

#[test]
fn time_zone_correction_expires_no_series() {
    let text = format_rule_file(
        "x_total: {type: counter, labels: [k], expire: 1h}",
        "{name: r, match: {message: hit}, record: {metric: x_total}}",
    );
    let log = "I0412 07:10:00.000000 1 a.go:1] \"hit\" k=a\n\
               2025-04-12T09:30:00Z stderr F I0412 07:30:00.000000 1 a.go:1] \"hit\" k=b\n";
    assert_eq!(
        count_log(&create_config("none", &text), log).get_label_values("x_total", "k"),
        ["a", "b"]
    );
}
