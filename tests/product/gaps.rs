//! Tests that a gap is reported if and only if lines are lost.

use std::sync::Arc;

use crate::fixture::{BUILTIN_CONFIG, FollowerFixture};

/// Appends five renewals, 2 s apart, from `first_second`.
fn append_renewals(fixture: &FollowerFixture, first_second: u32) {
    let format_line = |index: u32| {
        let second = first_second + 2 * index;
        let time = format!("09:{:02}:{:02}.000000", second / 60, second % 60);
        format!("I0412 {time} 1 leaderelection.go:293] successfully renewed lease shop/cart\n")
    };
    fixture.directory.append("logs/a.log", (0..5).map(format_line).collect::<String>());
}

/// Starts a follower of `input` and reads the renewals at 0 to 8 s.
fn start_follower(input: &str) -> FollowerFixture {
    let mut fixture = FollowerFixture::with_rules(input, Arc::clone(&BUILTIN_CONFIG.rules));
    append_renewals(&fixture, 0);
    fixture.scrape_metrics();
    fixture
}

fn rotate_log(fixture: &FollowerFixture, name: &str) {
    fixture.directory.rename("logs/a.log", name);
    fixture.directory.append("logs/a.log", "");
}

/// Returns the gap count and the sum of all renewal intervals, in seconds.
fn scrape_summary(fixture: &mut FollowerFixture) -> (u64, f64) {
    let interval_sum =
        fixture.scrape_metrics().get_total("controller_lease_renew_interval_seconds_sum");
    (fixture.get_gap_count(), interval_sum)
}

/// Waits for the next kernel tick (at most 10 ms), because file timestamps advance once per tick.
fn wait_for_file_time_tick() {
    std::thread::sleep(std::time::Duration::from_millis(20));
}

#[test]
fn a_file_deleted_before_it_was_opened_is_one_gap() {
    for is_restarted in [false, true] {
        let mut fixture = start_follower("logs/a.log");
        if is_restarted {
            fixture.simulate_crash();
        } else {
            append_renewals(&fixture, 10);
        }
        for number in 1..=3 {
            rotate_log(&fixture, &format!("logs/a.log.2025041{number}"));
            append_renewals(&fixture, 10 + 10 * number);
            if number > 1 {
                fixture.directory.remove(&format!("logs/a.log.2025041{}", number - 1));
            }
        }
        let expected_sum = if is_restarted { 8.0 + 18.0 } else { 18.0 + 18.0 };
        assert_eq!(scrape_summary(&mut fixture), (1, expected_sum), "restarted: {is_restarted}");
        fixture.simulate_crash();
        assert_eq!(scrape_summary(&mut fixture), (0, expected_sum), "a restart repeats no gap");
    }
}

#[test]
fn a_file_lost_by_a_rotator_that_keeps_no_backup_is_one_gap() {
    let mut fixture = start_follower("logs/a.log");
    for first_second in [10, 20] {
        fixture.directory.remove("logs/a.log");
        append_renewals(&fixture, first_second);
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    assert_eq!(scrape_summary(&mut fixture), (1, 16.0));
}

#[test]
fn a_stall_is_no_gap_if_the_latest_rotation_deleted_the_last_file_read() {
    let mut fixture = start_follower("logs/a.log");
    rotate_log(&fixture, "logs/a.log.20250411");
    append_renewals(&fixture, 20);
    rotate_log(&fixture, "logs/a.log.20250412");
    append_renewals(&fixture, 30);
    wait_for_file_time_tick();
    fixture.directory.remove("logs/a.log.20250411");
    assert_eq!(scrape_summary(&mut fixture), (0, 38.0));
}

#[test]
fn continuous_timestamps_are_no_gap_whenever_the_last_file_read_was_deleted() {
    let mut fixture = start_follower("logs/a.log");
    rotate_log(&fixture, "logs/a.log.1");
    append_renewals(&fixture, 10);
    fixture.directory.remove("logs/a.log.1");
    rotate_log(&fixture, "logs/a.log.1");
    append_renewals(&fixture, 20);
    assert_eq!(scrape_summary(&mut fixture), (0, 28.0));
}

#[test]
fn a_restart_after_a_compressed_rotation_is_no_gap() {
    for input in ["logs/a.log", "logs"] {
        let mut fixture = start_follower(input);
        rotate_log(&fixture, "logs/a.log.20250411");
        fixture.directory.compress_file("logs/a.log.20250411");
        fixture.scrape_metrics();
        fixture.simulate_crash();
        append_renewals(&fixture, 20);
        rotate_log(&fixture, "logs/a.log.20250412");
        fixture.directory.compress_file("logs/a.log.20250412");
        append_renewals(&fixture, 30);
        assert_eq!(scrape_summary(&mut fixture), (0, 38.0), "{input}");
    }
}

#[test]
fn a_rotation_to_an_unconventional_name_while_stopped_is_no_gap() {
    for input in ["logs/a.log", "logs"] {
        let mut fixture = start_follower(input);
        fixture.simulate_crash();
        rotate_log(&fixture, "logs/previous");
        fixture.directory.compress_file("logs/previous");
        append_renewals(&fixture, 20);
        assert_eq!(scrape_summary(&mut fixture), (0, 28.0), "{input}");
    }
}

#[test]
fn a_truncation_after_a_complete_copy_is_no_gap() {
    let mut fixture = start_follower("logs/a.log");
    fixture.directory.copy("logs/a.log", "logs/a.log.1");
    fixture.scrape_metrics();
    fixture.directory.write("logs/a.log", "");
    append_renewals(&fixture, 20);
    assert_eq!(scrape_summary(&mut fixture), (0, 28.0));
}
