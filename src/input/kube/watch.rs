//! The list-and-watch protocol for one resource, with reconnection and backoff.
//!
//! A watch resumes from its last resource version. If the server rejects that version, the objects
//! are listed again.

use std::pin::pin;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tracing::{info, warn};

use super::api::{
    self, ApiClient, ApiError, BodyRead, ErrorKind, MAX_MESSAGE_BYTES, REQUEST_TIMEOUT,
};
use super::objects::Metadata;

/// A watch that has been open this long is assumed to have replayed all earlier events.
const CATCH_UP_DURATION: Duration = Duration::from_secs(1);
/// A watch that takes longer than this to open, or to list again, is reported as disconnected.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Maximum restarts of a list after its `continue` token has expired.
const MAX_LIST_RESTART_COUNT: u32 = 2;

/// The objects of one kind, in one namespace or in all.
#[derive(Clone)]
pub(super) struct Collection {
    pub(super) group: &'static str,
    pub(super) resource: &'static str,
    /// Empty for all namespaces.
    pub(super) namespace: String,
    pub(super) field_selector: &'static str,
    pub(super) label_selector: String,
    /// The watch is reopened if it receives no bytes for this duration, to detect a failed
    /// connection.
    pub(super) idle_timeout: Duration,
}

#[derive(Clone)]
pub(super) enum StoreEvent<T> {
    /// A complete list of the objects. Changes that preceded the list may have been missed.
    Listed(Vec<T>),
    Changed(T),
    Deleted(T),
    /// The watch has caught up, so the following events are live.
    CaughtUp,
    Disconnected,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMetadata {
    resource_version: String,
    r#continue: String,
}

#[derive(Deserialize)]
struct ListPage<T> {
    metadata: ListMetadata,
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct VersionedObject {
    metadata: ListMetadata,
}

impl Collection {
    /// All leases in `namespace`, except the heartbeats of nodes and API servers.
    pub(super) fn from_leases(namespace: &str) -> Self {
        Self {
            group: "coordination.k8s.io",
            resource: "leases",
            namespace: namespace.into(),
            field_selector: "metadata.namespace!=kube-node-lease",
            label_selector: "!apiserver.kubernetes.io/identity,k8s.io/component!=kube-apiserver"
                .into(),
            idle_timeout: Duration::from_secs(10),
        }
    }

    pub(super) fn from_pods(namespace: &str, label_selector: &str) -> Self {
        Self {
            group: "",
            resource: "pods",
            namespace: namespace.into(),
            field_selector: "",
            label_selector: label_selector.into(),
            // The server sends a bookmark every minute. A new leader's pod must be found before
            // ControllerLeaseRenewalStalled can fire, 95 s after the previous leader's last
            // renewal.
            idle_timeout: Duration::from_secs(70),
        }
    }

    fn build_path(&self) -> String {
        let group =
            if self.group.is_empty() { "api".into() } else { format!("apis/{}", self.group) };
        match &*self.namespace {
            "" => format!("/{group}/v1/{}", self.resource),
            namespace => format!("/{group}/v1/namespaces/{namespace}/{}", self.resource),
        }
    }

    async fn send_get(
        &self,
        api: &ApiClient,
        query: &[(&str, &str)],
        timeout: Duration,
    ) -> Result<kube::client::Body, ApiError> {
        let query = [
            query,
            &[("fieldSelector", self.field_selector), ("labelSelector", &self.label_selector)],
        ]
        .concat();
        let rbac_rule = format!(
            r#"{{apiGroups: ["{}"], resources: [{}], verbs: [list, watch]}}"#,
            self.group, self.resource
        );
        api.send_get(&self.build_path(), &query, timeout)
            .await
            .map_err(|error| error.add_rbac_hint(&rbac_rule))
    }

    /// Returns the objects, and the resource version to watch from.
    pub(super) async fn list_objects<T: DeserializeOwned>(
        &self,
        api: &ApiClient,
    ) -> Result<(Vec<T>, String), ApiError> {
        for _ in 0..MAX_LIST_RESTART_COUNT {
            match self.list_pages(api).await {
                Err(ApiError { kind: ErrorKind::Expired, .. }) => {}
                result => return result,
            }
        }
        self.list_pages(api).await
    }

