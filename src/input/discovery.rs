//! Resolves the inputs to streams.
//!
//! A rescan has three steps: [`Discovery::scan_input`] for each input,
//! [`Discovery::assign_streams`], and [`Stream::apply_assignment`](super::Stream::apply_assignment)
//! for each stream. The first and third steps access the file system, and are separate so that they
//! can run on threads that are allowed to block.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;

use super::files::{AssignedFiles, FileContext, FileId, TimestampParser};
use super::kube::{Cluster, Container};
use super::path_scan::PathWalker;
use super::{Identity, Inputs, PathScanResult, ReadMode};
use crate::limits::{LimitHits, Limits};
use crate::saved;
use crate::time::Micros;

/// The state that all streams share.
pub struct Discovery {
    pub(super) inputs: Arc<Inputs>,
    pub(super) file_context: FileContext,
    /// `None` unless an input starts with `kube:`.
    pub(super) cluster: Option<Cluster>,
    pub(super) limits: Limits,
    pub(super) mode: ReadMode,
}

/// The input that a rescan assigned to one stream.
pub struct Assignment {
    pub identity: Identity,
    pub(super) target: Target,
}

pub(super) enum Target {
    Files(AssignedFiles),
    /// `None` for standard input.
    Pipe(Option<(PathBuf, FileId)>),
    Leases,
    PodLog(Container),
}

impl Assignment {
    /// The earliest creation or modification time of the stream's files.
    pub fn oldest_time(&self) -> Micros {
        match &self.target {
            Target::Files(files) => files.oldest_time.unwrap_or(Micros::MAX),
            Target::PodLog(container) => container.pod_creation_time,
            Target::Pipe(_) | Target::Leases => Micros::MIN,
        }
    }
}

impl Discovery {
    pub fn new(
        mut inputs: Inputs,
        limits: Limits,
        time_of_line: TimestampParser,
        mode: ReadMode,
    ) -> Result<Self> {
        let kube_spec =
            Some(std::mem::take(&mut inputs.kube)).filter(|kube_spec| !kube_spec.is_empty());
        let connect = |kube_spec| Cluster::connect(kube_spec, limits, !mode.is_batch());
        let inputs = Arc::new(inputs);
        Ok(Self {
            cluster: kube_spec.map(connect).transpose()?,
            file_context: FileContext::new(Arc::clone(&inputs), limits, time_of_line, mode.clone()),
            inputs,
            limits,
            mode,
        })
    }

    /// Returns the input paths. The index of a path is its `input_index` in [`Self::scan_input`].
    pub fn paths(&self) -> impl Iterator<Item = &std::path::Path> {
        self.inputs.paths()
    }

    pub(super) fn begin_rescan(&self) {
        self.file_context.begin_rescan();
    }

    /// Scans the input at `input_index` and updates `scan_result`.
    pub fn scan_input(&self, input_index: usize, scan_result: &mut PathScanResult) {
        PathWalker::scan_input(&self.inputs, input_index, &self.file_context.files, scan_result);
    }

    /// Returns the assignments by stream name, in update order. If two files have the same content,
    /// the file whose stream is updated first is treated as the original.
    pub fn assign_streams<'s>(
        &self,
        scan_results: impl Iterator<Item = &'s PathScanResult> + Clone,
    ) -> IndexMap<String, Assignment> {
        let mut files = self
            .file_context
            .catalog
            .assign_files(scan_results.clone().flat_map(|scan_result| scan_result.files.values()));
        files.sort_by_cached_key(|(identity, files)| {
            (
                !identity.is_container(),
                Reverse(files.max_size),
                files.created_at,
                identity.name.len(),
                identity.name.clone(),
            )
        });
        let files = files.into_iter().map(|(identity, files)| (identity, Target::Files(files)));
        let pipes = scan_results.flat_map(|scan_result| &scan_result.pipes).map(|(path, id)| {
            (Identity::from_name(&path.to_string_lossy()), Target::Pipe(Some((path.clone(), *id))))
        });
        let stdin =
            self.inputs.has_stdin.then(|| (Identity::from_name("stdin"), Target::Pipe(None)));

        let logs = self.cluster.iter().flat_map(|cluster| cluster.select_containers(&self.inputs));
        let logs = logs.map(|(identity, container)| (identity, Target::PodLog(container)));
        let leases = self.watches_leases().then(|| (Identity::from_name("leases"), Target::Leases));
        // A later entry overwrites an earlier entry with the same name, so a container's log files
        // take precedence over its API log.
        let targets = logs.chain(leases).chain(files).chain(pipes).chain(stdin);
        targets
            .map(|(identity, target)| (identity.name.clone(), Assignment { identity, target }))
            .collect()
    }

    /// Whether the rescan needs another iteration, because it extracted an archive or found a file
    /// that may belong to another stream. Clears the flags that record these two conditions.
    pub(super) fn needs_another_iteration(&self) -> bool {
        self.file_context.files.take_new_archives()
            | self.file_context.catalog.take_rescan_request()
    }

    /// Whether an input matches the saved `stream`, whose files need not exist.
    pub fn matches_stream(&self, stream: &saved::Stream) -> bool {
        match &stream.checkpoint {
            saved::Checkpoint::None => false,
            saved::Checkpoint::Leases(_) => self.watches_leases(),
            // A pod log is restored when its pod is discovered.
            saved::Checkpoint::PodLog(_) => false,
            saved::Checkpoint::Files(files) => files.paths.iter().any(|path| {
                self.inputs.matches_path(super::files::LogPath::get_saved_input_path(path))
            }),
        }
    }

    fn watches_leases(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.spec().has_leases())
    }

    /// The number of disconnected pod watches. `None` if there is no `kube:` input.
    pub fn disconnected_watch_count(&self) -> Option<usize> {
        self.cluster.as_ref().map(Cluster::count_disconnected_watches)
    }

    pub fn limit_hits(&self) -> LimitHits {
        self.cluster.as_ref().map(Cluster::limit_hits).unwrap_or_default()
    }

    /// Releases the files of the removed `stream`, so that other streams can own them.
    pub fn release_stream(&self, stream: &str) {
        self.file_context.catalog.release_stream(stream);
    }
}
