//! The HTTP server: accepts connections, enforces the connection and header limits, and terminates
//! TLS if it is configured.

mod auth;
mod body;
mod negotiate;
mod process;
mod routes;
mod status;
mod web_config;

use std::convert::Infallible;
use std::net::{IpAddr, TcpListener, ToSocketAddrs};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout;
use tracing::{debug, warn};

pub use web_config::WebConfig;

use super::driver::DriverHandle;
use crate::limits::{Limit, LimitHits};
use web_config::SecurityConfig;

/// A graceful shutdown starts at this connection age, and the connection is closed after
/// `GRACEFUL_SHUTDOWN_TIMEOUT`, so a slow client cannot retain its snapshot indefinitely.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(600);
const GRACEFUL_SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(60);
/// The minimum interval between warnings about failed TLS handshakes.
const HANDSHAKE_WARNING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug)]
pub struct WebOptions {
    pub listen_address: String,
    pub enable_lifecycle: bool,
    pub max_connection_count: u32,
    pub header_timeout_seconds: u32,
}

impl WebOptions {
    pub fn bind_listener(&self) -> Result<TcpListener> {
        let address = &self.listen_address;
        let listener = if address.starts_with(':') {
            // `[::]` accepts IPv4 and IPv6 connections. `0.0.0.0` is the fallback for hosts without
            // IPv6.
            ["[::]", "0.0.0.0"]
                .iter()
                .flat_map(|host| format!("{host}{address}").to_socket_addrs())
                .flatten()
                .collect::<Vec<_>>()
        } else {
            address
                .to_socket_addrs()
                .with_context(|| format!("cannot listen on {address}"))?
                .collect()
        };
        let listener = TcpListener::bind(&listener[..]).map_err(|error| {
            anyhow::anyhow!(
                "cannot listen on {address}: {error}; choose another with --web.listen-address"
            )
        })?;
        listener.set_nonblocking(true)?;
        Ok(listener)
    }
}

/// The state shared by all connections.
struct Server {
    options: WebOptions,
    driver: DriverHandle,
    limit_hits: Mutex<LimitHits>,
    response_slots: Arc<body::ResponseSlots>,
    last_warning_time: Mutex<Option<Instant>>,
}

/// The peer of one connection.
struct Client {
    address: IpAddr,
    connection_id: u64,
    /// Notified when the client has stopped reading its response.
    stall_notifier: Arc<Notify>,
}

/// Accepts and serves connections on `listener` until the returned future is dropped.
pub async fn serve_http(
    listener: TcpListener,
    options: WebOptions,
    mut config: WebConfig,
    driver: DriverHandle,
) -> Result<Infallible> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    let connection_semaphore = Arc::new(Semaphore::new(options.max_connection_count as usize));
    let server = Arc::new(Server {
        options,
        driver,
        limit_hits: Mutex::default(),
        response_slots: Arc::default(),
        last_warning_time: Mutex::default(),
    });
    let mut connection_id = 0;
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let Ok(connection_permit) = Arc::clone(&connection_semaphore).try_acquire_owned() else {
            server.count_limit_hit(Limit::Connections);
            continue;
        };
        let server = Arc::clone(&server);
        let security = config.refresh_security_config();
        connection_id += 1;
        let client = Client {
            address: peer.ip().to_canonical(),
            connection_id,
            stall_notifier: Arc::default(),
        };
        tokio::spawn(async move {
            tokio::select! {
                () = server.handle_connection(stream, &client, &security) => {}
                () = client.stall_notifier.notified() => {}
            }
            drop(connection_permit);
        });
    }
}

impl Server {
    fn count_limit_hit(&self, limit: Limit) {
        if let Ok(mut limit_hits) = self.limit_hits.lock() {
            limit_hits.add_hits(limit, 1);
        }
    }

    /// Logs a failed handshake. A client that connects and disconnects, such as a TCP probe, is
    /// logged only at debug level.
    fn log_handshake_error(&self, client: &Client, error: &std::io::Error) {
        let Ok(mut last_warning_time) = self.last_warning_time.lock() else { return };
        let is_protocol_error = error.kind() == std::io::ErrorKind::InvalidData;
        if !is_protocol_error
            || last_warning_time.is_some_and(|time| time.elapsed() < HANDSHAKE_WARNING_INTERVAL)
        {
            return debug!("TLS with {} failed: {error}", client.address);
        }
        *last_warning_time = Some(Instant::now());
        let reason = match error.to_string() {
            reason if reason.contains("UnsupportedCertVersion") => "its certificate is of X.509 version 1; sign it with an extension, such as extendedKeyUsage=clientAuth, to get version 3".into(),
            reason => reason,
        };
        warn!("TLS with {} failed: {reason}", client.address);
    }

    fn header_timeout(&self) -> Duration {
        Duration::from_secs(self.options.header_timeout_seconds.into())
    }

    async fn handle_connection(
        &self,
        stream: TcpStream,
        client: &Client,
        security: &SecurityConfig,
    ) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = &security.tls else {
            return self.serve_requests(stream, client, security).await;
        };
        match timeout(self.header_timeout(), tls.accept(stream)).await {
            Ok(Ok(stream)) => self.serve_requests(stream, client, security).await,
            Ok(Err(error)) => self.log_handshake_error(client, &error),
            Err(_) => self.count_limit_hit(Limit::HeaderSeconds),
        }
    }

    async fn serve_requests(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        client: &Client,
        security: &SecurityConfig,
    ) {
        let has_received_request = AtomicBool::new(false);
        let service = service_fn(|request| {
            has_received_request.store(true, Ordering::Relaxed);
            async {
                Ok::<_, Infallible>(
                    self.handle_request(request.into_parts().0, client, security).await,
                )
            }
        });
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(self.header_timeout())
            .max_buf_size(64 << 10);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        match timeout(MAX_CONNECTION_AGE, connection.as_mut()).await {
            // The header read timeout also closes a connection that is idle between requests. Only
            // a timeout before the first request counts as a limit hit.
            Ok(Err(error))
                if error.is_timeout() && !has_received_request.load(Ordering::Relaxed) =>
            {
                self.count_limit_hit(Limit::HeaderSeconds)
            }
            Ok(_) => {}
            Err(_) => {
                connection.as_mut().graceful_shutdown();
                let _ = timeout(GRACEFUL_SHUTDOWN_TIMEOUT, connection).await;
            }
        }
    }
}
