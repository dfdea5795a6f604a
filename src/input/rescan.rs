//! The rescan loop of the batch and follow modes.
//!
//! A **rescan** brings a set of streams up to date with the inputs. Each **iteration** scans the
//! inputs, assigns the files to streams and updates every stream. Another iteration follows if an
//! iteration extracted an archive or found a file that may belong to another stream.

use indexmap::IndexMap;

use super::{Assignment, Discovery, ReadMode};

/// The iteration limit of a rescan in follow mode, where an input can change indefinitely. The
/// value is sufficient to extract nested archives and then detect copies among their members.
const MAX_FOLLOW_ITERATION_COUNT: usize = 16;

/// The result of scanning the inputs once.
pub struct InputScan {
    /// The assignments, keyed by stream name, in the order in which the streams must be updated.
    pub assignments: IndexMap<String, Assignment>,
    /// Whether the scan of every input has finished. If false, a stream that is absent from
    /// `assignments` is not treated as missing.
    pub is_complete: bool,
}

/// The streams that a rescan updates.
pub trait StreamSet {
    /// Scans the inputs. Returns `None` to start the next iteration without updating any stream.
    fn scan_inputs(&mut self) -> Option<InputScan>;

    fn stream_names(&self) -> impl Iterator<Item = &String>;

    /// Applies each `(stream name, assignment)` pair in `updates`, and creates the stream if it
    /// does not exist. The assignment is `None` if no input matches the stream.
    fn update_streams(&mut self, updates: impl Iterator<Item = (String, Option<Assignment>)>);
}

impl Discovery {
    pub fn rescan_streams(&self, streams: &mut impl StreamSet) {
        let max_iteration_count = match self.mode {
            ReadMode::Batch => usize::MAX,
            ReadMode::Follow(_) => MAX_FOLLOW_ITERATION_COUNT,
        };
        for _ in 0..max_iteration_count {
            self.begin_rescan();
            let Some(InputScan { assignments, is_complete }) = streams.scan_inputs() else {
                continue;
            };
            let missing: Vec<_> = (streams.stream_names())
                .filter(|name| is_complete && !assignments.contains_key(*name))
                .map(|name| (name.clone(), None))
                .collect();
            let assigned =
                assignments.into_iter().map(|(name, assignment)| (name, Some(assignment)));
            streams.update_streams(missing.into_iter().chain(assigned));
            if !self.needs_another_iteration() {
                break;
            }
        }
    }
}
