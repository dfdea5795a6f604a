//! Helpers for both test suites: log generators, temporary directories, child processes and a
//! parser of scrape responses. A *hit* is a log line that `HIT_RULES` counts.

// Each suite uses a subset of these items.
#![allow(dead_code)]

pub mod api_server;
mod metric_names;

use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use metric_names::MetricNames;
use regex::Regex;
pub use rustix::process::Signal;

pub const SAMPLE_LOG_PATH: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/controller-manager.log");

/// Counts each line `hit k=VALUE`.
pub const HIT_RULES: &str = r"
metrics:
  hits_total: {type: counter, help: Hits., labels: [k]}
rules:
  - name: hit
    match: {message: '^hit k=(?<k>\S+)'}
    record: {metric: hits_total}
";

/// Returns `count` hit lines, unique across all calls.
pub fn generate_hits(count: usize) -> String {
    static NEXT_SEQUENCE_NUMBER: AtomicUsize = AtomicUsize::new(0);
    (0..count)
        .map(|_| format!("hit k=a n={}\n", NEXT_SEQUENCE_NUMBER.fetch_add(1, Ordering::Relaxed)))
        .collect()
}

/// Formats a klog line whose timestamp is `age_seconds` before the first call of this function.
pub fn format_klog_line(age_seconds: i64, message: &str) -> String {
    static START_TIME: LazyLock<jiff::Timestamp> = LazyLock::new(jiff::Timestamp::now);
    let time = *START_TIME - jiff::SignedDuration::from_secs(age_seconds);
    format!("E{} 1 a.go:1] {message}\n", time.strftime("%m%d %H:%M:%S.%6f"))
}

/// Returns `count` conflict lines that are `age_seconds` old, each for a different pod.
pub fn generate_conflicts(age_seconds: i64, count: usize) -> String {
    static NEXT_SEQUENCE_NUMBER: AtomicUsize = AtomicUsize::new(0);
    let format_line = |_| {
        let object =
            format!("pods \"web-{}\"", NEXT_SEQUENCE_NUMBER.fetch_add(1, Ordering::Relaxed));
        format_klog_line(
            age_seconds,
            &format!(
                "Operation cannot be fulfilled on {object}: the object has been modified; please apply your changes to the latest version and try again"
            ),
        )
    };
    (0..count).map(format_line).collect()
}

/// Formats an audit event `second` seconds after 2025-04-12T09:15:00Z. `object` is `RESOURCE/NAME`
/// in the namespace `shop`.
pub fn format_audit_event(
    second: f64,
    verb: &str,
    object: &str,
    code: u16,
    extra_fields: Value,
) -> String {
    let format_time = |offset_micros| {
        format!(
            "{:.6}",
            jiff::Timestamp::from_microsecond(
                1_744_449_300_000_000 + (second * 1e6) as i64 - offset_micros
            )
            .unwrap()
        )
    };
    let (resource, name) = object.split_once('/').unwrap();
    let mut event = json!({
        "auditID": format!("{second} {verb} {object}"), "stage": "ResponseComplete", "verb": verb,
        "user": {"username": "system:serviceaccount:shop:cart"},
        "objectRef": {"resource": resource, "namespace": "shop", "name": name, "apiGroup": if resource == "leases" { "coordination.k8s.io" } else { "" }},
        "responseStatus": {"code": code, "reason": if code == 409 { "Conflict" } else { "" }},
        "requestReceivedTimestamp": format_time(4000), "stageTimestamp": format_time(0),
    });
    event.as_object_mut().unwrap().extend(extra_fields.as_object().unwrap().clone());
    format!("{{\"kind\":\"Event\",\"apiVersion\":\"audit.k8s.io/v1\",{}\n", &event.to_string()[1..])
}

pub fn format_lease_write(second: f64, holder: &str) -> String {
    format_audit_event(
        second,
        "update",
        "leases/cart",
        200,
        json!({"requestObject": {"spec": {"holderIdentity": holder}}}),
    )
}

