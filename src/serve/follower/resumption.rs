//! Resumes streams from saved state.
//!
//! After startup the state is read by a pool job, because the state directory may hang. A stream
//! stays dormant until its job returns, and is not counted from zero in the meantime.

use std::time::Instant;

use super::{Follower, StreamSlot};
use crate::input::Identity;
use crate::pipeline::AUDIT_SOURCE;
use crate::saved;
use crate::serve::audit::AuditSource;
use crate::serve::exposure::Exposure;
use crate::serve::followed_stream::{FollowedStream, StartPosition};
use crate::serve::pool::SharedSlot;
use crate::time::Micros;

/// The name and saved state of each stream that one load job read. The state is `None` if it is
/// missing or unreadable.
pub(super) type LoadedStreams = Vec<(String, Option<saved::Stream>)>;

impl Follower {
    pub(super) fn restore_stream(
        &mut self,
        mut saved: saved::Stream,
        start_position: StartPosition,
        now: Micros,
    ) {
        if saved.identity.name == AUDIT_SOURCE {
            self.audit = Some(AuditSource::restore(saved, &self.context.config, now));
            return;
        }
        let identity = Identity::restore(saved.identity.clone());
        let exposure = Exposure::restore(&identity, &mut saved);
        let mut followed_stream = FollowedStream::restore(saved, &self.context, now);
        followed_stream.start_position = start_position;
        self.streams.insert(
            identity.name,
            StreamSlot { followed_stream: SharedSlot::new(followed_stream), exposure },
        );
    }

    /// Starts to resume the source `audit` from saved state. Returns whether the source is now
    /// resumed or still loading.
    pub(in crate::serve) fn resume_audit_source(&mut self, now: Micros) -> bool {
        self.resume_streams([AUDIT_SOURCE], now, Instant::now());
        self.audit.is_some() || self.dormant_streams.contains(AUDIT_SOURCE)
    }

    /// Resumes the dormant streams among `names`, and returns whether any stream was resumed.
    /// At most one load job runs at a time, so a hung disk occupies one thread.
    pub(super) fn resume_streams<'a>(
        &mut self,
        names: impl IntoIterator<Item = &'a str>,
        now: Micros,
        deadline: Instant,
    ) -> bool {
        let has_resumed = self.restore_loaded_streams(now);
        if self.pending_load.is_some() {
            return has_resumed;
        }
        let Some(saver) = &self.saver else { return has_resumed };
        let mut loaders: Vec<_> = names
            .into_iter()
            .filter(|name| self.dormant_streams.contains(name))
            .map(|name| (name.to_owned(), saver.create_loader(name)))
            .collect();
        if loaders.is_empty() {
            return has_resumed;
        }
        let job = self.pending_load.insert(SharedSlot::new(Vec::new())).create_job(
            move |loaded_streams, _| {
                loaded_streams
                    .extend(loaders.drain(..).map(|(name, load_stream)| (name, load_stream())));
                false
            },
        );
        self.pool.run_jobs(vec![job], deadline);
        self.restore_loaded_streams(now) || has_resumed
    }

    /// Restores the streams that a finished load job read, and returns whether any stream was
    /// resumed.
    fn restore_loaded_streams(&mut self, now: Micros) -> bool {
        let Some(loaded_streams) = self.pending_load.as_mut().and_then(SharedSlot::get_if_idle)
        else {
            return false;
        };
        let loaded_streams = std::mem::take(loaded_streams);
        self.pending_load = None;
        let mut has_resumed = false;
        for (name, saved) in loaded_streams {
            // The stream may have expired while the job ran.
            if self.dormant_streams.remove(&name)
                && let Some(saved) = saved
            {
                self.restore_stream(saved, StartPosition::Checkpoint, now);
                has_resumed = true;
            }
        }
        has_resumed
    }
}
