//! Tests the Kubernetes client against a mock API server.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::api_server::fixtures::{build_lease, build_pod};
use crate::support::api_server::{ApiServer, LEASES, PODS, Request, Response};
use crate::support::{
    CommandOutput, Exporter, HIT_RULES, Metrics, TestDirectory, assert_contains_all,
    generate_conflicts, generate_hits,
};

const SOURCE: &str = "mail/relay-0/main";
const LOG_CONNECTED: &str = r#"ctrlog_source_connected{source="mail/relay-0/main"}"#;
const LEASES_CONNECTED: &str = r#"ctrlog_source_connected{source="leases"}"#;
const SERVE_LOGS: &str = "kube:pods/mail --rules hits.yaml";

struct ClusterFixture {
    server: ApiServer,
    directory: TestDirectory,
}

impl ClusterFixture {
    /// Creates a cluster in which the pod of `SOURCE` holds the lease `mail/relay`.
    fn new() -> Self {
        let server = ApiServer::start();
        let directory = TestDirectory::new();
        directory.write("kubeconfig", server.build_kubeconfig());
        directory.write("hits.yaml", HIT_RULES);
        server.put_object(PODS, build_pod("mail/relay-0"));
        server.put_object(LEASES, build_lease("mail/relay", "relay-0_1f"));
        Self { server, directory }
    }

    fn start_exporter(&self, arguments: &str) -> Exporter {
        self.directory
            .start_exporter(&format!("{arguments} --kubeconfig kubeconfig --state-dir state"))
    }

    fn run_command(&self, arguments: &str) -> CommandOutput {
        self.directory.run_ctrlog(&format!("{arguments} --kubeconfig kubeconfig"))
    }

    fn scan_inputs(&self, arguments: &str) -> Metrics {
        self.directory.run_scan(&format!("{arguments} --kubeconfig kubeconfig"))
    }

    /// Starts an exporter, and waits until it follows `SOURCE` and has counted one hit.
    fn follow_log(&self) -> Exporter {
        self.server.append_log(SOURCE, &generate_hits(1));
        let mut exporter = self.start_exporter(SERVE_LOGS);
        self.server.wait_for_requests(1, is_follow);
        wait_for_value(&mut exporter, "hits_total", 1);
        exporter
    }

    fn watch_leases(&self) -> Exporter {
        let mut exporter = self.start_exporter("kube:leases");
        wait_for_value(&mut exporter, LEASES_CONNECTED, 1);
        exporter
    }
}

fn is_follow(request: &Request) -> bool {
    request.has_flag("follow")
}

/// Returns the first scrape in which the series that match `selector` sum to `expected`.
#[track_caller]
fn wait_for_value(exporter: &mut Exporter, selector: &str, expected: u32) -> Metrics {
    crate::support::wait_until(&format!("{selector} to be {expected}"), || {
        std::thread::sleep(Duration::from_millis(100));
        let metrics = exporter.scrape_metrics();
        (metrics.get(selector) == Some(expected.into())).then_some(metrics)
    })
}

#[track_caller]
fn wait_for_holder(exporter: &mut Exporter, holder: &str) -> Metrics {
    wait_for_value(exporter, &format!("controller_lease_holder_info{{holder=\"{holder}\"}}"), 1)
}

