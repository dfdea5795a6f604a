//! Tests compressed logs, and tar and zip archives, which are read as directories.

use std::io::{Cursor, Write};

use crate::fixture::FollowerFixture;
use crate::support::{
    HIT_RULES, TestDirectory, compress_by_extension, compress_gzip, generate_conflicts,
    generate_hits,
};

fn build_archive(name: &str, files: &[(&str, String)]) -> Vec<u8> {
    if name.ends_with(".zip") {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (path, text) in files {
            zip.start_file(*path, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(text.as_bytes()).unwrap();
        }
        return zip.finish().unwrap().into_inner();
    }
    let mut tar = tar::Builder::new(Vec::new());
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mtime(jiff::Timestamp::now().as_second() as u64);
        tar.append_data(&mut header, path, text.as_bytes()).unwrap();
    }
    compress_by_extension(name, &tar.into_inner().unwrap())
}

#[test]
fn rotations_are_read_in_each_compression_format() {
    for name in ["app.log.1.gz", "app.log.1.zst", "app.log.1.xz", "app.log.1.bz2"] {
        let mut fixture = FollowerFixture::new("app.log");
        fixture.directory.write("rules.yaml", HIT_RULES);
        fixture.directory.write(name, compress_by_extension(name, generate_hits(100).as_bytes()));
        fixture.directory.write("app.log", generate_hits(1));
        assert_eq!(
            [
                fixture.directory.run_scan("--rules rules.yaml app.log").hit_count(),
                fixture.scrape_hit_count()
            ],
            [101; 2],
            "{name}"
        );
    }
}

#[test]
fn doubly_compressed_log_is_read() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    for (inner, outer) in [("a.gz", "a.gz"), ("b.zst", "b.gz"), ("c.gz", "c.xz")] {
        directory.write(
            outer,
            compress_by_extension(
                outer,
                &compress_by_extension(inner, generate_hits(100).as_bytes()),
            ),
        );
        assert_eq!(
            directory.run_scan(&format!("--rules rules.yaml {outer}")).hit_count(),
            100,
            "{outer}"
        );
    }
}

#[test]
fn archive_and_directory_give_equal_metrics() {
    let create_renewals = |year: u32, seconds: [u32; 2]| -> String {
        let format_renewal = |second| {
            format!(
                "{year}-04-12T09:15:0{second}Z I0412 09:15:0{second}.000000 1 a.go:1] successfully renewed lease a/y{year}\n"
            )
        };
        seconds.map(format_renewal).concat()
    };
    let files = [
        ("logs/a.log", create_renewals(2021, [4, 6])),
        ("logs/b.log", create_renewals(2025, [0, 3])),
        ("logs/a.log.1", create_renewals(2021, [0, 2])),
    ];
    let directory = TestDirectory::new();
    for (path, text) in &files {
        directory.write(path, text);
    }
    for name in ["a.tar", "a.tar.gz", "a.tgz", "a.tar.zst", "a.tar.xz", "a.zip"] {
        directory.write(name, build_archive(name, &files));
        for metric in [
            "controller_lease_renew_interval_seconds_sum",
            "controller_lease_last_renew_timestamp_seconds",
        ] {
            let scan_values = |input| {
                directory
                    .run_scan(input)
                    .select_series(metric)
                    .iter()
                    .map(|(_, value)| *value)
                    .collect::<Vec<_>>()
            };
            assert_eq!(
                (scan_values(name), scan_values(name).len()),
                (scan_values("logs"), 2),
                "{name}"
            );
        }
        directory.run_ctrlog(&format!("report {name}")).expect_success();
    }
}

#[test]
fn must_gather_and_support_bundle_paths_give_pod_labels() {
    let layouts = [
        "must-gather/image/namespaces/shop/pods/cart-0/manager/manager/logs/current.log",
        "support-bundle/cluster-resources/pods/logs/shop/cart-0/manager.log",
    ];
    for path in layouts {
        let directory = TestDirectory::new();
        directory.write(
            "bundle.tar.gz",
            build_archive("bundle.tar.gz", &[(path, generate_conflicts(0, 2))]),
        );
        let series = r#"controller_conflicts_total{source="shop/cart-0/manager",pod="cart-0"}"#;
        assert_eq!(directory.run_scan("bundle.tar.gz").get(series), Some(2.0), "{path}");
    }
}

