//! A Prometheus server on the loopback address.

use serde_json::Value;

use crate::support::{Labels, Process, TestDirectory, get_repository_path, send_request};
use crate::tools::{build_tool_command, find_free_port, iter_array};

/// The executables of the tested Prometheus versions: 2.42 from Debian, and 3.x.
pub const PROMETHEUS_PROGRAMS: [&str; 2] = ["prometheus", "prometheus3"];

pub struct Prometheus {
    process: Process,
    url: String,
    _directory: TestDirectory,
}

impl Prometheus {
    /// Starts `program`, which scrapes `address` every second and evaluates `alerts/*.yaml`.
    /// `settings` is appended to the scrape configuration.
    pub fn start_with_target(program: &str, address: &str, settings: &str) -> Self {
        let job = format!(
            "job_name: ctrlog, honor_labels: true, static_configs: [{{targets: ['{address}']}}], {settings}"
        );
        let alert_files = get_repository_path("alerts/*.yaml");
        Self::start(
            program,
            TestDirectory::new(),
            &format!(
                "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\nrule_files: ['{}']\nscrape_configs: [{{{job}}}]",
                alert_files.display()
            ),
        )
    }

    /// Starts `program` with its TSDB in the subdirectory `data`.
    pub fn start(program: &str, directory: TestDirectory, config: &str) -> Self {
        directory.write("prometheus.yml", config);
        let address = format!("127.0.0.1:{}", find_free_port());
        let command_line = format!(
            "{program} --config.file=prometheus.yml --storage.tsdb.path=data --storage.tsdb.retention.time=100y --web.listen-address={address}"
        );
        let mut process = Process::start(&mut build_tool_command(&directory, &command_line));
        let url = format!("http://{address}");
        process.wait_for("Prometheus to be ready", |_| {
            send_request("GET", &format!("{url}/-/ready"), &[])
                .ok()
                .filter(|response| response.status == 200)
        });
        Self { process, url, _directory: directory }
    }

    pub fn run_query(&self, query: &str) -> Vec<(Labels, f64)> {
        self.run_query_at(query, "")
    }

    pub fn run_query_at(&self, query: &str, time: &str) -> Vec<(Labels, f64)> {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let response = send_request(
            "GET",
            &format!("{}/api/v1/query?query={encoded}&time={time}", self.url),
            &[],
        )
        .unwrap();
        let response_json: Value = serde_json::from_slice(&response.body).unwrap();
        assert_eq!(response_json["status"], "success", "{query}: {response_json}");
        iter_array(&response_json["data"]["result"])
            .map(|series| {
                (
                    serde_json::from_value(series["metric"].clone()).unwrap(),
                    series["value"][1].as_str().unwrap().parse().unwrap(),
                )
            })
            .collect()
    }

    /// The alerts that are pending or firing now, with their annotations.
    pub fn get_active_alerts(&self) -> Value {
        let response = send_request("GET", &format!("{}/api/v1/alerts", self.url), &[]).unwrap();
        serde_json::from_slice::<Value>(&response.body).unwrap()["data"]["alerts"].take()
    }

    /// Waits until `query` returns a series.
    #[track_caller]
    pub fn wait_for(&self, query: &str) -> (Labels, f64) {
        crate::support::wait_until(query, || {
            std::thread::sleep(std::time::Duration::from_millis(50));
            assert!(
                !self.process.read_log().contains("Evaluating rule failed"),
                "{}",
                self.process.read_log()
            );
            self.run_query(query).pop()
        })
    }

    /// The names of the alerts that have fired in the last hour.
    pub fn get_fired_alert_names(&self) -> Vec<String> {
        let fired = self.run_query(
            r#"sort(count by (alertname) (last_over_time(ALERTS{alertstate="firing"}[1h])))"#,
        );
        fired.into_iter().map(|(mut labels, _)| labels.remove("alertname").unwrap()).collect()
    }
}
