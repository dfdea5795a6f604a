//! Tests standard input and named pipes as inputs of `ctrlog serve`.

use std::io::Write;
use std::process::Stdio;

use crate::support::{Exporter, HIT_RULES, TestDirectory, generate_hits, wait_until};

fn make_pipe(directory: &TestDirectory) {
    rustix::fs::mkfifoat(rustix::fs::CWD, directory.get_path("pipe"), rustix::fs::Mode::RWXU)
        .unwrap();
}

#[test]
fn standard_input_is_read_by_each_scrape_and_served_after_it_ends() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    let mut command = directory.build_command(
        "serve --web.listen-address 127.0.0.1:0 --rules rules.yaml --state-dir state -",
    );
    command.stdin(Stdio::piped());
    let mut exporter = Exporter::start(command);
    let mut stdin = exporter.process.child.stdin.take().unwrap();
    for total in 1..=20 {
        stdin.write_all(generate_hits(1).as_bytes()).unwrap();
        assert_eq!(exporter.scrape_metrics().hit_count(), total);
    }
    stdin.write_all((generate_hits(300_000) + "hit k=unended").as_bytes()).unwrap();
    drop(stdin);
    let metrics = wait_until("the end of input", || {
        Some(exporter.scrape_metrics())
            .filter(|metrics| metrics.get("ctrlog_source_present") == Some(0.0))
    });
    assert_eq!(metrics.get_total(r#"hits_total{source="stdin"}"#), 300_021.0);
    exporter.stop();
    assert_eq!(
        directory
            .start_exporter("--rules rules.yaml --state-dir state -")
            .scrape_metrics()
            .hit_count(),
        0,
        "a pipe is never saved"
    );
}

#[test]
fn named_pipe_accepts_successive_writers_and_can_be_recreated() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    make_pipe(&directory);
    let exporter = directory.start_exporter("--rules rules.yaml pipe");
    for total in [2, 4, 6] {
        directory.append("pipe", generate_hits(2));
        assert_eq!(exporter.scrape_metrics().hit_count(), total);
    }
    directory.append("pipe", generate_hits(1));
    directory.remove("pipe");
    make_pipe(&directory);
    directory.append("pipe", generate_hits(1));
    assert_eq!(exporter.scrape_metrics().hit_count(), 8);
}

#[test]
fn replaced_pipe_leaks_no_resources_and_a_replacement_file_is_read() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    make_pipe(&directory);
    let exporter = directory.start_exporter("--rules rules.yaml pipe");
    let count_threads_and_descriptors = || {
        let count_entries = |kind| {
            std::fs::read_dir(format!("/proc/{}/{kind}", exporter.process.child.id()))
                .unwrap()
                .count()
        };
        count_entries("task") + count_entries("fd")
    };
    exporter.scrape_metrics();
    let initial_count = count_threads_and_descriptors();
    for _ in 0..50 {
        directory.remove("pipe");
        make_pipe(&directory);
        exporter.scrape_metrics();
    }
    wait_until("threads and descriptors to go", || {
        (count_threads_and_descriptors() < initial_count + 8).then_some(())
    });
    directory.remove("pipe");
    directory.write("pipe", generate_hits(2));
    wait_until("the file to be read", || {
        (exporter.scrape_metrics().hit_count() == 2).then_some(())
    });
}
