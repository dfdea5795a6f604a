//! Shares one Lease watch between the selection of holders and the stream `leases`.
//!
//! The selection needs the current leases at startup, so the watch begins with a list. The stream
//! subscribes later, and needs every event after its saved resource version. If the stream has a
//! saved version, the watch is reopened at that version, and the selection skips the events that it
//! has already applied.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;
use tokio::sync::mpsc::Sender;

use super::api::ApiClient;
use super::objects::Lease;
use super::watch::{Collection, StoreEvent};
use crate::input::ReadMode;
use crate::sync::lock_mutex;
use crate::time::{Micros, now};

pub(super) struct LeaseMessage {
    pub(super) namespace: String,
    pub(super) event: StoreEvent<Lease>,
    /// The resource version from which a watch resumes after `event`.
    pub(super) version: String,
    pub(super) time: Micros,
}

/// The sending end of the stream's queue, for one namespace.
#[derive(Clone)]
pub(super) struct Subscriber {
    pub(super) namespace: String,
    pub(super) sender: Sender<LeaseMessage>,
    pub(super) mode: ReadMode,
}

impl Subscriber {
    /// Queues `event` with `version`. Waits while the queue is full, and wakes the reader when the
    /// queue is half full.
    pub(super) async fn send_event(&self, event: StoreEvent<Lease>, version: String) {
        if self.sender.capacity() == self.sender.max_capacity() / 2 {
            self.mode.wake();
        }
        // Sending fails only after the stream has been dropped.
        let _ = self.sender.send(self.build_message(event, version)).await;
    }

    fn build_message(&self, event: StoreEvent<Lease>, version: String) -> LeaseMessage {
        LeaseMessage { namespace: self.namespace.clone(), event, version, time: now() }
    }
}

#[derive(Default)]
pub(super) struct LeaseFeed {
    state: Mutex<FeedState>,
    reopen_signal: Notify,
}

#[derive(Default)]
struct FeedState {
    /// The resource version of the last list or change that was applied to the selection. `None`
    /// before the first list.
    selection_version: Option<String>,
    /// The last `CaughtUp` or `Disconnected` event.
    connection_event: Option<StoreEvent<Lease>>,
    subscriber: Option<Arc<Subscriber>>,
    /// The version at which the watch must be reopened before `subscriber` receives any lease.
    resume_version: Option<String>,
}

impl LeaseFeed {
    /// Watches the leases in `namespace` until aborted. Calls `update_selection` with `state`
    /// locked.
    pub(super) async fn run_watch(
        &self,
        api: &ApiClient,
        namespace: &str,
        update_selection: impl Fn(StoreEvent<Lease>),
    ) {
        let mut start_version = String::new();
        loop {
            let handle_event = |event, mut version: String| {
                let subscriber = self.route_event(&event, &mut version, &update_selection);
                async move {
                    if let Some(subscriber) = subscriber {
                        subscriber.send_event(event, version).await;
                    }
                }
            };
            let watch =
                Collection::from_leases(namespace).run_watch(api, start_version, handle_event);
            tokio::select! {
                biased;
                () = self.reopen_signal.notified() => {}
                () = watch => return,
            }
            start_version = lock_mutex(&self.state).resume_version.take().unwrap_or_default();
        }
    }

    /// Sends `subscriber` every event after `version`. If `version` is empty, the first event is a
    /// list, which `get_leases` supplies from the selection to save a request.
    pub(super) fn add_subscriber(
        &self,
        subscriber: Subscriber,
        version: String,
        get_leases: impl FnOnce() -> Vec<Lease>,
    ) {
        let mut state = lock_mutex(&self.state);
        // After an earlier subscription, the watch may be replaying events that are older than
        // `selection_version`.
        let mut needs_reopen = !version.is_empty() || state.subscriber.is_some();
        if !needs_reopen {
            let list = state.selection_version.is_some().then(|| StoreEvent::Listed(get_leases()));
            for event in list.into_iter().chain(state.connection_event.clone()) {
                let list_version = state.selection_version.clone().unwrap_or_default();
                let message = subscriber.build_message(event, list_version);
                needs_reopen |= subscriber.sender.try_send(message).is_err();
            }
        }
        state.subscriber = Some(Arc::new(subscriber));
        if needs_reopen {
            state.resume_version = Some(version);
            if state.selection_version.is_some() {
                self.reopen_signal.notify_one();
            }
        }
    }

    /// Applies `event` to the selection, and returns the subscriber that must also receive `event`.
    /// For a `Disconnected` event while `resume_version` is set, overwrites `version` with
    /// `resume_version`.
    fn route_event(
        &self,
        event: &StoreEvent<Lease>,
        version: &mut String,
        update_selection: impl Fn(StoreEvent<Lease>),
    ) -> Option<Arc<Subscriber>> {
        let mut state = lock_mutex(&self.state);
        match event {
            StoreEvent::Listed(_) => {
                let is_first_list = state.selection_version.replace(version.clone()).is_none();
                if is_first_list && state.resume_version.is_some() {
                    self.reopen_signal.notify_one();
                }
            }
            StoreEvent::Changed(_) | StoreEvent::Deleted(_) if state.is_replayed(version) => {
                return state.get_resumed_subscriber();
            }
            StoreEvent::Changed(_) | StoreEvent::Deleted(_) => {
                state.selection_version = Some(version.clone())
            }
            StoreEvent::CaughtUp | StoreEvent::Disconnected => {
                state.connection_event = Some(event.clone())
            }
        }
        update_selection(event.clone());
        if let (StoreEvent::Disconnected, Some(resume_version)) = (event, &state.resume_version) {
            version.clone_from(resume_version);
            return state.subscriber.clone();
        }
        state.get_resumed_subscriber()
    }
}

impl FeedState {
    /// Whether the change at `version` has already been applied to the selection. The resource
    /// versions of one resource are increasing integers.
    fn is_replayed(&self, version: &str) -> bool {
        let parse_version = |version: &str| version.parse::<u128>().ok();
        let selection_version = self.selection_version.as_deref().and_then(parse_version);
        parse_version(version).is_some_and(|version| Some(version) <= selection_version)
    }

    /// Returns `subscriber`, or `None` while `resume_version` is set, because events from the watch
    /// that is still open would overwrite the subscriber's saved resource version.
    fn get_resumed_subscriber(&self) -> Option<Arc<Subscriber>> {
        if self.resume_version.is_some() { None } else { self.subscriber.clone() }
    }
}