pub fn get_repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn compress_gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Compresses `bytes` in the format that the extension of `name` indicates. Returns `bytes`
/// unchanged for an unknown extension.
pub fn compress_by_extension(name: &str, mut bytes: &[u8]) -> Vec<u8> {
    use std::io::Read;
    let mut encoder: Box<dyn Read> = match name.rsplit('.').next().unwrap() {
        "gz" | "tgz" => return compress_gzip(bytes),
        "zst" => return zstd::encode_all(bytes, 1).unwrap(),
        "xz" => Box::new(liblzma::read::XzEncoder::new(bytes, 0)),
        "bz2" => Box::new(bzip2::read::BzEncoder::new(bytes, bzip2::Compression::fast())),
        _ => Box::new(&mut bytes),
    };
    let mut compressed = Vec::new();
    encoder.read_to_end(&mut compressed).unwrap();
    compressed
}

/// Calls `poll` until it returns a value, and panics after a timeout of 120 s.
#[track_caller]
pub fn wait_until<T>(description: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {description}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A temporary directory that is deleted on drop.
pub struct TestDirectory(tempfile::TempDir);

impl TestDirectory {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("ctrlog").tempdir().unwrap())
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn get_path_string(&self, name: &str) -> String {
        self.get_path(name).display().to_string()
    }

    fn create_parent_directories(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.get_path(name).parent().unwrap()).unwrap();
        self.get_path(name)
    }

    /// Writes `content` to `name`. An existing file is truncated and keeps its inode.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.create_parent_directories(name), content).unwrap();
    }

    pub fn open(&self, name: &str) -> File {
        OpenOptions::new()
            .create(true)
            .append(true)
            .open(self.create_parent_directories(name))
            .unwrap()
    }

    pub fn append(&self, name: &str, content: impl AsRef<[u8]>) {
        self.open(name).write_all(content.as_ref()).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.get_path(name)).unwrap()).into_owned()
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.get_path(from), self.create_parent_directories(to)).unwrap();
    }

    pub fn copy(&self, from: &str, to: &str) {
        self.write(to, fs::read(self.get_path(from)).unwrap());
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.get_path(name)).unwrap();
    }

    pub fn compress_file(&self, name: &str) {
        self.write(&format!("{name}.gz"), compress_gzip(&fs::read(self.get_path(name)).unwrap()));
        self.remove(name);
    }

    /// Atomically creates or replaces the symbolic link `name`.
    pub fn create_symlink(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(self.get_path(target), self.get_path(".link")).unwrap();
        self.rename(".link", name);
    }

    /// Builds a ctrlog command that runs in this directory. `arguments` is split at whitespace.
    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ctrlog"));
        command.args(
            arguments
                .split_whitespace()
                .map(|argument| argument.replace("SAMPLE", SAMPLE_LOG_PATH)),
        );
        command
            .current_dir(self.0.path())
            .env_clear()
            .env("HOME", self.get_path("home"))
            .stdin(Stdio::null());
        command
    }

    pub fn run_ctrlog(&self, arguments: &str) -> CommandOutput {
        CommandOutput::from_command(&mut self.build_command(arguments))
    }

    pub fn run_scan(&self, arguments: &str) -> Metrics {
        Metrics::from_command(&mut self.build_command(&format!("scan {arguments}")))
    }

    pub fn start_exporter(&self, arguments: &str) -> Exporter {
        let address = if arguments.contains("--web.listen-address") {
            ""
        } else {
            "--web.listen-address 127.0.0.1:0"
        };
        Exporter::start(self.build_command(&format!("serve {address} {arguments}")))
    }
}

