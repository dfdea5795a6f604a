//! Installs and renders the Helm chart, and validates the Compose file's Prometheus configuration.

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::prometheus::{PROMETHEUS_PROGRAMS, Prometheus};
use crate::support::{
    CommandOutput, HIT_RULES, TestDirectory, assert_contains_all, generate_hits,
    get_repository_path,
};
use crate::tools::{build_tool_command, iter_array, load_alerts, load_documents, run_tool};

fn get_chart_path() -> String {
    get_repository_path("deploy/chart").display().to_string()
}

#[test]
#[ignore = "needs Helm, etcd and Kubernetes"]
fn installs_chart_with_alerts_and_dashboards() {
    let cluster = Cluster::start();
    for (plural, kind) in [("podmonitors", "PodMonitor"), ("prometheusrules", "PrometheusRule")] {
        let version = "name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}";
        let spec = format!(
            "group: monitoring.coreos.com, scope: Namespaced, names: {{plural: {plural}, kind: {kind}}}, versions: [{{{version}}}]"
        );
        cluster.directory.write("crd.yaml", format!("apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {{name: {plural}.monitoring.coreos.com}}\nspec: {{{spec}}}"));
        cluster.run_kubectl("create -f crd.yaml");
        cluster.run_kubectl("wait --for=condition=established -f crd.yaml");
    }
    let all_feature_flags = "--set podMonitor.enabled=true,prometheusRule.enabled=true,dashboards.enabled=true,nodes.enabled=true,logs.auditLog=/var/log/kubernetes/audit.log,nodes.openShiftSCC=privileged,networkPolicy.enabled=true,api.persistence.enabled=true,web.configSecret=web,web.tls.enabled=true,web.tls.serverName=ctrlog,web.basicAuth=true";
    run_tool(
        &cluster.directory,
        &format!("helm lint --strict {} {all_feature_flags}", get_chart_path()),
    );
    run_tool(
        &cluster.directory,
        &format!("helm --kubeconfig kubeconfig install plain {}", get_chart_path()),
    );
    run_tool(
        &cluster.directory,
        &format!(
            "helm --kubeconfig kubeconfig install ctrlog {} {all_feature_flags}",
            get_chart_path()
        ),
    );

    let get_object = |object: &str| {
        serde_json::from_str::<Value>(&cluster.run_kubectl(&format!("get {object} -o json")))
            .unwrap()
    };
    let pod = &get_object("daemonset/ctrlog")["spec"]["template"]["spec"];
    assert_eq!(pod["automountServiceAccountToken"], false);
    assert_eq!(pod["containers"][0]["securityContext"]["capabilities"]["drop"][0], "ALL");
    assert!(
        iter_array(&pod["containers"][0]["volumeMounts"])
            .all(|mount| mount["readOnly"] == true || mount["name"] == "state")
    );
    let api_container =
        &get_object("deployment/ctrlog")["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(
        iter_array(&api_container["args"]).last().unwrap(),
        "kube:leases",
        "the nodes read the logs"
    );
    assert_eq!(api_container["livenessProbe"]["tcpSocket"]["port"], "metrics");
    assert_eq!(iter_array(&get_object("clusterrole/ctrlog.default")["rules"]).count(), 1);
    assert_eq!(
        get_object("podmonitor/ctrlog")["spec"]["podMetricsEndpoints"][0]["scheme"],
        "https"
    );
    assert_eq!(
        get_object("podmonitor/ctrlog")["spec"]["podMetricsEndpoints"][0]["honorLabels"],
        true
    );
    assert_eq!(
        iter_array(&get_object("prometheusrule/ctrlog")["spec"]["groups"])
            .flat_map(|group| iter_array(&group["rules"]))
            .cloned()
            .collect::<Vec<_>>(),
        load_alerts()
    );
    let installed = get_object("configmap/ctrlog-dashboards");
    let installed = installed["data"]
        .as_object()
        .unwrap()
        .values()
        .map(|text| serde_json::from_str::<Value>(text.as_str().unwrap()).unwrap());
    assert_eq!(installed.collect::<Vec<_>>(), load_documents("dashboards"));
}

