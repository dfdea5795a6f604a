//! Compares `report` on recorded incidents with the times of their injected failures.

use serde_json::Value;

use crate::support::TestDirectory;
use crate::tools::iter_array;

fn parse_timestamp_millis(text: &Value) -> i64 {
    text.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

#[test]
#[ignore = "needs RECORDINGS to name a directory of audit recordings"]
fn reports_each_failure_as_episode_with_cause_only_on_evidence() {
    let directory = TestDirectory::new();
    let recordings = std::env::var("RECORDINGS").unwrap();
    for (name, inputs, shows_etcd) in [
        ("one-server", "logs", true),
        ("one-server", "logs audit-*", true),
        ("two-servers", "logs", false),
        ("two-servers", "logs audit-*", true),
    ] {
        let paths: Vec<_> =
            inputs.split(' ').map(|input| format!("{recordings}/{name}/{input}")).collect();
        let report: Value = serde_json::from_str(
            &directory
                .run_ctrlog(&format!("report --json --year 2027 {}", paths.join(" ")))
                .expect_success(),
        )
        .unwrap();
        let marks =
            std::fs::read_to_string(format!("{recordings}/{name}/truth/marks.jsonl")).unwrap();
        for mark in marks.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            let is_near_mark = |episode: &&Value| {
                (parse_timestamp_millis(&episode["start"]) - parse_timestamp_millis(&mark["time"]))
                    .abs()
                    < 3000
            };
            let episode = || {
                iter_array(&report["episodes"])
                    .find(is_near_mark)
                    .unwrap_or_else(|| panic!("{name}, {inputs}: {mark}"))
            };
            match mark["mark"].as_str().unwrap() {
                "freeze etcd-1" if shows_etcd => {
                    assert!(episode()["cause"].as_str().unwrap().contains("etcd"))
                }
                "freeze etcd-1" => {
                    assert!(episode()["cause"].is_null());
                    assert!(episode()["summary"].to_string().contains("the API server or etcd"));
                }
                "kill controller-manager-1" | "freeze controller-manager-1" => {
                    assert!(!episode()["summary"].to_string().contains("etcd"))
                }
                "hot loop" if inputs.contains("audit") => assert!(
                    report["episodes"].to_string().contains("shop/cart-status in a hot loop")
                ),
                _ => {}
            }
        }
    }
}
