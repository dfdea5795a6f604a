//! Runs the exporter with a continuous writer, real logrotate and SIGKILL.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::support::{HIT_RULES, TestDirectory, generate_hits};
use crate::tools::run_tool;

/// Appends hits to `logs/a.log` and runs logrotate with `directives` every 400 ms while `run_test`
/// runs. Returns the number of hits written.
fn run_with_rotation(
    directory: &TestDirectory,
    directives: &str,
    run_test: impl FnOnce(),
) -> usize {
    directory.write("rules.yaml", HIT_RULES);
    directory.write(
        "logrotate.conf",
        format!(
            "{} {{\nrotate 9999\nmissingok\n{directives}\n}}\n",
            directory.get_path_string("logs/a.log")
        ),
    );
    let mut log = directory.open("logs/a.log");
    let is_finished = AtomicBool::new(false);
    scope(|threads| {
        let writer = threads.spawn(|| {
            let mut written_count = 0;
            let mut open_time = Instant::now();
            while !is_finished.load(Ordering::Relaxed) {
                log.write_all(generate_hits(1).as_bytes()).unwrap();
                written_count += 1;
                // The writer reopens the log every 40 ms, so it briefly writes to the rotated file.
                // It never creates the log, because logrotate would rename that new file.
                if open_time.elapsed() > Duration::from_millis(40)
                    && let Ok(current) = std::fs::OpenOptions::new()
                        .append(true)
                        .open(directory.get_path("logs/a.log"))
                {
                    log = current;
                    open_time = Instant::now();
                }
                sleep(Duration::from_micros(200));
            }
            written_count
        });
        threads.spawn(|| {
            while !is_finished.load(Ordering::Relaxed) {
                sleep(Duration::from_millis(400));
                run_tool(directory, "logrotate --force --state logrotate.state logrotate.conf");
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(run_test));
        is_finished.store(true, Ordering::Relaxed);
        outcome.unwrap();
        writer.join().unwrap()
    })
}

/// Counts the distinct hits in the log and its rotated files.
fn count_hits_on_disk(directory: &TestDirectory) -> usize {
    let mut lines = HashSet::new();
    for path in
        std::fs::read_dir(directory.get_path("logs")).unwrap().map(|entry| entry.unwrap().path())
    {
        let file = std::fs::File::open(&path).unwrap();
        let mut text = String::new();
        let is_gzip = path.extension().is_some_and(|extension| extension == "gz");
        if is_gzip {
            flate2::read::GzDecoder::new(file).read_to_string(&mut text)
        } else {
            (&file).read_to_string(&mut text)
        }
        .unwrap();
        lines.extend(text.lines().filter(|line| line.starts_with("hit k=a")).map(str::to_owned));
    }
    lines.len()
}

const SERVE_ARGUMENTS: &str = "--rules rules.yaml --state-dir state logs/a.log";

#[test]
#[ignore = "needs logrotate"]
fn keeps_counters_exact_and_monotonic_through_100_kills() {
    let directory = TestDirectory::new();
    let mut max_hit_count = 0;
    let written_count = run_with_rotation(&directory, "create\ncompress\ndelaycompress", || {
        for kill_index in 0..100u64 {
            let exporter = directory.start_exporter(SERVE_ARGUMENTS);
            for _ in 0..kill_index % 4 {
                if let Some(hit_count) = exporter.scrape_as("prometheus").get("hits_total") {
                    assert!(
                        hit_count as usize >= max_hit_count,
                        "{hit_count} after {max_hit_count}"
                    );
                    max_hit_count = hit_count as usize;
                }
                sleep(Duration::from_millis(kill_index * 37 % 90));
            }
            sleep(Duration::from_millis(kill_index * 53 % 150));
            drop(exporter);
            sleep(Duration::from_millis(if kill_index % 20 == 19 { 1500 } else { 20 }));
        }
    });
    assert_eq!(count_hits_on_disk(&directory), written_count);
    assert!(max_hit_count > written_count / 2);
    assert_eq!(
        directory.start_exporter(SERVE_ARGUMENTS).scrape_metrics().hit_count(),
        written_count
    );
}

#[test]
#[ignore = "needs logrotate"]
fn counts_every_retained_line_with_copytruncate() {
    for directives in ["copytruncate", "copytruncate\ncompress"] {
        let directory = TestDirectory::new();
        let mut exporter = None;
        let written_count = run_with_rotation(&directory, directives, || {
            let exporter = exporter.insert(directory.start_exporter(SERVE_ARGUMENTS));
            for scrape_index in 0..150 {
                exporter.scrape_metrics();
                sleep(Duration::from_millis(scrape_index % 70));
            }
        });
        // Lines written between the copy and the truncation are lost unless the exporter read them
        // before the truncation.
        let hit_count = exporter.unwrap().scrape_metrics().hit_count();
        assert!(
            (count_hits_on_disk(&directory)..=written_count).contains(&hit_count),
            "{hit_count} of {written_count}, with {} on disk",
            count_hits_on_disk(&directory)
        );
    }
}