pub struct CommandOutput {
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    pub fn from_command(command: &mut Command) -> Self {
        let output = command
            .output()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        Self {
            exit_code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn expect_success(self) -> String {
        assert_eq!(self.exit_code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn assert_fails(&self, code: i32, substrings: &[&str]) {
        assert_eq!(self.exit_code, Some(code), "{}", self.stderr);
        assert_contains_all(&self.stderr, substrings);
    }
}

#[track_caller]
pub fn assert_contains_all(text: &str, substrings: &[&str]) {
    for substring in substrings {
        assert!(text.contains(substring), "{substring:?} not found in:\n{text}");
    }
}

/// A child process that writes its output to a log file, and is killed on drop.
pub struct Process {
    pub child: Child,
    log_path: PathBuf,
    _log_directory: Option<TestDirectory>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let directory = TestDirectory::new();
        let mut process = Self::start_with_log(directory.get_path("log"), command);
        process._log_directory = Some(directory);
        process
    }

    pub fn start_with_log(log_path: PathBuf, command: &mut Command) -> Self {
        let file = OpenOptions::new().create(true).append(true).open(&log_path).unwrap();
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn();
        Self {
            child: child
                .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program())),
            log_path,
            _log_directory: None,
        }
    }

    pub fn read_log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log_path).unwrap()).into_owned()
    }

    pub fn send_signal(&self, signal: Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
    }

    /// Calls `poll` until it returns a value, and panics immediately if the process has exited.
    #[track_caller]
    pub fn wait_for<T>(
        &mut self,
        description: &str,
        mut poll: impl FnMut(&Self) -> Option<T>,
    ) -> T {
        wait_until(description, || {
            assert!(
                self.child.try_wait().unwrap().is_none(),
                "the process exited while the test waited for {description}:\n{}",
                self.read_log()
            );
            poll(self)
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub struct Response {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub body: Vec<u8>,
}

impl Response {
    pub fn into_text(self) -> String {
        String::from_utf8(self.body).expect("the response body is UTF-8")
    }
}

pub fn send_request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
) -> Result<Response, ureq::Error> {
    let agent: ureq::Agent =
        ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
    let mut request = ureq::http::Request::builder().method(method).uri(url);
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let (parts, mut body) = agent.run(request.body(()).unwrap())?.into_parts();
    Ok(Response {
        status: parts.status.as_u16(),
        headers: parts.headers,
        body: body.with_config().limit(u64::MAX).read_to_vec()?,
    })
}

/// A running `ctrlog serve`. Dropping it sends SIGKILL.
pub struct Exporter {
    pub process: Process,
    pub address: String,
    rule_paths: Vec<PathBuf>,
    /// The metric names that the files in `rule_paths` declared at startup or at any scrape. The
    /// names are accumulated because a test can change the files.
    declared_names: Mutex<MetricNames>,
}

impl Exporter {
    pub fn start(mut command: Command) -> Self {
        let rule_paths = metric_names::get_rule_paths(&command);
        let declared_names = Mutex::new(MetricNames::from_rule_files(&rule_paths));
        let mut process = Process::start(&mut command);
        let address = process.wait_for("ctrlog to listen", |process| {
            Some(process.read_log().split_once("://")?.1.split_once("/metrics")?.0.to_owned())
        });
        Self { process, address, rule_paths, declared_names }
    }

    /// Parses `body`, a scrape response of this exporter, and allows lookups of the metric names
    /// that the exporter's rule files declare.
    pub fn parse_metrics(&self, body: &str) -> Metrics {
        let mut metrics = Metrics::parse(body);
        let mut declared_names = self.declared_names.lock().unwrap();
        declared_names.extend(MetricNames::from_rule_files(&self.rule_paths));
        metrics.1.extend(declared_names.clone());
        metrics
    }

    pub fn send_request(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Response {
        send_request(method, &format!("http://{}{path}", self.address), headers).unwrap()
    }

    pub fn scrape_metrics(&self) -> Metrics {
        self.parse_metrics(&self.send_request("GET", "/metrics", &[]).into_text())
    }

    /// Scrapes with Prometheus's headers and the User-Agent `agent`.
    pub fn scrape_as(&self, agent: &str) -> Metrics {
        self.parse_metrics(
            &self
                .send_request(
                    "GET",
                    "/metrics",
                    &[("User-Agent", agent), ("X-Prometheus-Scrape-Timeout-Seconds", "60")],
                )
                .into_text(),
        )
    }

    pub fn stop(mut self) {
        self.process.send_signal(Signal::TERM);
        assert!(self.process.child.wait().unwrap().success(), "{}", self.process.read_log());
    }
}

pub type Labels = BTreeMap<String, String>;

/// The samples of a scrape response. A malformed line, a duplicate series or a lookup of an
/// unknown metric name fails the test. Equality compares only the samples.
pub struct Metrics(pub BTreeMap<(String, Labels), f64>, MetricNames);

impl PartialEq for Metrics {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl std::fmt::Debug for Metrics {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Metrics {
    pub fn parse(response_body: &str) -> Self {
        let mut samples = BTreeMap::new();
        for line in response_body.split_terminator('\n').filter(|line| !line.starts_with('#')) {
            let (series, value) =
                line.rsplit_once(' ').unwrap_or_else(|| panic!("invalid sample: {line}"));
            assert!(
                samples.insert(parse_series(series), value.parse().unwrap()).is_none(),
                "duplicate series: {line}"
            );
        }
        let names = samples.keys().map(|(name, _)| name.clone()).collect();
        Self(samples, MetricNames(names))
    }

    /// Runs `command`, which must succeed, and parses its standard output.
    #[track_caller]
    pub fn from_command(command: &mut Command) -> Self {
        let mut metrics = Self::parse(&CommandOutput::from_command(command).expect_success());
        metrics.1.extend(MetricNames::from_rule_files(&metric_names::get_rule_paths(command)));
        metrics
    }

    /// Allows lookups of the metrics that `rules` declare.
    pub fn with_rules(mut self, rules: &ctrlog::testing::Rules) -> Self {
        self.1.extend(MetricNames::from_rules(rules));
        self
    }

    #[track_caller]
    pub fn select_series(&self, selector: &str) -> Vec<(&Labels, f64)> {
        let (expected_name, expected_labels) = parse_series(selector);
        assert!(
            self.1.is_known(&expected_name),
            "unknown metric name {expected_name}: it is not in the response, the built-in packs, the exporter's metrics or the test's rules"
        );
        let matching = self.0.iter().filter(|((name, labels), _)| {
            *name == expected_name
                && expected_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
        });
        matching.map(|((_, labels), value)| (labels, *value)).collect()
    }

    /// Returns the sum of the series that match `selector`, or `None` if no series matches.
    #[track_caller]
    pub fn get(&self, selector: &str) -> Option<f64> {
        self.select_series(selector).iter().map(|(_, value)| *value).reduce(|a, b| a + b)
    }

    /// Returns the sum of the series that match `selector`, or 0 if no series matches. Panics if
    /// the metric name is unknown.
    #[track_caller]
    pub fn get_total(&self, selector: &str) -> f64 {
        self.get(selector).unwrap_or(0.0)
    }

    #[track_caller]
    pub fn hit_count(&self) -> usize {
        self.get_total("hits_total") as usize
    }

    /// The distinct values of `label` in `metric`, sorted.
    #[track_caller]
    pub fn get_label_values(&self, metric: &str, label: &str) -> Vec<String> {
        let values: std::collections::BTreeSet<_> = self
            .select_series(metric)
            .into_iter()
            .filter_map(|(labels, _)| labels.get(label).cloned())
            .collect();
        values.into_iter().collect()
    }

    /// The samples that rules recorded, without the labels that identify a source.
    pub fn into_log_samples(self) -> BTreeMap<(String, Labels), f64> {
        let log_samples = self
            .0
            .into_iter()
            .filter(|((name, _), _)| !name.starts_with("ctrlog_") && !name.starts_with("process_"));
        log_samples
            .map(|((name, labels), value)| {
                let source_label_names = ["source", "namespace", "pod", "container"];
                (
                    (
                        name,
                        labels
                            .into_iter()
                            .filter(|(key, _)| !source_label_names.contains(&&**key))
                            .collect(),
                    ),
                    value,
                )
            })
            .collect()
    }
}

fn parse_series(series: &str) -> (String, Labels) {
    static SERIES_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"^(?-u:\w)+(\{((?-u:\w)+="([^"\\]|\\["\\n])*",?)*\})?$"#).unwrap()
    });
    static LABEL_PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"((?-u:\w)+)="((?:[^"\\]|\\.)*)""#).unwrap());
    assert!(SERIES_PATTERN.is_match(series), "invalid series: {series}");
    let unescape = |value: &str| {
        value
            .split(r"\\")
            .map(|part| part.replace(r"\n", "\n").replace("\\\"", "\""))
            .collect::<Vec<_>>()
            .join(r"\")
    };
    let labels =
        LABEL_PATTERN.captures_iter(series).map(|label| (label[1].to_owned(), unescape(&label[2])));
    // Normalizes `le="1.0"` to `le="1"`, because the two exposition formats write whole-number
    // bounds differently.
    let labels = labels.map(|(name, value)| {
        if name == "le" { (name, value.trim_end_matches(".0").to_owned()) } else { (name, value) }
    });
    (series.split('{').next().unwrap().to_owned(), labels.collect())
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance,
        "{actual} is not within {tolerance} of {expected}"
    );
}
