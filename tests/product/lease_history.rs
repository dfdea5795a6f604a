//! Random histories of Lease writes, which must give the same metrics through the watch and
//! through an audit log at level Request.

use std::collections::BTreeMap;

use ctrlog::testing::{
    Arrival, AuditMerger, Engine, LeaseSpec, LeaseTracker, MetricsSnapshot, Micros, Observation,
    RecordBuffer, SECOND, now,
};
use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fixture::{BUILTIN_CONFIG, create_seeded_config, parse_snapshot, route_blocks};
use crate::support::api_server::fixtures::{build_lease, build_metadata};
use crate::support::api_server::{ApiServer, LEASES};
use crate::support::{Labels, Metrics, TestDirectory, format_audit_event, wait_until};

/// The timestamp that `format_audit_event` gives to an event whose `second` is 0.
const START_TIME: Micros = 1_744_449_300 * SECOND;
const LEASE_KEYS: [(&str, &str); 3] = [("shop", "cart"), ("shop", "till"), ("shop-2", "cart")];

#[derive(Clone, Debug)]
enum Action {
    Renew,
    /// An acquisition by the holder with this index, which may be the current holder.
    Acquire(u8),
    Release,
    EditLabels,
    SetDuration(Option<i64>),
    /// Moves the holder's clock by this many seconds.
    StepClock(i64),
    Delete,
    DeleteNamespace,
    Conflict,
    DryRun,
}

#[derive(Clone, Copy, Debug)]
enum Encoding {
    Update,
    MergePatch,
    JsonPatch,
}

#[derive(Clone, Debug)]
struct Step {
    key_index: usize,
    action: Action,
    encoding: Encoding,
    delay_millis: i64,
    latency_millis: i64,
}

fn generate_steps() -> impl Strategy<Value = Vec<Step>> {
    let action = prop_oneof![
        30 => Just(Action::Renew),
        3 => (0..3u8).prop_map(Action::Acquire),
        1 => Just(Action::Release),
        1 => Just(Action::EditLabels),
        1 => prop::sample::select(vec![None, Some(15), Some(137)]).prop_map(Action::SetDuration),
        1 => prop::sample::select(vec![-400, 400]).prop_map(Action::StepClock),
        1 => Just(Action::Delete),
        1 => Just(Action::DeleteNamespace),
        1 => Just(Action::Conflict),
        1 => Just(Action::DryRun),
    ];
    let key_index = prop_oneof![6 => Just(0), 1 => 1..LEASE_KEYS.len()];
    let encoding =
        prop::sample::select(vec![Encoding::Update, Encoding::MergePatch, Encoding::JsonPatch]);
    let delay_millis =
        prop_oneof![20 => 4000..5000i64, 3 => 1..250i64, 3 => 5000..200_000i64, 1 => Just(700_000)];
    let step = (key_index, action, encoding, delay_millis, 0..3000i64).prop_map(
        |(key_index, action, encoding, delay_millis, latency_millis)| Step {
            key_index,
            action,
            encoding,
            delay_millis,
            latency_millis,
        },
    );
    prop::collection::vec(step, 1..80)
}

/// The audit log and watch events that the API server emits for a sequence of steps.
#[derive(Default)]
struct History {
    audit_log: String,
    /// Each watch event's time, index in `LEASE_KEYS`, and `spec` (`None` for a deletion).
    watch_events: Vec<(Micros, usize, Option<Value>)>,
    specs: BTreeMap<usize, Value>,
    time: Micros,
    clock_offset: Micros,
}

impl History {
    fn from_steps(steps: &[Step]) -> Self {
        let mut history = Self { time: START_TIME, ..Self::default() };
        for step in steps {
            history.apply_step(step);
        }
        history
    }

    /// Applies `steps` 1 ms apart on every clock but the holder's, so that a real watch can receive
    /// them without delay. The holder's intervals are multiples of 5 s, far from any threshold.
    fn from_accelerated_steps(steps: &[Step]) -> Self {
        let mut history = Self { time: START_TIME, ..Self::default() };
        for step in steps {
            history.clock_offset += (step.delay_millis / 5000 + 1) * 5 * SECOND;
            history.apply_step(&Step { delay_millis: 1, latency_millis: 0, ..step.clone() });
        }
        history
    }

