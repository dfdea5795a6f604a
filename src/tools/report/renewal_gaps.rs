//! Finds gaps in periodic events such as lease renewals. A run is a sequence of events with no
//! overdue interval. A gap is reported only if some source was logging when the event was overdue.

use super::Evidence;
use super::occurrences::TimeSpan;
use crate::rules::Finding;
use crate::text;
use crate::time::{Micros, SECOND, to_seconds};

/// The minimum event count of a run for its events to be considered periodic.
const MIN_PERIODIC_EVENT_COUNT: u64 = 4;
/// The maximum number of runs. At this limit, each new event extends the last run, even if the
/// event is overdue.
const MAX_RUN_COUNT: usize = 1024;

/// Consecutive events with no overdue interval.
#[derive(Clone)]
pub(super) struct PeriodicRun {
    span: TimeSpan,
    count: u64,
    /// The expected interval, and the interval after which the next event is overdue.
    expected_interval: Option<(Micros, Micros)>,
    /// The location of the last event.
    file: String,
    line: u64,
}

/// The runs of one source, oldest first.
#[derive(Default)]
pub(super) struct PeriodicRuns {
    list: Vec<PeriodicRun>,
    /// Whether the source's series was removed. If true, no further events are expected.
    pub(super) is_finished: bool,
}

impl PeriodicRuns {
    pub(super) fn add_event(
        &mut self,
        time: Micros,
        expected_interval: Option<f64>,
        finding: &Finding,
        line: u64,
        file: &str,
    ) {
        let to_micros = |seconds: f64| (seconds.min(1e9) * SECOND as f64) as Micros;
        let expected_interval = expected_interval.zip(finding.relative_threshold).map(
            |(expected_interval, (factor, _))| {
                (to_micros(expected_interval), to_micros(expected_interval * factor))
            },
        );
        let is_full = self.list.len() == MAX_RUN_COUNT;
        let is_on_time = |run: &&mut PeriodicRun| {
            is_full
                || run
                    .expected_interval
                    .is_none_or(|(_, overdue_threshold)| time - run.span.end <= overdue_threshold)
        };
        match self.list.last_mut().filter(is_on_time) {
            Some(run) => {
                run.span = run.span.merge_span(TimeSpan::from_instant(time));
                run.count += 1;
                run.expected_interval = expected_interval.or(run.expected_interval);
                run.line = line;
                file.clone_into(&mut run.file);
            }
            None => self.list.push(PeriodicRun {
                span: TimeSpan::from_instant(time),
                count: 1,
                expected_interval,
                file: file.into(),
                line,
            }),
        }
    }

    pub(super) fn shift_times(&mut self, offset: Micros) {
        for run in &mut self.list {
            run.span.shift_times(offset);
        }
    }
}

/// One source's runs for a label set, and the time span of its log.
pub(super) struct GapInput<'w> {
    pub(super) source_index: usize,
    pub(super) runs: &'w PeriodicRuns,
    pub(super) span: TimeSpan,
}

pub(super) struct RenewalGap {
    /// The index of the source that logged the last event before the gap.
    pub(super) source_index: usize,
    /// Starts when the next event was due.
    pub(super) span: TimeSpan,
    pub(super) evidence: Evidence,
}

/// Finds the gaps that no run in `inputs` covers. `handovers` holds the start times of tenures. A
/// gap ends at the next handover at the latest, because the new holder may log no events.
pub(super) fn find_renewal_gaps(inputs: &[GapInput], handovers: &[Micros]) -> Vec<RenewalGap> {
    let mut runs: Vec<_> = inputs
        .iter()
        .flat_map(|input| input.runs.list.iter().map(move |run| (run, input)))
        .collect();
    runs.sort_by_key(|(run, _)| run.span.start);
    let mut gaps = Vec::new();
    let mut latest = None::<(&PeriodicRun, &GapInput)>;
    for next in runs.into_iter().map(Some).chain([None]) {
        if let Some((run, input)) = latest.filter(|(run, _)| run.count >= MIN_PERIODIC_EVENT_COUNT)
            && let Some((expected_interval, overdue_threshold)) = run.expected_interval
        {
            let last_event_time = run.span.end;
            let end = next.map_or(
                if input.runs.is_finished { last_event_time } else { input.span.end },
                |(next, _)| next.span.start,
            );
            let handover = handovers.iter().copied().filter(|time| *time > last_event_time).min();
            // A new holder's first event can be logged shortly before its identity.
            let end = handover.map_or(end, |handover| handover.min(end));
            // An interval that no source's log covers is not a gap.
            if end - last_event_time > overdue_threshold
                && inputs
                    .iter()
                    .any(|input| input.span.contains_time(last_event_time + overdue_threshold))
            {
                let gap = text::format_duration(to_seconds(end - last_event_time));
                let interval_text = text::format_duration(to_seconds(expected_interval));
                let description = if next.is_none() && end == input.span.end {
                    "the log continues without another event for"
                } else {
                    "the next event follows after"
                };
                let text = format!(
                    "This is the last of a sequence of events at intervals of {interval_text}; {description} {gap}"
                );
                let evidence = Evidence { file: run.file.clone(), line: run.line, text };
                gaps.push(RenewalGap {
                    source_index: input.source_index,
                    span: TimeSpan { start: last_event_time + expected_interval, end },
                    evidence,
                });
            }
        }
        latest = [latest, next].into_iter().flatten().max_by_key(|(run, _)| run.span.end);
    }
    gaps
}
