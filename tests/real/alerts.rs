//! Tests the alerts with `promtool test rules`.
//!
//! Each scenario is a log. `ctrlog backfill` converts it to series, so that the alerts are
//! tested on the exporter's actual output. Times are seconds from the start of the scenario.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::{TestDirectory, format_audit_event, get_repository_path};
use crate::tools::{load_alerts, run_tool};

const STEP_SECONDS: usize = 15;
/// The duration of each scenario.
const SCENARIO_DURATION_SECONDS: usize = 2400;

#[derive(Default)]
struct Scenario {
    /// Each source's lines, with their times in seconds.
    logs: BTreeMap<&'static str, Vec<(f64, String)>>,
    /// The name and values, in promtool's notation, of each series that is added directly. Each
    /// replaces any backfilled series of the same name.
    explicit_series: Vec<(String, String)>,
    /// The range of scenario seconds in which backfilled samples are omitted, as if Prometheus had
    /// not scraped.
    unscraped_seconds: std::ops::Range<usize>,
}

impl Scenario {
    fn add_line(mut self, source: &'static str, second: f64, text: &str) -> Self {
        self.logs.entry(source).or_default().push((second, text.to_owned()));
        self
    }

    fn add_periodic_lines(
        self,
        period: f64,
        (start_second, end_second): (f64, f64),
        source: &'static str,
        text: &str,
    ) -> Self {
        (0..)
            .map(|index| start_second + f64::from(index) * period)
            .take_while(|second| *second < end_second)
            .fold(self, |scenario, second| scenario.add_line(source, second, text))
    }

    fn add_continuous_lines(self, period: f64, text: &str) -> Self {
        self.add_periodic_lines(period, (1.0, SCENARIO_DURATION_SECONDS as f64), "a", text)
    }

    fn add_acquire_attempt(self, source: &'static str, second: f64) -> Self {
        self.add_line(source, second, "attempting to acquire leader lease shop/cart...")
    }

    fn add_acquisition(self, source: &'static str, second: f64) -> Self {
        self.add_line(source, second, "successfully acquired lease shop/cart")
    }

    fn add_renewals(self, source: &'static str, period: f64, span: (f64, f64)) -> Self {
        self.add_periodic_lines(period, span, source, "successfully renewed lease shop/cart")
    }

    fn add_leadership(self, source: &'static str, period: f64, span: (f64, f64)) -> Self {
        self.add_acquisition(source, span.0).add_renewals(source, period, span)
    }

    fn add_loss(self, source: &'static str, second: f64) -> Self {
        self.add_line(source, second, "failed to renew lease shop/cart: context deadline exceeded")
            .add_line(source, second, "leaderelection lost")
    }

    /// Adds a lease watch record with the message `lease {event_name}`.
    fn add_watch_record(self, second: f64, event_name: &str, mut fields: Value) -> Self {
        let common = json!({"level": "info", "msg": format!("lease {event_name}"), "lease": "shop/cart", "seen": second});
        fields.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        fields["time"] =
            json!(jiff::Timestamp::from_millisecond((second * 1000.0) as i64).unwrap());
        self.add_line("leases", second, &fields.to_string())
    }