#[test]
fn archive_and_its_extracted_files_are_deduplicated() {
    let (directory, log) = (TestDirectory::new(), generate_conflicts(0, 100));
    directory.write("logs/app.log", &log);
    directory.write("logs/all.tar.gz", build_archive("all.tar.gz", &[("app.log", log)]));
    assert_eq!(directory.run_scan("logs").get_total("controller_conflicts_total"), 100.0);
}

#[test]
fn an_archive_that_expands_past_the_limit_is_refused() {
    let directory = TestDirectory::new();
    directory
        .write("a.tar.gz", build_archive("a.tar.gz", &[("a.log", "a line\n".repeat(100_000))]));
    directory
        .run_ctrlog("scan a.tar.gz --limit.unpacked-bytes 50000")
        .assert_fails(1, &["--limit.unpacked-bytes"]);
}

#[test]
fn report_includes_readable_files_and_lists_unreadable_files() {
    let directory = TestDirectory::new();
    directory.write("logs/a.log", generate_conflicts(0, 100));
    directory.write("logs/cut.log.gz", &compress_gzip(generate_hits(9000).as_bytes())[..3000]);
    let run = directory.run_ctrlog("report logs");
    run.assert_fails(1, &["cut.log.gz"]);
    crate::support::assert_contains_all(
        &run.stdout,
        &["Bursts of conflicting writes", "cut.log.gz"],
    );
}

#[test]
fn scan_reads_more_rotations_than_the_descriptor_limit() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    directory.write("a.log", generate_hits(1));
    for number in 1..=1100 {
        directory.write(&format!("a.log.{number}"), generate_hits(1));
    }
    let mut command = std::process::Command::new("sh");
    command.args([
        "-c",
        r#"ulimit -n 1024 && exec "$0" scan --rules rules.yaml a.log"#,
        env!("CARGO_BIN_EXE_ctrlog"),
    ]);
    let output =
        crate::support::CommandOutput::from_command(command.current_dir(directory.get_path("")))
            .expect_success();
    assert_eq!(crate::support::Metrics::parse(&output).hit_count(), 1101);
}

#[test]
fn an_archive_that_is_being_written_is_not_an_error() {
    for name in ["a.log.1.gz", "a.log.1.zst", "a.log.1.xz", "a.log.1.bz2"] {
        for has_plain_file in [true, false] {
            let (mut fixture, text) = (FollowerFixture::new("a.log"), generate_hits(20_000));
            fixture.directory.write("a.log", generate_hits(1));
            if has_plain_file {
                fixture.directory.write("a.log.1", &text);
            }
            fixture.scrape_metrics();
            let archive = compress_by_extension(name, text.as_bytes());
            let mut start = 0;
            for end in [1, 3, 10, 200, archive.len() / 2, archive.len() - 1, archive.len()] {
                fixture.directory.append(name, &archive[start..end]);
                fixture.scrape_metrics();
                assert_eq!(
                    fixture.get_error_count(),
                    0,
                    "{name}, {end} bytes, plain file: {has_plain_file}"
                );
                start = end;
            }
            if has_plain_file {
                fixture.directory.remove("a.log.1");
            }
            fixture.skip_seconds(100);
            assert_eq!(
                (fixture.scrape_hit_count(), fixture.get_error_count()),
                (20_001, 0),
                "{name} {has_plain_file}"
            );
        }
    }
}

#[test]
fn an_archive_that_stays_truncated_is_one_error() {
    for (length, is_restarted) in [(10, false), (3000, false), (3000, true)] {
        let mut fixture = FollowerFixture::new("a.log");
        fixture.directory.write("a.log", generate_hits(1));
        fixture
            .directory
            .write("a.log.1.gz", &compress_gzip(generate_hits(9000).as_bytes())[..length]);
        let hit_count = fixture.scrape_hit_count();
        assert_eq!(fixture.get_error_count(), 0, "{length}");
        if is_restarted {
            fixture.simulate_crash();
        }
        for _ in 0..3 {
            fixture.skip_seconds(10);
            fixture.scrape_metrics();
        }
        assert_eq!(
            (fixture.scrape_hit_count(), fixture.get_error_count()),
            (hit_count, 1),
            "{length} {is_restarted}"
        );
    }
}
