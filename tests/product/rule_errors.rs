//! Tests that an invalid rule file is rejected with a location and a hint, and that a valid file
//! is accepted in any supported encoding.

use crate::support::{HIT_RULES, TestDirectory};

#[test]
fn each_rule_error_has_a_location_and_a_hint() {
    let metric = "metrics:\n  m_total: {type: counter}\n";
    let format_rule = |body: &str| {
        format!("{metric}rules:\n  - name: r\n    match: {{message: hello}}\n{body}\n")
    };
    let format_overflow_metric = |kind: &str, kept_labels: &str| {
        let name = if kind == "counter" { "m_total" } else { "m" };
        format!(
            "metrics:\n  {name}:\n    type: {kind}\n    keep_on_overflow: [{kept_labels}]\n    labels: [a, b]\n"
        )
    };
    let cases = [
        (format_rule("    recrod: []"), "6:5", "record"),
        (format!("{metric}rules:\n  - name: r\n    match:\n      - mesage: x\n"), "6:9", "message"),
        (
            format!("{metric}rules:\n  - name: r\n    match: {{message: 'a(b'}}\n"),
            "5:22",
            "unclosed group",
        ),
        (format_rule("    record: [{metric: m_totl}]"), "6:23", "did you mean `m_total`?"),
        (format_rule("    record: [{metric: other}]"), "6:23", "declare it under `metrics`"),
        (
            format_rule("    record: [{metric: m_total, labels: {k: x}}]"),
            "6:41",
            "add it to the metric's `labels`",
        ),
        (format_rule("    record: [{metric: m_total, value: took}]"), "6:39", "write `$took`"),
        (
            format_rule("    record: [{metric: m_total, value: {since: q}}]"),
            "6:47",
            "not a loaded rule",
        ),
        (format_rule("    once: {within: soon}"), "6:20", "such as `500ms`"),
        (format_rule("    clear: [m_total]"), "6:13", "only a gauge"),
        (format_rule("  - {name: r, match: {}}"), "6:12", "already defined at rules.yaml:4:11"),
        (format_rule("    unless: {level: severe}"), "6:21", "the levels are debug, info"),
        ("metrics:\n  m_total: {type: counter, labels: [pod]}\n".into(), "2:37", "reserved"),
        ("metrics:\n  m: {type: histogram, buckets: [1, 5, 2]}\n".into(), "2:40", "must ascend"),
        (format_overflow_metric("counter", "c"), "4:24", "add it to the metric's `labels`"),
        (format_overflow_metric("counter", "a, b"), "4:27", "omit at least one"),
        (format_overflow_metric("gauge", "a"), "4:24", "a gauge has no overflow series"),
        ("metrics:\n  m: {type: counter}\n".into(), "2:3", "rename it to `m_total`"),
        ("metrics:\n  m: {type: summary}\n".into(), "2:13", "histogram"),
        ("metrics:\n  m: {type: gauge}\n  m: {type: gauge}\n".into(), "3:3", "uplicate"),
        (
            "metrics:\n  m: {type: histogram}\n  m_count: {type: gauge}\n".into(),
            "3:3",
            "would have the same name",
        ),
        ("# é\nrules:\n\t- name: r\n".into(), "3:", "tab"),
    ];
    for (text, location, hint) in cases {
        let directory = TestDirectory::new();
        directory.write("rules.yaml", &text);
        // The log does not exist, which verifies that rules are validated before inputs.
        for command in [
            "check rules.yaml",
            "scan --rules rules.yaml missing.log",
            "serve --rules rules.yaml missing.log",
        ] {
            directory
                .run_ctrlog(command)
                .assert_fails(2, &[&format!("rules.yaml:{location}"), hint]);
        }
    }
}

#[test]
fn duplicate_metric_across_files_is_rejected() {
    let directory = TestDirectory::new();
    directory.write("rules/a.yaml", HIT_RULES);
    directory.write("rules/b.yml", "metrics: {hits_total: {type: counter}}");
    directory
        .run_ctrlog("check rules")
        .assert_fails(2, &["rules/b.yml:1:11", "already declared at rules/a.yaml:3:3"]);
}

#[test]
fn limits_refuse_a_huge_file_or_pattern() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    directory
        .run_ctrlog("check rules.yaml --limit.rule-file-bytes 50")
        .assert_fails(2, &["--limit.rule-file-bytes"]);
    directory.write("rules.yaml", "rules: [{name: r, match: {message: '((a{100}){100}){100}'}}]");
    directory
        .run_ctrlog("check rules.yaml")
        .assert_fails(2, &["rules.yaml:1:36", "--limit.regex-bytes"]);
    directory.run_ctrlog("check missing.yaml").assert_fails(2, &["missing.yaml"]);
}

#[test]
fn rule_file_encoding_and_whitespace_do_not_change_results() {
    let directory = TestDirectory::new();
    directory.write("a.log", "hit k=a\n");
    let windows_text = format!("\u{feff}{}", HIT_RULES.replace('\n', "\r\n"));
    let encoded_files: [Vec<u8>; 4] = [
        windows_text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows_text.into(),
        format!("# a title\n---{}\n...\n", HIT_RULES.replace('\n', "  \n\n")).into(),
        HIT_RULES.replace("rules:", "---\nrules:").into(),
    ];
    for bytes in encoded_files {
        directory.write("rules.yaml", bytes);
        assert_eq!(directory.run_scan("--rules rules.yaml a.log").hit_count(), 1);
    }
}

#[test]
fn rule_file_with_excessive_expansion_is_rejected() {
    let format_nested_rule = |level| {
        format!("  - &a{level} {{unless: [{}]}}\n", vec![format!("*a{}", level - 1); 9].join(", "))
    };
    let aliases = format!(
        "rules:\n- name: r\n  match:\n  - &a0 {{message: a}}\n{}",
        (1..9).map(format_nested_rule).collect::<String>()
    );
    let names: Vec<_> = (0..100_000).map(|label| format!("l{label}")).collect();
    let labels = format!("metrics: {{m_total: {{type: counter, labels: [{}]}}}}", names.join(","));
    let format_rule =
        |number| format!("- {{name: r{number}, match: {{message: '(?u)\\w{{50}}{number}'}}}}\n");
    let patterns = format!("rules:\n{}", (0..1000).map(format_rule).collect::<String>());
    for (rules, cause) in
        [(aliases, "alias"), (labels, "rules.yaml"), (patterns, "--limit.regex-bytes")]
    {
        let directory = TestDirectory::new();
        directory.write("rules.yaml", rules);
        directory.run_ctrlog("check rules.yaml").assert_fails(2, &[cause]);
    }
}
