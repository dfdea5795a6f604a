//! Tests that `--log.level debug` logs the reason for each classification of a file.

use crate::support::{HIT_RULES, TestDirectory, generate_hits, wait_until};

#[test]
fn debug_log_explains_copies_rotations_and_gaps() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    directory.write("a.log", "");
    let exporter = directory.start_exporter("a.log --rules rules.yaml --log.level debug");
    let append_hits = |expected_total: usize| {
        directory.append("a.log", generate_hits(5));
        wait_until("the hits", || {
            (exporter.scrape_metrics().hit_count() == expected_total).then_some(())
        });
    };
    let wait_for_message = |message: &str| {
        wait_until(message, || {
            exporter.scrape_metrics();
            exporter.process.read_log().contains(message).then_some(())
        });
    };
    append_hits(5);

    directory.copy("a.log", "a.log.2");
    wait_for_message("a.log.2\" is a copy: it is a prefix of");

    directory.rename("a.log", "a.log.1");
    append_hits(10);
    wait_for_message("a.log.1\" is a rotation: it has the inode of the previous current file");

    directory.write("a.log", "");
    append_hits(15);
    wait_for_message("Detected: the file was deleted or truncated, and no complete copy exists");
}