    async fn list_pages<T: DeserializeOwned>(
        &self,
        api: &ApiClient,
    ) -> Result<(Vec<T>, String), ApiError> {
        let mut items = Vec::new();
        let mut list_metadata = ListMetadata::default();
        loop {
            let body = self
                .send_get(
                    api,
                    &[("limit", "250"), ("continue", &list_metadata.r#continue)],
                    REQUEST_TIMEOUT,
                )
                .await?;
            let page: ListPage<T> =
                parse_json(&api::run_with_timeout(REQUEST_TIMEOUT, api::read_body(body)).await?)?;
            items.extend(page.items.into_iter().flatten());
            list_metadata = page.metadata;
            if list_metadata.r#continue.is_empty() {
                return Ok((items, list_metadata.resource_version));
            }
        }
    }

    /// Watches the collection until aborted, starting at `version`, or with a list if `version` is
    /// empty. `handle_event` receives each event and the resource version at which a watch resumes
    /// after that event.
    pub(super) async fn run_watch<
        T: DeserializeOwned + AsRef<Metadata>,
        Handled: Future<Output = ()>,
    >(
        self,
        api: &ApiClient,
        mut version: String,
        mut handle_event: impl FnMut(StoreEvent<T>, String) -> Handled,
    ) {
        let mut failure_count = 0;
        let mut logged_error_kind = None;
        let mut was_disconnected = true;
        loop {
            let start_time = Instant::now();
            let is_resumed = std::mem::take(&mut was_disconnected);
            let mut handle_and_reset_backoff = |event, version| {
                if matches!(event, StoreEvent::CaughtUp) {
                    failure_count = 0;
                    if logged_error_kind.take().is_some() {
                        info!("watching {} again", self.resource);
                    }
                }
                handle_event(event, version)
            };
            let mut delay = Duration::ZERO;
            match self
                .watch_once(api, &mut version, is_resumed, &mut handle_and_reset_backoff)
                .await
            {
                Ok(()) if start_time.elapsed() > CATCH_UP_DURATION => continue,
                Ok(()) => {}
                Err(ApiError { kind: ErrorKind::Expired, .. }) => version.clear(),
                Err(error) => {
                    was_disconnected = true;
                    delay = error.retry_after.unwrap_or_default();
                    if error.kind == ErrorKind::GatewayTimeout {
                        version.clear();
                    }
                    if logged_error_kind.replace(error.kind) != Some(error.kind) {
                        warn!("cannot watch {}: {error}", self.resource);
                    }
                }
            }
            if failure_count > 0 || logged_error_kind.is_some() {
                handle_event(StoreEvent::Disconnected, version.clone()).await;
            }
            tokio::time::sleep(delay.max(api::compute_backoff(failure_count))).await;
            failure_count += 1;
        }
    }

    async fn watch_once<T: DeserializeOwned + AsRef<Metadata>, Handled: Future<Output = ()>>(
        &self,
        api: &ApiClient,
        version: &mut String,
        is_resumed: bool,
        handle_event: &mut impl FnMut(StoreEvent<T>, String) -> Handled,
    ) -> Result<(), ApiError> {
        if version.is_empty() {
            let mut list = pin!(self.list_objects(api));
            let timeout_result = tokio::time::timeout(RECONNECT_TIMEOUT, &mut list).await;
            let (items, list_version) = match timeout_result {
                Ok(result) => result?,
                Err(_) => {
                    handle_event(StoreEvent::Disconnected, String::new()).await;
                    list.await?
                }
            };
            *version = list_version;
            handle_event(StoreEvent::Listed(items), version.clone()).await;
        } else if is_resumed {
            // A server that was restored from a backup may not have reached `version`. In that case
            // a watch would block without an error, whereas this list request fails with 504.
            let query = [
                ("limit", "1"),
                ("resourceVersion", &**version),
                ("resourceVersionMatch", "NotOlderThan"),
            ];
            self.send_get(api, &query, REQUEST_TIMEOUT).await?;
        }
        let query =
            [("watch", "true"), ("allowWatchBookmarks", "true"), ("resourceVersion", version)];
        let mut body = self.send_get(api, &query, RECONNECT_TIMEOUT).await?;
        let mut catch_up_start_time = Some(Instant::now());
        let mut buffer = Vec::new();
        loop {
            if catch_up_start_time
                .take_if(|start_time| start_time.elapsed() >= CATCH_UP_DURATION)
                .is_some()
            {
                handle_event(StoreEvent::CaughtUp, version.clone()).await;
            }
            match api::read_chunk(
                &mut body,
                catch_up_start_time.map_or(self.idle_timeout, |_| CATCH_UP_DURATION),
            )
            .await?
            {
                BodyRead::Bytes(bytes) if buffer.len() < MAX_MESSAGE_BYTES => {
                    buffer.extend_from_slice(&bytes)
                }
                BodyRead::TimedOut if catch_up_start_time.is_some() => continue,
                _ => return Ok(()),
            }
            let Some(newline_index) = memchr::memrchr(b'\n', &buffer) else { continue };
            for line in buffer[..newline_index].split(|&byte| byte == b'\n') {
                let watch_event: WatchEvent = parse_json(line)?;
                let object = watch_event.object.get().as_bytes();
                let event: StoreEvent<T> = match watch_event.r#type {
                    "ERROR" => return Err(parse_json(object)?),
                    "ADDED" | "MODIFIED" => StoreEvent::Changed(parse_json(object)?),
                    "DELETED" => StoreEvent::Deleted(parse_json(object)?),
                    _ => StoreEvent::CaughtUp,
                };
                *version = match &event {
                    StoreEvent::Changed(object) | StoreEvent::Deleted(object) => {
                        object.as_ref().resource_version.clone()
                    }
                    _ => parse_json::<VersionedObject>(object)?.metadata.resource_version,
                };
                handle_event(event, version.clone()).await;
            }
            buffer.drain(..=newline_index);
        }
    }
}

fn parse_json<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, ApiError> {
    serde_json::from_slice(json).map_err(ApiError::from_error)
}
