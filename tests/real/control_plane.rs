//! Compares ctrlog's metrics for real controllers with their native metrics and Lease objects.

use crate::cluster::{Cluster, Component};
use crate::prometheus::Prometheus;
use crate::support::{Exporter, Process, Signal, assert_near, wait_until};

/// Pairs of ctrlog's `controller` label and the name of that controller's work queue.
const CONTROLLER_QUEUE_NAMES: [(&str, &str); 9] = [
    ("deployment", "deployment"),
    ("replicaset", "replicaset"),
    ("daemonset", "daemonset"),
    ("statefulset", "statefulset"),
    ("job", "job"),
    ("endpoints", "endpoint"),
    ("endpointslice", "endpoint_slice"),
    ("serviceaccount", "serviceaccount"),
    ("root-ca-certificate-publisher", "root_ca_cert_publisher"),
];

fn create_workloads(cluster: &Cluster) {
    let pod = "template: {metadata: {labels: {app: NAME}}, spec: {containers: [{name: app, image: example.invalid/app}]}}";
    let workloads = [("Deployment", "web", "replicas: 12,"), ("StatefulSet", "db", "serviceName: web,"), ("DaemonSet", "agent", "")].map(|(kind, name, extra_fields)| {
        format!("apiVersion: apps/v1\nkind: {kind}\nmetadata: {{name: NAME}}\nspec: {{{extra_fields} selector: {{matchLabels: {{app: NAME}}}}, {pod}}}").replace("NAME", name)
    });
    cluster.directory.write("workloads.yaml", workloads.join("\n---\n"));
    wait_until("the default account", || {
        cluster.run_kubectl("get serviceaccounts -o name").contains("default").then_some(())
    });
    for arguments in [
        "create -f workloads.yaml",
        "create job batch --image=example.invalid/app",
        "expose deployment web --port=80",
        "scale deployment web --replicas=3",
        "set image deployment/web app=example.invalid/other",
    ] {
        cluster.run_kubectl(arguments);
    }
}

/// Asserts that `exporter` reports the same sync counts and throttle wait time as the native
/// metrics of `manager`. First waits until the controllers are idle, so that both cover the same
/// syncs.
fn compare_with_native_metrics(cluster: &Cluster, manager: &Component, exporter: &Exporter) {
    let [sync_metric_name, wait_metric_name] =
        ["workqueue_work_duration_seconds_count", "rest_client_rate_limiter_duration_seconds_sum"];
    let native_metrics = || {
        let native_metrics =
            cluster.scrape_native_metrics(manager, [sync_metric_name, wait_metric_name]);
        (
            CONTROLLER_QUEUE_NAMES.map(|(_, queue)| {
                native_metrics.get_total(&format!("{sync_metric_name}{{name=\"{queue}\"}}"))
            }),
            native_metrics.get_total(wait_metric_name),
        )
    };
    let (actual, (expected_sync_counts, expected_wait_seconds)) =
        wait_until("the controllers to be idle", || {
            let previous = native_metrics();
            std::thread::sleep(std::time::Duration::from_secs(1));
            let actual = exporter.scrape_metrics();
            let current = native_metrics();
            (previous.0 == current.0 && !current.0.contains(&0.0) && current.1 - previous.1 < 0.01)
                .then_some((actual, current))
        });
    assert_eq!(
        CONTROLLER_QUEUE_NAMES.map(|(controller, _)| actual.get_total(&format!(
            "controller_reconcile_duration_seconds_count{{controller=\"{controller}\"}}"
        ))),
        expected_sync_counts
    );
    assert!(expected_wait_seconds > 100.0);
    assert_near(
        actual.get_total("controller_throttle_wait_seconds_sum"),
        expected_wait_seconds,
        expected_wait_seconds / 1000.0,
    );
}

fn compare_with_lease_object(cluster: &Cluster, lease_times: &str) {
    let explained = cluster
        .directory
        .run_ctrlog("explain --builtin leader-election manager.log")
        .expect_success();
    let actual = explained
        .lines()
        .filter(|line| line.contains("lease_renew_interval_seconds{"))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
    let times: Vec<jiff::Timestamp> =
        lease_times.lines().filter_map(|line| line.parse().ok()).collect();
    // `renewTime` is set before the renewal request and the log line is written after the request,
    // so a slow request lengthens the next `renewTime` interval. The first two `renewTime`
    // intervals have no counterpart in the log.
    let expected =
        times.windows(2).skip(2).map(|pair| pair[1].duration_since(pair[0]).as_secs_f64());
    let pairs: Vec<_> = actual.zip(expected).collect();
    assert!(pairs.len() >= 8 && pairs.iter().any(|(actual, _)| *actual > 5.0), "{pairs:?}");
    for (actual, expected) in pairs {
        assert_near(actual, expected, 0.05);
    }
}

