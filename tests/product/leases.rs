//! Tests the lease metrics that are derived from audit events.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fixture::{BUILTIN_CONFIG, FollowerFixture};
use crate::support::{
    Metrics, TestDirectory, assert_contains_all, format_audit_event, format_lease_write, wait_until,
};

const INTERVAL_COUNT: &str = "controller_lease_renew_interval_seconds_count";
const LONGEST_INTERVAL: &str = "controller_lease_longest_renew_interval_seconds";
const ACQUISITIONS: &str = "controller_lease_acquisitions_total";
const RENEWALS: &str = "controller_lease_renewals_total";

fn scan_log(log: impl IntoIterator<Item = String>) -> Metrics {
    let directory = TestDirectory::new();
    directory.write("audit.log", log.into_iter().collect::<String>());
    directory.run_scan("audit.log")
}

fn create_renewals(seconds: impl IntoIterator<Item = u32>) -> String {
    seconds.into_iter().map(|second| format_lease_write(second.into(), "cart-0")).collect()
}

/// Returns the JSON members of an audit event at level Metadata from `pod` with `user_agent`.
fn create_client(pod: &str, user_agent: &str) -> Value {
    json!({"user": {"extra": {"authentication.kubernetes.io/pod-name": [pod]}}, "userAgent": user_agent})
}

/// Scans audit events with `members`: renewals every 2 s, a stall of 11 s, and two renewals 50 ms
/// apart.
fn scan_stall(members: &Value) -> Metrics {
    let seconds = (0..20).map(|index| f64::from(index * 2)).chain([49.0, 49.05, 50.0, 52.0]);
    scan_log(
        seconds.map(|second| {
            format_audit_event(second, "update", "leases/cart", 200, members.clone())
        }),
    )
}

#[test]
fn two_renewals_after_a_stall_are_no_acquisition() {
    let spec = json!({"holderIdentity": "cart-0", "acquireTime": "2020-01-01T00:00:00.000000Z"});
    for members in [
        json!({"requestObject": {"spec": spec}}),
        create_client("cart-0", "fabric8-kubernetes-client/7.3.1"),
    ] {
        let metrics = scan_stall(&members);
        assert_eq!(metrics.get_total(ACQUISITIONS), 0.0, "{members}");
        assert_eq!(metrics.get(LONGEST_INTERVAL), Some(11.0), "{members}");
    }
}

#[test]
fn at_level_metadata_a_double_write_by_client_go_is_an_acquisition() {
    let metrics = scan_stall(&create_client("cart-0", "manager/v0.0.0 (linux/amd64) kubernetes/0"));
    assert_eq!(metrics.get(ACQUISITIONS), Some(1.0));
    assert_eq!(metrics.get(LONGEST_INTERVAL), Some(2.0));
}

#[test]
fn at_level_metadata_a_write_by_another_pod_is_one_acquisition() {
    let writes =
        [(0.0, "cart-0"), (2.0, "cart-0"), (19.0, "cart-1"), (19.04, "cart-1"), (21.04, "cart-1")];
    let metrics = scan_log(writes.map(|(second, pod)| {
        format_audit_event(second, "update", "leases/cart", 200, create_client(pod, ""))
    }));
    assert_eq!(metrics.get(ACQUISITIONS), Some(1.0));
    assert_eq!(metrics.get("controller_lease_renew_interval_seconds_sum"), Some(4.0));
    assert_eq!(metrics.get_label_values("controller_lease_holder_info", "holder"), ["cart-1"]);
}

#[test]
fn a_patch_by_another_client_is_neither_a_renewal_nor_an_acquisition() {
    let mut with_body = create_client("cart-0", "");
    with_body["requestObject"] = json!({"spec": {"holderIdentity": "cart-0"}});
    for members in [create_client("cart-0", ""), with_body] {
        let create_update =
            |second| format_audit_event(second, "update", "leases/cart", 200, members.clone());
        let patch =
            format_audit_event(5.0, "patch", "leases/cart", 200, create_client("sync-0", ""));
        let metrics =
            scan_log([create_update(0.0), create_update(2.0), patch, create_update(13.0)]);
        assert_eq!(metrics.get_label_values(ACQUISITIONS, "lease"), [""; 0], "{members}");
        assert_eq!(metrics.get(LONGEST_INTERVAL), Some(11.0), "{members}");
    }
}

#[test]
fn a_write_that_is_logged_after_the_deletion_does_not_restore_the_series() {
    let deletion = format_audit_event(4.01, "delete", "leases/cart", 200, json!({}));
    let metrics = scan_log([create_renewals([0, 2]), deletion, create_renewals([4])]);
    assert_eq!(metrics.get_label_values(RENEWALS, "lease"), [""; 0]);
}

#[test]
fn deleting_a_namespace_removes_its_leases_unless_a_selector_is_given() {
    for (query, expected) in [("?timeout=1m", &[][..]), ("?labelSelector=a%3Db", &["shop/cart"])] {
        let uri = format!("/apis/coordination.k8s.io/v1/namespaces/shop/leases{query}");
        let deletion =
            format_audit_event(9.0, "deletecollection", "leases/", 200, json!({"requestURI": uri}));
        let metrics = scan_log([create_renewals([0, 2, 4]), deletion]);
        let mut leases: Vec<_> =
            metrics.0.keys().filter_map(|(_, labels)| labels.get("lease")).collect();
        leases.dedup();
        assert_eq!(leases, expected, "{query}");
    }
}

