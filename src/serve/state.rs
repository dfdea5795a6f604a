//! The state directory, which stores read offsets, rule state and series values.
//!
//! State is committed before each scrape response is sent, so it is never older than the values
//! that a scraper received. A failed save breaks that invariant, so `state` is then renamed to
//! `state.stale`, which needs no free space. If a save hangs, the response is sent before the
//! scraper's timeout.

mod format1;
mod journal;
mod parts;
mod saver;

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use tracing::{info, warn};

pub use saver::{CommitHandle, StateSaver};

use crate::rules::Rules;
use crate::saved;
use crate::text::format_count;
use journal::{Journal, RecoverableCorruption};

const STATE_DIRECTORY_HINT: &str =
    "choose another directory with --state-dir, or save nothing with --no-state";

/// The exporter's initial state.
pub enum InitialState {
    /// No state was saved, so the existing logs are read from the beginning.
    Fresh,
    /// The previous counts are unknown, so counters start at zero and only new lines are counted.
    FromEnd,
    Resume {
        exporter: saved::Exporter,
        /// The names of the saved streams.
        stream_names: Vec<String>,
        /// Whether scrapers may have received newer values than this state contains.
        is_stale: bool,
    },
}

pub struct StateStore {
    directory: PathBuf,
    lock_file: File,
    /// Whether writes are followed by `fdatasync`. False in tests, where that call would dominate
    /// the run time.
    pub is_sync_enabled: bool,
}

impl StateStore {
    /// Returns `$STATE_DIRECTORY`, which systemd sets, or else `ctrlog/<port>` in the user's XDG
    /// state directory.
    pub fn get_default_directory(port: u16) -> Result<PathBuf> {
        let get_variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        if let Some(systemd_directory) = get_variable("STATE_DIRECTORY")
            .and_then(|path_list| std::env::split_paths(&path_list).next())
        {
            return Ok(systemd_directory);
        }
        let state_home = get_variable("XDG_STATE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        Ok(state_home
            .with_context(|| {
                format!("there is no home directory for the default state directory; {STATE_DIRECTORY_HINT}")
            })?
            .join(format!("ctrlog/{port}")))
    }

    pub fn open(directory: &Path) -> Result<Self> {
        let make_open_error = |reason: &dyn std::fmt::Display| {
            anyhow!(
                "cannot use the state directory {}: {reason}; {STATE_DIRECTORY_HINT}",
                directory.display()
            )
        };
        let lock_file = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)
            .and_then(|()| create_private_file(&directory.join("state.lock")))
            .map_err(|error| make_open_error(&error))?;
        match lock_file.try_lock() {
            Ok(()) => {}
            Err(fs::TryLockError::WouldBlock) => {
                return Err(make_open_error(&"another ctrlog is using it"));
            }
            Err(error) => return Err(make_open_error(&error)),
        }
        // The lock file may remain from an earlier run, so test that a new file can be created.
        let probe_path = directory.join("state.new");
        match create_private_file(&probe_path).and_then(|_| fs::remove_file(&probe_path)) {
            Err(error)
                if !matches!(
                    error.kind(),
                    io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
                ) =>
            {
                Err(make_open_error(&error))
            }
            _ => Ok(Self { directory: directory.to_owned(), lock_file, is_sync_enabled: true }),
        }
    }

    fn get_path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    fn create_private_file(&self, name: &str) -> io::Result<File> {
        create_private_file(&self.get_path(name))
    }

    fn sync_file(&self, file: &File) -> io::Result<()> {
        if self.is_sync_enabled { file.sync_data() } else { Ok(()) }
    }

    fn mark_stale(&self) {
        let _ = fs::remove_file(self.get_path("state.new"));
        let _ = fs::rename(self.get_path("state"), self.get_path("state.stale"));
    }

    fn mark_fresh(&self) -> io::Result<()> {
        let _ = fs::remove_file(self.get_path("state.stale"));
        self.sync_file(&File::open(&self.directory)?)
    }

    /// Preserves the unusable file at `path` as `state.damaged-<hash>`, and returns the new path.
    fn preserve_corrupt_file(&self, path: &Path) -> io::Result<PathBuf> {
        let preserved_path = self.get_path(&format!(
            "state.damaged-{:016x}",
            xxhash_rust::xxh3::xxh3_64(&fs::read(path)?)
        ));
        // A hard link is preferred to a rename because it leaves `path` in place. Without that
        // file, a restart after a crash would be treated as a first start.
        if !preserved_path.exists() {
            fs::hard_link(path, &preserved_path).or_else(|_| fs::rename(path, &preserved_path))?;
        }
        Ok(preserved_path)
    }
}

