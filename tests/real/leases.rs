//! Tests the `kube:leases` input and the lease alerts on a real control plane.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep, spawn};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::cluster::Cluster;
use crate::prometheus::Prometheus;
use crate::support::{
    TestDirectory, assert_contains_all, assert_near, get_repository_path, wait_until,
};
use crate::tools::{find_free_port, iter_array};

#[test]
#[ignore = "needs etcd and Kubernetes"]
fn recovers_from_denial_token_rotation_kill_and_server_restart() {
    let mut cluster = Cluster::start();
    wait_until("the namespace", || cluster.run_kubectl("get namespaces").find("default"));
    cluster.run_kubectl("create serviceaccount reader");
    cluster.write_kubeconfig(
        "reader",
        Some(&cluster.run_kubectl("create token reader")),
        cluster.port,
    );
    let denied = cluster.directory.run_ctrlog("scan --kubeconfig reader kube:leases");
    denied.assert_fails(1, &["cannot list", "resources: [leases], verbs: [list, watch]"]);

    let arguments = "--kubeconfig reader --state-dir state --exclude excluded kube:leases";
    let mut exporter = cluster.directory.start_exporter(arguments);
    wait_until("the denial", || exporter.process.read_log().find("verbs: [list, watch]"));
    assert_eq!(exporter.scrape_metrics().get("ctrlog_source_connected"), Some(0.0));
    cluster.run_kubectl("create clusterrole reader --verb=list,watch --resource=leases");
    cluster.run_kubectl(
        "create clusterrolebinding reader --clusterrole=reader --serviceaccount=default:reader",
    );
    let wait_for = |exporter: &crate::support::Exporter, values: [(&str, f64); 2]| {
        wait_until(values[1].0, || {
            let metrics = exporter.scrape_metrics();
            values.iter().all(|(name, value)| metrics.get_total(name) == *value).then_some(metrics)
        })
    };
    let connected = ("ctrlog_source_connected", 1.0);
    let renewals = |count| [connected, ("controller_lease_renewals_total", count)];
    wait_for(&exporter, renewals(0.0));

    for _ in 0..4 {
        for lease in ["cart", "excluded"] {
            cluster.renew_lease(lease, "cart-0_7f3a", 15, 0);
        }
    }
    cluster.run_kubectl("label lease cart edited=yes");
    let metrics = wait_for(&exporter, renewals(3.0));
    assert_eq!(metrics.get_label_values("controller_lease_held", "lease"), ["default/cart"]);
    assert_eq!(metrics.get_label_values("controller_lease_holder_info", "holder"), ["cart-0"]);

    drop(exporter);
    for _ in 0..5 {
        cluster.renew_lease("cart", "cart-0_7f3a", 15, 0);
    }
    exporter = cluster.directory.start_exporter(arguments);
    let metrics = wait_for(&exporter, renewals(8.0));
    assert_eq!(metrics.get_total("controller_lease_renew_interval_seconds_count"), 7.0);

    // While the exporter is stopped, its token is invalidated, and the API server is restarted so
    // that the exporter's last resource version expires.
    exporter.process.send_signal(crate::support::Signal::STOP);
    cluster.run_kubectl("delete serviceaccount reader");
    cluster.run_kubectl("create serviceaccount reader");
    cluster.write_kubeconfig(
        "reader",
        Some(&cluster.run_kubectl("create token reader")),
        cluster.port,
    );
    cluster.restart_apiserver();
    cluster.renew_lease("cart", "cart-0_7f3a", 15, 0);
    cluster.restart_apiserver();
    exporter.process.send_signal(crate::support::Signal::CONT);
    wait_for(&exporter, [connected, ("ctrlog_source_gaps_total", 1.0)]);
    cluster.renew_lease("cart", "cart-0_7f3a", 15, 0);
    let metrics = wait_for(&exporter, renewals(9.0));
    assert_eq!(metrics.get_total("controller_lease_renew_interval_seconds_count"), 7.0);

    cluster.run_kubectl("delete lease cart");
    wait_until("the lease's series to be removed", || {
        (!exporter.send_request("GET", "/metrics", &[]).into_text().contains("default/cart"))
            .then_some(())
    });
    cluster.renew_lease("old", "gone-0", 15, -3600);
    assert_contains_all(
        &cluster.directory.run_ctrlog("report --kubeconfig kubeconfig kube:").expect_success(),
        &["A lease expired", "default/old"],
    );
}

static IS_PARTITIONED: AtomicBool = AtomicBool::new(false);

/// Starts a TCP proxy to `port`, and returns the proxy's listening port. The proxy discards all
/// bytes in both directions once `IS_PARTITIONED` is set.
fn start_proxy(port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy_port = listener.local_addr().unwrap().port();
    spawn(move || {
        for (client, server) in listener
            .incoming()
            .flatten()
            .flat_map(|client| Some((client, TcpStream::connect(("127.0.0.1", port)).ok()?)))
        {
            for (mut reader, mut writer) in
                [(client.try_clone().unwrap(), server.try_clone().unwrap()), (server, client)]
            {
                spawn(move || {
                    let mut buffer = [0; 16 << 10];
                    while let Ok(length @ 1..) = reader.read(&mut buffer) {
                        let _ = writer.write_all(
                            &buffer
                                [..if IS_PARTITIONED.load(Ordering::Relaxed) { 0 } else { length }],
                        );
                    }
                });
            }
        }
    });
    proxy_port
}

