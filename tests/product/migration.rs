//! Tests that state files of released versions load completely, and that counting resumes from the
//! saved state.
//!
//! `tests/data/upgrade/save-state.sh` wrote `state-format1` with commit b4353bd and `state-format2`
//! with commit 2a607bb, from the logs in that directory.

use serde_json::json;

use crate::support::{
    Metrics, TestDirectory, assert_contains_all, format_audit_event, format_lease_write,
    get_repository_path,
};

/// State identifies a log by its absolute path, and this path is the same in every test directory.
const INPUT_DIRECTORY: &str = "/proc/self/cwd";

/// Formats a line of `controller.log` or `stern.log`, logged `second` seconds after 09:15:00.
fn format_line(second: u32, message: &str) -> String {
    format!("2025-04-12T09:15:{second:02}.000000Z\tINFO\tleaderelection.go:1\t{message}\n")
}

fn format_conflict(second: u32, pod_name: &str) -> String {
    format_line(second, &format!("Operation cannot be fulfilled on pods \"{pod_name}\""))
}

/// Copies the state file `state_name` and the logs `log_names` into a new directory.
fn copy_fixture(state_name: &str, log_names: &[&str]) -> TestDirectory {
    let directory = TestDirectory::new();
    let read_fixture =
        |name| std::fs::read(get_repository_path("tests/data/upgrade").join(name)).unwrap();
    directory.write("state/state", read_fixture(state_name));
    for name in log_names {
        directory.write(name, read_fixture(name));
    }
    directory
}

/// Starts the exporter on the old state, restarts it on the newly saved state, and calls
/// `check_metrics` for each run.
fn assert_upgrade(directory: &TestDirectory, log_names: &[&str], check_metrics: impl Fn(&Metrics)) {
    let inputs: Vec<_> = log_names.iter().map(|name| format!("{INPUT_DIRECTORY}/{name}")).collect();
    for _ in 0..2 {
        let exporter = directory.start_exporter(&format!("--state-dir state {}", inputs.join(" ")));
        let metrics = exporter.scrape_metrics();
        assert_contains_all(&exporter.process.read_log(), &["resumed, with"]);
        check_metrics(&metrics);
        assert_eq!(metrics.get_total("ctrlog_source_gaps_total"), 0.0);
        exporter.stop();
    }
}

/// The state `state_name` contains 25 conflicts (20 are still in the file), a partial conflict
/// line,
/// and renewal timers that started at second 4 in `controller.log` and at second 3 in `stern.log`.
fn assert_controller_logs_resume(state_name: &str) {
    let log_names = ["controller.log", "stern.log"];
    let directory = copy_fixture(state_name, &log_names);
    let format_renewal = |second| format_line(second, "successfully renewed lease shop/cart");
    directory.append("controller.log", "be fulfilled on pods \"split\"\n");
    directory.append("controller.log", format_conflict(6, "before-rotation"));
    directory.rename("controller.log", "controller.log.1");
    directory.write("controller.log", format_renewal(7) + &format_conflict(8, "after-rotation"));
    directory.append("stern.log", format!("cart-0 manager {}", format_renewal(13)));
    assert_upgrade(&directory, &log_names, |metrics| {
        let names = [
            "controller_conflicts_total",
            "controller_lease_renewals_total",
            "controller_lease_renew_interval_seconds_count",
            "controller_lease_renew_interval_seconds_sum",
        ];
        assert_eq!(names.map(|name| metrics.get_total(name)), [28.0, 5.0, 3.0, 15.0]);
    });
}

#[test]
fn format_1_resumes_counts_timers_and_a_partial_line() {
    assert_controller_logs_resume("state-format1");
}

#[test]
fn format_2_resumes_counts_timers_and_a_partial_line() {
    assert_controller_logs_resume("state-format2");
}

/// The state holds lease writes by `cart-0` at seconds 0, 2 and 4, and a conflict at second 5.
fn create_audit_fixture() -> TestDirectory {
    let directory = copy_fixture("state-format2", &["audit.log"]);
    directory.append("audit.log", format_lease_write(7.0, "cart-0"));
    directory.append("audit.log", format_audit_event(8.0, "update", "pods/web", 409, json!({})));
    directory.append("audit.log", format_lease_write(9.0, "cart-1"));
    directory
}

#[test]
fn format_2_resumes_audit_counts() {
    assert_upgrade(&create_audit_fixture(), &["audit.log"], |metrics| {
        let names = [
            "controller_api_requests_total",
            "controller_api_conflicts_total",
            "controller_lease_renewals_total",
            "controller_lease_acquisitions_total",
        ];
        let get_total = |name| metrics.get_total(&format!("{name}{{source=\"audit\"}}"));
        assert_eq!(names.map(get_total), [7.0, 2.0, 4.0, 1.0]);
        // A recount from the start of the file would give the same totals, but read 7 lines.
        assert!(metrics.get_total("ctrlog_source_lines_total") <= 3.0);
    });
}

#[test]
fn format_2_resumes_audit_renewal_timer() {
    assert_upgrade(&create_audit_fixture(), &["audit.log"], |metrics| {
        assert_eq!(metrics.get_total("controller_lease_renew_interval_seconds_sum"), 7.0);
    });
}

/// `tests/data/state-v1` holds counts, a timer, a deduplication entry and a CRI fragment.
#[test]
fn migrates_format_1_fragments_and_deduplication_state() {
    let directory = TestDirectory::new();
    let state = std::fs::read(get_repository_path("tests/data/state-v1")).unwrap();
    directory.write("state/state", &state);
    directory.write("rules.yaml", include_str!("../data/state-v1.yaml"));
    let start_exporter =
        || directory.start_exporter("--builtin none --rules rules.yaml --state-dir state pods");
    let exporter = start_exporter();
    assert_contains_all(&exporter.process.read_log(), &["resumed"]);
    exporter.stop();
    assert!(directory.read("state/state").starts_with("ctrlog state 2\n"));

    directory
        .write("pods/shop_cart-0_11aa/manager/0.log", "2025-04-12T09:15:05Z stderr F tick k=b\n");
    let metrics = start_exporter().scrape_metrics();
    assert_eq!(
        [metrics.get_total("gap_seconds_count"), metrics.get_total("booms_total")],
        [1.0, 1.0]
    );
}
