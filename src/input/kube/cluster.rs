//! The connection to a cluster, and the watches that select the containers to read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tracing::debug;

use super::admission::StreamAdmission;
use super::api::{ApiClient, ApiError};
use super::input_spec::KubeInputSpec;
use super::lease_feed::{LeaseFeed, Subscriber};
use super::objects::{Lease, Metadata};
use super::selection::{Container, Selection, Store};
use super::task::Task;
use super::watch::{Collection, StoreEvent};
use crate::input::{Identity, Inputs};
use crate::limits::{Limit, LimitHits, Limits};
use crate::sync::lock_mutex;
use crate::time::{Micros, now};

/// Maximum time that startup waits for the initial list of every watch.
const INITIAL_LIST_TIMEOUT: Duration = Duration::from_secs(5);
/// Maximum concurrent requests for log backlogs.
const MAX_BACKLOG_REQUEST_COUNT: usize = 8;
/// A reconnection whose delay exceeds this duration counts as a hit of `--limit.reconnections`.
const RECONNECTION_DELAY_THRESHOLD: Duration = Duration::from_secs(15);

pub struct Cluster {
    spec: KubeInputSpec,
    pub(super) api: Arc<ApiClient>,
    runtime: Handle,
    limits: Limits,
    state: Arc<Mutex<ClusterState>>,
    watches: Vec<Task>,
    pub(super) backlog_semaphore: Arc<Semaphore>,
    /// In follow mode, the Lease watch of each namespace of `kube:leaders`.
    lease_feeds: BTreeMap<String, Arc<LeaseFeed>>,
    /// In batch mode, when the leases of each namespace of `kube:leaders` were listed.
    lease_list_times: BTreeMap<String, Micros>,
}

#[derive(Default)]
struct ClusterState {
    selection: Selection,
    /// Whether each watch of the selection is connected. `None` before its first event.
    connection_states: Vec<Option<bool>>,
    admission: StreamAdmission,
    /// The last rescan's messages about holders that are not followed. They are stored so that each
    /// message is logged once.
    skip_messages: BTreeSet<String>,
    next_reconnection_time: Option<Instant>,
    limit_hits: LimitHits,
}

