//! Tests the counter values that scrapers receive: a backlog causes no increase, and the first
//! event of a new series does. A hold is the period in which a new series is exposed as 0.

use std::sync::Arc;
use std::time::Instant;

use crate::fixture::{
    BUILTIN_CONFIG, FollowerFixture, create_scraper_id, load_rules, parse_snapshot,
};
use crate::support::{HIT_RULES, format_klog_line, generate_conflicts, generate_hits};

const NEW_SERIES: &str = r#"hits_total{k="new"}"#;

fn scrape_new_series(fixture: &mut FollowerFixture, scraper: &str) -> Option<f64> {
    fixture.scrape_as(Some(scraper)).get(NEW_SERIES)
}

/// Returns the value of `series` in four consecutive scrapes, which are enough to end a hold.
fn scrape_repeatedly(fixture: &mut FollowerFixture, series: &str) -> [f64; 4] {
    [(); 4].map(|()| fixture.scrape_as(Some("one")).get(series).unwrap())
}

fn restart_without_state(fixture: &mut FollowerFixture) {
    fixture.simulate_crash();
    std::fs::remove_dir_all(fixture.directory.get_path(".state")).unwrap();
}

#[test]
fn new_series_is_zero_until_every_scraper_has_scraped_it() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(1));
    assert_eq!(
        [scrape_new_series(&mut fixture, "one"), scrape_new_series(&mut fixture, "two")],
        [None, None]
    );
    fixture.directory.append("a.log", "hit k=new\n");
    assert_eq!(fixture.scrape_metrics().get(NEW_SERIES), Some(1.0), "anyone else sees the truth");
    assert_eq!(
        ["one", "two", "one", "two", "one", "two", "three"].map(|scraper| scrape_new_series(
            &mut fixture,
            scraper
        )
        .unwrap()),
        [0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0]
    );
}

#[test]
fn first_event_logged_during_downtime_is_exposed_once() {
    let mut fixture = FollowerFixture::new("*.log");
    fixture.directory.append("a.log", generate_hits(1));
    scrape_new_series(&mut fixture, "one");
    fixture.simulate_crash();
    fixture.directory.append("a.log", "hit k=new\n");
    fixture.directory.append("born-while-down.log", "hit k=new\n");
    for expected in [0.0, 0.0, 2.0, 2.0] {
        assert_eq!(scrape_new_series(&mut fixture, "one"), Some(expected));
        fixture.simulate_crash();
    }
}

#[test]
fn a_new_histogram_is_zero_and_a_new_gauge_is_not() {
    let mut fixture = FollowerFixture::with_rules("a.log", Arc::clone(&BUILTIN_CONFIG.rules));
    fixture.directory.append("a.log", "starting\n");
    fixture.scrape_as(Some("one"));
    fixture.directory.append(
        "a.log",
        [2, 0]
            .map(|age_seconds| format_klog_line(age_seconds, "successfully renewed lease a/b"))
            .concat(),
    );
    let [first, _, second] = [(); 3].map(|()| fixture.scrape_as(Some("one")));
    for series in ["_sum", "_count", r#"_bucket{le="+Inf"}"#]
        .map(|suffix| format!("controller_lease_renew_interval_seconds{suffix}"))
    {
        assert_eq!(first.get(&series), Some(0.0));
        assert!(second.get_total(&series) > 0.0);
    }
    assert_eq!(first.get("controller_lease_renew_period_seconds"), Some(2.0));
}

#[test]
fn backlog_is_not_exposed_partially_or_as_an_increase() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(100_000));
    for _ in 0..2 {
        let response =
            fixture.get_or_start_follower().scrape(Some(create_scraper_id("one")), Instant::now());
        assert_eq!(parse_snapshot(response).get("hits_total"), None);
        fixture.save_state();
        fixture.simulate_crash();
    }
    assert_eq!(fixture.scrape_as(Some("one")).get("hits_total"), Some(0.0));
    assert_eq!(fixture.scrape_hit_count(), 100_000);
}

#[test]
fn newly_discovered_old_log_causes_no_increase() {
    let mut fixture = FollowerFixture::new("logs");
    fixture.directory.append("elsewhere/old.log", "hit k=new\n");
    fixture.skip_seconds(3600);
    scrape_new_series(&mut fixture, "one");
    fixture.directory.rename("elsewhere", "logs");
    assert_eq!(scrape_repeatedly(&mut fixture, NEW_SERIES), [0.0; 4]);
    assert_eq!(fixture.scrape_hit_count(), 1);
}

#[test]
fn new_file_with_an_old_modification_time_causes_no_increase() {
    let mut fixture = FollowerFixture::new("logs");
    scrape_new_series(&mut fixture, "one");
    fixture.directory.append("logs/old.log", "hit k=new\n");
    fixture.directory.open("logs/old.log").set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(scrape_repeatedly(&mut fixture, NEW_SERIES), [0.0; 4]);
    assert_eq!(fixture.scrape_hit_count(), 1);
}