#[test]
#[ignore = "needs Helm"]
fn selects_and_labels_configured_containers() {
    let cases = [
        (
            "",
            &[
                "kube-system/etcd-a/etcd",
                "monitoring/other/ctrlog",
                "shop/cart-0/manager",
                "shop/cart-0/proxy",
            ][..],
        ),
        (
            "--set logs.namespaces={shop,kube-*},logs.excludeContainers={proxy}",
            &["kube-system/etcd-a/etcd", "shop/cart-0/manager"],
        ),
        (
            "--set logs.containers={manager,etcd},logs.excludeNamespaces={kube-system}",
            &["shop/cart-0/manager"],
        ),
    ];
    for (settings, sources) in cases {
        let directory = TestDirectory::new();
        for container in [
            "shop_cart-0_1a/manager",
            "shop_cart-0_1a/proxy",
            "kube-system_etcd-a_2b/etcd",
            "monitoring_ctrlog-x7k2p_3c/ctrlog",
            "monitoring_other_4d/ctrlog",
        ] {
            directory.append(
                &format!("pods/{container}/0.log"),
                format!("2025-04-12T09:15:02.1Z stderr F {}", generate_hits(1)),
            );
        }
        directory.write("mine.yaml", HIT_RULES);
        let command_line = format!(
            "helm template ctrlog {} -n monitoring --set nodes.enabled=true,logs.podLogsDir={} --set-file rules.mine=mine.yaml {settings}",
            get_chart_path(),
            directory.get_path_string("pods")
        );
        let objects: Vec<Value> =
            serde_saphyr::from_multiple(&run_tool(&directory, &command_line)).unwrap();
        let find_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
        for (name, text) in find_kind("ConfigMap")["data"].as_object().unwrap() {
            directory.write(&format!("rules/{name}"), text.as_str().unwrap());
        }
        let arguments: Vec<_> = iter_array(
            &find_kind("DaemonSet")["spec"]["template"]["spec"]["containers"][0]["args"],
        )
        .skip(1)
        .map(|argument| argument.as_str().unwrap())
        .collect();
        // Maps the pod's mount paths to the test directory.
        let metrics = directory
            .start_exporter(
                &arguments
                    .join(" ")
                    .replace("=:10914", "=127.0.0.1:0")
                    .replace("/var/lib/", "")
                    .replace("/etc/ctrlog/", ""),
            )
            .scrape_metrics();
        assert_eq!(metrics.get_label_values("hits_total", "source"), sources);
        assert_eq!(
            metrics.get_total(r#"hits_total{namespace="shop",pod="cart-0",container="manager"}"#),
            1.0
        );
    }
}

#[test]
#[ignore = "needs promtool"]
fn validates_compose_prometheus_config() {
    let directory = TestDirectory::new();
    directory.write(
        "prometheus.yml",
        std::fs::read(get_repository_path("deploy/compose/prometheus.yaml")).unwrap(),
    );
    std::os::unix::fs::symlink(get_repository_path("alerts"), directory.get_path("alerts"))
        .unwrap();
    assert_contains_all(
        &run_tool(&directory, "promtool check config prometheus.yml"),
        &["4 rule files found"],
    );
}

#[test]
#[ignore = "needs Helm and promtool"]
fn applies_alert_and_rbac_values_and_rejects_invalid_values() {
    let directory = TestDirectory::new();
    let render_chart = |values: &str| {
        directory.write("values.yaml", values);
        CommandOutput::from_command(&mut build_tool_command(
            &directory,
            &format!("helm template ctrlog {} -f values.yaml", get_chart_path()),
        ))
    };
    let values = "logs: {namespaces: [shop]}\nprometheusRule: {enabled: true, runbookBaseUrl: 'https://docs.example/runbooks', alertLabels: {team: a}, \
        alerts: {ControllerPanicked: {enabled: false}, ControllerLeaseRenewalDrift: {threshold: 3.5, for: 1m, labels: {severity: info}}}}";
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(&render_chart(values).expect_success()).unwrap();
    let find_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind);
    assert_eq!(
        (find_kind("ClusterRole"), &find_kind("Role").unwrap()["metadata"]["namespace"]),
        (None, &"shop".into())
    );
    let spec = &find_kind("PrometheusRule").unwrap()["spec"];
    let rules: Vec<_> =
        iter_array(&spec["groups"]).flat_map(|group| iter_array(&group["rules"])).collect();
    assert_eq!(rules.len(), load_alerts().len() - 1);
    let drift = rules
        .iter()
        .find(|rule| rule["alert"] == "ControllerLeaseRenewalDrift")
        .unwrap()
        .to_string();
    assert_contains_all(
        &drift,
        &[
            "> 3.5 #",
            r#""for":"1m""#,
            r#"{"severity":"info","team":"a"}"#,
            "runbooks#controllerleaserenewaldrift",
        ],
    );
    directory.write("rules.json", spec.to_string());
    run_tool(&directory, "promtool check rules rules.json");

    for (values, cause) in [
        ("api: {enabeld: true}", "enabeld"),
        ("logs: {namespaces: [shop-*]}", "nodes.enabled"),
        ("logs: {auditLog: /var/log/kubernetes/audit.log}", "nodes.enabled"),
        ("web: {basicAuth: true}", "web.configSecret"),
        (
            "prometheusRule: {enabled: true, alerts: {Drift: {enabled: false}}}",
            "no alert is named Drift",
        ),
    ] {
        render_chart(values).assert_fails(1, &[cause]);
    }
    assert_eq!(
        run_tool(&directory, &format!("find {} -type l", get_chart_path())),
        "",
        "Flux drops links"
    );
}

