//! Tests that the documentation matches the code. `UPDATE_DOCS=1` rewrites the generated files.

use ctrlog::testing::SELF_METRICS;

use crate::fixture::BUILTIN_CONFIG;
use crate::support::{TestDirectory, get_repository_path};

#[track_caller]
fn assert_document_is_current(path: &str, generated: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(get_repository_path(path), generated).unwrap();
    }
    assert!(
        read_document(path) == generated,
        "{path} is out of date; run `UPDATE_DOCS=1 cargo test generated`"
    );
}

fn read_document(path: &str) -> String {
    std::fs::read_to_string(get_repository_path(path)).unwrap()
}

#[test]
fn the_metrics_reference_is_current() {
    const MARKER: &str = "<!-- The rest is generated from the packs. -->\n\n";
    let document = read_document("docs/metrics.md");
    assert_document_is_current(
        "docs/metrics.md",
        &[
            document.split_once(MARKER).unwrap().0,
            MARKER,
            &ctrlog::testing::format_metric_tables(
                &BUILTIN_CONFIG.rules,
                SELF_METRICS.iter().map(|metric| (metric.name, metric.label(), metric.help)),
            ),
        ]
        .concat(),
    );
}

#[test]
fn the_schema_is_current() {
    assert_document_is_current(
        "docs/rules.schema.json",
        &TestDirectory::new().run_ctrlog("schema").expect_success(),
    );
}

#[test]
fn every_flag_is_documented() {
    let (directory, document) = (TestDirectory::new(), read_document("docs/commands.md"));
    for command in ["serve", "scan", "report", "backfill", "explain", "suggest", "check"] {
        let help = directory.run_ctrlog(&format!("{command} --help")).expect_success();
        let flags =
            help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next());
        for flag in flags {
            assert!(document.contains(&format!("--{flag}")), "--{flag}");
        }
    }
}

#[test]
fn the_guides_rule_files_pass_their_examples() {
    let (directory, mut checked_count) = (TestDirectory::new(), 0);
    for document in
        ["docs/writing-rules.md", "docs/rule-reference.md", "docs/from-mtail.md"].map(read_document)
    {
        for file in document
            .split("```yaml\n")
            .skip(1)
            .map(|block| block.split("```").next().unwrap())
            .filter(|block| block.contains("metrics:"))
        {
            directory.write("rules.yaml", file);
            directory.run_ctrlog("check rules.yaml").expect_success();
            checked_count += 1;
        }
    }
    assert!(checked_count >= 2);
}
