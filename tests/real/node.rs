//! Pod logs through the API of a one-node cluster with a real kubelet.
//!
//! `node.sh` starts the cluster in a separate network namespace. It requires root and cgroup v1.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{
    CommandOutput, Exporter, Metrics, Process, TestDirectory, assert_contains_all,
    get_repository_path, wait_until,
};
use crate::tools::{build_tool_command, iter_array};

/// Rules that count the hits and sum their sequence numbers. The sum detects a lost line and a
/// duplicate line that would cancel out in the count.
const RULES: &str = r"
metrics: {hits_total: {type: counter}, numbers_total: {type: counter}}
rules:
  - name: hit
    match: {message: '^hit (?<number>[0-9]+) '}
    record: [{metric: hits_total}, {metric: numbers_total, value: $number}]
";

/// Executes each command in `/share/command`: `FIRST LAST` writes that range of sequence numbers to
/// stdout and stderr, and `exit NUMBER` writes a partial line and exits.
const WRITER_SCRIPT: &str = r#"
pad=$(printf %0200d 0)
while :; do
  if [ -f /share/command ]; then
    read first last < /share/command
    if [ $first = exit ]; then rm /share/command; printf "hit $last with no newline"; exit 1; fi
    for n in $(seq $first $last); do echo "hit $n $pad" >&$((n % 2 + 1)); done
    rm /share/command
  fi
  sleep 0.1
done"#;

struct Node {
    directory: TestDirectory,
    /// The API server process that `restart_apiserver` started, or `None` before a restart.
    apiserver: Option<Process>,
}

impl Node {
    fn start() -> Self {
        let node = Self { directory: TestDirectory::new(), apiserver: None };
        node.directory.write("rules.yaml", RULES);
        let mut up_command = node.build_script_command("up", "/usr/bin");
        CommandOutput::from_command(
            up_command.env("LOG_MAX_SIZE", "500Ki").env("LOG_INTERVAL", "3s"),
        )
        .expect_success();
        node
    }

    fn build_script_command(&self, subcommand: &str, arguments: &str) -> Command {
        let script = get_repository_path("tests/real/node.sh");
        build_tool_command(
            &self.directory,
            &format!("bash {} {subcommand} node {arguments}", script.display()),
        )
    }

    #[track_caller]
    fn run_command(&self, command_line: &str) -> String {
        CommandOutput::from_command(&mut self.build_script_command("run", command_line))
            .expect_success()
    }

    fn apply_object(&self, object: Value) {
        self.directory.write("object.json", object.to_string());
        self.run_command("kubectl apply -f object.json");
    }

    fn build_ctrlog_command(&self, arguments: &str) -> Command {
        self.build_script_command("run", &format!("{} {arguments}", env!("CARGO_BIN_EXE_ctrlog")))
    }

    fn start_exporter(&self, arguments: &str) -> Exporter {
        Exporter::start(self.build_ctrlog_command(&format!("serve --web.listen-address 127.0.0.1:0 --rules rules.yaml --state-dir state {arguments}")))
    }

    #[track_caller]
    fn wait_for(
        &self,
        exporter: &Exporter,
        description: &str,
        is_done: impl Fn(&Metrics) -> bool,
    ) -> Metrics {
        wait_until(description, || {
            sleep(Duration::from_millis(200));
            let body =
                self.run_command(&format!("curl -fsS --noproxy * {}/metrics", exporter.address));
            Some(exporter.parse_metrics(&body)).filter(&is_done)
        })
    }

    fn send_writer_command(&self, writer_command: String) {
        self.directory.write("command", writer_command + "\n");
        self.directory.rename("command", "node/share/command");
        wait_until("the pod to execute the command", || {
            (!self.directory.get_path("node/share/command").exists()).then_some(())
        });
    }

    fn count_rotated_files(&self) -> usize {
        self.run_command("find node/pods -name *.log.*").lines().count()
    }

