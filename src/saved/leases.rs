//! Saved state of the Lease watch and of the lease tracker.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::time::Micros;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Leases {
    #[serde(rename = "leases")]
    pub leases: BTreeMap<String, Lease>,
    /// The last applied resource version, by namespace. The empty key means all namespaces.
    #[serde(rename = "versions")]
    pub versions: BTreeMap<String, String>,
    /// The hash of the `--exclude` patterns that were in effect when `versions` was recorded.
    #[serde(rename = "exclusions")]
    pub exclusion_hash: u64,
}

/// The last observed state of a lease.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lease {
    #[serde(rename = "holder")]
    pub holder: String,
    /// The lease's `leaseDurationSeconds`.
    #[serde(rename = "duration")]
    pub duration_seconds: Option<i64>,
    /// `acquireTime` and `renewTime`, by the holder's clock.
    #[serde(rename = "acquired")]
    pub acquire_time: Option<Micros>,
    #[serde(rename = "renewed")]
    pub renew_time: Option<Micros>,
    /// When the last write was observed, by the observer's clock.
    #[serde(rename = "seen")]
    pub observation_time: Micros,
    /// Whether the last observed write was a renewal.
    #[serde(rename = "was_renewal")]
    pub was_renewal: bool,
    /// Whether the last write was observed live rather than replayed.
    #[serde(skip)]
    pub was_live: bool,
    /// The last renewal interval.
    #[serde(rename = "interval")]
    pub interval: Micros,
    /// The count and total duration of consecutive renewal intervals of similar length.
    #[serde(rename = "steady")]
    pub steady_intervals: (u32, Micros),
    #[serde(rename = "is_regular")]
    pub is_regular: bool,
    /// Whether the request body of the last write was not logged. If true, `holder` is the pod that
    /// sent the request, or empty if the pod is unknown.
    #[serde(rename = "is_inferred", skip_serializing_if = "std::ops::Not::not")]
    pub is_inferred: bool,
    /// Whether the last write immediately followed the previous write. True only if `is_inferred`
    /// is true.
    #[serde(rename = "is_in_burst", skip_serializing_if = "std::ops::Not::not")]
    pub is_in_burst: bool,
    /// Whether the last write was an audit event with the verb `update`, rather than `patch` or
    /// `create`.
    #[serde(rename = "was_update", skip_serializing_if = "std::ops::Not::not")]
    pub was_update: bool,
    /// Whether writes after the last observed write may have been missed.
    #[serde(rename = "precedes_gap", skip_serializing_if = "std::ops::Not::not")]
    pub precedes_gap: bool,
}
