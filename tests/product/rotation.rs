//! Tests that each line is counted once when a log is rotated, replaced or relinked.

use std::io::Write;
use std::sync::Arc;

use crate::fixture::{BUILTIN_CONFIG, FollowerFixture};
use crate::support::{HIT_RULES, TestDirectory, compress_gzip, generate_hits};

const CONTAINER_DIRECTORY: &str = "pods/shop_cart-0_11aa/manager";

fn format_renewal(second: u32) -> String {
    let time = format!("09:{:02}:{:02}.000000", second / 60, second % 60);
    format!(
        "2025-04-12T{time}Z stderr F I0412 {time}       1 leaderelection.go:293] successfully renewed lease shop/cart\n"
    )
}

#[test]
fn copytruncate_counts_each_line_once() {
    for (new_hit_count, total) in [(2, 7), (9, 14)] {
        let mut fixture = FollowerFixture::new("a.log");
        fixture.directory.append("a.log", generate_hits(5));
        assert_eq!(fixture.scrape_hit_count(), 5);
        fixture.directory.copy("a.log", "a.log.1");
        fixture.directory.write("a.log", generate_hits(new_hit_count));
        assert_eq!(fixture.scrape_hit_count(), total);
    }
}

#[test]
fn unread_lines_are_recovered_from_the_copy() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(5));
    fixture.scrape_metrics();
    fixture.directory.append("a.log", generate_hits(3));
    fixture
        .directory
        .write("a.log.1.gz", compress_gzip(fixture.directory.read("a.log").as_bytes()));
    fixture.directory.write("a.log", generate_hits(1));
    assert_eq!(fixture.scrape_hit_count(), 9);
}

#[test]
fn copy_is_not_recounted_before_or_after_truncation() {
    let mut fixture = FollowerFixture::new("a.log*");
    fixture.directory.append("a.log", generate_hits(5));
    fixture.scrape_metrics();
    fixture.directory.copy("a.log", "a.log.1");
    fixture.directory.append("a.log", generate_hits(2));
    assert_eq!(fixture.scrape_hit_count(), 7);
    fixture.directory.write("a.log", generate_hits(1));
    assert_eq!(fixture.scrape_hit_count(), 8);
    fixture.directory.compress_file("a.log.1");
    assert_eq!(fixture.scrape_hit_count(), 8);
}

#[test]
fn a_number_before_the_extension_is_a_rotation_only_beside_its_log() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(1));
    fixture.scrape_metrics();
    fixture.simulate_crash();
    for rotated in ["a.2.log", "a.1.log"] {
        fixture.directory.append("a.log", generate_hits(2));
        fixture.directory.rename("a.log", rotated);
    }
    fixture.directory.append("a.log", generate_hits(4));
    assert_eq!(fixture.scrape_hit_count(), 9);

    let mut fixture = FollowerFixture::new("*.log");
    for name in ["kcm-1.20.log", "kcm-1.34.log"] {
        fixture.directory.append(name, generate_hits(1));
    }
    assert_eq!(fixture.scrape_metrics().get_label_values("hits_total", "source").len(), 2);
}

#[test]
fn sparse_file_from_a_writer_without_append_mode_is_read() {
    let mut fixture = FollowerFixture::new("a.log");
    let mut writer = std::fs::File::create(fixture.directory.get_path("a.log")).unwrap();
    writer.write_all(generate_hits(400_000).as_bytes()).unwrap();
    assert_eq!(fixture.scrape_hit_count(), 400_000);
    fixture.directory.write("a.log", "");
    writer.write_all(generate_hits(3).as_bytes()).unwrap();
    assert_eq!(fixture.scrape_hit_count(), 400_003);
}

