//! Read-only HTTP requests to the API server, with their errors, timeouts and backoff.

use std::fmt;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use hyper::header::{CONNECTION, RETRY_AFTER};
use hyper::{HeaderMap, Request, StatusCode};
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde::Deserialize;

use crate::sync::lock_mutex;
use crate::text::escape_unprintable;

/// The maximum size of a list page or a watch event. Typical messages are far smaller.
pub(super) const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// Timeout of a request, or of one read from a response that is not a long-lived stream.
pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MIN_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(15);
/// Upper bound on the delay that a `Retry-After` header can impose.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

/// The `--kubeconfig` and `--context` flags, which mean the same as in `kubectl`.
#[derive(Clone, Debug, Default)]
pub struct KubeconfigOptions {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl KubeconfigOptions {
    async fn build_client(&self) -> Result<Client> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        };
        // An idle log stream is not an error, and each caller implements its own backoff.
        config.read_timeout = None;
        config.default_retry = false;
        super::tls::build_client(config)
    }
}

pub(super) struct ApiClient {
    kubeconfig_options: KubeconfigOptions,
    /// `None` after a 401 response, so that the next request reloads the credentials.
    client: Mutex<Option<Client>>,
}

/// The classes of failed request that callers handle differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "u16")]
pub(super) enum ErrorKind {
    /// No HTTP status: a connection, timeout, configuration or decoding error.
    #[default]
    Client,
    /// 400. For a log, the requested run does not exist.
    BadRequest,
    /// 403. RBAC does not allow the request.
    Forbidden,
    /// 404. For a log, the pod has been deleted.
    NotFound,
    /// 410. The resource version or `continue` token has been compacted.
    Expired,
    /// 429. The server is throttling requests.
    TooManyRequests,
    /// 504. For a list, the server has not reached the requested resource version.
    GatewayTimeout,
    /// Any other HTTP status.
    Other(u16),
}

impl From<u16> for ErrorKind {
    fn from(status: u16) -> Self {
        match status {
            400 => Self::BadRequest,
            403 => Self::Forbidden,
            404 => Self::NotFound,
            410 => Self::Expired,
            429 => Self::TooManyRequests,
            504 => Self::GatewayTimeout,
            _ => Self::Other(status),
        }
    }
}

/// A failed request. Deserializes from a Kubernetes `Status` object.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(super) struct ApiError {
    #[serde(default, rename = "code")]
    pub(super) kind: ErrorKind,
    #[serde(default)]
    message: String,
    /// The delay in the response's `Retry-After` header.
    #[serde(skip)]
    pub(super) retry_after: Option<Duration>,
}

impl ApiError {
    pub(super) fn from_error(error: impl Into<anyhow::Error>) -> Self {
        let message = error.into().root_cause().to_string();
        Self { kind: ErrorKind::Client, message, retry_after: None }
    }

    pub(super) fn is_forbidden(&self) -> bool {
        self.kind == ErrorKind::Forbidden
    }

    /// Appends the required RBAC `rule` to the message of a 403 error.
    pub(super) fn add_rbac_hint(mut self, rule: &str) -> Self {
        if self.is_forbidden() {
            self.message += &format!("; the RBAC rule needed is {rule}");
        }
        self
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&escape_unprintable(self.message.as_bytes()))
    }
}

impl std::error::Error for ApiError {}

impl ApiClient {
    pub(super) async fn new(kubeconfig_options: KubeconfigOptions) -> Result<Self> {
        let client = kubeconfig_options.build_client().await.map_err(ApiError::from_error).context(
            "no cluster to read: give --kubeconfig, set KUBECONFIG, or run in a pod with a service account",
        )?;
        Ok(Self { kubeconfig_options, client: Mutex::new(Some(client)) })
    }