#[test]
fn idle_series_persists_until_five_minutes_after_its_source_is_removed() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(1));
    for _ in 0..12 {
        assert_eq!(fixture.scrape_hit_count(), 1);
        fixture.skip_seconds(60);
    }
    fixture.directory.append("a.log", generate_hits(1));
    assert_eq!(fixture.scrape_hit_count(), 2);
    fixture.directory.remove("a.log");
    assert_eq!(fixture.scrape_hit_count(), 2);
    fixture.skip_seconds(290);
    assert_eq!(fixture.scrape_hit_count(), 2);
    fixture.skip_seconds(20);
    assert_eq!(fixture.scrape_metrics().get("hits_total"), None);
}

const CONFLICTS_METRIC: &str = "controller_conflicts_total";

#[test]
fn old_pod_log_found_after_downtime_causes_no_increase() {
    let mut fixture = FollowerFixture::with_rules("pods", Arc::clone(&BUILTIN_CONFIG.rules));
    fixture.scrape_as(Some("one"));
    fixture.simulate_crash();
    let log =
        generate_conflicts(23 * 3600, 100) + &format_klog_line(23 * 3600, "leaderelection lost");
    fixture.directory.append("pods/shop_cart-0_11aa/manager/0.log", log);
    for (name, total) in [(CONFLICTS_METRIC, 100.0), ("controller_lease_losses_total", 1.0)] {
        assert_eq!(scrape_repeatedly(&mut fixture, name), [0.0; 4]);
        assert_eq!(fixture.scrape_metrics().get_total(name), total);
    }
}

#[test]
fn record_timestamps_determine_whether_a_new_file_causes_an_increase() {
    for (age, increase) in [(2 * 3600, 0.0), (5, 100.0)] {
        let mut fixture = FollowerFixture::with_rules("logs", Arc::clone(&BUILTIN_CONFIG.rules));
        fixture.scrape_as(Some("one"));
        fixture.directory.append("logs/copied.log", generate_conflicts(age, 100));
        assert_eq!(
            scrape_repeatedly(&mut fixture, CONFLICTS_METRIC),
            [0.0, 0.0, increase, increase]
        );
    }
}

#[test]
fn counter_is_monotonic_across_a_prometheus_upgrade_and_rollback() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(1));
    for agent in ["2", "3"] {
        assert_eq!(scrape_new_series(&mut fixture, agent), None);
    }
    fixture.directory.append("a.log", "hit k=new\n".repeat(1000));
    let values = ["3", "3", "2", "3", "2", "3", "2"]
        .map(|agent| scrape_new_series(&mut fixture, agent).unwrap());
    assert!(values.is_sorted() && (values[0], values[6]) == (0.0, 1000.0), "{values:?}");
}

#[test]
fn two_scrapers_with_one_identity_both_observe_the_first_event() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(1));
    assert_eq!([(); 2].map(|()| scrape_new_series(&mut fixture, "pair")), [None; 2]);
    fixture.directory.append("a.log", "hit k=new\n");
    assert_eq!(
        [(); 4].map(|()| scrape_new_series(&mut fixture, "pair").unwrap()),
        [0.0, 0.0, 1.0, 1.0]
    );
}

#[test]
fn inactive_scraper_does_not_delay_a_new_series() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(1));
    scrape_new_series(&mut fixture, "gone");
    fixture.directory.append("a.log", "hit k=new\n");
    let values = [(); 4].map(|()| {
        fixture.skip_seconds(30);
        scrape_new_series(&mut fixture, "one").unwrap()
    });
    assert_eq!(values, [0.0, 0.0, 1.0, 1.0]);
}

#[test]
fn non_controller_container_exports_no_series() {
    let directory = crate::support::TestDirectory::new();
    directory
        .append("pods/shop_web-0_11aa/nginx/0.log", "2027-01-04T10:00:00Z stdout F ERROR GET /\n");
    let exporter = directory.start_exporter("pods");
    let count_pod_series =
        |response: &str| response.lines().filter(|line| line.contains("web-0")).count();
    assert_eq!(count_pod_series(&exporter.send_request("GET", "/metrics", &[]).into_text()), 0);
    directory.append("pods/shop_web-0_11aa/nginx/0.log", generate_conflicts(0, 1));
    assert_eq!(
        exporter.scrape_metrics().get(r#"ctrlog_source_lines_total{pod="web-0"}"#),
        Some(2.0)
    );
}

#[test]
fn a_recount_after_state_loss_starts_at_zero_for_scrapers() {
    for recount in [1, 2, 5] {
        let mut fixture = FollowerFixture::new("a.log");
        fixture.directory.append("a.log", "starting\n");
        scrape_new_series(&mut fixture, "one");
        fixture.directory.append("a.log", generate_hits(2));
        assert_eq!(scrape_repeatedly(&mut fixture, "hits_total"), [0.0, 0.0, 2.0, 2.0]);

        restart_without_state(&mut fixture);
        fixture.directory.write("a.log", generate_hits(recount));
        assert_eq!(scrape_repeatedly(&mut fixture, "hits_total"), [0.0; 4]);
        fixture.directory.append("a.log", generate_hits(1));
        assert_eq!(scrape_repeatedly(&mut fixture, "hits_total"), [1.0; 4]);
        assert_eq!(fixture.scrape_hit_count(), recount + 1, "other clients are served the total");
    }
}

#[test]
fn recent_log_discovered_after_state_loss_causes_no_increase() {
    let mut fixture = FollowerFixture::new("logs");
    fixture.directory.append("unmounted/a.log", generate_hits(2));
    fixture.skip_seconds(20);
    scrape_new_series(&mut fixture, "one");
    fixture.simulate_crash();
    scrape_new_series(&mut fixture, "one");
    fixture.directory.rename("unmounted", "logs");
    assert_eq!(scrape_repeatedly(&mut fixture, "hits_total"), [0.0; 4]);
    assert_eq!(fixture.scrape_hit_count(), 2);
}

#[test]
fn an_event_before_the_first_scrape_after_state_damage_rises_from_zero() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(2));
    scrape_new_series(&mut fixture, "one");
    fixture.simulate_crash();
    fixture.directory.write(".state/state", "damaged");
    fixture.poll_files();
    fixture.directory.append("a.log", generate_hits(1));
    assert_eq!(scrape_repeatedly(&mut fixture, "hits_total"), [0.0, 0.0, 1.0, 1.0]);
}