/// Renders the chart, and converts its PodMonitor's relabelings as the Prometheus Operator does.
fn render_relabel_configs(directory: &TestDirectory, settings: &str) -> Value {
    let command = format!(
        "helm template ctrlog {} --set podMonitor.enabled=true {settings}",
        get_chart_path()
    );
    let objects: Vec<Value> = serde_saphyr::from_multiple(&run_tool(directory, &command)).unwrap();
    let find_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind);
    assert_eq!(find_kind("PersistentVolumeClaim").is_some(), settings.contains("persistence"));
    let relabelings =
        find_kind("PodMonitor").unwrap()["spec"]["podMetricsEndpoints"][0]["relabelings"]
            .to_string()
            .replace("sourceLabels", "source_labels")
            .replace("targetLabel", "target_label");
    serde_json::from_str(&relabelings).unwrap()
}

#[test]
#[ignore = "needs Helm and Prometheus"]
fn shares_instance_label_only_with_shared_state_directory() {
    let directory = TestDirectory::new();
    directory.write("rules.yaml", HIT_RULES);
    directory.append("a.log", generate_hits(1));
    let [old_pod, new_pod] = ["old", "new"].map(|name| {
        directory.start_exporter(&format!("--rules rules.yaml --state-dir {name} a.log"))
    });
    let create_target = |address: &str, component: &str, pod_name: &str| {
        json!({"targets": [address], "labels": {
            "__meta_kubernetes_pod_label_app_kubernetes_io_component": component,
            "__meta_kubernetes_pod_name": pod_name,
            "__meta_kubernetes_pod_node_name": "worker-1",
        }})
    };
    let config = json!({
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [
            {
                "job_name": "default",
                "relabel_configs": render_relabel_configs(&directory, ""),
                "static_configs": [
                    create_target(&old_pod.address, "api", "ctrlog-old"),
                    create_target(&new_pod.address, "api", "ctrlog-new"),
                ],
            },
            {
                "job_name": "persistent",
                "relabel_configs": render_relabel_configs(
                    &directory,
                    "--set api.persistence.enabled=true,nodes.enabled=true",
                ),
                "static_configs": [
                    create_target(&old_pod.address, "api", "ctrlog-old"),
                    create_target(&new_pod.address, "node", "ctrlog-new"),
                ],
            },
        ],
    });
    let server =
        Prometheus::start(PROMETHEUS_PROGRAMS[1], TestDirectory::new(), &config.to_string());
    server.wait_for("count(hits_total) == 4");
    directory.append("a.log", generate_hits(2));
    server.wait_for("count(hits_total == 2) == 4");
    let mut targets: Vec<_> = server
        .run_query("resets(hits_total[5m]) == 0")
        .into_iter()
        .map(|(labels, _)| format!("{}/{}", labels["job"], labels["instance"]))
        .collect();
    targets.sort();
    assert_eq!(
        targets,
        ["default/ctrlog-new", "default/ctrlog-old", "persistent/ctrlog", "persistent/worker-1"]
    );
}
