//! Scans the input paths on the thread pool.
//!
//! A scan is **hung** if it has been blocked at one path for `STUCK_JOB_TIMEOUT`. A new scan
//! replaces the hung scan, and excludes that path until the hung scan returns.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use tracing::{info, warn};

use super::pool::{STUCK_JOB_TIMEOUT, SharedSlot, ThreadPool};
use crate::input::{Discovery, InputScan, PathScanResult, ScanLocation};
use crate::text::escape_unprintable;

/// A directory with at least this many hung entries is excluded entirely.
const MAX_HUNG_SIBLING_COUNT: usize = 4;

struct PathScan {
    /// The scan result, and whether the scan has completed since the result was last used.
    result: SharedSlot<(PathScanResult, bool)>,
    position: ScanLocation,
}

impl PathScan {
    fn new() -> Self {
        let scan_result = PathScanResult::default();
        Self {
            position: scan_result.location.clone(),
            result: SharedSlot::new((scan_result, false)),
        }
    }
}

pub(super) struct InputScanner {
    /// One scan per input path.
    scans: Vec<PathScan>,
    hung_scans: Vec<(PathBuf, PathScan)>,
    /// The input paths that matched no file in the last scan.
    pub(super) unmatched_inputs: Vec<PathBuf>,
    pub(super) error_count: u64,
}

impl InputScanner {
    pub(super) fn new(discovery: &Discovery) -> Self {
        Self {
            scans: discovery.paths().map(|_| PathScan::new()).collect(),
            hung_scans: Vec::new(),
            unmatched_inputs: Vec::new(),
            error_count: 0,
        }
    }

    pub(super) fn hung_path_count(&self) -> usize {
        self.hung_scans.len()
    }

    /// Returns the files assigned to each stream, and whether the scan of every input completed.
    pub(super) fn scan_inputs(
        &mut self,
        discovery: &Arc<Discovery>,
        pool: &ThreadPool,
        deadline: Instant,
    ) -> InputScan {
        let excluded_paths = self.replace_hung_scans();
        let mut jobs = Vec::new();
        for (input, scan) in self.scans.iter_mut().enumerate() {
            // If a scan completed after its deadline (`is_result_ready` is true), its result is
            // used and no new job is created.
            if let Some((scan_result, false)) = scan.result.get_if_idle() {
                scan_result.blocked_paths.clone_from(&excluded_paths);
                let discovery = Arc::clone(discovery);
                jobs.push(scan.result.create_job(move |(scan_result, is_result_ready), _| {
                    discovery.scan_input(input, scan_result);
                    *is_result_ready = true;
                    false
                }));
            }
        }
        pool.run_jobs(jobs, deadline);
        let input_count = self.scans.len();
        let previously_unmatched = std::mem::take(&mut self.unmatched_inputs);
        let mut scan_results = Vec::new();
        for (input, scan) in discovery.paths().zip(&mut self.scans) {
            let Some((scan_result, is_result_ready)) = scan.result.get_if_idle() else { continue };
            *is_result_ready = false;
            let new_errors = scan_result.errors.take_unreported();
            self.error_count += new_errors.len() as u64;
            for error in
                new_errors.iter().chain(&scan_result.dangling_link_errors.take_unreported())
            {
                warn!("{}", error.message);
            }
            if scan_result.is_unmatched {
                self.unmatched_inputs.push(input.to_owned());
            }
            scan_results.push(&*scan_result);
        }
        for input in
            self.unmatched_inputs.iter().filter(|input| !previously_unmatched.contains(input))
        {
            info!("waiting for {}", input.display());
        }
        InputScan {
            assignments: discovery.assign_streams(scan_results.iter().copied()),
            is_complete: scan_results.len() == input_count,
        }
    }

    /// Replaces each hung scan with a new scan, and returns the paths to exclude.
    fn replace_hung_scans(&mut self) -> Vec<PathBuf> {
        self.hung_scans.retain_mut(|(_, scan)| scan.result.get_if_idle().is_none());
        for scan in &mut self.scans {
            if scan.result.get_if_idle().is_none()
                && let Some(path) = scan.position.get_blocked_path(STUCK_JOB_TIMEOUT)
            {
                warn!(
                    "{}: the file system is not responding; scanning the inputs without this path",
                    escape_unprintable(path.as_os_str().as_encoded_bytes())
                );
                self.hung_scans.push((path, std::mem::replace(scan, PathScan::new())));
            }
        }
        let get_excluded_path = |(path, _): &(PathBuf, _)| {
            let hung_sibling_count = self
                .hung_scans
                .iter()
                .filter(|(other_path, _)| other_path.parent() == path.parent())
                .count();
            match path.parent() {
                Some(directory) if hung_sibling_count >= MAX_HUNG_SIBLING_COUNT => {
                    directory.to_owned()
                }
                _ => path.clone(),
            }
        };
        self.hung_scans.iter().map(get_excluded_path).collect()
    }
}