#[test]
#[ignore = "needs etcd, Kubernetes and Prometheus"]
fn matches_controller_manager_metrics_and_fires_alerts_in_order() {
    let cluster = Cluster::start();
    let mut watch = cluster.build_kubectl_command(
        "-n kube-system get lease --field-selector=metadata.name=kube-controller-manager --watch",
    );
    let watch = Process::start(watch.arg(r#"--output=jsonpath={.spec.renewTime}{"\n"}"#));
    let exporter = cluster.directory.start_exporter("manager.log");
    let prometheus = Prometheus::start_with_target("prometheus", &exporter.address, "");
    prometheus.wait_for("up == 1");
    let manager = cluster.start_component(
        "kube-controller-manager -v=5 --kube-api-qps=5 --kube-api-burst=5",
        "manager.log",
    );

    create_workloads(&cluster);
    compare_with_native_metrics(&cluster, &manager, &exporter);
    prometheus.wait_for("controller_lease_renewals_total > 8");
    let mean = "rate(controller_lease_renew_interval_seconds_sum[10s]) / rate(controller_lease_renew_interval_seconds_count[10s])";
    assert_near(prometheus.wait_for(mean).1, 2.0, 0.1);
    assert_eq!(prometheus.get_fired_alert_names(), [""; 0]);

    cluster.freeze_etcd(6);
    prometheus.wait_for(r#"ALERTS{alertname="ControllerLeaseRenewalDrift",alertstate="firing"} and on () controller_lease_held == 1"#);
    let renewals = exporter.scrape_metrics().get_total("controller_lease_renewals_total");
    prometheus.wait_for(&format!("controller_lease_renewals_total > {renewals} + 1"));
    let mut fired = prometheus.get_fired_alert_names();
    // `ControllerLeaseErrors` is ignored. It depends on a lease request reaching its 5 s timeout,
    // which the 6 s freeze does not always cause.
    fired.retain(|alert| alert != "ControllerLeaseErrors");
    assert_eq!(fired, ["ControllerLeaseRenewalDrift"]);
    compare_with_lease_object(&cluster, &watch.read_log());

    cluster.freeze_etcd(20);
    prometheus.wait_for(r#"ALERTS{alertname="ControllerLeaseLost",alertstate="firing"}"#);
    let metrics = exporter.scrape_metrics();
    assert_eq!(
        ["losses_total", "renew_failures_total", "held"]
            .map(|name| metrics.get(&format!("controller_lease_{name}"))),
        [Some(1.0), Some(1.0), None]
    );
}

#[test]
#[ignore = "needs etcd and Kubernetes"]
fn counts_no_loss_on_failover_or_clean_shutdown() {
    let cluster = Cluster::start();
    let exporter = cluster.directory.start_exporter("*.log");
    let get_lease_metric = |log: &str, name: &str| {
        exporter.scrape_metrics().get(&format!(
            "controller_lease_{name}{{source=\"{}\"}}",
            cluster.directory.get_path_string(log)
        ))
    };
    let wait_for_renewals = |log: &str| {
        wait_until(log, || {
            get_lease_metric(log, "renewals_total").filter(|renewals| *renewals >= 4.0)
        })
    };

    let mut first =
        cluster.start_component("kube-controller-manager --vmodule=leaderelection=5", "first.log");
    wait_for_renewals("first.log");
    let _second =
        cluster.start_component("kube-controller-manager -v=5 --logging-format=json", "second.log");
    let mut scheduler = cluster.start_component("kube-scheduler -v=5", "scheduler.log");
    wait_for_renewals("scheduler.log");
    assert_eq!(
        ["held", "renewals_total", "acquisitions_total"]
            .map(|name| get_lease_metric("second.log", name)),
        [Some(0.0), None, None]
    );

    for component in [&mut first, &mut scheduler] {
        component.process.send_signal(Signal::TERM);
        component.process.child.wait().unwrap();
    }
    wait_for_renewals("second.log");
    let transitions = cluster.run_kubectl(
        "-n kube-system get lease kube-controller-manager -o jsonpath={.spec.leaseTransitions}",
    );
    assert_eq!(transitions, "1");
    assert!(get_lease_metric("second.log", "acquire_duration_seconds_sum").unwrap() > 6.0);
    assert_eq!(get_lease_metric("scheduler.log", "last_renew_timestamp_seconds"), None);
    for log in ["first.log", "second.log", "scheduler.log"] {
        assert_eq!(
            ["acquisitions_total", "losses_total", "renew_failures_total"]
                .map(|name| get_lease_metric(log, name)),
            [Some(1.0), Some(0.0), None],
            "{log}"
        );
    }
    for log in ["first.log", "scheduler.log"] {
        let renewals = get_lease_metric(log, "renewals_total").unwrap();
        let intervals = get_lease_metric(log, "renew_interval_seconds_count").unwrap();
        assert_eq!(
            (renewals, intervals),
            (cluster.directory.read(log).matches("renewed lease").count() as f64, renewals - 1.0)
        );
        assert_near(
            get_lease_metric(log, "renew_interval_seconds_sum").unwrap() / intervals,
            2.0,
            0.1,
        );
    }
    assert_near(get_lease_metric("second.log", "renew_period_seconds").unwrap(), 2.0, 0.05);
}