impl Cluster {
    /// Lists the pods that `spec` selects. If `is_following`, also watches them until dropped.
    pub fn connect(spec: KubeInputSpec, limits: Limits, is_following: bool) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        std::thread::Builder::new()
            .name("kube".into())
            .spawn(move || runtime.block_on(std::future::pending::<()>()))?;
        let api =
            Arc::new(run_blocking(&handle, ApiClient::new(spec.kubeconfig_options.clone()))??);
        let mut cluster = Self {
            spec,
            api,
            runtime: handle,
            limits,
            state: Arc::default(),
            watches: Vec::new(),
            backlog_semaphore: Semaphore::new(MAX_BACKLOG_REQUEST_COUNT).into(),
            lease_feeds: BTreeMap::new(),
            lease_list_times: BTreeMap::new(),
        };
        for namespace in cluster.spec.leader_namespaces.clone() {
            if is_following {
                cluster.start_lease_feed(&namespace);
            } else {
                cluster.lease_list_times.insert(namespace.clone(), now());
                let leases = Collection::from_leases(&namespace);
                cluster.populate_store(leases, |selection| &mut selection.leases, is_following)?;
            }
            let pods = Collection::from_pods(&namespace, "");
            cluster.populate_store(
                pods,
                |selection| &mut selection.candidate_pods,
                is_following,
            )?;
        }
        for namespace in cluster.spec.pod_namespaces.clone() {
            let pods = Collection::from_pods(&namespace, &cluster.spec.selector);
            cluster.populate_store(pods, |selection| &mut selection.selected_pods, is_following)?;
        }
        let deadline = Instant::now() + INITIAL_LIST_TIMEOUT;
        while cluster.lock_state().connection_states.contains(&None) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(cluster)
    }

    pub fn spec(&self) -> &KubeInputSpec {
        &self.spec
    }

    /// Returns the containers to read, up to `--limit.pod-streams`. Only a holder can displace a
    /// running container that is being read.
    pub fn select_containers(&self, inputs: &Inputs) -> Vec<(Identity, Container)> {
        let state = &mut *self.lock_state();
        let mut skip_messages = BTreeSet::new();
        let is_excluded = |lease: &str| inputs.is_object_excluded("leases", lease);
        let selected =
            state.selection.select_containers(&self.spec, is_excluded, &mut skip_messages);
        let (excluded, candidates): (Vec<_>, Vec<_>) = selected
            .into_iter()
            .partition(|(identity, _)| inputs.is_object_excluded("pods", &identity.name));
        let decision = state.admission.admit_containers(candidates, self.limits.pod_streams);
        state.limit_hits.add_hits(Limit::PodStreams, decision.limit_hit_count as u64);
        for (skipped, reason) in [
            (&excluded, "it matches --exclude"),
            (&decision.rejected, "--limit.pod-streams is reached"),
        ] {
            for (identity, _) in skipped.iter().filter(|(_, container)| container.is_holder) {
                let name = &identity.name;
                skip_messages.insert(format!(
                    "container {name} of a lease holder is not followed: {reason}"
                ));
            }
        }
        for message in skip_messages.difference(&state.skip_messages) {
            debug!("{message}");
        }
        state.skip_messages = skip_messages;
        decision.admitted
    }

    /// Counts the selection's pod and lease watches that are not connected.
    pub fn count_disconnected_watches(&self) -> usize {
        self.lock_state().connection_states.iter().filter(|state| **state != Some(true)).count()
    }

    pub fn limit_hits(&self) -> LimitHits {
        self.lock_state().limit_hits
    }

    /// Returns the leases in `namespace` and the time of the list request. Reuses the list in
    /// `selection` if that list covers `namespace`.
    pub(super) fn list_leases(&self, namespace: &str) -> Result<(Vec<Lease>, Micros), ApiError> {
        if let Some(&time) = self.lease_list_times.get(namespace).or(self.lease_list_times.get(""))
        {
            return Ok((self.lock_state().selection.leases.list_objects(namespace), time));
        }
        let time = now();
        Ok((self.list_objects(Collection::from_leases(namespace))?, time))
    }

    /// Sends `subscriber` the lease events after `version`, or from a list if `version` is empty.
    /// Returns the task of a new watch, unless the selection already watches that namespace.
    pub(super) fn subscribe_to_leases(
        &self,
        subscriber: Subscriber,
        version: String,
    ) -> Option<Task> {
        let namespace = subscriber.namespace.clone();
        if let Some(feed) = self.lease_feeds.get(&namespace) {
            let get_leases = || self.lock_state().selection.leases.list_objects(&namespace);
            feed.add_subscriber(subscriber, version, get_leases);
            return None;
        }
        let api = Arc::clone(&self.api);
        Some(self.spawn_task(async move {
            let send_event = |event, version| subscriber.send_event(event, version);
            Collection::from_leases(&namespace).run_watch(&api, version, send_event).await;
        }))
    }

    pub(super) fn is_connected(&self) -> bool {
        self.count_disconnected_watches() == 0
    }

    /// Reserves the next reconnection time that `--limit.reconnections` allows, and returns the
    /// delay until that time.
    pub(super) fn reserve_reconnection_slot(&self) -> Duration {
        let mut state = self.lock_state();
        let now = Instant::now();
        let slot_time = state.next_reconnection_time.map_or(now, |next_time| next_time.max(now));
        state.next_reconnection_time =
            Some(slot_time + Duration::from_secs(1) / self.limits.reconnections.max(1));
        state.limit_hits.add_hits(
            Limit::Reconnections,
            u64::from(slot_time - now > RECONNECTION_DELAY_THRESHOLD),
        );
        slot_time - now
    }

    /// Populates the store that `get_store` returns with the objects of `collection`. Starts a
    /// watch if `is_following`, and otherwise lists the objects once.
    fn populate_store<T: DeserializeOwned + AsRef<Metadata> + Send + 'static>(
        &mut self,
        collection: Collection,
        get_store: fn(&mut Selection) -> &mut Store<T>,
        is_following: bool,
    ) -> Result<()> {
        let resource = collection.resource;
        let namespace = collection.namespace.clone();
        if !is_following {
            let objects =
                self.list_objects(collection).with_context(|| format!("cannot list {resource}"))?;
            get_store(&mut self.lock_state().selection)
                .apply_event(&namespace, StoreEvent::Listed(objects));
            return Ok(());
        }
        let api = Arc::clone(&self.api);
        let update_store = self.register_watch(namespace, get_store);
        let handle_event = move |event, _| {
            update_store(event);
            std::future::ready(())
        };
        let task = self.spawn_task(async move {
            collection.run_watch(&api, String::new(), handle_event).await
        });
        self.watches.push(task);
        Ok(())
    }

    fn start_lease_feed(&mut self, namespace: &str) {
        let api = Arc::clone(&self.api);
        let namespace = namespace.to_owned();
        let feed = Arc::clone(self.lease_feeds.entry(namespace.clone()).or_default());
        let update_store =
            self.register_watch(namespace.clone(), |selection| &mut selection.leases);
        let task =
            self.spawn_task(async move { feed.run_watch(&api, &namespace, update_store).await });
        self.watches.push(task);
    }

    /// Adds an entry to `connection_states` for a new watch. Returns a callback that updates that
    /// entry and applies each event to the store that `get_store` returns.
    fn register_watch<T: AsRef<Metadata>>(
        &self,
        namespace: String,
        get_store: fn(&mut Selection) -> &mut Store<T>,
    ) -> impl Fn(StoreEvent<T>) + use<T> {
        let state = Arc::clone(&self.state);
        let watch_index = self.watches.len();
        self.lock_state().connection_states.push(None);
        move |event| {
            let mut state = lock_mutex(&state);
            state.connection_states[watch_index] = Some(!matches!(event, StoreEvent::Disconnected));
            get_store(&mut state.selection).apply_event(&namespace, event);
        }
    }

    fn list_objects<T: DeserializeOwned + Send + 'static>(
        &self,
        collection: Collection,
    ) -> Result<Vec<T>, ApiError> {
        let api = Arc::clone(&self.api);
        let list_result =
            run_blocking(&self.runtime, async move { collection.list_objects(&api).await });
        Ok(list_result.map_err(ApiError::from_error)??.0)
    }

    pub(super) fn spawn_task(&self, future: impl Future<Output = ()> + Send + 'static) -> Task {
        Task::spawn_on(&self.runtime, future)
    }

    fn lock_state(&self) -> MutexGuard<'_, ClusterState> {
        lock_mutex(&self.state)
    }
}

/// Runs `future` on `runtime` and blocks until it completes. Unlike `Handle::block_on`, this may be
/// called from within another runtime.
fn run_blocking<T: Send + 'static>(
    runtime: &Handle,
    future: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    runtime.spawn(async move { drop(sender.send(future.await)) });
    Ok(receiver.recv()?)
}