    fn apply_step(&mut self, step: &Step) {
        self.time += step.delay_millis * 1000;
        let holder_time = self.time + self.clock_offset - step.latency_millis * 1000;
        let holder_time = json!(Timestamp::from_microsecond(holder_time).unwrap());
        let index = step.key_index;
        let previous = self.specs.get(&index).cloned();
        let mut spec = previous.clone().unwrap_or_else(|| json!({"leaseDurationSeconds": 15}));
        let is_held = spec["holderIdentity"].is_string();
        match step.action {
            Action::Renew if is_held => spec["renewTime"] = holder_time,
            Action::Renew | Action::Acquire(_) => {
                let holder = if let Action::Acquire(holder) = step.action { holder } else { 0 };
                spec["holderIdentity"] = json!(format!("cart-{holder}_suffix"));
                spec["acquireTime"] = holder_time.clone();
                spec["renewTime"] = holder_time;
            }
            Action::Release => spec["holderIdentity"] = Value::Null,
            Action::EditLabels => {}
            Action::SetDuration(duration) => spec["leaseDurationSeconds"] = json!(duration),
            Action::StepClock(seconds) => return self.clock_offset += seconds * SECOND,
            Action::Delete => {
                self.log_request(
                    index,
                    "delete",
                    if previous.is_some() { 200 } else { 404 },
                    json!({}),
                );
                return self.delete_where(|other| other == index);
            }
            Action::DeleteNamespace => {
                let object = json!({"resource": "leases", "namespace": LEASE_KEYS[index].0});
                self.log_request(index, "deletecollection", 200, json!({"objectRef": object}));
                return self.delete_where(|other| LEASE_KEYS[other].0 == LEASE_KEYS[index].0);
            }
            Action::Conflict | Action::DryRun => {
                let body = json!({"spec": {"holderIdentity": "standby", "renewTime": holder_time}});
                let (code, uri) = if let Action::DryRun = step.action {
                    (200, "/?dryRun=All")
                } else {
                    (409, "/")
                };
                let members = json!({"requestObject": body, "requestURI": uri});
                return self.log_request(index, "update", code, members);
            }
        }
        let (verb, code, body) = encode_write(previous.as_ref(), &spec, step.encoding);
        self.log_request(index, verb, code, json!({"requestObject": body}));
        self.watch_events.push((self.time, index, Some(spec.clone())));
        self.specs.insert(index, spec);
    }

    fn delete_where(&mut self, is_deleted: impl Fn(usize) -> bool) {
        for (index, _) in self.specs.extract_if(.., |index, _| is_deleted(*index)) {
            self.watch_events.push((self.time, index, None));
        }
    }

    fn log_request(&mut self, index: usize, verb: &str, code: u16, mut members: Value) {
        let (namespace, name) = LEASE_KEYS[index];
        if members["objectRef"].is_null() {
            members["objectRef"] =
                json!({"resource": "leases", "namespace": namespace, "name": name});
        }
        members["stageTimestamp"] = json!(Timestamp::from_microsecond(self.time).unwrap());
        let second = (self.time - START_TIME) as f64 / 1e6;
        self.audit_log += &format_audit_event(second, verb, "leases/", code, members);
    }
}

/// Returns the verb, status and body of a request that changes `previous` to `spec`.
fn encode_write(
    previous: Option<&Value>,
    spec: &Value,
    encoding: Encoding,
) -> (&'static str, u16, Value) {
    let fields = spec.as_object().unwrap();
    let present: BTreeMap<_, _> = fields.iter().filter(|(_, value)| !value.is_null()).collect();
    let Some(previous) = previous else { return ("create", 201, json!({"spec": present})) };
    let changed: BTreeMap<_, _> =
        fields.iter().filter(|(key, value)| previous[key] != **value).collect();
    match encoding {
        Encoding::Update => ("update", 200, json!({"spec": present})),
        Encoding::MergePatch => {
            ("patch", 200, json!({"metadata": {"labels": {}}, "spec": changed}))
        }
        Encoding::JsonPatch => {
            let operations = changed.iter().map(|(key, value)| match value {
                Value::Null => json!({"op": "remove", "path": format!("/spec/{key}")}),
                _ => json!({"op": "add", "path": format!("/spec/{key}"), "value": value}),
            });
            ("patch", 200, operations.collect())
        }
    }
}

