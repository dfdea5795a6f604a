//! The thread that owns the follower. It polls, rescans and saves on timers, and executes the
//! commands that the HTTP server sends through a [`DriverHandle`].

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::file_watcher::FileWatcher;
use super::self_metrics::SelfMetricsContext;
use super::state::{CommitHandle, StateStore};
use super::status::ExporterStatus;
use super::{Follower, RuleReloader, ScraperId};
use crate::engine::EngineConfig;
use crate::input::{Inputs, Waker};
use crate::limits::LimitHits;
use crate::series::MetricsSnapshot;
use crate::time::now;

/// The maximum time for which one read round delays a request.
const READ_ROUND_DURATION: Duration = Duration::from_millis(100);
/// The poll interval for active streams. Each scrape also reads all streams, so this interval only
/// bounds the number of unread lines that are lost if a file is truncated.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The rescan interval is the rescan's duration times this factor, clamped to
/// `RESCAN_INTERVAL_RANGE`.
const RESCAN_INTERVAL_FACTOR: u32 = 400;
const RESCAN_INTERVAL_RANGE: (Duration, Duration) =
    (Duration::from_secs(1), Duration::from_secs(5));
const SAVE_INTERVAL: Duration = Duration::from_secs(15);
const FULL_SAVE_INTERVAL: Duration = Duration::from_secs(300);

enum Command {
    Wake,
    Run(Box<dyn FnOnce(&mut Driver) + Send>),
    Stop,
}

/// A request for a metrics snapshot.
pub struct ScrapeRequest {
    /// `None` if the client is not a scraper.
    pub scraper_id: Option<ScraperId>,
    pub deadline: Instant,
    pub server_limit_hits: LimitHits,
}

/// Sends commands to the driver. Each request returns `None` if the driver has stopped.
#[derive(Clone)]
pub struct DriverHandle {
    commands: Sender<Command>,
    is_ready: Arc<AtomicBool>,
}

impl DriverHandle {
    pub async fn request_scrape(
        &self,
        request: ScrapeRequest,
    ) -> Option<(MetricsSnapshot, Option<CommitHandle>)> {
        self.call_driver(|driver| driver.handle_scrape(request)).await
    }

    pub async fn request_status(&self) -> Option<ExporterStatus> {
        self.call_driver(|driver| driver.follower.collect_status()).await
    }

    pub async fn request_reload(&self) -> Option<Result<(), String>> {
        self.call_driver(Driver::reload_rules).await
    }

    /// Whether the files that existed at startup have been read.
    pub fn is_ready(&self) -> bool {
        self.is_ready.load(Ordering::Relaxed)
    }

    pub fn stop(&self) {
        let _ = self.commands.send(Command::Stop);
    }

    async fn call_driver<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&mut Driver) -> T + Send + 'static,
    ) -> Option<T> {
        let (result_sender, result_receiver) = oneshot::channel();
        let task = move |driver: &mut Driver| {
            if !result_sender.is_closed() {
                let _ = result_sender.send(operation(driver));
            }
        };
        self.commands.send(Command::Run(Box::new(task))).ok()?;
        result_receiver.await.ok()
    }
}

pub struct Driver {
    follower: Follower,
    reloader: RuleReloader,
    file_watcher: FileWatcher,
    commands: Receiver<Command>,
    is_ready: Arc<AtomicBool>,
    next_rescan_time: Instant,
    saved_at: Instant,
    fully_saved_at: Instant,
}

impl Driver {
    /// Starts the follower, which discovers the streams and determines their start offsets, and
    /// queues an initial save. Returns the driver and a handle that sends commands to it.
    pub fn new(
        config: EngineConfig,
        inputs: Inputs,
        reloader: RuleReloader,
        store: Option<StateStore>,
    ) -> anyhow::Result<(Self, DriverHandle)> {
        let (sender, commands) = mpsc::channel();
        let handle = DriverHandle { commands: sender.clone(), is_ready: Arc::default() };
        let waker: Waker = Arc::new(move || drop(sender.send(Command::Wake)));
        let mut driver = Self {
            follower: Follower::start(config, inputs, store, Arc::clone(&waker), Box::new(now))?,
            reloader,
            file_watcher: FileWatcher::spawn(waker)?,
            commands,
            is_ready: Arc::clone(&handle.is_ready),
            next_rescan_time: Instant::now() + RESCAN_INTERVAL_RANGE.0,
            saved_at: Instant::now(),
            fully_saved_at: Instant::now(),
        };
        driver.follower.save(true);
        Ok((driver, handle))
    }

