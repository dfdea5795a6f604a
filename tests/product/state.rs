//! Tests that saved state survives SIGKILL, corruption and write failures.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::fixture::{FollowerFixture, parse_snapshot};
use crate::support::{
    Exporter, HIT_RULES, TestDirectory, assert_contains_all, format_klog_line, generate_hits,
};

fn create_log_directory() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    directory.append("a.log", generate_hits(3));
    directory
}

fn start_exporter(directory: &TestDirectory) -> Exporter {
    directory.start_exporter("--rules rules.yaml --state-dir state *.log")
}

#[test]
fn totals_survive_sigkill() {
    let directory = create_log_directory();
    let exporter = start_exporter(&directory);
    assert_eq!(exporter.scrape_metrics().hit_count(), 3);
    assert_contains_all(&exporter.process.read_log(), &["state is in state: none was saved"]);
    drop(exporter);
    directory.append("a.log", generate_hits(4));
    let exporter = start_exporter(&directory);
    assert_eq!(exporter.scrape_metrics().hit_count(), 7);
    assert_contains_all(&exporter.process.read_log(), &["resumed, with 1 stream"]);
}

#[test]
fn served_totals_survive_sigkill_and_log_truncation() {
    let directory = create_log_directory();
    let exporter = start_exporter(&directory);
    directory.append("a.log", generate_hits(2));
    assert_eq!(exporter.scrape_metrics().hit_count(), 5);
    drop(exporter);
    directory.write("a.log", generate_hits(1));
    assert_eq!(start_exporter(&directory).scrape_metrics().hit_count(), 6);
}

#[test]
fn graceful_shutdown_saves_unscraped_counts() {
    let directory = create_log_directory();
    let exporter = start_exporter(&directory);
    directory.append("a.log", generate_hits(2));
    exporter.stop();
    directory.remove("a.log");
    assert_eq!(start_exporter(&directory).scrape_metrics().hit_count(), 5);
}

#[test]
fn a_source_that_no_input_covers_is_not_shown() {
    let directory = create_log_directory();
    start_exporter(&directory).stop();
    directory.append("b.log", generate_hits(1));
    assert_eq!(
        directory
            .start_exporter("--rules rules.yaml --state-dir state b.log")
            .scrape_metrics()
            .hit_count(),
        1
    );
}

#[test]
fn default_state_directory_is_under_home_or_set_by_systemd() {
    let directory = create_log_directory();
    let exporter = directory.start_exporter("a.log");
    exporter.scrape_metrics();
    assert!(
        directory
            .get_path(&format!(
                "home/.local/state/ctrlog/{}/state",
                exporter.address.rsplit(':').next().unwrap()
            ))
            .exists()
    );
    let mut command = directory.build_command("serve --web.listen-address 127.0.0.1:0 .");
    command.env("STATE_DIRECTORY", directory.get_path("unit"));
    let exporter = Exporter::start(command);
    exporter.scrape_metrics();
    assert!(directory.get_path("unit/state").exists());
    assert!(
        !exporter
            .scrape_metrics()
            .get_label_values("ctrlog_source_present", "source")
            .iter()
            .any(|source| source.contains("unit")),
        "it reads its own state"
    );
}

#[test]
fn locked_or_unwritable_state_directory_error_suggests_flags() {
    let directory = create_log_directory();
    let _running = start_exporter(&directory);
    for (state_directory, cause) in [("state", "another ctrlog"), ("a.log/state", "a.log/state")] {
        let run = directory.run_ctrlog(&format!(
            "serve --web.listen-address 127.0.0.1:0 --state-dir {state_directory} a.log"
        ));
        run.assert_fails(1, &[cause, "--state-dir", "--no-state"]);
    }
}

#[test]
fn corrupt_state_is_quarantined_and_causes_no_increase() {
    let corruptions: [fn(&mut Vec<u8>); 3] =
        [|state| state.clear(), |state| state.truncate(40), |state| state[40] ^= 1];
    for corrupt_state in corruptions {
        let directory = create_log_directory();
        start_exporter(&directory).stop();
        let mut state = std::fs::read(directory.get_path("state/state")).unwrap();
        corrupt_state(&mut state);
        directory.write("state/state", &state);
        let exporter = start_exporter(&directory);
        directory.append("a.log", generate_hits(1));
        assert_eq!(exporter.scrape_metrics().hit_count(), 1);
        let mut files = std::fs::read_dir(directory.get_path("state"))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let quarantined_path =
            files.find(|path| path.to_string_lossy().contains("damaged")).unwrap();
        assert_eq!(std::fs::read(quarantined_path).unwrap(), state);
    }
}