#[test]
fn late_writes_to_a_renamed_file_are_counted() {
    for input in ["a.log", "a.log*", "."] {
        let mut fixture = FollowerFixture::new(input);
        for rotation in 1..=10 {
            let mut old_handle = fixture.directory.open("a.log");
            old_handle.write_all(generate_hits(900).as_bytes()).unwrap();
            fixture.scrape_metrics();
            fixture.directory.rename("a.log", &format!("a.log.{rotation}"));
            fixture.directory.append("a.log", generate_hits(50));
            fixture.scrape_metrics();
            fixture.skip_seconds(2);
            fixture.scrape_metrics();
            old_handle.write_all(generate_hits(50).as_bytes()).unwrap();
        }
        let metrics = fixture.scrape_metrics();
        assert_eq!(metrics.hit_count(), 10_000, "{input}");
        assert_eq!(
            metrics.get_label_values("hits_total", "source"),
            [fixture.directory.get_path_string("a.log")],
            "{input}"
        );
    }
}

#[test]
fn rename_during_downtime_loses_no_lines() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(5));
    fixture.scrape_metrics();
    fixture.simulate_crash();
    fixture.directory.append("a.log", generate_hits(2));
    fixture.directory.rename("a.log", "a.log.1");
    fixture.directory.append("a.log", generate_hits(3));
    assert_eq!(fixture.scrape_hit_count(), 10);
}

#[test]
fn rename_during_downtime_without_a_new_file_loses_no_lines() {
    let mut fixture = FollowerFixture::new("*.log");
    fixture.directory.append("a.log", generate_hits(5));
    fixture.scrape_metrics();
    fixture.simulate_crash();
    fixture.directory.append("a.log", generate_hits(2));
    fixture.directory.rename("a.log", "a.log.1");
    assert_eq!(fixture.scrape_hit_count(), 7);
}

#[test]
fn file_renamed_within_the_input_is_not_recounted() {
    let mut fixture = FollowerFixture::new("logs");
    fixture.directory.append("logs/a.log", generate_hits(5));
    fixture.scrape_metrics();
    fixture.directory.rename("logs/a.log", "logs/archive/monday.log");
    fixture.directory.append("logs/archive/monday.log", generate_hits(1));
    fixture.directory.append("logs/a.log", generate_hits(2));
    assert_eq!(fixture.scrape_hit_count(), 8);
    fixture.simulate_crash();
    assert_eq!(fixture.scrape_metrics().select_series("hits_total").len(), 1);
    assert_eq!(fixture.scrape_hit_count(), 8);
}

#[test]
fn file_renamed_out_of_the_input_and_back_is_not_recounted() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(5));
    fixture.scrape_metrics();
    fixture.directory.rename("a.log", "elsewhere");
    fixture.directory.append("elsewhere", generate_hits(1));
    assert_eq!(fixture.scrape_hit_count(), 6);
    fixture.skip_seconds(100);
    fixture.scrape_metrics();
    fixture.directory.rename("elsewhere", "a.log");
    fixture.directory.append("a.log", generate_hits(1));
    assert_eq!(fixture.scrape_hit_count(), 7);
}

#[test]
fn inode_overwritten_during_downtime_is_reread() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(3));
    fixture.scrape_metrics();
    fixture.simulate_crash();
    fixture.directory.write("a.log", generate_hits(6));
    assert_eq!(fixture.scrape_hit_count(), 9);
}

#[test]
fn overwrite_with_equal_length_is_detected() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.write("a.log", "hit k=a\n");
    fixture.scrape_metrics();
    fixture.directory.write("a.log", "hit k=b\n");
    assert_eq!(fixture.scrape_hit_count(), 2);
}

#[test]
fn replacement_by_a_longer_copy_counts_only_new_lines() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(3));
    fixture.scrape_metrics();
    fixture.directory.write("upload", fixture.directory.read("a.log") + &generate_hits(2));
    fixture.directory.rename("upload", "a.log");
    assert_eq!(fixture.scrape_hit_count(), 5);
}