#[test]
fn a_lease_that_its_holder_creates_again_names_that_holder() {
    let body = json!({"requestObject": {"spec": {"holderIdentity": "cart-0"}}});
    let metrics = scan_log([
        create_renewals([0, 2]),
        format_audit_event(3.0, "delete", "leases/cart", 200, json!({})),
        format_audit_event(4.0, "create", "leases/cart", 201, body),
        create_renewals([6]),
    ]);
    assert_eq!(metrics.get("controller_lease_holder_info{holder=\"cart-0\"}"), Some(1.0));
    assert_eq!(metrics.get(ACQUISITIONS), Some(1.0));
}

#[test]
fn heartbeats_manual_edits_and_other_resources_named_leases_give_no_series() {
    let create_object = |namespace, group| json!({"objectRef": {"resource": "leases", "namespace": namespace, "name": "a", "apiGroup": group}});
    let metrics = scan_log(
        [
            create_object("kube-node-lease", "coordination.k8s.io"),
            create_object("shop", "rentals.example"),
            json!({"user": {"username": "system:apiserver"}}),
            json!({"userAgent": "kubectl/v1.34.3"}),
            json!({"stage": "ResponseStarted"}),
        ]
        .map(|members| format_audit_event(0.0, "update", "leases/cart", 200, members)),
    );
    assert_eq!(metrics.get("controller_api_requests_total"), Some(4.0));
    assert_eq!(metrics.get_label_values(RENEWALS, "lease"), [""; 0]);
}

#[test]
fn lease_records_are_not_counted_as_log_records() {
    let directory = TestDirectory::new();
    directory.write("audit.log", create_renewals([0, 2, 4]));
    for arguments in ["", "--since 2020-01-01T00:00:00Z", "--builtin records,audit"] {
        let metrics = directory.run_scan(&format!("{arguments} audit.log"));
        assert_eq!(metrics.get("controller_log_records_total"), Some(3.0), "{arguments}");
        assert_eq!(metrics.get(INTERVAL_COUNT), Some(2.0), "{arguments}");
    }
}

#[test]
fn leases_past_the_limit_are_evicted_with_their_series() {
    let directory = TestDirectory::new();
    let create_write = |index: u32| {
        format_audit_event(
            index.into(),
            "update",
            &format!("leases/lock-{index:03}"),
            200,
            json!({}),
        )
    };
    directory.write("audit.log", (0..101).map(create_write).collect::<String>());
    let run = directory.run_ctrlog("scan --limit.timers 100 audit.log");
    assert_contains_all(&run.stderr, &["--limit.timers was reached 11 times"]);
    let leases = Metrics::parse(&run.expect_success()).get_label_values(RENEWALS, "lease");
    assert_eq!((leases.len(), &*leases[0]), (90, "shop/lock-011"));
}

#[test]
fn an_event_in_two_files_counts_once_across_a_restart() {
    let mut fixture = FollowerFixture::with_rules("*.log", BUILTIN_CONFIG.rules.clone());
    let create_reads = |seconds: std::ops::Range<u32>| -> String {
        seconds
            .map(|second| format_audit_event(second.into(), "get", "pods/a", 200, json!({})))
            .collect()
    };
    fixture.directory.write("a.log", create_reads(0..1));
    fixture.directory.write("b.log", create_reads(1..2));
    fixture.scrape_metrics();
    let mut append_and_count = |name, events| {
        fixture.directory.append(name, events);
        fixture.scrape_metrics();
        fixture.skip_seconds(4);
        let request_count = fixture.scrape_metrics().get("controller_api_requests_total");
        fixture.simulate_crash();
        request_count
    };
    assert_eq!(append_and_count("a.log", create_reads(2..600)), Some(600.0));
    assert_eq!(append_and_count("b.log", create_reads(2..601)), Some(601.0));
}

#[test]
fn old_file_discovered_late_counts_a_gap_and_keeps_its_recent_events() {
    let directory = TestDirectory::new();
    directory.write("logs/a.log", create_renewals([0, 2]));
    let exporter = directory.start_exporter("logs");
    assert_eq!(exporter.scrape_metrics().get("controller_api_requests_total"), Some(2.0));

    let recent = json!({"stageTimestamp": Timestamp::now()});
    let log = create_renewals([1, 3, 5]) + &format_audit_event(0.0, "get", "pods/a", 200, recent);
    directory.write("b.log", log);
    let modified = std::time::SystemTime::now() - std::time::Duration::from_secs(3600);
    directory.open("b.log").set_modified(modified).unwrap();
    directory.rename("b.log", "logs/b.log");
    let metrics = wait_until("the recent event", || {
        Some(exporter.scrape_metrics()).filter(|metrics| {
            metrics.get_total(r#"controller_api_requests_total{verb="get"}"#) > 0.0
        })
    });
    // The series of the first two events has expired, so count the rule's matches.
    assert_eq!(metrics.get(r#"ctrlog_rule_matches_total{rule="audit-request"}"#), Some(3.0));
    assert_eq!(metrics.get("ctrlog_source_gaps_total"), Some(1.0));
    assert_contains_all(&exporter.process.read_log(), &["b.log: found after the source `audit`"]);
}
