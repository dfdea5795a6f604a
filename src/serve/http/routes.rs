//! Authenticates an HTTP request and routes it to its endpoint.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::body::Body;
use super::process::collect_process_metrics;
use super::web_config::SecurityConfig;
use super::{Client, Server, negotiate, status};
use crate::serve::ScraperId;
use crate::serve::driver::ScrapeRequest;

type Response = hyper::Response<Body>;

/// Prometheus's default scrape timeout, used when the request has no valid scrape timeout header.
const DEFAULT_SCRAPE_TIMEOUT_SECONDS: f64 = 10.0;

impl Server {
    pub(super) async fn handle_request(
        &self,
        request: Parts,
        client: &Client,
        security: &SecurityConfig,
    ) -> Response {
        let mut response = if security
            .users
            .authenticate_request(request.headers.get(header::AUTHORIZATION))
            .await
        {
            self.route_request(&request, client).await.unwrap_or_else(|| {
                build_text_response(StatusCode::SERVICE_UNAVAILABLE, "ctrlog is stopping.")
            })
        } else {
            with_header(
                build_text_response(StatusCode::UNAUTHORIZED, "Unauthorized."),
                header::WWW_AUTHENTICATE,
                "Basic realm=\"ctrlog\"",
            )
        };
        response.headers_mut().extend(security.headers.clone());
        response
    }

    async fn route_request(&self, request: &Parts, client: &Client) -> Option<Response> {
        let is_read_method = matches!(request.method, Method::GET | Method::HEAD);
        let reject_method = |allowed_methods| {
            with_header(
                build_text_response(StatusCode::METHOD_NOT_ALLOWED, "Method not allowed."),
                header::ALLOW,
                allowed_methods,
            )
        };
        Some(match request.uri.path() {
            "/" | "/metrics" | "/-/healthy" | "/-/ready" if !is_read_method => {
                reject_method("GET, HEAD")
            }
            "/metrics" => self.serve_metrics(request, client).await?,
            "/-/healthy" => build_text_response(StatusCode::OK, "ctrlog is healthy."),
            "/-/ready" if self.is_ready().await => {
                build_text_response(StatusCode::OK, "ctrlog is ready.")
            }
            "/-/ready" => build_text_response(
                StatusCode::SERVICE_UNAVAILABLE,
                "ctrlog is reading its backlog.",
            ),
            "/" => with_header(
                Response::new(
                    status::render_status_page(&self.driver.request_status().await?).into(),
                ),
                header::CONTENT_TYPE,
                "text/html; charset=utf-8",
            ),
            "/-/reload" if self.options.enable_lifecycle => match request.method {
                Method::POST | Method::PUT => match self.driver.request_reload().await? {
                    Ok(()) => build_text_response(StatusCode::OK, "Reloaded the rules."),
                    Err(error) => build_text_response(StatusCode::INTERNAL_SERVER_ERROR, &error),
                },
                _ => reject_method("POST, PUT"),
            },
            _ => build_text_response(
                StatusCode::NOT_FOUND,
                "Not found. The metrics are at /metrics.",
            ),
        })
    }

    /// Returns whether the driver is ready. If the first check fails, waits for the current read
    /// round and checks again.
    async fn is_ready(&self) -> bool {
        self.driver.is_ready()
            || self.driver.request_status().await.is_some() && self.driver.is_ready()
    }

    async fn serve_metrics(&self, request: &Parts, client: &Client) -> Option<Response> {
        let get_header = |name: &str| {
            request.headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
        };
        let timeout_header = get_header("x-prometheus-scrape-timeout-seconds");
        let timeout_seconds = timeout_header
            .as_ref()
            .and_then(|timeout_seconds| timeout_seconds.parse().ok())
            .filter(|timeout_seconds| (0.0..=600.0).contains(timeout_seconds));
        // One third of the scrape timeout is allotted to reading logs, and one third to committing
        // state.
        let arrival_time = Instant::now();
        let phase_timeout = Duration::from_secs_f64(
            timeout_seconds.unwrap_or(DEFAULT_SCRAPE_TIMEOUT_SECONDS) / 3.0,
        );
        let is_scraper = timeout_header.is_some() && request.method == Method::GET;
        let scraper_id = is_scraper.then(|| {
            let identity =
                format!("{} {}", client.address, get_header("user-agent").unwrap_or_default());
            ScraperId {
                identity: xxhash_rust::xxh3::xxh3_64(identity.as_bytes()),
                connection_id: client.connection_id,
            }
        });
        let exposition = negotiate::negotiate_exposition(&get_header("accept").unwrap_or_default());
        let use_gzip =
            negotiate::is_gzip_accepted(&get_header("accept-encoding").unwrap_or_default());

        let slot = self.response_slots.acquire_slot().await?;
        let server_limit_hits = *self.limit_hits.lock().ok()?;
        let (mut snapshot, commit_handle) = self
            .driver
            .request_scrape(ScrapeRequest {
                scraper_id,
                deadline: arrival_time + phase_timeout,
                server_limit_hits,
            })
            .await?;
        if let Some(commit_handle) = commit_handle {
            let _ = tokio::time::timeout_at(
                (arrival_time + phase_timeout * 2).into(),
                commit_handle.wait_for_commit(),
            )
            .await;
        }
        let body =
            Body::from_writer(slot, use_gzip, Arc::clone(&client.stall_notifier), move |writer| {
                snapshot.self_metrics.extend(collect_process_metrics().unwrap_or_default());
                snapshot.write(exposition, writer)
            });
        let response =
            with_header(Response::new(body), header::CONTENT_TYPE, exposition.content_type());
        let response = with_header(response, header::VARY, "Accept, Accept-Encoding");
        Some(if use_gzip {
            with_header(response, header::CONTENT_ENCODING, "gzip")
        } else {
            response
        })
    }
}

fn build_text_response(status: StatusCode, text: &str) -> Response {
    let mut response = with_header(
        Response::new(format!("{text}\n").into()),
        header::CONTENT_TYPE,
        "text/plain; charset=utf-8",
    );
    *response.status_mut() = status;
    response
}

fn with_header(mut response: Response, name: HeaderName, value: &'static str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}
