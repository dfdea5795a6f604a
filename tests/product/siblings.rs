//! Tests that rotations with arbitrary names are distinguished from unrelated logs. A sibling is
//! any other file in the log's directory.

use std::sync::Arc;

use crate::fixture::{BUILTIN_CONFIG, FollowerFixture};
use crate::support::{compress_by_extension, generate_conflicts};

fn start_follower(log_name: &str) -> FollowerFixture {
    let mut fixture = FollowerFixture::with_rules(log_name, Arc::clone(&BUILTIN_CONFIG.rules));
    fixture.directory.append(log_name, "");
    fixture.scrape_metrics();
    fixture
}

/// Moves the lines of `log_name` to `name`, whose extension selects the compression.
fn rotate_log(fixture: &FollowerFixture, log_name: &str, name: &str, is_truncated: bool) {
    fixture
        .directory
        .write(name, compress_by_extension(name, fixture.directory.read(log_name).as_bytes()));
    if !is_truncated {
        fixture.directory.remove(log_name);
    }
    fixture.directory.write(log_name, "");
}

fn scrape_conflict_count(fixture: &mut FollowerFixture) -> f64 {
    fixture.scrape_metrics().get_total("controller_conflicts_total")
}

#[test]
fn rotations_between_rescans_are_counted_under_any_name() {
    for pattern in ["monitor-2027-01-06_N.log.gz", "monitor_N.log", "old.N.zst", "monitor.log-N"] {
        for is_truncated in [false, true] {
            let mut fixture = start_follower("monitor.log");
            for number in 0..12 {
                for log_name in ["monitor.log", "monitor-proxy.log", "database.log"] {
                    fixture.directory.append(log_name, generate_conflicts(100 - 2 * number, 25));
                    fixture.directory.append(log_name, generate_conflicts(99 - 2 * number, 25));
                }
                if number % 3 == 0 {
                    fixture.scrape_metrics();
                }
                if number == 6 {
                    fixture.simulate_crash();
                }
                let name = pattern.replace('N', &number.to_string());
                rotate_log(&fixture, "monitor.log", &name, is_truncated);
                rotate_log(
                    &fixture,
                    "monitor-proxy.log",
                    &format!("monitor-proxy-{number}.gz"),
                    false,
                );
            }
            let actual = (scrape_conflict_count(&mut fixture), fixture.get_gap_count());
            assert_eq!(actual, (600.0, 0), "{pattern}, truncated: {is_truncated}");
            fixture.skip_seconds(1000);
            fixture.scrape_metrics();
            fixture.simulate_crash();
            assert_eq!(scrape_conflict_count(&mut fixture), 600.0, "{pattern}, after a restart");
        }
    }
}

#[test]
fn an_unrelated_log_with_the_name_pattern_of_a_rotation_is_not_counted() {
    let mut fixture = start_follower("worker.log");
    fixture.directory.append("worker-7.log", generate_conflicts(100, 1000));
    for number in 0..3 {
        fixture.directory.append("worker.log", generate_conflicts(90 - 10 * number, 1));
        fixture.directory.append("worker-7.log", generate_conflicts(85 - 10 * number, 1000));
        fixture
            .directory
            .append(&format!("job-{number}.log"), generate_conflicts(85 - 10 * number, 1000));
        fixture.directory.rename("worker.log", &format!("worker-{number}.log"));
        fixture.directory.append("worker.log", generate_conflicts(81 - 10 * number, 1));
        assert_eq!(scrape_conflict_count(&mut fixture), 2.0 * (number + 1) as f64);
    }
    assert_eq!(fixture.get_gap_count(), 0);
}

#[test]
fn a_sibling_that_shares_only_a_banner_is_not_a_rotation() {
    let (mut fixture, banner) = (start_follower("a.log"), "starting\n");
    fixture.directory.append("a.log", banner);
    fixture.scrape_metrics();
    fixture.simulate_crash();
    fixture.directory.append("b.log", banner.to_owned() + &generate_conflicts(60, 100));
    fixture.directory.remove("a.log");
    fixture.directory.append("a.log", generate_conflicts(50, 1));
    assert_eq!(scrape_conflict_count(&mut fixture), 1.0);
}

#[test]
fn file_times_identify_a_rotation_whose_name_and_timestamps_do_not() {
    let mut fixture = start_follower("a.log");
    for (name, age) in [("monday.gz", 90), ("tuesday.gz", 70), ("wednesday.gz", 50)] {
        fixture.directory.append("a.log", generate_conflicts(age, 10));
        if age < 90 {
            // The 300 ms delay is longer than a rotator takes to create the next file.
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
        rotate_log(&fixture, "a.log", name, false);
    }
    assert_eq!((scrape_conflict_count(&mut fixture), fixture.get_gap_count()), (30.0, 0));
}

#[test]
fn siblings_with_overlapping_time_ranges_are_reported_as_a_gap() {
    let mut fixture = start_follower("a.log");
    for (name, age) in [("part1", 90), ("part2", 89), ("part3", 70)] {
        fixture
            .directory
            .append("a.log", generate_conflicts(age, 1) + &generate_conflicts(age - 1, 1));
        wait_for_next_file_time();
        if name == "part3" {
            fixture
                .directory
                .append("part4", generate_conflicts(71, 1) + &generate_conflicts(60, 1));
        }
        rotate_log(&fixture, "a.log", name, false);
    }
    fixture.directory.append("a.log", generate_conflicts(50, 1));
    assert_eq!((scrape_conflict_count(&mut fixture), fixture.get_gap_count()), (5.0, 1));
}

/// Waits for the next kernel tick (at most 10 ms), because file timestamps advance once per tick.
fn wait_for_next_file_time() {
    std::thread::sleep(std::time::Duration::from_millis(20));
}

#[test]
fn a_log_written_before_the_rotation_is_neither_a_rotation_nor_a_gap() {
    for (other_name, rotation_name) in
        [("job.log", "app_2.log"), ("app_7.log", "app_2.log"), ("job.log", "app.log.1")]
    {
        let mut fixture = start_follower("app.log");
        for (age, name) in [(90, "app_1.log"), (60, rotation_name)] {
            fixture.directory.append("app.log", generate_conflicts(age, 1));
            fixture.scrape_metrics();
            fixture.directory.append(
                other_name,
                generate_conflicts(age - 2, 1) + &generate_conflicts(age - 20, 1),
            );
            wait_for_next_file_time();
            fixture.directory.rename("app.log", name);
            fixture.directory.append("app.log", generate_conflicts(age - 25, 1));
            fixture.scrape_metrics();
            fixture.directory.remove(other_name);
        }
        let actual = (scrape_conflict_count(&mut fixture), fixture.get_gap_count());
        assert_eq!(actual, (4.0, 0), "{other_name} beside {rotation_name}");
    }
}

#[test]
fn a_log_created_while_the_current_file_is_empty_is_no_gap() {
    let mut fixture = start_follower("app.log");
    fixture.directory.append("app.log", generate_conflicts(90, 1));
    fixture.scrape_metrics();
    wait_for_next_file_time();
    fixture.directory.rename("app.log", "app_1.log");
    fixture.directory.append("app.log", "");
    wait_for_next_file_time();
    for age in [80, 70] {
        fixture.directory.append("database.log", generate_conflicts(age, 100));
        fixture.scrape_metrics();
    }
    fixture.directory.append("app.log", generate_conflicts(60, 1));
    assert_eq!((scrape_conflict_count(&mut fixture), fixture.get_gap_count()), (2.0, 0));
}