    /// Sends a GET request for `path` with `query`, and returns the body of a successful response.
    /// A 429 response is retried if its `Retry-After` delay ends within `timeout`. Any other error
    /// status is returned to the caller, even if the response has a `Retry-After` header.
    pub(super) async fn send_get(
        &self,
        path: &str,
        query: &[(&str, &str)],
        timeout: Duration,
    ) -> Result<Body, ApiError> {
        let query = query.iter().filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let uri = format!("{path}?{query}");
        let deadline = Instant::now() + timeout;
        run_with_timeout(timeout, async {
            loop {
                match self.send_request(&uri).await {
                    Err(ApiError {
                        kind: ErrorKind::TooManyRequests,
                        retry_after: Some(delay),
                        ..
                    }) if Instant::now() + delay < deadline => tokio::time::sleep(delay).await,
                    result => return result,
                }
            }
        })
        .await
    }

    async fn send_request(&self, uri: &str) -> Result<Body, ApiError> {
        // Connections are not pooled. A device that drops a stream's connection, such as a NAT
        // gateway, also drops idle pooled connections, and a reconnection would then time out on
        // each pooled connection in turn.
        let request = Request::get(uri).header(CONNECTION, "close");
        let request = request.body(Body::empty()).map_err(ApiError::from_error)?;
        let (response_parts, body) = self
            .get_or_build_client()
            .await?
            .send(request)
            .await
            .map_err(ApiError::from_error)?
            .into_parts();
        if response_parts.status.is_success() {
            return Ok(body);
        }
        if response_parts.status == StatusCode::UNAUTHORIZED {
            *lock_mutex(&self.client) = None;
        }
        let message = match serde_json::from_slice::<ApiError>(&read_body(body).await?) {
            Ok(status) if !status.message.is_empty() => status.message,
            _ => response_parts.status.to_string(),
        };
        let retry_after = parse_retry_after(&response_parts.headers);
        Err(ApiError { kind: response_parts.status.as_u16().into(), message, retry_after })
    }

    async fn get_or_build_client(&self) -> Result<Client, ApiError> {
        if let Some(client) = lock_mutex(&self.client).clone() {
            return Ok(client);
        }
        let client = self.kubeconfig_options.build_client().await.map_err(ApiError::from_error)?;
        *lock_mutex(&self.client) = Some(client.clone());
        Ok(client)
    }
}

/// Parses `Retry-After`, which the API server always sends as a number of seconds, and clamps the
/// delay between `MIN_BACKOFF` and `MAX_RETRY_AFTER`.
fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).clamp(MIN_BACKOFF, MAX_RETRY_AFTER))
}

pub(super) async fn run_with_timeout<T>(
    timeout: Duration,
    future: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    let to_timeout_error =
        |_| ApiError::from_error(anyhow::anyhow!("no response within {} s", timeout.as_secs()));
    tokio::time::timeout(timeout, future).await.map_err(to_timeout_error)?
}

pub(super) async fn read_body(body: Body) -> Result<Bytes, ApiError> {
    let collected = Limited::new(body, MAX_MESSAGE_BYTES).collect().await;
    Ok(collected
        .map_err(|error| ApiError::from_error(anyhow::Error::from_boxed(error)))?
        .to_bytes())
}

/// The result of one read from a streamed response body.
pub(super) enum BodyRead {
    Bytes(Bytes),
    TimedOut,
    End,
}

pub(super) async fn read_chunk(body: &mut Body, timeout: Duration) -> Result<BodyRead, ApiError> {
    Ok(match tokio::time::timeout(timeout, body.frame()).await {
        Err(_) => BodyRead::TimedOut,
        Ok(None) => BodyRead::End,
        Ok(Some(frame)) => {
            BodyRead::Bytes(frame.map_err(ApiError::from_error)?.into_data().unwrap_or_default())
        }
    })
}

/// Returns the exponential backoff after `failure_count` consecutive failures.
pub(super) fn compute_backoff(failure_count: u32) -> Duration {
    MIN_BACKOFF.saturating_mul(1 << failure_count.min(8)).min(MAX_BACKOFF)
}
