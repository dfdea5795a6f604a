//! Tests the `check`, `explain`, `rules` and `completions` commands.

use ctrlog::testing::{Arrival, Engine, EngineConfig, PACKS, now};

use crate::support::{HIT_RULES, TestDirectory, assert_contains_all, get_repository_path};

#[test]
fn the_packs_pass_their_examples_and_all_have_literals() {
    let run = TestDirectory::new().run_ctrlog("check");
    assert_eq!(run.stderr, "");
    assert_contains_all(&run.expect_success(), &[" passed, 0 failed"]);
}

#[test]
fn every_builtin_clause_has_an_example_and_every_pattern_compiles() {
    let config = &crate::fixture::BUILTIN_CONFIG;
    assert!(config.rules.patterns.iter().all(|pattern| pattern.group_finder().is_some()));
    let examples: Vec<_> =
        config.rules.rules.iter().flat_map(|rule_index| &rule_index.examples).collect();
    let has_matching_example = |config: &EngineConfig, rule_index: usize| {
        let mut engine = Engine::new(config);
        examples.iter().any(|example| {
            let log = (example.log.as_bytes(), Arrival::Before(now()));
            let mut router = crate::fixture::route_blocks(&mut engine, &example.source, &[log]);
            router.counters.match_counts[rule_index]
                + ctrlog::testing::AuditMerger::merge_single_stream(&mut router, &mut engine)
                    .counters
                    .match_counts[rule_index]
                > 0
        })
    };
    let clauses_without_examples =
        config.rules.iter_clauses().filter(|&(rule_index, clause_index)| {
            let mut rules = crate::fixture::load_rules("all", "");
            let other_clauses = rules.rules[rule_index]
                .clauses
                .iter_mut()
                .enumerate()
                .filter(|(index, _)| *index != clause_index);
            for (_, other_clause) in other_clauses {
                other_clause.levels = Default::default();
            }
            // An example covers only the match clause; `audit.rs` tests the `over` threshold.
            rules.rules[rule_index].rate_gate = None;
            !has_matching_example(
                &EngineConfig::new(rules, config.limits, config.timestamp_defaults.clone()),
                rule_index,
            )
        });
    assert_eq!(
        clauses_without_examples
            .map(|(rule_index, clause_index)| config.rules.rules[rule_index].clauses[clause_index]
                .location
                .to_string())
            .collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn each_pack_is_built_in_and_works_alone_as_a_users_file() {
    assert_eq!(std::fs::read_dir(get_repository_path("rules")).unwrap().count(), PACKS.len());
    let directory = TestDirectory::new();
    let list = directory.run_ctrlog("rules").expect_success();
    for pack in PACKS {
        let metric = if pack.name == "formats" { "" } else { "  controller_" };
        assert_contains_all(&list, &[&format!("{}: {}\n{metric}", pack.name, pack.description())]);
        directory.write(
            "copy.yaml",
            directory.run_ctrlog(&format!("rules {}", pack.name)).expect_success(),
        );
        directory.run_ctrlog("check --builtin none copy.yaml").expect_success();
    }
    directory.run_ctrlog("rules hve").assert_fails(2, &["hive"]);
}

#[test]
fn a_failing_example_shows_expected_against_actual() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", format!("{HIT_RULES}    examples:\n      - {{log: hit k=b, expect: {{'hits_total{{k=\"a\"}}': 1, hit_total: 1}}}}\n      - log: hit k=b\n      - log: miss\n"));
    let run = directory.run_ctrlog("check rules.yaml");
    assert_eq!(run.exit_code, Some(2));
    assert_contains_all(
        &run.stdout,
        &[
            "rules.yaml:9:15",
            "expected: 1\n    actual:   0",
            "no rule records this metric",
            "hits_total{k=\"b\"} 1",
            "matches of the rule",
            "1 example passed, 2 failed",
        ],
    );
}

#[test]
fn rule_without_a_literal_causes_a_warning() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", r"rules: [{name: vague, match: {message: '^\w+ \d+$'}}]");
    let run = directory.run_ctrlog("check rules.yaml");
    assert_contains_all(&run.stderr, &["rules.yaml:1:40", "`vague` has no literal"]);
    run.expect_success();
}

#[test]
fn explain_shows_the_parse_the_matches_and_the_failed_condition() {
    let directory = TestDirectory::new();
    let throttle_line = "I0412 09:15:02.000000 1 request.go:1] \"Waited before sending request\" delay=\"2s\" verb=\"GET\" note=\"\\a\"\n";
    directory.write(
        "a.log",
        format!("{throttle_line}{throttle_line}\nlevel=debug msg=\"reconcile complete\"\n"),
    );
    let output =
        directory.run_ctrlog("explain --year 2025 --rule hive-reconcile a.log").expect_success();
    assert_contains_all(
        &output,
        &[
            "a.log:1: klog, info, 2025-04-12T09:15:02.000000+00:00\n  message  Waited before sending request\n  caller   request.go:1\n  field    delay = 2s\n",
            "note = \\u{7}",
            "rule     client-throttle\n           controller_throttle_wait_seconds{verb=\"GET\"} observes 2\n",
            "client-throttle: duplicate event",
            "entry 1: `message` does not match '^reconcile complete$'",
            "a.log:4: logfmt, debug",
            "elapsedMillis|elapsed",
        ],
    );
    directory
        .run_ctrlog("explain --rule hive-reconcil a.log")
        .assert_fails(2, &["did you mean `hive-reconcile`?"]);
}

#[test]
fn completions_include_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert_contains_all(
            &TestDirectory::new().run_ctrlog(&format!("completions {shell}")).expect_success(),
            &["backfill", "state-dir"],
        );
    }
}