/// Loads the saved state into `journal`, and logs the outcome.
fn load_state(journal: &mut Journal, rules: &Rules) -> Result<InitialState> {
    let directory = journal.store.directory.display().to_string();
    for (name, is_stale) in [("state", false), ("state.stale", true)] {
        let path = journal.store.get_path(name);
        let make_read_error =
            |error| anyhow!("cannot read {}: {error}; {STATE_DIRECTORY_HINT}", path.display());
        let corruption = match File::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            file => file
                .and_then(|file| read_state_file(journal, file, rules))
                .map_err(make_read_error)?,
        };
        let corruption = match corruption {
            Ok(corruption) => corruption,
            Err(reason) => {
                let preserved_path =
                    journal.store.preserve_corrupt_file(&path).map_err(make_read_error)?;
                warn!(
                    "state is in {directory}: not resumed, because {reason}; the file is preserved as {}, and only new lines are counted, from zero",
                    preserved_path.display()
                );
                return Ok(InitialState::FromEnd);
            }
        };
        if corruption.has_lost_timers {
            warn!("the saved timers are damaged and have been reset; the counts are intact");
        }
        if corruption.is_rolled_back {
            warn!("the last save is damaged, so the previous save is used");
        }
        let mut stream_names = journal.group_names();
        stream_names.retain(|group| group != parts::EXPORTER_GROUP);
        info!(
            "state is in {directory}: resumed, with {}",
            format_count(stream_names.len() as u64, "stream")
        );
        let exporter = parts::deserialize_exporter(
            &journal.read_group(parts::EXPORTER_GROUP).map_err(make_read_error)?,
        );
        return Ok(InitialState::Resume {
            exporter,
            stream_names,
            is_stale: is_stale || corruption.is_rolled_back,
        });
    }
    info!("state is in {directory}: none was saved, so the logs are read from the beginning");
    Ok(InitialState::Fresh)
}

/// Loads `file` into `journal`. The inner error is the reason why the file is unusable.
fn read_state_file(
    journal: &mut Journal,
    mut file: File,
    rules: &Rules,
) -> io::Result<Result<RecoverableCorruption, &'static str>> {
    const CORRUPT_FILE_REASON: &str = "the state file is damaged";
    let mut bytes = Vec::new();
    (&file).take(journal::HEADER.len() as u64).read_to_end(&mut bytes)?;
    Ok(match &bytes[..] {
        journal::HEADER => {
            file.rewind()?;
            journal.load_file(file)?.ok_or(CORRUPT_FILE_REASON)
        }
        format1::HEADER => {
            file.read_to_end(&mut bytes)?;
            format1::migrate(&bytes, rules).ok_or(CORRUPT_FILE_REASON).map(|(exporter, streams)| {
                journal
                    .put_group(parts::EXPORTER_GROUP.into(), parts::serialize_exporter(&exporter));
                for stream in &streams {
                    journal
                        .put_group(stream.identity.name.clone(), parts::serialize_stream(stream));
                }
                RecoverableCorruption::default()
            })
        }
        header if header.starts_with(b"ctrlog state ") => {
            Err("a newer version of ctrlog wrote the state file")
        }
        _ => Err(CORRUPT_FILE_REASON),
    })
}

/// Unlocks `lock_file` explicitly. Closing the file is not sufficient, because a child process
/// shares the descriptor between fork and exec.
impl Drop for StateStore {
    fn drop(&mut self) {
        let _ = self.lock_file.unlock();
    }
}

/// Creates a file with mode 0600, because state contains label values and partial lines.
fn create_private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(true).mode(0o600).open(path)
}
