//! Tests the findings, the escaping and the output files of `ctrlog report`.

use serde_json::Value;

use crate::support::{
    CommandOutput, HIT_RULES, SAMPLE_LOG_PATH, TestDirectory, assert_contains_all,
};

fn run_json_report(directory: &TestDirectory, arguments: &str) -> Value {
    serde_json::from_str(
        &directory.run_ctrlog(&format!("report --json {arguments}")).expect_success(),
    )
    .unwrap()
}

fn get_finding_names(report: &Value) -> Vec<&str> {
    report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["name"].as_str().unwrap())
        .collect()
}

#[test]
fn inferred_year_is_reported_as_assumed() {
    let directory = TestDirectory::new();
    assert_contains_all(
        &directory.run_ctrlog("report SAMPLE").expect_success(),
        &["the year is assumed"],
    );
    assert_eq!(run_json_report(&directory, "--year 2025 SAMPLE")["year_is_assumed"], false);
}

#[test]
fn sample_report_has_stall_and_lease_loss_findings_with_evidence() {
    let (directory, log) =
        (TestDirectory::new(), std::fs::read_to_string(SAMPLE_LOG_PATH).unwrap());
    let report = run_json_report(&directory, "SAMPLE");
    assert_eq!(
        get_finding_names(&report)[..3],
        ["lease-lost", "lease-renew-failed", "lease-renewal-late"]
    );
    assert!(!get_finding_names(&report).contains(&"lease-healthy"));
    let get_evidence_line = |index: usize| {
        log.lines()
            .nth(report["findings"][index]["evidence"]["line"].as_u64().unwrap() as usize - 1)
            .unwrap()
    };
    assert_contains_all(get_evidence_line(0), &["leaderelection lost"]);
    assert_contains_all(get_evidence_line(2), &["successfully renewed lease"]);
    assert!(report["findings"][2]["max"].as_f64().unwrap() > 6.0);

    let scanned = directory.run_scan("SAMPLE");
    for metric in report["metrics"].as_array().unwrap() {
        let series = format!(
            "{}{}",
            metric["name"].as_str().unwrap(),
            if metric["type"] == "histogram" { "_count" } else { "" }
        );
        assert_eq!(metric["count"].as_f64(), scanned.get(&series), "{series}");
    }
    assert_contains_all(
        &directory.run_ctrlog("report SAMPLE").expect_success(),
        &[
            "critical Leadership was lost",
            "controller-manager.log:",
            "p50 2",
            "█",
            "that no rule explains",
        ],
    );
}

#[test]
fn custom_findings_and_quantiles_are_reported() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", r"
metrics: {job_seconds: {type: histogram, labels: [queue]}}
rules: [{name: job, match: {message: '^job done'}, record: {metric: job_seconds, value: $took}}]
findings: [{name: slow-jobs, title: Jobs were slow, severity: warning, metric: job_seconds, above: 1m30s, by: [queue]}]
");
    directory.write(
        "a.log",
        (1..=100)
            .map(|duration_seconds| {
                format!(
                    "time=2025-04-12T09:15:00Z level=info msg=\"job done\" queue=mail took={duration_seconds}\n"
                )
            })
            .collect::<String>(),
    );
    let report = run_json_report(&directory, "--rules rules.yaml a.log");
    let (finding, metric) = (&report["findings"][0], &report["metrics"][1]);
    assert_eq!(
        (
            &finding["count"],
            &finding["min"],
            &finding["evidence"]["line"],
            &finding["labels"]["queue"]
        ),
        (&10.into(), &91.0.into(), &100.into(), &"mail".into())
    );
    assert_eq!(["p50", "p99", "max"].map(|key| metric[key].as_f64().unwrap()), [50.0, 99.0, 100.0]);
    assert_contains_all(
        &report["not_logged"].to_string(),
        &["controller_lease_renew_interval_seconds", "-v=5"],
    );
}

