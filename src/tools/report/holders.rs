//! Tracks the holders of leases. A tenure is the span in which one holder's gauge is above zero. A
//! takeover is a tenure that starts although the previous holder logged no release.

use super::Evidence;
use super::occurrences::TimeSpan;
use crate::time::{MINUTE, Micros};

/// Above this count in one source, the oldest tenures are evicted.
const MAX_TENURE_COUNT: usize = 256;

#[derive(Clone)]
pub(super) struct Tenure {
    /// The key of the series whose value is above zero.
    pub(super) key: Vec<u8>,
    pub(super) start: Micros,
    pub(super) end: Option<Micros>,
    /// Whether the source resumed acquiring the lease without logging a release, as after a crash.
    is_interrupted: bool,
    evidence: Evidence,
}

/// The tenures of one source, oldest first.
#[derive(Default)]
pub(super) struct Tenures(pub(super) Vec<Tenure>);

impl Tenures {
    /// Starts, continues or interrupts the tenure of the series `key`, according to `is_held`.
    /// `previous_time` is the previous record's timestamp, and `now` is the current record's.
    pub(super) fn update_tenure(
        &mut self,
        key: &[u8],
        is_held: bool,
        (previous_time, now): (Option<Micros>, Micros),
        evidence: impl Fn() -> Evidence,
    ) {
        // A rule can clear a gauge and set it again at the same timestamp.
        match self
            .0
            .last_mut()
            .filter(|last| last.key == key && last.end.is_none_or(|end| end == now))
        {
            Some(last) if is_held => last.end = None,
            Some(last) => {
                last.end = Some(previous_time.unwrap_or(now).max(last.start));
                last.is_interrupted = true;
            }
            None if is_held => {
                self.0.drain(..self.0.len().saturating_sub(MAX_TENURE_COUNT));
                self.0.push(Tenure {
                    key: key.into(),
                    start: now,
                    end: None,
                    is_interrupted: false,
                    evidence: evidence(),
                });
            }
            None => {}
        }
    }

    pub(super) fn end_tenure_if(
        &mut self,
        is_removed: impl Fn(&[u8]) -> bool,
        now: Option<Micros>,
    ) {
        if let Some(last) =
            self.0.last_mut().filter(|last| last.end.is_none() && is_removed(&last.key))
        {
            last.end = now;
        }
    }

    pub(super) fn shift_times(&mut self, offset: Micros) {
        for tenure in &mut self.0 {
            tenure.start += offset;
            tenure.end = tenure.end.map(|end| end + offset);
        }
    }
}

/// A tenure with its holder and source.
pub(super) struct SourceTenure<'h> {
    pub(super) holder: String,
    pub(super) source_index: usize,
    pub(super) tenure: &'h Tenure,
    /// The latest timestamp in the source's log.
    pub(super) log_end_time: Micros,
}

impl SourceTenure<'_> {
    pub(super) fn span(&self) -> TimeSpan {
        TimeSpan { start: self.tenure.start, end: self.tenure.end.unwrap_or(self.log_end_time) }
    }
}

/// Returns the previous holder's source index, the span and the evidence of each takeover.
/// `tenures` must be sorted oldest first. The span starts at most `lead` before the new tenure.
pub(super) fn find_takeovers<'h>(
    tenures: &'h [SourceTenure],
    lead: Micros,
) -> impl Iterator<Item = (usize, TimeSpan, Evidence)> + 'h {
    tenures.windows(2).filter_map(move |pair| {
        let [old, new] = pair else { return None };
        let start = new.tenure.start;
        let end = old.span().end;
        // Clock skew can make a normal handover appear to overlap.
        let overlaps = old.holder != new.holder
            && old.tenure.end.is_none_or(|end| end - start > super::MAX_CLOCK_SKEW);
        let is_after_crash =
            old.tenure.is_interrupted && (super::MAX_CLOCK_SKEW..MINUTE).contains(&(start - end));
        let span = TimeSpan {
            start: if end < start { end.max(start - lead) } else { start - lead },
            end: start,
        };
        // A holder that was paused logs the loss of the lease after the takeover, so the span is
        // extended to that record.
        let span = span.merge_span(TimeSpan::from_instant(
            old.tenure.end.filter(|end| (start..start + MINUTE).contains(end)).unwrap_or(start),
        ));
        (overlaps || is_after_crash).then(|| (old.source_index, span, new.tenure.evidence.clone()))
    })
}