    /// Kills the initial API server, calls `during_outage`, and starts a new API server with the
    /// same arguments.
    fn restart_apiserver(&mut self, during_outage: impl FnOnce(&Self)) {
        let init_pid = self.directory.read("node/init.pid");
        let apiserver_pid = self.directory.read("node/control-plane/kube-apiserver.pid");
        let build_node_command = |command_line: &str| {
            build_tool_command(
                &self.directory,
                &format!("nsenter --target {} --net --mount --pid {command_line}", init_pid.trim()),
            )
        };
        let command_line = CommandOutput::from_command(&mut build_node_command(&format!(
            "cat /proc/{}/cmdline",
            apiserver_pid.trim()
        )))
        .expect_success()
        .replace('\0', " ");
        CommandOutput::from_command(&mut build_node_command(&format!(
            "kill -KILL {}",
            apiserver_pid.trim()
        )))
        .expect_success();
        during_outage(self);
        let apiserver = Process::start(&mut build_node_command(&command_line));
        self.apiserver = Some(apiserver);
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.build_script_command("down", "").status();
    }
}

#[test]
#[ignore = "needs a kubelet and containerd, and root"]
fn counts_each_line_once_through_rotation_restarts_and_kills() {
    let mut node = Node::start();
    CommandOutput::from_command(node.build_script_command("pod", "writer").arg(WRITER_SCRIPT))
        .expect_success();
    let mut exporter = node.start_exporter("kube:pods/default");
    let written_count = std::cell::Cell::new(0);
    let write_lines = |node: &Node, count: u64| {
        node.send_writer_command(format!(
            "{} {}",
            written_count.replace(written_count.get() + count) + 1,
            written_count.get()
        ))
    };
    let exit_container = |node: &Node| {
        node.send_writer_command(format!(
            "exit {}",
            written_count.replace(written_count.get() + 1) + 1
        ))
    };
    let check_totals = |node: &Node, exporter: &Exporter, step_name: &str| {
        let total = written_count.get() as f64;
        let metrics =
            node.wait_for(exporter, step_name, |metrics| metrics.get_total("hits_total") >= total);
        assert_eq!(
            ["hits_total", "numbers_total", "ctrlog_source_gaps_total"]
                .map(|name| metrics.get_total(name)),
            [total, total * (total + 1.0) / 2.0, 0.0],
            "{step_name}"
        );
    };
    write_lines(&node, 100);
    check_totals(&node, &exporter, "the start");
    while node.count_rotated_files() < 2 {
        write_lines(&node, 500);
        check_totals(&node, &exporter, "rotation");
    }
    // Gap detection needs a previously read line in the current file.
    write_lines(&node, 100);
    check_totals(&node, &exporter, "the last rotation");
    for _ in 0..2 {
        exit_container(&node);
        write_lines(&node, 100);
        check_totals(&node, &exporter, "a restart of the container");
    }
    node.restart_apiserver(|node| write_lines(node, 100));
    check_totals(&node, &exporter, "a restart of the API server");
    for _ in 0..3 {
        write_lines(&node, 100);
        drop(exporter);
        write_lines(&node, 100);
        exporter = node.start_exporter("kube:pods/default");
        check_totals(&node, &exporter, "kill -9");
    }
    let scanned = Metrics::parse(
        &CommandOutput::from_command(
            &mut node.build_ctrlog_command("scan --rules rules.yaml kube:pods/default/writ*"),
        )
        .expect_success(),
    );
    assert_eq!(scanned.hit_count(), 901, "the current and previous container runs");

    drop(exporter);
    let initial_rotation_count = node.count_rotated_files();
    write_lines(&node, 2500);
    wait_until("a rotation", || {
        (node.count_rotated_files() > initial_rotation_count).then_some(())
    });
    write_lines(&node, 1);
    let exporter = node.start_exporter("kube:pods/default");
    node.wait_for(&exporter, "the gap", |metrics| {
        metrics.get_total("ctrlog_source_gaps_total") == 1.0
    });
}