#[test]
fn unexplained_errors_are_grouped_by_statement() {
    let directory = TestDirectory::new();
    let lines = (0..5).map(|number| {
        format!("level=error msg=\"cannot reach host-{number}\"\nlevel=info msg=fine\n")
    });
    directory.write(
        "a.log",
        lines.collect::<String>()
            + "level=warning msg=other\nlevel=error msg=\"Reconciler error\" controller=c\n",
    );
    let groups = run_json_report(&directory, "a.log")["unexplained"]
        .as_array()
        .unwrap()
        .iter()
        .map(|group| (group["count"].as_u64().unwrap(), group["evidence"]["text"].to_string()))
        .collect::<Vec<_>>();
    assert_eq!(groups, [(5, "\"cannot reach host-0\"".into()), (1, "\"other\"".into())]);
}

#[test]
fn log_text_is_escaped_in_every_output() {
    let directory = TestDirectory::new();
    let unsafe_text = "<script>alert(1)</script>\x1b]0;title\x07\u{9b}2J\u{202e}";
    directory.write("<i>\x07.log", format!("F0412 09:15:02.000000 1 a.go:1] {unsafe_text}\nI0412 09:15:03.000000 1 a.go:1] failed to renew lease {unsafe_text}: x\n"));
    let outputs = [
        directory.run_ctrlog("report --html page.html *.log").expect_success(),
        directory.run_ctrlog("report --json *.log").expect_success(),
        directory.run_ctrlog("explain *.log").expect_success(),
        directory.run_ctrlog("suggest *.log").expect_success(),
        directory.read("page.html"),
    ];
    for output in &outputs {
        assert!(!output.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']), "{output}");
    }
    assert_contains_all(&outputs[4], &["&lt;script&gt;"]);
    assert!(!outputs[4].contains("<script") && !outputs[4].contains("<i>"));
}

#[test]
fn empty_or_unrecognized_log_gets_advice() {
    let directory = TestDirectory::new();
    for (log, advice) in [
        ("", "The log is empty"),
        ("dear diary\n", "No line is in a known format"),
        ("time=2025-04-12T09:15:00Z level=warning msg=hello\n", "ctrlog suggest"),
    ] {
        directory.write("a.log", log);
        assert_contains_all(
            &directory.run_ctrlog("report --html page.html a.log").expect_success(),
            &[advice],
        );
        assert_contains_all(&directory.read("page.html"), &[advice]);
    }
}

#[test]
fn html_report_never_overwrites_a_log() {
    let directory = TestDirectory::new();
    directory.write("a.log", "precious\n");
    directory.run_ctrlog("report --html a.log SAMPLE").assert_fails(2, &["a.log exists"]);
    assert_eq!(directory.read("a.log"), "precious\n");
}

#[test]
fn html_output_is_refused_through_any_path_to_an_input() {
    let directory = TestDirectory::new();
    // These files have HTML names and a doctype, so only the file identity check protects them.
    let log = "<!DOCTYPE html>\nfirst line\n";
    let files = ["in.log", "in.log.1", "in.html", "logs/deep/b.html", "stdin.html"];
    for name in &files {
        directory.write(name, format!("{log}{name}\n"));
    }
    directory.write("rules.html", HIT_RULES);
    directory.write("rules/a.yaml", HIT_RULES);
    directory.write("other.log", "not an input\n");
    directory.create_symlink("link.html", "in.log");
    directory.create_symlink("other-link.html", "other.log");
    directory.create_symlink("alias", "logs");
    for (target, name) in [
        ("in.log", "hard.html"),
        ("in.log.1", "rotation.html"),
        ("rules/a.yaml", "rule.html"),
        ("other.log", "other-hard.html"),
    ] {
        std::fs::hard_link(directory.get_path(target), directory.get_path(name)).unwrap();
    }
    for (output, arguments, reason) in [
        ("link.html", "in.log", "same file"),
        ("hard.html", "in.log", "same file"),
        ("rotation.html", "in.log", "same file"),
        ("logs/../in.html", "./in.html", "same file"),
        ("alias/deep/b.html", "logs", "same file"),
        ("logs/deep/b.html", "logs/*/*.html", "same file"),
        ("rules.html", "--rules rules.html in.log", "same file"),
        ("rule.html", "--rules rules in.log", "same file"),
        ("stdin.html", "-", "standard input"),
        ("other-link.html", "in.log", "not an HTML page"),
        ("other-hard.html", "in.log", "not an HTML page"),
    ] {
        let expected = directory.read(output);
        let mut command = directory.build_command(&format!("report --html {output} {arguments}"));
        command.stdin(std::fs::File::open(directory.get_path("stdin.html")).unwrap());
        CommandOutput::from_command(&mut command).assert_fails(2, &[reason]);
        assert_eq!(directory.read(output), expected, "{output}");
    }
    directory.write("page.html", "previous page");
    directory.create_symlink("latest.html", "page.html");
    directory.run_ctrlog("report --html latest.html in.log").expect_success();
    assert!(directory.read("page.html").starts_with("<!DOCTYPE html>"));
}

#[test]
fn format_controls_reach_no_label_or_output() {
    let format_controls = regex::Regex::new(r"[\p{Cf}\p{Zl}\p{Zp}]").unwrap();
    let all_characters: String = ('\u{80}'..=char::MAX).collect();
    let controls: String = format_controls
        .find_iter(&all_characters)
        .map(|regex_match| regex_match.as_str())
        .collect();
    let name = "a\u{202e}\u{200b}\u{61c}\u{e0041}b";
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    let header = "E0412 09:15:01.000000 1 a.go:1]";
    directory.write(
        &format!("logs/{name}.log"),
        format!("{header} hit k={name}\n{header} successfully acquired lease shop/{name}\nE0412 09:15:02.000000 1 b.go:2] cannot load {controls}\n"),
    );
    directory.write("logs/pods.log", format!("[pod/{name}/{name}] {header} hit k=a\n"));
    let run_command = |command| directory.run_ctrlog(&format!("{command} --rules rules.yaml logs"));
    for command in
        ["scan", "backfill", "explain", "suggest", "report --json", "report --html a.html"]
    {
        let run = run_command(command);
        assert!(!format_controls.is_match(&run.stderr), "{command}: {}", run.stderr);
        let output = run.expect_success();
        assert!(!format_controls.is_match(&output), "{command}: {output}");
    }
    assert!(!format_controls.is_match(&directory.read("a.html")));
    let metrics = directory.run_scan("--rules rules.yaml logs");
    let expected = "a\u{fffd}\u{fffd}\u{fffd}\u{fffd}b";
    assert_eq!(metrics.get_label_values("hits_total", "k"), ["a", expected]);
    assert_eq!(metrics.get_label_values("hits_total", "pod"), [expected]);
    assert_contains_all(&run_command("suggest").expect_success(), &[r"\U000e0041"]);
}

/// maud takes any identifier as markup, so the compiler does not detect a misspelled name.
#[test]
fn html_report_uses_only_known_elements_and_attributes() {
    const KNOWN_NAMES: &str = "a body charset circle class code content cx cy div figcaption figure \
        footer g h1 h2 h3 head height href html http-equiv id lang li line \
        meta name ol p r rect role section span strong style svg table td \
        text title tr transform viewBox width x x1 x2 y y1 y2";
    let directory = TestDirectory::new();
    directory.run_ctrlog("report --html a.html SAMPLE").expect_success();
    let html = directory.read("a.html");
    let tag_pattern = regex::Regex::new(r#"<(\w+)((?: [\w-]+="[^"]*")*)"#).unwrap();
    let attribute_pattern = regex::Regex::new(r#" ([\w-]+)="[^"]*""#).unwrap();
    let mut names = std::collections::BTreeSet::new();
    for tag in tag_pattern.captures_iter(&html) {
        names.insert(tag[1].to_owned());
        names.extend(attribute_pattern.captures_iter(&tag[2]).map(|name| name[1].to_owned()));
    }
    assert_eq!(Vec::from_iter(names).join(" "), KNOWN_NAMES);
}
