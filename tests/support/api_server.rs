//! A mock Kubernetes API server on a loopback port.
//!
//! Objects are JSON values, stored by *resource path*: the cluster-wide collection URL, such as
//! [`PODS`]. Any resource can be listed and watched without being registered. Every request is
//! recorded, and [`ApiServer::override_responses`] injects errors or serves other paths.

mod connection;
pub mod fixtures;
mod pod_logs;
mod selectors;
mod store;

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Instant;

use jiff::Timestamp;
use serde_json::{Value, json};

pub const PODS: &str = "/api/v1/pods";
pub const LEASES: &str = "/apis/coordination.k8s.io/v1/leases";

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub time: Instant,
}

impl Request {
    /// Returns the value of the query parameter `name`, or an empty string if it is absent.
    pub fn get_parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    pub fn has_flag(&self, name: &str) -> bool {
        self.get_parameter(name) == "true"
    }

    pub fn is_list(&self, resource: &str) -> bool {
        store::parse_path(&self.path).0 == resource && !self.has_flag("watch")
    }

    pub fn is_watch(&self, resource: &str) -> bool {
        store::parse_path(&self.path).0 == resource && self.has_flag("watch")
    }

    pub fn is_log(&self) -> bool {
        pod_logs::parse_source(self).is_some()
    }

    /// Whether this request is for the log of `source`, which is `NAMESPACE/POD/CONTAINER`.
    pub fn is_log_of(&self, source: &str) -> bool {
        pod_logs::parse_source(self).is_some_and(|requested| requested == source)
    }
}

#[derive(Clone)]
pub enum Response {
    Complete {
        code: u16,
        retry_after_seconds: Option<u32>,
        body: String,
    },
    /// Sends nothing, and leaves the connection open.
    Stall,
}

impl Response {
    pub fn from_text(code: u16, body: impl ToString) -> Self {
        Self::Complete { code, retry_after_seconds: None, body: body.to_string() }
    }

    /// A `Status` object, as the API server sends for errors.
    pub fn from_status(code: u16, message: &str) -> Self {
        Self::from_text(code, build_status(code, message))
    }

    /// A 429 with the header `Retry-After: seconds`.
    pub fn with_retry_after(seconds: u32) -> Self {
        let body = build_status(429, "too many requests").to_string();
        Self::Complete { code: 429, retry_after_seconds: Some(seconds), body }
    }
}

fn build_status(code: u16, message: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message})
}

struct Override {
    matches: Box<dyn Fn(&Request) -> bool + Send>,
    remaining_count: usize,
    response: Response,
}

#[derive(Clone, Copy, PartialEq)]
enum ConnectionState {
    Open,
    Stalled,
    Closed,
}

struct ConnectionRecord {
    state: ConnectionState,
    /// `None` while the connection is idle.
    request: Option<Request>,
}