fn build_deployment(name: &str, version: u32) -> Value {
    let container = json!({"name": "main", "image": "localhost/busybox:1", "command": ["sh", "-c", format!("echo hit {version} .; sleep 9999")]});
    let pod = json!({"nodeName": "node", "hostNetwork": true, "automountServiceAccountToken": false, "terminationGracePeriodSeconds": 1, "containers": [container]});
    let labels = json!({"app": name});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}})
}

#[test]
#[ignore = "needs a kubelet and containerd, root and Helm"]
fn follows_leader_and_standby_through_rollout_with_chart_account() {
    let node = Node::start();
    node.run_command("kubectl create namespace monitoring");
    node.run_command(
        "kubectl label namespace monitoring pod-security.kubernetes.io/enforce=restricted",
    );
    node.run_command(&format!(
        "helm install ctrlog {} -n monitoring",
        get_repository_path("deploy/chart").display()
    ));
    let get_pods = |arguments: &str| {
        serde_json::from_str::<Value>(
            &node.run_command(&format!("kubectl get pods -o json {arguments}")),
        )
        .unwrap()
    };
    let pod = wait_until("the exporter's pod to be admitted", || {
        iter_array(&get_pods("-n monitoring")["items"]).next().cloned()
    });
    assert_eq!(iter_array(&pod["spec"]["containers"][0]["args"]).last().unwrap(), "kube:");
    let allowed = node.run_command(
        "kubectl get clusterroles -l app.kubernetes.io/name=ctrlog -o jsonpath={..verbs}",
    );
    assert_eq!(allowed, r#"["list","watch"] ["list","watch"] ["get"]"#);
    node.directory.copy("node/control-plane/kubeconfig", "account");
    let token = node.run_command("kubectl create token ctrlog -n monitoring");
    node.run_command(&format!(
        "kubectl --kubeconfig account config set-credentials local --token {token}"
    ));

    for name in ["cart", "other"] {
        node.apply_object(build_deployment(name, 1));
    }
    node.run_command("kubectl rollout status deployment");
    let get_pod_names = || {
        iter_array(&get_pods("-l app=cart")["items"])
            .map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let build_lease = |name: &str, holder: String| json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}, "spec": {"holderIdentity": holder}});
    node.apply_object(build_lease("cart", format!("{}_7f3a", get_pod_names()[0])));
    node.apply_object(build_lease("managed", "ip-192-0-2-7_7f3a".into()));
    let exporter = node.start_exporter("--kubeconfig account kube:");
    let metrics = node.wait_for(&exporter, "both replicas", |metrics| {
        metrics.hit_count() == 2 && metrics.get_total("controller_lease_held") == 2.0
    });
    assert_eq!(metrics.get_label_values("hits_total", "pod"), get_pod_names());

    node.apply_object(build_deployment("cart", 10));
    let metrics = node
        .wait_for(&exporter, "the rollout", |metrics| metrics.get_total("numbers_total") == 22.0);
    assert!(
        metrics.get_label_values("hits_total", "pod").iter().all(|pod| pod.starts_with("cart-"))
    );
    assert!(!exporter.process.read_log().contains("WARN"), "{}", exporter.process.read_log());

    let limited = CommandOutput::from_command(&mut node.build_ctrlog_command(
        "scan --rules rules.yaml --limit.pod-streams 1 -l app=other kube:pods/*",
    ));
    assert_contains_all(&limited.stderr, &["--limit.pod-streams"]);
    assert_eq!(Metrics::parse(&limited.expect_success()).hit_count(), 1);
    node.run_command("kubectl delete clusterrolebinding -l app.kubernetes.io/name=ctrlog");
    node.run_command("kubectl create clusterrole lister --verb=list --resource=pods");
    node.run_command("kubectl create clusterrolebinding lister --clusterrole=lister --serviceaccount=monitoring:ctrlog");
    let denied = CommandOutput::from_command(
        &mut node.build_ctrlog_command("report --kubeconfig account kube:pods/default/other-*"),
    );
    assert_eq!(
        (denied.exit_code, denied.stderr.matches("resources: [pods/log]").count()),
        (Some(0), 2),
        "{}",
        denied.stderr
    );
}