    /// Runs until a `Stop` command arrives, then saves the state.
    pub fn run(mut self) {
        let mut should_read_all = true;
        'running: loop {
            let wait_duration = self.run_due_tasks(should_read_all);
            should_read_all = wait_duration.is_zero();
            let first_command = match self.commands.recv_timeout(wait_duration) {
                Err(RecvTimeoutError::Disconnected) => break,
                first_command => first_command.ok(),
            };
            // Handle all queued commands in one iteration. Otherwise a request would wait one read
            // round for each `Wake` queued before it.
            for command in
                first_command.into_iter().chain(self.commands.try_iter()).collect::<Vec<_>>()
            {
                match command {
                    Command::Wake => should_read_all = true,
                    Command::Run(task) => task(&mut self),
                    Command::Stop => break 'running,
                }
            }
        }
        // Read once more, because a file may be deleted before the next start.
        self.follower.read_all_streams(Instant::now() + READ_ROUND_DURATION);
        self.follower.save(true);
    }

    /// Runs the due tasks, and returns the time until the next task is due.
    fn run_due_tasks(&mut self, should_read_all: bool) -> Duration {
        let start_time = Instant::now();
        // A rescan that is due within a quarter of `POLL_INTERVAL` runs now, to avoid a separate
        // wakeup.
        let is_rescan = start_time + POLL_INTERVAL / 4 >= self.next_rescan_time;
        if is_rescan {
            if self.reloader.should_reload() {
                let _ = self.reload_rules();
            }
            self.rescan_inputs();
        }
        let deadline = Instant::now() + READ_ROUND_DURATION;
        let is_caught_up = if should_read_all || is_rescan {
            self.follower.read_all_streams(deadline)
        } else {
            self.follower.poll_active_streams(deadline)
        };
        self.is_ready.fetch_or(is_caught_up, Ordering::Relaxed);
        if is_rescan {
            self.file_watcher.watch_paths(self.follower.inactive_files());
        }
        if start_time - self.saved_at > SAVE_INTERVAL {
            self.save_state();
        }
        let time_until_rescan = self.next_rescan_time.saturating_duration_since(Instant::now());
        if !is_caught_up {
            Duration::ZERO
        } else if self.follower.has_active_stream() {
            time_until_rescan.min(POLL_INTERVAL)
        } else {
            time_until_rescan
        }
    }

    fn rescan_inputs(&mut self) {
        let start_time = Instant::now();
        self.follower.rescan_inputs(start_time + READ_ROUND_DURATION);
        self.next_rescan_time = start_time
            + (start_time.elapsed() * RESCAN_INTERVAL_FACTOR)
                .clamp(RESCAN_INTERVAL_RANGE.0, RESCAN_INTERVAL_RANGE.1);
    }

    fn handle_scrape(&mut self, request: ScrapeRequest) -> (MetricsSnapshot, Option<CommitHandle>) {
        let mut snapshot = self.follower.scrape(request.scraper_id, request.deadline);
        let commit_handle = self.save_state();
        snapshot.self_metrics = SelfMetricsContext {
            follower: &self.follower,
            reloader: &self.reloader,
            server_limit_hits: request.server_limit_hits,
        }
        .collect_metrics();
        (snapshot, commit_handle)
    }

    fn reload_rules(&mut self) -> Result<(), String> {
        let rules = self.reloader.load_rules().map_err(|error| error.to_string())?;
        // Read the lines that were written before the reload, so that the previous rules count
        // them.
        self.follower.read_all_streams(Instant::now() + READ_ROUND_DURATION);
        self.follower.reload_rules(rules);
        Ok(())
    }

    fn save_state(&mut self) -> Option<CommitHandle> {
        self.saved_at = Instant::now();
        let is_full = self.saved_at - self.fully_saved_at > FULL_SAVE_INTERVAL;
        if is_full {
            self.fully_saved_at = self.saved_at;
        }
        self.follower.save(is_full)
    }
}
