//! A temporary control plane on the loopback address. It has no kubelet, so pods never run.

use std::process::Command;
use std::time::Duration;

use crate::support::{CommandOutput, Metrics, Process, Signal, TestDirectory};
use crate::tools::{build_tool_command, create_certificate, find_free_port, run_tool};

const SERVING_FLAGS: &str =
    "--bind-address=127.0.0.1 --tls-cert-file=tls.crt --tls-private-key-file=tls.key";

pub struct Cluster {
    apiserver: Process,
    apiserver_command_line: String,
    pub port: u16,
    token: String,
    etcd: Process,
    pub directory: TestDirectory,
}

/// A controller manager or scheduler.
pub struct Component {
    pub process: Process,
    port: u16,
}

impl Cluster {
    pub fn start() -> Self {
        Self::start_with_flags(TestDirectory::new(), "")
    }

    /// Starts a cluster that writes `audit.log` in its directory, according to `policy`.
    pub fn start_with_audit_policy(policy: &str) -> Self {
        let directory = TestDirectory::new();
        directory.write("policy.yaml", policy);
        Self::start_with_flags(
            directory,
            "--audit-policy-file=policy.yaml --audit-log-path=audit.log",
        )
    }

    fn start_with_flags(directory: TestDirectory, flags: &str) -> Self {
        let [client_url, peer_url, port] = [(); 3].map(|()| find_free_port());
        let client_url = format!("http://127.0.0.1:{client_url}");
        let peer_url = format!("http://127.0.0.1:{peer_url}");
        let api_url = format!("https://127.0.0.1:{port}");
        create_certificate(&directory, "tls", None);
        let token = run_tool(&directory, "openssl rand -hex 24");
        directory.write("tokens.csv", format!("{},admin,1,system:masters\n", token.trim()));
        directory.write(
            "kubeconfig",
            format!(
                "{{apiVersion: v1, kind: Config, current-context: c, contexts: [{{name: c, context: {{cluster: c, user: u}}}}],
                  clusters: [{{name: c, cluster: {{server: '{api_url}', certificate-authority: tls.crt}}}}], users: [{{name: u, user: {{token: '{}'}}}}]}}",
                token.trim()
            ),
        );
        let etcd = format!(
            "etcd --data-dir=etcd --listen-client-urls={client_url} --advertise-client-urls={client_url} --listen-peer-urls={peer_url} --initial-advertise-peer-urls={peer_url} --initial-cluster=default={peer_url}"
        );
        let apiserver_command_line = format!(
            "kube-apiserver {SERVING_FLAGS} --secure-port={port} --etcd-servers={client_url} --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
             --service-cluster-ip-range=192.0.2.0/24 --token-auth-file=tokens.csv --authorization-mode=RBAC
             --service-account-issuer={api_url} --service-account-key-file=tls.key --service-account-signing-key-file=tls.key {flags}"
        );
        let etcd = Process::start(&mut build_tool_command(&directory, &etcd));
        let mut apiserver =
            Process::start(&mut build_tool_command(&directory, &apiserver_command_line));
        apiserver.wait_for("the API server", |_| fetch_path(&directory, port, "readyz"));
        Self {
            apiserver,
            apiserver_command_line,
            port,
            token: token.trim().into(),
            etcd,
            directory,
        }
    }

    pub fn restart_apiserver(&mut self) {
        self.apiserver.send_signal(Signal::KILL);
        self.apiserver.child.wait().unwrap();
        self.apiserver =
            Process::start(&mut build_tool_command(&self.directory, &self.apiserver_command_line));
        self.apiserver
            .wait_for("the API server", |_| fetch_path(&self.directory, self.port, "readyz"));
    }

    /// Writes a copy of the administrator's kubeconfig to the file `name`, with the server port set
    /// to `port` and the token replaced by `token`, if given.
    pub fn write_kubeconfig(&self, name: &str, token: Option<&str>, port: u16) {
        let text = self
            .directory
            .read("kubeconfig")
            .replace(&format!(":{}", self.port), &format!(":{port}"));
        self.directory.write(name, text.replace(&self.token, token.unwrap_or(&self.token).trim()));
    }

    /// Creates or renews `lease` in the default namespace, with `renewTime` offset from the current
    /// time by `skew_seconds`.
    pub fn renew_lease(&self, lease: &str, holder: &str, duration_seconds: u32, skew_seconds: i64) {
        let time = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(skew_seconds);
        let spec = format!(
            "holderIdentity: '{holder}', leaseDurationSeconds: {duration_seconds}, renewTime: '{time:.6}'"
        );
        let url = format!(
            "https://127.0.0.1:{}/apis/coordination.k8s.io/v1/namespaces/default/leases/{lease}?fieldManager=test",
            self.port
        );
        let mut curl = build_tool_command(
            &self.directory,
            "curl -fsS --noproxy * --cacert tls.crt -X PATCH -H Content-Type:application/apply-patch+yaml",
        );
        let body = format!(
            "apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata: {{name: {lease}}}\nspec: {{{spec}}}"
        );
        CommandOutput::from_command(curl.args([
            "--oauth2-bearer",
            &self.token,
            "--data-binary",
            &body,
            &url,
        ]))
        .expect_success();
    }

    /// Starts `kube-controller-manager` or `kube-scheduler`, with its output in the file `log`.
    pub fn start_component(&self, command_line: &str, log: &str) -> Component {
        let port = find_free_port();
        let (program, flags) = command_line.split_once(' ').unwrap_or((command_line, ""));
        let manager_flags = if command_line.contains("manager") {
            "--service-account-private-key-file=tls.key --root-ca-file=tls.crt --flex-volume-plugin-dir=flex"
        } else {
            ""
        };
        let authorization_flags = if command_line.contains("manager") {
            "--authorization-always-allow-paths=/healthz,/metrics"
        } else {
            ""
        };
        let command_line = format!(
            "{program} {SERVING_FLAGS} --secure-port={port} --kubeconfig=kubeconfig {manager_flags} {authorization_flags} {flags}"
        );
        let mut process = Process::start_with_log(
            self.directory.get_path(log),
            &mut build_tool_command(&self.directory, &command_line),
        );
        process.wait_for(log, |_| fetch_path(&self.directory, port, "healthz"));
        Component { process, port }
    }

    pub fn build_kubectl_command(&self, arguments: &str) -> Command {
        build_tool_command(
            &self.directory,
            &format!("kubectl --kubeconfig=kubeconfig --cache-dir=cache {arguments}"),
        )
    }

    #[track_caller]
    pub fn run_kubectl(&self, arguments: &str) -> String {
        CommandOutput::from_command(&mut self.build_kubectl_command(arguments)).expect_success()
    }

    /// Scrapes `manager`, and returns the samples whose metric name starts with one of `names`.
    pub fn scrape_native_metrics(&self, manager: &Component, names: [&str; 2]) -> Metrics {
        let response_body = fetch_path(&self.directory, manager.port, "metrics").unwrap();
        Metrics::parse(
            &response_body
                .lines()
                .filter(|command_line| names.iter().any(|name| command_line.starts_with(name)))
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }

    pub fn freeze_etcd(&self, seconds: u64) {
        self.etcd.send_signal(Signal::STOP);
        std::thread::sleep(Duration::from_secs(seconds));
        self.etcd.send_signal(Signal::CONT);
    }
}

fn fetch_path(directory: &TestDirectory, port: u16, path: &str) -> Option<String> {
    std::thread::sleep(Duration::from_millis(100));
    let output = CommandOutput::from_command(&mut build_tool_command(
        directory,
        &format!("curl -fs -m 5 --noproxy * --cacert tls.crt https://127.0.0.1:{port}/{path}"),
    ));
    (output.exit_code == Some(0)).then_some(output.stdout)
}