#[test]
fn after_failed_saves_a_source_is_replayed_or_restarts_from_zero() {
    let directory = create_log_directory();
    directory.append("b.log", generate_hits(10));
    let exporter = start_exporter(&directory);
    exporter.scrape_metrics();
    // An unexpected file length forces a rewrite through `state.new`, which is made to fail.
    directory.append("state/state", "torn");
    std::fs::create_dir(directory.get_path("state/state.new")).unwrap();
    directory.append("a.log", generate_hits(1));
    directory.append("b.log", generate_hits(10));
    assert_eq!(exporter.scrape_metrics().hit_count(), 24);
    assert!(exporter.scrape_metrics().get_total("ctrlog_state_save_errors_total") >= 1.0);
    drop(exporter);

    std::fs::remove_dir(directory.get_path("state/state.new")).unwrap();
    directory.write("b.log", generate_hits(5));
    let exporter = start_exporter(&directory);
    directory.append("b.log", generate_hits(1));
    // A value of 15 or 16 for b.log would be a decrease from 20, which Prometheus treats as a
    // counter reset followed by an increase of 15 or 16.
    assert_eq!(
        exporter
            .scrape_metrics()
            .select_series("hits_total")
            .iter()
            .map(|(_, value)| *value)
            .collect::<Vec<_>>(),
        [4.0, 1.0]
    );
}

#[test]
fn totals_of_an_unmatched_source_are_retained_for_a_week() {
    for (days, expected) in [(6, 1600), (8, 600)] {
        let mut fixture = FollowerFixture::new("a.log");
        fixture.directory.append("a.log", generate_hits(1000));
        fixture.scrape_metrics();
        fixture.directory.write("a.log", generate_hits(600));
        assert_eq!(fixture.scrape_hit_count(), 1600);
        fixture.simulate_crash();
        fixture.inputs = "a.lgo".into();
        assert_eq!(fixture.scrape_metrics().get("hits_total"), None);
        fixture.skip_seconds(days * 86_400);
        fixture.scrape_metrics();
        fixture.simulate_crash();
        fixture.inputs = "a.log".into();
        assert_eq!(fixture.scrape_hit_count(), expected);
    }
}

#[test]
fn temporarily_unmounted_volume_counts_each_line_once() {
    for (seconds, is_restarted) in [(1, true), (3600, true), (3600, false)] {
        let mut fixture = FollowerFixture::new("volume");
        for number in 1..=30 {
            fixture.directory.write(&format!("volume/a.log.{number}"), generate_hits(100));
        }
        fixture.directory.write("volume/a.log", generate_hits(100));
        assert_eq!(fixture.scrape_hit_count(), 3100);
        fixture.directory.remove("volume/a.log.30");
        if is_restarted {
            fixture.simulate_crash();
        }
        fixture.directory.rename("volume", "unmounted");
        for _ in 0..3 {
            fixture.scrape_metrics();
            fixture.skip_seconds(seconds);
        }
        fixture.directory.append("unmounted/a.log", generate_hits(1));
        fixture.directory.rename("unmounted", "volume");
        assert_eq!(fixture.scrape_hit_count(), 3101, "{seconds} {is_restarted}");
    }
}

#[test]
fn a_save_writes_only_what_changed() {
    let mut fixture = FollowerFixture::new("*.log");
    for number in 0..500 {
        fixture.directory.append(&format!("{number}.log"), generate_hits(20));
    }
    fixture.scrape_metrics();
    let previous_state = fixture.directory.read(".state/state");
    fixture.directory.append("7.log", generate_hits(1));
    assert_eq!(fixture.scrape_hit_count(), 10_001);
    let current_state = fixture.directory.read(".state/state");
    assert!(current_state.strip_prefix(&previous_state).is_some_and(|added| added.len() < 2000));
}

#[test]
fn lost_lines_warning_appears_only_if_loss_is_possible() {
    let pod = "pods/shop_cart-0_11aa/manager";
    for (deleted_name, warning_count) in [("0.log", 0), ("1.log", 1)] {
        let directory = create_log_directory();
        for run in ["0.log", "1.log"] {
            directory.write(&format!("{pod}/{run}"), generate_hits(2));
        }
        let start_exporter =
            || directory.start_exporter("--rules rules.yaml --state-dir state pods");
        let exporter = start_exporter();
        assert_eq!(exporter.scrape_metrics().hit_count(), 4);
        exporter.stop();
        directory.remove(&format!("{pod}/{deleted_name}"));
        directory.write(&format!("{pod}/2.log"), generate_hits(1));
        let exporter = start_exporter();
        assert_eq!(exporter.scrape_metrics().hit_count(), 5);
        assert_eq!(
            exporter.process.read_log().matches("not counted").count(),
            warning_count,
            "{deleted_name}"
        );
    }
}

