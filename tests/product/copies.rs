//! Copied, renamed and rewritten files are deduplicated by content, regardless of their paths.

use std::sync::Arc;

use crate::fixture::{BUILTIN_CONFIG, FollowerFixture};
use crate::support::{TestDirectory, compress_by_extension, format_klog_line, generate_conflicts};

/// Returns a fixture that follows `logs` and has counted 100 conflicts in `logs/app.log`.
fn create_fixture() -> FollowerFixture {
    let mut fixture = FollowerFixture::with_rules("logs", Arc::clone(&BUILTIN_CONFIG.rules));
    fixture.directory.append("logs/app.log", generate_conflicts(60, 100));
    assert_eq!(get_conflict_count(&mut fixture), 100.0);
    fixture
}

fn get_conflict_count(fixture: &mut FollowerFixture) -> f64 {
    fixture.scrape_metrics().get_total("controller_conflicts_total")
}

/// Asserts that the follower's total stays `expected`, and that `scan` gives the same total.
fn assert_stable_total(fixture: &mut FollowerFixture, expected: f64, case: &str) {
    assert_totals(fixture, expected, expected, case);
}

/// Asserts that the follower's total stays `expected` and that `scan` gives `expected_scan`, which
/// is lower than `expected` if lines that the follower read were deleted.
fn assert_totals(fixture: &mut FollowerFixture, expected: f64, expected_scan: f64, case: &str) {
    assert_eq!(get_conflict_count(fixture), expected, "{case}");
    fixture.skip_seconds(100);
    assert_eq!(get_conflict_count(fixture), expected, "{case}, later");
    fixture.simulate_crash();
    assert_eq!(get_conflict_count(fixture), expected, "{case}, after a restart");
    let scan_total = fixture.directory.run_scan("logs").get_total("controller_conflicts_total");
    assert_eq!(scan_total, expected_scan, "{case}, by scan");
}

#[test]
fn counts_rotated_file_once_under_any_name() {
    let names = [
        "archive/app.log.1",
        "archive/app.log.1.gz",
        "app-2027-01-04.log.gz",
        "app-2027-01-04-1.log.gz",
        "app.2027-01-04.0.log.gz",
        "app_20270104.log.zst",
        "monday.log",
    ];
    for name in names {
        for (is_truncated, is_watched) in
            [(false, false), (false, true), (true, false), (true, true)]
        {
            let mut fixture = create_fixture();
            if !is_watched {
                fixture.simulate_crash();
            }
            fixture.directory.append("logs/app.log", generate_conflicts(50, 10));
            let copy =
                compress_by_extension(name, fixture.directory.read("logs/app.log").as_bytes());
            fixture.directory.write(&format!("logs/{name}"), copy);
            if !is_truncated {
                fixture.directory.remove("logs/app.log");
            }
            fixture.directory.write("logs/app.log", generate_conflicts(40, 1));
            assert_stable_total(
                &mut fixture,
                111.0,
                &format!("{name} {is_truncated} {is_watched}"),
            );
        }
    }
}

#[test]
fn ignores_backup_copy() {
    for name in ["logs/app.log.bak", "logs/copy of app.log", "logs/old/app.log"] {
        let mut fixture = create_fixture();
        fixture.directory.append("logs/app.log", format_klog_line(55, "leaderelection lost"));
        fixture.directory.copy("logs/app.log", name);
        fixture.directory.append("logs/app.log", generate_conflicts(50, 1));
        assert_stable_total(&mut fixture, 101.0, name);
        assert_eq!(fixture.scrape_metrics().get_total("controller_lease_losses_total"), 1.0);
    }
}

#[test]
fn resumes_after_retained_lines_of_rewritten_file() {
    for (kept_line_count, is_watched) in [(50, true), (50, false), (1, true), (100, true)] {
        let mut fixture = create_fixture();
        if !is_watched {
            fixture.simulate_crash();
        }
        let log = fixture.directory.read("logs/app.log");
        let last_lines: String = log.split_inclusive('\n').skip(100 - kept_line_count).collect();
        fixture.directory.write("logs/app.log", last_lines + &generate_conflicts(50, 1));
        assert_totals(
            &mut fixture,
            101.0,
            (kept_line_count + 1) as f64,
            &format!("{kept_line_count} {is_watched}"),
        );
    }
}

#[test]
fn counts_live_logs_with_common_prefix_separately() {
    let mut fixture = FollowerFixture::with_rules("logs", Arc::clone(&BUILTIN_CONFIG.rules));
    let common_prefix = generate_conflicts(60, 3);
    for name in ["logs/a.log", "logs/b.log"] {
        fixture.directory.append(name, &common_prefix);
    }
    fixture.scrape_metrics();
    fixture.directory.append("logs/a.log", generate_conflicts(50, 10));
    fixture.directory.append("logs/b.log", generate_conflicts(50, 100));
    assert_stable_total(&mut fixture, 116.0, "diverged");
}

#[test]
fn counts_identical_container_logs_separately() {
    let mut fixture = FollowerFixture::with_rules("logs", Arc::clone(&BUILTIN_CONFIG.rules));
    let log = generate_conflicts(60, 100);
    for pod in ["cart-0_11aa", "cart-1_22bb"] {
        fixture.directory.append(&format!("logs/shop_{pod}/manager/0.log"), &log);
    }
    fixture.directory.rename("logs", "pods");
    fixture.inputs = "pods".into();
    assert_eq!(get_conflict_count(&mut fixture), 200.0);
}

#[test]
fn counts_each_rotation_between_rescans() {
    let directory = TestDirectory::new();
    let log = "pods/shop_cart-0_11aa/manager/0.log";
    directory.append(log, generate_conflicts(60, 1));
    let exporter = directory.start_exporter("--state-dir state pods");
    exporter.scrape_metrics();
    for rotation in 0..26 {
        directory.rename(log, &format!("{log}.20270104-1000{rotation:02}"));
        directory.append(log, generate_conflicts(50 - rotation, 1));
        if rotation % 3 == 0 {
            exporter.scrape_metrics();
        }
    }
    let metrics = exporter.scrape_metrics();
    assert_eq!(
        ["controller_conflicts_total", "ctrlog_source_rotations_total"]
            .map(|name| metrics.get_total(name)),
        [27.0, 26.0]
    );
}

#[test]
fn deduplicates_file_rewritten_and_compressed_during_downtime() {
    let mut fixture = create_fixture();
    fixture.simulate_crash();
    let log = fixture.directory.read("logs/app.log");
    fixture.directory.write("logs/app.log", log.split_inclusive('\n').skip(97).collect::<String>());
    fixture.directory.rename("logs/app.log", "logs/app.log.1");
    fixture.directory.write("logs/app.log", "");
    fixture.directory.compress_file("logs/app.log.1");
    assert_totals(&mut fixture, 100.0, 3.0, "compressed");
}
