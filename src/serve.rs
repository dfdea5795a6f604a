//! The exporter: follows streams continuously, saves state, and serves HTTP.
//!
//! A [`Follower`] is passive and reads the time from an injected clock, so tests can step it.
//! [`Driver`] calls the follower from one thread, on timers and on requests. Log reads run on a
//! thread pool, because they may block indefinitely. A scrape response is sent after the state that
//! covers it is committed, unless the commit fails or times out.

mod audit;
mod dormant;
mod driver;
mod exposure;
mod file_watcher;
mod followed_stream;
mod follower;
mod http;
mod input_scanner;
mod pool;
mod reloader;
mod scrapers;
mod self_metrics;
mod state;
mod status;
mod versions;

pub use driver::Driver;
pub use follower::Follower;
pub use http::{WebConfig, WebOptions, serve_http};
pub use reloader::RuleReloader;
pub use scrapers::ScraperId;
pub use self_metrics::SELF_METRICS;
pub use state::StateStore;