/// Returns the lease, holder, duration and renewal period of each write that is due at `second`.
fn get_due_lease_writes(second: u64) -> Vec<(&'static str, &'static str, u32, u64)> {
    let steps = [
        ("skewed", true, "a", 15, 2),
        ("expiring", second < 40, "a", 15, 2),
        ("expiring", second >= 58, "b", 15, 2),
        ("transferred", second < 40, "a", 15, 2),
        ("transferred", second == 40, "", 1, 1),
        ("transferred", second >= 44, "b", 60, 8),
        ("mutex", second % 30 < 6, "job", 15, 2),
        ("mutex", second % 30 == 6, "", 1, 1),
        ("frozen", second < 40, "a", 15, 2),
        ("released", second < 40, "a", 15, 2),
        ("released", second == 40, "", 1, 1),
        ("long", second <= 104, "a", 137, 26),
    ];
    let due = steps
        .into_iter()
        .filter(|(_, is_active, .., period)| *is_active && second.is_multiple_of(*period));
    due.map(|(lease, _, holder, duration, period)| (lease, holder, duration, period)).collect()
}

/// The environment variable `HEALTHY_SECONDS` (default 200) sets the duration of the phase before
/// etcd is frozen.
#[test]
#[ignore = "needs etcd, Kubernetes and Prometheus"]
fn fires_each_alert_once_and_in_time_at_default_verbosity() {
    let cluster = Cluster::start();
    let _manager = cluster
        .start_component("kube-controller-manager --vmodule=leaderelection=5", "manager.log");
    let scheduler = cluster.start_component("kube-scheduler", "scheduler.log");
    cluster.renew_lease("abandoned", "a", 15, -3600);
    cluster.write_kubeconfig("relayed", None, start_proxy(cluster.port));

    // Each exporter represents a separate cluster.
    let exporter_configs = [
        ("watch", "--kubeconfig kubeconfig kube:leases"),
        ("log", "scheduler.log"),
        ("both", "--kubeconfig kubeconfig kube:leases/kube-system scheduler.log manager.log"),
        ("cut", "--kubeconfig relayed kube:leases/kube-system"),
    ]
    .map(|(name, inputs)| (name, format!("127.0.0.1:{}", find_free_port()), inputs));
    let start_exporter = |(name, address, inputs): &(&str, String, &str)| {
        cluster
            .directory
            .start_exporter(&format!("--web.listen-address {address} --state-dir {name} {inputs}"))
    };
    let [mut watch, _log, both, _cut] = exporter_configs.each_ref().map(start_exporter);
    let targets = exporter_configs
        .each_ref()
        .map(|(name, address, _)| {
            format!("{{targets: ['{address}'], labels: {{cluster: {name}}}}}")
        })
        .join(",");
    let config = format!(
        "global: {{scrape_interval: 15s}}\nrule_files: ['{}']\nscrape_configs: [{{job_name: ctrlog, static_configs: [{targets}]}}]",
        get_repository_path("alerts/*.yaml").display()
    );
    let prometheus = Prometheus::start("prometheus3", TestDirectory::new(), &config);
    let get_fired_alerts = |selector: &str, span: &str| -> BTreeSet<String> {
        let matching_series = prometheus.run_query(&format!(
            r#"last_over_time(ALERTS{{alertstate="firing",severity!="info",{selector}}}[{span}])"#
        ));
        let describe = |labels: crate::support::Labels| {
            ["cluster", "alertname", "severity", "lease"]
                .map(|name| labels.get(name).cloned().unwrap_or_default())
                .join(" ")
        };
        matching_series.into_iter().map(|(labels, _)| describe(labels)).collect()
    };
    let renewals = || {
        let metrics = both.scrape_metrics();
        let lease = r#"lease="kube-system/kube-controller-manager""#;
        ["leases".into(), cluster.directory.get_path_string("manager.log")].map(|source| {
            ["renewals_total", "longest_renew_interval_seconds"].map(|name| {
                metrics
                    .get_total(&format!(r#"controller_lease_{name}{{{lease},source="{source}"}}"#))
            })
        })
    };
    // Returns the renewal count and longest interval from both inputs, once they have been
    // unchanged for 300 ms, so that both inputs include the same renewals.
    let wait_for_stable_values = || {
        wait_until("stable renewal counts", || {
            let previous_values = renewals();
            sleep(Duration::from_millis(300));
            (renewals() == previous_values && previous_values[0][0] > 0.0)
                .then_some(previous_values)
        })
    };
    let initial_values = wait_for_stable_values();

    let started = Instant::now();
    let sleep_until = |second: u64| {
        sleep((started + Duration::from_secs(second)).saturating_duration_since(Instant::now()))
    };
    let healthy_seconds =
        std::env::var("HEALTHY_SECONDS").map_or(200, |seconds| seconds.parse().unwrap());
    let mut alert_counts_at_deadline = Vec::new();
    scope(|threads| {
        threads.spawn(|| {
            for second in 0..=healthy_seconds {
                sleep_until(second);
                for (lease, holder, duration, _) in get_due_lease_writes(second) {
                    cluster.renew_lease(
                        lease,
                        holder,
                        duration,
                        if lease == "skewed" { 300 } else { 0 },
                    );
                }
            }
        });
        sleep_until(45);
        IS_PARTITIONED.store(true, Ordering::Relaxed);
        sleep_until(70);
        watch.process.child.kill().unwrap();
        sleep_until(80);
        watch = start_exporter(&exporter_configs[0]);
        // Each alert must fire by a deadline: within 2 minutes of the last renewal of `frozen`,
        // within 3 minutes of the release of `released`, and before `long` expires.
        for (second, lease) in [(160, "frozen"), (195, "released"), (200, "long")] {
            sleep_until(second);
            alert_counts_at_deadline
                .push(get_fired_alerts(&format!(r#"lease="default/{lease}""#), "1h").len());
        }
    });
    assert_eq!(alert_counts_at_deadline, [1; 3]);
    let mut fired = get_fired_alerts(r#"alertname=~"Controller.*""#, "1h");
    fired.remove("watch ControllerLeaderless warning default/long");
    let expected = [
        "watch ControllerLeaderless warning default/frozen",
        "watch ControllerLeaderless warning default/released",
        "watch ControllerLeaseRenewalStalled warning default/long",
    ];
    assert_eq!(fired, expected.map(String::from).into());
    cluster.run_kubectl("delete leases --all");

    cluster.freeze_etcd(6);
    sleep(Duration::from_secs(30));
    let leases = ["kube-system/kube-controller-manager", "kube-system/kube-scheduler"];
    let drifts = ["both", "watch"].iter().flat_map(|name| {
        leases.map(|lease| format!("{name} ControllerLeaseRenewalDrift warning {lease}"))
    });
    assert_eq!(
        get_fired_alerts(r#"alertname="ControllerLeaseRenewalDrift""#, "1h"),
        drifts.collect()
    );
    assert_eq!(prometheus.run_query(r#"ALERTS{alertname="ControllerLeaderless"}"#), []);
    let [watched, logged] = wait_for_stable_values();
    let firing = prometheus.get_active_alerts();
    assert_eq!(watched[0] - initial_values[0][0], logged[0] - initial_values[1][0]);
    assert_near(watched[1], logged[1], 0.1);
    let is_drift = |alert: &&Value| {
        alert["labels"]["alertname"] == "ControllerLeaseRenewalDrift"
            && alert["labels"]["cluster"] == "watch"
    };
    let description =
        iter_array(&firing).find(is_drift).unwrap()["annotations"]["description"].as_str().unwrap();
    assert!(regex::Regex::new(r"^\S+ renewed kube-system/\S+ after [5-8]\.\d s; normal is 2\.0 s, and the lease duration is 15 s\.$").unwrap().is_match(description), "{description}");
    if cluster.directory.read("scheduler.log").contains("Failed to update lock") {
        prometheus.wait_for(
            r#"ALERTS{alertname="ControllerLeaseErrors",cluster="log",alertstate="firing"}"#,
        );
    }

    cluster.freeze_etcd(20);
    drop(scheduler);
    let _scheduler = cluster.start_component("kube-scheduler", "scheduler.log");
    sleep(Duration::from_secs(65));
    let lost = [("log", leases[1]), ("both", leases[0]), ("both", leases[1])]
        .map(|(name, lease)| format!("{name} ControllerLeaseLost critical {lease}"));
    assert_eq!(get_fired_alerts(r#"alertname="ControllerLeaseLost""#, "1h"), lost.into());
    assert_eq!(
        prometheus.run_query(&format!(
            r#"ALERTS{{alertname="ControllerLeaseRenewalDrift",lease="{}"}}"#,
            leases[1]
        )),
        []
    );
    assert_eq!(
        get_fired_alerts(r#"cluster="cut""#, "1h"),
        ["cut CtrlogDisconnected warning ".to_owned()].into()
    );
}

#[test]
#[ignore = "needs etcd and Kubernetes"]
fn relists_cluster_behind_saved_resource_version() {
    let directory = TestDirectory::new();
    let clusters = [(); 2].map(|()| Cluster::start());
    for (cluster, (lease, write_count)) in clusters.iter().zip([("before", 60), ("restored", 1)]) {
        wait_until("the namespace", || cluster.run_kubectl("get namespaces").find("default"));
        for _ in 0..write_count {
            cluster.renew_lease(lease, "a", 15, 0);
        }
        let exporter = directory.start_exporter(&format!(
            "--state-dir state --kubeconfig {} kube:leases",
            cluster.directory.get_path_string("kubeconfig")
        ));
        wait_until(lease, || {
            (exporter.scrape_metrics().get_label_values("controller_lease_held", "lease")
                == [format!("default/{lease}")])
            .then_some(())
        });
    }
}
