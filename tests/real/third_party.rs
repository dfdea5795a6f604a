//! Compares ctrlog's metrics with the counts that a kopf operator records, and with the metrics of
//! mtail for the rules in docs/from-mtail.md.

use crate::cluster::Cluster;
use crate::support::{
    Metrics, Process, Signal, TestDirectory, assert_contains_all, assert_near, get_repository_path,
    wait_until,
};
use crate::tools::{build_tool_command, run_tool};

/// A kopf operator that appends the outcome of each handler call to the file `outcomes`.
const OPERATOR_SOURCE: &str = r#"
import kopf
import kubernetes

def record_outcome(outcome):
    with open("outcomes", "a") as file:
        print(outcome, file=file)

@kopf.on.create("configmaps", labels={"mode": kopf.PRESENT}, backoff=0.5)
def cart(name, labels, retry, **_):
    mode = labels["mode"] if retry < 2 else "fine"
    record_outcome(mode)
    if mode == "later":
        raise kopf.TemporaryError("not ready", delay=0.5)
    if mode == "broken":
        raise KeyError("size")
    if mode == "stale":
        api = kubernetes.client.CoreV1Api(kubernetes.config.new_client_from_config("kubeconfig"))
        api.replace_namespaced_config_map(name, "default", {"metadata": {"name": name, "resourceVersion": "1"}})
"#;

#[test]
#[ignore = "needs etcd, Kubernetes and kopf"]
fn matches_kopf_operator_counts() {
    let cluster = Cluster::start();
    let directory = &cluster.directory;
    directory.write("cart.py", OPERATOR_SOURCE);
    wait_until("the namespace", || cluster.run_kubectl("get namespaces").find("default"));
    for mode in ["fine", "later", "broken", "stale"] {
        cluster.run_kubectl(&format!("create configmap {mode}"));
        cluster.run_kubectl(&format!("label configmap {mode} mode={mode}"));
    }
    directory.write("outcomes", "");
    let mut kopf = build_tool_command(
        directory,
        "kopf run --standalone --namespace=default --log-format=full cart.py",
    );
    let mut operator = Process::start_with_log(
        directory.get_path("kopf.log"),
        kopf.env("KUBECONFIG", directory.get_path("kubeconfig")).env("NO_PROXY", "*"),
    );
    operator.wait_for("every handler to succeed", |_| {
        (directory.read("outcomes").matches("fine").count() == 4).then_some(())
    });
    operator.send_signal(Signal::TERM);
    operator.child.wait().unwrap();

    let outcomes = directory.read("outcomes");
    let metrics = directory.run_scan("kopf.log");
    let expected_counts = [
        outcomes.lines().filter(|mode| *mode != "fine").count(),
        outcomes.matches("stale").count(),
        0,
    ];
    let names = [
        "reconcile_errors_total{controller=\"cart\"}",
        "conflicts_total",
        "log_records_total{level=\"unknown\"}",
    ];
    assert_eq!(
        names.map(|name| metrics.get_total(&format!("controller_{name}")) as usize),
        expected_counts,
        "{}",
        directory.read("kopf.log")
    );
    assert_eq!(expected_counts, [6, 2, 0]);
}

#[test]
#[ignore = "needs mtail"]
fn matches_mtail_metrics_with_guide_rules() {
    let directory = TestDirectory::new();
    let guide = std::fs::read_to_string(get_repository_path("docs/from-mtail.md")).unwrap();
    for (language, file) in [("mtail", "access.mtail"), ("yaml", "access.yaml")] {
        directory.write(
            file,
            guide.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap(),
        );
    }
    let line = |index: usize| {
        let method = ["GET", "POST", "PUT"][index % 3];
        let status = [200, 200, 404, 500, 503][index % 5];
        let time = format!("12/Apr/2025:11:{:02}:{:02} +0200", index / 60, index % 60);
        format!(
            "192.0.2.{} - - [{time}] \"{method} /carts/{index} HTTP/1.1\" {status} {} \"-\" \"curl/8\" 0.{:03}\n",
            index % 250,
            index * 37 % 9000,
            1 + index * 7 % 999
        )
    };
    directory.write("access.log", (0..3000).map(line).collect::<String>());
    let response_body = run_tool(
        &directory,
        "mtail -progs access.mtail -logs access.log -one_shot -one_shot_format prometheus -logtostderr",
    );
    let samples: Vec<_> = response_body
        .lines()
        .filter(|line| line.starts_with("http_"))
        .map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" "))
        .collect();
    let mtail_metrics = Metrics::parse(&samples.join("\n"));
    let ctrlog_metrics = directory.run_scan("--builtin none --rules access.yaml access.log");
    assert!(mtail_metrics.0.len() > 15, "{response_body}");
    for ((name, labels), value) in &mtail_metrics.0 {
        let labels = labels.iter().filter(|(label, _)| *label != "prog");
        let is_same = |actual_labels: &&crate::support::Labels| {
            labels.clone().all(|(label, expected_value)| {
                actual_labels[label] == *expected_value
                    || actual_labels[label].parse()
                        == Ok(expected_value.parse::<f64>().unwrap_or(f64::NAN))
            })
        };
        let (_, actual_value) = ctrlog_metrics
            .select_series(name)
            .into_iter()
            .find(|(actual_labels, _)| is_same(actual_labels))
            .unwrap();
        assert_near(actual_value, *value, 1e-6);
    }
    let samples = directory
        .run_ctrlog("backfill --step 1m --builtin none --rules access.yaml access.log")
        .expect_success();
    assert_contains_all(
        &samples,
        &["instance=\"backfill\"} 61 1744448460\n", "instance=\"backfill\"} 3000 1744451400\n"],
    );
}