#[derive(Default)]
struct State {
    store: store::Store,
    logs: pod_logs::PodLogs,
    requests: Vec<Request>,
    overrides: Vec<Override>,
    connections: Vec<ConnectionRecord>,
    is_stopped: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

impl Shared {
    fn lock_state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

pub struct ApiServer {
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl ApiServer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let shared = Arc::clone(&server.shared);
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                if shared.lock_state().is_stopped {
                    break;
                }
                let shared = Arc::clone(&shared);
                std::thread::spawn(move || connection::serve_connection(&shared, socket));
            }
        });
        server
    }

    pub fn build_kubeconfig(&self) -> String {
        json!({
            "clusters": [{"name": "mock", "cluster": {"server": format!("http://{}", self.address)}}],
            "users": [{"name": "mock", "user": {}}],
            "contexts": [{"name": "mock", "context": {"cluster": "mock", "user": "mock"}}],
            "current-context": "mock",
        })
        .to_string()
    }

    /// Creates or replaces `object`, and returns its new resource version.
    pub fn put_object(&self, resource: &str, object: Value) -> usize {
        self.update_state(|state| state.store.put_object(resource, object))
    }

    /// Deletes the object `key` of `resource`. `key` is `NAMESPACE/NAME`, with an empty namespace
    /// for a cluster-scoped object.
    pub fn delete_object(&self, resource: &str, key: &str) {
        self.update_state(|state| state.store.delete_object(resource, key));
    }

    /// Makes every earlier resource version and `continue` token fail with 410.
    pub fn compact_history(&self) {
        self.update_state(|state| state.store.compact_history());
    }

    /// Sends a bookmark on each watch that sets `allowWatchBookmarks`, and returns the bookmark's
    /// resource version.
    pub fn send_bookmarks(&self) -> usize {
        self.update_state(|state| state.store.add_bookmark())
    }

    /// Appends `text` to the current run of `source`, which is `NAMESPACE/POD/CONTAINER`.
    pub fn append_log(&self, source: &str, text: &str) {
        self.append_log_at(source, Timestamp::now(), text);
    }

    pub fn append_log_at(&self, source: &str, time: Timestamp, text: &str) {
        self.update_state(|state| state.logs.append_lines(source, time, text));
    }

    /// Starts a new run of `source`, and ends the log streams of the previous run. The pod object
    /// is not updated.
    pub fn restart_container(&self, source: &str) {
        self.update_state(|state| state.logs.start_run(source));
    }

    /// Answers the next `count` requests that `matches` accepts with `response`.
    pub fn override_responses(
        &self,
        count: usize,
        response: Response,
        matches: impl Fn(&Request) -> bool + Send + 'static,
    ) {
        let entry = Override { matches: Box::new(matches), remaining_count: count, response };
        self.update_state(|state| state.overrides.push(entry));
    }

    pub fn clear_overrides(&self) {
        self.update_state(|state| state.overrides.clear());
    }

    /// Stops all output on idle connections and on connections whose request satisfies `matches`.
    /// New connections are not affected.
    pub fn stall_connections(&self, matches: impl Fn(&Request) -> bool) {
        self.set_connection_state(ConnectionState::Stalled, matches);
    }

    /// Closes idle connections and connections whose request satisfies `matches`, without
    /// completing their responses.
    pub fn close_connections(&self, matches: impl Fn(&Request) -> bool) {
        self.set_connection_state(ConnectionState::Closed, matches);
    }

    /// Returns the recorded requests that satisfy `matches`, in order of arrival.
    pub fn get_requests(&self, matches: impl Fn(&Request) -> bool) -> Vec<Request> {
        let state = self.shared.lock_state();
        state.requests.iter().filter(|request| matches(request)).cloned().collect()
    }

    pub fn count_requests(&self, matches: impl Fn(&Request) -> bool) -> usize {
        self.get_requests(matches).len()
    }

    #[track_caller]
    pub fn wait_for_requests(
        &self,
        count: usize,
        matches: impl Fn(&Request) -> bool,
    ) -> Vec<Request> {
        super::wait_until(&format!("{count} matching API requests"), || {
            Some(self.get_requests(&matches)).filter(|requests| requests.len() >= count)
        })
    }

    fn set_connection_state(&self, new_state: ConnectionState, matches: impl Fn(&Request) -> bool) {
        self.update_state(|state| {
            for connection in &mut state.connections {
                if connection.request.as_ref().is_none_or(&matches) {
                    connection.state = new_state;
                }
            }
        });
    }

    fn update_state<T>(&self, update: impl FnOnce(&mut State) -> T) -> T {
        let result = update(&mut self.shared.lock_state());
        self.shared.changed.notify_all();
        result
    }
}

impl Drop for ApiServer {
    fn drop(&mut self) {
        self.update_state(|state| state.is_stopped = true);
        // A connection makes the listener's thread return from `accept` and check `is_stopped`.
        let _ = TcpStream::connect(self.address);
    }
}
