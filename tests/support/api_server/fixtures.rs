//! Builders of API objects. Each `key` is `NAMESPACE/NAME`.

use jiff::Timestamp;
use serde_json::{Value, json};

pub fn build_metadata(key: &str) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    json!({"namespace": namespace, "name": name, "creationTimestamp": "2024-03-01T00:00:00Z"})
}

/// A pod without an owner, whose one container `main` is running.
pub fn build_pod(key: &str) -> Value {
    json!({
        "metadata": build_metadata(key),
        "status": {"containerStatuses": [{"name": "main", "restartCount": 0, "state": {"running": {}}}]},
    })
}

/// Builds a lease with a duration of 15 s, held by `holder` and renewed at the current time.
pub fn build_lease(key: &str, holder: &str) -> Value {
    let renew_time = format!("{:.6}", Timestamp::now());
    json!({
        "metadata": build_metadata(key),
        "spec": {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renew_time},
    })
}
