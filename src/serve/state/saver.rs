//! Writes state on a dedicated thread, so that a slow disk does not block log reading.
//!
//! Commits are numbered in sequence. Commits queued during a write are merged into one write.

use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::JoinHandle;

use foldhash::HashMap;
use tokio::sync::watch;
use tracing::{info, warn};

use super::journal::Journal;
use super::{InitialState, StateStore, parts};
use crate::rules::Rules;
use crate::saved;
use crate::sync::lock_mutex;

#[derive(Clone, Copy, Debug, Default)]
struct CommitStatus {
    /// The number of the last attempted commit.
    last_attempted_commit: u64,
    has_failed: bool,
    failure_count: u64,
}

/// The new saved state of each stream, by stream name. A value of `None` removes the stream.
type StreamUpdates = HashMap<String, Option<saved::Stream>>;

/// The changes queued for the writer thread. Later commits are merged into them.
#[derive(Default)]
struct QueuedChanges {
    commit_number: u64,
    exporter: Option<saved::Exporter>,
    streams: StreamUpdates,
}

struct SaverShared {
    /// Locked before `queued_changes`, so that changes reach the journal in order.
    journal: Mutex<Journal>,
    queued_changes: Mutex<QueuedChanges>,
}

pub struct StateSaver {
    shared: Arc<SaverShared>,
    /// The stream updates since the last commit.
    uncommitted: StreamUpdates,
    last_commit_number: u64,
    commit_status: watch::Receiver<CommitStatus>,
    thread: Option<(SyncSender<()>, JoinHandle<()>)>,
}

/// Lets a scrape response wait until the commit that covers it has been written or has failed.
pub struct CommitHandle(u64, watch::Receiver<CommitStatus>);

impl CommitHandle {
    pub async fn wait_for_commit(mut self) {
        let _ =
            self.1.wait_for(|commit_status| commit_status.last_attempted_commit >= self.0).await;
    }
}

impl StateSaver {
    /// Loads the saved state, logs the outcome, and spawns the writer thread.
    pub fn start(store: StateStore, rules: &Rules) -> anyhow::Result<(Self, InitialState)> {
        let mut journal = Journal::new(store);
        let initial_state = super::load_state(&mut journal, rules)?;
        let (wake_sender, wake_receiver) = mpsc::sync_channel(1);
        let (status_sender, commit_status) = watch::channel(CommitStatus::default());
        let shared = Arc::new(SaverShared {
            journal: Mutex::new(journal),
            queued_changes: Mutex::default(),
        });
        let writer = Arc::clone(&shared);
        let thread = std::thread::Builder::new().name("saver".into()).spawn(move || {
            for () in wake_receiver {
                let previous_status = *status_sender.borrow();
                status_sender.send_replace(writer.write_commit(previous_status));
            }
        })?;
        Ok((
            Self {
                shared,
                uncommitted: StreamUpdates::default(),
                last_commit_number: 0,
                commit_status,
                thread: Some((wake_sender, thread)),
            },
            initial_state,
        ))
    }

    /// Returns a function that loads the latest state of the stream `name`. The returned function
    /// can block on the journal lock and on disk I/O, so the driver thread may call it only during
    /// startup.
    pub fn create_loader(
        &self,
        name: &str,
    ) -> impl FnOnce() -> Option<saved::Stream> + Send + use<> {
        let uncommitted = self
            .uncommitted
            .get(name)
            .map(|stream| stream.as_ref().map(parts::serialize_stream).unwrap_or_default());
        let name = name.to_owned();
        let shared = Arc::clone(&self.shared);
        move || {
            let parts =
                uncommitted.map_or_else(|| shared.apply_queued_changes().0.read_group(&name), Ok);
            match parts.and_then(|parts| Ok(parts::deserialize_stream(&parts)?)) {
                Ok(stream) => stream,
                Err(error) => {
                    warn!("{name}: the saved state cannot be read, so counting restarts: {error}");
                    None
                }
            }
        }
    }

    pub fn put_stream(&mut self, stream: saved::Stream) {
        self.uncommitted.insert(stream.identity.name.clone(), Some(stream));
    }

    pub fn remove_stream(&mut self, name: String) {
        self.uncommitted.insert(name, None);
    }

    /// Whether there are uncommitted updates, or the last write failed.
    pub fn needs_commit(&self) -> bool {
        !self.uncommitted.is_empty() || self.commit_status.borrow().has_failed
    }

    /// Queues the pending stream updates and `exporter` as one atomic journal commit.
    pub fn commit(&mut self, exporter: saved::Exporter) {
        self.last_commit_number += 1;
        let mut queued_changes = lock_mutex(&self.shared.queued_changes);
        queued_changes.commit_number = self.last_commit_number;
        queued_changes.exporter = Some(exporter);
        queued_changes.streams.extend(std::mem::take(&mut self.uncommitted));
        // A full channel means that a wakeup is already pending.
        if let Some((wake_sender, _)) = &self.thread {
            let _ = wake_sender.try_send(());
        }
    }

    pub fn create_commit_handle(&self) -> CommitHandle {
        CommitHandle(self.last_commit_number, self.commit_status.clone())
    }

    pub fn failure_count(&self) -> u64 {
        self.commit_status.borrow().failure_count
    }
}

/// Waits for the last commit to be written.
impl Drop for StateSaver {
    fn drop(&mut self) {
        if let Some((wake_sender, thread)) = self.thread.take() {
            drop(wake_sender);
            let _ = thread.join();
        }
    }
}

impl SaverShared {
    /// Moves the queued changes into the journal. Returns the locked journal and the number of the
    /// last commit.
    fn apply_queued_changes(&self) -> (MutexGuard<'_, Journal>, u64) {
        let mut journal = lock_mutex(&self.journal);
        let (commit_number, exporter, streams) = {
            let mut queued_changes = lock_mutex(&self.queued_changes);
            (
                queued_changes.commit_number,
                queued_changes.exporter.take(),
                std::mem::take(&mut queued_changes.streams),
            )
        };
        if let Some(exporter) = exporter {
            journal.put_group(parts::EXPORTER_GROUP.into(), parts::serialize_exporter(&exporter));
        }
        for (name, stream) in streams {
            journal
                .put_group(name, stream.as_ref().map(parts::serialize_stream).unwrap_or_default());
        }
        (journal, commit_number)
    }

    fn write_commit(&self, previous_status: CommitStatus) -> CommitStatus {
        let (mut journal, last_attempted_commit) = self.apply_queued_changes();
        let result = journal.commit();
        match &result {
            Err(error) if !previous_status.has_failed => {
                warn!(
                    "cannot save state in {}: {error}; counting continues",
                    journal.store.directory.display()
                )
            }
            Ok(()) if previous_status.has_failed => info!("state is being saved again"),
            _ => {}
        }
        CommitStatus {
            last_attempted_commit,
            has_failed: result.is_err(),
            failure_count: previous_status.failure_count + u64::from(result.is_err()),
        }
    }
}
