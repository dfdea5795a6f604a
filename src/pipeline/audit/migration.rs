//! Reconstructs lease state from state saved by version 0.2.0, which contains the lease series but
//! no tracker state.

use std::collections::BTreeMap;

use crate::rules::Rules;
use crate::saved;
use crate::series::{SeriesStore, split_label_values};
use crate::time::{Micros, SECOND};

/// Returns the last renew time and the holder of each lease that has series in `series`.
pub(super) fn recover_leases(
    series: &SeriesStore,
    rules: &Rules,
) -> BTreeMap<String, saved::Lease> {
    let list_samples = |name: &str| {
        let metric_id = rules.metrics.iter().position(|metric| metric.name == name);
        metric_id.and_then(|id| series.get_rows(id)).into_iter().flat_map(|rows| {
            rows.live_rows()
                .map(|row| (split_label_values(rows.get_key(row)), rows.get_values(row)[0]))
        })
    };
    let mut leases = BTreeMap::new();
    for (mut labels, seconds) in list_samples("controller_lease_last_renew_timestamp_seconds") {
        let time = (seconds * SECOND as f64).round() as Micros;
        let lease = saved::Lease {
            renew_time: Some(time),
            observation_time: time,
            was_renewal: true,
            is_inferred: true,
            ..saved::Lease::default()
        };
        leases.insert(labels.next().unwrap_or_default().to_owned(), lease);
    }
    for (mut labels, _) in list_samples("controller_lease_holder_info") {
        if let Some(lease) = labels.next().and_then(|key| leases.get_mut(key)) {
            lease.holder = labels.next().unwrap_or_default().to_owned();
        }
    }
    leases
}