fn count_watch_events(history: &History) -> Metrics {
    let (mut tracker, mut output) = (LeaseTracker::default(), RecordBuffer::default());
    for (time, index, spec) in &history.watch_events {
        let key = format!("{}/{}", LEASE_KEYS[*index].0, LEASE_KEYS[*index].1);
        let Some(spec) = spec else {
            tracker.delete_lease(&key, *time, &mut output);
            continue;
        };
        let get_time =
            |key: &str| Some(spec[key].as_str()?.parse::<Timestamp>().unwrap().as_microsecond());
        let spec = LeaseSpec {
            holder: spec["holderIdentity"].as_str().unwrap_or_default().into(),
            duration_seconds: spec["leaseDurationSeconds"].as_i64(),
            acquire_time: get_time("acquireTime"),
            renew_time: get_time("renewTime"),
        };
        tracker.apply_write(&key, spec, Observation { time: *time, is_live: true }, &mut output);
    }
    let blocks = [(&*output.lines, Arrival::Before(now()))];
    let mut router = route_blocks(&mut Engine::new(&BUILTIN_CONFIG), "leases", &blocks);
    parse_snapshot(MetricsSnapshot::new(&BUILTIN_CONFIG.rules, router.snapshot_values()))
}

/// Sends the watch events of `history` to `ctrlog serve kube:leases` from a mock API server.
fn serve_watch_events(history: &History) -> Metrics {
    let (server, directory) = (ApiServer::start(), TestDirectory::new());
    directory.write("kubeconfig", server.build_kubeconfig());
    let exporter = directory.start_exporter("kube:leases --kubeconfig kubeconfig --no-state");
    let wait_for_series = |selector: &str| {
        wait_until(selector, || {
            Some(exporter.scrape_metrics()).filter(|metrics| metrics.get_total(selector) > 0.0)
        })
    };
    wait_for_series("ctrlog_source_connected");
    for (_, index, spec) in &history.watch_events {
        let key = format!("{}/{}", LEASE_KEYS[*index].0, LEASE_KEYS[*index].1);
        let Some(mut spec) = spec.clone() else {
            server.delete_object(LEASES, &key);
            continue;
        };
        spec.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        server.put_object(LEASES, json!({"metadata": build_metadata(&key), "spec": spec}));
    }
    server.put_object(LEASES, build_lease("test/end", "marker"));
    let mut metrics = wait_for_series("controller_lease_held{lease=\"test/end\"}");
    metrics.0.retain(|(_, labels), _| labels.get("lease").is_none_or(|key| key != "test/end"));
    metrics
}

fn count_audit_events(history: &History) -> Metrics {
    let engine = &mut Engine::new(&BUILTIN_CONFIG);
    let blocks = [(history.audit_log.as_bytes(), Arrival::Before(now()))];
    let mut router =
        AuditMerger::merge_single_stream(&mut route_blocks(engine, "log", &blocks), engine);
    parse_snapshot(MetricsSnapshot::new(&BUILTIN_CONFIG.rules, router.snapshot_values()))
}

fn select_lease_series(metrics: Metrics) -> BTreeMap<(String, Labels), f64> {
    let mut series = metrics.into_log_samples();
    series.retain(|(_, labels), _| labels.contains_key("lease"));
    series
}

proptest! {
    #![proptest_config(create_seeded_config(200))]

    #[test]
    fn the_watch_and_the_audit_log_give_the_same_lease_metrics(steps in generate_steps()) {
        let history = History::from_steps(&steps);
        let watched = select_lease_series(count_watch_events(&history));
        let held_count = history.specs.values().filter(|spec| spec["holderIdentity"].is_string()).count();
        let holder_count = watched.keys().filter(|(name, _)| name == "controller_lease_holder_info").count();
        prop_assert_eq!(holder_count, held_count);
        prop_assert_eq!(select_lease_series(count_audit_events(&history)), watched);
    }
}

proptest! {
    #![proptest_config(create_seeded_config(12))]

    #[test]
    fn a_watch_through_the_api_gives_the_audit_logs_lease_metrics(steps in generate_steps()) {
        let history = History::from_accelerated_steps(&steps);
        let [watched, audited] = [serve_watch_events, count_audit_events].map(|count| {
            let mut series = select_lease_series(count(&history));
            // The watch sets this metric from the wall clock.
            series.retain(|(name, _), _| name != "controller_lease_last_change_timestamp_seconds");
            series
        });
        prop_assert_eq!(watched, audited);
    }
}