#[test]
fn retargeted_dangling_and_duplicate_symlinks_count_each_line_once() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    directory.append("v1/a.log", generate_hits(2));
    directory.create_symlink("current", "v1");
    let exporter = directory.start_exporter("--rules rules.yaml current/*.log");
    assert_eq!(exporter.scrape_metrics().hit_count(), 2);
    directory.append("v2/a.log", generate_hits(3));
    directory.create_symlink("current", "v2");
    directory.create_symlink("v2/dangling.log", "nowhere");
    directory.create_symlink("v2/0-second.log", "v2/a.log");
    for _ in 0..3 {
        assert_eq!(exporter.scrape_metrics().hit_count(), 5);
    }
    assert_eq!(
        exporter.scrape_metrics().get_label_values("hits_total", "source"),
        [directory.get_path_string("current/a.log")]
    );
    assert_eq!(
        exporter.process.read_log().matches("WARN").count(),
        1,
        "{}",
        exporter.process.read_log()
    );
}

#[test]
fn hard_links_are_one_log() {
    let mut fixture = FollowerFixture::new("*.log");
    fixture.directory.append("a.log", generate_hits(2));
    std::fs::hard_link(fixture.directory.get_path("a.log"), fixture.directory.get_path("b.log"))
        .unwrap();
    assert_eq!(fixture.scrape_hit_count(), 2);
}

#[test]
fn kubelet_rotates_and_compresses_during_a_pause() {
    for is_stopped in [false, true] {
        let mut fixture = FollowerFixture::new("pods/*/*/*.log");
        let log = format!("{CONTAINER_DIRECTORY}/0.log");
        fixture.directory.append(&log, "");
        fixture.scrape_metrics();
        if is_stopped {
            fixture.simulate_crash();
        }
        for rotation_index in 1..=3 {
            fixture.directory.append(&log, generate_hits(4));
            fixture.directory.rename(&log, &format!("{log}.20250412-09150{rotation_index}"));
        }
        fixture.directory.compress_file(&format!("{log}.20250412-091501"));
        fixture.directory.append(&log, generate_hits(1));
        assert_eq!(fixture.scrape_hit_count(), 13);
        fixture.skip_seconds(30);
        fixture.scrape_metrics();
        fixture.directory.compress_file(&format!("{log}.20250412-091502"));
        assert_eq!(fixture.scrape_hit_count(), 13);
    }
}

#[test]
fn files_with_identical_prefixes_are_distinct() {
    for names in [["a.log", "b.log", "c.log"], ["a.log.2", "a.log.1", "a.log"]] {
        let mut fixture = FollowerFixture::new(".");
        let banner = "a banner of thirty-two bytes ...\n".repeat(64);
        fixture.directory.append(names[0], banner.clone() + &generate_hits(2));
        fixture.directory.append(names[1], banner + &generate_hits(3));
        fixture.directory.append(names[2], "hit k=a\n");
        assert_eq!(fixture.scrape_hit_count(), 6);
    }
}

