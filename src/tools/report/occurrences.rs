//! Aggregates the times and values of similar events in bounded memory.

use super::Evidence;
use crate::time::{MINUTE, Micros};

/// The maximum number of stored bursts. At this limit, the burst with the fewest events is evicted.
const MAX_BURST_COUNT: usize = 64;
/// The maximum number of line numbers that a burst stores to detect findings that share records.
const MAX_BURST_LINE_COUNT: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct TimeSpan {
    pub(super) start: Micros,
    pub(super) end: Micros,
}

impl TimeSpan {
    pub(super) fn from_instant(time: Micros) -> Self {
        Self { start: time, end: time }
    }

    #[inline]
    pub(super) fn merge_span(self, other: Self) -> Self {
        Self { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// Extends `span` to include `other`, or sets it if it is `None`.
    #[inline]
    pub(super) fn extend_span(span: &mut Option<Self>, other: Self) {
        *span = Some(span.map_or(other, |span| span.merge_span(other)));
    }

    /// Whether `self` and `other` overlap, or are at most `max_gap` apart.
    pub(super) fn is_near(self, other: Self, max_gap: Micros) -> bool {
        self.start <= other.end + max_gap && other.start <= self.end + max_gap
    }

    pub(super) fn contains_time(self, time: Micros) -> bool {
        (self.start..=self.end).contains(&time)
    }

    pub(super) fn length(self) -> Micros {
        self.end - self.start
    }

    pub(super) fn shift_times(&mut self, offset: Micros) {
        *self = Self { start: self.start + offset, end: self.end + offset };
    }
}

/// Consecutive events that are at most `max_gap` apart (see `Occurrences::add_occurrence`).
#[derive(Clone)]
pub(super) struct Burst {
    pub(super) span: TimeSpan,
    pub(super) count: u64,
    /// The evidence of the burst's first event.
    pub(super) evidence: Evidence,
    pub(super) line_numbers: Vec<u64>,
}

/// The value, time span and line number of one event.
pub(super) struct Occurrence {
    pub(super) value: f64,
    /// The event's time span, which ends at the record's timestamp and can start before it.
    pub(super) span: Option<TimeSpan>,
    pub(super) line: u64,
}

#[derive(Clone, Default)]
pub(super) struct Occurrences {
    pub(super) count: u64,
    /// The span of the records' timestamps.
    pub(super) span: Option<TimeSpan>,
    pub(super) min: f64,
    pub(super) max: f64,
    /// The evidence of the first event whose value is `max`.
    pub(super) evidence: Evidence,
    pub(super) peak_minute_count: u64,
    /// The start time and event count of the current one-minute window.
    current_minute: (Micros, u64),
    pub(super) bursts: Vec<Burst>,
}

impl Occurrences {
    /// Adds `event`. It starts a new burst if it is more than `max_gap` from the last burst.
    pub(super) fn add_occurrence(
        &mut self,
        event: &Occurrence,
        max_gap: Micros,
        evidence: impl Fn() -> Evidence,
    ) {
        if self.count == 0 || event.value > self.max {
            self.max = event.value;
            self.evidence = evidence();
        }
        self.min = if self.count == 0 { event.value } else { self.min.min(event.value) };
        self.count += 1;
        let Some(span) = event.span else { return };
        TimeSpan::extend_span(&mut self.span, TimeSpan::from_instant(span.end));
        let is_same_minute = (0..MINUTE).contains(&(span.end - self.current_minute.0));
        self.current_minute = if is_same_minute {
            (self.current_minute.0, self.current_minute.1 + 1)
        } else {
            (span.end, 1)
        };
        self.peak_minute_count = self.peak_minute_count.max(self.current_minute.1);
        match self.bursts.last_mut().filter(|burst| burst.span.is_near(span, max_gap)) {
            Some(burst) => {
                burst.span = burst.span.merge_span(span);
                burst.count += 1;
                if burst.line_numbers.len() < MAX_BURST_LINE_COUNT {
                    burst.line_numbers.push(event.line);
                }
            }
            None => {
                let evidence = if self.count == 1 { self.evidence.clone() } else { evidence() };
                self.add_burst(Burst { span, count: 1, evidence, line_numbers: vec![event.line] });
            }
        }
    }

    pub(super) fn add_burst(&mut self, burst: Burst) {
        if self.bursts.len() == MAX_BURST_COUNT {
            let sizes = self.bursts.iter().map(|burst| (burst.count, burst.span.length())).zip(0..);
            if let Some((_, smallest_index)) = sizes.min() {
                self.bursts.remove(smallest_index);
            }
        }
        self.bursts.push(burst);
    }

    pub(super) fn shift_times(&mut self, offset: Micros) {
        let spans = self.span.iter_mut().chain(self.bursts.iter_mut().map(|burst| &mut burst.span));
        for span in spans {
            span.shift_times(offset);
        }
        self.current_minute.0 += offset;
    }
}
