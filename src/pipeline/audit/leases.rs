//! Passes the Lease requests of an audit log to a [`LeaseTracker`], and passes the records that the
//! tracker emits to the engine.

use std::collections::BTreeMap;

use crate::engine::{Observer, SourceProcessor};
use crate::lease::{LeaseTracker, Observation, OpaqueWrite, RECORD_SOURCE, RecordBuffer};
use crate::limits::Limit;
use crate::record::{DelimiterBitmap, LeaseRequest, LeaseVerb, RawRecord, may_write_lease};
use crate::saved;

#[derive(Default)]
pub(in crate::pipeline) struct AuditLeases {
    pub(in crate::pipeline) tracker: LeaseTracker,
    output: RecordBuffer,
    marks: DelimiterBitmap,
}

impl AuditLeases {
    pub(in crate::pipeline) fn restore(mut leases: BTreeMap<String, saved::Lease>) -> Self {
        // An audit event's timestamp is the time of the lease write, regardless of when the event
        // is read, so every observation counts as live.
        for lease in leases.values_mut() {
            lease.was_live = true;
        }
        Self { tracker: LeaseTracker::restore(leases), ..Self::default() }
    }

    /// Processes `event`, and then the lease records that `tracker` emits for it.
    #[inline]
    pub(in crate::pipeline) fn record_event<O: Observer>(
        &mut self,
        event: &RawRecord,
        mut pass: SourceProcessor<O>,
    ) {
        pass.process_record(event);
        if may_write_lease(event.header.text)
            && let Some(request) = LeaseRequest::parse(&event.header, &mut self.marks)
        {
            self.apply_request(&request);
            let max_count = pass.engine.config().limits.timers;
            let evicted_count =
                self.tracker.evict_oldest(max_count, request.time, &mut self.output);
            pass.counters.limit_hits.add_hits(Limit::Timers, evicted_count as u64);
            pass.source_name = RECORD_SOURCE;
            for line in self.output.lines.split_inclusive(|&byte| byte == b'\n') {
                pass.process_record(&RawRecord::from_derived_text(
                    line.trim_ascii_end(),
                    event.line_number,
                ));
            }
            self.output.lines.clear();
        }
    }

    fn apply_request(&mut self, request: &LeaseRequest) {
        let Self { tracker, output, .. } = self;
        let LeaseRequest { verb, time, code, .. } = *request;
        let is_success = (200..300).contains(&code);
        if verb == LeaseVerb::DeleteCollection {
            // The event does not say which leases a selector matched.
            if is_success && !request.has_selector() {
                tracker.delete_namespace(&request.namespace(), time, output);
            }
            return;
        }
        let Some(key) = request.key() else { return };
        match verb {
            LeaseVerb::Delete if is_success => tracker.delete_lease(&key, time, output),
            _ if is_success => self.apply_write(&key, request),
            LeaseVerb::Update | LeaseVerb::Patch if !request.is_manual() => {
                tracker.apply_failure(&key, code, &request.error(), time, output);
            }
            _ => {}
        }
    }

    fn apply_write(&mut self, key: &str, request: &LeaseRequest) {
        let Self { tracker, output, .. } = self;
        let LeaseRequest { verb, time, code, .. } = *request;
        // An update or an apply patch can create a lease too.
        let is_creation = verb == LeaseVerb::Create || code == 201;
        let mut spec = None;
        if let Some(change) = request.spec_change() {
            let is_patch = verb == LeaseVerb::Patch && !is_creation;
            if is_patch && change.is_empty() {
                return;
            }
            let patched = if is_patch { tracker.get_spec(key) } else { None };
            // If the previous `spec` is unknown and the patch omits the holder, `spec` stays `None`
            // and only the request metadata is used.
            if !is_patch || patched.is_some() || change.has_holder() {
                let mut changed = change.apply_to(patched.unwrap_or_default());
                changed.renew_time.get_or_insert(time);
                spec = Some(changed);
            }
        }
        if spec.is_none() && verb == LeaseVerb::Patch && tracker.is_renewed_by_update(key, time) {
            return;
        }
        let is_known = tracker.has_spec(key);
        if request.is_manual() && !(spec.is_some() && (is_known || is_creation)) {
            return;
        }
        if tracker.apply_if_late(key, spec.as_ref().map(|spec| &*spec.holder), time, output) {
            return;
        }
        if is_creation && tracker.contains(key) {
            tracker.delete_lease(key, time, output);
        }
        match spec {
            Some(spec) if is_known || is_creation => {
                tracker.apply_write(key, spec, Observation { time, is_live: true }, output);
            }
            Some(spec) => tracker.apply_first_write(key, spec, time, output),
            None => {
                let may_be_client_go = request.may_be_client_go();
                let write =
                    OpaqueWrite { time, pod: &request.pod(), is_creation, may_be_client_go };
                tracker.apply_opaque_write(key, &write, output);
            }
        }
        if verb == LeaseVerb::Update && !request.is_manual() {
            tracker.mark_updated(key);
        }
    }
}
