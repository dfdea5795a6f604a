//! Tests on the audit log of a real API server, with injected failures.

use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;

use crate::cluster::Cluster;
use crate::prometheus::Prometheus;
use crate::support::{CommandOutput, Metrics, Process, assert_contains_all, wait_until};

/// API Priority and Fairness objects that limit `default/worker` to one concurrent request.
const FLOW_CONTROL_MANIFEST: &str = "
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: single-seat}
spec: {type: Limited, limited: {nominalConcurrencyShares: 0, borrowingLimitPercent: 0, limitResponse: {type: Reject}}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: single-seat}
spec:
  matchingPrecedence: 2
  priorityLevelConfiguration: {name: single-seat}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: default, name: worker}}]
      resourceRules: [{verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: ['*'], clusterScope: true}]";
const GRANT_ROLE_COMMAND: &str =
    "create clusterrolebinding worker --clusterrole=cluster-admin --serviceaccount=default:worker";

/// Starts a cluster with the audit policy in docs/audit.md, and writes the kubeconfig `worker`.
fn start_audited_cluster() -> Cluster {
    let response_body =
        std::fs::read_to_string(crate::support::get_repository_path("docs/audit.md")).unwrap();
    let cluster = Cluster::start_with_audit_policy(
        response_body.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap(),
    );
    wait_until("the namespace", || cluster.run_kubectl("get namespaces").find("default"));
    cluster.run_kubectl("create serviceaccount worker");
    cluster.run_kubectl(GRANT_ROLE_COMMAND);
    cluster.write_kubeconfig(
        "worker",
        Some(&cluster.run_kubectl("create token worker")),
        cluster.port,
    );
    cluster.directory.write("single-seat.yaml", FLOW_CONTROL_MANIFEST);
    cluster
}

/// Occupies the only API Priority and Fairness seat of `default/worker` with a request whose body
/// never arrives, so that the account's other requests fail with 429.
fn occupy_worker_seat(cluster: &Cluster) -> Process {
    cluster.run_kubectl("create -f single-seat.yaml");
    let blocking_arguments =
        "--kubeconfig=worker create --raw /api/v1/namespaces/default/configmaps -f -";
    wait_until("a 429", || {
        let blocking_request =
            Process::start(cluster.build_kubectl_command(blocking_arguments).stdin(Stdio::piped()));
        std::thread::sleep(Duration::from_secs(1));
        let probe_arguments = "--kubeconfig=worker --request-timeout=3s get --raw /api/v1/pods";
        (CommandOutput::from_command(&mut cluster.build_kubectl_command(probe_arguments)).exit_code
            == Some(1))
        .then_some(blocking_request)
    })
}

#[test]
#[ignore = "needs etcd, Kubernetes and Prometheus"]
fn matches_api_server_counts_and_fires_drift_alert_on_freeze() {
    let cluster = start_audited_cluster();
    let exporter = cluster.directory.start_exporter("audit.log");
    let prometheus = Prometheus::start_with_target("prometheus", &exporter.address, "");
    let _scheduler = cluster.start_component("kube-scheduler", "scheduler.log");

    cluster.run_kubectl("create configmap contended");
    cluster.directory.write("stale.yaml", cluster.run_kubectl("get configmap contended -o yaml"));
    cluster.run_kubectl("label configmap contended changed=yes");
    let assert_kubectl_fails = |arguments: &str| {
        assert_eq!(
            CommandOutput::from_command(&mut cluster.build_kubectl_command(arguments)).exit_code,
            Some(1),
            "{arguments}"
        )
    };
    for _ in 0..5 {
        assert_kubectl_fails("--kubeconfig=worker replace -f stale.yaml");
    }
    assert_kubectl_fails("create configmap contended");
    let _blocking_request = occupy_worker_seat(&cluster);
    let response_body = cluster.run_kubectl("get --raw /metrics");
    let names = ["apiserver_request_total", "apiserver_flowcontrol_rejected_requests_total"];
    let native_metrics = Metrics::parse(
        &response_body
            .lines()
            .filter(|line| names.iter().any(|name| line.starts_with(name)))
            .collect::<Vec<_>>()
            .join("\n"),
    );
    let exporter_metrics = exporter.scrape_metrics();
    let [conflicts, throttles] = ["409", "429"].map(|code| {
        exporter_metrics.get_total(&format!("controller_api_requests_total{{code=\"{code}\"}}"))
    });
    assert_eq!(
        [conflicts, throttles],
        [
            native_metrics.get_total("apiserver_request_total{code=\"409\"}"),
            native_metrics.get_total(names[1])
        ]
    );
    assert!(conflicts >= 6.0 && throttles >= 1.0);
    assert_eq!(
        exporter_metrics.get_total(
            "controller_api_conflicts_total{client=\"default/worker\",resource=\"configmaps\"}"
        ),
        5.0
    );

    prometheus.wait_for("controller_lease_renew_interval_seconds_count > 9");
    assert_eq!(prometheus.get_fired_alert_names(), [""; 0]);
    cluster.freeze_etcd(6);
    let (labels, _) = prometheus
        .wait_for(r#"ALERTS{alertname="ControllerLeaseRenewalDrift",alertstate="firing"}"#);
    assert_eq!(labels["lease"], "kube-system/kube-scheduler");
    assert_eq!(exporter.scrape_metrics().get_total("controller_lease_acquisitions_total"), 1.0);
}

#[test]
#[ignore = "needs etcd and Kubernetes"]
fn reports_throttling_and_revoked_role_but_not_healthy_run() {
    let cluster = start_audited_cluster();
    let get_episodes = |inputs: &str| {
        let report: Value = serde_json::from_str(
            &cluster.directory.run_ctrlog(&format!("report --json {inputs}")).expect_success(),
        )
        .unwrap();
        report["episodes"].as_array().unwrap().clone()
    };
    let start_leader = |log: &str| {
        let line = format!(
            "kube-scheduler --kubeconfig=worker --leader-elect-resource-name={}",
            log.replace('.', "-")
        );
        let scheduler = cluster.start_component(&line, log);
        wait_until("the lease", || cluster.directory.read(log).find("acquired lease"));
        std::thread::sleep(Duration::from_secs(10));
        scheduler
    };

    let mut scheduler = start_leader("shed.log");
    assert_eq!(get_episodes("audit.log shed.log"), [""; 0]);
    let blocking_request = occupy_worker_seat(&cluster);
    wait_until("the scheduler to exit", || scheduler.process.child.try_wait().unwrap());
    let [throttled_episode] = &get_episodes("audit.log shed.log")[..] else {
        panic!("{:?}", get_episodes("audit.log shed.log"))
    };
    assert_eq!(throttled_episode["cause"], "client-throttled", "{throttled_episode}");
    assert_contains_all(
        throttled_episode["summary"].as_str().unwrap(),
        &["lost its leadership", "shed the load of default/worker"],
    );

    drop(blocking_request);
    cluster.run_kubectl("delete -f single-seat.yaml");
    let since = jiff::Timestamp::now();
    let mut scheduler = start_leader("revoked.log");
    cluster.run_kubectl("delete clusterrolebinding worker");
    wait_until("the scheduler to exit", || scheduler.process.child.try_wait().unwrap());
    for inputs in ["revoked.log", "audit.log revoked.log"] {
        let all_episodes = get_episodes(&format!("--since {since} {inputs}"));
        assert_contains_all(
            all_episodes.last().unwrap()["summary"].as_str().unwrap(),
            &["lost its leadership", "while RBAC denied"],
        );
    }
}