    /// Adds the watch records of one leadership term, with an interval of `gap` seconds at its
    /// midpoint. The holder's clock is 300 s behind.
    fn add_watched_term(
        mut self,
        (period, duration): (f64, u32),
        (start_second, end_second): (f64, f64),
        gap: f64,
    ) -> Self {
        let build_holder_fields = |second: f64| json!({"holder": "cart-0", "duration": duration, "renewed": second - 300.0, "regular": u8::from(second - start_second > 15f64.max(period * 3.5))});
        let mut acquired = build_holder_fields(start_second);
        acquired["taken_from"] = json!("cart-1");
        self = self.add_watch_record(start_second, "reset", json!({})).add_watch_record(
            start_second,
            "acquired",
            acquired,
        );
        let mut second = start_second;
        let mut gap = Some(gap);
        loop {
            let interval = gap
                .take_if(|_| second > start_second.midpoint(end_second))
                .unwrap_or(0.0)
                .max(period);
            second += interval;
            if second >= end_second {
                return self.add_series("ctrlog_source_connected", r#"source="leases","#, "1x170");
            }
            let mut renewed = build_holder_fields(second);
            renewed["interval"] = json!(interval);
            self = self.add_watch_record(second, "renewed", renewed);
        }
    }

    /// Adds an audit event to the log of `server` every `period` seconds.
    fn add_requests(
        mut self,
        server: &'static str,
        period: f64,
        (start_second, end_second): (f64, f64),
        (verb, object, code): (&str, &str, u16),
    ) -> Self {
        for second in (0..)
            .map(|index| start_second + f64::from(index) * period)
            .take_while(|second| *second < end_second)
        {
            let event = format_audit_event(second - 1_744_449_300.0, verb, object, code, json!({}));
            self = self.add_line(server, second, event.trim_end());
        }
        self
    }

    fn add_lease_writes(self, server: &'static str, span: (f64, f64)) -> Self {
        self.add_requests(server, 2.005, span, ("update", "leases/cart", 200))
    }

    /// Adds unrelated events to the audit log of `server` until the scenario ends.
    fn add_background_requests(self, server: &'static str) -> Self {
        self.add_requests(
            server,
            10.0,
            (1.0, SCENARIO_DURATION_SECONDS as f64),
            ("get", "pods/a", 200),
        )
    }

    fn add_release(self, second: f64, regular: u8) -> Self {
        self.add_watch_record(second, "reset", json!({})).add_watch_record(
            second,
            "released",
            json!({"holder": "", "regular": regular}),
        )
    }

    fn add_series(mut self, name: &str, labels: &str, values: &str) -> Self {
        self.explicit_series.push((
            format!(r#"{name}{{{labels}job="ctrlog",instance="backfill"}}"#),
            values.to_owned(),
        ));
        self
    }

    fn remove_source(self, source: &str, second: usize) -> Self {
        self.add_series(
            "ctrlog_source_present",
            &format!(r#"source="{source}","#),
            &format!("1x{} 0x200", second / STEP_SECONDS),
        )
    }

    fn into_input_series(self) -> Vec<Value> {
        let directory = TestDirectory::new();
        let mut series = BTreeMap::<String, Vec<String>>::new();
        directory.write(
            "watch.yaml",
            include_str!("../../rules/lease-watch.yaml").replace("^leases$", "(?:^|/)leases$"),
        );
        for (source, mut lines) in self.logs {
            // Each server's audit log has a separate exporter.
            let is_server = source.starts_with("server");
            let instance = if is_server { source } else { "backfill" };
            if !is_server {
                lines.push((SCENARIO_DURATION_SECONDS as f64, "the end".into()));
            }
            lines.sort_by(|a, b| a.0.total_cmp(&b.0));
            let timestamped_lines = lines.iter().map(|(second, text)| {
                if text.starts_with('{') {
                    return format!("{text}\n");
                }
                format!(
                    "1970-01-01T00:{:02}:{:09.6}Z\tINFO\tleaderelection.go:1\t{text}\n",
                    (second / 60.0) as u32,
                    second % 60.0
                )
            });
            directory.write(source, timestamped_lines.collect::<String>());
            let samples = directory
                .run_ctrlog(&format!("backfill --instance {instance} --rules watch.yaml {source}"))
                .expect_success()
                .replace(&directory.get_path_string(""), "");
            for line in samples.lines().filter(|line| !line.starts_with('#')) {
                let [time, value, name] = line.rsplitn(3, ' ').collect::<Vec<_>>()[..] else {
                    panic!("{line}")
                };
                if let Some(second) = time
                    .parse()
                    .ok()
                    .filter(|second: &usize| !self.unscraped_seconds.contains(second))
                {
                    series.entry(name.into()).or_insert_with(|| {
                        vec!["_".into(); SCENARIO_DURATION_SECONDS / STEP_SECONDS + 1]
                    })[second / STEP_SECONDS] = value.into();
                }
            }
        }
        // Prometheus marks a series stale when a scrape lacks it.
        for values in series.values_mut() {
            for index in (1..values.len()).rev() {
                if values[index] == "_" && values[index - 1] != "_" {
                    values[index] = "stale".into();
                }
            }
        }
        let all_series: BTreeMap<_, _> = series
            .into_iter()
            .map(|(name, values)| (name, values.join(" ")))
            .chain(self.explicit_series)
            .collect();
        all_series
            .into_iter()
            .map(|(series, values)| json!({"series": series, "values": values}))
            .collect()
    }
}

/// Returns the name, scenario and expected alerts of each test case. Each expected alert must fire
/// for exactly one lease or source.
fn build_scenarios() -> Vec<(&'static str, Scenario, &'static [&'static str])> {
    const DRIFT_ALERTS: &[&str] = &["ControllerLeaseRenewalDrift"];
    const STALLED_ALERTS: &[&str] = &["ControllerLeaseRenewalStalled"];
    const RBAC_DENIAL_MESSAGE: &str =
        "pods is forbidden: User \"a\" cannot list pods at the cluster scope";
    const LEADERLESS_ALERTS: &[&str] = &["ControllerLeaderless"];
    /// The renewal period and lease duration, in seconds, that most scenarios use.
    const DEFAULT_LEASE_TIMING: (f64, u32) = (2.005, 15);
    const LOST_ALERTS: &[&str] = &["ControllerLeaseLost"];
    let new_scenario = Scenario::default;
    let end = SCENARIO_DURATION_SECONDS as f64;
    let healthy = || new_scenario().add_leadership("a", 2.005, (1.0, end));
    let gap = |period: f64, length: f64| {
        new_scenario().add_leadership("a", period, (1.0, 2.0 + period * 10.0)).add_renewals(
            "a",
            period,
            (1.0 + period * 10.0 + length, end),
        )
    };
    let source = r#"source="a","#;
    let lease = r#"lease="shop/cart",source="a","#;
    let full_span = (1.0, end);
    let writes = |code| ("update", "pods/a", code);
    let audited_gap = |scenario: Scenario| {
        scenario.add_lease_writes("server", (1.0, 100.0)).add_lease_writes("server", (105.5, end))
    };
    let lock = |scenario: Scenario, index: u32| {
        let start = f64::from(index * index % 17 + index * 20);
        scenario.add_requests(
            "server",
            1.0 + f64::from(index % 3),
            (start + 1.0, start + 2.5 + f64::from(index % 3)),
            ("update", "leases/cart", 200),
        )
    };
    vec![
        ("a gap, by the audit log", audited_gap(new_scenario()), DRIFT_ALERTS),
        ("a gap, by the audit log and a controller's", audited_gap(gap(2.005, 6.3)), DRIFT_ALERTS),
        (
            "a gap, by one of two servers' exporters",
            audited_gap(new_scenario()).add_background_requests("server-2"),
            DRIFT_ALERTS,
        ),
        (
            "a client that moves between servers",
            new_scenario()
                .add_lease_writes("server", (1.0, 300.0))
                .add_lease_writes("server-2", (301.7, 310.0))
                .add_lease_writes("server", (311.7, 900.0))
                .add_lease_writes("server-2", (901.2, end))
                .add_background_requests("server")
                .add_background_requests("server-2"),
            &[],
        ),
        ("a lease that is a lock, in the audit log", (0..100).fold(new_scenario(), lock), &[]),
        (
            "a quiet leader whose renewals the audit log shows",
            new_scenario().add_acquisition("a", 1.0).add_lease_writes("server", full_span),
            &[],
        ),
        (
            "a denied client",
            new_scenario().add_requests("server", 60.0, full_span, ("list", "pods/", 403)),
            &["ControllerClientForbidden"],
        ),
        (
            "a denied client that logs it",
            new_scenario()
                .add_requests("server", 60.0, full_span, ("list", "pods/", 403))
                .add_continuous_lines(60.0, RBAC_DENIAL_MESSAGE),
            &["ControllerForbidden"],
        ),
        (
            "a client that is rate limited",
            new_scenario().add_requests("server", 5.0, full_span, writes(429)),
            &["ControllerClientThrottled"],
        ),
        (
            "evictions that a budget refuses",
            new_scenario().add_requests("server", 5.0, full_span, ("create", "pods/a", 429)),
            &[],
        ),
        (
            "a client in conflict",
            new_scenario().add_requests("server", 1.0, full_span, writes(409)),
            &["ControllerClientConflicts"],
        ),
        (
            "a client in conflict that logs it",
            new_scenario()
                .add_requests("server", 1.0, full_span, writes(409))
                .add_continuous_lines(1.0, "Operation cannot be fulfilled on pods \"a\""),
            &["ControllerConflictStorm"],
        ),
        (
            "a hot loop",
            new_scenario().add_requests("server", 1.0, full_span, writes(200)),
            &["ControllerClientHotLoop"],
        ),
        ("one long gap in a 2 s lease", gap(2.005, 6.3), DRIFT_ALERTS),
        ("one long gap in a 26 s lease", gap(26.01, 70.0), DRIFT_ALERTS),
        (
            "a gradual slowdown in a 2 s lease",
            new_scenario().add_leadership("a", 2.005, (1.0, 300.0)).add_renewals(
                "a",
                2.5,
                (302.0, end),
            ),
            DRIFT_ALERTS,
        ),
        (
            "a gradual slowdown in a 30 s lease",
            new_scenario().add_leadership("a", 30.01, (1.0, 302.0)).add_renewals(
                "a",
                37.0,
                (338.0, end),
            ),
            DRIFT_ALERTS,
        ),
        (
            "a frozen leader",
            new_scenario().add_leadership("a", 2.005, (1.0, 600.0)).add_acquire_attempt("b", 1.0),
            STALLED_ALERTS,
        ),
        (
            "a gap, by the watch",
            new_scenario().add_watched_term(DEFAULT_LEASE_TIMING, (1.0, end), 6.1),
            DRIFT_ALERTS,
        ),
        (
            "a gap, by two inputs",
            gap(2.005, 6.3).add_watched_term(DEFAULT_LEASE_TIMING, (1.0, end), 6.1),
            DRIFT_ALERTS,
        ),
        (
            "a 26 s lease that stalls and resumes",
            new_scenario().add_watched_term((26.0, 137), (1.0, end), 100.0),
            &["ControllerLeaseRenewalDrift", "ControllerLeaseRenewalStalled warning"],
        ),
        (
            "a holder that is deleted",
            new_scenario().add_watched_term(DEFAULT_LEASE_TIMING, (1.0, 600.0), 0.0),
            LEADERLESS_ALERTS,
        ),
        (
            "a release with no successor",
            new_scenario()
                .add_watched_term(DEFAULT_LEASE_TIMING, (1.0, 600.0), 0.0)
                .add_release(600.0, 1),
            LEADERLESS_ALERTS,
        ),
        (
            "a frozen holder whose log is there",
            new_scenario()
                .add_watched_term(DEFAULT_LEASE_TIMING, (1.0, 600.0), 0.0)
                .add_acquisition("a", 1.0),
            &["ControllerLeaderless", "ControllerLeaseRenewalStalled"],
        ),
        (
            "a frozen holder whose container runs",
            new_scenario().add_watched_term(DEFAULT_LEASE_TIMING, (1.0, 600.0), 0.0).add_series(
                "ctrlog_source_connected",
                r#"source="shop/cart-0/main",namespace="shop",pod="cart-0","#,
                "1x170",
            ),
            &["ControllerLeaderless", "ControllerLeaseRenewalStalled"],
        ),
        (
            "a successor that crashes at once",
            new_scenario()
                .add_watched_term(DEFAULT_LEASE_TIMING, (1.0, 600.0), 0.0)
                .add_watched_term(DEFAULT_LEASE_TIMING, (618.0, 625.0), 0.0),
            LEADERLESS_ALERTS,
        ),
        (
            "a holder whose pod name exists in another namespace",
            new_scenario().add_watched_term(DEFAULT_LEASE_TIMING, (1.0, 600.0), 0.0).add_series(
                "ctrlog_source_connected",
                r#"source="bank/cart-0/main",namespace="bank",pod="cart-0","#,
                "1x170",
            ),
            LEADERLESS_ALERTS,
        ),
        (
            "a controller that is uninstalled",
            new_scenario()
                .add_watched_term(DEFAULT_LEASE_TIMING, (1.0, 600.0), 0.0)
                .add_acquisition("a", 1.0)
                .remove_source("a", 675),
            LEADERLESS_ALERTS,
        ),
        (
            "a leader's one lock error",
            new_scenario()
                .add_watched_term(DEFAULT_LEASE_TIMING, (1.0, end), 0.0)
                .add_acquisition("a", 1.0)
                .add_line("a", 300.0, "Failed to update lock optimistically: timeout"),
            &["ControllerLeaseErrors"],
        ),
        (
            "a crash loop, by the watch",
            (0..7).fold(new_scenario(), |scenario, cycle_index| {
                scenario.add_watched_term(
                    DEFAULT_LEASE_TIMING,
                    (
                        f64::from(cycle_index) * 120.0 + 1.0,
                        if cycle_index == 6 { end } else { f64::from(cycle_index) * 120.0 + 100.0 },
                    ),
                    0.0,
                )
            }),
            &["ControllerLeaseFlapping"],
        ),
        (
            "the watch is disconnected",
            new_scenario().add_watched_term(DEFAULT_LEASE_TIMING, (1.0, 600.0), 0.0).add_series(
                "ctrlog_source_connected",
                r#"source="leases","#,
                "1x41 0x130",
            ),
            &["CtrlogDisconnected"],
        ),
        (
            "a frozen leader of a 26 s lease",
            new_scenario().add_leadership("a", 26.01, (1.0, 600.0)),
            STALLED_ALERTS,
        ),
        (
            "a first loss at default verbosity",
            new_scenario().add_acquisition("a", 1.0).add_loss("a", 300.0),
            LOST_ALERTS,
        ),
        (
            "a leader that restarts as standby",
            new_scenario()
                .add_leadership("a", 2.005, (1.0, 288.0))
                .add_loss("a", 300.0)
                .add_acquire_attempt("a", 310.0)
                .add_acquire_attempt("b", 1.0)
                .add_leadership("b", 2.005, (305.0, end)),
            LOST_ALERTS,
        ),
        (
            "lock errors",
            new_scenario()
                .add_acquire_attempt("a", 1.0)
                .add_continuous_lines(4.0, "error retrieving resource lock shop/cart: EOF"),
            &["ControllerLeaseErrors"],
        ),
        (
            "flapping",
            (0..6).fold(new_scenario(), |scenario, cycle_index| {
                scenario
                    .add_acquisition("a", f64::from(cycle_index) * 200.0 + 20.0)
                    .add_acquire_attempt("a", f64::from(cycle_index) * 200.0 + 90.0)
            }),
            &["ControllerLeaseFlapping"],
        ),
        (
            "no renewals are logged",
            new_scenario().add_acquisition("a", 1.0),
            &["ControllerLeaseRenewalsNotLogged"],
        ),
        (
            "a successor logs no renewals",
            new_scenario().add_leadership("a", 2.005, (1.0, 300.0)).add_acquisition("b", 315.0),
            &["ControllerLeaseRenewalsNotLogged"],
        ),
        (
            "throttling at default verbosity",
            new_scenario().add_continuous_lines(10.0, "Throttling request took 3s, request: GET:x"),
            &["ControllerThrottled"],
        ),
        (
            "429s",
            healthy().add_continuous_lines(5.0, "the server has received too many requests"),
            &["ControllerThrottledByServer"],
        ),
        (
            "slow reconciles",
            new_scenario().add_continuous_lines(60.0, "Finished syncing job \"a/b\" (55s)"),
            &["ControllerReconcilesSlow"],
        ),
        (
            "reconcile errors",
            new_scenario()
                .add_continuous_lines(3.0, "Reconciler error\t{\"controller\": \"cart\"}"),
            &["ControllerReconcileErrors"],
        ),
        (
            "a conflict storm",
            new_scenario().add_continuous_lines(1.0, "Operation cannot be fulfilled on pods \"a\""),
            &["ControllerConflictStorm"],
        ),
        (
            "failing watches",
            new_scenario().add_continuous_lines(
                45.0,
                "Failed to watch\t{\"type\": \"*v1.Pod\", \"err\": \"EOF\"}",
            ),
            &["ControllerWatchesFailing"],
        ),
        (
            "RBAC denials",
            new_scenario().add_continuous_lines(1000.0, RBAC_DENIAL_MESSAGE),
            &["ControllerForbidden"],
        ),
        (
            "a forced detach",
            new_scenario().add_line("a", 300.0, "Started DetachVolume for volume, force detaching"),
            &["ControllerVolumeForceDetached"],
        ),
        ("a panic", healthy().add_line("a", 300.0, "Observed a panic"), &["ControllerPanicked"]),
        (
            "the exporter is down",
            new_scenario().add_series("up", "", "1x10 0x150"),
            &["CtrlogDown"],
        ),
        (
            "the exporter is behind",
            new_scenario()
                .add_leadership("a", 2.005, (1.0, 600.0))
                .add_series("ctrlog_source_behind_bytes", source, "0x39 5e7x130")
                .add_series("ctrlog_source_lines_total", source, "1x170"),
            &["CtrlogBehind"],
        ),
        (
            "a log cannot be read",
            new_scenario().add_series("ctrlog_source_errors_total", source, "0x10 1x150"),
            &["CtrlogReadErrors"],
        ),
        (
            "a first read error of a container that had no series",
            new_scenario().add_series("ctrlog_source_errors_total", source, "_x10 1x150"),
            &["CtrlogReadErrors"],
        ),
        (
            "a read hangs",
            new_scenario().add_series("ctrlog_inputs_stuck", "", "0x10 1x150"),
            &["CtrlogStuck"],
        ),
        (
            "a limit",
            new_scenario().add_series(
                "ctrlog_limit_hits_total",
                r#"limit="series","#,
                "0x10 5x150",
            ),
            &["CtrlogAtLimit"],
        ),
        (
            "a failed reload",
            new_scenario().add_series("ctrlog_config_last_reload_successful", "", "1x10 0x150"),
            &["CtrlogReloadFailed"],
        ),
        (
            "a full disk",
            new_scenario().add_series("ctrlog_state_save_errors_total", "", "0+1x160"),
            &["CtrlogStateNotSaved"],
        ),
        // Scenarios in which no alert may fire.
        (
            "a watched leader at default verbosity",
            new_scenario()
                .add_watched_term(DEFAULT_LEASE_TIMING, (1.0, end), 0.0)
                .add_acquisition("a", 1.0),
            &[],
        ),
        (
            "a leader that loses a race with an editor",
            healthy().add_line(
                "a",
                300.0,
                "Failed to update lock optimistically: Operation cannot be fulfilled",
            ),
            &[],
        ),
        (
            "a standby's one lock error",
            healthy().add_acquire_attempt("b", 1.0).add_line(
                "b",
                300.0,
                "error retrieving resource lock shop/cart: EOF",
            ),
            &[],
        ),
        (
            "a handover with no release, to a longer period",
            new_scenario()
                .add_watched_term(DEFAULT_LEASE_TIMING, (1.0, 600.0), 0.0)
                .add_watched_term((10.0, 40), (620.0, end), 0.0),
            &[],
        ),
        (
            "a handover with a release, to a shorter period",
            new_scenario()
                .add_watched_term((26.0, 137), (1.0, 600.0), 0.0)
                .add_release(600.0, 1)
                .add_watched_term(DEFAULT_LEASE_TIMING, (625.0, end), 0.0),
            &[],
        ),
        (
            "a mutex",
            (0..9).map(|cycle_index| f64::from(cycle_index) * 200.0 + 1.0).fold(
                new_scenario(),
                |scenario, start| {
                    scenario
                        .add_watched_term(DEFAULT_LEASE_TIMING, (start, start + 12.0), 5.0)
                        .add_release(start + 12.0, 0)
                },
            ),
            &[],
        ),
        (
            "a lease that is deleted",
            new_scenario()
                .add_watched_term(DEFAULT_LEASE_TIMING, (1.0, 600.0), 0.0)
                .add_watch_record(610.0, "deleted", json!({})),
            &[],
        ),
        (
            "a drift before the first scrape, and a healthy restart",
            Scenario {
                unscraped_seconds: 0..60,
                ..new_scenario()
                    .add_watched_term(DEFAULT_LEASE_TIMING, (1.0, 40.0), 7.0)
                    .add_watched_term(DEFAULT_LEASE_TIMING, (58.0, end), 0.0)
            },
            &[],
        ),
        ("a healthy 2 s lease with a gap of 2.76 s", gap(2.005, 2.76), &[]),
        ("a healthy 10 s lease", gap(10.01, 10.8), &[]),
        ("a healthy 26 s lease", gap(26.01, 28.0), &[]),
        ("a healthy 90 s lease", gap(90.01, 91.0), &[]),
        ("a standby", healthy().add_acquire_attempt("b", 1.0), &[]),
        (
            "a clean handover",
            new_scenario()
                .add_leadership("a", 2.005, (1.0, 300.0))
                .add_acquire_attempt("b", 1.0)
                .add_leadership("b", 2.005, (319.0, end)),
            &[],
        ),
        (
            "a slow handover of a 26 s lease",
            new_scenario().add_leadership("a", 26.01, (1.0, 300.0)).add_leadership(
                "b",
                26.01,
                (490.0, end),
            ),
            &[],
        ),
        (
            "a rolling restart",
            new_scenario()
                .add_leadership("a", 2.005, (1.0, 300.0))
                .add_leadership("b", 2.005, (317.0, 360.0))
                .add_leadership("c", 2.005, (377.0, 420.0))
                .add_acquire_attempt("a", 330.0)
                .add_acquire_attempt("b", 390.0)
                .add_leadership("a", 2.005, (437.0, end))
                .add_acquire_attempt("c", 450.0),
            &[],
        ),
        (
            "a deleted pod",
            new_scenario()
                .add_leadership("a", 2.005, (1.0, 300.0))
                .remove_source("a", 360)
                .add_leadership("b", 2.005, (320.0, end)),
            &[],
        ),
        (
            "a scale to zero",
            new_scenario().add_leadership("a", 2.005, (1.0, 300.0)).remove_source("a", 390),
            &[],
        ),
        (
            "a scale to zero after a handover",
            new_scenario()
                .add_leadership("a", 2.005, (1.0, 300.0))
                .add_leadership("b", 2.005, (320.0, 600.0))
                .remove_source("b", 660),
            &[],
        ),
        (
            "an old log at the first start",
            Scenario {
                unscraped_seconds: 0..900,
                ..new_scenario()
                    .add_leadership("a", 2.005, (1.0, 100.0))
                    .add_renewals("a", 2.005, (109.0, 200.0))
                    .add_loss("a", 212.0)
                    .add_leadership("a", 2.005, (300.0, 400.0))
            },
            &[],
        ),
        (
            "an old stall at the first start",
            Scenario { unscraped_seconds: 0..60, ..gap(2.005, 9.0) },
            &[],
        ),
        (
            "a restart of the exporter",
            Scenario {
                unscraped_seconds: 600..780,
                ..healthy().add_series("up", "", "1x39 0x11 1x110")
            },
            &[],
        ),
        (
            "a time zone that was not learned",
            healthy().add_series(
                "controller_lease_last_renew_timestamp_seconds",
                lease,
                "-18000+15x160",
            ),
            &[],
        ),
        (
            "an ordinary application",
            new_scenario()
                .add_continuous_lines(1.0, "GET /cart 200")
                .add_continuous_lines(5.0, "Too many requests, please try again later.")
                .add_line("a", 300.0, "Observed a panic"),
            &[],
        ),
        (
            "routine errors",
            healthy()
                .add_continuous_lines(20.0, "Operation cannot be fulfilled on pods \"a\"")
                .add_continuous_lines(
                    30.0,
                    "Watch closed\t{\"type\": \"*v1.Pod\", \"err\": \"too old\"}",
                )
                .add_line("a", 9.0, RBAC_DENIAL_MESSAGE),
            &[],
        ),
    ]
}

#[test]
#[ignore = "needs promtool 2 and 3"]
fn fires_only_expected_alerts_in_each_scenario() {
    let tests = build_scenarios().into_iter().map(|(name, scenario, firing)| {
        let expected: Vec<_> = firing.iter().map(|alert| {
            let first_rule = load_alerts().into_iter().find(|rule| rule["alert"] == *alert).unwrap_or_default();
            let (name, severity) = alert.split_once(' ').unwrap_or_else(|| (alert, first_rule["labels"]["severity"].as_str().unwrap()));
            json!({"labels": format!("{{alertname=\"{name}\",severity=\"{severity}\"}}"), "value": 1})
        }).collect();
        let fired = r#"count by (alertname, severity) (last_over_time(ALERTS{alertstate="firing"}[1h]))"#;
        json!({"name": name, "interval": format!("{STEP_SECONDS}s"), "input_series": scenario.into_input_series(), "promql_expr_test": [{"expr": fired, "eval_time": format!("{SCENARIO_DURATION_SECONDS}s"), "exp_samples": expected}]})
    });
    let directory = TestDirectory::new();
    directory.write("tests.json", json!({"rule_files": [get_repository_path("alerts/*.yaml")], "evaluation_interval": "30s", "tests": tests.collect::<Vec<_>>()}).to_string());
    for promtool in ["promtool", "promtool3"] {
        run_tool(&directory, &format!("{promtool} test rules tests.json"));
    }
}

#[test]
fn requires_scenario_severity_and_runbook_for_each_alert() {
    let tested: BTreeSet<_> =
        build_scenarios().iter().flat_map(|(.., firing)| *firing).copied().collect();
    let runbooks = std::fs::read_to_string(get_repository_path("docs/runbooks.md")).unwrap();
    for alert in load_alerts() {
        let name = alert["alert"].as_str().unwrap();
        assert!(tested.contains(name) && runbooks.contains(&format!("\n### {name}\n")), "{name}");
        assert_eq!(
            alert["annotations"]["runbook"],
            format!("docs/runbooks.md#{}", name.to_lowercase())
        );
        assert!(
            [
                &alert["labels"]["severity"],
                &alert["annotations"]["summary"],
                &alert["annotations"]["description"]
            ]
            .iter()
            .all(|text| text.is_string()),
            "{name}"
        );
    }
}
