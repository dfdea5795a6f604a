//! A fetch: the request for a container's current log, preceded if necessary by the log of its
//! previous run. A background task queues the responses, up to `MAX_BUFFER_BYTES`.

use std::sync::Arc;
use std::time::Duration;

use hyper::body::Bytes;
use kube::client::Body;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::api::{self, ApiClient, ApiError, BodyRead, ErrorKind, REQUEST_TIMEOUT};
use super::cluster::Cluster;
use super::deduplicator::parse_timestamp_prefix;
use super::task::Task;
use crate::input::{Identity, ReadMode};
use crate::time::Micros;

/// The task stops reading the response while this many bytes are queued.
const MAX_BUFFER_BYTES: usize = 512 << 10;
/// The timeout for the first chunk of the current run's log. The timestamp in that chunk can show
/// that the request for the previous run is unnecessary.
const FIRST_LINE_TIMEOUT: Duration = Duration::from_secs(1);
const POD_LOG_RBAC_RULE: &str = r#"{apiGroups: [""], resources: [pods/log], verbs: [get]}"#;

pub(super) struct LogRequest {
    /// The `sinceTime` parameter. Empty for the whole log.
    pub(super) since_time: String,
    /// The timestamp of the newest line that has been read.
    pub(super) newest_line_time: Option<Micros>,
    pub(super) includes_previous: bool,
    pub(super) is_following: bool,
    pub(super) delay: Duration,
}

pub(super) enum FetchEvent {
    /// A response starts: the log of the previous run if `is_previous`, else of the current run.
    ResponseStart {
        is_previous: bool,
    },
    Bytes(Vec<u8>, OwnedSemaphorePermit),
    /// The last response that started has ended without an error.
    ResponseEnd,
    Failed(ApiError),
}

pub(super) struct LogFetch {
    /// The channel closes when the task ends.
    pub(super) receiver: UnboundedReceiver<FetchEvent>,
    pub(super) is_following: bool,
    buffer_capacity: Arc<Semaphore>,
    _task: Task,
}

struct LogFetchTask {
    api: Arc<ApiClient>,
    path: String,
    container: String,
    request: LogRequest,
    event_sender: UnboundedSender<FetchEvent>,
    buffer_capacity: Arc<Semaphore>,
    backlog_semaphore: Arc<Semaphore>,
    mode: ReadMode,
}

impl LogFetch {
    pub(super) fn start_task(
        cluster: &Cluster,
        container: &Identity,
        request: LogRequest,
        mode: ReadMode,
    ) -> Self {
        let (sender, receiver) = unbounded_channel();
        let buffer_capacity = Arc::new(Semaphore::new(MAX_BUFFER_BYTES));
        let [namespace, pod, container] =
            [&container.namespace, &container.pod, &container.container]
                .map(|name| name.clone().unwrap_or_default());
        let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}/log");
        let is_following = request.is_following;
        let fetcher = LogFetchTask {
            api: Arc::clone(&cluster.api),
            path,
            container,
            request,
            event_sender: sender,
            buffer_capacity: Arc::clone(&buffer_capacity),
            backlog_semaphore: Arc::clone(&cluster.backlog_semaphore),
            mode,
        };
        let _task = cluster.spawn_task(async move {
            if let Err(error) = fetcher.fetch_logs().await {
                fetcher.send_event(FetchEvent::Failed(error.add_rbac_hint(POD_LOG_RBAC_RULE)));
            }
            let mode = fetcher.mode.clone();
            drop(fetcher);
            mode.wake();
        });
        Self { receiver, is_following, buffer_capacity, _task }
    }

    pub(super) fn unread_bytes(&self) -> u64 {
        (MAX_BUFFER_BYTES - self.buffer_capacity.available_permits()) as u64
    }
}

impl LogFetchTask {
    async fn fetch_logs(&self) -> Result<(), ApiError> {
        tokio::time::sleep(self.request.delay).await;
        let _backlog_permit = if self.request.is_following {
            None
        } else {
            self.backlog_semaphore.acquire().await.ok()
        };
        // The current log is opened before the previous log, so that no run is missed if the
        // container restarts between the two requests.
        let mut current = self.open_log(("follow", self.request.is_following)).await;
        let mut first_chunk = Bytes::new();
        if self.request.includes_previous {
            if let Ok(body) = &mut current
                && self.request.newest_line_time.is_some()
                && let BodyRead::Bytes(bytes) = api::read_chunk(body, FIRST_LINE_TIMEOUT).await?
            {
                first_chunk = bytes;
            }
            // After a 403 or a rate limit, the request for the previous log would fail too.
            let is_rejected = current
                .as_ref()
                .is_err_and(|error| error.is_forbidden() || error.retry_after.is_some());
            if !is_rejected && !self.is_same_run(&first_chunk) {
                match self.open_log(("previous", true)).await {
                    Ok(previous) => self.forward_response(Bytes::new(), previous, true).await?,
                    Err(ApiError { kind: ErrorKind::BadRequest, .. }) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        self.forward_response(first_chunk, current?, false).await
    }

    /// Whether the first timestamp in `first_chunk` is at or before `newest_line_time`. In that
    /// case the current run has already been read from, and the previous run has no unread line.
    fn is_same_run(&self, first_chunk: &[u8]) -> bool {
        parse_timestamp_prefix(first_chunk)
            .is_some_and(|(time, _)| Some(time) <= self.request.newest_line_time)
    }

    async fn open_log(&self, (option, is_enabled): (&str, bool)) -> Result<Body, ApiError> {
        let option = (option, if is_enabled { "true" } else { "" });
        let query = [
            ("container", &*self.container),
            ("timestamps", "true"),
            ("sinceTime", &self.request.since_time),
            option,
        ];
        self.api.send_get(&self.path, &query, REQUEST_TIMEOUT).await
    }

    async fn forward_response(
        &self,
        first_chunk: Bytes,
        mut body: Body,
        is_previous: bool,
    ) -> Result<(), ApiError> {
        self.send_event(FetchEvent::ResponseStart { is_previous });
        self.send_bytes(&first_chunk).await?;
        // `PodLog` decides when a followed stream has been idle for too long.
        let timeout =
            if self.request.is_following && !is_previous { Duration::MAX } else { REQUEST_TIMEOUT };
        loop {
            match api::read_chunk(&mut body, timeout).await? {
                BodyRead::Bytes(bytes) => self.send_bytes(&bytes).await?,
                BodyRead::TimedOut => {
                    let seconds = timeout.as_secs();
                    return Err(ApiError::from_error(anyhow::anyhow!(
                        "no data for {seconds} s on the pod log request"
                    )));
                }
                BodyRead::End => break,
            }
        }
        self.send_event(FetchEvent::ResponseEnd);
        Ok(())
    }

    async fn send_bytes(&self, bytes: &[u8]) -> Result<(), ApiError> {
        for chunk in bytes.chunks(MAX_BUFFER_BYTES / 8) {
            let was_under_half_full =
                self.buffer_capacity.available_permits() > MAX_BUFFER_BYTES / 2;
            let permit = Arc::clone(&self.buffer_capacity)
                .acquire_many_owned(chunk.len() as u32)
                .await
                .map_err(ApiError::from_error)?;
            self.send_event(FetchEvent::Bytes(chunk.to_vec(), permit));
            if was_under_half_full
                && self.buffer_capacity.available_permits() <= MAX_BUFFER_BYTES / 2
            {
                self.mode.wake();
            }
        }
        Ok(())
    }

    fn send_event(&self, event: FetchEvent) {
        // Sending fails only after the receiver is dropped, which also aborts this task.
        let _ = self.event_sender.send(event);
    }
}