#[test]
fn corrupt_rule_state_does_not_affect_counters() {
    let directory = create_log_directory();
    let format_renewal =
        |age_seconds| format_klog_line(age_seconds, "successfully renewed lease a/b");
    directory.append("a.log", format_renewal(4) + &format_renewal(2));
    let exporter = start_exporter(&directory);
    exporter.scrape_metrics();
    exporter.stop();
    let state = directory.read("state/state");
    let timers = state.lines().rfind(|line| line.contains("\ttimers")).unwrap();
    directory.write("state/state", state.replace(timers, &format!("{timers}?")));
    directory.append("a.log", format_renewal(0));
    let metrics = start_exporter(&directory).scrape_metrics();
    let names = [
        "hits_total",
        "controller_lease_renewals_total",
        "controller_lease_renew_interval_seconds_count",
    ];
    assert_eq!(names.map(|name| metrics.get_total(name)), [3.0, 3.0, 1.0]);
}

#[test]
fn totals_of_several_writers_survive_repeated_sigkill() {
    let directory = create_log_directory();
    for round in 0..12 {
        let exporter = start_exporter(&directory);
        let lines = (0..300).map(|line| {
            format!(
                "cart-{} manager {}",
                line % 3,
                format_klog_line(3600 - round * 300 - line, "successfully renewed lease a/b")
            )
        });
        directory.append("stern.log", lines.collect::<String>());
        if round % 3 > 0 {
            exporter.scrape_metrics();
        }
    }
    let metrics = start_exporter(&directory).scrape_metrics();
    for (name, expected) in [
        ("controller_lease_renewals_total", 1200.0),
        ("controller_lease_renew_interval_seconds_sum", 3597.0),
    ] {
        assert_eq!(
            metrics.select_series(name).iter().map(|(_, value)| *value).collect::<Vec<_>>(),
            [expected; 3]
        );
    }
}

#[test]
fn source_is_saved_from_its_first_series_and_survives_sigkill() {
    let (directory, log) = (TestDirectory::new(), "pods/shop_cart-0_11aa/manager/0.log");
    let start_exporter = || directory.start_exporter("--state-dir state pods");
    directory.write(log, format_klog_line(3, "starting"));
    let exporter = start_exporter();
    exporter.scrape_metrics();
    let saved = directory.read("state/state");
    directory.append(log, format_klog_line(2, "still starting"));
    exporter.scrape_metrics();
    assert_eq!(directory.read("state/state"), saved);
    drop(exporter);

    let exporter = start_exporter();
    exporter.scrape_metrics();
    directory.append(log, format_klog_line(1, "successfully renewed lease shop/cart"));
    assert_eq!(exporter.scrape_metrics().get_total("controller_log_records_total"), 3.0);
    drop(exporter);
    directory.write(log, "");
    assert_eq!(start_exporter().scrape_metrics().get_total("controller_log_records_total"), 3.0);
}

#[test]
fn a_hung_state_write_blocks_no_scrape_while_a_dormant_stream_resumes() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(1000));
    fixture.scrape_metrics();
    fixture.directory.write("a.log", generate_hits(600));
    assert_eq!(fixture.scrape_hit_count(), 1600);
    fixture.simulate_crash();
    fixture.directory.rename("a.log", "unmounted");
    fixture.inputs = "a.log b.log".into();
    fixture.directory.append("b.log", "hit k=other\n");
    for _ in 0..3 {
        fixture.scrape_metrics();
        fixture.skip_seconds(3600);
    }
    assert_eq!(fixture.scrape_hit_count(), 1, "a.log is dormant");

    // Opening a FIFO for writing blocks the writer, which holds the journal's mutex, until there is
    // a reader. The timeout only turns a blocked scrape into a test failure.
    let state_path = fixture.directory.get_path(".state/state");
    fixture.directory.remove(".state/state");
    rustix::fs::mkfifoat(rustix::fs::CWD, &state_path, rustix::fs::Mode::RWXU).unwrap();
    let (unblock_sender, unblock_receiver) = mpsc::channel::<()>();
    let unblocker = std::thread::spawn(move || {
        let result = unblock_receiver.recv_timeout(Duration::from_secs(60));
        let reader = std::fs::File::options().read(true).write(true).open(state_path).unwrap();
        (result == Err(mpsc::RecvTimeoutError::Timeout), reader)
    });
    fixture.get_or_start_follower().save(true);
    // The delay lets the writer lock the journal's mutex first. If the load job locks the mutex
    // first, a.log resumes immediately.
    std::thread::sleep(Duration::from_millis(500));
    fixture.directory.rename("unmounted", "a.log");
    let totals = [(); 2].map(|()| {
        fixture.directory.append("b.log", "hit k=other\n");
        let response =
            fixture.get_or_start_follower().scrape(None, Instant::now() + Duration::from_secs(10));
        fixture.get_or_start_follower().save(true);
        parse_snapshot(response).hit_count()
    });
    drop(unblock_sender);
    let (has_timed_out, _reader) = unblocker.join().unwrap();
    assert!(!has_timed_out, "a scrape waited for the state directory");
    assert!(matches!(totals, [2, 3] | [1602, 1603]), "a.log was recounted: {totals:?}");
    crate::support::wait_until("a.log to resume", || {
        (fixture.scrape_hit_count() == 1603).then_some(())
    });
}