#[test]
fn a_baseline_survives_a_restart_and_dormancy() {
    let mut fixture = FollowerFixture::new("volume");
    fixture.directory.append("volume/a.log", generate_hits(7));
    scrape_new_series(&mut fixture, "one");
    fixture.simulate_crash();
    fixture.directory.append("volume/a.log", generate_hits(1));
    assert_eq!(scrape_repeatedly(&mut fixture, "hits_total"), [1.0; 4]);

    fixture.directory.rename("volume", "unmounted");
    for _ in 0..3 {
        fixture.scrape_metrics();
        fixture.skip_seconds(3600);
    }
    assert_eq!(fixture.scrape_metrics().get("hits_total"), None);
    fixture.directory.rename("unmounted", "volume");
    assert_eq!(scrape_repeatedly(&mut fixture, "hits_total"), [1.0; 4]);
}

#[test]
fn a_baseline_applies_to_histograms_and_not_to_gauges() {
    let mut fixture = FollowerFixture::with_rules("a.log", Arc::clone(&BUILTIN_CONFIG.rules));
    let create_renewal = |age| format_klog_line(age, "successfully renewed lease a/b");
    fixture.directory.append("a.log", [6, 4, 2].map(create_renewal).concat());
    for expected_count in [0.0, 1.0] {
        let metrics = fixture.scrape_as(Some("one"));
        let get_value = |suffix| metrics.get(&format!("controller_lease_renew_{suffix}")).unwrap();
        assert_eq!(get_value("interval_seconds_count"), expected_count);
        assert_eq!(get_value(r#"interval_seconds_bucket{le="+Inf"}"#), expected_count);
        assert_eq!(get_value("interval_seconds_sum"), expected_count * 2.0);
        assert_eq!(get_value("period_seconds"), 2.0);
        fixture.directory.append("a.log", create_renewal(0));
    }
}

#[test]
fn removing_a_series_removes_its_baseline() {
    let mut fixture = FollowerFixture::new("a.log");
    fixture.directory.append("a.log", generate_hits(7));
    scrape_new_series(&mut fixture, "one");
    fixture
        .get_or_start_follower()
        .reload_rules(load_rules("none", &HIT_RULES.replace("hits_total", "renamed_total")));
    fixture.scrape_as(Some("one"));
    fixture.get_or_start_follower().reload_rules(load_rules("none", HIT_RULES));
    fixture.directory.append("a.log", generate_hits(9));
    assert_eq!(scrape_repeatedly(&mut fixture, "hits_total"), [0.0, 0.0, 9.0, 9.0]);
}

#[test]
fn scraper_identity_churn_limits_the_hold_to_150_seconds() {
    for has_stable_scraper in [true, false] {
        let mut fixture = FollowerFixture::new("a.log");
        fixture.directory.append("a.log", generate_hits(1));
        scrape_new_series(&mut fixture, "one");
        fixture.directory.append("a.log", "hit k=new\n");
        let values = [0, 1, 2, 3, 4, 5].map(|index| {
            // Later series must not extend the hold.
            fixture.directory.append("a.log", format!("hit k=later-{index}\n"));
            let mut value = scrape_new_series(&mut fixture, &format!("transient-{index}"));
            if has_stable_scraper {
                value = scrape_new_series(&mut fixture, "one");
            }
            fixture.skip_seconds(30);
            value.unwrap()
        });
        assert_eq!((values[0], values[5]), (0.0, 1.0), "{values:?}");
        assert_eq!(fixture.scrape_as(Some("last")).get(r#"hits_total{k="later-5"}"#), Some(0.0));
    }
}