/// Appends a marker line, waits until it is counted, and checks the totals of the preceding lines.
#[track_caller]
fn assert_hit_count(server: &ApiServer, exporter: &mut Exporter, expected: u32) {
    server.append_log(SOURCE, "hit k=end\n");
    let metrics = wait_for_value(exporter, r#"hits_total{k="end"}"#, 1);
    assert_eq!(metrics.get_total(r#"hits_total{k="a"}"#), f64::from(expected));
    assert_eq!(metrics.get_total("ctrlog_source_gaps_total"), 0.0);
}

#[track_caller]
fn wait_for_log(exporter: &mut Exporter, text: &str) {
    exporter.process.wait_for(text, |process| process.read_log().contains(text).then_some(()));
}

#[test]
fn lists_are_paged_and_exclude_heartbeat_leases() {
    let cluster = ClusterFixture::new();
    let server = &cluster.server;
    for index in 0..599 {
        server.put_object(LEASES, build_lease(&format!("mail/shard-{index}"), "relay-0"));
    }
    server.put_object(LEASES, build_lease("kube-node-lease/node-1", "node-1"));
    let mut heartbeat = build_lease("kube-system/apiserver-1", "apiserver-1");
    heartbeat["metadata"]["labels"] = json!({"apiserver.kubernetes.io/identity": "kube-apiserver"});
    server.put_object(LEASES, heartbeat);
    let metrics = cluster.scan_inputs("kube:leases");
    assert_eq!(metrics.get_total("controller_lease_held"), 600.0);
    assert_eq!(server.count_requests(|request| request.is_list(LEASES)), 3);
}

#[test]
fn list_restarts_after_its_continue_token_expires() {
    let cluster = ClusterFixture::new();
    for index in 0..299 {
        cluster.server.put_object(LEASES, build_lease(&format!("mail/shard-{index}"), "relay-0"));
    }
    cluster.server.override_responses(1, Response::from_status(410, "expired"), |request| {
        request.query.contains_key("continue")
    });
    assert_eq!(cluster.scan_inputs("kube:leases").get_total("controller_lease_held"), 300.0);
}

#[test]
fn selector_and_namespace_restrict_pods() {
    let cluster = ClusterFixture::new();
    for (key, tier) in [("mail/relay-1", "edge"), ("mail/relay-2", "core"), ("chat/hub-0", "edge")]
    {
        let mut pod = build_pod(key);
        pod["metadata"]["labels"] = json!({"tier": tier});
        cluster.server.put_object(PODS, pod);
        cluster.server.append_log(&format!("{key}/main"), &generate_hits(1));
    }
    let metrics = cluster.scan_inputs(&format!("{SERVE_LOGS} --selector tier=edge"));
    assert_eq!(metrics.get_label_values("hits_total", "source"), ["mail/relay-1/main"]);
}

#[test]
fn report_reads_the_previous_and_current_run_of_the_holder() {
    let cluster = ClusterFixture::new();
    let mut pod = build_pod("mail/relay-0");
    pod["status"]["containerStatuses"][0]["restartCount"] = json!(1);
    cluster.server.put_object(PODS, pod);
    cluster.server.append_log(SOURCE, generate_conflicts(0, 2).trim_end());
    cluster.server.restart_container(SOURCE);
    cluster.server.append_log(SOURCE, &generate_conflicts(0, 3));
    assert_contains_all(
        &cluster.run_command("report kube:").expect_success(),
        &["mail/relay: relay-0", "pods 5"],
    );
    assert_eq!(cluster.server.count_requests(|request| request.method != "GET"), 0);
}

#[test]
fn watch_resumes_from_a_bookmark_and_relists_after_410() {
    let cluster = ClusterFixture::new();
    let server = &cluster.server;
    let mut exporter = cluster.watch_leases();
    let version = server.send_bookmarks().to_string();
    server.wait_for_requests(1, |request| request.get_parameter("resourceVersion") == version);
    assert_eq!(server.count_requests(|request| request.is_list(LEASES)), 1);

    server.stall_connections(|_| true);
    server.delete_object(LEASES, "mail/relay");
    server.put_object(LEASES, build_lease("mail/queue", "queue-0"));
    server.compact_history();
    server.close_connections(|_| true);
    let metrics = wait_for_holder(&mut exporter, "queue-0");
    assert_eq!(metrics.get_label_values("controller_lease_held", "lease"), ["mail/queue"]);
    assert_eq!(metrics.get_total("ctrlog_source_gaps_total"), 1.0);
}

#[test]
fn one_shot_command_lists_leases_once() {
    let cluster = ClusterFixture::new();
    cluster.server.append_log(SOURCE, &generate_hits(1));
    let metrics = cluster.scan_inputs("kube: --rules hits.yaml");
    assert_eq!(metrics.get_total("controller_lease_held"), 1.0);
    assert_eq!(metrics.get_total("hits_total"), 1.0);
    assert_eq!(cluster.server.count_requests(|request| request.is_list(LEASES)), 1);
    cluster.run_command("report kube:").expect_success();
    assert_eq!(cluster.server.count_requests(|request| request.is_list(LEASES)), 2);
}

#[test]
fn lease_stream_and_holder_selection_share_one_watch() {
    let cluster = ClusterFixture::new();
    let server = &cluster.server;
    server.put_object(PODS, build_pod("mail/backup-0"));
    server.append_log("mail/backup-0/main", &generate_hits(2));
    let mut exporter = cluster.start_exporter("kube: --rules hits.yaml");
    wait_for_holder(&mut exporter, "relay-0");
    server.put_object(LEASES, build_lease("mail/relay", "backup-0_3d"));
    wait_for_value(&mut exporter, r#"hits_total{pod="backup-0"}"#, 2);
    let metrics = wait_for_holder(&mut exporter, "backup-0");
    assert_eq!(metrics.get_total("controller_lease_takeovers_total"), 1.0);
    assert_eq!(server.count_requests(|request| request.is_list(LEASES)), 1);
    // An idle watch is reopened from a later resource version, so the assertion counts only the
    // watches from `first_version`.
    let watches = server.get_requests(|request| request.is_watch(LEASES));
    let first_version = watches[0].get_parameter("resourceVersion");
    let is_initial = |request: &&Request| request.get_parameter("resourceVersion") == first_version;
    assert_eq!(watches.iter().filter(is_initial).count(), 1, "{watches:?}");
}

#[test]
fn shared_watch_replays_missed_events_only_to_the_lease_stream() {
    for failed_list_count in [0, 2] {
        let cluster = ClusterFixture::new();
        let server = &cluster.server;
        let mut exporter = cluster.start_exporter("kube:");
        wait_for_holder(&mut exporter, "relay-0");
        drop(exporter);

        for pod in ["interim-0", "backup-0"] {
            server.put_object(PODS, build_pod(&format!("mail/{pod}")));
            server.put_object(LEASES, build_lease("mail/relay", pod));
        }
        if failed_list_count > 0 {
            let response = Response::from_status(500, "unavailable");
            server
                .override_responses(failed_list_count, response, |request| request.is_list(LEASES));
        }
        let mut exporter = cluster.start_exporter("kube:");
        let metrics = wait_for_holder(&mut exporter, "backup-0");
        assert_eq!(metrics.get_total("controller_lease_takeovers_total"), 2.0);
        assert_eq!(metrics.get_total(r#"ctrlog_source_gaps_total{source="leases"}"#), 0.0);
        server.wait_for_requests(1, |request| request.is_log_of("mail/backup-0/main"));
        assert_eq!(server.count_requests(|request| request.is_log_of("mail/interim-0/main")), 0);
    }
}

#[test]
fn report_retries_429_after_the_requested_delay() {
    let cluster = ClusterFixture::new();
    let filters: [fn(&Request) -> bool; 2] = [|request| request.is_list(PODS), Request::is_log];
    for filter in filters {
        cluster.server.override_responses(1, Response::with_retry_after(1), filter);
    }
    cluster.server.append_log(SOURCE, &generate_conflicts(0, 1));
    assert_contains_all(&cluster.run_command("report kube:").expect_success(), &["pods 1"]);
    for filter in filters {
        let requests = cluster.server.get_requests(filter);
        assert!(requests[1].time - requests[0].time >= Duration::from_secs(1));
    }
}

#[test]
fn watch_is_disconnected_during_a_long_retry_after() {
    let cluster = ClusterFixture::new();
    let is_watch = |request: &Request| request.is_watch(LEASES);
    cluster.server.override_responses(1, Response::with_retry_after(6), is_watch);
    let mut exporter = cluster.start_exporter("kube:leases");
    wait_for_log(&mut exporter, "cannot watch leases: too many requests");
    wait_for_value(&mut exporter, LEASES_CONNECTED, 1);
    let requests = cluster.server.get_requests(is_watch);
    assert!(requests[1].time - requests[0].time >= Duration::from_secs(6));
}

#[test]
fn forbidden_request_is_logged_once_with_its_rbac_rule_and_retried() {
    let cluster = ClusterFixture::new();
    let is_denied = |request: &Request| request.is_log() || request.is_list(LEASES);
    cluster.server.override_responses(
        usize::MAX,
        Response::from_status(403, "forbidden"),
        is_denied,
    );
    cluster.server.append_log(SOURCE, &generate_hits(2));
    cluster
        .run_command("report kube:")
        .assert_fails(1, &["resources: [leases], verbs: [list, watch]"]);

    let mut exporter = cluster.start_exporter(&format!("kube:leases {SERVE_LOGS}"));
    cluster.server.wait_for_requests(3, Request::is_log);
    assert_eq!(exporter.scrape_metrics().get(LEASES_CONNECTED), Some(0.0));
    cluster.server.clear_overrides();
    wait_for_value(&mut exporter, LEASES_CONNECTED, 1);
    assert_hit_count(&cluster.server, &mut exporter, 2);
    let log = exporter.process.read_log();
    for rule in ["resources: [leases]", "resources: [pods/log]"] {
        assert_eq!(log.matches(rule).count(), 1, "{log}");
    }
}

#[test]
fn restart_resumes_the_watch_and_the_log_from_saved_state() {
    let cluster = ClusterFixture::new();
    let server = &cluster.server;
    let arguments = format!("kube:leases {SERVE_LOGS}");
    server.append_log(SOURCE, &generate_hits(3));
    let mut exporter = cluster.start_exporter(&arguments);
    wait_for_value(&mut exporter, "hits_total", 3);
    wait_for_holder(&mut exporter, "relay-0");
    drop(exporter);

    server.append_log(SOURCE, &generate_hits(2));
    server.put_object(LEASES, build_lease("mail/relay", "relay-1_2e"));
    let mut exporter = cluster.start_exporter(&arguments);
    assert_hit_count(server, &mut exporter, 5);
    let metrics = wait_for_holder(&mut exporter, "relay-1");
    assert_eq!(metrics.get_total("controller_lease_takeovers_total"), 1.0);
    // A list with `resourceVersion` only checks that the server has reached the saved version.
    let is_full_list = |request: &Request| {
        request.is_list(LEASES) && !request.query.contains_key("resourceVersion")
    };
    assert_eq!(server.count_requests(is_full_list), 1);
}

#[test]
fn server_behind_the_saved_version_is_listed_again() {
    let mut cluster = ClusterFixture::new();
    cluster.watch_leases().stop();
    cluster.server = ApiServer::start();
    cluster.directory.write("kubeconfig", cluster.server.build_kubeconfig());
    cluster.server.put_object(LEASES, build_lease("mail/queue", "queue-0"));
    let metrics = wait_for_holder(&mut cluster.start_exporter("kube:leases"), "queue-0");
    assert_eq!(metrics.get_label_values("controller_lease_held", "lease"), ["mail/queue"]);
    // The first list request is rejected with status 504, and the second has no `resourceVersion`.
    assert_eq!(cluster.server.count_requests(|request| request.is_list(LEASES)), 2);
}

#[test]
fn new_holder_is_followed() {
    let cluster = ClusterFixture::new();
    let server = &cluster.server;
    server.put_object(PODS, build_pod("mail/backup-0"));
    server.append_log("mail/backup-0/main", &generate_hits(2));
    server.append_log(SOURCE, &generate_hits(1));
    let mut exporter = cluster.start_exporter("kube:leaders --rules hits.yaml");
    wait_for_value(&mut exporter, "hits_total", 1);
    assert_eq!(server.count_requests(|request| request.is_log_of("mail/backup-0/main")), 0);
    server.put_object(LEASES, build_lease("mail/relay", "backup-0_3d"));
    wait_for_value(&mut exporter, r#"hits_total{pod="backup-0"}"#, 2);
}

#[test]
fn each_line_is_counted_once_across_reconnections_and_container_restarts() {
    let cluster = ClusterFixture::new();
    let server = &cluster.server;
    let mut exporter = cluster.follow_log();
    for round in 1..=4 {
        // Timestamps repeat, and go backwards when a program writes to stdout and stderr.
        let now = Timestamp::now();
        server.append_log_at(SOURCE, now, &generate_hits(2));
        wait_for_value(&mut exporter, "hits_total", round * 5 - 2);
        server.stall_connections(Request::is_log);
        server.append_log_at(SOURCE, now - SignedDuration::from_millis(80), &generate_hits(1));
        server.append_log_at(SOURCE, now, &generate_hits(1));
        if round % 2 == 0 {
            server.restart_container(SOURCE);
        }
        server.append_log(SOURCE, &generate_hits(1));
        server.close_connections(Request::is_log);
        wait_for_value(&mut exporter, "hits_total", round * 5 + 1);
    }
    assert_hit_count(server, &mut exporter, 21);
}

#[test]
fn idle_log_stream_is_reopened_with_one_request() {
    let cluster = ClusterFixture::new();
    let server = &cluster.server;
    server.put_object(PODS, build_pod("mail/quiet-0"));
    server.append_log("mail/quiet-0/main", "started\n");
    let mut exporter = cluster.follow_log();
    server.wait_for_requests(2, is_follow);
    server.append_log(SOURCE, &generate_hits(1));
    wait_for_value(&mut exporter, "hits_total", 2);

    server.stall_connections(|_| true);
    let request_count = server.count_requests(Request::is_log);
    assert_hit_count(server, &mut exporter, 2);
    let requests = server.get_requests(Request::is_log).split_off(request_count);
    // The idle timeout of `quiet-0` is twice as long, so its stream has not been reopened yet.
    assert!(matches!(&requests[..], [request] if request.is_log_of(SOURCE)), "{requests:?}");
}

#[test]
fn log_is_disconnected_while_its_reconnection_hangs() {
    let cluster = ClusterFixture::new();
    let server = &cluster.server;
    let mut exporter = cluster.follow_log();
    server.override_responses(usize::MAX, Response::Stall, is_follow);
    server.restart_container(SOURCE);
    wait_for_value(&mut exporter, LOG_CONNECTED, 0);
    // The log of the container's previous run is requested after the follow request times out.
    let previous_count = server.count_requests(|request| request.has_flag("previous"));
    assert_eq!(previous_count, 0, "expected before the request's timeout");
}

#[test]
fn deleted_pod_is_disconnected_while_the_pod_watch_is_stalled() {
    let cluster = ClusterFixture::new();
    let server = &cluster.server;
    let mut exporter = cluster.follow_log();
    server.wait_for_requests(1, |request| request.is_watch(PODS));
    server.stall_connections(|request| request.is_watch(PODS));
    server.delete_object(PODS, "mail/relay-0");
    wait_for_value(&mut exporter, LOG_CONNECTED, 0);
    assert_eq!(server.count_requests(|request| request.is_watch(PODS)), 1);
}

#[test]
fn idle_lease_watch_is_reopened_on_a_new_connection() {
    let cluster = ClusterFixture::new();
    let server = &cluster.server;
    let mut exporter = cluster.watch_leases();
    server.stall_connections(|_| true);
    server.put_object(LEASES, build_lease("mail/relay", "relay-1_2e"));
    let metrics = wait_for_holder(&mut exporter, "relay-1");
    assert_eq!(metrics.get_total("ctrlog_source_gaps_total"), 0.0);
    assert_eq!(server.count_requests(|request| request.is_list(LEASES)), 1);
}

#[test]
fn lease_watch_is_disconnected_while_its_relist_hangs() {
    let cluster = ClusterFixture::new();
    let server = &cluster.server;
    let mut exporter = cluster.watch_leases();
    server.override_responses(usize::MAX, Response::Stall, |request| request.is_list(LEASES));
    server.stall_connections(|_| true);
    server.compact_history();
    wait_for_value(&mut exporter, LEASES_CONNECTED, 0);
    assert!(
        !exporter.process.read_log().contains("cannot watch"),
        "expected before the list's timeout"
    );
}

fn build_daemon_pod(index: usize) -> Value {
    let mut pod = build_pod(&format!("mail/agent-{index:03}"));
    pod["metadata"]["ownerReferences"] =
        json!([{"kind": "DaemonSet", "name": "agent", "controller": true}]);
    let state = json!({"terminated": {"finishedAt": "2024-03-01T00:01:00Z"}});
    pod["status"]["initContainerStatuses"] =
        (0..6).map(|step| json!({"name": format!("setup-{step}"), "state": state})).collect();
    pod
}

#[test]
fn pod_stream_limit_bounds_requests_and_admits_holders() {
    const LIMIT: usize = 10;
    let cluster = ClusterFixture::new();
    let server = &cluster.server;
    for index in 0..300 {
        server.put_object(PODS, build_daemon_pod(index));
    }
    server.put_object(LEASES, build_lease("mail/relay", "agent-299"));
    server.append_log("mail/agent-299/main", &generate_hits(1));
    server.append_log("mail/agent-299/setup-5", &generate_hits(1));
    server.append_log("mail/agent-200/main", &generate_hits(1));
    let mut exporter = cluster
        .start_exporter(&format!("kube:leaders --rules hits.yaml --limit.pod-streams {LIMIT}"));
    server.wait_for_requests(LIMIT, is_follow);
    let metrics = wait_for_value(&mut exporter, r#"hits_total{pod="agent-299"}"#, 2);
    let requests = server.wait_for_requests(3 * LIMIT, Request::is_log);
    let containers: BTreeSet<_> = requests
        .iter()
        .map(|request| (&request.path, request.get_parameter("container")))
        .collect();
    assert_eq!((containers.len(), requests.len()), (2 * LIMIT, 3 * LIMIT));
    let hit_count = metrics.get_total(r#"ctrlog_limit_hits_total{limit="pod-streams"}"#);
    assert_eq!(hit_count, (300 * 7 - 2 * LIMIT) as f64);

    server.put_object(LEASES, build_lease("mail/relay", "agent-200"));
    wait_for_value(&mut exporter, r#"hits_total{pod="agent-200"}"#, 1);

    // The former holder exits, and its last line is read although both quotas are full.
    server.stall_connections(Request::is_log);
    server.append_log("mail/agent-299/main", &generate_hits(1));
    let mut pod = build_daemon_pod(299);
    pod["status"]["containerStatuses"][0]["state"] =
        json!({"terminated": {"finishedAt": Timestamp::now()}});
    server.put_object(PODS, pod);
    server.close_connections(Request::is_log);
    wait_for_value(&mut exporter, r#"hits_total{pod="agent-299",container="main"}"#, 2);
}

#[test]
fn debug_log_explains_once_why_a_holder_is_not_followed() {
    let cluster = ClusterFixture::new();
    let server = &cluster.server;
    for key in ["chat/twin-0", "mail/twin-0", "mail/hidden-0", "mail/surplus-0"] {
        server.put_object(PODS, build_pod(key));
    }
    let mut pending = build_pod("mail/pending-0");
    pending["status"] = json!({});
    server.put_object(PODS, pending);
    let cases = [
        ("mail/a", "", "mail/a is not followed: holderIdentity is empty"),
        ("mail/b", "vm-7", "\"vm-7\" of lease mail/b is not followed: no watched pod matches"),
        ("chat/c", "relay-0", "chat/c is not followed: the pod is not in the lease's namespace"),
        ("kube-system/d", "twin-0", "kube-system/d is not followed: 2 pods match"),
        ("mail/e", "pending-0", "mail/e is not followed: no container of the pod has started"),
        ("mail/ignored", "twin-0", "mail/ignored is not followed: the lease matches --exclude"),
        ("mail/f", "hidden-0", "hidden-0/main of a lease holder is not followed: it matches"),
        ("mail/z", "surplus-0", "surplus-0/main of a lease holder is not followed: --limit"),
    ];
    for (key, holder, _) in cases {
        server.put_object(LEASES, build_lease(key, holder));
    }
    let mut exporter = cluster.start_exporter(
        "kube:leaders --log.level debug --limit.pod-streams 1 --exclude ignored --exclude hidden-0",
    );
    for (_, _, expected) in cases {
        wait_for_log(&mut exporter, expected);
    }
    // A scrape makes the exporter repeat the selection of containers to follow.
    exporter.scrape_metrics();
    let log = exporter.process.read_log();
    for (_, _, expected) in cases {
        assert_eq!(log.matches(expected).count(), 1, "{log}");
    }
}
