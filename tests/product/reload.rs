//! Tests rule reloads in a running exporter, by signal, file change and HTTP request.

use crate::support::{
    Exporter, HIT_RULES, Metrics, Signal, TestDirectory, assert_contains_all, generate_hits,
    wait_until,
};

const RELOAD_SUCCESS_METRIC: &str = "ctrlog_config_last_reload_successful";

fn build_extended_rules() -> String {
    format!(
        "{HIT_RULES}---\nmetrics: {{added_total: {{type: counter}}}}\nrules: [{{name: added, match: {{message: hit}}, record: {{metric: added_total}}}}]\n"
    )
}

fn wait_for_metrics(exporter: &Exporter, is_done: impl Fn(&Metrics) -> bool) -> Metrics {
    wait_until("the reload", || Some(exporter.scrape_metrics()).filter(&is_done))
}

#[test]
fn values_survive_an_added_rule_a_broken_file_and_a_removed_rule() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    directory.append("a.log", generate_hits(3));
    let exporter = directory.start_exporter("--rules rules.yaml a.log");
    let reload_rules = |text: &str| {
        directory.write("new.yaml", text);
        directory.rename("new.yaml", "rules.yaml");
        exporter.process.send_signal(Signal::HUP);
    };
    reload_rules(&build_extended_rules());
    wait_for_metrics(&exporter, |metrics| metrics.get("added_total").is_some());
    directory.append("a.log", generate_hits(2));
    let metrics = exporter.scrape_metrics();
    assert_eq!((metrics.hit_count(), metrics.get_total("added_total")), (5, 2.0));

    reload_rules("rules: [broken");
    let metrics_after_failure =
        wait_for_metrics(&exporter, |metrics| metrics.get_total(RELOAD_SUCCESS_METRIC) == 0.0);
    assert_eq!(metrics_after_failure.into_log_samples(), metrics.into_log_samples());
    assert_contains_all(&exporter.process.read_log(), &["cannot reload the rules", "rules.yaml:1"]);

    reload_rules(HIT_RULES);
    let metrics =
        wait_for_metrics(&exporter, |metrics| metrics.get_total(RELOAD_SUCCESS_METRIC) == 1.0);
    assert_eq!(
        (
            metrics.hit_count(),
            metrics.get("added_total"),
            metrics.get_total(r#"ctrlog_rule_matches_total{rule="hit"}"#)
        ),
        (5, None, 5.0)
    );
}

#[test]
fn config_map_symlink_swap_triggers_a_reload() {
    let directory = TestDirectory::new();
    directory.write("rules/..1/rules.yaml", HIT_RULES);
    directory.write("rules/..2/rules.yaml", build_extended_rules());
    directory.create_symlink("rules/..data", "rules/..1");
    directory.create_symlink("rules/rules.yaml", "rules/..data/rules.yaml");
    directory.append("a.log", generate_hits(3));
    let exporter = directory.start_exporter("--rules rules a.log");
    directory.create_symlink("rules/..data", "rules/..2");
    assert_eq!(
        wait_for_metrics(&exporter, |metrics| metrics.get("added_total").is_some()).hit_count(),
        3
    );
}

#[test]
fn a_post_reloads_only_if_it_is_enabled() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    assert_eq!(
        directory.start_exporter("a.log").send_request("POST", "/-/reload", &[]).status,
        404
    );
    let exporter = directory.start_exporter(
        "--rules rules.yaml --web.enable-lifecycle --limit.rule-file-bytes 999 a.log",
    );
    assert_eq!(
        ["GET", "POST"].map(|method| exporter.send_request(method, "/-/reload", &[]).status),
        [405, 200]
    );
    directory.write("rules.yaml", "#".repeat(1000));
    assert_eq!(exporter.send_request("POST", "/-/reload", &[]).status, 500);
    assert!(
        exporter.scrape_metrics().get_total(r#"ctrlog_limit_hits_total{limit="rule-file-bytes"}"#)
            >= 1.0
    );
}
