//! Lease semantics for writes whose `spec` is unknown, as at the audit level Metadata.
//!
//! Such a write is a renewal unless it creates the lease, comes from another pod, or is the second
//! of the two writes that client-go makes on acquiring a lease. A release cannot be detected.

use super::record::{LeaseRecord, Message, RecordBuffer};
use super::{LeaseState, LeaseTracker, MAX_INTERVAL, apply_renewal, truncate_holder};
use crate::time::{Micros, SECOND, to_seconds};

/// The maximum time between the two writes that client-go makes on acquiring a lease. The delay of
/// the rule `watch-lease-provisional-interval` must be at least this duration.
const DOUBLE_WRITE_WINDOW: Micros = SECOND / 4;

/// A successful write whose body was not logged.
pub struct OpaqueWrite<'a> {
    pub time: Micros,
    /// The name of the pod in the client's token, or empty if the pod is unknown.
    pub pod: &'a str,
    pub is_creation: bool,
    /// False if the user agent shows a client other than client-go.
    pub may_be_client_go: bool,
}

impl LeaseTracker {
    /// Records that the last write of the lease `key` used the verb `update`.
    pub fn mark_updated(&mut self, key: &str) {
        if let Some(state) = self.leases.get_mut(key) {
            state.was_update = true;
        }
    }

    /// Whether the holder of the lease `key` renews with the verb `update`, in which case a `patch`
    /// at `time` is an edit by another client.
    pub fn is_renewed_by_update(&self, key: &str, time: Micros) -> bool {
        self.leases
            .get(key)
            .is_some_and(|state| state.was_update && time - state.observation_time < MAX_INTERVAL)
    }

    pub fn apply_opaque_write(
        &mut self,
        key: &str,
        write: &OpaqueWrite,
        output: &mut RecordBuffer,
    ) {
        let time = write.time;
        let mut state = LeaseState {
            holder: truncate_holder(write.pod.into()),
            renew_time: Some(time),
            observation_time: time,
            is_inferred: true,
            ..LeaseState::default()
        };
        let previous = self.leases.get(key).filter(|previous| previous.is_inferred);
        let mut is_acquisition = write.is_creation;
        let mut provisional_interval = None;
        if let Some(previous) = previous {
            let are_pods_known = !state.holder.is_empty() && !previous.holder.is_empty();
            let is_other_pod = are_pods_known && state.holder != previous.holder;
            state.is_in_burst =
                (0..=DOUBLE_WRITE_WINDOW).contains(&(time - previous.observation_time));
            // A client other than client-go may use a fixed-rate timer, which renews twice in quick
            // succession after a stall.
            let is_double_write = state.is_in_burst
                && previous.was_renewal
                && !previous.is_in_burst
                && (write.may_be_client_go || !are_pods_known);
            is_acquisition |= is_other_pod || is_double_write;
            if is_acquisition {
                state.was_renewal = is_double_write;
            } else {
                provisional_interval = apply_renewal(previous, &mut state, true).map(to_seconds);
                if state.holder.is_empty() {
                    state.holder.clone_from(&previous.holder);
                }
            }
        } else {
            state.was_renewal = !is_acquisition;
        }
        if is_acquisition || previous.is_none() {
            output.push(&LeaseRecord::without_state(Message::Reset, key, time));
        }
        let message = if is_acquisition { Message::Acquired } else { Message::Renewed };
        let record = LeaseRecord::new(message, key, &state, time);
        output.push(&LeaseRecord { provisional_interval, ..record });
        self.store_state(key, state);
    }
}