#[test]
fn without_state_a_new_pod_directory_is_read_from_the_start() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    directory.append("pods/shop_old-0_22bb/manager/0.log", generate_hits(7) + "hit k=");
    directory.append("staging/manager/0.log", generate_hits(3));
    let exporter = directory.start_exporter("--rules rules.yaml --no-state pods");
    assert_eq!(exporter.scrape_metrics().hit_count(), 0);
    directory.rename("staging", "pods/shop_cart-0_11aa");
    directory.append("pods/shop_old-0_22bb/manager/0.log", "late\n");
    assert_eq!(exporter.scrape_metrics().get_total(r#"hits_total{pod="cart-0"}"#), 3.0);
    assert_eq!(exporter.scrape_metrics().get_total(r#"hits_total{pod="old-0",k="late"}"#), 1.0);
}

#[test]
fn both_kubelet_trees_and_a_restart_are_one_source() {
    for inputs in ["pods containers", "containers/*.log", "pods"] {
        let mut fixture = FollowerFixture::new(inputs);
        for (restart, total) in [(0, 2), (1, 4)] {
            let log = format!("{CONTAINER_DIRECTORY}/{restart}.log");
            fixture.directory.append(&log, generate_hits(2));
            fixture.directory.create_symlink(
                &format!("containers/cart-0_shop_manager-{}.log", restart.to_string().repeat(64)),
                &log,
            );
            let metrics = fixture.scrape_metrics();
            assert_eq!(metrics.hit_count(), total, "{inputs}");
            assert_eq!(metrics.get(r#"hits_total{source="shop/cart-0/manager",namespace="shop",pod="cart-0",container="manager"}"#), Some(total as f64));
        }
    }
}

#[test]
fn a_containers_files_are_read_oldest_first_and_no_interval_spans_a_restart() {
    let mut fixture = FollowerFixture::with_rules("pods", Arc::clone(&BUILTIN_CONFIG.rules));
    fixture
        .directory
        .append("pods/shop_cart-0_00ff/manager/0.log", format_renewal(200) + &format_renewal(202));
    fixture.directory.append(
        &format!("{CONTAINER_DIRECTORY}/10.log"),
        format_renewal(100) + &format_renewal(102),
    );
    fixture.directory.append(&format!("{CONTAINER_DIRECTORY}/9.log"), format_renewal(4));
    fixture
        .directory
        .append(&format!("{CONTAINER_DIRECTORY}/9.log.20250412-090003"), format_renewal(2));
    fixture.directory.write(
        &format!("{CONTAINER_DIRECTORY}/9.log.20250412-090001.gz"),
        compress_gzip(format_renewal(0).as_bytes()),
    );
    let metrics = fixture.scrape_metrics();
    assert_eq!(metrics.get_total("controller_lease_renew_interval_seconds_count"), 4.0);
    assert_eq!(metrics.get_total("controller_lease_renew_interval_seconds_sum"), 8.0);
    assert_eq!(metrics.get_total("controller_lease_last_renew_timestamp_seconds"), 1_744_448_602.0);
}

#[test]
fn no_interval_spans_lines_that_were_lost() {
    let mut fixture = FollowerFixture::with_rules("a.log", Arc::clone(&BUILTIN_CONFIG.rules));
    fixture.directory.append("a.log", format_renewal(0) + &format_renewal(2));
    fixture.scrape_metrics();
    fixture.simulate_crash();
    fixture.directory.remove("a.log");
    fixture.directory.append("a.log", format_renewal(600) + &format_renewal(602));
    assert_eq!(
        fixture.scrape_metrics().get_total("controller_lease_renew_interval_seconds_sum"),
        4.0
    );
}

#[test]
fn an_interval_spans_a_rotation() {
    let mut fixture = FollowerFixture::with_rules("a.log", Arc::clone(&BUILTIN_CONFIG.rules));
    fixture.directory.append("a.log", format_renewal(0));
    fixture.scrape_metrics();
    fixture.directory.rename("a.log", "a.log.2");
    fixture.directory.append("a.log", format_renewal(2));
    fixture.scrape_metrics();
    fixture.directory.append("a.log", format_renewal(4));
    fixture.directory.copy("a.log", "a.log.1");
    fixture.directory.write("a.log", format_renewal(6));
    let metrics = fixture.scrape_metrics();
    assert_eq!(metrics.get_total("controller_lease_renew_interval_seconds_count"), 3.0);
    assert_eq!(metrics.get_total("controller_lease_renew_interval_seconds_sum"), 6.0);
}

#[test]
fn a_last_line_with_no_newline_counts_once_its_container_has_exited() {
    let mut fixture = FollowerFixture::new("pods");
    fixture.directory.append(
        &format!("{CONTAINER_DIRECTORY}/0.log"),
        "2025-04-12T09:15:00Z stderr P hit k=last\n",
    );
    assert_eq!(fixture.scrape_hit_count(), 0);
    for _ in 0..3 {
        fixture.skip_seconds(60);
        fixture.scrape_metrics();
    }
    assert_eq!(fixture.scrape_hit_count(), 1);
}
