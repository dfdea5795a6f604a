//! Wakes the driver when an inactive file is written to.
//!
//! linemux queues an event for every write and cannot remove a file, so a watch lasts only until
//! its first event. Events are hints: the next rescan detects any write that they miss.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use linemux::MuxedEvents;
use tokio::sync::watch;
use tracing::debug;

use crate::input::Waker;

pub(super) struct FileWatcher {
    path_sender: watch::Sender<Vec<PathBuf>>,
    has_fired: Arc<AtomicBool>,
}

impl FileWatcher {
    pub(super) fn spawn(waker: Waker) -> std::io::Result<Self> {
        let (path_sender, mut path_receiver) = watch::channel(Vec::new());
        let has_fired = Arc::new(AtomicBool::new(false));
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let thread_has_fired = Arc::clone(&has_fired);
        let watch_loop = async move {
            loop {
                let paths = path_receiver.borrow_and_update().clone();
                let event = async {
                    match wait_for_first_event(paths).await {
                        Ok(true) => {
                            thread_has_fired.store(true, Ordering::Relaxed);
                            waker();
                        }
                        Ok(false) => {}
                        Err(error) => debug!("cannot watch files, so they are polled: {error}"),
                    }
                    std::future::pending().await
                };
                tokio::select! {
                    () = event => {}
                    changed = path_receiver.changed() => if changed.is_err() { return },
                }
            }
        };
        std::thread::Builder::new()
            .name("wakeups".into())
            .spawn(move || runtime.block_on(watch_loop))?;
        Ok(Self { path_sender, has_fired })
    }

    /// Replaces the watched paths with `paths`. Does nothing if the paths are unchanged and no
    /// event has been received since the previous call.
    pub(super) fn watch_paths<'a>(&self, paths: impl Iterator<Item = &'a std::path::Path>) {
        let paths: Vec<_> = paths.collect();
        let has_fired = self.has_fired.swap(false, Ordering::Relaxed);
        self.path_sender.send_if_modified(|watched_paths| {
            let needs_restart = has_fired
                || !watched_paths
                    .iter()
                    .map(|path| path.as_os_str())
                    .eq(paths.iter().map(|path| path.as_os_str()));
            if needs_restart {
                *watched_paths = paths.into_iter().map(PathBuf::from).collect();
            }
            needs_restart
        });
    }
}

/// Waits for an event on any of `paths`, and returns whether an event was received.
async fn wait_for_first_event(paths: Vec<PathBuf>) -> std::io::Result<bool> {
    if paths.is_empty() {
        return Ok(false);
    }
    let mut events = MuxedEvents::new()?;
    for path in paths {
        events.add_file(path).await?;
    }
    Ok(events.next_event().await?.is_some())
}
