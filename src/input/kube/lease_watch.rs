//! The stream `leases`: passes Lease events to the lease tracker, and yields the tracker's records.
//!
//! The stream's checkpoint is the tracker's state and the resource version of the last applied
//! event in each namespace.

use std::collections::BTreeMap;

use tokio::sync::mpsc::{Receiver, channel};

use super::cluster::Cluster;
use super::lease_feed::{LeaseMessage, Subscriber};
use super::objects::{Lease, RawTimestamp};
use super::task::Task;
use super::watch::StoreEvent;
use crate::input::{ErrorTracker, ReadContext, ReadStatus, StreamItem, StreamStatus};
use crate::lease::{LeaseSpec, LeaseTracker, Observation, RECORD_SOURCE, RecordBuffer};
use crate::saved;
use crate::time::Arrival;

/// The watches block while this many events are queued.
const MAX_QUEUED_EVENT_COUNT: usize = 8192;

#[derive(Default)]
pub struct LeaseWatch {
    tracker: LeaseTracker,
    /// The last applied resource version, by watched namespace. The empty key means all namespaces.
    versions: BTreeMap<String, String>,
    /// Whether the watch of each namespace is delivering live events.
    is_live_by_namespace: BTreeMap<String, bool>,
    subscription: Option<(Receiver<LeaseMessage>, Vec<Task>)>,
    /// The hash of the `--exclude` patterns that were in effect when `versions` was recorded.
    exclusion_hash: u64,
}

impl LeaseWatch {
    pub fn from_saved(saved: saved::Leases) -> Self {
        let saved::Leases { leases, versions, exclusion_hash } = saved;
        Self { tracker: LeaseTracker::restore(leases), versions, exclusion_hash, ..Self::default() }
    }

    pub fn to_saved(&self) -> saved::Leases {
        saved::Leases {
            leases: self.tracker.save(),
            versions: self.versions.clone(),
            exclusion_hash: self.exclusion_hash,
        }
    }

    pub fn status(&self) -> StreamStatus {
        let is_connected = !self.is_live_by_namespace.is_empty()
            && self.is_live_by_namespace.values().all(|is_live| *is_live);
        StreamStatus { is_connected: Some(is_connected), ..StreamStatus::default() }
    }

    pub fn read_records(
        &mut self,
        cluster: &Cluster,
        context: &mut ReadContext,
        errors: &mut ErrorTracker,
    ) -> ReadStatus {
        let mut output = RecordBuffer::default();
        let mut has_gap = false;
        if context.is_batch() {
            context.sink.accept_item(StreamItem::File(RECORD_SOURCE.as_ref()));
            for namespace in &cluster.spec().lease_namespaces {
                match cluster.list_leases(namespace) {
                    Ok((leases, time)) => {
                        let message = LeaseMessage {
                            namespace: namespace.clone(),
                            event: StoreEvent::Listed(leases),
                            version: String::new(),
                            time,
                        };
                        self.apply_message(message, context, &mut output);
                    }
                    Err(error) => errors.record_error("kube:leases".as_ref(), error),
                }
            }
        } else if self.subscription.is_none() {
            self.start_watches(cluster, context, &mut output);
        }
        for _ in 0..MAX_QUEUED_EVENT_COUNT {
            let Some(Ok(message)) = self.subscription.as_mut().map(|(queue, _)| queue.try_recv())
            else {
                break;
            };
            has_gap |= self.apply_message(message, context, &mut output);
        }
        if has_gap {
            context.sink.accept_item(StreamItem::Gap);
        }
        if !output.lines.is_empty() {
            context
                .sink
                .accept_item(StreamItem::Lines(&output.lines, Arrival::Before(context.now)));
        }
        // A forbidden namespace must not delay the series of the other namespaces.
        let is_synced = self.is_live_by_namespace.len() == cluster.spec().lease_namespaces.len()
            && self.is_live_by_namespace.values().any(|is_live| *is_live);
        if context.is_batch() || is_synced { ReadStatus::AtEnd } else { ReadStatus::Waiting }
    }

    fn start_watches(
        &mut self,
        cluster: &Cluster,
        context: &ReadContext,
        output: &mut RecordBuffer,
    ) {
        let namespaces = &cluster.spec().lease_namespaces;
        let exclusion_hash = context.discovery.inputs.hash_exclusions();
        let has_same_exclusions = self.exclusion_hash == exclusion_hash;
        self.exclusion_hash = exclusion_hash;
        self.versions.retain(|namespace, _| has_same_exclusions && namespaces.contains(namespace));
        let is_watched = |name: &str| {
            namespaces.iter().any(|namespace| name.starts_with(&build_key_prefix(namespace)))
        };
        self.tracker.retain_leases(is_watched, context.now, output);
        let (sender, queue) = channel(MAX_QUEUED_EVENT_COUNT);
        let mut tasks = Vec::new();
        for namespace in namespaces {
            let subscriber = Subscriber {
                namespace: namespace.clone(),
                sender: sender.clone(),
                mode: context.discovery.mode.clone(),
            };
            let version = self.versions.get(namespace).cloned().unwrap_or_default();
            tasks.extend(cluster.subscribe_to_leases(subscriber, version));
        }
        self.subscription = Some((queue, tasks));
    }

    /// Applies `message` to the tracker. Returns whether a list shows that changes were missed.
    fn apply_message(
        &mut self,
        message: LeaseMessage,
        context: &ReadContext,
        output: &mut RecordBuffer,
    ) -> bool {
        let LeaseMessage { namespace, event, version, time } = message;
        let is_included = |lease: &Lease| {
            !context.discovery.inputs.is_object_excluded("leases", &lease.metadata.to_key())
        };
        let is_live = self.is_live_by_namespace.get(&namespace) == Some(&true);
        let mut has_gap = false;
        match event {
            StoreEvent::Listed(leases) => {
                let listed_leases = leases.into_iter().filter(is_included);
                let listed_leases = listed_leases
                    .map(|lease| (lease.metadata.to_key(), into_spec(lease)))
                    .collect();
                has_gap = self.tracker.apply_list(
                    &build_key_prefix(&namespace),
                    listed_leases,
                    time,
                    output,
                );
            }
            StoreEvent::Changed(lease) if is_included(&lease) => {
                let key = lease.metadata.to_key();
                let observation = Observation { time, is_live };
                self.tracker.apply_write(&key, into_spec(lease), observation, output);
            }
            StoreEvent::Deleted(lease) if is_included(&lease) => {
                self.tracker.delete_lease(&lease.metadata.to_key(), time, output);
            }
            StoreEvent::Changed(_) | StoreEvent::Deleted(_) => {}
            StoreEvent::CaughtUp | StoreEvent::Disconnected => {
                self.is_live_by_namespace
                    .insert(namespace.clone(), matches!(event, StoreEvent::CaughtUp));
            }
        }
        self.versions.insert(namespace, version);
        has_gap
    }
}

/// Returns the common prefix of the lease keys in `namespace`.
fn build_key_prefix(namespace: &str) -> String {
    if namespace.is_empty() { String::new() } else { format!("{namespace}/") }
}

fn into_spec(Lease { spec, .. }: Lease) -> LeaseSpec {
    LeaseSpec {
        holder: spec.holder_identity,
        duration_seconds: spec.lease_duration_seconds,
        acquire_time: spec.acquire_time.as_ref().and_then(RawTimestamp::to_micros),
        renew_time: spec.renew_time.as_ref().and_then(RawTimestamp::to_micros),
    }
}
