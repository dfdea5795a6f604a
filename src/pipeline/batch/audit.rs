//! Reads the batch streams that contain audit events, at the rate at which the [`AuditMerger`]
//! consumes the events.

use std::io;

use super::{BatchReader, StreamJob};
use crate::engine::Observer;
use crate::input::{Identity, StreamItem};
use crate::pipeline::audit::{AuditEventSorter, check_file_order};
use crate::pipeline::{AuditMerger, InputStatus, Router, Worker};

/// The name of the merger input that receives the sorter's output. No stream has an empty name.
const SORTER_INPUT: &str = "";

impl BatchReader {
    /// Counts the events of `jobs`, oldest first, and returns the router of the source `audit`.
    /// Streams that are out of order are first read to their ends and sorted.
    pub(super) fn merge_audit_events<O: Observer>(
        &mut self,
        jobs: &mut [StreamJob<O>],
        worker: &mut Worker,
        create_observer: &dyn Fn(&Identity) -> O,
    ) -> io::Result<Router<O>> {
        let (unsorted_jobs, mut sorted_jobs): (Vec<_>, Vec<_>) =
            jobs.iter_mut().partition(|job| self.needs_sorting(&job.name));
        let mut sorter = (!unsorted_jobs.is_empty()).then(AuditEventSorter::new).transpose()?;
        if let Some(sorter) = &mut sorter {
            for job in unsorted_jobs {
                while !job.router.audit_events.is_empty() {
                    sorter.add_events(&mut job.router.audit_events)?;
                    self.resume_job(job, worker, create_observer);
                }
                sorter.end_stream()?;
            }
        }
        let mut merger = AuditMerger::with_observer(&self.config, create_observer);
        while !merger.router.is_done() {
            for job in &mut sorted_jobs {
                if merger.is_input_empty(&job.name) {
                    self.resume_job(job, worker, create_observer);
                    let status =
                        if job.has_ended { InputStatus::Ended } else { InputStatus::Behind };
                    merger.receive_events(&job.name, &mut job.router.audit_events, status);
                }
            }
            if let Some(sorter) = &mut sorter
                && merger.is_input_empty(SORTER_INPUT)
            {
                let (events, status) = sorter.read_sorted_events()?;
                merger.receive_events(SORTER_INPUT, events, status);
            }
            if merger.is_finished() {
                break;
            }
            merger.merge_events(worker.get_engine(&self.config), self.start_time);
        }
        merger.router.process_item(
            StreamItem::End,
            worker.get_engine(&self.config),
            self.start_time,
            create_observer,
        );
        Ok(merger.router)
    }

    fn needs_sorting(&self, name: &str) -> bool {
        self.streams.get(name).is_some_and(|stream| {
            if stream.is_resumable() {
                !check_file_order(stream.files().map(|(path, _)| path))
            } else {
                !self.follows_pipes
            }
        })
    }
}
